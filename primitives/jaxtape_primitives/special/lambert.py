"""The two real branches of Lambert's W function."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics.polynomial import Fit
from . import coefficients
from .implicit import root

_branch_fit = Fit(coefficients.LAMBERT)


def _near_branch(x: Array, k: Array) -> tuple[Array, Array]:
    """`p = +-sqrt(2 (e x + 1))`, and `1 + W` for |p| <= 1/2."""
    high = float(np.array(1 / math.e, x.dtype))
    rest = 1 / math.e - high + coefficients.INVERSE_E_REST
    square = 2 * math.e * (x + high) + 2 * math.e * rest
    # The float nearest -1/e lies just outside the domain, and means the branch point.
    p = jnp.where(k == 0, 1, -1) * jnp.sqrt(jnp.where(x == -high, 0, square))
    return p, p * _branch_fit.matching(x)(p)


def _solve(x: Array, k: Array) -> Array:
    p, close = _near_branch(x, k)
    # Winitzki's approximation on the upper branch, and the asymptotic form on the lower.
    first = jnp.log(jnp.where(k == 0, 1 + x, -x))
    second = jnp.log(jnp.where(k == 0, 1 + first, -first))
    far = jnp.where(k == 0, first * (1 - second / (2 + first)), first - second + second / first)
    far = jnp.where((k == 0) & (jnp.abs(x) < 0.01), x * (1 - x), far)
    w = jnp.where(jnp.abs(p) < 0.9, p * (1 + p * (p * (11 / 72) - 1 / 3)) - 1, far)
    for _ in range(2):  # each quadruples the digits (Fritsch et al., CACM 16, 1973)
        z = jnp.log(x / w) - w
        q = 2 * (1 + w) * (1 + w + (2 / 3) * z)
        w += w * z * (q - z) / ((1 + w) * (q - 2 * z))
    w = jnp.where(jnp.abs(p) <= 0.5, close - 1, w)
    w = jnp.where(x == 0, jnp.where(k == 0, x, -jnp.inf), jnp.where(x == jnp.inf, x, w))
    return jnp.where(((k == 0) | ((k == -1) & (x <= 0))) & ~jnp.isnan(p), w, jnp.nan)


def _slopes(w: Array, x: Array, k: Array) -> list[Array]:
    p, close = _near_branch(x, k)
    shrink = jnp.where(jnp.abs(w) < 1, jnp.exp(-w), w / x)
    slope = shrink / jnp.where(jnp.abs(p) <= 0.5, close, 1 + w)
    return [jnp.where(jnp.isinf(w), jnp.where(k == 0, 0, -jnp.inf), slope)]


@pointwise(loops=True, constants=(1,))  # unrolled, but too long a chain for one pass
def lambertw(wrt: Wrt, x: Array, k: Array = 0) -> Partials:  # type: ignore[assignment]
    """The real w with `w * exp(w) == x`: at least -1 on branch `k = 0`, at most -1 on `k = -1`.

    Unlike SciPy's, the result is real, and NaN where the branch is not.
    """
    w = root(_solve, _slopes, x, k)
    return w, _slopes(w, x, k) if wrt else []
