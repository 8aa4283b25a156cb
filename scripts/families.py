"""Each univariate family's textbook formulas in Arb, and a way to draw hard test points."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from flint import arb, ctx

from make_tables import (
    beta_tails,
    betaln,
    complement,
    gamma_tails,
    log_uniform,
    mix,
    noncentral_tails,
    normal_tails,
    owens_t,
    shape,
    sign,
    stdtr,
)


class Family(NamedTuple):
    density: Callable  # (z, *shapes) -> the density or mass
    tails: Callable  # (z, *shapes) -> the lower and upper tails
    typical: tuple = ()  # everyday shapes
    shapes: Callable = lambda r: ()  # draws any shapes


def lower(p):
    return p, complement(p)


def upper(p):
    return complement(p), p


def phi(z):
    return (-z * z / 2).exp() / (2 * arb.pi()).sqrt()


def normal_cdf(z):
    return normal_tails(z)[0]


def normal_mass(a, b):
    return normal_cdf(-a) - normal_cdf(-b) if a > 0 else normal_cdf(b) - normal_cdf(a)


def exponential_tails(y):
    return -(-y).expm1(), (-y).exp()


def gamma_density(z, a):
    return ((a - 1) * z.log() - z - a.lgamma()).exp()


def beta_density(z, a, b):
    return ((a - 1) * z.log() + (b - 1) * (-z).log1p() - betaln(a, b)).exp()


def t_density(z, df):
    return (-(df + 1) / 2 * (z * z / df).log1p() - betaln(df / 2, arb(0.5))).exp() / df.sqrt()


def exponnorm_density(z, k):
    return (1 / (2 * k * k) - z / k).exp() * normal_cdf(z - 1 / k) / k


def exponnorm_tails(z, k):
    extra = k * exponnorm_density(z, k)
    return normal_cdf(z) - extra, normal_cdf(-z) + extra


def invgauss_tails(z, mu):
    t, extra = (z / mu - 1) / z.sqrt(), (2 / mu).exp() * normal_cdf(-(z / mu + 1) / z.sqrt())
    return normal_cdf(t) + extra, normal_cdf(-t) - extra


def bent_log(z, c):
    return z if c == 0 else (c * z).log1p() / c


def genextreme_density(z, c):
    log_y = bent_log(-z, c)
    return ((1 - c) * log_y - log_y.exp()).exp()


def vonmises_tails(z, kappa):
    """The Fourier series, with the Bessel functions by their recurrence."""
    if kappa == 0:
        return lower(z / (2 * arb.pi()) + 0.5)
    with ctx.workprec(ctx.prec + int(4 * float(kappa))):
        count = 8 + int(math.sqrt(2 * ctx.prec * float(kappa)) + ctx.prec / 4)
        above, here, total = kappa.bessel_i(count + 1), kappa.bessel_i(count), arb(0)
        for j in range(count, 0, -1):
            total += here * (j * z).sin() / j
            above, here = here, above + 2 * j / kappa * here
        return lower(0.5 + (z / 2 + total / here) / arb.pi())


def mixture_density(y, a, mu):
    return (-y - mu).exp() * y ** (a - 1) * (y * mu).hypgeom_0f1(a, regularized=True)


def skellam_tails(k, mu1, mu2):
    if k < 0:
        return noncentral_tails(2 * mu2, -2 * k, 2 * mu1)
    return noncentral_tails(2 * mu1, 2 * k + 2, 2 * mu2)[::-1]


def log_choose(n, k):
    return (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()


def betabinom_mass(k, n, a, b):
    return (log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b)).exp()


def betabinom_tails(k, n, a, b):
    term, sums = betabinom_mass(arb(0), n, a, b), [arb(0), arb(0)]
    for j in range(int(float(n)) + 1):
        sums[j > k] += term
        term *= (n - j) * (j + a) / ((j + 1) * (n - j - 1 + b)) if j < n else 0
    return tuple(sums)


def any_shape(r: Random) -> float:
    return shape(r, 1e-2, 1e4)


def chance(r: Random) -> float:
    small = log_uniform(r, 1e-6, 0.1)
    return mix(r, (3, r.uniform(0.02, 0.98)), (1, small), (1, 1 - small))


def bend(r: Random) -> tuple[float]:
    return (mix(r, (1, 0.0), (2, sign(r) * log_uniform(r, 1e-12, 0.1)), (4, r.uniform(-2, 2))),)


def cut(r: Random) -> tuple[float, float]:
    a = mix(r, (2, r.gauss(0, 2)), (1, r.uniform(-40, 40)))
    return a, a + log_uniform(r, 1e-2, 100)


def one(r: Random) -> tuple[float]:
    return (any_shape(r),)


def two(r: Random) -> tuple[float, float]:
    return any_shape(r), any_shape(r)


def moderate(r: Random) -> tuple[float]:
    return (log_uniform(r, 0.02, 30),)


def two_means(r: Random) -> tuple[float, float]:
    return shape(r, 1e-2, 1e3), shape(r, 1e-2, 1e3)


CONTINUOUS = {
    "norm": Family(phi, normal_tails),
    "lognorm": Family(
        lambda z, s: phi(z.log() / s) / (s * z),
        lambda z, s: normal_tails(z.log() / s),
        (0.75,),
        lambda r: (log_uniform(r, 1e-3, 5),),
    ),
    "truncnorm": Family(
        lambda z, a, b: phi(z) / normal_mass(a, b),
        lambda z, a, b: (
            normal_mass(a, z) / normal_mass(a, b),
            normal_mass(z, b) / normal_mass(a, b),
        ),
        (-0.5, 2.0),
        cut,
    ),
    "skewnorm": Family(
        lambda z, a: 2 * phi(z) * normal_cdf(a * z),
        lambda z, a: (normal_cdf(z) - 2 * owens_t(z, a), normal_cdf(-z) + 2 * owens_t(z, a)),
        (3.0,),
        lambda r: (mix(r, (1, 0.0), (8, sign(r) * log_uniform(r, 0.01, 1e3))),),
    ),
    "exponnorm": Family(
        exponnorm_density, exponnorm_tails, (1.5,), lambda r: (log_uniform(r, 1e-4, 1e4),)
    ),
    "t": Family(
        t_density,
        lambda z, df: (stdtr(df, z), stdtr(df, -z)),
        (4.5,),
        lambda r: (shape(r, 0.1, 1e7),),
    ),
    "cauchy": Family(
        lambda z: 1 / (arb.pi() * (1 + z * z)), lambda z: lower(0.5 + z.atan() / arb.pi())
    ),
    "logistic": Family(
        lambda z: 1 / (2 + 2 * z.cosh()), lambda z: (1 / (1 + (-z).exp()), 1 / (1 + z.exp()))
    ),
    "laplace": Family(
        lambda z: (-abs(z)).exp() / 2,
        lambda z: lower(z.exp() / 2) if z < 0 else upper((-z).exp() / 2),
    ),
    "expon": Family(lambda z: (-z).exp(), exponential_tails),
    "gamma": Family(gamma_density, lambda z, a: gamma_tails(a, z), (2.5,), one),
    "invgamma": Family(
        lambda z, a: gamma_density(1 / z, a) / (z * z),
        lambda z, a: gamma_tails(a, 1 / z)[::-1],
        (3.5,),
        one,
    ),
    "chi2": Family(
        lambda z, df: gamma_density(z / 2, df / 2) / 2,
        lambda z, df: gamma_tails(df / 2, z / 2),
        (1.5,),
        one,
    ),
    "gengamma": Family(
        lambda z, a, c: gamma_density(z**c, a) * abs(c) * z ** (c - 1),
        lambda z, a, c: gamma_tails(a, z**c)[:: 1 if c > 0 else -1],
        (2.5, -1.5),
        lambda r: (any_shape(r), sign(r) * log_uniform(r, 0.2, 10)),
    ),
    "weibull_min": Family(
        lambda z, c: c * z ** (c - 1) * (-(z**c)).exp(),
        lambda z, c: exponential_tails(z**c),
        (1.75,),
        moderate,
    ),
    "beta": Family(beta_density, lambda z, a, b: beta_tails(a, b, z, 1 - z), (2.5, 0.75), two),
    "f": Family(
        lambda z, m, n: beta_density(m * z / (n + m * z), m / 2, n / 2) * m * n / (n + m * z) ** 2,
        lambda z, m, n: beta_tails(m / 2, n / 2, m * z / (n + m * z), n / (n + m * z)),
        (5.0, 9.5),
        two,
    ),
    "invgauss": Family(
        lambda z, mu: phi((z / mu - 1) / z.sqrt()) / z ** arb(1.5),
        invgauss_tails,
        (0.75,),
        lambda r: (log_uniform(r, 1e-4, 1e4),),
    ),
    "gumbel_r": Family(
        lambda z: (-z - (-z).exp()).exp(), lambda z: exponential_tails((-z).exp())[::-1]
    ),
    "genextreme": Family(
        genextreme_density,
        lambda z, c: exponential_tails(bent_log(-z, c).exp())[::-1],
        (-0.25,),
        bend,
    ),
    "genpareto": Family(
        lambda z, c: (-(1 + c) * bent_log(z, c)).exp(),
        lambda z, c: exponential_tails(bent_log(z, c)),
        (0.25,),
        bend,
    ),
    "vonmises": Family(
        lambda z, kappa: (kappa * z.cos()).exp() / (2 * arb.pi() * kappa.bessel_i(0)),
        vonmises_tails,
        (2.5,),
        lambda r: (log_uniform(r, 1e-2, 150),),
    ),
    "ncx2": Family(
        lambda z, df, nc: mixture_density(z / 2, df / 2, nc / 2) / 2,
        noncentral_tails,
        (3.5, 2.0),
        two_means,
    ),
}

DISCRETE = {
    "bernoulli": Family(
        lambda k, p: p if k == 1 else 1 - p,
        lambda k, p: (1 - p, p),
        (0.25,),
        lambda r: (chance(r),),
    ),
    "binom": Family(
        lambda k, n, p: log_choose(n, k).exp() * p**k * (1 - p) ** (n - k),
        lambda k, n, p: beta_tails(k + 1, n - k, p, 1 - p)[::-1],
        (20, 0.375),
        lambda r: (math.ceil(any_shape(r)), chance(r)),
    ),
    "poisson": Family(
        lambda k, mu: gamma_density(mu, k + 1),
        lambda k, mu: gamma_tails(k + 1, mu)[::-1],
        (6.5,),
        one,
    ),
    "geom": Family(
        lambda k, p: p * (1 - p) ** (k - 1),
        lambda k, p: upper((1 - p) ** k),
        (0.25,),
        lambda r: (chance(r),),
    ),
    "nbinom": Family(
        lambda k, n, p: beta_density(p, n, k + 1) * p / (n + k),
        lambda k, n, p: beta_tails(n, k + 1, p, 1 - p),
        (3.5, 0.375),
        lambda r: (shape(r, 1e-2, 1e3), max(chance(r), 1e-3)),
    ),
    "betabinom": Family(
        betabinom_mass,
        betabinom_tails,
        (20, 2.5, 0.75),
        lambda r: (math.ceil(log_uniform(r, 1, 200)), *two(r)),
    ),
    "skellam": Family(
        lambda k, a, b: mixture_density(b, 1 - k, a) if k < 0 else mixture_density(a, k + 1, b),
        skellam_tails,
        (6.5, 3.0),
        two_means,
    ),
}

FAMILIES = CONTINUOUS | DISCRETE
