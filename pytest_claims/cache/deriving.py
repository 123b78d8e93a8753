"""From the trace of a call to its dependencies."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from pytest_claims.cache import variables
from pytest_claims.cache.checking import (
    CALLERS_FIELDS,
    Checker,
    hash_environment_program,
    of_caller,
    program,
)
from pytest_claims.cache.data import Data
from pytest_claims.cache.dependencies import Caller, Code, Dependencies
from pytest_claims.cache.digests import ABSENT, UNKNOWN, Status, bytes_digest, combined, status_of
from pytest_claims.cache.external_files import is_external
from pytest_claims.cache.ignore import PATH_FIELDS, make_ignore_filter
from pytest_claims.cache.libraries import PYTHON, requirements
from pytest_claims.cache.options_digest import hash_without_options
from pytest_claims.cache.outputs import Output, OutputKind
from pytest_claims.cache.reach import reach
from pytest_claims.cache.source import EVERYTHING, EXACT_TEXT, SCRIPT, Part, parse, read_source
from pytest_claims.cache.trace import Trace
from pytest_claims.cache.workspace import Workspace

# A clean process has loaded these before it is observed.
_PRELOADED = {"cloudpickle", "msgspec", "packaging"}
_MOST_TEXTS, _LONGEST_TEXT = 200, 1 << 16
_CHECKPOINT_NAME = re.compile(r"(?i)ckpt|checkpoint|(?:^|/)(?:last|latest)[^/]*$")
# The kernel does not show which fields of a file's status are used, nor a program's arguments.
_TIME_ACCESSORS = {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"}
_TIME_COMMAND = re.compile(r"\bls\s+-\w*t|\bfind\s.*-(?:newer|mtime|mmin|printf)|\s-[no]t\s")
_GIT_READERS = {"show", "cat-file", "archive", "worktree", "grep", "ls-tree"}
_GIT_COMMAND = re.compile(rf"\bgit\s.*\b(?:{'|'.join(_GIT_READERS)})\s")


@dataclass
class Circumstances:
    """What is known of a call apart from its trace."""

    caller: Caller
    ignore: Sequence[str]
    argument_texts: Collection[str]
    result_texts: Collection[str]
    inner: Sequence[Dependencies]
    declared: dict[str, str]
    network: list[str]
    files_before: dict[str, Status | None] | None
    """The status of the project's files, if it was known in advance that reads would go unseen."""
    slot: str = ""
    declared_paths: Sequence[str] = ()
    """The absolute paths in `depends=`."""


