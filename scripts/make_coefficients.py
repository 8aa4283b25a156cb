"""Write the coefficient tables of the special functions.

python scripts/make_coefficients.py > primitives/jaxtape_primitives/special/coefficients.py
"""

import math
from fractions import Fraction

import mpmath as mp

# Well under one rounding error, because the fits are differentiated too.
TOLERANCES = {"float32": mp.mpf(2) ** -27, "float64": mp.mpf(2) ** -58}
STIRLING_FROM = 4
UNIFORM_ORDER = 24
MILLS_SCALE = 4
DEBYE_ORDER = 20
STUDENT_ORDER = 12
DIGITS = 60
with mp.workdps(DIGITS):
    DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
HALF = mp.mpf(1) / 2


def stirling(w):
    x = 1 / mp.sqrt(w)
    return x * (mp.loggamma(x) - (x - HALF) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def gammaln(t):
    return mp.loggamma(t + 1.5) / (t * t - HALF**2)


def digamma(t):
    return mp.digamma(t + 1.5) / (t + 1.5 - DIGAMMA_ROOT)


def atanh(w):
    return (mp.atanh(mp.sqrt(w)) / mp.sqrt(w) - 1) / w


def sinc(w):
    return mp.sincpi(mp.sqrt(w))


def mills_excess(t):
    z = MILLS_SCALE * (1 + t) / (1 - t)
    with mp.workdps(2 * DIGITS):
        return (mp.npdf(z) / mp.ncdf(-z) - z) * (z + MILLS_SCALE)


def normal_quantile(y):
    """The x > 0 at which the upper tail is exp(-y)."""
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) + y, mp.sqrt(y))


def ndtri_centre(t):
    width = mp.sqrt(-mp.expm1(-t - 2))
    return normal_quantile(t + 2 + mp.log(2 * (1 + width))) / width


def ndtri_tail(t):
    return normal_quantile((t + 0.425) ** -4) * (t + 0.425) ** 2


def lambert_branch(p):
    return (
        (1 + mp.lambertw((p * p / 2 - 1) / mp.e, 0 if p > 0 else -1).real) / p
        if abs(p) > 1e-20
        else 1
    )


# name -> (function, low, high, what it is)
FITS = {
    "STIRLING": (
        stirling,
        0,
        mp.mpf(STIRLING_FROM) ** -2,
        "x * (error of Stirling's formula), in 1 / x^2",
    ),
    "GAMMALN": (gammaln, -HALF, HALF, "gammaln(x) / ((x - 1)(x - 2)) on [1, 2], in x - 1.5"),
    "DIGAMMA": (digamma, -HALF, HALF, "digamma(x) / (x - root) on [1, 2], in x - 1.5"),
    "ATANH": (atanh, 0, 1 / 9, "(atanh(v) - v) / v^3 for |v| <= 1/3, in v^2"),
    "SINC": (sinc, 0, HALF**2, "sin(pi r) / (pi r) for |r| <= 1/2, in r^2"),
    "MILLS": (mills_excess, -1, 1, "(normal hazard - z)(z + 4), in (z - 4) / (z + 4)"),
    "NDTRI_CENTRE": (
        ndtri_centre,
        -2,
        2,
        "ndtri(p) / (2p - 1), in w - 2 for w = -log(4p(1 - p)) <= 4",
    ),
    "NDTRI_TAIL": (
        ndtri_tail,
        -0.235,
        0.235,
        "|ndtri(p)| / sqrt(y), in y^(-1/4) - 0.425 for y = -log(p) in [5.3, 760]",
    ),
    "LAMBERT": (
        lambert_branch,
        -HALF,
        HALF,
        "(1 + W(x)) / p, in p = +-sqrt(2 (e x + 1)) for |p| <= 1/2",
    ),
}


def fit(function, low, high, tolerance):
    """The shortest Chebyshev interpolant within a relative tolerance, constant term first."""
    grid = [low + (high - low) * mp.mpf(k) / 100 for k in range(100)]
    grid = [t + (high - low) / 1000 for t in grid]  # off the removable singularities
    wanted = [function(t) for t in grid]
    for terms in range(2, 40):
        nodes = [
            (low + high + (high - low) * mp.cospi(mp.mpf(2 * k + 1) / (2 * terms))) / 2
            for k in range(terms)
        ]
        powers = mp.matrix([[t**n for n in range(terms)] for t in nodes])
        found = mp.lu_solve(powers, [function(t) for t in nodes])
        values = [sum(c * t**n for n, c in enumerate(found)) for t in grid]
        if all(abs(v / w - 1) < tolerance for v, w in zip(values, wanted, strict=True)):
            return [float(c) for c in found]
    raise ArithmeticError(f"no fit for {function.__name__}")


