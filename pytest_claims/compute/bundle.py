"""Packing the project's code, and laying it out over a worker's own data."""

import os
from pathlib import Path
from typing import NamedTuple

from pytest_claims.cache import modules
from pytest_claims.cache.project import Project
from pytest_claims.errors import ClaimsError

SIZE_LIMIT = 100 << 20


class Bundle(NamedTuple):
    base: str
    """A folder above all of the files, as the client names it."""
    root: str
    cache: str
    files: dict[str, bytes]
    """By their paths from `base`."""
    versions: dict[str, str]
    """Of the client's libraries."""


def pack(project: Project, versions: dict[str, str]) -> Bundle:
    """The project's Python files, and the user's other modules that are imported."""
    paths = {*modules.imported, *(p for p in project.files(project.root) if p.endswith(".py"))}
    paths = set(filter(os.path.isfile, paths))
    if sum(map(os.path.getsize, paths)) > SIZE_LIMIT:
        raise ClaimsError(
            f"the Python files under {project.root} come to over 100 MB, too much to send to a "
            "cluster: move those that are not the project's into a hidden folder or out of it"
        )
    base = os.path.commonpath([project.root, *paths])
    files = {os.path.relpath(path, base): Path(path).read_bytes() for path in sorted(paths)}
    return Bundle(base, project.root, project.cache, files, versions)


def unpack(bundle: Bundle, scratch: Path, data: Path) -> tuple[Project, str]:
    """The project on a worker whose working directory is `data`, and what stands for `base` there.

    A worker that runs in the client's own folder, over a shared disk, uses that and its cache.
    Any other writes the code under `scratch`, and links all else in `data` into it.
    """
    if str(data.resolve()) == bundle.root and all(
        (path := Path(bundle.base, name)).is_file() and path.read_bytes() == content
        for name, content in bundle.files.items()
    ):
        return Project(Path(bundle.root), Path(bundle.cache)), bundle.base
    base = scratch / "code"
    for name, content in bundle.files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_bytes(content)
    root = base / os.path.relpath(bundle.root, bundle.base)
    root.mkdir(parents=True, exist_ok=True)
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for path in (data / folder.relative_to(root)).glob("*"):
            is_code = path.suffix == ".py" or path.name in ("__pycache__", ".git")
            if not is_code and not (folder / path.name).exists():
                (folder / path.name).symlink_to(path)
    return Project(root, scratch / "cache", alias=data), str(base)
