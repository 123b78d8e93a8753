"""Finding a project's files, and writing one so that readers see all of it or none."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path

PARTIAL = ".partial"


def nearest(name: str, folder: Path) -> Path | None:
    """What has this name in `folder`, or else in the closest folder above it."""
    return next(filter(Path.exists, (each / name for each in (folder, *folder.parents))), None)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BufferedRandom]:
    """A new file that takes the place of `path` once the block has finished."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with draft.open("w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
