"""Find recurrences, and roll each into one loop node.

A recurrence shows as a stretch of deep nodes that repeats: the same operations, each reading
nodes a fixed distance back. One period is the loop's body. Only what lies on a cycle stays in
it, and the work before and after is left to be batched.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtape_primitives.registry.elementary import MULTIPLY

from ..tape.call import Call, Operand
from ..tape.graph import OUTPUT, VARIABLE, Graph
from .indexing import Positions
from .loop import Loop
from .operations import LINEAR, LOOP

_LEAST_STEPS = 6
_LONGEST_LAG = 32  # steps back that a loop carries
_MOST_SEARCHES = 64
_SCALAR_BODY = 48  # a larger body takes its inputs as vectors, so that its nodes batch


@dataclass(frozen=True)
class _Stretch:
    """Repeating nodes: `nodes[t, s]` is slot s of step t, and `inputs[t]` all their inputs."""

    start: int  # in the sequence
    nodes: Positions
    inputs: Positions
    reach: list[int | None]  # for each column of inputs, its place from the step's start
    columns: list[range]  # of each slot


def roll(graph: Graph, by_depth: bool) -> Graph:
    """Roll the recurrences that repeat in the order of recording, or in that of depth.

    The second finds series that were recorded one after another, and runs them side by side.
    """
    sequence = _deep_nodes(graph, by_depth)
    stretches = (
        sorted(_Search(graph, sequence).stretches(), key=lambda stretch: stretch.start)
        if len(sequence)
        else []
    )
    found = [(stretch, kept) for stretch in stretches if (kept := _cyclic_slots(graph, stretch))]
    return _rewrite(graph, sequence, found) if found else graph


def _deep_nodes(graph: Graph, by_depth: bool) -> Positions:
    """All but the wide layers near the inputs and the outputs, where merging upsets the period."""
    depth, height = graph.table(0), graph.table(0)
    for node, inputs in enumerate(graph.inputs):
        depth[node] = 1 + max([depth[i] for i in inputs], default=0)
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


class _Search:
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
        self._is_call = [isinstance(key[-1], Call) or hasattr(key[-1], "operands") for key in kinds]

    def stretches(self) -> Iterator[_Stretch]:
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

    def _grow(self, low: int, middle: int, high: int, period: int) -> _Stretch | None:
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
        return _Stretch(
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


def _cyclic_slots(graph: Graph, stretch: _Stretch) -> list[int]:
    """The slots that lie on a cycle or between two."""
    period = stretch.nodes.shape[1]
    sources = [
        {place % period for column in columns if (place := stretch.reach[column]) is not None}
        for columns in stretch.columns
    ]
    kept = set(range(period))
    while True:
        used = set().union(*(sources[slot] for slot in kept))
        remaining = {slot for slot in kept & used if sources[slot] & kept}
        if remaining == kept:
            break
        kept = remaining
    outputs = [
        s
        for s, node in enumerate(stretch.nodes[0])
        if graph.operations[node] is OUTPUT and sources[s] & kept
    ]
    if any((stretch.reach[stretch.columns[slot][0]] or 0) < 0 for slot in outputs):
        return []  # a call's results cannot be carried before they are taken apart
    return sorted(kept.union(outputs))


class _Body:
    """Builds the loop for the kept slots of a stretch."""

    def __init__(self, graph: Graph, sequence: Positions, stretch: _Stretch, kept: list[int]):
        self._graph, self._sequence, self._stretch = graph, sequence, stretch
        self._period, self._kept = stretch.nodes.shape[1], set(kept)
        self._body = Graph(graph.literals)
        self._made: dict[int, int] = {}  # slot -> body node
        self._waits: list[float] = []
        # What the body reads, by role: key -> (body node, the outer nodes that supply it)
        self._reads: dict[str, dict[Any, tuple[int, Any]]] = {
            role: {} for role in ("state", "row", "data", "fixed")
        }
        for slot in kept:
            self._made[slot] = self._copy(slot)

    def _read(self, role: str, key: Any, supply: Any) -> int:
        if key not in self._reads[role]:
            self._reads[role][key] = self._body.add(VARIABLE, ()), supply
        return self._reads[role][key][0]

    def _external(self, nodes: Positions) -> int:
        if np.any(nodes != nodes[0]):
            return self._read("data" if nodes.max() < 0 else "row", nodes.tobytes(), nodes)
        return int(nodes[0]) if nodes[0] < 0 else self._read("fixed", int(nodes[0]), nodes[0])

    def _input(self, column: int) -> int:
        place = self._stretch.reach[column]
        if place is None or place % self._period not in self._kept:
            return self._external(self._stretch.inputs[:, column])
        if place >= 0:
            return self._made[place]
        # The state holds this slot's value from every step back to the one that is read.
        for back in range(place % self._period - self._period, place - 1, -self._period):
            node = self._read("state", back, self._sequence[self._stretch.start + back])
        return node

    def _copy(self, slot: int) -> int:
        graph, nodes = self._graph, self._stretch.nodes[:, slot].tolist()
        inputs = [self._input(column) for column in self._stretch.columns[slot]]
        if graph.operations[nodes[0]] is not LINEAR:
            return self._body.copy(graph, nodes[0], tuple(inputs))
        weights = np.array([graph.details[node] for node in nodes])
        for k in np.flatnonzero(np.any(weights != weights[0], 0)):
            column = np.array([graph.literals.add(w) for w in weights[:, k].tolist()])
            inputs[k] = self._body.add(MULTIPLY, (self._external(column), inputs[k]))
            weights[0, k] = 1
        # The term that waits longest for the step before is added last.
        terms = sorted(
            zip(inputs, weights[0].tolist(), strict=True), key=lambda term: self._wait(term[0])
        )
        sources, factors = zip(*terms, strict=True)
        return self._body.add(LINEAR, sources, graph.origins[nodes[0]], factors)

    def _wait(self, node: int) -> float:
        """The place of the newest state that a body node depends on."""
        places = {made: back for back, (made, _) in self._reads["state"].items()}
        for new in range(len(self._waits), len(self._body)):
            earlier = (self._waits[i] for i in self._body.inputs[new] if i >= 0)
            self._waits.append(max(earlier, default=places.get(new, -np.inf)))
        return self._waits[node] if node >= 0 else -np.inf

    def finish(self, outputs: list[int]) -> tuple[Loop, Positions]:
        """The loop that outputs these slots, and its inputs in the outer graph."""
        body, state, period = self._body, self._reads["state"], self._period
        bundles: dict[str, list[list[Any]]] = {
            role: [[key] for key in reads]
            if len(self._made) <= _SCALAR_BODY
            else [sorted(reads) if role == "state" else list(reads)] * bool(reads)
            for role, reads in self._reads.items()
        }
        supplies = []
        for role, keys in ((role, keys) for role in bundles for keys in bundles[role]):
            for position, key in enumerate(keys):
                body.details[self._reads[role][key][0]] = len(supplies), position
            supply = np.stack([self._reads[role][key][1] for key in keys], -1)
            supplies.append(supply[..., 0] if len(keys) == 1 else supply)
        results = [
            [
                self._made[back + period] if back + period >= 0 else state[back + period][0]
                for back in keys
            ]
            for keys in bundles["state"]
        ]
        results += [[self._made[slot] for slot in bundle] for bundle in self.bundle(outputs)]
        operands = [Operand(supply.shape) for supply in supplies]
        varying = len(bundles["row"]) + len(bundles["data"])
        loop = Loop(
            body, len(self._stretch.nodes), operands, len(bundles["state"]), varying, results
        )
        return loop, np.concatenate([supply.ravel() for supply in supplies])

    def bundle(self, outputs: list[int]) -> list[list[int]]:
        return [[slot] for slot in outputs] if len(self._made) <= _SCALAR_BODY else [outputs]


def _rewrite(graph: Graph, sequence: Positions, found: list[tuple[_Stretch, list[int]]]) -> Graph:
    """Put a LOOP node and its outputs in place of the kept nodes of each stretch."""
    bodies = [_Body(graph, sequence, stretch, kept) for stretch, kept in found]
    loop_of = np.array(graph.table(0))
    for number, (stretch, kept) in enumerate(found, 1):
        loop_of[stretch.nodes[:, kept]] = number
    inside = loop_of.tolist()
    # A node runs after the last loop that it depends on.
    stage, wanted = list(inside), graph.table(False)
    for node, inputs in enumerate(graph.inputs):
        for source in inputs:
            if stage[source] > stage[node]:
                stage[node] = stage[source]
            if inside[source] != inside[node]:
                wanted[source] = True
    for output in graph.outputs:
        wanted[output] = True

    new, renamed, needed = Graph(graph.literals), graph.renumbering(), np.array(wanted)
    stages = np.where(loop_of, -1, stage)[: len(graph)]
    for number in range(len(found) + 1):
        if number:
            (stretch, kept), body = found[number - 1], bodies[number - 1]
            outputs = [slot for slot in kept if needed[stretch.nodes[:, slot]].any()]
            loop, inputs = body.finish(outputs)
            origin = frozenset().union(*(graph.origins[i] for i in stretch.nodes[0, kept]))
            made = (new.add(LOOP, tuple([renamed[i] for i in inputs.tolist()]), origin, loop),)
            for result, bundle in enumerate(body.bundle(outputs)):
                for position, node in enumerate(stretch.nodes[:, bundle].ravel().tolist()):
                    if wanted[node]:
                        renamed[node] = new.add(
                            OUTPUT, made, graph.origins[node], (result, position)
                        )
        for node in np.flatnonzero(stages == number).tolist():
            renamed[node] = new.copy(graph, node, tuple([renamed[i] for i in graph.inputs[node]]))
    new.outputs = tuple(renamed[i] for i in graph.outputs)
    return new
