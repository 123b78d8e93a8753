"""Prints the µs of CPU time that JAX takes per step and seed of the plain network at width 32.

It gets its quickest layout: sixteen seeds side by side, and every string padded to the longest.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, sigmoid

from models.encoder.data import LONGEST, VOCABULARY
from models.encoder.networks import Architecture
from models.encoder.protocol import SCHEDULE, untrained

SEEDS, STEPS, PADDED = 16, 600, LONGEST + 1


def _layer(weights, name, xs):
    Wx, Wh, Wc, b = (weights[f"{name}.{each}"] for each in ("Wx", "Wh", "Wc", "b"))
    Wco, Wci = jnp.split(Wc, 2, axis=1)

    def step(state, from_input):
        h, c = state
        i, g, o = jnp.split(from_input + h @ Wh, 3)
        i = sigmoid(i + c @ Wci)
        c = c + i * (jnp.tanh(g) - c)
        h = sigmoid(o + c @ Wco) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros(len(Wh))
    return jax.lax.scan(step, (zeros, zeros), jnp.broadcast_to(xs @ Wx + b, (PADDED, b.size)))[1]


def _loss(weights, source, target, length):
    states = _layer(weights, "encoder.layers.0", weights["encoder.table"][source])
    logits = _layer(weights, "decoder.first", states[length - 1]) @ weights["W"] + weights["b"]
    positions = jnp.arange(PADDED)
    return -jnp.where(positions < length, log_softmax(logits)[positions, target], 0).sum()


def _descend(weights, example):
    grads = jax.grad(_loss)(weights, *example)
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in grads.values()))
    rate = SCHEDULE.rate * SCHEDULE.clip / jnp.maximum(norm, SCHEDULE.clip)
    return {name: w - rate * grads[name] for name, w in weights.items()}, None


def main() -> None:
    states = [untrained(seed, Architecture()).state_dict() for seed in range(SEEDS)]
    weights = {k: np.stack([each[k].flatten(1).numpy() for each in states]) for k in states[0]}
    rng = np.random.default_rng(0)
    tokens = rng.integers(VOCABULARY, size=(SEEDS, STEPS, PADDED))
    examples = tokens, tokens, rng.integers(2, PADDED + 1, (SEEDS, STEPS))
    fit = jax.jit(jax.vmap(lambda *args: jax.lax.scan(_descend, *args)[0]))
    seconds = []
    for _ in range(3):
        start = time.process_time()
        jax.block_until_ready(fit(weights, examples))
        seconds.append(time.process_time() - start)
    print(1e6 * min(seconds) / SEEDS / STEPS)


if __name__ == "__main__":
    main()
