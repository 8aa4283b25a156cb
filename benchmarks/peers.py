"""Other libraries' versions of our special functions, under our names and argument order."""

import chebax
import jax
import jax.numpy as jnp
import scipy.special
from tensorflow_probability.substrates import jax as tfp

TFP = {
    "betaln": tfp.math.lbeta,
    "betainc": tfp.math.betainc,
    "gammaincinv": tfp.math.igammainv,
    "gammainccinv": tfp.math.igammacinv,
    "betaincinv": tfp.math.betaincinv,
    "stdtr": lambda df, t: tfp.distributions.StudentT(df, 0, 1).cdf(t),
    "stdtrit": lambda df, p: tfp.distributions.StudentT(df, 0, 1).quantile(p),
    "erfcx": tfp.math.erfcx,
    "owens_t": tfp.math.owens_t,
    "lambertw": tfp.math.lambertw,
    "ive": tfp.math.bessel_ive,
    "kve": tfp.math.bessel_kve,
    "log_iv": lambda v, x: tfp.math.log_bessel_ive(v, x) + x,
    "log_kv": lambda v, x: tfp.math.log_bessel_kve(v, x) - x,
    "iv_ratio": lambda v, x: tfp.math.bessel_iv_ratio(v + 1, x),
    "chndtr": lambda x, df, nc: tfp.distributions.NoncentralChi2(df, nc).cdf(x),
}

# These take scalar parameters only, within ranges that the benchmarks' scalars keep to.
CHEBAX = {
    **{
        name: getattr(chebax, name)
        for name in ("gammaincinv", "betaincinv", "stdtr", "stdtrit", "erfcx", "lambertw")
    },
    "ive": lambda v, x: chebax.besseli_fn(v, x, scaled=True),
    "kve": lambda v, x: chebax.besselk_fn(v, x, scaled=True),
    "iv_ratio": chebax.besseli_ratio,
    "hyp1f1": chebax.hyp1f1_fn,
}


def jax_peers(name, *, scalar_parameters=False):
    found = {
        "jax": getattr(jax.scipy.special, name, None),
        "TFP": TFP.get(name),
        "chebax": CHEBAX.get(name) if scalar_parameters else None,
    }
    return {library: function for library, function in found.items() if function}


def in_scipy(name):
    function = getattr(scipy.special, name, None)
    return (lambda x: function(x).real) if name == "lambertw" else function


def with_partials(function):
    def run(*args):
        value, pullback = jax.vjp(function, *args)
        return value, *pullback(jnp.ones_like(value))

    return run
