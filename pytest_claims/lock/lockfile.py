"""Reads and writes a record: the one format of `--claims-json` and the lock file."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_claims.declare.claims import as_typed
from pytest_claims.errors import ClaimsError
from pytest_claims.files import replacing
from pytest_claims.lock import format2, sharing
from pytest_claims.lock.entry import Entry, Provenance
from pytest_claims.lock.uses import Uses

__all__ = ["FORMAT", "LOCK_NAME", "Entry", "Provenance", "format_of", "parse", "read", "write"]

FORMAT = 3
LOCK_NAME = "claims.lock.json"
SIZE_LIMIT = 1 << 30

_line = json.JSONEncoder(allow_nan=False, ensure_ascii=False, sort_keys=True).encode
_dense_line = json.JSONEncoder(
    allow_nan=False, ensure_ascii=False, sort_keys=True, separators=(",", ":")
).encode


class _Document(Struct):
    format: int
    claims: list[dict[str, Any]]


def read(path: Path) -> dict[str, Entry]:
    """The entries of a record of any format so far, by id."""
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise ClaimsError(f"{path} is over 1 GiB, the most that a record may hold")
        content = path.read_bytes()
    except FileNotFoundError:
        raise ClaimsError(f"{path} does not exist: `pytest --claims-update` writes it") from None
    except OSError as error:
        raise ClaimsError(f"{path} cannot be read: {error.strerror}") from None
    return parse(content, path)


def parse(content: bytes, path: Path) -> dict[str, Entry]:
    """The entries in `content`, which errors call `path`."""
    try:
        return _by_id(_entries(_document(content)))
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        if re.search(rb"^(<{7}|>{7})", content, re.MULTILINE):
            raise ClaimsError(
                f"{path} has merge-conflict marks: take one side "
                f"(`git checkout --ours {path.name}`), then run `pytest --claims-update`"
            ) from None
        raise ClaimsError(
            f"{path} is cut off or damaged ({error}): restore it from version control, "
            "or delete it and run `pytest --claims-update`"
        ) from None
    except ClaimsError as error:
        raise ClaimsError(f"{path} {error}") from None


def format_of(path: Path) -> int | None:
    """The format of a record that `read` accepts, or None if there is no file."""
    return _document(path.read_bytes()).format if path.exists() else None


def write(path: Path, entries: dict[str, Entry]) -> None:
    """Replace the record at `path`, all at once. Claims that are as before keep their lines."""
    ids = sorted(entries)
    stored = sharing.share({id: entries[id].uses for id in ids}, _stored_in(path))
    claims = ",".join(f"\n  {_lay_out(entries[each.id], each)}" for each in stored)
    text = f'{{\n "claims": [{claims}\n ],\n "format": {FORMAT}\n}}\n'
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise ClaimsError(f"{path} could not be written and is unchanged: {error}") from None


def _document(content: bytes) -> _Document:
    document = json.loads(content, parse_constant=_refuse)
    match document:
        case {"format": int(version)} if version > FORMAT:
            raise ClaimsError(
                f"has format {version}, newer than this release's {FORMAT}: upgrade pytest-claims"
            )
    return msgspec.convert(document, _Document)


def _entries(document: _Document) -> list[Entry]:
    if document.format == 1:
        return [_from_format_1(entry) for entry in msgspec.convert(document.claims, list[Entry])]
    uses = sharing.expand(msgspec.convert(document.claims, list[sharing.Stored]))
    if document.format == 2:  # claims with equal references share one object
        migrated = {key: format2.migrate_uses(u) for key, u in {id(u): u for u in uses}.items()}
        uses = [migrated[id(used)] for used in uses]
    for claim, used in zip(document.claims, uses, strict=True):
        claim["uses"] = used
    return msgspec.convert(document.claims, list[Entry])


def _from_format_1(entry: Entry) -> Entry:
    """Format 1 kept pytest's escapes in the parameters of an id."""
    name, bracket, parameters = entry.id.partition("[")
    return replace(entry, id=name + bracket + as_typed(parameters))


def _by_id(entries: list[Entry]) -> dict[str, Entry]:
    by_id: dict[str, Entry] = {}
    for entry in entries:
        if by_id.setdefault(entry.id, entry) is not entry:
            raise ValueError(f"claim {entry.id!r} stands twice")
        columns = (entry.values, *entry.arms.values())
        if entry.existing_runs:
            if entry.tasks < 1 or any(len(column) % entry.tasks for column in columns):
                raise ValueError(f"claim {entry.id!r} does not have one value per run and task")
        elif any(len(column) != entry.seeds for column in columns):
            raise ValueError(f"claim {entry.id!r} does not have one value per seed")
    return by_id


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")


def _stored_in(path: Path) -> list[sharing.Stored]:
    """Where the file that is about to be replaced keeps its dependencies, if it is a record."""
    try:
        return msgspec.convert(_document(path.read_bytes()).claims, list[sharing.Stored])
    except OSError, ValueError, ClaimsError, msgspec.ValidationError:
        return []


def _lay_out(entry: Entry, stored: sharing.Stored) -> str:
    """Sorted JSON with a line per field, arm, recorded name and dependency: short, clear diffs."""
    fields = msgspec.to_builtins(replace(entry, uses=Uses())) | {"uses": stored.uses or {}}
    fields["python"] = stored.python or {}
    tables = {name: sorted(fields.pop(name, {}).items()) for name in ("arms", "recorded")}
    tables["defines"] = sorted(stored.defines.items(), key=lambda row: _dense_line(row[1]))
    lines = {name: _line(value) for name, value in fields.items() if value != {}}
    for name, rows in tables.items():
        if rows:
            lines[name] = _block([(key, _dense_line(value)) for key, value in rows], "   ")
    return _block(sorted(lines.items()), "  ")


def _block(lines: list[tuple[str, str]], indent: str) -> str:
    inside = ",".join(f"\n{indent} {_line(name)}: {line}" for name, line in lines)
    return f"{{{inside}\n{indent}}}"
