"""The normal distribution, and those made by transforming, cutting or skewing it."""

import dataclasses
import math
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ...numerics import dual
from ...numerics.dual import Dual
from ...special import log_ndtr, ndtri
from ...special.bivariate import scaled_wedge
from ...special.gamma import HALF_LOG_TWO_PI
from ...special.implicit import dual_root, root
from ...special.normal import (
    ROOT_TWO_PI,
    erf_of,
    gaussian,
    hazard_excess,
    interval_mass,
    magnitude,
    quantile_of_tails,
    scaled_tail,
)
from ...special.quantiles import Target
from ...special.tails import Split
from .. import draws
from ..law import EXTENDED, HALF_LINE, POSITIVE, REAL, Law, abrupt, never_reached, with_scores


def bell(z: Dual) -> Dual:
    """The standard normal's log density."""
    return dual.chain(-0.5 * z.value * z.value - HALF_LOG_TWO_PI, (z, lambda: -z.value))


def _tails(z: Dual) -> Split:
    size = dual.absolute(z)
    hazard = size.value + hazard_excess(size.value)
    exponent = dual.chain(-0.5 * z.value * z.value, (size, lambda: -hazard))
    return Split(Dual((1 / ROOT_TWO_PI) / hazard), exponent, z.value >= 0, tame=True)


def _quantile(size: Dual, upper: Array) -> Dual:
    z = dual.through(ndtri, size)
    return dual.where(upper, -z, z)


NORM = Law(
    "the normal distribution.",
    bell,
    _tails,
    quantile=_quantile,
    draw=draws.normal,
    elementary=True,
)


def _lognorm_density(z: Dual, s: Dual) -> Dual:
    log = jnp.log(z.value)
    inverse = 1 / s.value
    w = log * inverse
    value = -0.5 * w * w - log - (jnp.log(s.value) + HALF_LOG_TWO_PI)
    found = dual.chain(value, (s, lambda: (w * w - 1) * inverse))
    return with_scores(found, z, (-w * inverse - 1) / z.value, -w * inverse)


LOGNORM = Law(
    "exp(s Z), for a standard normal Z.",
    _lognorm_density,
    lambda z, s: dataclasses.replace(_tails(dual.log(z) / s), tame=False),
    {"s": POSITIVE},
    HALF_LINE,
    never_reached,
    quantile=lambda size, upper, s: dual.exp(s * _quantile(size, upper)),
    draw=lambda key, like, s: jnp.exp(s * draws.normal(key, like)),
    elementary=True,
)


def _log_mass(a: Dual, b: Dual, origin: Array) -> Dual:
    """`log(ndtr(b) - ndtr(a)) + origin**2 / 2`, so that far out the squares cancel exactly."""
    scaled, near, (in_a, in_b), _ = interval_mass(a.value, b.value)
    value = jnp.log(scaled) - 0.5 * (near - origin) * (near + origin)
    return dual.stored(dual.chain(value, (a, lambda: in_a), (b, lambda: in_b)))


def _peak(a: Array, b: Array) -> Array:
    return jax.lax.stop_gradient(jnp.clip(0, a, b))


def _truncnorm_density(z: Dual, a: Dual, b: Dual) -> Dual:
    origin = _peak(a.value, b.value)
    fall = dual.chain(-0.5 * (z.value - origin) * (z.value + origin), (z, lambda: -z.value))
    return fall - (_log_mass(a, b, origin) + HALF_LOG_TWO_PI)


def _truncnorm_tails(z: Dual, a: Dual, b: Dual) -> Split:
    origin = _peak(a.value, b.value)
    below, above = _log_mass(a, z, origin), _log_mass(z, b, origin)
    upper = above.value < below.value
    return Split(Dual(1.0), dual.where(upper, above, below) - _log_mass(a, b, origin), upper)


