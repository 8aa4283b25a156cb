"""The marginal likelihood of a hidden Markov model. Its partials are forward-backward's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, summed
from ..numerics.products import matmul

_UNROLLED_STATES = 8  # up to which a product written out beats a call to one


def _across(combine: Any, x: Array) -> Array:
    """Reduce each row of a narrow matrix, which XLA's own reduction does slowly."""
    if x.shape[1] > _UNROLLED_STATES:
        return combine.reduce(x, axis=1, keepdims=True)
    return functools.reduce(combine, x.T)[:, None]


def _sweep(start: Array, emissions: Array, matrix: Array) -> Array:
    """The weights before each emission, each up to a factor."""

    def step(weights: Array, emission: Array) -> tuple[Array, Array]:
        joint = weights * emission
        if len(matrix) > _UNROLLED_STATES:
            return matmul(joint, matrix) / joint.sum(), weights
        first, *others = (joint[i] * matrix[i] for i in range(len(matrix)))
        total, *rest = joint
        return sum(others, first) * (1 / sum(rest, total)), weights

    before: Array = lax.scan(step, start, emissions)[1]
    return before


def _scaled(wrt: Wrt, logs: Array, transition: Array, initial: Array) -> Partials:
    """In probabilities, renormalised at each step."""
    peak = lax.stop_gradient(_across(jnp.maximum, logs))
    emissions = jnp.exp(logs - peak)
    predicted = _sweep(initial, emissions, transition)
    joint = predicted * emissions
    evidence = _across(jnp.add, joint)
    value = (jnp.log(evidence) + peak).sum()
    if not wrt:
        return value, []
    later = _sweep(jnp.ones_like(initial), emissions[::-1], transition.T)[::-1]
    ahead = emissions * later / _across(jnp.add, joint * later)
    partials = predicted * ahead, matmul((joint / evidence)[:-1].T, ahead[1:]), ahead[0]
    return value, [partials[i] for i in wrt]


def _log_sum(logs: Array, weights: Array) -> Array:
    """`log(exp(logs) @ weights)`. The weights stay outside the logs, since they may be zero."""
    terms = logs[:, None] + lax.stop_gradient(jnp.log(weights))
    peak = lax.stop_gradient(terms.max(0))
    peak = jnp.where(peak == -jnp.inf, 0, peak)
    largest = float(np.log(np.finfo(logs.dtype).max)) - 1
    total = (jnp.exp(jnp.minimum(logs[:, None] - peak, largest)) * weights).sum(0)
    return jnp.where(total == 0, -jnp.inf, jnp.log(total) + peak)


def _logged(wrt: Wrt, logs: Array, transition: Array, initial: Array) -> Partials:
    """In logs, for a state that may fall out of range and later be the only one left."""
    ones = jnp.ones_like(initial)[:, None]

    def forward(predicted: Array, emission: Array) -> tuple[Array, tuple[Array, Array]]:
        joint = predicted + emission
        evidence = _log_sum(joint, ones)
        kept = jnp.where(evidence == -jnp.inf, predicted, joint - evidence)
        return _log_sum(kept, transition), (predicted, evidence)

    start = jnp.where(initial == 0, -jnp.inf, jnp.log(initial))
    predicted, evidence = lax.scan(forward, start, logs)[1]
    value = evidence.sum()
    if not wrt:
        return value, []
    ratios = logs - evidence

    def backward(
        state: tuple[Array, Array], now: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        (later, moves), (ratio, before) = state, now
        ahead = ratio + later
        return (_log_sum(ahead, transition.T), moves + jnp.exp(before[:, None] + ahead)), ahead

    filtered = jnp.pad((predicted + ratios)[:-1], [(1, 0), (0, 0)], constant_values=-jnp.inf)
    last = jnp.zeros_like(initial), jnp.zeros_like(transition)
    (_, moves), ahead = lax.scan(backward, last, (ratios, filtered), reverse=True)
    partials = jnp.exp(predicted + ahead), moves, jnp.exp(ahead[0])
    return value, [jnp.where(value == -jnp.inf, 0, partials[i]) for i in wrt]


@jax.custom_batching.custom_vmap
def _in_every_batch(holds: Array) -> Array:
    """One answer for a whole `vmap`, under which a `cond` would otherwise run both sides."""
    return holds


_in_every_batch.def_vmap(lambda _size, _batched, holds: (_in_every_batch(holds.all(0)), False))


@summed()
def hmm_marginal(wrt: Wrt, log_emissions: Array, transition: Array, initial: Array) -> Partials:
    """The log likelihood of a sequence, summed over the paths of a hidden Markov chain.

    Args:
        log_emissions: (steps, states), the log density of each observation in each state. The
            partial in it is the posterior probability of each state.
        transition: (states, states). Row i holds the probabilities of moving from state i.
        initial: (states,), the probabilities of the first state.
    """
    args, states = (log_emissions, transition, initial), initial.size
    if [x.shape for x in args] != [
        (*log_emissions.shape[:1], states),
        (states, states),
        (states,),
    ] or not states:
        raise ValueError(
            "hmm_marginal needs shapes (steps, states), (states, states) and (states,), but they "
            f"are {', '.join(str(x.shape) for x in args)}."
        )
    if not len(log_emissions):
        return log_emissions.sum(), [jnp.zeros_like(args[i]) for i in wrt]
    # If every state can always be reached, one that underflows cannot matter later.
    least = jnp.minimum(transition.min(), initial.min())
    mixes = least > float(np.finfo(initial.dtype).tiny) ** (1 / 3)
    mixes &= jnp.isfinite(_across(jnp.maximum, log_emissions).sum())
    found = lax.cond(
        _in_every_batch(mixes), lambda: _scaled(wrt, *args), lambda: _logged(wrt, *args)
    )
    result: Partials = jax.tree.map(lambda x: x * jnp.where(least >= 0, 1, jnp.nan), found)
    return result
