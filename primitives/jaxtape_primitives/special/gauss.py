"""Gauss's hypergeometric function.

The series is summed as far from the origin as it neither cancels nor crawls. From there, Taylor
steps follow the differential equation to x. That has no special case where c - a - b or a - b
is an integer, as the connection formulas do, and the partials come along at every step.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import count_down, filled, until, when
from ..numerics.dual import Dual
from .gamma import reciprocal_gamma
from .implicit import corrected
from .series import MOST_TERMS, is_pole, negligible, rescaled, sum_series, trusted, unscaled

_MOST_STEPS = 5000
_TURN = 1.5  # e-folds or radians of the solution in one step


def _taylor_step(
    a: Dual, b: Dual, c: Dual, x: Array, h: Array, value: Dual, slope: Dual, running: Array
) -> tuple[Dual, Dual]:
    """F and `h F'` at x + h, from the same at x.

    The terms follow from `x (1 - x) F'' + (c - (a + b + 1) x) F' = a b F`.
    """
    eps = float(np.finfo(x.dtype).eps)
    near, far = h / x, h / (1 - x)
    drift = (a + b + 1 - c) * far - c * near
    pace, area = far - near, near * far

    def add(count: Array, state: Any) -> tuple[Any, Array]:
        before, term, value, slope = state
        for offset in range(2):
            k = 2 * count + offset
            following = (drift + pace * k) * (1 / (k + 2)) * term + (a + k) * (b + k) * (
                area / ((k + 1) * (k + 2))
            ) * before
            before, term = term, following
            value, slope = value + term, slope + term * (k + 2)
        small = negligible(term * (k + 2), slope, eps / 4) & negligible(
            Dual(before.value * (k + 1)), Dual(slope.value), eps / 4
        )
        return (before, term, value, slope), small & (count > 0)

    (_, _, value, slope), unfinished = until(
        add, running, (value, slope, value + slope, slope), x, 1000
    )
    return value * jnp.where(unfinished, jnp.nan, 1), slope


def _follow(a: Dual, b: Dual, c: Dual, start: Array, end: Array, found: Any, wanted: Array) -> Any:
    """Carry `((F, x (1 - x) F'), shift)` from `start` to `end`."""
    first, second, third = lax.stop_gradient((a.value, b.value, c.value))

    def step(_: Array, state: Any) -> tuple[Any, Array]:
        x, ((value, flux), shift), running = state
        # The rates at which the two solutions change here
        span = x * (1 - x)
        damping, stiffness = (
            (third - (first + second + 1) * x) / span,
            jnp.abs(first * second / span),
        )
        slow = jnp.minimum(jnp.sqrt(stiffness), 2 * stiffness / jnp.abs(damping))
        room = jnp.minimum(0.4 * jnp.minimum(jnp.abs(x), 1 - x), 12 / jnp.abs(damping))
        grows = (x > 0) & (first > 0) & (second > 0)  # then no term cancels another
        length = lax.stop_gradient(jnp.minimum(room, jnp.where(grows, 8 * _TURN, _TURN) / slow))
        following = x + jnp.sign(x) * jnp.maximum(length, jnp.abs(x) * float(np.finfo(x.dtype).eps))
        arrives = jnp.abs(following) >= jnp.abs(end)
        following = jnp.where(arrives, end, following)
        h = following - x
        value, slope = _taylor_step(a, b, c, x, h, value, flux * (h / x / (1 - x)), running > 0)
        pair = value, slope * (following / h * (1 - following))
        done = arrives | ~jnp.isfinite(value.value)
        return (
            following,
            rescaled(pair, shift),
            ~done,
        ), done

    (_, (pair, shift), _), unfinished = until(
        step, wanted, (start, found, wanted), start, _MOST_STEPS
    )
    return pair, jnp.where(unfinished, jnp.nan, shift)


def _general(a: Dual, b: Dual, c: Dual, x: Array, wanted: Array) -> Dual:
    product, spread = jnp.abs(a.value * b.value), jnp.abs(a.value) + jnp.abs(b.value)
    positive = (x > 0) & (a.value > 0) & (b.value > 0)
    alternating = 1 / jnp.maximum(
        product / c.value, spread / 2 * jnp.minimum(1, spread / (2 * c.value))
    )
    reach = lax.stop_gradient(jnp.where(positive, 0.8, jnp.minimum(0.6, alternating)))
    # With c < 0 the equation's other solution grows away from the origin, so there are no steps.
    direct = (jnp.abs(x) <= reach * 1.05) | (c.value < 0)
    start = jnp.where(direct, x, jnp.sign(lax.stop_gradient(x)) * reach)
    size = jnp.abs(start)
    falls_from = jnp.maximum(
        1 - c.value, (size * (spread + jnp.sqrt(product / size)) - c.value) / (1 - size)
    )
    falls_from = jnp.where(size < 1, jnp.where(size > 0, falls_from, 0), jnp.inf)
    found = sum_series(lambda k: (a + k) * (b + k) / (c + k), start, falls_from, wanted, a.slopes)
    trust = jnp.where(c.value < 0, trusted(found), 1)
    pair = found.value * trust, found.slope * (trust * jnp.where(direct, 1, start * (1 - start)))
    (value, flux), shift = when(
        wanted & ~direct,
        lambda: _follow(a, b, c, start, x, (pair, found.shift), wanted & ~direct),
        (pair, found.shift),
        x,
    )
    slope = jnp.where(direct, flux.value, flux.value / x / (1 - x))
    return unscaled(Dual(value.value, {**value.slopes, 3: slope}), shift, jnp.zeros_like(x))


def _polynomial(degree: Array, b: Dual, c: Dual, x: Dual, like: Array) -> Dual:
    """F(-degree, b, c, x), by the recurrence in the degree (DLMF 15.5.11)."""

    def step(n: Array, state: tuple[Dual, Dual]) -> tuple[Dual, Dual]:
        value, change = state
        k = degree - n
        change = ((1 - x) * change * k - b * x * value) / (c + k)
        return value + change, change

    active = b.slopes | c.slopes | x.slopes
    return count_down(
        step, degree, (dual.constant(1.0, active), dual.constant(0.0, active)), like, unroll=1
    )[0]


def _at_one(a: Dual, b: Dual, c: Dual) -> Dual:
    """Gauss's sum (DLMF 15.4.20), or the sign of its infinity."""
    excess = c - a - b
    finite = excess.value > 0
    pairs = (
        dual.where(finite, c - a, a),
        dual.where(finite, c - b, b),
        c,
        dual.where(finite, excess, 1.0),
    )
    (p, log_p), (q, log_q), (r, log_r), (s, log_s) = map(reciprocal_gamma, pairs)
    value = dual.times_exp(p * q / (r * s), log_p + log_q - log_r - log_s)
    return dual.where(finite, value, value * jnp.inf)


