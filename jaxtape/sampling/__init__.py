"""NUTS for any JAX log density."""
