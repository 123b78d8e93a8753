"""How many threads numerical libraries use, which can change what they compute."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from pytest_claims.cache.variables import THREADS


@contextmanager
def fixed_threads(count: int) -> Iterator[None]:
    """Size the thread pools of loaded libraries, and of those that load in the meantime."""
    with ExitStack() as stack:
        for name in THREADS:
            if name in os.environ:
                stack.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                stack.callback(os.environ.pop, name, None)
            os.environ[name] = str(count)
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(_pools(len(sys.modules)).limit(limits=count))
        yield


@cache
def _pools(modules_loaded: int) -> Any:
    """Finding the pools is slow, and there can be new ones only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
