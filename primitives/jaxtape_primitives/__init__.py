"""The kernels behind `jaxtape`. Users import `jaxtape` instead."""
