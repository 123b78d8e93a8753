"""Persists an attempt's dependencies while it runs, since it may be killed at any time.

For a resumable call the observers write each fact to disk before the call can act on it.
Snapshots add what cannot be established afterwards: the inputs' digests and the libraries'
versions. Any other call needs snapshots only once it has written files outside the cache.
"""

import os
import pickle
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_claims.cache.accesses import Access, Fact
from pytest_claims.cache.checkpoints import Checkpoint
from pytest_claims.cache.digests import combined
from pytest_claims.cache.muting import muted
from pytest_claims.cache.store import Store
from pytest_claims.cache.variables import Changes
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.attempt_facts import AttemptFacts
from pytest_claims.compute.kernel_observer import FULL_TRACE
from pytest_claims.compute.killed_attempts import SNAPSHOT_FILE, OutputSnapshot
from pytest_claims.compute.python_observer import read_facts
from pytest_claims.errors import ClaimsError
from pytest_claims.files import replacing

_FACTS_FILE = "attempt.pickle"
TRACE_SUFFIXES = (".facts", FULL_TRACE)
_INTERVAL_SECONDS = 0.5
_SNAPSHOT_TIME_SHARE = 0.02


class AttemptRecorder:
    def __init__(
        self,
        facts: AttemptFacts,
        kernel_facts: list[Fact],
        directory: Path,
        workspace: Workspace,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Record the attempt in `directory` until `stop`, while `kernel_facts` grows.

        A resumable one has a `checkpoint`, which is saved now and kept current.
        """
        self._facts, self._kernel_facts, self._checkpoint = facts, kernel_facts, checkpoint
        self._directory, self._workspace = directory, workspace
        self._stopped = threading.Event()
        self.is_paused = False
        """While an inner call runs, whose seconds are not this call's."""
        if checkpoint:
            self.save_facts()
            self._take_snapshot()
            checkpoint.pending = directory.name
            workspace.store.write_table(checkpoint.name, checkpoint)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def save_facts(self) -> None:
        """To be called before the attempt gets an inner call's result. Variables may be secrets."""
        if not self._checkpoint:
            return
        request = self._facts.request
        stripped = replace(request.without_variables(), pickled=b"")
        hashed = [
            {name: value and _hash_value(value) for name, value in layer.items()}
            for layer in request.given.variables
        ]
        with self._workspace.store.writing(), replacing(self._directory / _FACTS_FILE) as file:
            pickle.dump((replace(self._facts, request=stripped), hashed), file)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        checkpoint, last_time, next_snapshot_time = self._checkpoint, time.monotonic(), 0.0
        synced_size, snapshot_version = 0, (0, 0, 0)
        while not self._stopped.wait(_INTERVAL_SECONDS):
            now = time.monotonic()
            if checkpoint and not self.is_paused:
                checkpoint.seconds += now - last_time
            last_time = now
            # After a failure the last record stays valid, with more of the trace pending.
            with muted, suppress(OSError, ClaimsError):
                paths = [p for p in self._directory.iterdir() if p.name.endswith(TRACE_SUFFIXES)]
                size = sum(path.stat().st_size for path in paths)
                for path in paths if checkpoint and size != synced_size else ():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                synced_size = size
                version = size, len(self._kernel_facts), len(self._facts.inherited)
                if version != snapshot_version and now >= next_snapshot_time:
                    self._take_snapshot()
                    snapshot_version = version
                    next_snapshot_time = now + (time.monotonic() - now) / _SNAPSHOT_TIME_SHARE
                if checkpoint:
                    self._workspace.store.write_table(checkpoint.name, checkpoint)

    def _take_snapshot(self) -> None:
        """Outputs are not noted yet: they would hide which call had written a file before."""
        store, observed = self._workspace.store, [*self._kernel_facts]
        observed += read_facts(str(self._directory))
        if not (self._checkpoint or any(map(self._is_write_outside_cache, observed))):
            return
        view = make_dry_workspace(self._workspace)
        id = self._facts.derive_dependencies(self._facts.build_traces(observed)[1], view)
        dependencies = view.store.dependencies(id)
        assert dependencies is not None
        store.save_dependencies(dependencies)
        outputs = {name: each for name, each in view.outputs.written.items() if each.writer == id}
        snapshot = OutputSnapshot(self._facts.slot, id, outputs)
        store.write_table(f"running/{self._directory.name}/{SNAPSHOT_FILE}", snapshot)
        if self._checkpoint:
            self._checkpoint.dependencies = id

    def _is_write_outside_cache(self, fact: Fact) -> bool:
        return (
            isinstance(fact, Access)
            and fact.action == "write"
            and not fact.path.startswith(f"{self._workspace.project.cache}/")
        )


def make_dry_workspace(workspace: Workspace) -> Workspace:
    """Return a view of `workspace` that keeps its changes to the store in memory."""
    view = Workspace(workspace.project)
    view.store, view.lock = Store(workspace.project, is_dry=True), workspace.lock
    view.digests, view.libraries = workspace.digests, workspace.libraries
    return view


def load_facts(directory: Path, variables: list[Changes]) -> AttemptFacts:
    """Read what `save_facts` wrote. A variable whose value is not among `variables` is a digest."""
    facts, hashed = pickle.loads((directory / _FACTS_FILE).read_bytes())
    assert isinstance(facts, AttemptFacts)
    values = {_hash_value(value): value for layer in variables for value in layer.values() if value}
    layers: list[Changes] = [
        {name: values.get(each, each) for name, each in layer.items()} for layer in hashed
    ]
    given = replace(facts.request.given, variables=layers)
    facts.request = replace(facts.request, given=given)
    return facts


def _hash_value(value: str) -> str:
    return combined(["variable", value])
