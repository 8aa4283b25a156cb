"""Polynomials in any number of variables."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from numpy.polynomial.polynomial import polyder
from numpy.typing import ArrayLike

from .dual import Dual, chain, stored


class Polynomial:
    """`coefficients[i, j, ...]` multiplies `x**i * y**j * ...`.

    Derivatives of every order are evaluated as polynomials of their own. Differentiating
    Horner's rule would tie two long chains together, and XLA cuts those into a loop per term.
    """

    def __init__(self, coefficients: ArrayLike):
        self.coefficients = np.asarray(coefficients, float)
        self._derivatives: dict[int, Polynomial] = {}
        rule = jax.custom_jvp(self._evaluate)
        rule.defjvp(self._jvp, symbolic_zeros=True)
        self._rule = jax.jit(rule)

    def __call__(self, *variables: Array) -> Array:
        value: Array = self._rule(*variables)
        return value

    def derivative(self, axis: int = 0) -> Polynomial:
        if axis not in self._derivatives:
            self._derivatives[axis] = Polynomial(polyder(self.coefficients, axis=axis))
        return self._derivatives[axis]

    def dual(self, *variables: Dual) -> Dual:
        values = [x.value for x in variables]
        shared = len({i for x in variables for i in x.slopes}) > 1

        def partial(axis: int) -> Array:
            slope = self._partial(axis, values)
            return stored(slope) if shared else slope

        inputs = [(x, functools.partial(partial, axis)) for axis, x in enumerate(variables)]
        return chain(self(*values), *inputs)

    def _partial(self, axis: int, variables: Sequence[Array]) -> Array:
        return self.derivative(axis)(*variables)

    def _evaluate(self, *variables: Array) -> Array:
        variables = tuple(jnp.broadcast_arrays(*variables))
        total = _horner(self.coefficients.astype(variables[0].dtype), variables)
        return total if isinstance(total, Array) else jnp.full_like(variables[0], total)

    def _jvp(self, variables: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        first, *others = (
            self._partial(axis, variables) * tangent
            for axis, tangent in enumerate(tangents)
            if not isinstance(tangent, SymbolicZero)
        )
        return self(*variables), sum(others, first)


def _horner(coefficients: Any, variables: Sequence[Array]) -> Any:
    if not variables:
        return coefficients
    x, *others = variables
    if not others and np.count_nonzero(coefficients) > 12:  # two chains that overlap in the CPU
        square = [lax.mul(x, x)]
        even, odd = (_chain(coefficients[start::2], square) for start in (0, 1))
        return lax.add(even, lax.mul(odd, x))
    return _chain(coefficients, variables)


def _chain(coefficients: Any, variables: Sequence[Array]) -> Any:
    x, *others = variables
    total = None
    for row in coefficients[::-1]:
        if total is not None:
            total = lax.mul(total, x)
        if row.any():
            term = _horner(row, others)
            total = term if total is None else lax.add(total, term)
    return 0.0 if total is None else total


class Fit:
    """A function of one variable, with a polynomial for each precision."""

    def __init__(self, tables: Mapping[str, Sequence[float]]):
        self._polynomials = {dtype: Polynomial(table) for dtype, table in tables.items()}

    def __call__(self, x: Dual) -> Dual:
        return self.matching(x.value).dual(x)

    def matching(self, x: Array) -> Polynomial:
        return self._polynomials[x.dtype.name]
