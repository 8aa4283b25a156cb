"""NUTS for any JAX log density."""

from .fit import Fit
from .sampler import sample
from .target import SamplingWarning

__all__ = ["Fit", "SamplingWarning", "sample"]
