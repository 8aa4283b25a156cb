"""The chains' state on the host, between calls of the compiled program."""

import copy
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .chain import STATISTICS, Plan, Tuning
from .devices import Runner
from .metric import Floats, Metric

_NUMBERS_PER_CALL = 2**16  # in a chain's momenta
_MOST_DRAWS_PER_CALL = 500
_SECONDS_PER_CALL = 0.25  # so that Ctrl-C and the progress bar respond
_SCALARS = len(Tuning._fields)


class Rows:
    """What the program reported for some draws. Each part is (draws, chains, ...)."""

    def __init__(self, table: Floats):
        self.table, size = table, (table.shape[-1] - len(STATISTICS)) // 2
        self.positions = table[..., len(STATISTICS) : -size]
        self.gradients = self.constrained = table[..., -size:]  # in warmup, and after it

    def __getitem__(self, statistic: str) -> Floats:
        return self.table[..., STATISTICS.index(statistic)]


class Chains:
    def __init__(self, runner: Runner, count: int, size: int, seed: Any, dtype: Any):
        self.runner, self.dtype, self._size = runner, dtype, size
        self.states = np.zeros((count, _SCALARS + 2 * size))
        # Separate streams keep the draws the same however they are divided into calls.
        self.rng, *self._streams = np.random.default_rng(seed).spawn(1 + 2 * count)
        self._room = int(np.clip(_NUMBERS_PER_CALL // size, 4, _MOST_DRAWS_PER_CALL))
        self._stride = 8
        self.use(Metric.diagonal(np.ones(size)))

    @property
    def tuning(self) -> Tuning:
        """Views of each chain's scalars."""
        return Tuning(*self.states.T[:_SCALARS])

    @property
    def positions(self) -> Floats:
        return self.states[:, _SCALARS : -self._size]

    @property
    def gradients(self) -> Floats:
        return self.states[:, -self._size :]

    def use(self, metric: Metric) -> None:
        self.metric, self._packed = metric, metric.packed(self.dtype)

    def fork(self) -> "Chains":
        forked = copy.copy(self)
        forked.states, forked._streams = copy.deepcopy((self.states, self._streams))
        return forked

    def run(self, plan: Plan) -> Iterator[Rows]:
        """Make the draws, a call at a time."""
        count, size = self.positions.shape
        noise = np.empty((count, self._room, size))
        seeds, left = np.empty((count, self._room), np.uint64), plan.draws
        while left:
            draws, start = min(left, self._room, self._stride), time.perf_counter()
            for chain in range(count):
                self._streams[2 * chain].standard_normal(out=noise[chain, :draws])
                seeds[chain, :draws] = self._streams[2 * chain + 1].bit_generator.random_raw(draws)
            inputs = [
                np.asarray(x, self.dtype) for x in (plan._replace(draws=draws), self.states, noise)
            ]
            states, table = self.runner(
                self._packed, *inputs, seeds.view(np.uint32).reshape(count, -1, 2)
            )
            self.states, left = states, left - draws
            # Processes must agree on every call, so they cannot go by their clocks.
            seconds = time.perf_counter() - start if jax.process_count() == 1 else 0.01
            self._stride = int(np.clip(draws * _SECONDS_PER_CALL / seconds, 1, self._room))
            yield Rows(table)
