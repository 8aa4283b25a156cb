"""Run a schedule in loops whose compiled size does not depend on the graph's.

Reverse mode through such a loop would save the whole array of values at every step. So this is
one atomic primitive, whose partials come from a sweep like the tape's.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtape_primitives.custom import Partials, Wrt, atomic
from jaxtape_primitives.custom.linear import broadcast_like, scale, vary_like
from jaxtape_primitives.registry import Operation
from jaxtape_primitives.registry.elementary import on_arrays

from .operations import embed
from .schedule import Calls, Schedule

# Stands for a partial that does not exist, as in the side that `where` does not take. Unlike a
# partial of zero, it stops an infinite adjoint. An operation's own -0.0 is stored as 0.0.
_ABSENT = -0.0


def interpreter(schedule: Schedule) -> Callable[[Array], Array]:
    """A function from the flat input to the schedule's output."""

    def kernel(wrt: Wrt, x: Array) -> Partials:
        values, partials = _forward(schedule, x, bool(wrt))
        gradient = [_sweep(schedule, values, partials)[: x.size] for _ in wrt]
        return values[schedule.output], gradient

    return atomic(kernel, fused=True)


def _apply(
    kind: tuple[Operation, tuple[bool, ...]], differentiate: bool, *args: Array
) -> list[Array]:
    """One step's values, then its partials in each operand."""
    operation, active = kind
    own = args[: operation.arity or len(active)]
    partials: Sequence[Any]
    if operation.formula:
        value, *partials = on_arrays(operation.formula, *own)
    elif differentiate:
        moving = {i: x for i, x in enumerate(own) if active[i]}
        value, pull = jax.vjp(
            lambda moved: operation(*(moved.get(i, x) for i, x in enumerate(own))), moving
        )
        partials = list(map(pull(jnp.ones_like(value))[0].get, range(len(own))))
    else:
        value, partials = operation(*own), []
    if not differentiate:
        return [value]
    stored = [
        _stored(p, operation.name == "where", value)
        for p in [*partials, *[None] * len(args)][: len(args)]
    ]
    return [value, *stored]


def _stored(partial: Any, zero_is_absent: bool, like: Array) -> Array:
    array = jnp.asarray(_ABSENT if partial is None else partial, like.dtype)
    if isinstance(partial, Array):
        zero = array == 0
        # Negating keeps the derivative of the partial, where choosing a constant would lose it.
        array = jnp.where(zero & (jnp.signbit(array) != zero_is_absent), -array, array)
    return broadcast_like(array, like)


def _take(array: Array, slots: Array) -> Array:
    if slots.ndim == 0:
        return _row(array, slots)
    return array.at[slots].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _put(array: Array, update: Array, start: Array) -> Array:
    return lax.dynamic_update_slice(array, update.ravel(), [start], allow_negative_indices=False)


def _add(array: Array, slots: Array, update: Array) -> Array:
    if slots.ndim == 0:
        return _put(array, _take(array, slots) + update, slots)
    return array.at[slots].add(update, mode="promise_in_bounds", wrap_negative_indices=False)


def _row(table: Any, index: Array) -> Array:
    row: Array = lax.dynamic_index_in_dim(table, index, 0, False, allow_negative_indices=False)
    return row


def _operand_tables(schedule: Schedule) -> list[Any]:
    tables = schedule.operands.transpose(1, 0, 2)
    return [
        jnp.asarray(np.ascontiguousarray(t[:, 0] if schedule.width == 1 else t)) for t in tables
    ]


