"""The NumPyro adapter, and truncation and censoring against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide
from numpyro.infer.util import log_density

import jaxtape.numpyro as jn
from families import DISCRETE, FAMILIES

KEY = jax.random.key(0)
PAIRS = {
    "continuous": (jn.gamma(2.5, scale=2), scipy.stats.gamma(2.5, scale=2)),
    "count": (jn.poisson(4.5), scipy.stats.poisson(4.5)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_is_a_distribution(name):
    shapes = FAMILIES[name].typical
    ours, theirs = (
        getattr(jn, name)(*shapes, loc=[0, 2]),
        getattr(scipy.stats, name)(*shapes, loc=[0, 2]),
    )
    x = theirs.ppf([[0.3], [0.8]])
    assert isinstance(ours, dist.Distribution)
    assert (ours.batch_shape, ours.has_rsample) == ((2,), name not in DISCRETE)
    wanted = theirs.logpmf(x) if name in DISCRETE else theirs.logpdf(x)
    assert_allclose(jax.jit(lambda d: d.log_prob(x))(ours), wanted)
    draws = jax.eval_shape(lambda key: ours.expand((3, 2)).sample(key, (4,)), KEY)
    assert (draws.shape, draws.dtype) == ((4, 3, 2), int if name in DISCRETE else float)
    if name != "vonmises":
        low, high = theirs.support()
        inside = jax.jit(lambda d, x: d.support(x))(ours, np.stack([*x, low - 1, high + 1]))
        assert (inside[:2].all(), inside[2:][np.isfinite([low, high])].any()) == (True, False)


def test_a_support_that_follows_the_shape_has_a_bijection():
    support, u = (
        jn.genextreme(np.array([-0.5, 0, 0.5]), 1.0, 2.0).support,
        jnp.array([0.3, -800, 1.5]),
    )
    transform = dist.biject_to(support)
    assert_allclose(transform(u), [-3 + np.exp(0.3), -800, 5 - np.exp(1.5)])
    assert_allclose(transform.inv(transform(u)), u)
    slopes = jax.grad(lambda u: transform(u).sum())(u)
    assert_allclose(transform.log_abs_det_jacobian(u, transform(u)), np.log(np.abs(slopes)))


@pytest.mark.parametrize("kind", PAIRS)
@pytest.mark.parametrize(
    ("low", "high"), [(2, None), pytest.param(None, 6, marks=pytest.mark.thorough), (2, 6)]
)
def test_truncated(kind, low, high):
    (base, peer), x, count = PAIRS[kind], np.arange(9.0), kind == "count"
    below, top = peer.cdf((low or -9) - count), peer.cdf(high or np.inf)
    inside = (x >= (low or 0)) & (x <= (high or 9))
    density = np.where(inside, peer.pmf(x) if count else peer.pdf(x), 0) / (top - below)
    truncated = jn.Truncated(base, low=low, high=high)
    assert_allclose(np.exp(truncated.log_prob(x)), density)
    cdf = np.clip((peer.cdf(x) - below) / (top - below), 0, 1)
    assert_allclose(truncated.cdf(x), cdf)
    assert_allclose(np.exp(jn.RightCensored(truncated, True).log_prob(x)), 1 - cdf, atol=1e-15)
    draws = np.array(truncated.sample(KEY, (4000,)))
    assert truncated.support(draws).all()
    assert np.abs((draws[:, None] <= x).mean(0) - cdf).max() < 0.03


def test_truncated_t_with_its_location_on_the_bound():
    def log_prob(df, loc):
        return jn.Truncated(jn.t(df, loc), low=1.0).log_prob(2.5)

    def peer(df, loc):
        return scipy.stats.t.logpdf(2.5, df, loc) - scipy.stats.t.logsf(1, df, loc)

    wanted = [
        (peer(*(np.array([4, 1]) + h)) - peer(*(np.array([4, 1]) - h))) / 2e-6
        for h in 1e-6 * np.eye(2)
    ]
    assert_allclose(jax.jit(jax.grad(log_prob, (0, 1)))(4.0, 1.0), wanted, rtol=1e-7)


@pytest.mark.parametrize("kind", PAIRS)
def test_censored(kind):
    (base, peer), count = PAIRS[kind], kind == "count"
    x, flags = np.array([1, 3, 120, 2]), [0, 1, 1, 0]
    exact = peer.logpmf(x) if count else peer.logpdf(x)
    assert_allclose(
        jn.RightCensored(base, censored=flags).log_prob(x), np.where(flags, peer.logsf(x), exact)
    )
    assert_allclose(
        jn.LeftCensored(base, flags).log_prob(x), np.where(flags, peer.logcdf(x), exact), atol=1e-15
    )
    pairs = [[1, 1], [2, 5], [-np.inf, 3], [2, np.inf]]
    wanted = np.exp(exact[0]), peer.cdf(5) - peer.cdf(2 - count), peer.cdf(3), peer.sf(2 - count)
    assert_allclose(jn.IntervalCensored(base).log_prob(pairs), np.log(wanted))
    flagged = jn.IntervalCensored(base, [0, 1, 0, 1], [0, 0, 1, 1])
    assert_allclose(
        np.exp(flagged.log_prob([2, 5])), [wanted[1], peer.cdf(5), peer.sf(2), 1 - wanted[1]]
    )
    assert jax.eval_shape(lambda key: flagged.sample(key, (3,)), KEY).shape == (3, 4, 2)


def test_plates_nuts_svi_and_predictive():
    lives = scipy.stats.weibull_min.rvs(1.5, scale=3, size=400, random_state=0)
    seen, censored = np.minimum(lives, 4), lives > 4
    shape, _, scale = scipy.stats.weibull_min.fit(
        scipy.stats.CensoredData.right_censored(seen, censored), floc=0
    )

    def model(seen=None):
        c = numpyro.sample("c", jn.Truncated(jn.cauchy(1, 5), low=0.1))
        s = numpyro.sample("s", jn.lognorm(3))
        with numpyro.plate("units", len(censored)):
            numpyro.sample("life", jn.RightCensored(jn.weibull_min(c, scale=s), censored), obs=seen)

    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=400, progress_bar=False)
    mcmc.run(KEY, seen)
    guide = autoguide.AutoNormal(model)
    fitted = SVI(model, guide, numpyro.optim.Adam(0.01), Trace_ELBO()).run(
        KEY, 1500, seen, progress_bar=False
    )
    for found in jax.tree.map(np.mean, mcmc.get_samples()), guide.median(fitted.params):
        assert_allclose([found["c"], found["s"]], [shape, scale], rtol=0.04)
    predicted = Predictive(model, mcmc.get_samples())(KEY)["life"]
    assert predicted.shape == (400, 400)
    assert abs((predicted > 4).mean() - censored.mean()) < 0.03


def test_in_a_scan_and_enumerated():
    def model(x):
        def step(last, now):
            return numpyro.sample("x", jn.Truncated(jn.norm(last), low=0.0), obs=now), None

        scan(step, 1.0, x)

    x = np.array([0.5, 2.0, 1.0])
    before = np.r_[1, x[:-1]]
    wanted = scipy.stats.truncnorm.logpdf(x, -before, np.inf, before).sum()
    assert_allclose(log_density(model, (x,), {}, {})[0], wanted)
    assert jn.binom(3, [0.5, 0.1]).enumerate_support(expand=False).tolist() == [[0], [1], [2], [3]]


def test_errors_name_their_cause():
    with pytest.raises(TypeError, match=r"needs a distribution from jaxtape\.numpyro"):
        jn.Truncated(dist.Gamma(2.0), low=1)
    with pytest.raises(ValueError, match=r"base has shape \(2,\), censored has shape \(3,\)"):
        jn.RightCensored(jn.expon([1, 2]), [0, 1, 0])
    with pytest.raises(ValueError, match="low <= high"):
        jn.Truncated(jn.norm(), 2, 1)
    with pytest.raises(ValueError, match="invalid a parameter"):
        jn.gamma(-1.0, validate_args=True)
