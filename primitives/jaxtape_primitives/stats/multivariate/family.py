"""What the multivariate families share: their methods, and the checks on their arguments."""

import functools
import inspect
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...custom.arguments import broadcast_shape
from ...custom.arrays import Composite
from ...numerics.products import matmul
from .. import draws
from ..family import Family

_UNROLLED = 4  # up to this dimension, formulas written out beat LAPACK and reductions


class Multivariate(Family):
    """`log_density(x, *parameters)` and `draw(key, like, *parameters)` take float arrays."""

    def __init__(
        self,
        name: str,
        log_density: Callable[..., Array],
        draw: Callable[..., Array],
        *,
        discrete: bool = False,
    ):
        parameters = [*inspect.signature(log_density).parameters.values()][1:]
        super().__init__(
            name, inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        )
        self.__doc__, self._sampler = f"{name}{self.__signature__}: {log_density.__doc__}", draw

        def exponential(*args: Array) -> Array:
            return jnp.exp(log_density(*args))

        kind = "pmf" if discrete else "pdf"
        for method, function in {f"log{kind}": log_density, kind: exponential}.items():
            named = functools.wraps(log_density)(functools.partial(function))
            named.__name__ = named.__qualname__ = f"{name}.{method}"
            named.__module__ = Family.__module__.rpartition(".")[0]
            self.methods[method] = Composite(named)

    def __getattr__(self, method: str) -> Callable[..., Array]:
        if method in vars(self).get("methods", ()):
            return self.methods[method]
        raise AttributeError(f"A multivariate family has no {method}.")

    def _draws(self, key: Array, wanted: draws.Wanted, *parameters: Array) -> Array:
        def like(*batches: tuple[int, ...]) -> Array:
            shape = draws.draw_shape(self.name, wanted, batch_of(self.name, batches))
            return jnp.zeros(shape, parameters[0].dtype)

        return self._sampler(key, like, *parameters)


Like = Callable[..., Array]  # (*batch shapes) -> zeros with the batch shape of the draws


def batch_of(name: str, batches: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    labels = [f"the batch of argument {i}" for i in range(len(batches))]
    return broadcast_shape(name, labels, [np.broadcast_to(0, shape) for shape in batches])


def vector_size(name: str, label: str, x: Array, least: int = 1) -> int:
    if x.ndim == 0 or x.shape[-1] < least:
        raise ValueError(
            f"{label} of {name} must be a vector of {least} or more, but its shape is {x.shape}."
        )
    return x.shape[-1]


def require_event(name: str, x: Array, event: tuple[int, ...]) -> None:
    if x.shape[max(x.ndim - len(event), 0) :] != event:
        raise ValueError(f"x of {name} has shape {x.shape}, which must end in {event}.")


def events_last(
    name: str, x: Array, event: tuple[int, ...], fits: Callable[[Array], Array]
) -> Array:
    """SciPy takes a stack of these along the last axis, and draws them along the first.

    Either is accepted. If the shape allows both, `fits` finds which holds points of the support.
    """
    if x.shape[:-1] == event:
        moved = jnp.moveaxis(x, -1, 0)
        return jnp.where(fits(moved).all(), moved, x) if moved.shape == x.shape else moved
    require_event(name, x, event)
    return x


def tolerance(x: Array) -> float:
    """By how much a point may miss a sum or a norm of 1. It allows for data kept in float32."""
    return 1e-5 if x.dtype == jnp.float64 else 1e-4


def masked(value: Array, outside: Array, valid: Array | bool = True) -> Array:
    """A log density: -inf outside the support, and NaN, with NaN partials, where invalid."""
    return jnp.where(outside, -jnp.inf, value) * jnp.where(valid, 1, jnp.nan)


def as_matrix(name: str, label: str, matrix: Array, size: int | None = None) -> Array:
    """As in SciPy, a scalar or a vector stands for a diagonal matrix."""
    if matrix.ndim < 2:
        matrix = jnp.diag(matrix if matrix.ndim else jnp.broadcast_to(matrix, size or 1))
    if matrix.shape[-2:] != (size or matrix.shape[-1],) * 2:
        wanted = f"{size} by {size}" if size else "square"
        raise ValueError(f"{label} of {name} must be {wanted}, but its shape is {matrix.shape}.")
    return matrix


def whiten(factor: Array, x: Array) -> Array:
    """Solve with a lower triangle, for each vector along the last axis of x."""
    solve = functools.partial(jax.scipy.linalg.solve_triangular, factor, lower=True)
    size = x.shape[-1]
    if factor.ndim > 2:
        return solve(x[..., None])[..., 0]
    if x.size > 4 * size * size:  # then inverting first is cheaper
        return matmul(x.reshape(-1, size), solve(jnp.eye(size, dtype=x.dtype)).T).reshape(x.shape)
    return solve(x.reshape(-1, size).T).T.reshape(x.shape)


def cholesky(matrix: Array) -> Array:
    """The lower factor of the symmetric part. It is NaN if there is none."""
    size = matrix.shape[-1]
    if size > _UNROLLED or matrix.ndim == 2:
        return lax.linalg.cholesky(matrix)
    rows: list[list[Array]] = []
    for i in range(size):
        row: list[Array] = []
        rows.append(row)
        for j in range(i + 1):
            rest = 0.5 * matrix[..., i, j] + 0.5 * matrix[..., j, i]
            rest -= sum(row[k] * rows[j][k] for k in range(j))
            row.append(rest / rows[j][j] if j < i else jnp.sqrt(jnp.where(rest > 0, rest, jnp.nan)))
    zero = jnp.zeros_like(rows[0][0])
    entries = [entry for row in rows for entry in row + [zero] * (size - len(row))]
    spoilt = jnp.where(jnp.isnan(rows[-1][-1]), jnp.nan, 1)
    return jnp.stack([entry * spoilt for entry in entries], -1).reshape(matrix.shape)


def pieces(size: int) -> list[slice]:
    """Cut a short axis into single entries, so that XLA fuses what is done with them."""
    return [slice(i, i + 1) for i in range(size)] if size <= _UNROLLED else [slice(None)]


@jax.custom_jvp
def total(x: Array) -> Array:
    """The sum over the last axis. Its pullback is one broadcast, whatever the pieces."""
    return functools.reduce(jnp.add, (x[..., piece].sum(-1) for piece in pieces(x.shape[-1])))


total.defjvps(lambda tangent, *_: tangent.sum(-1))


def diagonal(matrix: Array) -> Array:
    size = matrix.shape[-1]
    return matrix.reshape(*matrix.shape[:-2], size * size)[..., :: size + 1]


def with_axes(like: Array, *sizes: int) -> Array:
    return jnp.zeros((*like.shape, *sizes), like.dtype)
