"""The Hurwitz zeta function, and the polygamma functions that it gives."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from ..custom import Partials, Wrt, pointwise
from ..numerics import dual
from ..numerics.control import when
from ..numerics.dual import Dual
from .gamma import digamma, log_gamma, parity
from .hurwitz import hurwitz_sum


def _continued(positive: Callable[[Array], Array], s: Array, q: Array, like: Array) -> Array:
    """A multiple of `zeta(s, q)` for whole s and any q, from its values for positive q."""
    even = parity(s) > 0
    value = positive(jnp.where(q < 0, 1 - q, jnp.abs(q)))

    def reflected() -> Array:
        # The terms left of the origin are those of two sums to its right.
        right, left = q - jnp.floor(q), jnp.ceil(q) - q
        near, far = positive(left), positive(right)
        poles = jnp.where(even, far + near, jnp.where(left == right, 0, far - near))
        total = poles - parity(s) * value
        overflow = jnp.where(even, 1 + right, left - right) * jnp.inf  # the nearer pole wins
        return jnp.where(right == 0, jnp.inf, jnp.where(jnp.isnan(total), overflow, total))

    return when(q < 0, reflected, value, like)


@pointwise(loops=True, constants=(0,))
def polygamma(wrt: Wrt, n: Array, x: Array) -> Partials:
    """Derivative `n` of `digamma`, for n = 0, 1, 2, ..."""
    like, s = n + x, n + 1

    def positive(q: Array) -> Array:
        # n! / q**s in two halves, so that neither it nor its factors leave the range early.
        half = (jnp.exp(log_gamma(s) / s) / q) ** (s / 2)
        return jnp.where(q == jnp.inf, 0, half * hurwitz_sum(Dual(s), Dual(q), like).value * half)

    value = when(n == 0, lambda: digamma(x), parity(s) * _continued(positive, s, x, like), like)
    valid = (n >= 0) & (n == jnp.floor(n)) & (n < jnp.inf)
    return jnp.where(valid, value, jnp.nan), [
        polygamma(jnp.where(valid, s, jnp.nan), x) for _ in wrt
    ]


def _positive_zeta(s: Dual, q: Dual, like: Array) -> Dual:
    return dual.times_exp(hurwitz_sum(s, q, like), -s * jnp.log(q.value))


@pointwise(loops=True)
def zeta(wrt: Wrt, s: Array, q: Array = 1.0) -> Partials:  # type: ignore[assignment]
    """The Hurwitz zeta function `sum((q + k) ** -s for k >= 0)`, for `s >= 1`.

    A negative q needs a whole s, and the partial in s is then NaN.
    """
    like = s + q
    result = _positive_zeta(dual.variable(s, 0, wrt), dual.variable(q, 1, wrt), like)

    def reflected() -> Dual:
        def at(s: Array) -> Array:
            whole = jnp.where(s == jnp.floor(s), s, jnp.nan)
            return _continued(
                lambda q: _positive_zeta(Dual(whole), Dual(q), like).value, whole, q, like
            )

        pole = q == jnp.floor(q)
        return Dual(
            jnp.where(pole, jnp.inf, at(s)), {i: -s * at(s + 1) if i else jnp.nan for i in wrt}
        )

    result = when(q < 0, reflected, result, like)
    infinite = (s == 1) | (q == 0) | ((s == jnp.inf) & (q > 0) & (q < 1))
    in_s = jnp.where(s == 1, -jnp.inf, jnp.inf)
    result = dual.where(
        infinite, Dual(jnp.inf, {0: in_s, 1: jnp.where(s == 1, result.slope(1), -jnp.inf)}), result
    )
    vanishes = ((q == jnp.inf) & (s > 1)) | ((s == jnp.inf) & (q >= 1))
    result = dual.where(
        vanishes, Dual(jnp.where(q == 1, 1.0, 0), {1: jnp.where(q == 1, -jnp.inf, 0)}), result
    )
    invalid = jnp.where((s >= 1) & ~jnp.isnan(q), 1, jnp.nan)
    return result.value * invalid, [result.slope(i) * invalid for i in wrt]
