"""Citations, tables and figures in Markdown, such as `{{claim ID FIELD digits=N}}`."""

import html
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import count
from pathlib import Path

from pytest_claims.text import escape_markdown
from pytest_claims.writeup import drafts, figures, latex_text, options, table_formats, tables
from pytest_claims.writeup.drafts import Findings, Place, Places, Uncitable
from pytest_claims.writeup.evidence import CITABLE, Cited, Evidence, mismatches, warnings
from pytest_claims.writeup.figures import Figure
from pytest_claims.writeup.markdown_layout import as_block, substituted
lazy from pytest_claims.writeup.markdown_contexts import MARK, Context, contexts

SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".rmd", ".txt", ".myst")
VERBS = (*CITABLE, "table", "figure")

# The body may wrap within its paragraph; its braces are paired or escaped.
_BRACES = re.compile(
    rf"""(?<!(?<!\\)\\)\{{\{{\s*(?P<verb>[a-z]+)(?=[\s}}:]|$)
        (?:(?P<body>(?:\\.|[^\\{{}}\n]|\n(?!\s*\n)|{options.braced()})*+)\}}\}})?""",
    re.IGNORECASE | re.VERBOSE,
)
_OPTION_GAP = re.compile(r",? (?=digits ?=|percent\b|plain\b)(?:(digits) ?= ?)?")


class Draft:
    """A Markdown draft with its citations filled in. Those that fail go to `findings`."""

    def __init__(self, path: Path, evidence: Evidence, findings: Findings) -> None:
        self._path, self._evidence, self._findings = path, evidence, findings
        self._cited: list[Cited] = []
        self._places: list[Place] = []
        self.figures: list[Figure] = []
        self.text = self._fill(drafts.read(path))
        for index, mismatch in mismatches(self._cited):
            findings.warn(self._places[index], [mismatch])

    def _fill(self, text: str, within: Place | None = None) -> str:
        places = Places(self._path, text)
        filled: list[tuple[re.Match[str], str]] = []
        for match, context in _citations(text, self._path, self._evidence):
            place = within or places.at(match.start())
            if context == "indented":
                self._findings.warn(place, ["this citation is left alone, as indented code"])
                continue
            with self._findings.citing(place):
                filled.append((match, self._filled(match, context, place)))
        result, overflows = substituted(text, filled)
        places = Places(self._path, text)
        for offset in overflows:
            self._findings.problems.append(
                f"{places.at(offset)}: the value is wider than this table's column: widen it"
            )
        return result

    def _filled(self, match: re.Match[str], context: Context, place: Place) -> str:
        verb, body = match["verb"].lower(), _body(match)
        if verb not in VERBS:
            [meant] = get_close_matches(verb, VERBS, 1) or ["result"]
            raise Uncitable(f"'{verb}' is no kind of citation; did you mean '{meant}'?")
        if not body:
            raise Uncitable(f"this citation lacks its id or its closing braces: {{{{{verb} ID}}}}")
        if verb in CITABLE:
            id, words = _id_and_rest(body.split(), self._evidence)
            rest = _OPTION_GAP.sub(lambda gap: " digits=" if gap[1] else " ", f" {' '.join(words)}")
            cited = self._evidence.cite(verb, id, rest.split())
            self._cited.append(cited)
            self._places.append(place)
            self._findings.warn(place, warnings(cited.entry))
            return _written(cited, context)
        if context not in ("prose", "html"):
            raise Uncitable(f"a {verb} cannot stand in raw LaTeX, maths or an option: move it out")
        items = [item.rstrip(",") for item in options.split(body, " ")] or [body]
        id, items = _id_and_rest(items, self._evidence)
        given = (tables if verb == "table" else figures).parse(items)
        caption = given.given["caption"] = self._fill(given.text("caption"), place)
        if verb == "table":
            table = tables.cited(id, given, self._evidence)
            self._findings.warn(place, table.warnings)
            return as_block(table_formats.markdown(table), match)
        figure = Figure(id, given, self._evidence, self._path.parent, "svg")
        self.figures.append(figure)
        self._findings.warn(place, figure.warnings)
        if context == "html":
            return f'<img src="{figure.file}" alt="{html.escape(caption)}">'
        return f"![{caption}]({figure.file})"


def cites(text: str, path: Path, evidence: Evidence) -> bool:
    """Whether `text` holds citations that are yet to be filled in."""
    return any(context != "indented" for _, context in _citations(text, path, evidence))


def _citations(
    text: str, path: Path, evidence: Evidence
) -> Iterator[tuple[re.Match[str], Context]]:
    """The citations outside code and comments, with the context of each."""
    matches = [match for match in _BRACES.finditer(text) if _is_citation(match, evidence)]
    if not matches:
        return
    # The parser keeps no offsets within a line, so see where a numbered stand-in ends up.
    starts = {match.start() for match in matches}
    numbers = count()
    marked = _BRACES.sub(
        lambda m: MARK.format(next(numbers)) if m.start() in starts else m[0], text
    )
    found = contexts(marked, has_cells=path.suffix.lower() in (".qmd", ".rmd"))
    for number, match in enumerate(matches):
        if (context := found.get(number, "prose")) != "code":
            yield match, context


def _is_citation(match: re.Match[str], evidence: Evidence) -> bool:
    """Whether the braces hold a citation, even a mistyped one, and no `{{ name }}` of MyST's."""
    verb = match["verb"].lower()
    if verb in ("claim", "refuted"):
        return True
    if match["body"] is None:  # unclosed
        following = match.string[match.end() : match.end() + 200].replace("}", " ").split()
    else:
        following = _body(match).split()
    if not following:
        return False
    id, _ = _id_and_rest(following, evidence)
    if id in evidence or id in evidence.groups():
        return True
    is_word = (id[0].isalnum() or id[0] == "*") and id not in ("if", "or", "and", "is", "in")
    return is_word and (verb in VERBS or bool(get_close_matches(verb, VERBS, 1, cutoff=0.8)))


def _body(match: re.Match[str]) -> str:
    return " ".join(re.sub(r"\n[ \t>]*(?:#\|)?", " ", match["body"] or "").split())


def _id_and_rest(words: list[str], evidence: Evidence) -> tuple[str, list[str]]:
    """An id may hold spaces: it is the longest start that names a claim or a group of them."""
    for end in range(min(len(words), 100), 0, -1):
        if (id := " ".join(words[:end]).rstrip(",")) in evidence or id in evidence.groups():
            return id, words[end:]
    closing = (end for end, word in enumerate(words, 1) if "[" not in words[0] or "]" in word)
    end = next(closing, len(words))
    return " ".join(words[:end]), words[end:]


def _written(cited: Cited, context: Context) -> str:
    numerals = cited.value.numerals(cited.style)
    if cited.style.plain:
        return numerals
    words = " ".join(cited.value.words.split())
    match context:
        case "html":
            words = html.escape(words)
        case "latex":
            numerals, words = latex_text.numerals(numerals), latex_text.portable(words)
        case "maths":
            gap = " " * bool(numerals)
            return latex_text.maths(numerals) + (
                words and rf"\text{{{gap}{latex_text.portable(words)}}}"
            )
        case "option":  # a backslash or a quote would mean something to YAML
            words = re.sub(r"[^\w\s.,;()%/+=?-]|_", lambda sign: f"&#{ord(sign[0])};", words)
        case _:
            words = escape_markdown(words)
    return f"{numerals} {words}".strip()
