"""A standard density and its tails at any point: inside the support, at its ends, or beyond.

At an end, the family's formula is evaluated a hair inside. The power at which the density
starts then says whether each limit is that value, zero or infinite.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics import dual
from ..numerics.dual import Dual, Real
from ..special.tails import Split
from .law import HALF_LINE, POINT, STRETCH, Law, nudge, off_zero


class Edge(NamedTuple):
    """Where a point meets a finite end of a continuous support."""

    met: Array
    inward: Array  # the direction of the support: 1 or -1
    distance: Dual  # only its slopes count
    power: Dual
    inside: Dual  # the point, moved off the end


def meet_edge(law: Law, z: Dual, shapes: Sequence[Dual]) -> Edge | None:
    if law.onset is None:
        return None
    low, high = law.ends(shapes)
    if law.support == HALF_LINE:
        met, one = z.value == 0, jnp.ones((), z.value.dtype)
        inside = Dual(off_zero(z.value), z.slopes)
        return Edge(met, one, z, dual.lift(law.onset(False, *shapes)), inside)
    at_high = z.value == high.value
    met = ((z.value == low.value) | at_high) & jnp.isfinite(z.value)
    inward = jnp.where(at_high, -1, 1).astype(z.value.dtype)
    step = jnp.maximum(jnp.abs(z.value) * float(np.finfo(z.value.dtype).eps), nudge(z.value))
    return Edge(
        met,
        inward,
        (z - dual.where(at_high, high, low)) * inward,
        dual.lift(law.onset(at_high, *shapes)),
        z + lax.stop_gradient(jnp.where(met, inward * step, 0)),
    )


def starting_slope(order: Real, nearby: Real) -> Array:
    """The slope at zero of `c * distance**order`, given the slope nearby."""
    return jnp.where(order == 1, nearby, jnp.where(order > 1, 0, jnp.inf))


def with_stretch(result: Dual, z: Array) -> Dual:
    """Add the slope that a change of scale brings through z."""
    if POINT not in result.slopes:
        return result
    return Dual(result.value, result.slopes | {STRETCH: dual.times(z, result.slope(POINT))})


def inner_density(law: Law, z: Dual, shapes: Sequence[Dual]) -> Dual:
    """The log density inside the support."""
    found = law.density(z, *shapes)
    if STRETCH in found.slopes or not z.slopes:
        return found
    return Dual(found.value, found.slopes | {STRETCH: z.value * found.slope(POINT) + 1})


def density(law: Law, z: Dual, shapes: Sequence[Dual], log_scale: Real, *, log: bool) -> Dual:
    """The density or its log, divided by the scale."""
    low, high = law.ends(shapes)
    outside = jnp.abs(z.value) == jnp.inf
    if edge := meet_edge(law, z, shapes):
        outside |= (z.value < low.value) | (z.value > high.value)
        outside |= edge.met & (edge.power.value == jnp.inf)
    nearby = found = inner_density(law, edge.inside if edge else z, shapes) - log_scale
    if edge:
        found = dual.where(edge.met, _log_limit(nearby, edge, z.value), nearby)
    found = dual.where(outside, -jnp.inf, found)
    if log:
        return found
    value = jnp.exp(found.value)
    result = dual.scaled_slopes(found, value) + value
    if edge and z.slopes:
        slope = jnp.exp(nearby.value) * nearby.slope(POINT) * edge.inward
        rise = dual.scaled_slopes(edge.distance, starting_slope(edge.power.value, slope))
        result = dual.where(edge.met & (edge.power.value > 0), with_stretch(rise, z.value), result)
    return result


def _log_limit(nearby: Dual, edge: Edge, z: Array) -> Dual:
    power = edge.power.value
    if not (edge.power.slopes or isinstance(power, Array)) and power in (0, np.inf):
        return nearby
    steep = dual.scaled_slopes(edge.distance, jnp.where(power == 0, 0, power * jnp.inf))
    value = jnp.where(power == 0, nearby.value, -power * jnp.inf)
    return Dual(value, (nearby + with_stretch(steep, z)).slopes) + dual.scaled_slopes(
        edge.power, -jnp.inf
    )


def mass(law: Law, k: Array, shapes: Sequence[Dual], *, log: bool) -> Dual:
    """The probability of a count, or its log."""
    (low, high), (least, most) = law.ends(shapes), law.reachable(shapes)
    outside = (k < low.value) | (k > high.value) | (jnp.floor(k) < k) | jnp.isinf(k)
    nearby = law.density(Dual(jnp.where(outside, jnp.nan, k) if law.loops else k), *shapes)
    result = nearby if log else dual.exp(nearby)
    if law.reach:
        certain = Dual(float(not log), result.slopes)
        impossible = _steep(nearby, k) - jnp.inf if log else _flushed(result, k)
        result = dual.where((k == least) & (k == most), certain, result)
        result = dual.where((k < least) | (k > most), impossible, result)
    return dual.where(outside, -jnp.inf if log else 0.0, result)


def _flushed(nearby: Dual, like: Array) -> Dual:
    """At a degenerate shape: zero, with the slopes that are more than a trace of the nudge."""
    floor = nudge(like) ** 0.75
    return Dual(0.0, {i: jnp.where(jnp.abs(s) > floor, s, 0) for i, s in nearby.slopes.items()})


def _steep(nearby_log: Dual, like: Array) -> Dual:
    """At a degenerate shape: zero, with the infinite slopes of a vanishing probability's log."""
    least = 0.5 / nudge(like)
    slopes = {
        i: jnp.where(jnp.abs(s) > least, s * jnp.inf, 0) for i, s in nearby_log.slopes.items()
    }
    return Dual(0.0, slopes)


