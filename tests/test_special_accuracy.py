"""Values and derivatives against Arb and mpmath, inside the domain."""

import itertools
import json
from pathlib import Path
from random import Random

import jax
import mpmath as mp
import numpy as np
import pytest
from flint import acb
from numpy.testing import assert_allclose

import make_tables
from jaxtape import special
from oracle import assert_scores, derivative, hessians, reference, table, value_and_partials, values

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
        return itertools.islice(beta_crossovers(), BETA_TAILS.index(name), None, 3)
    if name.endswith("cinv"):
        shapes = [0.01, 0.3, 0.999, 1, 2, 30, 400, 1e6]
        return itertools.product(
            *[shapes[:: 2 if "beta" in name else 1]] * (1 + ("beta" in name)),
            [1e-30, 0.3, 0.5, 0.5000001, 1 - 1e-7],
        )
    if "stdtr" in name:
        dfs = [0.5, 1, 2, 3, 4, 6.99, 7, 13.99, 14, 30, 1e7]
        if name == "stdtrit":
            return itertools.product(dfs, [1e-9, 0.2499, 0.2501, 0.4999999, 0.75, 0.99])
        return [
            (df, t)
            for df in dfs
            for t in (-1e-9, 0.69, 0.73, -0.999, -1.001, -0.999 * df**0.5, -1.001 * df**0.5)
        ]
    if name.removeprefix("log_")[:2] in ("iv", "kv"):
        orders = [0, 1e-3, 0.5, 0.999, 1, 1.5, 2, 9.99, 10, 24.99, 25]
        return itertools.product(orders, [1e-6, 0.1, 1.49, 1.51, 6, 9.99, 10.01, 24.99, 25.01])
    if "chndtr" in name:
        edges = [
            (x, df, (r * r - df * df / 4) / x)
            for r in (27.9, 28.1, 49.9, 50.1)
            for df in (1, 2, 30)
            for x in (r / 4, r, 4 * r)
        ]
        return [
            *edges,
            (100.5, 100, 0.1),
            (195, 1e-3, 0.2),
            (56.5, 56, 0.1),
            *itertools.product([0.01, 2, 90], [0.1, 2, 90], [1e-6, 1, 90]),
        ]
    if name == "hyp2f1":
        return itertools.product(
            [0.5, 1, 3], [1, 2.5], [1, 2, 3.5], [-30, -0.64, 0.62, 0.85, 0.9999]
        )
    if name == "hyp1f1":
        return itertools.product(
            [-7, -2.5, 0.5, 1, 3, 30], [0.5, 1, 2.25], [-1001, -150, -3, 0.01, 40]
        )
    if "bivariate" in name:
        return itertools.product(
            [-5, -1.41, 0.01, 1.42], [-1.42, -0.01, 1.41, 5], [-0.9, 0, 0.5, 0.999]
        )
    sizes = [0.5, 2.5, 1e5, *around(1, 2, 3, 4)]
    if name in ("betaln", "log_poch"):
        return itertools.product(sizes, sizes)
    return {
        "gammaln": [(x,) for x in sizes],
        "digamma": [(x,) for x in [*sizes, -0.5, -1.5, -1e-20, -1e-10, -1000.5]],
        "log1pmx": [(x,) for x in around(-0.5, -0.414, 1)],
        "ndtri": [(0.0045,), (0.0047,), (0.5001,), (0.9955,)],
        "ndtri_exp": [
            (-0.6931,),
            (-5.3,),
            (-5.5,),
            (-744,),
            (-746,),
            (-1e29,),
            (-1e31,),
            (-1e-30,),
        ],
        "lambertw": [(-0.3219,), (-0.3218,), (-0.219,), (-0.218,), (-0.0101,), (0.0099,), (2.7,)],
        "owens_t": itertools.product([1e-3, 1, 5.8, 8.7], [0.5, 0.999, 1, 1.001, -40]),
        "log_ndtr_interval": [
            (m - w, m + w) for m in (0, -1.01, 0.99, 20) for w in (0.024, 0.026, 0.499, 0.501)
        ],
        "zeta": itertools.product([1.5, 2, 3, 40], [0.5, 1, 8]),
        "log1mexp": [(x,) for x in around(-np.log(2), -0.88)],
    }.get(name, [])


