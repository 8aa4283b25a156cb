"""Run a program once, and record everything that its result depends on."""

import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import jax
import numpy as np
import scipy
from numpy.typing import NDArray

from jaxtape_primitives.registry import Operation
from jaxtape_primitives.registry.elementary import SUBTRACT, on_floats
from jaxtape_primitives.registry.table import SUM

from ..tape import Handle, ReverseTape
from ..tape.graph import CONSTANT, NOWHERE, Graph, Origin
from ..tape.record import Transcript
from .operations import DETACH
from .value import Value

Program = Callable[[ReverseTape, Any], int]

_LIBRARIES = tuple(
    f"{Path(path).parent}{os.sep}"
    for path in (np.__file__, scipy.__file__, jax.__file__, Path(__file__).parent)
)


@dataclass(frozen=True)
class Recording:
    """The outputs of `graph` are the result and, if there are guards, how many of them fail."""

    graph: Graph
    size: int  # of the tape
    guards: list[tuple[Origin, bool]]  # each comparison's place and outcome
    escape: str | None  # how and where a value first went out of sight


class RecordingTape(ReverseTape):
    """A tape whose values remember where they came from. Its graph outlives `rewind`."""

    def __init__(self) -> None:
        super().__init__()
        self.transcript = Transcript()
        self.guards: list[tuple[Origin, bool]] = []
        self.failures: list[int] = []  # for each guard, a node that is 1 where it fails
        self.escaped: str | None = None

    def start(self, x: NDArray[np.float64]) -> tuple[Any, list[Handle]]:
        inputs = declare_inputs(self, x)
        self._variable = CONSTANT  # later variables are not arguments of the compiled function
        return inputs

    def value(self, handle: int) -> Any:
        node = self.node(handle)
        return Value(self, node, self._values[handle])

    def adjoint(self, handle: int) -> float:
        self.escape("tape.adjoint")
        return super().adjoint(handle)

    def diagnose(self) -> str | None:
        self.escape("tape.diagnose")
        return super().diagnose()

    def rewind(self, mark: int) -> None:
        self._catch_up()
        super().rewind(mark)
        del self.transcript.nodes[self.size() :]

    def name(self, handle: int, name: str) -> Handle:
        self.node(handle)
        self.transcript.name(handle, str(name))
        return super().name(handle, name)

    def node(self, handle: int) -> int:
        handle = self.handle(handle)
        if handle >= len(self.transcript.nodes):
            self._catch_up()
        return self.transcript.nodes[handle]

    def compute(self, operation: Operation, *operands: Any, ufunc: Any = None) -> Value:
        """Record arithmetic on values. A ufunc gives the number that an eager run would see."""
        operation.check_arity(len(operands))
        graph = self.transcript.graph
        numbers = [x.number if type(x) is Value else float(x) for x in operands]
        inputs = [
            self._own(x).node if type(x) is Value else graph.literals.add(number)
            for x, number in zip(operands, numbers, strict=True)
        ]
        formula: Any = operation.formula
        number = float(ufunc(*numbers)) if ufunc else on_floats(formula, *numbers)[0]
        return Value(self, graph.add(operation, tuple(inputs), self._here()), number)

    def guard(self, operation: Operation, left: Any, right: Any) -> bool:
        test = self.compute(operation, left, right)
        self.guards.append((self.transcript.graph.origins[test.node], bool(test.number)))
        self.failures.append(self.compute(SUBTRACT, 1.0, test).node if test.number else test.node)
        return bool(test.number)

    def escape(self, how: str) -> None:
        if self.escaped is None:
            self.escaped = f"a value is passed to {how} at {source_of(self._here())}"

    def _given(self, x: Any) -> tuple[float, Any]:
        if type(x) is np.ndarray and x.dtype == object and not x.ndim:
            x = x.item()
        return (self._own(x).number, x) if type(x) is Value else super()._given(x)

    def _own(self, value: Value) -> Value:
        if value.recorder is not self:
            raise ValueError(
                "This value is from an earlier run of the program. Read it again with tape.value."
            )
        return value

    def _catch_up(self) -> None:
        graph = self.transcript.graph
        literal = graph.literals.add

        def number(x: float | Value) -> int:
            if isinstance(x, Value):
                return graph.add(DETACH, (x.node,), graph.origins[x.node])
            return literal(x)

        self.transcript.extend(self._records, number)

    def _here(self) -> Origin:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        return self.transcript.origin(frame.f_code, frame.f_lasti, self._tags) if frame else NOWHERE


def source_of(origin: Origin) -> str:
    return ", ".join(sorted({site.source for site in origin if site.code}))


def declare_inputs(tape: ReverseTape, x: NDArray[np.float64]) -> tuple[Any, list[Handle]]:
    """Variables in the shape of x, as nested lists, and the same in one flat list."""
    flat = [tape.variable(number) for number in x.ravel().tolist()]
    return np.array(flat, object).reshape(x.shape).tolist(), flat


def finish(tape: ReverseTape, output: Any, inputs: list[Handle]) -> Handle:
    """Check what a program returned, and that it left its inputs on the tape."""
    if isinstance(output, bool) or not isinstance(output, int | np.integer):
        kind = "float" if isinstance(output, Value) else type(output).__name__
        raise TypeError(f"The program must return one handle, but it returned a {kind}.")
    if inputs and (tape.size() < len(inputs) or tape.handle(len(inputs) - 1) is not inputs[-1]):
        raise ValueError("The program rewound or reset the tape past its own inputs.")
    return tape.handle(output)  # type: ignore[arg-type]


def run_eagerly(program: Program, x: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
    """The value and gradient, from an ordinary tape."""
    tape = ReverseTape()
    nested, flat = declare_inputs(tape, x)
    output = finish(tape, program(tape, nested), flat)
    tape.reverse(output)
    return tape.value(output), np.array([tape.adjoint(h) for h in flat], float).reshape(x.shape)


def record(program: Program, x: NDArray[np.float64]) -> Recording:
    tape = RecordingTape()
    nested, flat = tape.start(x)
    graph = tape.transcript.graph
    try:
        returned = program(tape, nested)
    except Exception as error:
        # Code such as numpy.linalg refuses anything but floats. If the program is at fault
        # instead, it raises here too.
        try:
            run_eagerly(program, x)
        except Exception as genuine:
            raise genuine from None
        frames = traceback.extract_tb(error.__traceback__)
        last = next(
            (f for f in reversed(frames) if not f.filename.startswith(_LIBRARIES)),
            frames[1],
        )
        escape = f"a value is passed to code that needs a float at {last.filename}:{last.lineno}"
        return Recording(Graph(), tape.size(), [], tape.escaped or escape)
    graph.outputs = (tape.node(finish(tape, returned, flat)),)
    if tape.failures:
        graph.outputs += (graph.add(SUM, tuple(tape.failures)),)
    return Recording(graph, tape.size(), tape.guards, tape.escaped)