@pointwise(loops=True)
def hyp2f1(wrt: Wrt, a: Array, b: Array, c: Array, x: Array) -> Partials:
    """Gauss's hypergeometric function F(a, b; c; x), for x <= 1, or any x if it is a polynomial.

    For c < 0 the result is NaN unless it is a polynomial, or |x| < 1 and the series does not
    cancel. It is also NaN where parameters in the thousands would take too many steps.
    """
    like = a + b + c + x
    shapes, point = [i for i in wrt if i < 3], filled(x, like)
    first, second, third = (
        Dual(y, {i: float(i == k) for i in shapes}) for k, y in enumerate((a, b, c))
    )
    finite = jnp.isfinite(like)
    result = _general(first, second, third, point, finite & (x < 1) & ~is_pole(c))
    result = dual.where(
        x < 1, Dual(result.value, {i: result.slope(i) for i in wrt}), dual.undefined(wrt)
    )

    def at_one() -> Dual:
        slope = a * b / c * _at_one(Dual(a + 1), Dual(b + 1), Dual(c + 1)).value
        value = _at_one(first, second, third)
        return Dual(value.value, {**value.slopes, 3: slope})

    # Where a, b, c - a or c - b is 0, -1, ..., F is elementary. It then lacks the equation's
    # dominant solution, which steps would bring back as noise.
    ending = jnp.stack(jnp.broadcast_arrays(a, b, c - a, c - b, like)[:4])
    degrees = jnp.where(is_pole(ending), -ending, jnp.inf)
    euler = (
        (jnp.minimum(degrees[0], degrees[1]) > jnp.minimum(degrees[2], degrees[3]))
        & (x < 1)
        & ~is_pole(c)
    )
    degrees = jnp.where(euler, degrees[2:], degrees[:2])
    degree, second_ends = degrees.min(0), degrees[1] < degrees[0]
    elementary = finite & (degree < MOST_TERMS) & ~(is_pole(c) & (degree > -c))

    def closed_form() -> Dual:
        moving = dual.variable(x, 3, wrt)
        free = dual.where(second_ends, first, second)
        power = dual.where(euler, (third - first - second) * dual.log1p(-moving), 0.0)
        value = _polynomial(
            jnp.where(elementary, degree, 0),
            dual.where(euler, third - free, free),
            third,
            moving,
            like,
        )
        value = dual.times_exp(value, power)
        # A move that would break the ending has its slope from the general method.
        breaks = {0: ~second_ends, 1: second_ends, 2: euler}
        slopes = {i: jnp.where(breaks.get(i, False), result.slope(i), value.slope(i)) for i in wrt}
        exact = Dual(value.value, slopes)
        return jax.tree.map(corrected, result, exact) if shapes else exact

    result = when(x == 1, at_one, result, like)
    result = when(elementary, closed_form, result, like)
    pole = is_pole(c) & ~elementary
    unknown = jnp.isnan(a) | jnp.isnan(b) | jnp.isnan(c) | jnp.isnan(x)
    value = jnp.where(unknown, jnp.nan, jnp.where(pole & finite, jnp.inf, result.value))
    return value, [jnp.where(pole | unknown, jnp.nan, result.slope(i)) for i in wrt]
