"""The integers that name a tape's nodes."""

from collections.abc import Callable
from typing import Any, NoReturn


class Handle(int):
    """The position of a node on a tape. It is not the node's value, so arithmetic raises.

    A tape knows its handles by identity, which is how it tells a stale or foreign one.
    """

    __slots__ = ()
    __array_ufunc__ = None  # NumPy then leaves arithmetic to the methods below

    def __copy__(self) -> "Handle":
        return self

    def __deepcopy__(self, memo: Any) -> "Handle":
        return self

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"Handle {self} is a position on a tape, not a number. Use tape.value(h) for its "
            "value, or int(h) for its position."
        )


def _refusal(method: str) -> Callable[..., NoReturn]:
    def refuse(self: Handle, *_: Any) -> NoReturn:
        raise TypeError(
            f"Handle {self} is a position on a tape, so it has no arithmetic. Record a node with "
            f"tape.{method}(...), or compute with tape.value(h) or the position int(h)."
        )

    return refuse


for _name, _method in {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "divide",
    "mod": "divide",
    "divmod": "divide",
    "pow": "pow",
}.items():
    setattr(Handle, f"__{_name}__", _refusal(_method))
    setattr(Handle, f"__r{_name}__", _refusal(_method))
for _name, _method in {"__neg__": "negate", "__abs__": "absolute"}.items():
    setattr(Handle, _name, _refusal(_method))
