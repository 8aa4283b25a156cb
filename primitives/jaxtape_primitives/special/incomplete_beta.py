"""The regularised incomplete beta function, its complement, and their logs."""

import math
from collections.abc import Collection
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import backward_ratio, when
from ..numerics.dual import Dual
from . import tails, uniform
from .beta import log_rising
from .elementary import log1p, log1p_curvature
from .gamma import log_factorial_below_one, peak
from .implicit import corrected
from .tails import SERIES_REACH, Tail, Tails

_TYPICAL_STEP = 16
_SERIES_BELOW = 0.2  # the series converges like x**n


class _Effort(NamedTuple):
    least_steps: float  # of the fraction; then it needs the greater of these two terms:
    per_point: float  # over p v or, times `geometric`, over sqrt(v), whichever is less
    geometric: float
    per_size: float  # times the fourth root of a b / (a + b)
    series_depth: int
    uniform_from: float


_EFFORT = {"float32": _Effort(2, 24, 3, 5.5, 16, 30), "float64": _Effort(5.5, 85, 6, 12.3, 24, 400)}


def _split(x: Array) -> tuple[Array, Array]:
    """Two halves of x's digits, so that products of halves are exact."""
    info = np.finfo(x.dtype)
    high = lax.reduce_precision(x, info.nexp, (info.nmant - 1) // 2)
    return high, x - high


def mean_excess(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`(a + b) x - a`, to full relative accuracy. The smaller of x and y = 1 - x is exact."""
    flip = y < x
    total = a + b
    lost = jnp.minimum(a, b) - (total - jnp.maximum(a, b))
    point = jnp.where(flip, y, x)
    (t1, t2), (p1, p2) = _split(total), _split(point)
    excess = (t1 * p1 - jnp.where(flip, b, a)) + (t1 * p2 + t2 * p1) + t2 * p2
    return jnp.where(flip, -1, 1) * (excess + lax.stop_gradient(lost) * point)


def _fraction(
    a: Dual, b: Dual, x: Array, y: Array, distance: Dual, depth: Array, like: Array
) -> Dual:
    """`(a + 1) / a` times x y times the density, over the lower tail.

    This is the even part of DLMF 8.17.22, written in `distance = a - (a + b) x` as DiDonato and
    Morris do (ACM TOMS 18, 1992), so that nothing cancels near the mean. It is r[0], where

        r[n] = distance + 1 + n (1 + y) + (a + b + n) x t[n + 1]
        t[n] = g / (g + n + r[n] (a + n) / (a + 2n + 1)),   g = n (b - n) x / (a + 2n - 1).
    """
    # Dividing the terms through keeps their products in range, and cancels from the result.
    largest = 1 / (4 * tails.least_point(x))
    per_shape = lax.stop_gradient(1 / jnp.minimum(a.value + _TYPICAL_STEP, largest))
    unit = lax.stop_gradient(1 / jnp.clip(distance.value + _TYPICAL_STEP, 1, largest))
    shape, pace = a * per_shape, x * unit
    level, stride = (distance + 1) * unit, (1 + y) * unit
    reach, rate = (a + b) * pace, b * pace * per_shape
    fall = pace * per_shape

    def step(n: Array, numerator: Dual, denominator: Dual) -> tuple[Dual, Dual]:
        rest = (level + stride * n) * denominator + (reach + pace * n) * numerator
        raised = (shape + per_shape * (2 * n + 1)) * denominator
        top = (rate - fall * n) * n * raised
        below = raised * (unit * n) + (shape + per_shape * n) * rest
        return top, top + (shape + per_shape * (2 * n - 1)) * below

    return distance + 1 + (a + b) * x * backward_ratio(step, depth, a.slopes | b.slopes, like)


class Point(NamedTuple):
    """x and y = 1 - x, with their logs. The smaller may have underflowed where its log has not."""

    x: Array
    y: Array
    log_x: Array
    log_y: Array


def unit_point(x: Array, y: Array) -> Point:
    """The point from x and y = 1 - x, of which the smaller is exact."""
    near = jnp.where(x < y, x, y)
    logs = jnp.log(near), log1p(-near)
    return Point(x, y, jnp.where(x < y, *logs), jnp.where(x < y, *logs[::-1]))


def odds_point(odds: Array, log_odds: Array) -> Point:
    """The point with `x / y = odds`."""
    low = odds < 1
    small = jnp.where(low, odds, 1 / odds)
    log_far, far = -log1p(small), 1 / (1 + small)
    log_near, near = log_far + jnp.where(low, log_odds, -log_odds), small * far
    pairs = (near, far), (far, near), (log_near, log_far), (log_far, log_near)
    return Point(*(jnp.where(low, *pair) for pair in pairs))


def beta_tails(
    a: Array, b: Array, point: Point, *, active: Collection[int], b_is_small: bool = False
) -> Tails:
    """For positive shapes, with the slopes in them that are `active`.

    An upper tail is computed as the lower tail of the mirror image.
    """
    x, y, log_x, log_y = point
    effort = _EFFORT[x.dtype.name]
    excess = mean_excess(a, b, x, y)
    seeds = [i for i in (0, 1) if i in active]
    first, second = dual.variable(a, 0, seeds), dual.variable(b, 1, seeds)
    peaks = peak(first), peak(second), peak(first + second)
    log_total = peaks[2].log_shape
    left = tails.side(a, peaks[0].log_shape, x, log_x, a + b, log_total, excess)
    right = tails.side(b, peaks[1].log_shape, y, log_y, a + b, log_total, -excess)
    height = peaks[0].exponent + peaks[1].exponent - peaks[2].exponent
    factor = peaks[0].weight.value * (peaks[1].weight.value / peaks[2].weight.value)
    density = factor * jnp.exp(height.value + left.log_density + right.log_density)
    height = height + dual.chain(
        -left.deviance.value - right.deviance.value,
        (first, lambda: left.deviance.log_ratio),
        (second, lambda: right.deviance.log_ratio),
    )

    top = factor * jnp.exp(height.value)

    near_zero = (x < _SERIES_BELOW) & (b * x < SERIES_REACH) & (a < SERIES_REACH)
    near_one = (y < _SERIES_BELOW) & (a * y < SERIES_REACH) & (b < SERIES_REACH)
    upper = near_one | ((excess > 0) & ~near_zero)
    p, q = dual.where(upper, second, first), dual.where(upper, first, second)
    if len(seeds) == 2:  # slopes in the shapes as mirrored have known zeros, which saves work
        p, q = dual.variable(p.value, 0, seeds), dual.variable(q.value, 1, seeds)
    u, v = jnp.where(upper, y, x), jnp.where(upper, x, y)
    height = _mirrored(height, upper)
    distance = dual.chain(jnp.where(upper, excess, -excess), (p, lambda: v), (q, lambda: -u))

    def series() -> Tail:
        total = tails.power_series(p, q * u, u, effort.series_depth, seeds, excess)
        base, rest = log_rising(q, p)
        log_u, log_v = jnp.where(upper, log_y, log_x), jnp.where(upper, log_x, log_y)
        reach = jnp.where(u > 0, jnp.log(base.value * u), jnp.log(base.value) + log_u)
        power = p * (dual.chain(reach, (base, lambda: 1 / base.value)) - 1)
        exponent = power + rest - log_factorial_below_one(p) + dual.log1p(total)
        return Tail(Dual(1.0), exponent, p.value * jnp.exp(q.value * log_v) / (1 + total.value))

    def centre() -> Tail:
        inverse_total = 1 / (p + q)
        inverse_sd = dual.sqrt(1 / p + 1 / q)
        bend = log1p_curvature(-distance / p) / p + log1p_curvature(distance / q) / q
        z, skew = distance * dual.sqrt(2 * bend), (p - q) * inverse_total * inverse_sd
        scaled = dual.exp(height) * inverse_sd
        probability = uniform.central_tail(z, scaled, effort.uniform_from, skew, inverse_total)
        return Tail(probability, Dual(0.0), top / probability.value)

    by_series = (near_zero | near_one) & (p.value < 1)
    large = jnp.minimum(a, b) >= effort.uniform_from
    spread = jnp.sqrt(a * (b / (a + b)))
    central = large & (jnp.abs(excess) <= uniform.REACH * spread)
    size = jnp.sqrt(jnp.minimum(spread, math.sqrt(effort.uniform_from)))
    skewed = jnp.minimum(effort.per_point / p.value, effort.geometric * jnp.sqrt(v)) / v
    steps = effort.least_steps + jnp.maximum(skewed, effort.per_size * size)
    steps = jnp.where(by_series | central | ~(jnp.minimum(jnp.minimum(a, b), u * v) >= 0), 0, steps)
    inverse = _fraction(p, q, u, v, distance, dual.stored(steps), excess)
    share = dual.where(p.value < 1, p + 1, 1 + 1 / p)
    weight = dual.where(q.value < 1, q, 1.0) / dual.where(a + b < 1, p + q, 1.0)
    hazard = inverse.value * (p.value / (p.value + 1))
    tail = Tail(weight, height - dual.log(inverse / share), hazard)
    tail = when(by_series, series, tail, like=excess)
    weight, exponent, hazard = tail if b_is_small else when(central, centre, tail, like=excess)
    tail = Tail(_mirrored(weight, upper), _mirrored(exponent, upper), hazard)
    return Tails(tail, upper, top, density)


def _mirrored(x: Dual, mirror: Array) -> Dual:
    """x with its slopes exchanged where `mirror` holds, if it has both."""
    if len(x.slopes) < 2:
        return x
    return Dual(x.value, {i: jnp.where(mirror, x.slopes[1 - i], x.slopes[i]) for i in x.slopes})


def _origin_coefficient(i: int, j: int, b: Array) -> Array:
    one = jnp.ones_like(b)
    return math.prod([*(b + k for k in range(i)), *(k + 1 - b for k in range(j))], start=one)


def _incomplete_beta(wrt: Wrt, a: Array, b: Array, x: Array, *, upper: bool, log: bool) -> Partials:
    y = 1 - x
    first, second = (tails.inside(shape, tails.least_shape(x)) for shape in (a, b))
    left, right = (tails.inside(point, tails.least_point(x)) for point in (x, y))
    found = beta_tails(first, second, unit_point(left, right), active=wrt)
    result, in_x = (
        found.split.probability(upper, log=log),
        found.slope(upper, left * right, log=log),
    )

    # From here on, p is the shape at the end where the wanted tail starts, a distance u away.
    (p, in_p, u), (q, in_q, v) = [(a, result.slope(0), x), (b, result.slope(1), y)][
        :: -1 if upper else 1
    ]
    at_end = (u == 0) | (v == 0)
    empty = jnp.where(at_end, u == 0, (p == jnp.inf) | (q == 0))
    full = jnp.where(at_end, v == 0, (q == jnp.inf) | (p == 0))
    value = jnp.where(empty, -jnp.inf if log else 0, jnp.where(full, 0 if log else 1, result.value))
    vanishes = empty & log  # where the log is -inf
    flat = at_end | (p == jnp.inf) | (q == jnp.inf)
    at_start = tails.origin_slope(_origin_coefficient, p, u, q, log=False)
    at_finish = tails.origin_slope(_origin_coefficient, q, v, p, log=log)
    flat_x = jnp.where(u == 0, at_start, jnp.where(v == 0, at_finish, 0))
    in_x = jnp.where(
        (empty | full) & ~vanishes, jnp.where(flat, flat_x, corrected(in_x, 0 * x)), in_x
    )
    in_p, in_q = (jnp.where(flat & ~vanishes, 0, slope) for slope in (in_p, in_q))
    if log:
        in_p = in_p - jnp.where(u == 0, jnp.inf, 0)
        in_q = in_q + jnp.where(empty & ((p == jnp.inf) | (q == 0)), jnp.inf, 0)
        in_x = in_x + jnp.where(empty & flat, jnp.inf, 0)

    valid = (
        (a >= 0)
        & (b >= 0)
        & (x >= 0)
        & (y >= 0)
        & ((a > 0) | (b > 0))
        & (jnp.minimum(a, b) < jnp.inf)
    )
    invalid = jnp.where(valid, 1, jnp.nan)  # a factor, so that it reaches every derivative
    partials = (in_q, in_p, -in_x) if upper else (in_p, in_q, in_x)
    return value * invalid, [partials[i] * invalid for i in wrt]


@pointwise(loops=True)
def betainc(wrt: Wrt, a: Array, b: Array, x: Array) -> Partials:
    """The regularised incomplete beta function, for `a >= 0`, `b >= 0` and `0 <= x <= 1`."""
    return _incomplete_beta(wrt, a, b, x, upper=False, log=False)


@pointwise(loops=True)
def betaincc(wrt: Wrt, a: Array, b: Array, x: Array) -> Partials:
    """`1 - betainc(a, b, x)`, accurate where it is small."""
    return _incomplete_beta(wrt, a, b, x, upper=True, log=False)


@pointwise(loops=True)
def log_betainc(wrt: Wrt, a: Array, b: Array, x: Array) -> Partials:
    """`log(betainc(a, b, x))`, accurate where that underflows or rounds to 1."""
    return _incomplete_beta(wrt, a, b, x, upper=False, log=True)


@pointwise(loops=True)
def log_betaincc(wrt: Wrt, a: Array, b: Array, x: Array) -> Partials:
    """`log(betaincc(a, b, x))`, accurate where that underflows or rounds to 1."""
    return _incomplete_beta(wrt, a, b, x, upper=True, log=True)
