"""Effective samples per CPU second, beside NumPyro and BlackJAX, and the cost of a cold start.

    python benchmarks/sampler.py [--seeds N] [speed | moments | cold | MODEL ...]

Each sampler runs 4 chains of 1000 + 1000 draws on the same log density, with compilation left
out. A peer's figure is that of its best metric. The peers run their chains in turn inside one
compiled program, with the compiler options that we use, and so pay for no Python.
"""

import argparse
import subprocess
import sys
import time
import warnings

import blackjax
import jax
import numpy as np
import scipy.stats
from blackjax.adaptation.low_rank_adaptation import build_growing_window_schedule
from numpyro.infer.hmc import hmc

import jaxtape
import posteriors
from jaxtape.sampling.devices import CPU_OPTIONS
from jaxtape.sampling.diagnostics import convergence
from timing import Report

CHAINS, WARMUP, DRAWS = 4, 1000, 1000
MOST_DENSE = 64  # dimensions, above which the peers' dense metrics only lose


def numpyro_chain(log_density, dense):
    start, step = hmc(lambda u: -log_density(u), algo="NUTS")

    def chain(key, u):
        def advance(state, _):
            state = step(state)
            return state, state.z

        state = start(u, WARMUP, dense_mass=dense, rng_key=key)
        return jax.lax.scan(advance, state, length=WARMUP + DRAWS)[1][WARMUP:]

    return chain


def blackjax_chain(log_density, size, metric):
    def chain(key, u):
        first, later = jax.random.split(key)
        if metric == "low-rank":
            rank = size if size <= MOST_DENSE else 10
            options = {"gradient_based_init": True, "schedule_fn": build_growing_window_schedule}
            warmup = blackjax.window_adaptation_low_rank(
                blackjax.nuts, log_density, rank, **options
            )
        else:
            warmup = blackjax.window_adaptation(blackjax.nuts, log_density, metric == "diagonal")
        (_, parameters), info = warmup.run(first, u, WARMUP)
        step = blackjax.nuts(log_density, **parameters).step

        def advance(state, key):
            state = step(key, state)[0]
            return state, state.position

        last = jax.tree.map(lambda x: x[-1], info.state)
        return jax.lax.scan(advance, last, jax.random.split(later, DRAWS))[1]

    return chain


def samplers(name, posterior):
    """Name -> a function from a seed to draws."""
    size, log_density, *_ = posterior

    def all_chains(chain):
        def run(seed):
            first, later = jax.random.split(jax.random.key(seed))
            starts = jax.random.uniform(first, (CHAINS, size), minval=-2, maxval=2)
            return jax.lax.map(lambda x: chain(*x), (jax.random.split(later, CHAINS), starts))

        return jax.jit(run, compiler_options=CPU_OPTIONS).lower(0).compile()

    yield "ours", lambda seed: jaxtape.sample(log_density, np.zeros(size), seed=seed).draws
    yield "BlackJAX low-rank", all_chains(blackjax_chain(log_density, size, "low-rank"))
    # On diamonds a diagonal metric fills every tree, and takes minutes for a few hundred ESS.
    for metric in ["diagonal"] * (name != "diamonds") + ["dense"] * (size <= MOST_DENSE):
        yield f"BlackJAX {metric}", all_chains(blackjax_chain(log_density, size, metric))
        yield f"NumPyro {metric}", all_chains(numpyro_chain(log_density, metric == "dense"))


def rates(posterior, run, seed):
    """The least bulk ESS, tail ESS and ESS of squared deviations, per CPU second."""
    start = time.process_time()
    draws = np.asarray(run(seed))
    seconds = time.process_time() - start
    x = np.moveaxis(posteriors.reported(posterior, draws), 2, 0)
    with np.errstate(all="ignore"):
        plain, squared = convergence(x), convergence((x - x.mean((1, 2), keepdims=True)) ** 2)
    return (
        np.array([y.min() for y in (plain["ess_bulk"], plain["ess_tail"], squared["ess_bulk"])])
        / seconds
    )


