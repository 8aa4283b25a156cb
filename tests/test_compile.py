"""Compiled programs: their interface, their structure, and never being stale."""

import math
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import jaxtape
import programs
from jaxtape import HostFallbackWarning, NotCompilableError
from jaxtape.compiler.indexing import taker


def eager(program, x):
    tape = jaxtape.ReverseTape()
    handles = [tape.variable(v) for v in x]
    tape.reverse(output := program(tape, handles))
    return np.array([tape.value(output), *map(tape.adjoint, handles)])


def packed(pair):
    return np.r_[pair[0], pair[1]]


@pytest.mark.parametrize("make", programs.REGULAR + programs.RECURRENT, ids=lambda f: f.__name__)
def test_models_match_their_jax_versions(make):
    model = make(8000)
    f = jaxtape.compile(model.program, model.x0, strict=True)
    assert ("Rolled" if make in programs.RECURRENT else "Batched") in f.explain()
    x = 0.9 * model.x0
    assert_allclose(
        packed(f.value_and_gradient(x)), packed(jax.value_and_grad(model.by_hand)(x)), rtol=1e-10
    )
    found, wanted = (jax.jit(jax.hessian(g))(x) for g in (f, model.by_hand))
    assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


def test_series_recorded_one_after_another_run_side_by_side():
    y = np.random.default_rng(0).normal(size=(30, 60))

    def program(t, p):
        squares = []
        for series in y.tolist():
            state = p[0]
            for value in series:
                state = t.tanh(t.add(t.multiply(state, p[1]), value))
                squares.append(t.multiply(state, state))
        return t.sum(squares)

    f = jaxtape.compile(program, [0.1, 0.5])
    assert f.explain().count("Rolled") == 1
    assert_allclose(
        packed(f.value_and_gradient([0.3, -0.7])), eager(program, [0.3, -0.7]), rtol=1e-11
    )


def test_a_recurrence_through_array_calls():
    def program(t, p):
        state, results = p[:2], []
        for k in range(60):
            state = [t.cos(h) for h in t.apply("dot", [[p[2], 0.5], [k / 50, p[2]]], state)]
            results += state
        return t.sum(results)

    f = jaxtape.compile(program, [0.1, 0.5, 0.8])
    assert "Rolled" in f.explain()
    assert_allclose(
        packed(f.value_and_gradient([0.3, 0.2, 0.9])), eager(program, [0.3, 0.2, 0.9]), rtol=1e-11
    )


SMALL = {
    "batched": programs.logistic_regression(300),
    "rolled": programs.garch(600),
    "interpreted": programs.random_graph(600),
    "one at a time": programs.deep_random_graph(600),
}


@pytest.mark.parametrize("name", SMALL)
def test_transformations(name):
    program, x, _ = SMALL[name]
    f = jaxtape.compile(program, x)
    wanted, step = eager(program, x), 1e-6 * np.cos(np.arange(x.size))
    slope = (eager(program, x + step) - eager(program, x - step)) / 2
    in_scan = lambda x: jax.lax.scan(lambda s, _: (s + f(x + 0 * s), None), 0.0, length=1)[0]  # noqa: E731
    assert_allclose(jax.jit(jax.hessian(in_scan))(x) @ step, slope[1:], rtol=1e-5, atol=1e-12)
    assert_allclose(
        jax.jit(jax.grad(lambda x: jax.grad(f)(x) @ step))(x), slope[1:], rtol=1e-5, atol=1e-12
    )
    assert_allclose(jax.jvp(f, [x], [step])[1], wanted[1:] @ step, rtol=1e-9)
    mesh = jax.make_mesh(
        (2,), ("i",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu")[:2]
    )
    spread = jax.shard_map(
        jax.vmap(jax.grad(f)), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i")
    )
    assert_allclose(jax.jit(spread)(np.stack([x] * 4))[3], wanted[1:], rtol=1e-9, atol=1e-15)
    with jax.enable_x64(False):
        assert_allclose(packed(f.value_and_gradient(x)), wanted, rtol=1e-10, atol=1e-15)
        exported = jax.export.export(
            jax.jit(jax.value_and_grad(f)), platforms=["cpu", "cuda", "tpu"]
        )(x)
        assert "f64" not in exported.mlir_module()
        assert_allclose(packed(exported.call(x)), wanted, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    "positions",
    [
        np.arange(3, 20, 4),
        np.arange(9, -1, -3),
        np.repeat(np.arange(5), 3),
        np.tile(np.arange(2, 8, 2), 3),
        np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1).ravel(),
        np.arange(24).reshape(4, 6)[:, 3:].ravel(),
    ],
)
def test_regular_positions_need_no_gather(positions):
    take, gathers = taker(positions)
    assert not gathers
    assert_array_equal(take(jnp.arange(24)), positions)


