"""Whose a path is: the user's, an installed library's, or the machine's."""

import os
import re
import sys
from functools import lru_cache
from typing import Literal

from pytest_claims.cache.muting import muted

Owner = Literal["user", "library", "system"]

_SITE = re.compile(r".*?/(?:site|dist)-packages/")
_TOOL_FOLDERS = re.compile(
    r"/(?:__pycache__|\.git|\.pytest_cache|[^/]+\.(?:dist|egg)-info|lib(?:64)?/python3\.\d+t?)/"
)
_SYSTEM = re.compile(
    r"/(?:proc|sys|dev(?!/shm/)|run(?!/media/)|etc|s?bin|lib(?:x?32|64)?|var/(?:run|cache|db)|System|Library"
    r"|usr/(?:local/)?(?:s?bin|lib\w*|include|cuda[^/]*|share/(?:locale|zoneinfo|fonts|ca-cert\w+)))/"
)
# These say who is at work: git's settings, and credentials.
_ACCOUNT = re.compile(
    r"/\.(?:(?:ssh|config/git)/.*|git(?:config|ignore|attributes|-credentials)/|netrc/"
    r"|[^/]+(?:/[^/]+)?/(?:credentials(?:\.json)?|token)/)$"
)
_PYTHON = tuple(
    os.path.join(prefix, folder)
    for prefix in {sys.prefix, sys.base_prefix}
    for folder in ("bin/", "lib/", "include/", "share/", "pyvenv.cfg/")
)
_GIT_REF = re.compile(r"/\.git/(?:worktrees/[^/]+/)?(?:HEAD|packed-refs|refs/.+)$")
_PROGRAM_DIRECTORY = os.path.join(sys.prefix, "bin", "")
_USER_CACHE = os.path.join(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "")
_TEST_TOOLS = tuple(
    os.path.join(folder, "")
    for name in ("pytest_claims", "pytest", "_pytest", "pluggy", "xdist", "execnet")
    for folder in getattr(sys.modules.get(name), "__path__", ())
)


def owner_of(path: str) -> Owner:
    """The machine's files, like its hardware, are no part of what a result depends on."""
    path += "/"
    if path.startswith(_TEST_TOOLS):
        return "system"
    if site := site_of(path):
        return "system" if _TOOL_FOLDERS.search(path, len(site) - 1) else "library"
    of_system = _SYSTEM.match(path) or _TOOL_FOLDERS.search(path) or path.startswith(_PYTHON)
    return "system" if of_system or ("/." in path and _ACCOUNT.search(path)) else "user"


def is_in_user_cache(path: str) -> bool:
    """Whether a path is where programs keep what they can make or download again."""
    return (path + "/").startswith(_USER_CACHE)


def is_git_ref(path: str) -> bool:
    """Return whether `path` is a file that maps a git branch or tag to a commit."""
    return "/.git/" in path and bool(_GIT_REF.search(path))


def is_environment_program(path: str) -> bool:
    """Return whether `path` is in the virtual environment's `bin/`, and is not the interpreter."""
    return (
        path.startswith(_PROGRAM_DIRECTORY)
        and not path.startswith("python", len(_PROGRAM_DIRECTORY))
        and not _SYSTEM.match(path)
    )


def site_of(path: str) -> str | None:
    """The folder of installed packages that holds a path, with a final slash."""
    if site := _SITE.match(path):
        return site[0]
    targets = _targets(tuple(sys.path))
    return next((site for site, packages in targets if path.startswith(packages)), None)


def source_of(path: str) -> str:
    """The module that a file of bytecode stands for; any other path as it is."""
    if not path.endswith(".pyc") or "/__pycache__/" not in path:
        return path
    folder, _, name = path.rpartition("/__pycache__/")
    return f"{folder}/{name.partition('.')[0]}.py"


def find_distribution(site: str, file: str) -> str | None:
    """Return the name of the `.dist-info` that lists `file`, a path relative to `site`."""
    return _index_package(site, file.partition("/")[0], _get_mtime(site)).get(file)


@lru_cache(maxsize=1024)
def _index_package(site: str, top_level: str, mtime_ns: int) -> dict[str, str]:
    """Parsing only the records that mention `top_level` is several times faster than all."""
    return {
        file: info
        for info, record in _read_records(site, mtime_ns).items()
        if f"\n{top_level}" in record or f'\n"{top_level}' in record
        for file in _parse_record(record)
    }


@lru_cache(maxsize=64)
def _read_records(site: str, mtime_ns: int) -> dict[str, str]:
    records = {}
    for name in os.listdir(site) if mtime_ns else ():
        if name.endswith(".dist-info") and os.path.isfile(path := f"{site}{name}/RECORD"):
            with open(path, errors="surrogateescape") as file:
                records[name] = f"\n{file.read()}"
    return records


def _parse_record(record: str) -> list[str]:
    return [row.rsplit(",", 2)[0].strip('"') for row in record.split("\n") if row]


def _list_installed_files(site: str) -> list[str]:
    records = _read_records(site, _get_mtime(site)).values()
    return [file for record in records for file in _parse_record(record)]


def _get_mtime(directory: str) -> int:
    return os.stat(directory).st_mtime_ns if os.path.isdir(directory) else 0


@lru_cache(maxsize=8)
def _targets(search_path: tuple[str, ...]) -> list[tuple[str, tuple[str, ...]]]:
    """What `pip install --target` has put in other folders of the search path."""
    sites = (os.path.join(os.path.abspath(folder), "") for folder in search_path)
    with muted:
        return [
            (site, tuple({f"{site}{file.partition('/')[0]}/" for file in files}))
            for site in sites
            if not _SITE.match(site) and (files := _list_installed_files(site))
        ]
