"""A tape's memory: its handles, the reverse sweep, and ways to look at it."""

import contextlib
import math
import numbers
import operator
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from jaxtape_primitives.registry import Operation

from .graph import Site
from .handle import Handle
from .record import Application, Edges, Record, Transcript
from .view import GraphView


class Storage:
    """The part of `ReverseTape` that does not depend on which operations exist."""

    def __init__(self, initial_capacity: int = 1024):
        self._capacity = _integer(initial_capacity, "initial_capacity")
        if self._capacity < 1:
            raise ValueError(f"initial_capacity must be at least 1, but it is {initial_capacity}.")
        self._handles: list[Handle] = []
        self._values: list[float] = []
        self._records: list[Record] = []
        self._adjoints: list[float] = []
        self._names: dict[int, str] = {}
        self._tags: tuple[str, ...] = ()

    def size(self) -> int:
        """The number of handles."""
        return len(self._handles)

    def mark(self) -> int:
        """A position to `rewind` to. It equals `size()`."""
        return len(self._handles)

    def capacity(self) -> int:
        """The initial capacity, doubled as often as the tape has needed."""
        while self._capacity < len(self._handles):
            self._capacity *= 2
        return self._capacity

    def reset(self) -> None:
        """Remove every node. Their handles become stale."""
        self.rewind(0)

    def rewind(self, mark: int) -> None:
        """Remove the nodes recorded since a mark. Their handles become stale."""
        mark = _integer(mark, "The mark")
        if not 0 <= mark <= self.size():
            raise ValueError(
                f"The mark must be from 0 to the size, {self.size()}, but it is {mark}."
            )
        cut = self._records[mark][1] if mark < self.size() else None
        if isinstance(cut, Application) and cut.first != mark:
            raise ValueError(f"The mark {mark} falls among the outputs of one node.")
        self.capacity()
        for column in (self._handles, self._values, self._records, self._adjoints):
            del column[mark:]
        if self._names:
            self._names = {h: name for h, name in self._names.items() if h < mark}

    def handle(self, position: int) -> Handle:
        """The handle at a position, for places where a bare integer would be ambiguous."""
        if type(position) is not Handle:
            position = _integer(position, "A handle")
            if not 0 <= position < len(self._handles):
                raise IndexError(
                    f"There is no handle {position}: the tape's size is {self.size()}."
                )
            return self._handles[position]
        if position >= len(self._handles) or self._handles[position] is not position:
            raise ValueError(
                f"Handle {position} belongs to another tape, or was made stale by reset or rewind. "
                f"Record the node again, or write tape.handle({position}) for what is there now."
            )
        return position

    def value(self, handle: int) -> float:
        """A node's value."""
        return self._values[self.handle(handle)]

    def adjoint(self, handle: int) -> float:
        """The partial, in this node, of the output last given to `reverse`."""
        handle = self.handle(handle)
        return self._adjoints[handle] if handle < len(self._adjoints) else 0.0

    def reverse(self, output: int) -> None:
        """Set every adjoint to the partial of `output`. Nodes whose adjoint is zero are skipped."""
        output = self.handle(output)
        records, swept = self._records, None
        adjoints = [0.0] * (len(records) + 1)  # the last takes what goes to no parent
        adjoints[output] = 1.0
        for position in range(output, -1, -1):
            if adjoint := adjoints[position]:
                first, in_first, second, in_second, _, _, _, _, _ = records[position]
                if first is not None:
                    adjoints[first] += adjoint * in_first
                    adjoints[second] += adjoint * in_second
                elif type(in_first) is list:
                    for parent, partial in in_first:
                        adjoints[parent] += adjoint * partial
                elif in_first is not swept:
                    swept = in_first
                    own = adjoints[swept.first : swept.first + swept.call.signature.size]
                    for parent, share in swept.edges(own):
                        adjoints[parent] += share
        adjoints.pop()
        self._adjoints = adjoints

    def name(self, handle: int, name: str) -> Handle:
        """Give a node a friendly name in the graph and in `diagnose`, and return its handle."""
        handle = self.handle(handle)
        self._names[int(handle)] = str(name)
        return handle

    @contextlib.contextmanager
    def scope(self, tag: str) -> Iterator[None]:
        """Tag the nodes recorded inside a `with` block. Scopes nest."""
        outer = self._tags
        self._tags = (*outer, str(tag))
        try:
            yield
        finally:
            self._tags = outer

    @property
    def graph(self) -> GraphView:
        """A read-only view of the nodes recorded so far."""
        transcript = Transcript()
        transcript.extend(self._records, lambda x: transcript.graph.literals.add(self._number(x)))
        for handle, name in self._names.items():
            transcript.name(handle, name)
        return GraphView(transcript.graph)

    def diagnose(self) -> str | None:
        """Describe the first value or partial that is not finite, or return None."""
        for position, (value, record) in enumerate(zip(self._values, self._records, strict=True)):
            faults = [f"the value {value}"] * (not math.isfinite(value)) or [
                f"the partial {partial} in handle {parent}"
                for parent, partial in self._edges(position)
                if parent >= 0 and not math.isfinite(partial)
            ]
            if faults:
                operation, operands, code, offset, tags = record[4:]
                shown = ", ".join(
                    str(self._values[x] if type(x) is Handle else x) for x in operands[:6]
                )
                labels = [*filter(None, [self._names.get(position)]), *tags]
                named = f" ({', '.join(labels)})" if labels else ""
                call = f"{operation.name}({shown}{', ...' * (len(operands) > 6)})"
                source = Site(code, offset).source
                return f"Handle {position}{named} has {faults[0]}: {call} at {source}"
        return None

    def _edges(self, position: int) -> Edges:
        first, in_first, second, in_second = self._records[position][:4]
        if isinstance(in_first, Application):
            is_first = position == in_first.first
            return in_first.edges([1.0] * in_first.call.signature.size) if is_first else []
        return [(first, in_first), (second, in_second)] if first is not None else in_first

    def _push(
        self,
        value: float,
        edges: Edges | Application,
        operation: Operation,
        operands: Sequence[Any],
        depth: int = 2,
    ) -> Handle:
        """Add a record, made by the caller that is `depth` frames up."""
        frame, handle = sys._getframe(depth), Handle(len(self._handles))
        self._records.append(
            (None, edges, None, None, operation, operands, frame.f_code, frame.f_lasti, self._tags)
        )
        self._values.append(value)
        self._handles.append(handle)
        return handle

    def _number(self, x: Any) -> float:
        """An argument that only a number can fill."""
        if type(x) is float:
            return x
        if isinstance(x, numbers.Real | Decimal):
            return float(x)
        if getattr(x, "shape", None) == () and np.asarray(x).dtype.kind in "biuf":
            return float(x)
        raise TypeError(f"Expected a real number, but got {x!r}.")

    def _operand(self, x: Any) -> tuple[int, float, Any]:
        """For a handle or a number: its parent, its value, and what to record of it."""
        if type(x) is Handle:
            return x, self._values[self.handle(x)], x
        if type(x) is not bool and (isinstance(x, int) or (is_integer_array(x) and not x.ndim)):
            raise TypeError(
                f"The integer {x} could be a number or a handle here. Write {x}.0 or float({x}) "
                f"for the number, or tape.handle({x}) for the handle."
            )
        return -1, *self._given(x)

    def _given(self, x: Any) -> tuple[float, Any]:
        """For a number: its value, and what to record of it."""
        number = self._number(x)
        return number, number


def is_integer_array(x: Any) -> bool:
    return getattr(getattr(x, "dtype", None), "kind", "") in ("i", "u")


def _integer(x: Any, label: str) -> int:
    if isinstance(x, bool) or not hasattr(x, "__index__"):
        raise TypeError(f"{label} must be an integer, but it is {x!r}.")
    return int(operator.index(x))
