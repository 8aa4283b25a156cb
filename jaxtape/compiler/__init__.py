"""From a tape program to a JAX function: record, simplify, roll loops, batch."""

from .compiled import CompiledTape, compile
from .fallback import HostFallbackWarning, NotCompilableError

__all__ = ["CompiledTape", "HostFallbackWarning", "NotCompilableError", "compile"]
