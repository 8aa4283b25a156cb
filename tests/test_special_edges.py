"""Limits at the edges of the domain, NaN outside it, and properties that hold everywhere."""

import itertools

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan, pi
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import exp1, iv, ivp, ndtr, psi, zeta

from jaxtape import special
from oracle import hessians, value_and_partials, values

PEAK = (2 * pi) ** -0.5
ODD = [-inf, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, inf, nan]

# name -> rows of (arguments, value and partials). The limits are worked out by hand.
LIMITS = {
    "gammainc": [
        ((0.5, 0), (0, 0, inf)),
        ((1, 0), (0, 0, 1)),
        ((1.001, 0), (0, 0, 0)),
        ((2, inf), (1, 0, 0)),
        ((inf, 2), (0, 0, 0)),
        ((0, 0.5), (1, -exp1(0.5), 0)),
        ((0, 30), (1, -exp1(30), 0)),
        ((0, 0), (nan, nan, nan)),
        ((-1, 2), (nan, nan, nan)),
    ],
    "gammaincc": [((1, 0), (1, 0, -1)), ((2, inf), (0, 0, 0)), ((0, 3), (0, exp1(3), 0))],
    "log_gammainc": [
        ((2, 0), (-inf, -inf, inf)),
        ((1e-3, 0), (-inf, -inf, inf)),
        ((2, inf), (0, 0, 0)),
        ((inf, 2), (-inf, -inf, inf)),
    ],
    "log_gammaincc": [
        ((0.5, 0), (0, 0, -inf)),
        ((1, 0), (0, 0, -1)),
        ((3, 0), (0, 0, 0)),
        ((3, inf), (-inf, inf, -1)),
        ((0, 1), (-inf, inf, -np.exp(-1) / exp1(1))),
        ((inf, 2), (0, 0, 0)),
    ],
    "betainc": [
        ((0.5, 2, 0), (0, 0, 0, inf)),
        ((1, 2.5, 0), (0, 0, 0, 2.5)),
        ((2, 0.5, 0), (0, 0, 0, 0)),
        ((2, 0.5, 1), (1, 0, 0, inf)),
        ((2.5, 1, 1), (1, 0, 0, 2.5)),
        ((0, 1, 0.3), (1, np.log(0.3), 0, 0)),
        ((1, 0, 0.3), (0, 0, -np.log(0.7), 0)),
        ((inf, 2, 0.3), (0, 0, 0, 0)),
        ((2, inf, 0.3), (1, 0, 0, 0)),
        ((2, 2, 1.5), (nan, nan, nan, nan)),
    ],
    "betaincc": [((1, 2.5, 0), (1, 0, 0, -2.5)), ((2.5, 1, 1), (0, 0, 0, -2.5))],
    "log_betainc": [
        ((2, 3, 0), (-inf, -inf, psi(5) - psi(3), inf)),
        ((2.5, 1, 1), (0, 0, 0, 2.5)),
        ((inf, 2, 0.3), (-inf, np.log(0.3), inf, inf)),
        ((2, inf, 0.3), (0, 0, 0, 0)),
    ],
    "log_betaincc": [
        ((2, 3, 1), (-inf, psi(5) - psi(2), -inf, -inf)),
        ((1, 2.5, 0), (0, 0, 0, -2.5)),
    ],
    "gammaincinv": [
        ((0.5, 0), (0, 0, 0)),
        ((1, 0), (0, 0, 1)),
        ((2, 0), (0, 0, inf)),
        ((2, 1), (inf, inf, inf)),
        ((2, 1.5), (nan,) * 3),
        ((1e-9, 0.5), (0, 0, 0)),
    ],
    "gammainccinv": [((1, 1), (0, 0, -1)), ((2, 0), (inf, inf, -inf))],
    "betaincinv": [
        ((1, 4, 0), (0, 0, 0, 0.25)),
        ((2, 3, 1), (1, 0, 0, inf)),
        ((inf, 3, 0.5), (1, 0, 0, 0)),
        ((-1, 3, 0.5), (nan,) * 4),
    ],
    "betainccinv": [((4, 1, 0), (1, 0, 0, -0.25))],
    "stdtr": [
        ((1, 0), (0.5, 0, 1 / pi)),
        ((inf, 0), (0.5, 0, PEAK)),
        ((inf, -3), (ndtr(-3), 0, PEAK * np.exp(-4.5))),
        ((3, inf), (1, 0, 0)),
        ((3, -inf), (0, 0, 0)),
        ((0, 1), (nan,) * 3),
    ],
    "log_stdtr": [
        ((1, 0), (-np.log(2), 0, 2 / pi)),
        ((3, -inf), (-inf, -inf, 0)),
        ((3, inf), (0, 0, 0)),
    ],
    "stdtrit": [
        ((1, 0.5), (0, 0, pi)),
        ((inf, 0.5), (0, 0, 1 / PEAK)),
        ((inf, ndtr(-1)), (-1, 0, np.exp(0.5) / PEAK)),
        ((3, 0), (-inf, inf, inf)),
        ((3, 1), (inf, -inf, inf)),
    ],
    "erfcx": [((inf,), (0, 0)), ((-inf,), (inf, -inf)), ((0,), (1, -2 / pi**0.5))],
    "ndtr": [((inf,), (1, 0)), ((-inf,), (0, 0)), ((nan,), (nan, nan))],
    "log_ndtr": [((inf,), (0, 0)), ((-inf,), (-inf, inf))],
    "ndtri": [((0,), (-inf, inf)), ((1,), (inf, inf)), ((0.5,), (0, 1 / PEAK)), ((2,), (nan, nan))],
    "ndtri_exp": [((0,), (inf, inf)), ((-inf,), (-inf, 0)), ((1,), (nan, nan))],
    "log_ndtr_interval": [
        ((-inf, inf), (0, 0, 0)),
        ((0, inf), (-np.log(2), -2 * PEAK, 0)),
        ((-inf, 0), (-np.log(2), 0, 2 * PEAK)),
        ((1, 1), (-inf, -inf, inf)),
        ((2, 1), (nan,) * 3),
    ],
    "owens_t": [
        ((0, 1), (1 / 8, 0, 1 / (4 * pi))),
        ((0, 0), (0, 0, 1 / (2 * pi))),
        ((1, inf), (ndtr(-1) / 2, -PEAK * np.exp(-0.5) / 2, 0)),
        ((inf, 2), (0, 0, 0)),
    ],
    "bivariate_ndtr": [
        ((0, 0, 0), (0.25, PEAK / 2, PEAK / 2, PEAK**2)),
        ((0, inf, 0.3), (0.5, PEAK, 0, 0)),
        ((inf, inf, 0.3), (1, 0, 0, 0)),
        ((-inf, 1, 0.3), (0, 0, 0, 0)),
        ((0, 1, 1), (0.5, PEAK, 0, 0)),
        ((0, -1, -1), (0, 0, 0, 0)),
        ((0, 1, -1), (ndtr(1) - 0.5, PEAK, PEAK * np.exp(-0.5), 0)),
        ((0, 0, 1.5), (nan,) * 4),
    ],
    "iv": [
        ((0, 0), (1, -inf, 0)),
        ((1, 0), (0, 0, 0.5)),
        ((0.5, 0), (0, 0, inf)),
        ((2, 0), (0, 0, 0)),
        ((1, -2), (-iv(1, 2), nan, ivp(1, 2))),
        ((0.5, -2), (nan,) * 3),
        ((1, inf), (inf, -inf, inf)),
    ],
    "ive": [((0, 0), (1, -inf, -1)), ((2, inf), (0, 0, 0))],
    "log_iv": [((0, 0), (0, -inf, 0)), ((2, 0), (-inf, -inf, inf)), ((2, inf), (inf, 0, 1))],
    "kv": [((1, 0), (inf, inf, -inf)), ((1, inf), (0, 0, 0)), ((1, -1), (nan,) * 3)],
    "log_kv": [((0, 0), (inf, 0, -inf)), ((-1, inf), (-inf, 0, -1))],
    "iv_ratio": [((1, 0), (0, 0, 0.25)), ((1, inf), (1, 0, 0))],
    "chndtr": [
        ((0, 2, 2), (0, np.exp(-1) / 2, 0, 0)),
        ((0, 1, 2), (0, inf, 0, 0)),
        ((inf, 2, 2), (1, 0, 0, 0)),
        ((1, 2, inf), (0, 0, 0, 0)),
        ((-1, 2, 2), (nan,) * 4),
    ],
    "log_chndtrc": [((0, 3, 2), (0, 0, 0, 0))],
    "lambertw": [
        ((0,), (0, 1)),
        ((-1 / np.e,), (-1, inf)),
        ((inf,), (inf, 0)),
        ((-1,), (nan, nan)),
    ],
    "zeta": [
        ((2, 0), (inf, inf, -inf)),
        ((2, inf), (0, 0, 0)),
        ((0.5, 1), (nan,) * 3),
        ((2, -0.5), (4 + pi**2 / 2, nan, -2 * (zeta(3, 0.5) - 8))),
    ],
    "hyp1f1": [
        ((2, 4, 0), (1, 0, 0, 0.5)),
        ((1, -2, 1), (inf, nan, nan, nan)),
        ((1, 2, nan), (nan,) * 4),
    ],
    "hyp2f1": [
        ((2, 3, 4, 0), (1, 0, 0, 0, 1.5)),
        ((1, 1, 3, 1), (2, 2, 2, -1, inf)),
        ((1, 1, 3, 2), (nan,) * 5),
    ],
    "gammaln": [((0,), (inf, -inf)), ((inf,), (inf, inf)), ((-3,), (inf, nan))],
    "digamma": [((0,), (-inf, inf)), ((-0.0,), (inf, inf)), ((inf,), (inf, 0))],
    "betaln": [
        ((1, 1), (0, -1, -1)),
        ((0, 2), (inf, -inf, 0)),
        ((inf, 2), (-inf, 0, -inf)),
        ((nan, 1), (nan, nan, nan)),
    ],
    "log_poch": [
        ((2.5, 0), (0, 0, psi(2.5))),
        ((0, 2), (-inf, inf, psi(2))),
        ((2, -2), (inf, -inf, -inf)),
        ((inf, 2), (inf, 0, inf)),
        ((2, inf), (inf, inf, inf)),
        ((2, -3), (nan, nan, nan)),
    ],
    "log1mexp": [
        ((0,), (-inf, -inf)),
        ((-0.0,), (-inf, -inf)),
        ((-inf,), (0, 0)),
        ((1,), (nan, nan)),
    ],
    "log1pmx": [((0,), (0, 0)), ((-1,), (-inf, inf)), ((inf,), (-inf, -1)), ((-2,), (nan, nan))],
    "logdiffexp": [
        ((1, 1), (-inf, inf, -inf)),
        ((1, -inf), (1, 1, 0)),
        ((-inf, -inf), (-inf, 1, 0)),
        ((inf, 1), (inf, 1, 0)),
        ((1, 2), (nan, nan, nan)),
    ],
}


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-13), ("float32", 2e-5)])
@pytest.mark.parametrize("name", LIMITS)
def test_one_sided_limits(name, dtype, rtol):
    points, wanted = zip(*LIMITS[name], strict=True)
    with jax.enable_x64(dtype == "float64"):
        found = value_and_partials(getattr(special, name), *np.transpose(points)).T
    assert_allclose(found, wanted, rtol=rtol, atol=1e-30 if dtype == "float64" else 1e-12)


