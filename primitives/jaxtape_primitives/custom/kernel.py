"""The one form that every kernel takes inside, and closure conversion for it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.core import Tracer, eval_jaxpr

Wrt = tuple[int, ...]  # the positions of the arguments being differentiated, ascending
Partials = tuple[Array, Sequence[Array]]  # a value, and one partial for each position in a Wrt
Kernel = Callable[..., tuple[Any, Sequence[Any]]]  # (wrt, *arrays) -> (value, partials)


def replaced(items: Sequence[Any], positions: Sequence[int], new: Sequence[Any]) -> list[Any]:
    """A copy of `items` with `new` at `positions`."""
    changes = dict(zip(positions, new, strict=True))
    return [changes.get(i, item) for i, item in enumerate(items)]


def hoist(function: Callable[..., Any], *args: Any) -> tuple[Callable[..., Any], list[Array]]:
    """Return `closed` and `captured`, with `closed(captured, *args) == function(*args)`.

    `captured` holds the tracers that `function` closes over. Derivative rules run after the
    transformation that owns those tracers has ended, so they must travel as operands.
    """
    traced, result = jax.make_jaxpr(function, return_shape=True)(*args)
    jaxpr = traced.jaxpr
    positions = [i for i, const in enumerate(traced.consts) if isinstance(const, Tracer)]
    constants = replaced(traced.consts, positions, [None] * len(positions))

    def closed(captured: Sequence[Array], *args: Any) -> Any:
        leaves = eval_jaxpr(jaxpr, replaced(constants, positions, captured), *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(result), leaves)

    return closed, [traced.consts[i] for i in positions]


def refuse_captured(name: str, wrt: Wrt, arity: int) -> None:
    """Raise if `wrt` reaches past the arguments, into the values captured by closure."""
    if wrt and wrt[-1] >= arity:
        raise TypeError(
            f"{name} closes over a value that is being differentiated, and has no partial for "
            "it. Pass that value as an argument, or wrap it in jax.lax.stop_gradient."
        )


def close(
    name: str, kernel: Kernel, args: Sequence[Array], known: Wrt
) -> tuple[Kernel, list[Array]]:
    """A kernel that captures no tracers, and its operands: `args`, then what was captured.

    `known` lists the arguments that have partials. They are traced ahead of need only when
    the value captures a tracer.
    """
    value, captured = hoist(lambda *xs: kernel((), *xs), *args)
    if not captured:
        return kernel, list(args)
    everything, captured_too = hoist(lambda *xs: kernel(known, *xs), *args)
    arity, split = len(args), len(args) + len(captured)

    def closed(wrt: Wrt, *operands: Array) -> tuple[Any, Sequence[Any]]:
        refuse_captured(name, wrt, arity)
        if not wrt:
            return value(operands[arity:split], *operands[:arity])[0], []
        if not set(wrt) <= set(known):
            return kernel(wrt, *operands[:arity])  # raises, naming the argument
        result, partials = everything(operands[split:], *operands[:arity])
        return result, [partials[known.index(i)] for i in wrt]

    return closed, [*args, *captured, *captured_too]
