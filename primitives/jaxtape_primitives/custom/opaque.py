"""Keep custom rules alive inside `scan` on JAX before 0.12.

Those versions strip a bare `custom_jvp` when they split a loop body for reverse mode, which
makes Hessians silently wrong. A primitive that hides the call survives the split.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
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


def _jvp(args: Sequence[Array], tangents: Sequence[Any], *, jaxpr: Any) -> Any:
    moving = [i for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)]
    return jax.jvp(
        lambda *moved: _evaluate(*replaced(args, moving, moved), jaxpr=jaxpr),
        [args[i] for i in moving],
        [tangents[i] for i in moving],
    )


def _batch(
    args: Sequence[Array], dims: Sequence[int | None], *, jaxpr: Any
) -> tuple[Any, list[int]]:
    results = call_keeping_rules(jax.vmap(jaxpr_as_fun(jaxpr), tuple(dims)), *args)
    return results, [0] * len(results)


_opaque_p = Primitive("jaxtape_opaque")
_opaque_p.multiple_results = True
_opaque_p.def_impl(_evaluate)
_opaque_p.def_effectful_abstract_eval(lambda *_, jaxpr: (jaxpr.out_avals, jaxpr.effects))
mlir.register_lowering(_opaque_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_opaque_p] = _jvp
batching.primitive_batchers[_opaque_p] = _batch
