"""Each command of the example paper, against the same trainings by its own script."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.running import BIN, ROOT, measure
from benchmarks.table import Row, show

PYTEST = [BIN / "pytest", "-pclaims", "-pxdist", "-q"]
CLAIMS = BIN / "pytest-claims"
SWEEP = ["method=plain,batchnorm,rmsnorm", "data=digits,cancer", "seed=range(5)"]
LOOK_UP = "from test_claims import run; assert len(run.cached(method='rmsnorm')) == 5"


def main() -> None:
    with TemporaryDirectory() as top:
        author, parallel, coauthor = (_copy(Path(top, name)) for name in "abc")
        script = _seconds(parallel, BIN / "python", "train.py", "--multirun", *SWEEP)
        rows = [
            Row(what, _seconds(folder, *PYTEST, "--claims-update", *options), script, "s")
            for what, folder, options in [
                ("30 trainings", author, []),
                ("30 trainings, `-n 2`", parallel, ["-n2"]),
            ]
        ]
        show(rows + _warm(author, coauthor))


def _warm(author: Path, coauthor: Path) -> list[Row]:
    archive = author.parent / "results.tar"
    rows = [
        Row(what, _seconds(folder, *command), None, "s")
        for what, folder, command in [
            ("`pytest --claims-update`, nothing to train", author, [*PYTEST, "--claims-update"]),
            ("`pytest --claims-plan`", author, [*PYTEST, "--claims-plan"]),
            ("`report`, drawing the figure", author, [CLAIMS, "report", "report"]),
            ("`report` again", author, [CLAIMS, "report", "report"]),
            ("`check`", author, [CLAIMS, "check", "paper.tex"]),
            ("`pdflatex`, one pass", author, ["pdflatex", "-interaction=batchmode", "paper.tex"]),
            ("`run.cached()` in a new Python", author, [BIN / "python", "-c", LOOK_UP]),
            ("`cache export`", author, [CLAIMS, "cache", "export", archive]),
            ("`cache import`", coauthor, [CLAIMS, "cache", "import", archive]),
            ("the co-author's first `pytest`", coauthor, PYTEST),
        ]
    ]
    method = author / "configs/method/plain.yaml"
    method.write_text(method.read_text().replace("lr: 0.003", "lr: 0.002"))
    retraining = _seconds(author, *PYTEST, "--claims-update")
    return [*rows, Row("10 trainings, after an edit to one method", retraining, None, "s")]


def _copy(folder: Path) -> Path:
    results = shutil.ignore_patterns(".claims*", "claims.*", "report")
    return shutil.copytree(ROOT / "examples/paper", folder, ignore=results)


def _seconds(folder: Path, *command: str | Path) -> float:
    run = measure(folder, *command)
    assert run.status == 0, run.output
    return run.seconds
