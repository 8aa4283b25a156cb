"""The eager tape: JDistlib's behaviour, the guards against misuse, and the extensions."""

import copy
import dataclasses
import math
import sys

import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import jaxtape
from jaxtape import ReverseTape, registry, special


@pytest.fixture
def tape():
    return ReverseTape()


def swept(method, *values):
    """The value of one node, then its partials."""
    tape = ReverseTape()
    handles = [tape.variable(x) for x in values]
    output = (
        getattr(tape, method)(*handles) if hasattr(tape, method) else tape.apply(method, *handles)
    )
    tape.reverse(output)
    return [tape.value(output), *map(tape.adjoint, handles)]


FORMULAS = {
    **{
        name: getattr(mp, name)
        for name in [
            "exp",
            "expm1",
            "log",
            "log1p",
            "sqrt",
            "sin",
            "cos",
            "tanh",
            "sigmoid",
            "tan",
            "sinh",
            "cosh",
            "log10",
        ]
    },
    **{f"arc{name}": getattr(mp, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "negate": lambda x: -x,
    "absolute": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "log2": lambda x: mp.log(x, 2),
    "sign": mp.sign,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    "maximum": max,
    "minimum": min,
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "less": lambda a, b: mp.mpf(a < b),
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_operations_on_the_tape_and_on_arrays(name):
    point = (0.7, 1.9)[: registry.describe(name).arity]
    orders = np.eye(len(point), dtype=int).tolist()
    wanted = [
        float(FORMULAS[name](*point)),
        *(float(mp.diff(FORMULAS[name], point, n)) for n in orders),
    ]
    assert_allclose(swept(name, *point), wanted, rtol=1e-14)
    assert_allclose(registry.find(name)(*([x, x] for x in point)), [wanted[0]] * 2, rtol=1e-14)
    jaxtape.check_partials(registry.find(name), *point)


@pytest.mark.parametrize(
    ("method", "values", "wanted"),
    [
        ("log", [-1], [nan, -1]),
        ("log", [0], [-inf, inf]),
        ("log1p", [-1], [-inf, inf]),
        ("sqrt", [0], [0, inf]),
        ("sqrt", [-1], [nan, nan]),
        ("exp", [1000], [inf, inf]),
        ("expm1", [1000], [inf, inf]),
        ("sin", [inf], [nan, nan]),
        ("divide", [1, 0], [inf, inf, -inf]),
        ("divide", [1, -0.0], [-inf, -inf, -inf]),
        ("divide", [0, 0], [nan, inf, nan]),
        ("pow", [-2, 3], [-8, 12, 0]),
        ("pow", [-2, 0.5], [nan, nan, 0]),
        ("pow", [0, -1], [inf, -inf, 0]),
        ("pow", [0, 0], [1, 0, 0]),
        ("pow", [10, 400], [inf, inf, inf]),
        ("sigmoid", [-1000], [0, 0]),
        ("tanh", [20], [1, 4 * math.exp(-40)]),
        ("absolute", [0], [0, 0]),
    ],
)
def test_ieee_results(method, values, wanted):
    assert_allclose(swept(method, *values), wanted, rtol=1e-14)


def test_handles_marks_and_capacity():
    tape = ReverseTape(initial_capacity=2)
    x = tape.variable(3)
    handles = [x, tape.multiply(x, 2.0), tape.subtract(1.0, x), tape.constant(5), tape.sum([0, 1])]
    assert handles == [0, 1, 2, 3, 4]
    assert [tape.value(h) for h in range(5)] == [3, 6, -2, 5, 9]
    assert tape.mark() == tape.size() == len(tape.graph) == 5
    tape.rewind(2)
    assert (tape.size(), tape.capacity(), tape.exp(copy.deepcopy(x))) == (2, 8, 2)
    tape.reset()
    assert (tape.size(), tape.capacity()) == (0, 8)


def test_reverse_clears_seeds_and_skips(tape):
    x, c = tape.variable(0.0), tape.constant(4.0)
    root = tape.sqrt(x)
    y = tape.add(tape.multiply(root, 0.0), tape.multiply(tape.exp(x), c))
    later = tape.negate(y)
    tape.reverse(later)
    tape.reverse(y)
    assert [tape.adjoint(h) for h in (x, c, root, y, later, tape.constant(1))] == [4, 1, 0, 1, 0, 0]
    tape.rewind(y)
    assert tape.adjoint(tape.constant(1)) == 0


def test_custom_nodes_copy_their_arrays(tape):
    a, b = tape.variable(1), tape.variable(2)
    parents, partials = np.array([a, b, a]), np.array([1.0, 2, 4])
    nodes = [
        tape.atomic(7, parents, partials),
        tape.customUnary(a, 1.0, 10),
        tape.customBinary(a, b, 1, leftPartial=100, rightPartial=200),
        tape.custom_binary(a, b, 1, 1000, right_partial=2000),
        tape.atomic(3, [], []),
    ]
    parents[:], partials[:] = 0, 0
    tape.reverse(total := tape.sum(nodes))
    assert (tape.value(total), tape.adjoint(a), tape.adjoint(b)) == (13, 1115, 2202)


def other_tapes_handle():
    return ReverseTape().variable(1.0)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t, x: t.multiply(x, 2), r"2\.0.*tape\.handle\(2\)"),
        (lambda t, x: t.pow(np.int64(0), x), r"tape\.handle\(0\)"),
        (lambda t, x: t.apply("gammainc", 2, x), r"2\.0"),
        (lambda t, x: t.apply("cumsum", np.array([x, x])), "as a list"),
        (lambda t, x: t.dot([x], [1]), r"1\.0"),
        (lambda t, x: t.dot([x], [1.0, 2.0]), "lengths 1 and 2"),
        (lambda t, x: x + x, r"tape\.add"),
        (lambda t, x: 2 * x, r"tape\.multiply"),
        (lambda t, x: np.float64(2) / x, r"tape\.divide"),
        (lambda t, x: -x, r"tape\.negate"),
        (lambda t, x: math.exp(x), r"tape\.value"),
        (lambda t, x: t.constant(x), r"tape\.value"),
        (lambda t, x: t.exp(1.0), "must be an integer"),
        (lambda t, x: t.exp(-1), "no handle -1"),
        (lambda t, x: t.reverse(9), "no handle 9"),
        (lambda t, x: t.add(x, other_tapes_handle()), "another tape"),
        (lambda t, x: t.value(other_tapes_handle()), "another tape"),
        (lambda t, x: t.add(x, "1"), "real number"),
        (lambda t, x: t.variable(1j), "real number"),
        (lambda t, x: t.rewind(5), "from 0 to the size"),
        (lambda t, x: t.rewind(-1), "from 0 to the size"),
        (lambda t, x: t.rewind(2), "among the outputs"),
        (lambda t, x: t.atomic(1.0, [x], [1.0, 2.0]), "1 parents but 2 partials"),
        (lambda t, x: t.atomic(1.0, None, None), "must be a sequence"),
        (lambda t, x: t.apply("gammainc", x), "takes 2 operands"),
        (lambda t, x: t.apply("absent", x), "No operation is named"),
        (lambda t, x: t.apply("dot", [x], [x, x]), "shape"),
        (lambda t, x: ReverseTape(0), "at least 1"),
    ],
)
def test_misuse_raises_and_leaves_the_tape(tape, misuse, message):
    x = tape.variable(2.0)
    tape.reverse(tape.apply("cumsum", [x, x])[1])
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        misuse(tape, x)
    assert (tape.size(), tape.value(x), tape.adjoint(x)) == (3, 2, 2)


