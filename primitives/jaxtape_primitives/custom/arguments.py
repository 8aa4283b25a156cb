"""Turn what people pass into arrays, and check what their kernels return."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike


def is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(jnp.result_type(x), jnp.floating))


def as_array(x: Any, label: str) -> Any:
    """x as a real array or Python number. `label` names it in errors."""
    if isinstance(x, list | tuple) and any(isinstance(v, Array) for v in jax.tree.leaves(x)):
        x = jnp.asarray(x)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{label} is a masked array. Fill it first, as in x.filled(numpy.nan).")
    if not isinstance(x, Array | int | float):
        try:
            x = np.asarray(x)
        except ValueError as error:
            raise ValueError(f"{label} is not a rectangular array: {error}") from None
        if x.dtype == object and all(isinstance(v, Number) for v in x.flat):
            x = x.astype(float)  # fractions, decimals and integers past 64 bits
        if not x.dtype.isnative:
            x = x.astype(x.dtype.newbyteorder())
    if isinstance(x, int | float):
        return x
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        raise TypeError(f"{label} is complex, and only real input is supported. Pass x.real.")
    if not any(jnp.issubdtype(x.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise TypeError(f"{label} must hold real numbers, but its dtype is {x.dtype}.")
    return x


def as_floats(args: Sequence[Any], labels: Sequence[str]) -> list[Any]:
    """Arrays that `jax.jit` accepts. It would wrap integers that overflow its own."""
    arrays = [as_array(x, label) for x, label in zip(args, labels, strict=True)]
    return [
        float(x)
        if isinstance(x, int)
        else x.astype(float_dtype(arrays))
        if isinstance(x, np.ndarray) and x.dtype.kind in "iu"
        else x
        for x in arrays
    ]


def _list_shape(node: Any) -> tuple[int, ...] | None:
    if not isinstance(node, list):
        return () if isinstance(node, Number) or getattr(node, "ndim", None) == 0 else None
    inner, *others = {_list_shape(item) for item in node} or {()}
    return None if others or inner is None else (len(node), *inner)


def is_number_list(node: Any) -> bool:
    """Whether it is a number or a rectangular list of them, which counts as one array."""
    return _list_shape(node) is not None


def as_tree(x: Any, label: str) -> Any:
    """x as a pytree of arrays."""
    return jax.tree.map(lambda v: as_array(v, label), x, is_leaf=is_number_list)


def float_dtype(args: Sequence[Any]) -> np.dtype[Any]:
    """The dtype of the result: JAX's promotion of the floating arguments, or its default."""
    return jnp.result_type(float, *filter(is_float, args))


def working_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Half precision is widened inside."""
    return jnp.dtype(dtype if jnp.dtype(dtype).itemsize >= 4 else jnp.float32)


def broadcast_shape(name: str, labels: Sequence[str], args: Sequence[Any]) -> tuple[int, ...]:
    try:
        return tuple(jnp.broadcast_shapes(*map(jnp.shape, args)))
    except (TypeError, ValueError):
        shapes = ", ".join(
            f"{label} has shape {jnp.shape(x)}" for label, x in zip(labels, args, strict=True)
        )
        raise ValueError(f"The arguments of {name} do not broadcast: {shapes}.") from None


def one_each(name: str, partials: Any, labels: Sequence[str]) -> Sequence[Any]:
    """Check that a kernel returned one partial for each label. A lone one needs no tuple."""
    wrapped = isinstance(partials, tuple) or (isinstance(partials, list) and len(partials) == 1)
    if len(labels) == 1 and not wrapped:
        return [partials]
    if not isinstance(partials, tuple | list) or len(partials) != len(labels):
        got = (
            len(partials)
            if isinstance(partials, tuple | list)
            else f"one {type(partials).__name__}"
        )
        raise ValueError(
            f"{name} needs a tuple of {len(labels)} partials, one each for {', '.join(labels)}, "
            f"but got {got}."
        )
    return partials
