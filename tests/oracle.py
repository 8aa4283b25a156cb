"""Reference values and derivatives, from Arb and mpmath."""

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
    for bits in (1024, 3000, 8000):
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
    assert len(rows) > 0.6 * len(points)
    return np.array(rows, dtype=[(column, float) for column in names])


def assert_scores(name, rows, dtype):
    """Every value and partial is within the scorer's tolerance, with and without grad."""
    names = rows.dtype.names[: rows.dtype.names.index("value")]
    function = getattr(special, name)
    with jax.enable_x64(dtype == "float64"):
        args = [rows[p].astype(dtype) for p in names]
        outcomes = [
            np.asarray(function(*args)),
            *score.outputs(function, args, tuple(range(len(args)))),
        ]
    for column, outcome in zip(
        ["value", "value", *(f"d_{p}" for p in names)], outcomes, strict=True
    ):
        found = score.compare(rows, column, outcome, dtype)
        assert found["passed"] == found["points"] > 0, (column, found)
    return outcomes[0]


def value_and_partials(function, *args):
    arrays = jnp.broadcast_arrays(*(jnp.asarray(x, float) for x in args))
    return np.array(score.outputs(function, arrays, tuple(range(len(args)))))


def hessians(function, points):
    """The Hessian at each row of `points`."""
    return np.asarray(
        jax.jit(jax.vmap(jax.hessian(lambda p: function(*p))))(jnp.asarray(points, float))
    )
