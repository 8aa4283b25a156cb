"""Every univariate family: against SciPy in the bulk, Arb in the tails, and at its edges."""

import json
import math
import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from flint import arb
from numpy.testing import assert_allclose, assert_array_equal

import jaxtape
import score_stats
from families import CONTINUOUS, DISCRETE, FAMILIES
from jaxtape import stats
from oracle import derivative

INF, NAN = math.inf, math.nan
EPS = np.finfo(float).eps
LOC, SCALE = 0.5, 2.0
BULK = np.array([0.02, 0.25, 0.5, 0.625, 0.97])
CASES = json.loads((Path(__file__).parent / "data" / "reported.json").read_text())

each_family = pytest.mark.parametrize("name", FAMILIES)
each_continuous = pytest.mark.parametrize("name", CONTINUOUS)
each_discrete = pytest.mark.parametrize("name", DISCRETE)


def evaluate(name, method, *args, dtype="float64"):
    """Rows of the value and the partials. Each method compiles once for all these tests."""
    return score_stats.evaluate(name, method, *args, dtype=dtype, level=0)


def placed(name, shapes=None):
    shapes = FAMILIES[name].typical if shapes is None else shapes
    return (*shapes, 2) if name in DISCRETE else (*shapes, LOC, SCALE)


def standard(name, *shapes):
    return (*shapes, 0) if name in DISCRETE else (*shapes, 0, 1)


def peer(name):
    return getattr(scipy.stats, name)(*placed(name))


# The methods that share a kernel with those scored by default are scored when tests are thorough.
SCORED = [
    pytest.param(
        name,
        method,
        dtype,
        marks=[]
        if method in ("logpdf", "logsf")
        or (method, dtype) in (("log_interval", "float64"), ("ppf", "float64"))
        else pytest.mark.thorough,
    )
    for name in FAMILIES
    for method in score_stats.METHODS
    for dtype in ("float64", "float32")
    if score_stats.is_scored(name, method)
]


@pytest.mark.parametrize(("name", "method", "dtype"), SCORED)
def test_values_and_partials_into_the_tails(name, method, dtype):
    for column, found in score_stats.scores(name, method, dtype, 1, 24, level=0).items():
        assert found["passed"] == found["points"] > 0, (column, found)


@each_family
def test_agrees_with_scipy_in_the_bulk(name):
    frozen, args = peer(name), placed(name)
    x = frozen.ppf(BULK)
    x = np.append(
        x,
        args[-1 if name in DISCRETE else -2] if np.isfinite(frozen.support()).sum() == 0 else x[0],
    )
    density = frozen.logpmf if name in DISCRETE else frozen.logpdf
    assert_allclose(evaluate(name, "logpdf", x, *args)[0], density(x), rtol=1e-10, atol=1e-13)
    assert_allclose(evaluate(name, "logsf", x, *args)[0], frozen.logsf(x), rtol=1e-9)
    assert_allclose(evaluate(name, "ppf", BULK, *args)[0], frozen.ppf(BULK), rtol=1e-8)
    mass = frozen.cdf(x[3]) - frozen.cdf(x[:3] - (name in DISCRETE))
    assert_allclose(
        evaluate(name, "log_interval", x[:3], x[3], *args)[0], np.log(mass), rtol=1e-9, atol=1e-15
    )


@pytest.mark.parametrize(
    "name",
    [
        n
        if n in ("gamma", "logistic", "poisson", "geom", "genpareto")
        else pytest.param(n, marks=pytest.mark.thorough)
        for n in FAMILIES
    ],
)
def test_the_other_methods_agree_with_scipy(name):
    frozen, ours = peer(name), getattr(stats, name)(*placed(name))
    x = frozen.ppf(BULK)
    for method in ("pmf" if name in DISCRETE else "pdf", "cdf", "sf", "logcdf", "isf"):
        points = BULK if method == "isf" else x
        found = jax.jit(getattr(ours, method))(points)
        assert_allclose(found, getattr(frozen, method)(points), rtol=1e-8, err_msg=method)


