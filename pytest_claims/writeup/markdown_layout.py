"""Putting text in the place of citations without upsetting the layout around them."""

import re

from pytest_claims.writeup.drafts import Uncitable

_LINE_START = re.compile(r"[ \t>]*")
# Pandoc's tables whose columns are told by position: grid, multiline and simple ones.
_RULED_TABLE = re.compile(
    r"""^[ ]*\+[-=:+]+\+[ ]*\n (?:[ ]*[|+].*\n?)+
    | ^[ ]*-{3,}[ ]*\n (?:.+\n)+? [ ]*-{2,}(?:[ ]+-{2,})+[ ]*\n (?:.+\n\n?)+? [ ]*-{3,}[- ]*$
    | ^(?:.+\n)? [ ]*-{2,}(?:[ ]+-{2,})+[ ]*\n (?:.+\n?)+""",
    re.MULTILINE | re.VERBOSE,
)
_COLUMN_GAP = re.compile(r" *(?=\|)| {2,}|(?=\n)|\Z")


def substituted(text: str, filled: list[tuple[re.Match[str], str]]) -> tuple[str, list[int]]:
    """`text` with each match replaced, and the offsets of those that overflow a ruled column."""
    tables = [table.span() for table in _RULED_TABLE.finditer(text)] if "--" in text else []
    parts, overflows, done, shrunk = [], [], 0, 0
    for number, (match, new) in enumerate(filled, 1):
        parts += [text[done : match.start()], new]
        done = match.end()
        if not any(start <= match.start() < end for start, end in tables):
            continue
        shrunk += len(match[0]) - len(new)
        gap = _COLUMN_GAP.search(text, done)
        if gap is None or (number < len(filled) and filled[number][0].start() < gap.start()):
            continue  # the cell holds another citation
        if text[gap.end() : gap.end() + 1].strip():
            overflows += [match.start()] * (len(gap[0]) + shrunk < 0)
            parts += [text[done : gap.start()], " " * (len(gap[0]) + shrunk)]
            done = gap.end()
        shrunk = 0
    return "".join([*parts, text[done:]]), overflows


def as_block(block: str, match: re.Match[str]) -> str:
    """`block` in place of `match`, set off by blank lines, inside the same list or quotation."""
    text = match.string
    start = text.rfind("\n", 0, match.start()) + 1
    end = text.find("\n", match.end()) % (len(text) + 1)
    prefix = text[start : match.start()]
    if not _LINE_START.fullmatch(prefix) or text[match.end() : end].strip():
        raise Uncitable("a table needs lines of its own: move the text beside it")
    above = text[text.rfind("\n", 0, max(0, start - 1)) + 1 : start]
    below = text[end + 1 : text.find("\n", end + 1) % (len(text) + 1)]
    gaps = ["\n" * bool(line.strip(" \t>\n")) for line in (above, below)]
    first, *rest = (gaps[0] + block + gaps[1]).split("\n")
    return "\n".join([first, *((prefix + line).rstrip() for line in rest)])
