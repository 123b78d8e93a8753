"""The patterns of `ignore=`."""

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase, translate

from msgspec.structs import replace

from pytest_claims.cache.dependencies import Dependencies
from pytest_claims.cache.project import Project

PATH_FIELDS = (
    *("files", "probes", "links", "folders", "updated", "outputs", "writers"),
    *("outdated", "modification_times"),
)
"""The fields of `Dependencies` whose keys are file names."""


def make_ignore_filter(patterns: Sequence[str], project: Project) -> Callable[[str], bool]:
    """Return a predicate for the paths in the cache, or at or below one of the `patterns`."""
    names = (project.name(os.path.join(project.root, os.path.expanduser(p))) for p in patterns)
    paths = [os.path.normpath(project.path(name)) for name in names]
    literals = (f"{re.escape(path)}(/|$)" for path in (project.cache, *paths))
    globs = (translate(glob) for path in paths for glob in (path, f"{path}/*"))
    match = re.compile("|".join([*literals, *globs])).match
    return lambda path: bool(match(path))


def remove_ignored(
    dependencies: Dependencies, patterns: Sequence[str], project: Project
) -> Dependencies:
    """Return `dependencies` without the paths and variables that match one of the `patterns`."""
    is_ignored = make_ignore_filter(patterns, project)

    def filter_paths[T](by_name: dict[str, T]) -> dict[str, T]:
        return {name: item for name, item in by_name.items() if not is_ignored(project.path(name))}

    return replace(
        dependencies,
        **{field: filter_paths(getattr(dependencies, field)) for field in PATH_FIELDS},
        unobserved=dependencies.unobserved and filter_paths(dependencies.unobserved),
        variables={
            name: digest
            for name, digest in dependencies.variables.items()
            if not any(fnmatchcase(name, pattern) for pattern in patterns)
        },
        ignored=sorted(patterns),
    )
