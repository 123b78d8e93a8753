"""Records as outputs the files that an attempt wrote before it was killed along with its caller.

Otherwise a later call could take the old code's checkpoint for an input.
"""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pytest_claims.cache.accesses import Access
from pytest_claims.cache.digests import ABSENT, status_of
from pytest_claims.cache.outputs import Output
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.store import ALIVE, is_running
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.kernel_observer import WRITES
from pytest_claims.compute.python_observer import read_facts

SNAPSHOT_FILE = "outputs.json"
_RECOVERED_FILE = "recovered"


class OutputSnapshot(Struct):
    """What a running attempt had used and written, when that was last derived."""

    call: str = ""
    dependencies: str = ""
    outputs: dict[str, Output] = {}


def recover_outputs(workspace: Workspace) -> None:
    """Note the outputs of each attempt that was killed since the last time."""
    running = f"{workspace.store.private}/running"
    for name in os.listdir(running) if os.path.isdir(running) else ():
        directory = f"{running}/{name}"
        # A call opens its `stdout` after its caller has locked ALIVE; a template has neither.
        if os.path.exists(f"{directory}/stdout") and os.path.exists(f"{directory}/{ALIVE}"):
            with suppress(OSError):  # it has just ended
                _recover_attempt(Path(directory), workspace)


def _recover_attempt(directory: Path, workspace: Workspace) -> None:
    if is_running(directory):
        return
    # Where `flock` holds only within a node, the attempt may be running and write more.
    version = repr([status_of(f"{directory}/{name}") for name in (WRITES, SNAPSHOT_FILE)])
    if (marker := directory / _RECOVERED_FILE).exists() and marker.read_text() == version:
        return
    project, snapshot = (
        workspace.project,
        workspace.store.read_table(f"running/{directory.name}/{SNAPSHOT_FILE}", OutputSnapshot),
    )
    written = {
        project.name(fact.path): Output(
            "", "" if fact.status else ABSENT, snapshot.dependencies, snapshot.call
        )
        for fact in read_facts(str(directory), (".facts", WRITES))
        if isinstance(fact, Access) and fact.action == "write"
        if owner_of(fact.path) == "user" and not fact.path.startswith(f"{project.cache}/")
        if (status := status_of(fact.path)) != fact.status
        if not (status and fact.status and os.path.isdir(fact.path))
    }
    outputs = {}
    with workspace.lock:
        for name, output in (written | snapshot.outputs).items():
            digest = workspace.digests.of(project.path(name))
            if digest != ABSENT and not workspace.outputs.get(name):
                origin = digest if output.origin == output.digest else output.origin
                outputs[name] = output._replace(digest=digest, origin=origin)
        workspace.note_outputs(outputs)
    marker.write_text(version)
