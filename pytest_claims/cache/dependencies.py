"""All that a result rests on, and what its caller gave it."""

from collections.abc import Collection
from typing import Protocol

from msgspec import Struct

from pytest_claims.cache.variables import Changes


class Code(Struct):
    file: str
    entries: tuple[str, ...]
    """The names that were taken from it."""
    digest: str
    """Of the statements that count."""
    content: str
    """A digest of its bytes, which spares parsing it while they stay the same."""
    definitions: dict[str, str]
    """A short digest for each name, to tell which has changed."""


class Dependencies(Struct, omit_defaults=True):
    """Files go by their names in the project; see `Project.name`."""

    root: str = ""
    """Where the project lay."""

    code: list[Code] = []
    files: dict[str, str] = {}
    """What was read, by a digest of its content."""
    probes: dict[str, str] = {}
    """What was only looked for, by its outline."""
    links: dict[str, str] = {}
    folders: dict[str, list[str]] = {}
    """What was listed. Outputs that come and go are no change, unless it is in `output_folders`."""
    output_folders: list[str] = []
    """The folders that were listed in order to read other calls' outputs."""
    updated: dict[str, str] = {}
    """What was read and then written, as it was before calls first did so."""
    outputs: dict[str, str] = {}
    """What was written, and also looked for or read back, as it was before."""
    writers: dict[str, str] = {}
    """For other calls' outputs, their dependencies. While those hold, the output may be removed."""
    inputs: list[str] = []
    """The outputs among `files` that count by their content alone, whoever wrote them."""
    reusable: list[str] = []
    """The `outputs` that were looked for, written, and then read, as a download on first use is."""
    outdated: dict[str, str] = {}
    """The outdated outputs that were read, each with the reason. The result is not served."""
    code_without_options: dict[str, str] = {}
    """If there are any, the digest of each of `code` without `depends=` and `ignore=`."""
    modification_times: dict[str, int] = {}
    """Of the files that were probed, if the code uses such times."""
    unobserved: dict[str, str] | None = None
    """Where not every read could be seen, the project's other files."""
    unobserved_code: bool = False
    """Whether those include Python files."""

    imports: dict[str, dict[str, str]] = {}
    """By folder, what each module name that was looked up in it led to."""
    libraries: dict[str, str] = {}
    sites: list[str] = []
    """The folders of libraries that were not on the caller's search path."""
    indirect: list[str] = []
    """The libraries that others require, and that another build of those may do without."""
    programs: dict[str, str] = {}
    """What was found through `PATH`."""
    environment_programs: dict[str, str] = {}
    """By name, a digest of each program that was used from the virtual environment's `bin/`."""

    modules: dict[str, str] = {}
    """For each top-level module name, the user's folder on the caller's search path that has it."""
    variable_names: list[str] = []
    project_variable_names: list[str] = []
    """Those that the project's own code read or its files expand."""
    variables: dict[str, str] = {}
    presets: dict[str, str] = {}
    """Digests of what libraries set on import. It is all one whether the caller has done so too."""
    value_names: dict[str, list[str] | None] = {}
    """By file, the names that could be used, or None for all."""
    values: dict[str, str] = {}
    """For those that the caller had changed, as `file::name`, a fingerprint."""
    packages: list[str] = []
    patches: dict[str, str] = {}
    """What the caller had patched in `packages`."""
    declared: dict[str, str] = {}
    """For inner calls, as `module::file::name`, what their `depends=` stood for."""
    conftests: list[str] = []
    """Those that do something on import."""
    cwd: str | None = None
    argv: list[str] | None = None

    ignored: list[str] = []
    """As given to `ignore=`."""
    network: list[str] = []
    """The functions that used the network without `depends=`."""


class Caller(Protocol):
    """The state of a process that makes a call."""

    @property
    def variables(self) -> list[Changes]: ...
    @property
    def search_path(self) -> tuple[str, ...]: ...
    @property
    def conftests(self) -> tuple[str, ...] | None: ...
    @property
    def cwd(self) -> str: ...
    @property
    def argv(self) -> list[str]: ...

    def changed_values(self, file: str, names: Collection[str] | None) -> dict[str, str]:
        """A fingerprint for each of a file's names that is not as importing left it."""

    def patched(self) -> dict[str, str]:
        """A fingerprint for each patch of a library, by its dotted name."""

    def declared(self, function: str) -> str:
        """A fingerprint of what a function's `depends=` stands for."""
