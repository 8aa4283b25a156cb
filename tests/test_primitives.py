"""The builders: their forms, their errors, and the traps of custom rules."""

import copy
import inspect
import os
import pickle
import subprocess
import sys
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from jaxtape import atomic, check_partials, custom_binary, custom_elementwise, custom_unary, special

root = custom_unary(jnp.sqrt, lambda x: 0.5 / jnp.sqrt(x))
root_of_sum = atomic(lambda x: jnp.sqrt(x.sum()), lambda x: 0.5 / jnp.sqrt(x.sum()) + 0 * x)
roots = atomic(jnp.sqrt, pullback=lambda cotangent, result, x: cotangent / (2 * result))
FORMS = {"elementwise": root, "atomic": root_of_sum, "pullback": roots}


@custom_binary(left_partial=lambda base, power: power * base ** (power - 1), right_partial=None)
def raised(base, power):
    """A docstring."""
    return base**power


def never(*_):
    raise AssertionError("an inactive partial was traced")


def test_decorator_keeps_the_name_and_signature():
    assert (raised.__name__, raised.__doc__) == ("raised", "A docstring.")
    assert list(inspect.signature(special.betainc).parameters) == ["a", "b", "x"]
    assert raised(power=3, base=2) == 8
    assert pickle.loads(pickle.dumps(special.gammainc)) is special.gammainc
    assert copy.deepcopy(root) is root


def test_the_rule_is_the_callers_partial():
    wrong_on_purpose = custom_unary(jnp.sin, lambda x: 7)
    assert jax.grad(wrong_on_purpose)(1.0) == 7
    assert jax.jvp(wrong_on_purpose, [1.0], [2.0])[1] == 14


def test_inactive_partials_are_not_traced():
    product = custom_elementwise(lambda a, b, c: a * b * c, [never, lambda a, b, c: a * c, never])
    assert jax.jit(jax.hessian(lambda b: product(2.0, b, 3.0) ** 2))(1.0) == 72
    asked = []

    @atomic(fused=True)
    def dot(wrt, x, y):
        asked.append(wrt)
        return x @ y, [(y, x)[i] for i in wrt]

    assert_array_equal(jax.grad(dot, 1)(np.array([1.0, 2]), np.array([3.0, 4])), [1, 2])
    assert set(asked) == {(), (1,)}


def test_broadcast_arguments_get_summed_partials():
    product = custom_binary(jnp.multiply, lambda a, b: b, lambda a, b: a)
    a, b = np.arange(3.0).reshape(3, 1), np.arange(4.0)
    d_a, d_b = jax.grad(lambda a, b: product(a, b).sum(), (0, 1))(a, b)
    assert_array_equal(d_a, np.full((3, 1), 6))
    assert_array_equal(d_b, np.full(4, 3))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("x", [0.0, -1.0])
def test_a_zero_cotangent_wins(form, x):
    def masked(x):
        return jnp.where(x > 0, FORMS[form](x), x**2)

    assert jax.grad(masked)(x) == 2 * x
    assert jax.grad(jax.grad(masked))(x) == jax.hessian(masked)(x) == 2
    assert_allclose(jax.vmap(jax.grad(masked))(jnp.array([x, 4.0])), [2 * x, 0.25])


@pytest.mark.parametrize("form", FORMS)
def test_hessian_where_the_cotangent_is_zero(form):
    def loss(x):
        return (FORMS[form](x) - 2) ** 2

    assert jax.hessian(loss)(4.0) == jax.grad(jax.grad(loss))(4.0) == 0.125


