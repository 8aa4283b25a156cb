"""Timing and reporting, shared by the benchmarks."""

import os
import platform
import time

import jax
import scipy


def first_call(function, *args):
    """Seconds for a call that must trace and compile."""
    jax.clear_caches()
    start = time.perf_counter()
    jax.block_until_ready(function(*args))
    return time.perf_counter() - start


def fastest(*calls, seconds=0.3, rounds=3, compiled=False):
    """The least seconds per call of each, in turns so that all see the same machine."""
    best = [float("inf")] * len(calls)
    for call in () if compiled else calls:
        jax.block_until_ready(call())
    for _ in range(rounds):
        for i, call in enumerate(calls):
            deadline, end = time.perf_counter() + seconds / rounds, 0.0
            while end < deadline:
                start = time.perf_counter()
                jax.block_until_ready(call())
                end = time.perf_counter()
                best[i] = min(best[i], end - start)
    return best


class Report:
    """Prints a Markdown table of figures against goals, and remembers the misses."""

    def __init__(self):
        self.misses = 0
        print(
            f"jax {jax.__version__}, scipy {scipy.__version__}, {jax.devices()[0].device_kind}, "
            f"{platform.machine()}, {os.cpu_count()} cores"
        )

    def table(self, title, *columns):
        print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")

    def row(self, *cells, met=True):
        self.misses += not met
        text = (f"{c:,.0f}" if c >= 100 else f"{c:.3g}" for c in cells if not isinstance(c, str))
        shown = [c if isinstance(c, str) else next(text) for c in cells]
        print(f"| {' | '.join(shown)}{'' if met else ' MISSED'} |", flush=True)
