"""The elementary operations. Each formula gives a value and its partials, and is written once.

`m` is a namespace: `FLOATS` on the eager tape, NumPy where `math` would raise, and JAX in replay.
"""

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..custom.inline import inline
from ..custom.primitive import Direct
from ..special.elementary import log1p as accurate_log1p
from .operation import Kind, Operation

Formula = Callable[..., tuple[Any, ...]]


def _namespace(source: ModuleType, **changes: Any) -> ModuleType:
    module = ModuleType(source.__name__)
    vars(module).update(vars(source), **changes)
    return module


def _screened(function: Callable[..., Array]) -> Callable[..., Array]:
    """Hide a result from XLA's rewrites, such as log(exp(x)) to x, which lose infs and NaNs."""

    def screened(*args: Array) -> Array:
        result = function(*args)
        return jnp.where(jnp.isnan(result), jnp.nan, result)

    return screened


FLOATS = _namespace(
    math,
    where=lambda condition, x, y: x if condition else y,
    power=math.pow,
    divide=operator.truediv,
    arctan=math.atan,
    arcsin=math.asin,
    arccos=math.acos,
    arcsinh=math.asinh,
    arctanh=math.atanh,
    real=float,
)
NUMPY = _namespace(np, real=np.float64)
ARRAYS = _namespace(
    jnp,
    **{name: _screened(getattr(jnp, name)) for name in ("exp", "sqrt", "divide")},
    # JAX's own rule is NaN for a negative base, even if the exponent stands still.
    power=lambda *args: _array_power(*map(jnp.asarray, args)),
    log1p=accurate_log1p,
    real=lambda x: x,
)

OPERATIONS: dict[str, Operation] = {}


def on_floats(formula: Formula, *args: float) -> tuple[Any, ...]:
    """The formula with IEEE results, where `math` would raise."""
    try:
        return formula(FLOATS, *args)
    except (ArithmeticError, ValueError):
        with np.errstate(all="ignore"):
            found = formula(NUMPY, *map(np.float64, args))
        return tuple(x if x is None else float(x) for x in found)


def on_arrays(formula: Formula, *args: Array) -> tuple[Any, ...]:
    value, *partials = formula(ARRAYS, *args)
    return value.astype(args[0].dtype), *partials


def declare(
    name: str,
    formula: Formula,
    *,
    cheap: bool = False,
    commutative: bool = False,
    native: Callable[..., Array] | None = None,
    first_order_only: bool = False,
) -> Operation:
    """`native` is a JAX function whose own rule needs no guard against infinite partials."""
    arity = len(inspect.signature(formula).parameters) - 1
    rule = native or inline(partial(on_arrays, formula), first_order_only=first_order_only)
    function = Direct(name, formula, rule)
    return Operation(
        name, function, arity, Kind.ELEMENTWISE, commutative, not cheap, formula=formula
    )


def _built_in(name: str, formula: Formula, **facts: Any) -> Operation:
    OPERATIONS[name] = declare(name, formula, **facts)
    return OPERATIONS[name]


def _power(m: Any, base: Any, exponent: Any) -> tuple[Any, ...]:
    value = m.power(base, exponent)
    # x**0 is constant even at 0, and the tape takes no slope in the exponent without a log.
    lowered = m.where((exponent == 0) & ((base == 0) | (base != base)), 0.0, exponent - 1)
    in_exponent = m.where(base > 0, value * m.log(m.where(base > 0, base, 1.0)), 0.0)
    return value, exponent * m.power(base, lowered), in_exponent


_array_power: Callable[..., Array] = inline(partial(on_arrays, _power), value=_screened(jnp.power))


def _sigmoid(m: Any, x: Any) -> tuple[Any, ...]:
    small = m.exp(m.where(x < 0, x, -x))
    large = 1 / (1 + small)
    return m.where(x < 0, small * large, large), small * large * large


def _sign(m: Any, x: Any) -> Any:
    return m.where(x > 0, 1.0, m.where(x < 0, -1.0, m.where(x == 0, 0.0, math.nan)))


def _logaddexp(m: Any, a: Any, b: Any) -> tuple[Any, ...]:
    gap = m.where((a == b) & (abs(a) == math.inf), 0.0, a - b)
    value = m.where(gap < 0, b, a) + m.log1p(m.exp(m.where(gap < 0, gap, -gap)))
    return value, _sigmoid(m, gap)[0], _sigmoid(m, -gap)[0]


