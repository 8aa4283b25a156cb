"""Kernels for positive definite matrices and Gaussian processes, with exact partials."""

from jaxtape_primitives.linalg import *  # noqa: F403
from jaxtape_primitives.linalg import __all__ as __all__
