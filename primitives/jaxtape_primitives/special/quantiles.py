"""Quantiles of the gamma, beta and t distributions.

Each is solved in u, the log of the point or of its odds over a typical one. There the log of
either tail is concave, and stays representable where the point itself underflows. The partials
come from the equation `tail(u) = p`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics.dual import Dual
from .beta import positive_betaln
from .elementary import log1p
from .gamma import log_gamma
from .implicit import root, solve_log_tail
from .incomplete_beta import Point, beta_tails, odds_point
from .incomplete_gamma import gamma_tails
from .normal import magnitude, normal_quantile
from .student import student_tails
from .tails import Tails


class Target(NamedTuple):
    """The smaller tail: which one it is, and its probability."""

    upper: Array
    size: Array

    def logs(self) -> tuple[Array, Array]:
        """Of the lower and upper tails."""
        small, large = jnp.log(self.size), log1p(-self.size)
        return jnp.where(self.upper, large, small), jnp.where(self.upper, small, large)

    def normal(self) -> Array:
        z = normal_quantile(self.size)
        return jnp.where(self.upper, -z, z)


class Family(NamedTuple):
    # (active, u, *shapes) -> the tails, and the slope in u of the log of their height
    law: Callable[..., tuple[Tails, Array]]
    # (target, *shapes) -> a first guess at u, then bounds below and above
    start: Callable[..., tuple[Array, Array, Array]]

    def quantile(self, wrt: Wrt, target: Target, *shapes: Array) -> tuple[Array, Sequence[Array]]:
        """The root u and, if any is wanted, its partials in each shape and in log(target.size)."""

        def solve(*args: Array) -> Array:
            return self._solve(Target(args[-1] > 0, args[-2]), args[:-2])

        def slopes(u: Array, *args: Array) -> list[Array]:
            *in_shapes, in_log = self._slopes(True, u, Target(args[-1] > 0, args[-2]), args[:-2])
            return [*in_shapes, in_log / args[-2]]

        u = root(solve, slopes, *shapes, target.size, target.upper.astype(target.size.dtype))
        active = any(i < len(shapes) for i in wrt)
        return u, self._slopes(active, u, target, shapes) if wrt else []

    def _residual(
        self, active: bool, u: Array, target: Target, shapes: Sequence[Array]
    ) -> tuple[Dual, Array, Array]:
        """log(tail / target), its slope in u, and the slope of the log of the height."""
        tails, score = self.law(active, u, *shapes)
        hazard = tails.hazard(target.upper)
        residual = tails.split.probability(target.upper, log=True) - jnp.log(target.size)
        return residual, jnp.where(target.upper, -hazard, hazard), score

    def _solve(self, target: Target, shapes: Sequence[Array]) -> Array:
        guess, low, high = self.start(target, *shapes)
        low, high = low - 0.01 * (1 + jnp.abs(low)), high + 0.01 * (1 + jnp.abs(high))

        def equation(u: Array) -> tuple[Array, Array, Array]:
            residual, slope, score = self._residual(False, u, target, shapes)
            return residual.value, slope, score

        return solve_log_tail(equation, target.upper, guess, low, high)

    def _slopes(
        self, active: bool, u: Array, target: Target, shapes: Sequence[Array]
    ) -> list[Array]:
        residual, slope, score = self._residual(active, u, target, shapes)
        # At large shapes, the rounding of the point moves the slope by many ulp. This undoes it.
        drift = lax.stop_gradient(jnp.clip((score - slope) * residual.value / slope, -1e-2, 1e-2))
        return [*(-residual.slope(i) / slope for i in range(len(shapes))), (1 + drift) / slope]


def centre(shape: Array) -> Array:
    """The typical size of a gamma variable, from which u is measured."""
    return lax.stop_gradient(jnp.maximum(shape, 1))


def _gamma_law(active: bool, u: Array, a: Array) -> tuple[Tails, Array]:
    x = centre(a) * jnp.exp(u)
    return gamma_tails(Dual(a, {0: 1.0} if active else {}), x, u + jnp.log(centre(a))), a - x


def _gamma_start(target: Target, a: Array) -> tuple[Array, Array, Array]:
    log_lower, log_upper = target.logs()
    log_factorial, log_centre = log_gamma(a + 1), jnp.log(centre(a))
    low = (log_lower + log_factorial) / a - log_centre
    high = jnp.log((a + jnp.sqrt(-2 * a * log_upper) - log_upper) / centre(a))
    # Wilson and Hilferty's cube root, or for a small shape the leading term of the upper tail.
    cube = 3 * log1p(jnp.maximum(target.normal() / (3 * jnp.sqrt(a)) - 1 / (9 * a), -0.99))
    far = jnp.log(a) - log_factorial - log_upper
    far = jnp.log(jnp.maximum(far + (a - 1) * log1p(jnp.maximum(far, 0)), 1e-30))
    guess = jnp.where(a < 0.3, jnp.where(far > -2, far, low), cube + jnp.log(a) - log_centre)
    return jnp.maximum(guess, low + jnp.exp(low) * centre(a) / (a + 1)), low, high


def beta_point(u: Array, a: Array, b: Array) -> Point:
    odds = centre(a) / centre(b)
    return odds_point(odds * jnp.exp(u), u + jnp.log(odds))


def _beta_law(active: bool, u: Array, a: Array, b: Array) -> tuple[Tails, Array]:
    point = beta_point(u, a, b)
    return beta_tails(a, b, point, active=(0, 1) if active else ()), a * point.y - b * point.x


def _beta_start(target: Target, a: Array, b: Array) -> tuple[Array, Array, Array]:
    log_lower, log_upper = target.logs()
    log_beta, log_centre = positive_betaln(Dual(a), Dual(b)).value, jnp.log(centre(a) / centre(b))
    low = (log_lower + jnp.log(a) + log_beta) / a - log_centre
    high = -(log_upper + jnp.log(b) + log_beta) / b - log_centre
    # Abramowitz and Stegun 26.5.22
    z, first, second = -target.normal(), 1 / (2 * centre(a) - 1), 1 / (2 * centre(b) - 1)
    h, bend = 2 / (first + second), (z * z - 3) / 6
    guess = 2 * ((second - first) * (bend + 5 / 6 - 2 / (3 * h)) - z * jnp.sqrt(h + bend) / h)
    guess = jnp.where((a < 1) & (low < -1), low, jnp.where((b < 1) & (high > 1), high, guess))
    return guess, low, high


def _student_law(active: bool, u: Array, df: Array) -> tuple[Tails, Array]:
    size = jnp.exp(u)
    score = 1 - (1 + 1 / df) / (1 / df + 1 / size / size)
    return student_tails(Dual(df, {0: 1.0} if active else {}), size, u), score


def _student_start(target: Target, df: Array) -> tuple[Array, Array, Array]:
    log_lower, log_upper = target.logs()
    finite = jnp.minimum(df, 1e6)  # fewer degrees of freedom only widen the upper bound
    half = 0.5 * finite
    log_beta = positive_betaln(Dual(half), Dual(jnp.asarray(0.5, df.dtype))).value
    high = 0.5 * jnp.log(finite) - (log_upper + jnp.log(half) + log_beta) / finite
    low = log_lower + 0.5 * math.log(math.pi / 2)
    z = jnp.where(
        target.upper,
        -normal_quantile(0.5 * target.size),
        jnp.maximum(normal_quantile(0.5 + 0.5 * target.size), jnp.exp(low)),
    )
    exponent = z * z / jnp.maximum(finite - 0.5, half)
    guess = 0.5 * (jnp.log(finite) + exponent + jnp.log(-jnp.expm1(-exponent)))
    return jnp.where((df < 1) & (high > 2), high, guess), low, high


GAMMA = Family(_gamma_law, _gamma_start)
BETA = Family(_beta_law, _beta_start)
_STUDENT = Family(_student_law, _student_start)


def smaller_tail(p: Array, upper: Array | bool) -> tuple[Target, Array]:
    """For p in the upper or lower tail: the smaller tail, and its size's slope in p."""
    flip = p > 0.5
    return Target(flip != upper, jnp.where(flip, 1 - p, p)), jnp.where(flip, -1.0, 1.0).astype(
        p.dtype
    )