def uniform(order):
    """The Taylor coefficients of t / w(t), where w w' = t (1 + s w - k w^2) and w = t + ...

    Entry [n][j] multiplies t^n s^(n - 2j) k^j. Below, a coefficient is a list over j.
    """

    def add_product(total, factor, p, q, shift=0):
        for i, u in enumerate(p):
            for j, v in enumerate(q):
                total[i + j + shift] += factor * u * v

    w = [[Fraction(1)]]  # w[n] multiplies t^(n + 1)
    inverse = [[Fraction(1)]]
    for n in range(1, order + 1):
        # The terms in t^(n + 1) of (w^2)' / 2 = t + s t w - k t w^2.
        square = [Fraction(0)] * (n // 2 + 1)
        add_product(square, Fraction(2, n + 2), w[n - 1], [1])
        for i in range(n - 1):
            add_product(square, Fraction(-2, n + 2), w[i], w[n - 2 - i], shift=1)
        for i in range(1, n):
            add_product(square, -1, w[i], w[n - i])
        w.append([c / 2 for c in square])
        row = [Fraction(0)] * (n // 2 + 1)
        for i in range(n):
            add_product(row, -1, inverse[i], w[n - i])
        inverse.append(row)
    return [[float(c) for c in row] for row in inverse]


def debye(order):
    """Debye's polynomials (DLMF 10.41.10). Entry [k][j] multiplies p^(k + 2j) in U_k(p)."""
    rows = [[Fraction(1)]]
    for k in range(order):
        row = [Fraction(0)] * (k + 2)
        for j, c in enumerate(rows[k]):
            n = k + 2 * j
            row[j] += c * (Fraction(n, 2) + Fraction(1, 8 * (n + 1)))
            row[j + 1] -= c * (Fraction(n, 2) + Fraction(5, 8 * (n + 3)))
        rows.append(row)
    return [[float(c) for c in row] for row in rows]


def student(order):
    """The Taylor coefficients of (sinh(s/2) / (s/2))^(-1/2) in s^2, by the rule for powers."""
    base = [Fraction(1, 4**k * math.factorial(2 * k + 1)) for k in range(order + 1)]
    found = [Fraction(1)]
    for n in range(1, order + 1):
        found.append(
            sum((Fraction(k, 2) - n) * base[k] * found[n - k] for k in range(1, n + 1)) / n
        )
    return [float(c) for c in found]


def wrapped(numbers, indent):
    rows = [numbers[i : i + 3] for i in range(0, len(numbers), 3)]
    return "".join(" " * indent + " ".join(f"{c!r}," for c in row) + "\n" for row in rows)


@mp.workdps(DIGITS)
def main():
    print('"""Written by scripts/make_coefficients.py. Constant terms come first."""\n')
    print("# fmt: off")
    print(f"STIRLING_FROM = {STIRLING_FROM}")
    print(f"MILLS_SCALE = {MILLS_SCALE}")
    print(f"INVERSE_E_REST = {float(1 / mp.e - float(1 / mp.e))!r}")
    print(f"DIGAMMA_ROOT = {float(DIGAMMA_ROOT)!r}")
    print(f"DIGAMMA_ROOT_REST = {float(DIGAMMA_ROOT - float(DIGAMMA_ROOT))!r}")
    for name, (function, low, high, meaning) in FITS.items():
        print(f"\n# {meaning}\n{name} = {{")
        for dtype, tolerance in TOLERANCES.items():
            print(f'    "{dtype}": (\n{wrapped(fit(function, low, high, tolerance), 8)}    ),')
        print("}")
    for name, rows, meaning in [
        ("UNIFORM", uniform(UNIFORM_ORDER), "t^n s^(n - 2j) k^j in g(t). See uniform.py"),
        ("DEBYE", debye(DEBYE_ORDER), "p^(n + 2j) in Debye's polynomial U_n(p)"),
    ]:
        print(f"\n# Entry [n][j] multiplies {meaning}.\n{name} = (")
        for row in rows:
            print(f"    (\n{wrapped(row, 8)}    ),")
        print(")")
    print("\n# (sinh(s/2) / (s/2))^(-1/2), in s^2")
    print(f"STUDENT = (\n{wrapped(student(STUDENT_ORDER), 4)})")


if __name__ == "__main__":
    main()
