"""A zero-truncated negative binomial in NumPyro: only customers who came at all are on record."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import jaxtape.numpyro as jn

TRUTH = {"n": 2.5, "p": 0.4}


def model(visits):
    n = numpyro.sample("n", dist.LogNormal(0, 2))
    p = numpyro.sample("p", dist.Uniform())
    with numpyro.plate("customers", len(visits)):
        numpyro.sample("visits", jn.Truncated(jn.nbinom(n, p), low=1), obs=visits)


def fit():
    visits = np.random.default_rng(0).negative_binomial(*TRUTH.values(), size=20_000)
    mcmc = MCMC(NUTS(model, dense_mass=True), num_warmup=150, num_samples=150, progress_bar=False)
    mcmc.run(jax.random.key(0), visits[visits > 0])
    return [mcmc.get_samples()[name].mean() for name in TRUTH]


if __name__ == "__main__":
    numpyro.enable_x64()
    for (name, truth), estimate in zip(TRUTH.items(), fit(), strict=True):
        print(f"{name} = {estimate:.3f} (drawn with {truth})")
