"""The only place that turns partial derivatives into JAX rules."""

from .builders import atomic, custom_binary, custom_elementwise, custom_unary, pointwise, summed
from .check import check_partials
from .kernel import Partials, Wrt
from .primitive import Primitive

__all__ = [
    "Partials",
    "Primitive",
    "Wrt",
    "atomic",
    "check_partials",
    "custom_binary",
    "custom_elementwise",
    "custom_unary",
    "pointwise",
    "summed",
]
