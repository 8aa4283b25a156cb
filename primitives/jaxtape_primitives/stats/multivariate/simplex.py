"""Shares of a whole, and counts that split a total.

Each is independent gamma, Poisson or negative binomial variables, given their sum. Those
densities are in Stirling's form, so nothing cancels at large counts or concentrations.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...custom import Partials, Wrt, pointwise
from ...numerics import dual
from .. import draws
from ..families.trials import binom_draw, polya_term
from ..law import COUNT, POSITIVE, PROBABILITY
from ..univariate import gamma, poisson
from .family import (
    Like,
    Multivariate,
    events_last,
    masked,
    require_event,
    tolerance,
    total,
    vector_size,
    with_axes,
)


def _surplus(shares: Array) -> Array:
    """The sum less 1. Rounding alone does not count, since a large total would magnify it."""
    surplus = total(shares) - 1
    rounding = jnp.abs(surplus) <= 4 * float(np.finfo(shares.dtype).eps)
    return surplus - lax.stop_gradient(jnp.where(rounding, surplus, 0))


def _on_simplex(shares: Array) -> Array:
    return (jnp.abs(_surplus(shares)) <= tolerance(shares)) & (shares >= 0).all(-1)


def _dirichlet_density(x: Array, alpha: Array) -> Array:
    """the Dirichlet distribution. As in SciPy, x may leave out its last share."""
    size = vector_size("dirichlet", "alpha", alpha)
    if x.ndim in (1, 2) and len(x) == size - 1 and x.shape[-1] != size:
        x = jnp.concatenate([x, 1 - x.sum(0, keepdims=True)])
    if alpha.ndim == 1:
        x = events_last("dirichlet", x, (size,), _on_simplex)
    require_event("dirichlet", x, (size,))
    whole = total(alpha)
    rate = lax.stop_gradient(whole)
    parts = total(gamma.logpdf(x, alpha, scale=1 / rate[..., None]))
    value = parts - gamma.logpdf(1.0, whole, scale=1 / rate) + rate * _surplus(x)
    return masked(value, ~_on_simplex(x) & ~jnp.isnan(value), POSITIVE.holds(alpha).all(-1))


def _dirichlet_draw(key: Array, like: Like, alpha: Array) -> Array:
    size = vector_size("dirichlet", "alpha", alpha)
    alpha = jnp.where(POSITIVE.holds(alpha), alpha, jnp.nan)
    return jax.nn.softmax(draws.log_gamma(key, with_axes(like(alpha.shape[:-1]), size), alpha))


dirichlet = Multivariate("dirichlet", _dirichlet_density, _dirichlet_draw)


def _misses_total(x: Array, n: Array) -> Array:
    return (~COUNT.holds(x).all(-1) | (total(x) != n)) & ~jnp.isnan(x).any(-1)


def _valid_chances(n: Array, p: Array) -> Array:
    return COUNT.holds(n) & PROBABILITY.holds(p).all(-1) & _on_simplex(p)


def _multinomial_density(x: Array, n: Array, p: Array) -> Array:
    """counts of n trials with chances p, which sum to 1."""
    require_event("multinomial", x, (vector_size("multinomial", "p", p),))
    value = total(poisson.logpmf(x, n[..., None] * p)) - poisson.logpmf(n, n) + n * _surplus(p)
    return masked(value, _misses_total(x, n), _valid_chances(n, p))


def _multinomial_draw(key: Array, like: Like, n: Array, p: Array) -> Array:
    size = vector_size("multinomial", "p", p)
    n, p = lax.stop_gradient((n, p))
    batch, left = like(n.shape, p.shape[:-1]), lax.cumsum(p, p.ndim - 1, reverse=True)

    def take(trials: Array, category: tuple[Array, Array]) -> tuple[Array, Array]:
        count = binom_draw(category[0], batch, trials, category[1])
        return trials - count, count

    chances = jnp.moveaxis(jnp.where(left > 0, jnp.minimum(p / left, 1), 1), -1, 0)
    start = jnp.where(_valid_chances(n, p), n, jnp.nan) + batch
    counts = lax.scan(take, start, (jax.random.split(key, size), chances))[1]
    return jnp.moveaxis(counts, 0, -1) + 0 * start[..., None]


multinomial = Multivariate("multinomial", _multinomial_density, _multinomial_draw, discrete=True)


@pointwise(constants=(0, 1))
def _polya(wrt: Wrt, k: Array, odds: Array, a: Array) -> Partials:
    found = polya_term(k, dual.variable(a, 2, wrt), odds)
    return found.value, [found.slope(i) for i in wrt]


def _dirichlet_multinomial_density(x: Array, alpha: Array, n: Array) -> Array:
    """counts of n trials that share chances drawn from dirichlet(alpha)."""
    require_event(
        "dirichlet_multinomial", x, (vector_size("dirichlet_multinomial", "alpha", alpha),)
    )
    whole = total(alpha)
    odds = lax.stop_gradient(whole / jnp.maximum(n, 1))
    value = total(_polya(x, odds[..., None], alpha)) - _polya(n, odds, whole)
    valid = COUNT.holds(n) & POSITIVE.holds(alpha).all(-1)
    return masked(jnp.where(n == 0, 0 * total(x), value), _misses_total(x, n), valid)


def _dirichlet_multinomial_draw(key: Array, like: Like, alpha: Array, n: Array) -> Array:
    first, second = jax.random.split(key)
    chances = _dirichlet_draw(first, lambda batch: like(batch, n.shape), lax.stop_gradient(alpha))
    return _multinomial_draw(second, like, n, chances)


dirichlet_multinomial = Multivariate(
    "dirichlet_multinomial",
    _dirichlet_multinomial_density,
    _dirichlet_multinomial_draw,
    discrete=True,
)
