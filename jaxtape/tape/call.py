"""An operation on whole arrays, applied as one node with any number of outputs."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.dtypes import canonicalize_dtype

from jaxtape_primitives.custom import Primitive, atomic
from jaxtape_primitives.custom.kernel import hoist
from jaxtape_primitives.custom.primitive import Direct, Pointwise
from jaxtape_primitives.registry import Operation

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """One operand's place in a call."""

    shape: Shape
    active: bool = False  # whether it holds a handle
    dtype: str = ""  # set for an array of data that is kept whole


class Signature:
    """An operation with the shapes of its operands. Calls that share one can be batched.

    Its functions take `pieces`, one array for each operand that is made of the node's inputs,
    and `data`, one for each operand that is kept whole.
    """

    def __init__(self, operation: Operation, operands: tuple[Operand, ...]):
        self.operation = operation
        self.operands = operands
        self.pieces = [operand for operand in operands if not operand.dtype]
        self.active = [i for i, piece in enumerate(self.pieces) if piece.active]
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype or np.float64) for x in operands]
        with jax.enable_x64(True):
            self.results, self.structure = jax.tree.flatten(operation.result_types(*types))
        if any(jnp.issubdtype(result.dtype, jnp.complexfloating) for result in self.results):
            raise TypeError(
                f"{operation.name} gives a complex result, and a tape holds real numbers."
            )
        self.size = sum(result.size for result in self.results)
        self.inputs = sum(math.prod(piece.shape) for piece in self.pieces)
        self.flat_value = jax.jit(self._flat_value)
        self.flat_pullback = jax.jit(self._flat_pullback)
        self._guarded = atomic(self._leaves, pullback=self._pullback)
        self._traced: dict[np.dtype[Any], Callable[..., Any]] = {}
        if not isinstance(operation.function, Pointwise | Direct):
            self._trace_now()

    def _trace_now(self) -> None:
        """By the time of the sweep or replay, a variable that it reads may have moved on."""
        for dtype in np.dtype(np.float64), np.dtype(np.float32):
            with jax.enable_x64(dtype == np.float64):
                pieces = tuple(jnp.zeros(x.shape, dtype) for x in self.pieces)
                data = tuple(
                    jnp.zeros(x.shape, canonicalize_dtype(x.dtype))
                    for x in self.operands
                    if x.dtype
                )
                self._traced[dtype], _ = hoist(self._call, pieces, data)
                # A missing partial is an error only if a sweep comes to need it.
                with contextlib.suppress(TypeError, ValueError, NotImplementedError):
                    seeds = [jnp.zeros(y.shape, dtype) for y in self.results]
                    jax.eval_shape(self._pullback, seeds, None, pieces, data)

    def leaves(self, pieces: Sequence[Array], data: Sequence[Array]) -> list[Array]:
        """The results, in the dtype of the pieces. A zero cotangent wins, as on the tape."""
        plain = isinstance(self.operation.function, Primitive) or not self.active
        found: list[Array] = (self._leaves if plain else self._guarded)(tuple(pieces), tuple(data))
        return found

    def _leaves(self, pieces: Sequence[Array], data: Sequence[Array]) -> list[Array]:
        types = [jax.typeof(x) for x in pieces]
        if not (types and self._traced) or any(x.manual_axis_type.varying for x in types):
            return self._call(pieces, data)
        dtype = types[0].dtype
        with jax.enable_x64(dtype == np.float64):
            found: list[Array] = self._traced[dtype](
                [], pieces, [jnp.asarray(x.astype(canonicalize_dtype(x.dtype))) for x in data]
            )
        return found

    def _call(self, pieces: Sequence[Array], data: Sequence[Array]) -> list[Array]:
        sources = iter(pieces), iter(data)
        result = self.operation(*(next(sources[bool(x.dtype)]) for x in self.operands))
        return [
            jnp.asarray(y, pieces[0].dtype if pieces else float) for y in jax.tree.leaves(result)
        ]

    def _pullback(
        self, cotangents: Any, _: Any, pieces: Sequence[Array], data: Sequence[Array]
    ) -> Any:
        def of_active(moved: dict[int, Array]) -> list[Array]:
            return self._leaves([moved.get(i, x) for i, x in enumerate(pieces)], data)

        found = jax.vjp(of_active, {i: pieces[i] for i in self.active})[1](list(cotangents))[0]
        return tuple(found.get(i, jnp.zeros_like(x)) for i, x in enumerate(pieces)), jax.tree.map(
            jnp.zeros_like, data
        )

    def _flat_value(self, inputs: Array, data: Sequence[Array]) -> Array:
        return _joined(self._leaves(split(inputs, self.pieces), data), inputs.dtype)

    def _flat_pullback(self, inputs: Array, data: Sequence[Array], adjoints: Array) -> Array:
        pulled, _ = self._pullback(
            split(adjoints, self.results), None, split(inputs, self.pieces), data
        )
        return _joined(pulled, inputs.dtype)


def split(flat: Any, like: Sequence[Any]) -> list[Any]:
    """Cut the last axis of `flat` into arrays with the shapes of `like`."""
    ends = np.cumsum([0, *(math.prod(x.shape) for x in like)])
    return [
        flat[..., start:end].reshape(*flat.shape[:-1], *x.shape)
        if x.shape or flat.ndim > 1
        else flat[start]
        for x, start, end in zip(like, ends, ends[1:], strict=False)
    ]


def _joined(arrays: Sequence[Array], dtype: Any) -> Array:
    return jnp.concatenate([jnp.zeros(0, dtype), *(x.ravel() for x in arrays)])


signature = functools.lru_cache(maxsize=1024)(Signature)


@dataclass(frozen=True, eq=False)
class Call:
    """A signature, and the arrays of data that one node passes to it."""

    signature: Signature
    data: tuple[np.ndarray[Any, Any], ...]

    def value(self, inputs: Sequence[float]) -> list[float]:
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            values: list[float] = self.signature.flat_value(
                np.array(inputs, float), self.data
            ).tolist()
        return values

    def pull(self, inputs: Sequence[float], adjoints: Sequence[float]) -> list[float]:
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            arrays = np.array(inputs, float), self.data, np.array(adjoints, float)
            pulled: list[float] = self.signature.flat_pullback(*arrays).tolist()
        return pulled
