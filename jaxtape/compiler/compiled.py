"""`compile`, and the function that it returns."""

import functools
import gc
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxtape_primitives.custom.arguments import as_array, float_dtype, working_dtype

from ..tape.view import GraphView
from .fallback import Fallback
from .lowering import Lowering, lower, lower_plainly
from .recording import Program, record, source_of

_MOST_PLAIN_NODES = 20_000


def compile(
    program: Program, x0: ArrayLike, *, strict: bool = False, optimize: bool = True
) -> "CompiledTape":
    """Record `program(tape, handles)` at `x0`, and return it as a JAX function of x.

    The function equals the eager tape at every input. Where the program would take another
    branch than it did at `x0`, or reads values in a way that cannot be recorded, it is run on
    the host instead, with one warning.

    Args:
        program: returns one handle. `handles` is a list of variables, nested like `x0`.
        x0: any input at which the program runs. It fixes the shape of x.
        strict: raise `NotCompilableError` instead of running on the host.
        optimize: False replays one JAX operation for each node, to check the compiler.
    """
    # A graph is millions of tuples without cycles. Scanning them would double the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return CompiledTape(program, x0, strict=strict, optimize=optimize)
    finally:
        if collecting:
            gc.enable()


class CompiledTape:
    """A tape program as a JAX function, for `jit`, `grad`, `hessian` and `vmap`."""

    def __init__(self, program: Program, x0: ArrayLike, *, strict: bool, optimize: bool):
        if not callable(program):
            raise TypeError(
                f"program must be a function of (tape, handles), but it is {program!r}."
            )
        if isinstance(x0, jax.core.Tracer):
            raise TypeError("x0 must be a concrete array. Call jaxtape.compile outside jax.jit.")
        start = np.array(as_array(x0, "x0"), float)
        recording = record(program, start)
        self.shape = start.shape
        self._size = recording.size
        self._escape = recording.escape
        self._guards = Counter(origin for origin, _ in recording.guards)
        self._fallback = Fallback(program, recording, start.shape, strict)
        if self._escape:
            self._lowering = Lowering(recording.graph, lambda x: [], [], 0)
        elif optimize:
            self._lowering = lower(recording.graph, start.size)
        elif len(recording.graph) > _MOST_PLAIN_NODES:
            raise ValueError(f"optimize=False takes at most {_MOST_PLAIN_NODES:,} nodes.")
        else:
            self._lowering = lower_plainly(recording.graph)
        self._replay = jax.jit(self._lowering.replay)
        self._call = jax.jit(self._evaluate)
        self._packed = jax.jit(self._pack)

    def __call__(self, x: ArrayLike) -> Array:
        """The program's value, in the precision of x."""
        if not isinstance(x, Array):
            x = as_array(x, "x")
            x = x if isinstance(x, Array) else np.asarray(x, float_dtype([x]))
        value: Array = self._call(x)
        return value

    def value_and_gradient(self, x: ArrayLike) -> tuple[np.float64, NDArray[np.float64]]:
        """The value and gradient as NumPy doubles, whatever JAX's default precision."""
        if not (type(x) is np.ndarray and x.dtype == np.float64):
            x = np.asarray(as_array(x, "x"), float)
        self._check(x.shape)
        if not self._escape:
            with jax.enable_x64(True):
                packed = np.array(self._packed(x))
            if not (self._guards and packed[1]):
                return packed[0], packed[packed.size - x.size :].reshape(self.shape)
        value, gradient = self._fallback.evaluate(x)
        return np.float64(value), gradient

    @functools.cached_property
    def graph(self) -> GraphView:
        """A read-only view of the graph after simplification."""
        return GraphView(self._lowering.graph, on_host=bool(self._escape))

    def explain(self) -> str:
        """What was merged, batched, rolled, guarded or sent to the host, and the memory needed."""
        lines = [
            f"Recorded {self._size:,} nodes from {int(np.prod(self.shape)):,} inputs.",
            *self._lowering.notes,
        ]
        if self._escape:
            lines.append(f"Sent to the host at every input, because {self._escape}.")
            lines.append(f"Memory: about {_in_units(250 * self._size)} for the eager tape.")
            return "\n".join(lines)
        lines += [
            f"Guarded {count:,} comparisons at {source_of(origin)}. Where one differs from what it "
            "was at x0, the program runs on the host."
            for origin, count in self._guards.items()
        ]
        graph = self._lowering.graph
        hosted = sorted({operation.name for operation in set(graph.operations) if operation.host})
        lines += [f"Sent {name} to the host, because it is a host kernel." for name in hosted]
        tables = len(graph.literals) + sum(map(len, graph.inputs)) // 2
        size = _in_units(8 * (2 * self._lowering.numbers + tables))
        lines.append(f"Memory: about {size} for a value and gradient in float64.")
        return "\n".join(lines)

    def _check(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise ValueError(
                f"x has shape {shape}, but x0 had {self.shape}. For a batch, use jax.vmap."
            )

    def _evaluate(self, x: Array) -> Array:
        self._check(as_array(x, "x").shape)
        dtype = float_dtype([x])
        flat = x.astype(working_dtype(dtype)).ravel()
        if self._escape:
            return self._fallback.function(flat, True).astype(dtype)
        value, *failures = self._replay(flat)
        for count in failures:
            stale = jax.lax.stop_gradient(count) > 0
            value = jnp.where(stale, self._fallback.function(flat, stale), value)
        return value.astype(dtype)

    def _pack(self, x: Array) -> Array:
        """The value, any count of failed guards, and the gradient, for one transfer."""

        def replay(flat: Array) -> tuple[Array, list[Array]]:
            outputs = self._replay(flat)
            return outputs[0], outputs

        gradient, outputs = jax.grad(replay, has_aux=True)(x.ravel())
        return jnp.concatenate([jnp.stack(outputs), gradient])


def _in_units(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"
