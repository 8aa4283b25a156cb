"""The standard normal distribution: its tails, intervals and quantiles.

One polynomial gives the hazard's excess over z. The tail and every derivative follow from that
without cancellation.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics.control import when
from ..numerics.dual import Dual
from ..numerics.polynomial import Fit, Polynomial
from . import coefficients
from .coefficients import MILLS_SCALE
from .elementary import LOG_TWO_REST, log1p
from .gamma import HALF_LOG_TWO_PI
from .implicit import root

ROOT_TWO_PI = math.sqrt(2 * math.pi)

_mills_fit = Fit(coefficients.MILLS)
_centre_fit = Fit(coefficients.NDTRI_CENTRE)
_tail_fit = Fit(coefficients.NDTRI_TAIL)


def magnitude(x: Array) -> Array:
    """`abs(x)`, with the derivatives of x at zero, where formulas in it continue smoothly."""
    return jnp.where(x < 0, -x, x)


def hazard_excess(z: Array) -> Array:
    """The normal hazard less z, for z >= 0."""
    inverse = 1 / (z + MILLS_SCALE)
    return _mills_fit.matching(z)(1 - 2 * MILLS_SCALE * inverse) * inverse


def scaled_tail(z: Array) -> Array:
    """`ndtr(-z) * exp(z**2 / 2)` for z >= 0."""
    return (1 / ROOT_TWO_PI) / (z + hazard_excess(z))


def gaussian(x: Array) -> Array:
    return jnp.exp(-0.5 * x * x)


def upper_tail(z: Array) -> Array:
    """`ndtr(-z)`."""
    tail = scaled_tail(magnitude(z)) * gaussian(z)
    return jnp.where(z < 0, 1 - tail, tail)


@pointwise()
def erfcx(wrt: Wrt, x: Array) -> Partials:
    """The scaled complementary error function, `exp(x**2) * erfc(x)`."""
    size = magnitude(x)
    excess = hazard_excess(math.sqrt(2) * size) * math.sqrt(0.5)
    positive = (1 / math.sqrt(math.pi)) / (size + excess)
    value = jnp.where(x < 0, 2 * jnp.exp(x * x) - positive, positive)
    slope = jnp.where(x < 0, 2 * x * value - 2 / math.sqrt(math.pi), -2 * excess * positive)
    return value, [slope for _ in wrt]


@pointwise()
def ndtr(wrt: Wrt, x: Array) -> Partials:
    """The standard normal distribution function."""
    return upper_tail(-x), [gaussian(x) / ROOT_TWO_PI for _ in wrt]


@pointwise()
def log_ndtr(wrt: Wrt, x: Array) -> Partials:
    """`log(ndtr(x))`, accurate where that underflows or rounds to 1."""
    size = magnitude(x)
    hazard, density = size + hazard_excess(size), gaussian(x) / ROOT_TWO_PI
    left = x < 0
    # One logarithm serves both sides. On the left its argument is at least 0.79.
    log = log1p(jnp.where(left, hazard - 1, -density / hazard))
    value = jnp.where(left, -0.5 * x * x - HALF_LOG_TWO_PI - log, log)
    return value, [jnp.where(left, hazard, density / (1 - density / hazard)) for _ in wrt]


@functools.cache
def _narrow_interval() -> Polynomial:
    """The mean of `exp(-t**2 / 2) cosh(m t)` over `|t| <= h`, in `h**2` and `(m h)**2`."""
    i, j = np.indices((7, 6))
    factorial = np.vectorize(lambda n: float(math.factorial(n)))
    return Polynomial(
        (-0.5) ** i / (factorial(i) * factorial(2 * j) * (2 * (i + j) + 1)) * (i + j < 7)
    )


def _scaled_outside(low: Array, high: Array) -> Array:
    """Both tails if `high >= 0`, and otherwise minus the scaled interval."""
    near = jnp.where(high < 0, high, 0)
    below = scaled_tail(-low) * jnp.exp(-0.5 * (low - near) * (low + near))
    return below + scaled_tail(magnitude(high)) * jnp.where(high < 0, -1, gaussian(high))


def scaled_interval(low: Array, high: Array) -> Array:
    """`ndtr(high) - ndtr(low)` times `exp(min(high, 0)**2 / 2)`, for `low <= min(high, -high)`."""
    half, middle = 0.5 * (high - low), 0.5 * (high + low)
    to_middle = jnp.where(high < 0, half * (high - 0.5 * half), -0.5 * middle * middle)
    series = _narrow_interval()(half * half, (middle * half) ** 2)
    narrow = half * series * jnp.exp(to_middle) * (2 / ROOT_TWO_PI)
    wide = jnp.where(high < 0, 0, 1) - _scaled_outside(low, high)
    return jnp.where((half <= 0.125) & (middle * half >= -0.125), narrow, wide)


class Mass(NamedTuple):
    """`log(ndtr(b) - ndtr(a)) = log(scaled) - near**2 / 2`, and its partials."""

    scaled: Array
    near: Array
    partials: tuple[Array, Array]
    outside: Array  # 1 - scaled, if the interval holds zero

    def log(self) -> Array:
        most = (self.near == 0) & (self.scaled > 0.5)
        rounded = jnp.where(most, 1 - self.outside, self.scaled)
        lost = lax.stop_gradient(jnp.where(most, ((1 - rounded) - self.outside) / rounded, 0))
        return jnp.log(rounded) + lost - 0.5 * self.near * self.near


def interval_mass(a: Array, b: Array) -> Mass:
    flip = b > -a
    low, high = jnp.where(flip, -b, a), jnp.where(flip, -a, b)
    near = jnp.where(high < 0, high, 0)
    # Ends this far out count for nothing, and unlike infinite ones have second derivatives.
    low = jnp.where(low == -jnp.inf, lax.stop_gradient(2 * near - 64), low)
    high = jnp.where(high == jnp.inf, 64, high)
    scaled = scaled_interval(low, high)
    in_high = jnp.where(high < 0, 1, gaussian(high)) / (ROOT_TWO_PI * scaled)
    in_low = -jnp.exp(-0.5 * (low - near) * (low + near)) / (ROOT_TWO_PI * scaled)
    partials = jnp.where(flip, -in_high, in_low), jnp.where(flip, -in_low, in_high)
    return Mass(scaled, near, partials, _scaled_outside(low, high))


@pointwise()
def log_ndtr_interval(wrt: Wrt, a: Array, b: Array) -> Partials:
    """`log(ndtr(b) - ndtr(a))` for `a <= b`, accurate in both tails and for narrow intervals."""
    mass = interval_mass(a, b)
    value, partials = mass.log(), mass.partials
    invalid = jnp.where(a <= b, 1, jnp.nan)
    return jnp.where(a == b, -jnp.inf, value) * invalid, [
        jnp.where(a == b, (-jnp.inf, jnp.inf)[i], partials[i]) * invalid for i in wrt
    ]


def _quantile(width: Array, log_small: Array, large: Array) -> Array:
    """`ndtri(p)` from `width = 2p - 1` and the two tails, for `log_small >= -760`."""
    w, reach = -log_small - jnp.log(4 * large), jnp.sqrt(-log_small)
    tail = reach * _tail_fit(Dual(lax.rsqrt(reach) - 0.425)).value
    return jnp.where(
        w <= 4, width * _centre_fit(Dual(w - 2)).value, jnp.where(width < 0, -tail, tail)
    )


def normal_quantile(p: Array) -> Array:
    return _quantile(2 * p - 1, jnp.log(jnp.minimum(p, 1 - p)), jnp.maximum(p, 1 - p))


def _ndtri_slopes(x: Array, p: Array) -> list[Array]:
    # Through p, and not exp(x**2 / 2), which would magnify the rounding of x.
    slope = ROOT_TWO_PI * scaled_tail(magnitude(x)) / jnp.where(x < 0, p, 1 - p)
    return [jnp.where(jnp.isinf(x), jnp.inf, slope)]


@pointwise()
def ndtri(wrt: Wrt, p: Array) -> Partials:
    """The inverse of `ndtr`."""
    x = root(normal_quantile, _ndtri_slopes, p)
    return x, _ndtri_slopes(x, p) if wrt else []


def quantile_of_tails(width: Array, log_small: Array, large: Array) -> Array:
    """As `_quantile`, however small the tail is."""

    def far() -> Array:
        # y = -x**2 / 2 - log(sqrt(2 pi) hazard), where the hazard is nearly |x|.
        y = log_small
        z = jnp.sqrt(-y - HALF_LOG_TWO_PI - 0.5 * jnp.log(-y) - 0.5 * math.log(2)) * math.sqrt(2)
        for _ in range(2):
            hazard = z + hazard_excess(z)
            z -= (0.5 * z * z + y + HALF_LOG_TWO_PI + jnp.log(hazard)) / hazard
        return jnp.sign(width) * jnp.where(y < -1e30, jnp.sqrt(-y) * math.sqrt(2), z)

    return when(log_small < -745, far, _quantile(width, log_small, large), like=log_small)


def _log_quantile(y: Array) -> Array:
    p, q = jnp.exp(y), -jnp.expm1(y)
    # 2p - 1 = expm1(y + log 2), with log 2 in two parts so that the sum is exact near the median.
    high = float(np.array(math.log(2), y.dtype))
    rest = math.log(2) - high + LOG_TWO_REST
    width = jnp.expm1(y + high) + 2 * p * rest
    return quantile_of_tails(width, jnp.where(p < q, y, jnp.log(q)), jnp.maximum(p, q))


def _ndtri_exp_slopes(x: Array, y: Array) -> list[Array]:
    mills = ROOT_TWO_PI * scaled_tail(magnitude(x))
    return [jnp.where(x == jnp.inf, x, jnp.where(x < 0, mills, mills / jnp.expm1(-y)))]


@pointwise(loops=True)
def ndtri_exp(wrt: Wrt, y: Array) -> Partials:
    """The inverse of `log_ndtr`, for `y <= 0`."""
    x = root(_log_quantile, _ndtri_exp_slopes, y)
    return x, _ndtri_exp_slopes(x, y) if wrt else []


def erf_of(z: Array) -> Array:
    """`2 ndtr(z) - 1`."""
    return lax.erf(z * math.sqrt(0.5))
