"""The cache's folder.

    store/results/FUNCTION/KEY/SEED/ID   an entry: a pickle, a JSON header, and that one's size
    store/dependencies/ID                what entries rest on, once for all that share it
    store/outputs/ID/                    what a call put in `output_dir()`
    store/checkpoints/FUNCTION/KEY/SEED/ID   the record of an output directory that has no entry
    store/running/ID/                    the log and other files of a call under way

A call has one entry for each state of its dependencies, so undoing an edit finds the earlier one.
"""

import gc
import hashlib
import io
import json
import os
import struct
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from pytest_claims.cache import pickling
from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.project import Project
from pytest_claims.errors import ClaimsError
from pytest_claims.files import replacing

_TRAILER = struct.Struct("<II")  # the header's length and checksum
_COLLECT_AFTER_BYTES = 100_000_000
_READ_AT_ONCE_BYTES = 1 << 20
_LATEST = "latest"
ALIVE = "alive"
"""The file in a call's folder that is locked while it runs."""


class Slot(NamedTuple):
    function: str
    key: str
    seed: int

    def __str__(self) -> str:
        return f"{self.function}/{self.key}/{self.seed}"


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    dependencies: str
    """Their id."""
    size: int
    checksum: int
    fingerprint: str
    seconds: float
    """What the call took, apart from its inner calls."""
    hardware: str
    kept: dict[str, str] = {}
    """The digests of its files and empty folders in `store/outputs`."""
    inner: dict[str, tuple[float, str]] = {}
    """The seconds and hardware of its inner calls, at any depth."""
    attempts: int = 1
    """The most attempts that it or one of its inner calls took. `seconds` covers them all."""


class Entry(NamedTuple):
    slot: Slot
    path: str
    header: Header
    accepted: tuple[str, ...] = ()
    """What has changed since, by the user's leave."""

    @property
    def costs(self) -> dict[str, tuple[float, str]]:
        """The seconds and hardware of this call and of those within it."""
        return {**self.header.inner, str(self.slot): (self.header.seconds, self.header.hardware)}


class Damaged(Exception):
    """An entry is gone, cut short or garbled."""


