"""The part of some dependencies that a record keeps: what any checkout can verify.

Files outside the repository and the values of variables stay out: they are private to a machine.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pytest_claims.cache.dependencies import Code, Dependencies
from pytest_claims.cache.digests import ABSENT, FOLDER, UNKNOWN, combined, is_tool_file
from pytest_claims.cache.modules import look_up
from pytest_claims.cache.places import is_git_ref, owner_of
from pytest_claims.cache.project import is_in_repository
from pytest_claims.cache.source import normalize_entries, read_source
from pytest_claims.cache.workspace import Workspace
from pytest_claims.lock.staleness import Checkout, ending
from pytest_claims.lock.uses import Uses, join_key, split_key

_MOST_FILES = 20
"""In one folder; more are recorded as a tree."""


def libraries_of(used: Sequence[Dependencies]) -> dict[str, str]:
    return {
        n: v for each in used for n, v in sorted(each.libraries.items()) if n not in each.indirect
    }


def uses_of(
    used: Sequence[Dependencies], workspace: Workspace, accepted: Iterable[str], options_file: str
) -> Uses:
    """What has changed since it was used gets a digest that nothing matches, unless `accepted`."""
    now, excused = Checkout(Path(workspace.project.root), workspace), set(accepted)
    digests = dict(_code(used, workspace, now, excused))
    coded = {code.file for each in used for code in each.code}
    digests |= _files(used, workspace, now, excused, coded)
    trees = [split_key(key)[1] for key in digests if key.startswith("tree:")]
    for each in used:
        digests |= _others(each, workspace, now)
    for tree in trees:
        prefixes = tuple(join_key(kind, f"{tree}/") for kind in ("folder", "exists"))
        if len(below := [key for key in digests if key.startswith(prefixes)]) > _MOST_FILES:
            is_current = all(now.digest(key) == digests[key] for key in below)
            digests = {key: digests[key] for key in digests.keys() - below}
            key = join_key("names", tree)
            digests[key] = now.digest(key) if is_current else UNKNOWN
    directories = {os.path.dirname(file) or "." for file in coded} | {"."}
    digests |= _describe_imports(used, directories, workspace, now)
    if options_file:
        digests[key] = now.digest(key := join_key("options", options_file))
    names = {name for each in used for name in each.variables.keys() & each.project_variable_names}
    variables = dict.fromkeys(sorted(names), "set")
    return Uses(dict(sorted(digests.items())), libraries_of(used), variables=variables)


def _code(
    used: Sequence[Dependencies], workspace: Workspace, now: Checkout, excused: set[str]
) -> Iterator[tuple[str, str]]:
    by_file: dict[str, list[Code]] = defaultdict(list)
    for code in (code for each in used for code in each.code):
        if is_in_repository(code.file) and not workspace.outputs.is_output(code.file):
            by_file[code.file].append(code)
    for file, codes in by_file.items():
        source = read_source(workspace.project.path(file))
        names = {name for code in codes for name in code.entries}
        key = join_key("code", file, normalize_entries(names))
        holds = file in excused or all(
            source.part(code.entries).digest == code.digest for code in codes
        )
        yield key, now.digest(key) if holds else UNKNOWN


def _files(
    used: Sequence[Dependencies],
    workspace: Workspace,
    now: Checkout,
    excused: set[str],
    coded: set[str],
) -> dict[str, str]:
    project, outputs = workspace.project, workspace.outputs
    read = {
        item for each in used for item in (*each.files.items(), *(each.unobserved or {}).items())
    }
    sized = {
        name for each in used for name, outline in each.probes.items() if outline.endswith("bytes")
    }
    names = {name for name, _ in read} | {name for name in sized if not name.endswith(".py")}
    paths = {name: project.path(name) for name in names - coded if is_in_repository(name)}
    paths = {name: path for name, path in paths.items() if not is_git_ref(path)}
    current = workspace.digests.of_all(paths.values())
    changed = {
        name for name, digest in read if name in paths and current[paths[name]] != digest
    } - excused
    # Another checkout need not have what calls made, nor what may not have been read at all.
    made = {name for name in paths if outputs.is_output(name)}
    optional = {name for each in used for name in each.unobserved or ()} - {
        n for each in used for n in each.files
    }
    trees = dict(_trees("", [name for name in paths if name not in made]))
    found = {}
    for folder, files in trees.items():
        key = join_key("tree", folder or ".", set(map(ending, files)))
        found[key] = now.digest(key) if changed.isdisjoint(files) else UNKNOWN
    for name in paths.keys() - made - {file for files in trees.values() for file in files}:
        key = join_key("file", name)
        found[key] = (
            UNKNOWN if name in changed else now.digest(key) + f"|{ABSENT}" * (name in optional)
        )
    return found | _describe_outputs(used, made, workspace, now)


def _trees(folder: str, files: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The deepest folders that hold all of a crowd of files."""
    inside = defaultdict(list)
    for file in files:
        first, slash, _ = file[len(folder) + bool(folder) :].partition("/")
        if not any(map(is_tool_file, file.split("/"))):
            inside[first * bool(slash)].append(file)
    if len(inside.get("", ())) > _MOST_FILES or (
        folder and len(inside) > 1 and len(files) > _MOST_FILES
    ):
        yield folder, [file for each in inside.values() for file in each]
        return
    for name, its in inside.items():
        if name and len(its) > _MOST_FILES:
            yield from _trees(f"{folder}/{name}".lstrip("/"), its)


