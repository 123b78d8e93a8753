"""The records of output directories that failed, interrupted or running attempts have left."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pytest_claims.cache.store import Slot, Store


class Checkpoint(Struct):
    name: str = ""
    """Its path in the store: `checkpoints/FUNCTION/KEY/SEED/ID`, where ID names the output."""
    dependencies: str = ""
    """The id of what its attempts are known to have used. Empty if it must not be resumed."""
    patches: dict[str, str] = {}
    """All of the caller's: a killed attempt does not report which packages it had loaded."""
    attempts: int = 0
    seconds: float = 0.0
    inner: dict[str, tuple[float, str]] = {}
    """The seconds and hardware of its attempts' inner calls."""
    pending: str = ""
    """The directory in `running/` whose trace may hold more than `dependencies` does."""
    is_resumable: bool = False
    """Whether its function had `resume=True`. If not, adding that still resumes it."""

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def function(self) -> str:
        return self.name.split("/")[1]


def make_checkpoint(slot: Slot, output_id: str) -> Checkpoint:
    """Return an unsaved record of no attempts, for the directory `output_id` in `outputs/`."""
    return Checkpoint(f"checkpoints/{slot}/{output_id}")


def list_checkpoints(store: Store, slot: Slot | None = None) -> Iterator[Checkpoint]:
    """Yield the records of `slot`, or of all calls, the most recently written first."""
    times: dict[str, float] = {}
    for path in store.private.glob(f"checkpoints/{slot or '*/*/*'}/[!.]*"):
        with suppress(OSError):
            times[str(path.relative_to(store.private))] = path.stat().st_mtime
    for name in sorted(times, key=times.__getitem__, reverse=True):
        if (checkpoint := store.read_table(name, Checkpoint)).name == name:
            yield checkpoint


def remove_checkpoint(store: Store, checkpoint: Checkpoint) -> None:
    """Remove the record, but not the output directory."""
    with suppress(OSError):
        (store.private / checkpoint.name).unlink()


def has_content(directory: Path) -> bool:
    with suppress(OSError):
        return bool(os.listdir(directory))
    return False
