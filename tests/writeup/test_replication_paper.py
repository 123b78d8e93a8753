"""The paper under docs/replication says what the lock says, and the lock what the code does."""

import shutil
from pathlib import Path

import pytest
from cited_project import run
from msgspec.structs import replace

from pytest_claims.lock import lockfile

ROOT = Path(__file__).parents[2]
PAPER = Path("docs", "replication")
RENDER = ("render", str(PAPER / "draft.md"), "-o", str(PAPER / "README.md"))


@pytest.fixture
def checkout(tmp_path):
    for folder in (PAPER, "models", "claims", "pytest_claims"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__py*"))
    for file in (lockfile.LOCK_NAME, "conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / file, tmp_path)
    return tmp_path


def test_the_paper_and_its_figures_are_current():
    status, output = run(ROOT, *RENDER, "--check", verify=True)
    assert status == 0, (
        f"{output}Run `pytest -n auto --claims-update`, render the paper, "
        "and see whether the draft's words still fit."
    )


def test_an_edited_model_makes_the_paper_stale(checkout):
    model = checkout / "models" / "words" / "model.py"
    model.write_bytes(model.read_bytes().replace(b"DECAY = ", b"DECAY = 2 * "))
    status, output = run(checkout, *RENDER, "--check", verify=True)
    assert status == 1
    assert "is stale: models/words/model.py changed" in output


def test_a_figure_follows_data_that_the_text_does_not_cite(checkout):
    lock = lockfile.read(checkout / lockfile.LOCK_NAME)
    entry = lock["words.learned-four-points"]
    places = entry.recorded["places"]
    lock[entry.id] = replace(entry, recorded={"places": [places[1], *places[1:]]})
    lockfile.write(checkout / lockfile.LOCK_NAME, lock)
    status, output = run(checkout, *RENDER, "--check", verify=True)
    assert status == 1
    [outdated] = (line for line in output.splitlines() if "out of date" in line)
    assert "figures/words-four-points-places" in outdated
