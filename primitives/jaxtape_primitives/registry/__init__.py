"""Operations by name, with the facts that the tape and the compiler use."""

from .operation import Kind, Operation
from .table import describe, find, has, names, register

__all__ = ["Kind", "Operation", "describe", "find", "has", "names", "register"]
