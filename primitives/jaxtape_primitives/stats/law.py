"""What a family declares: its standard form, with no location or scale."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics import dual
from ..numerics.dual import Dual, Real
from ..special.tails import Split

# A shape's slope is keyed by its position. These are the keys of the others.
POINT = -1  # the slope in the standard point z
STRETCH = -2  # minus the slope in log(scale)
CHANCE = -3  # the slope in a quantile's probability
LOW, HIGH = -4, -5  # the slopes in the ends of an interval


class Domain(NamedTuple):
    """The values that a shape may take."""

    name: str
    holds: Callable[[Array], Array]


REAL = Domain("real", jnp.isfinite)
EXTENDED = Domain("extended real", lambda x: ~jnp.isnan(x))
NONZERO = Domain("nonzero", lambda x: jnp.isfinite(x) & (x != 0))
POSITIVE = Domain("positive", lambda x: (x > 0) & (x < jnp.inf))
POSITIVE_OR_INFINITE = Domain("positive", lambda x: x > 0)
NONNEGATIVE = Domain("nonnegative", lambda x: (x >= 0) & (x < jnp.inf))
PROBABILITY = Domain("probability", lambda x: (x >= 0) & (x <= 1))
POSITIVE_PROBABILITY = Domain("probability", lambda x: (x > 0) & (x <= 1))
COUNT = Domain("count", lambda x: NONNEGATIVE.holds(x) & (x == jnp.floor(x)))

Ends = tuple[Dual | Real, Dual | Real]
REAL_LINE: Ends = -math.inf, math.inf
HALF_LINE: Ends = 0.0, math.inf


@dataclass(frozen=True, eq=False)
class Law:
    """Each function takes its own arguments and then the shapes, as `Dual`s unless it says so.

    It is called only for valid shapes and inside the support, or else with NaN.
    """

    summary: str
    density: Callable[..., Dual]  # (z) -> the log density or mass
    tails: Callable[..., Split]  # (z) -> P(Z <= z) or P(Z > z)
    shapes: Mapping[str, Domain] = field(default_factory=dict)
    support: Ends | Callable[..., Ends] = REAL_LINE
    # (at_high) -> k, where the density starts as distance**k from a finite end of the support
    onset: Callable[..., Dual | Real] | None = None
    quantile: Callable[..., Dual] | None = None  # (p, upper); without it, the tails are inverted
    guess: Callable[..., Array] | None = None  # (target), on arrays, to start that inversion
    draw: Callable[..., Array] | None = None  # (key, like), on arrays; without it, by inversion
    valid: Callable[..., Array] | None = None  # on arrays: a condition between the shapes
    discrete: bool = False
    reach: Callable[..., Ends] | None = None  # on arrays: the counts left by degenerate shapes
    periodic: bool = False  # the density repeats beyond the support, and the cdf keeps rising
    across_kink: Callable[[Array, Array], Array] | None = None  # log P(low < Z < high) around 0
    loops: bool = False  # whether the density loops or branches
    elementary: bool = False  # whether the tails and the quantile do neither

    def ends(self, shapes: Sequence[Dual]) -> tuple[Dual, Dual]:
        low, high = self.support(*shapes) if callable(self.support) else self.support
        return dual.lift(low), dual.lift(high)

    def reachable(self, shapes: Sequence[Dual]) -> tuple[Real, Real]:
        """The least and greatest points that can occur."""
        low, high = self.reach(*(x.value for x in shapes)) if self.reach else self.ends(shapes)
        return dual.lift(low).value, dual.lift(high).value

    def screen(self, shapes: Sequence[Array]) -> tuple[list[Array], Array | bool]:
        """The shapes, each NaN where it is invalid, and whether all are valid."""
        checks = [domain.holds(x) for domain, x in zip(self.shapes.values(), shapes, strict=True)]
        if self.valid:
            checks[0] &= self.valid(*shapes)
        valid: Array | bool = True
        for check in checks:
            valid = check & valid
        return [jnp.where(ok, x, jnp.nan) for ok, x in zip(checks, shapes, strict=True)], valid


def with_scores(value: Dual, z: Dual, score: Array, stretch: Array) -> Dual:
    """A log density with its slope in z, and `1 + z * score` in a form that does not cancel."""
    return Dual(value.value, value.slopes | ({POINT: score, STRETCH: stretch} if z.slopes else {}))


def nudge(x: Array) -> float:
    """Stands in for zero. Its square and its reciprocal are in range."""
    return math.sqrt(np.finfo(x.dtype).tiny)


def off_zero(x: Array) -> Array:
    # XLA would fold a constant addend into the 1 of a 1 - p, and lose it.
    return x + jnp.where(x == 0, nudge(x), 0)


def never_reached(*_: Dual | Array) -> float:
    """The onset of a density that vanishes faster than any power."""
    return math.inf


def abrupt(*_: Dual | Array) -> float:
    """The onset of a density that starts at a finite height."""
    return 0.0
