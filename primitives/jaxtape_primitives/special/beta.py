"""Differences of log-gammas, computed without subtracting them."""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.polynomial import polyfromroots

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import when
from ..numerics.dual import Dual
from ..numerics.polynomial import Polynomial
from .coefficients import STIRLING_FROM
from .elementary import log1p, log1p_curvature, log_quotient
from .gamma import digamma, gammaln, peak, sinpi_over_pi, stirling_series

_RISING = Polynomial(polyfromroots(-np.arange(STIRLING_FROM)))  # z (z + 1) (z + 2) (z + 3)


@functools.cache
def _divided_difference(p: Polynomial) -> Polynomial:
    """`(p(u) - p(v)) / (u - v)`, as a polynomial in u and v."""
    rest = p.coefficients[1:]
    return Polynomial([np.pad(rest[i:], (0, i)) for i in range(len(rest))])


class LogRising(NamedTuple):
    """`gammaln(z + m) - gammaln(z) = m * (log(base) - 1) + rest`.

    The parts stay apart so that a caller can cancel `log(base)` inside a logarithm.
    """

    base: Dual
    rest: Dual


def log_rising(z: Dual, m: Dual) -> LogRising:
    """For z > 0 and m >= 0, with m <= max(z, 4). The error shrinks in proportion to m."""
    shifted = z.value < STIRLING_FROM
    start = dual.where(shifted, z + STIRLING_FROM, z)
    base = start + m
    step = m / start
    # The change in Stirling's error term r * p(r**2), from r = u to r = v.
    u, v = 1 / start, 1 / base
    spread = _divided_difference(stirling_series.matching(u.value)).dual(u * u, v * v)
    error = step * v * (stirling_series(v * v) + u * (u + v) * spread)
    # (start - 1/2) log1p(step), in a form that survives the underflow of step.
    main = m * (1 - 0.5 * u) * (1 - step * log1p_curvature(step))
    return LogRising(base, main - error - dual.where(shifted, _log_shift(z, m), 0.0))


def _log_shift(z: Dual, m: Dual) -> Dual:
    """The sum of `log1p(m / (z + k))` over the steps k of the shift."""
    end = z.value + m.value
    growth = m.value * _divided_difference(_RISING)(z.value, end) / _RISING(z.value)
    inverses = [1 / (end + k) for k in range(STIRLING_FROM)]
    return dual.chain(
        log1p(growth),
        (z, lambda: -sum(m.value * r / (z.value + k) for k, r in enumerate(inverses))),
        (m, lambda: sum(inverses)),
    )


@pointwise(loops=True)
def log_poch(wrt: Wrt, z: Array, m: Array) -> Partials:
    """`gammaln(z + m) - gammaln(z)`, for `z >= 0` and `z + m >= 0`.

    This is the log of `scipy.special.poch`. It keeps its accuracy when m is small beside z.
    """
    end = z + m
    sign = jnp.where(m < 0, -1, 1)
    low = Dual(jnp.where(m < 0, end, z), {0: 1.0} if 0 in wrt else {})
    size = sign * m
    base, rest = log_rising(low, Dual(size))
    close = (size * (dual.log(base) - 1) + rest) * sign

    def apart() -> Dual:
        slopes = {0: digamma(end) - digamma(z)} if 0 in wrt else {}
        return Dual(gammaln(end) - gammaln(z), slopes)

    cancels = size <= jnp.maximum(low.value, jnp.minimum(1, 1e9 * low.value))
    result = when(~cancels, apart, close, like=end)
    limit = jnp.where(m == 0, m, m * jnp.inf)
    result = dual.where(z == jnp.inf, limit, result)
    invalid = jnp.where((z >= 0) & (end >= 0), 0, jnp.nan)
    value = jnp.where(m == 0, m, jnp.where(m == 1, jnp.log(z), result.value))
    return value + invalid, [(digamma(end) if i else result.slope(0)) + invalid for i in wrt]


def positive_betaln(a: Dual, b: Dual) -> Dual:
    """For a, b >= 0: `gammaln(small) - (gammaln(large + small) - gammaln(large))`."""
    swap = a.value > b.value
    small = dual.variable(
        jnp.where(swap, b.value, a.value), 0, (0,) if a.slopes or b.slopes else ()
    )
    large = dual.variable(jnp.where(swap, a.value, b.value), 1, (1,) if small.slopes else ())
    base, rest = log_rising(large, small)
    top = peak(small)
    log_small = top.log_shape
    ratio = log_quotient(small.value, base.value, log_small - jnp.log(base.value))
    power = dual.chain(
        small.value * ratio, (small, lambda: ratio + 1), (base, lambda: -small.value / base.value)
    )
    result = power - rest - top.log()

    # Exact where the value crosses zero at (1, 1), and the limits at zero and infinity.
    value = jnp.where(small.value == 1, -jnp.log(large.value), result.value)
    value = jnp.where(large.value == 1, -log_small, value)
    zero, endless = small.value == 0, large.value == jnp.inf
    value = jnp.where(
        zero, jnp.where(endless, jnp.nan, jnp.inf), jnp.where(endless, -jnp.inf, value)
    )
    in_small = jnp.where(zero | endless, -jnp.inf, result.slope(0))
    in_large = jnp.where(zero | endless, 0, result.slope(1))
    return dual.chain(
        value,
        (a, lambda: jnp.where(swap, in_large, in_small)),
        (b, lambda: jnp.where(swap, in_small, in_large)),
    )


@pointwise(loops=True)
def betaln(wrt: Wrt, a: Array, b: Array) -> Partials:
    """`log|B(a, b)|`, accurate also when one argument is far larger than the other."""
    first, second = dual.variable(a, 0, wrt), dual.variable(b, 1, wrt)
    low, high = dual.where(a < b, first, second), dual.where(a < b, second, first)
    total = first + second
    negative = (a < 0) | (b < 0)

    def reflected() -> Dual:
        # Gamma(x) Gamma(1 - x) = pi / sin(pi x) trades each negative argument for a positive one.
        both, positive_sum = high.value < 0, total.value > 0
        p = dual.where(both | positive_sum, 1 - low, high)
        q = dual.where(both, 1 - high, dual.where(positive_sum, total, 1 - total))
        core = positive_betaln(p, q)
        # The sum of the fractional parts is exact where the sum itself is not.
        fractions = (first - jnp.round(a)) + (second - jnp.round(b))
        sines = [_log_abs(sinpi_over_pi(x)) for x in (low, high, fractions)]
        inverted = -core - dual.log(dual.where(both, 1 - total, high))
        whole = high.value == jnp.round(high.value)  # then the two sines are equal, even at poles
        quotient = sines[2] - sines[0]
        quotient = Dual(jnp.where(whole & ~both, 0, quotient.value), quotient.slopes)
        result = dual.where(
            both,
            inverted + quotient - sines[1],
            dual.where(positive_sum, inverted - sines[0], core + quotient),
        )
        pole = (sines[0].value == -jnp.inf) & (both | positive_sum) | whole & (high.value <= 0)
        return Dual(jnp.where(pole, jnp.inf, result.value), result.slopes)

    result = when(negative, reflected, positive_betaln(first, second), like=total.value)
    invalid = jnp.where(jnp.isnan(total.value) | jnp.isnan(result.value), math.nan, 0)
    return result.value + invalid, [result.slope(i) + invalid for i in wrt]


def _log_abs(x: Dual) -> Dual:
    return dual.log(dual.absolute(x))
