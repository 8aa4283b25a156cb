"""The von Mises-Fisher distribution of directions."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from ...custom import Partials, Wrt
from ...custom.primitive import Pointwise
from ...numerics import dual
from .. import draws
from ..distribution import Continuous
from ..families.angles import log_sphere_mean, polar_angle
from ..law import NONNEGATIVE
from .family import Like, Multivariate, masked, require_event, tolerance, vector_size, with_axes


@functools.cache
def _normaliser(dimension: int) -> Pointwise:
    log_area = math.log(2) + 0.5 * dimension * math.log(math.pi) - math.lgamma(dimension / 2)

    def sphere_normaliser(wrt: Wrt, kappa: Array) -> Partials:
        found = log_sphere_mean(dual.variable(kappa, 0, wrt), dimension)
        return found.value + log_area, [found.slope(0) for _ in wrt]

    return Pointwise(sphere_normaliser, loops=True, constants=())


@functools.cache
def _angle(dimension: int) -> Continuous:
    return Continuous("polar_angle", polar_angle(dimension))


def _off_sphere(x: Array) -> Array:
    return jnp.abs((x * x).sum(-1) - 1) > 2 * tolerance(x)


def _valid(mu: Array, kappa: Array) -> Array:
    return NONNEGATIVE.holds(kappa) & ~_off_sphere(mu)


def _density(x: Array, mu: Array, kappa: Array | float = 1.0) -> Array:
    """unit vectors around the unit vector mu, with concentration kappa."""
    size = vector_size("vonmises_fisher", "mu", mu, 2)
    require_event("vonmises_fisher", x, (size,))
    outside = _off_sphere(x)
    cosine = (jnp.where(outside[..., None], 0, x) * mu).sum(-1)
    value = kappa * (cosine - 1) - _normaliser(size)(kappa)
    return masked(value, outside, _valid(mu, jnp.asarray(kappa)))


def _draw(key: Array, like: Like, mu: Array, kappa: Array) -> Array:
    size = vector_size("vonmises_fisher", "mu", mu, 2)
    batch, (first, second) = like(mu.shape[:-1], kappa.shape), jax.random.split(key)
    angle = _angle(size).ppf(draws.uniform(first, batch), kappa)[..., None]
    across = draws.normal(second, with_axes(batch, size - 1))
    across *= jnp.sin(angle) / jnp.linalg.norm(across, axis=-1, keepdims=True)
    # A reflection takes the first axis, pointing away from mu, to mu.
    sign = jnp.where(mu[..., :1] < 0, 1, -1)
    local = jnp.concatenate([sign * jnp.cos(angle), across], -1)
    mirror = mu.at[..., :1].add(-sign)
    along = (local * mirror).sum(-1, keepdims=True) / (mirror * mirror).sum(-1, keepdims=True)
    return (local - 2 * along * mirror) * jnp.where(_valid(mu, kappa), 1, jnp.nan)[..., None]


vonmises_fisher = Multivariate("vonmises_fisher", _density, _draw)
