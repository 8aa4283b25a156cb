"""Distributions under `scipy.stats`' names, and fused likelihoods, with exact partials."""

from jaxtape_primitives.stats import *  # noqa: F403
from jaxtape_primitives.stats import __all__ as __all__
