"""The sampler, on targets whose answers are known."""

import collections
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxtape
import jaxtape.numpyro as jn
import posteriors
from jaxtape import SamplingWarning, sample
from jaxtape.sampling import chains as host
from jaxtape.sampling import devices, nuts
from jaxtape.sampling.metric import Metric
from jaxtape.sampling.summary import Summary

with warnings.catch_warnings(action="ignore"):
    import arviz

quietly = pytest.mark.filterwarnings("ignore::jaxtape.SamplingWarning")
pytestmark = pytest.mark.xdist_group("sampling")


def gaussian(x, mean, whitening):
    return -0.5 * jnp.sum((whitening @ (x - mean)) ** 2)


def sample_pair(mean=(0.0, 0.0), scales=(1.0, 1.0), **options):
    return sample(gaussian, [0, 0], args=(np.array(mean), np.diag(1 / np.array(scales))), **options)


def assert_moments(fit, mean, sd):
    found = pd.DataFrame(fit.summary())
    assert (np.abs(found["mean"] - mean) < 4.5 * found["mcse_mean"]).all()
    assert (np.abs(found["sd"] - sd) < 4.5 * found["mcse_sd"]).all()
    assert found["ess_bulk"].min() > 1000


@pytest.mark.parametrize(
    ("size", "correlated", "metric"),
    [(12, 12, "dense"), (100, 0, "diagonal"), (100, 3, "low-rank"), (70, 70, "dense")],
)
def test_correlated_and_badly_scaled_gaussians(size, correlated, metric):
    rng = np.random.default_rng(0)
    axes, stretch = scipy.stats.ortho_group.rvs(size, random_state=rng), np.ones(size)
    stretch[:correlated] = np.geomspace(0.03, 30, correlated)
    root = np.geomspace(1e-4, 1e4, size)[:, None] * ((axes * stretch) @ axes.T)
    sd = np.linalg.norm(root, axis=1)
    fit = sample(gaussian, np.zeros(size), args=(5 * sd, np.linalg.inv(root)))
    assert_moments(fit, 5 * sd, sd)
    assert fit.metric == metric
    assert fit.stats["n_steps"].mean() < 32


def test_a_non_centred_funnel():
    def funnel(p):
        return -0.5 * (p["v"] / 3) ** 2 - 0.5 * jnp.sum(p["z"] ** 2)

    def centred(p):
        return {"v": p["v"], "x": p["z"] * jnp.exp(p["v"] / 2)}

    draws = sample(funnel, {"v": 0, "z": np.zeros(9)}, transform=centred).draws
    assert (draws["v"].shape, draws["x"].shape) == ((4, 1000), (4, 1000, 9))
    assert scipy.stats.kstest(draws["v"][:, ::5].ravel(), scipy.stats.norm(0, 3).cdf).pvalue > 1e-3
    size = np.log(np.abs(draws["x"]))
    assert_allclose(
        [size.mean(), size.var()],
        [-(np.euler_gamma + np.log(2)) / 2, 9 / 4 + np.pi**2 / 8],
        rtol=0.15,
    )


def test_bounded_parameters():
    Parameters = collections.namedtuple("Parameters", "rate share mixed")

    def density(p):
        return 1.5 * jnp.log(p.rate) - p.rate + 2 * jnp.log(p.share) - 0.5 * jnp.sum(p.mixed**2)

    initial = Parameters(0, 0.5, [0.0, 0, 1.5])
    fit = sample(
        density,
        initial,
        lower=(0, 0, [None, -np.inf, 1]),
        upper=Parameters(None, 1, [np.inf, 0, 2]),
    )
    laws = (
        scipy.stats.gamma(2.5),
        scipy.stats.beta(3, 1),
        *(scipy.stats.truncnorm(*x) for x in [(-40, 40), (-40, 0), (1, 2)]),
    )
    assert_moments(fit, [law.mean() for law in laws], [law.std() for law in laws])
    assert list(fit.summary()["mean"]) == ["rate", "share", "mixed[0]", "mixed[1]", "mixed[2]"]


