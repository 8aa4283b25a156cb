"""The linear map from whitened coordinates, in which momenta are standard normal."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxtape_primitives.numerics.products import matmul

Floats = NDArray[np.float64]

_MATRIX_UP_TO = 64  # dimensions, in which one matrix is the cheapest form of any metric
_FULL_RANK_UP_TO = 512
_LOW_RANK = 32
_BLOCK = 4  # directions applied at a time


def most_directions(size: int) -> int:
    return size if size <= _FULL_RANK_UP_TO else _LOW_RANK


def is_free(size: int) -> bool:
    """Whether more directions cost nothing to apply."""
    return size <= _MATRIX_UP_TO


class Metric(NamedTuple):
    """`scale * (z + directions.T @ ((stretch - 1) * (directions @ z)))`, with orthonormal rows."""

    scale: Floats
    directions: Floats
    stretch: Floats

    @classmethod
    def diagonal(cls, scale: Floats) -> "Metric":
        return cls(scale, np.zeros((0, len(scale))), np.zeros(0))

    @property
    def kind(self) -> str:
        rank, size = self.directions.shape
        return "diagonal" if rank == 0 else "dense" if 2 * rank > size else "low-rank"

    def packed(self, dtype: Any) -> Any:
        """As arrays whose shapes depend on the dimension alone, so that one program serves."""
        rank, size = self.directions.shape
        if is_free(size):
            matrix = np.eye(size) + (self.directions.T * (self.stretch - 1)) @ self.directions
            matrix *= self.scale[:, None]
            return np.array([matrix, matrix.T], dtype)
        room = -(-most_directions(size) // _BLOCK) * _BLOCK
        directions, gains = np.zeros((room, size), dtype), np.zeros(room, dtype)
        directions[:rank], gains[:rank] = self.directions, self.stretch - 1
        blocks = directions.reshape(-1, _BLOCK, size), gains.reshape(-1, _BLOCK)
        return self.scale.astype(dtype), *blocks, np.int32(-(-rank // _BLOCK))


def colour(packed: Any, z: Array) -> Array:
    """A whitened momentum as a velocity."""
    if is_free(len(z)):
        return matmul(packed[0], z)
    velocity: Array = packed[0] * _stretched(z, *packed[1:])
    return velocity


def whiten(packed: Any, gradient: Array) -> Array:
    """The transpose of `colour`."""
    if is_free(len(gradient)):
        return matmul(packed[1], gradient)
    return _stretched(packed[0] * gradient, *packed[1:])


def _stretched(z: Array, directions: Array, gains: Array, blocks: Array) -> Array:
    def add(i: Array, z: Array) -> Array:
        rows = lax.dynamic_index_in_dim(directions, i, keepdims=False)
        amounts = lax.dynamic_index_in_dim(gains, i, keepdims=False) * matmul(rows, z)
        return sum((amounts[k] * rows[k] for k in range(_BLOCK)), z)

    stretched: Array = lax.fori_loop(jnp.int32(0), blocks, add, z)
    return stretched
