"""Lets a call start its own program again, as launchers of distributed training do for each rank.

They ask `__main__` for its name. In a call's process that is this package, which repeats the call.
"""

import pickle
import sys
import time
from importlib.machinery import ModuleSpec
from pathlib import Path

from pytest_claims.cache.muting import muted
from pytest_claims.cache.store import Entry, Slot, is_running
from pytest_claims.compute.jobs import POLL_SECONDS
from pytest_claims.compute.messages import Task
from pytest_claims.files import replacing

TASK, RUNNING = "rerun.task", ".rerun"
_PATIENCE_SECONDS = 30


class Reruns(ModuleSpec):
    """A spec for `__main__`. The task is written only when someone asks for the program's name."""

    def __init__(self, task: Task, served: dict[Slot, Entry]) -> None:
        """`served` are the call's inner calls, as it makes them."""
        super().__init__(f"{__name__}.__main__", None)  # `multiprocessing` does not import these
        self._task, self._served = task, served
        self._written: int | None = None
        """How many inner calls the file holds."""
        sys.modules["__main__"].__spec__ = self

    def __getattribute__(self, attribute: str) -> object:
        if attribute == "name":
            self._write()
        return super().__getattribute__(attribute)

    def wait(self) -> None:
        """They may still be writing files. One that waits for the call for good is given up."""
        if self._written is None:
            return
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with muted:
            for folder in Path(self._task.folder).glob(f"*{RUNNING}"):
                while is_running(folder) and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)

    def _write(self) -> None:
        if self._written != (count := len(self._served)):
            task = self._task._replace(request=self._task.request.without_variables())
            with muted, replacing(Path(task.folder, TASK), durable=False) as file:
                pickle.dump((task, self._served), file)
            self._written = count
