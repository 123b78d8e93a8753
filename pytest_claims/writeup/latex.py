"""Citations, tables and figures in a LaTeX document and the files that it inputs."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.writeup import drafts, figures, macros, options, table_formats, tables
from pytest_claims.writeup.drafts import Findings, Place, Places, Uncitable, key
from pytest_claims.writeup.evidence import CITABLE, Cited, Evidence, mismatches, warnings
from pytest_claims.writeup.macros import Block

SUFFIXES = (".tex", ".ltx", ".sty", ".cls", ".tikz", ".pgf")

_GAP = r"(?:\s|%.*)*+"
_BRACED = rf"(?:\\.|%.*|[^\\{{}}%]|{options.braced()})*+"
_BRACKETED = rf"(?:\\.|%.*|[^\\\[\]{{}}%]|\[[^\[\]]*+\]|\{{{_BRACED}\}})*+"
_TOKEN = re.compile(
    rf"""%.*
    | \\begin\s*\{{(?P<verbatim>[BL]?[vV]erbatim\*?|lstlisting|minted|comment)\}}
        (?s:.*?)(?:\\end\s*\{{(?P=verbatim)\}}|\Z)
    | \\(?:url|href|lstinline)\{{[^{{}}]*+\}}
    | \\(?:verb\*?|lstinline(?:\[.*?\])?)(?P<fence>[^a-zA-Z\s]).*?(?P=fence)
    | \\(?:(?:re)?newcommand\*?|[gex]?def|let|(?:New|Declare)\w+Command)
        \s*\{{?\s*\\(?P<defined>result)(?![a-zA-Z])
    | \\(?P<verb>claim|refuted|result|resultstable|resultsfigure)(?![a-zA-Z])
        (?:{_GAP}(?:\[(?P<options>{_BRACKETED})\]{_GAP})?\{{(?P<id>{_BRACED})\}})?
    | \\(?P<table>claimstable)(?![a-zA-Z])
    | \\(?:input|include|subfile|InputIfFileExists){_GAP}\{{(?P<file>[^{{}}]*+)\}}
    | \\input\s+(?P<bare>[^\s{{}}\\%]+)
    | \\(?P<sub>sub)?import\*?\s*\{{(?P<folder>[^{{}}]*+)\}}\s*\{{(?P<imported>[^{{}}]*+)\}}
    | \\.""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"(\\.)|%.*")


def check(path: Path, evidence: Evidence, findings: Findings) -> None:
    """Check a document's citations, and that its `claims.tex` and figures are up to date."""
    document = Document(path, evidence, findings)
    if document.whole:
        evidence.cited |= evidence.entries
    for place, generated in document.generated:
        if fault := macros.fault(
            generated, evidence, document.cited, document.blocks, document.whole
        ):
            command = shlex.join(["pytest-claims", "report", str(generated.parent), str(path)])
            findings.problems.append(f"{place}: {generated} {fault.replace('COMMAND', command)}")


def blocks_near(folder: Path, evidence: Evidence) -> list[Block]:
    """The tables and figures of the documents that are here, in `folder` or beside it."""
    blocks = []
    paths = {
        path.resolve() for each in (Path(), folder, folder.parent) for path in each.glob("*.tex")
    }
    for path in sorted(paths):
        with suppress(ClaimsError):  # an unrelated file may be in any encoding; `check` says so
            blocks += Document(path, evidence, Findings()).blocks
    return blocks


class Document:
    """What a LaTeX file and the files that it inputs cite. Failures go to `findings`."""

    def __init__(self, path: Path, evidence: Evidence, findings: Findings) -> None:
        self._folder, self._evidence, self._findings = path.parent, evidence, findings
        self._seen: set[Path] = set()
        self._taken: set[str] = set()
        self._places: list[Place] = []
        self.generated: list[tuple[Place, Path]] = []
        """Where the document inputs a `claims.tex`."""
        self.cited: list[Cited] = []
        self.blocks: list[Block] = []
        self.whole = False
        """Whether it may show any claim: in the table, or through a macro of its own."""
        self._scan(path, path.parent)
        for index, mismatch in mismatches(self.cited):
            findings.warn(self._places[index], [mismatch])

    def _scan(self, path: Path, folder: Path, origin: Place | None = None) -> None:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        text = drafts.read(path)
        if macros.is_generated(text):
            self.generated.append((origin or Place(path, 1), path))
            self.whole |= origin is None
            return
        places = Places(path, text)
        for token in _TOKEN.finditer(text):
            place = places.at(token.start())
            if token["verb"]:
                self._cite(token, place)
            elif token["defined"]:  # claims.tex leaves the name to the document
                self._taken.add(token["defined"])
            elif token["table"]:
                self.whole = True
            elif name := token["file"] or token["bare"]:
                self._follow(name, folder, place)
            elif token["imported"]:
                base = folder if token["sub"] else self._folder
                self._follow(token["imported"], base / token["folder"], place)

    def _cite(self, token: re.Match[str], place: Place) -> None:
        verb = token["verb"]
        if verb in self._taken:
            return
        id, given = (_COMMENT.sub(r"\1", token[part] or "").strip() for part in ("id", "options"))
        given = options.unquoted(given) if given.startswith("{") else given
        items = options.split(" ".join(given.split()), ",")
        if verb not in CITABLE:
            for inner in _TOKEN.finditer(given):  # a caption may cite too
                if inner["verb"]:
                    self._cite(inner, place)
            items = [item for item in items if key(item).partition("=")[0] not in figures.PLACING]
        through_macro = re.search(r"(?<!\\)#\d", " ".join([id, *items]))
        if token["id"] is None or (through_macro and not (id in self._evidence and "#" in id)):
            self.whole = True
            unseen = f"\\{verb} has no literal id or field here"
            if verb in CITABLE:
                self._findings.warn(place, [f"{unseen}: only LaTeX checks it"])
            else:
                self._findings.problems.append(f"{place}: {unseen}: write them out")
            return
        with self._findings.citing(place):
            if verb in CITABLE:
                self.cited.append(self._evidence.cite(verb, id, [*map(key, items)], ","))
                self._places.append(place)
                self._findings.warn(place, warnings(self.cited[-1].entry))
            else:
                self._set(verb.removeprefix("results"), id, items, place)

    def _set(self, kind: str, id: str, items: list[str], place: Place) -> None:
        """Make a table or a figure. One that fails becomes an error for LaTeX to give."""
        try:
            if kind == "table":
                table = tables.cited(id, tables.parse(items), self._evidence)
                self._findings.warn(place, table.warnings)
                floats = len(table.rows) <= table_formats.PAGE_ROWS
                self.blocks.append(Block(kind, id, items, table_formats.latex(table), floats))
            else:
                figure = figures.Figure(
                    id, figures.parse(items), self._evidence, self._folder, "pdf"
                )
                if figure.format == "svg":
                    raise Uncitable("LaTeX cannot include SVG: write format=pdf or format=png")
                self._findings.warn(place, figure.warnings)
                image = rf"\ClaimsImage{{{figure.file}}}"
                self.blocks.append(Block(kind, id, items, image, figure=figure))
        except Uncitable as error:
            self.blocks.append(Block(kind, id, items, macros.error(error.args[0]), failed=True))
            raise

    def _follow(self, name: str, folder: Path, place: Place) -> None:
        name = name.strip().strip('"')
        if found := next(filter(Path.is_file, self._candidates(name, folder)), None):
            self._scan(found, folder, place)
        elif Path(name).stem == "claims":
            self._findings.problems.append(
                f"{place}: {name} does not exist: "
                f"run `pytest-claims report {(folder / name).parent}`"
            )
        else:  # it may be one of TeX's own files
            self._findings.warnings.append(f"{place}: {name} was not found, so it is not checked")

    def _candidates(self, name: str, folder: Path) -> Iterator[Path]:
        for base in (folder, self._folder, Path()):
            yield base / f"{name}.tex"
            yield base / name