def _in_phases(
    schedule: Schedule, bodies: list[Callable[..., Any]], state: Any, *, reverse: bool
) -> Any:
    """Run `bodies[k](i, state)` for every item i of each track k, in the schedule's order."""
    phases, order = schedule.phases, -1 if reverse else 1

    def run_phase(starts: Any, ends: Any, state: Any) -> Any:
        for k in range(len(bodies))[::order]:
            if phases[-1, k]:
                low, high = starts[k], ends[k]

                def body(i: Array, state: Any, k: int = k, last: Any = low + high - 1) -> Any:
                    return bodies[k](last - i if reverse else i, state)

                state = lax.fori_loop(low, high, body, state)
        return state

    if len(phases) == 2:
        return run_phase(phases[0], phases[1], state)
    bounds = phases[:-1], phases[1:]
    return lax.scan(lambda s, row: (run_phase(*row, s), None), state, bounds, reverse=reverse)[0]


def _call_operands(calls: Calls, values: Array, index: Array) -> tuple[Array, list[Array]]:
    data = [_row(embed(x, values.dtype), index) for x in calls.data]
    return _take(values, _row(calls.inputs, index)), data


def _forward(schedule: Schedule, x: Array, differentiate: bool) -> tuple[Array, list[Array]]:
    width, tables = schedule.width, _operand_tables(schedule)
    branches = [functools.partial(_apply, kind, differentiate) for kind in schedule.kinds]

    def step(index: Array, state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        values, partials = state
        args = [_take(values, _row(table, index)) for table in tables]
        value, *slopes = lax.switch(_row(schedule.step_kinds, index), branches, *args)
        return (
            _put(values, value, schedule.first_step_slot + index * width),
            [
                _put(array, slope, index * width)
                for array, slope in zip(partials, slopes, strict=True)
            ],
        )

    def call(
        calls: Calls, index: Array, state: tuple[Array, list[Array]]
    ) -> tuple[Array, list[Array]]:
        values, partials = state
        results = calls.signature.flat_value(*_call_operands(calls, values, index))
        return _put(values, results, _row(calls.starts, index)), partials

    known = jnp.concatenate([x, vary_like(embed(schedule.literals, x.dtype), x)])
    blank = vary_like(jnp.zeros(len(schedule.operands) * width, x.dtype), x)
    state = (
        jnp.pad(known, (0, schedule.slots - known.size)),
        [blank] * (len(tables) * differentiate),
    )
    bodies: list[Any] = [step, *(functools.partial(call, calls) for calls in schedule.calls)]
    found: tuple[Array, list[Array]] = _in_phases(schedule, bodies, state, reverse=False)
    return found


def _sweep(schedule: Schedule, values: Array, partials: list[Array]) -> Array:
    width, tables = schedule.width, _operand_tables(schedule)

    def lanes(array: Array, start: Array) -> Array:
        block = lax.dynamic_slice(array, [start], [width], allow_negative_indices=False)
        return block.reshape(()) if width == 1 else block

    def step(index: Array, adjoints: Array) -> Array:
        adjoint = lanes(adjoints, schedule.first_step_slot + index * width)
        slopes = [lanes(array, index * width) for array in partials]
        shares = [scale(p, jnp.where((p == 0) & jnp.signbit(p), 0, adjoint)) for p in slopes]
        # Computed before any write, or XLA would copy the adjoints to keep them readable.
        for table, share in zip(tables, lax.optimization_barrier(shares), strict=True):
            adjoints = _add(adjoints, _row(table, index), share)
        return adjoints

    def call(calls: Calls, index: Array, adjoints: Array) -> Array:
        own = lax.dynamic_slice(adjoints, [_row(calls.starts, index)], [calls.signature.size])
        shares = calls.signature.flat_pullback(*_call_operands(calls, values, index), own)
        shares = jnp.where(jnp.all(own == 0) & ~jnp.isfinite(shares), 0, shares)
        return _add(adjoints, _row(calls.inputs, index), shares)

    seed = jnp.zeros_like(values).at[schedule.output].set(1)
    bodies: list[Any] = [step, *(functools.partial(call, calls) for calls in schedule.calls)]
    adjoints: Array = _in_phases(schedule, bodies, seed, reverse=True)
    return adjoints
