"""Makes the call that has started this process once more, and drops the result."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

from pytest_claims.cache import pickling
from pytest_claims.cache.locks import try_lock
from pytest_claims.cache.muting import muted
from pytest_claims.cache.store import ALIVE, Entry, Slot, Store
from pytest_claims.compute import generators, python_observer
from pytest_claims.compute.calls import Call, Request
from pytest_claims.compute.clean_call import run_exit_handlers
from pytest_claims.compute.function import Seeded, servers
from pytest_claims.compute.receiving import Receiver
from pytest_claims.compute.rerun import RUNNING, TASK
from pytest_claims.compute.uncached import Uncached


class _Served(Uncached):
    """Gives the results that the first process had got when it started this one."""

    def __init__(self, request: Request, entries: dict[Slot, Entry]) -> None:
        self._request, self._entries = request, entries

    def serve(self, function: Seeded[..., Any], seed: int, arguments: dict[str, Any]) -> Any:
        project = self._request.given.project
        with muted:
            slot = Call(function, arguments, project, self._request.threads).slot(seed)
        if entry := self._entries.get(slot):
            return Store(project).load(entry)
        return super().serve(function, seed, arguments)


def main() -> None:
    folder = Path(os.environ[python_observer.FOLDER])
    with muted:
        release = try_lock(folder / f"{os.getpid()}{RUNNING}" / ALIVE)
        task, served = pickle.loads((folder / TASK).read_bytes())
    request, project = task.request, task.request.given.project
    sys.path[:] = request.given.search_path
    servers.append(Uncached())
    (receiver := Receiver(project)).receive_imports(request)
    servers.append(_Served(request, served))
    receiver.receive_call(task)
    function, arguments = pickling.loads(request.pickled, project.anchors)
    generators.seed_generators(task.seeds[0])
    function.run(task.seeds, arguments)
    run_exit_handlers()
    if release:
        release()
    os._exit(0)


if __name__ == "__main__":
    main()
