"""Tape programs of different structure, each beside the same model written by hand in JAX.

Each function takes a rough number of nodes and returns a `Model`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import lax


class Model(NamedTuple):
    program: Callable
    x0: np.ndarray
    by_hand: Callable | None


def generator():
    return np.random.default_rng(1)


def linear_predictor(t, coefficients, row):
    total = coefficients[0]
    for coefficient, x in zip(coefficients[1:], row, strict=True):
        total = t.add(total, t.multiply(coefficient, x))
    return total


def logistic_regression(nodes):
    random, n = generator(), max(nodes // 23, 2)
    X, y = random.normal(size=(n, 9)), random.integers(0, 2, n).astype(float)

    def program(t, beta):
        total = t.constant(0.0)
        for row, outcome in zip(X.tolist(), y.tolist(), strict=True):
            eta = linear_predictor(t, beta, row)
            total = t.add(total, t.subtract(t.multiply(eta, outcome), t.log1p(t.exp(eta))))
        return total

    def by_hand(beta):
        eta = beta[0] + X @ beta[1:]
        return jnp.sum(eta * y - jnp.log1p(jnp.exp(eta)))

    return Model(program, random.normal(0, 0.3, 10), by_hand)


def robust_regression(nodes):
    random, n = generator(), max(nodes // 12, 2)
    X, y = random.normal(size=(n, 2)), random.standard_t(4, n)

    def program(t, p):
        total, scale = t.constant(0.0), t.exp(p[3])
        for row, outcome in zip(X.tolist(), y.tolist(), strict=True):
            z = t.divide(t.subtract(outcome, linear_predictor(t, p[:3], row)), scale)
            term = t.multiply(t.log1p(t.divide(t.pow(z, 2.0), 4.0)), 2.5)
            total = t.subtract(total, t.add(term, p[3]))
        return total

    def by_hand(p):
        z = (y - p[0] - X @ p[1:3]) / jnp.exp(p[3])
        return -jnp.sum(2.5 * jnp.log1p(z**2 / 4) + p[3])

    return Model(program, random.normal(0, 0.3, 4), by_hand)


def ragged_groups(nodes):
    """A Poisson model with group effects. The groups differ in size and come shuffled."""
    random, n = generator(), max(nodes // 8, 4)
    groups = max(int(n**0.5), 2)
    group = random.choice(groups, n, p=random.dirichlet(np.ones(groups)))
    x, y = random.normal(size=n), random.poisson(3, n).astype(float)

    def program(t, p):
        total = t.constant(0.0)
        effects = [t.add(p[0], t.multiply(t.exp(p[1]), z)) for z in p[3:]]
        for z in p[3:]:
            total = t.subtract(total, t.multiply(t.multiply(z, z), 0.5))
        for g, covariate, count in zip(group.tolist(), x.tolist(), y.tolist(), strict=True):
            eta = t.add(effects[g], t.multiply(p[2], covariate))
            total = t.add(total, t.subtract(t.multiply(eta, count), t.exp(eta)))
        return total

    def by_hand(p):
        eta = (p[0] + jnp.exp(p[1]) * p[3:])[group] + p[2] * x
        return jnp.sum(eta * y - jnp.exp(eta)) - 0.5 * jnp.sum(p[3:] ** 2)

    return Model(program, random.normal(0, 0.3, groups + 3), by_hand)


def weighted_bumps(t, y, means, scales, weights):
    for mean, scale, weight in zip(means, scales, weights, strict=True):
        z = t.divide(t.subtract(y, mean), scale)
        yield t.multiply(t.exp(t.multiply(t.multiply(z, z), -0.5)), weight)


def added(t, terms):
    total, *others = terms
    for term in others:
        total = t.add(total, term)
    return total


def mixture(nodes):
    random = generator()
    y = random.normal(0, 1.5, max(nodes // 22, 2))

    def program(t, p):
        scales, weights = [t.exp(h) for h in p[3:6]], [t.exp(h) for h in p[6:]]
        return added(
            t, [t.log(added(t, weighted_bumps(t, v, p[:3], scales, weights))) for v in y.tolist()]
        )

    def by_hand(p):
        z = (y - p[:3, None]) / jnp.exp(p[3:6, None])
        return jnp.sum(jnp.log(jnp.sum(jnp.exp(-0.5 * z * z) * jnp.exp(p[6:, None]), 0)))

    return Model(program, random.normal(0, 0.3, 9), by_hand)


def neural_network(nodes):
    random, n, inputs, hidden = generator(), max(nodes // 75, 1), 3, 8
    X, y = random.normal(size=(n, inputs)), random.normal(size=n)

    def program(t, p):
        total, width = t.constant(0.0), inputs + 1
        for row, target in zip(X.tolist(), y.tolist(), strict=True):
            units = [
                t.tanh(linear_predictor(t, p[k * width : (k + 1) * width], row))
                for k in range(hidden)
            ]
            error = t.subtract(added(t, map(t.multiply, units, p[-hidden:])), target)
            total = t.add(total, t.multiply(error, error))
        return total

    def by_hand(p):
        first = p[:-hidden].reshape(hidden, -1)
        return jnp.sum((jnp.tanh(first[:, 0] + X @ first[:, 1:].T) @ p[-hidden:] - y) ** 2)

    return Model(program, random.normal(0, 0.3, hidden * (inputs + 2)), by_hand)


def garch(nodes):
    y = generator().normal(size=max(nodes // 10, 3)).round(2)  # rounded, so that some nodes merge

    def program(t, p):
        total, variance = t.constant(0.0), t.constant(1.0)
        for value in y.tolist():
            error = t.subtract(value, p[0])
            square = t.multiply(error, error)
            total = t.add(total, t.add(t.log(variance), t.divide(square, variance)))
            variance = t.add(t.add(p[1], t.multiply(p[2], square)), t.multiply(p[3], variance))
        return total

    def by_hand(p):
        square = (y - p[0]) ** 2
        _, variance = lax.scan(lambda v, u: (u + p[3] * v, v), jnp.ones(()), p[1] + p[2] * square)
        return jnp.sum(jnp.log(variance) + square / variance)

    return Model(program, np.array([0.1, 0.2, 0.15, 0.7]), by_hand)


def arma(nodes):
    y = generator().normal(size=max(nodes // 9, 4))

    def program(t, p):
        total, last, before = t.constant(0.0), t.constant(0.0), t.constant(0.0)
        for previous, value in zip(y[:-1].tolist(), y[1:].tolist(), strict=True):
            lagged = t.add(t.multiply(p[2], last), t.multiply(p[3], before))
            last, before = (
                t.subtract(value, t.add(linear_predictor(t, p[:2], [previous]), lagged)),
                last,
            )
            total = t.add(total, t.multiply(last, last))
        return total

    def by_hand(p):
        def step(errors, surprise):
            error = surprise - p[2] * errors[0] - p[3] * errors[1]
            return (error, errors[0]), error

        return jnp.sum(lax.scan(step, (0.0, 0.0), y[1:] - p[0] - p[1] * y[:-1])[1] ** 2)

    return Model(program, np.array([0.1, 0.5, 0.3, -0.2]), by_hand)


def kalman_filter(nodes):
    y = generator().normal(size=max(nodes // 16, 3))

    def program(t, p):
        total, mean, variance = t.constant(0.0), t.constant(0.0), t.constant(1.0)
        for value in y.tolist():
            error, spread = t.subtract(value, mean), t.add(variance, p[0])
            gain = t.divide(variance, spread)
            total = t.add(total, t.add(t.log(spread), t.divide(t.multiply(error, error), spread)))
            mean = t.multiply(p[2], t.add(mean, t.multiply(gain, error)))
            variance = t.add(t.multiply(t.multiply(p[2], p[2]), t.multiply(gain, p[0])), p[1])
        return total

    def by_hand(p):
        def step(state, value):
            error, spread = value - state[0], state[1] + p[0]
            gain = state[1] / spread
            return (p[2] * (state[0] + gain * error), p[2] ** 2 * gain * p[0] + p[1]), (
                error,
                spread,
            )

        error, spread = lax.scan(step, (0.0, 1.0), y)[1]
        return jnp.sum(jnp.log(spread) + error**2 / spread)

    return Model(program, np.array([0.8, 0.3, 0.9]), by_hand)


def hidden_markov(nodes, states=3):
    random = generator()
    y = random.normal(size=max(nodes // (2 * states**2 + 7 * states), 3))

    def program(t, p):
        moves = [[t.sigmoid(p[states * (1 + i) + j]) for j in range(states)] for i in range(states)]
        total, belief = t.constant(0.0), [t.constant(1.0)] * states
        for value in y.tolist():
            prior = [
                added(t, [t.multiply(b, row[j]) for b, row in zip(belief, moves, strict=True)])
                for j in range(states)
            ]
            joint = list(weighted_bumps(t, value, p[:states], [1.5] * states, prior))
            evidence = added(t, joint)
            total, belief = t.add(total, t.log(evidence)), [t.divide(h, evidence) for h in joint]
        return total

    def by_hand(p):
        moves = jax.nn.sigmoid(p[states:].reshape(states, states))

        def step(belief, emission):
            joint = (belief @ moves) * emission
            return joint / joint.sum(), joint.sum()

        emissions = jnp.exp(-0.5 * ((y[:, None] - p[:states]) / 1.5) ** 2)
        return jnp.sum(jnp.log(lax.scan(step, jnp.ones(states), emissions)[1]))

    return Model(program, random.normal(size=states * (states + 1)), by_hand)


def custom_nodes(nodes):
    """A gamma regression on the shape, with log-gamma as a caller's own node."""
    random, n = generator(), max(nodes // 7, 2)
    x, log_y = random.normal(size=n), np.log(random.gamma(2, size=n))

    def program(t, p):
        total = t.constant(0.0)
        for covariate, log_value in zip(x.tolist(), log_y.tolist(), strict=True):
            shape = t.exp(linear_predictor(t, p, [covariate]))
            a = t.value(shape)
            log_gamma = t.customUnary(shape, scipy.special.gammaln(a), scipy.special.digamma(a))
            total = t.add(total, t.subtract(t.multiply(shape, log_value), log_gamma))
        return total

    def by_hand(p):
        shape = jnp.exp(p[0] + p[1] * x)
        return jnp.sum(shape * log_y - jax.scipy.special.gammaln(shape))

    return Model(program, np.array([0.5, 0.2]), by_hand)


def random_graph(nodes, reach=math.inf):
    """Each node reads random ones among the last `reach`. Those that nothing reads are summed."""
    random, count = generator(), int(nodes / 1.2)
    kinds = random.choice(["add", "subtract", "multiply", "sin", "cos", "tanh"], count).tolist()
    draws = random.random((count, 2)).tolist()

    def program(t, p):
        pool, unread = list(p), {}
        for kind, (u, v) in zip(kinds, draws, strict=True):
            span = min(len(pool), reach)
            picks = [
                len(pool) - 1 - int(w * span)
                for w in ((u,) if (len(kind) == 3 and kind != "add") or kind == "tanh" else (u, v))
            ]
            for i in picks:
                unread.pop(i, None)
            unread[len(pool)] = None
            pool.append(getattr(t, kind)(*(pool[i] for i in picks)))
        return added(t, [pool[i] for i in unread])

    return Model(program, random.normal(0, 0.5, 20), None)


def deep_random_graph(nodes):
    return random_graph(nodes, reach=20)


REGULAR = [
    logistic_regression,
    robust_regression,
    ragged_groups,
    mixture,
    neural_network,
    custom_nodes,
]
RECURRENT = [garch, arma, kalman_filter, hidden_markov]
UNSTRUCTURED = [random_graph, deep_random_graph]