def derive(trace: Trace, call: Circumstances, workspace: Workspace) -> str:
    """Store a call's dependencies, note its outputs, and return the dependencies' id."""
    project, caller = workspace.project, call.caller
    found = Dependencies(root=project.root, declared=call.declared, network=call.network)
    is_ignored = make_ignore_filter(call.ignore, project)
    data = Data(trace.by_path(), workspace, is_ignored)
    data.sort_into(found, os.get_exec_path())
    digests = data.digests_of_read()

    scripts = {
        path: source if source is not None else Path(path).read_bytes()
        for path, digest in digests.items()
        if path.endswith(".py")
        if (source := data.get_script_source(path)) is not None or digest != UNKNOWN
    }
    sources = {p: c for p, c in trace.sources.items() if not (data.is_output(p) or is_ignored(p))}
    parts = _code(scripts | sources, set(scripts), trace, found, workspace)
    found.files = {project.name(p): digest for p, digest in digests.items() if p not in scripts}
    for name in map(project.name, sources):
        found.probes.pop(name, None)
    for (folder, module), result in trace.lookups.items():
        if not (
            data.is_output(folder) or is_ignored(folder) or data.is_output(f"{folder}/{result}")
        ):
            found.imports.setdefault(project.name(folder), {})[module] = result
    for access in trace.accesses:
        folder, name = os.path.split(access.path)
        if access.action == "run" and folder in os.get_exec_path() and shutil.which(name):
            found.programs[name] = program(name, project)

    imported = {each.path[0] for part in parts for each in part.imports if not each.level}
    _libraries(trace, imported, caller, found, workspace)
    found.environment_programs = {
        name: hash_environment_program(name)
        for name in map(os.path.basename, trace.environment_programs)
    }
    found.presets = {
        name: combined([value])
        for name, value in sorted(trace.presets.items())
        if not variables.is_circumstantial(name)
    }
    found.packages = sorted(trace.packages)
    found.modules = dict.fromkeys(trace.packages | {name for _, name in trace.lookups}, "")
    found.modules |= dict.fromkeys(imported, ABSENT)
    found.modules.pop("conftest", None)  # there are several, and each was loaded by its path
    if "debugged" in trace.events:
        found.files["what was typed in the debugger"] = UNKNOWN
    has_data = bool(found.files or found.folders or found.probes)
    found.cwd = "" if data.uses_cwd or (has_data and "asked cwd" in trace.events) else None
    found.argv = [] if "read argv" in trace.events else None
    if "unobserved" in trace.events:
        _unobserved(
            call.files_before, "spawned" in trace.events, data, is_ignored, found, workspace
        )
    # Where reads are unobserved, any file may have been read.
    text_paths = {*digests.keys() - scripts.keys(), *map(project.path, found.unobserved or ())}
    strings = {*call.argument_texts, *(text for part in parts for text in part.strings)}
    text = "\n".join([*strings, *small_texts(sorted(text_paths))])
    _add_variable_names(parts, strings, text, trace, found)
    _add_file_metadata(parts, strings, text, trace, data, found, workspace)

    is_declared = make_ignore_filter(call.declared_paths, project)
    earlier_outputs = _find_earlier_outputs(data, trace.sources, is_declared, found, workspace)
    resumed = {output.writer for output in earlier_outputs.values() if output.call == call.slot}
    checker = Checker(workspace)
    attempts = (
        workspace.store.dependencies(id)
        for id in sorted(resumed)
        if not checker.find_writer_changes(id, caller)
    )
    for inner in (*call.inner, *filter(None, attempts)):
        _inherit(inner, found, lambda n: data.is_output(p := project.path(n)) or is_ignored(p))
    for path, digest in workspace.digests.of_all(
        data.named_by(call.result_texts, caller.cwd)
    ).items():
        found.files[project.name(path)] = digest
        found.writers.pop(project.name(path), None)
        found.inputs += [project.name(path)] if path in data.written else []

    found.variable_names = [
        n for n in found.variable_names if not any(fnmatchcase(n, p) for p in call.ignore)
    ]
    found.ignored = sorted(call.ignore)
    for field, value in of_caller(found, caller, project, CALLERS_FIELDS - {"declared"}):
        setattr(found, field, value)
    id = _save(found, data, trace, call, workspace)
    # Only now are this call's own outputs known, so that they count as no change.
    reasons = {
        name: reason
        for name, output in earlier_outputs.items()
        if (reason := checker.explain_outdated(name, call.slot, caller, output))
    }
    if not (reasons or found.outdated):
        return id
    found.outdated |= reasons
    found.code_without_options = {
        f"{code.file} {code.digest}": hash_without_options(path, code.entries)
        for code in found.code
        if read_source(path := project.path(code.file)).part(code.entries).digest == code.digest
    }
    return _save(found, data, trace, call, workspace)


def _find_earlier_outputs(
    data: Data,
    modules: Iterable[str],
    is_declared: Callable[[str], bool],
    found: Dependencies,
    workspace: Workspace,
) -> dict[str, Output]:
    """Return, by name, the outputs of earlier calls that this one read and does not declare."""
    project, outputs, result = workspace.project, workspace.outputs, {}
    for path in (*data.preexisting, *(path for path in modules if not data.is_output(path))):
        name = project.name(path)
        if is_declared(path):
            found.inputs.append(name)
        elif (output := outputs.written.get(name)) and (
            found.updated[name] == output.origin if name in found.updated else outputs.get(name)
        ):
            result[name] = output
    return result


