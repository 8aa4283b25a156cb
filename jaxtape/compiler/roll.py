"""Find recurrences, and roll each into one loop node.

A recurrence shows as a stretch of deep nodes that repeats: the same operations, each reading
nodes a fixed distance back. One period is the loop's body. Only what lies on a cycle stays in
it, and the work before and after is left to be batched.
"""

from typing import Any

import numpy as np

from jaxtape_primitives.registry.elementary import MULTIPLY

from ..tape.call import Operand
from ..tape.graph import OUTPUT, VARIABLE, Graph
from .indexing import Positions
from .loop import Loop
from .operations import LINEAR, LOOP
from .periods import Search, Stretch, deep_nodes

_SCALAR_BODY = 48  # a larger body takes its inputs as vectors, so that its nodes batch


def roll(graph: Graph, by_depth: bool) -> Graph:
    """Roll the recurrences that repeat in the order of recording, or in that of depth.

    The second finds series that were recorded one after another, and runs them side by side.
    """
    sequence = deep_nodes(graph, by_depth)
    stretches = (
        sorted(Search(graph, sequence).stretches(), key=lambda stretch: stretch.start)
        if len(sequence)
        else []
    )
    found = [(stretch, kept) for stretch in stretches if (kept := _cyclic_slots(graph, stretch))]
    return _rewrite(graph, sequence, found) if found else graph


def _cyclic_slots(graph: Graph, stretch: Stretch) -> list[int]:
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

    def __init__(self, graph: Graph, sequence: Positions, stretch: Stretch, kept: list[int]):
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
        supplies: list[Positions] = []
        for role, keys in [(name, keys) for name in bundles for keys in bundles[name]]:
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


def _rewrite(graph: Graph, sequence: Positions, found: list[tuple[Stretch, list[int]]]) -> Graph:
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
            loop, supply = body.finish(outputs)
            origin = frozenset().union(*(graph.origins[i] for i in stretch.nodes[0, kept]))
            made = (new.add(LOOP, tuple([renamed[i] for i in supply.tolist()]), origin, loop),)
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
