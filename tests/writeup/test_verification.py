"""What is cited is what the lock's values give, with its variables and a commit that exists."""

import gzip
import subprocess
from pathlib import Path

import pytest
from cited_project import Project, compared, entry, exact, measured
from msgspec.structs import replace

from pytest_claims import above
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Provenance
from pytest_claims.lock.evaluation import evaluate_entry, find_discrepancy
from pytest_claims.lock.results import results
from pytest_claims.lock.uses import Uses

VALUES = [0.50, 0.51, 0.52, 0.53, 0.54, 0.55, 0.56, 0.57]
HONEST = evaluate_entry(entry("c", region=above(0), values=VALUES, seeds=8, reported=None))
PAIRED = evaluate_entry(compared("c", VALUES, [0.1] * 8, "median"))
SAMPLES = sorted((Path(__file__).parents[1] / "lock").glob("format-*"))


@pytest.mark.parametrize(
    "edited",
    [
        replace(HONEST, estimate=0.93, interval=(0.9, 0.97)),
        replace(HONEST, interval=(0.53, 0.54)),
        replace(HONEST, interval=None),
        replace(HONEST, region=above(0.6)),
        replace(HONEST, values=[0.3] * 4 + VALUES[4:]),
        replace(HONEST, values=[], seeds=0),
        replace(HONEST, confidence=None),
        replace(PAIRED, arms={"ours": [0.93] * 8, "base": [0.1] * 8}),
        exact("c", values=[0.0]),
        measured("c", VALUES, estimate=0.93),
    ],
)
def test_a_result_that_its_values_do_not_give_is_not_cited(tmp_path, edited):
    project = Project(tmp_path, [edited], verify=True)
    project.write("draft.md", "{{result c}}")
    for command in ("check draft.md", "render draft.md -o out.md", "table c", "figure c -o c.svg"):
        status, output = project.run(*command.split())
        assert (status, "needs an update" in output, "--claims-update" in output) == (1, True, True)
    project.run("report", "report")
    assert "| c | stale |  |" in project.read("report/claims.md")
    assert r"\ClaimsValue{c}" not in project.read("report/claims.tex")
    assert all(row["stale"] for row in results(tmp_path))


@pytest.mark.parametrize("honest", [HONEST, PAIRED, evaluate_entry(measured("c", VALUES))])
def test_an_honest_result_is_cited(tmp_path, honest):
    assert Project(tmp_path, [honest], verify=True).check("{{result c}}").status == 0


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_honest_locks_of_every_format_verify(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert {find_discrepancy(locked) for locked in lockfile.parse(content, path).values()} == {None}


def test_variables_that_were_set_are_named_for_cited_results(tmp_path):
    project = Project(tmp_path, [], verify=True)
    smoke = replace(HONEST, id="smoke", uses=Uses(variables={"EPOCHS": "set"}))
    lockfile.write(project.lock, {"c": HONEST, "smoke": smoke})
    assert "EPOCHS" not in project.check("{{claim c}}").output
    for draft in ("{{claim smoke}}", "{{table smoke}}"):
        status, output = project.check(draft)
        assert (status, "EPOCHS set in the environment: 'smoke'" in output) == (0, True)
    project.run("report", "report")
    assert "Computed with EPOCHS set" in project.read("report/index.html")


def test_the_report_says_that_a_call_was_resumed(tmp_path):
    project = Project(tmp_path, [replace(HONEST, provenance=Provenance(attempts=3))])
    project.run("report", "report")
    assert "Resumed: up to 3 attempts per call" in project.read("report/claims.md")


def run_git(directory, *arguments):
    config = ["-c", "user.name=T", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=0"]
    return subprocess.check_output(["git", *config, *arguments], cwd=directory, text=True).strip()


def commit_all(directory, *options):
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", "Update", *options)
    return run_git(directory, "rev-parse", "HEAD")[:12]


def get_reported_commit(project):
    project.run("report", "report")
    return project.read("report/claims.md").split("- Commit: ")[1].split("\n")[0]


def test_the_report_gives_a_commit_that_can_be_checked_out(tmp_path):
    project = Project(tmp_path / "origin" / "study", [])
    project.relock([replace(HONEST, provenance=Provenance(commit="0123456789ab"))])
    assert get_reported_commit(project) == "0123456789ab"
    run_git(tmp_path / "origin", "init", "-q")
    first = commit_all(project.root)
    result = replace(HONEST, provenance=Provenance(commit=first))
    project.relock([result])
    assert get_reported_commit(project) == first
    amended = commit_all(project.root, "--amend")
    project.relock([result, exact("other")])
    latest = commit_all(project.root)
    assert get_reported_commit(project).startswith(amended)
    run_git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), "shallow")
    shallow = Project(tmp_path / "shallow" / "study", [result, exact("other")])
    assert get_reported_commit(shallow).startswith(latest)
    project.relock([replace(HONEST, provenance=Provenance(commit=latest, uncommitted=True))])
    assert get_reported_commit(project) == f"{latest}, with uncommitted changes"
    committed = commit_all(project.root)
    assert get_reported_commit(project).startswith(committed)