@quietly
def test_simulation_based_calibration():
    """The rank of the true value among the draws is uniform, for data drawn from the prior."""

    def density(p, y):
        return (
            -0.5 * jnp.sum(p**2) - len(y) * p[1] - 0.5 * jnp.sum(((y - p[0]) / jnp.exp(p[1])) ** 2)
        )

    rng, ranks = np.random.default_rng(0), []
    for seed in range(300):
        truth = rng.normal(size=2)
        y = rng.normal(truth[0], np.exp(truth[1]), 6)
        draws = sample(density, [0, 0], 1, 150, 90, seed, args=(y,)).draws[0, ::10]
        ranks.append((draws < truth).sum(0))
    for column in np.transpose(ranks):
        assert scipy.stats.chisquare(np.bincount(column, minlength=10)).pvalue > 1e-3


def test_transitions_keep_the_target_and_stop_where_stans_rule_does():
    scales, step_size, count = np.array([1, 0.3, 2.5]), 0.35, 20_000
    rng = np.random.default_rng(0)
    starts, momenta = rng.normal(size=(2, count, 3)) * [[scales], [np.ones(3)]]
    seeds = rng.integers(0, 2**32, (count, 2), np.uint32)

    def density(x):
        return -0.5 * jnp.sum((x / scales) ** 2)

    def ours(x, momentum, seed):
        evaluate, metric = jax.value_and_grad(density), Metric.diagonal(np.ones(3)).packed(float)
        options = {
            "step_size": jnp.array(step_size),
            "max_depth": 8,
            "subtrees": jnp.zeros((9, 3, 3)),
        }
        return nuts.transition(
            evaluate, metric, nuts.Point(x, *evaluate(x)), momentum, seed, **options
        )[0]

    found = jax.jit(jax.vmap(ours))(starts, momenta, seeds)
    assert (
        scipy.stats.kstest(np.array(found.point.position) / scales, "norm", axis=0).pvalue > 1e-3
    ).all()

    def extend(x, p, steps, h):
        states = []
        for _ in range(steps):
            p = p - h / 2 * x / scales**2
            x = x + h * p
            p = p - h / 2 * x / scales**2
            states.append((x, p))
        return states

    def turns(states):
        p, half = np.array([p for _, p in states]), len(states) // 2
        parts = p, p[: half + 1], p[half - 1 :]
        return half > 0 and (
            turns(states[:half])
            or turns(states[half:])
            or any(min(q[[0, -1]] @ q.sum(0)) <= 0 for q in parts)
        )

    def depth_by_recursion(x, p):
        states, depth = [(x, p)], 0
        while not turns(states):
            if rng.random() < 0.5:
                states = states + extend(*states[-1], 2**depth, step_size)
            else:
                states = extend(*states[0], 2**depth, -step_size)[::-1] + states
            depth += 1
        return depth

    depths = [depth_by_recursion(*x) for x in zip(starts[:1500], momenta, strict=False)]
    table = [np.bincount(np.clip(x, 2, 5), minlength=6)[2:] for x in (depths, found.depth)]
    assert scipy.stats.chi2_contingency(table).pvalue > 1e-3

    kernel = blackjax.nuts(density, step_size, np.ones(3))
    info = jax.jit(jax.vmap(lambda key, x: kernel.step(key, kernel.init(x))[1]))(
        jax.random.split(jax.random.key(0), count), starts
    )
    assert_allclose(found.acceptance.mean(), info.acceptance_rate.mean(), rtol=0.005)


@quietly
@pytest.mark.skipif(not posteriors.FOLDER.exists(), reason="needs ../shared/posteriors")
@pytest.mark.parametrize(
    "name",
    [
        name
        if name in ("arma", "eight_schools")
        else pytest.param(name, marks=pytest.mark.thorough)
        for name in posteriors.PUBLISHED
    ],
)
def test_reference_posteriors(name):
    posterior = posteriors.load(name)
    for seed in range(100, 110):
        fit = sample(posterior.log_density, np.zeros(posterior.size), seed=seed)
        assert max(posteriors.errors(posterior, fit.draws)) < 4.5


