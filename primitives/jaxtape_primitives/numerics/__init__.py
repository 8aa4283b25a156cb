"""Tools for writing kernels: forward slopes, polynomials, loops and branches."""
