"""The fused likelihoods and linear algebra, against autodiff of plain JAX and against mpmath."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from flint import arb
from numpy.testing import assert_allclose

import jaxtape
from jaxtape import linalg, stats
from oracle import derivative, value_and_partials
from plain import FUSED, PLAIN, arguments


def assert_trees_close(found, wanted, **tolerances):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert_allclose(ours, theirs, **tolerances)


@pytest.mark.parametrize("name", PLAIN)
def test_value_gradient_and_curvature(name):
    args, wrt = arguments(name, 130 if name == "logdet" else 12)
    wrt = (1, *wrt) if name.endswith("glm") else wrt

    def derivatives(function):
        def along(t):
            moved = [x * (1 + t / (i + 2)) + t / 99 if i in wrt else x for i, x in enumerate(args)]
            return jax.value_and_grad(function, wrt)(*moved)

        return jax.jit(lambda: jax.jvp(along, [0.0], [1.0]))()

    assert_trees_close(derivatives(FUSED[name]), derivatives(PLAIN[name]), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", [name for name in PLAIN if name != "solve"])
def test_one_node_on_the_tape(name):
    args, wrt = arguments(name, 5)
    tape = jaxtape.ReverseTape()
    handles = np.vectorize(tape.variable, [object])(args[wrt[0]])
    output = tape.apply(name, *(handles.tolist() if i == wrt[0] else x for i, x in enumerate(args)))
    tape.reverse(output)
    wanted = jax.jit(jax.value_and_grad(PLAIN[name], wrt[0]))(*args)
    assert_trees_close(
        (tape.value(output), np.vectorize(tape.adjoint)(handles)), wanted, atol=1e-12
    )
    assert tape.size() == handles.size + 1


def one_observation(function, y, eta, *own):
    """The value, and the partials in the predictor and in the kernel's own parameter."""
    run = jax.value_and_grad(
        lambda eta, *own: function([y], np.zeros((1, 0)), [], *own, eta), range(1 + len(own))
    )
    return np.hstack(jax.tree.leaves(jax.jit(run)(eta, *own)))


def nbinom(y):
    def log_mass(eta, size):
        ways = (size + y).lgamma() - size.lgamma() - arb(y + 1).lgamma()
        return ways - size * (eta.exp() / size).log1p() - y * (size / eta.exp()).log1p()

    return log_mass


@pytest.mark.parametrize(
    ("name", "y", "point", "oracle"),
    [
        ("bernoulli_logit_glm", 1, (-800.0,), lambda t: -(-t).exp().log1p()),
        ("bernoulli_logit_glm", 1, (50.0,), lambda t: -(-t).exp().log1p()),
        ("poisson_log_glm", 3, (-800.0,), lambda t: 3 * t - t.exp() - arb(6).log()),
        ("nbinom_log_glm", 3, (1.0, 1e12), nbinom(3)),
        ("nbinom_log_glm", 0, (1.0, 1e12), nbinom(0)),
        ("nbinom_log_glm", 7, (800.0, 0.5), nbinom(7)),
        ("nbinom_log_glm", 7, (-800.0, 0.5), nbinom(7)),
    ],
)
def test_extreme_predictors(name, y, point, oracle):
    wanted = [derivative(oracle, point, index) for index in [(), *zip(range(len(point)))]]
    assert_allclose(one_observation(getattr(stats, name), y, *point), wanted, rtol=1e-13)


@pytest.mark.parametrize("name", ["ordered_logit_glm", "ordered_probit_glm"])
def test_ordered_far_out_and_with_many_categories(name):
    def above(t):
        return 1 / (1 + t.exp()) if "logit" in name else (t / arb(2).sqrt()).erfc() / 2

    def oracle(eta, low, high):
        return (above(low - eta) - above(high - eta)).log()

    point = (-900.0, 3.0, 4.0)
    wanted = [derivative(oracle, point, index) for index in [(), (0,), (1,), (2,)]]
    found = one_observation(getattr(stats, name), 4, -900.0, np.arange(20.0))
    assert_allclose(found, [*wanted[:2], 0, 0, 0, *wanted[2:], *[0] * 15], rtol=1e-13)


def test_glm_input_and_errors():
    (y, x, beta, *_), _ = arguments("poisson_log_glm", 6)
    offset = np.arange(6) / 9
    found = stats.poisson_log_glm(
        pd.Series(y.astype(int)), pd.DataFrame(x), tuple(beta), intercept=offset
    )
    assert_allclose(found, scipy.stats.poisson.logpmf(y, np.exp(x @ beta + offset)).sum())
    assert stats.poisson_log_glm([], np.zeros((0, 10)), beta) == 0
    assert (
        stats.poisson_log_glm(y - 99, x, beta)
        == stats.bernoulli_logit_glm(y + 2, x, beta)
        == -np.inf
    )
    assert np.isnan(
        [stats.normal_glm(y, x, beta, -1), stats.ordered_logit_glm(0 * y, x, beta, [1, 0])]
    ).all()
    with pytest.raises(ValueError, match=r"they have \(6, 1\), \(6, 10\) and \(10,\)"):
        stats.poisson_log_glm(y[:, None], x, beta)
    with pytest.raises(TypeError, match=r"no partial for argument 0 \(y\)"):
        jax.grad(stats.poisson_log_glm)(y, x, beta)


