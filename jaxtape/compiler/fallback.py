"""Run the program itself, on the host, where its replay would be stale."""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxtape_primitives.custom import Partials, Wrt, atomic
from jaxtape_primitives.custom.host import call_on_host

from .recording import Program, Recording, record, run_eagerly, source_of


class HostFallbackWarning(UserWarning):
    """A compiled program is being evaluated eagerly on the host: right, but slow."""


class NotCompilableError(RuntimeError):
    """With `strict=True`, a program would have had to run on the host."""


class Fallback:
    def __init__(
        self, program: Program, recording: Recording, shape: tuple[int, ...], strict: bool
    ):
        self._program = program
        self._guards = [] if recording.escape else recording.guards
        self._shape = shape
        self._strict = strict
        self._warned = threading.Lock()  # taken once, and never released
        self.function = atomic(self._kernel, fused=True)  # of the flat input, and whether to run
        if recording.escape:
            self._report(
                lambda: (
                    f"{recording.escape}. To stay on the device, use arithmetic, a NumPy or "
                    "SciPy ufunc in jaxtape.registry, or tape.apply"
                )
            )

    def evaluate(self, x: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        if self._guards and not self._warned.locked():
            self._report(lambda: self._failed_guard(x))
        return run_eagerly(self._program, x)

    def _failed_guard(self, x: NDArray[np.float64]) -> str:
        pairs = zip(self._guards, record(self._program, x).guards, strict=False)
        # Rounding can fail a guard on the device that holds on the host.
        origin = next((then[0] for then, now in pairs if then[1] != now[1]), None)
        place = source_of(origin or frozenset().union(*(origin for origin, _ in self._guards)))
        return (
            f"the comparison at {place} differs from what it was at x0. To stay on the device, "
            "choose with tape.where(tape.less(a, b), ...)"
        )

    def _report(self, reason: Callable[[], str]) -> None:
        if self._strict:
            raise NotCompilableError(f"The program must run on the host, because {reason()}.")
        if self._warned.acquire(blocking=False):
            message = f"The program runs slowly on the host, because {reason()}."
            warnings.warn(message, HostFallbackWarning, stacklevel=5)

    def _kernel(self, wrt: Wrt, x: Array, needed: Array) -> Partials:
        def run(x: Any) -> tuple[float, Any]:
            value, gradient = self.evaluate(np.asarray(x, float).reshape(self._shape))
            return value, gradient.ravel()

        def refuse(_: Any) -> Any:
            raise NotImplementedError(
                "This program runs on the host at this input, which gives first derivatives "
                "only. f.explain() says why."
            )

        @jax.custom_jvp
        def both(x: Array, needed: Array) -> list[Array]:
            return _if_needed(run, x, needed)

        @both.defjvp
        def _(args: tuple[Array, Array], tangents: Any) -> tuple[list[Array], list[Array]]:
            # Whether this order is out of reach is known only when the guards are.
            if not self._guards:
                refuse(None)
            zeros = _if_needed(refuse, *map(lax.stop_gradient, args))
            return both(*args), [zero * jnp.sum(tangents[0]) for zero in zeros]

        value, gradient = both(x, needed)
        return value, [gradient for _ in wrt]


def _if_needed(function: Callable[[Any], tuple[Any, Any]], x: Array, needed: Array) -> list[Array]:
    """A number and a vector from the host where `needed` holds, and zeros elsewhere."""

    def each(x: Any, needed: Any) -> list[Any]:
        values, vectors = np.zeros(needed.shape), np.zeros(x.shape)
        for index in map(tuple, np.argwhere(needed)):
            values[index], vectors[index] = function(x[index])
        return [values, vectors]

    @jax.custom_batching.custom_vmap  # a batched cond would call the host every time
    def call(x: Array, needed: Array) -> list[Array]:
        types = [jax.ShapeDtypeStruct(shape, x.dtype) for shape in (needed.shape, x.shape)]
        return lax.cond(
            jnp.any(needed),
            lambda: call_on_host("a tape program", each, types, [x, needed], elementwise=True),
            lambda: [jnp.zeros_like(needed, x.dtype), jnp.zeros_like(x)],
        )

    @call.def_vmap
    def _(size: int, batched: list[bool], *args: Array) -> tuple[list[Array], list[bool]]:
        stacked = (
            y if has else jnp.broadcast_to(y, (size, *y.shape))
            for y, has in zip(args, batched, strict=True)
        )
        return call(*stacked), [True, True]

    found: list[Array] = call(x, needed)
    return found
