"""Modified Bessel functions of real order.

Where `r = hypot(v, x)` is large, Debye's expansion serves both I and K. Nearer the origin, I
is its power series and K an integral. Each is found as a log, with slopes in v and x.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import backward_ratio, count_down, when
from ..numerics.dual import Dual
from ..numerics.polynomial import Polynomial
from ..numerics.quadrature import integrate
from .coefficients import DEBYE
from .elementary import log1p
from .gamma import (
    HALF_LOG_TWO_PI,
    log_factorial_below_one,
    log_gamma,
    parity,
    psi,
    sinpi,
    sinpi_over_pi,
)
from .implicit import corrected
from .normal import magnitude


class _Effort(NamedTuple):
    debye_from: float  # r
    debye_terms: int
    digits: float  # natural ones, to which series and integrals are taken
    nodes: int


_EFFORT = {"float32": _Effort(10, 9, 18, 16), "float64": _Effort(25, 19, 38, 32)}


@functools.cache
def _debye_polynomials(dtype: str) -> tuple[Polynomial, Polynomial]:
    """The even and odd parts of `sum(U_k(p) / v**k)` but for its 1, in 1 / r**2 and p**2."""
    count = _EFFORT[dtype].debye_terms
    table = np.array([[*row, *[0] * (count - len(row))] for row in DEBYE[:count]])
    table[0] = 0
    return Polynomial(table[0::2]), Polynomial(table[1::2])


def expands(r: Array) -> Array:
    """Whether Debye's expansion serves at `r = hypot(v, x)`."""
    return r >= _EFFORT[r.dtype.name].debye_from


def debye_sums(v: Dual, r: Dual) -> tuple[Dual, Dual]:
    """The sum in Debye's expansion is `1 + even + odd` for I, and `1 + even - odd` for K."""
    inverse = 1 / r
    p = v * inverse
    even, odd = (
        part.dual(inverse * inverse, p * p) for part in _debye_polynomials(r.value.dtype.name)
    )
    return even, odd * inverse


def _debye(v: Dual, x: Dual, *, growing: bool, scaled: bool) -> Dual:
    """DLMF 10.41.3 and 10.41.4, for v >= 0."""
    sign, r = 1 if growing else -1, dual.hypot(v, x)
    length = r.value
    even, odd = debye_sums(v, r)
    excess = v.value * (v.value / length / (1 + x.value / length))  # r - x
    ratio = (v.value + excess) / x.value
    angle = jnp.where(
        ratio < jnp.inf, log1p(ratio), jnp.log(2 * v.value) - jnp.log(x.value)
    )  # asinh(v / x)
    top = excess if scaled else length
    exponent = dual.chain(top - v.value * angle, (v, lambda: -angle), (x, lambda: top / x.value))
    constant = -HALF_LOG_TWO_PI if growing else 0.5 * math.log(math.pi / 2)
    result = exponent * sign + (dual.log1p(even + odd * sign) - 0.5 * dual.log(r) + constant)
    if not growing or not v.slopes:
        return result
    # I also holds -sin(pi v) K / pi. That is far under a rounding error, but it is the whole
    # slope at v = 0.
    hidden = (
        -math.pi
        * jnp.exp(-2 * x.value)
        * (1 + even.value - odd.value)
        / (1 + even.value + odd.value)
    )
    return result + dual.chain(0.0, (v, lambda: jnp.where(v.value < 1e-3, hidden, 0)))


def log_limit_series(b: Dual, square: Dual, wanted: Array) -> Dual:
    """The log of `sum(square**n / (n! poch(b, n)))`, where Debye's expansion does not serve."""
    like = b.value + square.value
    digits, half = _EFFORT[like.dtype.name].digits, jnp.sqrt(square.value)
    shape, rate = dual.local(b, square)

    def step(n: Array, numerator: Dual, denominator: Dual) -> tuple[Dual, Dual]:
        return rate * (numerator + denominator), (shape + (n - 1)) * n * denominator

    depth = half + jnp.sqrt(1.24 * digits * half) + digits / 7
    total = backward_ratio(step, jnp.where(wanted, depth, 0), shape.slopes | rate.slopes, like)
    return dual.compose(dual.log1p(total), b, square)


