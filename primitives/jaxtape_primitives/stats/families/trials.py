"""Counts of successes and failures in Bernoulli trials."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.control import count_down
from ...numerics.dual import Dual
from ...special.elementary import log1p
from ...special.gamma import count_peak, peak_gap
from ...special.incomplete_beta import Point, mean_excess, odds_point, unit_point
from ...special.tails import Split
from .. import draws, inverse
from ..law import (
    COUNT,
    HALF_LINE,
    POSITIVE,
    POSITIVE_PROBABILITY,
    PROBABILITY,
    Ends,
    Law,
    nudge,
    off_zero,
)
from .beta import beta_draw, beta_logs, beta_split, log_odds_slopes
from .exponential import exponential_quantile
from .gamma import count_guess

MOST_SUMMED_TRIALS = 10_000_000


def _point(p: Dual) -> Point:
    return unit_point(off_zero(p.value), off_zero(1 - p.value))


def _log_chances(p: Dual) -> tuple[Dual, Dual]:
    """Of a success and of a failure."""
    x, y = off_zero(p.value), off_zero(1 - p.value)
    log_y = jnp.where(p.value == 1, math.log(nudge(y)), log1p(-p.value))
    return dual.chain(jnp.log(x), (p, lambda: 1 / x)), dual.chain(log_y, (p, lambda: -1 / y))


def _successes(n: Array | float, p: Array) -> Ends:
    return jnp.where(p == 1, n, 0 * p), jnp.where(p == 0, p, n)


def _bernoulli_density(k: Dual, p: Dual) -> Dual:
    return dual.where(k.value == 1, *_log_chances(p)) + 0 * k.value


def _bernoulli_tails(k: Dual, p: Dual) -> Split:
    upper = p.value < 0.5
    chance = dual.where(upper, p, 1 - p)
    return Split(Dual(off_zero(chance.value), chance.slopes) + 0 * k, Dual(0.0), upper, tame=True)


def _bernoulli_quantile(size: Dual, upper: Array, p: Dual) -> Dual:
    success = jnp.where(upper, p.value > size.value, 1 - p.value < size.value)
    return Dual(success.astype(p.value.dtype))


BERNOULLI = Law(
    "1 with probability p, and otherwise 0.",
    _bernoulli_density,
    _bernoulli_tails,
    {"p": PROBABILITY},
    (0.0, 1.0),
    quantile=_bernoulli_quantile,
    draw=lambda key, like, p: (draws.uniform(key, like) < p).astype(like.dtype),
    discrete=True,
    reach=lambda p: _successes(1.0, p),
    elementary=True,
)


def _geom_density(k: Dual, p: Dual) -> Dual:
    success, failure = _log_chances(p)
    return success + failure * (k.value - 1)


def _geom_quantile(size: Dual, upper: Array, p: Dual) -> Dual:
    trials = exponential_quantile(size, upper).value / -_log_chances(p)[1].value
    return Dual(jnp.ceil(trials * (1 - inverse.count_slack(trials))))


GEOM = Law(
    "the number of trials up to and including the first success.",
    _geom_density,
    lambda k, p: Split(Dual(1.0), _log_chances(p)[1] * k.value, True),
    {"p": POSITIVE_PROBABILITY},
    (1.0, HALF_LINE[1]),
    quantile=_geom_quantile,
    guess=lambda target, p: target.logs()[1] / log1p(-p),
    discrete=True,
    reach=lambda p: (1.0, jnp.where(p == 1, p, jnp.inf)),
    elementary=True,
)


def _binom_density(k: Dual, n: Dual, p: Dual) -> Dual:
    wins, losses, point = k.value, n.value - k.value, _point(p)
    excess = mean_excess(wins, losses, point.x, point.y)
    top = Dual(count_peak(wins) + count_peak(losses) - count_peak(n.value))
    value = beta_logs(Dual(wins), Dual(losses), top, point, excess).height().value
    inner = dual.chain(value, (p, lambda: -excess / (point.x * point.y)))
    success, failure = _log_chances(p)
    return dual.where(wins == 0, failure * n, dual.where(losses == 0, success * n, inner))


def _binom_tails(k: Dual, n: Dual, p: Dual) -> Split:
    point = _point(p)
    found = beta_split(k + 1, n - k, point, log_odds_slopes(p, point))
    return Split(found.weight, found.exponent, jnp.logical_not(found.upper))


BINOM = Law(
    "the number of successes in n trials.",
    _binom_density,
    _binom_tails,
    {"n": COUNT, "p": PROBABILITY},
    lambda n, p: (0.0, n),
    guess=lambda target, n, p: count_guess(target, n * p, n * p * (1 - p), 1 - 2 * p),
    discrete=True,
    reach=_successes,
)


def failures_top(k: Array, n: Dual) -> Dual:
    """The log of the negative binomial's mass at k, where k is its mean."""
    return peak_gap(n, Dual(k)) + count_peak(k)