def _save(
    found: Dependencies, data: Data, trace: Trace, call: Circumstances, workspace: Workspace
) -> str:
    """Store the dependencies, record the call as its outputs' writer, and return their id."""
    project, digests = workspace.project, workspace.digests.of_all(data.written)
    found.inputs = sorted(set(found.inputs))
    id = workspace.store.save_dependencies(found)
    environment = {name: value for layer in call.caller.variables for name, value in layer.items()}

    def classify_output(path: str) -> OutputKind:
        actions = data.get_actions(path)
        if is_external(path, digests[path], actions, trace, environment):
            return "external"
        is_checkpoint = "rewrite" in actions or _CHECKPOINT_NAME.search(project.name(path))
        return "checkpoint" if is_checkpoint and data.was_searched_for(path) else "plain"

    workspace.note_outputs(
        {
            project.name(path): Output(
                digests[path], origin or digests[path], id, call.slot, classify_output(path)
            )
            for path, origin in data.written.items()
        }
    )
    return id


def _code(
    sources: dict[str, bytes],
    scripts: set[str],
    trace: Trace,
    found: Dependencies,
    workspace: Workspace,
) -> list[Part]:
    # A file that was read, and was not seen to run, may have been used as text.
    texts = {path for path in scripts if (path, SCRIPT) not in trace.names}
    entries = {path: {EXACT_TEXT} if path in texts else set() for path in sources}
    for path, name in trace.names:
        if path in sources:
            entries[path].add(name)
    parts = []
    for path, names in sorted(
        _reached(frozenset((p, sources[p], frozenset(n)) for p, n in entries.items())).items()
    ):
        parts.append(part := parse(path, sources[path]).part(names))
        file = workspace.project.name(path)
        content = bytes_digest(sources[path])
        found.code.append(Code(file, tuple(sorted(names)), part.digest, content, part.definitions))
        found.value_names[file] = None if EVERYTHING in part.names else sorted(part.names)
    return parts


@lru_cache(maxsize=32)
def _reached(files: frozenset[tuple[str, bytes, frozenset[str]]]) -> dict[str, frozenset[str]]:
    sources = {path: parse(path, content) for path, content, _ in files}
    return reach({path: names for path, _, names in files}, sources.__getitem__)


def _libraries(
    trace: Trace, imported: set[str], caller: Caller, found: Dependencies, workspace: Workspace
) -> None:
    elsewhere = set(trace.libraries.values()) - {os.path.join(f, "") for f in caller.search_path}
    found.sites = sorted(map(workspace.project.name, (site.rstrip("/") for site in elsewhere)))
    sites = (*sorted(elsewhere), *caller.search_path)
    names = {PYTHON, *trace.libraries, *imported & _PRELOADED}
    found.libraries = {name: workspace.libraries.version(name, sites) for name in names}
    required = {each for name in names for each in requirements(name, sites)}
    found.indirect = sorted(names & required - imported)


def _add_variable_names(
    parts: list[Part], strings: set[str], text: str, trace: Trace, found: Dependencies
) -> None:
    """`strings` are those of the code and arguments, and `text` holds them and the small files."""
    mentioned = variables.named_in(text)
    if trace.events & {"scanned variables", "project scanned variables"}:
        words = (word for part in parts for word in (*part.names, *part.strings))
        mentioned |= {word.upper() for word in words if word.isidentifier()}  # as settings classes
    project_names = trace.project_variables | variables.find_expansions(text)
    project_names |= set(filter(variables.is_credential, mentioned))
    if "project scanned variables" in trace.events:  # it may have looked them up in a copy
        project_names |= set(filter(str.isidentifier, strings))
    found.variable_names = sorted(trace.variables | mentioned | project_names)
    found.project_variable_names = sorted(project_names)


