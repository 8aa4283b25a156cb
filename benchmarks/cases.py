"""Every public kernel, with seeded arguments of any size that nothing was tuned to."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.stats

import plain
from distributions import FAMILIES, free_parameters
from jaxtape import linalg, special, stats


class Case(NamedTuple):
    function: Callable
    draw: Callable  # (rng, size, shape of a parameter) -> the arguments
    wrt: tuple[int, ...]  # the arguments that have partials
    elementwise: bool = True
    names: tuple[str, ...] = ()  # of a family's parameters that are given

    def arguments(self, size, *, each=False, seed=7):
        """With `each`, every element has its own parameters."""
        drawn = self.draw(np.random.default_rng(seed), size, (size,) if each else ())
        return [np.asarray(x, float) for x in drawn]


# The kind of each argument: s a shape and n an order, which are parameters; then for the data,
# p a probability, x a positive number, z a real one, m a negative one, and c a correlation.
SPECIAL = {
    "x": "gammaln digamma log1pmx lambertw",
    "z": "erfcx ndtr log_ndtr",
    "p": "ndtri",
    "m": "log1mexp ndtri_exp",
    "sx": "betaln log_poch gammainc gammaincc log_gammainc log_gammaincc zeta "
    "iv ive log_iv kv kve log_kv iv_ratio",
    "nx": "polygamma",
    "sp": "gammaincinv gammainccinv stdtrit",
    "sz": "stdtr log_stdtr",
    "zs": "owens_t",
    "xm": "logdiffexp",
    "mx": "log_ndtr_interval",
    "ssp": "betainc betaincc log_betainc log_betaincc betaincinv betainccinv",
    "zzc": "bivariate_ndtr log_bivariate_ndtr",
    "xss": "chndtr chndtrc log_chndtr log_chndtrc",
    "ssz": "hyp1f1",
    "sssc": "hyp2f1",
}


def by_kinds(kinds, rng, size, shape):
    draws = {
        "s": lambda: 1 + rng.gamma(1.5, 3, shape),
        "n": lambda: 1,
        "p": lambda: rng.uniform(0.001, 0.999, size),
        "x": lambda: rng.gamma(1.5, 4, size) + 0.01,
        "z": lambda: rng.logistic(size=size),
        "m": lambda: -rng.gamma(2, 1, size),
        "c": lambda: rng.uniform(-0.9, 0.9, size),
    }
    return [draws[kind]() for kind in kinds]


def of_family(name, method, names, rng, size, shape):
    typical = dict(zip(names, FAMILIES[name].typical, strict=False), loc=0.7, scale=1.9)
    given = {k: typical[k] * (1 if k == "n" else rng.uniform(0.6, 1.4, shape)) for k in names}
    frozen = getattr(scipy.stats, name)(**given)
    x, q = frozen.rvs(size, random_state=rng), rng.uniform(0.001, 0.999, size)
    if name == "vonmises":
        x = given["loc"] + (x - given["loc"] + np.pi) % (2 * np.pi) - np.pi
    leading = {"ppf": [q], "isf": [q], "log_interval": [x, x + 1], "truncated_ppf": [q, x, x + 2]}
    return [*leading.get(method, [x]), *given.values()]


def by_name(function, names):
    """The function of its leading arguments and then of these parameters."""

    def call(*args):
        first = len(args) - len(names)
        return function(*args[:first], **dict(zip(names, args[first:], strict=True)))

    return call


def family_cases(name):
    family = getattr(stats, name)
    names = tuple(free_parameters(name, family.law.shapes))
    for method, function in family.methods.items():
        first = function.arity - len(family.__signature__.parameters)
        wrt = tuple(i for i in range(first, first + len(names)) if i not in function.constants)
        draw = functools.partial(of_family, name, method, names)
        yield f"{name}.{method}", Case(by_name(function, names), draw, wrt, names=names)


MATRIX, SHARES = (
    np.array([[2.0, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1.5]]),
    np.array([0.25, 0.125, 0.625]),
)
MULTIVARIATE = {
    "multivariate_normal": ((SHARES, MATRIX), (1, 2)),
    "multivariate_t": ((SHARES, MATRIX, 5.5), (1, 2, 3)),
    "dirichlet": ((9 * SHARES,), (1,)),
    "multinomial": ((20, SHARES), (2,)),
    "dirichlet_multinomial": ((9 * SHARES, 20), (1,)),
    "wishart": ((6.5, MATRIX), (1, 2)),
    "vonmises_fisher": ((np.sqrt(SHARES), 3.5), (1, 2)),
    "lkj_cholesky": ((1.5,), (1,)),
}


def of_multivariate(name, rng, size, _):
    parameters, count = MULTIVARIATE[name][0], min(size, 1000)
    if name == "lkj_cholesky":
        rows = np.tril(np.abs(rng.normal(size=(count, 3, 3))))
        x = rows / np.linalg.norm(rows, axis=-1, keepdims=True)
    elif name == "dirichlet_multinomial":
        x = rng.multinomial(20, SHARES, count)
    else:
        x = getattr(scipy.stats, name)(*parameters).rvs(count + 1, random_state=rng)[1:]
    return np.resize(x, (size, *x.shape[1:])), *parameters


def of_fused(name, rng, size, _):
    count = size if name in stats.__all__ else round(size**0.5)
    return plain.arguments(name, count, rng.integers(99))[0]


CASES = {}
for kinds, names in SPECIAL.items():
    wrt = tuple(i for i, kind in enumerate(kinds) if kind != "n")
    for name in names.split():
        function = getattr(special, name)
        CASES[name] = Case(function, functools.partial(by_kinds, kinds), wrt)
CASES["matern"] = Case(linalg.matern, functools.partial(by_kinds, "xsss"), (0, 1, 2, 3))
for name in FAMILIES:
    CASES.update(family_cases(name))
for name, (_, wrt) in MULTIVARIATE.items():
    for method, function in getattr(stats, name).methods.items():
        CASES[f"{name}.{method}"] = Case(
            function, functools.partial(of_multivariate, name), wrt, False
        )
for name, function in plain.FUSED.items():
    CASES[name] = Case(
        function, functools.partial(of_fused, name), plain.arguments(name, 1)[1], False
    )