def test_second_derivatives_at_zero():
    points = [(1, 0), (2, 0), (3, 0), (1.5, 0)]
    assert_array_equal(hessians(special.gammainc, points)[:, 1, 1], [-1, 1, 0, inf])
    assert_array_equal(hessians(special.log_gammaincc, points)[:, 1, 1], [0, -1, 0, -inf])
    found = hessians(special.betainc, [(1, 3, 0), (2, 3, 0), (3, 1, 1)])
    assert_array_equal(found[:, 2], [[-inf, 1, -6], [0, 0, 12], [1, -inf, 6]])


@pytest.mark.parametrize(
    "name", ["gammainc", "gammaincc", "betainc", "betaincc", "digamma", "gammaln", "betaln"]
)
def test_odd_arguments_match_scipy(name):
    function = getattr(special, name)
    args = np.transpose(list(itertools.product(ODD, repeat=function.arity)))
    wanted = getattr(scipy.special, name)(*args)
    if name == "gammaln":  # log|Gamma| has no limit at -inf, and we follow C's lgamma
        wanted[args[0] == -inf] = inf
    if name == "betaln":  # SciPy's answers at infinity are not limits
        args, wanted = args[:, np.isfinite(args).all(0)], wanted[np.isfinite(args).all(0)]
    found = values(function, *args)
    off = ~np.isclose(found, wanted, rtol=1e-13, atol=1e-15, equal_nan=True)
    assert not off.any(), np.c_[args.T, found, wanted][off]


