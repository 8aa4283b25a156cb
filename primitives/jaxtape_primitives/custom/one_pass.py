"""Run a pointwise kernel that has no loop or branch as one pass over memory.

On the CPU, XLA gives each result a pass of its own, and stores or repeats what they share.
"""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from .elementwise import Evaluator
from .kernel import replaced

Tree = TypeVar("Tree")

# XLA does not vectorise a loop that it divides among threads unless the parts are equal. So the
# elements go in rows, and it divides those.
ROW = 256
_IN_ROWS_FROM = 8192

fusing = jax.make_user_context(None)  # the number of elements of the pass being traced


def row_length(size: int) -> int:
    """Zero if no whole number of vectors divides the size."""
    return next((n for n in range(ROW, 31, -8) if size % n == 0), 0)


def stored(x: Tree) -> Tree:
    """Compute x once. Outside one pass, XLA would repeat a long expression for each user."""

    def hold(leaf: Array) -> Array:
        return leaf if jnp.size(leaf) == fusing.value else lax.optimization_barrier(leaf)

    held: Tree = jax.tree.map(hold, x)
    return held


def together(arrays: Sequence[Array], shape: tuple[int, ...]) -> list[Array]:
    """The same arrays, with those of this shape computed in one loop.

    Only a reduction can have several results there, so each array is the last row of two.
    """
    full = [i for i, y in enumerate(arrays) if jnp.shape(y) == shape]
    if len(full) < 2 or not shape:
        return list(arrays)
    zeros = [jnp.zeros((), arrays[i].dtype) for i in full]
    above = [(1, 0, 0)] + [(0, 0, 0)] * len(shape)
    rows = [lax.pad(arrays[i][None], zero, above) for i, zero in zip(full, zeros, strict=True)]
    return replaced(arrays, full, lax.reduce(rows, zeros, lambda _, last: last, [0]))


def in_one_pass(evaluate: Evaluator, args: Sequence[Array], template: Array) -> list[Array]:
    size = template.size
    if size < _IN_ROWS_FROM or any(x.size not in (1, size) for x in args):
        return together(evaluate(*args), template.shape)

    def part(start: int, stop: int, length: int) -> list[Array]:
        shape = (stop - start) // length, length
        rows = [x.ravel()[start:stop].reshape(shape) if x.size > 1 else x.reshape(()) for x in args]
        with fusing(stop - start):
            return [jnp.broadcast_to(y, shape).ravel() for y in together(evaluate(*rows), shape)]

    if length := row_length(size):
        return [y.reshape(template.shape) for y in part(0, size, length)]
    most = size - size % ROW
    parts = lax.optimization_barrier((part(0, most, ROW), part(most, size, size - most)))
    return [jnp.concatenate(pair).reshape(template.shape) for pair in zip(*parts, strict=True)]
