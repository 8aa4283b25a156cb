"""The public ways to build a primitive from a value and its partials."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from .arrays import Summed
from .kernel import Kernel, Wrt
from .primitive import CustomElementwise, Pointwise, Primitive
from .trees import PullbackAtomic, ScalarAtomic

Function = Callable[..., Any]
Decorator = Callable[[Function], Primitive]


@overload
def custom_unary(
    value: Function, partial: Function | None = ..., *, fused: bool = ..., host: bool = ...
) -> Primitive: ...
@overload
def custom_unary(
    *, partial: Function | None = ..., fused: bool = ..., host: bool = ...
) -> Decorator: ...
def custom_unary(
    value: Function | None = None,
    partial: Function | None = None,
    *,
    fused: bool = False,
    host: bool = False,
) -> Primitive | Decorator:
    """An elementwise JAX function `value(x)` whose derivative is `partial(x)`.

    See `custom_elementwise` for `fused`, `host` and use as a decorator.
    """
    return _elementwise(value, [partial], 1, fused, host)


@overload
def custom_binary(
    value: Function,
    left_partial: Function | None = ...,
    right_partial: Function | None = ...,
    *,
    fused: bool = ...,
    host: bool = ...,
) -> Primitive: ...
@overload
def custom_binary(
    *,
    left_partial: Function | None = ...,
    right_partial: Function | None = ...,
    fused: bool = ...,
    host: bool = ...,
) -> Decorator: ...
def custom_binary(
    value: Function | None = None,
    left_partial: Function | None = None,
    right_partial: Function | None = None,
    *,
    fused: bool = False,
    host: bool = False,
) -> Primitive | Decorator:
    """A broadcasting JAX function `value(a, b)` with the given partials in `a` and in `b`.

    Each partial takes `(a, b)`. See `custom_elementwise` for the other options.
    """
    return _elementwise(value, [left_partial, right_partial], 2, fused, host)


@overload
def custom_elementwise(
    value: Function,
    partials: Sequence[Function | None] = ...,
    *,
    fused: bool = ...,
    host: bool = ...,
) -> Primitive: ...
@overload
def custom_elementwise(
    *, partials: Sequence[Function | None] = ..., fused: bool = ..., host: bool = ...
) -> Decorator: ...
def custom_elementwise(
    value: Function | None = None,
    partials: Sequence[Function | None] = (),
    *,
    fused: bool = False,
    host: bool = False,
) -> Primitive | Decorator:
    """A broadcasting JAX function of any number of arguments, with the given partials.

    Args:
        value: `value(*args)`. Leave it out to get a decorator.
        partials: one function of `*args` for each argument. Differentiating an argument
            whose entry is `None` raises.
        fused: the function is `value(wrt, *args) -> (value, partials)`, and returns one partial
            for each argument position in the tuple `wrt`, so that they can share work.
        host: the functions take and return NumPy arrays, and run through `jax.pure_callback`.
    """
    if callable(partials):
        raise TypeError("partials must be a list of functions, one for each argument.")
    return _elementwise(value, partials, len(partials) or None, fused, host)


def _elementwise(
    value: Function | None,
    partials: Sequence[Function | None],
    arity: int | None,
    fused: bool,
    host: bool,
) -> Primitive | Decorator:
    functions = {i: partial for i, partial in enumerate(partials) if partial is not None}
    if fused == bool(functions):
        raise TypeError("Give either the partials or fused=True.")
    for i, partial in functions.items():
        _require_function(partial, f"The partial for argument {i}")

    def build(value: Function) -> Primitive:
        def separate(wrt: Wrt, *args: Any) -> tuple[Any, Sequence[Any]]:
            return value(*args), tuple(functions[i](*args) for i in wrt)

        missing = () if fused else tuple(i for i in range(len(partials)) if i not in functions)
        kernel = value if fused else separate
        return CustomElementwise(value, kernel, missing, fused=fused, host=host, arity=arity)

    return build if value is None else build(value)


@overload
def atomic(
    value: Function,
    partials: Function | None = ...,
    *,
    pullback: Function | None = ...,
    fused: bool = ...,
    host: bool = ...,
    result_like: Function | None = ...,
) -> Primitive: ...
@overload
def atomic(
    *,
    partials: Function | None = ...,
    pullback: Function | None = ...,
    fused: bool = ...,
    host: bool = ...,
    result_like: Function | None = ...,
) -> Decorator: ...
def atomic(
    value: Function | None = None,
    partials: Function | None = None,
    *,
    pullback: Function | None = None,
    fused: bool = False,
    host: bool = False,
    result_like: Function | None = None,
) -> Primitive | Decorator:
    """A JAX function of whole arrays or pytrees, differentiated as one node.

    Args:
        value: `value(*args)`, a scalar unless there is a pullback. Leave it out to get a
            decorator.
        partials: `partials(*args)` returns one partial for each argument, shaped like it.
        pullback: for array or several outputs, `pullback(cotangent, result, *args)` returns
            one cotangent for each argument.
        fused: the function is `value(wrt, *args) -> (value, partials)`, and returns one partial
            for each argument position in the tuple `wrt`, so that they can share work.
        host: the functions take and return NumPy arrays, and run through `jax.pure_callback`.
        result_like: with a host pullback, a JAX function of `*args` whose result has the
            value's shapes. It is never run.
    """
    if (partials is not None) + (pullback is not None) + fused != 1:
        raise TypeError("Give exactly one of partials, pullback and fused=True.")
    if (result_like is not None) != (host and pullback is not None):
        raise TypeError("A host pullback needs result_like, and nothing else takes it.")
    if not fused:
        _require_function(pullback or partials, "pullback" if partials is None else "partials")

    def build(value: Function) -> Primitive:
        if pullback is None:
            return ScalarAtomic(value, partials, host=host)
        return PullbackAtomic(value, pullback, result_like, host=host)

    return build if value is None else build(value)


def pointwise(*, loops: bool = False, constants: Wrt = ()) -> Callable[[Kernel], Pointwise]:
    """Decorate one of our own fused kernels. `loops` says that it loops or branches."""
    return functools.partial(Pointwise, loops=loops, constants=constants)


def summed(*, constants: Wrt = ()) -> Callable[[Kernel], Summed]:
    """Decorate one of our own fused kernels that takes whole arrays and gives a scalar."""
    return functools.partial(Summed, constants=constants)


def _require_function(candidate: Any, label: str) -> None:
    if not callable(candidate):
        raise TypeError(f"{label} must be a function of the arguments, but it is {candidate!r}.")