def test_hmm_with_forbidden_moves_and_a_state_that_returns_from_underflow():
    logs = np.array([[0, -900.0, -5], [-3, 0, -np.inf], [-2000, 0, -3000], [-1, -2, 0]])
    transition, initial = (
        np.array([[1, 0, 0], [0, 0.75, 0.25], [0.5, 0, 0.5]]),
        np.array([0.5, 0.5, 0]),
    )

    def oracle(*flat):
        rows = mp.matrix(np.reshape(flat[:12], (4, 3)).tolist()).apply(mp.exp).tolist()
        weights = mp.matrix([flat[21:]])
        for t, row in enumerate(rows):
            weights = (
                weights * mp.matrix(np.reshape(flat[12:21], (3, 3)).tolist()) if t else weights
            ) * mp.diag(row)
        return mp.fsum(weights)

    flat = np.r_[logs.ravel(), transition.ravel(), initial].tolist()
    with mp.workdps(1500):
        total = oracle(*flat)
        slopes = [
            (oracle(*flat[:i], x + mp.mpf(10) ** -20, *flat[i + 1 :]) / total - 1) * 1e20
            for i, x in enumerate(flat)
        ]
        wanted = np.array([mp.log(total), *slopes], float)
    found = jax.jit(jax.value_and_grad(stats.hmm_marginal, (0, 1, 2)))(logs, transition, initial)
    assert_allclose(
        np.hstack([np.ravel(x) for x in jax.tree.leaves(found)]), wanted, rtol=1e-11, atol=1e-300
    )
    assert stats.hmm_marginal(logs - np.inf, transition, initial) == -np.inf


def test_matrices_that_are_not_positive_definite_or_not_square():
    assert np.isnan([linalg.logdet(-np.eye(2)), *linalg.solve([[1, 2], [2, 1]], [1, 1])]).all()
    assert jax.grad(lambda a: jnp.where(False, linalg.logdet(a), 0))(-np.eye(2)).sum() == 0
    with pytest.raises(ValueError, match=r"square matrix, but its shape is \(2, 3\)"):
        linalg.logdet(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"of 2 rows, but its shape is \(3,\)"):
        linalg.gp_marginal(np.ones(3), np.eye(2))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_matern(dtype):
    def oracle(d, nu, length, variance):
        x = (2 * nu).sqrt() * d / length
        return variance * 2 * (x / 2) ** nu * x.bessel_k(nu) / nu.gamma()

    grid = np.meshgrid([2.0**-20, 2.0**-6, 0.75, 6], [0.25, 0.5, 1.5, 8.25, 30.5, 300.5], 1.5, 2)
    points, eps = np.reshape(grid, (4, -1)), np.finfo(dtype).eps
    wanted = np.array(
        [[derivative(oracle, p, i) for i in [(), *zip(range(4))]] for p in points.T]
    ).T
    with jax.enable_x64(dtype == "float64"):
        found = value_and_partials(linalg.matern, *points)
        origin = value_and_partials(linalg.matern, 0, [0.25, 0.5, 2.5, np.inf], 1.5, 2)
        smoothest = value_and_partials(linalg.matern, 3, np.inf, 1.5, 2)
    # Near zero distance, the partial in nu is a difference of logs of order 1.
    assert_allclose(found[2], wanted[2], rtol=256 * eps, atol=256 * eps)
    assert_allclose(np.delete(found, 2, 0), np.delete(wanted, 2, 0), rtol=512 * eps)
    assert_allclose(origin, [[2] * 4, [-np.inf, -4 / 3, 0, 0], [0] * 4, [0] * 4, [1] * 4], rtol=eps)
    assert_allclose(
        smoothest, np.exp(-2) * np.array([2, -8 / 3, 0, 16 / 3, 1]), rtol=16 * eps, atol=eps
    )


@pytest.mark.parametrize("stay", [0.7, 1.0])
def test_a_batch_of_hidden_markov_chains(stay):
    """A chain that cannot leave its state needs logs, and takes the batch there with it."""
    logs = np.random.default_rng(0).normal(size=(2, 1, 6, 2)) * 300
    moves = np.array([[[0.6, 0.4], [0.1, 0.9]], [[stay, 1 - stay], [1 - stay, stay]]])
    batched = jax.vmap(jax.vmap(stats.hmm_marginal, (0, None, None)), (0, 0, None))
    paths = np.indices((2,) * 6).reshape(6, -1)
    with np.errstate(divide="ignore"):
        weights = np.log(moves[:, paths[:-1], paths[1:]]).sum(1) + np.log(0.5)
    wanted = np.logaddexp.reduce(weights + logs[:, 0, np.arange(6)[:, None], paths].sum(1), 1)
    assert_allclose(batched(logs, moves, np.full(2, 0.5))[:, 0], wanted, rtol=1e-13)
