"""Compare a function's partials with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import keystr
from numpy.typing import NDArray

from .arguments import as_array, as_tree, is_float
from .kernel import replaced
from .primitive import Elementwise, Primitive

Floats = NDArray[np.float64]

_STEPS = 2.0 ** -np.arange(3, 32)
_MOST_ELEMENTS = 10_000  # of one argument, where each needs its own differences


def check_partials(
    f: Callable[..., Any],
    *args: Any,
    argnums: int | Sequence[int] | None = None,
    rtol: float = 1e-6,
) -> None:
    """Raise `AssertionError`, naming the argument, if a partial of f at `args` is wrong.

    Reverse-mode partials are compared with extrapolated central differences, in float64, at
    the step that suits each element. `argnums` picks the arguments, by default all that are
    real. `ValueError` means that the differences could not settle the question.
    """
    elementwise = isinstance(f, Elementwise)
    label = f.label if isinstance(f, Primitive) else "argument {}".format
    convert = as_array if elementwise else as_tree
    with jax.enable_x64(True):
        trees = [convert(x, f"The value of {label(i)}") for i, x in enumerate(args)]
        entries, structure = jax.tree.flatten_with_path(trees)
        if argnums is None:
            # Integers index arrays in an atomic function, unless it has nothing else.
            some_float = not elementwise and any(is_float(x) for _, x in entries)
            skipped = f.constants if isinstance(f, Primitive) else ()
            chosen = [
                path[0].idx not in skipped and (is_float(x) or not some_float)
                for path, x in entries
            ]
        else:
            wanted = np.arange(len(args))[np.atleast_1d(argnums)]
            some_float = any(is_float(x) for path, x in entries if path[0].idx in wanted)
            chosen = [
                path[0].idx in wanted and (is_float(x) or elementwise or not some_float)
                for path, x in entries
            ]
        leaves = [
            np.asarray(x, float if c or is_float(x) else None)
            for c, (_, x) in zip(chosen, entries, strict=True)
        ]
        if elementwise:
            shape = jnp.shape(f(*leaves))
            leaves = [np.broadcast_to(x, shape) for x in leaves]

        faults = []
        for position in np.flatnonzero(chosen):

            def along(x: Any, position: int = int(position)) -> Any:
                return f(*jax.tree.unflatten(structure, replaced(leaves, [position], [x])))

            path = entries[position][0]
            name = label(path[0].idx) + keystr(path[1:])
            if fault := _compare(along, leaves[position], name, elementwise, rtol):
                faults.append(fault)
    if faults:
        raise AssertionError("\n".join(faults))


def _compare(
    f: Callable[[Any], Any], x: Floats, name: str, elementwise: bool, rtol: float
) -> str | None:
    """Describe the first wrong partial of f in x, if there is one."""
    if not elementwise and x.size > _MOST_ELEMENTS:
        raise ValueError(f"{name} has over {_MOST_ELEMENTS} elements. Check a smaller input.")
    result, pullback = jax.vjp(f, jnp.asarray(x))
    # Unequal weights keep errors in different outputs from cancelling.
    random = np.random.default_rng(0)
    lone = elementwise or sum(np.size(y) for y in jax.tree.leaves(result)) == 1
    weights = jax.tree.map(
        lambda y: (
            jnp.ones_like(y) if lone else jnp.asarray(random.uniform(0.5, 1.5, y.shape), y.dtype)
        ),
        result,
    )
    claimed = np.asarray(pullback(weights)[0])
    eps = max(float(jnp.spacing(jnp.ones((), y.dtype))) for y in jax.tree.leaves(result))

    def weighted(x: Any) -> Floats:
        pairs = zip(jax.tree.leaves(f(x)), jax.tree.leaves(weights), strict=True)
        return np.asarray(sum(np.sum(np.asarray(y) * np.asarray(w)) for y, w in pairs))

    def at(moved: Floats) -> Floats:
        """The value with each element moved on its own."""
        if elementwise:
            return np.asarray(f(moved))
        values, point = np.empty(x.shape), x.copy()
        for index in np.ndindex(x.shape):
            point[index] = moved[index]
            values[index] = weighted(point.copy())
            point[index] = x[index]
        return values

    with np.errstate(all="ignore"):
        found, error = _differences(at, x, eps, rtol)
        wrong = ~(np.abs(claimed - found) <= rtol * np.abs(found) + 4 * error) & np.isfinite(error)
    if wrong.any():
        index = tuple(int(i) for i in np.argwhere(wrong)[0])
        where = f" at index {list(index)}" if index else ""
        return (
            f"The partial in {name} is {claimed[index]:.10g}{where}, where that argument is "
            f"{x[index]:.10g}, but differences give {found[index]:.10g} "
            f"(within {error[index]:.1g}). {wrong.sum()} of {wrong.size} elements are off."
        )
    if not np.isfinite(error).all():
        raise ValueError(
            f"The value is not finite on both sides of {name} = {x[~np.isfinite(error)][0]:.10g}. "
            "Check at a point inside the domain."
        )
    return None


def _differences(
    at: Callable[[Floats], Floats], x: Floats, eps: float, rtol: float
) -> tuple[Floats, Floats]:
    """The derivative and its error, from Richardson extrapolation over halving steps."""
    best, least = np.full(x.shape, np.nan), np.full(x.shape, np.inf)
    # Steps in proportion to x suit a scale, and steps of order 1 suit a location near zero.
    for size in (np.where(x == 0, 1, np.abs(x)), np.ones(x.shape)):
        previous: list[Floats] = []
        for step in _STEPS:
            high, low = x + step * size, x - step * size
            above, below = at(high), at(low)
            row = [(above - below) / (high - low)]
            for order, coarser in enumerate(previous[:2], 1):
                row.append(row[-1] + (row[-1] - coarser) / (4**order - 1))
            if len(previous) == 3:
                noise = 8 * eps * (np.abs(above) + np.abs(below)) / (high - low)
                error = np.maximum(np.abs(row[2] - previous[2]), np.abs(row[2] - row[1])) + noise
                # Long steps can jump a narrow feature and agree on nothing being there.
                better = (error < least) | (np.abs(row[2] - best) > 1e4 * (error + least))
                best, least = np.where(better, row[2], best), np.where(better, error, least)
            previous = row
            if np.all(least < rtol / 100 * np.abs(best)):
                return best, least
    return best, least
