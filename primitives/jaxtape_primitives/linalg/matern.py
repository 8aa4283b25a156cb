"""The Matern covariance, `2 (x / 2)**nu K(nu, x) / Gamma(nu)` at `x = sqrt(2 nu) d / length`."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import when
from ..numerics.dual import Dual
from ..special.bessel import debye_sums, expands, log_bessel
from ..special.gamma import log_gamma, psi, stirling_error

_CANCELS_BELOW = 0.05  # x, under which the slopes of x**nu and of K are nearly opposite


def _rough(nu: Dual, x: Dual) -> Dual:
    """The log correlation."""
    order, point = dual.local(nu, x)
    log_k = log_bessel(order, point, growing=False, scaled=False)
    log_half = jnp.log(0.5 * x.value)

    def by_ratio() -> Array:
        lower = log_bessel(
            dual.absolute(Dual(nu.value - 1)), Dual(x.value), growing=False, scaled=False
        )
        return -jnp.exp(lower.value - log_k.value)

    def in_x() -> Array:
        direct = log_k.slope(1) + nu.value / x.value
        return when(x.value < _CANCELS_BELOW, by_ratio, direct, like=direct)

    return dual.chain(
        log_k.value + nu.value * log_half + (math.log(2) - log_gamma(nu.value)),
        (nu, lambda: log_k.slope(0) + log_half - psi(nu.value)),
        (x, in_x),
    )


def _smooth(nu: Dual, d: Dual) -> Dual:
    """From Debye's expansion and Stirling's, whose large terms cancel on paper."""
    inverse = 1 / nu
    square = 2 * d * d
    stretch = dual.sqrt(1 + square * inverse)  # hypot(nu, x) / nu
    excess = square / (1 + stretch)
    even, odd = debye_sums(nu, nu * stretch)
    lead = nu * dual.log1p(0.5 * excess * inverse) - excess - 0.5 * dual.log1p(excess * inverse)
    return lead + dual.log1p(even - odd) - stirling_error(inverse)


@pointwise(loops=True)
def matern(
    wrt: Wrt,
    distance: Array,
    nu: Array,
    length_scale: Array | float = 1.0,
    variance: Array | float = 1.0,
) -> Partials:
    """The Matern covariance at a distance, with smoothness `0 < nu <= inf`.

    At distance zero it is the variance, and its partials in nu and the length are zero.
    """
    info, scaled = np.finfo(nu.dtype), distance / length_scale
    order = dual.variable(jnp.where(nu == jnp.inf, float(info.eps) ** -2, nu), 1, wrt)
    zero, endless = scaled == 0, scaled > float(info.max) ** 0.25
    d = Dual(jnp.where(zero | endless, 1, scaled), {0: 1.0} if {0, 2} & {*wrt} else {})
    like, blank, smooth = scaled + nu, dual.undefined(order.slopes | d.slopes), expands(nu)
    log = when(~smooth, lambda: _rough(order, d * dual.sqrt(2 * order)), blank, like)
    log = when(smooth, lambda: _smooth(order, d), log, like)
    correlation = dual.exp(Dual(jnp.where(log.value > 0, 0, log.value), log.slopes))

    start = jnp.where(nu > 1, -scaled / (1 - 1 / nu), jnp.where(nu > 0.5, 0, -1))
    start = jnp.where(nu < 0.5, -jnp.inf, start)
    found = dual.where(zero, Dual(1.0, {0: start}), dual.where(endless, 0.0, correlation))
    in_d = variance * found.slope(0) / length_scale
    partials = [
        in_d,
        variance * found.slope(1),
        jnp.where(endless | (zero & (nu <= 1)), 0, -scaled * in_d),
        found.value,
    ]
    valid = jnp.where((distance >= 0) & (nu > 0) & (length_scale > 0) & (variance >= 0), 1, jnp.nan)
    return variance * found.value * valid, [partials[i] * valid for i in wrt]
