"""What a tape keeps for each handle, and its translation into a graph.

A record is a plain tuple, because recording is the tape's hot path:

    (parent, partial, parent, partial, operation, operands, code, offset, tags)

A parent of -1 is no parent. Past two parents, the first field is None and the second holds
`Edges` or an `Application`. The operands are as the caller gave them: handles, or numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .call import Call
from .graph import OUTPUT, VARIABLE, Graph, Origin, Site
from .handle import Handle

Record = tuple[Any, ...]
Edges = list[tuple[int, float]]  # (parent, partial)


@dataclass(frozen=True, eq=False)
class Application:
    """A call on the tape. The records of all its outputs share it."""

    call: Call
    first: int  # the handle of its first output
    parents: list[int]
    inputs: list[float]

    def edges(self, adjoints: Sequence[float]) -> Edges:
        """What each parent receives, given the adjoints of the outputs."""
        return list(zip(self.parents, self.call.pull(self.inputs, adjoints), strict=True))


class Transcript:
    """Adds a tape's records to a graph. `nodes` maps each handle so far to its node."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.nodes: list[int] = []
        self._origins: dict[tuple[Any, ...], Origin] = {}
        self._call = 0
        self._variables = 0

    def origin(self, code: Any, offset: int, tags: tuple[str, ...]) -> Origin:
        key = id(code), offset, tags  # hashing a code object is slow
        found = self._origins.get(key)
        if found is None:
            found = self._origins[key] = frozenset([Site(code, offset, tags)])
        return found

    def extend(self, records: Sequence[Record], number: Callable[[Any], int]) -> None:
        """Add the new records. `number` gives the input for an operand that is no handle."""
        graph, nodes = self.graph, self.nodes
        for position in range(len(nodes), len(records)):
            _, extra, _, _, operation, operands, code, offset, tags = records[position]
            origin = self.origin(code, offset, tags)
            if type(extra) is Application:
                if position == extra.first:
                    inputs = tuple([nodes[x] if type(x) is Handle else number(x) for x in operands])
                    self._call = graph.add(operation, inputs, origin, extra.call)
                nodes.append(
                    graph.add(
                        OUTPUT, (self._call,), origin, _place(extra.call, position - extra.first)
                    )
                )
            elif operation is VARIABLE:
                nodes.append(graph.add(VARIABLE, (), origin, (0, self._variables)))
                self._variables += 1
            else:
                inputs = tuple([nodes[x] if type(x) is Handle else number(x) for x in operands])
                nodes.append(graph.add(operation, inputs, origin))

    def name(self, handle: int, name: str) -> None:
        self.graph.origins[self.nodes[handle]] |= {Site(None, 0, name=name)}


def _place(call: Call, index: int) -> tuple[int, int]:
    """Which result holds an output, and where."""
    result = 0
    while index >= call.signature.results[result].size:
        index -= call.signature.results[result].size
        result += 1
    return result, index