def _add_file_metadata(
    parts: list[Part],
    strings: set[str],
    text: str,
    trace: Trace,
    data: Data,
    found: Dependencies,
    workspace: Workspace,
) -> None:
    """Add modification times and git's refs, if the project's code or scripts may use them."""
    has_spawned = "spawned" in trace.events
    names = {n for part in parts for s in part.statements for chain in s.chains for n in chain}
    if names & _TIME_ACCESSORS or (has_spawned and _TIME_COMMAND.search(text)):
        found.modification_times = data.get_modification_times()
    if trace.git_refs and (
        ("git" in strings and strings & _GIT_READERS)
        or _GIT_COMMAND.search(text)
        or "data_stream" in names  # GitPython's reader
    ):
        digests = workspace.digests.of_all(trace.git_refs)
        found.files |= {workspace.project.name(path): digest for path, digest in digests.items()}


def small_texts(paths: list[str]) -> Iterator[str]:
    """Scripts and settings, which are small. A data set's many files stand last."""
    crowds = defaultdict(list)
    for path in paths:
        crowds[path.rpartition("/")[0]].append(path)
    for path in islice(chain(*sorted(crowds.values(), key=len)), _MOST_TEXTS):
        with suppress(OSError):
            if os.path.getsize(path) < _LONGEST_TEXT and b"\0" not in (
                content := Path(path).read_bytes()
            ):
                yield content.decode("latin-1")


def _unobserved(
    before: dict[str, Status | None] | None,
    code: bool,
    data: Data,
    is_ignored: Callable[[str], bool],
    found: Dependencies,
    workspace: Workspace,
) -> None:
    project, outputs = workspace.project, workspace.outputs
    paths = [
        p for p in project.possible_inputs(code=code) if not (is_ignored(p) or data.is_output(p))
    ]
    found.unobserved, found.unobserved_code = {}, code
    seen = {each.file for each in found.code}
    for path, digest in workspace.digests.of_all(paths).items():
        name = project.name(path)
        has_changed = before is not None and before.get(path) != status_of(path)
        if has_changed and before is not None and (path not in before or name in outputs.written):
            data.written[path] = ""
        elif name not in seen:
            found.unobserved[name] = UNKNOWN if has_changed else digest


def _inherit(inner: Dependencies, outer: Dependencies, is_own: Callable[[str], bool]) -> None:
    """An inner call's dependencies are the outer one's, but for files that the outer one made."""
    outer.code += [each for each in inner.code if each not in outer.code and not is_own(each.file)]
    for field in PATH_FIELDS:
        ours = getattr(outer, field)
        for name, state in getattr(inner, field).items():
            if (
                (field == "outdated" or not is_own(name))
                and ours.setdefault(name, state) != state
                and field == "files"
            ):
                ours[name] = UNKNOWN
    for field in ("libraries", "programs", "environment_programs", "declared", "presets"):
        getattr(outer, field).update(getattr(inner, field))
    for field in (
        *("output_folders", "inputs", "reusable", "sites", "indirect", "packages", "network"),
        *("variable_names", "project_variable_names"),
    ):
        setattr(outer, field, sorted({*getattr(outer, field), *getattr(inner, field)}))
    for folder, results in inner.imports.items():
        outer.imports[folder] = results | outer.imports.get(folder, {})
    for module, place in inner.modules.items():
        outer.modules[module] = outer.modules.get(module) or place
    for file, names in inner.value_names.items():
        ours = outer.value_names.get(file, [])
        outer.value_names[file] = (
            None if None in (names, ours) else sorted({*(names or ()), *(ours or ())})
        )
    if inner.unobserved is not None:
        outer.unobserved = inner.unobserved | (outer.unobserved or {})
        outer.unobserved_code |= inner.unobserved_code
    outer.cwd = inner.cwd if outer.cwd is None else outer.cwd
    outer.argv = inner.argv if outer.argv is None else outer.argv