def test_polygamma_edges():
    n, x = [1, 2, 1, 2, 1, 1.5, -1, 1, 0], [0, 0, -2, inf, nan, 1, 1, -inf, 0]
    assert_array_equal(special.polygamma(n, x), [inf, -inf, inf, 0, nan, nan, nan, nan, -inf])
    with pytest.raises(TypeError, match=r"argument 0 \(n\)"):
        jax.grad(special.polygamma)(1.0, 2.0)


shapes = st.floats(-3, 5).map(lambda power: 10**power)


@given(shapes, st.floats(-2, 1))
def test_gamma_tails_match_scipy_and_sum_to_one(a, spread):
    x = a * 10 ** (spread / max(1, a) ** 0.5)
    assert_allclose(special.gammainc(a, x), scipy.special.gammainc(a, x), rtol=1e-9)
    assert_allclose(
        np.logaddexp(special.log_gammainc(a, x), special.log_gammaincc(a, x)), 0, atol=1e-15
    )


@given(shapes, shapes, st.integers(1, 2**20 - 1).map(lambda k: k / 2**20))
def test_beta_tails_mirror_and_sum_to_one(a, b, x):
    lower = special.log_betainc(a, b, x)
    assert_allclose(lower, special.log_betaincc(b, a, 1 - x), rtol=1e-12)
    assert_allclose(np.logaddexp(lower, special.log_betaincc(a, b, x)), 0, atol=1e-15)
    assert_allclose(np.exp(lower), scipy.special.betainc(a, b, x), rtol=1e-9, atol=1e-200)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["gammainc", "log_gammaincc", "betainc", "log_betaincc"])
