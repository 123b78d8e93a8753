"""What a figure shows, and whether a file still shows it. Drawing is left to `drawing`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import drafts, fields, outputs, selection, summaries
from pytest_claims.writeup.drafts import Uncitable, key, suggestion
from pytest_claims.writeup.evidence import Evidence
from pytest_claims.writeup.options import Options
from pytest_claims.writeup.recorded import Address, Series, elements, setting
from pytest_claims.writeup.selection import Label, Selection, Setting

OPTIONS = (
    *("by", "kind", "spread", "title", "xlabel", "ylabel", "xscale", "yscale", "xlim", "ylim"),
    *("xticks", "yticks", "size", "style", "format", "caption"),
)
FLAGS = ("percent", "nonote")
KINDS = ("lines", "dots", "grid", "points")
FORMATS = ("pdf", "svg", "png")
PLACING = ("caption", "label", "width")
"""The options that do not change the image."""
LINE_LIMIT = 200
PANEL_LIMIT = 60
FOLDER = "figures"
STAMP = "pytest-claims figure "
"""Stands in the metadata of each image, before a digest of all that it was drawn from."""


class Line(NamedTuple):
    label: Label
    points: dict[str, Series]
    """By step, setting or name. A case that has no result has none."""


class Panel(NamedTuple):
    title: Label
    lines: list[Line]


class Figure:
    """The figure that a draft in `folder` asks for."""

    def __init__(self, id: str, given: Options, evidence: Evidence, folder: Path, usual: str):
        cases = Selection.cited(id, given, evidence)
        by = cases.parameters(given.items("by")) if "by" in given else cases.leading()
        names, across = _recorded_names(cases, given.names), []
        if all(_is_single(entry, names) for entry in cases.entries if entry.has_result):
            across = ([name for name in cases.varying if name not in by] or by)[-1:]
            by = [name for name in by if name not in across]
        self.options = given
        self.panels = _panels(cases, by, across, names)
        self.lines = [line for panel in self.panels for line in panel.lines]
        if not any(series.numeric for line in self.lines for series in line.points.values()):
            raise Uncitable(f"'{id}' has no numbers to draw: name what record() kept")
        steps = cases.ordered(step for line in self.lines for step in line.points)
        numeric = all(setting(step) is not None for step in steps)
        self.kind = given.choice("kind", KINDS, "lines" if numeric else "dots")
        self.steps = dict(zip(steps, cases.label(steps), strict=True))
        """What to call each place along the horizontal axis."""
        self.spread = given.choice("spread", summaries.BANDS, "sd")
        self.extent = cases.extent(
            s.seeds for line in self.lines for s in line.points.values() if s.items
        )
        self.legend = cases.label(name for name in by if name not in _UNTITLED)
        self.xlabel, self.ylabel = self._axis_labels(cases, given, across)
        self.scales = [given.choice(f"{a}scale", ("linear", "log", "symlog")) for a in "xy"]
        self.limits = [_pair(given, f"{axis}lim") for axis in "xy"]
        self.size = _pair(given, "size")
        self.format = given.choice("format", FORMATS, usual)
        style = given.text("style")
        self.style: Path | str = folder / style if (folder / style).is_file() else style
        if isinstance(self.style, str) and re.search(r"[/\\]|\.mplstyle$", style):
            raise Uncitable(f"the style sheet {folder / style} does not exist")
        cases.check_labels()
        self._check(numeric)
        self.warnings = cases.warnings()
        drawn = sorted(item for item in given.given.items() if item[0] not in PLACING)
        request = msgspec.json.encode([id, given.names, drawn])
        title = re.sub(r"[^a-z0-9]+", "-", " ".join([id, *given.names]).lower())[:60].strip("-")
        self.file = f"{FOLDER}/{title or 'figure'}-{outputs.digest(request)[:8]}.{self.format}"
        """Where it is kept, from the folder of the file that shows it."""
        self.stamp = STAMP + outputs.digest(request + self._sources())

    def is_in(self, path: Path) -> bool:
        """Whether `path` holds this figure, as drawn by any version of matplotlib."""
        return path.is_file() and self.stamp.encode() in path.read_bytes()

    def _axis_labels(self, cases: Selection, given: Options, across: list[str]) -> tuple[str, str]:
        shown = given.names[0] if len(given.names) == 1 else cases.id
        [y] = cases.label([shown])
        if "percent" in given:
            y = type(y)(f"{y} (%)")
        x, *_ = *cases.label(name for name in across if name not in _UNTITLED), ""
        usual = {"lines": (x or "step", y), "dots": (x, y)}
        x, y = usual.get(self.kind, ("", ""))
        return (
            given.text("xlabel") if "xlabel" in given else x,
            given.text("ylabel") if "ylabel" in given else y,
        )

    def _check(self, numeric: bool) -> None:
        if len(self.lines) > LINE_LIMIT or len(self.panels) > PANEL_LIMIT:
            raise Uncitable(
                f"a figure holds {LINE_LIMIT} lines in {PANEL_LIMIT} panels at most: "
                "choose fewer with where="
            )
        if self.kind == "lines" and not numeric:
            raise Uncitable("kind=lines needs a list, or numbers as keys: write kind=dots")
        if self.kind == "points" and len(self.steps) != 2:
            raise Uncitable(f"kind=points needs pairs of numbers, not {len(self.steps)} in a row")
        if self.size and not all(0.5 <= inches <= 50 for inches in self.size):
            raise Uncitable("size= takes the width and the height in inches, from 0.5 to 50")
        for option, count in (("xticks", len(self.steps)), ("yticks", len(self.panels[0].lines))):
            fits = self.kind == "grid" or (self.kind, option) == ("dots", "xticks")
            if option in self.options and not fits:
                raise Uncitable(f"{option}= names the places of a grid or of dots: remove it")
            if option in self.options and len(self.options.items(option)) != count:
                raise Uncitable(f"{option}= needs {count} names, with commas between them")

    def _sources(self) -> bytes:
        lines = [
            ([*map(str, label)], {step: s.by_seed for step, s in points.items()})
            for label, points in self.lines
        ]
        style = drafts.read(self.style) if isinstance(self.style, Path) else ""
        titles = [[*map(str, panel.title), len(panel.lines)] for panel in self.panels]
        return msgspec.json.encode(
            [lines, titles, [*map(str, (*self.legend, self.xlabel))], self.extent, style]
        )


_UNTITLED = (selection.UNNAMED, selection.CLAIM)


def parse(items: Iterable[str]) -> Options:
    return Options(items, (*OPTIONS, *selection.OPTIONS), FLAGS)


def is_drawn(path: Path) -> bool:
    return path.is_file() and STAMP.encode() in path.read_bytes()


def remove_unused(folder: Path, before: str, after: str) -> None:
    """Delete the images that a generated file in `folder` has ceased to show."""
    for file in re.findall(rf"{FOLDER}/[a-z0-9-]+\.(?:{'|'.join(FORMATS)})", before):
        if file not in after and is_drawn(folder / file):
            (folder / file).unlink()


def _recorded_names(cases: Selection, names: list[str]) -> list[str]:
    """The recorded names or arms that a draft's `names` stand for."""
    finished = [entry for entry in cases.entries if entry.has_result]
    known = {key(name): name for entry in finished for name in (*entry.recorded, *entry.arms)}
    for name in names:
        if key(name) not in known:
            has = f"; it has {', '.join(known.values()) or 'nothing'}"
            hint = suggestion(name, known.values()) or has
            raise Uncitable(f"'{cases.id}' has recorded no '{name}'{hint}")
    return [known[key(name)] for name in names]


