"""Values and derivatives against Arb and mpmath, inside the domain."""

import itertools
import json
from pathlib import Path
from random import Random

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import make_tables
from jaxtape import special
from oracle import assert_scores, derivative, hessians, reference, table, value_and_partials

GAMMA_TAILS = ["gammainc", "gammaincc", "log_gammainc", "log_gammaincc"]
BETA_TAILS = ["betainc", "betaincc", "log_betainc", "log_betaincc"]
TABLED = [name for name in special.__all__ if name != "polygamma"]
REPORTED = json.loads((Path(__file__).parent / "data" / "reported.json").read_text())


def around(*points):
    """Each point and its neighbours in float32."""
    return [np.float32(x) * np.float32(1 + k * 2**-22) for x in points for k in (-1, 0, 1)]


def gamma_crossovers():
    for a in [1e-3, 0.5, 2, 2.5, 3, 7, 20.5, 1e3, *around(1, 1.5, 4, 12, 30)]:
        spread = [a + z * a**0.5 for z in (-3.51, -3.49, 3.49, 3.51) if z * z < a]
        for x in [*around(2, a), 0.49 * a, 0.51 * a, 1.49 * a, 1.51 * a, 2.01 * a, 3.5, *spread]:
            yield a, x


def beta_crossovers():
    shapes = [1e-3, 0.5, 0.999, 1, 1.999, 2, 3, 4, 10, 29.9, 30, 399, 400, 2e4]
    for a, b in itertools.combinations_with_replacement(shapes, 2):
        mean, sd = a / (a + b), (a * b / (a + b) ** 3) ** 0.5
        centre = [mean + z * sd for z in (-3.51, 0, 1e-3, 3.49, 3.51)]
        for x in [0.1999, 0.2001, 1.999 / b, 2.001 / b, 0.8001, *centre]:
            if 0 < x < 1:
                yield a, b, x


def crossovers(name):
    """Whole and half shapes, and both sides of each change of method."""
    if name in GAMMA_TAILS:
        return gamma_crossovers()
    if name in BETA_TAILS:
        return beta_crossovers()
    sizes = [0.5, 2.5, 1e5, *around(1, 2, 3, 4)]
    if name in ("betaln", "log_poch"):
        return itertools.product(sizes, sizes)
    return {
        "gammaln": [(x,) for x in sizes],
        "digamma": [(x,) for x in [*sizes, -0.5, -1.5, -1e-20, -1e-10, -1000.5]],
        "log1pmx": [(x,) for x in around(-0.5, -0.414, 1)],
        "log1mexp": [(x,) for x in around(-np.log(2), -0.88)],
    }.get(name, [])


@pytest.mark.parametrize("name", TABLED)
def test_values_and_partials(name):
    random = Random(f"tests/{name}")
    drawn = [make_tables.FUNCTIONS[name][1](random) for _ in range(200)]
    rows = table(name, [np.float32(point) for point in [*drawn, *crossovers(name)]])
    assert_scores(name, rows, "float32")
    # These cross zero along a curve, where only an absolute error makes sense.
    floor = 1e-15 if name in ("betaln", "log_poch", "logdiffexp") else 1e-300
    assert_allclose(assert_scores(name, rows, "float64"), rows["value"], rtol=1e-10, atol=floor)


