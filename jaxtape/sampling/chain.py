"""The one compiled program: some draws of one chain, with its step size tuned along the way.

The log density appears in it once. A new start is evaluated as a leapfrog step of size zero,
and the step-size search is made of transitions of depth one.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .nuts import Point, choose, transition
from .target import Target

# The statistics in each row, under ArviZ's names. The position and one more vector follow.
STATISTICS = (
    "lp",
    "energy",
    "acceptance_rate",
    "n_steps",
    "tree_depth",
    "max_energy_error",
    "diverging",
    "reached_max_treedepth",
    "step_size",
)
SEARCH = 2  # in `Tuning.search`: find the step size before the next draw
_LOG_STEP_RANGE = 60


class Tuning(NamedTuple):
    """The scalars of a chain's state, which its position and gradient follow in one vector."""

    log_density: Any  # -inf at a start that has not been evaluated
    log_step: Any
    search: Any  # 0, SEARCH, or the direction of a search under way
    age: Any  # which lowers the gain of the step size's updates
    gradients: Any  # evaluated so far


class Plan(NamedTuple):
    draws: Any
    max_depth: Any
    acceptance: Any  # the target, or 0 to leave the step size alone and report constrained draws


def advance(
    target: Target,
    levels: int,
    data: Any,
    metric: Any,
    plan: Array,
    state: Array,
    noise: Array,
    seeds: Array,
) -> tuple[Array, Array]:
    """The new state, and a row for each draw. There is room for as many as `noise` has rows."""
    draws, max_depth, goal = Plan(*plan)
    scalars, size, tunes = len(Tuning._fields), noise.shape[1], goal > 0
    value_and_gradient = jax.value_and_grad(lambda u: target.log_density(u, data))

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        row, tuning, point, rows, subtrees = carry
        fresh = point.log_density == -jnp.inf
        probing, step_size = fresh | (tuning.search != 0), jnp.exp(tuning.log_step)
        found, subtrees = transition(
            value_and_gradient,
            metric,
            point,
            lax.dynamic_index_in_dim(noise, row, keepdims=False),
            lax.dynamic_index_in_dim(seeds, row, keepdims=False),
            step_size=jnp.where(fresh, 0, step_size),
            max_depth=jnp.where(probing, 1, max_depth).astype(jnp.int32),
            subtrees=subtrees,
        )
        point = choose(probing & ~fresh, point, found.point)
        searched, learnt = _search(tuning, found.acceptance), _learn(tuning, found.acceptance, goal)
        tuning = choose(fresh | ~tunes, tuning, choose(probing, searched, learnt))
        tuning = tuning._replace(gradients=tuning.gradients + found.steps)
        statistics = jnp.stack([point.log_density, *found[1:], step_size])
        extra = jnp.where(tunes, point.gradient, target.constrained(point.position))
        rows = lax.dynamic_update_index_in_dim(
            rows, jnp.concatenate([statistics, point.position, extra]), row, 0
        )
        done = fresh | ~probing
        return row + done, tuning, point, rows, subtrees

    tuning = Tuning(*state[:scalars])
    point = Point(state[scalars:-size], tuning.log_density, state[-size:])
    rows = jnp.zeros((len(noise), len(STATISTICS) + 2 * size), state.dtype)
    start = jnp.int32(0), tuning, point, rows, jnp.zeros((levels + 1, 3, size), state.dtype)
    _, tuning, point, rows, _ = lax.while_loop(lambda carry: carry[0] < draws, step, start)
    scalar_state = jnp.stack(tuning._replace(log_density=point.log_density))
    return jnp.concatenate([scalar_state, point.position, point.gradient]), rows


def _search(tuning: Tuning, acceptance: Array) -> Tuning:
    """Double or halve until one step's acceptance crosses 0.7, and end on the safe side."""
    direction = jnp.where(acceptance > 0.7, 1.0, -1.0)
    ends = (tuning.search == -direction) | (tuning.log_step * direction > _LOG_STEP_RANGE)
    move = jnp.where(ends, jnp.minimum(direction, 0), direction) * jnp.log(2.0)
    return tuning._replace(log_step=tuning.log_step + move, search=jnp.where(ends, 0, direction))


def _learn(tuning: Tuning, acceptance: Array, goal: Array) -> Tuning:
    """Robbins and Monro's rule. Acceptance changes with the log step in proportion to 1 - goal."""
    move = (acceptance - goal) / (1 - goal) / (tuning.age + 3)
    log_step = jnp.clip(tuning.log_step + jnp.maximum(move, -1), -_LOG_STEP_RANGE, _LOG_STEP_RANGE)
    return tuning._replace(log_step=log_step, age=tuning.age + 1)
