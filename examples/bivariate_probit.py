"""Two yes-or-no outcomes of one predictor, with correlated normal noise."""

import jax
import numpy as np
from scipy.optimize import minimize

from jaxtape import special

TRUTH = {"first slope": 1.0, "second slope": -0.5, "correlation": 0.7}


def fit():
    rng, (*slopes, rho) = np.random.default_rng(0), TRUTH.values()
    x = rng.normal(size=(10_000, 1))
    signs = np.sign(x * slopes + rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], len(x)))

    def loss(p):
        first, second = (signs * x * p[:2]).T
        return -special.log_bivariate_ndtr(first, second, signs.prod(1) * p[2]).sum()

    bounds = [(None, None), (None, None), (-0.99, 0.99)]
    return minimize(jax.jit(jax.value_and_grad(loss)), np.zeros(3), jac=True, bounds=bounds).x


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for (name, truth), estimate in zip(TRUTH.items(), fit(), strict=True):
        print(f"{name} = {estimate:.3f} (drawn with {truth})")
