"""Hypergeometric series, summed forwards until the value and every slope have converged."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics import dual
from ..numerics.control import until
from ..numerics.dual import Dual
from .elementary import LOG_TWO_REST

MOST_TERMS = 200_000


class Sum(NamedTuple):
    """A series and its slope in the argument, both over `2 ** shift`."""

    value: Dual
    slope: Dual
    shift: Array
    cancellation: Array  # the sum of the terms' sizes over the size of their sum


def rescaled(state: Any, shift: Array) -> tuple[Any, Array]:
    """Bring a linear state near 1 by an exact factor, counting its bits in `shift`."""
    size = lax.stop_gradient(functools.reduce(jnp.maximum, map(jnp.abs, jax.tree.leaves(state))))
    info, word = np.finfo(size.dtype), jnp.int64 if size.dtype == jnp.float64 else jnp.int32
    bias = info.maxexp - 1
    biased = jnp.clip(lax.bitcast_convert_type(size, word) >> info.nmant, 1, 2 * bias - 1)
    factor = dual.stored(lax.bitcast_convert_type((2 * bias - biased) << info.nmant, size.dtype))
    return jax.tree.map(lambda x: x * factor, state), shift + (biased - bias).astype(size.dtype)


def unscaled(x: Dual, shift: Array, exponent: Array) -> Dual:
    """`x * 2 ** shift * exp(exponent)`, where the last two may nearly cancel."""
    high = 0.693359375  # log 2 in so few digits that its multiples are exact
    half = jnp.exp(
        0.5 * (shift * high + exponent) + shift * (0.5 * (math.log(2) - high + LOG_TWO_REST))
    )
    return x * half * half


def negligible(term: Dual, total: Dual, tolerance: Array | float) -> Array:
    """Whether neither the value nor a slope would change. NaN counts, so that loops end."""
    pairs = [(term.value, total.value), *((term.slope(i), total.slope(i)) for i in total.slopes)]
    return ~functools.reduce(
        jnp.logical_or, [jnp.abs(t) > tolerance * jnp.abs(s) for t, s in pairs]
    )


def sum_series(
    ratio: Callable[[Array], Dual],
    x: Array,
    falls_from: Array,
    wanted: Array,
    active: Collection[int],
    slope_weight: Callable[[Array], Dual] | None = None,
) -> Sum:
    """The series whose term k + 1 is term k times `ratio(k) * x / (k + 1)`.

    Its slope is the sum of term k times `ratio(k)`, or times `slope_weight(k)`. Terms may grow
    again until `falls_from`. `x` has the type of the result.
    """
    eps, unroll = float(np.finfo(x.dtype).eps), 4 if x.dtype == jnp.float64 else 2

    def step(count: Array, state: Any) -> tuple[Any, Array]:
        (term, total, slope, size), shift = state
        for offset in range(unroll):
            k = count * unroll + offset
            raised = term * ratio(k)
            share = raised if slope_weight is None else term * slope_weight(k)
            term = raised * (x / (k + 1))
            total, slope, size = total + term, slope + share, size + jnp.abs(term.value)
        done = (
            (k >= falls_from)
            & negligible(term, total, eps / 16)
            & negligible(Dual(share.value), Dual(slope.value), eps / 16)
        )
        return rescaled((term, total, slope, size), shift), done

    one, zero = dual.constant(1.0, active), dual.constant(0.0, active)
    start: Any = (one, one, zero, 1.0), 0.0
    reachable = wanted & (falls_from < MOST_TERMS)
    ((_, total, slope, size), shift), unfinished = until(
        step, reachable, start, x, MOST_TERMS // unroll
    )
    lost = jnp.where(unfinished | (wanted & ~reachable), jnp.nan, 1)
    return Sum(total * lost, slope * lost, shift, lax.stop_gradient(size / jnp.abs(total.value)))


def trusted(found: Sum) -> Array:
    """1 where cancellation left a series all but a few digits, and NaN elsewhere."""
    return jnp.where(
        found.cancellation < (2e4 if found.shift.dtype == jnp.float64 else 64), 1, jnp.nan
    )


def is_pole(z: Array) -> Array:
    """Whether z is 0, -1, -2, ..."""
    return (z <= 0) & (z == jnp.floor(z))
