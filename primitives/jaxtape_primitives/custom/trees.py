"""Primitives over pytrees of whole arrays, as `atomic` builds them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import keystr

from .arguments import as_array, as_tree, float_dtype, is_float, one_each, working_dtype
from .atomic import pullback_operation, scalar_operation
from .host import call_on_host
from .kernel import Partials, Wrt, close, hoist, refuse_captured
from .linear import vary_like
from .primitive import Primitive, split_fused


class Layout:
    """How one call's arguments flatten into leaves, and their partials likewise."""

    def __init__(self, primitive: Primitive, args: Sequence[Any]):
        entries, self._structure = jax.tree.flatten_with_path(tuple(args))
        self._primitive = primitive
        self._paths = [path for path, _ in entries]
        self._shapes = [leaf.shape for _, leaf in entries]
        self.arity = len(args)
        self.size = len(entries)
        self.floats = tuple(i for i, (_, leaf) in enumerate(entries) if is_float(leaf))
        self.dtype = float_dtype([leaf for _, leaf in entries])

    def flatten(self, args: Sequence[Any]) -> list[Array]:
        """The leaves. Floats take one dtype, and integers stay as they are, to serve as indices."""
        leaves = jax.tree.leaves(args)
        return [self.widen(x, leaves) if is_float(x) else vary_like(x, *leaves) for x in leaves]

    def widen(self, x: Any, leaves: Sequence[Array]) -> Array:
        return vary_like(jnp.asarray(x, working_dtype(self.dtype)), *leaves)

    def unflatten(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        args: tuple[Any, ...] = jax.tree.unflatten(self._structure, leaves)
        return args

    def owners(self, wrt: Wrt) -> Wrt:
        """The arguments that hold these leaves."""
        return tuple(sorted({self._paths[i][0].idx for i in wrt}))

    def select(self, partials: Any, owners: Wrt, wrt: Wrt) -> list[Any]:
        """From one pytree of partials for each argument in `owners`, pick those of leaves `wrt`."""
        name, label = self._primitive.__name__, self._primitive.label
        trees = dict(zip(owners, one_each(name, partials, [label(i) for i in owners]), strict=True))
        found = []
        for i in wrt:
            owner, path = self._paths[i][0].idx, self._paths[i][1:]
            what = f"The partial of {name} in {label(owner)}{keystr(path)}"
            leaves = dict(jax.tree.leaves_with_path(as_tree(trees[owner], what)))
            # A list of numbers is one array, and a tuple of them may stand for its partial.
            if not path and isinstance(trees[owner], tuple):
                leaves = {path: as_array(trees[owner], what)}
            if path not in leaves:
                raise ValueError(f"{what} is missing. Each partial has its argument's structure.")
            if jnp.shape(leaves[path]) != self._shapes[i]:
                raise ValueError(
                    f"{what} has shape {jnp.shape(leaves[path])}, "
                    f"but the argument has {self._shapes[i]}."
                )
            found.append(leaves[path])
        return found

    def run(
        self,
        function: Callable[..., list[Any]],
        shapes: Callable[[], list[Any]],
        operands: Sequence[Array],
    ) -> list[Array]:
        """`function(*operands)` on the device or the host, which must be told the `shapes`."""
        if not self._primitive.host:
            return [self.widen(y, operands) for y in function(*operands)]
        types = [jax.ShapeDtypeStruct(shape, working_dtype(self.dtype)) for shape in shapes()]
        return call_on_host(self._primitive.__name__, function, types, operands, elementwise=False)


class Atomic(Primitive):
    """A primitive whose arguments are pytrees of arrays."""

    def _convert(self, args: Sequence[Any]) -> Sequence[Any]:
        return [as_tree(x, self._describe(i)) for i, x in enumerate(args)]


class ScalarAtomic(Atomic):
    """A scalar value, with a partial shaped like each argument."""

    def __init__(
        self, source: Callable[..., Any], partials: Callable[..., Any] | None, *, host: bool
    ):
        super().__init__(source, fused=partials is None, host=host, arity=None)
        self._source = source
        self._partials = partials

    def _apply(self, *args: Any) -> Array:
        layout = Layout(self, args)

        def kernel(wrt: Wrt, *leaves: Array) -> Partials:
            call = functools.partial(self._checked, layout, wrt)
            value, *partials = layout.run(
                call, lambda: [(), *(leaves[i].shape for i in wrt)], leaves
            )
            return value, partials

        closed, operands = close(self.__name__, kernel, layout.flatten(args), layout.floats)
        return scalar_operation(closed)(*operands).astype(layout.dtype)

    def _checked(self, layout: Layout, wrt: Wrt, *leaves: Any) -> list[Any]:
        args = layout.unflatten(leaves)
        if self._partials is None:
            owners = layout.owners(wrt)
            value, partials = split_fused(self.__name__, self._source(owners, *args))
        else:
            owners = tuple(range(layout.arity))
            value, partials = self._source(*args), self._partials(*args) if wrt else None
        if [jnp.shape(y) for y in jax.tree.leaves(value)] != [()]:
            raise ValueError(
                f"The value of {self.__name__} must be a scalar, but it has shape "
                f"{jax.tree.map(jnp.shape, value)}. For array or several outputs, give a pullback."
            )
        value = as_array(value, f"The value of {self.__name__}")
        return [value, *(layout.select(partials, owners, wrt) if wrt else [])]


class PullbackAtomic(Atomic):
    """Any pytree of arrays as the value, with the caller's pullback."""

    def __init__(
        self,
        source: Callable[..., Any],
        pullback: Callable[..., Any],
        result_like: Callable[..., Any] | None,
        *,
        host: bool,
    ):
        super().__init__(source, fused=False, host=host, arity=None)
        self._source = source
        self._pullback = pullback
        self._result_like = result_like or source

    def _apply(self, *args: Any) -> Any:
        layout = Layout(self, args)
        leaves, size = layout.flatten(args), layout.size
        types, structure = jax.tree.flatten(
            jax.eval_shape(self._result_like, *layout.unflatten(leaves))
        )
        count = len(types)

        def value(*leaves: Any) -> list[Any]:
            return jax.tree.leaves(self._source(*layout.unflatten(leaves)))

        def evaluate(*leaves: Array) -> list[Array]:
            return layout.run(value, lambda: [t.shape for t in types], leaves)

        def pull_back(wrt: Wrt, *operands: Array) -> list[Array]:
            def checked(*operands: Any) -> list[Any]:
                result, cotangent = operands[size : size + count], operands[size + count :]
                trees = (jax.tree.unflatten(structure, part) for part in (cotangent, result))
                partials = self._pullback(*trees, *layout.unflatten(operands[:size]))
                return layout.select(partials, tuple(range(layout.arity)), wrt)

            return layout.run(checked, lambda: [operands[i].shape for i in wrt], operands)

        closed_value, captured = hoist(evaluate, *leaves)
        split = size + len(captured)
        if captured:
            example = closed_value(captured, *leaves)
            everything = functools.partial(pull_back, layout.floats)
            closed_pullback, captured_too = hoist(everything, *leaves, *example, *example)
            captured = [*captured, *captured_too]
        floats, is_closed = layout.floats, bool(captured)

        def pullback(
            wrt: Wrt,
            operands: Sequence[Array],
            results: Sequence[Array],
            cotangents: Sequence[Array],
        ) -> list[Array]:
            refuse_captured(self.__name__, wrt, size)
            if not is_closed:
                return pull_back(wrt, *operands, *results, *cotangents)
            found = closed_pullback(operands[split:], *operands[:size], *results, *cotangents)
            return [found[floats.index(i)] for i in wrt]

        operation = pullback_operation(
            lambda *xs: closed_value(xs[size:split], *xs[:size]), pullback
        )
        results = operation(*leaves, *captured)
        return jax.tree.unflatten(structure, [y.astype(layout.dtype) for y in results])
