"""The result of sampling."""

import dataclasses
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from . import checks
from .chain import STATISTICS, Plan
from .chains import Chains
from .metric import Floats
from .summary import Summary
from .target import SamplingWarning, named_leaves, names_of

_TYPES = {"n_steps": int, "tree_depth": int, "diverging": bool, "reached_max_treedepth": bool}


def whole_number(name: str, value: Any, least: int, most: int = 2**31) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, but it is {value!r}.")
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, but it is {value}.")
    return operator.index(value)


def progress_bar(total: int, shown: bool) -> Any:
    """`disable=None` hides it unless the output is a terminal or a notebook."""
    return tqdm(total=total, unit="draw", disable=None if shown else True)


@dataclasses.dataclass(frozen=True)
class Run:
    """What a fit needs to go on."""

    chains: Chains
    max_depth: int
    present: Callable[[Floats], Any]  # (chains, draws, size) -> the draws as users see them
    restarts: int


class Fit:
    """Draws and their statistics, as NumPy arrays of shape (chains, draws, ...).

    Attributes:
        draws: a pytree like `initial`.
        stats: the statistics of each draw, under ArviZ's names.
        gradient_evaluations: over all chains, warmup included.
        metric: "diagonal", "low-rank" or "dense".
        restarts: how many times a stuck chain was moved in warmup.
        warnings: the text of each warning that this fit gave.
    """

    def __init__(self, run: Run, flat: Floats, table: Floats):
        self._run: Run | None = run
        self._flat, self._table = flat, table
        self.draws = run.present(flat)
        self.stats: dict[str, Any] = {
            key: table[..., i].astype(_TYPES.get(key, float)) for i, key in enumerate(STATISTICS)
        }
        self.gradient_evaluations = int(run.chains.tuning.gradients.sum())
        self.metric, self.restarts = run.chains.metric.kind, run.restarts
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        chains, draws, size = self._flat.shape
        return f"<jaxtape fit: {chains} chains, {draws} draws, {size} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None}  # a compiled program does not pickle

    def summary(self) -> Summary:
        """Each parameter's mean, sd, quantiles, Monte Carlo errors, ESS and R-hat."""
        return Summary.of(self._columns(), names_of(self.draws, 2))

    def to_arviz(self) -> Any:
        """The draws and statistics for ArviZ's plots and files. It needs the `arviz` extra."""
        import arviz

        groups = {"posterior": named_leaves(self.draws), "sample_stats": self.stats}
        return arviz.from_dict(**groups) if arviz.__version__ < "1" else arviz.from_dict(groups)

    def extend(self, draws: int, *, progress: bool = True) -> "Fit":
        """A new fit with this many more draws in each chain, as if the run had not stopped."""
        if self._run is None:
            raise ValueError("A fit that was pickled cannot be extended.")
        draws = whole_number("draws", draws, 1)
        run = dataclasses.replace(self._run, chains=self._run.chains.fork())
        with progress_bar(draws, progress) as bar:
            return collect(run, draws, bar, self)

    def _columns(self) -> Floats:
        leaves = jax.tree.leaves(self.draws)
        if all(np.may_share_memory(x, self._flat) for x in leaves if x.size):
            return self._flat
        return np.concatenate(
            [x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for x in leaves], 2, dtype=float
        )


def collect(run: Run, draws: int, bar: Any, earlier: Fit | None = None) -> Fit:
    """Make the draws, or as many as come before Ctrl-C, and warn about what is wrong with them."""
    (count, size), done = run.chains.positions.shape, earlier._flat.shape[1] if earlier else 0
    flat, table = (np.empty((count, done + draws, width)) for width in (size, len(STATISTICS)))
    if earlier:
        flat[:, :done], table[:, :done] = earlier._flat, earlier._table
    notes = []
    try:
        for rows in run.chains.run(Plan(draws, run.max_depth, 0)):
            part = slice(done, done + len(rows.table))
            flat[:, part] = rows.constrained.swapaxes(0, 1)
            table[:, part] = rows.table[..., : len(STATISTICS)].swapaxes(0, 1)
            done = part.stop
            bar.update(len(rows.table))
    except KeyboardInterrupt:
        notes.append(f"Interrupted after {done} draws a chain. fit.extend goes on from there.")
    bar.close()
    fit = Fit(run, flat[:, :done], table[:, :done])
    with np.errstate(all="ignore"):
        found = checks.problems(fit._columns(), fit.stats, lambda: names_of(fit.draws, 2))
        fit.warnings = [*notes, *found]
    for message in fit.warnings:
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return fit
