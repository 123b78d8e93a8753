"""How long the write-up commands take, start-up included, and how that grows."""

import random
import shutil
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from benchmarks.running import BIN, ROOT, measure
from benchmarks.table import Row, show
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.evaluation import evaluate_entry

RUNS = 3
COMMANDS = ["report out", "check draft.md", "check draft.tex", "render draft.md -o paper.md"]


def rows() -> list[Row]:
    studies = lockfile.read(ROOT / lockfile.LOCK_NAME)
    found = _citing(f"the studies' {len(studies)} claims", [*studies.values()])
    for count in (100, 1000):
        pairs = zip(range(count), cycle(studies.values()))
        copies = [replace(entry, id=f"{number}.{entry.id}") for number, entry in pairs]
        found += _citing(f"{count:,} claims", copies)
    return found + _blocks(50, 10) + _blocks(500, 10)


def _citing(name: str, entries: list[Entry]) -> list[Row]:
    """Each command, on drafts that cite every claim once."""
    cited = [("refuted" if e.verdict == "refuted" else "claim", e.id) for e in entries]
    markdown = "".join(f"We find {{{{{verb} {id}}}}}.\n\n" for verb, id in cited)
    latex = "".join(f"We find \\{verb}{{{id}}}.\n\n" for verb, id in cited)
    times = _best(entries, markdown, latex, COMMANDS)
    return [Row(f"`{command}`, {name}", seconds, None, "s") for command, seconds in times.items()]


def _blocks(methods: int, data_sets: int) -> list[Row]:
    """What a table of all the cells adds to a draft that cites one of them."""
    entries = [_cell(*case) for case in product(range(methods), range(data_sets))]
    commands = COMMANDS if len(entries) <= 500 else [COMMANDS[1], COMMANDS[3]]
    markdown, latex = "{{result score[m0-d0]}}\n\n", "\\result{score[m0-d0]}\n\n"
    without = _best(entries, markdown, latex, commands)
    times = _best(entries, markdown + "{{table score}}", latex + r"\resultstable{score}", commands)
    name = f"a table of {len(entries):,} cells adds"
    return [
        Row(f"`{command}`, {name}", times[command] - without[command], None, "s")
        for command in times
    ]


def _cell(method: int, data: int) -> Entry:
    generator = random.Random(f"{method} {data}")
    values = [generator.gauss(0.8, 0.02) for _ in range(5)]
    unjudged = Entry(
        id=f"score[m{method}-d{data}]",
        statement="",
        statistic="measure",
        verdict="measured",
        better="higher",
        confidence=0.95,
        estimate=None,
        interval=None,
        seeds=len(values),
        values=values,
        parameters={"method": f"m{method}", "data": f"d{data}"},
    )
    return evaluate_entry(unjudged)


def _best(entries: list[Entry], markdown: str, latex: str, commands: list[str]) -> dict[str, float]:
    """The seconds of the best of a few runs of each command."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lockfile.write(folder / lockfile.LOCK_NAME, {entry.id: entry for entry in entries})
        (folder / "draft.md").write_text(markdown, encoding="utf-8")
        (folder / "draft.tex").write_text(f"\\input{{out/claims}}\n{latex}", encoding="utf-8")
        times = []
        for _ in range(RUNS):
            shutil.rmtree(folder / "out", ignore_errors=True)
            times.append([_seconds(command, folder) for command in commands])
    return dict(zip(commands, map(min, zip(*times, strict=True)), strict=True))


def _seconds(command: str, folder: Path) -> float:
    run = measure(folder, BIN / "pytest-claims", *command.split(), "--root", ROOT)
    assert run.status == 0, run.output
    return run.seconds


def main() -> None:
    show(rows())
