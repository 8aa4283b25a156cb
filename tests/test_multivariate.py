"""The multivariate families: densities against SciPy and mpmath, and the moments of draws."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import jaxtape
from jaxtape import stats

KEY = jax.random.key(3)
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.7]])
MEAN, ALPHA, CHANCES = (
    np.array([1.0, -2, 0.5]),
    np.array([0.7, 2.5, 6]),
    np.array([0.25, 0.125, 0.625]),
)
AXIS = np.array([2.0, -1, 2]) / 3

# name -> the parameters, and a direction for each that keeps it valid (None if it is a count)
FAMILIES = {
    "multivariate_normal": ((MEAN, COV), (MEAN[::-1], COV @ COV)),
    "multivariate_t": ((MEAN, COV, 7.5), (MEAN[::-1], COV @ COV, 1.0)),
    "dirichlet": ((ALPHA,), (MEAN,)),
    "multinomial": ((12, CHANCES), (None, np.array([1.0, -3, 2]))),
    "dirichlet_multinomial": ((ALPHA, 12), (MEAN, None)),
    "wishart": ((5.5, COV), (1.0, COV @ COV)),
    "vonmises_fisher": ((AXIS, 4.0), (np.array([1.0, 2, 0]), 1.0)),
}


def log_density(module, name):
    return getattr(getattr(module, name), "logpmf" if "multinomial" in name else "logpdf")


def scipy_density(name, x, *parameters):
    if name == "vonmises_fisher":
        parameters = parameters[0] / np.linalg.norm(parameters[0]), parameters[1]
    return np.array([log_density(scipy.stats, name)(point, *parameters) for point in x])


def follow(name, function):
    """`function(*parameters)` and its slope along the family's direction."""
    parameters, direction = FAMILIES[name]

    def moved(t):
        return function(
            *(p if d is None else p + t * d for p, d in zip(parameters, direction, strict=True))
        )

    return moved


@pytest.mark.parametrize("name", FAMILIES)
def test_density_draws_and_gradients(name):
    def with_slope(function):
        return jax.jit(lambda: jax.jvp(follow(name, function), [0.0], [1.0]))()

    draws, motion = map(
        np.array, with_slope(lambda *p: getattr(stats, name).rvs(KEY, *p, size=20_000))
    )
    x = draws[:5]
    value, slope = with_slope(lambda *p: log_density(stats, name)(x, *p))
    peer = follow(name, lambda *p: scipy_density(name, x, *p))
    assert_allclose(value, peer(0), rtol=1e-12)
    assert_allclose(slope, (peer(1e-6) - peer(-1e-6)) / 2e-6, rtol=1e-6, atol=1e-7)

    def mean(*p):
        if name == "vonmises_fisher":
            return p[0] / np.linalg.norm(p[0]) * (1 / np.tanh(p[1]) - 1 / p[1])
        return (
            p[0]
            if name == "multivariate_t"
            else getattr(scipy.stats, name)(*p).mean()
            if "normal" not in name
            else p[0]
        )

    def close(samples, wanted):
        assert (np.abs(samples.mean(0) - wanted) <= 4 * scipy.stats.sem(samples) + 1e-8).all()

    expected = follow(name, mean)
    close(draws, expected(0))
    if "multinomial" not in name:
        close(motion, (expected(1e-6) - expected(-1e-6)) / 2e-6)
    if name == "dirichlet_multinomial":
        theirs = np.array(
            [
                np.random.default_rng(i).multinomial(12, p)
                for i, p in enumerate(scipy.stats.dirichlet.rvs(ALPHA, 4000, 0))
            ]
        )
    else:
        theirs = getattr(scipy.stats, name)(*FAMILIES[name][0]).rvs(4000, random_state=0)
    weights = np.random.default_rng(1).normal(size=draws[0].size)
    ours, theirs = (y.reshape(len(y), -1) @ weights for y in (draws, theirs))
    assert scipy.stats.ks_2samp(ours.round(9), theirs.round(9)).pvalue > 1e-3


