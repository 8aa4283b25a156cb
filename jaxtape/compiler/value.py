"""What `tape.value` returns while a program is being compiled."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from jaxtape_primitives import registry
from jaxtape_primitives.custom.primitive import Elementwise
from jaxtape_primitives.registry import Operation
from jaxtape_primitives.registry import elementary as ops

_COMPARISONS = {operation.name for operation in ops.COMPARISONS}


class Recorder(Protocol):
    def compute(self, operation: Operation, *operands: Any, ufunc: Any = None) -> Value: ...
    def guard(self, operation: Operation, left: Any, right: Any) -> bool: ...
    def escape(self, how: str) -> None: ...


class Value:
    """A number that depends on the inputs.

    Arithmetic on it is recorded, and a comparison becomes a guard. Any other use lets the
    number out of sight, and the program must then run on the host. It is no float subclass,
    since C code would read that without asking.
    """

    __slots__ = ("node", "number", "recorder")

    def __init__(self, recorder: Recorder, node: int, number: float):
        self.recorder = recorder
        self.node = node
        self.number = number

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float  # so that `isinstance` answers as it would on an eager tape

    def __bool__(self) -> bool:
        return self.recorder.guard(ops.NOT_EQUAL, self, 0.0)

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return self.recorder.compute(ops.NEGATIVE, self)

    def __abs__(self) -> Value:
        return self.recorder.compute(ops.ABSOLUTE, self)

    def __copy__(self) -> Value:
        return self

    def __deepcopy__(self, memo: Any) -> Value:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and (function := self._recorded(ufunc)):
            if all(isinstance(x, Value | float | int | np.generic) for x in inputs):
                return function(*inputs)
            return np.frompyfunc(function, len(inputs), 1)(*(np.array(x, object) for x in inputs))
        self.recorder.escape(f"the ufunc {ufunc.__name__}")
        plain = [x.number if isinstance(x, Value) else x for x in inputs]
        return getattr(ufunc, method)(*plain, **options)

    def __getattr__(self, name: str) -> Any:
        # On an array of objects, NumPy calls the method that has the ufunc's name.
        if isinstance(ufunc := getattr(np, name, None), np.ufunc) and (
            function := self._recorded(ufunc)
        ):
            return lambda *others: function(self, *others)
        if name.startswith("_") or not hasattr(float, name):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        self.recorder.escape(f"float.{name}")
        return getattr(self.number, name)

    def _recorded(self, ufunc: np.ufunc) -> Callable[..., Any] | None:
        """The stand-in for a ufunc, if the registry has one."""
        recorder, name = self.recorder, ufunc.__name__.replace("_zeta", "zeta")
        if name == "isnan":
            return lambda x: recorder.guard(ops.NOT_EQUAL, x, x)
        if name in ("isfinite", "isinf"):
            test = ops.LESS if name == "isfinite" else ops.EQUAL
            return lambda x: recorder.guard(test, abs(x), np.inf)
        if not isinstance(registry.find(name), Elementwise):
            return None
        operation = registry.describe(name)
        if name in _COMPARISONS:
            return lambda a, b: recorder.guard(operation, a, b)
        return lambda *operands: recorder.compute(operation, *operands, ufunc=ufunc)


numbers.Real.register(Value)
_SCALARS = (Value, float, int, np.floating, np.integer, np.bool_)


def _arithmetic(operation: Operation, reflected: bool) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        if not isinstance(other, _SCALARS):
            return NotImplemented
        return self.recorder.compute(operation, *((other, self) if reflected else (self, other)))

    return method


def _comparison(operation: Operation) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        if isinstance(other, _SCALARS):
            return self.recorder.guard(operation, self, other)
        if isinstance(other, numbers.Number):  # a Fraction or a Decimal
            self.recorder.escape("a comparison")
        return NotImplemented

    return method


def _escaping(how: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Value, *others: Any) -> Any:
        self.recorder.escape(how)
        return function(self.number, *(x.number if isinstance(x, Value) else x for x in others))

    return method


for _name, _operation in {
    "add": ops.ADD,
    "sub": ops.SUBTRACT,
    "mul": ops.MULTIPLY,
    "truediv": ops.DIVIDE,
    "pow": ops.POWER,
}.items():
    setattr(Value, f"__{_name}__", _arithmetic(_operation, reflected=False))
    setattr(Value, f"__r{_name}__", _arithmetic(_operation, reflected=True))
for _name, _operation in zip(("lt", "le", "gt", "ge", "eq", "ne"), ops.COMPARISONS, strict=True):
    setattr(Value, f"__{_name}__", _comparison(_operation))
for _name in (
    "floordiv",
    "rfloordiv",
    "mod",
    "rmod",
    "divmod",
    "rdivmod",
    "round",
    "floor",
    "ceil",
    "trunc",
    "int",
    "hash",
    "repr",
    "format",
):
    setattr(Value, f"__{_name}__", _escaping(_name, getattr(float, f"__{_name}__")))
Value.__float__ = _escaping("float(), as `math` functions do", operator.pos)  # type: ignore[attr-defined]
