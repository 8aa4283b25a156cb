"""Distributions of data that is only partly seen: truncated or censored."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxtape_primitives import special
from jaxtape_primitives.custom.arguments import as_array
from jaxtape_primitives.stats.draws import uniform

from .adapter import UNCHECKED, Adapted, Univariate, broadcast_batch


def _unwrapped(name: str, base: Any) -> Univariate:
    inner = base.base_dist if isinstance(base, dist.ExpandedDistribution) else base
    if not isinstance(inner, Univariate):
        raise TypeError(
            f"{name} needs a distribution from jaxtape.numpyro, such as gamma(a), which knows "
            f"its tails in logs. It got {base!r}."
        )
    return inner


def _tighter(choose: Any, first: Any, second: Any) -> Any:
    """`max` or `min`. Plain numbers stay so, and a tie follows the first."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return choose(first, second)
    return jnp.where(second > first if choose is max else second < first, second, first)


class Truncated(Univariate):
    """`base`, given `low <= X <= high`. A bound may be left out, or infinite in any element."""

    arg_constraints: ClassVar[dict[str, Any]] = {"low": UNCHECKED, "high": UNCHECKED}
    pytree_data_fields = ("base_dist", "low", "high")
    pytree_aux_fields = ("_cut_below", "_cut_above")
    low: Any
    high: Any

    def __init__(
        self, base: Any, low: Any = None, high: Any = None, *, validate_args: bool | None = None
    ):
        inner = _unwrapped("Truncated", base)
        low = -math.inf if low is None else as_array(low, "low")
        high = math.inf if high is None else as_array(high, "high")
        if isinstance(inner, Truncated):
            low, high, inner = (
                _tighter(max, low, inner.low),
                _tighter(min, high, inner.high),
                inner.base_dist,
            )
        assert isinstance(inner, Adapted)
        batch = broadcast_batch("Truncated", {"base": base, "low": low, "high": high})
        if not any(isinstance(x, Array) for x in (low, high)) and np.any(low > high):
            raise ValueError("Truncated needs low <= high.")
        self.base_dist: Adapted = inner
        self.low, self.high = low, high
        self._cut_below, self._cut_above = (
            not (isinstance(x, float) and math.isinf(x)) for x in (low, high)
        )
        super().__init__(batch, validate_args=validate_args)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.base_dist.discrete

    @property
    def reparametrized_params(self) -> list[str]:
        return [] if self.discrete else ["low", "high"]

    def ends(self) -> tuple[Any, Any]:
        low, high = self.base_dist.ends()
        if self.base_dist.family.law.periodic and self._cut_below and self._cut_above:
            return self.low, self.high
        return _tighter(max, self.low, low), _tighter(min, self.high, high)

    def _log_mass(self) -> Array:
        if not self._cut_below:
            return self.base_dist.log_cdf(self.high)
        if not self._cut_above:
            return self.base_dist.log_sf(jnp.ceil(self.low) - 1 if self.discrete else self.low)
        return self.base_dist.log_interval(self.low, self.high)

    def log_prob(self, value: Any) -> Array:
        value = as_array(value, "The value")
        outside = (value < self.low) | (value > self.high)
        return jnp.where(outside, -jnp.inf, self.base_dist.log_prob(value) - self._log_mass())

    def log_interval(self, low: Any, high: Any) -> Array:
        low, high = as_array(low, "low"), as_array(high, "high")
        start, end = _tighter(max, low, self.low), _tighter(min, high, self.high)
        inner = self.base_dist.log_interval(start, end) - self._log_mass()
        return jnp.where((start > end) & (low <= high), -jnp.inf, inner)

    def log_cdf(self, value: Any) -> Array:
        return self.log_interval(-math.inf, value)

    def log_sf(self, value: Any) -> Array:
        value = as_array(value, "The value")
        return self.log_interval(jnp.floor(value) + 1 if self.discrete else value, math.inf)

    def icdf(self, q: Any) -> Array:
        return self.base_dist._call("truncated_ppf", q, self.low, self.high)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        dtype = jnp.result_type(float, *self.base_dist.parameters)
        like = jnp.zeros((*sample_shape, *self.batch_shape), dtype)
        return self._as_sample(self.icdf(uniform(key, like)))


