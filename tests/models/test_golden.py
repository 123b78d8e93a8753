"""The networks against weights, losses and SGD steps recorded from DyNet."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from models.encoder.data import END
from models.encoder.networks import Architecture, Network
from models.fused.training import SGD, evaluate, fit_eagerly, fit_fused

pytestmark = pytest.mark.filterwarnings("error")  # such as that a model runs eagerly

GOLDEN = Path(__file__).parent / "reference" / "golden.jsonl"
CASES = [json.loads(line) for line in GOLDEN.read_text().splitlines()]


def state_dict(dynet, kind):
    """DyNet's weights, under our names and transposed."""
    w = {name: torch.atleast_2d(torch.tensor(value)) for name, value in dynet.items()}
    state = {"encoder.table": w["embedding"], "W": w["out.W"].T, "b": w["out.b"]}
    decoder = "decoder.first" if kind == "plain" else "decoder.cells.0"
    for theirs, ours in [("enc", "encoder.layers.0"), ("dec", decoder)]:
        for name, gates in [("Wx", "igo"), ("Wh", "igo"), ("Wc", "oi")]:
            state[f"{ours}.{name}"] = torch.stack([w[f"{theirs}.{name}{g}"].T for g in gates], 1)
        state[f"{ours}.b"] = torch.stack([w[f"{theirs}.b{g}"] for g in "igo"], 1)
    if kind == "attention":
        state |= {"decoder.W1": w["att.W1"].T, "decoder.W2": w["att.W2"].T, "decoder.v": w["att.v"]}
    return state


@pytest.mark.parametrize("fit", [fit_fused, fit_eagerly])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['network']}-{case['width']}")
def test_states_losses_and_steps_match_dynet(case, fit):
    kind, width = case["network"], case["width"]
    architecture = Architecture(kind=kind, encoder_width=width, decoder_width=width)
    network = Network(np.random.default_rng(0), architecture)
    network.load_state_dict(state_dict(case["before"], kind))
    pairs = [tuple(np.array([*tokens, END]) for tokens in pair) for pair in case["pairs"]]

    [states] = evaluate(network.encoder, [pairs[-1][:1]])
    np.testing.assert_allclose(states, case["encoder_states_of_last_pair"], atol=1e-5)
    for pair, loss in zip(pairs, case["losses"], strict=True):
        assert evaluate(network, [pair])[0] == pytest.approx(loss, abs=1e-4)
        fit(network, [pair], SGD(rate=0.1, clip=5, passes=1))
    after = state_dict(case["after"], kind)
    torch.testing.assert_close(dict(network.state_dict()), after, atol=1e-5, rtol=0)
