"""Special functions, one family a file."""

from .bessel import iv, iv_ratio, ive, kv, kve, log_iv, log_kv
from .beta import betaln, log_poch
from .bivariate import bivariate_ndtr, log_bivariate_ndtr, owens_t
from .elementary import log1mexp, log1pmx, logdiffexp
from .gamma import digamma, gammaln
from .gauss import hyp2f1
from .incomplete_beta import betainc, betaincc, log_betainc, log_betaincc
from .incomplete_gamma import gammainc, gammaincc, log_gammainc, log_gammaincc
from .kummer import hyp1f1
from .lambert import lambertw
from .noncentral import chndtr, chndtrc, log_chndtr, log_chndtrc
from .normal import erfcx, log_ndtr, log_ndtr_interval, ndtr, ndtri, ndtri_exp
from .quantiles import betainccinv, betaincinv, gammainccinv, gammaincinv, stdtrit
from .student import log_stdtr, stdtr
from .zetas import polygamma, zeta

__all__ = [
    "betainc",
    "betaincc",
    "betainccinv",
    "betaincinv",
    "betaln",
    "bivariate_ndtr",
    "chndtr",
    "chndtrc",
    "digamma",
    "erfcx",
    "gammainc",
    "gammaincc",
    "gammainccinv",
    "gammaincinv",
    "gammaln",
    "hyp1f1",
    "hyp2f1",
    "iv",
    "iv_ratio",
    "ive",
    "kv",
    "kve",
    "lambertw",
    "log1mexp",
    "log1pmx",
    "log_betainc",
    "log_betaincc",
    "log_bivariate_ndtr",
    "log_chndtr",
    "log_chndtrc",
    "log_gammainc",
    "log_gammaincc",
    "log_iv",
    "log_kv",
    "log_ndtr",
    "log_ndtr_interval",
    "log_poch",
    "log_stdtr",
    "logdiffexp",
    "ndtr",
    "ndtri",
    "ndtri_exp",
    "owens_t",
    "polygamma",
    "stdtr",
    "stdtrit",
    "zeta",
]
