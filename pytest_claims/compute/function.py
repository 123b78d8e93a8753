"""A `@seeded` function, and who serves its calls."""

import inspect
import operator
import sys
from annotationlib import Format
from collections.abc import Callable, Sequence
from functools import update_wrapper
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pytest_claims.cache import values
from pytest_claims.errors import ClaimsError


class Options(NamedTuple):
    batch: int | None = None
    ignore: tuple[str, ...] = ()
    gpus: int = 0
    has_depends: bool = False
    resume: bool = False

    def batch_of(self, seed: int) -> range:
        """The seeds that are computed with `seed`: always the same ones, whatever is cached."""
        size = self.batch or 1
        return range(seed - seed % size, seed - seed % size + size)


class Server(Protocol):
    def serve(self, function: Seeded[..., Any], seed: int, arguments: dict[str, Any]) -> Any:
        """The result of a call. `arguments` are those after the seed, by name."""

    def cached(self, function: Seeded[..., Any], arguments: dict[str, Any]) -> dict[int, Any]:
        """By seed, the results that are stored and still hold."""


servers: list[Server] = []
"""The last of these serves this process."""
starters: list[Callable[[Seeded[..., Any]], None]] = []
"""The last of these adds a server, at the first call in a process that has none."""
output_dirs: list[Callable[[], Path]] = []
"""The last of these makes the running call's folder."""


class Seeded[**P, R]:
    __wrapped__: Callable[..., Any]
    __name__: str
    __qualname__: str

    def __init__(
        self, function: Callable[..., Any], options: Options, depends: Sequence[object]
    ) -> None:
        __tracebackhide__ = True
        if not inspect.isfunction(inspect.unwrap(function)):
            raise ClaimsError(f"@seeded takes a function, not {function!r}; options go by keyword")
        values.watch()
        update_wrapper(self, function, updated=())
        self.options, self.depends = options, tuple(depends)
        signature = inspect.signature(function, annotation_format=Format.STRING)
        seed, *others = (*signature.parameters.values(),) or (None,)
        if seed is None or seed.kind > seed.POSITIONAL_OR_KEYWORD or seed.name == "self":
            raise ClaimsError(
                f"@seeded {self.__name__}() must take the seed as its first parameter"
            )
        self.signature = signature.replace(parameters=others)
        """Of the parameters after the seed."""

    def __call__(self, seed: int, *args: P.args, **kwargs: P.kwargs) -> R:
        __tracebackhide__ = True
        if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
            raise ClaimsError(f"{self.__name__}() takes one seed, 0 or more, first; not {seed!r}")
        arguments = self._bind(*args, **kwargs)
        return self._server().serve(self, operator.index(seed), arguments)  # type: ignore[no-any-return]

    def cached(self, *args: P.args, **kwargs: P.kwargs) -> dict[int, R]:
        """By seed, the results for these arguments that are stored and still hold. Computes
        nothing.
        """
        __tracebackhide__ = True
        return self._server().cached(self, self._bind(*args, **kwargs))

    def __reduce__(self) -> Any:
        if (
            getattr(sys.modules.get(self.__module__), self.__qualname__, None) is self
            and self.__module__ != "__main__"
        ):
            return self.__qualname__
        return object.__new__, (Seeded,), (self.__wrapped__, self.options, self.depends)

    def __setstate__(self, state: tuple[Callable[..., Any], Options, Sequence[object]]) -> None:
        Seeded.__init__(self, *state)

    def run(self, seeds: range, arguments: dict[str, Any]) -> list[R]:
        """Call the function itself, here and now."""
        __tracebackhide__ = True
        bound = inspect.BoundArguments(self.signature, arguments)
        if self.options.batch is None:
            return [self.__wrapped__(seeds[0], *bound.args, **bound.kwargs)]
        results = self.__wrapped__(list(seeds), *bound.args, **bound.kwargs)
        if not isinstance(results, list | tuple) or len(results) != len(seeds):
            got = f"{len(results)} results" if isinstance(results, list | tuple) else "no list"
            raise ClaimsError(
                f"{self.__name__}() was given {len(seeds)} seeds and returned {got}: "
                "with batch=, return a list with one result per seed"
            )
        return list(results)

    def declared(self) -> list[object]:
        """What `depends=` stands for at present."""
        return [item() if callable(item) else item for item in self.depends]

    def _bind(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        __tracebackhide__ = True
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def _server(self) -> Server:
        if not servers:
            starters[-1](self)
        return servers[-1]
