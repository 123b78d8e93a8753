"""The tables that end a run."""

from collections import Counter
from typing import Any

from pytest_claims.lock.comparison import Comparison, by_urgency, tally
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.stats.rounding import fixed, places, with_interval

Row = tuple[list[str], str | None]
"""Cells, and the colour of the second."""


def write(terminal: Any, entries: dict[str, Entry], comparisons: dict[str, Comparison]) -> None:
    """Print each claim's result, and then what the gate makes of it."""
    if ordered := sorted(entries.values(), key=lambda each: (each.name, each.position, each.id)):
        head = ["claim", "verdict", "estimate [interval]", "required", "reported", "seeds", "arms"]
        _table(terminal, head, [_row(entry) for entry in ordered])
        terminal.line("")
        _remarks(terminal, ordered)
    if comparisons:
        _gate(terminal, list(comparisons.values()))


def _row(entry: Entry) -> Row:
    reported = "" if entry.reported is None else f"{entry.reported:.12g}"
    cells = [entry.id, entry.verdict, _found(entry), entry.requirement, reported]
    cells += [_size(entry), _arms(entry)]
    if entry.verdict in ("measured", "supported") and entry.expect == "supported":
        return cells, "green"
    return cells, "yellow" if entry.verdict in (entry.expect, "skipped") else "red"


def _found(entry: Entry) -> str:
    if entry.estimate is None:
        return ""
    if entry.interval is None:
        return f"{entry.estimate:.12g}"
    caveat = f" ({entry.caveat})" if entry.caveat and entry.is_measure else ""
    return with_interval(entry.estimate, entry.span) + caveat


def _size(entry: Entry) -> str:
    if not entry.existing_runs:
        return str(entry.seeds) if entry.uses_seeds and entry.verdict != "skipped" else ""
    columns = [entry.arms[arm] for arm in entry.arm_order or ()] or [entry.values]
    runs = " and ".join(dict.fromkeys(str(len(column) // entry.tasks) for column in columns))
    return f"{runs} runs" + (f" × {entry.tasks} tasks" if entry.tasks > 1 else "")


def _arms(entry: Entry) -> str:
    if not entry.arm_order or entry.estimate is None:
        return ""
    means = {arm: sum(entry.arms[arm]) / len(entry.arms[arm]) for arm in entry.arm_order}
    decimals = places(max(means.values(), key=abs), entry.span)
    return "means: " + ", ".join(f"{arm} {fixed(mean, decimals)}" for arm, mean in means.items())


def _remarks(terminal: Any, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.verdict == entry.expect and entry.because:
            terminal.line(f"{entry.id} is {entry.verdict}: {entry.because}")
        if entry.verdict == "error" and entry.message:
            terminal.line(f"{entry.id}: {entry.message.splitlines()[0]}")
        for note in entry.notes:
            terminal.line(f"{entry.id}: {note}")
    counts = Counter(entry.verdict for entry in entries)
    terminal.line("verdicts: " + ", ".join(f"{n} {verdict}" for verdict, n in counts.most_common()))
    if any(entry.statistic == "median" for entry in entries):
        terminal.line('a median says "in most seeds", not "on average"')


def _gate(terminal: Any, comparisons: list[Comparison]) -> None:
    terminal.line(f"against {LOCK_NAME}: {tally(comparisons)}")
    if moved := by_urgency(comparisons):
        head = ["claim", "gate", "old", "new", "change [interval]", "why"]
        _table(terminal, head, [_gate_row(each) for each in moved])
    for each in moved:
        if each.status == "skipped" and each.old not in ("", "skipped"):
            terminal.line(f"{each.id} is locked, but was skipped")
    if differs := sorted({what for each in comparisons for what in each.differs}):
        terminal.line(f"differs from the lock: {', '.join(differs)}")


def _gate_row(each: Comparison) -> Row:
    why = "; ".join(each.reasons).partition("\n")[0]
    unsure = each.status in ("cannot tell", "skipped")
    colour = "red" if each.fails else "yellow" if unsure else "green"
    return [each.id, each.status, each.old, each.new, each.change, why], colour


def _table(terminal: Any, head: list[str], rows: list[Row]) -> None:
    """Columns that no row fills are left out."""
    columns = [each for each in zip(head, *(r for r, _ in rows), strict=True) if any(each[1:])]
    widths = [max(map(len, column)) for column in columns]
    colours = [None, *(colour for _, colour in rows)]
    for cells, colour in zip(zip(*columns, strict=True), colours, strict=True):
        first, second, *rest = (cell.ljust(w) for cell, w in zip(cells, widths, strict=True))
        terminal.write(f"{first}  ", bold=not colour)
        terminal.write(second, **{colour or "bold": True})
        terminal.line(f"  {'  '.join(rest)}".rstrip(), bold=not colour)
