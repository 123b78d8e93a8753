"""Observes the pytest process itself, in a run that writes a record."""

import importlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_claims.cache import modules, muting
from pytest_claims.cache.accesses import Fact
from pytest_claims.cache.muting import muted
from pytest_claims.compute import audit, kernel
from pytest_claims.compute.introspection import IntrospectionObserver
from pytest_claims.compute.supervisor import Supervisor

lasting_supervisor: list[Supervisor] = []
"""The kernel's filter cannot be removed, so its listener serves every run in this process."""
_lasting_observers: list[IntrospectionObserver] = []


class OwnReads:
    def __init__(self, environment: Mapping[str, str], *, by_kernel: bool) -> None:
        self.sources: dict[str, bytes] = {}
        """The user's modules, as they were imported."""
        self.on_import: dict[str, list[Fact]] = {}
        self._windows: list[list[Fact]] = [[]]
        self._from_python: list[Fact] = []
        self._introspected: set[Fact] = set()
        if by_kernel and not lasting_supervisor:
            _install(Supervisor(environment))
        self.by_kernel = bool(lasting_supervisor)
        if not self.by_kernel:
            audit.observe(self._from_python.append, probes=False)
        if not _lasting_observers:
            _lasting_observers.append(IntrospectionObserver(self._note_introspection))
            _lasting_observers[0].start()
        _lasting_observers[0].report = self._note_introspection
        self.outside()

    @contextmanager
    def window(self) -> Iterator[list[Fact]]:
        """Afterwards the list holds what happened in the block, apart from inner windows."""
        self._collect()
        facts: list[Fact] = []
        self._windows.append(facts)
        try:
            yield facts
        finally:
            self._collect()
            self._windows[:] = (each for each in self._windows if each is not facts)

    @contextmanager
    def importing(self, module: ModuleType) -> Iterator[None]:
        with muted:
            file = modules.file_of(module)
            self.sources[file] = Path(file).read_bytes()
        self._windows[-1].append(("source", file, self.sources[file]))
        with self.window() as self.on_import[file]:
            yield

    def so_far(self) -> list[Fact]:
        """What has happened in the innermost window."""
        self._collect()
        return self._windows[-1]

    def outside(self) -> list[Fact]:
        """What has happened in no window, since this was last asked."""
        self._collect()
        facts, self._windows[0] = self._windows[0], []
        return facts

    def _note_introspection(self, *fact: Any) -> None:
        if fact not in self._introspected:
            self._introspected.add(fact)
            self._windows[-1].append(fact)

    def _collect(self) -> None:
        self._introspected.clear()
        with muted:
            if self.by_kernel:
                self._windows[-1] += lasting_supervisor[0].take(os.getpid(), afresh=True)
            else:
                self._windows[-1] += self._from_python
                self._from_python.clear()
                audit.afresh()


def _install(supervisor: Supervisor) -> None:
    # Sending the listener needs this module, and an import would wait for that listener.
    importlib.import_module("array")
    supervisor.begin(os.getpid())
    if (listener := kernel.install_filter(supervisor.pid)) is None:
        supervisor.close(observes_us=False)
        return
    supervisor.listen(listener, os.getpid())
    os.close(listener)
    muting.is_filtered = True
    lasting_supervisor.append(supervisor)
