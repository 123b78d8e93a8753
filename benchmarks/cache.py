"""What computing in clean, observed processes costs, and what large data and checkpoints do."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.running import BIN, Measured, measure, passing, project
from benchmarks.table import Row, show

HEAD = "from pathlib import Path\nfrom pytest_claims import *\n"
WITH_TORCH = """
import torch

@seeded
def train(seed):
    return float(torch.rand(1))

@claim("c", median=above(0), max_seeds=1000)
def test_c(seed):
    return train(seed)
"""
IMAGES = """
import numpy, PIL.Image, torch
from pathlib import Path

class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.paths = sorted(Path("images").glob("*/*.png"))
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        pixels = torch.from_numpy(numpy.array(PIL.Image.open(self.paths[index])))
        return pixels.permute(2, 0, 1) / 255, index % 10

def train(seed):
    torch.set_num_threads(1)
    nn = torch.nn
    net = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU(),
        nn.Flatten(), nn.LazyLinear(10),
    )
    optimiser = torch.optim.SGD(net.parameters(), 0.01)
    for x, y in torch.utils.data.DataLoader(Images(), 64, shuffle=True, num_workers=2):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()
"""
DIRECTLY = "def test_it():\n    import model\n    model.train(0)"
THROUGH_THE_CACHE = """
@seeded
def train(seed):
    import model
    model.train(seed)

def test_it():
    train(0)
"""
READS = """
@seeded
def train(seed):
    return seed + sum(len(path.open("rb").read(9)) for path in Path("data").glob("**/*.bin"))

@claim("c", mean=above(0), normal=True, seeds=3)
def test_c(seed):
    return train(seed)
"""
COUNT_BYTES = """
def pytest_unconfigure():
    print("read", open("/proc/self/io").read().split()[1])
"""
CHECKPOINTS = """
import os

@seeded
def train(seed):
    (output_dir() / "model").write_bytes(os.urandom(1 << 20) * 500)
    return seed

def test_it():
    assert [*map(train, range(4))]
"""
SCRIPT = """
import time
from test_it import train
for calls in (1, 1000):
    start = time.perf_counter()
    for _ in range(calls):
        train(0)
    print((time.perf_counter() - start) / calls)
"""


def misses(top: Path) -> Iterator[Row]:
    folder = project(top, "misses", HEAD + WITH_TORCH)
    few, many = (
        min(
            passing(folder, f"--claims-min-seeds={n}", f"--claims-cache=.{n}-{r}").seconds
            for r in "ab"
        )
        for n in (10, 110)
    )
    yield Row("added by a miss, with torch loaded", (many - few) * 10, None, "ms")
    passing(folder)
    first, later = map(float, _succeeding(folder, sys.executable, "-c", SCRIPT).output.split())
    yield Row("a script's first cached call, with torch among its libraries", first, None, "s")
    yield Row("… and each further one", later * 1000, None, "ms")


def images(top: Path) -> Iterator[Row]:
    import numpy
    import PIL.Image

    folder, rng = project(top, "images", IMAGES, "model.py"), numpy.random.default_rng(0)
    (folder / "test_directly.py").write_text(DIRECTLY)
    (folder / "test_cached.py").write_text(HEAD + THROUGH_THE_CACHE)
    for number in range(20_000):
        (path := folder / f"images/{number % 10}/{number}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        PIL.Image.fromarray(rng.integers(0, 256, (32, 32, 3), "uint8")).save(path)
    rounds = [
        (
            passing(folder, "test_cached.py", f"--claims-cache=.{round}").seconds,
            passing(folder, "test_directly.py", plugins="").seconds,
        )
        for round in range(7)
    ]
    yield Row(
        "one epoch on 20,000 images with two loader workers, against no plugin",
        *numpy.median(rounds, axis=0).tolist(),
        "s",
    )


def many_files(top: Path) -> Iterator[Row]:
    for count in (10_000, 100_000):
        folder = project(top, f"files{count}", HEAD + READS)
        for number in range(count):
            if number < 100:
                (folder / f"data/{number}").mkdir(parents=True)
            (folder / f"data/{number % 100}/{number}.bin").write_text(str(number))
        (folder / "pytest.ini").write_text("[pytest]\ntestpaths = test_it.py")  # or pytest searches
        passing(folder, "--claims-update")
        yield Row(f"{count:,} data files: a warm run", passing(folder, rounds=2).seconds, None, "s")
        yield Row(
            "… and the lock's size", (folder / "claims.lock.json").stat().st_size / 1000, None, "KB"
        )


def large_file(top: Path) -> Iterator[Row]:
    folder = project(top, "large", HEAD + READS)
    (folder / "conftest.py").write_text(COUNT_BYTES)
    (folder / "data").mkdir()
    (folder / "data/large.bin").touch()
    os.truncate(folder / "data/large.bin", 2 << 30)
    passing(folder, "--claims-update")
    read = int(passing(folder, "--claims-update").output.rpartition("read ")[2])
    yield Row(
        "a data file of 2 GB: all that a warm update reads, imports included",
        read / 1e6,
        None,
        "MB",
    )


def archives(top: Path) -> Iterator[Row]:
    folder, other = project(top, "archives", HEAD + CHECKPOINTS), project(top, "other", "")
    passing(folder)
    ours, plain = top / "ours.tar", top / "plain.tar"

    def best(where: Path, target: Path, *command: str | Path) -> Measured:
        """The disk's own pace varies most, so each side keeps its best of three."""
        runs = []
        for _ in range(3):
            _succeeding(where, "rm", "-rf", target)
            os.sync()
            runs.append(_succeeding(where, *command))
        return min(runs, key=lambda run: run.seconds)

    command = BIN / "pytest-claims", "cache"
    pairs = {
        "export": (
            best(folder, ours, *command, "export", ours),
            best(folder, plain, "tar", "cf", plain, ".claims_cache"),
        ),
        "import": (
            best(other, other / ".claims_cache", *command, "import", ours),
            best(other, other / ".claims_cache", "tar", "xf", plain),
        ),
    }
    for action, (run, peer) in pairs.items():
        yield Row(f"`cache {action}` of 2 GB, against tar", run.seconds, peer.seconds, "s")
        yield Row("… and its peak memory", run.megabytes, None, "MB")


def _succeeding(folder: Path, *command: str | Path) -> Measured:
    run = measure(folder, *command)
    assert run.status == 0, run.output
    return run


def main() -> None:
    parts = misses, archives, large_file, many_files, images  # a child's memory counts its parent's
    with tempfile.TemporaryDirectory() as top:
        show([row for part in parts for row in part(Path(top))])
