"""Special functions with exact partials in every argument, under `scipy.special`'s names."""

from jaxtape_primitives.special import *  # noqa: F403
from jaxtape_primitives.special import __all__ as __all__
