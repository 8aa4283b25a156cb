"""Owen's T function and the bivariate normal distribution.

Both measure wedges under the standard normal density in the plane. A line at distance c from
the origin, and the ray from the origin through its point at m, bound a wedge of probability

    U(c, m) = integral over y > m of c exp(-(c**2 + y**2) / 2) / (2 pi (c**2 + y**2)).

A quadrant is the sum or difference of two wedges that meet at its corner (Owen, Ann. Math.
Statist. 27, 1956). Taking the corner's density out of both keeps the far tails exact.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics.quadrature import integrate
from .elementary import log1p
from .normal import (
    ROOT_TWO_PI,
    erf_of,
    gaussian,
    magnitude,
    scaled_interval,
    scaled_tail,
    upper_tail,
)

# dtype -> nodes for Owen's T, nodes for a wedge, and the fall in the exponent at which to stop
_EFFORT = {"float32": (8, 12, 17), "float64": (20, 28, 37)}


def _along(c: Array, start: Array, length: Array, nodes: int) -> Array:
    """U's integral from `start` for `length`, times `exp((c**2 + start**2) / 2)`."""
    unit = 1 / (c + start)  # keeps the squares in range
    offset, stride, floor = start * unit, length * unit, (c * unit) ** 2

    def integrand(u: Array) -> Array:
        t = length * u
        return jnp.exp(-t * (start + 0.5 * t)) / (floor + (offset + stride * u) ** 2)

    return c * unit * stride / (2 * math.pi) * integrate(integrand, nodes, like=stride)


@pointwise(loops=True)
def owens_t(wrt: Wrt, h: Array, a: Array) -> Partials:
    """Owen's T function: the integral of `exp(-h**2 (1 + x**2) / 2) / (2 pi (1 + x**2))` to a."""
    nodes, _, fall = _EFFORT[h.dtype.name]
    height, slope = magnitude(h), magnitude(a)
    product = jnp.where((h == 0) & (slope == jnp.inf) | (a == 0) & (height == jnp.inf), 0, h * a)
    reach, steep = magnitude(product), slope > 1
    c, ratio = jnp.where(steep, reach, height), jnp.where(steep, 1 / slope, slope)
    width = jnp.minimum(ratio, math.sqrt(2 * fall) / c)
    decay = -0.5 * jnp.minimum(c * ratio, math.sqrt(2 * fall)) ** 2
    area = integrate(
        lambda u: jnp.exp(decay * (u * u)) / (1 + width * width * (u * u)),
        nodes,
        like=width,
        even=True,
    )
    core = jnp.where(c == jnp.inf, 0, gaussian(c) * width * area / (2 * math.pi))
    first, second = upper_tail(height), upper_tail(reach)
    value = jnp.sign(a) * jnp.where(steep, 0.5 * (first + second) - first * second - core, core)
    in_h = -0.5 / ROOT_TWO_PI * gaussian(h) * erf_of(product)
    in_a = jnp.exp(-0.5 * (h * h + product * product)) / (2 * math.pi) / (1 + a * a)
    return value, [(in_h, in_a)[i] for i in wrt]


def scaled_wedge(c: Array, m: Array) -> Array:
    """`U(c, m) * exp((c**2 + m**2) / 2)`, for c, m >= 0."""
    _, nodes, fall = _EFFORT[c.dtype.name]
    # Near the origin the poles at y = +-ic spoil the rule. There U is a closed form less the
    # short integral from 0, along whichever of the two lines is further out.
    near = c * c + m * m < 4
    far, short = jnp.where(c >= m, c, m), jnp.where(c >= m, m, c)
    length = 2 * fall / (jnp.hypot(m, math.sqrt(2 * fall)) + m)
    area = _along(
        jnp.where(near, far, c), jnp.where(near, 0, m), jnp.where(near, short, length), nodes
    )
    closed = jnp.where(c >= m, 0.5 * scaled_tail(c) - area, area - 0.5 * scaled_tail(m) * erf_of(c))
    return jnp.where(near, closed / gaussian(short), area)


