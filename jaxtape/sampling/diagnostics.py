"""R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (Bayesian Analysis
16, 2021). Every function takes (parameters, chains, draws).
"""

import functools

import numpy as np
import scipy  # its submodules load on first use

from .metric import Floats


def _halves(x: Floats) -> Floats:
    half = x.shape[-1] // 2
    return np.concatenate([x[..., :half], x[..., x.shape[-1] - half :]], 1)


def _pooled(x: Floats) -> Floats:
    return x.reshape(len(x), x.shape[1] * x.shape[2])


@functools.lru_cache(maxsize=4)
def _normal_scores(count: int) -> Floats:
    """For the ranks 1, 1.5, 2, ..."""
    scores: Floats = scipy.special.ndtri(
        (np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    )
    return scores


def _rank_normalised(x: Floats) -> Floats:
    """Ties, which rejections make, share their mean rank."""
    flat = _pooled(x)
    order, places = np.argsort(flat), np.arange(flat.shape[1])
    rises = np.diff(np.take_along_axis(flat, order, 1)) != 0
    first = np.maximum.accumulate(np.where(np.insert(rises, 0, True, 1), places, 0), 1)
    last = np.where(np.insert(rises, len(places) - 1, True, 1), places, len(places))
    last = np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, _normal_scores(len(places))[first + last], 1)
    return scores.reshape(x.shape)


def _plain_rhat(x: Floats) -> Floats:
    count = x.shape[-1]
    rhat: Floats = np.sqrt(
        x.mean(2).var(1, ddof=1) / x.var(2, ddof=1).mean(1) + (count - 1) / count
    )
    return rhat


def _plain_ess(x: Floats) -> Floats:
    """Sums pairs of autocorrelations while they are positive, and keeps them falling (Geyer)."""
    _, chains, count = x.shape
    length = scipy.fft.next_fast_len(2 * count)
    spectrum = scipy.fft.rfft(x - x.mean(2, keepdims=True), length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1)
    covariance = scipy.fft.irfft(power, length)[:, :count] / count
    total = covariance[:, :1] + x.mean(2).var(1, ddof=1, keepdims=True)
    rho = 1 - (covariance[:, :1] * count / (count - 1) - covariance) / total
    rho[:, 0] = 1
    most = max((count - 1) // 2, 1)
    even = rho[:, : 2 * most : 2]
    pairs = even + rho[:, 1 : 2 * most : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    stop = ends.argmax(1)[:, None]
    summed = (np.minimum.accumulate(pairs, 1) * (np.arange(most) < stop)).sum(1)
    last, last_pair = (np.take_along_axis(y, stop, 1)[:, 0] for y in (even, pairs))
    time = 2 * summed - 1 + np.where((last > 0) | (last_pair >= 0), last, 0)
    size = chains * count
    return np.where(total[:, 0] == 0, size, size / np.maximum(time, 1 / np.log10(size)))


def convergence(x: Floats) -> dict[str, Floats]:
    """Bulk ESS, tail ESS and rank-normalised R-hat."""
    halves = _halves(x)
    scores = _rank_normalised(halves)
    folded = _rank_normalised(np.abs(halves - np.median(halves, (1, 2), keepdims=True)))
    limits = np.quantile(x, [0.05, 0.95], (1, 2), keepdims=True)
    return {
        "ess_bulk": _plain_ess(scores),
        "ess_tail": np.minimum(*(_plain_ess((halves <= limit).astype(float)) for limit in limits)),
        "r_hat": np.fmax(_plain_rhat(scores), _plain_rhat(folded)),
    }


def describe(x: Floats) -> dict[str, Floats]:
    """The columns of a summary."""
    flat = _pooled(x)
    mean, sd = flat.mean(1), flat.std(1, ddof=1)
    squares = (x - mean[:, None, None]) ** 2
    return {
        "mean": mean,
        "sd": sd,
        **dict(zip(["q5", "q50", "q95"], np.quantile(flat, [0.05, 0.5, 0.95], 1), strict=True)),
        "mcse_mean": sd / np.sqrt(_plain_ess(_halves(x))),
        "mcse_sd": np.sqrt(
            squares.var((1, 2)) / _plain_ess(_halves(squares)) / squares.mean((1, 2)) / 4
        ),
        **convergence(x),
    }


def rough_ess(draws: Floats) -> Floats:
    """A cheap screen, from the batch means of a rank-like score and of its square.

    Unlike the others it takes (chains, draws, parameters), as they are stored.
    """
    chains, count, size = draws.shape
    batches = 8
    few = np.sort(draws[:, :: max(count // 16, 1)].reshape(-1, size), 0)
    low, middle, high = few[[len(few) // 4, len(few) // 2, 3 * len(few) // 4]]
    score = (draws[:, count % batches :] - middle).astype(np.float32)
    spread = np.abs(score) + (high - low).astype(np.float32)
    score /= np.where(spread > 0, spread, 1)
    found: Floats = np.full(size, np.inf)  # which a constant keeps
    for y in score, score * score:
        means = y.reshape(chains * batches, -1, size).mean(1, dtype=float)
        variance = np.einsum("ijk,ijk->k", y, y) / (y.size / size) - means.mean(0) ** 2
        found = np.fmin(found, len(means) * variance / means.var(0))
        # Halves of chains that differ enough for R-hat to mind
        halves = means.reshape(2 * chains, -1, size).mean(1)
        found = np.where(
            halves.var(0) > 0.012 * variance,
            np.minimum(found, 2 * chains * variance / halves.var(0)),
            found,
        )
    return found
