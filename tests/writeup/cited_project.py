"""A folder with a model, a lock and drafts, and the write-up commands run on it."""

import argparse
import contextlib
import io
import shutil
import statistics
import subprocess
from typing import NamedTuple
from unittest import mock

import msgspec
import pytest

from pytest_claims import above, near
from pytest_claims.cache.digests import Digests, normalize_line_endings
from pytest_claims.lock import format1, lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.uses import Code, Uses
from pytest_claims.writeup.commands import add_commands

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and pdftotext (Debian: texlive-latex-base and poppler-utils)",
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


MODEL = "RATE = 0.1\n\n\ndef fit(seed):\n    return seed * RATE\n"
AWKWARD = r"50% a_b & #1 $x$ \y {z} ^ ~ a|b <script>alert(1)</script> *é* `α`"


def entry(id="acc", **changes):
    settings = {
        "statement": "The model reaches 92%.",
        "statistic": "median",
        "region": near(0.92, 0.02),
        "confidence": 0.95,
        "reported": 0.92,
        "verdict": "supported",
        "estimate": 0.92138,
        "interval": (0.91479, 0.92611),
        "seeds": 3,
        "values": [0.91479, 0.92138, 0.92611],
        "method": "sign confidence sequence for a median",
        "test": "test_model.py::test_accuracy",
    }
    return Entry(id=id, **{**settings, **changes})


def exact(id, **changes):
    blank = dict.fromkeys(["region", "confidence", "reported", "estimate", "interval"])
    return entry(id, **{**blank, "statistic": "exact", "seeds": 1, "values": [1.0], **changes})


def measured(id, values, **changes):
    mean = statistics.fmean(values)
    found = {"values": values, "seeds": len(values), "estimate": mean, "verdict": "measured"}
    declared = {"statistic": "measure", "region": None, "reported": None, "better": "higher"}
    interval = (min(values), max(values)) if len(values) > 1 else None
    return entry(id, **{**declared, **found, "interval": interval, **changes})


def unfinished(found, verdict, message):
    blank = {"estimate": None, "interval": None, "seeds": 0, "values": [], "recorded": {}}
    return msgspec.structs.replace(found, verdict=verdict, message=message, **blank)


def compared(id, ours, base, statistic="mean", **changes):
    """A paired comparison."""
    gaps = [a - b for a, b in zip(ours, base, strict=True)]
    found = {"values": gaps, "seeds": len(gaps), "interval": (min(gaps), max(gaps))}
    found |= {"estimate": getattr(statistics, statistic)(gaps), "statistic": statistic}
    arms = {"arms": {"ours": ours, "base": base}, "arm_order": ("ours", "base")}
    return entry(id, **{**found, **arms, "region": above(0), "reported": None, **changes})


SCORES = {
    ("svm", "mnist"): [0.70, 0.71, 0.72],
    ("svm", "cifar"): [0.40, 0.42, 0.44],
    ("mlp", "mnist"): [0.90, 0.94, 0.89],
    ("mlp", "cifar"): [0.50, 0.51, 0.52],
    ("ours", "mnist"): [0.91, 0.92, 0.93],
    ("ours", "cifar"): [0.60, 0.62, 0.61],
}


def sweep(scores=SCORES, **changes):
    """A measure of methods by data sets, with a falling loss for each seed."""
    return [
        measured(
            f"score[{method}-{data}]",
            values,
            parameters={"method": method, "data": data},
            position=position,
            recorded={
                "loss": [[(1 - value) * 8 / step for step in range(1, 9)] for value in values]
            },
            **changes,
        )
        for position, ((method, data), values) in enumerate(scores.items())
    ]