def test_an_infinite_partial_stays_in_its_element():
    for jacobian in (jax.jacfwd, jax.jacrev):
        assert_array_equal(jacobian(root)(jnp.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


def scaled(form, c):
    return {
        "elementwise": lambda: custom_unary(lambda x: c * x**2, lambda x: 2 * c * x),
        "atomic": lambda: atomic(lambda x: c * x**2, lambda x: 2 * c * x),
        "pullback": lambda: atomic(lambda x: c * x**2, pullback=lambda ct, _, x: 2 * c * x * ct),
    }[form]()


@pytest.mark.parametrize("form", FORMS)
def test_closing_over_traced_values(form):
    def f(x, c):
        return scaled(form, c)(x)

    assert jax.grad(jax.jit(f))(3.0, 5.0) == jax.jit(jax.grad(f))(3.0, 5.0) == 30
    assert jax.hessian(jax.jit(f))(3.0, 5.0) == 10
    assert jax.grad(lambda x: jax.vmap(f, (None, 0))(x, jnp.arange(3.0)).sum())(3.0) == 18
    for differentiate in (jax.grad(f, 1), jax.grad(jax.jit(f), 1), jax.jacfwd(f, (0, 1))):
        with pytest.raises(TypeError, match="Pass that value as an argument"):
            differentiate(3.0, 5.0)


def test_atomic_takes_indices_lists_and_empty_arrays():
    pick = atomic(lambda x, i: x[i].sum(), lambda x, i: (jnp.zeros_like(x).at[i].add(1), None))
    assert_array_equal(jax.grad(pick)(jnp.arange(3.0), [0, 0, 2]), [2, 0, 1])
    assert jax.grad(root_of_sum)([1.0, 3.0]) == [0.25, 0.25]
    assert root_of_sum([[1, 3], [2, 3]]) == root_of_sum(pd.Series([4, 5])) == 3
    assert root_of_sum([]) == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: custom_binary(jnp.add, lambda a, b: 1, lambda a, b: jnp.ones(5)),
            r"argument 1.*\(5,\)",
        ),
        (lambda: custom_binary(jnp.add, lambda a, b: 1), "no partial for argument 1"),
        (lambda: custom_binary(lambda a, b: a @ b, jnp.add, jnp.add), "Use atomic"),
        (
            lambda: custom_binary(lambda wrt, a, b: (a + b, [1][: len(wrt)]), fused=True),
            r"2 partials.*argument 1 \(b\)",
        ),
        (lambda: custom_binary(lambda wrt, a, b: a + b, fused=True), "must return a pair"),
        (lambda: atomic(lambda u, v: u @ v, lambda u, v: (v,)), r"2 partials.*argument 1 \(v\)"),
        (
            lambda: atomic(lambda u, v: u @ v, lambda u, v: (v, u[:2])),
            r"argument 1 \(v\) has shape \(2,\)",
        ),
        (
            lambda: atomic(lambda u, v: u @ v, lambda u, v: (v, None)),
            r"argument 1 \(v\) is missing",
        ),
        (lambda: atomic(lambda u, v: u * v, lambda u, v: (v, u)), "must be a scalar"),
        (
            lambda: atomic(lambda u, v: u * v, pullback=lambda c, y, u, v: (c, c[0])),
            r"argument 1 \(v\)",
        ),
        (lambda: custom_binary(np.hypot, np.add, np.add), "host=True"),
        (lambda: custom_unary(jnp.sin, jnp.cos), "too many"),
        (lambda: custom_unary(jnp.sin, 1.0), "must be a function"),
        (lambda: custom_unary(jnp.sin), "either the partials or fused"),
        (lambda: custom_elementwise(lambda a: a, [jnp.add] * 2), "2 partials"),
        (lambda: atomic(jnp.dot), "exactly one"),
        (lambda: atomic(np.dot, pullback=np.dot, host=True), "result_like"),
    ],
)
def test_mistakes_name_their_cause(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.grad(lambda *xs: build()(*xs).sum(), (0, 1))(jnp.ones(3), jnp.ones(3))


def test_a_wrong_partial_in_a_pytree_is_named_by_its_path():
    f = atomic(lambda p: p["w"].sum() * p["s"], lambda p: {"w": p["s"], "s": p["w"].sum()})
    with pytest.raises(ValueError, match=r"argument 0 \(p\)\['w'\] has shape \(\)"):
        jax.grad(f)({"w": jnp.ones(2), "s": 1.0})


def test_host_kernels_get_numpy_arrays_once_per_batch():
    seen = []

    def value(v, x):
        seen.append((type(x), v.shape, x.shape))
        return scipy.special.iv(v, x)

    bessel = custom_binary(value, None, scipy.special.ivp, host=True)
    x = np.linspace(1, 2, 5)
    assert_allclose(
        jax.jit(jax.vmap(jax.grad(bessel, 1), (None, 0)))(0.5, x), scipy.special.ivp(0.5, x)
    )
    assert seen == [(np.ndarray, (5,), (5,))]


def test_host_partials_that_are_primitives_give_higher_orders():
    psi = custom_unary(scipy.special.psi, lambda x: scipy.special.polygamma(1, x), host=True)
    log_gamma = custom_unary(custom_unary(scipy.special.gammaln, scipy.special.psi, host=True), psi)
    assert_allclose(jax.hessian(log_gamma)(1.0), np.pi**2 / 6)


@pytest.mark.parametrize(
    "x",
    [
        [1, 2, 3],
        (1, 2.0, 3),
        range(1, 4),
        np.arange(1, 4, dtype=np.uint8),
        np.arange(1, 4, dtype=">f8"),
        jnp.arange(1, 4),
        [jnp.float64(1), 2, 3],
        [Fraction(1), 2, 3],
        pd.Series([1, 2, 3], index=[7, 8, 9]),
        pd.Series([1, 2, 3], dtype="Int64"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_input_as_people_pass_it(x):
    assert_allclose(special.gammaincc(x=x, a=1), np.exp([-1, -2, -3]), rtol=1e-14)


def test_large_integers_do_not_wrap():
    with jax.enable_x64(False):
        for x in (2**40, np.array([2**40]), [2**40], np.int64(2**40)):
            assert_allclose(root(x), 2**20)
    assert_allclose(root(10**30), 1e15)


def test_empty_input():
    assert special.betainc([], 1, 0.5).shape == special.gammaln([]).shape == (0,)
    assert jax.grad(lambda a: special.gammainc(a, np.zeros((0, 2))).sum())(1.0) == 0


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
def test_precision_follows_the_input(dtype):
    value, slope = jax.value_and_grad(special.gammainc, 1)(1, jnp.asarray(2, dtype))
    assert value.dtype == slope.dtype == root_of_sum(jnp.ones(2, dtype)).dtype == dtype
    assert_allclose(
        [float(value), float(slope)],
        [-np.expm1(-2), np.exp(-2)],
        rtol=4 * float(jnp.finfo(dtype).eps),
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((1j, 1), r"Argument 0 \(a\) of gammainc is complex"),
        ((1.0, jnp.array(1j)), r"Argument 1 \(x\) of gammainc is complex"),
        ((1, "2"), r"Argument 1 \(x\).*real numbers"),
        ((None, 1), r"Argument 0 \(a\).*real numbers"),
        (([[1], [1, 2]], 1), "not a rectangular array"),
        ((np.ma.array([1.0]), 1), "masked"),
        (([1, 2], [1, 2, 3]), r"argument 0 \(a\) has shape \(2,\)"),
        ((1,), "missing a required argument: 'x'"),
    ],
)
def test_bad_input_names_its_cause(args, message):
    with pytest.raises((TypeError, ValueError), match=message):
        special.gammainc(*args)


def test_check_partials_passes_right_ones():
    check_partials(special.betainc, 3, 1, [0.5, 1e-9, 0.999])
    check_partials(special.gammainc, 1e6, 1.001e6)
    check_partials(special.polygamma, 1, 2.5)
    check_partials(custom_unary(jnp.exp, jnp.exp), np.float32([0, 1e-20, -300, 80]))
    check_partials(custom_unary(jnp.cos, lambda x: -jnp.sin(x)), [0, np.pi, 1e6])
    check_partials(raised, 2, 3, argnums=0)
    check_partials(roots, [1.0, 2.0])
    check_partials(lambda p: root_of_sum(p["x"]), {"x": np.ones((2, 2))})


@pytest.mark.parametrize("factor", [1.0001, 0, -1, np.nan])
def test_check_partials_names_a_wrong_one(factor):
    f = custom_binary(
        lambda a, b: 1e-20 * a * b**2,
        lambda a, b: 1e-20 * b**2,
        lambda a, b: 2e-20 * factor * a * b,
    )
    with pytest.raises(AssertionError, match=r"^The partial in argument 1 \(b\)") as caught:
        check_partials(f, 2, [3, 4])
    assert "argument 0" not in str(caught.value)
    g = atomic(lambda p: p["w"] @ p["w"], lambda p: {"w": 2 * p["w"] * jnp.array([1, factor])})
    with pytest.raises(AssertionError, match=r"argument 0 \(p\)\['w'\].*index \[1\]"):
        check_partials(g, {"w": [1.0, 2.0]})


def test_check_partials_refuses_a_point_that_it_cannot_judge():
    with pytest.raises(ValueError, match="inside the domain"):
        check_partials(root, -1.0)


def test_under_default_settings():
    """Importing changes nothing, and float64 works inside a block."""
    program = """if True:
        import os, jax, numpy as np, scipy.special as sp
        before = dict(jax.config.values), dict(os.environ)
        import jaxtape
        assert before == (dict(jax.config.values), dict(os.environ))
        assert jaxtape.special.gammainc(2, 3).dtype == np.float32
        host = jaxtape.custom_unary(sp.gammaln, sp.psi, host=True)
        jaxtape.check_partials(host, np.linspace(1, 9, 200_000))
        with jax.enable_x64(True):
            assert jax.jit(jax.grad(host))(2.5) == sp.psi(2.5)
            assert abs(jaxtape.special.gammainc(2, 3) - sp.gammainc(2, 3)) < 1e-15
    """
    environment = {k: v for k, v in os.environ.items() if k != "JAX_ENABLE_X64"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_vmap_over_any_axis_of_a_square_array(axis):
    flip = atomic(lambda x: x.T**2, pullback=lambda cotangent, _, x: 2 * x * cotangent.T)
    x, weights = np.random.default_rng(0).uniform(1, 2, (2, 3, 3, 3))
    for ours, plain in [
        (flip, lambda x: x.T**2),
        (root, jnp.sqrt),
        (special.log1pmx, lambda x: jnp.log1p(x) - x),
    ]:
        losses = [
            lambda x, f=f: jnp.sum(weights * jax.vmap(f, axis)(x) ** 2) for f in (ours, plain)
        ]
        assert_allclose(*(jax.grad(jax.jit(loss))(x) for loss in losses), rtol=1e-12)
