"""Entries as one tar file, with their dependencies and output folders, to take to another cache."""

import hashlib
import io
import json
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import IO, Any

from pytest_claims.cache.digests import FOLDER
from pytest_claims.cache.plain_data import NotPlain, check_plain
from pytest_claims.cache.store import Entry, Store, checksum, header_of
from pytest_claims.errors import ClaimsError

_MANIFEST = "pytest-claims-cache-1.json"
_MEMBER = re.compile(
    r"results/\w+/[0-9a-f]+/\d+/[0-9a-f]+|dependencies/[0-9a-f]+|outputs/[0-9a-f]+(/(?!\.\.?(/|$))[^/\0]+)*"
)
_BLOCK_BYTES = 1 << 21


def names_of(store: Store, entries: Iterable[Entry]) -> list[str]:
    """Of the entries and all that they need, from the top of the store."""
    names: dict[str, None] = {}
    for entry in entries:
        stored = store.dependencies(entry.header.dependencies)
        ids = [entry.header.dependencies, *(stored.writers.values() if stored else ())]
        names |= {f"dependencies/{id}": None for id in ids if store.dependencies(id)}
        names |= {f"outputs/{name}": None for name in entry.header.kept}
        names[Path(entry.path).relative_to(store.private).as_posix()] = None
    return [*names]


def write(store: Store, entries: Iterable[Entry], file: IO[bytes]) -> None:
    """Links are followed. A file that has several names is held once."""
    names, first_names = names_of(store, entries), dict[str, str]()
    with tarfile.open(fileobj=file, mode="w", copybufsize=_BLOCK_BYTES) as tar:  # type: ignore[call-overload]
        (member := tarfile.TarInfo(_MANIFEST)).size = len(manifest := json.dumps(names).encode())
        tar.addfile(member, io.BytesIO(manifest))
        for name in names:
            member, path = tarfile.TarInfo(name), os.path.realpath(store.private / name)
            if os.path.isdir(path):
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(member)
            elif first_names.setdefault(path, name) != name:
                member.type, member.linkname = tarfile.LNKTYPE, first_names[path]
                tar.addfile(member)
            else:
                with open(path, "rb") as content:
                    member.size = os.path.getsize(path)
                    tar.addfile(member, content)


def read(store: Store, file: IO[bytes], *, trust: bool) -> int:
    """Add an archive's entries, all or none, and return how many there are."""
    staging = store.new_folder()
    try:
        try:
            digests = _extract(file, staging)
            entries = [name for name in digests if name.startswith("results/")]
            for name in entries:
                _verify(staging, name, digests, trust=trust)
        except (tarfile.TarError, ValueError, TypeError, EOFError, zlib.error) as error:
            raise ClaimsError(
                f"it is damaged, or is no exported cache ({error}): export it again"
            ) from None
        except NotPlain as error:
            raise ClaimsError(
                f"it holds {error}, and loading that could run code: add --trust if you trust "
                "whoever made it"
            ) from None
        with store.writing():
            for name in sorted(digests):  # entries come last, when all that they need is there
                store.place(staging / name, name)
        return len(entries)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _extract(file: IO[bytes], staging: Path) -> dict[str, str]:
    """No symbolic links, and only the names that a store has. Returns the SHA-256 of each."""
    digests: dict[str, str] = {}
    with tarfile.open(fileobj=file, mode="r:*") as tar, ThreadPoolExecutor(1) as hasher:
        if not (first := tar.next()) or first.name != _MANIFEST or not first.isreg():
            raise ValueError("it has no manifest")
        expected = json.load(tar.extractfile(first) or io.BytesIO())
        while member := tar.next():
            name, is_output = member.name, member.name.startswith("outputs/")
            if not _MEMBER.fullmatch(name) or name in digests:
                raise ValueError(f"it holds {name!r}")
            (path := staging / name).parent.mkdir(parents=True, exist_ok=True)
            if member.type == tarfile.REGTYPE and not member.issparse():
                digests[name] = _copy(tar.fileobj, member, path, hasher)
            elif is_output and member.isdir():
                path.mkdir()
                digests[name] = FOLDER
            elif is_output and member.islnk() and digests.get(member.linkname, FOLDER) != FOLDER:
                path.hardlink_to(staging / member.linkname)
                digests[name] = digests[member.linkname]
            else:
                raise ValueError(f"it holds {name!r}")
    if set(expected) != digests.keys():
        raise ValueError("it is cut short")
    for name, found in digests.items():
        if name.startswith("dependencies/") and not found.startswith(name.partition("/")[2]):
            raise ValueError(f"{name} is garbled")
    return digests


def _copy(archive: Any, member: tarfile.TarInfo, path: Path, hasher: Executor) -> str:
    """Returns its SHA-256, which is worked out on one buffer while the other is filled."""
    digest, hashing, left = hashlib.sha256(), None, member.size
    buffers = cycle([memoryview(bytearray(min(left, _BLOCK_BYTES))) for _ in range(2)])
    archive.seek(member.offset_data)
    with path.open("wb") as copy:
        while left > 0:
            if archive.readinto(block := next(buffers)[:left]) < len(block):
                raise ValueError("it is cut short")
            if hashing:
                hashing.result()
            if left := left - len(block):
                hashing = hasher.submit(digest.update, block)
            else:
                digest.update(block)
            copy.write(block)
    return digest.hexdigest()


def _verify(staging: Path, name: str, digests: dict[str, str], *, trust: bool) -> None:
    header = header_of(str(staging / name))
    with (staging / name).open("rb") as file:
        if (
            not header
            or checksum(file, header.size) != header.checksum
            or f"dependencies/{header.dependencies}" not in digests
        ):
            raise ValueError(f"{name} is garbled")
        for kept, digest in header.kept.items():
            if not digests.get(f"outputs/{kept}", "").startswith(digest):
                raise ValueError(f"outputs/{kept} is garbled")
        if not trust:
            check_plain(file)
            if json.loads((staging / "dependencies" / header.dependencies).read_bytes()).get(
                "declared"
            ):
                raise NotPlain("a depends= that is to be evaluated")
