"""Derivatives of every order for a broadcasting kernel.

An operation returns a set of derivatives of the kernel's value. Its rule evaluates the set one
order higher, so the value, the partials and their derivatives share one pass. Orders above
the first differentiate the kernel's partials forwards, which a `while_loop` allows.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .kernel import Kernel, Wrt, replaced
from .rule import differentiable, pull

Index = tuple[int, ...]  # ascending argument positions: () is the value, (0, 1) a mixed partial
Indices = tuple[Index, ...]
Evaluator = Callable[..., list[Array]]

VALUE: Indices = ((),)


def derivatives(kernel: Kernel, together: Wrt, indices: Indices, *args: Array) -> list[Array]:
    """The derivatives of the kernel's value that `indices` name, in that order.

    The passes along the arguments in `together` are one loop, so that they compile once.
    """
    high = [index for index in indices if len(index) > 1]
    if not high:
        wrt = tuple(sorted({index[0] for index in indices if index}))
        value, partials = kernel(wrt, *args)
        found: dict[Index, Array] = {(i,): p for i, p in zip(wrt, partials, strict=True)}
        found[()] = value
        return [found[index] for index in indices]

    # Peeling the first position leaves the kernel's partial in the last argument, which for
    # an integral is its closed-form integrand. The lower orders come along on the same pass.
    firsts = sorted({index[0] for index in high})
    moving = [i for i in firsts if i in together] or firsts[:1]
    peeled = [index for index in high if index[0] in moving]
    shared = tuple(sorted({*(k[1:] for k in peeled), *(k for k in indices if len(k) < 2)}))

    def along(direction: Any) -> Any:
        return jax.jvp(
            lambda *xs: derivatives(kernel, together, shared, *replaced(args, moving, xs)),
            [args[i] for i in moving],
            [jnp.ones_like(args[i]) * direction[k] for k, i in enumerate(moving)],
        )

    if len(moving) == 1:
        passes = [along([1])]
    else:
        stacked = lax.map(along, jnp.eye(len(moving), dtype=args[0].dtype))
        passes = [jax.tree.map(operator.itemgetter(k), stacked) for k in range(len(moving))]
    found = dict(zip(shared, passes[0][0], strict=True))
    found |= {k: passes[moving.index(k[0])][1][shared.index(k[1:])] for k in peeled}
    if rest := tuple(index for index in indices if index not in found):
        found |= zip(rest, derivatives(kernel, together, rest, *args), strict=True)
    return [found[index] for index in indices]


def elementwise_operations(
    kernel: Kernel,
    schedule: Callable[[Evaluator, int], Evaluator] = lambda evaluate, _: evaluate,
    together: Wrt = (),
) -> Callable[[Indices], Evaluator]:
    """Map indices to a differentiable function that gives those derivatives of the kernel.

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

        evaluate = schedule(functools.partial(derivatives, kernel, together, indices), len(indices))
        return differentiable(evaluate, forward, backward)

    return operation