@pytest.mark.parametrize("name", TABLED)
def test_values_and_partials(name):
    random = Random(f"tests/{name}")
    drawn = [
        make_tables.FUNCTIONS[name][1](random) for _ in range(25 if "bivariate" in name else 80)
    ]
    rows = table(name, [np.float32(point) for point in [*drawn, *crossovers(name)]])
    assert_scores(name, rows, "float32")
    # These cross zero along a curve, where only an absolute error makes sense.
    floor = 1e-15 if name in ("betaln", "log_poch", "logdiffexp", "hyp1f1", "hyp2f1") else 1e-300
    under_grad = assert_scores(name, rows, "float64")
    args = [rows[p] for p in rows.dtype.names[: rows.dtype.names.index("value")]]
    plain = values(getattr(special, name), *args)
    assert_allclose(plain, under_grad, rtol=1e-12, atol=floor)
    assert_allclose(plain, rows["value"], rtol=1e-10, atol=floor)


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
    **dict.fromkeys(["betainc", "log_betaincc"], BETA_POINTS),
    "gammaincinv": [(1, 0.5), (0.1, 0.2), (3, 1e-20), (2.5, 0.999), (500, 0.3)],
    "gammainccinv": [(1, 0.5), (0.1, 1e-9), (40, 0.9)],
    "betaincinv": [(1, 1, 0.5), (2, 3, 0.1), (0.3, 40, 0.9), (500, 600, 1e-5)],
    "stdtrit": [(1, 0.3), (4, 0.51), (30, 1e-8), (1e5, 0.975)],
    **{
        name: [(1, -1e-3), (4, -3), (2.5, 40), (14, 0.5), (20, -9), (1e6, -2)]
        for name in ("stdtr", "log_stdtr")
    },
    **{name: [(-30,), (-1,), (1e-9,), (0,), (3,), (20,)] for name in ("ndtr", "log_ndtr")},
    "erfcx": [(-5,), (0,), (2,), (1e6,)],
    "ndtri": [(1e-100,), (0.3,), (0.5,), (0.999,)],
    "ndtri_exp": [(-1e4,), (-3,), (-0.5,), (-1e-9,)],
    "log_ndtr_interval": [(-1, 1), (0, 0.1), (-1, 0), (20, 21), (-30, -29.99)],
    "owens_t": [(0.1, 0.5), (2, 1), (-3, 7)],
    **{
        name: [(0.5, 0.5, 0.3), (-1, 1, 0), (-6, -5, -0.5), (3, 2, 0.9), (-8, 9, 0.2)]
        for name in ("bivariate_ndtr", "log_bivariate_ndtr")
    },
    **{
        name: [(0, 1), (0, 5), (0.5, 3), (1, 1e-3), (2, 20), (3, 30), (40, 2)]
        for name in ("log_iv", "ive", "log_kv", "kv", "iv_ratio")
    },
    **{
        name: [(1, 2, 0.5), (9, 1, 3), (100, 10, 90), (300, 40, 100)]
        for name in ("chndtr", "log_chndtrc")
    },
    "lambertw": [(-0.36,), (0,), (1,), (1e9,)],
    "zeta": [(2, 1), (1.01, 0.3), (9, 50)],
    "hyp1f1": [
        (1, 2, 0),
        (1.25, 3.5, -70),
        (2, 2, 5),
        (7.5, 1, -12),
        (-3, 2, 9),
        (0.5, 1.5, -5000),
    ],
    "hyp2f1": [(1, 1, 2, 0), (1, 1, 2, 0.99), (2, 3, 1.5, -20), (0.5, 2, 2, -3), (-2, 1.5, 3, 0.4)],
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
    assert_allclose(
        [values(getattr(special, name), *shapes, x) for name in names], wanted, rtol=1e-11
    )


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
    assert_matches_arb(name, list(points))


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


def assert_matches_arb(name, points, *, rtol=1e-10, function=None, oracle=None):
    found = value_and_partials(function or getattr(special, name), *np.transpose(points)).T
    for point, row in zip(points, found, strict=True):
        indices = [(), *((i,) for i in range(len(point)))]
        wanted = [derivative(oracle or reference(name), point, index) for index in indices]
        assert_allclose(row, wanted, rtol=rtol, atol=1e-300, err_msg=str(point))


