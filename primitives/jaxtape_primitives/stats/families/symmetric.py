"""Student's t, and the elementary symmetric distributions."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...numerics import dual
from ...numerics.dual import Dual, Real
from ...special import stdtrit
from ...special.elementary import log1p
from ...special.gamma import sinpi
from ...special.normal import magnitude
from ...special.quantiles import centre
from ...special.student import student_log_density, student_split
from ...special.tails import Split
from .. import draws
from ..law import POSITIVE_OR_INFINITE, Law, with_scores


def _mirrored(lower_quantile: Callable[..., Dual]) -> Callable[..., Dual]:
    def quantile(size: Dual, upper: Array, *shapes: Dual) -> Dual:
        z = lower_quantile(size, *shapes)
        return dual.where(upper, -z, z)

    return quantile


def _with_student_scores(value: Dual, z: Dual, df: Real) -> Dual:
    # Far out, the terms are scaled down, since z**2 would overflow.
    largest = float(np.finfo(z.value.dtype).max)
    bottom = jnp.where(jnp.abs(z.value) > largest**0.45, largest**-0.55, 1).astype(z.value.dtype)
    top = z.value * bottom
    unit = 1 / (bottom * bottom + top * top * (1 / df))
    score = -(1 + 1 / df) * top * bottom * unit
    return with_scores(value, z, score, (bottom - top) * (bottom + top) * unit)


def student_spread(key: Array, like: Array, df: Array) -> Array:
    """The random scale that turns a normal into a t."""
    half = 0.5 * jnp.minimum(df, float(np.finfo(df.dtype).max) ** 0.5)
    return jnp.sqrt(half / centre(half)) * jnp.exp(-0.5 * draws.centred_log_gamma(key, like, half))


def _t_draw(key: Array, like: Array, df: Array) -> Array:
    first, second = jax.random.split(key)
    return draws.normal(first, like) * student_spread(second, like, df)


T = Law(
    "Student's t.",
    lambda z, df: _with_student_scores(student_log_density(df, magnitude(z.value)), z, df.value),
    lambda z, df: student_split(df, z),
    {"df": POSITIVE_OR_INFINITE},
    quantile=_mirrored(lambda size, df: dual.through(stdtrit, df, size)),
    draw=_t_draw,
)


def _cauchy_density(z: Dual) -> Dual:
    size = magnitude(z.value)
    far = size > 1 / float(np.finfo(size.dtype).eps)
    log = jnp.log(jnp.where(far, size, 1 + size * size))
    return _with_student_scores(Dual(jnp.where(far, -2, -1) * log - math.log(math.pi)), z, 1.0)


def _cauchy_tails(z: Dual) -> Split:
    size = dual.absolute(z)
    far = size.value > 1  # XLA does not vectorise arctan2
    angle = jnp.arctan(jnp.where(far, 1 / size.value, size.value))
    angle = jnp.where(far, angle, 0.5 * math.pi - angle)
    hazard = 1 / (angle + angle * size.value * size.value)
    exponent = dual.chain(jnp.zeros_like(angle), (size, lambda: -hazard))
    return Split(Dual(angle / math.pi), exponent, z.value >= 0, tame=True)


def _cauchy_quantile(size: Dual) -> Dual:
    sine = sinpi(size.value)
    return dual.chain(-sinpi(0.5 - size.value) / sine, (size, lambda: math.pi / sine / sine))


CAUCHY = Law(
    "the Cauchy distribution.",
    _cauchy_density,
    _cauchy_tails,
    quantile=_mirrored(_cauchy_quantile),
    elementary=True,
)


def _logistic_density(z: Dual) -> Dual:
    size = magnitude(z.value)
    fall = jnp.expm1(-size)
    value = -size - 2 * jnp.log(2 + fall)
    return dual.chain(value, (z, lambda: jnp.where(z.value < 0, -fall, fall) / (2 + fall)))


def _logistic_tails(z: Dual) -> Split:
    size = dual.absolute(z)
    share = 1 / (1 + jnp.exp(-size.value))
    return Split(
        Dual(share), dual.chain(-size.value, (size, lambda: -share)), z.value >= 0, tame=True
    )


def _logit(size: Dual) -> Dual:
    p = size.value
    return dual.chain(-log1p((1 - 2 * p) / p), (size, lambda: 1 / (p * (1 - p))))


LOGISTIC = Law(
    "the logistic distribution.",
    _logistic_density,
    _logistic_tails,
    quantile=_mirrored(_logit),
    elementary=True,
)

LAPLACE = Law(
    "the double exponential. At its peak, the slope of the density is taken as zero.",
    lambda z: dual.chain(-jnp.abs(z.value) - math.log(2), (z, lambda: -jnp.sign(z.value))),
    lambda z: Split(Dual(0.5), -dual.absolute(z), z.value >= 0, tame=True),
    quantile=_mirrored(lambda size: dual.log(2 * size)),
    across_kink=lambda low, high: jnp.log(-0.5 * (jnp.expm1(low) + jnp.expm1(-high))),
    elementary=True,
)