@each_continuous
def test_at_the_location_and_the_median(name):
    """Where formulas in |x - loc| or in min(q, 1 - q) change sides."""
    shapes, family = FAMILIES[name].typical, FAMILIES[name]
    z = evaluate(name, "ppf", 0.5, *standard(name, *shapes))[:, 0]
    height = float(family.density(*map(arb, (z[0], *shapes))))
    assert_allclose(z[1], 1 / height, rtol=1e-12)
    if peer(name).support()[0] < LOC:
        for method in ("logpdf", "logsf"):

            def oracle(x, *rest, method=method):
                return score_stats.reference(name, method)(x - rest[-2], *rest)

            point = (LOC, *placed(name))
            wanted = [derivative(oracle, point, index) for index in [(), *zip(range(len(point)))]]
            assert_allclose(evaluate(name, method, *point)[:, 0], wanted, rtol=1e-12, atol=64 * EPS)


@each_family
def test_beyond_the_support(name):
    args, (low, high) = placed(name), peer(name).support()
    below, above = ([-INF, low - 1, low - 1e6], [INF, high + 1, high + 1e6])
    points = below + above + [3.5] * (name in DISCRETE)
    density = evaluate(name, "logpdf", points, *args)
    assert_array_equal(density[0], -INF)
    assert_array_equal(density[1:], 0)
    tail = evaluate(name, "logsf", below + above, *args)
    assert_array_equal(tail[0], [0] * 3 + [-INF] * 3)
    assert_array_equal(tail[1:], 0)
    ends = evaluate(name, "ppf", [0, 1, -0.1, 1.1, NAN], *args)
    wanted = (
        LOC + SCALE * np.array([-np.pi, np.pi]) if name == "vonmises" else peer(name).ppf([0, 1])
    )
    assert_allclose(ends[0], [*wanted, NAN, NAN, NAN], rtol=1e-15)
    assert not np.isnan(ends[:, :2]).any()


@each_family
def test_infinite_bounds(name):
    args = placed(name)
    x = peer(name).ppf(0.625 if name == "bernoulli" else 0.4)
    found = evaluate(
        name,
        "log_interval",
        [-INF, x + (name in DISCRETE), x + 1, -INF, INF],
        [INF, INF, x, -INF, INF],
        *args,
    )
    assert_array_equal(found[:, 0], 0)
    tail = evaluate(name, "logsf", x, *args)[:, 0]
    assert_allclose(found[:, 1], np.insert(tail, 2, 0), rtol=1e-12, atol=1e-15)
    assert_array_equal(found[0, 2:], [NAN, -INF, -INF])
    assert_array_equal(found[1:, 3:], 0)


@each_family
def test_an_invalid_element_is_nan_and_spares_its_neighbours(name):
    good, x = placed(name), peer(name).ppf(0.4)
    rows = [good]
    for i, parameter in enumerate(getattr(stats, name).__signature__.parameters):
        frozen = [
            getattr(scipy.stats, name)(*good[:i], bad, *good[i + 1 :]) for bad in (-1.5, 0, 2.5)
        ]
        refused = [
            bad for bad, f in zip((-1.5, 0, 2.5), frozen, strict=True) if np.isnan(f.support()[0])
        ]
        # A rate of zero is a limit that we keep, and SciPy's Skellam refuses.
        for bad in [NAN, *(v for v in refused if v or not parameter.startswith(("mu1", "mu2")))]:
            rows.append((*good[:i], bad, *good[i + 1 :]))
    for method, point in (
        ("logpdf", [x]),
        ("logsf", [x]),
        ("ppf", [0.4]),
        ("log_interval", [x, x + 1]),
    ):
        found = evaluate(name, method, *point, *np.transpose(rows))
        assert_array_equal(found[:, 0], evaluate(name, method, *point, *good)[:, 0])
        assert np.isnan(found[0, 1:]).all(), method
        assert np.isnan(evaluate(name, method, NAN, *point[1:], *good)[0]).all(), method


