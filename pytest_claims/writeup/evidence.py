"""A record beside the checkout that it describes: what may be cited, and why not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.evaluation import find_discrepancy
from pytest_claims.lock.staleness import Checkout
from pytest_claims.stats.cautions import cautions
from pytest_claims.writeup import fields, options
from pytest_claims.writeup.drafts import Uncitable, key, suggestion
from pytest_claims.writeup.fields import ALIKE, WITH_VERDICT, Fields, Unfit
from pytest_claims.writeup.values import DEFAULT, Style, Value, counted
lazy from pytest_claims.lock.history import describe_commits

SUGGESTIONS = 20
"""Each suggestion searches all the names, so only the first few mistakes get one."""

CITABLE = {
    "claim": ("supported",),
    "refuted": ("refuted",),
    "result": ("supported", "refuted", "inconclusive", "measured"),
}
"""The states that each verb accepts."""

UPDATE = "`pytest --claims-update`"


class Cited(NamedTuple):
    entry: Entry
    field: str
    value: Value
    style: Style


def spellings(id: str) -> list[str]:
    """An id as typed, and as pytest escapes its parameters if that differs."""
    head, bracket, tail = id.partition("[")
    escaped = head + bracket + tail.encode("unicode_escape").decode()
    return [id] if id.isascii() or escaped == id else [id, escaped]


class Evidence:
    def __init__(self, lock: Path, root: Path | None = None) -> None:
        self._lock = lock
        self.entries = lockfile.read(lock)
        self._by_key: dict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries.values():
            for spelling in spellings(entry.id):
                self._by_key[key(spelling)].append(entry)
        checkout = Checkout(root or lock.parent)
        self.changed = cache(lambda id: checkout.changed(self.entries[id].uses))
        """The files that are no longer what a claim used."""
        self.find_discrepancy = cache(lambda id: find_discrepancy(self.entries[id]))
        """How a locked result differs from what its values give."""
        self.fields = cache(lambda id: Fields(self.entries[id]))
        self.groups = cache(self._groups)
        """The entries by their id without parameters, each list in the order of its parameters."""
        self.cited: dict[str, Entry] = {}
        """By id, the entries that a citation, table or figure has asked for."""
        self._suggested = 0

    def __contains__(self, id: str) -> bool:
        return key(id) in self._by_key

    def state(self, entry: Entry) -> str:
        """The verdict, unless it no longer speaks for the checkout."""
        if entry.has_result and (self.changed(entry.id) or self.find_discrepancy(entry.id)):
            return "stale"
        return entry.verdict

    @cached_property
    def commits(self) -> dict[str, str]:
        """By id, the commit to show as a result's origin."""
        return describe_commits(self._lock, self.entries.values())

    def is_ambiguous(self, entry: Entry) -> bool:
        """Whether its id could mean another entry, now or after parameters are reordered."""
        return self._ambiguity(entry) is not None

    def cite(self, verb: str, id: str, words: list[str], separator: str = " ") -> Cited:
        """The value that a citation asks for, where `words` are its field and its options."""
        entry = self.entry(id)
        if objection := self.objection(entry, verb):
            raise Uncitable(objection)
        if not words:
            return Cited(entry, *self.field(entry, _default(verb)), DEFAULT)
        style, parts = DEFAULT, list[str]()
        for word in words:
            if word in ("percent", "plain") and (parts or not self.fields(entry.id).get(word)):
                style = style._replace(**{word: True})
            elif word.startswith("digits="):
                style = style._replace(digits=options.digits(word.removeprefix("digits=")))
            else:
                parts.append(word)
        name, value = self.field(entry, separator.join(parts) or _default(verb))
        if style != DEFAULT and not value.numbers:
            raise Uncitable(
                f"this citation of '{entry.id}' gives text: remove digits=, percent and plain"
            )
        if style.plain and not value.has_plain:
            raise Uncitable(
                f"'{name}' of '{entry.id}' is not one finite number, which plain needs: "
                "cite another field, such as estimate, low or high"
            )
        return Cited(entry, name, value, style)

    def entry(self, id: str) -> Entry:
        if id in self:
            return self._by_key[key(id)][0]
        if group := self.groups().get(id):
            raise Uncitable(f"'{id}' is parametrised: cite one case, such as '{group[0].id}'")
        raise self.unknown(id, self.entries)

    def unknown(self, id: str, known: Iterable[str]) -> Uncitable:
        hint = self._nearest(id, known) or f"; {UPDATE} adds new ones"
        return Uncitable(f"unknown claim '{id}'{hint}")

    def objection(self, entry: Entry, verb: str) -> str | None:
        """Why `verb` cannot cite the entry, with the remedy."""
        self.cited[entry.id] = entry
        why = self._ambiguity(entry) or self._misfit(entry, verb)
        return why and f"{'measure' if entry.is_measure else 'claim'} '{entry.id}' {why}"

    def field(self, entry: Entry, field: str) -> tuple[str, Value]:
        found = self.fields(entry.id).get(field)
        if found is None:
            raise Uncitable(f"claim '{entry.id}' {self._lacks(entry, field)}")
        name, value = found
        if isinstance(value, Unfit):
            raise Uncitable(f"'{name}' of claim '{entry.id}' {value.why}")
        return name, value

    def _ambiguity(self, entry: Entry) -> str | None:
        if twins := [each for each in self._by_key[key(entry.id)] if each is not entry]:
            return f"differs from '{twins[0].id}' {ALIKE}"
        for name in entry.numbered_parameters:
            return (
                f"is named by the place of its '{name}' in a list, which an edit can hand to "
                f"another value: name the values with ids= in parametrize, and run {UPDATE}"
            )
        return None

    def _misfit(self, entry: Entry, verb: str) -> str | None:
        state = self.state(entry)
        if state in CITABLE[verb]:
            return None
        if not self.changed(entry.id) and (discrepancy := self.find_discrepancy(entry.id)):
            return f"needs an update: {discrepancy}; run {UPDATE}"
        reason = " ".join(entry.message.split())
        reason = reason and f" ({reason})"
        return {
            "stale": f"is stale: {', '.join(self.changed(entry.id))} changed after the lock; "
            f"run {UPDATE}",
            "refuted": "is unsupported: it was refuted, so cite it with `refuted`, not `claim`",
            "supported": "is supported, so cite it with `claim`, not `refuted`",
            "measured": "has no verdict, so cite it with `result`",
            "inconclusive": "is unsupported: inconclusive after "
            f"{counted(entry.seeds, fields.unit(entry))}; "
            f"cite it as such with `result`, or run {UPDATE} with more seeds",
            "skipped": f"was skipped{reason}: run {UPDATE} where it can run",
            "error": f"is unsupported: it ended in an error{reason}; fix that and run {UPDATE}",
        }[state]

    def _lacks(self, entry: Entry, field: str) -> str:
        names = self.fields(entry.id).names()
        if part := next((name for name in names if name.startswith(f"{field}[")), None):
            return f"has several values under '{field}': cite one, such as '{part}'"
        offered = dict.fromkeys(name.partition("[")[0] for name in names)
        hint = self._nearest(field, names) or f"; it has {', '.join(offered)}"
        return f"has no field '{field}'{hint}"

    def _groups(self) -> dict[str, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries.values():
            groups[entry.name].append(entry)
        return {id: sorted(group, key=lambda each: each.position) for id, group in groups.items()}

    def _nearest(self, name: str, names: Iterable[str]) -> str:
        self._suggested += 1
        return suggestion(name, names) if self._suggested <= SUGGESTIONS else ""


def notes(entry: Entry) -> list[str]:
    """What a reader should know of a result. An older lock may not have noted all of it."""
    found = cautions(entry, entry.values) if entry.has_result else []
    return [*dict.fromkeys([*entry.notes, *found])]


def warnings(entry: Entry) -> list[str]:
    """The same, for an author who cites it."""
    return [f"'{entry.id}': {note}" for note in notes(entry)]


def describe_variables(entries: Iterable[Entry]) -> list[str]:
    """Return a line for each set of environment variables under which `entries` were computed."""
    ids_by_names = defaultdict(list)
    for entry in entries:
        if entry.uses.variables:
            ids_by_names[", ".join(sorted(entry.uses.variables))].append(f"'{entry.id}'")
    return [
        f"computed with {names} set in the environment: {', '.join(ids)}"
        for names, ids in ids_by_names.items()
    ]


def mismatches(cited: list[Cited]) -> Iterator[tuple[int, str]]:
    """The citations, by index, of an estimate that is not the difference of its cited arms."""
    with_arm = {each.entry.id for each in cited if each.field in each.entry.arms}
    for index, (entry, field, value, style) in enumerate(cited):
        if entry.id not in with_arm or field not in ("", WITH_VERDICT, "estimate"):
            continue
        gap = fields.difference(entry)
        if not gap or not value.numbers or entry.statistic == "wins":
            continue
        if (shown := gap.numbers[0].written(style)) != value.numbers[0].written(style):
            yield (
                index,
                f"the arms of '{entry.id}' differ by {shown}, not by this {entry.statistic_name}: "
                "beside the arms, cite the field `difference`",
            )


def _default(verb: str) -> str:
    return WITH_VERDICT if verb == "result" else ""