def test_a_seed_fixes_the_draws_and_a_fit_goes_on():
    whole, first = sample_pair(draws=1500, seed=3), sample_pair(seed=3)
    for _ in range(2):
        assert_array_equal(first.extend(500).draws, whole.draws)
    assert (
        first.extend(500).gradient_evaluations
        == whole.gradient_evaluations
        > whole.stats["n_steps"].sum()
    )
    assert not np.isin(sample_pair(seed=jax.random.key(3)).draws, whole.draws).any()
    assert_array_equal(pickle.loads(pickle.dumps(first)).draws, first.draws)
    with ThreadPoolExecutor(2) as pool:
        for fit in pool.map(lambda _: sample_pair(seed=3), range(2)):
            assert_array_equal(fit.draws, first.draws)


def test_new_data_does_not_compile_and_float32_data_is_widened():
    traces = []

    def density(x, data, sign):
        traces.append(x.dtype)
        return -0.5 * ((x - sign * data["y"].mean()) / 1e-4) ** 2

    with jax.enable_x64(False):
        for y in (jnp.full(3, 1e5), [2e5] * 3, pd.Series([3e5] * 3)):
            assert_moments(sample(density, 0, args=({"y": y}, -1)), -y[0], 1e-4)
        assert jnp.ones(1).dtype == np.float32
    assert traces == [np.float64]


def test_a_density_that_only_traces_in_float32():
    start = jnp.zeros((), "float32")

    def density(x):
        return jax.lax.scan(lambda total, v: (total - v * v / 2, None), start, x)[0]

    with pytest.warns(SamplingWarning, match="runs in float32"):
        assert_moments(sample(density, np.ones(2)), 0, 1)


def test_ctrl_c_keeps_the_draws(monkeypatch):
    whole, run = sample_pair(), host.Chains.run

    def interrupted(self, plan):
        for rows in run(self, plan):
            yield rows
            if not plan.acceptance and plan.max_depth > 1:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.warns(SamplingWarning, match="Interrupted after"):
        patch.setattr(host.Chains, "run", interrupted)
        part = sample_pair()
    done = part.draws.shape[1]
    assert 0 < done < 1000
    assert_array_equal(part.extend(1000 - done).draws, whole.draws)


def test_the_progress_bar_shows_only_on_a_terminal(capsys, monkeypatch):
    sample_pair()
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    sample_pair()
    assert "2000/2000" in capsys.readouterr().err


def test_vectorised_chains_as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(devices, "platform_of", lambda _: "gpu")
    assert_moments(sample_pair((1.0, -3.0), (0.01, 50)), [1, -3], [0.01, 50])


def test_starts_are_retried_and_separate_modes_stay_apart():
    def density(x):
        return jnp.log(x[0] - 1) - x[0] - 0.5 * ((jnp.abs(x[1]) - 1.5) / 0.05) ** 2

    with pytest.warns(SamplingWarning) as caught:
        fit = sample(density, [0, 0], chains=8)
    assert fit.restarts == 0
    assert {*np.sign(fit.draws[:, 0, 1])} == {-1, 1}
    assert [str(w.message) for w in caught] == fit.warnings
    assert any(text.startswith("R-hat is above 1.01 for x[1]") for text in fit.warnings)
    assert any("(ESS) is under 100 a chain for x[1]" in text for text in fit.warnings)


def test_a_chain_in_a_mode_of_no_weight_is_restarted():
    def density(x):
        return jnp.logaddexp(-0.5 * ((x - 1) / 1e-2) ** 2, -500 - 0.5 * ((x + 1) / 1e-2) ** 2)

    fit = sample(density, 0, chains=8)
    assert fit.restarts > 0
    assert_moments(fit, 1, 1e-2)


@quietly
def test_each_kind_of_bad_run_warns():
    def funnel(p, wall):
        x, v = p["x"], p["v"]
        smooth = -0.5 * (v / 3) ** 2 - 0.5 * jnp.sum(x**2) * jnp.exp(-v) - 2.5 * v
        return smooth + wall * jax.lax.stop_gradient(jnp.sin(1e30 * v))

    def complaints(wall=0.0, **options):
        return "\n".join(
            sample(funnel, {"v": 0, "x": np.zeros(5)}, args=(wall,), **options).warnings
        )

    assert re.search(r"diverged, .* stand out most in [^.]*\bv\b", complaints(target_accept=0.5))
    assert "are frozen: v, x[0]" in complaints(1e9, warmup=0, draws=200)
    assert "too few to check" in complaints(draws=3)
    assert "reached max_depth" in sample_pair(max_depth=1).warnings[0]


