"""`sample`."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from .chains import Chains
from .devices import Runner, platform_of
from .fit import Fit, Run, collect, progress_bar, whole_number
from .metric import Floats
from .target import Constant, SamplingWarning, Target, as_data, from_data, make_target
from .warmup import Warmup, start_chains

_DEEPEST = 20


def sample(
    logdensity: Callable[..., Any],
    initial: Any,
    chains: int = 4,
    warmup: int = 1000,
    draws: int = 1000,
    seed: Any = 0,
    progress: bool = True,
    *,
    args: tuple[Any, ...] = (),
    lower: Any = None,
    upper: Any = None,
    target_accept: float | None = None,
    max_depth: int = 10,
    mesh: Mesh | None = None,
    transform: Callable[..., Any] | None = None,
) -> Fit:
    """Draw from a density with NUTS, in float64 where the device has it.

    Args:
        logdensity: `logdensity(parameters, *args)`, a JAX function that gives a scalar.
        initial: an array or a pytree of the parameters. Each chain starts near it.
        chains: how many. With a mesh, a multiple of its devices.
        warmup: the draws in each chain that tune the sampler, and are dropped.
        draws: the draws kept in each chain.
        seed: an integer or a JAX key. The same seed gives the same draws.
        progress: show a bar on a terminal or in a notebook.
        args: data. Arrays and floats may change between calls without compiling again.
        lower: bounds, like `initial`. A number covers a whole subtree, and None, an infinity
            or a missing key means no bound. The log Jacobian is added for you.
        upper: likewise.
        target_accept: the mean acceptance that sets the step size. By default it is 0.8, and
            rises if warmup meets divergences.
        max_depth: a trajectory has fewer than `2**max_depth` steps.
        mesh: spread the chains over these devices.
        transform: `transform(parameters, *args)` gives what to keep in place of each draw.
    """
    chains, warmup = whole_number("chains", chains, 1), whole_number("warmup", warmup, 0)
    draws, max_depth = (
        whole_number("draws", draws, 1),
        whole_number("max_depth", max_depth, 1, _DEEPEST),
    )
    if target_accept is not None and not 0 < target_accept < 1:
        raise ValueError(f"target_accept must be between 0 and 1, but it is {target_accept}.")
    if mesh is not None and chains % mesh.size:
        raise ValueError(f"chains must be a multiple of the mesh's {mesh.size} devices.")
    if not isinstance(args, tuple):
        raise TypeError("args must be a tuple. For one argument, write args=(data,).")
    if isinstance(seed, jax.Array) and (seed.ndim or not jnp.issubdtype(seed.dtype, jnp.number)):
        seed = jax.random.key_data(seed).tolist()
    else:
        seed = whole_number("seed", seed, 0, 2**128)
    target, start = make_target(logdensity, initial, lower, upper)
    dtype = np.float32 if platform_of(mesh) == "tpu" else np.float64
    with jax.enable_x64(dtype == np.float64):
        data = as_data(args, dtype)

    def started(target: Target) -> Chains:
        state = Chains(
            Runner(target, max_depth, data, chains, mesh), chains, len(start), seed, dtype
        )
        start_chains(state, start)
        return state

    try:
        state = started(target)
    except TypeError as error:
        if "float32" not in str(error) or "float64" not in str(error):
            raise
        state = started(dataclasses.replace(target, single=True))
        warnings.warn(
            "The log density mixes float32 arrays with its float64 input where JAX forbids that, "
            "so it runs in float32. Pass those arrays through args, or as NumPy doubles.",
            SamplingWarning,
            stacklevel=2,
        )

    def present(flat: Floats) -> Any:
        if transform is None:
            return target.unflatten(flat)
        with jax.enable_x64(dtype == np.float64):
            kept = _transformed(Constant.of(transform), target.unflatten(flat.astype(dtype)), data)
        return jax.tree.map(np.asarray, kept)

    with progress_bar(warmup + draws, progress) as bar:
        tuner = Warmup(state, max_depth, target_accept, bar.update)
        tuner.run(warmup)
        return collect(Run(state, max_depth, present, tuner.restarts), draws, bar)


@jax.jit
def _transformed(transform: Constant, draws: Any, data: Any) -> Any:
    def one(parameters: Any) -> Any:
        return transform.value(parameters, *from_data(data))

    return jax.vmap(lambda chain: jax.lax.map(one, chain))(draws)
