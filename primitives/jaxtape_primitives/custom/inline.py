"""Rules for elementary operations, which a replayed tape uses by the hundred.

These are written straight into the caller's program, so that XLA and `scan` see through them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from .linear import broadcast_like, scale
from .opaque import call_keeping_rules

Formula = Callable[..., Sequence[Any]]  # (*args) -> (value, *partials); None is no partial


def inline(
    formula: Formula, *, value: Callable[..., Array] | None = None, first_order_only: bool = False
) -> Callable[..., Array]:
    """A broadcasting function of arrays of one dtype, in which a zero cotangent wins.

    `value` lets the formula call the function that it defines.

    With `first_order_only`, the partials serve the innermost derivative, and outer ones
    differentiate the value as written. A Hessian is then the Jacobian of the gradient even
    where the partials are not those of the value.
    """
    outer = jax.custom_jvp(lambda *args: value(*args) if value else formula(*args)[0])

    def jvp(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        value, *partials = formula(*args)
        if not first_order_only:
            value = operation(*args)
        terms = []
        for partial, tangent in zip(partials, tangents, strict=True):
            if partial is None or isinstance(tangent, SymbolicZero):
                continue
            tangent = broadcast_like(tangent, value)
            if isinstance(partial, float):
                terms.append(partial * tangent)
            else:
                terms.append(scale(broadcast_like(partial.astype(value.dtype), value), tangent))
        return value, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(value)

    def operation(*args: Array) -> Any:
        return call_keeping_rules(outer, *args)

    outer.defjvp(jvp, symbolic_zeros=True)
    return operation
