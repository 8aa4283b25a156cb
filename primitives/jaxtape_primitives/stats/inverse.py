"""Quantiles: by a family's own formula, or by inverting its tails."""

from collections.abc import Collection, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics import dual
from ..numerics.control import filled, until
from ..numerics.dual import Dual, Real
from ..special.elementary import log1p
from ..special.implicit import dual_root, solve_log_tail
from ..special.quantiles import Family, Target, smaller_tail
from .edges import starting_slope
from .interval import span
from .law import CHANCE, HALF_LINE, POINT, Law, nudge

_MOST_PROBES = 2200  # enough to double across all floats and halve back


def quantile(law: Law, p: Dual, upper: bool, shapes: Sequence[Dual]) -> Dual:
    """The standard point with probability p below it, or above it if `upper`."""
    target, sign = smaller_tail(p.value, upper)
    at_end, (low, high) = target.size == 0, law.ends(shapes)
    if law.discrete:
        count = _count_quantile(law, target, sign < 0, [Dual(x.value) for x in shapes])
        return Dual(jnp.where(at_end, jnp.where(target.upper, high.value, low.value - 1), count))
    size = Dual(jnp.where(at_end, nudge(p.value), target.size), (p * sign).slopes)
    if law.quantile:
        found = law.quantile(size, target.upper, *shapes)
    else:
        found = _invert(law, dual.log(size), target.upper, (low.value, high.value), shapes)
    # A point that has underflowed to zero stays there, though the slopes of its log overflow.
    found = Dual(
        found.value,
        {i: jnp.where((found.value == 0) & jnp.isnan(s), 0, s) for i, s in found.slopes.items()},
    )
    end = dual.where(target.upper, high, low)
    power = dual.lift(law.onset(target.upper, *shapes) if law.onset else jnp.inf).value
    order = jnp.where(jnp.isinf(end.value), 0, 1 / (power + 1))
    slope = starting_slope(order, jnp.abs(found.slope(CHANCE)))
    return dual.where(at_end, end + dual.chain(0.0, (p, lambda: -slope if upper else slope)), found)


def truncated_quantile(law: Law, p: Dual, low: Dual, high: Dual, shapes: Sequence[Dual]) -> Dual:
    """The point with a share p of the range's probability below it."""
    like = sum((x.value for x in shapes), p.value + low.value + high.value)
    ends = span(law, low, high, shapes, like)
    shares = jnp.stack(filled([log1p(-p.value), jnp.log(p.value)], like))
    logs = ends.logs(False), ends.logs(True)
    lower, higher = (jnp.logaddexp(*(shares + tails)) for tails in logs)
    upper = higher < lower
    level = jnp.where(upper, higher, lower)
    least, most = law.reachable(shapes)
    bracket = jnp.maximum(ends.ends[0] + law.discrete, least), jnp.minimum(ends.ends[1], most)
    missed = ~(bracket[0] <= bracket[1])
    if law.discrete:
        count = _first_count(law, jnp.where(missed, jnp.nan, level), upper, bracket, shapes)
        count = jnp.where(p.value == 1, bracket[1], jnp.where(p.value == 0, bracket[0], count))
        return Dual(jnp.where(missed, jnp.nan, count))
    below, above = ends.changes(level)
    tails = jnp.exp(jnp.where(upper, *logs[::-1]) - level)
    rise = dual.scaled_slopes(below, 1 - p.value) + dual.scaled_slopes(above, p.value)
    rise += dual.chain(0.0, (p, lambda: jnp.abs(tails[1] - tails[0])))
    found = _invert(law, rise * jnp.where(upper, -1, 1) + level, upper, bracket, shapes)
    at_end = level == -jnp.inf
    end = dual.where(upper, *law.ends(shapes)[::-1]) + dual.chain(0.0, (p, lambda: jnp.inf))
    return dual.where(missed, jnp.nan, dual.where(at_end, end, found))


def solved(family: Family, size: Dual, upper: Array, *shapes: Dual) -> Dual:
    """The root u of one of the special functions' quantiles."""
    inputs = *shapes, dual.log(size)
    wrt = dual.active_among(inputs)
    u, slopes = family.quantile(wrt, Target(upper, size.value), *(x.value for x in shapes))
    return dual.compose(Dual(u, dict(enumerate(slopes))), *inputs)


def _guess(law: Law, level: Array, upper: Array, shapes: Sequence[Array]) -> Array:
    least = float(np.finfo(level.dtype).tiny)
    target = Target(upper, jnp.maximum(jnp.exp(level), least))
    guess = law.guess(target, *shapes) if law.guess else jnp.ones_like(level)
    return jnp.where(jnp.isfinite(guess), guess, 1)


