"""The one adapter from a jaxtape family to a NumPyro distribution."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from jaxtape_primitives.custom.arguments import as_array, broadcast_shape
from jaxtape_primitives.numerics.dual import Dual
from jaxtape_primitives.stats.distribution import Distribution

from .support import between

_CONSTRAINTS = {
    "real": constraints.real,
    "extended real": constraints.dependent(is_discrete=False, event_dim=0),
    "nonzero": constraints.real,
    "positive": constraints.positive,
    "nonnegative": constraints.nonnegative,
    "probability": constraints.unit_interval,
    "count": constraints.nonnegative_integer,
}
UNCHECKED = _CONSTRAINTS["extended real"]


class Univariate(dist.Distribution):  # type: ignore[misc]
    """A distribution that can be censored or truncated: it knows its tails in logs."""

    discrete: bool

    def ends(self) -> tuple[Any, Any]:
        """Of the support."""
        raise NotImplementedError

    def log_cdf(self, value: Any) -> Array:
        """log P(X <= value)."""
        raise NotImplementedError

    def log_sf(self, value: Any) -> Array:
        """log P(X > value)."""
        raise NotImplementedError

    def log_interval(self, low: Any, high: Any) -> Array:
        """log P(low <= X <= high)."""
        raise NotImplementedError

    def cdf(self, value: Any) -> Array:
        return jnp.exp(self.log_cdf(value))

    @property
    def support(self) -> Any:
        return between(*self.ends(), discrete=self.discrete)

    def _as_sample(self, draws: Array) -> Array:
        return draws.astype(int) if self.discrete else draws


def broadcast_batch(name: str, parts: dict[str, Any]) -> tuple[int, ...]:
    """The batch shape of arrays and distributions together."""
    shapes = [
        x.batch_shape if isinstance(x, dist.Distribution) else jnp.shape(x) for x in parts.values()
    ]
    return broadcast_shape(name, list(parts), [np.broadcast_to(0, shape) for shape in shapes])


class Adapted(Univariate):
    """A family of `jaxtape.stats`, with the same parameters."""

    family: ClassVar[Distribution]

    def __init__(self, *args: Any, validate_args: bool | None = None, **keywords: Any):
        name = self.family.name
        given = {
            k: as_array(x, f"{k} of {name}") for k, x in self.family.bind(args, keywords).items()
        }
        for key, value in given.items():
            setattr(self, key, value)
        super().__init__(broadcast_batch(name, given), validate_args=validate_args)

    @property
    def parameters(self) -> list[Any]:
        return [getattr(self, name) for name in self.arg_constraints]

    def ends(self) -> tuple[Any, Any]:
        law, scale = self.family.law, getattr(self, "scale", 1)
        shapes = [Dual(jnp.asarray(x, float)) for x in self.parameters[: len(law.shapes)]]

        def placed(end: Any) -> Any:
            if isinstance(end, float):  # no array is made where the end is a plain number
                return end if math.isinf(end) else self.loc + (scale * end if end else 0)
            finite = jnp.isfinite(end)
            return jnp.where(finite, self.loc + scale * jnp.where(finite, end, 0), end)

        low, high = law.ends(shapes)
        return placed(low.value), placed(high.value)

    @property
    def support(self) -> Any:
        if not self.family.law.periodic:
            return super().support
        if isinstance(self.scale, int | float) and self.scale == 1:
            return constraints.circular
        return between(-math.pi * self.scale, math.pi * self.scale, discrete=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = self.family.rvs(key, *self.parameters, shape=(*sample_shape, *self.batch_shape))
        if self.family.law.periodic:
            circle = 2 * math.pi * self.scale
            draws -= circle * jnp.round(draws / circle)
        return self._as_sample(draws)

    def enumerate_support(self, expand: bool = True) -> Array:
        low, high = (np.unique(end) for end in self.ends())
        if low.size != 1 or high.size != 1:
            raise NotImplementedError("Enumeration needs the same support in every element.")
        values = jnp.arange(int(low[0]), int(high[0]) + 1).reshape(-1, *[1] * len(self.batch_shape))
        return jnp.broadcast_to(values, (len(values), *self.batch_shape)) if expand else values

    def _call(self, method: str, *args: Any) -> Array:
        found: Array = self.family.methods[method](*args, *self.parameters)
        return found

    def log_prob(self, value: Any) -> Array:
        return self._call("logpmf" if self.discrete else "logpdf", value)

    def cdf(self, value: Any) -> Array:
        return self._call("cdf", value)

    def icdf(self, q: Any) -> Array:
        return self._call("ppf", q)

    def log_cdf(self, value: Any) -> Array:
        return self._call("logcdf", value)

    def log_sf(self, value: Any) -> Array:
        return self._call("logsf", value)

    def log_interval(self, low: Any, high: Any) -> Array:
        return self._call("log_interval", low, high)


def adapt(family: Distribution) -> type[Adapted]:
    law = family.law
    checks = {name: _CONSTRAINTS[domain.name] for name, domain in law.shapes.items()}
    checks |= {"loc": constraints.real} | ({} if law.discrete else {"scale": constraints.positive})
    members = {
        "__doc__": family.__doc__,
        "__module__": __package__,
        "__signature__": family.__signature__,
        "family": family,
        "discrete": law.discrete,
        "arg_constraints": checks,
        "reparametrized_params": [] if law.discrete else list(checks),
        "has_enumerate_support": family.name in ("bernoulli", "binom", "betabinom"),
    }
    return type(family.name, (Adapted,), members)