def test_merging_dropping_and_provenance():
    def program(t, p):
        t.log(p[0])
        with t.scope("prior"):
            first = t.name(t.exp(t.multiply(p[0], p[1])), "rate")
        with t.scope("likelihood"):
            return t.multiply(first, t.exp(t.multiply(p[1], p[0])))

    f = jaxtape.compile(program, [1, 2])
    assert [n.operation.name for n in f.graph] == [
        "variable",
        "variable",
        "multiply",
        "exp",
        "multiply",
    ]
    assert (f.graph[3].friendly_name, f.graph[3].provenance.tags) == (
        "rate",
        ("likelihood", "prior"),
    )
    assert len(f.graph[3].provenance.sources) == 2
    assert "2 equal nodes merged" in f.explain() and "Memory" in f.explain()
    assert f.graph.to_dot().count("->") == 5


def test_values_stay_on_the_device():
    def program(t, p):
        a, b = t.value(p[0]), t.value(p[1])
        both = np.array([a, b])
        first = t.customUnary(p[0], scipy.special.gammaln(a), scipy.special.psi(a))
        second = t.atomic(np.log(np.exp(both).sum()), p, np.exp(both) / np.exp(both).sum())
        third = t.customBinary(
            *p, (np.array([1, 2]) * a).sum() / b**2, 3 / b**2, -6 * a / abs(b) ** 3
        )
        return t.multiply(t.add(first, second), third)

    def by_hand(x):
        return (jax.scipy.special.gammaln(x[0]) + jax.nn.logsumexp(x)) * 3 * x[0] / x[1] ** 2

    f, x = jaxtape.compile(program, [1.5, 2], strict=True), np.array([3.25, 0.5])
    assert "callback" not in jax.jit(jax.grad(f)).lower(x).as_text()
    for transform in (lambda g: g, jax.grad, jax.hessian):
        assert_allclose(transform(f)(x), transform(by_hand)(x), rtol=1e-12)


def test_a_value_has_no_slope_but_the_gradient_follows_it():
    f = jaxtape.compile(lambda t, p: t.multiply(p[0], t.value(p[0]) ** 2), [1])
    assert (f([3]), jax.grad(f)(np.array([3.0])), jax.hessian(f)(np.array([3.0]))) == (27, 9, 6)


def branching(t, p):
    if t.value(p[0]) > 0:
        return t.multiply(t.sqrt(p[0]), p[1])
    return t.multiply(p[0], p[0])


def test_a_failed_guard_falls_back_with_one_warning():
    f = jaxtape.compile(branching, [1, 1])
    points = np.array([[4.0, 3], [-2, 5], [9, 1]])
    assert_allclose(jax.hessian(f)(points[0]), [[-3 / 32, 0.25], [0.25, 0]])
    line = branching.__code__.co_firstlineno + 1
    with pytest.warns(
        HostFallbackWarning, match=rf"test_compile\.py:{line}.*tape\.where"
    ) as caught:
        found = np.c_[jax.jit(jax.vmap(jax.value_and_grad(f)))(points)]
        assert_allclose(packed(f.value_and_gradient(points[1])), [4, -4, 0])
        assert jax.jvp(f, [points[1]], [np.ones(2)])[1] == -4
    assert len(caught) == 1 and f"test_compile.py:{line}" in f.explain()
    assert_allclose(found, [[6, 0.75, 2], [4, -4, 0], [3, 1 / 6, 3]])
    assert f.graph.outputs[1] in f.graph.outputs[0].runs_after
    for second in (jax.hessian(f), jax.grad(lambda x: jax.grad(f)(x)[0])):
        with pytest.raises(Exception, match="first derivatives only"):
            jax.block_until_ready(second(points[1]))


def test_strict_raises_where_a_guard_fails():
    f = jaxtape.compile(branching, [1, 1], strict=True)
    assert f([4, 1]) == 2
    with pytest.raises(NotCompilableError, match="comparison"):
        f.value_and_gradient([-1, 1])
    with pytest.raises(Exception, match="must run on the host"):
        jax.block_until_ready(jax.jit(f)(np.array([-1.0, 1])))


ESCAPES = {
    "math": lambda t, h: math.lgamma(t.value(h)),
    "int": lambda t, h: float(int(t.value(h))),
    "round": lambda t, h: round(t.value(h), 1),
    "modulo": lambda t, h: t.value(h) % 2,
    "linalg": lambda t, h: np.linalg.det(np.array([[t.value(h), 1], [1, 3]])),
    "float array": lambda t, h: np.array([t.value(h)], float)[0],
    "unregistered ufunc": lambda t, h: scipy.special.j0(t.value(h)),
    "text": lambda t, h: float(f"{t.value(h):.1f}"),
    "hash": lambda t, h: {1.5: 7.0}.get(t.value(h), 2.0),
    "jax": lambda t, h: float(jnp.sin(t.value(h))),
    "adjoint": lambda t, h: t.reverse(t.exp(h)) or t.adjoint(h),
}


