"""Derivatives of every order for a broadcasting kernel.

An operation returns a set of derivatives of the kernel's value. Its rule evaluates the set one
order higher, so the value, the partials and their derivatives share one pass. Orders above
the first differentiate the kernel's partials forwards, which a `while_loop` allows.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from .kernel import Kernel, Wrt, replaced
from .rule import differentiable, pull

Index = tuple[int, ...]  # ascending argument positions: () is the value, (0, 1) a mixed partial
Indices = tuple[Index, ...]
Evaluator = Callable[..., list[Array]]


def derivatives(kernel: Kernel, indices: Indices, *args: Array) -> list[Array]:
    """The derivatives of the kernel's value that `indices` name, in that order."""
    low = [index for index in indices if len(index) < 2]
    found: dict[Index, Array] = {}
    if low:
        wrt = tuple(index[0] for index in low if index)
        value, partials = kernel(wrt, *args)
        found = {(): value} | {(i,): p for i, p in zip(wrt, partials, strict=True)}
    # Peeling the first position leaves the kernel's partial in the last argument, which for
    # an integral is its closed-form integrand.
    for first in sorted({index[0] for index in indices if len(index) > 1}):
        rests = tuple(index[1:] for index in indices if len(index) > 1 and index[0] == first)

        def at(x: Array, first: int = first, rests: Indices = rests) -> list[Array]:
            return derivatives(kernel, rests, *replaced(args, [first], [x]))

        _, slopes = jax.jvp(at, [args[first]], [jnp.ones_like(args[first])])
        found |= {(first, *rest): slope for rest, slope in zip(rests, slopes, strict=True)}
    return [found[index] for index in indices]


def elementwise_operation(
    kernel: Kernel, schedule: Callable[[Evaluator, int], Evaluator] = lambda evaluate, _: evaluate
) -> Callable[..., Array]:
    """The kernel's value as a differentiable function.

    `schedule(evaluate, results)` may change how a set of derivatives is run over the elements.
    """

    def raised(index: Index, position: int) -> Index:
        return tuple(sorted((*index, position)))

    @functools.cache
    def operation(indices: Indices) -> Evaluator:
        def forward(wrt: Wrt, args: Sequence[Array]) -> tuple[list[Array], list[list[Array]]]:
            higher = tuple(sorted({*indices, *(raised(k, i) for k in indices for i in wrt)}))
            found = dict(zip(higher, operation(higher)(*args), strict=True))
            return [found[k] for k in indices], [
                [found[raised(k, i)] for k in indices] for i in wrt
            ]

        def backward(
            wrt: Wrt, args: Sequence[Array], columns: list[list[Array]], cotangents: list[Array]
        ) -> list[Array]:
            return [
                functools.reduce(
                    operator.add,
                    (pull(p, ct, args[i]) for p, ct in zip(column, cotangents, strict=True)),
                )
                for i, column in zip(wrt, columns, strict=True)
            ]

        evaluate = schedule(functools.partial(derivatives, kernel, indices), len(indices))
        return differentiable(evaluate, forward, backward)

    return lambda *args: operation(((),))(*args)[0]
