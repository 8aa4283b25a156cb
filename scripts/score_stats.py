"""Score the methods of jaxtape.stats against Arb, on points drawn into the far tails.

    python score_stats.py [--seed S] [--points N] [--only FAMILY ...] [--methods NAME ...]

The units and tolerances are those of score.py, with three allowances:

- A log density is measured against 1 + |value|, since its zero is an accident of the scale.
- Partials of log_interval, and those of F's tails and quantiles in its degrees of freedom, are
  differences. They are measured against |value / argument| as well as their own size.
- A partial within 1 / eps of the ends of the float range is not scored.
"""

import argparse
import contextlib
import functools
import warnings
from random import Random

import jax
import numpy as np
import scipy.stats
from flint import arb, ctx

import make_tables
import score
from families import DISCRETE, FAMILIES
from jaxtape import stats

METHODS = ["logpdf", "pdf", "logcdf", "cdf", "logsf", "sf", "log_interval", "ppf", "isf"]
BATCH = 64  # every call has this many elements, so that it compiles once


def method_of(name, method):
    return getattr(
        getattr(stats, name), method.replace("pdf", "pmf") if name in DISCRETE else method
    )


def is_scored(name, method):
    """The quantiles of counts, and the ranges of a coin, have exact answers instead."""
    exact = name in DISCRETE and method in ("ppf", "isf")
    return not exact and (name, method) != ("bernoulli", "log_interval")


def moving(name, method):
    """The arguments whose partials are scored. That in loc is minus those in the points."""
    function, leading = method_of(name, method), 1 + (method == "log_interval")
    loc = leading + len(FAMILIES[name].typical)
    fixed = {loc, *function.constants, *(range(leading) if name in DISCRETE else ())}
    return [i for i in range(function.arity) if i not in fixed]


@functools.cache
def with_partials(name, method, level):
    """The value and every partial, or zeros where there is none. `level` is the compiler's."""
    function = method_of(name, method)
    wrt = [i for i in range(function.arity) if i not in function.constants]

    def run(*args):
        value, partials = jax.vmap(jax.value_and_grad(function, wrt))(*args)
        found = dict(zip(wrt, partials, strict=True))
        return jax.numpy.stack(
            [value, *(found.get(i, jax.numpy.zeros_like(value)) for i in range(len(args)))]
        )

    return jax.jit(run, compiler_options={"xla_backend_optimization_level": level})


