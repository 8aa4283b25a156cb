"""Find stretches of a graph that repeat: the same operations, reading a fixed distance back."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tape.call import Call, Signature
from ..tape.graph import Graph
from .indexing import Positions
from .operations import LINEAR

_LEAST_STEPS = 6
_LONGEST_LAG = 32  # steps back that a loop carries
_MOST_SEARCHES = 64


@dataclass(frozen=True)
class Stretch:
    """Repeating nodes: `nodes[t, s]` is slot s of step t, and `inputs[t]` all their inputs."""

    start: int  # in the sequence
    nodes: Positions
    inputs: Positions
    reach: list[int | None]  # for each column of inputs, its place from the step's start
    columns: list[range]  # of each slot


def deep_nodes(graph: Graph, by_depth: bool) -> Positions:
    """All but the wide layers near the inputs and the outputs, where merging upsets the period."""
    depth, height = graph.depths(), graph.table(0)
    for node in range(len(graph) - 1, -1, -1):
        above = height[node] + 1
        for source in graph.inputs[node]:
            if height[source] < above:
                height[source] = above

    def past_the_bulge(levels: Any) -> Any:
        widths = np.bincount(levels)
        wide = np.flatnonzero(
            widths[: min(64, len(widths) // 3)] > 3 * np.percentile(widths, 75) + 4
        )
        return levels > (wide[-1] if len(wide) else 0)

    depths, heights = (np.array(levels[: len(graph)]) for levels in (depth, height))
    if not len(graph) or depths.max() < 2 * _LEAST_STEPS:
        return np.zeros(0, np.intp)
    nodes = np.flatnonzero(past_the_bulge(depths) & past_the_bulge(heights) & (depths > 1))
    return nodes[np.argsort(depths[nodes], kind="stable")] if by_depth else nodes


class Search:
    """Looks for repeating stretches in a sequence of nodes."""

    def __init__(self, graph: Graph, sequence: Positions):
        self._sequence = sequence
        nodes = sequence.tolist()
        kinds: dict[tuple[Any, ...], int] = {}
        tokens = [kinds.setdefault(_kind(graph, node), len(kinds)) for node in nodes]
        self._tokens = np.array(tokens)
        self._text = "".join(map(chr, (self._tokens % 50_000).tolist()))  # for str.find
        self._inputs = np.fromiter(
            itertools.chain.from_iterable(graph.inputs[i] for i in nodes), np.intp
        )
        self._ends = np.cumsum([0, *(len(graph.inputs[i]) for i in nodes)])
        rank = np.array(graph.table(-1))
        rank[sequence] = np.arange(len(sequence))
        self._ranks = rank[self._inputs]
        self._is_call = [isinstance(key[-1], Call | Signature) for key in kinds]

    def stretches(self) -> Iterator[Stretch]:
        ranges = [(0, len(self._sequence))]
        for _ in range(_MOST_SEARCHES):
            ranges.sort(key=lambda bounds: bounds[1] - bounds[0])
            if not ranges or ranges[-1][1] - ranges[-1][0] < 2 * _LEAST_STEPS:
                return
            low, high = ranges.pop()
            middle = (low + high) // 2
            stretch = next(
                filter(
                    None,
                    (self._grow(low, middle, high, p) for p in self._periods(low, middle, high)),
                ),
                None,
            )
            if stretch:
                yield stretch
            end = stretch.start + stretch.nodes.size if stretch else middle
            ranges += [(low, stretch.start if stretch else middle), (end, high)]

    def _periods(self, low: int, middle: int, high: int) -> Iterator[int]:
        longest = (high - low) // _LEAST_STEPS
        for width in (min(longest, 1024), min(longest, 16)):
            probe, place = self._text[middle : middle + width], middle
            for _ in range(64):
                place = self._text.find(probe, place + 1, middle + longest + width)
                if place < 0:
                    break
                yield place - middle

    def _rows(self, values: Positions, start: int, period: int, count: int) -> Positions:
        return values[self._ends[start] : self._ends[start + period * count]].reshape(count, -1)

    def _pattern(self, start: int, period: int, high: int) -> tuple[Any, Any] | None:
        """From three steps: which input columns move with the step, and where they point."""
        if start + 3 * period > high:
            return None
        tokens = self._tokens[start : start + 3 * period].reshape(3, period)
        if np.any(tokens != tokens[0]):
            return None
        ranks = self._rows(self._ranks, start, period, 3)
        reach = ranks[0] - start
        moving = (
            np.all(np.diff(ranks, axis=0) == period, 0)
            & (ranks[0] >= 0)
            & (reach >= -_LONGEST_LAG * period)
        )
        return None if np.any(ranks[:, ~moving] >= start) else (moving, reach)

    def _grow(self, low: int, middle: int, high: int, period: int) -> Stretch | None:
        """The longest stretch of this period through the middle."""
        if not (pattern := self._pattern(middle, period, high)):
            return None
        middle -= (
            -self._best_cut(middle, period, pattern[1][pattern[0]], np.flatnonzero(pattern[0]))
            % period
        )
        if middle < low or not (pattern := self._pattern(middle, period, high)):
            return None
        moving, reach = pattern
        start = low + (middle - low) % period
        tokens = self._tokens[start : high - (high - start) % period].reshape(-1, period)
        first, count = _run_through(
            np.all(tokens == self._tokens[middle : middle + period], 1), (middle - start) // period
        )
        start += first * period
        ranks = self._rows(self._ranks, start, period, count)
        expected = start + period * np.arange(count)[:, None] + reach[moving]
        regular = np.all((ranks[:, moving] == expected) & (expected >= 0), 1)
        first, count = _run_through(regular, (middle - start) // period)
        start += first * period
        # What does not move with the step must be known before the loop starts.
        known = np.all(ranks[first : first + count, ~moving] < start, 1)
        count = count if known.all() else int(np.argmin(known))
        lag = -(reach[moving].min(initial=0) // period)
        if count < max(_LEAST_STEPS, 3 * lag) or start + count * period <= middle:
            return None
        ends = self._ends[start : start + period + 1] - self._ends[start]
        return Stretch(
            start,
            self._sequence[start : start + count * period].reshape(count, period),
            self._rows(self._inputs, start, period, count),
            [int(place) if moves else None for place, moves in zip(reach, moving, strict=True)],
            [range(a, b) for a, b in itertools.pairwise(ends.tolist())],
        )

    def _best_cut(self, start: int, period: int, sources: Positions, columns: Positions) -> int:
        """Where to start a step so that it carries least, and no call is cut from its outputs."""
        users = (
            np.searchsorted(
                self._ends[start : start + period + 1] - self._ends[start], columns, "right"
            )
            - 1
        )
        life = np.zeros(period, np.intp)
        np.maximum.at(life, sources % period, users - sources)
        weight = np.where(
            np.array(self._is_call)[self._tokens[start : start + period]], period * period, 1
        )
        change = np.zeros(2 * period + 1)
        np.add.at(change, np.arange(period) + 1, weight)
        np.add.at(change, np.arange(period) + 1 + life % period, -weight)
        alive = np.cumsum(change)
        return int(np.argmin(alive[:period] + alive[period : 2 * period]))


def _kind(graph: Graph, node: int) -> tuple[Any, ...]:
    operation, detail = graph.operations[node], graph.details[node]
    if isinstance(detail, Call):
        detail = detail if detail.data else detail.signature
    return operation, len(graph.inputs[node]), None if operation is LINEAR else detail


def _run_through(flags: Any, index: int) -> tuple[int, int]:
    """The start and length of the run of true flags that holds `index`."""
    gaps = np.flatnonzero(~np.r_[False, flags, False]) - 1
    after = int(np.searchsorted(gaps, index))
    return int(gaps[after - 1]) + 1, int(gaps[after] - gaps[after - 1]) - 1
