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
_SHORT = 32  # a shorter row is not worth vectorising
_IN_ROWS_FROM = _SHORT * ROW

fusing = jax.make_user_context(None)  # the number of elements of the pass being traced


def row_length(size: int) -> int:
    """Zero if no whole number of vectors divides the size."""
    return next((n for n in range(ROW, _SHORT - 1, -8) if size % n == 0), 0)


def stored(x: Tree) -> Tree:
    """Compute x once. Outside one pass, XLA would repeat a long expression for each user."""

    def hold(leaf: Array) -> Array:
        return leaf if jnp.size(leaf) == fusing.value else lax.optimization_barrier(leaf)

    held: Tree = jax.tree.map(hold, x)
    return held


def _in_one_loop(arrays: Sequence[Array], shape: tuple[int, ...]) -> list[Array]:
    """The same arrays, with those of this shape computed in one loop.

    Only a reduction can have several results there. So each array is summed with a row of -0.0,
    which changes no number, and which LLVM removes.
    """
    full = [i for i, y in enumerate(arrays) if jnp.shape(y) == shape]
    if len(full) < 2 or not shape:
        return list(arrays)
    zeros = [jnp.asarray(-0.0, arrays[i].dtype) for i in full]
    above = [(1, 0, 0)] + [(0, 0, 0)] * len(shape)
    rows = [lax.pad(arrays[i][None], zero, above) for i, zero in zip(full, zeros, strict=True)]
    sums = lax.reduce(rows, zeros, lambda left, right: [*map(lax.add, left, right)], [0])
    return replaced(arrays, full, sums)


def in_one_pass(evaluate: Evaluator, args: Sequence[Array], template: Array) -> list[Array]:
    size, alike = template.size, all(x.size in (1, template.size) for x in args)
    period = 1 if alike else max(template.shape[-1], 1)  # rows hold whole copies of a short axis
    length = period * row_length(size // period)
    if period >= _SHORT or (size < _IN_ROWS_FROM and (alike or not 0 < length <= size)):
        return _in_one_loop(evaluate(*args), template.shape)

    def in_rows(x: Array, start: int, stop: int, length: int) -> Array:
        if x.size == 1:
            return x.reshape(())
        if x.size == x.shape[-1] == period:
            repeated: Array = lax.optimization_barrier(jnp.tile(x.ravel(), length // period))
            return repeated
        if x.size < size:
            x = lax.optimization_barrier(jnp.broadcast_to(x, template.shape))
        return x.ravel()[start:stop].reshape(-1, length)

    def part(start: int, stop: int, length: int) -> list[Array]:
        shape = (stop - start) // length, length
        with fusing(stop - start):
            found = evaluate(*(in_rows(x, start, stop, length) for x in args))
        rows = [jnp.broadcast_to(y, shape).ravel() for y in _in_one_loop(found, shape)]
        # Fused into what follows, the pass would lose its rows.
        return rows if alike and stop - start == size else lax.optimization_barrier(rows)

    if length:
        return [y.reshape(template.shape) for y in part(0, size, length)]
    most = size - size % (period * ROW)
    parts = part(0, most, period * ROW), part(most, size, size - most)
    return [jnp.concatenate(pair).reshape(template.shape) for pair in zip(*parts, strict=True)]
