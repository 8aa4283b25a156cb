"""Each univariate family's log density in NumPyro and jax.scipy.stats, under SciPy's parameters."""

import sys
from pathlib import Path

import jax.scipy.stats
import numpyro.distributions as dist

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
from families import DISCRETE as DISCRETE
from families import FAMILIES as FAMILIES

NUMPYRO = {
    "norm": dist.Normal,
    "lognorm": lambda s, scale: dist.LogNormal(jax.numpy.log(scale), s),
    "truncnorm": lambda a, b, loc, scale: dist.TruncatedNormal(
        loc, scale, low=loc + a * scale, high=loc + b * scale
    ),
    "t": dist.StudentT,
    "cauchy": dist.Cauchy,
    "logistic": dist.Logistic,
    "laplace": dist.Laplace,
    "expon": lambda scale: dist.Exponential(1 / scale),
    "gamma": lambda a, scale: dist.Gamma(a, 1 / scale),
    "invgamma": dist.InverseGamma,
    "chi2": dist.Chi2,
    "weibull_min": lambda c, scale: dist.Weibull(scale, c),
    "beta": dist.Beta,
    "gumbel_r": dist.Gumbel,
    "vonmises": lambda kappa, loc: dist.VonMises(loc, kappa),
    "bernoulli": dist.Bernoulli,
    "binom": dist.Binomial,
    "poisson": dist.Poisson,
    "geom": lambda p: dist.Geometric(p),
    "nbinom": lambda n, p: dist.NegativeBinomialProbs(n, 1 - p),
    "betabinom": lambda n, a, b: dist.BetaBinomial(a, b, n),
}


def free_parameters(name, shapes):
    """Those that a model would usually learn, beside the shapes."""
    if name in (
        "lognorm",
        "expon",
        "gamma",
        "invgamma",
        "weibull_min",
        "gengamma",
        "invgauss",
        "genpareto",
    ):
        return [*shapes, "scale"]
    if name in (
        "norm",
        "truncnorm",
        "skewnorm",
        "exponnorm",
        "t",
        "cauchy",
        "logistic",
        "laplace",
        "gumbel_r",
        "genextreme",
    ):
        return [*shapes, "loc", "scale"]
    return [*shapes, "loc"] if name == "vonmises" else list(shapes)


def log_densities(name, names):
    """Peer -> a function of x and the parameters with these names."""
    peers, module = {}, getattr(jax.scipy.stats, name, None)
    if name in NUMPYRO:
        peers["NumPyro"] = lambda x, *p: NUMPYRO[name](*p).log_prob(x - 1 if name == "geom" else x)
    function = getattr(module, "logpdf", None) or getattr(module, "logpmf", None)
    if function and name != "gumbel_r":  # its gradient in the scale raises
        if name == "vonmises":
            peers["jax"] = lambda x, kappa, loc: function(x - loc, kappa)
        else:
            peers["jax"] = lambda x, *p: function(x, **dict(zip(names, p, strict=True)))
    return peers
