"""One `custom_vjp` rule per primitive, with forward mode derived from it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero

from .kernel import Wrt
from .linear import broadcast_like, scale
from .opaque import call_keeping_rules


def differentiable(
    evaluate: Callable[..., Any],
    forward: Callable[[Wrt, Sequence[Array]], tuple[Any, Any]],
    backward: Callable[[Wrt, Sequence[Array], Any, Any], Sequence[Array]],
) -> Callable[..., Any]:
    """`evaluate`, with the derivative that `forward` and `backward` define.

    `forward(wrt, args)` returns the result and residuals. `backward(wrt, args, residuals,
    cotangent)` is linear in the cotangent and returns one array for each position in `wrt`.

    `jax.jvp` raises on a bare `custom_vjp`. But a pullback is linear, and its transpose is the
    pushforward, so an outer `custom_jvp` gets forward mode from the same rule. It also learns
    from its symbolic zeros which arguments are active, so no other partial is traced.
    """
    outer = jax.custom_jvp(lambda *args: evaluate(*args))

    def jvp(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        wrt = tuple(i for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero))

        def rule_backward(saved: tuple[Sequence[Array], Any], cotangent: Any) -> tuple[Any, None]:
            return list(backward(wrt, *saved, cotangent)), None

        def rule_forward(_active: list[Array], args: Sequence[Array]) -> tuple[Any, Any]:
            result, residuals = forward(wrt, args)
            return result, (args, residuals)

        rule = jax.custom_vjp(lambda _active, args: operation(*args))
        rule.defvjp(rule_forward, rule_backward)
        result, pullback = jax.vjp(lambda active: rule(active, args), [args[i] for i in wrt])
        pushforward = jax.linear_transpose(lambda ct: pullback(ct)[0], result)
        return result, pushforward([tangents[i] for i in wrt])[0]

    @jax.jit
    def operation(*args: Array) -> Any:
        return call_keeping_rules(outer, *args)

    outer.defjvp(jvp, symbolic_zeros=True)
    return operation


def pull(partial: Array, cotangent: Array, arg: Array) -> Array:
    """`partial * cotangent`, summed over the axes along which `arg` was broadcast."""
    term = scale(broadcast_like(partial, cotangent), cotangent)
    total: Array = jax.linear_transpose(lambda x: broadcast_like(x, cotangent), arg)(term)[0]
    return total
