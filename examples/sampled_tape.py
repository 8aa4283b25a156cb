"""Compile a tape program and sample it, with our NUTS and with one of BlackJAX's samplers.

The second needs `pip install blackjax`. To either, a compiled tape is just a JAX function.
"""

import jax
import numpy as np

import jaxtape

TRUTH = {"shape": 1.5, "scale": 3.0}
LIVES = 3 * np.random.default_rng(0).weibull(1.5, 1000)
END = 4.0  # of the study


def log_posterior(tape, logs):
    """Censored Weibull lifetimes, with a flat prior on the logs of the shape and scale."""
    shape, scale = tape.exp(logs[0]), tape.exp(logs[1])
    total = tape.constant(0.0)
    for life in LIVES:
        kernel = "weibull_min.logpdf" if life < END else "weibull_min.logsf"
        total = tape.add(total, tape.apply(kernel, min(life, END), shape, 0.0, scale))
    return total


def with_nuts(density):
    return jaxtape.sample(density, np.zeros(2), transform=jax.numpy.exp)


def with_blackjax(density):
    import blackjax

    mala = blackjax.mala(density, step_size=4e-4)

    def advance(state, key):
        state, _ = mala.step(key, state)
        return state, state.position

    keys = jax.random.split(jax.random.key(0), 4000)
    return np.exp(jax.lax.scan(advance, mala.init(np.array([0.3, 1.0])), keys)[1][1000:])


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    density = jaxtape.compile(log_posterior, np.zeros(2))
    print(f"Drawn with {TRUTH}", with_nuts(density).summary(), sep="\n")
    print("Means from BlackJAX's MALA:", with_blackjax(density).mean(0))