@pytest.mark.parametrize("clear", [ReverseTape.reset, lambda tape: tape.rewind(0)])
def test_a_stale_handle_raises_though_its_position_is_filled(tape, clear):
    stale = tape.variable(1.0)
    clear(tape)
    tape.variable(2.0)
    for use in (tape.value, tape.exp, lambda h: tape.add(h, 1.0), lambda h: tape.add(1.0, h)):
        with pytest.raises(ValueError, match="stale"):
            use(stale)


def test_where_hides_the_side_not_taken(tape):
    x = tape.variable(-4.0)
    y = tape.where(tape.greater(x, 0.0), tape.sqrt(x), tape.multiply(x, x))
    tape.reverse(y)
    assert (tape.value(y), tape.adjoint(x)) == (16, -8)
    assert tape.value(tape.where(False, x, 1.5)) == 1.5


@pytest.mark.parametrize("data", [[3.0, 4.0], np.array([3, 4]), pd.Series([3, 4], index=[5, 6])])
def test_dot_and_apply_with_data(tape, data):
    xs = [tape.variable(1), tape.variable(2)]
    for y in (tape.dot(xs, data), tape.apply("dot", data, xs)):
        tape.reverse(y)
        assert [tape.value(y), *map(tape.adjoint, xs)] == [11, 3, 4]


