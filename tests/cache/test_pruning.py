"""`cache prune` keeps what is expensive to get back, and says what it removes."""

import os
import shutil
import time

import pytest

from pytest_claims.cli import main

MODEL = """
    RATE = 1

    @seeded(resume=True, ignore=["../fail"])
    def train(seed):
        tally(RATE)
        (output_dir() / "last.ckpt").write_text(f"rate {RATE}")
        assert not Path("../fail").exists()
        return RATE + int(Path("../mount/offset.txt").read_text())

    @measure("score", seeds=1)
    def test_score(seed):
        return train(seed)
"""
COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.org commit -qm change"


@pytest.fixture
def study(project, monkeypatch, capsys):
    def run_cache_command(*arguments):
        capsys.readouterr()
        assert main(["cache", *arguments]) == 0
        return capsys.readouterr().out

    project.claims(MODEL)
    project.write("../mount/offset.txt", "10")
    project.write(".gitignore", "calls.txt")
    project.cache = run_cache_command
    monkeypatch.chdir(project.root)
    return project


def age_cache(study, days=60):
    then = time.time() - days * 86_400
    for path in (study.root / ".claims_cache").rglob("*"):
        os.utime(path, (then, then), follow_symlinks=False)


def read_checkpoints(study):
    return sorted(path.read_text() for path in study.root.rglob("last.ckpt"))


def test_prune_keeps_what_any_branch_has_locked_and_what_was_used_lately(study):
    study.run("--claims-update")
    study.command("sh", "-c", f"git init -qb main && {COMMIT} && git checkout -qb idea")
    study.edit("test_it.py", "RATE = 1", "RATE = 2")
    study.run()
    study.edit("test_it.py", "RATE = 2", "RATE = 3")
    study.run("--claims-update")
    study.command("sh", "-c", COMMIT)
    study.edit("test_it.py", "RATE = 3", "RATE = 4")
    assert "kept 1 entries: used in the last 30 days" in study.cache("prune")
    age_cache(study)
    expected = "1 entries of train, 0.0 MB: test_it.py::RATE changed"
    assert f"would remove {expected}" in study.cache("prune", "--dry-run")
    assert read_checkpoints(study) == ["rate 1", "rate 2", "rate 3"]
    assert f"removed {expected}" in study.cache("prune")
    assert "kept 2 entries: needed by a lock" in study.cache("prune", "--unused-days=0")
    assert read_checkpoints(study) == ["rate 1", "rate 3"]
    study.command("git", "checkout", "-f", "main")
    assert study.run().computed == "nothing"
    study.cache("clear", "train")
    assert read_checkpoints(study) == []


def test_prune_keeps_an_entry_whose_data_is_unreachable(study):
    study.run()
    age_cache(study)
    shutil.move(study.root / "../mount", study.root / "../unmounted")
    assert "kept 1 entries: data unreachable" in study.cache("prune")
    study.write("../mount/offset.txt", "other data")
    assert "pruned 1 entries" in study.cache("prune")


def test_prune_keeps_a_checkpoint_that_can_resume_and_removes_a_killed_calls_files(study):
    study.write("../fail", "")
    study.run()
    killed = study.root / ".claims_cache/store/running/0123"
    killed.mkdir()
    (killed / "link").symlink_to("nowhere")
    age_cache(study)
    assert "kept 1 checkpoints: can resume" in study.cache("prune")
    assert (killed.exists(), read_checkpoints(study)) == (False, ["rate 1"])
    study.edit("test_it.py", "RATE = 1", "RATE = 2")
    assert "removed 1 checkpoints of train" in study.cache("prune")
    assert read_checkpoints(study) == []