def _i_series(v: Dual, x: Dual, wanted: Array, *, scaled: bool) -> Dual:
    """DLMF 10.25.2, for v >= 0."""
    like, active = v.value + x.value, dual.active_among((v, x))
    square = dual.variable(0.25 * x.value * x.value, 1, active)
    log_sum = log_limit_series(dual.variable(v.value + 1, 0, active), square, wanted)
    log_half = jnp.log(x.value) - math.log(2)
    log_factorial = jnp.where(
        v.value < 1, log_factorial_below_one(Dual(v.value)).value, log_gamma(v.value + 1)
    )
    value = v.value * log_half - log_factorial + log_sum.value - x.value * scaled

    def in_order() -> Array:
        direct: Array = log_half - psi(v.value + 1) + log_sum.slope(0)
        cancels = wanted & (v.value < 1) & (x.value > 1.5)
        unscaled = jnp.exp(x.value * (not scaled) - value)
        return when(
            cancels, lambda: _i_order_slope(v.value, x.value, like) * unscaled, direct, like
        )

    return dual.chain(
        value,
        (v, in_order),
        (x, lambda: v.value / x.value + 0.5 * x.value * log_sum.slope(1) - scaled),
    )


def _i_order_slope(v: Array, x: Array, like: Array) -> Array:
    """The partial of `exp(-x) I` in v, from DLMF 10.32.4, for 0 <= v < 1.

    It is nearly proportional to v, and the series gives it as a difference of terms of order 1.
    """
    effort = _EFFORT[like.dtype.name]
    end = math.acosh(effort.digits / 1.5)
    sine, cosine = sinpi(v) / math.pi, sinpi(0.5 - v)

    def integrand(u: Array) -> Array:
        turn = sinpi(v * u) / math.pi
        circle = math.pi**2 * u * turn * jnp.exp(-2 * jnp.sin(0.5 * math.pi * u) ** 2 * x)
        t = end * u
        return circle + end * (cosine - t * sine) * jnp.exp(-(1 + jnp.cosh(t)) * x - v * t)

    return -integrate(integrand, effort.nodes, like)


def _k_integral(v: Dual, x: Dual, wanted: Array, *, scaled: bool) -> Dual:
    """The trapezoid rule on `K = integral of exp(-x cosh t) cosh(v t)` (DLMF 10.32.9)."""
    digits, order, like = _EFFORT[x.value.dtype.name].digits, v.value, v.value + x.value
    fixed_v, fixed_x = lax.stop_gradient(order), lax.stop_gradient(x.value)
    r = jnp.hypot(fixed_v, fixed_x)
    peak = jnp.log(fixed_v + r) - jnp.log(fixed_x)
    first = jnp.maximum(peak - digits / fixed_v - jnp.sqrt(2 * digits / fixed_v) * 0.8, 0)
    last = (
        peak + jnp.log(digits + 4 + r + jnp.sqrt((digits + 4) * (digits + 4 + 2 * r))) - jnp.log(r)
    )
    step = 9 / (digits + 3 + 1.4 * r)
    level = fixed_v * peak - fixed_v * fixed_v / (r + fixed_x)  # of the integrand's log
    root_x = jnp.sqrt(0.5 * x.value)

    up, turn = jnp.exp(0.5 * step), jnp.expm1(-2 * order * step)
    down = 1 / up

    def add(n: Array, sums: list[Array]) -> list[Array]:
        # The four nodes of a round share these, which follow by multiplication.
        t = first + (n - 1) * (4 * step)
        rise, mirror = jnp.exp(0.5 * t), jnp.expm1(-2 * order * t)
        plus, minus = root_x * rise, root_x / rise
        weight: Array | int = jnp.where(t == 0, 0.5, 1)
        for _ in range(4):
            fall = (plus - minus) ** 2  # x (cosh t - 1)
            term = jnp.exp(order * t - level - fall) * weight
            terms = term * (2 + mirror), -term * mirror * t, term * (2 + mirror) * fall
            sums = [total + y for total, y in zip(sums, terms, strict=True)]
            t, plus, minus, mirror, weight = (
                t + step,
                plus * up,
                minus * down,
                mirror + turn * (1 + mirror),
                1,
            )
        return sums

    depth = jnp.where(wanted, ((last - first) / step + 1) / 4, 0)
    total, in_order, in_x = count_down(add, depth, [like * 0] * 3, like, unroll=1)
    value = jnp.log(0.5 * step * total) + level - x.value * (not scaled)
    return dual.chain(
        value, (v, lambda: in_order / total), (x, lambda: -in_x / total / x.value - (not scaled))
    )


