"""The lock as flat rows, for pandas."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_claims.errors import ClaimsError
from pytest_claims.files import nearest
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.evaluation import find_discrepancy
from pytest_claims.lock.staleness import Checkout


def results(path: str | os.PathLike[str] = ".") -> list[dict[str, Any]]:
    """A row for each claim and seed, as in `pandas.DataFrame(results())`.

    `path` is a record, or a folder at or below the lock. A row has `id`, `name` (the id without
    parameters), `seed`, `value`, `verdict` and `stale`, and then each parameter, arm and recorded
    number or text under its own name. Existing runs have `run` and `task` in place of a seed. An
    error or a skipped claim has one row, without a value.
    """
    file = Path(path).expanduser().resolve()
    if file.is_dir():
        if not (found := nearest(lockfile.LOCK_NAME, file)):
            raise ClaimsError(
                f"there is no {lockfile.LOCK_NAME} in {file} or above it: "
                "`pytest --claims-update` writes it"
            )
        file = found
    entries = lockfile.read(file)
    checkout = Checkout((nearest(lockfile.LOCK_NAME, file.parent) or file).parent)
    return [
        row
        for entry in entries.values()
        for row in _rows(entry, stale=bool(checkout.changed(entry.uses) or find_discrepancy(entry)))
    ]


def _rows(entry: Entry, *, stale: bool) -> Iterator[dict[str, Any]]:
    count = max(map(len, (entry.values, *entry.arms.values()))) if entry.has_result else 1
    for place in range(count):
        row = {
            "id": entry.id,
            "name": entry.name,
            "seed": entry.first_seed + place if entry.uses_seeds and entry.has_result else None,
            "value": _at(entry.values, place) if entry.has_result else None,
            "verdict": entry.verdict,
            "stale": stale,
        }
        if entry.existing_runs:
            row["run"], row["task"] = divmod(place, entry.tasks)
        own: dict[str, dict[str, Any]] = {"parameter": entry.parameters}
        if entry.has_result:
            own["arm"] = {arm: _at(values, place) for arm, values in entry.arms.items()}
            at = 0 if entry.existing_runs else place
            own["recorded"] = dict(_flat({k: _at(each, at) for k, each in entry.recorded.items()}))
        for kind, columns in own.items():
            for name, value in columns.items():
                row[f"{kind}.{name}" if name in row else name] = value
        yield row


def _at(values: list[Any], place: int) -> Any:
    return values[place] if place < len(values) else None


def _flat(recorded: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Single values, with a mapping's under `name.key`. Lists are left out."""
    for name, value in recorded.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, value
