"""The callable objects that the builders return."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .arguments import as_array, as_floats, broadcast_shape, float_dtype, one_each, working_dtype
from .elementwise import VALUE, elementwise_operations
from .host import call_on_host
from .kernel import Kernel, Partials, Wrt, close
from .linear import vary_like
from .schedule import scheduled

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_NEEDS_HOST = (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError)


class Primitive:
    """A JAX function whose derivatives come from a kernel's own partials.

    It takes its name, docstring and argument names from the function that gives its value.
    """

    def __init__(self, source: Callable[..., Any], *, fused: bool, host: bool, arity: int | None):
        if not callable(source):
            raise TypeError(f"The value must be a function, but it is {source!r}.")
        self.__name__: str = getattr(source, "__name__", type(source).__name__)
        self.__doc__ = source.__doc__
        self.__module__ = getattr(source, "__module__", __name__)
        self.__qualname__: str = getattr(source, "__qualname__", self.__name__)
        self.__signature__ = _signature(source, fused, arity)
        self.host = host
        self.arity = arity
        self.constants: Wrt = ()  # the arguments that have no partial
        kinds = [p.kind for p in self.__signature__.parameters.values()]
        self._names = list(self.__signature__.parameters)[: sum(k in _POSITIONAL for k in kinds)]
        self._defaults = {
            name: p.default
            for name, p in self.__signature__.parameters.items()
            if p.default is not p.empty
        }

        def apply(*args: Any) -> Any:
            return self._apply(*args)

        apply.__name__ = self.__name__  # for jaxprs and profiles
        self._compiled = jax.jit(apply)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if keywords or len(args) != (self.arity or len(self._names)):
            args = self._bind(args, keywords)
        try:
            return self._compiled(*self._convert(args))
        except _NEEDS_HOST as error:
            error.add_note(f"If {self.__name__} is NumPy or SciPy code, build it with host=True.")
            raise

    def __repr__(self) -> str:
        return f"<jaxtape primitive {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> str:
        return self.__qualname__  # pickled by name and never copied, like a function

    def label(self, position: int) -> str:
        """How errors refer to an argument."""
        name = f" ({self._names[position]})" if position < len(self._names) else ""
        return f"argument {position}{name}"

    def _describe(self, position: int) -> str:
        return f"A{self.label(position)[1:]} of {self.__name__}"

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        rest, given = self._names[len(args) :], self._defaults | keywords
        if self.arity == len(args) + len(rest) and keywords.keys() <= {*rest} <= given.keys():
            return *args, *(given[name] for name in rest)  # several times faster than `bind`
        try:
            bound = self.__signature__.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.__name__}{self.__signature__}: {error}") from None
        if self.arity or bound.kwargs:
            bound.apply_defaults()
        if self.arity is not None and len(bound.args) != self.arity:
            raise TypeError(
                f"{self.__name__} takes {self.arity} arguments, but got {len(bound.args)}."
            )
        return bound.args

    def _convert(self, args: Sequence[Any]) -> Sequence[Any]:
        """Make the arguments acceptable to `jax.jit`."""
        raise NotImplementedError

    def _apply(self, *args: Any) -> Any:
        """Evaluate on traced arguments."""
        raise NotImplementedError


def _signature(source: Callable[..., Any], fused: bool, arity: int | None) -> inspect.Signature:
    """The source's positional parameters, less a fused kernel's `wrt`."""
    rest = inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)
    try:
        parameters = list(inspect.signature(source).parameters.values())
    except ValueError:  # many compiled functions have no signature
        parameters = [rest]
    named = [p.replace(annotation=p.empty) for p in parameters if p.kind in _POSITIONAL][fused:][
        :arity
    ]
    variadic = any(p.kind == rest.kind for p in parameters) and len(named) != arity
    if arity is not None and len(named) < arity and not variadic:
        raise TypeError(
            f"There are {arity} partials, one for each argument, but the value takes "
            f"{inspect.Signature(named)}."
        )
    return inspect.Signature([*named, *[rest] * variadic])


class OnFloats(Primitive):
    """A primitive whose arguments are arrays, which all become floats of one dtype."""

    def _convert(self, args: Sequence[Any]) -> Sequence[Any]:
        if all(isinstance(x, Array | float) for x in args):
            return args
        return as_floats(args, [self._describe(i) for i in range(len(args))])

    def _apply(self, *args: Array) -> Array:
        arrays = [as_array(x, self._describe(i)) for i, x in enumerate(args)]
        self._check(arrays)
        dtype = float_dtype(arrays)
        wide = [vary_like(jnp.asarray(x, working_dtype(dtype)), *arrays) for x in arrays]
        return self._evaluate(wide).astype(dtype)

    def _require_partials(self, wrt: Wrt) -> None:
        for i in set(wrt) & set(self.constants):
            raise TypeError(
                f"{self.__name__} has no partial for {self.label(i)}. Pass a constant there, or "
                "wrap it in jax.lax.stop_gradient."
            )

    def _check(self, args: Sequence[Any]) -> None:
        """Refuse shapes that do not fit together."""

    def _evaluate(self, args: Sequence[Array]) -> Array:
        raise NotImplementedError


class Elementwise(OnFloats):
    """A primitive whose arguments broadcast, and whose elements do not interact."""

    def _check(self, args: Sequence[Any]) -> None:
        self._shape(args)

    def _shape(self, args: Sequence[Any]) -> tuple[int, ...]:
        return broadcast_shape(self.__name__, [self.label(i) for i in range(len(args))], args)


class Pointwise(Elementwise):
    """One of our own kernels: it captures nothing, and its results need no checking."""

    def __init__(self, kernel: Kernel, *, loops: bool, constants: Wrt, point: int = -1):
        arity = len(inspect.signature(kernel).parameters) - 1
        super().__init__(kernel, fused=True, host=False, arity=arity)
        self.constants = constants
        # The point may be tiny, where its slope overflows and would spoil the others.
        parameters = tuple(i for i in range(arity) if i != point % arity)
        schedule = functools.partial(scheduled, loops=loops)

        def checked(wrt: Wrt, *args: Array) -> tuple[Any, Sequence[Any]]:
            self._require_partials(wrt)
            return kernel(wrt, *args)

        together = parameters if loops else ()  # looping over them would break up one pass
        self._operations = elementwise_operations(checked, schedule, together)

    def with_partials(self, wrt: Wrt, *args: Array) -> list[Array]:
        """For another kernel: the value and then those partials, at arrays of one dtype."""
        operands = [vary_like(x, *args) for x in args]
        return self._operations(((), *((i,) for i in wrt)))(*operands)

    def _evaluate(self, args: Sequence[Array]) -> Array:
        return self._operations(VALUE)(*args)[0]


class Direct(Elementwise):
    """An elementary operation. Its `rule` takes arrays of one dtype, and checks nothing."""

    def __init__(self, name: str, formula: Callable[..., Any], rule: Callable[..., Array]):
        formula.__name__ = formula.__qualname__ = name
        super().__init__(formula, fused=True, host=False, arity=formula.__code__.co_argcount - 1)
        self.rule = rule

    def _evaluate(self, args: Sequence[Array]) -> Array:
        return self.rule(*args)


class CustomElementwise(Elementwise):
    """A caller's elementwise kernel. `missing` lists the arguments that have no partial."""

    def __init__(
        self, source: Callable[..., Any], kernel: Kernel, missing: Wrt, **options: Any
    ) -> None:
        super().__init__(source, **options)
        self._kernel = kernel
        self.constants = missing

    def _evaluate(self, args: Sequence[Array]) -> Array:
        known = tuple(i for i in range(len(args)) if i not in self.constants)
        kernel, operands = close(self.__name__, self._run, args, known)
        return elementwise_operations(kernel)(VALUE)(*operands)[0]

    def _run(self, wrt: Wrt, *args: Array) -> Partials:
        self._require_partials(wrt)
        call = functools.partial(self._checked, wrt)
        if self.host:
            types = [jax.ShapeDtypeStruct(self._shape(args), args[0].dtype)] * (1 + len(wrt))
            arrays = jnp.broadcast_arrays(*args)
            value, *partials = call_on_host(self.__name__, call, types, arrays, elementwise=True)
        else:
            value, *partials = (
                vary_like(jnp.asarray(y, args[0].dtype), *args) for y in call(*args)
            )
        return value, partials

    def _checked(self, wrt: Wrt, *args: Any) -> list[Any]:
        """The value and partials, all of the value's shape."""
        name, xp = self.__name__, np if self.host else jnp
        value, partials = split_fused(name, self._kernel(wrt, *args))
        value = xp.asarray(as_array(value, f"The value of {name}"))
        if not _fits(self._shape(args), value.shape):
            raise ValueError(
                f"The value of {name} has shape {value.shape}, but its arguments broadcast to "
                f"{self._shape(args)}. Use atomic for a function that is not elementwise."
            )
        results = [value]
        labels = [self.label(i) for i in wrt]
        for label, partial in zip(labels, one_each(name, partials, labels), strict=True):
            what = f"The partial of {name} in {label}"
            partial = xp.asarray(as_array(partial, what))
            if not _fits(partial.shape, value.shape):
                raise ValueError(
                    f"{what} has shape {partial.shape}, but the value has {value.shape}."
                )
            results.append(
                partial if partial.shape == value.shape else partial + xp.zeros_like(value)
            )
        return results


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` broadcasts to `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


def split_fused(name: str, result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError(f"The fused kernel {name} must return a pair: (value, partials).")
    return result