def test_no_nan_inside_the_domain(name, dtype):
    info, function = np.finfo(dtype), getattr(special, name)
    sizes = np.geomspace(float(info.tiny) * 4, float(info.max) / 4096, 23)
    last = sizes if "gamma" in name else [*sizes[sizes < 1], 0.3, 0.5, 1 - info.epsneg]
    args = np.array(list(itertools.product(*[[*sizes, 0.5, 3]] * (function.arity - 1), last))).T
    with jax.enable_x64(dtype == "float64"):
        found = value_and_partials(function, *args)
    bad = np.isnan(found).any(0) | (found[0] > (0 if "log" in name else 1))
    assert not bad.any(), np.array2string(
        np.c_[args.T, found.T][bad][:: 1 + bad.sum() // 8], 200, 2
    )


@given(st.floats(-2, 4).map(lambda power: 10**power), st.floats(1e-6, 1 - 1e-6))
def test_quantiles_invert_scipys_distributions(shape, p):
    x = values(special.gammainccinv, shape + 0.1, p)
    assert_allclose(scipy.special.gammaincc(shape + 0.1, x), p, rtol=1e-10)
    assert_allclose(
        scipy.special.stdtr(shape + 0.1, values(special.stdtrit, shape + 0.1, p)), p, rtol=1e-10
    )


@given(st.floats(0, 300), st.floats(-3, 4).map(lambda power: 10**power))
def test_bessel_wronskian(v, x):
    i, k = values(special.log_iv, [v, v + 1], x), values(special.log_kv, [v, v + 1], x)
    assert_allclose(
        np.logaddexp(i[0] + k[1], i[1] + k[0]), -np.log(x), atol=1e-15 * np.abs([*i, *k, 10]).sum()
    )


@pytest.mark.parametrize("name", ["gammaincinv", "gammainccinv", "betaincinv", "stdtrit"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_quantiles_converge_everywhere(name, dtype):
    function, shapes = getattr(special, name), np.geomspace(1e-12, 1e18, 21)
    probabilities = [1e-36, 1e-12, 1e-3, 0.3, 0.5, 0.9, 1 - 1e-7]
    args = np.meshgrid(*[shapes] * (function.arity - 1), probabilities, indexing="ij")
    with jax.enable_x64(dtype == "float64"):
        found = values(function, *args) * (-1 if name == "gammainccinv" else 1)
    bad = ~(found[..., 1:] >= found[..., :-1] - 1e-5 * np.abs(np.nan_to_num(found[..., :-1])))
    assert not bad.any(), np.array([*args, found])[..., 1:][:, bad].T[:8]


def test_limits_refuse_with_nan():
    assert np.isnan(values(special.hyp1f1, [3e6, 30.5], [1.5, -40.5], [-1e6, -30])).all()
    assert np.isnan(value_and_partials(special.hyp2f1, 1, 6, -4.7, -0.97)).all()
