"""A project's folder, and the names that its files have in any checkout."""

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_claims.cache import DEFAULT_FOLDER
from pytest_claims.cache.places import owner_of
from pytest_claims.files import nearest

# What is made from results, and so cannot be taken to go into them unseen.
_DOCUMENTS = (
    *(".md", ".qmd", ".rst", ".ipynb", ".tex", ".bib", ".bbl", ".aux", ".log", ".out"),
    *(".pdf", ".html", ".svg", ".lock.json"),
)


class Project:
    def __init__(self, root: Path, cache: Path | None = None, *, alias: Path | None = None) -> None:
        """`alias` is another folder whose files count as the project's own."""
        self.root = os.path.realpath(root)
        self.cache = os.path.realpath(cache or root / DEFAULT_FOLDER)
        self.anchors = {"cache": self.cache, "root": self.root}
        """The folders that may move, by names that stay."""
        git = nearest(".git", Path(self.root))
        self._repository = os.path.join(git.parent if git else self.root, "")
        self._inside = os.path.join(self.root, "")
        self._as_given = os.path.join(os.path.abspath(alias or root), "")
        self._home = os.path.join(os.path.expanduser("~"), "")

    def name(self, path: str) -> str:
        """Relative to the root within its repository, else to the home folder, else absolute."""
        folder = path + "/"
        for root in (self._inside, self._as_given):
            if folder.startswith(root):
                return path[len(root) :] or "."
        if folder.startswith(self._repository):
            return os.path.relpath(path, self.root)
        return "~/" + path[len(self._home) :] if path.startswith(self._home) else path

    def path(self, name: str) -> str:
        if name.startswith("~/"):
            return self._home + name[2:]
        if name.startswith((".", "/")):
            return os.path.normpath(os.path.join(self.root, name))
        return self._inside + name

    def files(self, top: str) -> Iterator[str]:
        """The user's files in a folder, at any depth, apart from hidden ones and environments."""
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [
                name
                for name in subfolders
                if _is_users(f"{folder}/{name}") and f"{folder}/{name}" != self.cache
            ]
            yield from (f"{folder}/{name}" for name in names if not name.startswith("."))

    def possible_inputs(self, *, code: bool) -> Iterator[str]:
        """What a process could have read where nobody observed it."""
        left_out = _DOCUMENTS if code else (*_DOCUMENTS, ".py")
        return (path for path in self.files(self.root) if not path.endswith(left_out))


def is_in_repository(name: str) -> bool:
    return not name.startswith(("/", "~/"))


def _is_users(folder: str) -> bool:
    name = os.path.basename(folder)
    if name.startswith(".") or name == "node_modules" or owner_of(folder) != "user":
        return False
    return not any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
