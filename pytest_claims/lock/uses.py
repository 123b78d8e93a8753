"""What a result rests on, in a form that any checkout can verify."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from msgspec import Struct

_KINDS_WITH_NAMES = ("code", "absent", "modules", "tree", "tree@2")


class Code(Struct, frozen=True):
    """The top-level names that a claim used in one file, and one digest of their definitions."""

    digest: str
    names: list[str]


class Uses(Struct, frozen=True, omit_defaults=True):
    """Paths are relative to the project's root."""

    digests: dict[str, str] = {}
    """By dependency, such as `file:data/train.csv`."""
    libraries: dict[str, str] = {}
    variables: dict[str, str] = {}
    """Environment variables that the project's code read and that were set: name to "set"."""
    code: dict[str, Code] = {}
    """In place of `digests`, for a result that was locked in format 1."""
    data: dict[str, str] = {}
    """Likewise."""

    @property
    def files(self) -> list[str]:
        """The files and folders that it rests on."""
        return self.files_that_differ(Uses())

    def files_that_differ(self, other: Uses) -> list[str]:
        ours, theirs = (each._by_file() for each in (self, other))
        return sorted(file for file in {*ours, *theirs} if ours.get(file) != theirs.get(file))

    def _by_file(self) -> dict[str, object]:
        keys = (
            key
            for key in self.digests
            if not key.startswith(("absent:", "modules:", "names:", "outputs:"))
        )
        return {
            **{printable(split_key(key)[1]): self.digests[key] for key in keys},
            **self.code,
            **self.data,
        }


def split_key(key: str) -> tuple[str, str, list[str]]:
    """The kind, the path and any names, from `KIND:PATH::NAME NAME`."""
    kind, _, rest = key.partition(":")
    path, _, names = rest.rpartition("::") if kind in _KINDS_WITH_NAMES else (rest, "", "")
    return kind, unquote(path, errors="surrogateescape"), names.split()


def printable(path: str) -> str:
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def join_key(kind: str, path: str, names: Iterable[str] | None = None) -> str:
    """A name that is not UTF-8 is written with percent signs."""
    path = re.sub("[%\udc80-\udcff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", path)
    return f"{kind}:{path}" + ("" if names is None else "::" + " ".join(sorted(names)))
