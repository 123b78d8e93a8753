"""How the report shows what `record()` kept: as curves, or else in tables."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from pytest_claims.lock.entry import Entry
from pytest_claims.stats.rounding import fixed
from pytest_claims.writeup.recorded import Address, Series, elements, label, setting
from pytest_claims.writeup.report.plots import Curve

MOST_CELLS = 400
MOST_CURVES = 12
MOST_LISTED = 20_000


class Table(NamedTuple):
    caption: str
    head: list[str]
    rows: list[list[str]]

    @property
    def width(self) -> int:
        """About how many characters wide it is."""
        return sum(max(map(len, column)) + 2 for column in zip(self.head, *self.rows, strict=True))


class Listing(NamedTuple):
    """The values behind a plot: named lists, each written out in the order of the seeds."""

    title: str
    rows: list[tuple[str, str]]


class Records:
    def __init__(self, entry: Entry) -> None:
        self.curves: dict[str, dict[str, Curve]] = {}
        """By recorded name, and then by the part of it that each curve is."""
        self.tables: list[Table] = []
        self.listings: list[Listing] = []
        self._rows: list[list[str]] = []
        for name, per_seed in entry.recorded.items():
            self._show(name, per_seed)
        if self._rows:
            several = any(len(per_seed) > 1 for per_seed in entry.recorded.values())
            head = ["Recorded", "Median", "Range"] if several else ["Recorded", "Value"]
            self.tables.insert(0, Table("", head, [row[: len(head)] for row in self._rows]))

    def _show(self, name: str, per_seed: list[Any]) -> None:
        found = elements(per_seed)
        groups: dict[Address, dict[int | str, Series]] = defaultdict(dict)
        for address, series in found.items():
            groups[address[:-1]][address[-1] if address else ""] = series
        steps = [list(group) for group in groups.values()]
        if 0 < len(groups) <= MOST_CURVES and all(
            map(_is_curve, groups, groups.values(), strict=False)
        ):
            self.curves[name] = {
                label("", address): {float(step): series for step, series in group.items()}
                for address, group in groups.items()
            }
            self.listings.append(_listing(name, per_seed, found))
        elif len(found) > MOST_CELLS:
            self._rows.append([name, f"({len(found):,} values: see the record)", ""])
        elif len(groups) > 1 and all(columns == steps[0] for columns in steps):
            columns = [_column([group[step] for group in groups.values()]) for step in steps[0]]
            rows = zip((label(name, address) for address in groups), *columns, strict=True)
            caption = "" if len(per_seed) == 1 else f"{name}: medians over the seeds."
            self.tables.append(Table(caption, ["", *map(str, steps[0])], [*map(list, rows)]))
        else:
            self._rows += [[label(name, a), *_column([s]), _range(s)] for a, s in found.items()]


def listed(values: Iterable[Any]) -> str:
    values = [*values]
    if len(values) > MOST_LISTED:
        return f"({len(values):,} values: see the record)"
    return " ".join("–" if v is None else v if isinstance(v, str) else f"{v:.6g}" for v in values)


def _listing(name: str, per_seed: list[Any], found: dict[Address, Series]) -> Listing:
    title = f"The values of {name}, seed by seed"
    if (count := len(found) * len(per_seed)) > MOST_LISTED:
        return Listing(title, [(name, f"({count:,} values: see the record)")])
    return Listing(title, [(label(name, at), listed(s.by_seed)) for at, s in found.items()])


def _is_curve(address: Address, group: dict[int | str, Series]) -> bool:
    """Numbers at numerical settings, or a list that is no row of a small grid."""
    if any(setting(step) is None for step in group):
        return False
    if isinstance(next(iter(group)), str):
        least = 3
    else:
        least = 20 if address and isinstance(address[-1], int) else 8
    return len(group) >= least and sum(series.numeric for series in group.values()) >= 3


def _column(column: list[Series]) -> list[str]:
    """Medians to the decimals that the large ones need, or to their own where those fall short."""
    numbers = [series for series in column if series.numeric and not series.flaw]
    largest = max((abs(series.median) for series in numbers), default=0)
    large = (series for series in numbers if abs(series.median) >= largest / 10)
    shared = max((series.decimals(series.median) for series in large), default=0)

    def written(series: Series) -> str:
        if series.flaw:
            return f"({series.flaw.removeprefix('is ')})"
        if not series.numeric:
            return str(series.items[0])
        is_hidden = abs(series.median) < 10.0 ** (1 - shared)
        own = series.decimals(series.median)
        return fixed(series.median, max(shared, own) if is_hidden else shared)

    return [*map(written, column)]


def _range(series: Series) -> str:
    if not series.numeric:
        return ""
    return " to ".join(fixed(end, series.decimals(end)) for end in series.range)
