"""Where the chains run: on threads of the CPU, vectorised on an accelerator, or over a mesh."""

import contextlib
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from .chain import advance
from .metric import Floats
from .target import Target

_WORTH_THREADS = 0.015  # seconds for a call

# With these, XLA keeps a small model's sums inside the one native function of the whole loop.
CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
}


@functools.lru_cache(maxsize=32)
def program(target: Target, levels: int, platform: str, mesh: Mesh | None) -> Any:
    """`advance`, with a leading axis of chains on its last three arguments and its results."""
    one = functools.partial(advance, target, levels)

    def in_turn(data: Any, metric: Any, plan: Any, *own: Any) -> Any:
        return lax.map(lambda own: one(data, metric, plan, *own), own)

    run: Callable[..., Any] = (
        in_turn if platform == "cpu" else jax.vmap(one, (None, None, None, 0, 0, 0))
    )
    options: dict[str, Any] = {"compiler_options": CPU_OPTIONS} if platform == "cpu" else {}
    if mesh is not None:
        shared, each = PartitionSpec(), PartitionSpec(mesh.axis_names)
        run = jax.shard_map(
            run, mesh=mesh, in_specs=(shared,) * 3 + (each,) * 3, out_specs=each, check_vma=False
        )
        options["out_shardings"] = NamedSharding(mesh, shared)  # every process adapts alike
    return jax.jit(run, **options)


def platform_of(mesh: Mesh | None) -> str:
    device = (
        mesh.devices.flat[0] if mesh else jax.config.jax_default_device or jax.default_backend()
    )
    return str(getattr(device, "platform", device))


class Runner:
    """Advances all chains, from NumPy arrays to NumPy arrays. On the CPU, a group to each core."""

    def __init__(self, target: Target, levels: int, data: Any, chains: int, mesh: Mesh | None):
        platform, self._data = platform_of(mesh), data
        spread = mesh is not None or any(len(x.devices()) > 1 for x in jax.tree.leaves(data))
        spread |= not jax.sharding.get_abstract_mesh().empty
        cores = 1 if spread or platform != "cpu" else os.cpu_count() or 1
        # Groups are equal, so that they share one program.
        size = max(n for n in range(1, -(-chains // cores) + 1) if chains % n == 0)
        self._groups = [slice(start, start + size) for start in range(0, chains, size)]
        if mesh is not None:
            mesh = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))
            self._data = jax.tree.map(np.asarray, data)
        self._mesh, self._program = mesh, program(target, levels, platform, mesh)
        self._pace = 0.0  # seconds for one draw of every chain

    def __call__(self, metric: Any, plan: Floats, *own: Any) -> tuple[Floats, Floats]:
        """The states, and the rows as (draws, chains, columns)."""
        draws, wide = int(plan[0]), plan.dtype == np.float64

        def run(group: slice) -> tuple[Floats, Floats]:
            placing = jax.set_mesh(self._mesh) if self._mesh else contextlib.nullcontext()
            with jax.enable_x64(wide), placing:
                states, rows = self._program(self._data, metric, plan, *(x[group] for x in own))
            return np.asarray(states), np.asarray(rows)[:, :draws]

        start = time.perf_counter()
        if len(self._groups) > 1 and self._pace * draws > _WORTH_THREADS:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                found = list(pool.map(run, self._groups))
        else:
            found = list(map(run, self._groups))
        self._pace = (time.perf_counter() - start) / draws
        states, rows = (np.concatenate(parts, dtype=float) for parts in zip(*found, strict=True))
        return states, rows.swapaxes(0, 1)
