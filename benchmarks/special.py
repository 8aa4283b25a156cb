"""Time the special functions beside their peers, in float64.

python benchmarks/special.py [SECTION ...] [NAME ...]

A JAX peer counts if its value and partials are within 1e-6 of ours on 99% of the inputs. Where
none is, the fastest wrong one is shown, and sets no goal. The exit status is 1 if a goal is missed.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special as sp

from jaxtape import special
from peers import in_scipy, jax_peers, with_partials
from timing import Report, fastest, first_call

SIZE = 100_000
LOOP_ROUNDS = 200


class Case(NamedTuple):
    scalars: tuple[float, ...]  # the parameters, for the runs in which they are scalars
    arguments: Callable  # from the parameters and a uniform number
    goal: float = 2  # over the fastest JAX peer, for the value and all partials
    sizes: tuple[float, float] = (0.2, 300)  # per-element parameters are log-uniform on this
    compile_goal: float = 3


def spread(low, high, u):
    return low * (high / low) ** u


def then(function):
    """The parameters, then a point that the function makes of them and the uniform number."""
    return lambda *args: (*args[:-1], function(*args))


as_drawn = then(lambda *args: args[-1])
bessel = Case((2.5,), then(lambda v, u: spread(0.1, 300, u)), goal=5)
normal = Case((), then(lambda u: 3 * sp.ndtri(u)))

CASES = {
    "gammaln": Case((), then(partial(spread, 0.2, 300)), 3, compile_goal=2),
    "gammainc": Case((2.5,), then(sp.gammaincinv), 10, compile_goal=2),
    "betainc": Case((2.0, 3.0), then(sp.betaincinv), 10, compile_goal=2),
    "gammaincinv": Case((2.5,), as_drawn, 10),
    "betaincinv": Case((2.0, 3.0), as_drawn, 10),
    "stdtrit": Case((4.5,), as_drawn, 10, (1, 300)),
    "stdtr": Case((4.5,), then(sp.stdtrit), sizes=(1, 300)),
    "ndtr": normal,
    "log_ndtr": normal,
    "erfcx": normal,
    "ndtri": Case((), as_drawn),
    "ndtri_exp": Case((), then(lambda u: 10 * np.log(u))),
    "owens_t": Case((0.8,), lambda a, u: (2 * sp.ndtri(u), a), sizes=(0.1, 10)),
    "ive": bessel,
    "kve": bessel,
    "iv_ratio": bessel,
    "chndtr": Case((3.0, 5.0), lambda df, nc, u: (sp.chndtrix(u, df, nc), df, nc)),
    "lambertw": Case((), then(lambda u: spread(0.01, 1000, u) - 0.37)),
    "zeta": Case((1.5,), lambda s, u: (1 + s, spread(0.2, 300, u)), sizes=(0.1, 20)),
    "hyp1f1": Case((1.5, 2.5), then(lambda a, b, u: 40 * u - 20), sizes=(0.2, 10)),
    "hyp2f1": Case((0.7, 1.5, 2.5), then(lambda a, b, c, u: 1.8 * u - 0.9), sizes=(0.2, 10)),
}


def draw(case, size, parameters=None, seed=0):
    random = np.random.default_rng(seed)
    if parameters is None:
        parameters = spread(*case.sizes, random.random((len(case.scalars), size)))
    return [
        np.array(x, float) for x in case.arguments(*parameters, random.uniform(0.001, 0.999, size))
    ]


def in_loop(function):
    """Each round depends on the last, so that none is hoisted."""

    def run(*args):
        def step(_, carried):
            return sum(jax.tree.leaves(function(*(x + 1e-300 * carried for x in args))))

        return jax.lax.fori_loop(0, LOOP_ROUNDS, step, jnp.zeros_like(args[-1]))

    return run


def compiled(function, args):
    return partial(jax.jit(function), *map(jnp.asarray, args))


def rivals(name, args):
    """The peers that are right on these inputs, or else those that run, and which case it is."""
    wanted, right, wrong = compiled(with_partials(getattr(special, name)), args)(), {}, {}
    scalars = sum(x.ndim for x in args) == 1
    for library, function in jax_peers(name, scalar_parameters=scalars).items():
        try:
            found = compiled(with_partials(function), args)()
        except Exception:  # most often, a partial that it does not have
            continue
        agree = all(
            np.isclose(x, y, 1e-6, 1e-300).mean() >= 0.99
            for x, y in zip(found, wanted, strict=True)
        )
        (right if agree else wrong)[library] = function
    return right or wrong, bool(right)


def compare(report, name, label, args, goals=(1, 1)):
    ours, scale = getattr(special, name), 1e9 / max(x.size for x in args)
    scipy = [partial(in_scipy(name), *args)] if in_scipy(name) else []
    value, *in_numpy = np.array(fastest(compiled(ours, args), *scipy, seconds=0.15)) * scale
    peers, right = rivals(name, args)
    calls = [compiled(with_partials(f), args) for f in (ours, *peers.values())]
    both, *others = np.array(fastest(*calls, seconds=0.15, rounds=2)) * scale
    ratios = min(in_numpy, default=np.nan) / value, min(others, default=np.nan) / both
    peer = list(peers)[np.argmin(others)] + " (wrong)" * (not right) if peers else "none"
    met = not (ratios[0] < goals[0] or (right and ratios[1] < goals[1]))
    report.row(name, label, value, ratios[0], both, peer, ratios[1], met=met)


def large(report, names):
    columns = "value", "SciPy over it", "with partials", "JAX peer", "peer over it"
    report.table(f"ns per element, {SIZE:,} elements", "function", "parameters", *columns)
    for name in names:
        case = CASES[name]
        args = draw(case, SIZE)
        compare(report, name, "per element", args, goals=(2, case.goal))
        if case.scalars:
            compare(report, name, "scalar", draw(case, SIZE, case.scalars))
        if name in ("gammainc", "betainc"):
            compare(report, name, "12,347 elements", draw(case, 12_347))
            for x, extreme in zip(args, draw(case, 1, [1e6] * len(case.scalars)), strict=True):
                x[SIZE // 3] = extreme.item()
            compare(report, name, "one is 1e6", args)


def small(report, names):
    columns = "function", "1 element", "peer over it", "100 elements", "peer over it", "JAX peer"
    report.table("ns for the value and partials inside a compiled loop, mean of 6 draws", *columns)
    for name in names:
        peers, right = rivals(name, draw(CASES[name], 100))
        loops = [
            jax.jit(in_loop(with_partials(f))) for f in (getattr(special, name), *peers.values())
        ]
        cells = []
        for size in (1, 100):
            draws = [
                list(map(jnp.asarray, draw(CASES[name], size, seed=seed))) for seed in range(6)
            ]
            times = [
                fastest(*(partial(f, *x) for f in loops), seconds=0.005, rounds=1) for x in draws
            ]
            mine, *others = np.mean(times, axis=0) * 1e9 / LOOP_ROUNDS
            cells += [mine, min(others, default=np.nan) / mine]
        peer = " or ".join(peers) + " (wrong)" * (not right) if peers else "none"
        report.row(name, *cells, peer, met=not right or min(cells[1::2]) >= 1)


def compilation(report, names):
    report.table("Seconds for the first gradient call", "function", "seconds")
    for name in names:
        seconds = first_call(
            jax.jit(with_partials(getattr(special, name))), *draw(CASES[name], SIZE)
        )
        report.row(name, seconds, met=seconds <= CASES[name].compile_goal)


def scaling(report, names):
    columns = "function", "ns per element", "at 100,000", "to fill outputs", "memory over inputs"
    report.table("Value and partials at 10 million elements", *columns)
    for name in (name for name in names if name in ("gammaln", "gammainc", "betainc")):
        function, args = with_partials(getattr(special, name)), draw(CASES[name], SIZE)
        many = [np.tile(x, 100) for x in args]
        # Outputs this large are fresh pages from the system, which cost any function the same.
        fill = compiled(lambda *xs: [xs[0] + k for k in range(1, 2 + len(xs))], many)
        times = fastest(compiled(function, args), compiled(function, many), fill)
        few, more, floor = np.array(times) * 1e9 / SIZE / [1, 100, 100]
        used = jax.jit(function).lower(*many).compile().memory_analysis()
        memory = (used.temp_size_in_bytes + used.output_size_in_bytes) / used.argument_size_in_bytes
        report.row(name, more, few, floor, memory, met=more < 1.5 * (few + floor) and memory < 5)


def main():
    jax.config.update("jax_enable_x64", True)
    report, sections = Report(), (compilation, large, small, scaling)
    for section in [s for s in sections if s.__name__ in sys.argv] or sections:
        section(report, [name for name in CASES if name in sys.argv] or list(CASES))
    return int(report.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
