"""A parametrised result, pivoted by its parameters, whatever the format that it is set in."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_claims.declare.regions import Interval
from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import fields, options, selection, summaries
from pytest_claims.writeup.drafts import Uncitable
from pytest_claims.writeup.evidence import Evidence
from pytest_claims.writeup.fields import Unfit
from pytest_claims.writeup.options import Markup, Options
from pytest_claims.writeup.recorded import Series
from pytest_claims.writeup.selection import Label, Selection
from pytest_claims.writeup.values import DEFAULT, Number, Style, Value, ends

OPTIONS = ("rows", "columns", "cell", "spread", "digits", "better", "best", "caption")
FLAGS = ("percent", "nonote")
SPREADS = ("sd", "sem", "interval", "range", "none")
CELL_LIMIT = 100_000

_CENTRES = ("mean", "median", "estimate")
"""The fields that `better=` and a verdict speak of."""


@dataclass
class Cell:
    entry: Entry | None
    field: str
    value: Value
    spread: str = "none"
    """Which of `SPREADS` follows the first number."""
    mark: Literal["", "best", "tied"] = ""


class Row(NamedTuple):
    label: Label
    cells: list[Cell]


class Table(NamedTuple):
    corner: Label
    """The heading of each part of the rows' labels."""
    columns: list[Label]
    rows: list[Row]
    style: Style
    caption: Markup
    remarks: list[str]
    """Sentences that say what the cells hold."""
    scope: str
    """Among what a cell is the best, or nothing if the marks are not to be explained."""
    warnings: list[str]

    def style_of(self, cell: Cell) -> Style:
        """The table's style, which does not apply to counts."""
        return DEFAULT if cell.field in ("seeds", "passes") else self.style

    def note(self, best: str, tied: str) -> str:
        """What the cells and their marks mean, given the names of the two marks."""
        marks = {cell.mark for row in self.rows for cell in row.cells} if self.scope else set()
        level = f"{summaries.SIGNIFICANCE:.0%}"
        sentences = [
            *self.remarks,
            f"{best}: the best {self.scope}." * ("best" in marks),
            f"{tied}: cannot be told from the best (t-test, {level} level)." * ("tied" in marks),
        ]
        return " ".join(filter(None, sentences))


def parse(items: Iterable[str]) -> Options:
    given = Options(items, (*OPTIONS, *selection.OPTIONS), FLAGS)
    for name in given.names:
        raise Uncitable(f"a table takes no '{name}': write it as rows=, columns= or cell={name}")
    return given


def cited(id: str, given: Options, evidence: Evidence) -> Table:
    """The table that a draft asks for."""
    cases = Selection.cited(id, given, evidence)
    names = given.items("cell") or [_usual_field(cases.entries)]
    spread = given.choice("spread", SPREADS)
    finished = [entry for entry in cases.entries if entry.has_result]
    for name in names:
        if finished and not any(evidence.fields(entry.id).get(name) for entry in finished):
            evidence.field(finished[0], name)  # which says why not

    def cell(entry: Entry, name: str) -> Cell:
        found = _cell(entry, name, spread, evidence)
        is_doubted = entry.verdict in ("refuted", "inconclusive") and "verdict" not in names
        if is_doubted and name in _CENTRES and found.value.numbers:
            found.value = found.value.remarking(entry.verdict)
        return found

    return pivot(cases, given, names, cell)


def pivot(
    cases: Selection, given: Options, names: list[str], cell: Callable[[Entry, str], Cell]
) -> Table:
    """A row per setting of some parameters, and a column per setting of the others and field."""
    down, across = _axes(cases, given, several_fields=len(names) > 1)
    settings, sides = cases.settings(down), cases.settings(across)
    columns = [(side, name) for side in sides for name in names]
    if len(settings) * len(columns) > CELL_LIMIT:
        raise Uncitable(f"this table has over {CELL_LIMIT:,} cells: choose fewer with where=")
    found = {(cases.setting(e, down), cases.setting(e, across)): e for e in cases.entries}
    rows = [
        Row(
            cases.label(setting),
            [
                cell(entry, name) if entry else Cell(None, name, Value(words="missing"))
                for side, name in columns
                for entry in [found.get((setting, side))]
            ],
        )
        for setting in settings
    ]
    titles = {name: name if "cell" in given else cases.id for name in names}
    heads = [
        cases.title(across, side) + cases.label([titles[name]] * (len(names) > 1 or not side))
        for side, name in columns
    ]
    corner = cases.label(down)
    cases.check_labels()
    for column in zip(*(row.cells for row in rows), strict=True):
        _align(column)
    scope = _mark(rows, given)
    style = Style(options.digits(given.text("digits")) if "digits" in given else None)
    style = style._replace(percent="percent" in given)
    gaps = [
        f"'{cases.id}' has no {cell.field} for {', '.join([*row.label, *head])}: "
        f"it is shown as '{cell.value.words}'"
        for row in rows
        for head, cell in zip(heads, row.cells, strict=True)
        if cell.value.words in ("missing", "undefined")
    ]
    noted = "nonote" not in given
    remarks = _remarks(cases, rows, style) if noted else []
    caption = given.text("caption")
    return Table(
        corner, heads, rows, style, caption, remarks, scope * noted, cases.warnings() + gaps
    )


