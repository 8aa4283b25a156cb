"""A program for JDistlib's ReverseTape, ported line by line and then compiled.

It is the log likelihood of a gamma sample, with log-gamma as a custom node. In Java:

    int shape = tape.exp(p[0]), rate = tape.exp(p[1]);
    double a = tape.value(shape);
    int logGamma = tape.customUnary(shape, lgamma(a), digamma(a));
    int constant = tape.subtract(tape.multiply(shape, p[1]), logGamma);
    int total = tape.constant(0.0);
    for (double y : data) {
        int power = tape.multiply(tape.subtract(shape, 1.0), Math.log(y));
        total = tape.add(total, tape.add(constant, tape.subtract(power, tape.multiply(rate, y))));
    }
"""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

import jaxtape

DATA = np.random.default_rng(0).gamma(shape=3, scale=1 / 2, size=5000)


def log_likelihood(tape, p):
    shape, rate = tape.exp(p[0]), tape.exp(p[1])
    a = tape.value(shape)
    log_gamma = tape.customUnary(shape, gammaln(a), digamma(a))  # math.lgamma would need the host
    constant = tape.subtract(tape.multiply(shape, p[1]), log_gamma)
    total = tape.constant(0.0)
    for y in DATA:
        power = tape.multiply(tape.subtract(shape, 1.0), math.log(y))
        total = tape.add(total, tape.add(constant, tape.subtract(power, tape.multiply(rate, y))))
    return total


def fit():
    """The maximum-likelihood shape and rate."""
    f = jaxtape.compile(log_likelihood, [0.0, 0.0])
    print(f.explain())
    result = minimize(
        lambda x: [-y / len(DATA) for y in f.value_and_gradient(x)], [0, 0], jac=True, tol=1e-10
    )
    return np.exp(result.x)


def main():
    tape = jaxtape.ReverseTape()
    inputs = [tape.variable(0.0), tape.variable(0.0)]
    output = log_likelihood(tape, inputs)
    tape.reverse(output)
    gradient = [round(tape.adjoint(h), 4) for h in inputs]
    print(f"Eager, at shape 1 and rate 1: {tape.value(output):.4f}, gradient {gradient}\n")
    shape, rate = fit()
    print(f"\nCompiled and fitted: shape {shape:.4f}, rate {rate:.4f} (drawn with 3 and 2)")


if __name__ == "__main__":
    main()
