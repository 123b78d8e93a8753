"""The commit and the date of a result."""

import datetime
import subprocess
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from pytest_claims.lock.entry import Entry

COMMIT_LENGTH = 12


class Origin:
    """A checkout as it is today. Git is asked once, and only if there is something to stamp."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._is_edited = cache(self._find_edit)

    def stamp(self, entry: Entry) -> Entry:
        """`entry`, with the commit and the date in its provenance."""
        files = {entry.test.partition("::")[0], *entry.uses.files}
        provenance = replace(
            entry.provenance,
            commit=self._commit,
            uncommitted=bool(self._commit) and any(map(self._is_edited, files)),
            date=datetime.date.today().isoformat(),
        )
        return replace(entry, provenance=provenance)

    @cached_property
    def _commit(self) -> str:
        return run_git(self._root, "rev-parse", "--verify", "HEAD")[:COMMIT_LENGTH]

    @cached_property
    def _edited(self) -> set[Path]:
        """The files that differ from the commit, and the folders that it lacks."""
        top = Path(run_git(self._root, "rev-parse", "--show-toplevel").removesuffix("\n"))
        status = run_git(
            self._root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"
        )
        return {top / line[3:] for line in status.split("\0") if line}

    def _find_edit(self, file: str) -> bool:
        path = (self._root / file).resolve()
        return path.is_file() and not self._edited.isdisjoint((path, *path.parents))


def run_git(directory: Path, *arguments: str) -> str:
    """Return what git prints in `directory`, or "" if it fails or is not installed."""
    try:
        return subprocess.check_output(
            ["git", "--no-optional-locks", *arguments],
            cwd=directory,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except OSError, subprocess.CalledProcessError:
        return ""
