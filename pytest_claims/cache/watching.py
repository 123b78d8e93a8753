"""Tells cheaply that none of a great many files has changed, by Linux's inotify."""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress

# Modified, attributes changed, opened, moved out, moved in, created, deleted; itself deleted or
# moved. A process that opens a file may map it, and writes through a memory map cause no event.
_CHANGES = 0x2 | 0x4 | 0x20 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
_DIRECTORY_OPENED = 0x20 | 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, mask, cookie and length of the name that follows


class Watcher:
    def __init__(self) -> None:
        self._watches: dict[frozenset[str], _Watch] = {}
        self._by_id: dict[str, _Watch] = {}

    def state(self, id: str, paths: Iterable[str]) -> object:
        """Equal to the last state under this id, unless one of the paths may have changed."""
        if id not in self._by_id:
            folders = frozenset(path.rpartition("/")[0] or "/" for path in paths)
            if folders not in self._watches:
                self._watches[folders] = _Watch(folders)
            self._by_id[id] = self._watches[folders]
        return self._by_id[id].state()


class _Watch:
    def __init__(self, folders: frozenset[str]) -> None:
        self._folders, self._state = folders, object()
        self._places: list[str] = []
        self._descriptor = -1
        if sys.platform == "linux":
            self._descriptor = ctypes.CDLL(None).inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            weakref.finalize(self, os.close, self._descriptor)

    def state(self) -> object:
        if self._descriptor < 0:
            return object()
        is_quiet = True
        with suppress(BlockingIOError):
            while events := os.read(self._descriptor, 1 << 16):
                offset = 0
                while is_quiet and offset < len(events):
                    _, mask, _, name_length = _EVENT.unpack_from(events, offset)
                    is_quiet = mask == _DIRECTORY_OPENED
                    offset += _EVENT.size + name_length
        # A folder above may have been swapped, or a link moved.
        places = [*map(os.path.realpath, self._folders)]
        if not is_quiet or places != self._places:
            self._state, self._places = object(), places if self._watch(places) else []
        return self._state

    def _watch(self, places: list[str]) -> bool:
        """False if it cannot be done, or if a file's target may lie in another folder."""
        add = ctypes.CDLL(None).inotify_add_watch
        for place in places:
            while not os.path.isdir(place):
                place = os.path.dirname(place)
            with os.scandir(place) as entries:
                has_links = any(entry.is_symlink() for entry in entries)
            if has_links or add(self._descriptor, os.fsencode(place), _CHANGES) < 0:
                return False
        return True
