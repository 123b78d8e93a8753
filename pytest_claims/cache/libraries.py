"""Installed libraries: which one a file belongs to, and what stands for its code."""

import base64
import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from pytest_claims.cache.digests import ABSENT, Digests, Status, combined, status_of
from pytest_claims.cache.places import find_distribution, site_of

PYTHON = "python"
_PYTHON_VERSION = "{}.{}".format(*sys.version_info)
# These local versions name the hardware that a release was built for. Any other marks a fork.
_BUILD_TAG = re.compile(r"\+(?:(?:cpu|xpu|cu|cuda|rocm|pt|torch|cxx11|abi|cudnn)[\d.]*)+$")
_TEST_TOOLS = re.compile(r"pytest.*|pluggy|iniconfig|pygments|coverage|tblib")


def library_of(path: str) -> tuple[str, str] | None:
    """The name of the library that installed a file, and the folder that it is in."""
    if (site := site_of(path + "/")) and (info := find_distribution(site, path[len(site) :])):
        return _name(info), site
    return None


def is_test_tool(name: str) -> bool:
    return bool(_TEST_TOOLS.fullmatch(name))


class Libraries:
    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._release = cache(self._read_release)

    def version(self, name: str, sites: tuple[str, ...]) -> str:
        """Without a build tag such as `+cpu`, and with a digest of what is not as released."""
        if name == PYTHON:
            return _PYTHON_VERSION
        info = _installed(name, sites)
        return self._release(info, status_of(f"{info}/RECORD")) if info else ABSENT

    def _read_release(self, info: Path, record: Status | None) -> str:
        found = re.search(r"^Version: *(\S+)", _text(info / "METADATA"), re.MULTILINE)
        version = _BUILD_TAG.sub("", found[1]) if found else "unknown"
        rows = list(_rows(info))
        # What was installed from a folder or a repository has no release to compare with.
        changes = [*map(" ".join, rows)] if (info / "direct_url.json").exists() else []
        changes += self._patches(info.parent, rows, record)
        return f"{version} ({combined(sorted(changes))})" if changes else version

    def _patches(
        self, site: Path, rows: list[tuple[str, str]], record: Status | None
    ) -> Iterator[str]:
        """An installer writes its record last, so only a younger file needs to be read."""
        younger = {}
        for file, released in rows:
            with suppress(OSError):
                found = os.stat(path := f"{site}/{file}")
                if record and max(found.st_mtime_ns, found.st_ctime_ns) > record.changed:
                    younger[path] = file, released
        for path, digest in self._digests.of_all(younger).items():
            file, released = younger[path]
            if not _hexadecimal(released).startswith(digest):
                yield f"{file} {digest}"


def released_versions(sites: Iterable[str]) -> dict[str, str]:
    """Of Python and of all that is installed, from the names of their folders alone."""
    infos = {
        n: info for site in reversed([*sites]) for n, info in _infos(site, status_of(site)).items()
    }
    versions = {
        name: _BUILD_TAG.sub("", info.stem.rpartition("-")[2]) for name, info in infos.items()
    }
    return versions | {PYTHON: _PYTHON_VERSION}


@cache
def requirements(name: str, sites: tuple[str, ...]) -> set[str]:
    """The libraries that one requires, on this platform or on any other."""
    info = _installed(name, sites)
    lines = re.findall(
        r"^Requires-Dist: *([\w.-]+)(.*)", _text(info / "METADATA") if info else "", re.MULTILINE
    )
    return {canonical_name(required) for required, rest in lines if "extra ==" not in rest}


def _installed(name: str, sites: tuple[str, ...]) -> Path | None:
    return next(filter(None, (_infos(site, status_of(site)).get(name) for site in sites)), None)


@lru_cache(maxsize=64)
def _infos(site: str, status: Status | None) -> dict[str, Path]:
    return {_name(info.name): info for info in Path(site).glob("*.dist-info")}


def _rows(info: Path) -> Iterator[tuple[str, str]]:
    for row in csv.reader(_text(info / "RECORD").splitlines()):
        if len(row) == 3 and not row[0].startswith(("..", info.name)) and row[0][-4:] != ".pyc":
            yield row[0], row[1]


def _hexadecimal(recorded: str) -> str:
    with suppress(ValueError):
        return base64.urlsafe_b64decode(recorded.removeprefix("sha256=") + "=").hex()
    return ""


def _text(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape") if path.is_file() else ""


def _name(info: str) -> str:
    return canonical_name(info.removesuffix(".dist-info").rpartition("-")[0])


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
