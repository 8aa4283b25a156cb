"""Special functions, one family a file."""

from .beta import betaln, log_poch
from .elementary import log1mexp, log1pmx, logdiffexp
from .gamma import digamma, gammaln, polygamma
from .incomplete_beta import betainc, betaincc, log_betainc, log_betaincc
from .incomplete_gamma import gammainc, gammaincc, log_gammainc, log_gammaincc

__all__ = [
    "betainc",
    "betaincc",
    "betaln",
    "digamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "log1mexp",
    "log1pmx",
    "log_betainc",
    "log_betaincc",
    "log_gammainc",
    "log_gammaincc",
    "log_poch",
    "logdiffexp",
    "polygamma",
]