@pytest.mark.parametrize(
    ("name", "method", "args", "wanted"),
    [
        # The value, then the partials in the point, the shapes, loc and scale
        ("gamma", "logpdf", (0, 1, 0, 2), [-math.log(2), -0.5, -INF, 0.5, -0.5]),
        ("gamma", "logpdf", (0, 2, 0, 2), [-INF, INF, -INF, -INF, -1]),
        ("gamma", "logpdf", (0, 0.5, 0, 2), [INF, -INF, -INF, INF, -0.25]),
        ("gamma", "pdf", (0, 2, 0, 2), [0, 0.25, 0, -0.25, 0]),
        ("gamma", "pdf", (0, 3, 0, 2), [0, 0, 0, 0, 0]),
        ("gamma", "logsf", (0, 0.5, 0, 2), [0, -INF, 0, INF, 0]),
        ("gamma", "logsf", (0, 1, 0, 2), [0, -0.5, 0, 0.5, 0]),
        ("gamma", "logsf", (0, 2, 0, 2), [0, 0, 0, 0, 0]),
        ("gamma", "ppf", (0, 1, 0, 2), [0, 2, 0, 1, 0]),
        ("weibull_min", "logsf", (0, 0.5, 0, 2), [0, -INF, 0, INF, 0]),
        ("lognorm", "logpdf", (0, 1, 0, 2), [-INF, 0, 0, 0, 0]),
        ("lognorm", "logsf", (0, 1, 0, 2), [0, 0, 0, 0, 0]),
        ("expon", "logpdf", (0, 0, 2), [-math.log(2), -0.5, 0.5, -0.5]),
        ("beta", "logpdf", (1, 3, 1, 0, 1), [math.log(3), 2, 1 / 3, -INF, -2, -3]),
        ("genpareto", "logpdf", (1, -1, 0, 1), [0, 0, -INF, 0, -1]),
        ("t", "logpdf", (2, INF, 0, 1), [-2 - math.log(2 * math.pi) / 2, -2, 0, 2, 3]),
        # Degenerate rates and chances
        ("poisson", "logpdf", (0, 0, 0), [0, 0, -1, 0]),
        ("poisson", "logpdf", (2, 0, 0), [-INF, 0, INF, 0]),
        ("poisson", "pdf", (1, 0, 0), [0, 0, 1, 0]),
        ("poisson", "pdf", (2, 0, 0), [0, 0, 0, 0]),
        ("poisson", "logsf", (0, 0, 0), [-INF, 0, INF, 0]),
        ("poisson", "logsf", (-1, 0, 0), [0, 0, 0, 0]),
        ("poisson", "ppf", (0.5, 0, 0), [0, 0, 0, 1]),
        ("poisson", "log_interval", (0, 0, 0, 0), [0, 0, 0, -1, 0]),
        ("bernoulli", "logpdf", (0, 0, 0), [0, 0, -1, 0]),
        ("bernoulli", "logpdf", (0, 1, 0), [-INF, 0, -INF, 0]),
        ("binom", "logpdf", (5, 5, 1, 0), [0, 0, 0, 5, 0]),
        ("binom", "logpdf", (0, 0, 0.5, 0), [0, 0, 0, 0, 0]),
        ("binom", "logsf", (4, 5, 1, 0), [0, 0, 0, 5, 0]),
        ("binom", "ppf", (0.5, 5, 1, 0), [5, 0, 0, 0, 1]),
        ("geom", "logpdf", (1, 1, 0), [0, 0, 1, 0]),
        ("nbinom", "logpdf", (0, 2.5, 1, 0), [0, 0, 0, 2.5, 0]),
        ("skellam", "logpdf", (0, 0, 0, 0), [0, 0, -1, -1, 0]),
        ("skellam", "logpdf", (1, 2, 0, 0), [math.log(2) - 2, 0, -0.5, 0, 0]),
        ("skellam", "logsf", (-1, 2, 0, 0), [0, 0, 0, -math.exp(-2), 0]),
    ],
)
def test_edges_take_their_one_sided_limits(name, method, args, wanted):
    assert_allclose(evaluate(name, method, *args)[:, 0], wanted, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", ["genextreme", "genpareto"])
@pytest.mark.parametrize("method", ["logpdf", "logsf"])
def test_smooth_through_a_shape_of_zero(name, method):
    point = (1.5, 0.0, 0.0, 1.0)
    wanted = [derivative(score_stats.reference(name, method), point, i) for i in [(), (0,), (1,)]]
    assert_allclose(evaluate(name, method, *point)[:3, 0], wanted, rtol=1e-14)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c["call"].startswith("stats.")], ids=lambda c: c["id"]
)
def test_reported_case(case):
    _, name, method = case["call"].split(".")
    args = [float(x) for x in case["args"]] + [0] * (name in DISCRETE)
    found = evaluate(name, method.replace("pmf", "pdf"), *args, dtype=case["dtype"])[:, 0]
    wanted = {0: case["value"], **{int(i) + 1: slope for i, slope in case["grad"].items()}}
    rtol = 1e-12 if case["dtype"] == "float64" else 1e-5
    assert_allclose(found[list(wanted)], list(wanted.values()), rtol=rtol)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("poisson", (2**23 + 4096, 2**23, 0)),
        ("binom", (2**22 + 2048, 2**24, 0.25, 0)),
        ("nbinom", (2**20 + 1024, 2**20, 0.5, 0)),
        ("betabinom", (2**19, 2**20, 2.5, 4.0, 0)),
        ("skellam", (4096, 2**22, 2**22, 0)),
        ("gamma", (2**23 + 4096, 2**23, 0, 1)),
        ("beta", (0.25 + 2**-12, 2**21, 3 * 2**21, 0, 1)),
        ("t", (1.5, 2**24, 0, 1)),
        ("f", (1.5, 4, 2**24, 0, 1)),
        ("vonmises", (2**-10, 2**22, 0, 1)),
    ],
)
def test_nothing_cancels_at_large_parameters(name, args, dtype):
    """In plain relative error, with no allowance for the conditioning."""
    found, oracle = (
        evaluate(name, "logpdf", *args, dtype=dtype)[:, 0],
        score_stats.reference(name, "logpdf"),
    )
    indices = [(), *((i,) for i in score_stats.moving(name, "logpdf"))]
    wanted = [derivative(oracle, args, index) for index in indices]
    assert_allclose(
        found[[sum(i) + len(i) for i in indices]], wanted, rtol=64 * np.finfo(dtype).eps
    )


