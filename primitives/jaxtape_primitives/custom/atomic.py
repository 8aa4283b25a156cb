"""Derivatives of every order for kernels that take whole arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .kernel import Kernel, Partials, Wrt, replaced
from .linear import LinearMap, broadcast_like, linear_map
from .rule import differentiable, pull

# (wrt, args, results, cotangents) -> one array for each position in wrt
Pullback = Callable[[Wrt, Sequence[Array], Sequence[Array], Sequence[Array]], Sequence[Array]]


def scalar_operation(kernel: Kernel) -> Callable[..., Array]:
    """The kernel's scalar value as a differentiable function."""
    value = _gradient_operations(kernel)(())
    return lambda *args: value(*args)[0]


def _gradient_operations(kernel: Kernel) -> Callable[[Wrt], Callable[..., Partials]]:
    """Map `rows` to a differentiable function that gives the value and those partials.

    A Hessian is symmetric, so the pullback of a gradient is its pushforward with rows and
    columns exchanged. Both run forwards through the kernel, which a `while_loop` allows.
    """

    def hessian_product(rows: Wrt, columns: Wrt) -> LinearMap:
        def product(args: Sequence[Array], vectors: Sequence[Array]) -> Sequence[Array]:
            slope = _directional(kernel, columns, len(args))
            return _gradient_operations(slope)(rows)(*args, *vectors)[1]

        return product

    @functools.cache
    def operation(rows: Wrt) -> Callable[..., Partials]:
        def evaluate(*args: Array) -> Partials:
            value, partials = kernel(rows, *args)
            return value, list(partials)

        def forward(wrt: Wrt, args: Sequence[Array]) -> tuple[Partials, list[Array]]:
            both = tuple(sorted({*rows, *wrt}))
            value, partials = operation(both)(*args)
            found = dict(zip(both, partials, strict=True))
            return (value, [found[i] for i in rows]), [found[i] for i in wrt]

        def backward(
            wrt: Wrt, args: Sequence[Array], partials: list[Array], cotangent: Partials
        ) -> list[Array]:
            seed, vectors = cotangent
            active = [args[i] for i in wrt]
            first = [
                pull(p, broadcast_like(seed, p), x) for p, x in zip(partials, active, strict=True)
            ]
            if not rows:
                return first
            maps = hessian_product(wrt, rows), hessian_product(rows, wrt)
            second = linear_map(*maps, args, vectors, like=active)
            return [u + v for u, v in zip(first, second, strict=True)]

        return differentiable(evaluate, forward, backward)

    return operation


def _directional(kernel: Kernel, columns: Wrt, arity: int) -> Kernel:
    """The kernel of `(*args, *vectors) -> slope of the value as args[columns] follow vectors`."""

    def slope(wrt: Wrt, *operands: Array) -> Partials:
        args, vectors = operands[:arity], operands[arity:]
        both = tuple(sorted({*columns, *(i for i in wrt if i < arity)}))

        def gradient(*moved: Array) -> dict[int, Array]:
            return dict(zip(both, kernel(both, *replaced(args, columns, moved))[1], strict=True))

        first, second = jax.jvp(gradient, tuple(args[i] for i in columns), vectors)
        value = sum(jnp.sum(first[i] * v) for i, v in zip(columns, vectors, strict=True))
        return jnp.asarray(value), [
            second[i] if i < arity else first[columns[i - arity]] for i in wrt
        ]

    return slope


def pullback_operation(
    evaluate: Callable[..., list[Array]], pullback: Pullback
) -> Callable[..., Any]:
    """A function with any number of array results, differentiated through its pullback."""

    def forward(wrt: Wrt, args: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        results = operation(*args)
        return results, results

    def backward(
        wrt: Wrt, args: Sequence[Array], results: list[Array], cotangents: list[Array]
    ) -> list[Array]:
        arity = len(args)

        def pull_back(saved: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            return list(pullback(wrt, saved[:arity], saved[arity:], cotangents))

        def push_forward(saved: Sequence[Array], tangents: Sequence[Array]) -> Sequence[Array]:
            # A linear map has the same Jacobian everywhere. Ones avoid a caller's test for zero.
            seeds = [jnp.ones_like(y) for y in saved[arity:]]
            pushed: list[Array] = jax.vjp(functools.partial(pull_back, saved), seeds)[1](
                list(tangents)
            )[0]
            return pushed

        like = [args[i] for i in wrt]
        return linear_map(pull_back, push_forward, [*args, *results], cotangents, like)

    operation = differentiable(evaluate, forward, backward)
    return operation
