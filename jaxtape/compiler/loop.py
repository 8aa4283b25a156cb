"""A rolled recurrence, and how it runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxtape_primitives.custom.kernel import replaced
from jaxtape_primitives.custom.linear import scale, vary_like

from ..tape.call import Operand
from ..tape.graph import VARIABLE, Graph

_SMALL_STATE = 2
# XLA compiles a loop to one native function only while its arrays are small. A longer loop runs
# some thirty times slower for each step, so it is cut into pieces.
_LONGEST_SCAN = 12_288
_PIECE = 4096


def _scan(step: Callable[..., Any], state: Any, rows: Any, length: int) -> Any:
    """The stacked outputs of `lax.scan`."""
    if length <= _LONGEST_SCAN:
        return lax.scan(step, state, rows, length)[1]
    pieces, rest = divmod(length, _PIECE)
    state, head = lax.scan(step, state, jax.tree.map(lambda x: x[:rest], rows), rest)
    blocks = jax.tree.map(lambda x: x[rest:].reshape(pieces, _PIECE, *x.shape[1:]), rows)
    _, tail = lax.scan(lambda s, block: lax.scan(step, s, block, _PIECE), state, blocks, pieces)
    return jax.tree.map(lambda u, v: jnp.concatenate([u, v.reshape(-1, *v.shape[2:])]), head, tail)


@dataclass(frozen=True, eq=False)
class Loop:
    """The detail of a LOOP node, whose inputs make up `operands`.

    The first `carried` operands are the starting state, the next `varying` have a row for each
    step, and the rest do not change. They are the arguments of `body`, and its `results` are
    the next state, then what each step outputs.
    """

    body: Graph
    length: int
    operands: list[Operand]
    carried: int
    varying: int
    results: list[list[int]]

    def run(self, advance: Callable[..., list[Array]], *operands: Array) -> list[Array]:
        """The outputs of every step. `advance` evaluates the body."""
        operands = tuple(vary_like(x, *operands) for x in operands)
        if self.carried > _SMALL_STATE or any(x.shape for x in self.operands[: self.carried]):
            # Computing a step again is cheaper than saving all its partials.
            return self._scan(jax.checkpoint(advance, prevent_cse=False), operands)[1]
        rule = jax.custom_jvp(lambda *operands: self._scan(advance, operands)[1])
        rule.defjvp(functools.partial(self._jvp, advance), symbolic_zeros=True)
        outputs: list[Array] = rule(*operands)
        return outputs

    def _scan(
        self, advance: Callable[..., list[Array]], operands: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        """The state before each step, and each step's outputs."""
        first, fixed = self.carried, self.carried + self.varying

        def step(state: list[Array], row: list[Array]) -> Any:
            found = [vary_like(y, *operands) for y in advance(*state, *row, *operands[fixed:])]
            return found[:first], (state, found[first:])

        return _scan(step, list(operands[:first]), list(operands[first:fixed]), self.length)

    def _jvp(
        self,
        advance: Callable[..., list[Array]],
        operands: Sequence[Array],
        tangents: Sequence[Any],
    ) -> tuple[list[Array], list[Array]]:
        """Only `change[t + 1] = J[t] change[t] + push[t]` is sequential, where J is the step's
        Jacobian in the state. J, the push and the outputs are computed for all steps at once.
        """
        size = self.carried
        moving = [
            i for i, t in enumerate(tangents) if i >= size and not isinstance(t, SymbolicZero)
        ]
        axes = [0 if i < size + self.varying else None for i in range(len(operands))]

        def slopes(args: Sequence[Array], positions: list[int], changes: list[Array]) -> Any:
            return jax.jvp(
                lambda *xs: advance(*replaced(args, positions, xs)),
                [args[i] for i in positions],
                changes,
            )

        def every_step(function: Callable[..., Any], *more_axes: Any) -> Callable[..., Any]:
            return jax.vmap(function, (axes, *more_axes), axis_size=self.length)

        def primal(*args: Array) -> Any:
            # Through `jvp`, so that outer derivatives see detached values as they do elsewhere.
            active = [*range(size), *moving]
            return slopes(args, active, [jnp.zeros_like(args[i]) for i in active])[0]

        args = [*self._scan(primal, operands)[0], *operands[size:]]

        def jacobian_row(row: int, args: Sequence[Array]) -> Any:
            return jax.grad(lambda state: advance(*state, *args[size:])[row])(list(args[:size]))

        reads = self._state_reads()
        rows = [every_step(functools.partial(jacobian_row, row))(args) for row in range(size)]
        jacobian = [{j: row[j] for j in columns} for row, columns in zip(rows, reads, strict=True)]
        others, other_axes = [tangents[i] for i in moving], [axes[i] for i in moving]
        pushes = every_step(lambda args, ts: slopes(args, moving, ts)[1][:size], other_axes)(
            args, others
        )

        def step(times: Callable[..., Array], change: list[Array], row: Any) -> Any:
            following = [
                sum((times(p, change[j]) for j, p in entries.items()), push)
                for entries, push in zip(*row, strict=True)
            ]
            return following, change

        start = [
            jnp.zeros_like(x) if isinstance(t, SymbolicZero) else t
            for x, t in zip(operands[:size], tangents, strict=False)
        ]
        sequence = jax.tree.map(lambda x: vary_like(x, *operands), (jacobian, pushes))

        def sweep(times: Callable[..., Array]) -> Any:
            return _scan(functools.partial(step, times), start, sequence, self.length)

        # Testing each change for zero doubles the loop's time, and matters only beside inf or NaN.
        finite = jnp.isfinite(sum(jnp.sum(p) for p in jax.tree.leaves(jacobian)))
        changes = lax.cond(finite, lambda: sweep(jnp.multiply), lambda: sweep(scale))
        everything = every_step(
            lambda args, ts: slopes(args, [*range(size), *moving], ts), [0] * size + other_axes
        )
        outputs, output_changes = everything(args, changes + others)
        return outputs[size:], output_changes[size:]

    def _state_reads(self) -> list[frozenset[int]]:
        """For each part of the next state, the parts of this one that it depends on."""
        body = self.body
        reads: list[frozenset[int]] = body.table(frozenset())
        for node, inputs in enumerate(body.inputs):
            is_state = body.operations[node] is VARIABLE and body.details[node][0] < self.carried
            reads[node] = frozenset(body.details[node][:1] if is_state else ()).union(
                *(reads[i] for i in inputs)
            )
        return [reads[nodes[0]] for nodes in self.results[: self.carried]]