@each_discrete
def test_a_count_is_the_quantile_of_its_own_cdf(name):
    frozen = peer(name)
    counts = np.unique(frozen.ppf(np.linspace(0.001, 0.999, 40)))
    counts = counts[counts < frozen.support()[1]]
    assert_array_equal(evaluate(name, "ppf", frozen.cdf(counts), *placed(name))[0], counts)
    assert_array_equal(
        evaluate(name, "ppf", frozen.cdf(counts) + 1e-9, *placed(name))[0], counts + 1
    )
    (far,) = evaluate(name, "ppf", 1e-200, *placed(name))[0] - 2
    tails, shapes = FAMILIES[name].tails, [*map(arb, FAMILIES[name].typical)]
    assert tails(arb(far), *shapes)[0] >= 1e-200
    assert far + 2 == frozen.support()[0] or tails(arb(far - 1), *shapes)[0] < 1e-200


@each_family
def test_draws_and_their_gradients(name):
    """The mean of a bounded function of the draws has the slopes of its expectation."""
    family, args, frozen = getattr(stats, name), np.array(placed(name), float), peer(name)
    centre, spread = frozen.median(), frozen.ppf(0.75) - frozen.ppf(0.25)

    def draw(args):
        return family.rvs(jax.random.key(1), *args, shape=4000)

    if name in DISCRETE:
        draws = jax.jit(draw)(args)
        assert_array_equal(draws, np.round(draws))
        jitter = np.random.default_rng(0).uniform(size=len(draws)) * frozen.pmf(draws)
        assert scipy.stats.kstest(frozen.cdf(draws) - jitter, "uniform").pvalue > 1e-3
        return

    def mean(args):
        draws = draw(args)
        return jax.numpy.tanh((draws - centre) / spread).mean(), draws

    slopes, draws = jax.jit(jax.grad(mean, has_aux=True))(args)
    assert scipy.stats.kstest(draws, frozen.cdf).pvalue > 1e-3
    grid = frozen.ppf(
        np.linspace(0, 1, 202)[1:-1]
        if name in ("vonmises", "skewnorm", "exponnorm")
        else np.linspace(0, 1, 2002)[1:-1]
    )
    weight = (
        1 / np.cosh(np.clip((grid - centre) / spread, -99, 99)) ** 2 / spread / frozen.pdf(grid)
    )
    for step, slope in zip(1e-5 * np.eye(len(args)), slopes, strict=True):
        up, down = (getattr(scipy.stats, name).cdf(grid, *(args + s)) for s in (step, -step))
        terms = -weight * (up - down) / 2e-5
        assert abs(slope - terms.mean()) < 0.08 * np.sqrt((terms**2).mean()) + 0.002


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_gamma_draws_at_any_shape(dtype):
    shapes = np.array([0.05, 0.5, 1, 1.001, 7, 1e4], dtype)[:, None]
    draw = jax.jit(
        lambda a: jax.jvp(
            lambda a: stats.gamma.rvs(jax.random.key(2), a, shape=(6, 20_000)), [a], [1 + 0 * a]
        )
    )
    draws, slopes = map(np.float64, draw(shapes))
    shapes = np.float64(shapes)
    uniform = np.where(
        draws == 0,
        np.random.default_rng(0).uniform(size=draws.shape)
        * scipy.stats.gamma.cdf(np.finfo(dtype).tiny, shapes),
        scipy.stats.gamma.cdf(draws, shapes),
    )
    assert (scipy.stats.kstest(uniform, "uniform", axis=1).pvalue > 1e-3).all()
    x, step = draws[1:, :50], 1e-6 * np.sqrt(shapes[1:])
    rise = scipy.stats.gamma.cdf(x, shapes[1:] + step) - scipy.stats.gamma.cdf(x, shapes[1:] - step)
    assert_allclose(
        slopes[1:, :50], -rise / (2 * step) / scipy.stats.gamma.pdf(x, shapes[1:]), rtol=1e-4
    )
    assert np.isnan(stats.gamma.rvs(jax.random.key(0), np.array([-1, 0, NAN, INF], dtype))).all()


