"""The log probability of a range.

With F and S the two tails, `P = F(high) S(low) (1 - odds(low) / odds(high))`. No factor
cancels in either tail. The last one does over a narrow range, and there the density is summed.
"""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics import dual
from ..numerics.control import filled, when
from ..numerics.dual import Dual, Real
from ..special.elementary import log_complement
from .edges import Place, inner_density, place, with_stretch
from .law import HIGH, LOW, POINT, STRETCH, Law, abrupt

# discrete -> the greatest changes, in the log odds and the log density, that Gauss's rule takes
_NARROW = {False: (1 / 8, 1 / 24), True: (1 / 32, 1 / 48)}


class Span(NamedTuple):
    """Both ends of a range, stacked on a first axis so that their tails compile once."""

    ends: Array
    place: Place

    def logs(self, upper: bool) -> Array:
        found: Array = self.place.probability(upper, log=True).value
        return found

    def changes(self, level: Array, shares: Array | None = None) -> tuple[Dual, Dual]:
        """The slopes of the lower tail at each end, over `exp(level)`."""
        change = filled(with_stretch(self.place.change(level, shares), self.ends), self.ends)
        low, high = (jax.tree.map(operator.itemgetter(i), change) for i in (0, 1))
        return _named(low, LOW), _named(high, HIGH)


def _named(change: Dual, key: int) -> Dual:
    own = {key: change.slopes[POINT]} if POINT in change.slopes else {}
    return Dual(0.0, change.slopes | own)


def span(law: Law, low: Dual, high: Dual, shapes: Sequence[Dual], like: Array) -> Span:
    """For counts, both ends are in the range."""
    first = jnp.ceil(low.value) - 1 if law.discrete else low.value
    last = jnp.floor(high.value) if law.discrete else high.value
    ends = jnp.stack(filled([first, last], like))
    return Span(ends, place(law, Dual(ends, low.slopes), shapes))


def turns(z: Array) -> Array:
    """Whole circles from the central one."""
    return jnp.where((jnp.abs(z) <= math.pi) | jnp.isinf(z), 0, jnp.round(z / (2 * math.pi)))


def log_interval(law: Law, low: Dual, high: Dual, width: Array, shapes: Sequence[Dual]) -> Dual:
    """`width` is `high - low`, from before they were rounded to the standard scale."""
    like = sum((x.value for x in shapes), low.value + high.value)
    circles = [turns(x.value) if law.periodic else 0.0 for x in (low, high)]
    found = span(law, low - 2 * math.pi * circles[0], high - 2 * math.pi * circles[1], shapes, like)
    lower, upper = found.logs(False), found.logs(True)
    behind = jnp.where(lower[0] == -jnp.inf, lower[0], lower[0] - lower[1])
    beyond = jnp.where(upper[1] == -jnp.inf, upper[1], upper[1] - upper[0])
    odds = jnp.where(behind + beyond > 0, 0, behind + beyond)
    rest = log_complement(odds)
    value = lower[1] + upper[0] + rest
    most_odds, most_spread = _NARROW[law.discrete]
    # Beside an end where the density is smooth, the odds change fast and it does not.
    narrow = width < 1 if law.onset is abrupt or law.periodic else odds > -most_odds
    if law.periodic:
        extra = circles[1] - circles[0]
        around = jnp.logaddexp(jnp.logaddexp(upper[0], lower[1]), jnp.log(extra - 1))
        value, narrow = jnp.where(extra > 0, around, value), narrow & (extra == 0)
        ends = jnp.stack(filled([low.value, high.value], like))
        found = Span(ends, found.place)
    if law.across_kink:
        across = narrow & (low.value < 0) & (high.value > 0)
        value = jnp.where(across, law.across_kink(low.value, high.value), value)
        narrow &= ~across
    if law.onset is abrupt:
        least, most = law.reachable(shapes)
        narrow &= (low.value >= least) & (high.value <= most)
    if law.discrete:
        width = found.ends[1] - found.ends[0]
    empty = width <= 0
    value = jnp.where(empty, -jnp.inf, value)
    shares = jnp.where(
        found.place.split.upper,
        jnp.stack([-lower[1], beyond - lower[1]]),
        jnp.stack([behind - upper[0], -upper[0]]),
    )
    below, above = found.changes(value, None if law.periodic else jnp.exp(shares - rest))
    result = above - below
    kept = {i: s if i in (LOW, HIGH) else jnp.where(empty, 0, s) for i, s in result.slopes.items()}
    result = Dual(value, kept)

    def summed() -> Dual:
        start = found.ends[0] + 0.5 * law.discrete
        total, spread = _gauss_sum(law, Dual(start, low.slopes), width, shapes)
        return dual.where(spread < most_spread, total, result)

    return when(narrow & ~empty, summed, result, like)


def _rule(law: Law, width: Array) -> tuple[Sequence[Real], Sequence[Real]]:
    """The nodes in [0, 1] and weights of Gauss's rule for an integral, or for a sum of counts."""
    if not law.discrete:
        nodes, weights = np.polynomial.legendre.leggauss(8)
        return ((1 + nodes) / 2).tolist(), (weights / 2).tolist()
    grain = 1 / (width * width)
    square = jnp.where(width == 1, 0.25, (3 - 7 * grain) / 20)
    outer, reach = (1 - grain) / (24 * square), jnp.sqrt(square) * (width > 1)
    return [0.5 - reach, 0.5, 0.5 + reach], [outer, 1 - 2 * outer, outer]


def _gauss_sum(law: Law, start: Dual, width: Array, shapes: Sequence[Dual]) -> tuple[Dual, Array]:
    """The log probability, and how far the log density strays from its value in the middle."""
    shares, weights = (jnp.stack(filled(row, start.value)) for row in _rule(law, width))
    nodes = start + width * shares
    logs = filled(inner_density(law, nodes, shapes), nodes.value)
    middle = logs.value[len(shares) // 2]
    terms = weights * jnp.exp(logs.value - middle)
    total = terms.sum(0)
    slopes = {i: (terms * slope).sum(0) / total for i, slope in logs.slopes.items()}
    if STRETCH in slopes:
        slopes[HIGH] = (terms * shares * logs.slope(POINT)).sum(0) / total + 1 / width
        slopes[LOW] = slopes[POINT] - slopes[HIGH]
    return Dual(middle + jnp.log(total * width), slopes), jnp.abs(logs.value - middle).max(0)
