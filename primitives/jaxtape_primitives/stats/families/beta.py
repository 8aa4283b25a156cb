"""The beta and F distributions, and the beta density that counts are built from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.dual import Dual
from ...special.beta import log_rising
from ...special.elementary import log1p
from ...special.gamma import peak, peak_gap
from ...special.incomplete_beta import Point, beta_tails, mean_excess, odds_point, unit_point
from ...special.quantiles import BETA as BETA_ROOT
from ...special.quantiles import beta_point, centre
from ...special.tails import Side, Split, side
from .. import draws
from ..inverse import solved
from ..law import HALF_LINE, POSITIVE, Law, with_scores


class BetaLogs(NamedTuple):
    """The log of `x**a y**b / B(a, b)`, as its greatest value less two deviances."""

    a: Dual
    b: Dual
    top: Dual
    left: Side
    right: Side

    def height(self) -> Dual:
        """With slopes in the shapes at a fixed point."""
        left, right = self.left.deviance, self.right.deviance
        return self.top + dual.chain(
            -left.value - right.value,
            (self.a, lambda: left.log_ratio),
            (self.b, lambda: right.log_ratio),
        )

    def height_at_fixed_ratio(self) -> Dual:
        """With slopes in the shapes as the odds follow a / b."""
        left, right = self.left.deviance.value, self.right.deviance.value
        return self.top + dual.chain(
            -left - right,
            (self.a, lambda: -left / self.a.value),
            (self.b, lambda: -right / self.b.value),
        )


def beta_top(a: Dual, b: Dual) -> Dual:
    """Its slope in a large shape is of order 1 / shape**2."""
    ends = dual.local(a, b)
    first, second = peak_gap(ends[0], Dual(b.value)), peak_gap(ends[1], Dual(a.value))
    swap = a.value > b.value
    small, large = jnp.where(swap, b.value, a.value), jnp.where(swap, a.value, b.value)
    # Over a short step from the larger shape, the two peaks' slopes cancel.
    short = (small < 0.25) & ((large < 4) | (12 * large * small < 1))
    base, rest = log_rising(Dual(large, {0: 1.0}), Dual(small))
    stepped = (small * dual.log(base) + rest).slope(0) - log1p(small / large)
    return dual.chain(
        first.value + peak(Dual(b.value)).log().value,
        (a, lambda: jnp.where(short & swap, stepped, first.slope(0))),
        (b, lambda: jnp.where(short & ~swap, stepped, second.slope(1))),
    )


def beta_logs(a: Dual, b: Dual, top: Dual, point: Point, excess: Array) -> BetaLogs:
    """`excess` is `(a + b) x - a`."""
    total = a.value + b.value
    log_total = jnp.log(total)
    return BetaLogs(
        a,
        b,
        top,
        side(a.value, jnp.log(a.value), point.x, point.log_x, total, log_total, excess),
        side(b.value, jnp.log(b.value), point.y, point.log_y, total, log_total, -excess),
    )


def beta_split(a: Dual, b: Dual, point: Point, log_odds: Dual) -> Split:
    found = beta_tails(a.value, b.value, point, active=dual.active_among((a, b)))
    return found.following(log_odds, a, b)


def log_odds_slopes(p: Dual, point: Point) -> Dual:
    return dual.chain(0.0, (p, lambda: 1 / (point.x * point.y)))


def _beta_density(z: Dual, a: Dual, b: Dual) -> Dual:
    point = unit_point(z.value, 1 - z.value)
    excess = mean_excess(a.value, b.value, point.x, point.y)
    found = beta_logs(a, b, beta_top(a, b), point, excess)
    value = found.top.value + found.left.log_density + found.right.log_density
    # x y times the score. The first form is exact at large shapes, and the second at a shape of 1.
    plain = (a.value - 1) * point.y - (b.value - 1) * point.x
    lean = jnp.where(jnp.minimum(a.value, b.value) > 2, point.x - point.y - excess, plain)
    stretch = jnp.where(
        a.value > 2, lean / point.y + 1, a.value - (b.value - 1) * point.x / point.y
    )
    return with_scores(Dual(value, found.height().slopes), z, lean / (point.x * point.y), stretch)


def _beta_tails(z: Dual, a: Dual, b: Dual) -> Split:
    point = unit_point(z.value, 1 - z.value)
    return beta_split(a, b, point, log_odds_slopes(z, point))


def _beta_quantile(size: Dual, upper: Array, a: Dual, b: Dual) -> Dual:
    u = solved(BETA_ROOT, size, upper, a, b)
    point = beta_point(u.value, a.value, b.value)
    return dual.scaled_slopes(u, point.x * point.y) + point.x


def beta_draw(key: Array, like: Array, a: Array, b: Array) -> Array:
    return jax.nn.sigmoid(draws.log_gamma_ratio(key, like, a, b))


BETA = Law(
    "the beta distribution.",
    _beta_density,
    _beta_tails,
    {"a": POSITIVE, "b": POSITIVE},
    (0.0, 1.0),
    lambda at_high, a, b: dual.where(at_high, b, a) - 1,
    quantile=_beta_quantile,
    guess=lambda _, a, b: a / (a + b),
    draw=beta_draw,
)


def ratio_height(a: Dual, b: Dual, top: Dual, z: Array, log_z: Array) -> tuple[Dual, Array, Point]:
    """The log density of log z, and its slope, for z a ratio of gamma variables of mean 1."""
    ratio = a.value / b.value
    point = odds_point(ratio * z, log_z + jnp.log(ratio))
    slope = jnp.where(z < 1, a.value * point.y * (1 - z), b.value * point.x * (1 / z - 1))
    return beta_logs(a, b, top, point, -slope).height_at_fixed_ratio(), slope, point


def _f_density(z: Dual, dfn: Dual, dfd: Dual) -> Dual:
    a, b, log = 0.5 * dfn, 0.5 * dfd, jnp.log(z.value)
    height, stretch, point = ratio_height(a, b, beta_top(a, b), z.value, log)
    score = ((a.value - 1) * point.y - (b.value + 1) * point.x) / z.value
    return with_scores(height - log, z, score, stretch)


def _f_tails(z: Dual, dfn: Dual, dfd: Dual) -> Split:
    ratio = dfn / dfd
    log_odds = dual.log(z) + dual.log(ratio)
    point = odds_point(ratio.value * z.value, log_odds.value)
    return beta_split(0.5 * dfn, 0.5 * dfd, point, log_odds)


def _f_quantile(size: Dual, upper: Array, dfn: Dual, dfd: Dual) -> Dual:
    a, b = 0.5 * dfn, 0.5 * dfd
    u = solved(BETA_ROOT, size, upper, a, b)
    return dual.exp(u + dual.log(b / centre(b.value)) - dual.log(a / centre(a.value)))


F = Law(
    "the F distribution.",
    _f_density,
    _f_tails,
    {"dfn": POSITIVE, "dfd": POSITIVE},
    HALF_LINE,
    lambda _, dfn, dfd: 0.5 * dfn - 1,
    quantile=_f_quantile,
    draw=lambda key, like, dfn, dfd: (
        dfd / dfn * jnp.exp(draws.log_gamma_ratio(key, like, 0.5 * dfn, 0.5 * dfd))
    ),
)
