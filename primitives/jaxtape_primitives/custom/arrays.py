"""Our own primitives over whole arrays. They capture nothing, and check their own shapes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from jax import Array

from .atomic import pullback_operation, scalar_operation
from .kernel import Kernel, Partials, Wrt
from .linear import broadcast_like
from .primitive import OnFloats


class Summed(OnFloats):
    """One of our own scalar kernels of whole arrays, `(wrt, *args) -> (value, partials)`."""

    def __init__(self, kernel: Kernel, *, constants: Wrt):
        super().__init__(kernel, fused=True, host=False, arity=kernel.__code__.co_argcount - 1)
        self.constants = constants

        def checked(wrt: Wrt, *args: Array) -> Partials:
            self._require_partials(wrt)
            value, partials = kernel(wrt, *args)
            return value, [broadcast_like(p, args[i]) for i, p in zip(wrt, partials, strict=True)]

        self._operation = scalar_operation(checked)

    def _evaluate(self, args: Sequence[Array]) -> Array:
        return self._operation(*args)


class ArrayValued(OnFloats):
    """One of our own array-valued kernels, with `pullback(cotangent, result, *args)`."""

    def __init__(self, value: Callable[..., Array], pullback: Callable[..., Sequence[Array]]):
        super().__init__(value, fused=False, host=False, arity=value.__code__.co_argcount)

        def pull_back(wrt: Wrt, args: Any, results: Any, cotangents: Any) -> list[Array]:
            pulled = pullback(*cotangents, *results, *args)
            return [pulled[i] for i in wrt]

        self._operation = pullback_operation(lambda *args: [value(*args)], pull_back)

    def _evaluate(self, args: Sequence[Array]) -> Array:
        result: Array = self._operation(*args)[0]
        return result


class Composite(OnFloats):
    """A JAX function of our own that is made of primitives, and differentiated through them."""

    def __init__(self, function: Callable[..., Array]):
        arity = len(inspect.signature(function).parameters)
        super().__init__(function, fused=False, host=False, arity=arity)
        self._function = function

    def _evaluate(self, args: Sequence[Array]) -> Array:
        return self._function(*args)