def _axes(cases: Selection, given: Options, several_fields: bool) -> tuple[list[str], list[str]]:
    """The parameters of the rows and of the columns. One left open takes those that remain."""
    down, across = (cases.parameters(given.items(option)) for option in ("rows", "columns"))
    if twice := [name for name in down if name in across]:
        raise Uncitable(f"'{twice[0]}' is in both rows= and columns=: remove one")
    rest = [name for name in cases.varying if name not in down + across]
    if "rows" not in given and "columns" not in given:
        down = rest if several_fields else cases.leading()
        across = rest[len(down) :]
    elif "rows" not in given:
        down = rest
    elif "columns" not in given:
        across = rest
    cases.require(down + across, "rows= or columns=")
    return down, across


def _usual_field(entries: list[Entry]) -> str:
    if all(entry.is_exact for entry in entries):
        return "verdict"
    unpaired = any(entry.arms and not entry.values for entry in entries)
    return "estimate" if unpaired else "mean"


def _cell(entry: Entry, name: str, spread: str, evidence: Evidence) -> Cell:
    if not entry.has_result:
        return Cell(entry, name, Value(words=entry.verdict))
    _, value = evidence.fields(entry.id).get(name) or (name, Value(words="missing"))
    if isinstance(value, Unfit):
        return Cell(entry, name, Value(words="undefined"))
    is_mean = name == "mean" or name.endswith(".mean") or name in entry.arms
    spread = spread or ("interval" if name == "estimate" else "sd" if is_mean else "none")
    sample = value.sample
    if name == "estimate" and spread == "interval":
        value = fields.estimate(entry) or value
    elif len(sample) < 2 or spread == "none":
        spread = "none"
    elif spread == "interval":
        raise Uncitable(f"only the estimate has an interval, not '{name}': write cell=estimate")
    elif spread == "range":
        extremes = ends(Interval(min(sample), max(sample)), value.numbers[0].decimals)
        value = value._replace(pattern="{} [{}, {}]", numbers=(*value.numbers, *extremes))
    else:
        decimals = Series(sample).sd_decimals
        pair = (value.numbers[0].value, summaries.SUMMARIES[spread](sample))
        value = value._replace(pattern="{} ± {}", numbers=tuple(Number(n, decimals) for n in pair))
    return Cell(entry, name, value, spread)


def _align(column: Iterable[Cell]) -> None:
    """Give a column's numbers the same decimals, at the cost of one digit in its finest cell."""
    cells = [cell for cell in column if cell.value.numbers]
    each = [cell.value.numbers[0].decimals for cell in cells]
    spread = all(cell.spread != "none" for cell in cells)
    for cell in cells:
        decimals = max(min(each), max(each) - spread)
        numbers = tuple(number._replace(decimals=decimals) for number in cell.value.numbers)
        cell.value = cell.value._replace(numbers=numbers)


def _mark(rows: list[Row], given: Options) -> str:
    """Mark the best cells and those that cannot be told from them, and say among what."""
    better = given.choice("better", ("higher", "lower"))
    usual = "column" if len(rows) > 1 else "row"
    scope = given.choice("best", ("column", "row", "table", "none"), usual)
    rivals: dict[tuple[int, str, str], list[Cell]] = defaultdict(list)
    for down, row in enumerate(rows if scope != "none" else []):
        for across, cell in enumerate(row.cells):
            if cell.entry is None or not cell.value.has_plain:
                continue
            own = cell.entry.better if cell.field in _CENTRES else None
            if (direction := better or own) and (cell.value.sample or cell.field == "estimate"):
                place = {"column": across, "row": down, "table": 0}[scope]
                rivals[place, cell.field, direction].append(cell)
    for (_, _, direction), cells in rivals.items():
        best = (max if direction == "higher" else min)(cells, key=_centre)
        for cell in cells if len(cells) > 1 else []:
            if _centre(cell) == _centre(best):
                cell.mark = "best"
            elif _is_tied(cell, best):
                cell.mark = "tied"
    return "in the table" if scope == "table" else f"in each {scope}"


def _centre(cell: Cell) -> float:
    return cell.value.numbers[0].value


def _is_tied(cell: Cell, best: Cell) -> bool:
    ours, theirs = cell.value.sample, best.value.sample
    if not cell.entry or not best.entry or min(len(ours), len(theirs)) < 2:
        return False
    seeds = {(each.first_seed, each.seeds, each.existing_runs) for each in (cell.entry, best.entry)}
    paired = len(seeds) == 1 and not cell.entry.existing_runs
    return not summaries.differ(ours, theirs, paired=paired)


def _remarks(cases: Selection, rows: list[Row], style: Style) -> list[str]:
    kinds: dict[str, list[int]] = defaultdict(list)
    for cell in (cell for row in rows for cell in row.cells):
        if cell.entry and len(cell.value.sample) + (cell.field == "estimate") > 1:
            kinds[_kind(cell, cell.entry)].append(len(cell.value.sample) or cell.entry.seeds)
    remarks = [f"{kind[0].upper()}{kind[1:]} over {cases.extent(n)}." for kind, n in kinds.items()]
    return remarks + ["In percent."] * style.percent


def _kind(cell: Cell, entry: Entry) -> str:
    """What a cell's numbers are, such as "mean ± sd"."""
    centre = cell.field.rpartition(".")[2]
    if cell.field == "estimate":
        centre = entry.statistic_name
    elif cell.field in entry.arms and cell.field not in entry.recorded:
        centre = fields.arm_statistic(entry)
    elif centre not in summaries.SUMMARIES:
        centre = "median"
    level = f"{100 * (entry.confidence or 0):.6g}%"
    spreads = {"interval": f" and {level} interval", "range": " and range", "none": ""}
    return centre + spreads.get(cell.spread, f" ± {cell.spread}")
