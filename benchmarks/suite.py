"""Whole runs of the two studies. A cold one starts in a new folder, with nothing compiled."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.running import ROOT, passing
from benchmarks.table import Row, show
from pytest_claims.lock import lockfile
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.starters import lay_out

SWEEP = ("-k", "loss_falls")


def _studies(top: Path, *, locked: bool = False) -> Path:
    lay_out(folder := Path(tempfile.mkdtemp(dir=top)), studies=True)
    if locked:
        shutil.copy(ROOT / LOCK_NAME, folder)
    return folder


def whole(top: Path) -> Iterator[Row]:
    folder = _studies(top, locked=True)
    cold, warm = passing(folder, "-n2"), passing(folder, "-n2", rounds=3)
    # Only now, since a child's peak memory counts that of its parent.
    from benchmarks.training import dynet_suite_seconds

    locked = lockfile.read(folder / LOCK_NAME)
    # The fewest, so that DyNet is charged with no training that we did not make.
    seeds = min(locked[id].seeds for id in locked if id.startswith(("encoder.", "width.")))
    what = f"the cold run's CPU time, against DyNet's for the same {seeds} seeds"
    yield Row(what, cold.machine_cpu_seconds, dynet_suite_seconds(seeds), "s")
    yield Row("a warm run, against the cold one", warm.seconds, cold.seconds, "s")
    yield Row(
        "both cores busy in the cold run", 50 * cold.machine_cpu_seconds / cold.seconds, None, "%"
    )


def sweep(top: Path) -> Iterator[Row]:
    two, one = (passing(_studies(top, locked=True), n, *SWEEP).seconds for n in ("-n2", "-n0"))
    yield Row("the width sweep alone, cold: `-n 2` against serial", two, one, "s")


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        show([*whole(Path(top)), *sweep(Path(top))])
