"""The tail of a gamma or beta distribution near its centre, when its shapes are large.

Temme's substitution (DLMF 8.12 and 8.18) makes the density Gaussian. With w the standardised
distance from the mean and `t**2 / 2` the deviance, the density is `exp(-t**2 / 2) g(t) dt` up
to a constant, where `g = t / w` and

    w dw/dt = t (1 + s w - k w**2).

For the gamma, `s = 1 / sqrt(a)` and `k = 0`. For the beta, `s = (b - a) / sqrt(a b (a + b))` and
`k = 1 / (a + b)`. Integrating g's Taylor series from z by parts leaves the normal tail and one
polynomial in z, s and k. The cost does not depend on the shapes.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from ..numerics import dual
from ..numerics.dual import Dual
from ..numerics.polynomial import Polynomial
from .coefficients import UNIFORM

REACH = 3.5  # standard deviations; beyond, the continued fractions converge for any shapes


@functools.cache
def _correction(least_shape: float, dtype: str, has_k: bool) -> Polynomial:
    """The polynomial, without the terms that are negligible for shapes from `least_shape` on."""
    size = len(UNIFORM)
    table = np.zeros((size, size, size // 2 + 1))
    for n, row in enumerate(UNIFORM):
        moment = 1
        for power in range(n - 1, -1, -2):  # of z, in the integral of t**n exp(-t**2 / 2)
            for j, coefficient in enumerate(row):
                table[power, n - 2 * j, j] = moment * coefficient
            moment *= power
    # s**2 + 4 k = 1/a + 1/b, and the tail is about 1 / z of the density.
    z, s, k = np.indices(table.shape)
    largest = (
        np.abs(table)
        * REACH ** (z + 1.0)
        * least_shape ** (-s / 2)
        * (2 * least_shape) ** -(k + 0.0)
    )
    table[largest < np.finfo(dtype).eps / 2] = 0
    return Polynomial(table if has_k else table[..., 0])


def central_tail(z: Dual, height: Dual, least_shape: float, *skew: Dual) -> Dual:
    """The probability beyond `z`, where `height` is `exp(-z**2 / 2)` times the constant.

    `skew` is `(s,)` or `(s, k)`, with s negated for a lower tail.
    """
    normal = dual.chain(
        0.5 * lax.erfc(z.value * math.sqrt(0.5)),
        (z, lambda: -jnp.exp(-0.5 * z.value * z.value) / math.sqrt(2 * math.pi)),
    )
    polynomial = _correction(least_shape, z.value.dtype.name, len(skew) == 2)
    return normal + height * polynomial.dual(z, *skew)
