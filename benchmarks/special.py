"""Time the gamma and beta functions beside their peers, in float64.

python benchmarks/special.py [NAME ...]

The exit status is 1 if a goal is missed.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from tensorflow_probability.substrates import jax as tfp

from jaxtape import special
from timing import Report, fastest, first_call

SIZE = 100_000
LOOP_ROUNDS = 500


class Case(NamedTuple):
    shapes: int
    quantile: Callable | None
    peer_name: str
    peer: Callable
    goal: float  # over the peer, for the value and all partials


CASES = {
    "gammaln": Case(1, None, "jax", jax.scipy.special.gammaln, 3),
    "gammainc": Case(1, scipy.special.gammaincinv, "jax", jax.scipy.special.gammainc, 10),
    "betainc": Case(2, scipy.special.betaincinv, "TFP", tfp.math.betainc, 10),
}


def draw(case, size, shapes=None, seed=0):
    """Shapes log-uniform on 0.2 to 300 unless given, and x spread over the distribution."""
    random = np.random.default_rng(seed)
    if shapes is None:
        shapes = np.exp(random.uniform(np.log(0.2), np.log(300), (case.shapes, size)))
    points = [case.quantile(*shapes, random.uniform(0.001, 0.999, size))] if case.quantile else []
    return [np.asarray(x, float) for x in (*shapes[: case.shapes], *points)]


def with_partials(function):
    def run(*args):
        value, pullback = jax.vjp(function, *args)
        return value, *pullback(jnp.ones_like(value))

    return run


def in_loop(function):
    """Each round depends on the last, so that none is hoisted."""

    def run(*args):
        def step(_, carried):
            return sum(jax.tree.leaves(function(*(x + 1e-300 * carried for x in args))))

        return jax.lax.fori_loop(0, LOOP_ROUNDS, step, jnp.zeros_like(args[-1]))

    return run


def compiled(function, args):
    return partial(jax.jit(function), *map(jnp.asarray, args))


def compare(report, name, label, args, goals=(1, 1)):
    case, ours = CASES[name], getattr(special, name)
    scale = 1e9 / args[-1].size
    mine, theirs, scipys = fastest(
        compiled(ours, args),
        compiled(case.peer, args),
        partial(getattr(scipy.special, name), *args),
    )
    row = [name, label, "value", mine * scale]
    report.row(*row, "SciPy", scipys * scale, scipys / mine, met=scipys / mine >= goals[0])
    report.row(*row, case.peer_name, theirs * scale, theirs / mine, met=theirs >= mine)
    mine, theirs = fastest(*(compiled(with_partials(f), args) for f in (ours, case.peer)))
    row = [name, label, "and partials", mine * scale, case.peer_name, theirs * scale]
    report.row(*row, theirs / mine, met=theirs / mine >= goals[1])


def large_inputs(report, names):
    columns = "function", "inputs", "computes", "jaxtape", "peer", "peer's", "ratio"
    report.table(f"ns per element, {SIZE:,} elements", *columns)
    for name in names:
        case = CASES[name]
        args = draw(case, SIZE)
        compare(report, name, "per-element shapes", args, goals=(2, case.goal))
        compare(report, name, "12,347 elements", draw(case, 12_347))
        if not case.quantile:
            continue
        for shapes in [(0.5, 0.7), (2.0, 3.0), (7.3, 41.5), (250.0, 900.0)]:
            shapes = shapes[: case.shapes]
            label = f"scalar shapes {', '.join(f'{s:g}' for s in shapes)}"
            compare(report, name, label, draw(case, SIZE, shapes))
        for x, extreme in zip(args, draw(case, 1, [np.array([1e6])] * case.shapes), strict=True):
            x[SIZE // 3] = extreme[0]
        compare(report, name, "one element of shape 1e6", args)


def small_inputs(report, names):
    columns = "function", "elements", "computes", "jaxtape", "peer", "peer's", "ratio"
    report.table("ns per call inside a compiled loop, mean of 8 draws", *columns)
    for name in names:
        case = CASES[name]
        for size in (1, 100):
            for label, wrap in [("value", lambda f: f), ("and partials", with_partials)]:
                loops = [jax.jit(in_loop(wrap(f))) for f in (getattr(special, name), case.peer)]
                draws = [list(map(jnp.asarray, draw(case, size, seed=seed))) for seed in range(8)]
                times = [fastest(*(partial(f, *x) for f in loops), seconds=0.02) for x in draws]
                mine, theirs = np.mean(times, axis=0) * 1e9 / LOOP_ROUNDS
                row = [name, str(size), label, mine, case.peer_name, theirs, theirs / mine]
                report.row(*row, met=theirs >= mine)


def compilation(report, names):
    report.table("Seconds for the first gradient call", "function", "jaxtape", "peer", "peer's")
    for name in names:
        case = CASES[name]
        args = draw(case, SIZE)
        functions = getattr(special, name), case.peer
        mine, theirs = (first_call(jax.jit(with_partials(f)), *args) for f in functions)
        report.row(name, mine, case.peer_name, theirs, met=mine <= 2)


def scaling(report, names):
    columns = "function", "ns per element", "at 100,000", "to fill outputs", "memory over inputs"
    report.table("Value and partials at 10 million elements", *columns)
    for name in names:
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
    report = Report()
    for section in (compilation, large_inputs, small_inputs, scaling):
        section(report, sys.argv[1:] or list(CASES))
    return int(report.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
