"""Detects files that a process can change through a shared memory map.

Only the first write to a mapped page updates the file's modification time, so the status of such a
file does not show whether its content has changed.
"""

import re
import signal
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
lazy import fcntl

_WRITABLE_SHARED_MAPPING = re.compile(rb" .w.s \w+ \w+:\w+ (\d+)")


class MappingDetector:
    """Reads the memory maps of all processes at most once, so use one for one batch of files."""

    def is_mapped_for_writing(self, descriptor: int, inode: int) -> bool:
        """Return whether a process maps the file that is open, read-only, as `descriptor`."""
        if sys.platform != "linux":
            return False
        with suppress(OSError):
            # The kernel grants a read lease only if no process has the file open for writing.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end this process
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
        return inode in self._mapped_inodes

    @cached_property
    def _mapped_inodes(self) -> set[int]:
        inodes: set[int] = set()
        for maps in Path("/proc").glob("[0-9]*/maps"):
            with suppress(OSError):
                inodes.update(map(int, _WRITABLE_SHARED_MAPPING.findall(maps.read_bytes())))
        return inodes
