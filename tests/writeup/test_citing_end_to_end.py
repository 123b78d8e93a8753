"""From a real pytest run to a cited number, and back through the command that the report prints."""

import re
import shlex
import subprocess
import sys

from cited_project import Project, needs_latex, typeset

from pytest_claims.lock import lockfile

CLAIMS = '''
import pytest
from model import fit
from pytest_claims import above, claim, record

@pytest.mark.parametrize("name", ["it's wide"])
@claim("score", median=above(0))
def test_score(seed, name):
    """The score is positive."""
    record(curve={width: width * seed for width in (2, 4, 16)})
    return fit(seed)
'''


def test_a_run_is_cited_reproduced_and_goes_stale(tmp_path):
    def python_m(*command):
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)

    project = Project(tmp_path, [], verify=True)
    project.write("test_score.py", CLAIMS)
    python_m("pytest", "--claims-update", "--claims-first-seed=10", "--claims-min-seeds=21")
    draft = "{{claim score[it's wide] curve[2]}}, {{claim score[it's wide] curve[16].max}}"
    assert project.render(draft) == "40, 480"

    project.run("report", "out")
    assert re.search(r"^- Files: .*\bmodel\.py", project.read("out/claims.md"), re.MULTILINE)
    [command] = re.findall("^    (.*)", project.read("out/claims.md"), re.MULTILINE)
    python_m(*shlex.split(command), "--claims-json=again.json")
    [locked], [again] = (lockfile.read(p).values() for p in (project.lock, tmp_path / "again.json"))
    assert again.values == locked.values

    project.edit_model()
    assert "is stale: model.py changed" in project.check(draft).output


PAPER = """
import pytest
from model import fit
from pytest_claims import above, claim, measure, record, runs, versus

def score(seed, method, data):
    return {"base": 10, "ours": 20}[method] + (data != "mnist") * 50 + 10 * fit(seed)

@pytest.mark.parametrize("data", ["mnist", "français"])
@pytest.mark.parametrize("method", ["ours", "base"])
@measure("score", seeds=3, better="higher")
def test_score(seed, method, data):
    if (method, data) == ("base", "français"):
        pytest.skip("needs a GPU")
    record(loss=[seed + 1 / step for step in (1, 2, 3)])
    return score(seed, method, data)

@claim("null", mean=above(0), normal=True, seeds=3, expect="inconclusive")
def test_null(seed):
    return versus(ours=[4, 6, 8][seed], base=[5, 6, 4][seed])

@claim("stored", mean=above(0), normal=True)
def test_stored():
    return versus(new=runs([11, 12, 13, 12]), old=runs([1, 2, 3]))

@pytest.mark.parametrize("config", [{"width": 1}])
@measure("size", seeds=2)
def test_size(seed, config):
    return seed
"""


@needs_latex
def test_a_run_becomes_a_paper_with_a_table_a_figure_and_a_null_result(tmp_path):
    project = Project(tmp_path, [], verify=True)
    project.write("test_paper.py", PAPER)
    update = [sys.executable, "-m", "pytest", "--claims-update"]
    subprocess.run(update, cwd=tmp_path, check=False)
    body = r"""\result{null}, from \result[base]{null} to \result[ours]{null}.
        Runs: \claim[new]{stored} and \claim[old]{stored}.
        \resultstable[rows=method, columns=data, caption=Scores]{score}
        \resultsfigure[loss, by=method, caption=Losses]{score}"""
    text = typeset(project, body, r"\usepackage[T1]{fontenc}\usepackage{times}")
    assert "1 [−6, 8] (inconclusive; assumed normal), from 5 to 6." in text
    assert "Runs: 12.0 and 2.0." in text
    assert "method mnist français ours 21.0 ± 1.0 71.0 ± 1.0 base 11.0 ± 1.0 skipped" in text
    assert "Figure 1: Losses" in text
    assert project.check("{{result size[config0]}}").status == 1

    project.edit_model()
    assert "'score[ours-français]' is stale" in project.run("check", "paper.tex").output

    project.write("model.py", "def fit(seed):\n    raise ValueError('no data')\n")
    subprocess.run(update, cwd=tmp_path, check=False)
    assert "3 error" in project.run("report", ".").output
    assert "ValueError at seed 0: no data" in project.read("index.html")
    assert project.render("{{table score nonote}}").count("error") == 3