def test_lkj():
    factors, motion = jax.jit(
        lambda: jax.jvp(lambda eta: stats.lkj_cholesky.rvs(KEY, 4, eta, 20_000), [1.5], [1.0])
    )()
    correlations = factors @ factors.mT
    for i, j in (0, 1), (2, 3):  # each is beta(eta - 1 + d / 2) on both sides, stretched
        assert (
            scipy.stats.kstest(correlations[:, i, j], scipy.stats.beta(2.5, 2.5, -1, 2).cdf).pvalue
            > 1e-3
        )
    change = 2 * factors[:, 3, 0] * motion[:, 3, 0]  # of a variance 1 / (2 eta + d - 1)
    assert abs(change.mean() + 2 / 36) < 4 * scipy.stats.sem(change)
    for function in (lambda f: f), jax.jacfwd:
        ours = jax.jit(function(lambda eta: stats.lkj_cholesky.logpdf(factors[:5], eta)))(1.5)
        assert_allclose(
            ours,
            jax.jit(function(lambda eta: dist.LKJCholesky(4, eta).log_prob(factors[:5])))(1.5),
        )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_directions_in_768_dimensions(dtype):
    kappa, axis = np.array([0, 1e-3, 30, 800, 1e6], dtype), np.eye(768, dtype=dtype)[3]
    x = (0.6 * axis + 0.8 * np.roll(axis, 1)).astype(dtype)

    def oracle(k):
        area = mp.log(2) + 384 * mp.log(mp.pi) - mp.loggamma(384)
        return k * float(x[3]) - area - mp.log(mp.hyp0f1(384, k * k / 4))

    value, slope = jax.jit(
        lambda k: jax.jvp(lambda k: stats.vonmises_fisher.logpdf(x, axis, k), [k], [1 + 0 * k])
    )(kappa)
    with mp.workdps(40):
        wanted = np.array(
            [[oracle(mp.mpf(float(k))), mp.diff(oracle, float(k))] for k in kappa], float
        )
    assert_allclose(np.c_[value, slope], wanted, rtol=64 * np.finfo(dtype).eps)
    cosine, motion = jax.jit(
        lambda k: jax.jvp(
            lambda k: stats.vonmises_fisher.rvs(KEY, axis, k, 1000)[:, 3], [k], [1 + 0 * k]
        )
    )(kappa[3])
    with mp.workdps(40):
        assert abs(cosine.mean() - (x[3] - wanted[3, 1])) < 4 * scipy.stats.sem(cosine)
        assert abs(motion.mean() + float(mp.diff(oracle, 800, 2))) < 4 * scipy.stats.sem(motion)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_nothing_cancels_at_large_counts(dtype):
    n, rtol = 2**22, 64 * np.finfo(dtype).eps
    counts, alpha, shares = (
        x.astype(dtype) for x in (n * CHANCES + [512, 0, -512], n * CHANCES, CHANCES)
    )
    k, a = ([mp.mpf(float(v)) for v in x] for x in (counts, alpha))
    with mp.workdps(40):
        ways = mp.loggamma(n + 1) - mp.fsum(mp.loggamma(v + 1) for v in k)
        log_beta = mp.fsum(map(mp.loggamma, a)) - mp.loggamma(n)
        powers = mp.fdot(k, map(mp.log, CHANCES))
        polya = (
            ways
            + mp.fsum(mp.loggamma(u + v) for u, v in zip(k, a, strict=True))
            - mp.loggamma(2 * n)
            - log_beta
        )
        dirichlet = (
            powers - mp.fsum(map(mp.log, CHANCES)) - mp.fsum(map(mp.loggamma, k)) + mp.loggamma(n)
        )
        wanted = np.array([ways + powers, polya, dirichlet], float)

    def ours(counts, alpha, shares):
        return [
            stats.multinomial.logpmf(counts, n, shares),
            stats.dirichlet_multinomial.logpmf(counts, alpha, n),
            stats.dirichlet.logpdf(shares, counts),
        ]

    assert_allclose(jax.jit(ours)(counts, alpha, shares), wanted, rtol=rtol)


def test_layouts_and_shorthands_of_scipy():
    shares = scipy.stats.dirichlet.rvs(ALPHA, 4, 0)
    for x in shares, shares[:3]:
        wanted = scipy.stats.dirichlet.logpdf(x.T, ALPHA)
        for layout in x, x.T:
            assert_allclose(stats.dirichlet.logpdf(layout, ALPHA.tolist()), wanted)
    assert_allclose(
        stats.dirichlet.pdf(shares[0, :2], ALPHA), scipy.stats.dirichlet.pdf(shares[0], ALPHA)
    )
    matrices = scipy.stats.wishart.rvs(5, COV, 3, 0).T
    assert_allclose(
        stats.wishart.logpdf(matrices, df=5, scale=COV),
        scipy.stats.wishart.logpdf(matrices, 5, COV),
    )
    for x, keywords in [
        ([0, 1, 2], {"mean": 2.5, "cov": 0.5}),
        (shares, {"mean": MEAN, "cov": ALPHA}),
        (shares, {"mean": MEAN}),
    ]:
        assert_allclose(
            stats.multivariate_normal.logpdf(x, **keywords),
            scipy.stats.multivariate_normal.logpdf(x, **keywords),
        )


