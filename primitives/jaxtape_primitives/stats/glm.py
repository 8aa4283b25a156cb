"""Summed likelihoods of generalised linear models, each one node.

All take responses y of shape (n,), predictors x of shape (n, k), coefficients of shape (k,),
and an intercept that is a scalar or has one entry for each response, such as an offset.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ..custom import Partials, Wrt, pointwise, summed
from ..numerics import dual
from ..numerics.dual import Dual, Real
from ..numerics.products import matmul
from ..special.elementary import deviance, log1p, log_complement
from ..special.gamma import HALF_LOG_TWO_PI, count_peak
from ..special.normal import log_ndtr_interval, magnitude
from .families.beta import ratio_height
from .families.trials import failures_top
from .law import COUNT, POSITIVE

_Y, _X, _BETA, _OWN = range(4)  # positions; the intercept is last
_LINEAR = -1  # the key of the slope in the linear predictor
_FEW_CATEGORIES = 16  # up to which comparing beats gathering and scattering


def _check_length(name: str, what: str, x: Real, count: int) -> None:
    if jnp.shape(x) not in ((), (count,)):
        raise ValueError(
            f"The {what} of {name} has shape {jnp.shape(x)}. It must be a scalar or ({count},)."
        )


def _total(x: Array, like: Real) -> Array:
    return x if jnp.ndim(like) else x.sum()


def _glm(
    name: str,
    wrt: Wrt,
    args: tuple[Real, ...],
    terms: Callable[[Array], tuple[Array, dict[int, Array]]],
) -> Partials:
    """`terms(predictor)` gives the sum, its slopes in the predictor, and any other partials."""
    y, x, beta, *_, intercept = map(jnp.asarray, args)
    if y.ndim != 1 or beta.ndim != 1 or x.shape != (y.size, beta.size):
        raise ValueError(
            f"{name} needs y of shape (n,), x of shape (n, k) and beta of shape (k,), but they "
            f"have {y.shape}, {x.shape} and {beta.shape}."
        )
    _check_length(name, "intercept", intercept, y.size)
    # JAX's own transpose knows how to sum over sharded rows.
    product, transpose = jax.vjp(lambda beta: matmul(x, beta), beta)
    value, found = terms(product + intercept)
    residual = found[_LINEAR]
    linear: dict[int, Callable[[], Array]] = {
        _X: lambda: residual[:, None] * beta,
        _BETA: lambda: transpose(residual)[0],
        len(args) - 1: lambda: _total(residual, intercept),
    }
    return value, [linear[i]() if i in linear else found[i] for i in wrt]


def _within(possible: Array, y: Array, term: Dual) -> Dual:
    """A response that cannot occur has a log probability of -inf, with zero partials."""
    return dual.where(possible, term, jnp.where(jnp.isnan(y), y, -jnp.inf))


@summed()
def normal_glm(
    wrt: Wrt, y: Array, x: Array, beta: Array, sigma: Array, intercept: Real = 0.0
) -> Partials:
    """The log likelihood of `y ~ norm(x @ beta + intercept, sigma)`."""
    _check_length("normal_glm", "sigma", sigma, y.size)
    scale = jnp.where(sigma > 0, sigma, jnp.nan)

    def terms(mean: Array) -> tuple[Array, dict[int, Array]]:
        residual = (y - mean) * (1 / (scale * scale))
        count = 1 if sigma.ndim else y.size
        square = _total(residual * residual, sigma) * (scale * scale)
        value = (-0.5 * square - count * (jnp.log(scale) + HALF_LOG_TWO_PI)).sum()
        return value, {_LINEAR: residual, _Y: -residual, _OWN: (square - count) / scale}

    return _glm("normal_glm", wrt, (y, x, beta, sigma, intercept), terms)


def _log_sigmoid(t: Array) -> tuple[Array, Array]:
    """And its slope."""
    small = jnp.exp(-magnitude(t))
    return jnp.where(t < 0, t, 0) - log1p(small), jnp.where(t < 0, 1, small) / (1 + small)


@summed(constants=(_Y,))
def bernoulli_logit_glm(
    wrt: Wrt, y: Array, x: Array, beta: Array, intercept: Real = 0.0
) -> Partials:
    """The log likelihood of `y ~ bernoulli(sigmoid(x @ beta + intercept))`."""

    def terms(logit: Array) -> tuple[Array, dict[int, Array]]:
        sign = 2 * y - 1
        value, slope = _log_sigmoid(sign * logit)
        term = _within(jnp.abs(sign) == 1, y, Dual(value, {_LINEAR: sign * slope}))
        return term.value.sum(), term.slopes

    return _glm("bernoulli_logit_glm", wrt, (y, x, beta, intercept), terms)


@summed(constants=(_Y,))
def poisson_log_glm(wrt: Wrt, y: Array, x: Array, beta: Array, intercept: Real = 0.0) -> Partials:
    """The log likelihood of `y ~ poisson(exp(x @ beta + intercept))`."""

    def terms(log_mean: Array) -> tuple[Array, dict[int, Array]]:
        # What depends on y alone is summed apart, so that XLA can lift it out of a loop.
        possible, count = COUNT.holds(y), jnp.where(y == 0, 1, y)
        peaks = _within(possible, y, Dual(jnp.where(y == 0, 0, count_peak(count)))).value.sum()
        mean = jnp.exp(log_mean)
        fall = deviance(count, mean - y, log_mean - jnp.log(count)).value
        falls = jnp.where(possible, jnp.where((y == 0) | (mean == jnp.inf), mean, fall), 0)
        return peaks - falls.sum(), {_LINEAR: jnp.where(possible, y - mean, 0)}

    return _glm("poisson_log_glm", wrt, (y, x, beta, intercept), terms)


@pointwise(constants=(0,))
def _nbinom_term(wrt: Wrt, y: Array, log_mean: Array, dispersion: Array) -> Partials:
    size = dual.variable(jnp.where(POSITIVE.holds(dispersion), dispersion, jnp.nan), 2, wrt)
    none = y == 0
    count = jnp.where(none, 1, y)
    ratio = jnp.exp(log_mean) / count, log_mean - jnp.log(count)
    height, slope, point = ratio_height(Dual(count), size, failures_top(count, size), *ratio)
    some = height + Dual(0.0, {1: slope})
    # With no events it is dispersion * log(1 - x), for x the mean's share of mean + dispersion.
    bend = deviance(1.0, -point.x, point.log_y).value
    nothing = Dual(size.value * point.log_y, {1: -size.value * point.x, 2: -bend})
    found = _within(COUNT.holds(y), y, dual.where(none, nothing, some))
    return found.value, [found.slope(i) for i in wrt]


@summed(constants=(_Y,))
def nbinom_log_glm(
    wrt: Wrt, y: Array, x: Array, beta: Array, dispersion: Array, intercept: Real = 0.0
) -> Partials:
    """The negative binomial log likelihood with mean `m = exp(x @ beta + intercept)`.

    The variance is `m + m**2 / dispersion`.
    """
    _check_length("nbinom_log_glm", "dispersion", dispersion, y.size)

    def terms(log_mean: Array) -> tuple[Array, dict[int, Array]]:
        value, residual, slope = _nbinom_term.with_partials((1, 2), y, log_mean, dispersion)
        return value.sum(), {_LINEAR: residual, _OWN: _total(slope, dispersion)}

    return _glm("nbinom_log_glm", wrt, (y, x, beta, dispersion, intercept), terms)


Lookup = Callable[[Array], Array]  # one number for each category -> one for each response


def _ordered(
    name: str, wrt: Wrt, args: tuple[Real, ...], noise: Callable[[Array, Array, Lookup], Dual]
) -> Partials:
    """`noise(location, edges, lookup)` gives log probabilities, with slopes in both edges."""
    y, _, _, cutpoints, _ = map(jnp.asarray, args)
    if cutpoints.ndim != 1:
        raise ValueError(f"The cutpoints of {name} must be a vector, not {cutpoints.shape}.")
    count = len(cutpoints)
    edges = jnp.pad(cutpoints, 1, constant_values=(-math.inf, math.inf))
    edges = jnp.where(jnp.all(edges[1:] > edges[:-1]), edges, jnp.nan)
    few, category = count < _FEW_CATEGORIES, jnp.clip(y, 0, count).astype(jnp.int32)

    def lookup(table: Array) -> Array:
        if not few:
            return table[category]
        found = table[0]
        for j in range(1, count + 1):
            found = jnp.where(y == j, table[j], found)
        return found

    def terms(location: Array) -> tuple[Array, dict[int, Array]]:
        possible = COUNT.holds(y) & (y <= count)
        term = _within(possible, y, noise(location, edges, lookup))
        below, above = dual.stored((term.slope(0), term.slope(1)))
        if few:
            cuts = jnp.arange(count, dtype=y.dtype)[:, None]
            in_cuts = jnp.where(y == cuts, above, jnp.where(y == cuts + 1, below, 0)).sum(1)
        else:
            sums = [jax.ops.segment_sum(slope, category, count + 1) for slope in (below, above)]
            in_cuts = sums[0][1:] + sums[1][:-1]
        return term.value.sum(), {_LINEAR: -below - above, _OWN: in_cuts}

    return _glm(name, wrt, args, terms)


def _logistic_noise(location: Array, edges: Array, lookup: Lookup) -> Dual:
    """`sigmoid(high) - sigmoid(low) = sigmoid(high) sigmoid(-low) (1 - exp(low - high))`."""
    gaps = edges[:-1] - edges[1:]
    crowding, rest = dual.stored((jnp.exp(gaps) / -jnp.expm1(gaps), log_complement(gaps)))
    lower, in_high = _log_sigmoid(lookup(edges[1:]) - location)
    upper, in_low = _log_sigmoid(location - lookup(edges[:-1]))
    slopes = {0: -in_low - lookup(crowding), 1: in_high + lookup(crowding)}
    return Dual(lower + upper + lookup(rest), slopes)


def _normal_noise(location: Array, edges: Array, lookup: Lookup) -> Dual:
    ends = lookup(edges[:-1]) - location, lookup(edges[1:]) - location
    value, *partials = log_ndtr_interval.with_partials((0, 1), *ends)
    return Dual(value, dict(enumerate(partials)))


@summed(constants=(_Y,))
def ordered_logit_glm(
    wrt: Wrt, y: Array, x: Array, beta: Array, cutpoints: Array, intercept: Real = 0.0
) -> Partials:
    """The log likelihood of categories 0, 1, ..., with logistic noise on the predictor.

    `P(y <= j) = sigmoid(cutpoints[j] - x @ beta - intercept)`. The cutpoints must increase.
    """
    return _ordered("ordered_logit_glm", wrt, (y, x, beta, cutpoints, intercept), _logistic_noise)


@summed(constants=(_Y,))
def ordered_probit_glm(
    wrt: Wrt, y: Array, x: Array, beta: Array, cutpoints: Array, intercept: Real = 0.0
) -> Partials:
    """As `ordered_logit_glm`, with normal noise. With one cutpoint it is a probit regression."""
    return _ordered("ordered_probit_glm", wrt, (y, x, beta, cutpoints, intercept), _normal_noise)
