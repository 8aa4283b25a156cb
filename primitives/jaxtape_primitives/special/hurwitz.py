"""The sum behind the Hurwitz zeta and polygamma functions."""

import math

import jax.numpy as jnp
import scipy  # its submodules load on first use
from jax import Array

from ..numerics import dual
from ..numerics.control import count_down
from ..numerics.dual import Dual
from .elementary import log1p

# dtype -> terms summed directly, and Bernoulli terms for the rest
_EFFORT = {"float32": (4, 6), "float64": (8, 11)}


def hurwitz_sum(s: Dual, q: Dual, like: Array) -> Dual:
    """`sum((q / (q + k)) ** s for k >= 0)`, by the Euler-Maclaurin formula (DLMF 25.11.5).

    Its slopes in q hold the numerators still, so that they are those of zeta times `q ** s`.
    """
    direct, corrections = _EFFORT[like.dtype.name]

    def term(k: Array | int) -> Dual:
        if isinstance(s.value, float) and s.value == 2:
            return (q / (q + k)) * (q / (q + k))
        log = log1p(k / q.value)
        value = jnp.exp(-s.value * log)
        return dual.chain(
            value,
            (s, lambda: jnp.where(value == 0, 0, -log * value)),
            (q, lambda: -s.value * value / (q.value + k)),
        )

    start = dual.constant(0.0, s.slopes | q.slopes)
    head = count_down(lambda k, total: total + term(k - 1), jnp.asarray(direct), start, like)
    end = q + direct
    inverse, numbers = 1 / end, scipy.special.bernoulli(2 * corrections)
    # Past this the tail is far under a rounding error, and its series would overflow.
    bounded = dual.where(s.value < 64 * end.value, s, 2.0)
    series = Dual(0.0)
    for j in range(corrections, 0, -1):
        growth = ((bounded + (2 * j - 1)) * inverse) * ((bounded + 2 * j) * inverse)
        series = growth * series + float(numbers[2 * j]) / math.factorial(2 * j)
    last = term(direct)
    fixed = Dual(last.value, {i: last.slope(i) for i in s.slopes})
    integral = fixed * end.value / (s - 1) + dual.chain(0.0, (q, lambda: -last.value))
    total = head + integral + last * (0.5 + bounded * inverse * series)
    return dual.where(q.value == 0, 1.0, total)
