"""What is known about an operation."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax


class Kind(enum.StrEnum):
    """How an operation's results depend on its operands' elements."""

    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    CUMULATIVE = "cumulative"
    CAST = "cast"
    SHAPE = "shape"  # moves elements and computes nothing
    GENERAL = "general"


@dataclass(frozen=True, eq=False)
class Operation:
    """A JAX function, and the facts that the tape and the compiler use."""

    name: str
    function: Callable[..., Any] = field(repr=False)
    arity: int | None = None  # None if it varies
    kind: Kind = Kind.GENERAL
    commutative: bool = False
    expensive: bool = True
    host: bool = False
    # (namespace, *args) -> (value, *partials), on Python floats, NumPy or JAX alike
    formula: Callable[..., tuple[Any, ...]] | None = field(default=None, repr=False)

    def check_arity(self, count: int) -> None:
        if self.arity is not None and count != self.arity:
            raise TypeError(f"{self.name} takes {self.arity} operands, but got {count}.")

    def __call__(self, *args: Any) -> Any:
        self.check_arity(len(args))
        return self.function(*args)

    def result_types(self, *args: Any) -> Any:
        """The shapes and dtypes of the result, without computing it."""
        return jax.eval_shape(self.__call__, *args)