@pytest.mark.parametrize(
    ("name", "shapes", "low", "high"),
    [
        ("norm", (), 60.0, INF),
        ("gamma", (2.5,), 1.0, 3.0),
        ("gamma", (2.5,), 2000.0, 2001.0),
        ("genpareto", (-0.25,), -INF, 1.0),
    ],
)
def test_truncated_quantiles(name, shapes, low, high):
    q, args = np.array([0.01, 0.5, 0.9]), standard(name, *shapes)
    found = evaluate(name, "truncated_ppf", q, low, high, *args)

    def share(x, low, high, *shapes):
        def above(z):
            return FAMILIES[name].tails(z, *shapes)[1] if 0 < z < 1e9 else int(z < 1)

        return (above(low) - above(x)) / (above(low) - above(high))

    for column, wanted in zip(found.T, q, strict=True):
        point = (column[0], *np.clip([low, high], -1e10, 1e10), *shapes)
        value, height, *slopes = (
            derivative(share, point, i) for i in [(), *zip(range(len(point)))]
        )
        assert_allclose(value, wanted, rtol=1e-9)
        assert_allclose(
            column[1 : len(point) + 1],
            np.array([1, *np.negative(slopes)]) / height,
            rtol=1e-6,
            atol=1e-12,
        )


def test_truncated_counts_far_out():
    q = np.linspace(0.01, 0.99, 30)
    masses = np.exp(scipy.stats.poisson.logpmf(np.arange(900, 999), 200) + 600)
    wanted = 900 + np.searchsorted(np.cumsum(masses) / masses.sum(), q)
    assert_array_equal(evaluate("poisson", "truncated_ppf", q, 900, INF, 200, 0)[0], wanted)


