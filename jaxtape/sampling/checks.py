"""The warnings that a bad run gives."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import diagnostics
from .metric import Floats

_MOST_RHAT = 1.01
_LEAST_ESS = 100  # for each chain
_SCREEN = 2.5  # times that, under which a parameter's rough ESS earns it the full diagnostics
_MOST_EXAMINED = 64
_NAMED = 4


class _Namer(NamedTuple):
    names: Callable[[], Sequence[str]]  # a large model's are made only if they are needed

    def __call__(self, columns: Any, values: Any = None, style: str = "") -> str:
        labels = [self.names()[i] for i in columns[:_NAMED]]
        if values is not None:
            labels = [f"{x} ({value:{style}})" for x, value in zip(labels, values, strict=False)]
        return ", ".join(labels) + " and more" * (len(columns) > _NAMED)


def problems(
    draws: Floats, stats: Mapping[str, Any], names: Callable[[], Sequence[str]]
) -> Iterator[str]:
    """`draws` is (chains, draws, parameters)."""
    (chains, count, size), listed = draws.shape, _Namer(functools.cache(names))
    if (diverging := stats["diverging"]).any():
        # The share of draws below those that diverged, which heavy tails cannot sway
        distinct = np.unique(stats["lp"][diverging], return_index=True)[1]
        typical = draws[diverging][distinct[:: len(distinct) // 32 + 1]]
        some = draws[:, :: count // 16 + 1].reshape(-1, 1, size)
        shift = np.abs((some < typical).mean((0, 1)) - 0.5)
        yield (
            f"{diverging.sum()} of {diverging.size} transitions diverged, so the draws may be "
            f"biased. They stand out most in {listed(np.argsort(-shift)[:2])}. Try "
            "target_accept=0.99, a non-centred form, or lower and upper where the density ends."
        )
    if count < 8:
        yield f"{count} draws a chain are too few to check. Try fit.extend(1000)."
        return
    moves = (np.diff(stats["lp"]) != 0) | (np.diff(draws[..., 0]) != 0)
    if (frozen := np.flatnonzero(moves.mean(1) < 0.05)).size:
        yield (
            f"Chains {frozen.tolist()} are frozen: {listed(range(size))} hardly moved. Look for a "
            "jump in the density or a wrong gradient, or try another initial point."
        )
    rough = diagnostics.rough_ess(draws)
    worst = np.argsort(rough)
    if (saturated := stats["reached_max_treedepth"].mean()) > 0.01:
        yield (
            f"{saturated:.0%} of the trees reached max_depth. The slowest parameters are "
            f"{listed(worst[:2])}. Check that the density is proper, reparameterise, or raise "
            "max_depth."
        )
    least = _SCREEN * _LEAST_ESS * chains * max(count / 1000, 1)
    if (suspects := worst[rough[worst] < least][:_MOST_EXAMINED]).size:
        yield from _unconverged(draws, suspects, listed)


def _unconverged(draws: Floats, suspects: Any, listed: _Namer) -> Iterator[str]:
    found = diagnostics.convergence(np.moveaxis(draws[..., suspects], 2, 0))
    rhat, ess = found["r_hat"], np.minimum(found["ess_bulk"], found["ess_tail"])
    if (high := np.argsort(-rhat)[: (rhat > _MOST_RHAT).sum()]).size:
        yield (
            f"R-hat is above {_MOST_RHAT} for {listed(suspects[high], rhat[high], '.3f')}: the "
            "chains disagree. Look for separate modes, or try more warmup and draws."
        )
    if (low := np.argsort(ess)[: (ess < _LEAST_ESS * len(draws)).sum()]).size:
        yield (
            f"The effective sample size (ESS) is under {_LEAST_ESS} a chain for "
            f"{listed(suspects[low], ess[low], '.0f')}. Try fit.extend for more draws, or "
            "reparameterise."
        )