class Store:
    def __init__(self, project: Project, *, is_dry: bool = False) -> None:
        """If it `is_dry`, the tables and dependencies that it saves stay in memory."""
        self._is_dry, self._unwritten = is_dry, dict[Path, bytes]()
        self.folder = Path(project.cache)
        self.private = self.folder / "store"
        self.outputs = self.private / "outputs"
        self.dependencies = lru_cache(maxsize=256)(self._read_dependencies)
        self._anchors = project.anchors
        self._loaded = 0

    @cached_property
    def results(self) -> str:
        """What is in it gets unpickled, so only we may write there."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.private.stat().st_uid != os.geteuid():
                raise ClaimsError(
                    f"the cache {self.folder} belongs to another user, and loading it could run "
                    "their code: choose a folder of your own with --claims-cache, and take their "
                    "results with `pytest-claims cache import`"
                )
        return f"{self.private}/results"

    def exists(self) -> bool:
        return (self.private / ".gitignore").exists()

    def entries(self, slot: Slot) -> Iterator[Entry]:
        """The entries of a call, the most recently used first."""
        folder = f"{self.results}/{slot}"
        with suppress(OSError):
            paths = [f"{folder}/{name}" for name in os.listdir(folder) if name[0] != "."]
            for path in sorted(paths, key=os.path.getmtime, reverse=True) if paths[1:] else paths:
                if header := header_of(path):
                    yield Entry(slot, path, header)

    def all_entries(self, function: str = "*", key: str = "*") -> Iterator[Entry]:
        for path in map(str, sorted(Path(self.results).glob(f"{function}/{key}/*/[!.]*"))):
            if header := header_of(path):
                yield Entry(_slot_of(path), path, header)

    def latest(self, function: str) -> Entry | None:
        """The function's last entry, whatever its arguments were."""
        with suppress(OSError, ValueError, IndexError):
            with open(f"{self.results}/{function}/{_LATEST}", "rb", buffering=0) as file:
                path = f"{self.results}/{file.read().split()[0].decode()}"
            if header := header_of(path):
                return Entry(_slot_of(path), path, header)
        return None

    def earlier(self, slot: Slot) -> Entry | None:
        """An entry of this call, whether it holds or not, or else of one that is like it."""
        entry = next(self.entries(slot), None) or self.latest(slot.function)
        if entry and entry.slot.key == slot.key:
            return entry
        with suppress(OSError, ValueError), os.scandir(Path(self.results, *slot[:2])) as seeds:
            others = (slot._replace(seed=int(each.name)) for each in seeds)
            return next((other for each in others for other in self.entries(each)), entry)
        return entry

    def load(self, entry: Entry) -> Any:
        __tracebackhide__ = True
        size = entry.header.size
        with ExitStack() as stack:
            try:
                file: IO[bytes] = stack.enter_context(open(entry.path, "rb"))
                file = io.BytesIO(file.read(size)) if size < _READ_AT_ONCE_BYTES else file
                if checksum(file, size) != entry.header.checksum:
                    raise Damaged
            except OSError:
                raise Damaged from None
            self._make_room(size)
            result = pickling.load(file, self._anchors)
        with suppress(OSError):
            os.utime(entry.path)  # for pruning
        return result

    def save(self, slot: Slot, header: Header, pickled: Path) -> Entry:
        """Make an entry of a pickle that lies in the store already."""
        line = _encoded(header)
        name = f"results/{slot}/{header.dependencies}"
        with self.writing():
            with pickled.open("ab") as file:
                file.write(line + _TRAILER.pack(len(line), zlib.crc32(line)))
            return Entry(slot, self.place(pickled, name), header)

    def place(self, file: Path, name: str) -> str:
        """Give a file or empty folder that lies in the store its name there; returns its path."""
        os.makedirs(os.path.dirname(path := f"{self.private}/{name}"), exist_ok=True)
        kind, _, rest = name.partition("/")
        if kind == "outputs" and file.is_dir():
            os.makedirs(path, exist_ok=True)
        else:
            file.replace(path)
        if kind == "results":
            latest = f"{self.results}/{_slot_of(path).function}/{_LATEST}"
            # Emptying it first would have ext4 write it through to the disk.
            with open(os.open(latest, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as pointer:
                pointer.write(f"{rest}\n".encode())
        elif kind == "dependencies":
            self.dependencies.cache_clear()
        return path

    def save_dependencies(self, dependencies: Dependencies) -> str:
        content = _encoded(dependencies)
        path = self.private / "dependencies" / (id := hashlib.sha256(content).hexdigest()[:24])
        if not path.exists() or path.read_bytes() != content:
            self._write(path, content)
            self.dependencies.cache_clear()
        return id

    def new_folder(self) -> Path:
        with self.writing():
            (folder := self.private / "running" / uuid.uuid4().hex[:16]).mkdir(parents=True)
        return folder

    def read_table[T](self, name: str, kind: type[T]) -> T:
        """One of the files that all entries share. If it is absent or damaged, it is empty."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return _decoded(self._read(self.private / name), kind)
        return kind()

    def write_table(self, name: str, table: object) -> None:
        self._write(self.private / name, _encoded(table))

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            if not self.exists():
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self.private.mkdir(0o700, exist_ok=True)
                (self.private / ".gitignore").write_text("*\n")
            yield
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def _read(self, path: Path) -> bytes:
        return self._unwritten.get(path) or path.read_bytes()

    def _write(self, path: Path, content: bytes) -> None:
        if self._is_dry:
            self._unwritten[path] = content
            return
        with self.writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=False) as file:
                file.write(content)

    def _read_dependencies(self, id: str) -> Dependencies | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            content = self._read(self.private / "dependencies" / id)
            if hashlib.sha256(content).hexdigest().startswith(id):
                return _decoded(content, Dependencies)
        return None

    def _make_room(self, size: int) -> None:
        """Python collects cycles by the count of objects, so a few huge models can pile up."""
        self._loaded += size
        if self._loaded > _COLLECT_AFTER_BYTES:
            gc.collect()
            self._loaded = 0


def is_running(folder: Path) -> bool:
    """Whether a call's folder is in use, rather than left by a run that was killed."""
    with suppress(OSError):
        if (folder / ALIVE).exists():
            if not (release := try_lock(folder / ALIVE)):
                return True
            release()
    return False


def unwritable(cache: Path | str, error: OSError) -> ClaimsError:
    return ClaimsError(
        f"cannot write to the cache {cache}: {error.strerror}. Free some space "
        "(`pytest-claims cache prune`), or choose another folder with --claims-cache"
    )


def header_of(path: str) -> Header | None:
    with (
        suppress(OSError, ValueError, struct.error, msgspec.DecodeError),
        open(path, "rb", buffering=0) as file,
    ):
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        length, expected = _TRAILER.unpack(file.read())
        if (
            length <= end
            and zlib.crc32(line := os.pread(file.fileno(), length, end - length)) == expected
        ):
            return _decoded(line, Header)
    return None


def checksum(file: IO[bytes], size: int) -> int:
    """Of a file's first bytes. It is left at its start."""
    file.seek(found := 0)
    while size and (block := file.read(min(size, 1 << 18))):
        found, size = zlib.crc32(block, found), size - len(block)
    file.seek(0)
    return found


def _slot_of(entry: str) -> Slot:
    function, key, seed, _ = entry.split("/")[-4:]
    return Slot(function, key, int(seed))


def _encoded(value: object) -> bytes:
    """By the standard library, whose JSON can hold a file name that is not UTF-8."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_fields).encode()


def _fields(value: msgspec.Struct) -> dict[str, object]:
    return msgspec.structs.asdict(value)


def _decoded[T](content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError:  # several times faster, but strict about such names
        return msgspec.convert(json.loads(content), kind)
