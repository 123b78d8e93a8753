"""What torch's own compilers make of the plain network's training step.

Each gets the easiest case: strings of one length, the nearest to the mean, where training needs
fourteen. Compiling is timed by the clock, with an empty cache, and steps by CPU time.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.func import functional_call, grad, vmap
from torch.fx.experimental.proxy_tensor import make_fx

from models.encoder.networks import Architecture, Network

LENGTH, SEEDS, STEPS = 8, 16, 100


def _graph(seeds: int) -> tuple[Callable, tuple]:
    """One whole step, as a function of plain tensors, and its arguments."""
    network = Network(np.random.default_rng(0), Architecture())
    names = [name for name, _ in network.named_parameters()]

    def loss(weights, tokens):
        return functional_call(network, dict(zip(names, weights, strict=True)), (tokens, tokens))

    def step(tokens, *weights):
        grads = grad(loss)(weights, tokens)
        scale = 0.5 / sum((each * each).sum() for each in grads).sqrt().clamp(min=5)
        return tuple(w - scale * g for w, g in zip(weights, grads, strict=True))

    tensors = torch.randint(5, (LENGTH,)), *(each.detach() for each in network.parameters())
    return vmap(step), tuple(torch.stack([each] * seeds) for each in tensors)


def _inductor(step: Callable, tensors: tuple) -> Callable:
    return torch.compile(make_fx(step)(*tensors), fullgraph=True)


def _ahead_of_time(step: Callable, tensors: tuple) -> Callable:
    exported = torch.export.export(make_fx(step)(*tensors), tensors)
    return torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(exported))


COMPILERS = {
    "`torch.func.vmap`": lambda step, tensors: step,
    "`torch.compile`": _inductor,
    "`torch.export` and AOTInductor": _ahead_of_time,
}


def row(name: str) -> None:
    """Print one compiler's row."""
    torch.set_num_threads(1)
    step, tensors = _graph(SEEDS)
    start = time.perf_counter()
    compiled = COMPILERS[name](step, tensors)
    compiled(*tensors)
    compiling, start = time.perf_counter() - start, time.process_time()
    for _ in range(STEPS):
        compiled(*tensors)
    each = 1e6 * (time.process_time() - start) / STEPS / SEEDS
    print(f"| {name} | {each:.0f} µs | {compiling:.1f} s |", flush=True)


def main() -> None:
    print(f"| {SEEDS} seeds at once | per step and seed | compiling one length |\n|---|---|---|")
    for name in COMPILERS:
        with tempfile.TemporaryDirectory() as cache:
            program = f"from benchmarks.compilers import row; row({name!r})"
            environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", program], env=environment, check=True)
