"""Lowering for accelerators, and sharded data and chains, in one process and in two."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from numpy.testing import assert_allclose

import cluster
import jaxtape
from cases import CASES
from jaxtape import registry, stats
from jaxtape.sampling import devices
from jaxtape.sampling.chain import Plan, Tuning
from jaxtape.sampling.metric import Metric
from jaxtape.sampling.target import make_target

PLATFORMS = ["cpu", "cuda", "tpu"]


def assert_lowers(function, *args, platforms=PLATFORMS):
    """In float32, with no trace of float64."""
    with jax.enable_x64(False):
        text = jax.export.export(jax.jit(function), platforms=platforms)(*args).mlir_module()
    assert "f64" not in text


def test_the_table_of_cases_is_whole():
    public = {*jaxtape.special.__all__, *jaxtape.linalg.__all__, *stats.__all__}
    assert {name.split(".")[0] for name in CASES} == public
    assert {name for name in registry.names() if "." in name} < CASES.keys()


def lowered_by_default(name):
    """One method for each kernel that a family declares. The others share those."""
    family, _, method = name.partition(".")
    ranges = method in ("log_interval", "truncated_ppf") and family in (
        "gamma",
        "nbinom",
        "vonmises",
    )
    return ranges or method in ("", "logpdf", "logpmf", "logsf", "ppf")


@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(name, marks=[] if lowered_by_default(name) else pytest.mark.thorough)
        for name in CASES
        if name not in jaxtape.special.__all__  # test_transformations.py lowers these
    ],
)
def test_kernels_and_gradients_lower(kernel):
    case = CASES[kernel]
    args = [np.float32(x) for x in case.arguments(4)]
    assert_lowers(jax.value_and_grad(lambda *xs: case.function(*xs).sum(), case.wrt), *args)


@pytest.mark.parametrize(
    "family", ["gamma", "t", "expon", "betabinom", "wishart", "vonmises_fisher"]
)
def test_draws_and_their_gradients_lower(family):
    _, *parameters = CASES[f"{family}.logp{'m' if family == 'betabinom' else 'd'}f"].arguments(1)

    def total(key, parameters):
        return getattr(stats, family).rvs(key, *parameters, size=3000).sum()

    assert_lowers(jax.value_and_grad(total, 1), jax.random.key(0), [*map(np.float32, parameters)])


def test_a_compiled_tape_lowers():
    def program(tape, p):
        level = p[0]
        for y in np.linspace(1, 2, 200):
            level = tape.add(tape.multiply(level, p[1]), tape.apply("gamma.logsf", y, p[0]))
        return level

    assert_lowers(jax.value_and_grad(jaxtape.compile(program, [2, 0.5])), np.float32([2, 0.5]))


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("size", [3, 600])
def test_the_sampler_lowers(platform, size):
    target, _ = make_target(lambda x: stats.gamma.logpdf(x, 2).sum(), np.ones(size), 0, None)
    shapes = len(Plan._fields), (4, len(Tuning._fields) + 2 * size), (4, 8, size)
    args = (), Metric.diagonal(np.ones(size)).packed("f4"), *(np.zeros(s, "f4") for s in shapes)
    run = devices.program(target, 10, platform, None).__wrapped__
    assert_lowers(run, *args, np.zeros((4, 8, 2), np.uint32), platforms=[platform])


@pytest.fixture(scope="module")
def on_one_device():
    return cluster.results(None)


def assert_matches(found, wanted):
    assert_allclose(found["likelihood"], wanted["likelihood"], rtol=1e-12)
    assert_allclose(found["draws"], wanted["draws"], rtol=1e-6)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize(
    "kind", [pytest.param(AxisType.Auto, marks=pytest.mark.thorough), AxisType.Explicit]
)
def test_four_devices_match_one(kind, on_one_device):
    mesh = jax.make_mesh((4,), ("i",), axis_types=(kind,), devices=jax.devices("cpu"))
    assert_matches(cluster.results(mesh), on_one_device)
    with jax.set_mesh(mesh):
        fit = jaxtape.sample(
            cluster.normal_mean, jnp.zeros(2), args=(cluster.place(cluster.Y, mesh),)
        )
    assert_allclose(fit.draws.mean((0, 1))[0], cluster.Y.mean(), atol=0.002)


@pytest.mark.xdist_group("cluster")
def test_two_processes_match_one(on_one_device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, Path(cluster.__file__), str(port)]

    def output(process):
        done = subprocess.run([*command, process], capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(output, "01"):
            assert_matches(found, on_one_device)
