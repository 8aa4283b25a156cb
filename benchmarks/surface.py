"""Time every public kernel through every interface beside the fastest right peer, worst first.

    python benchmarks/surface.py [--minutes M] [--seed S] [--match REGEX] [--python OTHER ...]

A cell is a kernel, an interface, a size, a precision, and scalar or per-element parameters. All
the cells take a day to compile. With --minutes they are drawn at random, each kernel once before
any comes twice. --python repeats the run under other interpreters, for their versions of JAX.
A peer is right if 99% of its results are within 1e-6 of ours, or 1e-3 in float32.
"""

import argparse
import collections
import contextlib
import itertools
import random
import re
import subprocess
import sys
import time
import timeit
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.stats

import jaxtape
import jaxtape.numpyro as jn
import peers
from cases import CASES, by_name
from distributions import DISCRETE, FAMILIES, NUMPYRO, log_densities
from jaxtape import special
from plain import PLAIN
from timing import Report, fastest, first_call

SIZES = 1, 1000, 1_000_000
STEPS = 20  # of the scan

NUMPYRO_JOINT = {
    "multivariate_normal": dist.MultivariateNormal,
    "multivariate_t": lambda loc, shape, df: dist.MultivariateStudentT(
        df, loc, jnp.linalg.cholesky(shape)
    ),
    "dirichlet": dist.Dirichlet,
    "multinomial": lambda n, p: dist.MultinomialProbs(p, n),
    "dirichlet_multinomial": dist.DirichletMultinomial,
    "wishart": dist.Wishart,
    "lkj_cholesky": lambda eta: dist.LKJCholesky(3, eta),
}


def jax_peers(name):
    family, _, method = name.partition(".")
    if name in PLAIN:
        return {"plain JAX": PLAIN[name]}
    if not method:
        return peers.jax_peers(name)
    if family in NUMPYRO_JOINT and method.startswith("log"):
        return {"NumPyro": lambda x, *p: NUMPYRO_JOINT[family](*p).log_prob(x)}
    if family not in FAMILIES:
        return {}
    if method in ("logpdf", "logpmf"):
        return log_densities(family, CASES[name].names)
    found, theirs = {}, {"cdf": "cdf", "ppf": "icdf"}.get(method)
    if function := getattr(getattr(jax.scipy.stats, family, None), method, None):
        found["jax"] = by_name(function, CASES[name].names)
    if theirs and family in NUMPYRO:
        found["NumPyro"] = lambda x, *p: getattr(NUMPYRO[family](*p), theirs)(x)
    return found


def scipy_peer(name):
    family, _, method = name.partition(".")
    if name in special.__all__:
        return peers.in_scipy(name)
    function = getattr(getattr(scipy.stats, family, None), method, None)
    return function and (by_name(function, CASES[name].names) if family in FAMILIES else function)


def summed(function):
    return lambda *args: function(*args).sum()


def scaled(function, args, wrt):
    """The sum as a function of one factor for each argument that has partials."""

    def total(factors, *args):
        moved = dict(zip(wrt, factors, strict=True))
        return function(*(x * moved[i] if i in moved else x for i, x in enumerate(args))).sum()

    return total, jnp.ones(len(wrt), args[0].dtype)


def bound(function, *args):
    return lambda: function(*args)


def hessian(function, args, case):
    total, ones = scaled(function, args, case.wrt)
    return bound(jax.jit(jax.hessian(total)), ones, *args)


def vmap(function, args, case):
    axes = [0 if x.ndim else None for x in args] if case.elementwise else 0
    args = args if case.elementwise else [jnp.stack([x, x]) for x in args]
    return bound(
        jax.jit(
            jax.vmap(
                jax.value_and_grad(summed(function), case.wrt), axes if axes == 0 else tuple(axes)
            )
        ),
        *args,
    )


def scan(function, args, case):
    total, ones = scaled(function, args, case.wrt)

    def run(factors, *args):
        def step(factors, _):
            value, slopes = jax.value_and_grad(total)(factors, *args)
            return factors + 1e-30 * slopes, value

        return jax.lax.scan(step, factors, length=STEPS if args[0].size < 10**6 else 2)[1]

    return bound(jax.jit(run), ones, *args)


