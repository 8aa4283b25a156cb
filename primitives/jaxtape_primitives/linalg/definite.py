"""Positive definite matrices. No derivative goes through the Cholesky factorisation.

A matrix stands for its symmetric part, so its partial is symmetric. One that is not positive
definite gives NaN. Leading axes are for `jax.vmap`.
"""

import jax.numpy as jnp
from jax import Array, lax

from ..custom import Partials, Wrt, summed
from ..custom.arrays import ArrayValued
from ..numerics.products import matmul
from ..special.gamma import HALF_LOG_TWO_PI

_LEAF = 64  # rows, below which a triangle is inverted whole


def _factor(name: str, a: Array, *vectors: Array) -> Array:
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(
            f"{name} needs a square matrix, but its shape is {a.shape}. For a batch, use jax.vmap."
        )
    for x in vectors:
        if x.ndim not in (1, 2) or len(x) != len(a):
            raise ValueError(
                f"{name} needs a vector or matrix of {len(a)} rows, but its shape is {x.shape}."
            )
    return lax.linalg.cholesky(a)


def _substitute(factor: Array, b: Array, *, back: bool = False) -> Array:
    """Solve with the lower triangle, or with its transpose."""
    return lax.linalg.triangular_solve(factor, b, left_side=True, lower=True, transpose_a=back)


def _half_logdet(factor: Array) -> Array:
    return jnp.log(jnp.diagonal(factor)).sum()


def _inverse_triangle(factor: Array) -> Array:
    """By halves, which skips the zeros and leaves the work to matrix products."""
    half = len(factor) // 2
    if len(factor) <= _LEAF:
        return _substitute(factor, jnp.eye(len(factor), dtype=factor.dtype))
    first, last = _inverse_triangle(factor[:half, :half]), _inverse_triangle(factor[half:, half:])
    corner = -matmul(last, matmul(factor[half:, :half], first))
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, last]])


def _gram(root: Array) -> Array:
    """`root.T @ root` for a lower triangle, by halves as well."""
    half = len(root) // 2
    if len(root) <= 2 * _LEAF:
        return matmul(root.T, root)
    corner, last = root[half:, :half], root[half:, half:]
    first, side = _gram(root[:half, :half]) + matmul(corner.T, corner), matmul(last.T, corner)
    return jnp.block([[first, side.T], [side, _gram(last)]])


def _inverse(factor: Array) -> Array:
    return _gram(_inverse_triangle(factor))


def _outer(u: Array, v: Array) -> Array:
    return u[:, None] * v if u.ndim == 1 else matmul(u, v.T)


@summed()
def logdet(wrt: Wrt, a: Array) -> Partials:
    """The log determinant of a positive definite matrix."""
    factor = _factor("logdet", a)
    return 2 * _half_logdet(factor), [_inverse(factor) for _ in wrt]


@summed()
def inverse_quad_form(wrt: Wrt, a: Array, x: Array) -> Partials:
    """`x @ inv(a) @ x` for a positive definite matrix, summed over the columns of x."""
    factor = _factor("inverse_quad_form", a, x)
    white = _substitute(factor, x)
    solved = _substitute(factor, white, back=True)
    return (white * white).sum(), [2 * solved if i else -_outer(solved, solved) for i in wrt]


def _solve_pullback(cotangent: Array, x: Array, a: Array, _: Array) -> list[Array]:
    in_b = _solve(a, cotangent)
    return [-0.5 * (_outer(in_b, x) + _outer(x, in_b)), in_b]


def _solve(a: Array, b: Array) -> Array:
    """The x with `a @ x == b`, for a positive definite matrix and a vector or matrix b."""
    factor = _factor("solve", a, b)
    return _substitute(factor, _substitute(factor, b), back=True)


_solve.__name__ = _solve.__qualname__ = "solve"
solve = ArrayValued(_solve, _solve_pullback)


@summed()
def gp_marginal(wrt: Wrt, y: Array, covariance: Array, mean: Array | float = 0.0) -> Partials:
    """A Gaussian process's log marginal likelihood: the normal log density of y.

    The covariance includes the noise. The columns of a matrix y are independent. `mean` is a
    scalar or has the shape of y.
    """
    if jnp.shape(mean) not in ((), y.shape):
        raise ValueError(f"The mean has shape {jnp.shape(mean)}, but y has {y.shape}.")
    factor, columns = _factor("gp_marginal", covariance, y), y.shape[1] if y.ndim == 2 else 1
    white = _substitute(factor, y - mean)
    solved = _substitute(factor, white, back=True)
    value = -0.5 * (white * white).sum() - columns * _half_logdet(factor) - y.size * HALF_LOG_TWO_PI
    partials = {
        0: lambda: -solved,
        1: lambda: 0.5 * (_outer(solved, solved) - columns * _inverse(factor)),
        2: lambda: solved if jnp.ndim(mean) else solved.sum(),
    }
    return value, [partials[i]() for i in wrt]
