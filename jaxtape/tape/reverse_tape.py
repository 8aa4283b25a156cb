"""The operations of the handle tape."""

from collections.abc import Callable, Iterable, Sequence
from sys import _getframe
from typing import Any

import jax
import numpy as np

from jaxtape_primitives.custom.arguments import as_array
from jaxtape_primitives.registry import Operation, describe
from jaxtape_primitives.registry import elementary as ops
from jaxtape_primitives.registry.elementary import FLOATS, on_floats
from jaxtape_primitives.registry.table import DOT, SUM

from .call import Call, Operand, signature, split
from .graph import ATOMIC, CONSTANT, CUSTOM_BINARY, CUSTOM_UNARY, VARIABLE
from .handle import Handle
from .record import Application
from .storage import Storage, is_integer_array

# Float data up to this size becomes a node's inputs, so that it can change from step to step
# of a rolled loop. Larger arrays are kept whole.
_SMALL_DATA = 256


# The two factories below repeat `_push` and the checks of `_operand`: a call costs a fifth of
# the time that a node takes.


def _unary(operation: Operation, doc: str) -> Callable[["ReverseTape", int], Handle]:
    formula: Any = operation.formula

    def record(self: "ReverseTape", x: int) -> Handle:
        handles, values = self._handles, self._values
        size = len(handles)
        if not (type(x) is Handle and x < size and handles[x] is x):
            x = self.handle(x)
        try:
            value, partial = formula(FLOATS, values[x])
        except (ArithmeticError, ValueError):
            value, partial = on_floats(formula, values[x])
        frame = _getframe(1)
        self._records.append(
            (x, partial, -1, 0.0, operation, (x,), frame.f_code, frame.f_lasti, self._tags)
        )
        values.append(value)
        handles.append(handle := Handle(size))
        return handle

    record.__name__, record.__doc__ = operation.name, doc
    return record


def _binary(operation: Operation, doc: str) -> Callable[["ReverseTape", float, float], Handle]:
    formula: Any = operation.formula

    def record(self: "ReverseTape", left: Any, right: Any) -> Handle:
        handles, values = self._handles, self._values
        size = len(handles)
        first: int
        second: int
        if type(left) is Handle and left < size and handles[left] is left:
            first, a = left, values[left]
        else:
            first, a, left = self._operand(left)
        if type(right) is Handle and right < size and handles[right] is right:
            second, b = right, values[right]
        elif type(right) is float or type(right) is np.float64:
            second, b = -1, (right := float(right))
        else:
            second, b, right = self._operand(right)
        try:
            value, in_a, in_b = formula(FLOATS, a, b)
        except (ArithmeticError, ValueError):
            value, in_a, in_b = on_floats(formula, a, b)
        if in_a is None:  # a comparison
            first, in_a, second, in_b = -1, 0.0, -1, 0.0
        frame = _getframe(1)
        self._records.append(
            (
                first,
                in_a,
                second,
                in_b,
                operation,
                (left, right),
                frame.f_code,
                frame.f_lasti,
                self._tags,
            )
        )
        values.append(value)
        handles.append(handle := Handle(size))
        return handle

    record.__name__, record.__doc__ = operation.name, doc
    return record


