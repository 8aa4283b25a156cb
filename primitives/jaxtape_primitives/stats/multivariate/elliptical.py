"""The multivariate normal and t distributions."""

import jax
import jax.numpy as jnp
from jax import Array

from ...custom import Partials, Wrt, pointwise
from ...numerics import dual
from ...numerics.dual import Dual
from ...numerics.products import matmul
from ...special.gamma import HALF_LOG_TWO_PI
from ...special.student import student_log_density
from .. import draws
from ..families.symmetric import student_spread
from ..law import nudge
from .family import (
    Like,
    Multivariate,
    as_matrix,
    batch_of,
    cholesky,
    diagonal,
    masked,
    require_event,
    total,
    whiten,
    with_axes,
)


def _frame(name: str, mean: Array, matrix: Array) -> tuple[Array, Array]:
    """The mean vector and the Cholesky factor. A scalar mean serves every coordinate."""
    matrix = as_matrix(name, "The matrix", matrix, mean.shape[-1] if mean.ndim else None)
    return mean + jnp.zeros(matrix.shape[-1], mean.dtype), cholesky(matrix)


def _distance(name: str, x: Array, mean: Array, matrix: Array) -> tuple[Array, Array, Array, int]:
    """The squared Mahalanobis distance, half the log determinant, where x is infinite, and d."""
    mean, factor = _frame(name, mean, matrix)
    size = mean.shape[-1]
    x = x[..., None] if size == 1 and x.shape[-1:] != (1,) else x
    require_event(name, x, (size,))
    batch_of(name, [x.shape[:-1], mean.shape[:-1], factor.shape[:-2]])
    white = whiten(factor, jnp.where(jnp.isinf(x), 0, x) - mean)
    square = total(white * white)
    return square, total(jnp.log(diagonal(factor))), jnp.isinf(x).any(-1) & (square >= 0), size


def _normal_density(x: Array, mean: Array | float = 0.0, cov: Array | float = 1.0) -> Array:
    """the multivariate normal, with a positive definite covariance."""
    square, half_logdet, outside, size = _distance(
        "multivariate_normal", x, *map(jnp.asarray, (mean, cov))
    )
    return masked(-0.5 * square - half_logdet - size * HALF_LOG_TWO_PI, outside)


def _coloured(key: Array, like: Array, factor: Array) -> Array:
    white = draws.normal(key, with_axes(like, factor.shape[-1]))
    return matmul(white, factor.T) if factor.ndim == 2 else matmul(factor, white[..., None])[..., 0]


def _normal_draw(key: Array, like: Like, mean: Array, cov: Array) -> Array:
    mean, factor = _frame("multivariate_normal", mean, cov)
    return mean + _coloured(key, like(mean.shape[:-1], factor.shape[:-2]), factor)


multivariate_normal = Multivariate("multivariate_normal", _normal_density, _normal_draw)


@pointwise(constants=(1,))
def _radial_t(wrt: Wrt, df: Array, dimension: Array, square: Array) -> Partials:
    # Forward derivatives of the root at zero would be NaN, and the density is flat in it there.
    size = jnp.sqrt(jnp.where(square == 0, square + nudge(square), square))
    found = student_log_density(dual.variable(df, 0, wrt), size, dimension)
    found += Dual(0.0, {2: -0.5 * (1 + dimension / df) / (1 + square / df)})
    return found.value, [found.slope(i) for i in wrt]


def _t_density(
    x: Array, loc: Array | float = 0.0, shape: Array | float = 1.0, df: Array | float = 1.0
) -> Array:
    """the multivariate t. Its matrix is `shape`, so its draws take `size`."""
    square, half_logdet, outside, size = _distance(
        "multivariate_t", x, *map(jnp.asarray, (loc, shape))
    )
    return masked(_radial_t(df, size, square) - half_logdet, outside, df > 0)


def _t_draw(key: Array, like: Like, loc: Array, shape: Array, df: Array) -> Array:
    (loc, factor), (first, second) = _frame("multivariate_t", loc, shape), jax.random.split(key)
    batch = like(loc.shape[:-1], factor.shape[:-2], df.shape)
    spread = student_spread(second, batch, jnp.where(df > 0, df, jnp.nan))
    return loc + _coloured(first, batch, factor) * spread[..., None]


multivariate_t = Multivariate("multivariate_t", _t_density, _t_draw)
