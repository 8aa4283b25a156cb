"""The log-gamma function and its derivatives.

Below 4, the recurrence moves the argument into [1, 2), where a polynomial has the zeros
factored out. From 4 on, Stirling's formula applies. Negative arguments are reflected.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.dual import Dual
from ..numerics.polynomial import Fit
from . import coefficients
from .coefficients import STIRLING_FROM
from .hurwitz import hurwitz_sum

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
_NEGLIGIBLE = 1e-18  # below this, Gamma(x) is 1 / x, and x * x could underflow

stirling_series = Fit(coefficients.STIRLING)
_gammaln_fit = Fit(coefficients.GAMMALN)
_digamma_fit = Fit(coefficients.DIGAMMA)
_sinc_fit = Fit(coefficients.SINC)


def log_factorial_below_one(f: Dual) -> Dual:
    """`gammaln(1 + f)` for 0 <= f <= 1, to full relative accuracy at both ends."""
    return f * (f - 1) * _gammaln_fit(f - 0.5)


def _digamma_one_to_two(f: Array) -> Array:
    """`digamma(1 + f)` for 0 <= f <= 1, to full relative accuracy at its root."""
    root = float(np.array(coefficients.DIGAMMA_ROOT, f.dtype))
    rest = coefficients.DIGAMMA_ROOT - root + coefficients.DIGAMMA_ROOT_REST
    slope = _digamma_fit.matching(f)(f - 0.5)
    return (f - (root - 1)) * slope - rest * slope


def _falling(a: Dual) -> Dual:
    """`Gamma(1 + a) / Gamma(1 + f)` for 0 <= a < 4 with fractional part f."""
    product = dual.where(a.value >= 1, a, 1.0)
    for k in range(1, STIRLING_FROM - 1):
        product = product * dual.where(a.value >= k + 1, a - k, 1.0)
    return product


def stirling_error(inverse: Dual) -> Dual:
    return inverse * stirling_series(inverse * inverse)


def _stirling_error_slope(inverse: Array) -> Array:
    slope: Array = stirling_error(Dual(inverse, {0: -inverse * inverse})).slope(0)
    return slope


def sinpi_over_pi(x: Dual) -> Dual:
    """`sin(pi x) / pi` up to its sign, which is exactly zero at the integers."""
    r = x - jnp.round(x.value)
    return r * _sinc_fit(r * r)


def sinpi(x: Array) -> Array:
    """`sin(pi x)`, several times faster than XLA's sine."""
    value: Array = sinpi_over_pi(Dual(x)).value
    return math.pi * parity(jnp.round(x)) * value


def log_gamma(x: Array) -> Array:
    """`gammaln` for x >= 0."""
    large, small = x >= STIRLING_FROM, x < 1
    log = jnp.log(jnp.where(large | small, x, _falling(Dual(x - 1)).value))
    reduced = log_factorial_below_one(Dual(x - jnp.floor(x))).value + jnp.where(small, -log, log)
    stirling = (x - 0.5) * (log - 1) + (stirling_error(Dual(1 / x)).value + (HALF_LOG_TWO_PI - 0.5))
    return jnp.where(large, stirling, reduced)


def psi(x: Array) -> Array:
    """`digamma` for x >= 0."""
    large, small = x >= STIRLING_FROM, x < 1
    product = _falling(Dual(x - 1, {0: 1.0}))
    direct = large | small
    quotient = jnp.where(direct, 1, product.slope(0)) / jnp.where(direct, x, product.value)
    reduced = _digamma_one_to_two(x - jnp.floor(x)) + jnp.where(small, -quotient, quotient)
    return jnp.where(
        large, jnp.log(x) + (_stirling_error_slope(quotient) - 0.5 * quotient), reduced
    )


class Peak(NamedTuple):
    """`a**a * exp(-a) / Gamma(a)`, the largest value of x times the gamma density.

    It equals `weight * exp(exponent)`. The weight is `min(a, 1)`: derivatives through a
    factor of a are exact as a vanishes, and through its log they are not.
    """

    weight: Dual
    exponent: Dual
    log_shape: Array

    def log(self) -> Dual:
        weight = self.weight
        return self.exponent + dual.chain(
            jnp.where(weight.value < 1, self.log_shape, 0), (weight, lambda: 1 / weight.value)
        )


