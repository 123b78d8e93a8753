"""CPU time to train the studies' models, beside DyNet, JAX and plain Python.

Our time is that of a whole model: drawing its data and weights, loading and checking its compiled
program, and all 30,000 steps. A peer's is that of fewer steps, scaled up. Each side's best
round counts.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.baselines import learn_words_in_python
from benchmarks.peers import run_peer
from benchmarks.running import ROOT, measure
from benchmarks.table import Row, show
from benchmarks.variants import VARIANTS, Edit
from models.encoder.data import INPUTS, TASKS, VOCABULARY, WIDTHS, pairs
from models.encoder.networks import Architecture
from models.encoder.protocol import SCHEDULE, TRAINING_PAIRS, train, untrained
from models.fused.training import fit_fused
from models.optimisers import Adam, Optimiser
from models.words.model import learn

TIMED_STEPS = 1000
ROUNDS = 3
WORD_SEEDS = 25


def _architecture(kind: str, width: int, layers: int = 1) -> Architecture:
    return Architecture(
        kind=kind,
        encoder_width=width,
        decoder_width=width,
        encoder_layers=layers,
        decoder_layers=layers,
    )


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def dynet_seconds(architecture: Architecture) -> float:
    """DyNet's CPU time for one model."""
    drawn = pairs(np.random.default_rng(0), TIMED_STEPS)
    examples = [(source.tolist(), target.tolist()) for source, target in drawn]
    seconds = run_peer(
        "dynet_training",
        architecture=asdict(architecture),
        vocabulary=VOCABULARY,
        examples=examples,
    )
    return seconds * TRAINING_PAIRS * SCHEDULE.passes / TIMED_STEPS


def dynet_suite_seconds(seeds: int) -> float:
    """DyNet's CPU time for the networks that the claims train, leaving out the probes and words."""
    probed = [(_architecture(kind, 32), len(TASKS)) for kind in ("plain", "attention")]
    swept = [(_architecture("attention", width), len(INPUTS)) for width in WIDTHS]
    control = [(Architecture(kind="attention", encoder_width=4, decoder_width=31), 1)]
    return seeds * sum(
        count * min(dynet_seconds(architecture) for _ in range(ROUNDS))
        for architecture, count in probed + swept + control
    )


def _network_row(kind: str, width: int, layers: int = 1) -> Row:
    architecture = _architecture(kind, width, layers)
    ours = partial(train, 0, architecture, "reverse", "uniform")
    rounds = [(_cpu_seconds(ours), dynet_seconds(architecture)) for _ in range(ROUNDS)]
    what = f"{kind} network, width {width}" + (f", {layers} layers" if layers > 1 else "")
    return Row(f"{what}, against DyNet", *np.min(rounds, axis=0), "s")


def _word_row() -> Row:
    np.testing.assert_allclose(learn(0).probabilities, learn_words_in_python(0), atol=1e-4)
    many = (_cpu_seconds(lambda: list(map(learn, range(WORD_SEEDS)))) for _ in range(ROUNDS))
    ours = min(many) / WORD_SEEDS
    python = min(_cpu_seconds(partial(learn_words_in_python, seed)) for seed in range(ROUNDS))
    return Row("word model, against plain Python", 1000 * ours, 1000 * python, "ms")


def _jax_microseconds() -> float:
    """In a process of its own, on one core, since its threads would spin on the others."""
    run = measure(ROOT, "taskset", "-c", "0", sys.executable, "-m", "benchmarks.jax_baseline")
    assert run.status == 0, run.output
    return float(run.output.split()[-1])


def _edited_microseconds(edit: Edit, optimiser: Optimiser = SCHEDULE) -> float:
    def work() -> None:
        edit(network := untrained(0, Architecture()))
        fit_fused(network, pairs(np.random.default_rng(0), TRAINING_PAIRS), optimiser)

    return 1e6 * min(_cpu_seconds(work) for _ in range(ROUNDS)) / TRAINING_PAIRS / optimiser.passes


def edited_rows() -> list[Row]:
    """A step of the plain network after each edit, against JAX's step without it."""
    optimisers = {
        "no edit": SCHEDULE,
        "momentum": replace(SCHEDULE, rate=0.01, momentum=0.9),
        "Adam": Adam(rate=0.001, clip=SCHEDULE.clip, passes=SCHEDULE.passes),
    }
    ours = {name: _edited_microseconds(id, optimiser) for name, optimiser in optimisers.items()}
    ours |= {name: _edited_microseconds(edit) for name, edit in VARIANTS.items()}
    jax = _jax_microseconds()
    return [Row(f"{name}, against JAX", each, jax, "µs") for name, each in ours.items()]


def first_model_rows() -> Iterator[Row]:
    """The time from starting Python to the first trained model, with nothing compiled."""
    for kind, name in [("plain", "dropout"), ("plain", "`nn.GRU`"), ("attention", "LayerNorm")]:
        program = (
            "from benchmarks.variants import VARIANTS\n"
            "from models.encoder.protocol import *\n"
            f"VARIANTS[{name!r}](network := untrained(0, Architecture(kind={kind!r})))\n"
            "fit(network, pairs(stream(0, Purpose.TRAINING), TRAINING_PAIRS), SCHEDULE)"
        )
        with _fresh_copy() as folder:
            run = measure(folder, sys.executable, "-Werror", "-c", program)
        assert run.status == 0, run.output
        yield Row(f"the first {kind} network with {name}", run.seconds, None, "s")


@contextmanager
def _fresh_copy() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("models", "benchmarks"):
            shutil.copytree(ROOT / name, Path(folder, name), ignore=shutil.ignore_patterns("__py*"))
        yield Path(folder)


def _command_row(command: str) -> Row:
    with _fresh_copy() as folder:
        arguments = command.replace("FILE", "sweep.png").split()
        first, again = (measure(folder, sys.executable, "-m", *arguments) for _ in range(2))
    assert first.status == again.status == 0, first.output + again.output
    return Row(f"`python -m {command}`, against its first run", again.seconds, first.seconds, "s")


def model_rows() -> list[Row]:
    return [
        _network_row("plain", 32),
        *(_network_row("attention", width) for width in (32, 16, 8, 5, 13, 27, 64)),
        _network_row("plain", 64),
        *(_network_row(kind, 32, layers=2) for kind in ("plain", "attention")),
        _word_row(),
    ]


def command_rows() -> list[Row]:
    words = ["models.words", "models.words --hand", "models.words --train"]
    sweep = "models.encoder --sweep FILE"
    return list(map(_command_row, [*words, "models.encoder", sweep, f"{sweep} --all-widths"]))


def show_models() -> None:
    show(model_rows())


def show_edited_steps() -> None:
    show(edited_rows())


def show_commands() -> None:
    show([*first_model_rows(), *command_rows()])
