"""What the incomplete gamma and beta functions share.

Each computes, for every element, one tail that is well below 1 or known through its log. The
other tail, the logs of both and all partials follow from that without cancellation.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from ..numerics import dual
from ..numerics.control import backward_ratio
from ..numerics.dual import Dual, Real
from .elementary import Deviance, log1p_curvature

# Below a shape of 1 and this many scale lengths from the end of the support, the continued
# fraction for the far tail is slow and that tail may be tiny, so a series gives both tails.
SERIES_REACH = 2


class Tail(NamedTuple):
    """A probability `weight * exp(exponent)`, with slopes in the shapes."""

    weight: Dual
    exponent: Dual
    hazard: Array  # the height over this probability


class Side(NamedTuple):
    """One factor `(scale x / a)**a * exp(a - scale x)` of a density, over x."""

    deviance: Deviance
    log_density: Array


def side(
    a: Array, log_a: Array, x: Array, log_x: Array, scale: Real, log_scale: Real, excess: Array
) -> Side:
    """`excess` is `scale * x - a`, which the caller computes without cancellation."""
    inverse, shift = 1 / a, log_scale - log_a
    u = excess * inverse
    near = (u >= -0.5) & (u <= 1)
    ratio = jnp.where(near, 1 + u, scale * x * inverse)
    # Near 1, the log is corrected for the rounding of its argument.
    lost = lax.stop_gradient(jnp.where(near, (u - (ratio - 1)) * (2 - ratio), 0))
    log = dual.stored(
        jnp.where((ratio > 0) & (ratio < jnp.inf), jnp.log(ratio) + lost, log_x + shift)
    )
    close = excess * (u * log1p_curvature(Dual(u)).value)
    # Around a = 1, the slope (a - 1) / x must not come from a / x - 1 / x.
    log_density = jnp.where(near, -close - log, (a - 1) * log - excess) + shift
    return Side(Deviance(jnp.where(near, close, excess - a * log), log), log_density)


def power_series(
    a: Dual, rate: Dual, x: Real, depth: int, active: Collection[int], like: Array
) -> Dual:
    """`a * sum(prod(x - rate / k for k in 1..n) / (a + n) for n >= 1)` (DLMF 8.7.1, 8.17.7)."""

    def step(n: Array, numerator: Dual, denominator: Dual) -> tuple[Dual, Dual]:
        return (rate * (-1 / n) + x) * (denominator + (a + n) * numerator), (a + n) * denominator

    return a * backward_ratio(step, depth, active, like)


@dataclass(frozen=True)
class Split:
    """One tail, `weight * exp(exponent)`. It may be near 1 only if its weight is 1."""

    weight: Dual
    exponent: Dual
    upper: Array | bool  # which one it is
    tame: bool = False  # its slopes underflow with it, and it is at most 1/2 or of weight 1

    def probability(self, upper: Array | bool, *, log: bool) -> Dual:
        """The upper or lower tail, or its log."""
        wanted, (direct, complement) = self.upper == upper, self.both()
        if not log:
            return dual.where(wanted, direct, complement)
        chosen = dual.where(wanted, self.weight, complement)
        # One log serves both, with a correction for the rounding of 1 - direct.
        lost = ((1 - chosen.value) - direct.value) * (1 + direct.value)
        lost = lax.stop_gradient(jnp.where(direct.value < 0.5, lost, 0))
        return dual.log(chosen) + dual.where(wanted, self.exponent, lost)

    def both(self) -> tuple[Dual, Dual]:
        """This tail and the other."""
        weight, exponent = self.weight, self.exponent
        if self.tame:
            direct = weight * dual.exp(exponent)
        else:
            # Where the tail is far past underflow, the slopes of its exponent may have overflowed.
            vanished = exponent.value < 2 * math.log(least_point(jnp.asarray(exponent.value)))
            direct = dual.where(vanished, 0.0, dual.times_exp(weight, exponent))
        other = -jnp.expm1(exponent.value)
        if isinstance(weight.value, Array) or weight.value != 1:
            close = (direct.value / weight.value - direct.value) + other
            other = jnp.where(self.tame or direct.value < 0.5, 1 - direct.value, close)
        return direct, Dual(other, (-direct).slopes)

    def change(self, level: Array, share: Array | None = None) -> Dual:
        """The slopes of the lower tail, over `exp(level)`.

        Far out, the caller may know the `share`, this tail over that, more exactly.
        """
        weight, exponent = self.weight, self.exponent
        scaled = weight + dual.chain(0.0, (exponent, lambda: weight.value))
        factor = jnp.exp(exponent.value - level)
        if share is not None:
            far = (exponent.value < -1) & (weight.value > 0)
            factor = jnp.where(far, share / weight.value, factor)
        return dual.scaled_slopes(scaled, jnp.where(self.upper, -factor, factor))


class Tails(NamedTuple):
    """A distribution at one point. `height` is its density in log x, or in the log odds."""

    tail: Tail
    upper: Array  # which one `tail` is
    height: Array
    density: Array

    @property
    def split(self) -> Split:
        return Split(self.tail.weight, self.tail.exponent, self.upper)

    def following(self, position: Dual, *shapes: Dual) -> Split:
        """With slopes along what the shapes follow, and the log of x or of its odds."""
        weight, exponent, hazard = self.tail
        moved = dual.chain(0.0, (position, lambda: jnp.where(self.upper, -hazard, hazard)))
        return Split(
            dual.compose(weight, *shapes), dual.compose(exponent, *shapes) + moved, self.upper
        )

    def hazard(self, upper: Array | bool) -> Array:
        """The height over that tail."""
        return jnp.where(
            self.upper == upper, self.tail.hazard, self.height / self.split.both()[1].value
        )

    def slope(self, upper: Array | bool, jacobian: Array, *, log: bool) -> Array:
        """The size of the partial in x of `probability`. `jacobian` is height over density."""
        if not log:
            return self.density
        other = self.density / self.split.both()[1].value
        return jnp.where(self.upper == upper, self.tail.hazard / jacobian, other)


def inside(x: Array, near_zero: float) -> Array:
    """x, moved off zero and infinity. Partials that have finite limits reach them there."""
    huge = float(np.finfo(x.dtype).max) / 4096
    return jnp.where(x == jnp.inf, huge, x + jnp.where(x == 0, near_zero, 0))


def least_shape(x: Array) -> float:
    """Stands in for a shape of zero."""
    return float(np.finfo(x.dtype).eps) ** 2


def least_point(x: Array) -> float:
    """Stands in for the end of the support."""
    return float(np.finfo(x.dtype).tiny)


Coefficient = Callable[..., Real]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def at_origin(order: int, coefficient: Coefficient, a: Array, x: Array, *others: Array) -> Array:
    """The limit as x falls to 0 of that derivative of a probability `x**a * analytic(x)`.

    For a whole `a = i` it is `coefficient(i, order - i, *others)` times a binomial factor.
    Otherwise the leading power decides between zero and infinity.
    """
    del x
    if order == 0:
        return jnp.zeros_like(a)
    falling = math.prod((a - k for k in range(1, order)), start=jnp.ones_like(a))
    size = jnp.sign(lax.stop_gradient(falling)) * jnp.inf * math.prod(others)
    limit = jnp.where(a > order, 0, size)
    for i in range(1, order + 1):
        limit = jnp.where(
            a == i, math.comb(order - 1, i - 1) * coefficient(i, order - i, *others), limit
        )
    return limit


def _at_origin_jvp(
    order: int, coefficient: Coefficient, args: Sequence[Array], tangents: Sequence[Any]
) -> tuple[Array, Array]:
    a, x, *others = args
    da, dx, *d_others = tangents
    value = at_origin(order, coefficient, *args)
    change = jnp.zeros_like(value)
    if not isinstance(da, SymbolicZero) and order:  # brings down log(x)
        change += da * jnp.where((a > order) | (da == 0), 0, -jnp.inf * jnp.sign(value))
    if not isinstance(dx, SymbolicZero):
        change += dx * at_origin(order + 1, coefficient, *args)
    if not all(isinstance(t, SymbolicZero) for t in d_others):
        plain = functools.partial(at_origin.fun, order, coefficient, a, x)
        change += jnp.where(d_others[0] == 0, 0, jax.jvp(plain, others, d_others)[1])
    return value, change


at_origin.defjvp(_at_origin_jvp, symbolic_zeros=True)


def origin_slope(coefficient: Coefficient, *args: Array, log: bool) -> Array:
    """At x = 0, the size of the partial in x of the upper tail, or of its log."""
    args = tuple(jnp.broadcast_arrays(*args))
    density = at_origin(1, coefficient, *args)
    return density / (1 - at_origin(0, coefficient, *args)) if log else density
