"""A project's files as they are now, with what its cache remembers of them."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from pytest_claims.cache.digests import (
    Digests,
    Normalizer,
    Status,
    normalize_line_endings,
    status_of,
)
from pytest_claims.cache.libraries import Libraries
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.outputs import Output, Outputs
from pytest_claims.cache.project import Project
from pytest_claims.cache.store import Store
from pytest_claims.errors import ClaimsError

_Known = dict[str, tuple[Status, str]]
Acceptance = tuple[str, str, str]
"""A library or file, and the old and new state that the user vouches give the same results."""


class Workspace:
    def __init__(self, project: Project) -> None:
        self.project, self.store = project, Store(project)
        self.lock = threading.RLock()
        """For a thread to hold while it uses the digests."""
        self._tables: dict[str, tuple[Status | None, Any]] = {}
        self._digest_tables: dict[str, Digests] = {}

    @cached_property
    def digests(self) -> Digests:
        return self.load_digests("digests.json", iter)

    @cached_property
    def text_digests(self) -> Digests:
        """Digests that do not depend on the line endings that git gives a checkout."""
        return self.load_digests("text-digests.json", normalize_line_endings)

    def load_digests(self, table: str, normalize: Normalizer) -> Digests:
        """Return the digests that are made with `normalize`, and stored in the file `table`."""
        if table not in self._digest_tables:
            self._digest_tables[table] = Digests(self.store.read_table(table, _Known), normalize)
        return self._digest_tables[table]

    @cached_property
    def libraries(self) -> Libraries:
        return Libraries(self.digests)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self._table("written.json", dict[str, Output]), self.project, self.digests)

    @property
    def accepted(self) -> list[Acceptance]:
        return self._table("accepted.json", list[Acceptance])  # type: ignore[no-any-return]

    def note_outputs(self, written: dict[str, Output]) -> None:
        if written:
            with self._editing("written.json", lambda: self.outputs.written) as table:
                table |= written

    def accept(self, acceptances: list[Acceptance]) -> None:
        with self._editing("accepted.json", lambda: self.accepted) as table:
            table += [each for each in acceptances if each not in table]

    def forget_absent_files(self) -> None:
        for digests in (self.digests, self.text_digests):
            digests.known = {path: k for path, k in digests.known.items() if os.path.exists(path)}
            digests.has_grown = True

    def save_digests(self) -> None:
        """Losing them costs only time."""
        for table, digests in self._digest_tables.items():
            if digests.has_grown and self.store.exists():
                digests.has_grown = False
                with suppress(ClaimsError):
                    self.store.write_table(table, dict(digests.known))

    def _table(self, name: str, kind: Any) -> Any:
        status = status_of(f"{self.store.private}/{name}")
        if name not in self._tables or self._tables[name][0] != status:
            self._tables[name] = status, self.store.read_table(name, kind)
        return self._tables[name][1]

    @contextmanager
    def _editing(self, name: str, read: Callable[[], Any]) -> Iterator[Any]:
        with self.store.writing():
            release = try_lock(self.store.private / "locks" / name, wait=True)
        try:
            self._tables.pop(name, None)
            yield (table := read())
            self.store.write_table(name, table)
        finally:
            if release:
                release()
