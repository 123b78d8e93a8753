"""Which names of which files some code uses, followed from file to file."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise

from pytest_claims.cache.source import EVERYTHING, Part, Source, normalize_entries
from pytest_claims.cache.syntax import Chain


def reach(
    entries: Mapping[str, Iterable[str]],
    source: Callable[[str], Source],
    *,
    loads: Callable[[str, Part], Iterable[str]] | None = None,
    mentioned: Iterable[Chain] = (),
) -> dict[str, frozenset[str]]:
    """By file, the names through which it is entered, starting from `entries`.

    Give `loads` for code that ran unwatched. It finds the files that a part imports, and a module
    that is passed around then counts whole, since nobody saw which of its names were asked for.
    """
    found = {file: normalize_entries(names) for file, names in entries.items()}
    while True:
        before, wanted = dict(found), defaultdict(set)
        dotted = set(mentioned)
        for file, names in before.items():
            part = source(file).part(names)
            found[file] |= part.implied_entries
            dotted |= _references(file, part, names, escaping=loads is not None)
            for loaded in loads(file, part) if loads else ():
                found.setdefault(loaded, frozenset())
        for chain in dotted:
            for module, name in pairwise(chain):
                wanted[module].add(name)
        for file in found:
            *packages, module = _module_path(file)
            found[file] |= wanted[module] & {*source(file).defined, EVERYTHING}
            if loads and any(EVERYTHING in wanted[package] for package in packages[-1:]):
                found[file] |= {EVERYTHING}
        if found == before:
            return {file: normalize_entries(names) for file, names in found.items()}


def _references(file: str, part: Part, entries: frozenset[str], *, escaping: bool) -> set[Chain]:
    """Dotted names, each after the packages around `file`, in case its import was relative."""
    handed_on = (each for each in part.imports if entries & {each.bound, EVERYTHING})
    renamed = {each.meaning for each in handed_on if each.bound}
    found = part.foreign | renamed
    levels = {each.level for each in part.imports if each.level}
    folders = os.path.dirname(file).split(os.sep)
    found |= {(folders[-level], *chain) for level in levels for chain in found}
    return found | set(_escapes(found)) if escaping else found


def _escapes(chains: set[Chain]) -> Iterator[Chain]:
    for chain in chains:
        yield (*(chain[:-1] if chain[-1] == "__dict__" else chain), EVERYTHING)


def _module_path(file: str) -> list[str]:
    return file.removesuffix(".py").removesuffix("/__init__").split(os.sep)
