"""Time compiled tapes beside CasADi SX and hand-written JAX, and the eager tape beside autograd.

python benchmarks/tape.py [NODES ...] [PROGRAM ...]

Times are for one value and gradient in float64. The exit status is 1 if a goal is missed.
"""

import operator
import resource
import sys
import time
from functools import partial

import autograd
import autograd.numpy as anp
import casadi
import jax
import jax.numpy as jnp
import numpy as np

import jaxtape
import programs
from timing import Report, fastest

JUDGED_AT = 100_000


class OtherTape:
    """The tape's methods on another library's numbers."""

    add, subtract = staticmethod(operator.add), staticmethod(operator.sub)
    multiply, divide = staticmethod(operator.mul), staticmethod(operator.truediv)
    pow, constant = staticmethod(operator.pow), float

    def __init__(self, library):
        for name in ("exp", "log", "log1p", "sin", "cos", "tanh"):
            setattr(self, name, getattr(library, name))

    def sigmoid(self, x):
        return 1 / (1 + self.exp(-x))


def with_casadi(model):
    x = casadi.SX.sym("x", model.x0.size)
    y = model.program(OtherTape(casadi), casadi.vertsplit(x))
    function = casadi.Function("f", [x], [y, casadi.densify(casadi.gradient(y, x))])
    buffer, run = function.buffer()  # the call with the least overhead
    arrays = model.x0.copy(), np.zeros(1), np.zeros(model.x0.size)
    buffer.set_arg(0, memoryview(arrays[0]))
    buffer.set_res(0, memoryview(arrays[1]))
    buffer.set_res(1, memoryview(arrays[2]))
    return lambda keep=(function, buffer): run() or arrays[2]


def compiled_tapes(report, nodes, makers):
    columns = "jaxtape", "value_and_gradient", "by hand", "over by hand", "CasADi", "CasADi over"
    report.table(f"Microseconds at about {nodes:,} nodes", "program", *columns, "build, s")
    gains = []
    for make in makers:
        model = make(nodes)
        x = jnp.asarray(model.x0)
        start = time.perf_counter()
        f = jaxtape.compile(model.program, model.x0, strict=True)
        ours = partial(jax.jit(jax.value_and_grad(f)), x)
        gradient = np.asarray(ours()[1])
        build = time.perf_counter() - start
        peers = {}
        if model.by_hand:
            peers["hand"] = partial(jax.jit(jax.value_and_grad(model.by_hand)), x)
            np.testing.assert_allclose(gradient, peers["hand"]()[1], rtol=1e-7)
        if make is not programs.custom_nodes:  # SX has no log-gamma
            peers["casadi"] = with_casadi(model)
            np.testing.assert_allclose(gradient, peers["casadi"](), rtol=1e-6)
        mine, direct, *others = (
            np.array(fastest(ours, partial(f.value_and_gradient, model.x0), *peers.values())) * 1e6
        )
        hand, sx = (
            dict(zip(peers, others, strict=True)).get(name, np.nan) for name in ("hand", "casadi")
        )
        met = build <= (3 if nodes <= JUDGED_AT else 30)
        if nodes == JUDGED_AT:
            met &= mine <= (1.5 * hand if model.by_hand else 3 * sx)
        report.row(make.__name__, mine, direct, hand, mine / hand, sx, sx / mine, build, met=met)
        gains += [sx / mine] * (len(peers) == 2)
    if nodes == JUDGED_AT and gains:
        mean = np.exp(np.mean(np.log(gains)))
        report.row("geometric mean, with structure", *[""] * 5, mean, "", met=mean >= 10)


def eager_tape(report, makers):
    report.table(
        "Eager: ns per node to record and sweep", "program", "jaxtape", "autograd", "ratio"
    )
    for make in (make for make in makers if make is not programs.custom_nodes):
        model = make(20_000)

        def ours(model=model):
            tape = jaxtape.ReverseTape()
            tape.reverse(model.program(tape, [tape.variable(x) for x in model.x0]))
            return tape.size()

        theirs = autograd.grad(lambda xs, model=model: model.program(OtherTape(anp), list(xs)))
        mine, other = np.array(fastest(ours, partial(theirs, model.x0.tolist()))) * 1e9 / ours()
        report.row(make.__name__, mine, other, other / mine, met=other >= 10 * mine)


def main():
    jax.config.update("jax_enable_x64", True)
    sizes = [int(word) for word in sys.argv[1:] if word.isdigit()]
    everything = programs.REGULAR + programs.RECURRENT + programs.UNSTRUCTURED
    makers = [make for make in everything if make.__name__ in sys.argv] or everything
    report = Report()
    if not sizes:
        eager_tape(report, makers[:2] + makers[6:7])
    for nodes in sizes or (100, 10_000, JUDGED_AT, 1_000_000):
        compiled_tapes(report, nodes, makers)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\nPeak memory, peers included: {peak:.2f} GB")
    return int(report.misses > 0)


if __name__ == "__main__":
    sys.exit(main())
