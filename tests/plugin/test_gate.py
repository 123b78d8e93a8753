"""The lock file and the gate, from the command line."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pytest_claims.lock import lockfile

ROOT = Path(__file__).parents[2]


@pytest.fixture
def locked(project):
    project.write("model.py", """
        import random
        ACCURACY = 0.92
        def accuracy(seed):
            return random.Random(seed).gauss(ACCURACY, 0.01)
    """)  # fmt: skip
    project.claims("""
        import model

        @claim("accuracy", median=above(0.85))
        def test_accuracy(seed):
            return model.accuracy(seed)
    """)
    project.claims('@claim("other")\ndef test_other(): ...', "test_other.py")
    assert project.run("--claims-update").status == 0
    return project


def ids(project):
    return [claim["id"] for claim in json.loads(project.lock.read_text())["claims"]]


def test_an_update_takes_enough_seeds_and_is_repeatable(locked):
    first = locked.lock.read_bytes()
    assert lockfile.read(locked.lock)["accuracy"].seeds == 16
    assert "2 unchanged" in locked.run("-n2", "--claims-update").out
    assert locked.lock.read_bytes() == first


def test_a_drop_fails_though_the_claim_holds(locked, workers):
    locked.edit("model.py", "0.92", "0.89")
    run = locked.run(workers, "--junitxml=junit.xml")
    assert (run.status, run.verdicts["accuracy"]) == (1, "supported")
    for expected in ("old:     0.92", "new:     0.89", "change:  -0.03", "differs: model.py"):
        assert expected in run.out
    assert "regressed" in (locked.root / "junit.xml").read_text()
    assert list(locked.run(workers, "--lf").verdicts) == ["accuracy"]
    assert locked.run("--claims-update").status == 0
    assert locked.run(workers).status == 0


def test_an_improvement_a_redraw_and_a_new_claim_pass(locked):
    locked.edit("model.py", "Random(seed)", "Random(seed + 500)")
    redrawn = locked.run()
    assert (redrawn.status, "within noise" in redrawn.out) == (0, True)
    locked.edit("model.py", "0.92", "0.97")
    locked.claims('@claim("fresh")\ndef test_fresh(): ...', "test_new.py")
    run = locked.run()
    assert run.status == 0
    rows = [line.split()[:2] for line in run.out.splitlines()]
    assert ["accuracy", "improved"] in rows
    assert ["fresh", "new"] in rows
    assert "claims.lock.json: 1 improved, 1 new, 1 unchanged" in run.out


def test_a_loosened_region_fails_until_the_lock_is_updated(locked):
    locked.edit("test_it.py", "0.85", "0.8")
    run = locked.run()
    assert (run.status, "loosened from > 0.85 to > 0.8" in run.out) == (1, True)
    locked.run("--claims-update")
    assert locked.run().status == 0


@pytest.mark.parametrize("whole_file", [True, False])
def test_a_deleted_claim_fails_until_the_lock_is_updated(locked, workers, whole_file):
    locked.write("test_other.py", "")
    if whole_file:
        (locked.root / "test_other.py").unlink()
    for again in ([], ["--lf"]):
        run = locked.run(workers, *again)
        assert (run.status, "'other' is in claims.lock.json but was deleted" in run.out) == (
            1,
            True,
        )
    assert locked.run(workers, "--claims-update").status == 0
    assert ids(locked) == ["accuracy"]


def test_deleting_every_claim_fails_too(locked):
    for name in ("test_it.py", "test_other.py"):
        (locked.root / name).unlink()
    assert "2 failed" in locked.command("pytest").out


@pytest.mark.parametrize(
    "part",
    [["-k", "accuracy"], ["test_it.py"], ["test_it.py::test_accuracy"], ["--ignore=test_other.py"]],
    ids=" ".join,
)
def test_a_partial_run_updates_only_what_it_finished(locked, part):
    locked.edit("model.py", "0.92", "0.95")
    assert locked.run("--claims-update", *part).status == 0
    assert ids(locked) == ["accuracy", "other"]
    assert lockfile.read(locked.lock)["accuracy"].estimate > 0.94


@pytest.mark.parametrize("breakage", ["pytest.importorskip('absent')", "1 / 0"])
def test_a_claim_that_was_not_collected_keeps_its_locked_result(locked, breakage):
    before = locked.lock.read_bytes()
    locked.claims(breakage, "test_other.py")
    locked.run("--claims-update")
    assert locked.lock.read_bytes() == before


def test_a_lock_that_cannot_be_read_is_reported_and_kept(locked, workers):
    message = "upgrade pytest-claims"
    locked.lock.write_text(damaged := locked.lock.read_text().replace('"format": 3', '"format": 4'))
    for option in ([], ["--claims-update"]):
        run = locked.command("pytest", workers, *option)
        assert (run.status, message in run.out) == (pytest.ExitCode.USAGE_ERROR, True)
    assert locked.lock.read_text() == damaged


def test_paths_outside_the_project_do_not_hide_its_lock(locked, workers, tmp_path):
    locked.edit("model.py", "0.92", "0.89")
    (tmp_path / "cache").mkdir()
    (tmp_path / "run.json").touch()
    paths = ["--claims-cache", tmp_path / "cache", "--claims-json", tmp_path / "run.json"]
    run = locked.command("pytest", *paths, "-p", "claims", "-p", "xdist", workers)
    assert (run.status, "regressed" in run.out) == (1, True)


def test_diff_prints_the_gates_comparison(locked):
    shutil.copy(locked.lock, locked.root / "old.json")
    assert locked.command("pytest-claims", "diff", "old.json", "claims.lock.json").status == 0
    locked.edit("model.py", "0.92", "0.89")
    locked.edit("test_other.py", '"other"', '"a|<b>"')
    locked.run("--claims-update")
    run = locked.command("pytest-claims", "diff", "old.json", "claims.lock.json")
    rows = [line.split(" | ")[1] for line in run.out.splitlines() if line.startswith("| ")]
    assert (run.status, rows) == (1, ["gate", "**regressed**", "**deleted**", "new"])
    assert "<b>" not in run.out


def test_marks_do_not_hide_a_regression_or_a_skipped_claim(locked):
    locked.edit("model.py", "0.92", "0.89")
    locked.edit("test_it.py", "@claim", "@pytest.mark.xfail\n@claim")
    locked.edit("test_other.py", "@claim", "@pytest.mark.skip\n@claim")
    run = locked.run()
    assert (run.status, "other is locked, but was skipped" in run.out) == (1, True)


def test_a_claim_that_moved_to_a_skipped_file_stays_locked(locked):
    locked.edit("test_other.py", "@claim", "pytest.importorskip('absent')\n@claim")
    (locked.root / "test_other.py").rename(locked.root / "test_moved.py")
    assert locked.run("--claims-update").status == 0
    assert ids(locked) == ["accuracy", "other"]


def test_a_lock_above_pytests_root_is_not_passed_over(locked):
    (locked.root / "pytest.ini").unlink()
    locked.write("sub/test_sub.py", "from pytest_claims import *\n@claim('c')\ndef test_c(): ...")
    run = locked.command("pytest", "-p", "claims", cwd=locked.root / "sub")
    assert (run.status, "put a pytest.ini beside" in run.out) == (2, True)


def test_seeds_that_collapse_are_named_with_the_files_and_the_commands(locked):
    locked.edit("model.py", "(seed).gauss(ACCURACY,", "(seed + 500).gauss(mean(seed),")
    locked.edit("model.py", "def acc", "mean = lambda s: 0.1 if s % 4 == 3 else ACCURACY\ndef acc")
    locked.edit("test_it.py", "0.85", "0.85), max_seeds=(200")
    run = locked.run()
    assert (run.status, run.verdicts["accuracy"]) == (1, "supported")
    assert "'accuracy' is suspect" in run.out
    assert re.search(r"differs: .*model.py", run.out)
    named = re.findall(r"seed (\d+): ", re.search(r"seeds: .*", run.out)[0])
    assert {int(seed) % 4 for seed in named} == {3}
    assert f"--claims-seed {named[0]}" in run.out
    assert locked.command("sh", "-c", re.search(r"accept it:\n(.*)", run.out)[1]).status == 0
    assert locked.run().status == 0


def test_an_error_is_locked_and_reported_and_its_baseline_still_gates(locked):
    locked.edit("model.py", "return", "1 / 0; return")
    locked.claims('@claim("fresh")\ndef test_fresh(): raise OSError("no GPU")', "test_new.py")
    assert locked.run("--claims-update").status == 1
    entries = lockfile.read(locked.lock)
    assert [entries[id].verdict for id in ("accuracy", "fresh")] == ["error", "error"]
    assert "no GPU" in entries["fresh"].message
    locked.edit("model.py", "1 / 0; return", "return -0.03 +")
    assert "'accuracy' regressed" in locked.run().out


@pytest.mark.parametrize(
    "skip",
    [
        '@pytest.mark.skip("no GPU")\n@claim("other")\ndef test_other(): ...',
        '@claim("other")\ndef test_other(): pytest.skip("no GPU")',
        'pytest.skip("no GPU", allow_module_level=True)',
    ],
    ids=["mark", "call", "file"],
)
def test_a_skipped_claim_is_not_taken_for_a_deleted_one(locked, skip):
    before = locked.lock.read_bytes()
    locked.claims(skip, "test_other.py")
    run = locked.command("pytest", "-n2", "--claims-json=run.json", "--claims-update")
    assert (run.status, locked.lock.read_bytes()) == (0, before)
    diff = locked.command("pytest-claims", "diff", "claims.lock.json", "run.json")
    assert (diff.status, "1 skipped, 1 unchanged" in diff.out) == (0, True)
    assert "no GPU" in diff.out


def test_a_worker_in_a_folder_without_the_lock_is_gated(locked, tmp_path):
    locked.edit("model.py", "0.92", "0.89")
    copying = [f"--rsyncdir={locked.root}", "--rsyncignore=*.json"]
    run = locked.run("-d", f"--tx=popen//chdir={tmp_path / 'away'}", *copying, locked.root)
    assert not list((tmp_path / "away").rglob("claims.lock.json"))
    assert (run.status, "'accuracy' regressed" in run.out) == (1, True)


def test_a_numbered_parameter_may_not_come_to_name_another_value(project):
    project.claims("""
        @pytest.mark.parametrize("config", [{"lr": 1}, {"lr": 2}])
        @measure("score", better="higher")
        def test_score(config):
            return config["lr"]
    """)
    assert project.run("--claims-update").status == 0
    before = project.lock.read_bytes()
    project.edit("test_it.py", '[{"lr": 1}', '[{"lr": 5}, {"lr": 1}')
    for option in ([], ["--claims-update"]):
        run = project.run(*option)
        assert (run.status, "name the values with ids=" in run.out) == (1, True)
    assert project.lock.read_bytes() == before
    project.edit("test_it.py", "}])", "}], ids=['config3', 'b', 'c'])")
    assert project.run("--claims-update").status == 0
    assert ids(project) == ["score[b]", "score[c]", "score[config3]"]
    assert "numbered" not in project.lock.read_text()


def test_the_summary_shows_measures_arms_runs_and_approximations(project):
    project.claims("""
        DRAW = 0

        @measure("accuracy", seeds=3, better="higher")
        def test_accuracy(seed):
            return random.Random(seed + DRAW).gauss(0.9, 0.01)

        @claim("tasks", iqm=above(0))
        def test_tasks():
            table = [[run + task for task in range(4)] for run in range(5)]
            ours = [[x + 49 for x in row] for row in table]
            return versus(ours=runs(ours), rival=runs(table[:3]))
    """)
    assert project.run("--claims-update").status == 0
    project.edit("test_it.py", "DRAW = 0", "DRAW = 50")
    run = project.run()
    assert run.status == 0
    for expected in (
        r"accuracy +measured +0\.\d+ \[",
        r"\(approximate\) +5 and 3 runs × 4 tasks +means: ours 52(\.5)?, rival 2(\.5)?",
        r"1 cannot tell, 1 unchanged",
        r"too few seeds \(3\) to rule out any loss; \d+ would",
    ):
        assert re.search(expected, run.out)


@pytest.fixture
def workflow():
    return re.search(r"```yaml\n(.*?)```", (ROOT / "docs/gate.md").read_text(), re.S)[1]


def test_the_ci_recipe_saves_the_cache_of_a_failing_job(workflow):
    [job] = yaml.safe_load(workflow)["jobs"].values()
    [save] = (
        step for step in job["steps"] if step.get("uses", "").startswith("actions/cache/save")
    )
    assert save["if"] == "always()"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_ci_recipe(workflow):
    subprocess.run(["actionlint", "-"], input=workflow, text=True, check=True)
