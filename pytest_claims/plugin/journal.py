"""How the processes of one run tell each other things, in a temporary folder.

Each appends lines of JSON to a file of its own, so nothing rests on appends being atomic.
"""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_claims.cache.locks import try_lock
lazy from pytest_claims.compute.jobs import Job, Release


class Journal:
    """One process's events. Where the folder is out of reach, as on another machine, they are
    lost.
    """

    def __init__(self, folder: str, worker: str) -> None:
        self._folder, self._name = Path(folder), f"{os.getpid()}-{worker.encode().hex()}"
        self._lock = threading.Lock()
        self._path = f"{folder}/{self._name}.events"
        self._places: dict[int, str] = {}

    def started(self, job: Job, estimate: float | None) -> None:
        self._append(
            "started", id(job), job.request.shown(job.seed), estimate, job.outer and id(job.outer)
        )

    def placed(self, job: Job, where: str) -> None:
        if self._places.get(id(job)) != where:
            self._places[id(job)] = where
            self._append("placed", id(job), where)

    def stopped(self, job: Job, *, computed: bool) -> None:
        self._places.pop(id(job), None)
        self._append("stopped", id(job), job.request.name if computed else None)

    def computed(self, name: str) -> None:
        self._append("stopped", 0, name)

    def note(self, text: str) -> None:
        self._append("note", text.encode(errors="backslashreplace").decode())

    def planned(self, *particulars: object) -> None:
        self._append("planned", *particulars)

    def offer_room(self) -> None:
        """Let others compute in the place of this worker, which has no tests left."""
        with suppress(OSError):
            (self._folder / f"{self._name}.idle").touch()

    def borrow_room(self) -> Release | None:
        with suppress(OSError):
            names = (name for name in os.listdir(self._folder) if name.endswith(".idle"))
            return next(filter(None, (try_lock(self._folder / name) for name in names)), None)
        return None

    def _append(self, *event: object) -> None:
        with self._lock, suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(f"{json.dumps(event)}\n".encode())


class JournalReader:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._read: dict[Path, int] = {}

    def news(self) -> Iterator[tuple[str, list[Any]]]:
        """The events since the last call, each with the process that it is from."""
        for path in self._folder.glob("*.events"):
            with path.open("rb") as file:
                file.seek(start := self._read.get(path, 0))
                whole, end, _ = file.read().rpartition(b"\n")
            self._read[path] = start + len(whole + end)
            for line in whole.splitlines():
                with suppress(ValueError):  # the disk was full
                    yield path.stem, json.loads(line)
