"""Random programs: the eager tape, plain replay and each way of compiling agree away from x0."""

import random
import warnings

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxtape
from jaxtape.compiler import lowering
from test_compile import eager, packed

UNARY = [
    "negate", "absolute", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid",
]  # fmt: skip
BINARY = ["add", "add", "subtract", "multiply", "multiply", "divide", "pow"]
NUMBERS = [0.0, 1.0, -1.0, 2.0, 0.5, -1.75, 3.0]
ODD = [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 800.0]


def add_node(t, pool, r, branches):
    """Record one random step. The draws do not depend on the values."""
    a, b, c = (pool[-1 - min(int(r.expovariate(0.3)), len(pool) - 1)] for _ in range(3))
    number, unary, binary = (
        r.choice(NUMBERS),
        getattr(t, r.choice(UNARY)),
        getattr(t, r.choice(BINARY)),
    )
    kind = r.choice("uuuubbbbbnnrwwsdcvam" + "gl" * branches)
    if kind == "g":
        return unary(a) if t.value(b) > t.value(c) else binary(a, c)
    if kind == "l":
        for _ in range(4):
            if not abs(t.value(a)) > 0.5:
                break
            a = t.multiply(a, 0.5)
        return a
    if kind == "m":
        mark = t.mark()
        value = t.value(binary(unary(a), b))
        t.rewind(mark)
        return t.add(c, value)
    if kind == "c":
        v = t.value(a)
        return t.customBinary(a, b, np.sin(v) * t.value(b), np.cos(v) * t.value(b), np.sin(v))
    return {
        "u": lambda: unary(a),
        "b": lambda: binary(a, b),
        "n": lambda: binary(a, number),
        "r": lambda: binary(number, a),
        "w": lambda: t.where(t.less(a, number), b, unary(c)),
        "s": lambda: t.sum([a, b, c]),
        "d": lambda: t.dot([a, b], [c, number]),
        "v": lambda: t.multiply(a, scipy.special.expit(t.value(b))),
        "a": lambda: t.apply("cumsum", [a, b, number])[1],
    }[kind]()


def random_program(seed, shape, branches):
    def program(t, p):
        pool, r, results = list(p), random.Random(seed), []
        if shape == "irregular":
            for _ in range(25):
                pool.append(add_node(t, pool, r, branches))
            results = pool[-3:]
        state = p[:2]
        for k in range(0 if shape == "irregular" else 30):
            r = random.Random(seed)
            pool = [*p, t.constant(k % 7 / 4), *(state if shape == "recurrent" else [])]
            for _ in range(6):
                pool.append(add_node(t, pool, r, branches))
            state = [
                t.add(t.multiply(t.tanh(pool[-1]), 0.125), t.multiply(state[1], 0.5)),
                state[0],
            ]
            results.append(pool[-2])
        return t.sum(results + state * (shape == "recurrent"))

    return program


def assert_agrees(found, wanted):
    """Where the tape makes a NaN of inf - inf, another order of sums may not, and the reverse."""
    assert_allclose(found[0], wanted[0], rtol=1e-7, atol=1e-9)
    finite = np.isfinite(wanted[1:])
    scale = np.max(np.abs(wanted[1:][finite]), initial=1)
    assert_allclose(found[1:][finite], wanted[1:][finite], rtol=1e-6, atol=1e-9 * scale)
    assert not np.isfinite(found[1:][~finite]).any()


@pytest.mark.parametrize("shape", ["irregular", "repeated", "recurrent"])
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.booleans())
def test_replay_equals_the_eager_tape(shape, seed, branches):
    check(shape, seed, branches)


def check(shape, seed, branches):
    program, draw = random_program(seed, shape, branches), np.random.default_rng(seed)
    x0 = draw.uniform(0.5, 1.5, 3)
    points = [x0 + 1e-3, *draw.normal(0.5, 1, (6, 3))]
    points += [np.where(draw.random(3) < 0.5, draw.choice(ODD, 3), x0) for _ in range(12)]
    with (
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
        pytest.MonkeyPatch.context() as patch,
    ):
        warnings.simplefilter("ignore", jaxtape.HostFallbackWarning)
        functions = [jaxtape.compile(program, x0)]
        if shape == "irregular":
            functions.append(jaxtape.compile(program, x0, optimize=False))
        patch.setattr(lowering, "_MOST_GROUPS", 1)  # so that the interpreter runs
        functions.append(jaxtape.compile(program, x0))
        for x in points:
            for f in functions:
                assert_agrees(packed(f.value_and_gradient(x)), eager(program, x))
