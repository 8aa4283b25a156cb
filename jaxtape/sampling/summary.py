"""A table of diagnostics, which needs no data-frame library."""

import numpy as np

from . import diagnostics
from .metric import Floats

_NUMBERS_AT_ONCE = 2**21  # to bound the scratch memory
_ROWS_SHOWN = 60
_STYLES = {
    "ess_bulk": ".0f",
    "ess_tail": ".0f",
    "r_hat": ".3f",
    "mcse_mean": ".2g",
    "mcse_sd": ".2g",
}


class Summary(dict[str, dict[str, float]]):
    """`summary[column][parameter]`. It prints as a table, and `pandas.DataFrame` accepts it."""

    @classmethod
    def of(cls, draws: Floats, names: list[str]) -> "Summary":
        """From (chains, draws, parameters)."""
        if draws.shape[1] < 4:
            raise ValueError(f"A summary needs 4 draws a chain, but there are {draws.shape[1]}.")
        blocks = np.array_split(draws, min(draws.size // _NUMBERS_AT_ONCE + 1, len(names)), 2)
        with np.errstate(all="ignore"):
            parts = [diagnostics.describe(np.moveaxis(block, 2, 0).copy()) for block in blocks]
        columns = {key: np.concatenate([part[key] for part in parts]).tolist() for key in parts[0]}
        return cls({key: dict(zip(names, column, strict=True)) for key, column in columns.items()})

    def __repr__(self) -> str:
        names = list(self["mean"])
        rows = [["", *self]] + [
            [name, *(format(column[name], _STYLES.get(key, ".4g")) for key, column in self.items())]
            for name in names[:_ROWS_SHOWN]
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in rows
        ]
        return "\n".join(
            lines + [f"and {len(names) - _ROWS_SHOWN} more"] * (len(names) > _ROWS_SHOWN)
        )
