"""A user's log density as a function of one unconstrained vector."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import keystr

from jaxtape_primitives.custom.arguments import as_array, as_tree, is_float, is_number_list

from .bounds import constrain, unconstrain
from .metric import Floats


class SamplingWarning(UserWarning):
    """The draws may not represent the distribution."""


@dataclass(frozen=True)
class Constant:
    """Something that is compiled in. It is compared by identity if it has no hash."""

    key: Any
    value: Any = field(compare=False)

    @classmethod
    def of(cls, value: Any) -> "Constant":
        try:
            hash(value)
        except TypeError:
            return cls(id(value), value)
        return cls((type(value), value), value)


jax.tree_util.register_static(Constant)


def as_data(args: Any, dtype: Any) -> Any:
    """Arrays and floats are traced. Ints, strings and the like are compiled in."""

    def convert(x: Any) -> Any:
        if not (isinstance(x, float | list) or hasattr(x, "__array__")):
            return Constant.of(x)
        x = as_array(x, "An argument of the log density")
        return jnp.asarray(x, dtype if is_float(x) else None)

    return jax.tree.map(convert, args, is_leaf=is_number_list)


def from_data(data: Any) -> Any:
    def is_constant(x: Any) -> bool:
        return isinstance(x, Constant)

    return jax.tree.map(lambda x: x.value if is_constant(x) else x, data, is_leaf=is_constant)


@dataclass(frozen=True)
class Target:
    """Equal targets share a compiled program."""

    function: Constant
    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    bounds: bytes  # the lower and then the upper bounds of the flat vector
    single: bool = False  # whether the function traces only in float32

    def split(self, flat: Any) -> list[Any]:
        """The leaves, from the last axis."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        pieces = zip(self.shapes, ends, ends[1:], strict=False)
        return [flat[..., a:b].reshape((*flat.shape[:-1], *shape)) for shape, a, b in pieces]

    def unflatten(self, flat: Any) -> Any:
        return jax.tree.unflatten(self.structure, self.split(flat))

    def _constrain(self, u: Array) -> list[tuple[Array, Array]]:
        low, high = np.frombuffer(self.bounds).reshape(2, -1).astype(u.dtype)
        return list(map(constrain, *map(self.split, (u, low, high))))

    def constrained(self, u: Array) -> Array:
        return jnp.concatenate([x.ravel() for x, _ in self._constrain(u)])

    def log_density(self, u: Array, data: Any) -> Array:
        leaves, log_slopes = zip(*self._constrain(u), strict=True)
        args = jax.tree.unflatten(self.structure, leaves), *from_data(data)
        if self.single:
            args = jax.tree.map(
                lambda x: x.astype("float32") if isinstance(x, Array) and is_float(x) else x, args
            )
        with jax.enable_x64(u.dtype == jnp.float64 and not self.single):
            value = self.function.value(*args)
        if not isinstance(value, Array | float | int | np.number) or jnp.ndim(value):
            raise ValueError(
                "The log density must return one real number, but it gave "
                f"{jax.tree.map(jnp.shape, value)} as its shape. Sum it over the observations."
            )
        return sum(
            (s.sum() for s in log_slopes), jnp.asarray(as_array(value, "The log density"), u.dtype)
        )


def make_target(
    function: Callable[..., Any], initial: Any, lower: Any, upper: Any
) -> tuple[Target, Floats]:
    """The target, and the initial point in its coordinates."""
    if not callable(function):
        raise TypeError(f"logdensity must be a function, but it is {function!r}.")
    initial = as_tree(initial, "initial")
    leaves, structure = jax.tree.flatten(initial)
    start = _flat(leaves)
    if not start.size:
        raise ValueError("initial has no parameters.")
    low, high = _bounds("lower", lower, initial, -np.inf), _bounds("upper", upper, initial, np.inf)
    shapes = tuple(map(np.shape, leaves))
    target = Target(Constant.of(function), structure, shapes, np.stack([low, high]).tobytes())
    for wrong, problem in [
        (~np.isfinite(start), "initial is not finite"),
        (~(low < high), "lower is not below upper"),
        ((start < low) | (start > high), "initial is outside its bounds"),
    ]:
        if wrong.any():
            raise ValueError(f"{problem} for {names_of(initial)[wrong.argmax()]}.")
    with np.errstate(divide="ignore"):
        u = unconstrain(start, low, high, np)
    return target, np.where(np.isfinite(u), u, 0)  # a start on a bound moves inside


def names_of(tree: Any, skip: int = 0) -> list[str]:
    """A name for each element of each leaf, less its first `skip` axes."""
    return [
        f"{name}[{', '.join(map(str, index))}]" if index else name
        for name, leaf in named_leaves(tree).items()
        for index in np.ndindex(np.shape(leaf)[skip:])
    ]


def named_leaves(tree: Any) -> dict[str, Any]:
    def name(path: Any) -> str:
        text = keystr(path, simple=True, separator=".")
        return text if text and not text[0].isdigit() else f"x.{text}".rstrip(".")

    return {name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _flat(leaves: Sequence[Any]) -> Floats:
    return np.concatenate([np.zeros(0), *(np.asarray(x, float).ravel() for x in leaves)])


def _bounds(label: str, bound: Any, like: Any, default: float) -> Floats:
    """A number stands for a whole subtree, and None or a missing key for no bound."""
    if bound is None:
        bound = default
    if isinstance(like, dict) and isinstance(bound, dict):
        if unknown := bound.keys() - like.keys():
            raise ValueError(f"{label} names {sorted(unknown)}, but initial has {sorted(like)}.")
        bound = type(like)((key, bound.get(key)) for key in like)
    children, structure = jax.tree.flatten(like, lambda node: node is not like)
    if jax.tree_util.treedef_is_leaf(structure) and children:
        values = np.array(bound, object)
        values = as_array(np.where(values == np.array(None), default, values), label)
        try:
            return _flat([np.broadcast_to(values, np.shape(like))])
        except ValueError:
            raise ValueError(
                f"{label} has shape {np.shape(values)}, but its parameter has {np.shape(like)}."
            ) from None
    parts = (
        [bound] * len(children)
        if np.isscalar(bound)
        else jax.tree.flatten(bound, lambda node: node is not bound)[0]
    )
    if len(parts) != len(children):
        raise ValueError(f"{label} must be a number, or have the structure of initial.")
    return _flat(
        [_bounds(label, part, child, default) for part, child in zip(parts, children, strict=True)]
    )
