"""The cases of a parametrised result that a table or a figure shows, in the author's order."""

import re
from collections.abc import Iterable, Sequence

from pytest_claims.lock.entry import Entry
from pytest_claims.writeup import fields
from pytest_claims.writeup.drafts import Uncitable, key, suggestion
from pytest_claims.writeup.evidence import UPDATE, Evidence, warnings
from pytest_claims.writeup.options import Markup, Options, split

OPTIONS = ("where", "order", "labels")
UNNAMED = "case"
"""The one parameter of an entry whose lock does not name its parameters."""
CLAIM = "claim"
"""The parameter that tells apart the claims which a `*` matches."""

_BARE = re.compile(r"[-+]?[\d.]+(?:e[-+]?\d+)?|True|False|None")

Setting = tuple[str, ...]
"""A value for each of some parameters."""
Label = tuple[str, ...]
"""Parts that are shown with commas between them. Each is text, or else `Markup`."""


class Selection:
    def __init__(self, id: str, entries: list[Entry], options: Options) -> None:
        several = len({entry.name for entry in entries}) > 1
        self.id = id if several else entries[0].name
        self._parameters = {entry.id: _parameters(entry, several) for entry in entries}
        self.names = [*{name: 0 for each in self._parameters.values() for name in each}]
        self._words = {
            key(word): word
            for each in self._parameters.values()
            for word in (*each, *each.values())
        }
        self._asked = [*options.items("order"), *(word for word, _ in options.pairs("labels"))]
        self._labels = {key(word): Markup(text) for word, text in options.pairs("labels")}
        self._ranks = {key(word): rank for rank, word in enumerate(options.items("order"))}
        self.entries = self._where(entries, options.pairs("where"))
        self.varying = [name for name in self.names if len(self.settings([name])) > 1]

    @classmethod
    def cited(cls, id: str, options: Options, evidence: Evidence) -> Selection:
        """The cases that a draft asks for, none of which may be stale."""
        selection = cls(id, _matching(id, evidence), options)
        finished = (entry for entry in selection.entries if entry.has_result)
        if objections := [why for e in finished if (why := evidence.objection(e, "result"))]:
            raise Uncitable(*objections)
        return selection

    def parameters(self, names: list[str]) -> list[str]:
        """The parameters that an option names."""
        known = {key(name): name for name in self.names}
        for name in names:
            if key(name) not in known:
                hint = suggestion(name, self.names) or f"; it has {', '.join(self.names) or 'none'}"
                if UNNAMED in self.names:
                    hint = f"; this lock does not name its parameters until you run {UPDATE}"
                raise Uncitable(f"'{self.id}' has no parameter '{name}'{hint}")
        return [known[key(name)] for name in names]

    def require(self, shown: Sequence[str], options: str) -> None:
        """Refuse to put several cases in one place."""
        for name in self.varying:
            if name not in shown:
                [value], *_ = self.settings([name])
                raise Uncitable(
                    f"'{self.id}' also varies in '{name}': add that to {options}, "
                    f"or choose one value with where={{{name}={value}}}"
                )
        places: dict[Setting, Entry] = {}
        for entry in self.entries:
            if (other := places.setdefault(self.setting(entry, shown), entry)) is not entry:
                raise Uncitable(
                    f"'{other.id}' and '{entry.id}' show the same parameters: "
                    "tell them apart with pytest's ids="
                )

    def leading(self) -> list[str]:
        """The varying parameters, but for the last if it crosses the others to make a grid."""
        others, last = self.varying[:-1], self.varying[-1:]
        places = len(self.settings(others)) * len(self.settings(last))
        return others if others and places < 2 * len(self.entries) else self.varying

    def setting(self, entry: Entry, names: Sequence[str]) -> Setting:
        return tuple(self._parameters[entry.id].get(name, "") for name in names)

    def settings(self, names: Sequence[str]) -> list[Setting]:
        """Those that occur: first what `order=` lists, then the rest as the test declares them."""
        found = [*dict.fromkeys(self.setting(entry, names) for entry in self.entries)]
        ranks = [
            {value: rank for rank, value in enumerate(self.ordered(values))}
            for values in zip(*found, strict=True)
        ]
        return sorted(found, key=lambda each: [r[v] for r, v in zip(ranks, each, strict=True)])

    def ordered(self, words: Iterable[str]) -> list[str]:
        last = len(self._asked)
        return sorted(dict.fromkeys(words), key=lambda word: self._ranks.get(key(word), last))

    def label(self, words: Iterable[str]) -> Label:
        words = [*words]
        self._words |= {key(word): word for word in words}
        return tuple(self._labels.get(key(word), word) for word in words)

    def title(self, names: Sequence[str], setting: Setting) -> Label:
        """A setting's label, where a bare number or truth value comes with its parameter."""
        parts = zip(self.label(names), self.label(setting), setting, strict=True)
        return tuple(
            type(name)(f"{name} = {shown}") if shown is value and _BARE.fullmatch(value) else shown
            for name, shown, value in parts
        )

    def check_labels(self) -> None:
        """Refuse a word in `order=` or `labels=` that nothing has been called so far."""
        for word in self._asked:
            if key(word) not in self._words:
                hint = suggestion(word, self._words.values()) or ": remove it from order or labels"
                raise Uncitable(f"nothing in '{self.id}' is called '{word}'{hint}")

    def warnings(self) -> list[str]:
        found = []
        for entry in self.entries:
            unfinished = [f"'{entry.id}' has no result, and is shown as '{entry.verdict}'"]
            found += warnings(entry) if entry.has_result else unfinished
        return found

    def extent(self, counts: Iterable[int]) -> str:
        """Such as "3 to 5 seeds", for samples of these sizes."""
        least, *_, most = sorted(2 * [*counts])
        unit = fields.unit(self.entries[0]) + "s" * (most > 1)
        return f"{least} {unit}" if least == most else f"{least} to {most} {unit}"

    def _where(self, entries: list[Entry], pairs: list[tuple[str, str]]) -> list[Entry]:
        allowed: dict[str, set[str]] = {}
        for given, value in pairs:
            [name] = self.parameters([given])
            values = {self._parameters[entry.id].get(name, "") for entry in entries}
            if key(value) not in map(key, values):
                hint = suggestion(value, values) or f"; it has {', '.join(sorted(values))}"
                raise Uncitable(f"'{self.id}' has no case with {name}={value}{hint}")
            allowed.setdefault(name, set()).add(key(value))
        for name, keys in allowed.items():
            entries = [e for e in entries if key(self.setting(e, [name])[0]) in keys]
        if not entries:
            raise Uncitable(f"no case of '{self.id}' meets all of where=")
        return entries


def _matching(id: str, evidence: Evidence) -> list[Entry]:
    """The entries of an id that may hold `*`, or of several with commas between them."""
    if id not in evidence and id not in evidence.groups() and len(ids := split(id, ",")) > 1:
        return [*{e.id: e for each in ids for e in _matching(each, evidence)}.values()]
    pattern = re.compile(".*".join(map(re.escape, key(id).split("*"))))
    groups = evidence.groups()
    entries = [
        entry
        for name, group in groups.items()
        for entry in group
        if pattern.fullmatch(key(name)) or pattern.fullmatch(key(entry.id))
    ]
    if not entries and id not in evidence:
        raise evidence.unknown(id, groups)
    return entries or [evidence.entry(id)]


def _parameters(entry: Entry, with_claim: bool) -> dict[str, str]:
    case = entry.id.removeprefix(entry.name)[1:-1]
    # The lock sorts them by name, but the id has them as the test declares them.
    declared = sorted(entry.parameters.items(), key=lambda item: f"-{case}-".find(f"-{item[1]}-"))
    named = dict(declared) or ({UNNAMED: case} if case else {})
    return {CLAIM: entry.name, **named} if with_claim else named