def tape_program(function, args, case):
    """A node for each element, or one node for a million elements or for whole arrays."""
    args = [np.asarray(x, float) for x in args]
    whole = scaled(function, args, case.wrt)[0]
    rows = (
        np.transpose(np.broadcast_arrays(*args)).tolist()
        if case.elementwise and np.broadcast(*args).size < 10**6
        else None
    )

    def program(tape, factors):
        if rows is None:
            return tape.apply(whole, factors, *(x if x.ndim else float(x) for x in args))
        moved, total = dict(zip(case.wrt, factors, strict=True)), tape.constant(0.0)
        for row in rows:
            operands = (tape.multiply(moved[i], x) if i in moved else x for i, x in enumerate(row))
            total = tape.add(total, tape.apply(function, *operands))
        return total

    return program


def eager_tape(function, args, case):
    program = tape_program(function, args, case)

    def run():
        tape = jaxtape.ReverseTape()
        factors = [tape.variable(1.0) for _ in case.wrt]
        tape.reverse(program(tape, factors))
        return np.array([*map(tape.adjoint, factors)])

    return run


def compiled_tape(function, args, case):
    ones = jnp.ones(len(case.wrt), args[0].dtype)
    return bound(
        jax.jit(jax.value_and_grad(jaxtape.compile(tape_program(function, args, case), ones))), ones
    )


def grad(function, args, case):
    return bound(jax.jit(jax.value_and_grad(summed(function), case.wrt)), *args)


INTERFACES = {
    "call": lambda function, args, _: bound(function, *args),
    "jit": lambda function, args, _: bound(jax.jit(function), *args),
    "grad": grad,
    "hessian": hessian,
    "vmap": vmap,
    "scan": scan,
    "eager tape": eager_tape,
    "compiled tape": compiled_tape,
    "numpyro": grad,
}


def is_right(found, wanted, dtype):
    found, wanted = (np.hstack([np.ravel(x) for x in jax.tree.leaves(y)]) for y in (found, wanted))
    tolerance = 1e-6 if dtype == "float64" else 1e-3
    near = np.isclose(found, wanted, tolerance, tolerance * 1e-3 * np.median(np.abs(wanted)))
    return near.mean() >= 0.99


def measure(name, interface, size, dtype, each):
    """Our seconds, the fastest right peer, and its seconds."""
    case, others = CASES[name], jax_peers(name)
    ours, host = case.function, [x.astype(dtype) for x in case.arguments(size, each=each)]
    args = [*map(jnp.asarray, host)]
    if interface == "numpyro":
        family = by_name(getattr(jn, name.split(".")[0]), case.names)
        ours, others = (
            (lambda x, *p: family(*p).log_prob(x)),
            {k: f for k, f in others.items() if k == "NumPyro"},
        )
    calls = {"ours": INTERFACES[interface](ours, args, case)}
    wanted = calls["ours"]()
    known = {}
    if interface == "call" and (function := scipy_peer(name)):
        # Where SciPy is slow, its time for a million is scaled up from a few thousand.
        few = bound(function, *case.arguments(3000, each=each))
        with contextlib.suppress(Exception):
            if (
                size == SIZES[-1]
                and case.elementwise
                and (pace := timeit.timeit(few, number=1) / 3000) > 3e-7
            ):
                known["SciPy"] = pace * size
            elif size < SIZES[-1] or case.elementwise:
                others["SciPy"] = lambda *_, function=function: function(*host)
    for peer, function in others.items():
        with contextlib.suppress(Exception):  # a peer that raises is no peer
            call = INTERFACES[interface](function, args, case)
            if is_right(call(), wanted, dtype):
                calls[peer] = call
    times = fastest(*calls.values(), seconds=0.02, rounds=1, compiled=True)
    if min(times[1:], default=np.inf) < 2 * times[0] < 0.2:  # a close race is run for longer
        times = np.minimum(times, fastest(*calls.values(), seconds=0.1, rounds=4, compiled=True))
    seconds = known | dict(zip(calls, times, strict=True))
    return seconds.pop("ours"), *min(
        seconds.items(), key=lambda item: item[1], default=("none", np.inf)
    )


