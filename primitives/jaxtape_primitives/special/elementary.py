"""Logarithms of differences, without cancellation."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.dual import Dual
from ..numerics.polynomial import Fit
from . import coefficients

LOG_TWO_REST = 2.3190468138462996e-17  # log 2, less its nearest double

_atanh_tail = Fit(coefficients.ATANH)


def log1p(x: Array) -> Array:
    value: Array = dual.log1p(Dual(x)).value
    return value


def log1p_curvature(u: Dual) -> Dual:
    """`(u - log1p(u)) / u**2` for -1/2 <= u <= 1, from `log1p(u) = 2 atanh(u / (2 + u))`."""
    r = 1 / (2 + u)
    v = u * r
    return r - 2 * v * r * r * _atanh_tail(v * v)


def log_quotient(numerator: Array, denominator: Array, difference_of_logs: Array) -> Array:
    """`log(numerator / denominator)`. The difference serves where the quotient is out of range."""
    quotient = numerator / denominator
    return jnp.where((quotient > 0) & (quotient < jnp.inf), jnp.log(quotient), difference_of_logs)


class Deviance(NamedTuple):
    value: Array  # excess - a * log_ratio, which is never negative
    log_ratio: Array  # log(1 + excess / a)


def deviance(a: Array | float, excess: Array, far_log_ratio: Array) -> Deviance:
    """Half the Poisson deviance of a count `a` from a mean `a + excess`.

    `far_log_ratio` is `log(mean / a)`, and need only be accurate away from zero.
    """
    u = excess / a
    near = (excess >= -0.5 * a) & (excess <= a)
    bend = u * log1p_curvature(Dual(u)).value
    return Deviance(
        jnp.where(near, excess * bend, excess - a * far_log_ratio),
        jnp.where(near, u - u * bend, far_log_ratio),
    )


def log_complement(x: Array) -> Array:
    """`log(1 - exp(x))`."""
    return jnp.where(x < -math.log(2), log1p(-jnp.exp(x)), jnp.log(-jnp.expm1(x)))


def _log1mexp_slope(x: Array) -> Array:
    """`-1 / expm1(-x)`, in a form whose own derivative does not overflow."""
    gap = -jnp.expm1(x)
    return jnp.where(x <= 0, -jnp.exp(x) / jnp.where(gap == 0, jnp.abs(gap), gap), jnp.nan)


@pointwise()
def log1mexp(wrt: Wrt, x: Array) -> Partials:
    """`log(1 - exp(x))` for `x <= 0`."""
    return log_complement(x), [_log1mexp_slope(x) for _ in wrt]


@pointwise()
def log1pmx(wrt: Wrt, x: Array) -> Partials:
    """`log(1 + x) - x` for `x >= -1`."""
    value = jnp.where(x == jnp.inf, -jnp.inf, -deviance(1.0, x, jnp.log(1 + x)).value)
    slope = jnp.where(x > 1, 1 / (1 + x) - 1, -x / (1 + x))
    return value, [jnp.where(x < -1, jnp.nan, slope) for _ in wrt]


@pointwise()
def logdiffexp(wrt: Wrt, a: Array, b: Array) -> Partials:
    """`log(exp(a) - exp(b))` for `a >= b`."""
    gap = jnp.where(b == -jnp.inf, jnp.where(jnp.isnan(a), a, b), b - a)
    slope = _log1mexp_slope(gap)
    return a + log_complement(gap), [(1 - slope, slope)[i] for i in wrt]
