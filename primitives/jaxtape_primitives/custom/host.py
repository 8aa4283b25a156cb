"""Call NumPy code from a JAX program."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .linear import vary_like


def call_on_host(
    name: str,
    function: Callable[..., Sequence[Any]],
    results: Sequence[jax.ShapeDtypeStruct],
    args: Sequence[Array],
    *,
    elementwise: bool,
) -> list[Array]:
    """`function(*args)` on NumPy arrays. An elementwise one takes a whole `vmap` batch at once."""
    dtypes = [x.dtype for x in args]

    # 64-bit numbers cross as pairs of words. Callbacks run on threads that do not see an
    # `enable_x64` block, and JAX would round them there.
    def pack(x: Any) -> Any:
        return lax.bitcast_convert_type(x, jnp.uint32) if x.dtype.itemsize == 8 else x

    def callback(*packed: Array) -> list[np.ndarray[Any, Any]]:
        arrays = [
            np.array(x, order="C").view(dtype)[..., 0] if dtype.itemsize == 8 else np.array(x)
            for x, dtype in zip(packed, dtypes, strict=True)
        ]
        found = [
            np.array(y, r.dtype, order="C") for y, r in zip(function(*arrays), results, strict=True)
        ]
        return [y[..., None].view(np.uint32) if y.itemsize == 8 else y for y in found]

    @jax.custom_jvp
    def call(*args: Array) -> list[Array]:
        packed = jax.pure_callback(
            callback,
            [jax.eval_shape(pack, r) for r in results],
            *map(pack, args),
            vmap_method="broadcast_all" if elementwise else "sequential",
        )
        return [
            vary_like(lax.bitcast_convert_type(y, r.dtype), *args)
            for y, r in zip(packed, results, strict=True)
        ]

    @call.defjvp
    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(
            f"This derivative of {name} would differentiate a host function. Host partials give "
            "first derivatives, and a host pullback gives them in reverse mode. For more, write "
            "the partials in JAX or as primitives of their own."
        )

    return call(*args)
