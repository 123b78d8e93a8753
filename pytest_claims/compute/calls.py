"""A call of a `@seeded` function, apart from its seed: what identifies it, and how it is sent."""

import ast
import inspect
import itertools
import re
import reprlib
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from pytest_claims.cache import pickling
from pytest_claims.cache.digests import combined
from pytest_claims.cache.fingerprint import Fingerprints, Unstorable
from pytest_claims.cache.pickling import Home, home_of
from pytest_claims.cache.project import Project
from pytest_claims.cache.store import Slot
from pytest_claims.compute import modes
from pytest_claims.compute.function import Options, Seeded
from pytest_claims.compute.given import Given
from pytest_claims.errors import ClaimsError


@dataclass(frozen=True)
class Request:
    """All that another process needs to make a call."""

    name: str
    key: str
    arguments: str
    """As they are shown."""
    pickled: bytes
    """The function, and its arguments after the seed."""
    home: Home | None
    imports: str
    """The import statements that its body begins with."""
    options: Options
    declared_paths: list[str]
    declared: dict[str, str]
    """What `depends=` stands for, if that can change while the code stays."""
    texts: set[str]
    """The strings among its arguments."""
    threads: int
    modes: modes.Modes
    given: Given

    def slot(self, seed: int) -> Slot:
        return Slot(folder_name(self.name), self.key, seed)

    def batch(self, seed: int) -> Slot:
        """The slot that stands for all the seeds that are computed together with this one."""
        return self.slot(self.options.batch_of(seed).start)

    def without_variables(self) -> Request:
        """They may be secrets."""
        setup = replace(self.given.setup, environment={}, variables={})
        return replace(self, given=replace(self.given, setup=setup, variables=[{}]))

    def shown(self, seed: int) -> str:
        return f"{self.name}(seed={seed}{self.arguments})"


class Call:
    def __init__(
        self, function: Seeded[..., Any], arguments: dict[str, Any], project: Project, threads: int
    ) -> None:
        __tracebackhide__ = True
        self.function, self._arguments, self._threads = function, arguments, threads
        self._project, self.modes = project, modes.current()
        self._prints = Fingerprints(project)
        self._declared = function.declared()
        # A path's content is observed, so adding one to `depends=` still finds the kept result.
        pairs = zip(function.depends, self._declared, strict=True)
        keyed = [value for item, value in pairs if not isinstance(item, Path)]
        parts = [
            self._fingerprint("its closure", function),
            self._fingerprint("depends=", keyed),
            f"{threads} {self.modes}",
        ]
        for name, value in arguments.items():
            if function.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                value = dict(sorted(value.items()))
            parts.append(self._fingerprint(f"the argument {name!r}", value))
        self.key = combined(parts)

    @property
    def is_plain(self) -> bool:
        """Whether the arguments look like settings, rather than like data drawn for one seed."""
        return all(map(_is_setting, self._arguments.values()))

    def slot(self, seed: int) -> Slot:
        return Slot(folder_name(self.function.__name__), self.key, seed)

    def request(self, given: Given) -> Request:
        __tracebackhide__ = True
        function, project = self.function, self._project
        try:
            pickled = pickling.dumps((function, self._arguments), project.anchors)
        except Exception as error:
            raise ClaimsError(
                f"{function.__name__}() and its arguments cannot be pickled: {error!r}. Pass plain "
                "data, and make other objects inside the function"
            ) from None
        home, declared = home_of(function), {}
        if any(map(callable, function.depends)):
            name = (
                f"{home.module}::{project.name(home.file or '')}::{home.name}" if home else "::::"
            )
            declared[name] = self._fingerprint("depends=", self._declared)
        shown = (
            f", {n}={reprlib.repr(v) if _is_setting(v) else '…'}"
            for n, v in self._arguments.items()
        )
        return Request(
            name=function.__name__,
            key=self.key,
            arguments="".join(shown),
            pickled=pickled,
            home=home,
            imports=_leading_imports(function.__wrapped__) if home else "",
            options=function.options,
            declared_paths=[
                str(each.absolute()) for each in self._declared if isinstance(each, Path)
            ],
            declared=declared,
            texts=self._prints.texts,
            threads=self._threads,
            modes=self.modes,
            given=given,
        )

    def _fingerprint(self, what: str, value: object) -> str:
        __tracebackhide__ = True
        try:
            return self._prints.of(value)
        except Unstorable as error:
            cause = f"because of {reprlib.repr(error.args[0])} ({type(error.args[0]).__name__})"
        except RecursionError:
            cause = "because it is nested too deeply"
        raise ClaimsError(
            f"{self.function.__name__}(): {what} cannot be stored, {cause}. Pass plain data, and "
            "make that object inside the function"
        ) from None


@lru_cache(maxsize=1024)
def folder_name(function: str) -> str:
    return re.sub(r"\W", "", function)


@lru_cache(maxsize=1024)
def _leading_imports(function: Callable[..., Any]) -> str:
    """They run before all else in a call, so a process that is forked for many can run them
    once.
    """
    with suppress(OSError, SyntaxError, TypeError, ValueError):
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        if isinstance(definition, ast.FunctionDef) and not hasattr(function, "__wrapped__"):
            body = definition.body[ast.get_docstring(definition) is not None :]
            imports = itertools.takewhile(
                lambda s: isinstance(s, ast.Import | ast.ImportFrom), body
            )
            return "\n".join(map(ast.unparse, imports))
    return ""


def _is_setting(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict | frozendict):
        value = tuple(value.values())
    elif is_dataclass(value) and not isinstance(value, type):
        value = tuple(getattr(value, each.name, None) for each in fields(value))
    if isinstance(value, tuple | frozenset):
        return depth < 10 and all(_is_setting(each, depth + 1) for each in value)
    return isinstance(value, int | float | str | Enum | PurePath | type | None)
