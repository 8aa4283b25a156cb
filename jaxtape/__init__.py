"""Exact, fast derivatives for JAX models."""

from jaxtape_primitives.custom import (
    Primitive,
    atomic,
    check_partials,
    custom_binary,
    custom_elementwise,
    custom_unary,
)

from . import special

__all__ = [
    "Primitive",
    "atomic",
    "check_partials",
    "custom_binary",
    "custom_elementwise",
    "custom_unary",
    "special",
]
