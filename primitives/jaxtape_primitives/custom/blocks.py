"""Run an iterative pointwise kernel in blocks on the CPU.

Over a huge array, each round of a loop streams its state through memory, and the scratch
arrays outweigh the inputs many times. In blocks the state stays in cache, and scratch memory
does not grow with the input.

This is a JAX primitive so that `vmap` only adds elements (a batched `cond` would run both
sides), and so that each platform gets its own schedule.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from .elementwise import Evaluator
from .linear import batch_first, broadcast_like

# Elements times results. XLA spreads a smaller block over fewer cores. The scratch memory of a
# larger one passes 32 MB, where the allocator takes fresh pages from the system on every call.
_BLOCK = 200_000
# From about this size XLA shares a loop among threads. It does not vectorise the loop that it
# divides unless the parts are equal, so the elements go in rows and it divides those.
_THREADED = 2048
_ROW = 256


def in_blocks(evaluate: Evaluator, results: int) -> Evaluator:
    """Schedule `evaluate`, which maps broadcastable arrays to `results` arrays of their type."""
    return lambda *args: _blocks_p.bind(*args, evaluate=evaluate, results=results)


def _template(*args: Array) -> Array:
    return jnp.broadcast_arrays(*args)[0]


def _whole(*args: Array, evaluate: Evaluator, results: int) -> list[Array]:
    template = _template(*args)
    # Lowering may run outside the `enable_x64` block that traced the call.
    with jax.enable_x64(template.dtype == jnp.float64):
        operands = [x.reshape(()) if x.size == 1 else broadcast_like(x, template) for x in args]
        return [broadcast_like(y, template) for y in evaluate(*operands)]


def _blocked(*args: Array, evaluate: Evaluator, results: int) -> list[Array]:
    template = _template(*args)
    size, mesh = template.size, jax.typeof(template).sharding.mesh
    on_one_device = math.prod(mesh.shape[axis] for axis in mesh.auto_axes + mesh.explicit_axes) == 1
    if not (isinstance(size, int) and size >= _THREADED and on_one_device):
        return _whole(*args, evaluate=evaluate, results=results)
    flat = [x.reshape(()) if x.size == 1 else broadcast_like(x, template).ravel() for x in args]

    def in_rows(pieces: Sequence[Array], length: int) -> list[Array]:
        rows = [x.reshape(-1, length) if x.ndim else x for x in pieces]
        return [y.ravel() for y in _whole(*rows, evaluate=evaluate, results=results)]

    count = -(-size * max(results, 2) // _BLOCK)
    if count == 1 and (length := next((n for n in range(_ROW, 31, -8) if size % n == 0), 0)):
        return [y.reshape(template.shape) for y in in_rows(flat, length)]
    count = max(count, 2)
    width = -(-size // (count * _ROW)) * _ROW

    def step(block: Array, outputs: list[Array]) -> list[Array]:
        start = jnp.minimum(block * width, size - width)  # the last block overlaps
        pieces = [lax.dynamic_slice(x, [start], [width]) if x.ndim else x for x in flat]
        found = lax.optimization_barrier(in_rows(lax.optimization_barrier(pieces), _ROW))
        return [
            lax.dynamic_update_slice(y, p, [start]) for y, p in zip(outputs, found, strict=True)
        ]

    outputs = lax.fori_loop(0, count, step, [jnp.zeros_like(template).ravel()] * results)
    return [y.reshape(template.shape) for y in outputs]


def _result_types(*args: Any, evaluate: Evaluator, results: int) -> list[Any]:
    types: list[Any] = jax.make_jaxpr(_template)(*args).out_avals
    return types * results


def _batch(
    args: Sequence[Array], dims: Sequence[int | None], **params: Any
) -> tuple[Any, list[int]]:
    rank = max(x.ndim - (dim is not None) for x, dim in zip(args, dims, strict=True))
    aligned = [
        x if dim is None else jnp.expand_dims(x, range(1, rank + 2 - x.ndim))
        for x, dim in zip(batch_first(args, dims), dims, strict=True)
    ]
    return _blocks_p.bind(*aligned, **params), [0] * params["results"]


_blocks_p = Primitive("jaxtape_blocks")
_blocks_p.multiple_results = True
_blocks_p.def_impl(_whole)
_blocks_p.def_abstract_eval(_result_types)
mlir.register_lowering(_blocks_p, mlir.lower_fun(_whole, multiple_results=True))
mlir.register_lowering(_blocks_p, mlir.lower_fun(_blocked, multiple_results=True), platform="cpu")
batching.primitive_batchers[_blocks_p] = _batch
