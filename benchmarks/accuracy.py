"""Score every special function and its peers against Arb, and write docs/accuracy.md.

python benchmarks/accuracy.py [TABLE_DIR]

Tables that TABLE_DIR lacks are drawn afresh, which takes a few minutes.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import scipy

from jaxtape import special
from peers import in_scipy, jax_peers

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "scripts"))

import make_tables  # noqa: E402
import score  # noqa: E402

SEED, POINTS = 2, 300

# functions, domain, method, source
FAMILIES = [
    ("gammaln digamma", "any x", "A polynomial on [1, 2] with its zeros factored out; Stirling's series from 4; reflection", "DLMF 5.5, 5.11"),
    ("polygamma zeta", "whole n >= 0 and any x; s >= 1, and a whole s if q < 0", "Euler-Maclaurin summation; reflection", "DLMF 25.11.5"),
    ("betaln log_poch", "any a and b; z >= 0 and z + m >= 0", "Stirling's series, differenced term by term", "DLMF 5.11"),
    ("log1mexp log1pmx logdiffexp", "x <= 0; x >= -1; a >= b", "`expm1` or `log1p` by range; the series of atanh", "DLMF 4.6"),
    ("gammainc gammaincc log_gammainc log_gammaincc", "a >= 0, x >= 0", "Continued fractions; a series for a < 1 and x < 2; Temme's expansion within 3.5 sd for a >= 30", "DLMF 8.7, 8.9, 8.12"),
    ("betainc betaincc log_betainc log_betaincc", "a >= 0, b >= 0, 0 <= x <= 1", "A continued fraction; a series for a shape under 1 near its end; Temme's expansion within 3.5 sd for shapes >= 400", "DLMF 8.17, 8.18; DiDonato and Morris, ACM TOMS 18 (1992)"),
    ("gammaincinv gammainccinv betaincinv betainccinv stdtrit", "positive shapes, 0 <= p <= 1", "Bracketed third-order steps on the log of the smaller tail; partials from the equation", "first guesses: Abramowitz and Stegun 26.4.17, 26.5.22"),
    ("stdtr log_stdtr", "0 < df <= inf", "The incomplete beta function; for df >= 14 and t^2 <= df, an expansion in 1 / df", "DLMF 8.18"),
    ("erfcx ndtr log_ndtr log_ndtr_interval", "any x; a <= b", "One polynomial for the hazard's excess; a series for narrow intervals", "our own fits"),
    ("ndtri ndtri_exp", "0 <= p <= 1; y <= 0", "Two polynomials; Newton steps below y = -745", "our own fits"),
    ("owens_t bivariate_ndtr log_bivariate_ndtr", "any h, a and k; -1 <= rho <= 1", "Gauss-Legendre quadrature of wedges, scaled by the density at their corner", "Owen, Ann. Math. Statist. 27 (1956)"),
    ("iv ive log_iv kv kve log_kv", "any v; x >= 0, or any x for I of whole order", "Debye's expansion for hypot(v, x) >= 25; nearer, the series for I and the trapezoid rule for K", "DLMF 10.25, 10.32, 10.41"),
    ("iv_ratio", "v >= -1/2, any x", "Perron's continued fraction", "Gautschi and Slavik, Math. Comp. 32 (1978)"),
    ("chndtr chndtrc log_chndtr log_chndtrc", "x >= 0, df > 0, nc >= 0", "The Poisson mixture for df^2 / 4 + x nc < 2500; beyond, a contour integral through the saddle", "the Laplace transform of the density"),
    ("lambertw", "x >= -1/e, and x <= 0 for k = -1", "A polynomial near the branch point; fourth-order steps", "Fritsch, Shafer and Crowley, CACM 16 (1973)"),
    ("hyp1f1", "see [limits](special.md#limits)", "Kummer's transformation and the series; recurrences where it cancels; the asymptotic series from 1000", "DLMF 13.2, 13.3, 13.7"),
    ("hyp2f1", "see [limits](special.md#limits)", "The series, then Taylor steps along the differential equation; a recurrence for polynomials", "DLMF 15.2, 15.5, 15.10"),
]  # fmt: skip

INTRODUCTION = f"""# Accuracy of the special functions

`python benchmarks/accuracy.py` writes this page. It scores {POINTS} random points a function
(seed {SEED}) against Arb, with jax {jax.__version__} and SciPy {scipy.__version__} on a CPU. Shapes and orders run
from 1e-3 to about 1e6, and points reach far into the tails; `scripts/make_tables.py` has the ranges.

An error is in units of machine epsilon times how far the result moves when its arguments are
rounded. The columns give the worst over the points. A value passes within
{score.VALUE_TOLERANCE} units, and a partial within {score.PARTIAL_TOLERANCE}. "Relative" is the value's plain relative error at the 99th
percentile. A peer's cell is the share of float64 points at which its value passes, then the
same for its worst partial. Crossovers are given for float64; float32 has earlier ones.
"""


def scores(function, table, dtype, constants=()):
    names = table.dtype.names[: table.dtype.names.index("value")]
    with jax.enable_x64(dtype == "float64"):
        outcomes = score.evaluate(function, [table[p].astype(dtype) for p in names])
    columns = zip(["value", *(f"d_{p}" for p in names)], outcomes, strict=True)
    return [
        score.compare(table, *pair, dtype)
        for i, pair in enumerate(columns)
        if i - 1 not in constants
    ]


def share(found):
    return (
        "raises"
        if found["note"].startswith("raises")
        else f"{100 * found['passed'] // found['points']}%"
    )


def row(name, table):
    function, cells = getattr(special, name), [f"`{name}`"]
    for dtype in ("float64", "float32"):
        value, *partials = scores(function, table, dtype, function.constants)
        cells += [f"{value['max']:.2g}, {max(p['max'] for p in partials):.2g}"]
        cells += [f"{value['rel99']:.0e}"] * (dtype == "float64")
    args = [table[p] for p in table.dtype.names[: table.dtype.names.index("value")]]
    with np.errstate(all="ignore"):
        cells.append(
            share(score.compare(table, "value", in_scipy(name)(*args), "float64"))
            if in_scipy(name)
            else ""
        )
    peers = (
        jax_peers(name)
        if name != "polygamma"
        else {"jax": lambda n, x: jax.scipy.special.polygamma(n.astype(int), x)}
    )
    for library in ("jax", "TFP"):
        found = (
            scores(peers[library], table, "float64", function.constants) if library in peers else []
        )
        cells.append(
            f"{share(found[0])}, {share(min(found[1:], key=lambda p: p['passed']))}"
            if found
            else ""
        )
    return f"| {' | '.join(cells)} |"


def main(folder):
    assert sorted(name for names, *_ in FAMILIES for name in names.split()) == special.__all__
    lines = [INTRODUCTION]
    for names, domain, method, source in FAMILIES:
        lines += [
            f"## {', '.join(names.split())}\n",
            f"Domain: {domain}. {method}. Source: {source}.\n",
        ]
        lines += [
            "| | float64 value, partials | relative | float32 value, partials | SciPy | jax | TFP |",
            "|---" * 7 + "|",
        ]
        for name in names.split():
            path = Path(folder, f"{name}.csv")
            if not path.exists():
                make_tables.write_table(name, SEED, POINTS, path)
            lines.append(row(name, np.genfromtxt(path, delimiter=",", names=True)))
            print(lines[-1], flush=True)
        lines.append("")
    (ROOT / "docs" / "accuracy.md").write_text("\n".join(lines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
