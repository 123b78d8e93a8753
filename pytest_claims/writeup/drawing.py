"""A figure as PDF, SVG or PNG. Only this module needs matplotlib."""

import io
import math
import re
import warnings
from collections.abc import Iterable
from itertools import product
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pytest_claims.errors import ClaimsError
from pytest_claims.stats.rounding import fixed
from pytest_claims.writeup import summaries
from pytest_claims.writeup.figures import Figure, Line
from pytest_claims.writeup.options import Markup
from pytest_claims.writeup.palette import COLOURS
from pytest_claims.writeup.recorded import Series
from pytest_claims.writeup.selection import Label

_DASHES = ["-", "--", "-.", ":"]
_MARKERS = "osD^vPX"
_DEFAULTS: dict[str, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.figsize": (5.5, 3.0),
    "font.size": 9,
    "image.cmap": "Blues",
    "legend.frameon": False,
    "lines.markersize": 4,
    "path.simplify": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
    "svg.fonttype": "none",
}
_FIXED = {"svg.hashsalt": "pytest-claims", "text.usetex": False}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_MOST_MARKERS = 20
_MOST_WRITTEN = 150
_MOST_TICKS = 30
_LEGEND_INSIDE = 4
_LEGEND_INCHES = 2.5  # in a narrower panel, a legend would cover the lines
_PANELS_ACROSS = 3
_LETTERS_PER_INCH = 12
_KEY_LETTERS = 4  # the width of a line's sample in a legend


def draw(figure: Figure) -> tuple[bytes, list[str]]:
    """The image, whose bytes depend on nothing but `figure`, and what matplotlib warned of."""
    image = io.BytesIO()
    styles = ["default", _DEFAULTS, *filter(None, [figure.style]), _FIXED]
    try:
        with warnings.catch_warnings(record=True) as warned, mpl.style.context(styles):
            warnings.simplefilter("always", UserWarning)
            if figure.format == "svg":  # where the reader's fonts set the text
                warnings.filterwarnings("ignore", "Glyph .* missing")
            metadata = {"Creator": figure.stamp, **_UNDATED[figure.format]}
            _Drawing(figure).canvas.savefig(image, format=figure.format, metadata=metadata)
    except (OSError, ValueError, OverflowError) as error:
        raise ClaimsError(f"{figure.file} cannot be drawn: {str(error).strip()}") from None
    messages = (str(each.message) for each in warned if each.category is UserWarning)
    return image.getvalue(), [*dict.fromkeys(messages)]


