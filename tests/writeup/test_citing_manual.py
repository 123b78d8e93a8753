"""The examples in docs/citing.md do what it says."""

import re
import subprocess
from pathlib import Path

import pytest
from cited_project import Project, entry, needs_latex, pdf_text, sweep

from pytest_claims.writeup import figures, selection, tables

MANUAL = (Path(__file__).parents[2] / "docs" / "citing.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def project(tmp_path):
    accuracy = entry("model.accuracy", seeds=16, values=[0.92, 0.921] * 8)
    deeper = entry("model.deeper-wins", verdict="refuted", estimate=-0.012, interval=(-0.02, 0))
    return Project(tmp_path, [accuracy, deeper, *sweep()])


def test_the_markdown_example(project):
    rendered, failure = examples("text")
    assert project.render(*examples("markdown")) == rendered
    assert project.check("\n" * 11 + "{{claim model.acuracy}}").output.startswith(failure)


@needs_latex
def test_the_latex_example(project):
    project.write("paper.tex", *examples("latex"))
    for command in examples("sh")[0].split("&&"):
        program, *arguments = command.split()
        if program == "pytest-claims":
            assert project.run(*arguments).status == 0
        else:
            subprocess.run(command.split(), cwd=project.root, input=b"", check=True)
    text = pdf_text(project.root / "paper.pdf")
    sentences = examples("text")[0].partition("\n\n")[0]
    assert " ".join(sentences.replace("-", "−").split()) in text
    assert "Table 1: Test accuracy. method mnist cifar svm 71.0 ± 1.0 42.0 ± 2.0" in text
    assert "Figure 1: Training loss." in text
    assert "model.accuracy The model reaches 92%. supported 0.921" in text


def test_the_manual_names_every_option():
    names = [*tables.OPTIONS, *figures.OPTIONS, *figures.PLACING, *selection.OPTIONS]
    assert [name for name in names if f"`{name}=" not in MANUAL] == []
