"""What every family has: named parameters, draws, and a form with the parameters fixed."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from ..custom import Primitive
from ..custom.arguments import as_floats, float_dtype, working_dtype
from . import draws


class Family:
    def __init__(self, name: str, parameters: inspect.Signature):
        self.name, self.__signature__ = name, parameters
        self.methods: dict[str, Primitive] = {}
        self._compiled_draws = jax.jit(self._widened_draws, static_argnums=1)

    def __repr__(self) -> str:
        return f"<jaxtape distribution {self.name}{self.__signature__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{__package__}:{self.name}",)

    def __call__(self, *args: Any, **keywords: Any) -> "Frozen":
        """The distribution with its parameters fixed."""
        return Frozen(self, self.bind(args, keywords))

    def bind(self, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """Every parameter by name, with the defaults filled in."""
        try:
            bound = self.__signature__.bind(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.name}{self.__signature__}: {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def rvs(self, key: Array, *args: Any, size: draws.Shape = None, **keywords: Any) -> Array:
        """Random draws: `rvs(key, *parameters, shape=None)`.

        `shape`, or SciPy's `size`, counts the draws, and the parameters broadcast to it.
        Continuous draws are differentiable in every parameter. Counts come as floats, so that
        an invalid parameter can give NaN.
        """
        names = self.__signature__.parameters
        shape = None if "shape" in names else keywords.pop("shape", None)
        if shape is None and len(args) == len(names) + 1:
            args, shape = args[:-1], args[-1]
        draws.require_key(f"{self.name}.rvs", key)
        return self._rvs(key, self.bind(args, keywords), shape, size)

    def _rvs(
        self, key: Array, given: dict[str, Any], shape: draws.Shape, size: draws.Shape
    ) -> Array:
        parameters = as_floats(list(given.values()), [f"{k} of {self.name}.rvs" for k in given])
        found: Array = self._compiled_draws(key, draws.wanted_shape(shape, size), *parameters)
        return found

    def _widened_draws(self, key: Array, wanted: draws.Wanted, *parameters: Array) -> Array:
        dtype = float_dtype(parameters)
        wide = [x.astype(working_dtype(dtype)) for x in parameters]
        return self._draws(key, wanted, *wide).astype(dtype)

    def _draws(self, key: Array, wanted: draws.Wanted, *parameters: Array) -> Array:
        raise NotImplementedError


class Frozen:
    """A distribution with fixed parameters, which its methods no longer take."""

    def __init__(self, family: Family, parameters: dict[str, Any]):
        self.family, self.parameters = family, parameters

    def __getattr__(self, method: str) -> Callable[..., Array]:
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(getattr(self.family, method), **self.parameters)
