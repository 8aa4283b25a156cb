"""Random draws that the families build on."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..custom import Partials, Wrt, pointwise
from ..custom.linear import vary_like
from ..numerics import dual
from ..numerics.control import select
from ..numerics.dual import Dual
from ..special.elementary import deviance, log1p
from ..special.implicit import dual_root
from ..special.incomplete_gamma import gamma_tails
from ..special.normal import normal_quantile
from ..special.quantiles import centre

Shape = int | Sequence[int] | None
Wanted = tuple[int, ...] | None
Proposal = tuple[Array, Array]

_GATHER_FROM = 2048  # draws
_MOST_REJECTED = 1 / 16  # a little over the rate at a shape of 1, which is the worst


def require_key(name: str, key: Any) -> None:
    dtype = getattr(key, "dtype", None)
    if dtype is None or not (jnp.issubdtype(dtype, jax.dtypes.prng_key) or dtype == "uint32"):
        raise TypeError(f"The first argument of {name} is a key, as from jax.random.key(0).")


def wanted_shape(shape: Shape, size: Shape) -> Wanted:
    if shape is not None and size is not None:
        raise TypeError("rvs takes shape or size, not both.")
    given: Any = size if shape is None else shape
    if given is None:
        return None
    return tuple(map(operator.index, given if np.ndim(given) else [given]))


def draw_shape(name: str, wanted: Wanted, batch: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of the draws, for parameters of shape `batch`."""
    if wanted is None:
        return batch
    pairs = zip(batch[::-1], wanted[::-1], strict=False)
    if len(batch) > len(wanted) or any(n not in (1, m) for n, m in pairs):
        raise ValueError(
            f"The parameters of {name} have shape {batch}, which does not broadcast to {wanted}."
        )
    return wanted


def uniform(key: Array, like: Array) -> Array:
    """Draws strictly between 0 and 1."""
    return jax.random.uniform(key, like.shape, like.dtype) + float(np.finfo(like.dtype).eps) / 2


def normal(key: Array, like: Array) -> Array:
    return normal_quantile(uniform(key, like))


def _attempt(key: Array, d: Array, like: Array) -> Proposal:
    """Marsaglia and Tsang's proposal (ACM TOMS 26, 2000) for a shape of d + 1/3, as log(x / d).

    It is accepted if its margin is positive, and then the margin is a fresh exponential draw.
    """
    first, second = jax.random.split(key)
    z = dual.stored(normal(first, like))
    t = z * lax.rsqrt(9 * d)
    log = 3 * log1p(t)
    bound = 0.5 * z * z - d * deviance(1.0, t * (3 + t * (3 + t)), log).value
    return log, jnp.where(t > -1, bound - jnp.log(uniform(second, like)), -1)


def _until_accepted(step: Callable[..., Proposal], key: Array, start: Proposal) -> Proposal:
    def advance(state: tuple[Array, Proposal]) -> tuple[Array, Proposal]:
        key, use = jax.random.split(state[0])
        return key, step(use, *state[1])

    return lax.while_loop(lambda state: jnp.any(state[1][1] <= 0), advance, (key, start))[1]


def _all_together(key: Array, d: Array, like: Array) -> Proposal:
    def step(key: Array, log: Array, margin: Array) -> Proposal:
        return select(margin <= 0, _attempt(key, d, like), (log, margin))

    blank = vary_like(jnp.zeros_like(like), key, d)
    return _until_accepted(step, key, (blank, blank))


def _rejected_apart(key: Array, d: Array, like: Array) -> Proposal:
    """After one round over all of a long vector, only the rejected few are tried again."""
    room = int(like.size * _MOST_REJECTED)

    def step(key: Array, log: Array, margin: Array) -> Proposal:
        (waiting,) = jnp.nonzero(margin <= 0, size=room, fill_value=like.size)
        shapes = d.at[waiting].get(mode="clip") if d.ndim else d
        new = _all_together(key, shapes, jnp.zeros(room, like.dtype))
        return log.at[waiting].set(new[0], mode="drop"), margin.at[waiting].set(new[1], mode="drop")

    first, later = jax.random.split(key)
    return _until_accepted(step, later, _attempt(first, d, like))


@pointwise(loops=True, constants=(1,))
def _follow_shape(wrt: Wrt, a: Array, u: Array) -> Partials:
    """A gamma draw's u, which moves with the shape so that its tail stays as it is."""

    def slopes(_: Collection[int], u: Array, a: Array, _start: Array) -> Dual:
        tails = gamma_tails(Dual(a, {0: 1.0}), centre(a) * jnp.exp(u), u + jnp.log(centre(a)))
        weight, exponent, hazard = tails.tail
        change = (dual.log(weight) + exponent).slope(0)
        return Dual(0.0, {0: jnp.where(tails.upper, change, -change) / hazard})

    found = dual_root(lambda a, u: u + 0 * a, slopes, dual.variable(a, 0, wrt), Dual(u))
    return found.value, [found.slope(0) for _ in wrt]


def centred_log_gamma(key: Array, like: Array, a: Array) -> Array:
    """`log(x / centre(a))` for gamma draws x."""
    fixed = lax.stop_gradient(a)
    d = jnp.where(fixed >= 1, fixed - 1 / 3, jnp.where(fixed > 0, fixed + 2 / 3, 1))
    flat = d.reshape(()) if d.size == 1 else jnp.broadcast_to(d, like.shape).ravel()
    method = _rejected_apart if like.size >= _GATHER_FROM else _all_together
    log, margin = (x.reshape(like.shape) for x in method(key, flat, like.ravel()))
    # Below a shape of 1, gamma(a) is gamma(a + 1) * uniform**(1 / a).
    u = log + jnp.log(d / centre(fixed)) - jnp.where(fixed < 1, margin / fixed, 0)
    found: Array = _follow_shape(a, u)
    return found


def gamma(key: Array, like: Array, a: Array) -> Array:
    return centre(a) * jnp.exp(centred_log_gamma(key, like, a))


def log_gamma(key: Array, like: Array, a: Array) -> Array:
    """The logs of gamma draws, which stay in range at tiny shapes."""
    return jnp.log(centre(a)) + centred_log_gamma(key, like, a)


def log_gamma_ratio(key: Array, like: Array, a: Array, b: Array) -> Array:
    first, second = jax.random.split(key)
    logs = centred_log_gamma(first, like, a) - centred_log_gamma(second, like, b)
    return logs + jnp.log(centre(a) / centre(b))