def test_von_mises_goes_round_the_circle():
    x, frozen = np.array([-8.0, -3.5, 3.25, 7.0]), scipy.stats.vonmises(2.5)
    assert_allclose(evaluate("vonmises", "logpdf", x, 2.5, 0, 1)[0], frozen.logpdf(x))
    assert_allclose(evaluate("vonmises", "logsf", x[:2], 2.5, 0, 1)[0], np.log(frozen.sf(x[:2])))
    mass = frozen.cdf(x[2:]) - frozen.cdf(3.0)
    assert_allclose(evaluate("vonmises", "log_interval", 3.0, x[2:], 2.5, 0, 1)[0], np.log(mass))


def test_a_narrow_range_across_the_laplace_peak():
    found = evaluate("laplace", "log_interval", -1e-10, 2e-10, 0, 1)[0]
    assert_allclose(found, np.log(-(np.expm1(-1e-10) + np.expm1(-2e-10)) / 2), rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (name, method)
        if (name, method)
        in [
            ("gamma", "logsf"),
            ("skewnorm", "logsf"),
            ("nbinom", "logpdf"),
            ("t", "logpdf"),
            ("truncnorm", "logpdf"),
            ("norm", "log_interval"),
            ("invgauss", "logsf"),
        ]
        else pytest.param(name, method, marks=pytest.mark.thorough)
        for name in FAMILIES
        for method in ("logpdf", "logsf", "log_interval")
        if score_stats.is_scored(name, method)
    ],
)
def test_second_derivatives(name, method):
    frozen, function = (
        getattr(scipy.stats, name)(*FAMILIES[name].typical),
        score_stats.method_of(name, method),
    )
    x = 0.0 if frozen.support()[0] < 0 and name != "laplace" else float(frozen.ppf(0.4))
    high = min(x + 1, 0.5 * (x + frozen.support()[1]))
    point = (x, *[high] * (method == "log_interval"), *standard(name, *FAMILIES[name].typical))
    wrt, oracle = score_stats.moving(name, method), score_stats.reference(name, method)
    hessian = jax.jit(jax.hessian(function, wrt))(*map(float, point))
    wanted = [[derivative(oracle, point, (i, j)) for i in wrt] for j in wrt]
    assert_allclose(hessian, wanted, rtol=1e-9, atol=1e-12)


def test_input_as_people_pass_it():
    wanted = scipy.stats.nbinom.logpmf([0, 3, 9], 4, 0.5, loc=0)
    for counts in ([0, 3, 9], (0, 3, 9), np.array([0, 3, 9], np.uint8), pd.Series([0, 3, 9])):
        assert_allclose(stats.nbinom.logpmf(counts, p=0.5, n=4), wanted)
    assert_allclose(pickle.loads(pickle.dumps(stats.norm(1, scale=2))).cdf(x=1), 0.5)
    assert pickle.loads(pickle.dumps(stats.norm.cdf)) is stats.norm.cdf
    assert (
        stats.norm.logpdf([]).shape == stats.norm.rvs(jax.random.PRNGKey(0), size=0).shape == (0,)
    )
    assert stats.norm.rvs(jax.random.key(0), [0, 1], np.float32(2), (3, 2)).shape == (3, 2)


