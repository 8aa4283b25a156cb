import gc
import os
import re

import jax
import pytest
from hypothesis import settings

from jaxtape import special, stats

# Most of the time to compile goes to LLVM's optimiser. The scored special functions ask for it.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=0"
gc.set_threshold(200_000)  # JAX caches millions of objects, and scanning them is slow
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# For each slow test, the special functions that wait for `-m thorough`. Each is a variant of a
# kernel that the default run puts through that test, or is built from such kernels.
THOROUGH = {
    "test_values_and_partials": r"(gamma|beta)incc|.*ccinv|log_(beta|gamma)inc|(log_)?chndtrc"
    r"|[ik]v|bivariate_ndtr",
    "test_second_derivatives": r"(log_)?(beta|gamma)inc|stdtr(it)?|.*(inv|chndtr)"
    r"|gammaincc|ive|kv|hyp2f1",
    "test_built_in_under_nested_transformations": r".*(inc|incc|inv|stdtr|log_[ik]v"
    r"|chndtr|hyp.*|bivar.*)",
    "test_beyond_the_tables": r".*ccinv|log_chndtrc?",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of one function run in one worker, which then compiles it once."""
    for item in items:
        name = getattr(item, "callspec", None) and item.callspec.params.get("name")
        if name in special.__all__ or name in stats.__all__:
            item.add_marker(pytest.mark.xdist_group(name))
        if name in special.__all__ and re.fullmatch(THOROUGH.get(item.originalname, ""), name):
            item.add_marker(pytest.mark.thorough)