GAMMA_POINTS = [
    (1, 1e-12), (1, 0.5), (2, 2), (3, 7), (1e-3, 0.1), (1e-9, 5), (0.5, 2), (4, 4), (29, 29),
    (30, 30), (100, 140), (1e4, 1e4), (1e6, 1.002e6), (45, 1100),
]  # fmt: skip
BETA_POINTS = [
    (3, 1, 0.5), (1, 1, 0.3), (1, 5, 1e-12), (2, 3, 0.4), (0.5, 0.5, 0.1), (1e-3, 2, 0.3),
    (0.5, 300, 0.007), (300, 0.5, 0.999), (4, 4, 0.5), (399, 399, 0.5), (1e3, 3e3, 0.25),
    (50, 2, 0.01),
]  # fmt: skip
SECOND_ORDER = {
    **dict.fromkeys(GAMMA_TAILS, GAMMA_POINTS),
    **dict.fromkeys(BETA_TAILS, BETA_POINTS),
    "gammaln": [(1e-3,), (1,), (2,), (4,), (1e6,)],
    "digamma": [(1e-3,), (1,), (4,), (1e6,), (-2.25,)],
    "betaln": [(1, 1), (4, 4), (1e-3, 1e6), (2.5, 3), (1e5, 2e5)],
    "log_poch": [(1, 1), (4, 0.5), (1e8, 0.5), (0.5, 30), (3, -1), (2.5, 1e-9)],
    "log1mexp": [(-1e-10,), (-0.5,), (-40,), (-600,)],
    "log1pmx": [(1e-10,), (-0.5,), (1,), (1e10,)],
    "logdiffexp": [(1, 0.5), (-1000, -1040), (3, 3 - 1e-6)],
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_second_derivatives(name):
    points = SECOND_ORDER[name]
    for point, found in zip(points, hessians(getattr(special, name), points), strict=True):
        axes = range(len(point))
        wanted = np.array(
            [[derivative(reference(name), point, (i, j)) for j in axes] for i in axes]
        )
        # An entry may be zero by symmetry. The error is then judged beside the first partials.
        first = np.abs([derivative(reference(name), point, (i,)) for i in axes])
        reach = np.maximum(np.abs(point), 1)
        floor = 1e-13 * np.maximum(np.outer(first, 1 / reach), np.outer(1 / reach, first))
        assert np.all(np.abs(found - wanted) <= 1e-10 * np.abs(wanted) + floor), (
            point,
            found,
            wanted,
        )


def log_tail_by_quadrature(log_density, x, step):
    """The log of the mass beyond x, which lies within 100 steps of it."""
    edges = [x + step * k for k in (0, 1, 2, 4, 8, 16, 32, 100)]
    peak = log_density(x)
    return peak + mp.log(
        abs(mp.quad(lambda t: mp.exp(log_density(t) - peak), edges, method="gauss-legendre"))
    )


@pytest.mark.parametrize("z", [-30, -3.6, -1, 0.01, 3.4, 8])
@pytest.mark.parametrize(
    "shapes", [(1e7,), (3.3e11,), (1e15,), (1e7, 2e7), (1.1e13, 7e11), (3e6, 1e20)]
)
def test_huge_shapes_keep_relative_accuracy(shapes, z):
    with mp.workdps(50):
        a, b = mp.mpf(shapes[0]), mp.mpf(shapes[-1])
        if len(shapes) == 1:
            names, mean, sd, constant = GAMMA_TAILS, a, mp.sqrt(a), mp.loggamma(a)
        else:
            names, mean, sd = BETA_TAILS, a / (a + b), mp.sqrt(a * b / (a + b) ** 3)
            constant = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

        def log_density(t):
            decay = -t if len(shapes) == 1 else (b - 1) * mp.log1p(-t)
            return (a - 1) * mp.log(t) + decay - constant

        x = float(mean + z * sd)
        log_tail = log_tail_by_quadrature(log_density, mp.mpf(x), np.sign(z) * sd / max(1, abs(z)))
        logs = [log_tail, mp.log1p(-mp.exp(log_tail))][:: 1 if z < 0 else -1]
        wanted = [float(v) for v in [*map(mp.exp, logs), *logs]]
    assert_allclose([getattr(special, name)(*shapes, x) for name in names], wanted, rtol=1e-11)


@pytest.mark.parametrize("name", [*GAMMA_TAILS, *BETA_TAILS, "betaln", "log_poch"])
def test_extreme_arguments(name):
    if name in GAMMA_TAILS:
        points = itertools.product(
            [1e-200, 1e-25, 0.7, 55.5], [1e-300, 1e-20, 1.5, 700, 1e30, 1e300]
        )
    elif name in BETA_TAILS:
        shapes = [1e-100, 1e-12, 0.7, 55.5]
        points = itertools.product(shapes, shapes, [1e-250, 0.3, 1 - 2**-53])
        points = [*points, (2.5, 1e18, 3e-18), (1e17, 0.5, 1 - 2**-53)]
    else:
        points = itertools.product([1e-250, 1e-25, 0.7, 55.5, 1e20, 1e250], repeat=2)
    points = list(points)
    found = value_and_partials(getattr(special, name), *np.transpose(points)).T
    for point, row in zip(points, found, strict=True):
        indices = [(), *((i,) for i in range(len(point)))]
        wanted = [derivative(reference(name), point, index) for index in indices]
        assert_allclose(row, wanted, rtol=1e-10, atol=1e-300, err_msg=str(point))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_polygamma(dtype):
    points = [1e-3, 0.5, 1, 2.75, 9, 31.5, 150, 1e6, -0.25, -2.5, -7.125, -1000.75]
    n, x = np.array(list(itertools.product([0, 1, 2, 3, 6, 17, 40, 200], points)), dtype).T
    with mp.workdps(120):
        value, slope, bend = np.array(
            [
                [float(mp.psi(int(k) + i, float(t))) for k, t in zip(n, x, strict=True)]
                for i in range(3)
            ]
        )
    info = np.finfo(dtype)
    with jax.enable_x64(dtype == "float64"), np.errstate(all="ignore"):
        found = jax.jvp(lambda x: special.polygamma(n.astype(int), x), [x], [np.ones_like(x)])
        for got, wanted, change in zip(found, (value, slope), (slope, bend), strict=True):
            fits = np.abs(wanted) < info.max
            allowed = 64 * info.eps * (np.abs(wanted) + np.abs(x * change)) + info.tiny
            assert np.all((np.abs(np.asarray(got) - wanted) <= allowed)[fits])
            assert np.array_equal(np.asarray(got)[~fits], np.sign(wanted[~fits]) * np.inf)


@pytest.mark.parametrize("x", [-1e-30, -1e-5, -0.5, -1.001, -2.3, -7.75, -170.5, -1e9 - 0.5])
def test_gammaln_of_negative_arguments(x):
    with mp.workdps(40):
        wanted = [float(mp.loggamma(x).real), float(mp.digamma(x))]
    assert_allclose(value_and_partials(special.gammaln, x), wanted, rtol=1e-13)


@pytest.mark.parametrize("root", [1, 2, 1.4616321449683623])
def test_relative_accuracy_at_the_roots(root):
    x = root + np.array([-1e-6, -1e-15, 1e-15, 1e-9])
    with mp.workdps(60):
        wanted = [[float(f(t)) for t in x] for f in (mp.loggamma, mp.digamma)]
    assert_allclose(value_and_partials(special.gammaln, x), wanted, rtol=1e-14)


def test_betaln_of_negative_arguments():
    points = [
        (-0.5, 2.25),
        (-0.5, 1e10),
        (3.5, -7.25),
        (-1.25, -3.5),
        (-1e9 - 0.5, 0.25),
        (-4.5, 2),
    ]
    found = value_and_partials(special.betaln, *np.transpose(points)).T
    with mp.workdps(60):
        for (a, b), row in zip(points, found, strict=True):
            both = mp.digamma(mp.mpf(a) + b)
            wanted = mp.log(abs(mp.beta(a, b))), mp.digamma(a) - both, mp.digamma(b) - both
            assert_allclose(row, [float(v) for v in wanted], rtol=1e-12)


@pytest.mark.parametrize(
    "case",
    [case for case in REPORTED if case["call"].removeprefix("special.") in special.__all__],
    ids=lambda case: case["id"],
)
def test_reported_cases(case):
    found = value_and_partials(
        getattr(special, case["call"].removeprefix("special.")), *case["args"]
    )
    assert_allclose(found, [case["value"], *case["grad"].values()], rtol=1e-13)