def cells(name):
    family, _, method = name.partition(".")
    through_numpyro = family in FAMILIES and method == (
        "logpmf" if family in DISCRETE else "logpdf"
    )
    options = (
        [x for x in INTERFACES if x != "numpyro" or through_numpyro],
        SIZES,
        ["float64", "float32"],
    )
    for cell in itertools.product([name], *options, [False, True][: 1 + CASES[name].elementwise]):
        if cell[1] != "eager tape" or cell[3] == "float64":
            yield cell


def label(name, interface, size, dtype, each):
    return f"{name}, {interface}, {size:,}, {dtype}, {'each' if each else 'scalar'}"


def has_peer(name, interface, *_):
    return bool(jax_peers(name)) or (interface == "call" and scipy_peer(name) is not None)


def tally(ratios):
    slower = sum(ratio < 1 for ratio in ratios)
    return f"{scipy.stats.gmean(ratios):.2g}x ({slower} of {len(ratios)} slower)" if ratios else ""


def sweep(report, options):
    rng = random.Random(options.seed)
    queues = [[c for c in cells(name) if re.search(options.match, label(*c))] for name in CASES]
    if options.minutes:
        queues = [[cell for cell in queue if has_peer(*cell)] for queue in queues]
    queues = [rng.sample(queue, len(queue)) for queue in rng.sample(queues, len(queues))]
    deadline, rows = time.monotonic() + 60 * (options.minutes or np.inf), []
    groups = collections.defaultdict(list)
    for cell in filter(None, itertools.chain(*itertools.zip_longest(*queues))):
        if time.monotonic() > deadline:
            break
        with jax.enable_x64(cell[3] == "float64"):
            ours, peer, theirs = measure(*cell)
        rows.append((theirs / ours, label(*cell), 1e6 * ours, peer))
        if theirs < np.inf:
            groups[cell[1:3]].append(theirs / ours)
        print(f"{rows[-1][0]:.2g}x {rows[-1][1]} {1e6 * ours:.3g} {peer}", file=sys.stderr)
    ratios = np.array([row[0] for row in rows if row[0] < np.inf])
    title = f"{len(rows)} cells, {len(ratios)} with a right peer, {(ratios < 1).sum()} slower"
    title += f": geometric mean {scipy.stats.gmean(ratios):.2g}x"
    report.table(title, "interface", *(f"{size:,}" for size in SIZES))
    for interface in INTERFACES:
        report.row(interface, *(tally(groups[interface, size]) for size in SIZES))
    report.table("Each cell", "cell", "us", "peer", "speed")
    for ratio, *row in sorted(rows):
        report.row(*row, f"{ratio:.2g}x", met=ratio >= 1)


def fifty_kernels(report):
    names = [
        f"{family}.{method}" for family in list(FAMILIES)[:20] for method in ("logpdf", "logsf")
    ]
    names += [
        "gammaln",
        "betaln",
        "log_ndtr",
        "gammaincinv",
        "log_iv",
        "log_kv",
        "owens_t",
        "zeta",
        "poisson.logpmf",
        "nbinom.logsf",
    ]
    args = [[*map(jnp.asarray, CASES[name].arguments(100))] for name in names]

    def model(factor, args):
        parts = (
            scaled(CASES[name].function, x, CASES[name].wrt)
            for name, x in zip(names, args, strict=True)
        )
        return sum(total(factor * ones, *x) for (total, ones), x in zip(parts, args, strict=True))

    report.table("Start-up", "step", "seconds")
    with jax.enable_x64(True):
        report.row(
            "first gradient of 50 different kernels",
            first_call(jax.jit(jax.grad(model)), 1.0, args),
        )
    code = (
        "import jax, time; t = time.perf_counter(); import jaxtape; print(time.perf_counter() - t)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
    report.row("import jaxtape, after jax", seconds, met=seconds < 0.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--match",
        default="",
        help="only cells whose label holds this; 'start-up' for that table alone",
    )
    parser.add_argument("--python", nargs="*", default=[])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    numpyro.enable_validation(False)
    report = Report()
    if options.match != "start-up":
        sweep(report, options)
    if options.match in ("", "start-up"):
        fifty_kernels(report)
    shared = [f"--{key}={value}" for key, value in vars(options).items() if key != "python"]
    return report.misses + sum(
        subprocess.call([other, __file__, *shared]) for other in options.python
    )


if __name__ == "__main__":
    sys.exit(min(main(), 1))
