"""The fused kernels as people write them in plain JAX, and seeded arguments for both."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats as peer
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.special import gammaln, logsumexp, ndtr

from jaxtape import linalg, stats


def nbinom_glm(y, x, beta, dispersion, intercept):
    eta = x @ beta + intercept
    log_total = jnp.log(dispersion + jnp.exp(eta))
    ways = gammaln(y + dispersion) - gammaln(dispersion) - gammaln(y + 1)
    return (ways + dispersion * (jnp.log(dispersion) - log_total) + y * (eta - log_total)).sum()


def poisson_glm(y, x, beta, intercept):
    eta = x @ beta + intercept
    return (y * eta - jnp.exp(eta) - gammaln(y + 1)).sum()


def ordered_glm(cdf):
    def likelihood(y, x, beta, cutpoints, intercept):
        edges, eta = jnp.pad(cutpoints, 1, constant_values=(-1e3, 1e3)), x @ beta + intercept
        category = y.astype(int)
        return jnp.log(cdf(edges[category + 1] - eta) - cdf(edges[category] - eta)).sum()

    return likelihood


def hmm(log_emissions, transition, initial):
    def step(logs, emission):
        return logsumexp(logs[:, None] + jnp.log(transition), 0) + emission, None

    return logsumexp(jax.lax.scan(step, jnp.log(initial) + log_emissions[0], log_emissions[1:])[0])


def inverse_quad_form(a, x):
    return (solve_triangular(jnp.linalg.cholesky(a), x, lower=True) ** 2).sum()


PLAIN = {
    "normal_glm": lambda y, x, beta, sigma, c: peer.norm.logpdf(y, x @ beta + c, sigma).sum(),
    "bernoulli_logit_glm": lambda y, x, beta, c: jax.nn.log_sigmoid(
        (2 * y - 1) * (x @ beta + c)
    ).sum(),
    "poisson_log_glm": poisson_glm,
    "nbinom_log_glm": nbinom_glm,
    "ordered_logit_glm": ordered_glm(jax.nn.sigmoid),
    "ordered_probit_glm": ordered_glm(ndtr),
    "hmm_marginal": hmm,
    "logdet": lambda a: 2 * jnp.log(jnp.diag(jnp.linalg.cholesky(a))).sum(),
    "solve": lambda a, b: jnp.sin(cho_solve((jnp.linalg.cholesky(a), True), b)).sum(),
    "inverse_quad_form": inverse_quad_form,
    "gp_marginal": lambda y, covariance, mean: peer.multivariate_normal.logpdf(
        y, mean + 0 * y, covariance
    ),
}
FUSED = {name: getattr(stats, name, None) or getattr(linalg, name) for name in PLAIN}
FUSED["solve"] = lambda a, b: jnp.sin(linalg.solve(a, b)).sum()


def arguments(name, count, seed=0):
    """The arguments for that many observations or rows, and the positions of the parameters."""
    rng = np.random.default_rng(seed)
    if name == "hmm_marginal":
        chances = rng.dirichlet(np.ones(4), 5)
        return (rng.normal(size=(count, 4)), chances[:4], chances[4]), (0, 1, 2)
    if not name.endswith("glm"):
        root, vector = rng.normal(size=(count, count)), rng.normal(size=count)
        matrix = root @ root.T / count + np.eye(count)
        args = {"logdet": (matrix,), "gp_marginal": (vector, matrix, 0.5)}.get(
            name, (matrix, vector)
        )
        return args, tuple(range(len(args)))
    x, beta = rng.normal(size=(count, 10)), rng.normal(size=10) / 5
    y, *own = {
        "normal": (rng.normal(size=count), 1.5),
        "bernoulli": (rng.integers(0, 2, count),),
        "poisson": (rng.poisson(4, count),),
        "nbinom": (rng.poisson(4, count), 2.5),
        "ordered": (rng.integers(0, 5, count), np.array([-1.5, -0.25, 0.5, 1.75])),
    }[name.split("_")[0]]
    return (y.astype(float), x, beta, *own, 0.25), tuple(range(2, 4 + len(own)))
