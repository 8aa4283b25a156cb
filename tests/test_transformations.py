"""Every operation under every JAX transformation, against derivatives from Arb."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flint import arb
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

from jaxtape import special
from operations import OPERATIONS
from oracle import derivative


def along_a_line(function, point, moving=None):
    """A function of one number that moves the first `moving` arguments through the point.

    Cubing makes the cotangent depend on t, which tests the rule of the value within a rule.
    """

    def moved(t):
        line = [x + (t - 1) * x / 2 ** (i + 2) for i, x in enumerate(point[:moving])]
        value = function(*line, *point[len(line) :])
        return value * value * value

    return moved


def jvp(f):
    return lambda t: jax.jvp(f, [t], [jnp.ones_like(t)])[1]


def in_scan(f):
    return lambda t: lax.scan(
        lambda s, w: (s + w * f(t + 0 * s), None), 0 * t, jnp.array([0.25, 0.75])
    )[0]


def in_while_loop(f):
    return lambda t: lax.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] + f(t) / 2), (0, 0 * t)
    )[1]


def mean_of_vmap(f):
    return lambda t: jax.vmap(f)(jnp.stack([t] * 3)).mean()


def mesh(kind):
    return jax.make_mesh((4,), ("i",), axis_types=(kind,), devices=jax.devices("cpu"))


def in_shard_map(f):
    mapped = jax.shard_map(jax.vmap(f), mesh=mesh(AxisType.Auto), in_specs=P("i"), out_specs=P("i"))
    return lambda t: mapped(jnp.stack([t] * 8)).mean()


grad = jax.grad

# name -> (the transformation, the order of the derivative that it gives, needs forward mode)
TRANSFORMATIONS = {
    "jit": (lambda f: f, 0, False),
    "grad": (grad, 1, False),
    "jvp": (jvp, 1, True),
    "jacfwd": (jax.jacfwd, 1, True),
    "vmap_of_grad": (lambda f: mean_of_vmap(grad(f)), 1, False),
    "grad_of_vmap": (lambda f: grad(mean_of_vmap(f)), 1, False),
    "grad_of_scan": (lambda f: grad(in_scan(f)), 1, False),
    "grad_in_while_loop": (lambda f: in_while_loop(grad(f)), 1, False),
    "jvp_of_while_loop": (lambda f: jvp(in_while_loop(f)), 1, True),
    "checkpoint": (lambda f: grad(jax.checkpoint(f)), 1, False),
    "shard_map": (lambda f: grad(in_shard_map(f)), 1, False),
    "hessian": (jax.hessian, 2, True),
    "reverse_over_reverse": (lambda f: grad(grad(f)), 2, False),
    "hessian_of_scan": (lambda f: jax.hessian(in_scan(f)), 2, True),
    "third": (lambda f: grad(jvp(grad(f))), 3, True),
}


# Our special functions share one rule and take seconds to compile. Each is traced under every
# transformation above, and one of each kernel's variants is run under these, which nest them.
NESTED = {
    "reverse": (lambda f: grad(jax.checkpoint(in_scan(in_shard_map(f)))), 1),
    "third": (lambda f: jvp(in_while_loop(grad(grad(in_scan(f))))), 3),
}
BUILT_IN = [name for name in OPERATIONS if name in special.__all__]
VARIANTS = r"\w*(gamma|beta)incc?|\w+ccinv|stdtr(it)?|[ik]ve?|\w*chndtrc|log_chndtr|bivariate_ndtr"
KERNELS = [
    "gammainc",
    "log_betaincc",
    *(name for name in BUILT_IN if not re.fullmatch(VARIANTS, name)),
]


@functools.cache
def expected(name, order, moving=None):
    _, oracle, point, *_ = OPERATIONS[name]
    line = along_a_line(lambda *args: oracle(*map(arb, args)), point, moving)
    return derivative(line, [1.0], (0,) * order)


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name not in BUILT_IN])
def test_transformation(name, transformation):
    operation, (transform, order, forward) = OPERATIONS[name], TRANSFORMATIONS[transformation]
    function = jax.jit(transform(along_a_line(operation.function, operation.point)))
    if order > operation.order or forward > operation.forward:
        with pytest.raises(NotImplementedError, match="host"):
            function(1.0)
    else:
        assert_allclose(function(1.0), expected(name, order), rtol=1e-10)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_traces_under_each_transformation(name):
    function = along_a_line(OPERATIONS[name].function, OPERATIONS[name].point)
    for transform, *_ in TRANSFORMATIONS.values():
        result = jax.eval_shape(transform(function), 1.0)
        assert (result.shape, result.dtype) == ((), np.float64)


@pytest.mark.parametrize("name", [name for name in KERNELS if len(OPERATIONS[name].point) > 1])
def test_hessian_lowers_with_scalars_beside_arrays(name):
    function, _, point, *_ = OPERATIONS[name]
    for position in (len(point) - 1,):

        def total(p, position=position):
            return function(
                *(x * np.ones(3) if i == position else x for i, x in enumerate(p))
            ).sum()

        assert (
            jax.jit(jax.hessian(total)).lower(np.array(point)).out_info.shape == (len(point),) * 2
        )


@pytest.mark.parametrize("transformation", NESTED)
@pytest.mark.parametrize("name", KERNELS)
def test_built_in_under_nested_transformations(name, transformation):
    operation, (transform, order) = OPERATIONS[name], NESTED[transformation]
    # Every mixed third derivative of a large kernel would take half a minute to compile.
    moving = 1 if order == 3 and name not in ("gammainc", "owens_t") else None
    function = jax.jit(transform(along_a_line(operation.function, operation.point, moving)))
    assert_allclose(function(1.0), expected(name, order, moving), rtol=1e-10)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if not OPERATIONS[name].host])
def test_export_in_float32(name):
    operation = OPERATIONS[name]
    function = jax.value_and_grad(along_a_line(operation.function, operation.point))
    with jax.enable_x64(False):
        exported = jax.export.export(jax.jit(function), platforms=["cpu", "cuda", "tpu"])(
            np.float32(1)
        )
        assert "f64" not in exported.mlir_module()
        if name in KERNELS or name not in BUILT_IN:
            found = jax.jit(exported.call)(np.float32(1))
            assert_allclose(found, [expected(name, 0), expected(name, 1)], rtol=1e-4)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("name", ["custom_binary", "betaln", "log_gammaincc"])
def test_sharded_data_and_a_shared_parameter(name, kind):
    function, oracle, (first, second), *_ = OPERATIONS[name]
    with jax.set_mesh(mesh(kind)):
        data = jax.device_put(np.full(8, second), NamedSharding(mesh(kind), P("i")))
        found = jax.jit(grad(lambda a, x: function(a, x).mean()))(first, data)
    assert_allclose(found, derivative(oracle, (first, second), (0,)), rtol=1e-12)
