"""Choose how a recorded graph runs, and say why."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from ..tape.graph import Graph
from .batch import Plan
from .grouping import group
from .interpreter import interpreter
from .operations import LOOP
from .plain import plain_replay
from .roll import roll
from .schedule import schedule
from .simplify import collect_sums, expand, merge

# Each array operation takes about 10 ms to compile.
_FEW_GROUPS = 48
_MOST_GROUPS = 256
_NODES_PER_GROUP = 16  # past a few groups, they must batch this well to be worth compiling


class Lowering(NamedTuple):
    graph: Graph
    replay: Callable[[Array], list[Array]]  # from the flat input to the graph's outputs
    notes: list[str]
    numbers: int  # held during one evaluation


def lower_plainly(recorded: Graph) -> Lowering:
    graph = expand(recorded)
    return Lowering(
        graph,
        plain_replay(graph),
        ["Replayed with one JAX operation for each node, as asked."],
        len(graph),
    )


def lower(recorded: Graph, inputs: int) -> Lowering:
    summed = collect_sums(expand(recorded))
    graph = merge(summed)
    live = sum(map(bool, summed.uses()[: len(summed)]))
    notes = [
        f"Simplified to {len(graph):,} nodes: constants folded, dead nodes dropped, chains of "
        f"additions joined into sums, and {live - len(graph):,} equal nodes merged."
    ]
    limit = min(max(_FEW_GROUPS, len(graph) // _NODES_PER_GROUP), _MOST_GROUPS)
    best = None
    for by_depth in (None, False, True):
        rolled = graph if by_depth is None else roll(graph, by_depth)
        if rolled is graph and best is not None:
            continue
        cost, groups = _cost(rolled, limit)
        if groups is not None and (best is None or cost < best[0]):
            best = cost, rolled, groups
        if best and best[0] <= _FEW_GROUPS // 2 + (best[1] is not graph) * _FEW_GROUPS:
            break
    if best is None:
        return _interpreted(graph, inputs, notes, limit)

    _, rolled, groups = best
    plan = Plan(rolled, groups)
    run = plan.runner([[output] for output in rolled.outputs])
    for node in (members[0] for members in groups if rolled.operations[members[0]] is LOOP):
        loop = rolled.details[node]
        sources = sorted({site.source for site in rolled.origins[node] if site.code})
        notes.append(
            f"Rolled a recurrence into a scan of {loop.length:,} steps, "
            f"from {', '.join(sources[:3])}."
        )
    counts = ", ".join(f"{name}: {count}" for name, count in plan.tally.items() if count)
    notes.append(f"Batched like nodes ({counts or 'nothing to compute'}).")
    return Lowering(
        graph, lambda x: [y[0] if y.ndim else y for y in run([x], x.dtype)], notes, plan.numbers
    )


def _cost(graph: Graph, limit: int) -> tuple[int, list[list[int]] | None]:
    """How many array operations the graph needs, and its groups unless they pass the limit."""
    groups = group(graph, limit)
    cost = len(groups or [])
    for node in (members[0] for members in groups or [] if graph.operations[members[0]] is LOOP):
        inner = group(graph.details[node].body, _MOST_GROUPS)
        cost += _MOST_GROUPS + 1 if inner is None else len(inner)
    return cost, groups if cost <= _MOST_GROUPS else None


def _interpreted(graph: Graph, inputs: int, notes: list[str], limit: int) -> Lowering:
    parts = (
        [graph]
        if len(graph.outputs) == 1
        else [merge(dataclasses.replace(graph, outputs=(i,))) for i in graph.outputs]
    )
    schedules = [schedule(part, inputs) for part in parts]
    functions = list(map(interpreter, schedules))
    steps, width = len(schedules[0].operands), schedules[0].width
    notes.append(
        f"Not batched or rolled, which would take over {limit} array operations. A table-driven "
        f"loop on the device runs {steps:,} steps of up to {width} nodes."
    )
    return Lowering(
        graph, lambda x: [f(x) for f in functions], notes, sum(2 * s.slots for s in schedules)
    )