def test_errors_name_their_cause():
    key = jax.random.key(0)
    with pytest.raises(TypeError, match=r"gamma.logpdf.*missing a required argument: 'a'"):
        stats.gamma.logpdf(1.0)
    with pytest.raises(TypeError, match="is a key"):
        stats.gamma.rvs(2.0, size=3)
    with pytest.raises(ValueError, match=r"shape \(2,\), which does not broadcast to \(3,\)"):
        stats.gamma.rvs(key, [1, 2], shape=3)
    with pytest.raises(ValueError, match=r"\(x\) has shape \(3,\).*\(a\) has shape \(2,\)"):
        stats.gamma.logsf([1, 2, 3], [1, 2])
    with pytest.raises(TypeError, match=r"no partial for argument 0 \(k\)"):
        jax.grad(stats.poisson.logpmf)(1.0, 2.0)


def test_on_the_tape():
    data = [0.5, 1.5, 2.0, 4.0] * 5

    def program(tape, p):
        total = tape.apply("poisson.logpmf", 3.0, p[0])
        for x in data:
            total = tape.add(total, tape.apply("weibull_min.logsf", x, p[0], 0.0, p[1]))
        return total

    c, scale = 1.5, 2.0
    y = (np.array(data) / scale) ** c
    wanted = [3 / c - 1 - (y * np.log(y)).sum() / c, y.sum() * c / scale]
    tape = jaxtape.ReverseTape()
    inputs = [tape.variable(c), tape.variable(scale)]
    tape.reverse(program(tape, inputs))
    assert_allclose([tape.adjoint(h) for h in inputs], wanted)
    assert_allclose(
        jaxtape.compile(program, [1, 1], strict=True).value_and_gradient([c, scale])[1], wanted
    )


@pytest.mark.parametrize(
    ("name", "method", "point", "position"),
    [
        ("vonmises", "cdf", (1e-9, 25.0, 0, 1), 1),
        ("beta", "logpdf", (1e-20, 1e-7, 3.0, 0, 1), 2),
        ("f", "logpdf", (1e-9, 1e-6, 6.25, 0, 1), 2),
    ],
)
def test_a_partial_that_is_a_small_difference(name, method, point, position):
    wanted = derivative(score_stats.reference(name, method), point, (position,))
    assert_allclose(evaluate(name, method, *point)[1 + position], wanted, rtol=1e-12)


def test_truncnorm_quantiles_beside_zero_and_far_out():
    found = evaluate("truncnorm", "ppf", [1e-300, 0.5], [0, 1e200], INF, 0, 1)
    assert_allclose(found[0], [1e-300 * math.sqrt(math.pi / 2), 1e200], rtol=1e-14)
    assert_allclose(found[2], 1, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_direct_count_quantiles_return_the_count_of_each_tail(dtype):
    p = np.repeat([1e-4, 0.013, 0.2, 0.5], 16).astype(dtype)
    k = np.tile(np.arange(1, 17), 4)
    for method, tail in ("ppf", scipy.stats.geom.cdf), ("isf", scipy.stats.geom.sf):
        chances = tail(k, p.astype(float))
        assert_array_equal(evaluate("geom", method, chances, p, 0, dtype=dtype)[0], k)
    assert_array_equal(evaluate("bernoulli", "ppf", 1 - p, p, 0, dtype=dtype)[0], 0)
    assert_array_equal(evaluate("bernoulli", "ppf", 1 - p / 2, p, 0, dtype=dtype)[0], 1)


def test_a_weibull_slope_outlives_its_underflowed_tail():
    assert_allclose(evaluate("weibull_min", "cdf", 1e-200, 2, 0, 1)[1], 2e-200, rtol=1e-12)
