"""Follows a running call's reads: hashes its inputs early, and reports outdated outputs."""

import threading
from collections.abc import Callable
from contextlib import suppress

from pytest_claims.cache.accesses import Access, Fact
from pytest_claims.cache.checking import Checker
from pytest_claims.cache.ignore import make_ignore_filter
from pytest_claims.cache.muting import muted
from pytest_claims.cache.outdated import format_outdated
from pytest_claims.cache.places import owner_of
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.calls import Request
from pytest_claims.errors import ClaimsError

_POLL_SECONDS = 0.5


class ReadAhead:
    """It only fills the workspace's memory of digests, each of which holds by its file's status."""

    def __init__(
        self, request: Request, imports: Trace, take: Callable[[], list[Fact]], workspace: Workspace
    ) -> None:
        """`take` gives the call's facts since the last time."""
        self.report: Callable[[str], None] = lambda note: None
        self.slot = ""
        """The call's, which tells its own checkpoint from that of another seed."""
        self._request, self._imports, self._take = request, imports, take
        self._workspace = workspace
        self._facts: list[Fact] = []
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def stop(self) -> list[Fact]:
        """The facts that it has taken."""
        self._over.set()
        self._thread.join()
        return self._facts

    def _follow(self) -> None:
        if self._over.wait(_POLL_SECONDS):
            return
        workspace, request = self._workspace, self._request
        with muted, suppress(ClaimsError):  # the observer is gone, as the attempt will find
            is_ignored = make_ignore_filter(request.options.ignore, workspace.project)
            written: set[str] = set()
            pending_libraries = [*self._imports.libraries]
            while True:
                self._facts += (facts := self._take())
                read: list[str] = []
                for access in (fact for fact in facts if isinstance(fact, Access)):
                    if access.action in ("write", "append"):
                        written.add(access.path)
                    elif access.action == "replace" and access.path in read:
                        read.remove(access.path)
                    elif access.action == "read" and access.status and access.path not in written:
                        read.append(access.path)
                inputs = [p for p in read if owner_of(p) == "user" and not is_ignored(p)]
                with workspace.lock:
                    workspace.digests.of_all(path for path in inputs if path not in written)
                    self._report_outdated(inputs, written)
                while pending_libraries:
                    with workspace.lock:
                        workspace.libraries.version(
                            pending_libraries.pop(), request.given.search_path
                        )
                if self._over.wait(_POLL_SECONDS):
                    return

    def _report_outdated(self, inputs: list[str], written: set[str]) -> None:
        """`written` are the paths that the call has changed, perhaps after it read them."""
        workspace, request = self._workspace, self._request
        outputs, checker, reasons = workspace.outputs, Checker(workspace), {}
        is_declared = make_ignore_filter(request.declared_paths, workspace.project)
        for path in inputs if outputs.written else ():
            name = workspace.project.name(path)
            output = outputs.written.get(name) if path in written else outputs.get(name)
            if output and not is_declared(path):
                reasons[name] = checker.explain_outdated(name, self.slot, request.given, output)
        if reasons := {name: reason for name, reason in reasons.items() if reason}:
            self.report(format_outdated(request.name, reasons))
