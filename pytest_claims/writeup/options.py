"""The options of a table or a figure, which read alike in Markdown, LaTeX and a shell."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from pytest_claims.writeup.drafts import Uncitable, suggestion
from pytest_claims.writeup.values import DIGITS


class Markup(str):
    """Text that the author wrote in the draft's own language, and that is not to be escaped."""


def braced(depth: int = 6) -> str:
    """A pattern for a group in braces, which may nest."""
    inner = f"|{braced(depth - 1)}" if depth else ""
    return rf"\{{(?:\\.|[^\\{{}}]{inner})*+\}}"


def split(text: str, separator: str) -> list[str]:
    """The parts between separators, which do not count in quotes, braces or brackets."""
    return [part for found in _item(separator).findall(text) if (part := found.strip())]


def unquoted(text: str) -> str:
    text = text.strip()
    if re.fullmatch(r'"(?:\\.|[^"\\])*"', text):
        return text[1:-1].replace(r"\"", '"')
    return text[1:-1].strip() if re.fullmatch(braced(), text) else text


def digits(text: str) -> int:
    if text not in map(str, DIGITS):
        raise Uncitable(f"digits={text}: give a whole number from 0 to {DIGITS[-1]}")
    return int(text)


class Options:
    """Items such as `rows=method`, `percent` or a bare name, checked against the known ones."""

    def __init__(self, items: Iterable[str], valued: Collection[str], flags: Collection[str]):
        self.given: dict[str, str] = {}
        self.names: list[str] = []
        """The items that are no option."""
        for item in items:
            option = re.fullmatch(r"(\w+)\s*=(.*)", item, re.DOTALL)
            if not option and item not in flags:
                self.names += map(unquoted, split(item, ","))
                continue
            name, value = (option[1], unquoted(option[2])) if option else (item, "")
            if option and name not in valued:
                known = ", ".join([*(f"{each}=" for each in valued), *flags])
                hint = suggestion(name, valued) or f"; there are {known}"
                raise Uncitable(f"there is no option {name}={hint}")
            if name in self.given:
                raise Uncitable(f"the option {name} stands twice: remove one")
            self.given[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def text(self, name: str) -> Markup:
        return Markup(self.given.get(name, ""))

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        if name in self and self.given[name] not in choices:
            raise Uncitable(f"{name}={self.given[name]}: give one of {', '.join(choices)}")
        return self.given.get(name, default)

    def items(self, name: str) -> list[str]:
        return [unquoted(item) for item in split(self.text(name), ",")]

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """The items of a list such as `a=b, c=d`."""
        pairs = []
        for item in split(self.text(name), ","):
            left, *right = split(item, "=") or [""]
            if not right:
                raise Uncitable(f"'{item}' in {name}= is no pair: write it as {left}=...")
            pairs.append((unquoted(left), unquoted(item.partition(left)[2].partition("=")[2])))
        return pairs


@cache
def _item(separator: str) -> re.Pattern[str]:
    groups = rf'\\.|"(?:\\.|[^"\\])*+"|{braced()}|\[[^\[\]]*+\]|\([^()]*+\)'
    spaced = r"|\s*=\s*" if separator == " " else ""
    return re.compile(rf"(?:{groups}{spaced}|[^{separator}])++", re.DOTALL)
