"""A Gaussian process whose Matern smoothness is learned with its length and variance."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from jaxtape import linalg

TRUTH = {"smoothness": 1.5, "length": 0.5, "variance": 2.0}


def fit():
    rng = np.random.default_rng(0)
    sites = rng.uniform(0, 10, 150)
    distances, noise = np.abs(sites[:, None] - sites), 1e-4 * np.eye(len(sites))
    # A smoothness of 3/2 has a closed form.
    x = np.sqrt(3) * distances / TRUTH["length"]
    covariance = TRUTH["variance"] * (1 + x) * np.exp(-x) + noise
    series = np.linalg.cholesky(covariance) @ rng.normal(size=(len(sites), 40))

    def loss(logs):
        return -linalg.gp_marginal(series, linalg.matern(distances, *jnp.exp(logs)) + noise)

    return np.exp(minimize(jax.jit(jax.value_and_grad(loss)), np.zeros(3), jac=True).x)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for (name, truth), estimate in zip(TRUTH.items(), fit(), strict=True):
        print(f"{name} = {estimate:.3f} (drawn with {truth})")
