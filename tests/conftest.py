import gc

import jax
import pytest
from hypothesis import settings

from jaxtape import special, stats

gc.set_threshold(200_000)  # JAX caches millions of objects, and scanning them is slow
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of one function run in one worker, which then compiles it once."""
    for item in items:
        name = getattr(item, "callspec", None) and item.callspec.params.get("name")
        if name in special.__all__ or name in stats.__all__:
            item.add_marker(pytest.mark.xdist_group(name))
