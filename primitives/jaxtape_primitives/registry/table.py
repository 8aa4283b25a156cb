"""The table from names to operations."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from .. import linalg, special, stats
from ..custom.arguments import as_array
from ..custom.arrays import Summed
from ..custom.primitive import Elementwise, Primitive
from ..custom.trees import ScalarAtomic
from . import elementary
from .operation import Kind, Operation

_TABLE: dict[str, Operation] = dict(elementary.OPERATIONS)
_ELEMENTARY = {operation.function: operation for operation in _TABLE.values()}


def register(
    name: str,
    op: Callable[..., Any],
    *,
    arity: int | None = None,
    kind: Kind | str | None = None,
    commutative: bool | None = None,
    expensive: bool | None = None,
) -> None:
    """Add a primitive or any JAX function under a name, or replace the one that has it.

    Nodes already recorded keep their operation. A fact left out is taken from the primitive.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f"The name must be a string that is not empty, but it is {name!r}.")
    if not callable(op):
        raise TypeError(f"The operation for {name!r} must be a function, but it is {op!r}.")
    given = {
        "arity": arity,
        "kind": kind and Kind(kind),
        "commutative": commutative,
        "expensive": expensive,
    }
    facts: dict[str, Any] = {fact: value for fact, value in given.items() if value is not None}
    _TABLE[name] = dataclasses.replace(describe(op), name=name, **facts)


def find(name: str) -> Callable[..., Any] | None:
    """The array function registered under a name, or None."""
    return _TABLE[name].function if name in _TABLE else None


def has(name: str) -> bool:
    """Whether an operation has this name."""
    return name in _TABLE


def names() -> list[str]:
    """Every registered name, in order."""
    return sorted(_TABLE)


def describe(op: str | Callable[..., Any]) -> Operation:
    """The facts about a registered name, a primitive or a JAX function."""
    if isinstance(op, Operation):
        return op
    if isinstance(op, str):
        if op not in _TABLE:
            raise ValueError(
                f"No operation is named {op!r}. Add it with jaxtape.registry.register."
            )
        return _TABLE[op]
    if not callable(op):
        raise TypeError(f"An operation is a registered name or a function, but this is {op!r}.")
    return _ELEMENTARY.get(op) or _describe_function(op)


@functools.lru_cache(maxsize=1024)  # the same Operation each time, so that its nodes batch
def _describe_function(function: Callable[..., Any]) -> Operation:
    name = getattr(function, "__name__", type(function).__name__)
    if not isinstance(function, Primitive):
        return Operation(name, function)
    kinds = {Elementwise: Kind.ELEMENTWISE, ScalarAtomic: Kind.REDUCTION, Summed: Kind.REDUCTION}
    kind = next((kind for cls, kind in kinds.items() if isinstance(function, cls)), Kind.GENERAL)
    optional = any(p.default is not p.empty for p in function.__signature__.parameters.values())
    return Operation(name, function, None if optional else function.arity, kind, host=function.host)


def _register_array_function(
    name: str, function: Callable[..., Any], arity: int, kind: Kind
) -> None:
    def checked(*args: Any) -> Any:
        _BUILT_IN[name].check_arity(len(args))
        return function(*(jnp.asarray(as_array(x, f"An operand of {name}")) for x in args))

    checked.__name__ = name
    _TABLE[name] = _BUILT_IN[name] = Operation(
        name, checked, arity, kind, expensive=kind == Kind.GENERAL
    )


_BUILT_IN: dict[str, Operation] = {}
_register_array_function("sum", jnp.sum, 1, Kind.REDUCTION)
_register_array_function("dot", jnp.dot, 2, Kind.REDUCTION)
_register_array_function("cumsum", jnp.cumsum, 1, Kind.CUMULATIVE)
_register_array_function("transpose", jnp.transpose, 1, Kind.SHAPE)
_register_array_function("float32", lambda x: x.astype(jnp.float32), 1, Kind.CAST)
_register_array_function("cholesky", jnp.linalg.cholesky, 1, Kind.GENERAL)
SUM, DOT = _BUILT_IN["sum"], _BUILT_IN["dot"]

for _module in (special, stats, linalg):
    for _name in _module.__all__:
        _found = getattr(_module, _name)
        _methods = {f"{_name}.{k}": f for k, f in getattr(_found, "methods", {}).items()}
        for _key, _function in (_methods or {_name: _found}).items():
            _TABLE[_key] = describe(_function)

# The tape's, NumPy's and SciPy's other spellings.
for _alias, _name in [
    ("negate", "negative"),
    ("pow", "power"),
    ("fabs", "absolute"),
    ("expit", "sigmoid"),
    ("psi", "digamma"),
]:
    _TABLE[_alias] = _TABLE[_name]
