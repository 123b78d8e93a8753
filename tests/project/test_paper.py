"""The example paper, used as its README says, with the package installed from a wheel."""

import csv
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager
from manual import blocks, follow, squeezed

EXAMPLE = Path(__file__).parents[2] / "examples/paper"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]

SCORE_THE_MODEL = """
import hydra, json, lightning, pytest_claims
with hydra.initialize("configs", version_base=None):
    cfg = hydra.compose("config")
lightning.seed_everything(3)
x, y = hydra.utils.instantiate(cfg.data.module).test.tensors
accuracy = (model(x).argmax(dim=1) == y).float().mean().item()
with open("../notebook.json", "w") as file:
    json.dump([pytest_claims.__file__, sorted(results), accuracy], file)
"""


@pytest.fixture
def environment(wheel, tmp_path):
    """A new environment with the wheel in it, which borrows this one's torch and the rest."""
    venv.create(folder := tmp_path / "env")
    (site,) = folder.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q"]
    subprocess.run([*pip, "--no-deps", wheel, f"pytest=={pytest.__version__}"], check=True)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.fixture
def homes():
    """Not under `tmp_path`: loader workers put a socket in TMPDIR, and its path has 107 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def paper(project, environment, homes, tmp_path):
    project.root = tmp_path / "author"
    shutil.copytree(EXAMPLE, project.root, ignore=shutil.ignore_patterns(".claims*", "claims.*"))
    project.env["PATH"] = f"{environment / 'bin'}:/usr/bin:/bin"
    project.env["PYTEST_PLUGINS"] = "pytest_claims.plugin"
    move_in(project, homes / "author's home")
    return project


def move_in(project, home):
    (home / "tmp").mkdir(parents=True)
    project.env |= {"HOME": str(home), "TMPDIR": str(home / "tmp")}


def in_a_notebook(project, environment, *cells):
    manager = KernelManager(transport="ipc", ip=str(project.root.parent / "kernel"))
    manager.kernel_spec.argv[0] = str(environment / "bin/python")
    manager.start_kernel(cwd=project.root, env=project.env)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        for cell in cells:
            reply = client.execute_interactive(cell, timeout=300)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def locked(project):
    claims = json.loads((project.root / "claims.lock.json").read_text())["claims"]
    return {claim["id"]: claim for claim in claims}


def text_of_pdf(project):
    return squeezed(project.command("pdftotext", "-layout", "paper.pdf", "-").out)


def test_the_five_steps(paper, environment, homes, tmp_path):
    build, again, learning_rate, broken_layer, notebook, export, import_ = (
        block for _, block in blocks(EXAMPLE / "README.md")
    )

    follow(paper, build)
    first, first_pdf = locked(paper), (paper.root / "paper.pdf").read_bytes()
    text = text_of_pdf(paper)
    for id, claim in first.items():
        assert not id.startswith("accuracy") or f"{100 * claim['estimate']:.1f} ±" in text
    assert ("Cross-entropy" in text, "(inconclusive" in text, "??" in text) == (True, True, False)
    assert re.search(r"Pages: +1\n", paper.command("pdfinfo", "paper.pdf").out)

    assert "30 cached, nothing to compute" in paper.command("pytest", "-q", "--claims-plan").out
    paper.edit("test_claims.py", "beats earlier runs", "is ahead of earlier runs")
    follow(paper, again)
    assert (paper.root / "paper.pdf").read_bytes() == first_pdf

    follow(paper, learning_rate)
    second = locked(paper)
    moved = {id for id in first if first[id]["estimate"] != second[id]["estimate"]}
    assert {"accuracy[plain-digits]", "beats-plain"} <= moved
    assert all("plain" in id for id in moved)
    assert f"{100 * second['accuracy[plain-digits]']['estimate']:.1f} ±" in text_of_pdf(paper)

    assert not re.search(r"'accuracy\[(plain|batchnorm)", follow(paper, broken_layer))

    in_a_notebook(paper, environment, notebook, SCORE_THE_MODEL)
    package, seeds, accuracy = json.loads((tmp_path / "notebook.json").read_text())
    assert Path(package).is_relative_to(environment)
    assert seeds == [0, 1, 2, 3, 4]
    assert accuracy == pytest.approx(second["accuracy[rmsnorm-digits]"]["values"][3])

    follow(paper, export)
    for command in ("init", "add .", "commit -m paper", "clone . ../coauthor"):
        assert paper.command(*GIT, *command.split()).status == 0
    pdf = (paper.root / "paper.pdf").read_bytes()
    shutil.rmtree(paper.root)
    shutil.rmtree(paper.env["HOME"])
    paper.root = tmp_path / "coauthor"
    move_in(paper, homes / "coauthor's home")
    follow(paper, import_)
    assert (paper.root / "paper.pdf").read_bytes() == pdf
    assert locked(paper) == second


def test_the_script_by_itself_repeats_an_earlier_run(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    project.write("pytest_claims.py", "raise ImportError")
    arguments = ["method=plain", "model.depth=0", "seed=100", "results=again.csv"]
    assert project.command("python", "train.py", *arguments).status == 0
    (now,), (then, *_) = (
        csv.DictReader((project.root / name).read_text().splitlines())
        for name in ("again.csv", "linear.csv")
    )
    assert float(now.pop("accuracy")) == pytest.approx(float(then.pop("accuracy")), abs=0.005)
    assert now == then