FAR_PROBABILITIES = [1e-300, 1e-100, 1 - 1e-15]
BESSEL_POINTS = [
    (0, 1e-300),
    (0.25, 1e-200),
    (3, 1e-50),
    (-0.5, 2),
    (-2, 3),
    (-30.25, 40),
    (1e-3, 26),
    (0, 30),
]
BEYOND_THE_TABLES = {
    **{
        name: list(itertools.product([1.5, 70, 1e4], FAR_PROBABILITIES))
        for name in ("gammaincinv", "gammainccinv")
    },
    **{
        name: list(itertools.product([1.5, 500], [30, 2e3], FAR_PROBABILITIES))
        for name in ("betaincinv", "betainccinv")
    },
    "stdtrit": list(itertools.product([2.5, 20, 1e4], [*FAR_PROBABILITIES, 0.5 + 2**-53])),
    "ndtri": [(p,) for p in [*FAR_PROBABILITIES, 0.5 - 2**-54]],
    "log_stdtr": [(0.01, -1e300), (3, -1e200), (5, 1e-200), (1e4, -1e3), (1e12, -3), (50, 1e-200)],
    "log_ndtr_interval": [(-1e-200, 1e-200), (1e6, 1e6 + 1e-9), (-9, 10), (-1e100, -1e50)],
    **dict.fromkeys(["log_iv", "ive", "log_kv", "kve"], BESSEL_POINTS),
    "iv_ratio": [(-0.5, 3), (383, 25), (0, 1e12), (1e4, 1e-100)],
    "log_chndtr": [(1e-200, 3, 2), (1e-3, 500, 1e4), (2e4, 5, 2.1e4), (1, 1e-9, 1e-9)],
    "log_chndtrc": [(900, 3, 1e-9), (1500, 2, 2), (2.1e4, 5, 2e4), (1, 1e-9, 1e-9)],
    "hyp1f1": [
        (0.5, 1.5, -60),
        (0.5, 1.5, -1e9),
        (3.5, 1.25, -2000),
        (-20.5, 3, 300),
        (2, -3.5, 1.5),
        (-30, 2.5, 150),
        (3, 900, 1500),
        (31, 1, -150),
    ],
    "hyp2f1": [
        (0.5, 1.5, 2, 1 - 1e-15),
        (1, 1, 2, -1e100),
        (-3.5, 2.25, 1.5, 0.99),
        (-6.5, -2.25, 0.5, -40),
        (1, 2, -2.5, 0.3),
        (20, 3, 1, -50),
        (100, 90, 200, 0.97),
    ],
    "zeta": [(1 + 1e-12, 3), (2.5, 1e-100), (3, 1e100), (500, 1.5)],
    "lambertw": [(-0.36787944117144,), (1e-300,), (1e300,)],
}


@pytest.mark.parametrize("name", BEYOND_THE_TABLES)
def test_beyond_the_tables(name):
    assert_matches_arb(name, BEYOND_THE_TABLES[name])


def test_lower_branch_of_lambertw():
    points = [(x,) for x in (-0.36787944, -0.33, -0.32, -0.22, -0.21, -1e-3, -1e-300)]
    assert_matches_arb(
        "lambertw",
        points,
        rtol=1e-14,
        function=lambda x: special.lambertw(x, k=-1),
        oracle=lambda x: acb(x).lambertw(-1).real,
    )


@pytest.mark.parametrize(
    "point",
    [
        (-40, -35, 0.3),
        (-1e4, -2e4, -0.5),
        (-300, 250, -0.99),
        (-300, 400, 0.1),
        (-2, -2, -1 + 1e-9),
    ],
)
def test_bivariate_far_tails(point):
    with mp.workdps(50):
        h, k, rho = map(mp.mpf, point)
        s = mp.sqrt(1 - rho * rho)

        def log_density(t, bound=k):
            return mp.log(mp.npdf(t) * mp.ncdf((bound - rho * t) / s))

        total = log_tail_by_quadrature(log_density, h, -1 / mp.diff(log_density, h))
        in_rho = mp.log(mp.npdf(h) * mp.npdf((k - rho * h) / s) / s)
        partials = [mp.exp(log - total) for log in (log_density(h), log_density(k, h), in_rho)]
    found = value_and_partials(special.log_bivariate_ndtr, *point)
    assert_allclose(found, [float(v) for v in (total, *partials)], rtol=1e-10, atol=1e-300)
