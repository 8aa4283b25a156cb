"""A read-only view of a graph, for people and their tools."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np

from jaxtape_primitives.registry import Operation

from .call import Call
from .graph import OUTPUT, Graph


class Provenance(NamedTuple):
    """Where a node came from. One that merged others has all of theirs."""

    sources: tuple[str, ...]  # "file:line"
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Node:
    """One operation in a graph."""

    _view: GraphView = field(repr=False)
    _position: int

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    @property
    def operation(self) -> Operation:
        return self._view._graph.operations[self._position]

    @property
    def name(self) -> str:
        """Unique within the graph."""
        return f"{self.operation.name}_{self._position}"

    @property
    def friendly_name(self) -> str | None:
        """What `tape.name` called it, or the nodes that merged into it."""
        graph = self._view._graph
        origins = (
            graph.origins[i] for i in (self._position, *self._view._outputs.get(self._position, ()))
        )
        return (
            ", ".join(sorted({site.name for origin in origins for site in origin if site.name}))
            or None
        )

    @property
    def inputs(self) -> tuple[tuple[Node, int], ...]:
        """Each operand that is a node, with the index of the output that is used."""
        return tuple(
            self._view._locate(i) for i in self._view._graph.inputs[self._position] if i >= 0
        )

    @property
    def numbers(self) -> tuple[float, ...]:
        """The operands that are plain numbers."""
        graph = self._view._graph
        return tuple(graph.literals[~i] for i in graph.inputs[self._position] if i < 0)

    @property
    def users(self) -> tuple[Node, ...]:
        return tuple(self._view._users.get(self._position, ()))

    @property
    def shape(self) -> Any:
        """Of its result. A node with several array results has a tuple of shapes."""
        detail = self._view._graph.details[self._position]
        shapes = [y.shape for y in detail.signature.results] if isinstance(detail, Call) else [()]
        return shapes[0] if len(shapes) == 1 else tuple(shapes)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A tape holds doubles. Replay follows the precision of its argument."""
        return np.dtype(np.float64)

    @property
    def provenance(self) -> Provenance:
        sites = self._view._graph.origins[self._position]
        sources = {site.source for site in sites if site.code}
        return Provenance(
            tuple(sorted(sources)), tuple(sorted({t for site in sites for t in site.tags}))
        )

    @property
    def placement(self) -> str:
        """Either "device" or "host"."""
        return "host" if self.operation.host or self._view._on_host else "device"

    @property
    def runs_after(self) -> tuple[Node, ...]:
        """The nodes that must run first: its inputs and, for a compiled result, the guards."""
        outputs = self._view.outputs
        guards = outputs[1:] if outputs and outputs[0] == self else ()
        return tuple(dict.fromkeys([*(node for node, _ in self.inputs), *guards]))


class GraphView(Sequence[Node]):
    """The nodes of a graph, in an order in which they can run."""

    def __init__(self, graph: Graph, *, on_host: bool = False):
        self._graph = graph
        self._on_host = on_host
        self._positions = [i for i, op in enumerate(graph.operations) if op is not OUTPUT]
        self._outputs: dict[int, list[int]] = {}
        for i, operation in enumerate(graph.operations):
            if operation is OUTPUT:
                self._outputs.setdefault(graph.inputs[i][0], []).append(i)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Node: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Node, ...]: ...
    def __getitem__(self, index: int | slice) -> Node | tuple[Node, ...]:
        if isinstance(index, slice):
            return tuple(Node(self, i) for i in self._positions[index])
        return Node(self, self._positions[index])

    def __iter__(self) -> Iterator[Node]:
        return (Node(self, i) for i in self._positions)

    @property
    def nodes(self) -> Sequence[Node]:
        return self

    @property
    def outputs(self) -> tuple[Node, ...]:
        """Of a compiled graph: its result, then the count of failed guards if it has any."""
        return tuple(self._locate(i)[0] for i in self._graph.outputs if i >= 0)

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        lines = ["digraph tape {", "  node [shape=box];"]
        for node in self:
            numbers = ", ".join(f"{x:.6g}" for x in node.numbers[:4])
            parts = node.friendly_name, node.name, numbers, " ".join(node.provenance.tags)
            label = r"\n".join(_escaped(part) for part in parts if part)
            lines.append(f'  n{node._position} [label="{label}"];')
            for source, index in node.inputs:
                port = f' [label="{index}"]' if source.shape else ""
                lines.append(f"  n{source._position} -> n{node._position}{port};")
        return "\n".join([*lines, "}", ""])

    def _locate(self, position: int) -> tuple[Node, int]:
        graph = self._graph
        if graph.operations[position] is not OUTPUT:
            return Node(self, position), 0
        (call,), (result, index) = graph.inputs[position], graph.details[position]
        earlier = graph.details[call].signature.results[:result]
        return Node(self, call), sum(y.size for y in earlier) + index

    @functools.cached_property
    def _users(self) -> dict[int, dict[Node, None]]:
        users: dict[int, dict[Node, None]] = {}
        for node in self:
            for source, _ in node.inputs:
                users.setdefault(source._position, {})[node] = None
        return users


def _escaped(text: str) -> str:
    """Text that stays text in a quoted label, where Graphviz also reads HTML entities."""
    text = text.replace("\\", "\\\\").replace('"', r"\"").replace("&", "&amp;")
    return "".join(c if c.isprintable() else r"\n" if c == "\n" else " " for c in text)
