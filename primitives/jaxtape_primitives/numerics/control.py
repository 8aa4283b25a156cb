"""Loops and branches over arrays of elements, for kernels that run in blocks."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..custom.linear import broadcast_like
from .dual import Dual, where

State = TypeVar("State")

# Steps between divisions. More would overflow float32, and XLA would cut up the loop body.
UNROLL = 4


def when(mask: Array, compute: Callable[[], State], otherwise: State, like: Array) -> State:
    """`compute()` where the mask holds. It is skipped if the mask holds nowhere.

    `like` has the type of every leaf. A slope that `otherwise` lacks is dropped.
    """
    otherwise = filled(otherwise, like)
    result: State = lax.cond(
        jnp.any(mask), lambda: select(mask, compute(), otherwise), lambda: otherwise
    )
    return result


def backward_ratio(
    step: Callable[[Array, Dual, Dual], tuple[Dual, Dual]],
    depth: int | Array,
    active: Collection[int],
    like: Array,
) -> Dual:
    """Run a continued fraction or a nested series from its tail: `t[1]`, given `t[depth + 1] = 0`.

    `step(n, numerator, denominator)` turns `t[n + 1]` into `t[n]` without dividing. The depth
    is chosen beforehand, per element, for the slopes as well as the value: at a whole-number
    parameter the value converges far sooner than they do.
    """
    rounds = -(-depth // UNROLL) if isinstance(depth, int) else _most_rounds(depth, UNROLL)

    def advance(done: Array, ratio: Dual) -> Dual:
        top = jnp.asarray((rounds - done) * UNROLL, like.dtype)
        numerator, denominator = ratio, Dual(1.0)
        for k in range(UNROLL):
            numerator, denominator = step(top - k, numerator, denominator)
        # Each slope has divisions of its own: XLA stores the operands of one that is shared.
        top_value, bottom = numerator.value, denominator.value
        slopes = {
            i: (numerator.slope(i) - top_value * (denominator.slope(i) / bottom)) / bottom
            for i in active
        }
        ratio = Dual(top_value / bottom, slopes)
        # An element waits for its own depth, so that its neighbours cannot change its result.
        return ratio if isinstance(depth, int) else where(top - UNROLL < depth, ratio, 0.0)

    zero = jnp.zeros_like(like)
    ratio: Dual = lax.fori_loop(0, rounds, advance, Dual(zero, dict.fromkeys(active, zero)))
    return ratio


def count_down(
    step: Callable[[Array, State], State],
    depth: Array,
    start: State,
    like: Array,
    unroll: int = UNROLL,
) -> State:
    """Apply `step(n, state)` for n from at least `depth` down to 1. The depth is per element."""
    rounds = _most_rounds(depth, unroll)

    def advance(done: Array, state: State) -> State:
        top, new = jnp.asarray((rounds - done) * unroll, like.dtype), state
        for k in range(unroll):
            new = step(top - k, new)
        return select(top - unroll < depth, new, state)

    result: State = lax.fori_loop(0, rounds, advance, filled(start, like))
    return result


def until(
    step: Callable[[Array, State], tuple[State, Array]],
    running: Array,
    start: State,
    like: Array,
    limit: int,
) -> tuple[State, Array]:
    """Apply `step(count, state) -> (state, finished)` to each running element until it finishes.

    Also returns which elements were still running at the limit.
    """

    def advance(carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        count, state, running = carry
        new, finished = step(count.astype(like.dtype), state)
        return count + 1, select(running, new, state), running & ~finished

    carry = jnp.int32(0), filled(start, like), broadcast_like(running, like)
    _, state, running = lax.while_loop(lambda c: (c[0] < limit) & jnp.any(c[2]), advance, carry)
    return state, running


def select(mask: Array, new: State, old: State) -> State:
    """`new` where the mask holds. A slope that `old` lacks is dropped."""

    def choose(old: Any, new: Any) -> Any:
        if not isinstance(old, Dual):
            return jnp.where(mask, new, old)
        chosen = where(mask, new, old)
        return Dual(chosen.value, {i: chosen.slopes[i] for i in old.slopes})

    result: State = jax.tree.map(choose, old, new, is_leaf=lambda node: isinstance(node, Dual))
    return result


def filled(state: State, like: Array) -> State:
    """Give every leaf the type of `like`, as the state of a loop or a branch needs."""
    result: State = jax.tree.map(lambda x: broadcast_like(jnp.asarray(x, like.dtype), like), state)
    return result


def _most_rounds(depth: Array, unroll: int) -> Array:
    return jnp.max(jnp.where(depth > 0, jnp.ceil(depth / unroll), 0), initial=0).astype(jnp.int32)
