"""A draft's text, and what a check finds in it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from pytest_claims.errors import ClaimsError

SIZE_LIMIT = 16 << 20


class Place(NamedTuple):
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Uncitable(Exception):
    """Why a citation fails, with the remedy."""


class Findings:
    """What a check met. Each message begins with its file and line."""

    def __init__(self) -> None:
        self.citations = 0
        self.problems: list[str] = []
        self.warnings: list[str] = []

    def warn(self, place: Place, warnings: Iterable[str]) -> None:
        self.warnings += [f"{place}: {warning}" for warning in warnings]

    @contextmanager
    def citing(self, place: Place) -> Iterator[None]:
        """Count a citation, and note as problems what the block raises as `Uncitable`."""
        self.citations += 1
        try:
            yield
        except Uncitable as error:
            self.problems += [f"{place}: {problem}" for problem in error.args]


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a message that offers the closest of `names`, if any is close."""
    return "".join(f"; did you mean '{each}'?" for each in get_close_matches(name, [*names], 1))


def key(name: str) -> str:
    """What counts in an id or a field: drafts escape characters, wrap lines and double `#`."""
    return re.sub(r"[\\\s#]", "", unicodedata.normalize("NFC", name))


def read(path: Path) -> str:
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise ClaimsError(f"{path} is over 16 MiB, the most that a draft may hold: split it")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ClaimsError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ClaimsError(f"{path}:{line} is not UTF-8 text: save the file as UTF-8") from None
    if "\0" in text:
        raise ClaimsError(f"{path} is not UTF-8 text (it holds NUL bytes): save it as UTF-8")
    return text


class Places:
    """The places of offsets into a text, which are asked for in rising order."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._offset, self._line = 0, 1

    def at(self, offset: int) -> Place:
        self._line += self._text.count("\n", self._offset, offset)
        self._offset = offset
        return Place(self._path, self._line)
