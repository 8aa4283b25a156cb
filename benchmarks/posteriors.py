"""Log densities on flat unconstrained vectors, for every sampler alike.

Eight are posteriordb's, whose data and reference moments are read from `../shared/posteriors`.
The others are simulated.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtape.sampling.diagnostics import describe

FOLDER = Path(__file__).parents[2] / "shared" / "posteriors"


class Posterior(NamedTuple):
    size: int
    log_density: Callable
    report: Callable  # one draw -> the quantities of the reference, in its order
    reference: dict | None = None


def normal(x, scale, log_scale=0.0):
    return jnp.sum(-0.5 * (x / scale) ** 2 - log_scale)


def half_student(log_scale, df, width):
    """With the Jacobian of the log."""
    return log_scale - (df + 1) / 2 * jnp.log1p((jnp.exp(log_scale) / width) ** 2 / df)


def last_positive(u):
    return jnp.append(u[:-1], jnp.exp(u[-1]))


def regression(x, y, prior):
    def log_density(u):
        return prior(u) + normal(y - x @ u[:-1], jnp.exp(u[-1])) - len(y) * u[-1]

    return x.shape[1] + 1, log_density, last_positive


def eight_schools(y, sigma, **_):
    def report(u):
        return jnp.append(u[8] + jnp.exp(u[9]) * u[:8], last_positive(u[8:]))

    def log_density(u):
        prior = normal(u[:8], 1) + normal(u[8], 5) + half_student(u[9], 1, 5)
        return prior + normal(y - u[8] - jnp.exp(u[9]) * u[:8], sigma)

    return 10, log_density, report


def kidiq(kid_score, mom_hs, mom_iq, **_):
    x = np.c_[np.ones(len(mom_iq)), mom_hs, mom_iq]
    return regression(x, kid_score, lambda u: half_student(u[-1], 1, 2.5))


def diamonds(**data):
    def prior(u):
        intercept = -2 * jnp.log1p(((u[24] - 8) / 10) ** 2 / 3)
        return normal(u[:24], 1) + intercept + half_student(u[-1], 3, 10)

    x = data["X"][:, 1:]
    return regression(np.c_[x - x.mean(0), np.ones(len(x))], data["Y"], prior)


def ar(y, **_):
    x = np.c_[np.ones(len(y) - 5), np.transpose([y[5 - k : -k] for k in range(1, 6)])]
    return regression(x, y[5:], lambda u: normal(u[:-1], 10) + half_student(u[-1], 1, 2.5))


def arma(y, **_):
    def log_density(u):
        mu, phi, theta, log_sigma = u
        surprises = y - mu - phi * jnp.append(mu, y[:-1])
        errors = jax.lax.scan(lambda e, s: (s - theta * e,) * 2, 0.0, surprises)[1]
        prior = normal(mu, 10) + normal(u[1:3], 2) + half_student(log_sigma, 1, 2.5)
        return prior + normal(errors, jnp.exp(log_sigma)) - len(y) * log_sigma

    return 4, log_density, last_positive


def garch(y, sigma1, **_):
    def report(u):
        first, share = jax.nn.sigmoid(u[2:])
        return jnp.stack([u[0], jnp.exp(u[1]), first, (1 - first) * share])

    def log_density(u):
        mu, floor, reaction, memory = report(u)
        shocks = floor + reaction * (y[:-1] - mu) ** 2
        start = jnp.asarray(sigma1**2)
        later = jax.lax.scan(lambda v, s: (s + memory * v,) * 2, start, shocks)[1]
        variance = jnp.append(start, later)
        jacobian = u[1] + jnp.sum(u[2:] - 2 * jax.nn.softplus(u[2:])) + jnp.log1p(-reaction)
        return jacobian - 0.5 * jnp.sum((y - mu) ** 2 / variance + jnp.log(variance))

    return 4, log_density, report


def mixture(y, **_):
    def report(u):
        return jnp.r_[u[0], u[0] + jnp.exp(u[1]), jnp.exp(u[2:4]), jax.nn.sigmoid(u[4])]

    def log_density(u):
        found, shares = report(u), jax.nn.log_sigmoid(jnp.stack([u[4], -u[4]]))
        parts = [shares[k] - u[2 + k] - 0.5 * ((y - found[k]) / found[2 + k]) ** 2 for k in (0, 1)]
        return normal(found[:4], 2) + u[1:4].sum() + 5 * shares.sum() + jnp.logaddexp(*parts).sum()

    return 5, log_density, report


def gp_poisson(x, k, **_):
    def report(u):
        rho, alpha = jnp.exp(u[:2])
        covariance = alpha**2 * jnp.exp(-0.5 * ((x[:, None] - x) / rho) ** 2) + 1e-10 * np.eye(11)
        return jnp.r_[rho, alpha, jnp.linalg.cholesky(covariance) @ u[2:]]

    def log_density(u):
        found = report(u)
        prior = 25 * u[0] - 4 * found[0] + u[1] + normal(found[1], 2) + normal(u[2:], 1)
        return prior + jnp.sum(k * found[2:] - jnp.exp(found[2:]))

    return 13, log_density, report


def varying_intercepts():
    """A centred linear model of 900 observations in 85 groups of unequal size."""
    rng = np.random.default_rng(0)
    group, x = rng.choice(85, 900, p=rng.dirichlet(np.full(85, 2))), rng.integers(0, 2, 900)
    y = rng.normal(1.5, 0.5, 85)[group] - 0.7 * x + rng.normal(0, 0.75, 900)

    def log_density(u):
        effects, (mean, slope, log_tau, log_sigma) = u[:85], u[85:]
        prior = normal(u[85:87], 10) + half_student(u[87:], 3, 2.5).sum()
        prior += normal(effects - mean, jnp.exp(log_tau), log_tau)
        return prior + normal(y - effects[group] - slope * x, jnp.exp(log_sigma), log_sigma)

    return Posterior(89, log_density, lambda u: u)


def item_response():
    """A non-centred Rasch model of 100 people and 20 items."""
    rng = np.random.default_rng(1)
    signs = np.where(
        rng.logistic(size=(100, 20)) < rng.normal(0, 1.2, (100, 1)) - rng.normal(0.3, 1, 20),
        1.0,
        -1.0,
    )

    def log_density(u):
        logits = jnp.exp(u[120]) * u[:100, None] - (u[122] + jnp.exp(u[121]) * u[100:120])
        prior = normal(u[:120], 1) + half_student(u[120:122], 3, 2.5).sum() + normal(u[122], 3)
        return prior + jax.nn.log_sigmoid(signs * logits).sum()

    return Posterior(123, log_density, lambda u: u)


def wide():
    """1,000 independent t variables with 10 degrees of freedom and scales from 0.1 to 10."""
    scales = np.geomspace(0.1, 10, 1000)
    return Posterior(1000, lambda u: -5.5 * jnp.log1p((u / scales) ** 2 / 10).sum(), lambda u: u)


PUBLISHED = {
    "eight_schools": eight_schools,
    "kidiq": kidiq,
    "diamonds": diamonds,
    "arK": ar,
    "arma": arma,
    "garch": garch,
    "low_dim_gauss_mix": mixture,
    "gp_pois_regr": gp_poisson,
}
SIMULATED = {f.__name__: f for f in (varying_intercepts, item_response, wide)}


def load(name):
    if name in SIMULATED:
        return SIMULATED[name]()
    stored = json.loads(next(FOLDER.glob(f"{name}-*.json")).read_text())
    data = {key: np.array(value, float) for key, value in stored["data"].items()}
    return Posterior(*PUBLISHED[name](**data), stored["reference"])


def reported(posterior, draws):
    """(chains, draws, size) -> (chains, draws, quantities)."""
    return np.asarray(jax.jit(jax.vmap(jax.vmap(posterior.report)))(draws))


def errors(posterior, draws):
    """The largest errors in the means and in the sds, in Monte Carlo standard errors.

    Chains that have not converged have huge standard errors, and so count as infinitely wrong.
    """
    found = describe(np.moveaxis(reported(posterior, draws), 2, 0))
    if not (found["r_hat"] < 1.05).all():
        return np.inf, np.inf
    mean, sd, mcse = np.transpose(
        [[r["mean"], r["sd"], r["mcse_mean"]] for r in posterior.reference.values()]
    )
    # The reference's sd has about the error of ours, at its 10,000 draws.
    sd_error = found["mcse_sd"] * np.sqrt(1 + np.minimum(found["ess_tail"], 1e4) / 1e4)
    return np.abs((found["mean"] - mean) / np.hypot(found["mcse_mean"], mcse)).max(), np.abs(
        (found["sd"] - sd) / sd_error
    ).max()
