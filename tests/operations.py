"""The table of operations that test_transformations.py puts through every transformation.

Each is a function of a few real numbers, with the same function in Arb beside it. Everything
in `jaxtape.special` must have a point here.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from flint import arb

import jaxtape
from jaxtape import special
from oracle import reference


class Operation(NamedTuple):
    function: Callable
    oracle: Callable
    point: tuple[float, ...]
    order: int = 3  # of the derivatives that it offers
    forward: bool = True
    host: bool = False


def hidden(function):
    """Autodiff sees nothing through this, so a right derivative must come from the partials."""
    return lambda *args: jax.lax.stop_gradient(function(*args))


def newton_sqrt(x):
    return jax.lax.while_loop(
        lambda s: s[0] < 12, lambda s: (s[0] + 1, (s[1] + x / s[1]) / 2), (0, 1 + x)
    )[1]


@jaxtape.custom_elementwise(fused=True)
def fused_product(wrt, a, b, c):
    value = a * jnp.exp(b) / c
    partials = {0: lambda: value / a, 1: lambda: value, 2: lambda: -value / c}
    return jax.lax.stop_gradient(value), [partials[i]() for i in wrt]


@jaxtape.atomic(fused=True)
def fused_norm(wrt, tree, weight):
    norm = newton_sqrt(jnp.sum(tree["v"] ** 2) + tree["s"] ** 2)
    partials = [jax.tree.map(lambda x: weight * x / norm, tree), norm]
    return jax.lax.stop_gradient(weight * norm), [partials[i] for i in wrt]


def running_pullback(cotangent, result, x, scale):
    d_sums, d_last = cotangent
    d_terms = jnp.cumsum(d_sums[::-1])[::-1] + d_last * scale
    return d_terms * jnp.exp(x), d_last * result[0][-1]


@jaxtape.atomic(pullback=running_pullback)
def running(x, scale):
    sums = jnp.cumsum(jnp.exp(x))
    return jax.lax.stop_gradient((sums, scale * sums[-1]))


def through_running(a, b, c):
    sums, last = running(jnp.stack([a, b]), c)
    return sums[0] * last


log_sum = jaxtape.atomic(hidden(jax.nn.logsumexp), lambda x: (jax.nn.softmax(x),))
host_log_sum = jaxtape.atomic(scipy.special.logsumexp, scipy.special.softmax, host=True)
host_cumsum = jaxtape.atomic(
    lambda x: np.cumsum(x),
    pullback=lambda cotangent, result, x: np.cumsum(cotangent[::-1])[::-1],
    host=True,
    result_like=lambda x: x,
)


def arb_log_sum(a, b):
    return (a.exp() + b.exp()).log()


SPECIAL_POINTS = {
    **dict.fromkeys(["gammaincinv", "gammainccinv", "stdtrit"], (2.5, 0.25)),
    **dict.fromkeys(["betaincinv", "betainccinv"], (2.5, 4.0, 0.25)),
    **dict.fromkeys(["stdtr", "log_stdtr"], (4.0, -1.5)),
    **dict.fromkeys(["erfcx", "ndtr", "log_ndtr", "ndtri", "lambertw"], (0.75,)),
    **dict.fromkeys(["bivariate_ndtr", "log_bivariate_ndtr"], (0.5, -1.0, 0.25)),
    **dict.fromkeys(["iv", "ive", "log_iv", "kv", "kve", "log_kv", "iv_ratio"], (0.75, 2.5)),
    **dict.fromkeys(["chndtr", "chndtrc", "log_chndtr", "log_chndtrc"], (3.0, 2.0, 1.5)),
    **dict.fromkeys(["log_ndtr_interval", "owens_t"], (0.5, 2.0)),
    "ndtri_exp": (-2.0,),
    "zeta": (2.5, 1.5),
    "hyp1f1": (3.25, 1.5, -4.0),
    "hyp2f1": (0.75, 1.5, 2.25, -2.0),
    "gammaln": (2.5,),
    "digamma": (2.5,),
    "betaln": (2.0, 3.5),
    "log_poch": (2.5, 0.75),
    "log1mexp": (-0.75,),
    "log1pmx": (0.25,),
    "logdiffexp": (1.5, 0.25),
    "gammainc": (2.0, 1.5),
    "gammaincc": (0.5, 1.0),
    "log_gammainc": (60.0, 58.0),
    "log_gammaincc": (3.0, 9.0),
    "betainc": (3.0, 1.0, 0.5),
    "betaincc": (0.5, 2.5, 0.125),
    "log_betainc": (700.0, 900.0, 0.4375),
    "log_betaincc": (2.0, 6.0, 0.625),
}

OPERATIONS = {
    "custom_unary": Operation(jaxtape.custom_unary(hidden(jnp.sin), jnp.cos), arb.sin, (0.7,)),
    "custom_unary_loop": Operation(
        jaxtape.custom_unary(newton_sqrt, lambda x: 0.5 / newton_sqrt(x)), arb.sqrt, (2.5,)
    ),
    "custom_binary": Operation(
        jaxtape.custom_binary(
            hidden(jnp.power), lambda a, b: b * a ** (b - 1), lambda a, b: a**b * jnp.log(a)
        ),
        lambda a, b: a**b,
        (1.5, 2.25),
    ),
    "custom_elementwise_fused": Operation(
        fused_product, lambda a, b, c: a * b.exp() / c, (2.0, 0.5, 3.0)
    ),
    "atomic": Operation(lambda *xs: log_sum(jnp.stack(xs)), arb_log_sum, (0.5, -1.0)),
    "atomic_fused_pytree": Operation(
        lambda a, b, c, w: fused_norm({"v": jnp.stack([a, b]), "s": c}, w),
        lambda a, b, c, w: w * (a * a + b * b + c * c).sqrt(),
        (1.0, 2.0, 0.5, 1.5),
    ),
    "atomic_pullback": Operation(
        through_running, lambda a, b, c: a.exp() * c * (a.exp() + b.exp()), (0.25, -0.5, 1.5)
    ),
    "host_unary": Operation(
        jaxtape.custom_unary(scipy.special.gammaln, scipy.special.psi, host=True),
        arb.lgamma,
        (3.5,),
        order=1,
        host=True,
    ),
    "host_atomic": Operation(
        lambda *xs: host_log_sum(jnp.stack(xs)), arb_log_sum, (0.5, -1.0), order=1, host=True
    ),
    "host_pullback": Operation(
        lambda *xs: host_cumsum(jnp.stack(xs)).prod(),
        lambda a, b: a * (a + b),
        (0.5, 2.0),
        order=1,
        forward=False,
        host=True,
    ),
    "polygamma": Operation(
        lambda x: special.polygamma(2, x), lambda x: -2 * arb(3).zeta(x), (1.5,)
    ),
    **{
        name: Operation(getattr(special, name), reference(name), SPECIAL_POINTS[name])
        for name in special.__all__
        if name != "polygamma"
    },
}
