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
from .sampling import Fit, SamplingWarning, sample
from .tape import Handle, ReverseTape

__all__ = [
    "CompiledTape",
    "Fit",
    "Handle",
    "HostFallbackWarning",
    "NotCompilableError",
    "Primitive",
    "ReverseTape",
    "SamplingWarning",
    "atomic",
    "check_partials",
    "compile",
    "custom_binary",
    "custom_elementwise",
    "custom_unary",
    "linalg",
    "registry",
    "sample",
    "special",
    "stats",
]
