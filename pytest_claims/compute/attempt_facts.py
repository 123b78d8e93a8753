"""What the caller knows of an attempt, which with its observed facts gives its dependencies."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from pytest_claims.cache.accesses import Fact
from pytest_claims.cache.deriving import Circumstances, derive
from pytest_claims.cache.digests import Status
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.workspace import Workspace
from pytest_claims.compute.calls import Request
from pytest_claims.compute.sockets import has_used_server

# These have work done by a process that does not descend from the call.
_HANDING_OVER = {"sbatch", "srun", "salloc", "qsub", "bsub", "ssh", "docker", "podman", "kubectl"}


@dataclass
class AttemptFacts:
    request: Request
    slot: str
    template_trace: Trace
    by_kernel: bool
    files_before: dict[str, Status | None] | None
    """The status of the project's files, unless the attempt is observed `by_kernel`."""
    inherited: list[str] = field(default_factory=list)
    """The dependency ids of its inner calls, and of the attempts that it resumes."""
    declared: dict[str, str] = field(default_factory=dict)
    """What the `depends=` of those stood for."""

    def build_traces(self, observed: Iterable[Fact]) -> tuple[Trace, Trace]:
        """Return the trace of the `observed` facts, without and with the template's."""
        own_trace = Trace(observed)
        trace = own_trace.after(self.template_trace)
        programs = {os.path.basename(a.path) for a in trace.accesses if a.action == "run"}
        if programs:
            trace.events.add("spawned")
        if not self.by_kernel or programs & _HANDING_OVER:
            trace.events.add("unobserved")
        return own_trace, trace

    def derive_dependencies(
        self, trace: Trace, workspace: Workspace, result_texts: Collection[str] = ()
    ) -> str:
        """Store the dependencies of `trace`, note its outputs, and return the dependencies' id."""
        request = self.request
        is_online = has_used_server(trace.events) and not request.options.has_depends
        circumstances = Circumstances(
            caller=request.given,
            ignore=request.options.ignore,
            argument_texts=request.texts,
            result_texts=result_texts,
            inner=[*filter(None, map(workspace.store.dependencies, dict.fromkeys(self.inherited)))],
            declared=dict(self.declared),
            network=[request.name] * is_online,
            files_before=self.files_before,
            slot=self.slot,
            declared_paths=request.declared_paths,
        )
        with workspace.lock:
            return derive(trace, circumstances, workspace)