def _truncnorm_quantile(size: Dual, upper: Array, a: Dual, b: Dual) -> Dual:
    """Each of ndtr(z), ndtr(-z) and their difference is the same mixture of its values at a and b.

    Functions of the bounds stay clear of `upper`, so that scalar bounds cost nothing an element.
    """

    def ends(p: Array, side: Array, a: Array, b: Array) -> list[tuple[Array, Array, Array]]:
        """Each end, its share, and the log of the density there over that at the peak."""
        peak, found = _peak(a, b), []
        for end, share in (a, jnp.where(side > 0, p, 1 - p)), (b, jnp.where(side > 0, 1 - p, p)):
            end = jnp.where(jnp.isinf(end), jnp.sign(end) * (2 * jnp.abs(peak) + 64), end)
            found.append((end, share, -0.5 * (end - peak) * (end + peak)))
        return found

    def log_smaller_tail(left: Array, *args: Array) -> Array:
        """Plus `peak**2 / 2`."""
        total = jnp.zeros_like(args[0])
        for end, share, fall in ends(*args):
            tail = scaled_tail(magnitude(end)) * jnp.exp(fall)
            total += share * jnp.where(jnp.where(left, end >= 0, end < 0), 1 - tail, tail)
        return jnp.log(total)

    def solve(*args: Array) -> Array:
        a, b = args[2:]
        of_a, of_b = (share * erf_of(end) for end, share, _ in ends(*args))
        width, peak = dual.stored(of_a + of_b), _peak(a, b)
        log = log_smaller_tail(width < 0, *args) - 0.5 * peak * peak
        z = jnp.clip(quantile_of_tails(width, log, 0.5 + 0.5 * jnp.abs(width)), a, b)
        return jnp.where(peak * peak == jnp.inf, peak + 0 * width, z)

    def slopes(_: Collection[int], z: Array, *args: Array) -> Dual:
        # The density at z comes from its tail, and so does not magnify the rounding of z.
        log, mills = dual.stored((log_smaller_tail(z < 0, *args), scaled_tail(magnitude(z))))
        in_a, in_b = (share * mills * jnp.exp(fall - log) for _, share, fall in ends(*args))
        in_p = interval_mass(*args[2:]).scaled * ROOT_TWO_PI * mills * jnp.exp(-log)
        return Dual(z, {0: jnp.where(args[1] > 0, -in_p, in_p), 2: in_a, 3: in_b})

    return dual_root(solve, slopes, size, Dual(upper.astype(size.value.dtype)), a, b)


TRUNCNORM = Law(
    "a standard normal Z, given a <= Z <= b.",
    _truncnorm_density,
    _truncnorm_tails,
    {"a": EXTENDED, "b": EXTENDED},
    lambda a, b: (a, b),
    abrupt,
    quantile=_truncnorm_quantile,
    valid=lambda a, b: a < b,
)


def _skew_wedge(c: Array, a: Array) -> Array:
    """Half the short tail at -c, times `exp(c**2 (1 + a**2) / 2)`, for c, a >= 0."""

    def solve(c: Array, a: Array) -> Array:
        c = c + float(np.finfo(c.dtype).eps) ** 2 / (1 + a)  # at the origin it depends on a alone
        return scaled_wedge(*jnp.broadcast_arrays(c, a * c))

    def slopes(wedge: Array, c: Array, a: Array) -> list[Array]:
        spread = 1 + a * a
        in_c = c * spread * wedge - scaled_tail(a * c) / ROOT_TWO_PI
        return [in_c, c * c * a * wedge - 1 / (2 * math.pi * spread)]

    return root(solve, slopes, c, a)


def _skewnorm_tails(z: Dual, a: Dual) -> Split:
    """For a >= 0, the lower tail is twice a wedge, plus the half-normal's if z > 0."""
    mirror = a.value < 0
    x, slant = dual.where(mirror, -z, z), dual.absolute(a)
    c, left = magnitude(x.value), x.value < 0
    m = slant.value * c
    wedge, tail, fall = _skew_wedge(c, slant.value), scaled_tail(m), gaussian(m)
    lower = erf_of(c) + 2 * wedge * fall * gaussian(c)
    upper = ~left & (lower > 0.5)
    factor = jnp.where(upper, -1, jnp.where(left, 1, gaussian(c)))
    weight = dual.chain(
        jnp.where(left, 2 * wedge, jnp.where(upper, 2 * (scaled_tail(c) - wedge * fall), lower)),
        (x, lambda: factor * jnp.where(left, tail, 1 - tail * fall) * (2 / ROOT_TWO_PI)),
        (slant, lambda: -factor * jnp.where(left, 1, fall) / (math.pi * (1 + slant.value**2))),
    )
    exponent = -0.5 * jnp.where(left, c * c + m * m, jnp.where(upper, c * c, 0))
    return Split(weight, Dual(exponent), upper != mirror)


def _skewnorm_guess(target: Target, a: Array) -> Array:
    z, narrow = target.normal(), 1 / jnp.hypot(1, a)
    return jnp.where(z * a < 0, z * narrow, z) + 0.4 * a * narrow * jnp.where(z * a < 0, narrow, 1)


def _skewnorm_draw(key: Array, like: Array, a: Array) -> Array:
    first, second = (draws.normal(k, like) for k in jax.random.split(key))
    return (a * jnp.abs(first) + second) / jnp.hypot(1, a)


SKEWNORM = Law(
    "the density 2 phi(z) Phi(a z).",
    lambda z, a: bell(z) + dual.through(log_ndtr, a * z) + math.log(2),
    _skewnorm_tails,
    {"a": REAL},
    guess=_skewnorm_guess,
    draw=_skewnorm_draw,
)
