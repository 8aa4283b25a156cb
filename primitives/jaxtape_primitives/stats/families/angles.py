"""The angle between a von Mises-Fisher direction and its mean. On a circle, the von Mises.

In d dimensions its density is proportional to `sin(angle)**(d - 2) * exp(kappa cos(angle))`.
"""

import functools
import math

import jax.numpy as jnp
from jax import Array, lax

from ...numerics import dual
from ...numerics.control import count_down, when
from ...numerics.dual import Dual
from ...numerics.quadrature import integrate
from ...special.bessel import debye_sums, expands, log_limit_series
from ...special.gamma import HALF_LOG_TWO_PI, sinpi
from ...special.tails import Split
from ..interval import turns
from ..law import NONNEGATIVE, Law

# dtype -> nodes, and the fall in the log density at which a tail's integral stops
_EFFORT = {"float32": (16, 17), "float64": (32, 37)}


def log_sphere_mean(kappa: Dual, dimension: int) -> Dual:
    """The log of the mean of `exp(kappa (cos(angle) - 1))` over the sphere."""
    v, like = dimension / 2 - 1, kappa.value
    order = Dual(jnp.asarray(v, like.dtype))
    r = dual.hypot(order, kappa)
    far = expands(r.value)

    def series() -> Dual:
        return log_limit_series(order + 1, 0.25 * kappa * kappa, ~far) - kappa

    def expansion() -> Dual:
        even, odd = debye_sums(order, r)
        exponent = v * v / (r + kappa) - v * dual.log(0.5 * (r + v)) - 0.5 * dual.log(r)
        return exponent + dual.log1p(even + odd) + (math.lgamma(v + 1) - HALF_LOG_TWO_PI)

    return when(far, expansion, when(~far, series, dual.undefined(kappa.slopes), like), like)


def _sine(angle: Array) -> Array:
    return sinpi(angle * (1 / math.pi))


def _versine(angle: Array) -> Array:
    """`1 - cos(angle)`."""
    return 2 * _sine(0.5 * angle) ** 2


def _density(angle: Dual, kappa: Dual, dimension: int) -> Dual:
    """On [0, pi]."""
    x, power = angle.value, dimension - 2
    total = math.lgamma(power / 2 + 0.5) - math.lgamma(dimension / 2) + 0.5 * math.log(math.pi)
    found = -kappa * dual.chain(_versine(x), (angle, lambda: _sine(x)))
    if power:
        found += power * dual.log(dual.chain(_sine(x), (angle, lambda: 1 - _versine(x))))
    return found - (log_sphere_mean(kappa, dimension) + total)


def _tails(angle: Dual, kappa: Dual, dimension: int) -> Split:
    """The integral away from the mode, for as far as the density matters."""
    x, k, power = angle.value, kappa.value, dimension - 2
    like, (nodes, digits) = x + k, _EFFORT[x.dtype.name]
    versine = _versine(x)
    # On the circle the mode is at zero. Near it, the slope in kappa vanishes with the lower tail.
    upper = power * (1 - versine) <= k * _sine(x) ** 2 if power else (k + 1) * versine > 0.1
    reach = jnp.where(upper, math.pi - x, -x)

    def rise(step: Array) -> Array:
        """Of the versine."""
        return 2 * _sine(x + 0.5 * step) * _sine(0.5 * step)

    def fall(step: Array) -> Array:
        return k * rise(step) - (power * jnp.log(_sine(x + step) / _sine(x)) if power else 0)

    def shorten(n: Array, share: Array) -> Array:
        shorter = share * jnp.exp2(-jnp.exp2(n - 4))
        return jnp.where(fall(shorter * reach) > digits, shorter, share)

    share = count_down(shorten, jnp.asarray(10), jnp.ones(()), like, unroll=1)
    length = lax.stop_gradient(share) * reach

    def integrands(u: Array) -> list[Array]:
        height = jnp.exp(-fall(length * u))
        return [height, height * rise(length * u)]

    area, moment = (
        jnp.where(upper, length, -length) * y for y in integrate(integrands, nodes, like)
    )
    height = _density(Dual(x), dual.local(kappa)[0], dimension)
    weight = dual.chain(
        area,
        (angle, lambda: jnp.where(upper, -1.0, 1.0)),
        (kappa, lambda: area * height.slope(0) - moment),
    )
    return Split(weight, Dual(height.value), upper)


@functools.cache
def polar_angle(dimension: int) -> Law:
    return Law(
        f"the angle from the mean in {dimension} dimensions.",
        lambda angle, kappa: _density(angle, kappa, dimension),
        lambda angle, kappa: _tails(angle, kappa, dimension),
        {"kappa": NONNEGATIVE},
        (0.0, math.pi),
        lambda *_: dimension - 2.0,
        guess=lambda _, kappa: jnp.arctan2(jnp.sqrt(dimension * (dimension + kappa)), kappa),
        loops=True,
    )


def _vonmises_density(z: Dual, kappa: Dual) -> Dual:
    x = z.value
    # Dividing by pi would lose the angle's digits after many turns.
    angle = when(jnp.abs(x) > 64, lambda: jnp.arctan2(jnp.sin(x), jnp.cos(x)), x, like=x)
    return _density(Dual(angle, z.slopes), kappa, 2) - math.log(2)


def _vonmises_tails(z: Dual, kappa: Dual) -> Split:
    circles = turns(z.value)
    angle = z - 2 * math.pi * circles
    size = dual.absolute(angle)
    found = _tails(
        Dual(jnp.where(size.value > math.pi, math.pi, size.value), size.slopes), kappa, 2
    )
    weight = dual.where(found.upper, found.weight, 1 - found.weight * dual.exp(found.exponent))
    within = Split(0.5 * weight, dual.where(found.upper, found.exponent, 0.0), angle.value >= 0)
    wound = circles != 0
    return Split(
        dual.where(wound, within.probability(False, log=False) + circles, within.weight),
        dual.where(wound, 0.0, within.exponent),
        ~wound & within.upper,
    )


VONMISES = Law(
    "the von Mises distribution on [-pi, pi]. Beyond, its density repeats and its cdf goes on.",
    _vonmises_density,
    _vonmises_tails,
    {"kappa": NONNEGATIVE},
    (-math.pi, math.pi),
    guess=lambda target, kappa: 2 * jnp.arctan(0.5 * target.normal() / jnp.sqrt(kappa + 0.2)),
    periodic=True,
    loops=True,
)
