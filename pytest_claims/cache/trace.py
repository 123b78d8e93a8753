"""All that the observers saw of a process and its descendants."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Literal

from pytest_claims.cache.accesses import Access, Fact
from pytest_claims.cache.libraries import is_test_tool, library_of
from pytest_claims.cache.places import is_environment_program, is_git_ref, is_in_user_cache, site_of

Event = Literal[
    "read argv",
    "asked cwd",
    "scanned variables",
    "project scanned variables",
    "connected",
    "listened",
    "spawned",
    "pooled",
    "debugged",
    "unobserved",
]


class Trace:
    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self.accesses: list[Access] = []
        self.libraries: dict[str, str] = {}
        """The folder of each."""
        self.sources: dict[str, bytes] = {}
        """The user's modules, as they were imported."""
        self.lookups: dict[tuple[str, str], str] = {}
        """For a folder and a module's name, what was found."""
        self.names: set[tuple[str, str]] = set()
        """The files and names of the module attributes that were asked for."""
        self.variables: set[str] = set()
        self.project_variables: set[str] = set()
        """Those of `variables` that the project's own code read."""
        self.variables_set: set[str] = set()
        self.presets: dict[str, str] = {}
        """The variables that libraries set as they were imported."""
        self.git_refs: set[str] = set()
        self.environment_programs: set[str] = set()
        """The paths that were run or read in the virtual environment's `bin/`."""
        self.downloaded_paths: set[str] = set()
        """The files and directories that a library's download function wrote."""
        self.downloaded_digests: set[str] = set()
        """Of the bodies of HTTP responses."""
        self.packages: set[str] = set()
        self.events: set[Event] = set()
        imports = []
        for fact in facts:
            if fact[0] == "library import":
                imports.append(range(*fact[1:]))
            else:
                self._add(fact)
        # What a library keeps there for itself, such as a list of fonts, describes the machine.
        self.accesses = [
            access
            for access in self.accesses
            if not (
                imports
                and is_in_user_cache(access.path)
                and any(access.time in each for each in imports)
            )
        ]
        self.accesses.sort(key=itemgetter(0))

    def after(self, earlier: Trace) -> Trace:
        """Together with the trace of the process that this one was forked from."""
        both = Trace()
        for field, ours in vars(self).items():
            theirs = getattr(earlier, field)
            setattr(both, field, theirs + ours if isinstance(ours, list) else theirs | ours)
        return both

    def by_path(self) -> dict[str, list[Access]]:
        grouped = defaultdict(list)
        for access in self.accesses:
            grouped[access.path].append(access)
        return grouped

    def _add(self, fact: Fact) -> None:
        match fact:
            case Access(_, "read", path) if site_of(path):
                if library := library_of(path):
                    self.libraries.update([] if is_test_tool(library[0]) else [library])
                elif fact.status:  # put there by hand, so it counts as data
                    self.accesses.append(fact)
            case Access(_, "read", path) if is_git_ref(path):
                self.git_refs.add(path)
            case Access(_, action, path, status) if is_environment_program(path):
                self.environment_programs.update([path] if status else [])
                self.accesses += [fact] if action == "run" else []
            case Access():
                self.accesses.append(fact)
            case ("source", path, content):
                self.sources[path] = content
            case ("lookup", folder, name, found):
                self.lookups.setdefault((folder, name), found)
            case ("name", path, name):
                self.names.add((path, name))
            case ("variable", name, is_project):
                self.variables.add(name)
                self.project_variables.update([name] if is_project else [])
            case ("downloaded path", path):
                self.downloaded_paths.add(path)
            case ("downloaded digest", digest):
                self.downloaded_digests.add(digest)
            case ("preset", name, value):
                self.presets[name] = value
            case ("set", name):
                self.variables_set.add(name)
            case ("packages", names):
                self.packages.update(names)
            case (event,):
                self.events.add(event)
