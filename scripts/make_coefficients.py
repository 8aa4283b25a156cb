"""Write the coefficient tables of the special functions.

python scripts/make_coefficients.py > primitives/jaxtape_primitives/special/coefficients.py
"""

from fractions import Fraction

import mpmath as mp

# Well under one rounding error, because the fits are differentiated too.
TOLERANCES = {"float32": mp.mpf(2) ** -27, "float64": mp.mpf(2) ** -58}
STIRLING_FROM = 4
UNIFORM_ORDER = 24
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


def wrapped(numbers, indent):
    rows = [numbers[i : i + 3] for i in range(0, len(numbers), 3)]
    return "".join(" " * indent + " ".join(f"{c!r}," for c in row) + "\n" for row in rows)


@mp.workdps(DIGITS)
def main():
    print('"""Written by scripts/make_coefficients.py. Constant terms come first."""\n')
    print("# fmt: off")
    print(f"STIRLING_FROM = {STIRLING_FROM}")
    print(f"DIGAMMA_ROOT = {float(DIGAMMA_ROOT)!r}")
    print(f"DIGAMMA_ROOT_REST = {float(DIGAMMA_ROOT - float(DIGAMMA_ROOT))!r}")
    for name, (function, low, high, meaning) in FITS.items():
        print(f"\n# {meaning}\n{name} = {{")
        for dtype, tolerance in TOLERANCES.items():
            print(f'    "{dtype}": (\n{wrapped(fit(function, low, high, tolerance), 8)}    ),')
        print("}")
    print("\n# Entry [n][j] multiplies t^n s^(n - 2j) k^j in g(t). See uniform.py.\nUNIFORM = (")
    for row in uniform(UNIFORM_ORDER):
        print(f"    (\n{wrapped(row, 8)}    ),")
    print(")")


if __name__ == "__main__":
    main()
