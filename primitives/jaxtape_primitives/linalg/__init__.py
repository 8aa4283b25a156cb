"""Linear-algebra kernels."""

from .definite import gp_marginal, inverse_quad_form, logdet, solve
from .matern import matern

__all__ = ["gp_marginal", "inverse_quad_form", "logdet", "matern", "solve"]
