"""The noncentral chi-squared and Skellam distributions, which are Poisson mixtures of gammas."""

import math

import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.control import when
from ...numerics.dual import Dual
from ...special.bessel import debye_sums, expands, log_limit_series
from ...special.elementary import deviance, log_quotient
from ...special.gamma import HALF_LOG_TWO_PI
from ...special.noncentral import noncentral_tails
from ...special.quantiles import Target
from ...special.tails import Split
from ..law import HALF_LINE, NONNEGATIVE, POSITIVE, Ends, Law, off_zero
from .gamma import count_guess, gamma_logs


def _mixture_density(y: Dual, a: Dual, mu: Dual) -> Dual:
    """The log density at y of gamma(a + j), where j is Poisson(mu)."""
    v, x, rate = a - 1, y.value, mu.value
    like, size = x + a.value + rate, jnp.hypot(v.value, 2 * jnp.sqrt(x) * jnp.sqrt(rate))
    far = expands(size)
    near = ~far & ~jnp.isnan(size)

    def series() -> Dual:
        central = gamma_logs(a, x, jnp.log(x)).density
        central += dual.chain(0.0, (y, lambda: (v.value - x) / x))
        return central - mu + log_limit_series(a, y * mu, near)

    def saddle_point() -> Dual:
        """Debye's expansion, with its exponent as the deviances of the largest term."""
        r = dual.chain(
            size,
            (v, lambda: v.value / size),
            (y, lambda: 2 * rate / size),
            (mu, lambda: 2 * x / size),
        )
        count = 0.5 * (size + v.value)
        gap = (x - jnp.maximum(rate, v.value)) - jnp.minimum(rate, v.value)
        u = gap / (count + rate)  # y / count - 1
        bend, log = deviance(1.0, u, log_quotient(x, count, jnp.log(x) - jnp.log(count)))
        exponent = dual.chain(
            -count * bend - rate * jnp.where(u < 1, u * log - bend, (1 + u) * log - u),
            (y, lambda: -u * count / x),
            (v, lambda: log),
            (mu, lambda: u),
        )
        even, odd = debye_sums(v, r)
        return exponent + dual.log1p(even + odd) - 0.5 * dual.log(r) - HALF_LOG_TWO_PI

    blank = dual.undefined(y.slopes | a.slopes | mu.slopes)
    return when(far, saddle_point, when(near, series, blank, like), like)


def _mixture_tails(y: Dual, a: Dual, mu: Dual, *, rising: Array | bool = True) -> Split:
    found = noncentral_tails(*dual.local(y, a, mu))
    return Split(found.weight, dual.compose(found.exponent, y, a, mu), found.upper == rising)


def _ncx2_guess(target: Target, df: Array, nc: Array) -> Array:
    """A log-normal with the same mean and variance."""
    spread = jnp.log(1 + 2 * (df + 2 * nc) / (df + nc) ** 2)
    z = jnp.minimum(target.normal() * jnp.sqrt(spread), 3)
    return (df + nc) * jnp.exp(z - 0.5 * spread)


NCX2 = Law(
    "the noncentral chi-squared distribution.",
    lambda z, df, nc: _mixture_density(0.5 * z, 0.5 * df, 0.5 * nc) - math.log(2),
    lambda z, df, nc: _mixture_tails(0.5 * z, 0.5 * df, 0.5 * nc),
    {"df": POSITIVE, "nc": NONNEGATIVE},
    HALF_LINE,
    lambda _, df, nc: 0.5 * df - 1,
    guess=_ncx2_guess,
    loops=True,
)


def _ahead_and_behind(k: Dual, mu1: Dual, mu2: Dual) -> tuple[Dual, Dual]:
    """The mean of the count that leads by |k|, and of the other."""
    ahead, behind = dual.where(k.value < 0, mu2, mu1), dual.where(k.value < 0, mu1, mu2)
    return Dual(off_zero(ahead.value), ahead.slopes), behind


def _skellam_density(k: Dual, mu1: Dual, mu2: Dual) -> Dual:
    ahead, behind = _ahead_and_behind(k, mu1, mu2)
    return _mixture_density(ahead, dual.absolute(k) + 1, behind)


def _skellam_tails(k: Dual, mu1: Dual, mu2: Dual) -> Split:
    ahead, behind = _ahead_and_behind(k, mu1, mu2)
    return _mixture_tails(ahead, dual.where(k.value < 0, -k, k + 1), behind, rising=k.value < 0)


def _skellam_reach(mu1: Array, mu2: Array) -> Ends:
    return jnp.where(mu2 == 0, mu2, -jnp.inf), jnp.where(mu1 == 0, mu1, jnp.inf)


SKELLAM = Law(
    "the difference of two Poisson counts with means mu1 and mu2.",
    _skellam_density,
    _skellam_tails,
    {"mu1": NONNEGATIVE, "mu2": NONNEGATIVE},
    guess=lambda target, mu1, mu2: count_guess(target, mu1 - mu2, mu1 + mu2, 0.0),
    discrete=True,
    reach=_skellam_reach,
    loops=True,
)
