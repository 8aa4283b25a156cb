"""Reference values and derivatives, from Arb and mpmath."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flint import arb, ctx

import make_tables
import score
from jaxtape import special


def reference(name):
    return make_tables.FUNCTIONS[name][0]


def derivative(function, point, index=()):
    """A derivative of an Arb function by central differences. `index` lists argument positions."""
    for bits in (448, 1024, 3000, 8000):
        with ctx.workprec(bits):
            steps = [arb(2) ** -100 * (abs(float(x)) or 1) for x in point]
            total = arb(0)
            for signs in itertools.product((1, -1), repeat=len(index)):
                moved = [arb(float(x)) for x in point]
                for i, sign in zip(index, signs, strict=True):
                    moved[i] += sign * steps[i]
                total += math.prod(signs) * function(*moved)
            total /= math.prod((2 * steps[i] for i in index), start=arb(1))
            if make_tables.tight(total):
                return float(total)
    raise ArithmeticError(f"Arb cannot resolve {point}")


def table(name, points):
    """Rows as make_tables writes them, for the points whose values fit a float."""
    names = make_tables.column_names(name)
    rows = []
    for point in points:
        try:
            rows.append(tuple(make_tables.make_row(name, tuple(map(float, point)))))
        except make_tables.Dropped:
            continue
    assert len(rows) > 0.5 * len(points)
    return np.array(rows, dtype=[(column, float) for column in names])


def in_batches(function, args):
    """Evaluate 256 elements at a time, so that all tests share one compilation."""
    args = np.array(np.broadcast_arrays(*args), jnp.result_type(float))
    flat = args.reshape(len(args), -1)
    padded = np.pad(flat, [(0, 0), (0, -flat.shape[1] % 256)], "edge")
    found = np.concatenate(
        [function(*part) for part in np.split(padded, padded.shape[1] // 256, 1)], -1
    )
    return found[..., : flat.shape[1]].reshape(found.shape[:-1] + args.shape[1:])


@functools.cache
def with_partials(function):
    def run(*args):
        value, pullback = jax.vjp(function, *args)
        return jnp.stack([value, *pullback(jnp.ones_like(value))])

    return jax.jit(run, compiler_options={"xla_backend_optimization_level": 3})


def values(function, *args):
    return in_batches(function, args)


def value_and_partials(function, *args):
    return in_batches(with_partials(function), args)


def assert_scores(name, rows, dtype):
    """Every value and partial is within the scorer's tolerance. Returns the values."""
    names = rows.dtype.names[: rows.dtype.names.index("value")]
    function, args = getattr(special, name), [rows[p] for p in names]
    with jax.enable_x64(dtype == "float64"):
        outcomes = value_and_partials(function, *args)
    for column, outcome in zip(["value", *(f"d_{p}" for p in names)], outcomes, strict=True):
        assert outcome.dtype == dtype
        found = score.compare(rows, column, outcome, dtype)
        assert found["passed"] == found["points"] > 0, (column, found)
    return outcomes[0]


def hessians(function, points):
    """The Hessian at each row of `points`."""
    hessian = jax.jit(jax.vmap(jax.hessian(lambda p: function(*p))))
    return np.asarray(hessian(jnp.asarray(points, float)))
