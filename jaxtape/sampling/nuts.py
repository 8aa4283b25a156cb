"""One transition of multinomial NUTS (Betancourt, arXiv:1701.02434), with Stan's U-turn checks.

The tree is built without recursion. Its states are counted in binary: each set bit of the count
stands for a finished subtree, and a carry merges two of them. Time always runs forwards; to
extend the other end, the whole trajectory is reversed first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from .metric import colour, whiten

Tree = TypeVar("Tree")
ValueAndGradient = Callable[[Array], tuple[Array, Array]]

DIVERGENCE = 1000  # in energy
_GREATEST_FALL = 70  # keeps weights in range. Once warm, the energy falls so far with chance e^-70.


class Point(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array


class Transition(NamedTuple):
    point: Point
    energy: Array
    acceptance: Array
    steps: Array
    depth: Array
    error: Array  # the greatest rise in energy
    diverged: Array
    saturated: Array


class _End(NamedTuple):
    position: Array
    momentum: Array
    force: Array  # the whitened gradient


class _Choice(NamedTuple):
    """A draw from some states, and their total weight."""

    point: Point
    energy: Array
    weight: Array  # that of the start is 1


class _Growth(NamedTuple):
    end: _End
    # For each level, a subtree's first momentum, last momentum and sum of momenta
    subtrees: Array
    size: Array  # in states
    acceptance: Array  # summed
    turned: Array  # one more than the lowest level at which it turned back, or 0
    error: Array

    @property
    def diverged(self) -> Array:
        return ~(self.error < DIVERGENCE)


def choose(condition: Array, new: Tree, old: Tree) -> Tree:
    chosen: Tree = jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
    return chosen


def _uniform(seed: Array, index: Array) -> Array:
    """A hash of the index, which costs far less in a scalar loop than a JAX key does."""
    bits = seed[0] + index.astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    for extra in (seed[1], jnp.uint32(0)):  # two rounds of MurmurHash3's finaliser
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
        bits = (bits ^ (bits >> 16)) + extra
    return (bits.astype(float) + 0.5) * 2.0**-32


def _merge(growth: _Growth) -> _Growth:
    """Add the newest state to the subtrees, and check each that it completes."""
    last = growth.end.momentum

    def carries(state: tuple[Array, ...]) -> Array:
        return ((growth.size >> state[0]) & 1 == 1) & (state[1] == 0)

    def carry(state: tuple[Array, ...]) -> tuple[Array, ...]:
        level, _, first, total = state
        before, behind, earlier = lax.dynamic_index_in_dim(growth.subtrees, level, keepdims=False)
        whole, left, right = earlier + total, earlier + first, behind + total
        pairs = [(whole, before), (whole, last), (left, before), (left, first)]
        pairs += [(right, behind), (right, last)]
        onwards = jnp.stack([jnp.vdot(u, v) for u, v in pairs]).min() > 0
        return level + 1, jnp.where(onwards, 0, level + 1), before, whole

    zero = jnp.zeros_like(growth.size)
    start: tuple[Array, ...] = zero, zero, last, last
    level, turned, first, total = lax.while_loop(carries, carry, start)
    subtrees = lax.dynamic_update_index_in_dim(
        growth.subtrees, jnp.stack([first, last, total]), level, 0
    )
    return growth._replace(subtrees=subtrees, size=growth.size + 1, turned=turned)


def transition(
    value_and_gradient: ValueAndGradient,
    metric: Any,
    start: Point,
    momentum: Array,
    seed: Array,
    *,
    step_size: Array,
    max_depth: Array,
    subtrees: Array,
) -> tuple[Transition, Array]:
    """`seed` is two random words. `subtrees` is scratch space, and is returned for reuse."""
    initial_energy = 0.5 * jnp.vdot(momentum, momentum) - start.log_density

    def leapfrog(state: tuple[_Growth, _Choice]) -> tuple[_Growth, _Choice]:
        growth, choice = state
        halfway = growth.end.momentum + 0.5 * step_size * growth.end.force
        position = growth.end.position + step_size * colour(metric, halfway)
        point = Point(position, *value_and_gradient(position))
        force = whiten(metric, point.gradient)
        end = _End(position, halfway + 0.5 * step_size * force, force)
        energy = 0.5 * jnp.vdot(end.momentum, end.momentum) - point.log_density
        energy = jnp.where(jnp.isfinite(energy), energy, jnp.inf)
        weight = jnp.exp(jnp.minimum(initial_energy - energy, _GREATEST_FALL))
        weight = jnp.where(energy < jnp.inf, weight, 0)
        total = choice.weight + weight
        taken = _uniform(seed, growth.size) * total < weight
        choice = _Choice(*choose(taken, (point, energy), choice[:2]), total)
        growth = growth._replace(
            end=end,
            acceptance=growth.acceptance + jnp.minimum(weight, 1),
            error=jnp.maximum(growth.error, energy - initial_energy),
        )
        return _merge(growth), choice

    def stopped(growth: _Growth) -> Array:
        return (growth.turned > 0) | growth.diverged

    def double(state: tuple[Array, _Growth, _End, _Choice]) -> tuple[Array, _Growth, _End, _Choice]:
        depth, growth, other, choice = state
        flip = _uniform(seed, -2 * depth - 1) < 0.5
        ends = [x._replace(momentum=-x.momentum) for x in (other, growth.end)]
        end, other = choose(flip, ends, [growth.end, other])
        total = lax.dynamic_index_in_dim(growth.subtrees, depth, keepdims=False)[2]
        whole = jnp.stack([other.momentum, end.momentum, jnp.where(flip, -total, total)])
        growth = growth._replace(
            end=end, subtrees=lax.dynamic_update_index_in_dim(growth.subtrees, whole, depth, 0)
        )
        growth, new = lax.while_loop(
            lambda state: ~stopped(state[0]) & (state[0].size < 2 << depth),
            leapfrog,
            (growth, choice._replace(weight=jnp.zeros_like(choice.weight))),
        )
        # A new half counts unless it failed within itself. It is favoured over the old one.
        sound = ~growth.diverged & ((growth.turned == 0) | (growth.turned > depth))
        taken = sound & (_uniform(seed, -2 * depth - 2) * choice.weight < new.weight)
        total = choice.weight + new.weight
        return depth + 1, growth, other, _Choice(*choose(taken, new[:2], choice[:2]), total)

    end, zero = _End(start.position, momentum, whiten(metric, start.gradient)), jnp.int32(0)
    subtrees = subtrees.at[0, 2].set(momentum)
    nothing = jnp.zeros_like(step_size)
    growth = _Growth(end, subtrees, zero + 1, nothing, zero, nothing)
    depth, growth, _, choice = lax.while_loop(
        lambda state: ~stopped(state[1]) & (state[0] < max_depth),
        double,
        (zero, growth, end, _Choice(start, initial_energy, jnp.ones_like(initial_energy))),
    )
    steps = growth.size - 1
    found = Transition(
        choice.point,
        choice.energy,
        growth.acceptance / steps,
        steps,
        depth,
        growth.error,
        growth.diverged,
        ~stopped(growth),
    )
    return found, growth.subtrees
