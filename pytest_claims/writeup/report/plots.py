"""The report's plots, as SVG.

Horizontal positions are percentages, so a plot fits any width while its text keeps its size.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import fields, summaries
from pytest_claims.writeup.outputs import slug
from pytest_claims.writeup.pages import environment
from pytest_claims.writeup.palette import COLOURS
from pytest_claims.writeup.recorded import Series
from pytest_claims.writeup.report.axis import Axis

MOST_DOTS = 2000
MOST_POINTS = 1000
_PITCH = 6
"""The pixels from one dot to the next in a heap."""
_HEAP_ROWS = 8
_CHARACTER = 7
"""The pixels that a digit takes."""
_DASHES = ["", "7 3", "2 3", "9 3 2 3"]

Curve = dict[float, Series]
Points = list[tuple[float, float]]


class Plot(NamedTuple):
    file: str
    caption: str
    body: str
    """SVG elements, which may reach into the margins."""
    height: int
    left: int = 22
    legend: Sequence[Line] = ()

    def standalone(self) -> str:
        return _draw("standalone.svg", plot=self)


class Line(NamedTuple):
    """A curve in the units of its axes, as pieces that end where no seed has a number."""

    name: str
    colour: str
    dashes: str
    medians: list[Points]
    bands: list[Points]
    flaws: list[float]


class _Row(NamedTuple):
    name: str
    top: int
    dots: list[tuple[float, float, int]]


def of_values(entry: Entry) -> Iterator[Plot]:
    """The arms of a comparison; then the values and the interval, against what was required."""
    unit = fields.unit(entry) + (" and task" if entry.tasks > 1 else "")
    if arms := fields.arms(entry):
        x = Axis(value for values in arms.values() for value in values)
        yield _strip(f"{entry.id} arms", f"Both arms: a dot for each {unit}.", x, arms, None)
    if entry.is_exact or entry.estimate is None or (entry.is_measure and not entry.interval):
        return
    values = [] if entry.statistic == "wins" else entry.values
    edges = (entry.region.low, entry.region.high) if entry.region else ()
    marks = [entry.estimate, *edges, entry.reported, *(entry.interval or ())]
    marks += [0, 1] if entry.statistic in ("rate", "wins") else []
    x = Axis([*values, *(mark for mark in marks if mark is not None)])
    name = " minus ".join(arms) if values else ""
    caption = f"The {entry.statistic_name} and its interval"
    caption += f", under a dot for each {unit}." if values else "."
    yield _strip(entry.id, caption, x, {name: values}, entry)


def of_curves(title: str, file: str, curves: dict[str, Curve]) -> Plot:
    """The median over the seeds at each setting, within their range."""
    steps = sorted({step for curve in curves.values() for step in curve})
    # Such settings as learning rates would crowd into the first tenth of a linear axis.
    least, middle, most = steps[0], statistics.median_low(steps), steps[-1]
    x = Axis(steps, log=least > 0 and most >= 100 * least and most >= 10 * middle)
    known = [series for curve in curves.values() for series in curve.values() if series.numeric]
    y = Axis(end for series in known for end in series.range)
    lines = [_line(number, name, curves[name], x, y) for number, name in enumerate(curves)]
    caption = title + ": the median and the range of the seeds" * any(s.seeds > 1 for s in known)
    caption += ". A cross marks where a seed has no finite value" * any(e.flaws for e in lines)
    body = _draw("curves.svg", title=title, x=x, y=y, lines=lines)
    left = 12 + _CHARACTER * max(len(text) for _, text in y.ticks)
    legend = [line for line in lines if line.name]
    return Plot(f"{slug(file)}.svg", f"{caption}.", body, 210, left, legend)


def _strip(
    name: str, caption: str, x: Axis, samples: dict[str, list[float]], entry: Entry | None
) -> Plot:
    rows, top = [], 22 if entry and entry.region else 4
    for label, values in samples.items():
        top += 16 * bool(label)
        dots, height = _heaps([x(value) for value in values])
        rows.append(_Row(label, top, dots))
        top += height + 8
    floor = top + 20 * bool(entry)
    passes = fields.passes(entry) if entry and entry.statistic == "rate" else None
    reported = entry and fields.reported(entry)
    context = {
        "entry": entry,
        "passes": passes,
        "reported": reported,
        "title": f"{name}: {caption}",
    }
    body = _draw("strip.svg", x=x, rows=rows, floor=floor, **context)
    height = floor + 24 + 15 * (bool(reported) + (passes is not None))
    return Plot(f"{slug(name)}.svg", caption, body, height)


def _heaps(places: list[float]) -> tuple[list[tuple[float, float, int]], int]:
    """A dot for each place, with a shift across and down that keeps it clear of its like."""
    if len(places) > MOST_DOTS:  # evenly by rank, with both extremes
        places = sorted(places)
        places = [places[n * (len(places) - 1) // (MOST_DOTS - 1)] for n in range(MOST_DOTS)]
    heaps = defaultdict(list)
    for place in places:
        heaps[round(place / 1.5)].append(place)
    largest = max(map(len, heaps.values()), default=0)
    depth = min(largest, max(_HEAP_ROWS, math.ceil(largest / 7)))
    dots = []
    for heap in heaps.values():
        middle = (len(heap) - 1) // depth / 2
        for number, place in enumerate(heap):
            across, up = divmod(number, depth)
            dots.append((place, (across - middle) * _PITCH, (depth - up) * _PITCH))
    return dots, depth * _PITCH


def _line(number: int, name: str, curve: Curve, x: Axis, y: Axis) -> Line:
    medians, bands = [], []
    for is_known, run in groupby(sorted(curve), lambda step: curve[step].numeric):
        if not is_known:
            continue
        edges = [(step, summaries.band(curve[step].items, "range")) for step in run]
        low, median, high = (
            _thinned([(x(step), round(100 - y(band[level]), 2)) for step, band in edges])
            for level in range(3)
        )
        medians.append(median)
        bands.append(low + high[::-1])
    flaws = [*dict.fromkeys(x(step) for step, series in curve.items() if series.flaw)]
    flaws = [*{int(place / 2.5): place for place in flaws}.values()]  # as many as can be told apart
    colour, dashes = COLOURS[number % len(COLOURS)], _DASHES[number % len(_DASHES)]
    return Line(name, colour, dashes, medians, bands, flaws)


def _thinned(points: Points) -> Points:
    """The highest and the lowest point in each sliver of the axis, so that no spike is lost."""
    if len(points) <= MOST_POINTS:
        return points
    kept = {points[0], points[-1]}
    for _, sliver in groupby(points, lambda point: int(point[0] * MOST_POINTS / 200)):
        lowest, *_, highest = sorted(2 * [*sliver], key=lambda point: point[1])
        kept |= {lowest, highest}
    return sorted(kept)


def _draw(template: str, **context: object) -> str:
    return environment().get_template(template).render(context)
