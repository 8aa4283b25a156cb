"""Distributions that are a power or a log of a standard exponential variable y."""

import math
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array

from ...numerics import dual
from ...numerics.dual import Dual
from ...numerics.polynomial import Polynomial
from ...special.elementary import log1p_curvature
from ...special.tails import Split
from ..law import HALF_LINE, POSITIVE, REAL, Ends, Law, abrupt, nudge, with_scores

_EXPREL = Polynomial([1 / math.factorial(n + 1) for n in range(19)])  # expm1(x) / x for |x| <= 1


@dataclass(frozen=True)
class _Tails(Split):
    """y may underflow where its log does not. Only the log of `1 - exp(-y)` needs that care."""

    beyond: Split = field(kw_only=True)  # exp(-y)

    def probability(self, upper: Array | bool, *, log: bool) -> Dual:
        if log and upper is not self.beyond.upper:
            return super().probability(upper, log=log)
        return self.beyond.probability(upper, log=log)


def _tails(log_y: Dual, *, rising: bool) -> Split:
    y = dual.exp(log_y)
    far = y.value > 0.7
    weight = dual.where(far, 1.0, _EXPREL.dual(-y))
    slopes = dual.times_exp(Dual(1.0), log_y).slopes  # which may be in range where y is not
    beyond = Split(Dual(1.0), -Dual(y.value, slopes), rising)
    return _Tails(weight, dual.where(far, -y, log_y), far == rising, beyond=beyond)


def exponential_quantile(size: Dual, upper: Array) -> Dual:
    return -Split(size, Dual(0.0), upper, tame=True).probability(True, log=True)


EXPON = Law(
    "the exponential distribution.",
    lambda z: -z,
    lambda z: Split(Dual(1.0), -z, True, tame=True),
    support=HALF_LINE,
    onset=abrupt,
    quantile=exponential_quantile,
    elementary=True,
)


def _weibull_density(z: Dual, c: Dual) -> Dual:
    log, power = jnp.log(z.value), c.value
    y = jnp.exp(power * log)
    value = jnp.log(power) + (power - 1) * log - y
    found = dual.chain(value, (c, lambda: 1 / power + log * (1 - y)))
    return with_scores(found, z, (power - 1 - power * y) / z.value, power * (1 - y))


WEIBULL_MIN = Law(
    "the Weibull distribution, with sf(z) = exp(-z**c).",
    _weibull_density,
    lambda z, c: _tails(c * dual.log(z), rising=True),
    {"c": POSITIVE},
    HALF_LINE,
    lambda _, c: c - 1,
    quantile=lambda size, upper, c: dual.exp(dual.log(exponential_quantile(size, upper)) / c),
    elementary=True,
)


def _gumbel_density(z: Dual) -> Dual:
    rise = jnp.expm1(-z.value)
    return dual.chain(-z.value - 1 - rise, (z, lambda: rise))


GUMBEL_R = Law(
    "the Gumbel distribution of maxima.",
    _gumbel_density,
    lambda z: _tails(-z, rising=False),
    quantile=lambda size, upper: -dual.log(exponential_quantile(size, ~upper)),
    elementary=True,
)


def _bent_log(z: Dual, c: Dual) -> tuple[Dual, Array]:
    """`log1p(c z) / c`, which is smooth through c = 0. Then `1 + c z`."""
    x, u = z.value, c.value * z.value
    base = jnp.where(u <= -1, nudge(u), 1 + u)  # at the end of the support, u may round past -1
    log = jnp.where(u == jnp.inf, jnp.log(jnp.abs(c.value)) + jnp.log(jnp.abs(x)), jnp.log(base))
    near = jnp.abs(u) < 0.5
    bend = log1p_curvature(Dual(u)).value
    value = jnp.where(near, x * (1 - u * bend), log / c.value)

    def in_c() -> Array:
        far = (1 - 1 / base - log) / c.value / c.value
        return jnp.where(near, x * (x * (bend - 1 / base)), far)

    return dual.chain(value, (z, lambda: 1 / base), (c, in_c)), base


def _bent_exp(y: Dual, c: Dual) -> Dual:
    """`expm1(c y) / c`."""
    u = c * y
    return dual.where(jnp.abs(u.value) < 1, y * _EXPREL.dual(u), dual.expm1(u) / c)


def _genpareto_density(z: Dual, c: Dual) -> Dual:
    y, base = _bent_log(Dual(z.value), c)
    return with_scores(-(1 + c) * y, z, -(1 + c.value) / base, (1 - z.value) / base)


GENPARETO = Law(
    "the generalised Pareto distribution, with sf(z) = (1 + c z)**(-1 / c).",
    _genpareto_density,
    lambda z, c: Split(Dual(1.0), -_bent_log(z, c)[0], True),
    {"c": REAL},
    lambda c: (0.0, dual.where(c.value < 0, -1 / c, jnp.inf)),
    lambda at_high, c: dual.where(at_high, -1 / c - 1, 0.0),
    quantile=lambda size, upper, c: _bent_exp(exponential_quantile(size, upper), c),
    elementary=True,
)


def _genextreme_density(z: Dual, c: Dual) -> Dual:
    log_y = _bent_log(-z, c)[0]
    y, rest = jnp.exp(log_y.value), 1 - c.value
    return dual.chain(rest * log_y.value - y, (log_y, lambda: rest - y), (c, lambda: -log_y.value))


def _genextreme_support(c: Dual) -> Ends:
    return dual.where(c.value < 0, 1 / c, -jnp.inf), dual.where(c.value > 0, 1 / c, jnp.inf)


GENEXTREME = Law(
    "the generalised extreme value distribution, with cdf(z) = exp(-(1 - c z)**(1 / c)).",
    _genextreme_density,
    lambda z, c: _tails(_bent_log(-z, c)[0], rising=False),
    {"c": REAL},
    _genextreme_support,
    lambda at_high, c: dual.where(at_high, 1 / c - 1, jnp.inf),
    quantile=lambda size, upper, c: -_bent_exp(dual.log(exponential_quantile(size, ~upper)), c),
    elementary=True,
)
