"""One program for one device, a mesh, or two processes: `python cluster.py PORT PROCESS`."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import jaxtape
from jaxtape import stats

RNG = np.random.default_rng(0)
Y, X, COUNTS = RNG.gamma(2.5, size=8192), RNG.normal(size=(8192, 2)), RNG.poisson(3, 8192)


def likelihood(p, y, x, counts):
    lives = jnp.where(
        y > 4, stats.gamma.logsf(y, p[0], 0, p[1]), stats.gamma.logpdf(y, p[0], 0, p[1])
    )
    rounded = stats.norm.log_interval(y, y + 1, p[0], p[1])
    return lives.sum() + rounded.sum() + stats.nbinom_log_glm(counts, x, p / 9, p[0])


def normal_mean(p, y):
    return stats.norm.logpdf(y, p[0], jnp.exp(p[1])).sum()


def place(x, mesh):
    sharding = NamedSharding(mesh, PartitionSpec("i"))
    return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])


def results(mesh):
    data = [place(x, mesh) if mesh else x for x in (Y, X, COUNTS)]
    with jax.set_mesh(mesh):
        value, gradient = jax.jit(jax.value_and_grad(likelihood))(np.array([2.0, 1.5]), *data)
    fit = jaxtape.sample(normal_mean, [2, 0], args=(Y[:50],), mesh=mesh)
    return {"likelihood": [float(value), *gradient.tolist()], "draws": fit.draws[:, ::100].tolist()}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(
        address,
        2,
        int(sys.argv[2]),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    print(json.dumps(results(jax.make_mesh((4,), ("i",)))))