def evaluate(name, method, *args, dtype="float64", level=3):
    columns = np.array(np.broadcast_arrays(*map(np.atleast_1d, args)), dtype)
    count = columns.shape[1]
    padded = np.pad(columns, [(0, 0), (0, -count % BATCH)], "edge")
    with jax.enable_x64(dtype == "float64"):
        parts = np.split(padded, padded.shape[1] // BATCH, 1)
        found = np.hstack([with_partials(name, method, level)(*part) for part in parts])
    assert found.dtype == dtype
    return found[:, :count]


def reference(name, method, start=None):
    """The method in Arb. A quantile polishes the root `start` by Newton's method."""
    family, discrete = FAMILIES[name], name in DISCRETE

    def evaluate(*args):
        points, shapes = (
            args[: 1 + (method == "log_interval")],
            args[1 + (method == "log_interval") :],
        )
        shapes, scale = (shapes[:-1], 1) if discrete else (shapes[:-2], shapes[-1])
        z, side = points[0] / scale, int(method.endswith("sf"))
        if method.endswith("pdf"):
            density = family.density(z, *shapes) / scale
            return density.log() if method == "logpdf" else density
        if method == "log_interval":
            low, high = (family.tails(x, *shapes) for x in (z - discrete, points[1] / scale))
            if low[0] + high[1] < 0.5:
                return (-low[0] - high[1]).log1p()
            return (high[0] - low[0] if low[0] < 0.5 else low[1] - high[1]).log()
        if method in ("ppf", "isf"):
            z = start
            for _ in range(2):
                z = newton_step(family, side, points[0], z, shapes)
            return z * scale
        tails = family.tails(z, *shapes)
        return make_tables.log_tail(tails, side) if method.startswith("log") else tails[side]

    return evaluate


def newton_step(family, side, p, z, shapes):
    return z - (family.tails(z, *shapes)[side] - p) / family.density(z, *shapes) * (1 - 2 * side)


def single(x):
    with np.errstate(over="ignore"):
        return float(np.float32(x))


def draw_point(name, method, r):
    """Arguments that are exact in float32, and a standard point near the answer."""
    shapes, discrete = [single(x) for x in FAMILIES[name].shapes(r)], name in DISCRETE
    scale = 1.0 if discrete else single(make_tables.log_uniform(r, 0.01, 100))
    peer, p = getattr(scipy.stats, name)(*shapes), single(make_tables.probability(r))
    low, high = (-np.pi, np.pi) if name == "vonmises" else peer.support()
    parameters = [*shapes, 0.0, scale][: len(shapes) + 2 - discrete]
    if method in ("ppf", "isf"):
        return [p, *parameters]
    # SciPy only places the points. Some are then pushed far past where a tail underflows.
    centre, q = peer.ppf(0.5), min(max(p, 1e-9), 1 - 1e-9)
    z = peer.ppf(q) if r.random() < 0.5 else peer.isf(q)
    if p < 1e-7:
        push, end = make_tables.log_uniform(r, 1, 30), low if z < centre else high
        z = centre + (z - centre) * push if np.isinf(end) else end + (z - end) / push**6
    points = [z]
    if method == "log_interval":
        spread = peer.ppf(0.9) - peer.ppf(0.1) + discrete
        points.append(z + spread * make_tables.log_uniform(r, 1e-5, 10))
    points = [single(np.floor(x) if discrete else x * scale) for x in points]
    if discrete:
        inside = low + (method == "log_interval") <= points[0] and points[-1] <= high - (
            "pdf" not in method
        )
    else:
        inside = all(
            low + 1e-5 * abs(max(low, -1e30)) < x / scale < high - 1e-5 * abs(min(high, 1e30))
            for x in points
        )
        inside &= all(1e-30 < abs(x) < 1e30 for x in points) and len(set(points)) == len(points)
    if not inside:
        raise make_tables.Dropped("outside the support")
    return [*points, *parameters]


def make_row(name, method, args, level):
    start = None
    if method in ("ppf", "isf"):
        # Ours is only the start of Newton's method, and a root that it does not reach is dropped.
        found = evaluate(name, method, *args, level=level)[0, 0]
        if not 1e-30 < abs(found) < 1e30:
            assert not np.isnan(found), args
            raise make_tables.Dropped("out of range")
        with ctx.workprec(512):
            start, shapes = arb(found) / args[-1], [*map(arb, args[1:-2])]
            for _ in range(4):
                start = newton_step(
                    FAMILIES[name], method == "isf", arb(args[0]), start, shapes
                ).mid()
            if not abs(FAMILIES[name].tails(start, *shapes)[method == "isf"] / args[0] - 1) < 1e-20:
                raise make_tables.Dropped("within rounding of the end of the support")
    function, wrt = reference(name, method, start), moving(name, method)

    def of_moving(*moved):
        given = dict(zip(wrt, moved, strict=True))
        return function(*(given.get(i, arb(x)) for i, x in enumerate(args)))

    row = make_tables.row_of(of_moving, tuple(args[i] for i in wrt), bounded="log" not in method)
    count, size = len(wrt), abs(row[len(wrt)])
    row[2 * count + 1] += method == "logpdf"
    for k, i in enumerate(wrt):
        if method == "log_interval" or (name == "f" and i in (1, 2) and "pdf" not in method):
            row[2 * count + 2 + k] += max(size, method == "log_interval") / (abs(args[i]) or 1)
    return row


@functools.cache
def table(name, method, seed, points, level):
    """The arguments, and rows as make_tables writes them for those that are `moving`."""
    r, arguments, rows = Random(f"{name} {method} {seed}"), [], []
    for _ in range(8 * points):
        with (
            contextlib.suppress(make_tables.Dropped, RuntimeError),  # SciPy may give up
            warnings.catch_warnings(action="ignore"),
        ):
            args = draw_point(name, method, r)
            rows.append(tuple(make_row(name, method, args, level)))
            arguments.append(args)
        if len(rows) == points:
            break
    inputs = [f"x{i}" for i in moving(name, method)]
    outputs = ["value", *(f"d_{x}" for x in inputs)]
    columns = [*inputs, *outputs, *(f"scale_{y}" for y in outputs)]
    return np.array(arguments), np.array(rows, [(column, float) for column in columns])


def scores(name, method, dtype, seed, points, level=3):
    """A score for the value and for each partial."""
    arguments, rows = table(name, method, seed, points, level)
    assert len(rows) == points
    found = evaluate(name, method, *arguments.T, dtype=dtype, level=level)
    info, scored = np.finfo(dtype), {"value": score.compare(rows, "value", found[0], dtype)}
    for i in moving(name, method):
        size = np.abs(rows[f"d_x{i}"])
        kept = (size == 0) | ((size > info.tiny / info.eps) & (size < info.max * info.eps))
        scored[f"d_x{i}"] = score.compare(rows[kept], f"d_x{i}", found[1 + i][kept], dtype)
    return scored


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--points", type=int, default=64)
    parser.add_argument("--only", nargs="+", default=FAMILIES)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    options = parser.parse_args()
    print("| family | method | dtype | passed | worst value | worst partial |\n|" + "---|" * 6)
    for name in options.only:
        for method in options.methods:
            if not is_scored(name, method):
                continue
            for dtype in ("float64", "float32"):
                value, *partials = found = [
                    *scores(name, method, dtype, options.seed, options.points).values()
                ]
                share = sum(s["passed"] for s in found) / sum(s["points"] for s in found)
                worst = max(s["max"] for s in partials)
                errors = f"{value['max']:.3g} | {worst:.3g}"
                print(f"| {name} | {method} | {dtype} | {share:.1%} | {errors} |", flush=True)


if __name__ == "__main__":
    main()