def _partials(
    wrt: Wrt, slopes: Sequence[Array], root_slope: Array, size: Array, sign: Array
) -> list[Array]:
    """The point's partials. The square root of its slope in u does not underflow early."""
    last = len(slopes) - 1
    return [root_slope * slopes[i] / (size / sign if i == last else 1) * root_slope for i in wrt]


def _at_the_end(shape: Array, density_at_one: Array | float) -> Array:
    """The slope of a quantile where the density starts as `x ** (shape - 1)`."""
    return jnp.where(shape < 1, 0, jnp.where(shape == 1, 1 / density_at_one, jnp.inf))


def _gamma_quantile(wrt: Wrt, a: Array, p: Array, *, upper: bool) -> Partials:
    target, sign = smaller_tail(p, upper)
    u, slopes = GAMMA.quantile(wrt, target, a)
    half = jnp.exp(0.5 * u)
    partials = _partials(wrt, slopes, half * jnp.sqrt(centre(a)), target.size, sign)
    top, bottom = (target.size == 0) & target.upper, (target.size == 0) & ~target.upper
    endless, collapsed = (top | (a == jnp.inf)) & ~bottom, bottom | (u == -jnp.inf)
    in_a = jnp.where(collapsed, 0, jnp.where(top, jnp.inf, 1))
    in_p = jnp.where(bottom, _at_the_end(a, 1.0), jnp.where(collapsed, 0, jnp.inf)) * (
        -1 if upper else 1
    )
    value = jnp.where(endless, jnp.inf, jnp.where(collapsed, 0, centre(a) * jnp.exp(u)))
    invalid = jnp.where((a > 0) & (target.size >= 0), 1, jnp.nan)
    return value * invalid, [
        jnp.where(endless | collapsed, (in_a, in_p)[i], partial) * invalid
        for i, partial in zip(wrt, partials, strict=True)
    ]