class Place(NamedTuple):
    """The tails at a point. The last two hold only slopes, for where a tail is empty."""

    split: Split
    none_below: Array
    none_above: Array
    rise: Dual  # of the lower tail
    steep: Dual  # of the empty tail's log

    def probability(self, upper: bool, *, log: bool) -> Dual:
        empty, full = (self.none_below, self.none_above)[:: -1 if upper else 1]
        change = -self.rise if upper else self.rise
        found = dual.where(full, change + float(not log), self.split.probability(upper, log=log))
        return dual.where(empty, self.steep - jnp.inf if log else change + 0.0, found)

    def change(self, level: Array, share: Array | None = None) -> Dual:
        """As `Split.change`."""
        ends = dual.scaled_slopes(self.rise, jnp.exp(-level))
        return dual.where(self.none_below | self.none_above, ends, self.split.change(level, share))


def place(law: Law, z: Dual, shapes: Sequence[Dual]) -> Place:
    if law.discrete:
        return _place_count(law, jnp.floor(z.value), shapes)
    low, high = law.ends(shapes)
    none_below, none_above = z.value <= low.value, z.value >= high.value
    if law.periodic:
        none_below, none_above = z.value == -jnp.inf, z.value == jnp.inf
    rise = steep = Dual(0.0)
    unwanted, edge = none_below | none_above, meet_edge(law, z, shapes)
    if edge:
        z, unwanted = edge.inside, unwanted & ~edge.met
    # A loop takes no steps for NaN.
    point = z if law.elementary else Dual(jnp.where(unwanted, jnp.nan, z.value), z.slopes)
    split = law.tails(point, *shapes)
    if edge and z.slopes:
        nearby = split.probability(False, log=False).slope(POINT)
        height = jnp.where(edge.met, starting_slope(edge.power.value + 1, nearby), 0)
        rise = dual.scaled_slopes(edge.distance, height * edge.inward)
        steep = dual.scaled_slopes(edge.distance, jnp.where(edge.met, jnp.inf, 0))
    return Place(split, none_below, none_above, rise, steep)


def _place_count(law: Law, k: Array, shapes: Sequence[Dual]) -> Place:
    (low, high), (least, most) = law.ends(shapes), law.reachable(shapes)
    outside = (k < low.value) | (k >= high.value) | jnp.isinf(k)
    split = law.tails(Dual(jnp.where(outside, jnp.nan, k)), *shapes)
    rise = steep = Dual(0.0)
    if law.reach:
        rise = dual.where(outside, 0.0, _flushed(split.probability(False, log=False), k))
        steep = dual.where(outside, 0.0, _steep(split.probability(split.upper, log=True), k))
    return Place(split, (k < least) | (k == -jnp.inf), k >= most, rise, steep)
