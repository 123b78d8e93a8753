"""The encoder study's data, protocol and command, and its results against DyNet's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import mannwhitneyu, norm

from models.encoder import protocol
from models.encoder.__main__ import main
from models.encoder.data import END, WIDTHS, pairs, spell
from models.encoder.networks import Architecture
from models.encoder.probe import position_errors
from models.encoder.protocol import train, untrained, validation_loss

pytestmark = pytest.mark.filterwarnings("error")  # such as that a model runs eagerly

HERE = Path(__file__).parent
PROBES = {"notebook": "lasso_2017", "unscaled-lasso": "lasso_raw", "least-squares": "least_squares"}


def reference(name):
    return [json.loads(line) for line in (HERE / "reference" / name).read_text().splitlines()]


def attention(width):
    return Architecture(kind="attention", encoder_width=width, decoder_width=width)


@pytest.mark.parametrize("task", ["reverse", "sort"])
@pytest.mark.parametrize("inputs", ["uniform", "alternating"])
def test_pairs(task, inputs):
    drawn = pairs(np.random.default_rng(0), 500, task, inputs)
    texts = [spell(source) for source, _ in drawn]
    for text, (source, target) in zip(texts, drawn, strict=True):
        assert spell(target) == (text[::-1] if task == "reverse" else "".join(sorted(text)))
        assert list(source[len(text) :]) == list(target[len(text) :]) == [END]
    assert set(map(len, texts)) == set(range(1, 15))
    even, odd = ({letter for text in texts for letter in text[i::2]} for i in (0, 1))
    assert (even, odd) == ((set("abcd"),) * 2 if inputs == "uniform" else (set("ac"), set("bd")))


def test_initial_weights_fill_the_notebooks_ranges():
    fans = {"encoder.table": 4, "encoder.layers.0.Wx": 36, "W": 37, "b": 5, "decoder.v": 33}
    states = [untrained(seed, attention(32)).state_dict() for seed in range(40)]
    for name in states[0]:
        largest = max(state[name].abs().max().item() for state in states)
        bound = 0 if name.endswith(".b") else (6 / fans.get(name, 64)) ** 0.5
        assert 0.97 * bound <= largest <= bound + 1e-7, name


@pytest.mark.parametrize("kind", ["plain", "attention"])
@pytest.mark.parametrize("task", ["untrained_before_reverse", "reverse", "sort"])
def test_probe_errors_agree_with_dynet_in_distribution(kind, task):
    """Training is chaotic, so compare ranks.

    Five seeds that all lie among the lowest or the highest twentieth of DyNet's would fail.
    """
    architecture, ours = Architecture(kind=kind), []
    for seed in range(5):
        if task.startswith("untrained"):
            network = untrained(seed, architecture)
        else:
            network = train(seed, architecture, task, "uniform")
        ours.append(position_errors(seed, network.encoder))
    theirs = [row[task] for row in reference("probe.jsonl") if row["network"] == kind]
    for probe, name in PROBES.items():
        test = mannwhitneyu([row[probe] for row in ours], [row[name] for row in theirs])
        assert test.pvalue > 0.001, probe


@pytest.mark.parametrize("inputs", ["uniform", "alternating"])
def test_sweep_losses_agree_with_dynet_in_distribution(inputs):
    """Each loss's rank among DyNet's, as a normal score, is about standard normal."""
    rows, scores = reference("sweep.jsonl"), []
    for seed, width in enumerate(WIDTHS * 2):
        network = train(seed, attention(width), "reverse", inputs)
        loss = validation_loss(seed, network, "reverse", inputs)
        theirs = [row[inputs] for row in rows if row["width"] == width]
        rank = sum(each < loss for each in theirs)
        scores.append(norm.ppf((rank + 0.5) / (len(theirs) + 1)))
    assert abs(np.mean(scores)) < 3 / len(scores) ** 0.5
    assert np.std(scores) < 1.4  # were they all outside DyNet's range, it would be 1.77


def test_a_seeds_result_depends_on_nothing_else():
    script = (
        "from models.encoder.protocol import Architecture, train\n"
        "shape = Architecture(kind='attention', encoder_width=5, decoder_width=5)\n"
        "print(train(7, shape, 'reverse', 'uniform').W.tolist())"
    )
    env = os.environ | {"PYTHONPATH": str(HERE.parent.parent)}
    alone = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    other, after = (train(seed, attention(5), "reverse", "uniform") for seed in (8, 7))
    assert after.W.tolist() == json.loads(alone) != other.W.tolist()


def test_decoding_ends_at_the_end_mark_or_just_past_twice_the_input():
    network = untrained(0, attention(4))
    for favourite, expected in [(END, ""), (1, "bbbbbbb")]:
        network.b.data = 100 * torch.eye(5)[[favourite]]
        assert network.decode("abc") == expected


def test_the_command_trains_decodes_and_probes(capsys):
    main(["--task", "sort", "--encoder-width", "16", "--decode", "dcab"])
    output = capsys.readouterr().out
    assert "dcab -> abcd" in output
    assert all(probe in output for probe in PROBES)


def test_the_command_plots_the_sweep(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(protocol, "TRAINING_PAIRS", 200)
    main(["--sweep", str(tmp_path / "sweep.png")])
    rows = capsys.readouterr().out.splitlines()[2:-2]
    assert tuple(int(row.split()[0]) for row in rows) == WIDTHS
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--decode", "abé"], "of the letters abcd"),
        (["--decode", "a" * 201], "1 to 200"),
        (["--encoder-width", "0"], "from 1 to 256"),
        (["--sweep", "missing/sweep.png"], "there is no folder missing"),
        (["--sweep", "sweep.txt"], "name a file ending in"),
        (["--sweep", "sweep.png", "--encoder-width", "8"], "sets inputs and widths itself"),
        (["--all-widths"], "needs --sweep"),
    ],
)
def test_the_command_explains_bad_input(argv, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert message in capsys.readouterr().err