def _invert(
    law: Law, level: Dual, upper: Array, bracket: tuple[Real, Real], shapes: Sequence[Dual]
) -> Dual:
    """The point at which the log of a tail is `level`. It is found in log z, or in asinh z."""
    info, positive = np.finfo(level.value.dtype), law.support == HALF_LINE
    least, most = float(info.tiny) * 4 if positive else -float(info.max) / 4, float(info.max) / 4
    forward, backward = (jnp.exp, jnp.log) if positive else (jnp.sinh, jnp.arcsinh)

    def solve(level: Array, side: Array, low: Array, high: Array, *shapes: Array) -> Array:
        fixed, upper = [Dual(x) for x in shapes], side > 0

        def equation(u: Array) -> tuple[Array, Array, Array]:
            z = Dual(jnp.clip(forward(u), low, high), {POINT: 1.0})
            pace, bend = (z.value, 1) if positive else (jnp.hypot(1, z.value), jnp.tanh(u))
            tail = law.tails(z, *fixed).probability(upper, log=True)
            score = law.density(z, *fixed).slope(POINT) * pace + bend
            return tail.value - level, tail.slope(POINT) * pace, score

        like = sum(shapes, level + low + high)
        guess = jnp.where(jnp.isfinite(level), _guess(law, level, upper, shapes), jnp.nan)
        inner = low + 1e-3 * jnp.minimum(high - low, 1), high - 1e-3 * jnp.minimum(high - low, 1)
        guess = jnp.where(guess <= low, inner[0], jnp.where(guess >= high, inner[1], guess))
        start = filled([backward(jnp.clip(x, least, most)) for x in (guess, low, high)], like)
        u = solve_log_tail(equation, upper, *start)
        z = jnp.clip(forward(u), low, high)
        # A root that ends at the edge of the floats lies beyond it.
        return jnp.where(z < least + abs(least) / 2, low, jnp.where(z > most / 2, high, z))

    def slopes(active: Collection[int], z: Array, level: Array, side: Array, *rest: Array) -> Dual:
        moving = [dual.variable(x, i + 4, active) for i, x in enumerate(rest[2:])]
        low, high = law.reachable(moving)
        # A root that has rounded to the end of the support has no tail to take the log of.
        step = jnp.where(z == low, 1, jnp.where(z == high, -1, 0)) * jnp.abs(z) * float(info.eps)
        split = law.tails(Dual(z + lax.stop_gradient(step), {POINT: 1.0}), *moving)
        height = split.change(level).slope(POINT)
        tail = split.probability(side > 0, log=True)
        gap = dual.variable(level, 0, active) - tail
        # Where the root is resolved, the hazard feels its rounding less than the density does.
        # Beside an end where the density is finite, it is the other way round.
        end, hazard = jnp.where(side > 0, high, low), tail.slope(POINT)
        resolved = jnp.abs(gap.value) < 256 * float(info.eps) * jnp.abs(level)
        resolved &= (end == 0) | ~(jnp.abs(hazard * (z - end)) < 1.5)
        pace = jnp.where(resolved, 1 / hazard, jnp.where(side > 0, -1, 1) / height)
        pinned = jnp.isinf(z) | ((z == 0) & positive)
        return dual.where(pinned, 0.0, dual.scaled_slopes(gap, pace))

    constants = [Dual(lax.stop_gradient(jnp.asarray(x, info.dtype))) for x in (upper, *bracket)]
    return dual_root(solve, slopes, level, *constants, *shapes)


def _count_quantile(law: Law, target: Target, flipped: Array, shapes: Sequence[Dual]) -> Array:
    # Near 1, a count's own tail comes back with the rounding of 1 - p.
    rounding = jnp.where(flipped, float(np.finfo(target.size.dtype).eps) / 4, 0)
    sign = jnp.where(target.upper, 1, -1)
    size = target.size + sign * rounding
    if not law.quantile:
        return _first_count(law, jnp.log(size), target.upper, law.reachable(shapes), shapes)
    count = law.quantile(Dual(size + size * sign * count_slack(size)), target.upper, *shapes)
    return jnp.clip(count.value, *law.reachable(shapes))


def count_slack(like: Array) -> float:
    """A probability that is a count's cdf, but for this much rounding, must give that count."""
    return 16 * float(np.finfo(like.dtype).eps)


def _first_count(
    law: Law, level: Array, upper: Array, bracket: tuple[Real, Real], shapes: Sequence[Dual]
) -> Array:
    """The least count whose lower tail reaches `exp(level)`, or whose upper tail falls to it."""
    level, bracket, values = lax.stop_gradient((level, bracket, [x.value for x in shapes]))
    fixed, eps = [Dual(x) for x in values], float(np.finfo(level.dtype).eps)
    like = sum(values, level + 0 * (jnp.sign(bracket[0]) + jnp.sign(bracket[1])))
    slack = count_slack(level) * (1 - level)
    goal = jnp.where(upper, level + slack, level - slack)

    def between(below: Array, above: Array) -> Array:
        return jnp.floor(0.5 * below + 0.5 * above)

    def step(_: Array, state: list[Array]) -> tuple[list[Array], Array]:
        probe, stride, below, above = state
        tail = law.tails(Dual(probe), *fixed).probability(upper, log=True).value
        reached = jnp.where(upper, tail <= goal, tail >= goal)
        below, above = jnp.where(reached, below, probe), jnp.where(reached, probe, above)
        above, middle = jnp.where(jnp.isnan(tail), tail, above), between(below, above)
        probe = jnp.where(
            reached, jnp.maximum(probe - stride, middle), jnp.minimum(probe + stride, middle)
        )
        return [probe, 2 * stride, below, above], ~((probe > below) & (probe < above))

    low, high = bracket
    probe = jnp.clip(jnp.round(_guess(law, level, upper, values)), low, high - 1)
    start: list[Any] = [probe, jnp.ceil(1e-3 + 4 * eps * jnp.abs(probe)), low - 1, high]
    state, _ = until(step, jnp.isfinite(like) & (low < high), start, like, _MOST_PROBES)
    return jnp.where(jnp.isnan(like), jnp.nan, state[3])