def test_a_node_with_many_outputs(tape):
    a, b, c = map(tape.variable, [4, 2, 5])
    factor = tape.apply("cholesky", [[a, b], [b, c]])
    assert [[tape.value(h) for h in row] for row in factor] == [[2, 0], [1, 2]]
    tape.reverse(tape.multiply(factor[0][0], factor[1][1]))  # sqrt(a c - b b)
    assert_allclose([tape.adjoint(h) for h in (a, b, c)], [5 / 8, -1 / 2, 1 / 2])
    node, product = tape.graph[3:]
    assert (node.shape, node.users, product.inputs) == ((2, 2), (product,), ((node, 0), (node, 3)))
    parts = tape.apply(lambda x, i: {"all": 2 * x, "one": x[i[0]]}, [a, b], np.array([1]))
    assert (tape.value(parts["one"]), len(parts["all"])) == (2, 2)


def test_registry(tape):
    assert registry.find("absent") is None and not registry.has("absent")
    assert all(registry.find(name) is getattr(special, name) for name in special.__all__)
    assert registry.describe("add").commutative and not registry.describe("add").expensive
    assert [
        registry.describe(n).kind for n in ("exp", "sum", "cumsum", "float32", "transpose")
    ] == list(registry.Kind)[:5]
    assert registry.describe("sum").result_types(np.ones(3, np.float32)).dtype == np.float32
    with pytest.raises(TypeError, match="argument"):
        registry.find("add")(1.0)

    x = tape.variable(2.0)
    cube = jaxtape.custom_unary(lambda x: x**3, lambda x: 3 * x**2)
    registry.register("test_mine", cube)
    first = tape.apply("test_mine", x)
    registry.register("test_mine", jnp.square, arity=1)
    tape.reverse(tape.add(first, tape.apply("test_mine", x)))
    assert tape.adjoint(x) == 12 + 4
    assert registry.find("test_mine") is jnp.square
    assert tape.graph[1].operation.function is cube


def test_graph_view(tape):
    x = tape.name(tape.variable(2.0), 'a "b" \\ <c>&\n')
    with tape.scope("prior"), tape.scope("scale"):
        tape.multiply(x, 3.0)
        line = sys._getframe().f_lineno - 1
    first, second = graph = tape.graph
    tape.exp(x)
    assert len(graph) == 2 and first.name != second.name
    assert (second.operation.name, second.inputs, second.numbers) == (
        "multiply",
        ((first, 0),),
        (3.0,),
    )
    assert (second.shape, second.dtype, second.placement, second.runs_after) == (
        (),
        float,
        "device",
        (first,),
    )
    assert second.provenance == ((f"{__file__}:{line}",), ("prior", "scale"))
    assert r'[label="a \"b\" \\ <c>&amp;\n\nvariable_0"]' in graph.to_dot()
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.name = "other"


def test_diagnose(tape):
    x = tape.variable(0.0)
    assert tape.diagnose() is None
    tape.log(tape.negate(tape.name(tape.sqrt(x), "root")))
    line = sys._getframe().f_lineno - 1
    assert (
        tape.diagnose()
        == f"Handle 1 (root) has the partial inf in handle 0: sqrt(0.0) at {__file__}:{line}"
    )
    tape.rewind(1)
    tape.apply("log_gammainc", 2.0, x)
    assert "the value -inf: log_gammainc(2.0, 0.0)" in tape.diagnose()
    assert_array_equal(tape.value(1), -inf)
