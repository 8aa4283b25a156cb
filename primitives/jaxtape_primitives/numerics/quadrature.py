"""Gauss-Legendre quadrature with one rule for all elements."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from scipy.special import roots_legendre

from .control import UNROLL, filled


def integrate(
    integrand: Callable[[Array], Array], nodes: int, like: Array, *, even: bool = False
) -> Array:
    """The integral over [0, 1]. The number of nodes is a multiple of 4."""
    points, weights = roots_legendre(nodes * (1 + even))
    # An even integrand takes the right half of a rule on [-1, 1].
    points, weights = (points[nodes:], weights[nodes:]) if even else ((points + 1) / 2, weights / 2)
    rule = [jnp.asarray(x.reshape(-1, UNROLL).astype(like.dtype)) for x in (points, weights)]

    def add(total: Array, row: list[Array]) -> tuple[Array, None]:
        return total + sum(row[1][k] * integrand(row[0][k]) for k in range(UNROLL)), None

    total: jax.Array = lax.scan(add, filled(jnp.zeros(()), like), rule)[0]
    return total
