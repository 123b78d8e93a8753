"""Edits to the real models: what the gate says, and what is trained again."""

import re
import shutil

import pytest

from benchmarks.edits import EDITS, apply, copy_studies, failed_claims
from benchmarks.running import ROOT

CHEAP = {
    "no weight decay": "feed_dog or lookup or nearest_furthest",
    "held-out cell set to 0": "feed_dog or lookup_cannot or nearest_furthest",
    "probe's scaling removed": "untrained_error",
    "word draws changed": "feed_dog or lookup_cannot",
    "class renamed": "feed_dog",
}


@pytest.fixture
def studies(project):
    project.root = copy_studies(project.root.with_name("studies"))
    programs = "models/fused/__pycache__/programs"  # shared, so that each is compiled once
    for source in ROOT.glob("models/fused/**/*.py"):  # the compiler's version includes their times
        shutil.copystat(source, project.root / source.relative_to(ROOT))
    (ROOT / programs).mkdir(parents=True, exist_ok=True)
    (project.root / programs).parent.mkdir()
    (project.root / programs).symlink_to(ROOT / programs)
    project.env["PYTEST_ADDOPTS"] = "-p claims -W error::RuntimeWarning"  # an eager fallback
    return project


@pytest.mark.parametrize("name", CHEAP)
def test_the_gate_names_the_claims_that_an_edit_moves(studies, name):
    apply(EDITS[name], studies.root)
    run = studies.run("-k", CHEAP[name])
    failed = failed_claims(run.out)
    assert bool(failed) == bool(EDITS[name].moves) == bool(run.status)
    assert failed >= set(EDITS[name].moves) & run.claims.keys()
    assert failed.isdisjoint(EDITS[name].spares)


def test_the_full_sweep_is_not_held_to_the_lock_of_the_short_one(studies):
    studies.edit("models/encoder/protocol.py", "passes=10", "passes=0")
    studies.edit("models/encoder/protocol.py", "evaluate(network, held_out)", "network.W.data[0]")
    (studies.root / "claims.lock.json").unlink()
    options = "-k", "simple_needs_less", "--claims-max-seeds=6"
    short = studies.run(*options).claims
    both = studies.run(*options, "--all-widths").claims
    assert both.keys() - short.keys() == {"width.simple-needs-less[all]"}
    assert both["width.simple-needs-less"]["values"] == short["width.simple-needs-less"]["values"]


def test_each_edit_retrains_only_what_it_concerns(studies):
    def computed():
        out = studies.run("-k", "feed_dog or reverse_error", "--claims-max-seeds=6").out
        return set(re.findall(r"(\w+) × ", out))

    (studies.root / "claims.lock.json").unlink()
    assert computed() == {"word_layer", "network", "probe_errors"}
    studies.edit("models/encoder/networks.py", "h = o * tanh(c)", "h = tanh(c) * o")
    assert computed() == {"network", "probe_errors"}
    studies.edit("models/optimisers.py", "import math", "import math  # a comment")
    studies.edit("models/fused/graph.py", "# in an index", "# In an index")
    (studies.root / "models/fused").touch()  # as when an editor saves by renaming
    apply(EDITS["word draws changed"], studies.root)
    assert computed() == {"word_layer"}
    apply(EDITS["probe's scaling removed"], studies.root)
    assert computed() == {"probe_errors"}


def test_an_eager_fallback_fails_this_repositorys_claims_and_warns_in_the_starter(studies):
    studies.env["PYTEST_ADDOPTS"] = "-p claims"
    (studies.root / "claims.lock.json").unlink()
    studies.edit("models/words/model.py", "STEPS = 6000", "STEPS = 20")
    studies.edit("models/words/model.py", "self.W + self.b", "self.W + self.b.double().float()")
    shutil.copy(ROOT / "pyproject.toml", studies.root)
    options, warning = ("-k", "without_decay"), "RuntimeWarning: WordModel runs eagerly, since"

    strict = studies.run("-c", "pyproject.toml", *options)
    assert (strict.status, warning in strict.out) == (1, True)

    starter = studies.run("-c", "pytest.ini", *options)
    assert "warnings summary" in starter.out
    assert (starter.status, warning in starter.out) == (0, True)
