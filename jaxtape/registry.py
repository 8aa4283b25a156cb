"""Operations by name, for `tape.apply` and for ufuncs on a compiled tape's values."""

from jaxtape_primitives.registry import *  # noqa: F403
from jaxtape_primitives.registry import __all__ as __all__