def _bivariate(wrt: Wrt, h: Array, k: Array, rho: Array, *, log: bool) -> Partials:
    eps = float(np.finfo(h.dtype).eps)
    huge = float(np.finfo(h.dtype).max) ** 0.25  # stands in for infinity
    first, second = (jnp.where(jnp.isinf(x), jnp.sign(x) * huge, x) for x in (h, k))
    swap = second < first
    low, high = jnp.where(swap, second, first), jnp.where(swap, first, second)
    low = jnp.where((low == 0) & (high == 0), low - eps**2, low)
    spread = jnp.sqrt((1 - rho) * (1 + rho))
    spread = jnp.where(spread == 0, eps**2, spread)

    def along(u: Array, v: Array) -> Array:
        """Where the corner lies on the line of u."""
        return jnp.where(rho > 0, (u - v) - (1 - rho) * u, (1 + rho) * u - (u + v)) / spread

    m_low, m_high = along(low, high), along(high, low)
    # Where the quadrant holds more than its opposite, it is an interval plus that opposite.
    flip = low + high > 0
    c, m = jnp.where(flip, high, -low), jnp.where(flip, -m_high, m_low)
    other, m_other = jnp.where(flip, -low, high), jnp.where(flip, -m_low, m_high)
    wedge, beside = scaled_wedge(c, magnitude(m)), scaled_wedge(magnitude(other), m_other)
    beside = jnp.where(other > 0, -beside, beside)
    quadrant = jnp.where(m < 0, scaled_tail(c) + (beside - wedge) * gaussian(m), wedge + beside)

    # The probability is `scaled * exp(exponent)`.
    inner = jnp.where(low < 0, low, 0)
    exponent = -0.5 * (inner**2 + jnp.where(m_low > 0, m_low, 0) ** 2)
    to_high = -0.5 * (high - inner) * (high + inner)
    opposite = quadrant * jnp.exp(to_high) * gaussian(jnp.where(m > 0, m, 0))
    scaled = jnp.where(flip, scaled_interval(-high, low) + opposite, quadrant)

    def conditional(m: Array) -> Array:
        return jnp.where(m < 0, upper_tail(m), scaled_tail(magnitude(m))) / ROOT_TWO_PI

    outer = gaussian(jnp.where(low < 0, 0, low))
    corner = outer * gaussian(jnp.where(m_low < 0, m_low, 0))
    in_low = outer * conditional(m_low)
    in_high = jnp.where(m_high < 0, jnp.exp(to_high), corner) * conditional(m_high)
    partials = (
        jnp.where(swap, in_high, in_low),
        jnp.where(swap, in_low, in_high),
        corner / (2 * math.pi * spread),
    )

    empty = (jnp.minimum(h, k) == -jnp.inf) | ((rho == -1) & ~flip)
    if log:
        outside = upper_tail(low) + upper_tail(high) - opposite
        value = jnp.where((low > 0) & (outside < 0.5), log1p(-outside), jnp.log(scaled) + exponent)
        value, factor = jnp.where(empty, -jnp.inf, value), 1 / scaled
    else:
        factor = jnp.exp(exponent)
        value = jnp.where(empty, 0, scaled * factor)
    invalid = jnp.where((jnp.abs(rho) <= 1) & ~jnp.isnan(h) & ~jnp.isnan(k), 1, jnp.nan)
    steep = empty & log
    return value * invalid, [
        jnp.where(
            steep & ((rho == -1) | ((h, k, rho)[i] == -jnp.inf)), jnp.inf, partials[i] * factor
        )
        * invalid
        for i in wrt
    ]


@pointwise(loops=True)
def bivariate_ndtr(wrt: Wrt, h: Array, k: Array, rho: Array) -> Partials:
    """`P(X <= h, Y <= k)` for standard normal X and Y with correlation rho."""
    return _bivariate(wrt, h, k, rho, log=False)


@pointwise(loops=True)
def log_bivariate_ndtr(wrt: Wrt, h: Array, k: Array, rho: Array) -> Partials:
    """`log(bivariate_ndtr(h, k, rho))`, accurate where that underflows or rounds to 1."""
    return _bivariate(wrt, h, k, rho, log=True)
