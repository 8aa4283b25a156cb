"""The noncentral chi-squared distribution.

With `a = df / 2`, `y = x / 2` and `mu = nc / 2`, it is a Poisson(mu) mixture of gamma(a + j)
distributions at y. Where `R = sqrt(a**2 + 4 mu y)` is small, few terms matter and they are
summed. Elsewhere the tail is the inverse Laplace transform

    integral of exp(y (s - 1) + mu (1 / s - 1) - a log s) / (2 pi i (s - 1)) ds

on a circle near the saddle point, where the integrand is a narrow bell that the trapezoid rule
sums exactly. The cost of both is bounded.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import count_down, when
from ..numerics.dual import Dual
from ..numerics.polynomial import Polynomial
from . import tails
from .elementary import deviance, log1p, log_quotient
from .gamma import peak, sinpi
from .incomplete_gamma import gamma_tails
from .tails import Split


class _Effort(NamedTuple):
    contour_from: float  # R
    digits: float  # natural ones
    nodes: int


_EFFORT = {"float32": _Effort(28, 18, 16), "float64": _Effort(50, 38, 32)}
_CLEARANCE = 2  # of the circle from the pole, in widths of the bell
_SINE_DEFECT = Polynomial([(-1) ** k / math.factorial(2 * k + 3) for k in range(11)])


def _mixture(y: Dual, a: Dual, mu: Dual, wanted: Array) -> tuple[Dual, Array]:
    """The log of one tail, and whether it is the upper one.

    Exchanging the order of the double sum makes it one nested sum of positive terms.
    """
    like, digits = y.value + a.value + mu.value, _EFFORT[y.value.dtype.name].digits
    log_y, mean = jnp.log(y.value), a.value + mu.value
    upper = (y.value >= mean) | ((mean < 1) & (a.value * log_y - mu.value > -0.5))
    product = mu * y

    def step(n: Array, sums: tuple[Dual, Dual]) -> tuple[Dual, Dual]:
        inner, outer = sums
        inverse = 1 / (a + n)
        inner = dual.where(upper, mu * (1 / n) * (1 + inner), 1 + y * inverse * inner)
        return inner, inner + product * (1 / n) * inverse * outer

    top = jnp.maximum(jnp.sqrt(product.value), jnp.where(upper, mu.value, y.value - a.value))
    spread = jnp.maximum(top, jnp.where(upper, 0, y.value))
    depth = jnp.where(wanted, top + jnp.sqrt(2 * digits * spread) + digits / 2.5, 0)
    zero = dual.constant(0.0, y.slopes | a.slopes | mu.slopes)
    _, total = count_down(step, depth, (zero, zero), like, unroll=2)

    # The first term is y**a exp(-y) / Gamma(a + 1).
    weight, height, log_a = peak(a)
    found = tails.side(a.value, log_a, y.value, log_y, 1.0, 0.0, y.value - a.value).deviance
    first = (
        height
        - dual.log(a / weight)
        + dual.chain(-found.value, (a, lambda: found.log_ratio), (y, lambda: a.value / y.value - 1))
    )
    central = gamma_tails(a, y.value, log_y)
    hazard = central.hazard(True)
    base = central.split.probability(True, log=True) + dual.chain(
        0.0, (y, lambda: -hazard / y.value)
    )
    # The upper tail is the central one plus the sum. Their ratio needs no difference of logs.
    factor = hazard / a.value * jnp.exp(-mu.value)
    ratio = factor * total.value
    above = dual.chain(
        base.value + log1p(ratio),
        (base, lambda: 1 / (1 + ratio)),
        (first - mu, lambda: ratio / (1 + ratio)),
        (total, lambda: factor / (1 + ratio)),
    )
    return dual.where(upper, above, first - mu + dual.log(total)), upper


def _contour(y: Dual, a: Dual, mu: Dual, size: Array) -> tuple[Dual, Array]:
    like, effort = y.value + a.value + mu.value, _EFFORT[y.value.dtype.name]
    larger, smaller = jnp.maximum(a.value, mu.value), jnp.minimum(a.value, mu.value)
    shortfall = (larger - y.value) + smaller  # of y from the mean
    # The circle is held fixed under differentiation, since the integral does not depend on it.
    at_y, at_a, at_mu, size, gap = lax.stop_gradient((y.value, a.value, mu.value, size, shortfall))
    width, upper = lax.rsqrt(size), gap < 0
    saddle = 0.5 * (at_a + size) / at_y
    offset = gap / (at_y + at_mu / saddle)  # saddle - 1
    clear = jnp.abs(offset) >= _CLEARANCE * width
    offset = jnp.where(clear, offset, jnp.where(upper, -_CLEARANCE, _CLEARANCE) * width)
    radius = jnp.where(offset > -0.5, 1 + offset, saddle)
    far_log = jnp.where(
        offset > -0.5,
        log1p(offset),
        log_quotient(0.5 * (at_a + size), at_y, jnp.log(size) - jnp.log(at_y)),
    )
    bend = deviance(1.0, offset, far_log)
    inward = offset / radius  # 1 - 1 / radius
    level = offset * (mu.value * inward - shortfall) + a.value * bend.value
    direct = y.value * offset - mu.value * inward - a.value * far_log
    level = jnp.where(jnp.abs(offset) < 0.5, level, direct)
    out, back = y.value * radius, mu.value / radius
    drift = jnp.where(
        jnp.abs(offset) < 0.5,
        y.value * offset + mu.value * inward - shortfall,
        out - back - a.value,
    )
    # The bell is exp(-(out + back) (1 - cos(angle))).
    step = (
        lax.stop_gradient(2 * jnp.arcsin(jnp.sqrt(0.5 * effort.digits / (out + back))))
        / effort.nodes
    )

    def add(n: Array, sums: list[Array]) -> list[Array]:
        angle = (n - 0.5) * step
        half = 0.5 * angle
        defect = angle**3 * _SINE_DEFECT(angle * angle)  # angle - sin(angle)
        sine, versine = angle - defect, 2 * (half - half**3 * _SINE_DEFECT(half * half)) ** 2
        phase, bell = drift * sine - a.value * defect, jnp.exp(-(out + back) * versine)
        real, imaginary = bell * sinpi(0.5 - phase / math.pi), bell * sinpi(phase / math.pi)
        # Divided by 1 - 1 / s, with both scaled by the radius where that is small
        near, across = (offset + versine) * unit, sine * unit
        norm = 1 / (near * near + across * across)
        tail, twist = (
            (real * near + imaginary * across) * norm,
            (imaginary * near - real * across) * norm,
        )
        terms = tail, angle * twist, real * (1 - versine) - imaginary * sine, real
        return [total + term for total, term in zip(sums, terms, strict=True)]

    # s / (s - 1) = radius / (radius - exp(-i angle))
    unit = 1 / jnp.maximum(radius, 1)
    total, twisted, turned, plain = count_down(
        add, jnp.asarray(effort.nodes), [0 * like] * 4, like, unroll=1
    )
    value = level + jnp.minimum(far_log, 0) + jnp.log(jnp.abs(total) * step / math.pi)
    in_y, in_mu = turned / unit / total, -plain / unit / radius / total
    return dual.chain(
        value, (y, lambda: in_y), (a, lambda: twisted / total - far_log), (mu, lambda: in_mu)
    ), upper


def noncentral_tails(y: Dual, a: Dual, mu: Dual) -> Split:
    """At half the point, degrees of freedom and noncentrality. The first two are positive."""
    like = y.value + a.value + mu.value
    size = jnp.hypot(a.value, 2 * jnp.sqrt(mu.value) * jnp.sqrt(y.value))
    few = size < _EFFORT[like.dtype.name].contour_from
    found = dual.undefined(y.slopes | a.slopes | mu.slopes), like
    found = when(few, lambda: _mixture(y, a, mu, few), found, like)
    exponent, upper = when(~few, lambda: _contour(y, a, mu, size), found, like)
    return Split(Dual(1.0), exponent, upper > 0)


def _chndtr(wrt: Wrt, x: Array, df: Array, nc: Array, *, upper: bool, log: bool) -> Partials:
    least = tails.least_point(x)
    halves = (
        tails.inside(0.5 * value, near_zero)
        for value, near_zero in ((x, least), (df, tails.least_shape(x)), (nc, 0.0))
    )
    y, a, mu = (dual.variable(half, i, wrt) for i, half in enumerate(halves))
    result = noncentral_tails(y, a, mu).probability(upper, log=log)

    sign = -1 if upper else 1
    nothing_below, nothing_above = (x == 0) | (df == jnp.inf) | (nc == jnp.inf), x == jnp.inf
    empty, full = (nothing_above, nothing_below) if upper else (nothing_below, nothing_above)
    value = jnp.where(empty, -jnp.inf if log else 0, jnp.where(full, 0 if log else 1, result.value))
    at_zero = jnp.where(df < 2, jnp.inf, jnp.where(df == 2, jnp.exp(-mu.value), 0))
    partials = {i: jnp.where((empty & (not log)) | full, 0, result.slope(i)) for i in range(3)}
    partials[0] = jnp.where(x == 0, sign * (jnp.inf if log and not upper else at_zero), partials[0])
    if log:
        partials[1] = jnp.where(empty & ((x == 0) | nothing_above), -sign * jnp.inf, partials[1])
    invalid = jnp.where((x >= 0) & (df > 0) & (nc >= 0) & ~(empty & full), 1, jnp.nan)
    return value * invalid, [0.5 * partials[i] * invalid for i in wrt]


@pointwise(loops=True)
def chndtr(wrt: Wrt, x: Array, df: Array, nc: Array) -> Partials:
    """The noncentral chi-squared distribution function, for `x >= 0`, `df > 0` and `nc >= 0`."""
    return _chndtr(wrt, x, df, nc, upper=False, log=False)


@pointwise(loops=True)
def chndtrc(wrt: Wrt, x: Array, df: Array, nc: Array) -> Partials:
    """`1 - chndtr(x, df, nc)`, accurate where it is small."""
    return _chndtr(wrt, x, df, nc, upper=True, log=False)


@pointwise(loops=True)
def log_chndtr(wrt: Wrt, x: Array, df: Array, nc: Array) -> Partials:
    """`log(chndtr(x, df, nc))`, accurate where that underflows or rounds to 1."""
    return _chndtr(wrt, x, df, nc, upper=False, log=True)


@pointwise(loops=True)
def log_chndtrc(wrt: Wrt, x: Array, df: Array, nc: Array) -> Partials:
    """`log(chndtrc(x, df, nc))`, accurate where that underflows or rounds to 1."""
    return _chndtr(wrt, x, df, nc, upper=True, log=True)
