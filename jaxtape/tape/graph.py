"""The graph of a program: parallel lists, so that a million nodes stay small and quick.

Nodes are numbered in an order in which they can run, and each holds one number. The exception
is a call on arrays, whose numbers are held by the `OUTPUT` nodes that follow it. An input is a
node's number or, if negative, `~k` for literal k. A list with room for both, as `table` makes,
takes either as an index.
"""

import functools
import math
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, NoReturn, TypeVar

from jaxtape_primitives.registry import Kind, Operation

Item = TypeVar("Item")


def structural(name: str, kind: Kind = Kind.SHAPE) -> Operation:
    """An operation that exists only in graphs."""

    def refuse(*_: Any) -> NoReturn:
        raise TypeError(f"{name} is part of a graph's structure, and cannot be called.")

    return Operation(name, refuse, kind=kind, expensive=False)


VARIABLE = structural("variable")  # detail: (which argument, position in it)
CONSTANT = structural("constant")  # input: its value
OUTPUT = structural("output")  # input: a call; detail: (which result, position in it)
# inputs: the value, then each parent, then each partial
CUSTOM_UNARY = structural("custom_unary", Kind.ELEMENTWISE)
CUSTOM_BINARY = structural("custom_binary", Kind.ELEMENTWISE)
ATOMIC = structural("atomic", Kind.REDUCTION)
CUSTOM = CUSTOM_UNARY, CUSTOM_BINARY, ATOMIC


class Site(NamedTuple):
    """Where a node was recorded."""

    code: CodeType | None
    offset: int  # of the instruction, which is much cheaper to take than its line
    tags: tuple[str, ...] = ()
    name: str | None = None

    @property
    def source(self) -> str:
        return (
            "" if self.code is None else f"{self.code.co_filename}:{_line(self.code, self.offset)}"
        )


@functools.lru_cache(maxsize=4096)
def _line(code: CodeType, offset: int) -> int | None:
    return next(line for start, end, line in code.co_lines() if start <= offset < end)


Origin = frozenset[Site]
NOWHERE: Origin = frozenset()


class Literals(list[float]):
    """The distinct numbers in a graph. Passes share one list, and only add to it."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[float | str, int] = {}

    def add(self, number: float) -> int:
        """The input that stands for this number."""
        key = number if number and not math.isnan(number) else repr(number)  # keeps -0.0 apart
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = ~len(self)
            self.append(number)
        return found


@dataclass(eq=False)
class Graph:
    literals: Literals = field(default_factory=Literals)
    operations: list[Operation] = field(default_factory=list)
    inputs: list[tuple[int, ...]] = field(default_factory=list)
    details: list[Any] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    outputs: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.operations)

    def add(
        self,
        operation: Operation,
        inputs: tuple[int, ...],
        origin: Origin = NOWHERE,
        detail: Any = None,
    ) -> int:
        self.operations.append(operation)
        self.inputs.append(inputs)
        self.details.append(detail)
        self.origins.append(origin)
        return len(self.inputs) - 1

    def copy(self, source: "Graph", node: int, inputs: tuple[int, ...]) -> int:
        """Add a node of another graph, with new inputs."""
        return self.add(source.operations[node], inputs, source.origins[node], source.details[node])

    def table(self, fill: Item) -> list[Item]:
        """A list that nodes and literals both index."""
        return [fill] * (len(self) + len(self.literals))

    def renumbering(self) -> list[int]:
        """A table in which to map old nodes to new ones. Literals map to themselves."""
        return [*[0] * len(self), *range(-len(self.literals), 0)]

    def depths(self) -> list[int]:
        """A table of each node's longest path from a leaf, counted in nodes."""
        depth = self.table(0)
        for node, inputs in enumerate(self.inputs):
            depth[node] = 1 + max([depth[i] for i in inputs], default=0)
        return depth

    def uses(self) -> list[int]:
        """How often each node is used, by the outputs and by the nodes that they need."""
        counts = self.table(0)
        for output in self.outputs:
            counts[output] += 1
        for node in range(len(self) - 1, -1, -1):
            if counts[node]:
                for source in self.inputs[node]:
                    counts[source] += 1
        return counts
