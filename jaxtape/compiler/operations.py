"""Operations that only the compiler's graphs contain."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.dtypes import canonicalize_dtype

from jaxtape_primitives.custom.primitive import Direct
from jaxtape_primitives.registry import Kind, Operation
from jaxtape_primitives.registry.elementary import declare

from ..tape.graph import structural

# A number computed from `tape.value` has no slope on the tape. But the gradient depends on it,
# so second derivatives must see through it.
DETACH = declare("detach", lambda m, x: (x, None), cheap=True, first_order_only=True)
# Adds nothing to a custom node's value, and carries the given partial to one parent.
SLOPE = declare(
    "slope",
    lambda m, parent, partial: (
        m.copysign(m.where(parent == partial, 0.0, 0.0), -1.0),
        partial,
        None,
    ),
    cheap=True,
    first_order_only=True,
)
LINEAR = structural("linear", Kind.REDUCTION)  # detail: a finite coefficient for each input
LOOP = structural("loop", Kind.CUMULATIVE)  # detail: a Loop; OUTPUT nodes hold its results


def embed(numbers: Any, dtype: Any) -> Array:
    """Data as a constant of the program. Floats take `dtype` first, so that no double is left."""
    numbers = np.asarray(numbers)
    with np.errstate(over="ignore"):
        return jnp.asarray(
            numbers.astype(
                dtype if numbers.dtype.kind == "f" else canonicalize_dtype(numbers.dtype)
            )
        )


def evaluate(operation: Operation, *args: Array) -> Any:
    """An elementwise operation on arrays that already have one dtype."""
    function = operation.function
    return function.rule(*args) if isinstance(function, Direct) else function(*args)
