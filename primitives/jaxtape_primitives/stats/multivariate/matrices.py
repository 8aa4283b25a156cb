"""Covariance and correlation matrices, through their Cholesky factors."""

import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...custom.inline import inline
from ...numerics.products import matmul
from ...special import log_poch
from ...special.gamma import HALF_LOG_TWO_PI
from .. import draws
from ..law import POSITIVE
from ..univariate import gamma
from .family import (
    Like,
    Multivariate,
    as_matrix,
    cholesky,
    diagonal,
    events_last,
    masked,
    pieces,
    require_event,
    tolerance,
    total,
    whiten,
    with_axes,
)


def _symmetric(x: Array) -> Array:
    return (jnp.abs(x - x.mT) <= tolerance(x) * jnp.abs(x).max((-2, -1), keepdims=True)).all(
        (-2, -1)
    )


def _bartlett_shapes(df: Array, size: int) -> Array:
    """The squared diagonal of a standard Wishart's factor is twice gammas of these shapes."""
    valid = (df > size - 1) & (df < jnp.inf)
    return 0.5 * ((df * jnp.where(valid, 1, jnp.nan))[..., None] - jnp.arange(size, dtype=df.dtype))


# The first argument, with the derivatives of the second, which XLA drops unless one is taken.
_with_derivatives = inline(lambda value, _: (value, None, 1.0))


def _wishart_density(x: Array, df: Array, scale: Array) -> Array:
    """the Wishart distribution, for `df > d - 1`."""
    factor = cholesky(as_matrix("wishart", "scale", scale))
    size = factor.shape[-1]
    x = x[..., None, None] if size == 1 and x.ndim < 2 else x
    if scale.ndim <= 2:
        x = events_last("wishart", x, (size, size), _symmetric)
    require_event("wishart", x, (size, size))
    # The gradient of a failed factorisation is NaN even where it is masked.
    tried = cholesky(lax.stop_gradient(x))
    outside = ~jnp.isfinite(diagonal(tried)).all(-1) & ~jnp.isnan(x).any((-2, -1))
    safe, root = (
        jnp.where(outside[..., None, None], jnp.eye(size, dtype=x.dtype), y) for y in (x, tried)
    )
    root = _with_derivatives(root, cholesky(safe))
    white = whiten(factor if factor.ndim == 2 else factor[..., None, :, :], root.mT)
    pivots = diagonal(white)
    rows = gamma.logpdf(pivots * pivots, _bartlett_shapes(df, size), scale=2.0)
    rows += jnp.arange(1 - size, 1, dtype=x.dtype) * jnp.log(pivots)
    rows -= (size + 1) * jnp.log(diagonal(factor)) + 0.5 * (size - 1) * HALF_LOG_TWO_PI
    value = total(rows - 0.5 * total(jnp.triu(white, 1) ** 2))
    return masked(value, outside & ~jnp.isnan(value))


def _triangle(key: Array, like: Array, shapes: Array) -> Array:
    """Standard normals below a diagonal whose squares are twice gammas."""
    (first, second), size = jax.random.split(key), shapes.shape[-1]
    pivots = jnp.exp(0.5 * (draws.log_gamma(first, with_axes(like, size), shapes) + math.log(2)))
    below = jnp.tril(draws.normal(second, with_axes(like, size, size)), -1)
    return below + pivots[..., None] * jnp.eye(size, dtype=like.dtype)


def _wishart_draw(key: Array, like: Like, df: Array, scale: Array) -> Array:
    factor = cholesky(as_matrix("wishart", "scale", scale))
    shapes = _bartlett_shapes(df, factor.shape[-1])
    root = matmul(factor, _triangle(key, like(df.shape, factor.shape[:-2]), shapes))
    return matmul(root, root.mT)


wishart = Multivariate("wishart", _wishart_density, _wishart_draw)


def _onion_shapes(eta: Array, size: int) -> Array:
    """Row i of the factor is i normals and the root of twice such a gamma, scaled to length 1."""
    valid = jnp.where(POSITIVE.holds(eta), 1, jnp.nan)
    return (eta * valid)[..., None] + 0.5 * jnp.arange(size - 1, -1, -1, dtype=eta.dtype)


def _lkj_density(x: Array, eta: Array | float = 1.0) -> Array:
    """the lower Cholesky factor of an LKJ correlation matrix, as a density on its strict triangle.

    Its draws take the size first: `rvs(key, dimension, eta)`.
    """
    size = x.shape[-1] if x.ndim else 1
    require_event("lkj_cholesky", x, (size, size))
    shapes, half = _onion_shapes(jnp.asarray(eta), size), 0.5 * jnp.arange(size, dtype=x.dtype)
    value = total(log_poch(shapes, half) - half * math.log(math.pi))
    outside = (jnp.abs(jnp.triu(x, 1)) > tolerance(x)).any((-2, -1))
    for rows in pieces(size):
        pivots = diagonal(x)[..., rows]
        surplus = lax.stop_gradient(total(x[..., rows, :] ** 2) - 1)
        wrong = (jnp.abs(surplus) > tolerance(x)) | (pivots <= 0)
        logs = jnp.log(jnp.where(wrong | (np.arange(size)[rows] == 0), 1, pivots))
        value += total((2 * shapes[..., rows] - 2) * jnp.where(jnp.isnan(surplus), surplus, logs))
        outside |= wrong.any(-1)
    return masked(value, outside & ~jnp.isnan(value))


def _lkj_draw(key: Array, like: Like, eta: Array, row: Array) -> Array:
    rows = _triangle(key, like(eta.shape), _onion_shapes(eta, len(row)))
    return rows / jnp.linalg.norm(rows, axis=-1, keepdims=True)


class _LKJ(Multivariate):
    def rvs(  # type: ignore[override]
        self,
        key: Array,
        dimension: int,
        eta: Any = 1.0,
        shape: draws.Shape = None,
        *,
        size: draws.Shape = None,
    ) -> Array:
        """Draws of that many rows, which are differentiable in eta."""
        if operator.index(dimension) < 1:
            raise ValueError(f"The dimension must be at least 1, but it is {dimension}.")
        return self._rvs(key, {"eta": eta, "dimension": [0] * dimension}, shape, size)


lkj_cholesky = _LKJ("lkj_cholesky", _lkj_density, _lkj_draw)
