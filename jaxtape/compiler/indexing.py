"""Take elements of a vector by the cheapest means that their positions allow."""

import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxtape_primitives.numerics.dual import stored

Positions = NDArray[np.signedinteger[Any]]
_MOST_AXES = 3


def taker(positions: Positions) -> tuple[Callable[[Array], Array], bool]:
    """A function for `vector[positions]`, and whether it needs a gather.

    If all positions are the same it returns a scalar, for the caller to broadcast.
    """
    first, count = int(positions[0]), len(positions)
    if np.all(positions == first):
        return (lambda vector: vector.reshape(-1)[first]), False
    axes = _lattice(positions)
    if axes and len(axes) == 1:
        step = axes[0][1]
        end = first + step * count
        return (lambda vector: vector[first : end if end >= 0 else None : step]), False
    moving = sorted((i for i, (_, step) in enumerate(axes) if step), key=lambda i: -axes[i][1])
    nested = [axes[i] for i in moving]
    fits = all(n * inner <= outer for (_, outer), (n, inner) in itertools.pairwise(nested))
    if not axes or not fits or nested[-1][1] < 0:
        narrow = positions.astype(np.int32)
        return (lambda vector: vector.at[narrow].get(mode="promise_in_bounds")), True

    def take(vector: Array) -> Array:
        block = vector[first:]
        for length, step in nested:
            short = max(length * step - block.shape[-1], 0)
            block = jnp.pad(block[..., : length * step], [(0, 0)] * (block.ndim - 1) + [(0, short)])
            block = block.reshape(*block.shape[:-1], length, step)
        block = block[..., 0].transpose(np.argsort(moving))
        grid = lax.broadcast_in_dim(block, [n for n, _ in axes], sorted(moving))
        # Fused into a flat loop, the grid would cost a division for each element.
        return stored(grid).reshape(count)

    return take, False


def _lattice(positions: Positions) -> list[tuple[int, int]]:
    """The (length, step) of each axis, outermost first, if the positions are a strided grid."""
    axes: list[tuple[int, int]] = []
    while len(positions) > 1:
        steps = np.diff(positions)
        breaks = np.flatnonzero(steps != steps[0])
        length = int(breaks[0]) + 1 if len(breaks) else len(positions)
        if len(axes) == _MOST_AXES or len(positions) % length:
            return []
        rows = positions.reshape(-1, length)
        if np.any(np.diff(rows) != steps[0]):
            return []
        axes.insert(0, (length, int(steps[0])))
        positions = rows[:, 0]
    return axes
