"""Fit a right-censored gamma model to the 6-MP leukaemia trial.

    python examples/survival.py [PLOT.png]

A censored patient contributes log Q(shape, time / scale), so the fit needs the gradient of the
incomplete gamma function in its shape, and the standard errors need its second derivative.

Data: Freireich et al., Blood 21:699 (1963). Weeks in remission, with + for censored.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import jaxtape
from jaxtape import special

ARMS = {
    "placebo": "1 1 2 2 3 4 4 5 5 8 8 8 8 11 11 12 12 15 17 22 23",
    "6-MP": "6 6 6 6+ 7 9+ 10 10+ 11+ 13 16 17+ 19+ 20+ 22 23 25+ 32+ 32+ 34+ 35+",
}
NAMES = "shape", "placebo scale", "ratio of scales"
RECORDS = [(arm, entry) for arm, text in enumerate(ARMS.values()) for entry in text.split()]
ARM = np.array([arm for arm, _ in RECORDS])
WEEKS = np.array([float(entry.rstrip("+")) for _, entry in RECORDS])
CENSORED = np.array([entry.endswith("+") for _, entry in RECORDS])


def log_likelihood(parameters):
    shape, placebo_scale, ratio = parameters
    scale = placebo_scale * ratio**ARM
    z = WEEKS / scale
    log_density = (shape - 1) * jnp.log(z) - z - special.gammaln(shape) - jnp.log(scale)
    return jnp.where(CENSORED, special.log_gammaincc(shape, z), log_density).sum()


def fit():
    """The maximum-likelihood estimates, their standard errors, and the log likelihood."""
    loss = jax.jit(jax.value_and_grad(lambda logs: -log_likelihood(jnp.exp(logs))))
    result = minimize(loss, np.zeros(3), jac=True, method="BFGS", options={"gtol": 1e-6})
    if not result.success:
        raise RuntimeError(result.message)
    estimates = np.exp(result.x)
    information = -jax.jit(jax.hessian(log_likelihood))(estimates)
    return estimates, np.sqrt(np.diag(np.linalg.inv(information))), -result.fun


def posterior():
    """With a wide log-normal prior on each parameter."""

    def log_density(p):
        parameters = jnp.stack([p[name] for name in NAMES])
        return log_likelihood(parameters) + jaxtape.stats.lognorm.logpdf(parameters, 3).sum()

    return jaxtape.sample(log_density, dict.fromkeys(NAMES, 1.0), lower=0)


def kaplan_meier(weeks, censored):
    times = np.unique(np.r_[0, weeks])
    hazards = [np.sum((weeks == t) & ~censored) / np.sum(weeks >= t) for t in times]
    return times, np.cumprod(1 - np.array(hazards))


def plot(estimates, path):
    shape, placebo_scale, ratio = estimates
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    grid = np.linspace(0, 36, 200)
    for arm, name in enumerate(ARMS):
        weeks, censored, colour = WEEKS[arm == ARM], CENSORED[arm == ARM], f"C{arm}"
        times, survival = kaplan_meier(weeks, censored)
        axes.step(times, survival, where="post", color=colour, label=f"{name}, Kaplan-Meier")
        marks = weeks[censored]
        axes.plot(marks, survival[np.searchsorted(times, marks)], "+", color=colour, markersize=9)
        fitted = special.gammaincc(shape, grid / (placebo_scale * ratio**arm))
        axes.plot(grid, fitted, "--", color=colour, label=f"{name}, gamma fit")
    axes.set(xlabel="Weeks", ylabel="Share still in remission", xlim=(0, 36), ylim=(0, 1.02))
    axes.set_title("6-MP leukaemia trial (+ marks a censored patient)")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(path="survival.png"):
    jax.config.update("jax_enable_x64", True)
    estimates, errors, best = fit()
    print(f"{'':16}{'estimate':>10}{'std. error':>12}")
    for name, estimate, error in zip(NAMES, estimates, errors, strict=True):
        print(f"{name:16}{estimate:10.4f}{error:12.4f}")
    print(f"{'log likelihood':16}{best:10.4f}")
    print(f"\nPosterior\n{posterior().summary()}\n")
    plot(estimates, path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
