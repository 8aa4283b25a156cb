"""Leave it until lowering to decide how a pointwise kernel runs over its elements.

This is a JAX primitive so that `vmap` only adds elements (a batched `cond` would run both
sides), and so that each platform gets its own schedule.
"""

import functools
import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import batching, mlir, partial_eval

from .blocks import in_blocks, whole
from .elementwise import Evaluator
from .linear import batch_first, broadcast_like
from .one_pass import fusing, in_one_pass


def scheduled(evaluate: Evaluator, results: int, *, loops: bool) -> Evaluator:
    """`evaluate` maps broadcastable arrays to `results` arrays. It may loop or branch."""

    def run(*args: Array) -> list[Array]:
        if fusing.value is not None and not loops:  # join the pass of the kernel that calls this
            return list(jnp.broadcast_arrays(*evaluate(*args), *args)[:results])
        kept = tuple(range(results))
        found: list[Array] = _scheduled_p.bind(*args, evaluate=evaluate, kept=kept, loops=loops)
        return found

    return run


def _template(*args: Array) -> Array:
    return jnp.broadcast_arrays(*args)[0]


def _run(
    *args: Array, evaluate: Evaluator, kept: tuple[int, ...], loops: bool, cpu: bool = False
) -> list[Array]:
    def used(*args: Array) -> list[Array]:
        found = evaluate(*args)
        return [found[i] for i in kept]

    template = _template(*args)
    size, mesh = template.size, jax.typeof(template).sharding.mesh
    on_one_device = math.prod(mesh.shape[axis] for axis in mesh.auto_axes + mesh.explicit_axes) == 1
    tuned = cpu and on_one_device and isinstance(size, int)
    # Lowering may run outside the `enable_x64` block that traced the call.
    with jax.enable_x64(template.dtype == jnp.float64), fusing(None if loops else size):
        if loops:
            return in_blocks(used, len(kept), args, template) if tuned else whole(used, args)
        found = in_one_pass(used, args, template) if tuned else used(*args)
        return [broadcast_like(jnp.asarray(y), template) for y in found]


def _result_types(*args: Any, kept: tuple[int, ...], **_: Any) -> list[Any]:
    types: list[Any] = jax.make_jaxpr(_template)(*args).out_avals
    return types * len(kept)


def _batch(
    args: Sequence[Array], dims: Sequence[int | None], **params: Any
) -> tuple[Any, list[int]]:
    rank = max(x.ndim - (dim is not None) for x, dim in zip(args, dims, strict=True))
    aligned = [
        x if dim is None else jnp.expand_dims(x, range(1, rank + 2 - x.ndim))
        for x, dim in zip(batch_first(args, dims), dims, strict=True)
    ]
    return _scheduled_p.bind(*aligned, **params), [0] * len(params["kept"])


def _drop_unused(used: list[bool], *context: Any) -> tuple[list[bool], JaxprEqn | None]:
    """XLA cannot drop one result of a pass, such as the value under `jax.grad`."""
    call = context[-1]  # what comes before it depends on the version of JAX
    if not any(used):
        return [False] * len(call.invars), None
    kept, outvars = (tuple(compress(x, used)) for x in (call.params["kept"], call.outvars))
    smaller = call.replace(outvars=list(outvars), params=call.params | {"kept": kept})
    return [True] * len(call.invars), smaller


_scheduled_p = Primitive("jaxtape_scheduled")
_scheduled_p.multiple_results = True
_scheduled_p.def_impl(_run)
_scheduled_p.def_abstract_eval(_result_types)
mlir.register_lowering(_scheduled_p, mlir.lower_fun(_run, multiple_results=True))
mlir.register_lowering(
    _scheduled_p,
    mlir.lower_fun(functools.partial(_run, cpu=True), multiple_results=True),
    platform="cpu",
)
batching.primitive_batchers[_scheduled_p] = _batch
partial_eval.dce_rules[_scheduled_p] = _drop_unused
