"""Seeded properties of the whole public API under bad and unusual input."""

import inspect
import math
import operator
import re
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxtape
import jaxtape.numpyro as jn
import make_tables
import score_stats
from cases import CASES
from families import DISCRETE, FAMILIES
from jaxtape import special, stats
from oracle import reference, values

ODD = [
    math.nan,
    math.inf,
    -math.inf,
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-300,
    -1e-30,
    1e-30,
    1e30,
    -1e30,
    1e300,
]


def spoilt(name, count=256):
    """Clean columns, and the same with an odd value in some arguments of every other row."""
    rng = np.random.default_rng(list(name.encode()))
    clean = np.array(np.broadcast_arrays(*CASES[name].arguments(count, each=True)))
    hit = (rng.random(clean.shape) < 0.6) & (np.arange(count) % 2 == 1)
    return clean, np.where(hit, rng.choice(ODD, clean.shape), clean)


def assert_right_where_finite(oracle, rows, found, floor):
    """Within 1e-9 and the effect of rounding the arguments, wherever Arb resolves the value."""
    checked = 0
    for row, value in zip(rows, found, strict=True):
        if np.isfinite([*row, value]).all():
            with ctx.workprec(1400):
                steps = 2.0**-52 * np.diag(row)
                wanted, *moved = (
                    oracle(*map(operator.add, map(arb, row), step)) for step in [0 * row, *steps]
                )
            if all(map(make_tables.tight, [wanted, *moved])):
                checked += 1
                rounding = sum(abs(x - wanted) for x in moved)
                assert abs(wanted - value) < 1e-9 * abs(wanted) + 64 * rounding + floor, row
    assert checked


# Arb's own series for the others take too long at such arguments. test_special_edges.py has those.
QUICK_IN_ARB = r"gammaln|digamma|betaln|log_poch|log1.*|logdiffexp|erfcx|(log_)?ndtr"


@pytest.mark.parametrize("name", special.__all__)
def test_special_functions(name):
    clean, odd = spoilt(name)
    found = values(getattr(special, name), *odd)
    assert_array_equal(found[::2], values(getattr(special, name), *clean)[::2])
    assert np.isnan(found[np.isnan(odd).any(0)]).all()
    if re.fullmatch(QUICK_IN_ARB, name):
        assert_right_where_finite(reference(name), odd.T[1::2], found[1::2], 1e-300)


@pytest.mark.parametrize("name", FAMILIES)
def test_distributions(name):
    family = getattr(stats, name)
    for method in "logpdf", "logsf", "ppf", "log_interval":
        key = f"{name}.{method.replace('pdf', 'pmf') if name in DISCRETE else method}"
        names, found = CASES[key].names, []
        for columns in spoilt(key, 128):
            given = dict(zip(names, columns[len(columns) - len(names) :], strict=True))

            args = [*columns[: len(columns) - len(names)], *family.bind((), given).values()]
            found.append(score_stats.evaluate(name, method, *args, level=0))
        assert_array_equal(found[1][:, ::2], found[0][:, ::2])
        assert np.isnan(found[1][0, np.isnan(columns).any(0)]).all()
        if method == "logpdf":
            rows, oracle = (
                np.transpose(np.broadcast_arrays(*args))[1::2],
                score_stats.reference(name, method),
            )

            def placed(x, *rest, oracle=oracle):
                return oracle(x - rest[-1 if name in DISCRETE else -2], *rest)

            assert_right_where_finite(placed, rows, found[1][0, 1::2], 1e-12)
        elif method != "ppf" and name != "vonmises":
            assert not (found[1][0] > 0).any()


@pytest.mark.parametrize(
    "kernel", [n for n, case in CASES.items() if not case.elementwise and ".log" in n]
)
def test_a_bad_row_spares_the_others(kernel):
    x, *parameters = CASES[kernel].arguments(2 * len(ODD))
    odd = x.copy()
    odd.reshape(len(x), -1)[1::2, 0] = ODD
    run = jax.jit(CASES[kernel].function)
    found = run(odd, *parameters)
    assert_array_equal(found[::2], run(x, *parameters)[::2])
    assert np.isnan(found[1])
    assert not np.isfinite(found[3:6:2]).any()


FORMS = {
    "list": lambda x: x.tolist(),
    "column": lambda x: pd.Series(x) if x.ndim == 1 else x,
    "integers": lambda x: x.astype(int),
    "single": lambda x: x.astype("float32"),
    "half": lambda x: x.astype("float16"),
}


@settings(max_examples=120)
@given(st.sampled_from(sorted(CASES)), st.sampled_from([0, 1, 3]), st.data())
def test_every_form_of_input_has_the_type_of_clean_input(name, size, data):
    case = CASES[name]
    args = case.arguments(size if case.elementwise else 3)
    args = [x.reshape(()) if size == 1 and case.elementwise else x for x in args]
    position = data.draw(st.integers(0, len(args) - 1))
    changed = data.draw(st.sampled_from(sorted(FORMS)).map(FORMS.get))(args[position])
    found = jax.eval_shape(lambda: case.function(*args[:position], changed, *args[position + 1 :]))
    shape = (
        np.broadcast_shapes(*(x.shape for x in args)) if case.elementwise else (3,) * ("." in name)
    )
    narrow = len(args) == 1 and getattr(changed, "dtype", "") in ("float16", "float32")
    assert (found.shape, found.dtype) == (shape, changed.dtype if narrow else np.float64)


@given(
    st.lists(st.integers(0, 50), min_size=1, max_size=3).map(lambda k: (k * 3)[:3]),
    st.sampled_from(sorted(FORMS)),
)
def test_every_form_of_input_has_its_value(counts, form):
    found = stats.poisson.logpmf(FORMS[form](np.array(counts, float)), np.float64(4.5))
    assert_allclose(found, scipy.stats.poisson.logpmf(counts, 4.5), rtol=1e-13)


def test_every_kernel_names_what_it_refuses():
    for name, case in CASES.items():
        first, *rest = case.arguments(3, each=True)
        for bad, cause in (first + 1j, "complex"), (first.astype(str), "real numbers"):
            with pytest.raises(TypeError, match=rf"of {name} .*{cause}"):
                case.function(bad, *rest)
        if rest:
            with pytest.raises(ValueError, match=r"shape|must be"):
                case.function(np.ones((5, 7)), *rest)


def test_tapes_and_compiled_functions_in_threads():
    def work(scale):
        def program(tape, p):
            total = tape.constant(0.0)
            for y in np.linspace(1, 2, 300):
                total = tape.add(total, tape.apply("expon.logsf", y * scale, 0.0, p[0]))
            return total

        tape = jaxtape.ReverseTape()
        rate = tape.variable(2.0)
        tape.reverse(program(tape, [rate]))
        return tape.adjoint(rate), *jaxtape.compile(program, [1.0]).value_and_gradient([2.0])[1]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(1, 9)))
    assert_allclose(found, np.outer(range(1, 9), [450 / 4] * 2))


@pytest.mark.parametrize("module", [jaxtape, special, stats, jaxtape.linalg, jaxtape.registry, jn])
def test_every_public_name_has_a_docstring(module):
    for name in module.__all__:
        thing = getattr(module, name)
        members = [*getattr(thing, "methods", {}).items()]
        if inspect.isclass(thing) and module is jaxtape:
            members += [(key, x) for key, x in vars(thing).items() if key[0] != "_" and callable(x)]
        for label, member in [(name, thing), *members]:
            assert member.__doc__, f"{name}: {label}"
