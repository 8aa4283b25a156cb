"""A family under `scipy.stats`' interface. Location, scale and validity are handled here."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..custom import Partials, Wrt
from ..custom.arguments import broadcast_shape
from ..custom.primitive import Pointwise
from ..numerics import dual
from ..numerics.dual import Dual
from . import draws, edges, interval, inverse
from .family import Family
from .law import CHANCE, COUNT, HALF_LINE, HIGH, LOW, POINT, REAL_LINE, STRETCH, Law

_Parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Frame(NamedTuple):
    """The parameters of one call."""

    shapes: list[Dual]
    loc: Array
    scale: Array | float
    valid: Array | bool
    moving: bool  # whether points need their slopes

    def spoilt(self, y: Array) -> Array:
        """y and its forward derivatives, but NaN where a parameter is invalid.

        A factor would do, but XLA would then store it for every element before a sum.
        """
        y = jnp.asarray(y, self.loc.dtype)
        return jnp.where(self.valid, y, y * jnp.nan)

    def standard(self, x: Array, *, exact: bool = True) -> Dual:
        """XLA stores a quotient that has several users, and repeats a product for free."""
        z = (x - self.loc) / self.scale if exact else (x - self.loc) * (1 / self.scale)
        return Dual(z, {POINT: 1.0} if self.moving else {})


# (frame, *leading arguments) -> the result, with slopes in the standard point and the shapes
_Method = Callable[..., Dual]


class Distribution(Family):
    """A family of distributions. Each method is a primitive with a partial in every argument."""

    def __init__(self, name: str, law: Law):
        self.law = law
        placing = {"loc": 0.0} if law.discrete else {"loc": 0.0, "scale": 1.0}
        defaults = [_Parameter(key, default=value) for key, value in placing.items()]
        super().__init__(name, inspect.Signature([*map(_Parameter, law.shapes), *defaults]))
        self.__doc__ = f"{name}{self.__signature__}: {law.summary}"
        point = ["k" if law.discrete else "x"]
        self.cdf = self._tail("cdf", point, "P(X <= x).", upper=False, log=False)
        self.sf = self._tail("sf", point, "P(X > x).", upper=True, log=False)
        self.logcdf = self._tail("logcdf", point, "log P(X <= x).", upper=False, log=True)
        self.logsf = self._tail("logsf", point, "log P(X > x).", upper=True, log=True)
        self.ppf = self._quantile("ppf", "The inverse of `cdf`.", upper=False)
        self.isf = self._quantile("isf", "The inverse of `sf`.", upper=True)
        self.log_interval = self._method(
            "log_interval",
            ["low", "high"],
            "log P(low <= X <= high). Either bound may be infinite.",
            self._log_interval,
            (LOW, HIGH),
        )
        self.truncated_ppf = self._method(
            "truncated_ppf",
            ["q", "low", "high"],
            "The quantile given low <= X <= high, however far out that range lies.",
            self._truncated_ppf,
            (CHANCE, LOW, HIGH),
        )

    def _draws(self, key: Array, wanted: draws.Wanted, *parameters: Array) -> Array:
        batch = broadcast_shape(self.name, list(self.__signature__.parameters), parameters)
        like = jnp.zeros(draws.draw_shape(self.name, wanted, batch), parameters[0].dtype)
        if self.law.discrete:
            parameters = jax.lax.stop_gradient(parameters)
        if self.law.draw is None:
            found: Array = self.ppf(draws.uniform(key, like), *parameters)
            return found
        frame = self._frame((), parameters)
        standard = self.law.draw(key, like, *(x.value for x in frame.shapes))
        return (frame.loc + frame.scale * standard) * jnp.where(frame.valid, 1, jnp.nan)

    def _frame(self, wrt: Wrt, parameters: Sequence[Array], *, moving: bool = False) -> _Frame:
        count = len(self.law.shapes)
        shapes, valid = self.law.screen(parameters[:count])
        loc, scale = parameters[count], 1.0 if self.law.discrete else parameters[-1]
        active = [dual.variable(x, i, wrt) for i, x in enumerate(shapes)]
        return _Frame(active, loc, scale, valid & (scale > 0), moving and not self.law.discrete)

    def _method(
        self,
        name: str,
        leading: list[str],
        summary: str,
        method: _Method,
        keys: tuple[int, ...] = (POINT,),
        *,
        loops: bool = True,
        constants: Wrt = (),
    ) -> Pointwise:
        """`keys` are those of the slopes in the leading arguments."""
        first, count = len(leading), len(self.law.shapes)

        def kernel(wrt: Wrt, *args: Array) -> Partials:
            active = tuple(i - first for i in wrt)
            frame = self._frame(active, args[first:], moving=bool(wrt))
            result, unit = method(frame, *args[:first]), 1 / frame.scale
            partials = [
                *(result.slope(key) * (1 if key == CHANCE else unit) for key in keys),
                *map(result.slope, range(count)),
                result.slope(POINT) * -unit,
                result.slope(STRETCH) * -unit,
            ]
            value, *found = (frame.spoilt(y) for y in [result.value, *(partials[i] for i in wrt)])
            return value, found

        parameters = [*map(_Parameter, ["wrt", *leading]), *self.__signature__.parameters.values()]
        kernel.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        kernel.__name__ = kernel.__qualname__ = f"{self.name}.{name}"
        kernel.__doc__, kernel.__module__ = summary, __package__
        whole = [first + i for i, domain in enumerate(self.law.shapes.values()) if domain is COUNT]
        primitive = Pointwise(kernel, loops=loops, constants=(*constants, *whole), point=0)
        self.methods[name] = primitive
        return primitive

    def _tail(
        self, name: str, point: list[str], summary: str, *, upper: bool, log: bool
    ) -> Pointwise:
        def method(frame: _Frame, x: Array) -> Dual:
            z = frame.standard(x, exact=bool(self.law.shapes))  # which may magnify its rounding
            found = edges.place(self.law, z, frame.shapes).probability(upper, log=log)
            return edges.with_stretch(found, z.value)

        return self._method(name, point, summary, method, loops=not self.law.elementary)

    def _quantile(self, name: str, summary: str, *, upper: bool) -> Pointwise:
        def method(frame: _Frame, q: Array) -> Dual:
            return _placed(
                frame, q, inverse.quantile(self.law, _chance(frame, q), upper, frame.shapes)
            )

        return self._method(name, ["q"], summary, method, (CHANCE,), loops=not self.law.elementary)

    def _log_interval(self, frame: _Frame, low: Array, high: Array) -> Dual:
        width = jnp.where(low == high, 0, high - low) / frame.scale
        ends = frame.standard(low), frame.standard(high)
        found = interval.log_interval(self.law, *ends, width, frame.shapes)
        return found * jnp.where(low <= high, 1, jnp.nan)

    def _truncated_ppf(self, frame: _Frame, q: Array, low: Array, high: Array) -> Dual:
        ends = frame.standard(low), frame.standard(high)
        z = inverse.truncated_quantile(self.law, _chance(frame, q), *ends, frame.shapes)
        found = _placed(frame, q, z)
        clipped = jnp.where(
            found.value < low, low, jnp.where(found.value > high, high, found.value)
        )
        return Dual(clipped, found.slopes)


def _chance(frame: _Frame, q: Array) -> Dual:
    return Dual(jnp.where((q >= 0) & (q <= 1), q, jnp.nan), {CHANCE: 1.0} if frame.moving else {})


def _placed(frame: _Frame, q: Array, z: Dual) -> Dual:
    """`loc + scale * z`, with its own slopes in loc and scale under the standard point's keys."""
    own = Dual(frame.loc, {POINT: -frame.scale, STRETCH: -frame.scale * z.value})
    return (z * frame.scale + own) * jnp.where((q >= 0) & (q <= 1), 1, jnp.nan)


class Continuous(Distribution):
    def __init__(self, name: str, law: Law):
        super().__init__(name, law)
        self.pdf = self._density("pdf", "The density.", log=False)
        self.logpdf = self._density("logpdf", "The log of the density.", log=True)

    def _density(self, name: str, summary: str, *, log: bool) -> Pointwise:
        def method(frame: _Frame, x: Array) -> Dual:
            z = frame.standard(x, exact=self.law.support not in (REAL_LINE, HALF_LINE))
            return edges.density(self.law, z, frame.shapes, jnp.log(frame.scale), log=log)

        return self._method(name, ["x"], summary, method, loops=self.law.loops)


class Discrete(Distribution):
    def __init__(self, name: str, law: Law):
        super().__init__(name, law)
        self.pmf = self._mass("pmf", "P(X = k).", log=False)
        self.logpmf = self._mass("logpmf", "log P(X = k).", log=True)

    def _mass(self, name: str, summary: str, *, log: bool) -> Pointwise:
        def method(frame: _Frame, k: Array) -> Dual:
            return edges.mass(self.law, k - frame.loc, frame.shapes, log=log)

        constants = 0, 1 + len(self.law.shapes)
        return self._method(name, ["k"], summary, method, loops=self.law.loops, constants=constants)
