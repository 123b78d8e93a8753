"""The one exception that this package raises on purpose, and the refusal that precedes all else."""

from importlib.util import find_spec


class ClaimsError(Exception):
    """Something that the user can put right; the message names the cause and the remedy."""


def unsupported_platform() -> str | None:
    """What to tell the user, if this system has no POSIX locks and processes."""
    return None if find_spec("fcntl") else "claims need Linux or macOS: on Windows, use WSL"