def _extreme(prefers: Callable[[Any, Any], Any]) -> Formula:
    def formula(m: Any, a: Any, b: Any) -> tuple[Any, ...]:
        share = m.where(a == b, 0.5, m.where(prefers(a, b), 1.0, 0.0))
        return m.where(prefers(a, b) | (a != a), a, b), share, 1 - share

    return formula


def _comparison(name: str, test: Callable[[Any, Any], Any]) -> Operation:
    return _built_in(name, lambda m, a, b: (m.real(test(a, b)), None, None), cheap=True)


ADD = _built_in(
    "add", lambda m, a, b: (a + b, 1.0, 1.0), cheap=True, commutative=True, native=jnp.add
)
SUBTRACT = _built_in(
    "subtract", lambda m, a, b: (a - b, 1.0, -1.0), cheap=True, native=jnp.subtract
)
NEGATIVE = _built_in("negative", lambda m, x: (-x, -1.0), cheap=True, native=jnp.negative)
MULTIPLY = _built_in("multiply", lambda m, a, b: (a * b, b, a), cheap=True, commutative=True)
DIVIDE = _built_in("divide", lambda m, a, b: (y := m.divide(a, b), 1 / b, -y / b), cheap=True)
ABSOLUTE = _built_in("absolute", lambda m, x: (abs(x), _sign(m, x)), cheap=True)
POWER = _built_in("power", _power)
EXP = _built_in("exp", lambda m, x: (y := m.exp(x), y))
EXPM1 = _built_in("expm1", lambda m, x: (m.expm1(x), m.exp(x)))
LOG = _built_in("log", lambda m, x: (m.log(x), 1 / x))
LOG1P = _built_in("log1p", lambda m, x: (m.log1p(x), 1 / (1 + x)))
SQRT = _built_in("sqrt", lambda m, x: (y := m.sqrt(x), 0.5 / y))
SIN = _built_in("sin", lambda m, x: (m.sin(x), m.cos(x)))
COS = _built_in("cos", lambda m, x: (m.cos(x), -m.sin(x)))
TANH = _built_in("tanh", lambda m, x: (m.tanh(x), 4 * _sigmoid(m, 2 * x)[1]))
SIGMOID = _built_in("sigmoid", _sigmoid)
WHERE = _built_in(
    "where",
    lambda m, test, a, b: (
        m.where(test != 0, a, b),
        None,
        y := m.where(test != 0, 1.0, 0.0),
        1 - y,
    ),
    cheap=True,
    native=lambda test, a, b: jnp.where(test != 0, a, b),
)
LESS = _comparison("less", operator.lt)
LESS_EQUAL = _comparison("less_equal", operator.le)
GREATER = _comparison("greater", operator.gt)
GREATER_EQUAL = _comparison("greater_equal", operator.ge)
EQUAL = _comparison("equal", operator.eq)
NOT_EQUAL = _comparison("not_equal", operator.ne)
COMPARISONS = LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, EQUAL, NOT_EQUAL

# Without a tape method, so that NumPy's ufuncs of these names stay on the device.
_built_in("square", lambda m, x: (x * x, 2 * x), cheap=True)
_built_in("reciprocal", lambda m, x: (y := m.divide(1.0, x), -y * y), cheap=True)
_built_in("sign", lambda m, x: (_sign(m, x), None), cheap=True)
_built_in("maximum", _extreme(operator.gt), cheap=True)
_built_in("minimum", _extreme(operator.lt), cheap=True)
_built_in("logaddexp", _logaddexp, commutative=True)
_built_in("tan", lambda m, x: (y := m.tan(x), 1 + y * y))
_built_in("sinh", lambda m, x: (m.sinh(x), m.cosh(x)))
_built_in("cosh", lambda m, x: (m.cosh(x), m.sinh(x)))
_built_in("arcsin", lambda m, x: (m.arcsin(x), 1 / m.sqrt((1 - x) * (1 + x))))
_built_in("arccos", lambda m, x: (m.arccos(x), -1 / m.sqrt((1 - x) * (1 + x))))
_built_in("arctan", lambda m, x: (m.arctan(x), 1 / (1 + x * x)))
_built_in("arcsinh", lambda m, x: (m.arcsinh(x), 1 / m.hypot(1.0, x)))
_built_in("arctanh", lambda m, x: (m.arctanh(x), 1 / ((1 - x) * (1 + x))))
_built_in("log2", lambda m, x: (m.log2(x), 1 / (math.log(2) * x)))
_built_in("log10", lambda m, x: (m.log10(x), 1 / (math.log(10) * x)))
