"""What the plugin itself costs, and how it scales with workers, claims, seeds and model size."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.running import BIN, measure, passing, project
from benchmarks.table import Row, show

HEAD = "import time, numpy, pytest\nfrom pytest_claims import *\n"
TRIVIAL = """
@pytest.mark.parametrize("n", range({claims}))
@claim("c", rate=above(0.5))
def test_c(seed, n):
    assert {body}

@seeded
def train(seed):
    return seed + 1
"""
ONE_SECOND = """
@seeded
def train(seed):
    end = time.process_time() + 1
    while time.process_time() < end: ...
    return seed + 1

@claim("c", rate=above(0.9))
def test_c(seed):
    assert train(seed)
"""
LARGE = """
@seeded
def train(seed):
    return numpy.full(25_000_000, seed + 1.0)

@claim("c", median=above(0))
def test_c(seed):
    return train(seed)[0]
"""


def overhead(top: Path) -> Iterator[Row]:
    def per_seed(folder: Path, option: str, plugin: str) -> float:
        few, many = (
            passing(folder, f"{option}={n}", plugins=plugin, rounds=3) for n in (200, 5200)
        )
        return (many.seconds - few.seconds) / 5000 * 1e6

    ours = project(top, "ours", HEAD + TRIVIAL.format(claims=1, body=True))
    cached = project(top, "cached", HEAD + TRIVIAL.format(claims=1, body="train(seed)"))
    peer = project(top, "peer", "def bench_it():\n    assert True", "bench_it.py")
    yield Row(
        "a seed with a trivial body, against pytest-probability",
        per_seed(ours, "--claims-min-seeds", "claims"),
        per_seed(peer, "--prob-runs", "probability"),
        "µs",
    )
    yield Row(
        "a seed with a cache hit", per_seed(cached, "--claims-min-seeds", "claims"), None, "µs"
    )


def start_up(top: Path) -> Iterator[Row]:
    plain = project(top, "plain", "def test_it(): ...")
    # To load any plugin pytest reads all entry points, so the baseline loads one without hooks.
    added = statistics.median(
        passing(plain, plugins="claims").seconds - passing(plain, plugins="__future__").seconds
        for _ in range(200)
    )
    yield Row("start-up added to a run without claims", added * 1000, None, "ms")


def scaling(top: Path) -> Iterator[Row]:
    for claims, seeds in ((30, 40), (300, 40), (30, 400)):
        source = HEAD + TRIVIAL.format(claims=claims, body="train(seed)")
        folder = project(top, f"{claims}x{seeds}", source)
        run = passing(folder, f"--claims-min-seeds={seeds}", "--claims-update", rounds=2)
        yield Row(f"{claims} claims of {seeds} seeds, warm", run.seconds, None, "s")
        yield Row("… and its peak memory", run.megabytes, None, "MB")
    for command in ("diff claims.lock.json claims.lock.json", "cache", "cache prune", "init new"):
        run = measure(top / "300x40", BIN / "pytest-claims", *command.split())
        assert run.status == 0, run.output
        yield Row(f"`pytest-claims {command}`, at 300 claims", run.seconds, None, "s")
    for seeds in (6, 30):
        run = passing(project(top, f"large{seeds}", HEAD + LARGE), f"--claims-min-seeds={seeds}")
        yield Row(f"peak memory with {seeds} models of 200 MB", run.megabytes, None, "MB")


def sharing(top: Path) -> Iterator[Row]:
    two, one = (passing(project(top, n, HEAD + ONE_SECOND), n).seconds for n in ("-n2", "-n0"))
    yield Row("40 seeds of a one-second model: `-n 2` against serial", two, one, "s")


def main() -> None:
    parts = overhead, start_up, sharing, scaling  # the last leaves the disk busy with gigabytes
    with tempfile.TemporaryDirectory() as top:
        show([row for part in parts for row in part(Path(top))])