def failures_log_mass(k: Array, n: Dual, point: Point, p: Dual) -> Dual:
    """The negative binomial. p lends its slopes to `point.x`."""
    excess = mean_excess(n.value, k, point.x, point.y)
    height = beta_logs(n, Dual(k), failures_top(k, n), point, excess).height()
    inner = height + dual.chain(0.0, (p, lambda: -excess / (point.x * point.y)))
    return dual.where(k == 0, n * dual.chain(point.log_x, (p, lambda: 1 / point.x)), inner)


def _nbinom_tails(k: Dual, n: Dual, p: Dual) -> Split:
    point = _point(p)
    return beta_split(n, k + 1, point, log_odds_slopes(p, point))


NBINOM = Law(
    "the number of failures before the n-th success. n need not be whole.",
    lambda k, n, p: failures_log_mass(k.value, n, _point(p), p),
    _nbinom_tails,
    {"n": POSITIVE, "p": POSITIVE_PROBABILITY},
    HALF_LINE,
    guess=lambda target, n, p: count_guess(target, n * (1 - p) / p, n * (1 - p) / p / p, 2 / p - 1),
    discrete=True,
    reach=lambda n, p: (0.0, jnp.where(p == 1, 0 * p, jnp.inf)),
)


def polya_term(k: Array, a: Dual, odds: Array) -> Dual:
    """Negative binomial counts with the same odds, given their total, are Dirichlet-multinomial.

    Any odds give the same result, and those that put the total at its mean cancel least.
    """
    return failures_log_mass(k, a, odds_point(odds, jnp.log(odds)), Dual(0.0))


def _betabinom_density(k: Dual, n: Dual, a: Dual, b: Dual) -> Dual:
    odds = jax.lax.stop_gradient((a.value + b.value) / jnp.maximum(n.value, 1))
    parts = polya_term(k.value, a, odds) + polya_term(n.value - k.value, b, odds)
    total = a + b
    # The total's slope is steep enough to feel the rounding of a + b.
    lost = jnp.minimum(a.value, b.value) - (total.value - jnp.maximum(a.value, b.value))
    felt = jax.lax.stop_gradient(lost * n.value / total.value / (total.value + n.value))
    whole = polya_term(n.value, total, odds) - dual.scaled_slopes(total, felt)
    return dual.where(n.value == 0, 0 * k, parts - whole)


def _betabinom_tails(k: Dual, n: Dual, a: Dual, b: Dual) -> Split:
    """Both tails are summed from their far ends, in units of the mass at k."""
    count, trials = k.value, n.value
    like = count + trials + a.value + b.value

    def ratio(j: Array) -> tuple[Dual, Dual]:
        """The mass at j + 1 over that at j, as a fraction."""
        return (a + j) * (trials - j), (b + (trials - j - 1)) * (j + 1)

    def step(m: Array, sums: tuple[Dual, Dual]) -> tuple[Dual, Dual]:
        (down, up), (ahead, behind) = ratio(count - m)[::-1], ratio(count + (m - 1))
        return (
            dual.where(m <= count, down / up * (1 + sums[0]), 0.0),
            dual.where(m <= trials - count, ahead / behind * (1 + sums[1]), 0.0),
        )

    refused = jnp.where(trials > MOST_SUMMED_TRIALS, jnp.nan, 0 * like)
    zero = dual.constant(0.0, a.slopes | b.slopes)
    depth = jnp.maximum(count, trials - count) + refused
    below, above = count_down(step, depth, (zero, zero), like, unroll=1)
    upper = above.value < 1 + below.value
    exponent = _betabinom_density(k, n, a, b) + refused
    return Split(dual.where(upper, above, 1 + below), exponent, upper)


def binom_draw(key: Array, like: Array, n: Array, p: Array) -> Array:
    chance = Dual(draws.uniform(key, like))
    found: Array = inverse.quantile(BINOM, chance, False, [Dual(n), Dual(p)]).value
    return found


def _betabinom_draw(key: Array, like: Array, n: Array, a: Array, b: Array) -> Array:
    first, second = jax.random.split(key)
    return binom_draw(first, like, n, beta_draw(second, like, a, b))


BETABINOM = Law(
    "the number of successes in n trials that share one chance, drawn from beta(a, b).",
    _betabinom_density,
    _betabinom_tails,
    {"n": COUNT, "a": POSITIVE, "b": POSITIVE},
    lambda n, a, b: (0.0, n),
    guess=lambda _, n, a, b: n * a / (a + b),
    draw=_betabinom_draw,
    discrete=True,
)