def _beta_quantile(wrt: Wrt, a: Array, b: Array, p: Array, *, upper: bool) -> Partials:
    target, sign = smaller_tail(p, upper)
    u, slopes = BETA.quantile(wrt, target, a, b)
    point = beta_point(u, a, b)
    partials = _partials(wrt, slopes, jnp.exp(0.5 * (point.log_x + point.log_y)), target.size, sign)
    ends = target.size == 0
    pinned = ends | (a == jnp.inf) | (b == jnp.inf) | jnp.isinf(u)
    in_p = jnp.where(ends, jnp.where(target.upper, _at_the_end(b, a), _at_the_end(a, b)), 0) * (
        -1 if upper else 1
    )
    value = jnp.where(
        pinned, jnp.where(ends, target.upper, (a == jnp.inf) | (u == jnp.inf)), point.x
    )
    invalid = jnp.where(
        (a > 0) & (b > 0) & (jnp.minimum(a, b) < jnp.inf) & (target.size >= 0), 1, jnp.nan
    )
    return value * invalid, [
        jnp.where(pinned, (0, 0, in_p)[i], partial) * invalid
        for i, partial in zip(wrt, partials, strict=True)
    ]


@pointwise(loops=True)
def gammaincinv(wrt: Wrt, a: Array, p: Array) -> Partials:
    """The x at which `gammainc(a, x) == p`."""
    return _gamma_quantile(wrt, a, p, upper=False)


@pointwise(loops=True)
def gammainccinv(wrt: Wrt, a: Array, q: Array) -> Partials:
    """The x at which `gammaincc(a, x) == q`."""
    return _gamma_quantile(wrt, a, q, upper=True)


@pointwise(loops=True)
def betaincinv(wrt: Wrt, a: Array, b: Array, p: Array) -> Partials:
    """The x at which `betainc(a, b, x) == p`."""
    return _beta_quantile(wrt, a, b, p, upper=False)


@pointwise(loops=True)
def betainccinv(wrt: Wrt, a: Array, b: Array, q: Array) -> Partials:
    """The x at which `betaincc(a, b, x) == q`."""
    return _beta_quantile(wrt, a, b, q, upper=True)


@pointwise(loops=True)
def stdtrit(wrt: Wrt, df: Array, p: Array) -> Partials:
    """The t at which `stdtr(df, t) == p`, for `0 < df <= inf`."""
    side = jnp.where(p < 0.5, -1.0, 1.0).astype(p.dtype)
    within, beyond = magnitude(2 * p - 1), 2 * jnp.where(p < 0.5, p, 1 - p)
    # At the median, the function is linear for far more than this.
    moved = jnp.where(within == 0, within + float(np.finfo(p.dtype).eps) ** 2, within)
    target = Target(beyond < 0.5, jnp.where(beyond < 0.5, beyond, moved))
    u, slopes = _STUDENT.quantile(wrt, target, df)
    partials = _partials(wrt, slopes, jnp.exp(0.5 * u), target.size, jnp.where(target.upper, -2, 2))
    ends, share = (beyond == 0) | (u == jnp.inf), jnp.where(within == 0, within / moved, 1) * side
    invalid = jnp.where((df > 0) & (beyond >= 0), 1, jnp.nan)
    return jnp.where(ends, jnp.inf, jnp.exp(u)) * share * invalid, [
        jnp.where(ends, (-jnp.inf, jnp.inf)[i], partial) * (share, 1)[i] * invalid
        for i, partial in zip(wrt, partials, strict=True)
    ]
