"""NumPyro constraints for supports whose ends depend on the parameters."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints, transforms

from ..sampling.bounds import constrain, unconstrain


class Range(constraints.interval):  # type: ignore[misc]
    """An interval in which either end of any element may be infinite."""

    def feasible_like(self, prototype: Any) -> Array:
        return constrain(jnp.zeros(jnp.shape(prototype)), self.lower_bound, self.upper_bound)[0]


class RangeTransform(transforms.Transform):  # type: ignore[misc]
    def __init__(self, codomain: Range):
        self._range = codomain

    @property
    def domain(self) -> Any:
        return constraints.real

    @property
    def codomain(self) -> Range:
        return self._range

    def __call__(self, u: Any) -> Array:
        return constrain(jnp.asarray(u), *self._ends())[0]

    def _inverse(self, x: Any) -> Array:
        return unconstrain(jnp.asarray(x), *self._ends())

    def log_abs_det_jacobian(self, u: Any, x: Any, intermediates: Any = None) -> Array:
        return jnp.broadcast_to(constrain(jnp.asarray(u), *self._ends())[1], jnp.shape(x))

    def _ends(self) -> tuple[Any, Any]:
        return self._range.lower_bound, self._range.upper_bound

    def tree_flatten(self) -> Any:
        return (self._range,), (("_range",), {})


transforms.biject_to.register(Range, RangeTransform)

_NAMED = {
    (False, -math.inf, math.inf): constraints.real,
    (False, 0, math.inf): constraints.positive,
    (False, 0, 1): constraints.unit_interval,
    (True, 0, 1): constraints.boolean,
    (True, 0, math.inf): constraints.nonnegative_integer,
    (True, 1, math.inf): constraints.positive_integer,
}


def between(low: Any, high: Any, *, discrete: bool) -> Any:
    """The constraint for these ends. It is NumPyro's own where they are plain numbers."""
    plain = isinstance(low, int | float) and isinstance(high, int | float)
    if plain and (discrete, low, high) in _NAMED:
        return _NAMED[discrete, low, high]
    return constraints.integer_interval(low, high) if discrete else Range(low, high)
