"""The global generators of `random`, NumPy and torch. A library is seeded when it is imported."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

from pytest_claims.cache.modules import ImportHook

_LIBRARIES = ("numpy.random", "torch")
_POOL_MODULES = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")
_seeds = [0]


def seed_generators(seed: int) -> None:
    _seeds[0] = seed
    random.seed(seed)
    for name in _LIBRARIES:
        if name in sys.modules:
            _seed_library(name)
        else:
            hook.install()


def derive_seed(seed: int, label: object) -> int:
    """Return the seed of the process that `label` identifies among those started under `seed`."""
    return random.Random(f"{seed} {label}").getrandbits(32)


@contextmanager
def own_generators(seed: int) -> Iterator[None]:
    """Seed the global generators, and afterwards put them back as they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy.random"):
            stack.callback(numpy.set_state, numpy.get_state())
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            stack.enter_context(torch.random.fork_rng(devices))
        stack.callback(seed_generators, _seeds[0])
        seed_generators(seed)
        yield


def draws() -> list[float]:
    """One from each generator that is loaded."""
    numpy, torch = map(sys.modules.get, _LIBRARIES)
    found = [random.random(), numpy.random() if numpy else 0]
    return [*found, torch.rand(1, device="cpu").item() if torch else 0]


def _seed_library(name: str) -> None:
    library: Any = sys.modules[name]
    if name != "torch":
        library.seed(_seeds[0] % 2**32)
        return
    # Seeding every kind of device takes a hundred times longer, and asking for one would open it.
    built_for = library.version.cuda or library.version.hip or library.backends.mps.is_built()
    (library if built_for else library.default_generator).manual_seed(_seeds[0] % 2**64)


@contextmanager
def _seeding(module: ModuleType) -> Iterator[None]:
    yield
    _seed_library(module.__name__)


hook = ImportHook(lambda spec: spec.name in _LIBRARIES, _seeding)


def seed_forks() -> None:
    """Give each child of `os.fork` its own streams, by the order of the forks.

    Otherwise `random` is seeded by the system, and NumPy and torch repeat the parent's draws.
    """
    fork_count = 0

    def count_fork() -> None:
        nonlocal fork_count
        fork_count += 1

    def seed_child() -> None:
        if numpy := sys.modules.get("numpy.random"):
            numpy.get_bit_generator().lock._at_fork_reinit()  # another thread may have held it
        seed_generators(derive_seed(_seeds[0], f"fork {fork_count}"))

    os.register_at_fork(before=count_fork, after_in_child=seed_child)


def seed_workers(module: ModuleType, report_pool: Callable[[], None]) -> None:
    """Give each `multiprocessing` process its own streams, by the order of creation.

    `module` is `multiprocessing.process`. `report_pool` is called when a pool starts a second
    worker, since the assignment of tasks to workers is then not deterministic.
    """
    start, bootstrap = module.BaseProcess.start, module.BaseProcess._bootstrap

    @wraps(start)
    def start_with_seed(process: Any) -> None:
        __tracebackhide__ = True
        process._claims_seed = derive_seed(_seeds[0], process._identity)
        target = getattr(process, "_target", None)
        if str(getattr(target, "__module__", "")).endswith(_POOL_MODULES):
            process._claims_queue_id = queue_id = id(process._args[0])
            if any(vars(p).get("_claims_queue_id") == queue_id for p in module.active_children()):
                report_pool()
        start(process)

    @wraps(bootstrap)
    def bootstrap_with_seed(process: Any, *arguments: Any, **keywords: Any) -> Any:
        seed_generators(getattr(process, "_claims_seed", _seeds[0]))
        return bootstrap(process, *arguments, **keywords)

    module.BaseProcess.start, module.BaseProcess._bootstrap = start_with_seed, bootstrap_with_seed
