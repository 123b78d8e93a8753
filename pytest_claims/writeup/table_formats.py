"""A table as Markdown, LaTeX, aligned text or CSV."""

import csv
import io
import re
from collections.abc import Callable

from pytest_claims.text import escape_markdown
from pytest_claims.writeup import latex_text
from pytest_claims.writeup.options import Markup
from pytest_claims.writeup.recorded import setting
from pytest_claims.writeup.selection import Label
from pytest_claims.writeup.tables import Cell, Table

PAGE_ROWS = 40
"""A longer LaTeX table is set in pieces, since a page would cut it off."""


def markdown(table: Table) -> str:
    """A pipe table, followed by its caption as Pandoc reads it, and its note."""

    def text(part: str) -> str:
        if isinstance(part, Markup):
            return re.sub(r"(?<!\\)\|", r"\|", part)
        return escape_markdown(part)

    head, *body = _grid(table, text, str, {"best": "**{}**", "tied": "*{}*"})
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    sides = _sides(table)
    rule = [
        f":{'-' * (width - 1)}" if side == "l" else f"{'-' * (width - 1)}:"
        for side, width in zip(sides, widths, strict=True)
    ]
    lines = [f"| {' | '.join(_padded(row, sides, widths))} |" for row in (head, rule, *body)]
    caption = table.caption and f"Table: {table.caption}"
    note = escape_markdown(table.note("Bold", "Italic"))
    return "\n\n".join(filter(None, ["\n".join(lines), caption, note]))


def latex(table: Table) -> str:
    """booktabs tables, in the commands of `claims.tex`."""

    def text(part: str) -> str:
        return part if isinstance(part, Markup) else latex_text.escape(part)

    marks = {"best": r"\ClaimsBest{{{}}}", "tied": r"\ClaimsTied{{{}}}"}
    # The empty group keeps a row that begins with [ or * from being read as part of the last.
    head, *body = (
        "{}" + " & ".join(row) + r" \\" for row in _grid(table, text, latex_text.numerals, marks)
    )
    note = latex_text.escape(table.note("Bold", "Underlined"))
    pieces = []
    for start in range(0, len(body), PAGE_ROWS):
        is_last = start + PAGE_ROWS >= len(body)
        lines = [
            rf"\ClaimsTable{{\begin{{tabular}}{{@{{}}{''.join(_sides(table))}@{{}}}}",
            *(r"\toprule", head, r"\midrule", *body[start : start + PAGE_ROWS], r"\bottomrule"),
            rf"\end{{tabular}}}}{{{note * is_last}}}",
        ]
        pieces.append("\n".join(lines))
    return "\\par\\medskip\n".join(pieces)


def aligned(table: Table) -> str:
    """Columns for a terminal."""
    marks = {"best": "* {}", "tied": "~ {}"}
    rows = _grid(table, lambda part: re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", part), str, marks)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(_padded(row, _sides(table), widths)).rstrip() for row in rows]
    return "\n\n".join(filter(None, [table.caption, "\n".join(lines), table.note("*", "~")])) + "\n"


def comma_separated(table: Table) -> str:
    """A column per number, so that a spreadsheet can compute with them."""
    columns = [
        [head, *(row.label[index] for row in table.rows)] for index, head in enumerate(table.corner)
    ]
    for index, label in enumerate(table.columns):
        cells = [_parts(row.cells[index], table) for row in table.rows]
        for part in {part: 0 for cell in cells for part in cell}:
            columns.append(
                [f"{', '.join(label)} {part}".strip(), *(c.get(part, "") for c in cells)]
            )
    text = io.StringIO()
    rows = zip(*columns, strict=True)
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _parts(cell: Cell, table: Table) -> dict[str, str]:
    if not cell.value.numbers:
        return {"": cell.value.words}
    names = ["", cell.spread] if "±" in cell.value.pattern else ["", "low", "high"]
    numbers = [number.written(table.style_of(cell)) for number in cell.value.numbers]
    parts = dict(zip(names[not cell.value.pattern.startswith("{}") :], numbers, strict=False))
    return parts | ({"remark": cell.value.words} if cell.value.words else {})


def _inert(text: str) -> str:
    """`text` such that a spreadsheet does not take it for a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and setting(text) is None
    return f"'{text}" if is_formula else text


def _grid(
    table: Table, text: Callable[[str], str], numerals: Callable[[str], str], marks: dict[str, str]
) -> list[list[str]]:
    def joined(label: Label) -> str:
        return ", ".join(map(text, label))

    def written(cell: Cell) -> str:
        numbers = numerals(cell.value.numerals(table.style_of(cell), unit=False))
        return f"{marks.get(cell.mark, '{}').format(numbers)} {text(cell.value.words)}".strip()

    head = [*map(text, table.corner), *map(joined, table.columns)]
    return [head, *([*map(text, row.label), *map(written, row.cells)] for row in table.rows)]


def _sides(table: Table) -> list[str]:
    """Where each column is flush: text to the left, and numbers to the right."""
    columns = zip(*(row.cells for row in table.rows), strict=True)
    numeric = (any(cell.value.numbers for cell in column) for column in columns)
    return ["l"] * len(table.corner) + ["r" if each else "l" for each in numeric]


def _padded(row: list[str], sides: list[str], widths: list[int]) -> list[str]:
    return [
        text.ljust(width) if side == "l" else text.rjust(width)
        for text, side, width in zip(row, sides, widths, strict=True)
    ]