def peak(a: Dual) -> Peak:
    x = a.value
    large, small = x >= STIRLING_FROM, x < 1
    log, inverse, fraction = jnp.log(x), 1 / x, x - jnp.floor(x)
    product = _falling(Dual(x, {0: 1.0} if a.slopes else {}))
    log_factorial = log_factorial_below_one(Dual(fraction)).value + jnp.log(product.value)
    value = jnp.where(
        large,
        0.5 * log - HALF_LOG_TWO_PI - stirling_error(Dual(inverse)).value,
        jnp.where(small, x, x + 1) * log - x - log_factorial,
    )

    def slope() -> Array:
        psi_above = _digamma_one_to_two(fraction) + product.slope(0) / product.value
        return jnp.where(
            large,
            0.5 * inverse - _stirling_error_slope(inverse),
            jnp.where(small, log, log + inverse) - psi_above,
        )

    return Peak(
        dual.where(small, a, 1.0),
        dual.chain(dual.stored(value), (a, lambda: dual.stored(slope()))),
        log,
    )


def count_peak(k: Array) -> Array:
    """`peak(k).log() - log(k)` for a whole k >= 1: the log of Poisson(k)'s mass at k."""
    value = -0.5 * jnp.log(k) - HALF_LOG_TWO_PI - stirling_error(Dual(1 / k)).value
    for n in range(1, STIRLING_FROM):
        value = jnp.where(k == n, n * math.log(n) - n - math.lgamma(n + 1), value)
    return value


def peak_gap(a: Dual, step: Dual) -> Dual:
    """`peak(a).log() - peak(a + step).log()`. Its slope in a large `a` is of order 1 / a**2."""
    total = a.value + step.value
    start = peak(Dual(a.value, {0: 1.0} if a.slopes else {})).log()
    end = peak(Dual(total, {0: 1.0} if a.slopes or step.slopes else {})).log()

    def in_a() -> Array:
        errors = _stirling_error_slope(1 / total) - _stirling_error_slope(1 / a.value)
        large = 0.5 * (step.value / total) / a.value + errors
        return jnp.where(a.value >= STIRLING_FROM, large, start.slope(0) - end.slope(0))

    return dual.chain(start.value - end.value, (a, in_a), (step, lambda: -end.slope(0)))


def _reflected_log_gamma(x: Array) -> Array:
    """From `Gamma(x) Gamma(-x) = -pi / (x sin(pi x))`."""
    size = jnp.abs(x)
    value = log_gamma(size)
    reflected = -jnp.log(size * jnp.abs(sinpi_over_pi(Dual(x)).value)) - value
    return jnp.where((x < -_NEGLIGIBLE) & (size < jnp.inf), reflected, value)


def _trigamma(x: Array) -> Array:
    """For positive x this is `zeta(2, x)`, and the reflection adds `(pi / sin(pi x))**2`."""

    def positive(x: Array) -> Array:
        inverse = 1 / x
        total: Array = hurwitz_sum(Dual(2.0), Dual(x), x).value
        return inverse * (inverse * total)

    def reflected(x: Array) -> Array:
        value = positive(jnp.where(x < 0, 1 - x, jnp.abs(x)))
        return jnp.where(x < 0, sinpi_over_pi(Dual(x)).value ** -2 - value, value)

    return jnp.where(x == jnp.inf, 0, lax.cond(jnp.any(x <= 0), reflected, positive, x))


def _reflected_psi(x: Array) -> Array:
    """From `digamma(x) = digamma(-x) - 1 / x - pi cot(pi x)`."""
    value = psi(jnp.abs(x))
    sine = sinpi_over_pi(Dual(x, {0: 1.0}))
    reflected = value - (sine.value / x + sine.slope(0)) / sine.value
    reflected = jnp.where(x > -_NEGLIGIBLE, -value, jnp.where(sine.value == 0, jnp.nan, reflected))
    return jnp.where(jnp.signbit(x), reflected, value)


@pointwise(loops=True)
def gammaln(wrt: Wrt, x: Array) -> Partials:
    """`log|Gamma(x)|`, which is infinite at 0, -1, -2, ..."""
    return lax.cond(jnp.any(x < 0), _reflected_log_gamma, log_gamma, x), [digamma(x) for _ in wrt]


@pointwise(loops=True)
def digamma(wrt: Wrt, x: Array) -> Partials:
    """The derivative of `gammaln`. It is NaN at the negative integers, where it has no limit."""
    return lax.cond(jnp.any(x <= 0), _reflected_psi, psi, x), [_trigamma(x) for _ in wrt]


def reciprocal_gamma(z: Dual) -> tuple[Dual, Dual]:
    """`1 / Gamma(z)` as `factor * exp(exponent)`. The factor carries the sign and the zeros."""
    reflect = z.value < 0.5
    positive = dual.where(reflect, 1 - z, z)
    log = dual.chain(log_gamma(positive.value), (positive, lambda: psi(positive.value)))
    return dual.where(reflect, sinpi_over_pi(z) * parity(jnp.round(z.value)), 1.0), dual.where(
        reflect, log, -log
    )


def parity(n: Array) -> Array:
    """`(-1) ** n` for a whole number."""
    return jnp.where(jnp.floor(n / 2) == n / 2, 1.0, -1.0).astype(n.dtype)
