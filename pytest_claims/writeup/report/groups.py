"""What the report shows of all the cases of one test together: a grid, and their curves."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import table_formats, tables
from pytest_claims.writeup.drafts import Uncitable
from pytest_claims.writeup.evidence import Evidence
from pytest_claims.writeup.outputs import slug
from pytest_claims.writeup.palette import COLOURS
from pytest_claims.writeup.report import plots
from pytest_claims.writeup.report.plots import Curve, Plot
from pytest_claims.writeup.report.sections import Section
from pytest_claims.writeup.selection import Selection
from pytest_claims.writeup.tables import Cell, Table
from pytest_claims.writeup.values import Value

STATES = ("supported", "refuted", "inconclusive", "measured", "error", "skipped", "stale")
_MOST_PLAIN_ROWS = 12


class Group:
    def __init__(self, name: str, entries: list[Entry], evidence: Evidence) -> None:
        self.name = name
        self.anchor = f"_{slug(name)}"
        self.sections = [Section(entry, evidence) for entry in entries]
        self.by_id = {section.entry.id: section for section in self.sections}
        self.states = by_state(Counter(section.state for section in self.sections))
        statements = {entry.statement for entry in entries}
        self.statement = statements.pop() if len(statements) == 1 else ""
        self._cases = Selection(name, entries, tables.parse([]))
        self.grid = self._grid(entries) if len(entries) > 1 else None
        self.curves = [*self._curves()]

    @property
    def note(self) -> str:
        return self.grid._replace(remarks=[]).note("Bold", "Italic") if self.grid else ""

    @property
    def width(self) -> int:
        """About how many characters wide the grid is."""
        return len(table_formats.aligned(self.grid).split("\n")[1]) + 4 if self.grid else 0

    @property
    def is_tiled(self) -> bool:
        """Whether the grid is one long column, which reads better as tiles."""
        return bool(
            self.grid and len(self.grid.columns) == 1 and len(self.sections) > _MOST_PLAIN_ROWS
        )

    def markdown(self) -> str:
        return table_formats.markdown(self.grid._replace(remarks=[])) if self.grid else ""

    def all_plots(self) -> list[Plot]:
        return [*self.curves, *(plot for section in self.sections for plot in section.plots)]

    def _grid(self, entries: list[Entry]) -> Table:
        try:
            return tables.pivot(self._cases, tables.parse([]), [""], self._cell)
        except Uncitable:  # the parameters make no grid, so each case gets a row
            bare = [replace(entry, parameters={}) for entry in entries]
            self._cases = Selection(self.name, bare, tables.parse([]))
            return tables.pivot(self._cases, tables.parse([]), [""], self._cell)

    def _cell(self, entry: Entry, _: str) -> Cell:
        section = self.by_id[entry.id]
        value = section.result or Value()
        is_measured = section.state == "measured"
        words = value.words if is_measured else f"{section.state} {value.words}".strip()
        return Cell(entry, "mean" * is_measured, value._replace(words=words), "sd")

    def _curves(self) -> Iterator[Plot]:
        """A plot per recorded name and setting of the last parameter, with a line per case."""
        lines = self._cases.leading()
        panels = self._cases.varying[len(lines) :]
        found: dict[str, dict[str, Curve]] = defaultdict(dict)
        for section in self.sections:
            case = ", ".join(self._cases.setting(section.entry, lines))
            panel = "".join(
                f", {panels[0]} = {v}" for v in self._cases.setting(section.entry, panels)
            )
            for name, parts in section.records.curves.items():
                for part, curve in parts.items():
                    words = [case, part and name + part, "(stale)" * (section.state == "stale")]
                    found[name + panel][" ".join(filter(None, words))] = curve
        for title, curves in found.items():
            items = [*curves.items()]
            for start in range(0, len(items), len(COLOURS)):
                some = dict(items[start : start + len(COLOURS)])
                yield plots.of_curves(title, f"{self.name} {title} {start}", some)


def by_state(counts: Counter[str]) -> dict[str, int]:
    """The same counts, in the order in which states are listed."""
    return {state: counts[state] for state in STATES if counts[state]}
