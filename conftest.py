"""The models that the claims share, each trained once per seed.

Torch and scikit-learn are imported where they are used, so that a run which finds every result in
the cache does not wait for them.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pytest

from models.encoder.data import ALL_WIDTHS, WIDTHS
from models.words.corpus import Cell
from models.words.space import Floats, Layer
from pytest_claims import seeded

if TYPE_CHECKING:
    from models.encoder.networks import Network


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--all-widths",
        action="store_true",
        help="judge the sweep's claims on every width from 1 to 31, as well as on nine of them",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """The full sweep gives other values, so its claims get ids of their own."""
    if "widths" in metafunc.fixturenames and metafunc.config.getoption("all_widths"):
        metafunc.parametrize("widths", [WIDTHS, ALL_WIDTHS], ids=[pytest.HIDDEN_PARAM, "all"])


def pytest_sessionfinish() -> None:
    """Spare the second that pytest and Python would spend searching torch's objects for garbage."""
    if "triton" not in sys.modules:  # at exit, its bindings report frozen objects as leaks
        gc.freeze()


# Words

WORD_BATCH = 10  # one of these models trains in less time than a process takes to start


@seeded(batch=WORD_BATCH)
def word_layer(
    seeds: list[int],
    hidden: int | None = 2,
    held_out: tuple[Cell, ...] = (),
    decay: float | None = None,
    steps: int | None = None,
) -> list[Layer]:
    from models.words import model

    learn = partial(model.learn, hidden=hidden, held_out=held_out, decay=decay, steps=steps)
    return [learn(seed) for seed in seeds]


@seeded(batch=WORD_BATCH)
def word_cells_left_out(seeds: list[int]) -> list[Floats]:
    from models.words import model

    return [model.leave_one_out(seed) for seed in seeds]


@pytest.fixture
def learn(seed: int) -> Callable[..., Layer]:
    """`learn(hidden=, held_out=, decay=, steps=)`; the lookup is `hidden=None`."""
    return partial(word_layer, seed)


@pytest.fixture
def learned(seed: int) -> Layer:
    """The two-unit model, trained on the whole grid."""
    return word_layer(seed)


@pytest.fixture
def relearned(seed: int) -> Layer:
    """The same from another start, which no other seed shares, so that seeds stay independent."""
    return word_layer(seed + 2**31)


@pytest.fixture
def left_out(seed: int) -> Floats:
    """Each cell's probability, under a model that was trained without it."""
    return word_cells_left_out(seed)


# Encoders


@seeded
def network(seed: int, kind: str, task: str) -> Network:
    from models.encoder import networks, protocol

    shape = networks.Architecture(kind=kind)
    if task == "untrained":
        return protocol.untrained(seed, shape)
    return protocol.train(seed, shape, task, "uniform")


@seeded
def probe_errors(seed: int, kind: str, task: str) -> dict[str, float]:
    from models.encoder.probe import position_errors

    return position_errors(seed, network(seed, kind, task).encoder)


@seeded
def reversal_losses(seed: int, inputs: str, sizes: tuple[tuple[int, int], ...]) -> list[float]:
    """One for each pair of encoder and decoder widths. These networks serve nothing else."""
    from models.encoder import networks, protocol

    def loss(encoder: int, decoder: int) -> float:
        shape = networks.Architecture(
            kind="attention", encoder_width=encoder, decoder_width=decoder
        )
        trained = protocol.train(seed, shape, "reverse", inputs)
        return protocol.validation_loss(seed, trained, "reverse", inputs)

    return [loss(*each) for each in sizes]


@pytest.fixture
def position_error(seed: int) -> Callable[..., float]:
    """`position_error(kind, task, probe=)` at width 32. The task may be "untrained"."""
    return lambda kind, task, probe="notebook": probe_errors(seed, kind, task)[probe]


@pytest.fixture
def loss(seed: int) -> Callable[..., float]:
    """`loss(inputs, encoder_width, decoder_width)` of the attention network, on reversal."""
    return lambda inputs, *widths: reversal_losses(seed, inputs, (widths,))[0]


@pytest.fixture
def widths() -> tuple[int, ...]:
    return WIDTHS


@pytest.fixture
def sweep(seed: int, loss: Callable[..., float], widths: tuple[int, ...]) -> Callable[..., object]:
    """`sweep(inputs)`: the loss at each width, of encoder and decoder together.

    They train in one process, but for the widest, which another claim shares.
    """
    *narrower, widest = [(width, width) for width in widths]

    def losses(inputs: str) -> dict[int, float]:
        values = [*reversal_losses(seed, inputs, tuple(narrower)), loss(inputs, *widest)]
        return dict(zip(widths, values, strict=True))

    return losses