def _is_single(entry: Entry, names: list[str]) -> bool:
    """Whether the figure takes one number per seed from the entry."""
    if len(names) != 1:
        return not names and not entry.arms
    return not any(isinstance(item, list | dict) for item in entry.recorded.get(names[0], []))


def _panels(cases: Selection, by: list[str], across: list[str], names: list[str]) -> list[Panel]:
    """A line per setting of `by`, in a panel per setting of the parameters that remain.

    The line runs along what was recorded, or else along the parameter `across`.
    """
    others = [name for name in cases.varying if name not in by + across]
    cases.require([*others, *by, *across], "by=")
    entries = {cases.setting(entry, [*others, *by, *across]): entry for entry in cases.entries}
    panels: dict[Setting, dict[Setting, dict[str, Series]]] = defaultdict(lambda: defaultdict(dict))
    for entry in map(entries.__getitem__, cases.settings([*others, *by, *across])):
        lines, case = panels[cases.setting(entry, others)], cases.setting(entry, by)
        found = [*_series(entry, names)] if entry.has_result else []
        if across:
            [step] = cases.setting(entry, across)
            lines[case][step] = found[0][1] if found else Series([None])
            continue
        for (*group, last), series in found:
            lines[(*case, *map(str, group))][str(last)] = series
        if not found:
            lines[(*case, "missing" if entry.has_result else entry.verdict)] = {}
    return [
        Panel(cases.title(others, title), [Line(cases.label(each), lines[each]) for each in lines])
        for title, lines in panels.items()
    ]


def _series(entry: Entry, names: list[str]) -> Iterator[tuple[Address, Series]]:
    """Each series to draw, with its address, whose last step places it along the axis."""
    if not names and not entry.arms and not entry.is_exact:
        yield (entry.name,), Series(fields.per_run(entry, entry.values))
    arms = {name: fields.per_run(entry, arm) for name, arm in fields.arms(entry).items()}
    for name in names or arms:
        for address, series in elements({**arms, **entry.recorded}.get(name, [])).items():
            if series.numeric or not series.items:
                yield address if address and len(names) == 1 else (name, *address), series


def _pair(given: Options, option: str) -> tuple[float, float] | None:
    if option not in given:
        return None
    match [setting(item) for item in given.items(option)]:
        case [float(first), float(second)]:
            return first, second
    raise Uncitable(f"{option}={given.text(option)}: give two numbers, as in {option}={{1, 3}}")
