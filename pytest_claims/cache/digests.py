"""Digests of text and of files. A file is read again only when its status has changed."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from pytest_claims.cache.mapped_files import MappingDetector

ABSENT = "absent"
FOLDER = "folder"
UNKNOWN = "changed while in use"
"""In place of a digest that nothing matches."""

# File times advance in ticks, so a status that is younger than one could hide a second change.
_TICK_SECONDS = 0.02
_WORTH_A_WAIT_BYTES = 1 << 20
_BLOCK_BYTES = 4096
# What pytest, git, Python and editors put beside a project's files.
_TOOL_FILE = re.compile(
    r"__pycache__|claims\.lock\.json|\.(git|claims.*|coverage(\..*)?|hypothesis|DS_Store|nfs\w+"
    r"|(pytest|mypy|ruff)_cache|tox|venv|idea|vscode|.*\.(sw[op]|partial))"
)
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")

type Normalizer = Callable[[Iterator[bytes]], Iterator[bytes]]
"""Transforms the blocks of a file before they are hashed."""


class Status(NamedTuple):
    mode: int
    size: int
    modified: int
    changed: int
    inode: int


_STATUS = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def status_of(path: str, *, follow: bool = True) -> Status | None:
    try:
        found = os.stat(path, follow_symlinks=follow)
    except OSError, ValueError:
        return None
    return Status._make(_STATUS(found))


def outline(status: Status | None) -> str:
    """What code learns of a path without opening it."""
    if status is None:
        return ABSENT
    if stat.S_ISDIR(status.mode):
        return FOLDER
    return f"{status.size} bytes" if stat.S_ISREG(status.mode) else "special"


def combined(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]


def listing(folder: str) -> list[str]:
    """The names in a folder, apart from those that tools leave there."""
    with suppress(OSError):
        return sorted(name for name in os.listdir(folder) if not is_tool_file(name))
    return []


def is_tool_file(name: str) -> bool:
    """Return whether the file name `name` is left out of a directory's listing."""
    return name[0] in "._c" and bool(_TOOL_FILE.fullmatch(name))


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def content_digest(path: str) -> str:
    return _hash_file(path, iter)


def normalize_line_endings(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Replace CRLF by LF as git does, unless the first of the `blocks` shows a binary file."""
    first, pending = next(blocks, b""), b""
    if _BINARY_BYTE.search(first):
        yield from chain([first], blocks)
        return
    for block in chain([first], blocks):
        block = pending + block
        pending = b"\r" if block.endswith(b"\r") else b""
        yield block.removesuffix(pending).replace(b"\r\n", b"\n")
    yield pending


class Digests:
    """Remembers each file's digest with its status. No clock is compared with another."""

    def __init__(self, known: dict[str, tuple[Status, str]], normalize: Normalizer = iter) -> None:
        self.known = known
        self.has_grown = False
        self.mapped_paths: set[str] = set()
        """The files that a process could write through a memory map at their last digest."""
        self._normalize = normalize
        self._first_seen: dict[str, tuple[Status, float]] = {}

    def of(self, path: str) -> str:
        return self.of_all([path])[path]

    def of_all(
        self, paths: Iterable[str], then: Mapping[str, Status] | None = None
    ) -> dict[str, str]:
        """A file whose status is no longer as `then` has an unknown digest."""
        found, unread, now = {}, {}, time.monotonic()
        for path in paths:
            status = status_of(path)
            if then and status != then[path]:
                found[path] = UNKNOWN
            elif status is None or not stat.S_ISREG(status.mode):
                found[path] = outline(status)
            elif (known := self.known.get(path)) and known[0] == status:
                found[path] = known[1]
            else:
                unread[path] = status
                if self._first_seen.get(path, (None,))[0] != status:
                    self._first_seen[path] = status, now
        if sum(status.size + _BLOCK_BYTES for status in unread.values()) > _WORTH_A_WAIT_BYTES:
            time.sleep(_TICK_SECONDS)
        detector = MappingDetector()
        for path, status in unread.items():
            settled = time.monotonic() - self._first_seen[path][1] >= _TICK_SECONDS
            self.mapped_paths.discard(path)
            inspect = partial(self._detect_mapping, detector, path, status)
            found[path] = _hash_file(path, self._normalize, inspect)
            if settled and path not in self.mapped_paths:
                self.known[path], self.has_grown = (status, found[path]), True
                del self._first_seen[path]
        return found

    def _detect_mapping(
        self, detector: MappingDetector, path: str, status: Status, descriptor: int
    ) -> None:
        if detector.is_mapped_for_writing(descriptor, status.inode):
            self.mapped_paths.add(path)


def _hash_file(
    path: str, normalize: Normalizer, inspect: Callable[[int], None] | None = None
) -> str:
    digest = hashlib.sha256()
    try:
        descriptor = os.open(path, os.O_RDONLY)  # a file object would take longer than a small file
        try:
            if inspect:
                inspect(descriptor)
            for block in normalize(iter(partial(os.read, descriptor, 1 << 16), b"")):
                digest.update(block)
        finally:
            os.close(descriptor)
    except OSError:
        return "unreadable"
    return digest.hexdigest()[:16]