class ReverseTape(Storage):
    """A reverse-mode tape with the API of JDistlib's `ReverseTape`.

    Each call records one node and returns its handle. Values are doubles, known at once, with
    IEEE results. Either operand of a binary operation may be a float. A call that raises
    leaves the tape as it was.
    """

    add = _binary(ops.ADD, "Record `left + right`.")
    subtract = _binary(ops.SUBTRACT, "Record `left - right`.")
    multiply = _binary(ops.MULTIPLY, "Record `left * right`.")
    divide = _binary(ops.DIVIDE, "Record `left / right`.")
    pow = _binary(ops.POWER, "Record `left ** right`. Unless left > 0, the partial in right is 0.")
    less = _binary(ops.LESS, "Record 1.0 if `left < right`, else 0.0.")
    less_equal = _binary(ops.LESS_EQUAL, "Record 1.0 if `left <= right`, else 0.0.")
    greater = _binary(ops.GREATER, "Record 1.0 if `left > right`, else 0.0.")
    greater_equal = _binary(ops.GREATER_EQUAL, "Record 1.0 if `left >= right`, else 0.0.")
    equal = _binary(ops.EQUAL, "Record 1.0 if `left == right`, else 0.0.")
    not_equal = _binary(ops.NOT_EQUAL, "Record 1.0 if `left != right`, else 0.0.")
    negate = _unary(ops.NEGATIVE, "Record `-x`.")
    absolute = _unary(ops.ABSOLUTE, "Record `abs(x)`, whose partial at 0 is 0.")
    exp = _unary(ops.EXP, "Record `exp(x)`.")
    expm1 = _unary(ops.EXPM1, "Record `exp(x) - 1`.")
    log = _unary(ops.LOG, "Record `log(x)`.")
    log1p = _unary(ops.LOG1P, "Record `log(1 + x)`.")
    sqrt = _unary(ops.SQRT, "Record `sqrt(x)`.")
    sin = _unary(ops.SIN, "Record `sin(x)`.")
    cos = _unary(ops.COS, "Record `cos(x)`.")
    tanh = _unary(ops.TANH, "Record `tanh(x)`.")
    sigmoid = _unary(ops.SIGMOID, "Record `1 / (1 + exp(-x))`.")

    _variable = VARIABLE

    def variable(self, value: float) -> Handle:
        """Record an input."""
        number, given = self._given(value)
        return self._push(number, [], self._variable, (given,))

    def constant(self, value: float) -> Handle:
        """Record a number. Like every node, it gets an adjoint."""
        number, given = self._given(value)
        return self._push(number, [], CONSTANT, (given,))

    def custom_unary(self, parent: int, value: float, partial: float) -> Handle:
        """Record a node with the given value, and the given partial in its parent."""
        return self._custom(CUSTOM_UNARY, value, [parent], [partial])

    def custom_binary(
        self, left: int, right: int, value: float, left_partial: float, right_partial: float
    ) -> Handle:
        """Record a node with the given value, and the given partials in its two parents."""
        return self._custom(CUSTOM_BINARY, value, [left, right], [left_partial, right_partial])

    customUnary = custom_unary

    def customBinary(
        self, left: int, right: int, value: float, leftPartial: float, rightPartial: float
    ) -> Handle:
        """`custom_binary`, under JDistlib's names."""
        return self._custom(CUSTOM_BINARY, value, [left, right], [leftPartial, rightPartial])

    def atomic(self, value: float, parents: Iterable[int], partials: Iterable[float]) -> Handle:
        """Record a node with the given value and one partial for each parent. Both are copied."""
        return self._custom(ATOMIC, value, _items(parents, "parents"), _items(partials, "partials"))

    def _custom(
        self, operation: Operation, value: Any, parents: list[int], partials: list[Any]
    ) -> Handle:
        if len(parents) != len(partials):
            raise ValueError(f"atomic got {len(parents)} parents but {len(partials)} partials.")
        handles = [self.handle(parent) for parent in parents]
        numbers, given = zip(*map(self._given, [value, *partials]), strict=True)
        edges: list[tuple[int, float]] = list(zip(handles, numbers[1:], strict=True))
        return self._push(numbers[0], edges, operation, (given[0], *handles, *given[1:]), depth=3)

    def sum(self, handles: Iterable[int]) -> Handle:
        """Record the sum of any number of nodes."""
        terms = tuple(map(self.handle, _items(handles, "handles")))
        total = 0.0
        for term in terms:
            total += self._values[term]
        return self._push(total, [(term, 1.0) for term in terms], SUM, terms)

    def dot(self, left: Iterable[float], right: Iterable[float]) -> Handle:
        """Record the inner product of two sequences, each of handles or of numbers."""
        lefts, rights = (
            [*map(self._operand, _items(_as_floats(x), "An operand of dot"))] for x in (left, right)
        )
        if len(lefts) != len(rights):
            raise ValueError(f"dot got sequences of lengths {len(lefts)} and {len(rights)}.")
        _require_a_handle([x[0] for x in lefts + rights], (left, right))
        total, edges = 0.0, []
        for (first, a, _), (second, b, _) in zip(lefts, rights, strict=True):
            total += a * b
            edges += [(first, b), (second, a)]
        return self._push(total, edges, DOT, tuple(x[2] for x in lefts + rights))

    def where(self, condition: int | bool, if_true: float, if_false: float) -> Handle:
        """Record a choice by a node's value, such as that of `tape.less(a, b)`.

        The side not taken gets no adjoint, so its NaNs do no harm. A compiled tape makes this
        choice on the device at every input.
        """
        test = (
            float(condition) if isinstance(condition, bool | np.bool_) else self.handle(condition)
        )
        chooser, *sides = map(self._operand, (test, if_true, if_false))
        parent, value, _ = sides[chooser[1] == 0]
        return self._push(value, [(parent, 1.0)], ops.WHERE, tuple(x[2] for x in (chooser, *sides)))

    def apply(self, op: str | Callable[..., Any], *operands: Any) -> Any:
        """Record a registered name, a primitive or a JAX function as one node.

        An operand is a handle, a nested sequence of handles, or data. The result has the
        function's structure, with a handle for a scalar and nested lists for an array.
        """
        operation = describe(op)
        operation.check_arity(len(operands))
        layout, data, entries = [], [], []
        for operand in operands:
            if _holds_data(operand) and np.ndim(operand):
                array = np.array(as_array(operand, f"An operand of {operation.name}"))
                if array.dtype.kind != "f" or array.size > _SMALL_DATA:
                    data.append(array.astype(float) if array.dtype.kind == "f" else array)
                    layout.append(Operand(array.shape, dtype=data[-1].dtype.name))
                    continue
            grid = np.array(operand, object)
            found = [self._operand(x) for x in grid.flat]
            layout.append(Operand(grid.shape, active=any(parent >= 0 for parent, _, _ in found)))
            entries += found
        parents, values, given = (
            [x[0] for x in entries],
            [x[1] for x in entries],
            [x[2] for x in entries],
        )
        _require_a_handle(parents, operands)

        if operation.formula and not any(x.shape for x in layout):
            value, *partials = on_floats(operation.formula, *values)
            # `where` gives no adjoint at all to the side that it does not take.
            absent = (None, 0.0) if operation is ops.WHERE else (None,)
            edges = [edge for edge in zip(parents, partials, strict=True) if edge[1] not in absent]
            return self._push(value, edges, operation, tuple(given))
        call = Call(signature(operation, tuple(layout)), tuple(data))
        application = Application(call, self.size(), parents, values)
        handles = np.empty(call.signature.size, object)
        for i, value in enumerate(call.value(values)):
            handles[i] = self._push(value, application, operation, given)
        results = [np.array(x, object).tolist() for x in split(handles, call.signature.results)]
        return jax.tree.unflatten(call.signature.structure, results)


def _items(sequence: Any, label: str) -> list[Any]:
    if not isinstance(sequence, Iterable):
        raise TypeError(f"{label} must be a sequence, but it is {sequence!r}.")
    return list(sequence)


def _require_a_handle(parents: Sequence[int], operands: Sequence[Any]) -> None:
    """NumPy turns handles into plain integers. With no other handle, that is what they were."""
    if max(parents, default=-1) < 0 and any(is_integer_array(x) for x in operands):
        raise TypeError(
            "An integer array is data, and no operand holds a handle. Pass handles as a list, as "
            "in [tape.handle(h) for h in array], or data as array.astype(float)."
        )


def _as_floats(x: Any) -> Any:
    return np.asarray(x, float).tolist() if _holds_data(x) else x


def _holds_data(x: Any) -> bool:
    """An array of numbers holds no handles, even if they are integers."""
    return getattr(getattr(x, "dtype", None), "kind", "O") != "O"
