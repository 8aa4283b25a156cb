"""Exact, fast derivatives for JAX models."""

from jaxtape_primitives.custom import (
    Primitive,
    atomic,
    check_partials,
    custom_binary,
    custom_elementwise,
    custom_unary,
)

from . import linalg, registry, special, stats
from .compiler import CompiledTape, HostFallbackWarning, NotCompilableError, compile
from .tape import Handle, ReverseTape

__all__ = [
    "CompiledTape",
    "Handle",
    "HostFallbackWarning",
    "NotCompilableError",
    "Primitive",
    "ReverseTape",
    "atomic",
    "check_partials",
    "compile",
    "custom_binary",
    "custom_elementwise",
    "custom_unary",
    "linalg",
    "registry",
    "special",
    "stats",
]
