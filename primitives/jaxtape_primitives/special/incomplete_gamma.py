"""The regularised incomplete gamma functions P and Q, and their logs."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import backward_ratio, when
from ..numerics.dual import Dual
from . import tails, uniform
from .elementary import log1p_curvature
from .gamma import log_factorial_below_one, peak
from .implicit import corrected
from .tails import SERIES_REACH, Tail, Tails


class _Effort(NamedTuple):
    per_point: float  # steps of the upper fraction, times x
    per_size: float  # steps of either fraction, over the fourth root of the shape or of x
    series_depth: int
    uniform_from: float


_EFFORT = {"float32": _Effort(16, 8, 16, 12), "float64": _Effort(86, 18, 24, 30)}


def _fraction(a: Dual, x: Array, upper: Array, depth: Array, like: Array) -> Dual:
    """x times the density over the tail, as a continued fraction in the distance `d = |x - a|`.

    Upper (Legendre's): d + 1 + 1 (a - 1) / (d + 3 + 2 (a - 2) / (d + 5 + ...))
    Lower:              d + 1 x / (d + 1 + 2 x / (d + 2 + ...))
    """
    first = dual.where(upper, 1 - (a - x), a - x)
    # Dividing the terms through keeps their products in range, and cancels from the result.
    unit = lax.stop_gradient(1 / jnp.clip(first.value, 1, 1 / (4 * tails.least_point(x))))
    level, rate = first * unit, dual.where(upper, a, x) * unit * unit
    stride, fall = jnp.where(upper, 2 * unit, unit), jnp.where(upper, unit * unit, 0)

    def step(n: Array, numerator: Dual, denominator: Dual) -> tuple[Dual, Dual]:
        return (rate - fall * n) * n * denominator, (level + stride * n) * denominator + numerator

    return first + backward_ratio(step, depth, a.slopes, like) / unit


def gamma_tails(a: Dual, x: Array, log_x: Array) -> Tails:
    """For a positive shape and point. x may have underflowed where its log has not."""
    effort = _EFFORT[x.dtype.name]
    excess = x - a.value
    weight, height, log_a = peak(a)
    deviance, log_density = tails.side(a.value, log_a, x, log_x, 1.0, 0.0, excess)
    density = weight.value * jnp.exp(height.value + log_density)
    height = height + dual.chain(-deviance.value, (a, lambda: deviance.log_ratio))
    top = weight.value * jnp.exp(height.value)

    upper = (x >= a.value) & (x >= SERIES_REACH)
    by_series = (a.value < 1) & (x < SERIES_REACH)
    reach = jnp.minimum(uniform.REACH * jnp.sqrt(a.value), 0.5 * a.value)
    central = (a.value >= effort.uniform_from) & (jnp.abs(excess) <= reach)

    def series() -> Tail:
        total = tails.power_series(a, Dual(x), 0.0, effort.series_depth, a.slopes, excess)
        exponent = a * log_x - log_factorial_below_one(a) + dual.log1p(total)
        return Tail(Dual(1.0), exponent, a.value * jnp.exp(-x) / (1 + total.value))

    def centre() -> Tail:
        skew = dual.where(upper, 1.0, -1.0) / dual.sqrt(a)
        z = (Dual(x) - a) * skew * dual.sqrt(2 * log1p_curvature((Dual(x) - a) / a))
        scaled = dual.exp(height) * dual.where(upper, skew, -skew)
        probability = uniform.central_tail(z, scaled, effort.uniform_from, skew)
        return Tail(probability, Dual(0.0), top / probability.value)

    size = jnp.sqrt(jnp.sqrt(jnp.minimum(jnp.minimum(a.value, x), effort.uniform_from)))
    steps = effort.per_size * size
    steps = 5 + jnp.where(upper, jnp.maximum(effort.per_point / x, 0.67 * steps), steps)
    inverse = _fraction(a, x, upper, jnp.where(by_series | central, 0, steps), excess)
    tail = Tail(weight, height - dual.log(inverse), inverse.value)
    tail = when(by_series, series, tail, like=excess)
    return Tails(when(central, centre, tail, like=excess), upper, top, density)


def _incomplete_gamma(wrt: Wrt, a: Array, x: Array, *, upper: bool, log: bool) -> Partials:
    shape = dual.variable(tails.inside(a, tails.least_shape(a)), 0, wrt)
    point = tails.inside(x, tails.least_point(x))
    found = gamma_tails(shape, point, jnp.log(point))
    result, in_x = found.split.probability(upper, log=log), found.slope(upper, point, log=log)
    in_a = result.slope(0)

    sign = -1 if upper else 1
    nothing_below, nothing_above = (x == 0) | (a == jnp.inf), (x == jnp.inf) | (a == 0)
    empty, full = (nothing_above, nothing_below) if upper else (nothing_below, nothing_above)
    value = jnp.where(empty, -jnp.inf if log else 0, jnp.where(full, 0 if log else 1, result.value))
    vanishes = empty & log  # where the log is -inf
    at_zero = tails.origin_slope(lambda _, j: (-1.0) ** j, a, x, log=log)
    flat_x = jnp.where(x == 0, at_zero, jnp.where(a == 0, corrected(in_x, 0 * x), 0))
    steep_x = in_x if upper else in_x + jnp.inf
    in_x = jnp.where(vanishes, steep_x, jnp.where(empty | full, flat_x, in_x))
    in_a = jnp.where(vanishes, in_a - sign * jnp.inf, jnp.where((empty | full) & (a > 0), 0, in_a))

    valid = (a >= 0) & (x >= 0) & ~(empty & full)
    invalid = jnp.where(valid, 1, jnp.nan)  # a factor, so that it reaches every derivative
    return value * invalid, [(in_a, sign * in_x)[i] * invalid for i in wrt]


@pointwise(loops=True)
def gammainc(wrt: Wrt, a: Array, x: Array) -> Partials:
    """The regularised lower incomplete gamma function P(a, x), for `a >= 0` and `x >= 0`."""
    return _incomplete_gamma(wrt, a, x, upper=False, log=False)


@pointwise(loops=True)
def gammaincc(wrt: Wrt, a: Array, x: Array) -> Partials:
    """The regularised upper incomplete gamma function Q(a, x) = 1 - P(a, x)."""
    return _incomplete_gamma(wrt, a, x, upper=True, log=False)


@pointwise(loops=True)
def log_gammainc(wrt: Wrt, a: Array, x: Array) -> Partials:
    """`log(gammainc(a, x))`, accurate where that underflows or rounds to 1."""
    return _incomplete_gamma(wrt, a, x, upper=False, log=True)


@pointwise(loops=True)
def log_gammaincc(wrt: Wrt, a: Array, x: Array) -> Partials:
    """`log(gammaincc(a, x))`, accurate where that underflows or rounds to 1."""
    return _incomplete_gamma(wrt, a, x, upper=True, log=True)
