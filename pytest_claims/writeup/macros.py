"""`claims.tex`: a line per claim and per value, so that a copy can be checked line by line."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from decimal import ROUND_05UP, ROUND_CEILING, ROUND_FLOOR, Context
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import drafts, fields, latex_text
from pytest_claims.writeup.drafts import key
from pytest_claims.writeup.evidence import CITABLE, Cited, Evidence, spellings
from pytest_claims.writeup.figures import Figure
from pytest_claims.writeup.pages import NOTICE, environment
from pytest_claims.writeup.values import DIGITS, Number, Style, Value

RECORDED_LIMIT = 35_000
"""How many recorded values the file holds at most: TeX's memory is fixed."""

_BLOCKS = "% The tables and figures of the documents."
_ROUNDINGS = {ROUND_FLOOR: "floor", ROUND_CEILING: "ceil"}
# TeX computes with 16 digits. This way of cutting them does not change any later rounding.
_TEX_PRECISION = Context(prec=16, rounding=ROUND_05UP)


class Block(NamedTuple):
    """A table or a figure, under the id and the options that a document asks for it by."""

    kind: str
    id: str
    options: list[str]
    body: str
    floats: bool = True
    figure: Figure | None = None
    failed: bool = False

    def __str__(self) -> str:
        request = _key(re.sub("[{}]", "", f"{self.id}/{','.join(self.options)}"))
        place = self.kind if self.floats else "ClaimsInPlace"
        return f"\\ClaimsBlock{{{self.kind}}}{{{request}}}{{{place}}}{{%\n{self.body}}}%"


def is_generated(text: str) -> bool:
    return text.startswith(f"% {NOTICE}")


def error(message: str) -> str:
    """LaTeX that stops the build with `message`."""
    harmless = re.sub(r"[^a-zA-Z0-9 .,:;'`/()\[\]=_-]", "?", message)
    return rf"\ClaimsError{{{harmless}}}"


def source(evidence: Evidence, blocks: list[Block]) -> str:
    left_out = _left_out(evidence)
    lines = [
        line for entry in evidence.entries.values() for line in _lines(entry, evidence, left_out)
    ]
    rows = [_row(entry, evidence) for entry in evidence.entries.values()]
    template = environment(latex=True).get_template("claims.tex")
    parts = [template.render(lines=lines, rows=rows, digits=DIGITS), _BLOCKS]
    if blocks:
        parts += [r"\RequirePackage{booktabs}\RequirePackage{graphicx}%"]
    return "\n".join([*parts, *sorted({*map(str, blocks)})]) + "\n"


def fault(
    path: Path, evidence: Evidence, cited: list[Cited], blocks: list[Block], whole: bool
) -> str | None:
    """Why the copy at `path` would not typeset a document as the lock has it.

    With `whole`, the document may show any claim. COMMAND stands for what writes the file.
    """
    text = drafts.read(path)
    lines = {line.strip() for line in text.splitlines()}
    outdated = "is out of date{}: write it again with `COMMAND`"
    for entry, name, value, _ in cited:
        if {_state_line(entry, evidence), _value_line(entry, name, value)} <= lines:
            continue
        if (entry.id, owner := re.split(r"[\[.]", name)[0]) in _left_out(evidence):
            return (
                f"holds {RECORDED_LIMIT:,} recorded values at most, and lacks those of '{owner}' "
                f"in '{entry.id}': record the cited number under a name of its own"
            )
        return outdated.format(f" for '{entry.id}'")
    for block in blocks:
        is_drawn = not block.figure or block.figure.is_in(path.parent / block.figure.file)
        if not block.failed and not (str(block) in text and is_drawn):
            return outdated.format(f" for the {block.kind} of '{block.id}'")
    if whole and _before_blocks(text) != _before_blocks(source(evidence, [])):
        return outdated.format("")
    return None


def _before_blocks(text: str) -> list[str]:
    return text.partition(_BLOCKS)[0].split()


def _lines(entry: Entry, evidence: Evidence, left_out: set[tuple[str, str]]) -> Iterator[str]:
    yield _state_line(entry, evidence)
    for alias in spellings(entry.id)[1:]:
        yield rf"\ClaimsAlias{{{_key(alias)}}}{{{_key(entry.id)}}}%"
    if evidence.state(entry) in CITABLE["result"]:
        known = evidence.fields(entry.id)
        owners = (owner for owner in known.owners if (entry.id, owner) not in left_out)
        others = (known.get(name) for owner in owners for name in known.under(owner))
        for name, value in chain(known.standard(), filter(None, others)):
            if isinstance(value, Value):
                yield _value_line(entry, name, value)


def _left_out(evidence: Evidence) -> set[tuple[str, str]]:
    """The recorded names that do not fit, which are the largest."""
    sizes = Counter(
        {
            (id, name): len(evidence.fields(id).under(name))
            for id, entry in evidence.entries.items()
            for name in entry.recorded
        }
    )
    left_out, total = set(), sizes.total()
    for name, size in sizes.most_common():
        if total > RECORDED_LIMIT:
            left_out.add(name)
            total -= size
    return left_out


def _state_line(entry: Entry, evidence: Evidence) -> str:
    state = "ambiguous" if evidence.is_ambiguous(entry) else evidence.state(entry)
    return rf"\ClaimsState{{{_key(entry.id)}}}{{{state}}}%"


def _value_line(entry: Entry, name: str, value: Value) -> str:
    """The value as the body of a macro, whose argument writes each number in the asked style."""
    kind = "number" if value.has_plain else "numbers" if value.numbers else "text"
    first, *between = map(latex_text.numerals, value.pattern.split("{}"))
    body = first + "".join(
        _number(n) + text for n, text in zip(value.numbers, between, strict=True)
    )
    return rf"\ClaimsValue{{{_key(entry.id)}}}{{{_key(name)}}}{{{kind}}}{{{body}{_words(value)}}}%"


def _number(number: Number) -> str:
    if not math.isfinite(number.value):
        return latex_text.numerals(number.written())
    exact = _TEX_PRECISION.create_decimal(repr(number.value))
    rounding = _ROUNDINGS.get(number.rounding, "round")
    usual, percent = number.written(), number.written(Style(percent=True))
    return f"#1{{{rounding}}}{{{exact:g}}}{{{usual}}}{{{percent}}}"


def _words(value: Value) -> str:
    gap = " " * bool(value.numbers)
    return value.words and rf"\ClaimsText{{{gap}{latex_text.escape(value.words)}}}"


def _typeset(value: Value | None) -> str:
    return latex_text.numerals(value.numerals()) + _words(value) if value else ""


def _key(name: str) -> str:
    """The key of `name` for TeX: in braces if it needed escapes, which TeX must then drop."""
    escaped, count = re.subn(r"[%{}^]", r"\\\g<0>", "".join(filter(str.isprintable, key(name))))
    return f"{{{escaped}}}" if count else escaped


def _row(entry: Entry, evidence: Evidence) -> str:
    result = None if evidence.find_discrepancy(entry.id) else fields.headline(entry)
    cells = [
        r"\allowbreak{}".join(map(latex_text.escape, re.split(r"(?<=[._-])|(?=\[)", entry.id))),
        latex_text.escape(entry.statement),
        evidence.state(entry),
        _typeset(result).replace("~", " ", 1),
        latex_text.escape(entry.requirement.replace(" -", " −")),
        _typeset(fields.reported(entry)),
        str(entry.seeds) if result else "",
    ]
    return r"\ClaimsRow" + "".join(f"{{{cell}}}" for cell in cells) + "%"
