"""Keeps our own work on files out of what is observed."""

import threading
from collections.abc import Callable
from posix import readlink
from types import FrameType

# The kernel's observer takes a `readlink` of a path with this prefix as a command.
COMMAND_PREFIX = "/proc/pytest-claims/"
MUTE, UNMUTE, WAKEUP = (COMMAND_PREFIX + name for name in ("mute", "unmute", "wakeup/"))


class _Muted(threading.local):
    """A context manager, for the thread that enters it."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth == 1 and is_filtered:
            try:
                send_command(MUTE)
            except BaseException:  # from a signal handler; the `with` statement calls no `__exit__`
                self.__exit__()
                raise

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1
        if self.depth == 0 and is_filtered:
            try:
                send_command(UNMUTE)
            except BaseException:
                send_command(UNMUTE)
                raise


muted = _Muted()
is_filtered = False
"""Whether the kernel observes this process."""


def send_command(path: str) -> None:
    """Return once the kernel's observer has seen `path`, even if a signal interrupts the wait."""
    while is_filtered:
        try:
            readlink(path)
        except InterruptedError:
            continue
        except OSError as error:
            if error.filename != path:  # such as a signal handler's TimeoutError
                raise
        return


def run_signal_handler(
    handler: Callable[[int, FrameType | None], object], signum: int, frame: FrameType | None
) -> None:
    """Run the user's `handler` unmuted, then restore the state of the interrupted `frame`."""
    depth = muted.depth
    if not depth and (frame is None or frame.f_globals is not globals()):
        handler(signum, frame)
        return
    muted.depth = 0
    try:
        send_command(UNMUTE)
        handler(signum, frame)
    except BaseException:
        code = _Muted.__exit__.__code__
        if frame and frame.f_code is code and frame.f_lineno == code.co_firstlineno:
            depth -= 1  # the exception skips the whole body of `__exit__`
        raise
    finally:
        muted.depth = depth
        if depth:
            send_command(MUTE)
