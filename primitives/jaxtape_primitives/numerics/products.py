"""Matrix products at full precision."""

import functools

import jax.numpy as jnp
from jax import Array, lax


def matmul(a: Array, b: Array) -> Array:
    """Accelerators must be asked for all of float32's digits, and asking slows the CPU."""
    exact = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    product: Array = lax.platform_dependent(a, b, cpu=jnp.matmul, default=exact)
    return product