def log_bessel(v: Dual, x: Dual, *, growing: bool, scaled: bool) -> Dual:
    """log I or log K, for v >= 0 and x > 0. If `scaled`, the factor exp(+-x) is left out."""
    like = v.value + x.value
    near = ~expands(jnp.hypot(v.value, x.value)) & ~jnp.isnan(like)
    blank = dual.undefined(v.slopes | x.slopes)
    result = when(~near, lambda: _debye(v, x, growing=growing, scaled=scaled), blank, like)
    method = _i_series if growing else _k_integral
    return when(near, lambda: method(v, x, near, scaled=scaled), result, like)


def _point(x: Array) -> Array:
    """|x|, moved off zero and infinity."""
    size, info = magnitude(x), np.finfo(x.dtype)
    return jnp.where(
        size == 0, size + float(info.tiny) ** 0.4, jnp.minimum(size, float(info.max) / 4)
    )


def _bessel_i(wrt: Wrt, v: Array, x: Array, *, scaled: bool, log: bool) -> Partials:
    order, point = dual.absolute(dual.variable(v, 0, wrt)), dual.variable(_point(x), 1, wrt)
    like, whole = v + x, v == jnp.round(v)
    exponent = log_bessel(order, point, growing=True, scaled=scaled)

    def reflected() -> tuple[Dual, Dual]:
        # I(-v) = I(v) + 2 sin(pi v) K(v) / pi, over the larger of its terms
        log_k = log_bessel(order, point, growing=False, scaled=scaled) - point * (2.0 * scaled)
        sine = sinpi_over_pi(order) * (2 * parity(jnp.round(v)))
        level = lax.stop_gradient(
            jnp.maximum(exponent.value, log_k.value + jnp.log(jnp.abs(sine.value)))
        )
        other = dual.exp(log_k - level)
        product = Dual(
            jnp.where(whole, 0, sine.value * other.value),
            {
                i: jnp.where(whole, sine.slope(i) * other.value if i in sine.slopes else 0, slope)
                for i, slope in (sine * other).slopes.items()
            },
        )
        return dual.exp(exponent - level) + product, Dual(level)

    factor, exponent = when(v < 0, reflected, (dual.constant(1.0, wrt), exponent), like)
    result = dual.log(factor) + exponent if log else dual.times_exp(factor, exponent)
    value, in_v, in_x = result.value, result.slope(0), result.slope(1)

    # At zero, I starts as (x / 2)**v / Gamma(1 + v).
    power = jnp.where(whole, jnp.abs(v), v)
    sign, origin = jnp.sign(factor.value), x == 0
    start = jnp.where(power == 0, 1, jnp.where(power > 0, 0, sign * jnp.inf))
    value = jnp.where(origin, jnp.log(start) if log else start, value)
    rounded = corrected(
        in_x, jnp.where(power == 0, -1.0 * scaled, 0.5 * (power == 1)).astype(x.dtype)
    )
    steep = (power != 0) & ((power < 1) | log)
    in_x = jnp.where(origin, jnp.where(steep, jnp.sign(in_x) * jnp.inf, rounded), in_x)
    in_v = jnp.where(origin, jnp.where((v > 0) & (not log), 0, jnp.sign(in_v) * jnp.inf), in_v)
    far, high = jnp.abs(x) == jnp.inf, v == jnp.inf
    value = jnp.where(far, 0 if scaled else jnp.inf, jnp.where(high, -jnp.inf if log else 0, value))
    in_x = jnp.where(
        far, 0 if scaled else 1 if log else jnp.inf, jnp.where(high, jnp.inf if log else 0, in_x)
    )
    in_v = jnp.where(
        far,
        0 if scaled or log else -jnp.sign(v) * jnp.inf,
        jnp.where(high, -jnp.inf if log else 0, in_v),
    )

    # A negative x needs a whole order, and has no partial in it.
    mirror = jnp.where(x < 0, jnp.where(whole, parity(v), jnp.nan), 1)
    mirror = jnp.where((far & high) | jnp.isnan(like) | ((mirror < 0) & log), jnp.nan, mirror)
    partials = in_v * jnp.where(x < 0, jnp.nan, 1), in_x * jnp.where(x < 0, -1, 1)
    return value * mirror, [partials[i] * mirror for i in wrt]


