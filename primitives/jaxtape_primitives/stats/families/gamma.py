"""Distributions that rest on the gamma density and the incomplete gamma function."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.dual import Dual
from ...special.gamma import count_peak, peak
from ...special.incomplete_gamma import gamma_tails
from ...special.quantiles import GAMMA as GAMMA_ROOT
from ...special.quantiles import Target, centre
from ...special.tails import Split, inside, side
from .. import draws
from ..inverse import solved
from ..law import (
    HALF_LINE,
    NONNEGATIVE,
    NONZERO,
    POSITIVE,
    Law,
    never_reached,
    off_zero,
    with_scores,
)


class GammaLogs(NamedTuple):
    """With slopes in the shape only. Stirling's form keeps them exact at large shapes."""

    density: Dual
    height: Dual  # the density of log y


def gamma_logs(a: Dual, y: Array, log_y: Array) -> GammaLogs:
    top = peak(a)
    deviance, log_density = side(a.value, top.log_shape, y, log_y, 1.0, 0.0, y - a.value)
    base = top.log() + dual.chain(0.0, (a, lambda: deviance.log_ratio))
    return GammaLogs(base + log_density, base - deviance.value)


def _tails(a: Dual, y: Array, log_y: Dual, *, rising: Array | bool = True) -> Split:
    found = gamma_tails(dual.local(a)[0], inside(y, 0.0), log_y.value).following(log_y, a)
    exponent = found.exponent - jnp.where(y == jnp.inf, y, 0)
    return Split(found.weight, exponent, found.upper == rising)


def _quantile(size: Dual, upper: Array, a: Dual) -> Dual:
    return dual.exp(solved(GAMMA_ROOT, size, upper, a)) * centre(a.value)


def _log_quantile(size: Dual, upper: Array, a: Dual) -> Dual:
    return solved(GAMMA_ROOT, size, upper, a) + jnp.log(centre(a.value))


def _density(z: Dual, a: Dual, rate: float = 1.0) -> Dual:
    y = rate * z.value
    found = gamma_logs(a, y, jnp.log(y)).density + math.log(rate)
    return with_scores(found, z, (a.value - 1 - y) / z.value, a.value - y)


GAMMA = Law(
    "the gamma distribution with shape a.",
    _density,
    lambda z, a: _tails(a, z.value, dual.log(z)),
    {"a": POSITIVE},
    HALF_LINE,
    lambda _, a: a - 1,
    quantile=_quantile,
    guess=lambda _, a: a,
    draw=draws.gamma,
)

CHI2 = Law(
    "the chi-squared distribution.",
    lambda z, df: _density(z, 0.5 * df, 0.5),
    lambda z, df: GAMMA.tails(0.5 * z, 0.5 * df),
    {"df": POSITIVE},
    HALF_LINE,
    lambda _, df: 0.5 * df - 1,
    quantile=lambda size, upper, df: 2 * _quantile(size, upper, 0.5 * df),
    guess=lambda _, df: df,
    draw=lambda key, like, df: 2 * draws.gamma(key, like, 0.5 * df),
)


def _invgamma_density(z: Dual, a: Dual) -> Dual:
    y, log_y = 1 / z.value, -jnp.log(z.value)
    return with_scores(
        gamma_logs(a, y, log_y).height + log_y, z, (y - a.value - 1) * y, y - a.value
    )


INVGAMMA = Law(
    "the reciprocal of a gamma variable with shape a.",
    _invgamma_density,
    lambda z, a: _tails(a, 1 / z.value, -dual.log(z), rising=False),
    {"a": POSITIVE},
    HALF_LINE,
    never_reached,
    quantile=lambda size, upper, a: (
        dual.exp(-solved(GAMMA_ROOT, size, ~upper, a)) / centre(a.value)
    ),
    guess=lambda _, a: 1 / a,
    draw=lambda key, like, a: jnp.exp(-draws.log_gamma(key, like, a)),
)


def _gengamma_density(z: Dual, a: Dual, c: Dual) -> Dual:
    log, power = jnp.log(z.value), c.value
    y = jnp.exp(power * log)
    found = gamma_logs(a, y, power * log).height + dual.chain(
        jnp.log(jnp.abs(power)) - log, (c, lambda: 1 / power + (a.value - y) * log)
    )
    score = (power * a.value - 1 - power * y) / z.value
    return with_scores(found, z, score, power * (a.value - y))


def _gengamma_tails(z: Dual, a: Dual, c: Dual) -> Split:
    log_y = c * dual.log(z)
    return _tails(a, jnp.exp(log_y.value), log_y, rising=c.value > 0)


GENGAMMA = Law(
    "a gamma variable with shape a, to the power 1 / c.",
    _gengamma_density,
    _gengamma_tails,
    {"a": POSITIVE, "c": NONZERO},
    HALF_LINE,
    lambda _, a, c: dual.where(c.value > 0, a * c - 1, jnp.inf),
    quantile=lambda size, upper, a, c: dual.exp(_log_quantile(size, upper == (c.value > 0), a) / c),
    guess=lambda _, a, c: a ** (1 / c),
    draw=lambda key, like, a, c: jnp.exp(draws.log_gamma(key, like, a) / c),
)


def _poisson_density(k: Dual, mu: Dual) -> Dual:
    count, mean = k.value, off_zero(mu.value)
    fall = side(count, jnp.log(count), mean, jnp.log(mean), 1.0, 0.0, mean - count).deviance.value
    value = jnp.where(count == 0, -mean, count_peak(count) - fall)
    return dual.chain(value, (mu, lambda: jnp.where(count == 0, -1, (count - mean) / mean)))


def _poisson_tails(k: Dual, mu: Dual) -> Split:
    mean = Dual(off_zero(mu.value), mu.slopes)
    return _tails(k + 1, mean.value, dual.log(mean), rising=False)


def count_guess(target: Target, mean: Array, variance: Array, third: Array | float) -> Array:
    """Cornish and Fisher's expansion. `third` is the third cumulant over the variance."""
    z = target.normal()
    return mean + z * jnp.sqrt(variance) + third * (z * z - 1) / 6


POISSON = Law(
    "the Poisson distribution with mean mu.",
    _poisson_density,
    _poisson_tails,
    {"mu": NONNEGATIVE},
    HALF_LINE,
    guess=lambda target, mu: count_guess(target, mu, mu, 1.0),
    discrete=True,
    reach=lambda mu: (0.0, jnp.where(mu == 0, mu, jnp.inf)),
)
