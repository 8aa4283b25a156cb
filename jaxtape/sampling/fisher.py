"""Learn a metric from draws and gradients together.

For a standard normal, each gradient is minus its draw. The metric that comes closest to that in
mean square is the geometric mean of the draws' covariance and the inverse of the gradients'
(Seyboldt, Carlson and Carpenter's Fisher divergence, as in nutpie). It is exact for a normal
target as soon as the draws span the space, however badly they mix.
"""

import functools
import threading

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from .metric import Floats, Metric, is_free, most_directions

_RIDGE = 1e-7  # leaves unexplored directions as they are
_AMPLE = 10  # draws for each dimension, from which none need be held out
_MISFIT = 0.5  # the variance of x + g along a direction whose own variance is off by a factor of 2
_SEARCHED = 36  # directions sought in a large model
_DIRECTIONS_PER_STEP = 24  # as many as cost what the rest of a leapfrog step does
_LEAST_STRETCH = 0.06  # in logs; less is not worth keeping


_blas = functools.cache(ThreadpoolController)
_blas_lock = threading.Lock()  # the limit is the whole process's


def learn(draws: Floats, gradients: Floats, previous: Metric, rng: np.random.Generator) -> Metric:
    """Both are (steps, chains, size), and are overwritten. Each chain is centred on its own."""
    # BLAS's threads would spin on afterwards, on the cores that the chains need.
    with _blas_lock, _blas().limit(limits=1, user_api="blas"):
        return _learn(draws, gradients, previous, rng)


def _learn(draws: Floats, gradients: Floats, previous: Metric, rng: np.random.Generator) -> Metric:
    size = draws.shape[-1]
    for x in draws, gradients:
        x -= x.mean(0)
    x, g = draws.reshape(-1, size), gradients.reshape(-1, size)
    with np.errstate(all="ignore"):
        spread = _squares(x)
        scale = (spread / _squares(g)) ** 0.25
        # With no curvature, as between hard walls, the draws alone give the scale.
        scale = np.minimum(scale, np.maximum(30 * np.sqrt(spread / len(x)), 10 * previous.scale))
    if not (spread > 0).any():
        return previous
    scale = np.where((scale > 0) & np.isfinite(scale), scale, previous.scale)
    x /= scale
    g *= scale
    if size == 1 or len(x) < 8 or not np.isfinite(_squares(g).sum()):
        return Metric.diagonal(scale)
    # Directions fitted to few draws are partly noise, which later draws expose.
    split = len(x) if len(x) >= _AMPLE * size else 2 * len(x) // 3
    directions = _directions(x[:split], g[:split], rng)
    held = slice(split % len(x), None)
    with np.errstate(all="ignore"):
        stretch = (_squares(x[held] @ directions.T) / _squares(g[held] @ directions.T)) ** 0.25
    stretch = np.where((stretch > 0) & np.isfinite(stretch), np.clip(stretch, 1e-4, 1e4), 1)
    kept = _worthwhile(stretch, size, len(x[held]))
    return Metric(scale, directions[kept], stretch[kept])


def _squares(x: Floats) -> Floats:
    total: Floats = np.einsum("ij,ij->j", x, x)
    return total


def _directions(x: Floats, g: Floats, rng: np.random.Generator) -> Floats:
    count, size = x.shape
    if is_free(size):
        return _principal(x, g)
    # What the diagonal leaves wrong lies in x + g, so its leading directions are the ones to fix.
    misfit = x + g
    total = _squares(misfit).sum()
    if total < 1e-6 * _squares(x).sum():
        return np.zeros((0, size))
    sketch = rng.standard_normal((min(_SEARCHED, count), count)) @ misfit
    basis = np.linalg.qr(((sketch @ misfit.T) @ misfit).T)[0]
    inner = x @ basis, g @ basis
    left = total - _squares(inner[0] + inner[1]).sum()
    if most_directions(size) == size and left > _MISFIT * count * size:
        return _principal(x, g)
    return _principal(*inner) @ basis.T


def _principal(x: Floats, g: Floats) -> Floats:
    """The eigenvectors, as rows, of the S with `S @ cov(g) @ S = cov(x)`."""
    of_x, of_g = x.T @ x, g.T @ g
    ridge = _RIDGE * np.sqrt(np.trace(of_x) * np.trace(of_g)) / len(of_x) + 1e-300
    values, vectors = np.linalg.eigh(of_g)
    roots = np.sqrt(np.maximum(values, 0) + ridge)
    inner = (vectors * roots).T @ (of_x + ridge * np.eye(len(of_x))) @ (vectors * roots)
    values, turned = np.linalg.eigh(inner)
    factor = (vectors / roots) @ (turned * np.maximum(values, 0) ** 0.25)
    rows: Floats = np.linalg.eigh(factor @ factor.T)[1].T
    return rows


def _worthwhile(stretch: Floats, size: int, count: int) -> NDArray[np.intp]:
    """The directions that save more leapfrog steps than they cost."""
    sizes = np.abs(np.log(stretch))
    order: NDArray[np.intp] = np.argsort(-sizes)[: most_directions(size)]
    order = order[sizes[order] > _LEAST_STRETCH + 1 / np.sqrt(count)]
    if is_free(size):
        return order
    # Steps go as the widest scale times the fourth root of the sum of scales to the power -4
    # (Langmore and others, A condition number for Hamiltonian Monte Carlo, 2019).
    left = np.append(stretch[order], 1)[::-1]
    widest = np.maximum.accumulate(left)[::-1]
    stiffness = size + np.cumsum(left**-4.0 - 1)[::-1]
    cost = widest * stiffness**0.25 * (1 + np.arange(len(left)) / _DIRECTIONS_PER_STEP)
    return order[: np.argmin(cost)]
