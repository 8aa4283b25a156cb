"""Gauss-Legendre quadrature with one rule for all elements."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import scipy  # its submodules load on first use
from jax import Array, lax

from .control import UNROLL, State, filled


def integrate(
    integrand: Callable[[Array], State], nodes: int, like: Array, *, even: bool = False
) -> State:
    """The integrals of a pytree over [0, 1]. The number of nodes is a multiple of 4."""
    points, weights = scipy.special.roots_legendre(nodes * (1 + even))
    # An even integrand takes the right half of a rule on [-1, 1].
    points, weights = (points[nodes:], weights[nodes:]) if even else ((points + 1) / 2, weights / 2)
    rule = [jnp.asarray(x.reshape(-1, UNROLL).astype(like.dtype)) for x in (points, weights)]

    def add(total: State, row: list[Array]) -> tuple[State, None]:
        def weighted(total: Array, *values: Array) -> Array:
            return total + sum(row[1][k] * value for k, value in enumerate(values))

        return jax.tree.map(weighted, total, *(integrand(row[0][k]) for k in range(UNROLL))), None

    zeros = jax.tree.map(lambda _: 0.0, jax.eval_shape(integrand, rule[0][0, 0]))
    total: State = lax.scan(add, filled(zeros, like), rule)[0]
    return total
