"""The exponentially modified normal and the inverse Gaussian.

With M the normal's Mills ratio, one tail of each is `phi(t) (M(t) - M(t + r))`, and the other
is `phi(t) (M(-t) + M(t + r))`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.control import when
from ...numerics.dual import Dual
from ...numerics.quadrature import integrate
from ...special.elementary import log1p, log_complement
from ...special.gamma import HALF_LOG_TWO_PI
from ...special.normal import ROOT_TWO_PI, gaussian, hazard_excess, magnitude
from ...special.quantiles import Target
from ...special.tails import Split
from .. import draws
from ..law import HALF_LINE, POSITIVE, Law, never_reached, with_scores


class _Mills(NamedTuple):
    log: Array  # log M(t), less t**2 / 2 where t is negative
    hazard: Array  # 1 / M(t)
    excess: Array  # the hazard less t, which is minus the slope of log M


def _mills(t: Array) -> _Mills:
    size, left = magnitude(t), t < 0
    excess, height = hazard_excess(size), gaussian(t) / ROOT_TWO_PI
    far = size + excess
    hazard = jnp.where(left, height / (1 - height / far), far)
    log = jnp.where(left, HALF_LOG_TWO_PI + log1p(-height / far), -jnp.log(far))
    return _Mills(log, hazard, jnp.where(left, hazard - t, excess))


def _mills_tails(t: Dual, r: Dual, *, difference_is_upper: bool) -> Split:
    start, length = t.value, r.value
    end = start + length
    here, there, mirrored = _mills(start), _mills(end), _mills(-start)
    square = 0.5 * start * start
    lost = jnp.where(end < 0, -length * (start + 0.5 * length), jnp.where(start < 0, square, 0))
    fall = when(  # log(M(t) / M(t + r))
        length < 0.5 * jnp.maximum(start, 1),
        lambda: length * integrate(lambda u: _mills(start + length * u).excess, 8, like=end),
        lost + here.log - there.log,
        like=end,
    )
    beyond = here.log - HALF_LOG_TWO_PI - jnp.where(start < 0, 0, square)  # log(phi(t) M(t))
    before = mirrored.log - HALF_LOG_TWO_PI - jnp.where(start > 0, 0, square)
    difference = beyond + log_complement(-fall)
    small = difference < -0.7
    # The slopes of the difference are phi(t) M(t + r) times -r and the excess.
    lead = jnp.where(end < 0, beyond - fall - before, there.log - mirrored.log)
    lead -= jnp.where(start > 0, square, 0)
    share = jnp.where(small, jnp.exp(-fall) / -jnp.expm1(-fall), -jax.nn.sigmoid(lead))
    exponent = dual.chain(
        jnp.where(small, difference, jnp.logaddexp(before, beyond - fall)),
        (t, lambda: -length * share),
        (r, lambda: there.excess * share),
    )
    return Split(Dual(1.0), exponent, small == difference_is_upper)


def _exponnorm_density(z: Dual, k: Dual) -> Dual:
    x, rate = z.value, 1 / k.value
    w = rate - x
    found, left = _mills(w), w < 0
    value = jnp.where(
        left,
        rate * (0.5 * rate - x) + found.log + jnp.log(rate),
        -0.5 * x * x - log1p(k.value * (found.excess - x)),
    )

    def in_k() -> Array:
        # 1 - rate * excess cancels as K vanishes. The slope of the excess gives it another way.
        slope = jax.jvp(hazard_excess, [magnitude(w)], [jnp.ones_like(w)])[1]
        gap = jnp.where(w > 8, found.excess * (found.excess - x) - slope, 1 - rate * found.excess)
        return -rate * gap

    score = jnp.where(left, found.hazard - rate, found.excess - x)
    return dual.chain(value - HALF_LOG_TWO_PI, (z, lambda: score), (k, in_k))


def _exponnorm_draw(key: Array, like: Array, k: Array) -> Array:
    first, second = jax.random.split(key)
    return draws.normal(first, like) - k * jnp.log(draws.uniform(second, like))


EXPONNORM = Law(
    "a standard normal plus K times a standard exponential.",
    _exponnorm_density,
    lambda z, k: _mills_tails(-z, 1 / k, difference_is_upper=False),
    {"K": POSITIVE},
    guess=lambda target, k: jnp.maximum(target.normal(), -k * target.logs()[1] - 1 / k),
    draw=_exponnorm_draw,
)


def _invgauss_density(z: Dual, mu: Dual) -> Dual:
    x, mean = z.value, mu.value
    gap = (x - mean) / mean
    value = -0.5 * gap * (gap / x) - 1.5 * jnp.log(x) - HALF_LOG_TWO_PI
    stretch = -0.5 - 0.5 * gap * ((gap + 2) / x)
    found = dual.chain(value, (mu, lambda: gap / mean / mean))
    return with_scores(found, z, (stretch - 1) / x, stretch)


def _invgauss_tails(z: Dual, mu: Dual) -> Split:
    x, mean = z.value, mu.value
    unit = 1 / jnp.sqrt(x)
    t = dual.chain(
        (x - mean) / mean * unit,
        (z, lambda: 0.5 * unit * (1 / mean + 1 / x)),
        (mu, lambda: -x * unit / mean / mean),
    )
    r = dual.chain(2 * unit, (z, lambda: -unit / x))
    return _mills_tails(t, r, difference_is_upper=True)


def _invgauss_guess(target: Target, mu: Array) -> Array:
    """Where `(z - mu) / (mu sqrt(z))` is the normal quantile, or the limit for a large mean."""
    bend = 0.5 * target.normal() * jnp.sqrt(mu)
    root = jnp.hypot(1, bend) + jnp.abs(bend)
    levy = 0.6 * jnp.exp(-2 * target.logs()[1])
    return jnp.where(bend < 0, mu / root**2, jnp.minimum(mu * root**2, levy))


INVGAUSS = Law(
    "the inverse Gaussian with mean mu and shape 1.",
    _invgauss_density,
    _invgauss_tails,
    {"mu": POSITIVE},
    HALF_LINE,
    never_reached,
    guess=_invgauss_guess,
)
