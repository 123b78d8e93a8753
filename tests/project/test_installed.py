"""The package as users get it: in a new environment, away from the checkout."""

import filecmp
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def install(project, tmp_path):
    def install(requirement, borrowed=()):
        venv.create(tmp_path / "env")
        (site,) = tmp_path.glob("env/lib/*/site-packages")
        for library in map(distribution, borrowed):
            for top in {file.parts[0] for file in library.files} - {".."}:
                (site / top).symlink_to(library.locate_file(top))
        pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python"]
        subprocess.run([*pip, "install", "-q", requirement], check=True)
        del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
        project.env["PATH"] = f"{tmp_path / 'env/bin'}:/usr/bin:/bin"
        project.root = tmp_path / "empty"
        project.root.mkdir()

    return install


def run_the_starter(project):
    for command in (
        "pytest-claims init .",
        "pytest -n auto --claims-update",
        "pytest-claims report report",
        "pytest-claims render draft.md -o paper.md",
    ):
        assert project.command(*command.split()).status == 0
    assert "Its median error is 0.0" in (project.root / "paper.md").read_text()


def test_the_wheel_has_one_top_level_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"pytest_claims"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_from_a_git_url_and_without_torch(project, install):
    install(f"git+{ROOT.as_uri()}")
    for module in ("torch", "models", "claims"):
        assert "ModuleNotFoundError" in project.command("python", "-c", f"import {module}").out
    run_the_starter(project)


def test_the_starter_and_the_studies_from_a_wheel(project, install, wheel):
    install(f"{wheel}[studies]", borrowed=["torch"])
    run_the_starter(project)
    (project.root / "../studies").mkdir()
    project.root = project.root.parent / "studies"
    assert project.command("pytest-claims", "init", "--studies", ".").status == 0
    laid_out = [path.relative_to(project.root) for path in project.root.rglob("*.py")]
    sources = [ROOT / "conftest.py", *ROOT.glob("models/**/*.py"), *ROOT.glob("claims/*.py")]
    assert sorted(laid_out) == sorted(path.relative_to(ROOT) for path in sources)
    assert filecmp.cmpfiles(ROOT, project.root, laid_out, shallow=False)[0] == laid_out
    run = project.run("claims/test_word_learning.py")  # the rest run in the checkout
    assert (run.status, len(run.claims) > 5) == (0, True)
    assert project.command("pytest", "--collect-only", "-q").status == 0


def test_init_overwrites_nothing(project):
    before = {path: path.read_bytes() for path in project.root.iterdir()}
    run = project.command("pytest-claims", "init", ".")
    assert (run.status, "pytest.ini exists" in run.out) == (2, True)
    assert {path: path.read_bytes() for path in project.root.iterdir()} == before
