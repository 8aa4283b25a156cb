"""Large arrays are cut into rows, parts and blocks. The results must not show it."""

import re

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

from jaxtape import special, stats

LAYOUTS = {
    "whole rows": ((10_000,), ()),
    "a prime size": ((10_007,), ()),
    "a prime size, a shape each": ((10_007,), (10_007,)),
    "a shape for each of few columns": ((3200, 3), (3,)),
    "few columns and few rows": ((40, 3), (3,)),
    "few columns and no rows": ((0, 3), (3,)),
    "few columns and a prime count of rows": ((3001, 3), (1, 3)),
    "a shape for each short row": ((3001, 3), (3001, 1)),
    "a shape for each long row": ((3, 3001), (3, 1)),
    "an outer product": ((3001, 1), (5,)),
    "a square of short rows": ((31, 31, 31), (31, 1)),
    "a last axis of one": ((100, 101, 1), (101, 1)),
    "data of one element": ((1, 1), (10_007,)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_pass(layout):
    random = np.random.default_rng(0)
    x, a = (random.uniform(0.2, 9, shape) for shape in LAYOUTS[layout])
    weights = random.uniform(1, 2, np.broadcast_shapes(x.shape, a.shape))
    value, pullback = jax.vjp(stats.gamma.logpdf, x, a)
    assert_allclose(value, scipy.stats.gamma.logpdf(x, a), rtol=1e-13, atol=1e-14)
    partials = (a - 1) / x - 1, np.log(x) - scipy.special.digamma(a)
    for found, partial, arg in zip(pullback(weights), partials, (x, a), strict=True):
        wanted = np.zeros(arg.size)
        index = np.broadcast_to(np.arange(arg.size).reshape(arg.shape), weights.shape)
        np.add.at(wanted, index.ravel(), (weights * partial).ravel())
        assert_allclose(found, wanted.reshape(arg.shape), rtol=1e-10, atol=1e-12, strict=True)


def test_inputs_larger_than_a_block():
    random = np.random.default_rng(0)
    a, x = random.uniform(0.2, 50, (3, 1)), random.uniform(0, 60, 70_001)
    assert_allclose(special.gammainc(a, x), scipy.special.gammainc(a, x), rtol=1e-12)
    slope = jax.grad(lambda x: special.gammainc(2.0, x).sum())(np.tile(x, 2))
    assert_allclose(slope, np.tile(x * np.exp(-x), 2), rtol=1e-13)


def test_a_gradient_alone_does_not_compute_the_value():
    def logs(transform):
        slope = jax.jit(transform(lambda x: special.log1pmx(x).sum()))
        return re.findall(r" log\(", slope.lower(np.ones(100)).compile().as_text())

    assert logs(jax.value_and_grad)
    assert not logs(jax.grad)


def test_export_with_a_symbolic_length():
    signature = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), float)
    slope = jax.jit(jax.grad(lambda x: stats.gamma.logpdf(x, 2.5).sum()))
    x = np.linspace(1, 5, 7)
    assert_allclose(jax.export.export(slope)(signature).call(x), 1.5 / x - 1)