def test_batches_of_matrices():
    covs = np.stack([COV, COV @ COV])
    wanted = [[scipy.stats.multivariate_normal.logpdf(x, MEAN, c) for c in covs] for x in COV]
    assert_allclose(stats.multivariate_normal.logpdf(COV[:, None], MEAN, covs), wanted)
    assert stats.multivariate_normal.rvs(KEY, MEAN, covs, shape=(5, 2)).shape == (5, 2, 3)


@pytest.mark.parametrize(
    ("name", "outside", "invalid"),
    [
        ("multivariate_normal", [0, np.inf, 0], (MEAN, -COV)),
        ("multivariate_t", [0, np.inf, 0], (MEAN, COV, -1.0)),
        ("dirichlet", [0.5, 0.6, 0.1], (-ALPHA,)),
        ("multinomial", [13, -1, 0], (12, 2 * CHANCES)),
        ("dirichlet_multinomial", [1, 2, 3], (-ALPHA, 12)),
        ("wishart", -COV, (1.5, COV)),
        ("vonmises_fisher", [1, 1, 0], (AXIS, -1.0)),
    ],
)
def test_outside_the_support_and_the_domain(name, outside, invalid):
    function = log_density(stats, name)
    found = jax.jit(jax.value_and_grad(follow(name, lambda *p: function(outside, *p))))(0.0)
    assert found == (-np.inf, 0)
    assert np.isnan(jax.jit(lambda: function(outside, *invalid))())
    with pytest.raises(ValueError, match=rf"x of {name} has shape \(4, 5\)"):
        function(np.ones((4, 5)), *FAMILIES[name][0])


def test_on_the_tape():
    tape = jaxtape.ReverseTape()
    alpha = [tape.variable(a) for a in ALPHA]
    tape.reverse(tape.apply("dirichlet.logpdf", CHANCES, alpha))
    wanted = jnp.log(CHANCES) - scipy.special.psi(ALPHA) + scipy.special.psi(ALPHA.sum())
    assert_allclose([tape.adjoint(h) for h in alpha], wanted)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_stacks_of_small_matrices_and_many_points(size):
    """Up to four dimensions, factors and sums are written out. Many points share an inverse."""
    random = np.random.default_rng(size)
    roots, x = random.normal(size=(30, size, size + 2)), random.normal(size=(30, size))
    stack, normal = roots @ roots.transpose(0, 2, 1), scipy.stats.multivariate_normal
    shared = stats.multivariate_normal.logpdf(x, np.zeros(size), stack[0])
    assert_allclose(shared, normal.logpdf(x, cov=stack[0]), rtol=1e-12)

    df, scale = size + 2.5, stack[0]
    slopes = jax.grad(lambda x: stats.wishart.logpdf(x, df, scale).sum())(stack)
    wanted = 0.5 * ((df - size - 1) * np.linalg.inv(stack) - np.linalg.inv(scale))
    assert_allclose(slopes, wanted, rtol=1e-9)

    densities = [normal.logpdf(point, cov=cov) for point, cov in zip(x, stack, strict=True)]
    stack[1] *= -1
    densities[1] = np.nan
    found = stats.multivariate_normal.logpdf(x, np.zeros(size), stack)
    assert_allclose(found, densities, rtol=1e-12)


def test_wishart_hessian_in_x_inside_a_scan():
    def total(t):
        def step(_, x):
            return None, stats.wishart.logpdf(t * x, 7.5, COV)

        return jax.lax.scan(step, None, np.stack([COV, 2 * COV]))[1].sum()

    # Each density is (df - d - 1) d log(t) / 2, plus a term linear in t.
    assert_allclose(jax.grad(jax.grad(total))(2.0), -2 * 3.5 * 3 / 2 / 4, rtol=1e-12)


def test_a_bad_matrix_in_a_stack_gives_a_draw_of_nan():
    draws = stats.multivariate_normal.rvs(KEY, MEAN, np.stack([COV, np.diag([1.0, 1, -1])]))
    assert np.isfinite(draws[0]).all()
    assert np.isnan(draws[1]).all()
