"""The map from the real line to a range, either end of which may be infinite."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

Case = Callable[[], Array]


def _finite(bound: ArrayLike) -> tuple[Array | bool, Any]:
    """Where a bound is finite, as a plain bool if that is known and uniform, and its safe value."""
    if not isinstance(bound, jax.core.Tracer):
        known = np.isfinite(np.asarray(bound, float))
        if known.all() or not known.any():
            return bool(known.all()), bound if known.all() else 0.0
    finite = jnp.isfinite(bound)
    return finite, jnp.where(finite, bound, 0)


def _choose(has_low: Array | bool, has_high: Array | bool, *cases: Case) -> Array:
    """Among the cases of neither end, only the low one, only the high one, and both."""

    def pick(condition: Array | bool, yes: Case, no: Case) -> Case:
        if isinstance(condition, bool):
            return yes if condition else no
        return lambda: jnp.where(condition, yes(), no())

    free, above, below, between = cases
    return pick(has_low, pick(has_high, between, above), pick(has_high, below, free))()


def constrain(u: Array, low: ArrayLike, high: ArrayLike) -> tuple[Array, Array]:
    """The point in the range, and the log of the map's slope."""
    (has_low, start), (has_high, end) = _finite(low), _finite(high)
    # An overflow in a case that is not taken would still spoil the gradient.
    one_sided = jnp.where(has_low != has_high, u, 0)
    width = jnp.where(has_low & has_high, jnp.subtract(end, start), 1)
    share = jax.nn.sigmoid(jnp.where(u < 0, u, -u))
    x = _choose(
        has_low,
        has_high,
        lambda: u,
        lambda: start + jnp.exp(one_sided),
        lambda: end - jnp.exp(one_sided),
        lambda: jnp.where(u < 0, start + width * share, end - width * share),
    )
    log_slope = _choose(
        has_low,
        has_high,
        lambda: jnp.zeros_like(u),
        lambda: u,
        lambda: u,
        lambda: jnp.where(u < 0, u, -u) + jnp.log(width * (1 - share) ** 2),
    )
    return x, log_slope


def unconstrain(x: Any, low: Any, high: Any, xp: Any = jnp) -> Any:
    """The inverse of `constrain`, in JAX or NumPy."""
    has_low, has_high = xp.isfinite(low), xp.isfinite(high)
    above, below = xp.log(xp.where(has_low, x - low, 1)), xp.log(xp.where(has_high, high - x, 1))
    return xp.where(has_low, above - below, xp.where(has_high, below, x))