class _Drawing:
    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self._scale: float = 100 if "percent" in figure.options else 1
        self._colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
        self._labels = [*dict.fromkeys(line.label for line in figure.lines)]
        self._handles: dict[Label, Artist] = {}
        self._norm = Normalize()
        columns = min(len(figure.panels), _PANELS_ACROSS)
        rows = math.ceil(len(figure.panels) / columns)
        width, height = mpl.rcParams["figure.figsize"]
        self.canvas = Canvas(figure.size or (width, height * max(1, 0.55 * rows)))
        self._panel_inches = self.canvas.get_figwidth() / columns
        self._all: list[Axes] = []
        draw = {
            "lines": self._lines,
            "dots": self._dots,
            "grid": self._grid,
            "points": self._points,
        }
        for number, panel in enumerate(figure.panels):
            first = self._all[0] if self._all and figure.kind != "grid" else None
            self._all.append(
                axes := self.canvas.add_subplot(rows, columns, number + 1, sharey=first)
            )
            if first and figure.kind == "points":
                axes.sharex(first)
            draw[figure.kind](axes, panel.lines)
            axes.set_title(_joined(panel.title), fontsize="medium")
            axes.set_xlabel(_text(figure.xlabel))
            axes.set_ylabel("" if number % columns else _text(figure.ylabel))
            if first and number % columns:
                axes.tick_params(which="both", labelleft=False)
        for axes, (axis, scale, limits) in product(
            self._all, zip("xy", figure.scales, figure.limits, strict=True)
        ):
            asked = {f"{axis}scale": scale, f"{axis}lim": limits}
            axes.set(**{name: value for name, value in asked.items() if value})
        self._explain()

    def _lines(self, axes: Axes, lines: list[Line]) -> None:
        for line in lines:
            steps = sorted(line.points, key=float)
            x = np.array([*map(float, steps)])
            low, centre, high = self._bands(line.points[step] for step in steps)
            style = self._style(line)
            known = np.pad(np.isfinite(centre), 1)
            # A point between two gaps has no line through it.
            marked = known[1:-1] & (~(known[:-2] | known[2:]) | (len(x) <= _MOST_MARKERS))
            style |= {"markevery": marked} if marked.any() else {"marker": ""}
            [self._handles[line.label]] = axes.plot(x, centre, **style)
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
            self._cross(axes, [float(step) for step in steps if line.points[step].flaw], line)
        if all(float(step).is_integer() for step in self._figure.steps):
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    def _dots(self, axes: Axes, lines: list[Line]) -> None:
        places = {step: place for place, step in enumerate(self._figure.steps)}
        width = 0.7 / len(lines)
        for number, line in enumerate(lines):
            style = self._style(line, linestyle="")
            self._handles[line.label] = Line2D([], [], **style)
            for step, series in line.points.items():
                at = places[step] - 0.35 + width * (number + 0.5)
                across = at + width * np.linspace(-0.3, 0.1, len(series.items))
                axes.plot(across, np.multiply(series.items, self._scale), alpha=0.6, **style)
                low, centre, high = self._bands([series])[:, 0]
                axes.plot([at + width / 4] * 2, [low, high], "-", color="0.15")
                axes.plot(at + width / 4, centre, "_", color="0.15", markersize=7)
                self._cross(axes, [at] if series.flaw else [], line)
        self._name_steps(axes)
        axes.set_xlim(-0.5, len(places) - 0.5)

    def _grid(self, axes: Axes, lines: list[Line]) -> None:
        cells = self._centres(lines)
        self._norm.autoscale_None(np.ma.masked_invalid(self._centres(self._figure.lines)))
        rows, columns = cells.shape
        edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
        mesh = axes.pcolormesh(*edges, cells, norm=self._norm)
        if cells.size * len(self._figure.panels) > _MOST_WRITTEN:
            self.canvas.colorbar(mesh)
        else:
            largest = np.abs(np.nan_to_num(cells)).max() or 1
            decimals = max(0, (1 if largest < 1 else 2) - math.floor(math.log10(largest)))
            colours = mesh.to_rgba(np.ma.masked_invalid(cells))
            is_dark = (colours[..., :3] @ [0.3, 0.6, 0.1] < 0.5) & np.isfinite(cells)
            for (row, column), number in np.ndenumerate(cells):
                text = fixed(float(number), decimals) if math.isfinite(number) else "×"
                ink = "white" if is_dark[row, column] else "black"
                axes.text(column, row, text, ha="center", va="center", color=ink)
        self._name_steps(axes)
        names = self._ticks("y", (Markup(_joined(line.label)) for line in lines))[:rows]
        axes.set_yticks(*_sparse(names))
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    def _points(self, axes: Axes, lines: list[Line]) -> None:
        for line in lines:
            pairs = np.array([series.by_seed for series in line.points.values()] or [[], []], float)
            style = self._style(line, linestyle="", alpha=0.7)
            [self._handles[line.label]] = axes.plot(*pairs * self._scale, **style)
        axes.set_aspect("equal", adjustable="box" if len(self._figure.panels) > 1 else "datalim")

    def _explain(self) -> None:
        """Add the title, the legend and a note that says what is drawn."""
        figure = self._figure
        if "title" in figure.options:
            self.canvas.suptitle(_text(figure.options.text("title")), fontsize="large")
        points = [series for line in figure.lines for series in line.points.values()]
        band = summaries.BANDS[figure.spread]
        what = {"grid": f"{band.split()[0]} over", "points": "each of"}.get(
            figure.kind, f"{band} over"
        )
        notes = [f"{what} {figure.extent}"] if any(series.seeds > 1 for series in points) else []
        if figure.kind in ("lines", "dots") and any(series.flaw for series in points):
            notes.append("×: a seed has no value")
        if notes and "nonote" not in figure.options:
            self.canvas.supxlabel("; ".join(notes), x=0.99, ha="right", size="small", color="0.35")
        if any(self._handles):
            self._legend()

    def _legend(self) -> None:
        """Inside the last panel if there is room, or else above the panels, or beside them."""
        figure, labels = self._figure, [label for label in self._labels if label]
        owner: Axes | Canvas = self._all[:_PANELS_ACROSS][-1]
        layout: dict[str, Any] = {"title": _joined(figure.legend)}
        is_short = figure.kind == "lines" and len(labels) <= _LEGEND_INSIDE
        is_narrow = self._panel_inches < _LEGEND_INCHES
        letters = sum(len(_joined(label)) + _KEY_LETTERS for label in labels)
        fits_above = letters <= _LETTERS_PER_INCH * self.canvas.get_figwidth()
        if is_short and is_narrow and fits_above and "title" not in figure.options:
            owner = self.canvas
            layout = {"loc": "outside upper center", "ncols": len(labels), "columnspacing": 1}
        elif is_narrow or not is_short:
            layout |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            layout |= {"ncols": math.ceil(len(labels) / 14)}
        legend = owner.legend(
            [self._handles[label] for label in labels],
            ["-"] * len(labels),  # older versions drop a label that begins with _
            **layout,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(_joined(label))

    def _cross(self, axes: Axes, places: list[float], line: Line) -> None:
        """Mark, at the foot of the plot, where a seed has no finite number."""
        if places:
            colour, foot = self._style(line)["color"], axes.get_xaxis_transform()
            axes.plot(places, [0.02] * len(places), "x", color=colour, transform=foot)

    def _name_steps(self, axes: Axes) -> None:
        places, names = _sparse(self._ticks("x", self._figure.steps.values()))
        is_crowded = len(names) * max(map(len, names)) > _LETTERS_PER_INCH * self._panel_inches
        slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(places, names, **slanted if is_crowded else {})

    def _style(self, line: Line, **changes: Any) -> dict[str, Any]:
        """The same in every panel. Lines differ in more than colour, for readers in grey."""
        number = self._labels.index(line.label)
        return {
            "color": self._colours[number % len(self._colours)],
            "linestyle": _DASHES[number % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
            **changes,
        }

    def _centres(self, lines: list[Line]) -> NDArray[np.float64]:
        rows = (
            [line.points.get(step, Series([])) for step in self._figure.steps] for line in lines
        )
        return np.array([self._bands(row)[1] for row in rows])

    def _bands(self, points: Iterable[Series]) -> NDArray[np.float64]:
        """The lower edges, the centres and the upper edges, with NaN where no seed has a number."""
        spread, gap = self._figure.spread, (math.nan,) * 3
        rows = [summaries.band(each.items, spread) if each.numeric else gap for each in points]
        return np.asarray(np.reshape(rows, (-1, 3)).T * self._scale)

    def _ticks(self, axis: str, usual: Iterable[str]) -> list[str]:
        given = [Markup(name) for name in self._figure.options.items(f"{axis}ticks")]
        return [_text(name) for name in given or usual]


def _text(text: str) -> str:
    """An author's `$...$` is maths, and LaTeX's escapes are undone. Other text stays as it is."""
    if not isinstance(text, Markup):
        return text.replace("$", r"\$")
    return re.sub(r"(\$.*?\$)|\\([%&_#])", lambda found: found[1] or found[2], text)


def _joined(label: Iterable[str]) -> str:
    return ", ".join(map(_text, label))


def _sparse(names: list[str]) -> tuple[range, list[str]]:
    """The places and the names of as many ticks as can be read."""
    stride = math.ceil(len(names) / _MOST_TICKS)
    return range(0, len(names), stride), names[::stride]
