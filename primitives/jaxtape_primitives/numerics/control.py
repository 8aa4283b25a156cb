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

    def is_dual(node: Any) -> bool:
        return isinstance(node, Dual)

    def choose(old: Any, new: Any) -> Any:
        if not is_dual(old):
            return jnp.where(mask, new, old)
        chosen = where(mask, new, old)
        return Dual(chosen.value, {i: chosen.slopes[i] for i in old.slopes})

    otherwise = jax.tree.map(lambda x: _fill(x, like), otherwise)
    result: State = lax.cond(
        jnp.any(mask),
        lambda: jax.tree.map(choose, otherwise, compute(), is_leaf=is_dual),
        lambda: otherwise,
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
    rounds = -(-depth // UNROLL) if isinstance(depth, int) else _most_rounds(depth)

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


def _most_rounds(depth: Array) -> Array:
    return jnp.max(jnp.where(depth > 0, jnp.ceil(depth / UNROLL), 0), initial=0).astype(jnp.int32)


def _fill(x: Any, like: Array) -> Array:
    return broadcast_like(jnp.asarray(x, like.dtype), like)
