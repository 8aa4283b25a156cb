"""Run a NumPyro model through `jaxtape.sample`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_feasible, util

from .. import sampling
from ..sampling.target import as_data, from_data

_OPTIONS = "chains", "warmup", "draws", "seed", "progress", "target_accept", "max_depth", "mesh"


def _log_density(u: Any, model: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return -util.potential_energy(handlers.seed(model, 0), args, keywords, u)


def _sites(u: Any, model: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return util.constrain_fn(handlers.seed(model, 0), args, keywords, u, return_deterministic=True)


@jax.jit
def _origin(data: Any) -> dict[str, Any]:
    """Zeros for each latent site, in its unconstrained shape."""
    model, args, keywords = from_data(data)
    feasible = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_feasible)
    origin = {}
    for name, site in handlers.trace(feasible).get_trace(*args, **keywords).items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError(f"The plate {name} subsamples, and NUTS needs the whole density.")
        if site["type"] != "sample" or site["is_observed"]:
            continue
        if site["fn"].support.is_discrete:
            raise ValueError(f"The latent site {name} is discrete. Sum it out, or observe it.")
        origin[name] = jnp.zeros(
            biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
        )
    return origin


def sample(model: Callable[..., Any], *args: Any, **keywords: Any) -> sampling.Fit:
    """Sample the latent sites of `model(*args, **keywords)`, with its deterministic ones.

    `chains`, `warmup`, `draws`, `seed`, `progress`, `target_accept`, `max_depth` and `mesh` go
    to `jaxtape.sample`, and the other keywords to the model.
    """
    options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
    inputs = model, args, keywords
    with jax.enable_x64(True):
        shapes = _origin.eval_shape(as_data(inputs, float))
    origin = {name: np.zeros(site.shape) for name, site in shapes.items()}
    return sampling.sample(_log_density, origin, args=inputs, transform=_sites, **options)