@pytest.mark.parametrize("name", ESCAPES)
def test_escapes_run_on_the_host(name):
    def program(t, p):
        return t.apply("gammaln", t.add(t.multiply(p[1], p[1]), abs(ESCAPES[name](t, p[0]))))

    with pytest.warns(
        HostFallbackWarning, match=rf"test_compile\.py:{ESCAPES[name].__code__.co_firstlineno}\b"
    ):
        f = jaxtape.compile(program, [1.5, 1])
    points = np.array([[2.75, 2], [4.25, 3]])
    wanted = [eager(program, x) for x in points]
    assert_allclose(
        np.c_[jax.jit(jax.vmap(jax.value_and_grad(f)))(points)],
        wanted,
        rtol=1e-6 if name == "jax" else 1e-14,
    )
    assert "host" in f.explain()
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        jax.hessian(f)(points[0])
    with pytest.raises(NotCompilableError):
        jaxtape.compile(program, [1.5, 1], strict=True)


def test_inputs_and_odd_programs():
    f = jaxtape.compile(lambda t, p: t.multiply(p[0], p[1]), pd.Series([1, 2]))
    assert f([3, 4]) == f((3.0, 4)) == f(x=pd.Series([3, 4])) == f(jnp.arange(3, 5)) == 12
    assert f(np.float32([3, 4])).dtype == np.float32
    assert jaxtape.compile(lambda t, p: p[1][0], np.ones((2, 2)))([[1, 2], [3, 4]]) == 3
    assert jax.grad(jaxtape.compile(lambda t, x: t.exp(x), 0))(0.0) == 1
    assert jaxtape.compile(lambda t, p: t.exp(t.sum(p)), []).value_and_gradient([])[0] == 1
    unused = jaxtape.compile(lambda t, p: t.variable(2.0), [1])
    assert_array_equal(packed(unused.value_and_gradient([5])), [2, 0])
    for call in (f, f.value_and_gradient):
        with pytest.raises(ValueError, match=r"shape \(3,\)"):
            call([1, 2, 3])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda t, p: t.value(p[0]), "must return one handle"),
        (lambda t, p: p, "must return one handle"),
        (lambda t, p: t.reset() or t.variable(1.0), "past its own inputs"),
        (lambda t, p: t.multiply(p[0], 2), "could be a number or a handle"),
    ],
)
def test_a_programs_own_mistakes_raise(program, message):
    with warnings.catch_warnings(), pytest.raises((TypeError, ValueError), match=message):
        jaxtape.compile(program, [1.0])


def test_long_chains_need_no_recursion():
    def program(t, p):
        state = p[0]
        for _ in range(20 * sys.getrecursionlimit()):
            state = t.add(t.multiply(state, 0.9999), 1e-4)
        return state

    slope = jaxtape.compile(program, [0]).value_and_gradient([2])[1]
    assert_allclose(slope, 0.9999 ** (20 * sys.getrecursionlimit()), rtol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_applied_functions_keep_the_loop_variable_that_they_saw(dtype):
    def program(t, p):
        terms = []
        for y in (2.0, 3.0):
            mine = jaxtape.custom_unary(lambda z: y * z * z, lambda z: 2 * y * z)  # noqa: B023
            terms += [t.apply(lambda z: y * z, p[0]), t.apply(mine, p[1])]  # noqa: B023
        return t.sum(terms)

    assert_array_equal(eager(program, [1, 2]), [25, 5, 20])
    f = jaxtape.compile(program, [0, 0], strict=True)
    assert_array_equal(packed(jax.value_and_grad(f)(np.array([1, 2], dtype))), [25, 5, 20])


def test_elementary_operations_applied_to_whole_arrays():
    def program(t, p):
        scaled = t.apply(
            "multiply", t.apply("add", p, [1.0, 2.0]), np.linspace(0, 1, 600).reshape(300, 2)
        )
        factor = t.value(p[0]) if isinstance(t.value(p[0]), float) else 0.0
        return t.add(
            t.multiply(t.sum(t.apply("negate", scaled[-1])), factor), t.apply("zeta", p[1])
        )

    f = jaxtape.compile(program, [1, 2], strict=True)
    assert_allclose(packed(f.value_and_gradient([3, 4])), eager(program, [3, 4]), rtol=1e-13)
