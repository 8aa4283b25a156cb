"""Kummer's confluent hypergeometric function.

Kummer's transformation makes the argument z positive: M(a, b, -z) = exp(-z) M(b - a, b, z).
Calling the first parameter c, the series has positive terms unless c < 0. There it cancels,
and recurrences take over. M is the dominant solution as c falls while b >= z, and then as b
falls, so that is the order of the steps. For huge z there is the asymptotic series.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import count_down, filled, select, until, when
from ..numerics.dual import Dual
from .gamma import reciprocal_gamma
from .implicit import corrected
from .series import MOST_TERMS, is_pole, rescaled, sum_series, trusted, unscaled

_ASYMPTOTIC_FROM = 1000  # the other exponential is then under the smallest float


def _series(c: Dual, gap: Dual, b: Dual, z: Array, wanted: Array, neighbour: Array) -> Any:
    """M(c, b, z) and its slope in z, or else its `neighbour` M(c, b + 1, z) / b. `gap` is b - c."""

    def ratio(k: Array) -> Dual:
        inverse = 1 / (b.value + k)
        share = gap.value * inverse
        # c + k would round the same way for many k in a row.
        value = jnp.where(jnp.abs(share) < 0.5, 1 - share, (c.value + k) * inverse)
        slopes = {
            i: jnp.where(
                c.slope(i) == b.slope(i), b.slope(i) * share, c.slope(i) - b.slope(i) * value
            )
            * inverse
            for i in b.slopes
        }
        return Dual(value, slopes)

    half = 0.5 * (z - b.value - 1)
    peak = half + jnp.sqrt(jnp.maximum(half * half + jnp.abs(c.value) * z - b.value, 0))
    return sum_series(
        ratio,
        z,
        jnp.maximum(peak, 1 - b.value),
        wanted,
        b.slopes,
        lambda k: dual.where(neighbour, 1 / (b + k), ratio(k)),
    )


def _descend(c: Dual, b: Dual, z: Array, in_c: Array, in_b: Array, pair: Any, shift: Array) -> Any:
    """From M at `(c + in_c, b + in_b)` and its neighbour in b, step down to `(c, b)`."""
    top = b + in_b

    def lower_c(n: Array, state: Any) -> Any:  # DLMF 13.3.4 and 13.3.3
        (value, above), shift = state
        value, rest = value - above * z / top, 1 - (c + n)
        pair = value, value + (above - value) * rest / (top + rest)
        return rescaled(pair, shift)

    def lower_b(n: Array, state: Any) -> Any:  # DLMF 13.3.2
        (value, above), shift = state
        here = b + n
        pair = value + (value - above + above * c / here) * z / (b + (n - 1)), value
        return rescaled(pair, shift)

    return count_down(
        lower_b, in_b, count_down(lower_c, in_c, (pair, shift), z, unroll=1), z, unroll=1
    )


def _asymptotic(c: Dual, gap: Dual, b: Dual, z: Array, x: Array, wanted: Array) -> Dual:
    """DLMF 13.7.1"""
    point = Dual(z, {2: jnp.sign(x)} if 2 in b.slopes else {})

    def add(n: Array, total: Dual) -> Dual:
        return 1 + total * (gap + (n - 1)) * (n - c) / (point * n)

    total = count_down(add, jnp.where(wanted, 24.0, 0), dual.constant(1.0, b.slopes), z, unroll=1)
    (over, log_over), (under, log_under) = reciprocal_gamma(c), reciprocal_gamma(b)
    exponent = log_over - log_under - gap * dual.log(point) + dual.where(x > 0, point, 0.0)
    return dual.times_exp(total * over / under, exponent)


@pointwise(loops=True)
def hyp1f1(wrt: Wrt, a: Array, b: Array, x: Array) -> Partials:
    """Kummer's function M(a, b, x).

    The result is NaN where it would take over 200,000 terms, and for b < 0 where the series
    cancels.
    """
    like = a + b + x
    z, shapes = filled(jnp.where(x < 0, -x, x), like), [i for i in wrt if i < 2]
    first = Dual(a, {i: float(i == 0) for i in shapes})
    second = Dual(b, {i: float(i == 1) for i in shapes})
    flip = x < 0
    c, gap = dual.where(flip, second - first, first), dual.where(flip, first, second - first)
    finite = jnp.isfinite(like) & ~is_pole(b)
    huge = (
        finite
        & (z >= _ASYMPTOTIC_FROM)
        & ((jnp.abs(gap.value) + 1) * (jnp.abs(1 - c.value) + 1) <= z)
        & (flip | ~is_pole(c.value))
    )
    recurs = finite & ~huge & (b > 0) & (c.value <= -1) & (-c.value * z > 0.5 * b)
    reachable = (z - c.value < MOST_TERMS) | ~recurs
    polynomial = recurs & is_pole(c.value) & (z > b)

    def evaluate(count: Array, previous: Any) -> tuple[Any, Array]:
        # A polynomial has no exponential part, which the steps in b would bring back as noise.
        # But its slopes in c do. So its value and slope in x come from a second pass.
        running = reachable & jnp.where(
            count == 0, finite & ~huge & (~polynomial | bool(shapes)), polynomial
        )
        in_c = jnp.where(recurs & running, jnp.ceil(-c.value), 0)
        in_b = jnp.where(recurs & running & (count == 0), jnp.maximum(jnp.ceil(z - b), 0), 0)
        found = _series(c + in_c, gap + (in_b - in_c), second + in_b, z, running, flip | recurs)
        start = found.value, found.slope * (second + in_b)
        (value, above), shift = when(
            recurs,
            lambda: _descend(c, second, z, in_c, in_b, start, found.shift),
            (start, found.shift),
            like,
        )
        scale = jnp.where(b > 0, 1, trusted(found))
        exponent = jnp.where(flip, -z, 0)
        # DLMF 13.3.20: M less its slope in z is a multiple of the neighbour.
        lag = gap.value * above.value / b
        slope = jnp.where(flip, lag, jnp.where(recurs, value.value - lag, found.slope.value))
        new = unscaled(Dual(value.value, {**value.slopes, 2: slope}) * scale, shift, exponent)
        if shapes:
            kept = {i: jnp.where(c.slope(i) != 0, previous.slope(i), new.slope(i)) for i in wrt}
            new = select(count > 0, jax.tree.map(corrected, previous, Dual(new.value, kept)), new)
        return select(running, new, previous), (count > 0) | ~polynomial

    result, _ = until(evaluate, finite, dual.undefined(wrt), like, limit=2)
    c, gap, second = (Dual(y.value, {i: y.slope(i) for i in wrt}) for y in (c, gap, second))
    result = when(huge, lambda: _asymptotic(c, gap, second, z, x, huge), result, like)
    value = jnp.where(
        is_pole(b) & ~(is_pole(a) & (a >= b)) & jnp.isfinite(like), jnp.inf, result.value
    )
    return value, [result.slope(i) for i in wrt]
