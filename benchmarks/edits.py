"""Edit the studies' real models, and see which claims the gate fails."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import ROOT, pytest_in
from benchmarks.table import Row, show
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.starters import lay_out


class Edit(NamedTuple):
    file: str
    old: str
    new: str
    moves: tuple[str, ...] = ()
    """Claims that must fail; none for a harmless edit."""
    spares: tuple[str, ...] = ()
    """Claims that must not."""


_WORDS, _NETWORKS = "models/words/model.py", "models/encoder/networks.py"
_DRAWS = "self.Wh = uniform(rng, width, 3, width)", "self.Wc = uniform(rng, width, 2, width)"
EDITS = {
    "no weight decay": Edit(
        _WORDS,
        "DECAY = 0.01",
        "DECAY = 0.0",
        moves=("words.feed-dog-recovered", "words.lookup-weight-frozen"),
        spares=("words.lookup-weight-frozen-without-decay", "encoder.reverse-error"),
    ),
    "held-out cell set to 0": Edit(
        _WORDS,
        "cooccurrence(), ~mark(held_out)",
        "cooccurrence() & ~mark(held_out), ~mark(())",
        moves=("words.feed-dog-recovered", "words.lookup-cannot-recover"),
        spares=("words.nearest-furthest", "encoder.reverse-error"),
    ),
    "probe's scaling removed": Edit(
        "models/encoder/probe.py",
        "make_pipeline(StandardScaler(), LassoLars(alpha=0.01 * math.sqrt(rows)))",
        "LassoLars(alpha=0.01)",
        moves=("encoder.untrained-error", "encoder.reverse-error"),
        spares=("encoder.any-probe[least-squares]", "width.encoder-alone"),
    ),
    "attention made uniform": Edit(
        _NETWORKS,
        "self.v = uniform(rng, 1, inputs)",
        "self.v = nn.Parameter(torch.zeros(1, inputs), requires_grad=False)",
        moves=("encoder.beats-sort[attention]",),
        spares=("encoder.reverse-error", "encoder.beats-sort[plain]"),
    ),
    "class renamed": Edit(_WORDS, "WordModel", "Embedding"),
    "word draws changed": Edit(_WORDS, "default_rng(seed)", "default_rng([seed, 1])"),
    "network draws reordered": Edit(
        _NETWORKS, "\n        ".join(_DRAWS), "\n        ".join(reversed(_DRAWS))
    ),
}
NO_PEEPHOLE = Edit(_NETWORKS, "h @ Whi + c @ Wci + bi", "h @ Whi + bi")
DROPOUT = Edit(
    _NETWORKS,
    "        return states\n",
    "        return nn.functional.dropout(states, 0.1, self.training)\n",
)


def copy_studies(folder: Path) -> Path:
    lay_out(folder, studies=True)
    shutil.copy(ROOT / LOCK_NAME, folder)
    return folder


def apply(edit: Edit, folder: Path) -> None:
    text = (folder / edit.file).read_text("utf-8")
    assert edit.old in text, f"{edit.file} no longer holds {edit.old!r}"
    (folder / edit.file).write_text(text.replace(edit.old, edit.new), "utf-8")


def failed_claims(output: str) -> set[str]:
    return set(re.findall(r"^claim '(.+?)' (?:is|regressed)", output, re.MULTILINE))


def main() -> None:
    print("| edit | as expected | claims that fail |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as top:
        for number, (name, edit) in enumerate(EDITS.items()):
            apply(edit, folder := copy_studies(Path(top, str(number))))
            run = pytest_in(folder, "-n2", f"--claims-cache={top}/cache", "--claims-max-seeds=40")
            failed = failed_claims(run.output)
            right = failed >= set(edit.moves) and failed.isdisjoint(edit.spares)
            right = right and bool(run.status) == bool(edit.moves)
            print(f"| {name} | {right} | {', '.join(sorted(failed)) or 'none'} |", flush=True)


def suite_after_edit() -> None:
    """Time a cold run of the whole suite on the locked seeds, unedited and after an edit."""

    def seconds(*edits: Edit) -> float:
        with tempfile.TemporaryDirectory() as top:
            folder = copy_studies(Path(top, "studies"))
            for edit in edits:
                apply(edit, folder)
            run = pytest_in(folder, "-n2", "--claims-max-seeds=40")
        assert "runs eagerly" not in run.output, run.output
        return run.seconds

    unedited = seconds()
    edits = {"dropout": DROPOUT, "no input peephole": NO_PEEPHOLE}
    show([Row(f"{name}, against no edit", seconds(e), unedited, "s") for name, e in edits.items()])