def _bessel_k(wrt: Wrt, v: Array, x: Array, *, scaled: bool, log: bool) -> Partials:
    order, point = dual.absolute(dual.variable(v, 0, wrt)), dual.variable(_point(x), 1, wrt)
    exponent = log_bessel(order, point, growing=False, scaled=scaled)
    result = exponent if log else dual.times_exp(Dual(1.0), exponent)
    infinite, far = (x == 0) | jnp.isinf(v), x == jnp.inf
    pole = Dual(jnp.inf, {0: jnp.where(v == 0, 0, jnp.sign(v) * jnp.inf), 1: -jnp.inf})
    limit = Dual(-jnp.inf, {1: -1.0}) if log else Dual(0.0)
    result = dual.where(infinite, pole, dual.where(far, limit, result))
    invalid = jnp.where((x >= 0) & ~jnp.isnan(v) & ~(infinite & far), 1, jnp.nan)
    return result.value * invalid, [result.slope(i) * invalid for i in wrt]


@pointwise(loops=True)
def iv(wrt: Wrt, v: Array, x: Array) -> Partials:
    """The modified Bessel function of the first kind. A negative x needs a whole order."""
    return _bessel_i(wrt, v, x, scaled=False, log=False)


@pointwise(loops=True)
def ive(wrt: Wrt, v: Array, x: Array) -> Partials:
    """`iv(v, x) * exp(-abs(x))`."""
    return _bessel_i(wrt, v, x, scaled=True, log=False)


@pointwise(loops=True)
def log_iv(wrt: Wrt, v: Array, x: Array) -> Partials:
    """`log(iv(v, x))`, accurate where that overflows or underflows."""
    return _bessel_i(wrt, v, x, scaled=False, log=True)


@pointwise(loops=True)
def kv(wrt: Wrt, v: Array, x: Array) -> Partials:
    """The modified Bessel function of the second kind, for any real order and `x >= 0`."""
    return _bessel_k(wrt, v, x, scaled=False, log=False)


@pointwise(loops=True)
def kve(wrt: Wrt, v: Array, x: Array) -> Partials:
    """`kv(v, x) * exp(x)`."""
    return _bessel_k(wrt, v, x, scaled=True, log=False)


@pointwise(loops=True)
def log_kv(wrt: Wrt, v: Array, x: Array) -> Partials:
    """`log(kv(v, x))`, accurate where that overflows or underflows."""
    return _bessel_k(wrt, v, x, scaled=False, log=True)


@pointwise(loops=True)
def iv_ratio(wrt: Wrt, v: Array, x: Array) -> Partials:
    """`iv(v + 1, x) / iv(v, x)`, for `v >= -1/2`. It is odd in x.

    By Perron's continued fraction (Gautschi and Slavik, Math. Comp. 32, 1978):
    `x / (2v + 2 + x - t[1])`, where `t[n] = (2v + 1 + 2n) x / (2v + 2 + n + 2x - t[n + 1])`.
    """
    huge = float(np.finfo(x.dtype).max) / 64
    order, size = (
        dual.variable(jnp.minimum(v, huge), 0, wrt),
        dual.variable(jnp.minimum(magnitude(x), huge), 1, wrt),
    )
    unit = lax.stop_gradient(1 / (order.value + size.value + 16))
    twice, reach = (2 * order + 1) * unit, size * unit

    def step(n: Array, numerator: Dual, denominator: Dual) -> tuple[Dual, Dual]:
        below = twice + 2 * reach + (n + 1) * unit
        return (twice + 2 * n * unit) * reach * denominator, below * denominator - numerator

    depth = 64 if x.dtype == jnp.float64 else 28
    gap = 2 * order + 2 - backward_ratio(step, depth, wrt, v + x) / unit
    # Either form keeps the slopes from cancelling on its own side.
    ratio = dual.where(size.value < gap.value, size / (size + gap), 1 - gap / (size + gap))
    ratio = dual.where(jnp.isinf(x), 1.0, dual.where(v == jnp.inf, 0.0, ratio))
    invalid = jnp.where((v >= -0.5) & ~jnp.isnan(x) & ~(jnp.isinf(x) & jnp.isinf(v)), 1, jnp.nan)
    sign = jnp.where(x < 0, -invalid, invalid)
    return ratio.value * sign, [ratio.slope(i) * (sign, invalid)[i] for i in wrt]
