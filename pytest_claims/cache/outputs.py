"""Which files and folders `@seeded` calls have written, so as not to take them for inputs."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pytest_claims.cache.digests import ABSENT, FOLDER, Digests, listing
from pytest_claims.cache.project import Project

OutputKind = Literal["plain", "checkpoint", "external"]
"""A checkpoint belongs to one seed and arguments. An external file, such as a download, does not
depend on the call that wrote it."""


class Output(NamedTuple):
    digest: str
    """As the last call left it."""
    origin: str
    """As it was before calls began to update it; `digest` if the last one replaced it outright."""
    writer: str
    """The id of that call's dependencies."""
    call: str = ""
    """That call's slot."""
    kind: OutputKind = "plain"


class Outputs:
    def __init__(self, written: dict[str, Output], project: Project, digests: Digests) -> None:
        self.written = written
        """By name."""
        self._project, self._digests = project, digests

    def get(self, name: str) -> Output | None:
        """What is known of a path, if it is as a call left it."""
        output = self.written.get(name)
        return (
            output
            if output and output.digest == self._digests.of(self._project.path(name))
            else None
        )

    def origin(self, name: str, digest: str) -> str:
        """What a file with this digest was before calls updated it."""
        output = self.written.get(name)
        return output.origin if output and output.digest == digest else digest

    def is_output(self, name: str) -> bool:
        """Whether a path holds nothing but what calls wrote."""
        if (output := self.get(name)) is None:
            return False
        if output.digest != FOLDER:
            return output.origin in (ABSENT, output.digest)
        return not self.others_in(name, listing(self._project.path(name)))

    def others_in(self, folder: str, names: Iterable[str]) -> list[str]:
        """Those of a folder's names that are not outputs, nor were until they were removed."""
        found = []
        for each in names:
            name = each if folder == "." else f"{folder}/{each}"
            if name not in self.written or not (
                self.is_output(name) or not os.path.lexists(self._project.path(name))
            ):
                found.append(each)
        return found