class _Censored(dist.Distribution):  # type: ignore[misc]
    """Draws are of the values before censoring, as in NumPyro's own censored distributions."""

    pytree_data_fields = ("base_dist",)

    def __init__(self, base: Any, event: tuple[int, ...], validate_args: bool | None, **flags: Any):
        name = type(self).__name__
        self.base_dist = _unwrapped(name, base)
        flags = {key: as_array(flag, f"{key} of {name}") for key, flag in flags.items()}
        for key, flag in flags.items():
            setattr(self, key, flag)
        batch = broadcast_batch(name, {"base": base, **flags})
        super().__init__(batch, event, validate_args=validate_args)

    @property
    def support(self) -> Any:
        return self.base_dist.support

    @property
    def has_rsample(self) -> bool:
        return not self.base_dist.discrete

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        draws: Array = self.base_dist.expand(self.batch_shape).sample(key, sample_shape)
        return draws


class _OneSided(_Censored):
    arg_constraints: ClassVar[dict[str, Any]] = {"censored": constraints.boolean}

    def __init__(self, base: Any, censored: Any = False, *, validate_args: bool | None = None):
        super().__init__(base, (), validate_args, censored=censored)

    def _either(self, value: Any, tail: Callable[[Array], Array], certain: float) -> Array:
        """An exact value takes its tail where that is certain, which costs nothing."""
        value = as_array(value, "The value")
        beyond = tail(jnp.where(self.censored, value, certain))
        return jnp.where(self.censored, beyond, self.base_dist.log_prob(value))


class RightCensored(_OneSided):
    """Where `censored` is true, all that is known is that X exceeds the value."""

    def log_prob(self, value: Any) -> Array:
        return self._either(value, self.base_dist.log_sf, -math.inf)


class LeftCensored(_OneSided):
    """Where `censored` is true, all that is known is that X is at most the value."""

    def log_prob(self, value: Any) -> Array:
        return self._either(value, self.base_dist.log_cdf, math.inf)


class IntervalCensored(_Censored):
    """Each value is a pair, `low <= X <= high`. A bound may be infinite, and equal ones are exact.

    As in NumPyro, `left_censored` means X <= high, `right_censored` means X > low, and both
    mean that X is outside the range.
    """

    arg_constraints: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["left_censored", "right_censored"], constraints.boolean
    )

    def __init__(
        self,
        base: Any,
        left_censored: Any = False,
        right_censored: Any = False,
        *,
        validate_args: bool | None = None,
    ):
        super().__init__(
            base, (2,), validate_args, left_censored=left_censored, right_censored=right_censored
        )

    @property
    def support(self) -> Any:
        return constraints.dependent(is_discrete=self.base_dist.discrete, event_dim=1)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.stack([super().sample(key, sample_shape)] * 2, -1)

    def log_prob(self, value: Any) -> Array:
        value, base = jnp.asarray(as_array(value, "The value")), self.base_dist
        if value.shape[-1:] != (2,):
            raise ValueError(f"Each value is a pair (low, high), but their shape is {value.shape}.")
        left, right = (jnp.asarray(x, bool) for x in (self.left_censored, self.right_censored))
        low = jnp.where(left & ~right, -jnp.inf, value[..., 0] + (right & ~left & base.discrete))
        high = jnp.where(right & ~left, jnp.inf, value[..., 1])
        inside = base.log_interval(low, high)
        exact = inside if base.discrete else jnp.where(low == high, base.log_prob(low), inside)
        return jnp.where(left & right, special.log1mexp(inside), exact)
