"""The warnings that a bad run gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import diagnostics
from .metric import Floats

_MOST_RHAT = 1.01
_LEAST_ESS = 100  # for each chain
_SCREEN = 2.5  # times that, under which a parameter's rough ESS earns it the full diagnostics
_MOST_EXAMINED = 64
_NAMED = 4


def problems(
    draws: Floats, stats: Mapping[str, Any], names: Callable[[], Sequence[str]]
) -> Iterator[str]:
    """`draws` is (chains, draws, parameters)."""
    chains, count, _ = draws.shape

    def listed(columns: Any, values: Any = None, style: str = ".3g") -> str:
        labels = [names()[i] for i in columns[:_NAMED]]
        if values is not None:
            labels = [
                f"{label} ({value:{style}})" for label, value in zip(labels, values, strict=False)
            ]
        return ", ".join(labels) + (" and more" if len(columns) > _NAMED else "")

    if (diverging := stats["diverging"]).any():
        shift = np.abs(draws[diverging].mean(0) - draws.mean((0, 1))) / draws.std((0, 1))
        yield (
            f"{diverging.sum()} of {diverging.size} transitions diverged, so the draws may be biased. "
            f"They stand out most in {listed(np.argsort(-shift)[:2])}. Try target_accept=0.99, a "
            "non-centred form, or lower and upper where the density ends."
        )
    if count < 8:
        yield f"{count} draws a chain are too few to check. Try fit.extend(1000)."
        return
    moves = (np.diff(stats["lp"]) != 0) | (np.diff(draws[..., 0]) != 0)
    if (frozen := np.flatnonzero(moves.mean(1) < 0.05)).size:
        yield (
            f"Chains {frozen.tolist()} are frozen: {listed(range(draws.shape[2]))} hardly moved. Look for "
            "a jump in the density or a wrong gradient, or try another initial point."
        )
    rough = diagnostics.rough_ess(draws)
    worst = np.argsort(rough)
    worst = (
        worst[np.ptp(draws[:, :: max(count // 8, 1)], (0, 1))[worst] > 0]
        if not frozen.size
        else worst
    )
    if (saturated := stats["reached_max_treedepth"].mean()) > 0.01:
        yield (
            f"{saturated:.0%} of the trees reached max_depth. The slowest parameters are "
            f"{listed(worst[:2])}. Check that the density is proper, reparameterise, or raise max_depth."
        )
    suspects = worst[rough[worst] < _SCREEN * max(_LEAST_ESS * chains, draws[..., 0].size / 10)][
        :_MOST_EXAMINED
    ]
    if not suspects.size:
        return
    found = diagnostics.convergence(np.moveaxis(draws[..., suspects], 2, 0))
    rhat, ess = found["r_hat"], np.minimum(found["ess_bulk"], found["ess_tail"])
    if (high := np.argsort(-rhat)[: (rhat > _MOST_RHAT).sum()]).size:
        yield (
            f"R-hat is above {_MOST_RHAT} for {listed(suspects[high], rhat[high], '.3f')}: the chains disagree. "
            "Look for separate modes, or try more warmup and draws."
        )
    if (low := np.argsort(ess)[: (ess < _LEAST_ESS * chains).sum()]).size:
        yield (
            f"The effective sample size (ESS) is under {_LEAST_ESS} a chain for {listed(suspects[low], ess[low], '.0f')}. "
            "Try fit.extend for more draws, or reparameterise."
        )
