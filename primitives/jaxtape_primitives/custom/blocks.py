"""Run an iterative pointwise kernel in blocks on the CPU.

Over a huge array, each round of a loop streams its state through memory, and the scratch
arrays outweigh the inputs many times. In blocks the state stays in cache, and scratch memory
does not grow with the input.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from .elementwise import Evaluator
from .linear import broadcast_like
from .one_pass import ROW, row_length

# Elements times results. XLA spreads a smaller block over fewer cores. The scratch memory of a
# larger one passes 32 MB, where the allocator takes fresh pages from the system on every call.
_BLOCK = 200_000
_THREADED = 2048  # from about this size XLA shares a loop among threads


def whole(evaluate: Evaluator, args: Sequence[Array]) -> list[Array]:
    """The state of a loop has one shape, so each argument gets that shape or none."""
    template = jnp.broadcast_arrays(*args)[0]
    operands = [x.reshape(()) if x.size == 1 else broadcast_like(x, template) for x in args]
    return [broadcast_like(y, template) for y in evaluate(*operands)]


def in_blocks(
    evaluate: Evaluator, results: int, args: Sequence[Array], template: Array
) -> list[Array]:
    size = template.size
    if size < _THREADED:
        return whole(evaluate, args)
    flat = [x.reshape(()) if x.size == 1 else broadcast_like(x, template).ravel() for x in args]

    def in_rows(pieces: Sequence[Array], length: int) -> list[Array]:
        rows = [x.reshape(-1, length) if x.ndim else x for x in pieces]
        return [y.ravel() for y in whole(evaluate, rows)]

    count = -(-size * max(results, 2) // _BLOCK)
    if count == 1 and (length := row_length(size)):
        return [y.reshape(template.shape) for y in in_rows(flat, length)]
    count = max(count, 2)
    width = -(-size // (count * ROW)) * ROW

    def step(block: Array, outputs: list[Array]) -> list[Array]:
        start = jnp.minimum(block * width, size - width)  # the last block overlaps
        pieces = [lax.dynamic_slice(x, [start], [width]) if x.ndim else x for x in flat]
        found = lax.optimization_barrier(in_rows(lax.optimization_barrier(pieces), ROW))
        return [
            lax.dynamic_update_slice(y, p, [start]) for y, p in zip(outputs, found, strict=True)
        ]

    outputs = lax.fori_loop(0, count, step, [jnp.zeros_like(template).ravel()] * results)
    return [y.reshape(template.shape) for y in outputs]