RECORDED = {
    "time": [12.5, 14.25, 19.0],
    "epochs": [3, 4, 8],
    "loss": [{"2": 9.0 + s, "4": 5.0 + s, "16": 1.0 + s} for s in (0, 0.5, 2)],
    "grid": [[[1, 2], [3, 4 + s]] for s in range(3)],
    "device": ["cpu"] * 3,
    "host": ["a", "b", "a"],
    "patchy": [1.0, None, 2.0],
}
GAP = {"region": above(0), "estimate": -0.31, "interval": (-0.52, -0.11), "reported": None}
ENTRIES = [
    entry(recorded=RECORDED),
    entry("acc[wide net]", estimate=0.92501),
    entry("gap", **GAP, verdict="refuted", expect="refuted", because="It was never trained."),
    entry("open", verdict="inconclusive", interval=(None, None)),
    entry("broken", verdict="error", estimate=None, interval=None, seeds=0, values=[]),
    entry("mean", statistic="mean", normal=True),
    exact("balanced", statement="Both classes are equally frequent.", recorded={"rows": [1200]}),
]


class Outcome(NamedTuple):
    status: int
    output: str


class Project:
    def __init__(self, root, entries=ENTRIES, *, verify=False):
        """The entries above have numbers chosen for their layout, which `verify` would refuse."""
        self.root, self.verify = root, verify
        self.lock = root / lockfile.LOCK_NAME
        self.write("model.py", MODEL)
        self.write("data.csv", "x,y\n1,2\n")
        self.relock(entries)

    def relock(self, entries, stale=()):
        """Lock `entries` against the files as they are, but those whose id is in `stale`."""
        names = ["RATE", "fit"]
        source = format1.Source((self.root / "model.py").read_bytes())
        uses = Uses(
            code={"model.py": Code(source.digest(names), names)},
            data={"data.csv": Digests({}, normalize_line_endings).of(str(self.root / "data.csv"))},
            libraries={"numpy": "2.1.0"},
        )
        outdated = Uses(data={"data.csv": "0" * 16})
        locked = (
            msgspec.structs.replace(e, uses=outdated if e.id in stale else uses) for e in entries
        )
        lockfile.write(self.lock, {each.id: each for each in locked})

    def edit_model(self):
        self.write("model.py", MODEL.replace("0.1", "0.2"))

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def run(self, *arguments):
        return run(self.root, *arguments, verify=self.verify)

    def check(self, text, name="draft.md"):
        self.write(name, text)
        return self.run("check", name)

    def render(self, text):
        self.write("draft.md", text)
        outcome = self.run("render", "draft.md", "-o", "out.md")
        assert outcome.status == 0, outcome.output
        return self.read("out.md")


def run(folder, *arguments, verify=False):
    parser = argparse.ArgumentParser()
    add_commands(parser.add_subparsers())
    args = parser.parse_args(arguments)
    output = io.StringIO()
    unverified = mock.patch("pytest_claims.writeup.evidence.find_discrepancy", return_value=None)
    with (
        contextlib.nullcontext() if verify else unverified,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        return Outcome(args.run(args), output.getvalue())


def document(body, preamble=""):
    return (
        f"\\documentclass{{article}}{preamble}\\input{{claims.tex}}\\begin{{document}}\n"
        f"{body}\n\\end{{document}}\n"
    )


def pdflatex(project, body, preamble=""):
    project.write("paper.tex", document(body, preamble))
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error"]
    return subprocess.run(
        [*command, "paper.tex"], cwd=project.root, capture_output=True, errors="replace"
    )


def typeset(project, body, preamble=""):
    """The PDF's text, once `report` has run and both pdflatex and `check` have accepted it."""
    project.write("paper.tex", document(body, preamble))
    project.run("report", ".")
    compiled = pdflatex(project, body, preamble)
    assert compiled.returncode == 0, compiled.stdout
    checked = project.run("check", "paper.tex")
    assert checked.status == 0, checked.output
    return pdf_text(project.root / "paper.pdf")


def pdf_text(path):
    text = subprocess.check_output(["pdftotext", "-layout", path, "-"], encoding="utf-8")
    return " ".join(text.split())
