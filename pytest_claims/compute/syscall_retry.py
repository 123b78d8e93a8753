"""Retries system calls that a signal interrupts while they wait for the seccomp listener."""

import os
import posix
from collections.abc import Callable
from functools import wraps
from typing import Any

from pytest_claims.cache.muting import muted
from pytest_claims.compute import audit
from pytest_claims.compute.signal_observer import observe_signals

# Python does not repeat these after a signal, which can now reach them while they wait.
_INTERRUPTIBLE = (
    *("stat", "lstat", "listdir", "scandir", "readlink", "getcwd", "chdir", "mkdir", "rmdir"),
    *("rename", "replace", "remove", "unlink", "link", "symlink", "kill", "killpg"),
)


def retry_interrupted_syscalls() -> None:
    """Have the kernel restart them where it can, and wrap the functions of `os` for the rest."""
    with muted:
        observe_signals(os.getenv("PYTEST_CLAIMS_TRACE", ""))

    def repeating(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def repeat(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            while True:
                try:
                    return function(*arguments, **keywords)
                except InterruptedError:
                    pass

        return repeat

    for name in _INTERRUPTIBLE:
        audit.replace_in_os(name, repeating(getattr(posix, name)))
