"""Starting the chains, and the windows in which they learn a metric and their step sizes."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import fisher
from .chain import SEARCH, Plan
from .chains import Chains, Rows
from .metric import Floats, Metric
from .nuts import DIVERGENCE

_JITTER = 2.0
_START_TRIES = 100
_CANDIDATES = 16  # starts that are compared, at least
_CLIFF = 100  # times the fall from the best start to the upper quartile
_FIRST_WINDOW = 5
_LAST_SHARE = 0.1  # of warmup, in which only the step size moves
_NUMBERS_KEPT = 2**22  # of a window's positions
_EARLY = 100  # draws, until which the metric is too rough to be worth a deep tree
_EARLY_DEPTH = 6
_ENOUGH = 0.03  # effective draws in a chain's window, for each draw of warmup
_PATIENCE = 40  # draws before a chain can count as stuck
_NEGLIGIBLE = 20  # a fall in log probability
_NEAR_MISS = 20  # an energy error that is some thirty times as common as a divergence
_ACCEPTANCE, _MOST_ACCEPTANCE = 0.8, 0.96


def start_chains(chains: Chains, initial: Floats) -> None:
    """Each chain takes the first of its jittered points that is finite and not absurdly low.

    Where a density falls off a cliff, as an explosive time series does, a chain may never climb
    out. Taking each chain's best point instead would gather them in one mode.
    """
    count = len(chains.states)
    tried: list[Floats] = []
    started, heights = np.zeros(count, bool), np.zeros((0, count))
    while len(tried) < _START_TRIES and (len(tried) * count < _CANDIDATES or not started.all()):
        attempt = len(tried)
        # Where many points fail, every other try is closer, and the rest go further.
        closer = attempt % 2 and attempt * count >= _CANDIDATES
        radius = _JITTER * (0.4 ** (attempt // 2) if closer else 1 + attempt / 40)
        chains.positions[:] = initial + chains.rng.uniform(-radius, radius, chains.positions.shape)
        chains.tuning.log_density[:] = -np.inf
        deque(chains.run(Plan(1, 1, 0)))
        tried.append(chains.states.copy())
        heights = np.vstack([heights, chains.tuning.log_density])
        if not (finite := np.sort(heights[heights > -np.inf])[::-1]).size:
            continue
        fair = heights >= finite[0] - _CLIFF * (1 + finite[0] - finite[len(finite) // 4])
        started = fair.any(0)
    if not started.any():
        raise ValueError(
            f"The log density or its gradient is not finite at initial, nor at {_START_TRIES} "
            "points around it for each chain. Give an initial point where both are finite, or "
            "give lower and upper for the parameters that are bounded."
        )
    chains.states[:] = np.array(tried)[fair.argmax(0), np.arange(count)]
    chains.tuning.gradients[:] = len(tried)
    _restart(chains, ~started, started)
    # A normal's gradient grows as one over its variance.
    slopes = np.exp(np.log(np.clip(np.abs(chains.gradients), 1e-100, 1e100)).mean(0))
    chains.use(Metric.diagonal(np.where(slopes > 1e-99, slopes**-0.5, 1)))
    chains.tuning.search[:] = SEARCH


def _restart(chains: Chains, lost: NDArray[np.bool_], sound: NDArray[np.bool_]) -> None:
    counts = chains.tuning.gradients.copy()
    chains.states[lost] = chains.states[chains.rng.choice(np.flatnonzero(sound), lost.sum())]
    chains.tuning.gradients[:] = counts


class Warmup:
    """Windows that double learn the metric, and a last one sets the step sizes.

    Once a window holds enough effective draws, more would not improve the metric. The draws that
    are left over then take a single leapfrog step each.
    """

    def __init__(
        self, chains: Chains, max_depth: int, acceptance: float | None, report: Callable[[int], Any]
    ):
        self._chains, self._max_depth, self._report = chains, max_depth, report
        self._goal, self._goal_is_given = acceptance or _ACCEPTANCE, acceptance is not None
        self.restarts = 0

    def run(self, draws: int) -> None:
        chains, done = self._chains, 0
        closing = max(int(draws * _LAST_SHARE), min(draws, 10), 1)
        while (left := draws - closing - done) >= _FIRST_WINDOW:
            length = max(done, _FIRST_WINDOW)
            length = left if 2 * length > left else length
            done += length
            early = done < min(_EARLY, draws / 2)
            window = self._window(
                length, min(self._max_depth, _EARLY_DEPTH if early else self._max_depth)
            )
            sound = self._restart_stuck(window, done)
            positions, gradients = window.positions[:, sound], window.gradients[:, sound]
            calm = self._mind_divergences(window["max_energy_error"][:, sound], early)
            settled = not early and sound.all() and _least_ess(positions) * length > _ENOUGH * draws
            chains.use(fisher.learn(positions, gradients, chains.metric, chains.rng))
            chains.tuning.search[:], chains.tuning.age[:] = SEARCH, 0
            if settled and calm:
                break
        self._window(closing, self._max_depth)
        for rows in chains.run(Plan(max(draws - done - closing, 0), 1, 0)):
            self._report(len(rows.table))

    def _window(self, length: int, depth: int) -> Rows:
        """Its last draws, if they are too many to keep."""
        most = max(_NUMBERS_KEPT // self._chains.positions.size, 16)
        parts: deque[Floats] = deque()
        for rows in self._chains.run(Plan(length, depth, self._goal)):
            parts.append(rows.table)
            while sum(map(len, parts)) - len(parts[0]) >= most:
                parts.popleft()
            self._report(len(rows.table))
        return Rows(np.concatenate(parts)[-most:])

    def _restart_stuck(self, window: Rows, done: int) -> NDArray[np.bool_]:
        """Returns the chains to learn from: those whose density is near the best one's."""
        late = Rows(window.table[len(window.table) // 2 :])
        heights, size = late["lp"].mean(0), late.positions.shape[-1]
        best = heights.argmax()
        gap = _NEGLIGIBLE + size + 4 * late["lp"][:, best].std()
        leading: NDArray[np.bool_] = heights >= heights[best] - gap
        if leading.all() or done < _PATIENCE:
            return leading
        # A region's log probability is its mean log density plus its entropy. The spread of the
        # draws bounds that from above, and the spread of the gradients from below. A chain in a
        # mode that might matter stays there, for R-hat to find.
        with np.errstate(all="ignore"):
            most = heights + np.log(late.positions.std(0)).sum(1)
            least = heights[best] - np.log(np.abs(late.gradients[:, best]).max(0)).sum()
        stuck = ~leading & (most < least - _NEGLIGIBLE)
        _restart(self._chains, stuck, leading)
        self.restarts += int(stuck.sum())
        return leading

    def _mind_divergences(self, errors: Floats, early: bool) -> bool:
        """Raise the goal if near misses are frequent. Returns whether divergences are rare."""
        errors = errors[len(errors) // 8 :]  # the first step sizes are rough
        if not (early or self._goal_is_given):
            caution = (1 + (errors > _NEAR_MISS).mean() / 0.004) ** (1 / 3)
            self._goal = min(1 - (1 - self._goal) / caution, _MOST_ACCEPTANCE)
        return bool((errors >= DIVERGENCE).mean() < 0.005)


def _least_ess(positions: Floats) -> float:
    """Of a draw, for the parameter that moves least between draws beside its spread."""
    jumps = (np.diff(positions, axis=0) ** 2).mean((0, 1))
    with np.errstate(all="ignore"):
        slack = np.nan_to_num(jumps / positions.var((0, 1)) / 2).min()  # 1 - autocorrelation
    return float(min(slack / (2 - min(slack, 1)), 1))
