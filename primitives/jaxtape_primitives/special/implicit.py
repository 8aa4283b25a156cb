"""Roots are differentiated through their equations, never through the iterations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero


def root(
    solve: Callable[..., Array], slopes: Callable[..., Sequence[Array]], *args: Array
) -> Array:
    """`solve(*args)`, whose partials are `slopes(root, *args)`."""
    rule = jax.custom_jvp(lambda *args: solve(*args))

    def jvp(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        found = rule(*args)
        pairs = zip(slopes(found, *args), tangents, strict=False)
        terms = [jnp.where(t == 0, 0, s * t) for s, t in pairs if not isinstance(t, SymbolicZero)]
        return found, sum(terms, jnp.zeros_like(found))

    rule.defjvp(jvp, symbolic_zeros=True)
    result: Array = rule(*args)
    return result


@jax.custom_jvp
def corrected(x: Array, value: Array) -> Array:
    """`value`, with the derivatives of x."""
    return jnp.where(True, value, x)


@corrected.defjvp
def _corrected_jvp(args: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    value = corrected(*args)
    return value, jnp.where(jnp.isnan(args[0]), jnp.nan, tangents[0]) + jnp.zeros_like(value)
