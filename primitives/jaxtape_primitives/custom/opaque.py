"""Keep custom rules alive inside `scan` on JAX before 0.12.

Those versions strip a bare `custom_jvp` when they split a loop body for reverse mode, which
makes Hessians silently wrong. A primitive that hides the call survives the split.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from .kernel import replaced


def call_keeping_rules(function: Callable[..., Any], *args: Array) -> Any:
    if jax.__version_info__ >= (0, 12, 0):
        return function(*args)
    jaxpr, result = jax.make_jaxpr(function, return_shape=True)(*args)
    return jax.tree.unflatten(jax.tree.structure(result), _opaque_p.bind(*args, jaxpr=jaxpr))


def _evaluate(*args: Array, jaxpr: Any) -> Any:
    return jaxpr_as_fun(jaxpr)(*args)


def _pushforward(jaxpr: Any, args: Sequence[Array], moving: dict[int, Array]) -> Any:
    return jax.jvp(
        lambda *moved: _evaluate(*replaced(args, list(moving), moved), jaxpr=jaxpr),
        [args[i] for i in moving],
        list(moving.values()),
    )


def _jvp(args: Sequence[Array], tangents: Sequence[Any], *, jaxpr: Any) -> Any:
    moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)}
    return _pushforward(jaxpr, args, moving)


def _batch(
    args: Sequence[Array], dims: Sequence[int | None], *, jaxpr: Any
) -> tuple[Any, list[int]]:
    # JAX's own batching of a rule can put the batch on one axis of a value and on another of
    # its tangent, so the rule is batched here.
    def jvp(args: Sequence[Array], tangents: Sequence[Any]) -> Any:
        moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
        axes = list(dims), {i: dims[i] for i in moving}
        return jax.vmap(functools.partial(_pushforward, jaxpr), axes)(list(args), moving)

    batched = jax.custom_jvp(jax.vmap(lambda *xs: _evaluate(*xs, jaxpr=jaxpr), tuple(dims)))
    batched.defjvp(jvp, symbolic_zeros=True)
    results = call_keeping_rules(batched, *args)
    return results, [0] * len(results)


_opaque_p = Primitive("jaxtape_opaque")
_opaque_p.multiple_results = True
_opaque_p.def_impl(_evaluate)
_opaque_p.def_effectful_abstract_eval(lambda *_, jaxpr: (jaxpr.out_avals, jaxpr.effects))
mlir.register_lowering(_opaque_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_opaque_p] = _jvp
batching.primitive_batchers[_opaque_p] = _batch
