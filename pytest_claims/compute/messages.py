"""What passes between a caller and its clean processes."""

from typing import Any, NamedTuple

from pytest_claims.compute.calls import Request


class Debugging(NamedTuple):
    """How the caller is being watched, which a call takes over."""

    log_levels: dict[str, int] = {}  # noqa: RUF012
    warning_filters: list[tuple[Any, ...]] = []  # noqa: RUF012
    keeps_locals: bool = False
    """Whether a traceback should bring its variables along, for a debugger."""
    terminal_width: int | None = None
    coverage: dict[str, Any] | None = None


class Start(NamedTuple):
    """To a new template."""

    request: Request
    folder: str
    observer: int | None
    """The process that would listen to the kernel."""
    debugging: Debugging


class Task(NamedTuple):
    """To a call's process."""

    request: Request
    seeds: range
    folder: str
    output_dir: str
    debugging: Debugging


class Pickled(NamedTuple):
    """One result, as the call has left it in its folder."""

    path: str
    size: int
    checksum: int
    fingerprint: str
    texts: set[str]


class Finished(NamedTuple):
    """A call's last message."""

    results: list[Pickled]
    error: Raised | None
    imported: list[str]
    """The library modules that it imported."""
    hardware: str = ""
    notes: tuple[str, ...] = ()


class Raised(NamedTuple):
    pickled: bytes
    text: str
    """The traceback, in case the exception does not survive the journey."""
    note: str = ""
    """To be added to the exception: where the call's output directory is kept."""
