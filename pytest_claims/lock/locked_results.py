"""Which cache entries the locks in the working tree and on the local git branches may need."""

import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from pytest_claims.cache.dependencies import Code, Dependencies
from pytest_claims.cache.digests import bytes_digest
from pytest_claims.cache.source import parse
from pytest_claims.cache.store import Entry, Slot
from pytest_claims.cache.workspace import Workspace
from pytest_claims.lock import lockfile
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.lock.uses import Uses, split_key

_WORKING_TREE = ""


def find_locked_entries(entries: Iterable[Entry], workspace: Workspace) -> set[str]:
    """Return the paths of the `entries` that a lock may need. In doubt an entry is included.

    A lock does not name calls, so every call with a locked result's code counts. Raises
    `ClaimsError` for a lock that cannot be read.
    """
    repository, store = _Repository(workspace), workspace.store
    by_dependencies = defaultdict(list)
    for entry in entries:
        by_dependencies[entry.header.dependencies].append(entry)
    stored = {id: found for id in by_dependencies if (found := store.dependencies(id))}
    paths: set[str] = set()
    for sources, data_digests in repository.list_locked_states():
        candidates: defaultdict[Slot, dict[str, bool]] = defaultdict(dict)
        for id, dependencies in stored.items():
            if repository.has_locked_code(dependencies, sources):
                has_locked_data = all(
                    digest in data_digests.get(name, digest).split("|")
                    for name, digest in dependencies.files.items()
                )
                for entry in by_dependencies[id]:
                    candidates[entry.slot][entry.path] = has_locked_data
        # A lock's digests ignore line ends, so only a matching entry rules out the others.
        for matches in candidates.values():
            paths |= {path for path, is_match in matches.items() if is_match} or matches.keys()
    return paths


class _Repository:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._project = workspace, workspace.project
        self._read = cache(self._read_file)

    def list_locked_states(self) -> Iterator[tuple[dict[str, bytes | None], dict[str, str]]]:
        """Yield each locked result's source files, None where unknown, and its data's digests."""
        branches = self._run_git("for-each-ref", "--format=%(refname)", "refs/heads").split()
        seen: set[object] = set()
        for revision in (
            _WORKING_TREE,
            *(name.decode(errors="surrogateescape") for name in branches),
        ):
            if not (content := self._read(revision, LOCK_NAME)):
                continue
            # The code may have been edited since the lock was last committed.
            tip = revision or "HEAD"
            commit = self._run_git("rev-list", "-1", tip, "--", LOCK_NAME).decode().strip()
            shown = Path(f"{revision.removeprefix('refs/heads/')}:{LOCK_NAME}".lstrip(":"))
            for claim in lockfile.parse(content, shown).values():
                sources = self._find_sources(claim.uses, (revision, commit or tip))
                keys = ((split_key(key), digest) for key, digest in claim.uses.digests.items())
                data = {name: digest for (kind, name, _), digest in keys if kind == "file"}
                if (state := (*sources.items(), *data.items())) not in seen:
                    seen.add(state)
                    yield sources, data

    def has_locked_code(self, stored: Dependencies, sources: dict[str, bytes | None]) -> bool:
        shared = [code for code in stored.code if code.file in sources]
        return bool(shared) and all(self._matches(code, sources[code.file]) for code in shared)

    def _matches(self, code: Code, source: bytes | None) -> bool:
        if source is None or bytes_digest(source) == code.content:
            return True
        digest = parse(self._project.path(code.file), source).part(code.entries).digest
        return digest == code.digest or (code.file, code.digest, digest) in self._workspace.accepted

    def _find_sources(self, uses: Uses, revisions: Iterable[str]) -> dict[str, bytes | None]:
        sources: dict[str, bytes | None] = dict.fromkeys(uses.code)
        for key, digest in uses.digests.items():
            kind, name, names = split_key(key)
            if kind == "code":
                path, versions = self._project.path(name), (self._read(r, name) for r in revisions)
                sources[name] = next(
                    (each for each in versions if parse(path, each).part(names).digest == digest),
                    None,
                )
        return sources

    def _read_file(self, revision: str, name: str) -> bytes:
        if revision != _WORKING_TREE:
            return self._run_git("cat-file", "blob", f"{revision}:./{name}")
        return path.read_bytes() if (path := Path(self._project.path(name))).is_file() else b""

    def _run_git(self, *arguments: str) -> bytes:
        """Return what git prints, or nothing if there is no git, repository or such object."""
        try:
            return subprocess.check_output(
                ["git", *arguments], cwd=self._project.root, stderr=subprocess.DEVNULL
            )
        except OSError, subprocess.CalledProcessError:
            return b""
