"""The code in the manual runs, and the examples give their published answers."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxtape
import make_coefficients
from jaxtape_primitives.special import coefficients

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_page_runs(page):
    done = subprocess.run([sys.executable, "-c", code_of(page)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_survival_example(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "survival.py"))
    estimates, errors, best = example["fit"]()
    assert_allclose([*estimates, best], [1.653565, 5.241200, 3.607435, -106.441697], atol=2e-6)

    def log_likelihood(shape, scale, ratio):
        total = 0
        for arm, weeks, censored in zip(
            *(example[k] for k in ("ARM", "WEEKS", "CENSORED")), strict=True
        ):
            z = float(weeks) / (scale * ratio ** int(arm))
            mass = mp.gammainc(shape, z) if censored else z**shape * mp.exp(-z) / float(weeks)
            total += mp.log(mass / mp.gamma(shape))
        return total

    orders = np.eye(3, dtype=int)
    hessian = [
        [mp.diff(log_likelihood, list(estimates), (i + j).tolist()) for i in orders] for j in orders
    ]
    assert_allclose(errors, np.diag(np.linalg.inv(-np.array(hessian, float))) ** 0.5, rtol=1e-9)
    medians = example["posterior"]().summary()["q50"]
    assert_allclose([medians[name] for name in example["NAMES"]], estimates, rtol=0.1)
    example["plot"](estimates, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    "example", ["truncated_counts", "t_copula", "matern_process", "bivariate_probit"]
)
def test_example_recovers_its_parameters(example):
    module = runpy.run_path(str(ROOT / "examples" / f"{example}.py"))
    assert_allclose(module["fit"](), list(module["TRUTH"].values()), rtol=0.1)


def test_sampled_tape_example():
    example = runpy.run_path(str(ROOT / "examples" / "sampled_tape.py"))
    density, lives = jaxtape.compile(example["log_posterior"], [0, 0]), example["LIVES"]
    data = scipy.stats.CensoredData.right_censored(np.minimum(lives, 4), lives >= 4)
    shape, _, scale = scipy.stats.weibull_min.fit(data, floc=0)
    assert_allclose(example["with_nuts"](density).draws.mean((0, 1)), [shape, scale], rtol=0.005)
    assert_allclose(example["with_blackjax"](density).mean(0), [shape, scale], rtol=0.005)


def test_coefficients_come_from_their_script(capsys):
    make_coefficients.main()
    assert capsys.readouterr().out == Path(coefficients.__file__).read_text()


def test_ported_tape_example():
    example = runpy.run_path(str(ROOT / "examples" / "ported_tape.py"))
    shape, _, scale = scipy.stats.gamma.fit(example["DATA"], floc=0)
    assert_allclose(example["fit"](), [shape, 1 / scale], rtol=1e-6)
    example["main"]()