def speed(report, names, seeds):
    columns = (
        "model",
        "bulk ESS/s",
        "best peer",
        "its ESS/s",
        "bulk",
        "tail",
        "squares",
        "compile s",
    )
    report.table("Speed over the best peer in each measure", *columns)
    ratios = []
    for name in names:
        posterior, found = posteriors.load(name), {}
        start = time.perf_counter()
        jaxtape.sample(posterior.log_density, np.zeros(posterior.size), warmup=1, draws=1)
        compiling = time.perf_counter() - start
        for sampler, run in samplers(name, posterior):
            runs, start = [], time.perf_counter()
            for seed in range(seeds):
                runs.append(rates(posterior, run, seed))
                # A slow peer that is far behind another would only use up time.
                best = max((r[0] for peer, r in found.items() if peer != "ours"), default=0)
                if time.perf_counter() - start > 3 and np.max(runs, 0)[0] < best / 2:
                    break
            found[sampler] = np.nan_to_num(np.median(runs, 0))
        ours = found.pop("ours")
        peer = max(found, key=lambda sampler: found[sampler][0])
        ratios.append(ours / np.max([*found.values()], 0))
        cells = (f"{ratio:.2g}x" for ratio in ratios[-1])
        report.row(name, ours[0], peer, found[peer][0], *cells, compiling, met=ratios[-1][0] >= 1)
    means = scipy.stats.gmean(ratios)
    report.row(
        "geometric mean", "", "", "", *(f"{mean:.2g}x" for mean in means), "", met=means[0] >= 2
    )


def moments(report):
    columns = "model", "error in a mean", "error in an sd", "R-hat", "divergences", "restarts"
    report.table("The worst of ten seeds. Errors are in standard errors", *columns)
    for name in posteriors.PUBLISHED:
        posterior, found = posteriors.load(name), []
        for seed in range(100, 110):
            fit = jaxtape.sample(posterior.log_density, np.zeros(posterior.size), seed=seed)
            rhat = max(fit.summary()["r_hat"].values())
            found.append(
                [
                    *posteriors.errors(posterior, fit.draws),
                    rhat,
                    fit.stats["diverging"].sum(),
                    fit.restarts,
                ]
            )
        mean, sd, rhat, *counts = np.max(found, 0)
        report.row(name, mean, sd, f"{rhat:.3f}", *counts, met=max(mean, sd) < 4.5)


SCHOOLS = """
import numpy as np, jax, numpyro, numpyro.distributions as dist
numpyro.enable_x64()
def model(y, sigma):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    z = numpyro.sample("z", dist.Normal(0, 1).expand([8]))
    numpyro.sample("y", dist.Normal(mu + tau * z, sigma), obs=y)
data = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]], float)
"""
MCMC_RUN = """
from numpyro.infer import MCMC, NUTS
options = dict(num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
mcmc = MCMC(NUTS(model), chain_method={!r}, **options)
mcmc.run(jax.random.key(0), *data)
jax.block_until_ready(mcmc.get_samples())
"""
COLD = {
    "eight schools, ours": SCHOOLS + "import jaxtape.numpyro as jn; jn.sample(model, *data)",
    "eight schools, MCMC.run in turn": SCHOOLS + MCMC_RUN.format("sequential"),
    "eight schools, MCMC.run vectorised": SCHOOLS + MCMC_RUN.format("vectorized"),
    "10,000 normals, ours with a summary": """
import numpy as np, jaxtape
scales = np.geomspace(0.1, 10, 10_000)
jaxtape.sample(lambda x: -0.5 * ((x / scales) ** 2).sum(), np.zeros(10_000)).summary()
""",
}


def cold(report):
    report.table("A new process, imports included", "program", "seconds", "peak MB")
    peak = "\nimport resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)"
    for name, code in COLD.items():
        start = time.perf_counter()
        megabytes = float(subprocess.check_output([sys.executable, "-Wignore", "-c", code + peak]))
        report.row(name, time.perf_counter() - start, megabytes, met=megabytes < 2000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "moments", "cold"])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore", jaxtape.SamplingWarning)
    report, models = Report(), [*posteriors.PUBLISHED, *posteriors.SIMULATED]
    if chosen := [name for name in models if {name, "speed"} & {*options.parts}]:
        speed(report, chosen, options.seeds)
    for part in moments, cold:
        if part.__name__ in options.parts:
            part(report)
    return report.misses


if __name__ == "__main__":
    sys.exit(main())
