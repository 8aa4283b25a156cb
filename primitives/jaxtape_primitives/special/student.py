"""Student's t distribution.

The tail is an incomplete beta function. But at fixed t its partial in df is of order 1 / df**2,
a difference of terms of order 1 / df. So for large df the tail is written in 1 / df directly.
With `T = df / 2 - 1/4`, `s = log1p(t**2 / df)` and `z**2 = 2 T s`, it is the integral of

    exp(-T s) s**(-1/2) (sinh(s/2) / (s/2))**(-1/2)

from s on. Term by term, that is the normal tail at z and a polynomial in s and 1 / T.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import select, when
from ..numerics.dual import Dual, Real
from ..numerics.polynomial import Polynomial
from . import tails
from .coefficients import STUDENT
from .elementary import deviance, log1p, log1p_curvature
from .gamma import HALF_LOG_TWO_PI, peak_gap
from .incomplete_beta import beta_tails, odds_point
from .normal import ROOT_TWO_PI, erf_of, gaussian, hazard_excess
from .tails import Split, Tail, Tails

_EXPANSION_FROM = {"float32": 7, "float64": 14}  # degrees of freedom


@functools.cache
def _expansion(dtype: str) -> tuple[Polynomial, Polynomial]:
    """In 1 / T: the integral's total. In s and 1 / T: what the tail has beyond the normal's."""
    size = 2 * len(STUDENT)
    total, excess = np.zeros(size), np.zeros((size, size))
    for k, coefficient in enumerate(STUDENT):
        for power in range(2 * k - 1, -1, -1):  # of s, as each integration by parts lowers it
            excess[power, 2 * k - power] = coefficient
            coefficient *= power + 0.5
        total[2 * k] = coefficient
    s, tau = np.indices(excess.shape)
    largest = 1 / (_EXPANSION_FROM[dtype] / 2 - 0.25)
    negligible = np.finfo(dtype).eps * largest / 200
    excess[np.abs(excess) * math.log(2) ** s * largest**tau < negligible] = 0
    total[np.abs(total) * largest ** np.arange(size) < negligible] = 0
    return Polynomial(total), Polynomial(excess)


def student_log_density(df: Dual, size: Array, dimension: Real = 1.0) -> Dual:
    """At that distance from the centre. The slope in df is built from terms of order 1 / df**2."""
    info = np.finfo(size.dtype)
    finite = jnp.where(df.value == jnp.inf, float(info.max) ** 0.5, df.value)
    half, rise = Dual(0.5 * finite, (0.5 * df).slopes), 0.5 * dimension
    step = dimension / finite
    bend = deviance(1.0, step, jnp.log(1 + step))
    constant = peak_gap(half, Dual(rise)) + dual.chain(
        rise * bend.log_ratio - half.value * bend.value - dimension * HALF_LOG_TWO_PI,
        (half, lambda: -bend.value),
    )
    # log(1 + ratio), which is twice the log of its root where the ratio overflows
    root = size * lax.rsqrt(finite)
    huge = root > 1 / float(info.eps)
    ratio = root * root
    log = jnp.where(huge, 2, 1) * log1p(jnp.where(huge, root, ratio))

    def in_df() -> Array:
        share = jnp.where(huge, 1, ratio / (1 + ratio))
        return 0.5 * (share * step - deviance(1.0, -share, -log).value)

    value = jnp.where(df.value == jnp.inf, size * size, (finite + dimension) * log)
    return dual.stored(constant) + dual.chain(-0.5 * value, (df, in_df))


def student_tails(df: Dual, size: Array, log_size: Array) -> Tails:
    """The distribution of |t|. `size` may have overflowed where its log has not."""
    like = df.value + size
    # Past an overflow, the density falls as a power.
    clipped = tails.inside(size, 0.0)
    beyond = jnp.where(size == jnp.inf, (df.value + 1) * (log_size - jnp.log(clipped)), 0)
    log_density = student_log_density(Dual(df.value), clipped).value - beyond
    height = 2 * jnp.exp(log_density + log_size)
    odds = df.value / size / size
    expands = (df.value >= _EXPANSION_FROM[like.dtype.name]) & (odds >= 1)

    def by_beta() -> tuple[Tail, Array]:
        # An element that is not wanted goes where the fraction is short.
        point = odds_point(jnp.where(expands, 0.5, odds), jnp.log(df.value) - 2 * log_size)
        half = 0.5 * df.value
        found = beta_tails(
            half,
            jnp.asarray(0.5, like.dtype),
            point,
            active=(0,) if df.slopes else (),
            b_is_small=True,
        )
        weight, exponent, hazard = found.tail
        moved = jnp.where(found.upper, -hazard, hazard) / df.value  # as the log odds follow df
        weight = dual.chain(weight.value, (df, lambda: 0.5 * weight.slope(0)))
        exponent = dual.chain(exponent.value, (df, lambda: 0.5 * exponent.slope(0) + moved))
        return Tail(weight, exponent, 2 * hazard), ~found.upper

    def expanded() -> tuple[Tail, Array]:
        inverse = dual.chain(1 / df.value, (df, lambda: -((1 / df.value) ** 2)))
        ratio = inverse * size * size
        shrink = 1 - ratio * log1p_curvature(ratio)
        z = dual.sqrt((1 - 0.5 * inverse) * shrink) * size
        tau = 2 * inverse / (1 - 0.5 * inverse)
        total, excess = _expansion(like.dtype.name)
        normaliser = total.dual(tau)
        extra = 0.5 * z * excess.dual(ratio * shrink, tau) / normaliser
        over = hazard_excess(z.value)
        mills = dual.chain(1 / (z.value + over), (z, lambda: -over / (z.value + over)))
        bell = dual.chain(gaussian(z.value), (z, lambda: -z.value * gaussian(z.value))) * (
            2 / ROOT_TWO_PI
        )
        centre = dual.chain(erf_of(z.value), (z, lambda: bell.value)) - bell * extra
        # The density over exp(-z**2 / 2), times |t|
        root = jnp.sqrt((1 - 0.5 * inverse.value) / jnp.sqrt(1 + ratio.value) ** 3)
        beyond = Tail(
            (mills + extra) * (2 / ROOT_TWO_PI),
            -0.5 * z * z,
            size * root / normaliser.value / (mills + extra).value,
        )
        outer = z.value > 0.7
        within = Tail(centre, dual.constant(0.0, df.slopes), height / centre.value)
        return select(outer, beyond, within), outer

    blank = dual.constant(0.0, df.slopes)
    found = when(~expands, by_beta, (Tail(blank, blank, like), like), like)
    tail, upper = when(expands, expanded, found, like)
    return Tails(tail, upper > 0, height, 2 * jnp.exp(log_density))


def student_split(df: Dual, t: Dual) -> Split:
    """The tail beyond a finite t."""
    size = dual.absolute(t)
    # So close to zero the function is linear, and the beta function's point would underflow.
    least = float(np.finfo(t.value.dtype).eps) ** 2
    point = jnp.where(size.value < least, size.value + least, tails.inside(size.value, least))
    found = student_tails(dual.local(df)[0], point, jnp.log(point))
    (weight, exponent, hazard), outer = found.tail, found.upper
    felt = df * jnp.where(size.value < least, size.value / point, 1)
    weight = dual.compose(0.5 * dual.where(outer, weight, found.split.both()[1]), felt)
    exponent = dual.compose(dual.where(outer, exponent, 0.0), felt)
    return Split(
        weight + dual.chain(0.0, (size, lambda: jnp.where(outer, 0, -0.5 * found.density))),
        exponent + dual.chain(0.0, (size, lambda: jnp.where(outer, -hazard / point, 0))),
        t.value >= 0,
    )


def _stdtr(wrt: Wrt, df: Array, t: Array, *, log: bool) -> Partials:
    found = student_split(dual.variable(df, 0, wrt), dual.variable(t, 1, wrt))
    value = found.probability(False, log=log)
    in_df, in_t = value.slope(0), value.slope(1)

    limit = jnp.where(t < 0, -jnp.inf, 0) if log else jnp.where(t < 0, 0, 1)
    ends = jnp.isinf(t)
    in_t = jnp.where(ends, jnp.where((t < 0) & (df == jnp.inf) & log, jnp.inf, 0), in_t)
    in_df = jnp.where(ends, limit if log else 0, in_df)
    invalid = jnp.where((df > 0) & ~jnp.isnan(t), 1, jnp.nan)
    exact = jnp.where(ends, limit, jnp.where(t == 0, -math.log(2) if log else 0.5, value.value))
    return exact * invalid, [(in_df, in_t)[i] * invalid for i in wrt]


@pointwise(loops=True)
def stdtr(wrt: Wrt, df: Array, t: Array) -> Partials:
    """Student's t distribution function, for `0 < df <= inf`."""
    return _stdtr(wrt, df, t, log=False)


@pointwise(loops=True)
def log_stdtr(wrt: Wrt, df: Array, t: Array) -> Partials:
    """`log(stdtr(df, t))`, accurate where that underflows or rounds to 1."""
    return _stdtr(wrt, df, t, log=True)
