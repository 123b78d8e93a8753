"""The word models against the source's own results, and their command."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from models.words.__main__ import main
from models.words.corpus import CONTEXTS, WORDS
from models.words.model import WordModel, learn
from models.words.space import distances, groups, hand_set

pytestmark = pytest.mark.filterwarnings("error")  # such as that a model runs eagerly

REFERENCE = json.loads((Path(__file__).parent / "reference" / "words.json").read_text())
SETTINGS = {
    "full": {},
    "without_feed_dog": {"held_out": [("dog", "feed")]},
    "without_feed_dog_lookup": {"held_out": [("dog", "feed")], "hidden": None},
    "without_dog_sentences": {"held_out": [("dog", "feed"), ("dog", "sleeps")]},
    "without_any_dog_cell": {"held_out": [("dog", context) for context in CONTEXTS]},
}


def test_every_reference_case_is_covered():
    assert (tuple(REFERENCE["words"]), tuple(REFERENCE["contexts"])) == (WORDS, CONTEXTS)
    assert REFERENCE.keys() - {"words", "contexts"} == SETTINGS.keys()


@pytest.mark.parametrize("case", SETTINGS)
def test_every_seed_reaches_the_sources_result(case):
    expected = REFERENCE[case]
    for seed in range(10):
        layer = learn(seed, **SETTINGS[case])
        np.testing.assert_allclose(layer.probabilities, expected["probabilities"], atol=1e-4)
        if "distances" in expected:
            upper = np.array(expected["distances"])[np.triu_indices(len(WORDS), 1)]
            np.testing.assert_allclose(list(distances(layer.E).values()), upper, atol=1e-4)


def test_without_training_the_groups_are_not_found():
    assert len(groups(learn(0, steps=0).E)) == 5


def test_the_torch_model_gives_the_hand_set_scores():
    hand, model = hand_set(), WordModel(np.random.default_rng(0))
    model.load_state_dict({name: torch.tensor(getattr(hand, name)) for name in "EWb"})
    np.testing.assert_array_equal(model.layer().scores, hand.scores)


def test_holding_out_everything_is_refused():
    with pytest.raises(ValueError, match="leave at least one"):
        learn(0, held_out=[(word, context) for word in WORDS for context in CONTEXTS])


PARTS = {
    "--input": "cat-dog 1.4142 0.0000",
    "--hand": "horse 1.0 1.0 0.5 -1.5 -2.5",
    "--train": "Learned landing points: cat, dog | horse | car | bus",
    "--holdout": "dog 0.92 0.95 0.09 0.05 0.04",
}


@pytest.mark.parametrize("chosen", [[], *([part] for part in PARTS)])
def test_the_command_prints_the_chosen_parts(chosen, capsys):
    main(chosen)
    output = " ".join(capsys.readouterr().out.split())
    assert [part for part, line in PARTS.items() if line in output] == (chosen or list(PARTS))


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--holdout", "feed:dog"], "write a cell like dog:feed"),
        (["--holdout", *(f"{w}:{c}" for w in WORDS for c in CONTEXTS)], "leave at least one"),
        (["--seed", "-1"], "not a whole number"),
    ],
)
def test_the_command_explains_bad_input(argv, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert message in capsys.readouterr().err
