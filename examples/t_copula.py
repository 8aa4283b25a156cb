"""A Student-t copula with learned degrees of freedom. The gradient passes through t's quantile."""

import jax
import jax.numpy as jnp
import scipy.stats
from scipy.optimize import minimize

from jaxtape import stats

TRUTH = {"correlation": 0.6, "df": 4.0}


def log_likelihood(parameters, uniforms):
    rho, df = parameters
    z = stats.t.ppf(uniforms, df)
    joint = stats.multivariate_t.logpdf(z, shape=jnp.array([[1, rho], [rho, 1]]), df=df)
    return joint.sum() - stats.t.logpdf(z, df).sum()


def fit():
    rho, df = TRUTH.values()
    pairs = scipy.stats.multivariate_t.rvs(None, [[1, rho], [rho, 1]], df, 40_000, random_state=0)
    loss = jax.jit(jax.value_and_grad(lambda *args: -log_likelihood(*args)))
    uniforms = scipy.stats.t.cdf(pairs, df)
    return minimize(loss, [0, 10], (uniforms,), jac=True, bounds=[(-0.99, 0.99), (1, 100)]).x


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for (name, truth), estimate in zip(TRUTH.items(), fit(), strict=True):
        print(f"{name} = {estimate:.3f} (drawn with {truth})")
