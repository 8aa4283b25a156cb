"""Value and gradient of log densities and fused kernels, and gamma draws, beside the peers.

    python benchmarks/stats.py [densities | partial | fused | draws | FAMILY ...]

A call costs about 5 us before it does anything, which would hide a small model's kernel. So at
100 observations each is timed in a compiled loop, as a sampler runs it.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.stats

import jaxtape.numpyro as jn
from distributions import DISCRETE, FAMILIES, free_parameters, log_densities
from jaxtape import stats
from plain import FUSED, PLAIN, arguments
from timing import Report, fastest, first_call

SIZES = 100, 100_000
ROUNDS = 200
NEED_GAMMA = "t gamma invgamma chi2 beta vonmises binom poisson nbinom betabinom".split()  # noqa: SIM905


def timed(functions, args, wrt, *, looped):
    """Microseconds for each function's value and gradient, and seconds to compile the first."""
    args = [jnp.asarray(x) for x in args]

    def compiled(function):
        once = jax.value_and_grad(lambda *xs: function(*xs).sum(), wrt)

        def loop(*xs):
            fixed = {i: x for i, x in enumerate(xs) if i not in wrt}

            def advance(_, state):
                full = [fixed[i] if i in fixed else state[1][wrt.index(i)] for i in range(len(xs))]
                value, slopes = once(*full)
                return state[0] + value, [
                    x - 1e-300 * s for x, s in zip(state[1], slopes, strict=True)
                ]

            return jax.lax.fori_loop(0, ROUNDS, advance, (0.0, [xs[i] for i in wrt]))

        return jax.jit(loop if looped else once)

    runs = [compiled(function) for function in functions]
    compiling = first_call(runs[0], *args)
    seconds = fastest(*(lambda run=run: run(*args) for run in runs), seconds=0.1)
    values = [run(*args)[0] for run in runs]
    np.testing.assert_allclose(values, values[0], rtol=1e-6)
    return [1e6 * s / (ROUNDS if looped else 1) for s in seconds], compiling


def cases(typical, fixed=()):
    """Sizes, each with scalar and with per-observation parameters."""
    rng = np.random.default_rng(0)
    for size in SIZES:
        for shape in (), (size,):
            yield (
                size,
                [
                    x * rng.uniform(0.8, 1.25, shape) if i not in fixed else float(x)
                    for i, x in enumerate(typical)
                ],
            )


def row(report, name, goal, results):
    ratios = [min(times[1:]) / times[0] for times, _ in results]
    cells = [
        f"{times[0]:.3g} ({ratio:.2g}x)" if times[0] < 999 else f"{times[0]:,.0f} ({ratio:.2g}x)"
        for (times, _), ratio in zip(results, ratios, strict=True)
    ]
    report.row(
        name, *cells, max(seconds for _, seconds in results), f"{goal}x", met=min(ratios) >= goal
    )
    return ratios


COLUMNS = "100, scalar", "100, each", "100,000, scalar", "100,000, each", "compile s", "goal"


def densities(report, only):
    report.table("Log densities: us (speed over the faster peer)", "family", *COLUMNS)
    for name in only or FAMILIES:
        family = getattr(stats, name)
        names = free_parameters(name, family.law.shapes)
        if not (peers := log_densities(name, names)):
            continue
        method = family.logpmf if name in DISCRETE else family.logpdf

        def ours(x, *p, method=method, names=names):
            return method(x, **dict(zip(names, p, strict=True)))

        typical = [
            *FAMILIES[name].typical,
            *({"loc": 0.5, "scale": 2.0}[k] for k in names if k in ("loc", "scale")),
        ]
        fixed, results = [0] * (name in ("binom", "betabinom")), []
        for size, parameters in cases(typical, fixed):
            x = getattr(scipy.stats, name).rvs(
                **dict(zip(names, parameters, strict=True)), size=size, random_state=0
            )
            wrt = [i + 1 for i in range(len(names)) if i not in fixed]
            results.append(
                timed([ours, *peers.values()], [x, *parameters], wrt, looped=size < 1000)
            )
        row(report, name, 2 if name in NEED_GAMMA else 1, results)


def partial(report):
    report.table("Through NumPyro: us (speed over NumPyro's own)", "model", *COLUMNS)
    models = {
        "censored gamma": (
            (2.5, 2.0),
            lambda x, a, s: jn.RightCensored(jn.gamma(a, scale=s), x > 5).log_prob(x),
            lambda x, a, s: dist.RightCensoredDistribution(dist.Gamma(a, 1 / s), x > 5).log_prob(x),
        ),
        "truncated t": (
            (4.5, 1.5, 2.0),
            lambda x, *p: jn.Truncated(jn.t(*p), low=0.0).log_prob(x),
            lambda x, *p: dist.TruncatedDistribution(dist.StudentT(*p), low=0.0).log_prob(x),
        ),
    }
    for name, (typical, *functions) in models.items():
        wrt = list(range(1, 1 + len(typical)))
        results = [
            timed(
                functions,
                [np.random.default_rng(1).gamma(2.5, 2, size), *p],
                wrt,
                looped=size < 1000,
            )
            for size, p in cases(typical)
        ]
        row(report, name, 10, results)


def fused(report, only=PLAIN):
    title = "Fused kernels: us (speed over plain autodiff). Matrices have 100 and 1,000 rows"
    report.table(title, "kernel", "small", "large", "compile s", "goal")
    ratios = []
    for name in only:
        results = []
        for size in SIZES if name in stats.__all__ else (100, 1000):
            args, wrt = arguments(name, size)
            results.append(
                timed(
                    [FUSED[name], PLAIN[name]],
                    args,
                    list(wrt),
                    looped=size == 100 and name in stats.__all__,
                )
            )
        ratios += row(report, name, 0, results)
    mean = scipy.stats.gmean(ratios)
    report.row("geometric mean", f"{mean:.2g}x", "", "", "2x", met=mean >= 2)


def draws(report):
    report.table("100,000 gamma draws, ns each", "shape", "ours", "jax", "NumPy", "over jax")
    key, rng = jax.random.key(0), np.random.default_rng(0)
    ours = jax.jit(lambda a: stats.gamma.rvs(key, a, shape=100_000))
    theirs = jax.jit(lambda a: jax.random.gamma(key, a, (100_000,)))
    for label, a in {"0.3": 0.3, "2.5": 2.5, "each": rng.uniform(0.1, 9, 100_000)}.items():
        on_device = jnp.asarray(a)
        calls = (
            lambda a=on_device: ours(a),
            lambda a=on_device: theirs(a),
            lambda a=a: rng.gamma(a, size=100_000),
        )
        times = [1e4 * t for t in fastest(*calls)]
        report.row(label, *times, f"{times[1] / times[0]:.3g}x", met=times[1] > 8 * times[0])


def main(*chosen):
    jax.config.update("jax_enable_x64", True)
    numpyro.enable_validation(False)
    report, families = Report(), [name for name in chosen if name in FAMILIES]
    if families or not chosen or "densities" in chosen:
        densities(report, families)
    if kernels := [name for name in chosen if name in PLAIN]:
        fused(report, kernels)
    for part in partial, fused, draws:
        if not chosen or part.__name__ in chosen:
            part(report)
    return report.misses


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
