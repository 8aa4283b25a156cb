"""Roots are differentiated through their equations, never through the iterations."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from ..numerics.control import until
from ..numerics.dual import Dual, active_among, compose
from .elementary import log1p

_MOST_STEPS = 100  # bisection alone would need fewer


def solve_log_tail(
    equation: Callable[[Array], tuple[Array, Array, Array]],
    upper: Array,
    guess: Array,
    low: Array,
    high: Array,
) -> Array:
    """The u in a bracket at which a lower or an `upper` tail meets its target.

    `equation(u)` gives log(tail / target), its slope, and the slope of the log density of u.
    """
    eps = float(np.finfo(guess.dtype).eps)

    def step(_: Array, state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        u, low, high = state
        residual, slope, score = equation(u)
        too_high = (residual > 0) != upper
        low, high = jnp.where(too_high, low, u), jnp.where(too_high, u, high)
        # Fit c + exp(bend * u), which is exact in a power-law tail and in an exponential one.
        newton = -residual / slope
        reach = jnp.maximum((score - slope) * newton, -0.75)
        move = newton * jnp.where(jnp.abs(reach) < 1e-3, 1 - 0.5 * reach, log1p(reach) / reach)
        close = jnp.maximum(jnp.abs(residual), jnp.abs(move)) < eps ** (1 / 3) / 2
        grain = 2 * eps * (1 + jnp.abs(u))  # a smaller move may leave the point as it is
        settled = close | (jnp.abs(newton) <= grain)
        move = jnp.where(settled | (jnp.abs(move) > grain), move, jnp.sign(move) * grain)
        inside = settled | ((u + move > low) & (u + move < high))
        following = jnp.where(inside, u + move, 0.5 * (low + high))
        failed = jnp.isnan(residual)
        return (jnp.where(failed, residual, following), low, high), settled | failed | ~(
            high - low > grain
        )

    start: tuple[Array, ...] = jnp.clip(guess, low, high), low, high
    (u, _, _), unsettled = until(step, jnp.isfinite(start[0]), start, start[0], _MOST_STEPS)
    return jnp.where(unsettled, jnp.nan, u)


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


def dual_root(solve: Callable[..., Array], slopes: Callable[..., Dual], *inputs: Dual) -> Dual:
    """Likewise, where `slopes(active, root, *args)` holds the partials that are active."""
    args, everything = [x.value for x in inputs], range(len(inputs))

    def all_slopes(found: Array, *args: Array) -> list[Array]:
        return list(map(slopes(everything, found, *args).slope, everything))

    found, active = root(solve, all_slopes, *args), active_among(inputs)
    return compose(Dual(found, slopes(active, found, *args).slopes if active else {}), *inputs)


@jax.custom_jvp
def corrected(x: Array, value: Array) -> Array:
    """`value`, with the derivatives of x."""
    return jnp.where(True, value, x)


@corrected.defjvp
def _corrected_jvp(args: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    value = corrected(*args)
    return value, jnp.where(jnp.isnan(args[0]), jnp.nan, tangents[0]) + jnp.zeros_like(value)
