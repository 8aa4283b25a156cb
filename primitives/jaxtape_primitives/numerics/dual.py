"""Numbers that carry their slopes along several arguments at once.

`jax.jvp` follows one direction, so it would run a kernel's loops once for each parameter.
A `Dual` shares the pass, and lets a helper state a slope that has no cancellation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..custom.one_pass import stored as stored
from ..custom.primitive import Pointwise

Real = Array | float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dual:
    """A value and its slopes, keyed by argument position. A missing slope is zero."""

    value: Any
    slopes: dict[int, Any] = field(default_factory=dict)

    def __neg__(self) -> Dual:
        return Dual(-self.value, {i: -slope for i, slope in self.slopes.items()})

    def __add__(self, other: Dual | Real) -> Dual:
        other = lift(other)
        slopes = dict(self.slopes)
        for i, slope in other.slopes.items():
            slopes[i] = slopes[i] + slope if i in slopes else slope
        return Dual(self.value + other.value, slopes)

    def __sub__(self, other: Dual | Real) -> Dual:
        other = lift(other)
        slopes = dict(self.slopes)
        for i, slope in other.slopes.items():
            slopes[i] = slopes[i] - slope if i in slopes else -slope
        return Dual(self.value - other.value, slopes)

    def __rsub__(self, other: Real) -> Dual:
        return lift(other) - self

    def __mul__(self, other: Dual | Real) -> Dual:
        right = lift(other)
        return chain(
            self.value * right.value, (self, lambda: right.value), (right, lambda: self.value)
        )

    def __truediv__(self, other: Dual | Real) -> Dual:
        other = lift(other)
        quotient = self.value / other.value
        change = self - chain(0.0, (other, lambda: quotient))
        return Dual(quotient, {i: slope / other.value for i, slope in change.slopes.items()})

    def __rtruediv__(self, other: Real) -> Dual:
        return lift(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def slope(self, position: int) -> Any:
        return self.slopes.get(position, 0.0)


def lift(x: Dual | Real) -> Dual:
    return x if isinstance(x, Dual) else Dual(x)


def variable(x: Array, position: int, active: Collection[int]) -> Dual:
    """Argument `position`, which has a slope only if it is active."""
    return Dual(x, {position: 1.0} if position in active else {})


def constant(value: Real, active: Collection[int]) -> Dual:
    """A number with room for those slopes, to start a loop."""
    return Dual(value, dict.fromkeys(active, 0.0))


def undefined(active: Collection[int]) -> Dual:
    return Dual(jnp.nan, dict.fromkeys(active, jnp.nan))


def expm1(x: Dual) -> Dual:
    return chain(jnp.expm1(x.value), (x, lambda: jnp.exp(x.value)))


def times(a: Real, b: Real) -> Array:
    """`a * b`, where a zero wins over an infinity or a NaN, and otherwise keeps its derivative."""
    product = a * b
    return jnp.where(((a == 0) | (b == 0)) & jnp.isnan(product), 0, product)


def scaled_slopes(x: Dual, factor: Real) -> Dual:
    """Zero, with x's slopes `times` a factor."""
    return Dual(0.0, {i: times(slope, factor) for i, slope in x.slopes.items()})


def absolute(x: Dual) -> Dual:
    return where(x.value < 0, -x, x)


def chain(value: Real, *inputs: tuple[Dual, Callable[[], Real]]) -> Dual:
    """The chain rule. Each input comes with its partial, which is traced only if needed."""
    slopes: dict[int, Any] = {}
    for x, compute in inputs:
        partial = compute() if x.slopes else None
        for i, slope in x.slopes.items():
            term = partial if isinstance(slope, float) and slope == 1 else partial * slope
            slopes[i] = slopes[i] + term if i in slopes else term
    return Dual(value, slopes)


def active_among(inputs: Sequence[Dual]) -> tuple[int, ...]:
    return tuple(i for i, x in enumerate(inputs) if x.slopes)


def local(*inputs: Dual) -> list[Dual]:
    """The inputs as variables of their own, so that a loop carries one slope for each."""
    active = active_among(inputs)
    return [variable(x.value, i, active) for i, x in enumerate(inputs)]


def compose(result: Dual, *inputs: Dual) -> Dual:
    """`result`, whose slope i is its partial in input i, with slopes along what those follow."""
    return chain(
        result.value, *((x, functools.partial(result.slope, i)) for i, x in enumerate(inputs))
    )


def through(primitive: Pointwise, *inputs: Dual) -> Dual:
    """Call one of our own primitives."""
    wrt = active_among(inputs)
    value, *partials = primitive.with_partials(wrt, *(x.value for x in inputs))
    return compose(Dual(value, dict(zip(wrt, partials, strict=True))), *inputs)


def where(condition: Array | bool, x: Dual | Real, y: Dual | Real) -> Dual:
    x, y = lift(x), lift(y)
    slopes = {i: jnp.where(condition, x.slope(i), y.slope(i)) for i in x.slopes | y.slopes}
    return Dual(jnp.where(condition, x.value, y.value), slopes)


def exp(x: Dual) -> Dual:
    value = jnp.exp(x.value)
    return chain(value, (x, lambda: value))


def times_exp(factor: Dual, exponent: Dual) -> Dual:
    """`factor * exp(exponent)`, which may be in range where the exponential is not."""
    half = stored(jnp.exp(0.5 * exponent.value))
    return (factor + chain(0.0, (exponent, lambda: factor.value))) * half * half


def log(x: Dual) -> Dual:
    return Dual(jnp.log(x.value), {i: slope / x.value for i, slope in x.slopes.items()})


def log1p(x: Dual) -> Dual:
    u = 1 + x.value
    if jax.__version_info__ >= (0, 12, 2):
        value = jnp.log1p(x.value)
    else:
        # There jnp.log1p is 120 ulp off near -0.41. This corrects log for the rounding of 1 + x
        # instead, and `abs` stops XLA from simplifying (1 + x) - 1.
        value = jnp.log(u) + jnp.where(jnp.abs(x.value) < 1, (x.value - (jnp.abs(u) - 1)) / u, 0)
    return Dual(value, {i: slope / u for i, slope in x.slopes.items()})


def hypot(x: Dual, y: Dual) -> Dual:
    value = jnp.hypot(x.value, y.value)
    return chain(value, (x, lambda: x.value / value), (y, lambda: y.value / value))


def sqrt(x: Dual) -> Dual:
    value = jnp.sqrt(x.value)
    return chain(value, (x, lambda: 0.5 / value))
