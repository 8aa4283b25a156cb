"""Lay out a graph that has no structure as tables for the interpreter."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtape_primitives.custom import Primitive
from jaxtape_primitives.registry import Operation
from jaxtape_primitives.registry.elementary import ADD, MULTIPLY, SUBTRACT

from ..tape.call import Call, Signature
from ..tape.graph import OUTPUT, VARIABLE, Graph
from .indexing import Positions
from .operations import LINEAR

_WIDEST = 512
Kind = tuple[Operation, tuple[bool, ...]] | Signature  # the mask marks operands that get a partial


@dataclass(frozen=True)
class Calls:
    """The calls that share a signature, in the order in which they run."""

    signature: Signature
    inputs: Positions
    starts: Positions  # of their results
    data: list[Any]


@dataclass(frozen=True)
class Schedule:
    """Every number has a slot: the inputs, the literals, the calls' results, then the steps'.

    A step applies one kind of elementwise operation to `width` nodes that are ready. Phase p
    runs the steps from `phases[p, 0]` to `phases[p + 1, 0]`, then likewise each kind of call.
    """

    kinds: list[Any]
    step_kinds: Positions
    operands: Positions  # [step, operand, lane]
    calls: list[Calls]
    phases: Positions
    literals: Any
    first_step_slot: int
    output: int

    @property
    def width(self) -> int:
        return int(self.operands.shape[2])

    @property
    def slots(self) -> int:
        return self.first_step_slot + len(self.operands) * self.width


def _without_sums(graph: Graph) -> Graph:
    """Write each sum as a balanced tree, whose additions can run side by side."""
    new, renamed = Graph(graph.literals), graph.renumbering()
    for node, sources in enumerate(graph.inputs):
        inputs = tuple([renamed[i] for i in sources])
        if graph.operations[node] is not LINEAR:
            renamed[node] = new.copy(graph, node, inputs)
            continue
        terms = deque(
            (i, w) if abs(w) == 1 else (new.add(MULTIPLY, (i, graph.literals.add(w))), 1.0)
            for i, w in zip(inputs, graph.details[node], strict=True)
        )
        while len(terms) > 1:
            (a, u), (b, v) = terms.popleft(), terms.popleft()
            if u == v:
                terms.append((new.add(ADD, (a, b)), u))
            else:
                terms.append((new.add(SUBTRACT, (a, b) if u > 0 else (b, a)), 1.0))
        total, sign = terms[0]
        renamed[node] = total if sign > 0 else new.add(MULTIPLY, (total, graph.literals.add(-1.0)))
    new.outputs = tuple(renamed[i] for i in graph.outputs)
    return new


def _kind(operation: Operation, inputs: tuple[int, ...], detail: Any) -> Kind:
    if isinstance(detail, Call):
        return detail.signature
    if operation.formula:
        return operation, ()
    constants = operation.function.constants if isinstance(operation.function, Primitive) else ()
    return operation, tuple(i >= 0 and k not in constants for k, i in enumerate(inputs))


def _batches(graph: Graph, kind_of: list[int], count: int, width: int) -> list[list[int]]:
    """Batches of ready nodes of one kind, taking the kind that has the most each time."""
    users: list[list[int]] = [[] for _ in graph.inputs]
    waiting = [0] * len(graph)
    for node, inputs in enumerate(graph.inputs):
        for source in inputs:
            if source >= 0:
                users[source].append(node)
                waiting[node] += 1
    ready: list[list[int]] = [[] for _ in range(count + 1)]  # the last holds mere views
    for node, missing in enumerate(waiting):
        if not missing:
            ready[kind_of[node]].append(node)
    batches: list[list[int]] = []
    queue, views = ready[0], ready[-1]
    while True:
        if views:
            batch = views[:]
            views.clear()
        else:
            if len(queue) < width:  # staying with a kind spares the CPU a mispredicted branch
                queue = max(ready, key=len)
            if not queue:
                return batches
            batches.append(batch := queue[:width])
            del queue[:width]
        for node in batch:
            for user in users[node]:
                waiting[user] -= 1
                if not waiting[user]:
                    ready[kind_of[user]].append(user)


def _width(graph: Graph, kinds: int) -> int:
    """About as many lanes as there are ready nodes of one kind."""
    ready = len(graph) / max([1, *graph.depths()]) / max(kinds, 1) ** 0.5
    return int(min(2 ** np.floor(np.log2(max(ready, 1))), _WIDEST))


def schedule(graph: Graph, inputs: int) -> Schedule:
    """For a simplified graph with one output and that many inputs."""
    graph = _without_sums(graph)
    numbers: dict[Kind, int] = {}
    kind_of = [
        -1
        if operation is VARIABLE or operation is OUTPUT
        else numbers.setdefault(_kind(operation, sources, detail), len(numbers))
        for operation, sources, detail in zip(
            graph.operations, graph.inputs, graph.details, strict=True
        )
    ]
    width = _width(graph, len(numbers))
    batches = _batches(graph, kind_of, len(numbers), width)
    kinds = [kind for kind in numbers if not isinstance(kind, Signature)]
    signatures = [kind for kind in numbers if isinstance(kind, Signature)]
    branch = {numbers[kind]: i for i, kind in enumerate(kinds)}
    track = {numbers[kind]: i for i, kind in enumerate(signatures, 1)}  # the steps are track 0

    tracks: list[list[Any]] = [[] for _ in range(1 + len(signatures))]
    phases, last = [[0] * len(tracks)], 0
    for batch in batches:
        number = track.get(kind_of[batch[0]], 0)
        if number < last:
            phases.append([len(items) for items in tracks])
        tracks[number] += batch if number else [batch]
        last = number
    phases.append([len(items) for items in tracks])

    slot = [*[0] * len(graph), *range(inputs + len(graph.literals) - 1, inputs - 1, -1)]
    free = inputs + len(graph.literals)
    for signature, nodes in zip(signatures, tracks[1:], strict=True):
        for node in nodes:
            slot[node], free = free, free + signature.size
    steps = tracks[0]
    for number, batch in enumerate(steps):
        for lane, node in enumerate(batch, free + number * width):
            slot[node] = lane
    for node in (i for i, kind in enumerate(kind_of) if kind < 0):
        which, slot[node] = graph.details[node]
        for call in graph.inputs[node]:
            slot[node] += slot[call] + sum(
                y.size for y in graph.details[call].signature.results[:which]
            )

    slots, arity = (
        np.array(slot, np.int32),
        max((len(graph.inputs[b[0]]) for b in steps), default=1),
    )
    # Spare lanes and operands repeat real ones, so that they stay in every function's domain.
    lanes = [(graph.inputs[i] * arity)[:arity] for batch in steps for i in (batch * width)[:width]]
    operands = slots[np.array(lanes, np.intp)].reshape(len(steps), width, arity).transpose(0, 2, 1)
    calls = [
        Calls(
            signature,
            slots[np.array([graph.inputs[i] for i in nodes], np.intp)],
            slots[nodes],
            [
                np.stack(column)
                for column in zip(*(graph.details[i].data for i in nodes), strict=True)
            ],
        )
        for signature, nodes in zip(signatures, tracks[1:], strict=True)
    ]
    step_kinds = np.array([branch[kind_of[batch[0]]] for batch in steps], np.int32)
    literals = np.array(graph.literals, float)
    return Schedule(
        kinds,
        step_kinds,
        operands,
        calls,
        np.array(phases, np.int32),
        literals,
        free,
        slot[graph.outputs[0]],
    )