def _describe_outputs(
    used: Sequence[Dependencies], read: set[str], workspace: Workspace, now: Checkout
) -> dict[str, str]:
    """Return the digests of the outputs that calls `read`, updated, or looked for and wrote."""
    written = workspace.outputs.written
    updated = {name: origin for each in used for name, origin in each.updated.items()}
    reusable = read.union(*(each.reusable for each in used), updated)
    listed = {name for each in used for name in each.folders}
    by_directory = defaultdict(list)
    for name in filter(is_in_repository, reusable.union(*(each.outputs for each in used))):
        top = name
        while os.path.dirname(top) in written:
            top = os.path.dirname(top)
        # The other files in a directory that calls made are logs, whose names vary between runs.
        if top == name or name in reusable or os.path.dirname(name) in listed:
            by_directory[top].append(name)
    digests = {}
    for top, names in by_directory.items():
        if len(names) > _MOST_FILES or any(os.path.dirname(n) in listed for n in names if n != top):
            key = join_key("outputs", top)
            digests[key] = f"{now.digest(key)}|"
        for name in names if len(names) <= _MOST_FILES else ():
            key = join_key("output", name)
            digests[key] = "|".join(dict.fromkeys([updated.get(name, ABSENT), now.digest(key)]))
    return digests


def _others(used: Dependencies, workspace: Workspace, now: Checkout) -> dict[str, str]:
    outputs, found = workspace.outputs, dict[str, str]()
    for name in filter(is_in_repository, used.links):
        found[join_key("link", name)] = combined([used.links[name]])
    for name in filter(is_in_repository, used.probes):
        if used.probes[name] in (ABSENT, FOLDER) and name not in outputs.written:
            found[join_key("exists", name)] = used.probes[name]
    listed = {
        n: names
        for n, names in used.folders.items()
        if is_in_repository(n) and n not in outputs.written
    }
    for name, names in listed.items():
        found[join_key("folder", name)] = combined(outputs.others_in(name, names))
    return found


def _describe_imports(
    used: Sequence[Dependencies], directories: set[str], workspace: Workspace, now: Checkout
) -> dict[str, str]:
    """Return what the module names that the project imports lead to in each of `directories`."""
    names = {name for each in used for name, location in each.modules.items() if location}
    names -= {"pytest", "pytest_claims"}
    searched = {directory for each in used for directory in each.imports}
    digests = {}
    for directory in filter(is_in_repository, directories & searched):
        if os.path.exists(f"{(path := workspace.project.path(directory))}/__init__.py"):
            continue  # a package, in which only submodules are looked up
        files = look_up(path, names)
        if absent := [name for name in names if not files[name]]:
            digests[join_key("absent", directory, absent)] = ""
        modules = (name for name in names if files[name].endswith(".py"))
        if present := [name for name in modules if owner_of(f"{path}/{files[name]}") == "user"]:
            key = join_key("modules", directory, present)
            digests[key] = now.digest(key)
    return digests
