"""Every univariate family of `jaxtape.stats` as a NumPyro distribution, censored or truncated.

It needs the `numpyro` extra.
"""

from jaxtape_primitives import stats
from jaxtape_primitives.stats.distribution import Distribution

from .adapter import Adapted, adapt
from .model import sample
from .partial import IntervalCensored, LeftCensored, RightCensored, Truncated

_FAMILIES = {
    name: adapt(family) for name, family in vars(stats).items() if isinstance(family, Distribution)
}
globals().update(_FAMILIES)

__all__ = ["IntervalCensored", "LeftCensored", "RightCensored", "Truncated", "sample"]
__all__ += sorted(_FAMILIES)


def __getattr__(name: str) -> type[Adapted]:  # tells type checkers what a family's name holds
    raise AttributeError(f"jaxtape.numpyro has no {name}.")