@pytest.mark.parametrize(
    ("density", "initial", "options", "error", "text"),
    [
        (lambda x: -(x**2), np.zeros(3), {}, ValueError, r"one real number, but it gave \(3,\)"),
        (lambda x: jnp.log(-1 - x * x), 0, {}, ValueError, "not finite at initial"),
        (jnp.sum, {"a": [0, np.nan]}, {}, ValueError, r"not finite for a\[1\]"),
        (jnp.sum, {"a": -1}, {"lower": 0}, ValueError, "outside its bounds for a"),
        (jnp.sum, {"a": 1}, {"lower": {"b": 0}}, ValueError, r"lower names \['b'\]"),
        (jnp.sum, [1, 2], {"upper": [3, 4, 5]}, ValueError, r"upper has shape \(3,\)"),
        (jnp.sum, [], {}, ValueError, "no parameters"),
        (jnp.sum, 0, {"chains": 0}, ValueError, "chains must be from 1"),
        (jnp.sum, 0, {"draws": 1e3}, TypeError, "draws must be an integer"),
        (jnp.sum, 0, {"args": np.ones(2)}, TypeError, "args must be a tuple"),
    ],
)
def test_errors_name_their_cause(density, initial, options, error, text):
    with pytest.raises(error, match=text):
        sample(density, initial, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("count", [101, 600])
def test_summary_matches_arviz(count):
    rng = np.random.default_rng(0)
    series = [
        scipy.signal.lfilter([1], [1, -rho], rng.standard_t(3, (4, count)))
        for rho in (-0.6, 0, 0.9, 0.999)
    ]
    series += [series[1].round(), series[1] * [[1], [1], [1], [3]]]
    found = Summary.of(np.stack(series, -1), list("abcdef"))
    oracles = {
        "ess_bulk": lambda x: arviz.ess(x, method="bulk"),
        "ess_tail": lambda x: arviz.ess(x, method="tail", prob=(0.05, 0.95)),
        "r_hat": arviz.rhat,
        "mcse_mean": arviz.mcse,
        "mcse_sd": lambda x: arviz.mcse(x, method="sd"),
        "q95": lambda x: np.quantile(x, 0.95),
    }
    for column, oracle in oracles.items():
        assert_allclose(
            [*found[column].values()], np.ravel([*map(oracle, series)]), rtol=1e-9, err_msg=column
        )


def test_a_numpyro_model_and_arviz():
    def model(counts, *, prior):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.full(3, prior)))
        rate = numpyro.sample("rate", jn.gamma(2.0))
        numpyro.deterministic("first", shares[0] * rate)
        numpyro.sample("split", dist.Multinomial(12, shares), obs=counts)
        with numpyro.plate("cells", 3):
            numpyro.sample("counts", jn.poisson(rate), obs=counts)

    fit = jn.sample(model, np.array([2, 4, 6]), prior=1.0, seed=1)
    shares, rate = scipy.stats.dirichlet([3, 5, 7]), scipy.stats.gamma(14, scale=1 / 4)
    first = np.sqrt(0.05 * rate.moment(2) - (0.2 * rate.mean()) ** 2)
    assert_moments(
        fit,
        [0.2 * rate.mean(), rate.mean(), *shares.mean()],
        [first, rate.std(), *shares.var() ** 0.5],
    )
    with warnings.catch_warnings(action="ignore"):
        data = fit.to_arviz()
    assert data.posterior["shares"].shape == (4, 1000, 3)
    assert data.sample_stats["diverging"].dtype == bool
    with pytest.raises(ValueError, match="latent site k is discrete"):
        jn.sample(lambda: numpyro.sample("k", jn.poisson(1.0)))


def test_a_compiled_tape():
    f = jaxtape.compile(
        lambda tape, p: tape.subtract(tape.multiply(p[0], 3.0), tape.exp(p[0])), [0.0]
    )
    law = scipy.stats.loggamma(3)
    assert_moments(sample(f, [0.0]), law.mean(), law.std())
