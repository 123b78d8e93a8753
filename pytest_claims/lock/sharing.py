"""Stores each dependency once, in a way that keeps every claim's lines to itself.

A claim's `uses` is a list of references, each the hash of one dependency. The dependency is
written out under `defines` of the claim that first needed it, and stays there while any claim
does. One table for the whole file would put the changes of two branches on adjacent lines,
which git does not merge.
"""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pytest_claims.lock.uses import Uses

PYTHON = "python"

Dependency = dict[str, dict[str, Any]]
"""A part of a `Uses`, as JSON data."""

_LOST: Dependency = {"data": {"a dependency lost in a merge": "lost"}}
"""Stands for one that a branch dropped while another began to use it. It is never up to date."""


class Stored(Struct):
    """The dependencies of one claim, as the file has them."""

    id: str
    uses: str = ""
    defines: dict[str, Dependency] = {}
    python: str = ""
    """Python's version. It is part of no reference, so that another one changes only this line."""


def expand(claims: list[Stored]) -> list[Uses]:
    """What each claim uses."""
    defined = {reference: each for claim in claims for reference, each in claim.defines.items()}
    expanded = {}
    for references, python in {(claim.uses, claim.python) for claim in claims}:
        whole: Dependency = {"libraries": {PYTHON: python}} if python else {}
        for reference in references.split():
            for kind, items in defined.get(reference, _LOST).items():
                whole.setdefault(kind, {}).update(items)
        expanded[references, python] = msgspec.convert(whole, Uses)
    return [expanded[claim.uses, claim.python] for claim in claims]


def share(uses: dict[str, Uses], before: list[Stored]) -> list[Stored]:
    """How to store what each claim uses. A claim that uses the same as `before` stays as it was."""
    needed: dict[str, Dependency] = {}
    references: dict[bytes, str] = {}

    def refer(dependency: Dependency) -> str:
        content = repr(dependency).encode()
        if content not in references:
            digest = hashlib.sha256(content).digest()[:6]
            references[content] = base64.urlsafe_b64encode(digest).decode()
            needed[references[content]] = dependency
        return references[content]

    claims = [
        Stored(id, " ".join(map(refer, _dependencies(each))), python=each.libraries.get(PYTHON, ""))
        for id, each in uses.items()
    ]
    earlier = {claim.id: claim for claim in before}
    for claim in claims:
        if old := earlier.get(claim.id):
            same = old.uses == claim.uses
            claim.defines = {
                ref: each for ref, each in old.defines.items() if same or ref in needed
            }
    for claim in claims:
        for reference in claim.defines:
            needed.pop(reference, None)
    for claim in claims:
        claim.defines |= {ref: needed.pop(ref) for ref in claim.uses.split() if ref in needed}
    return claims


def remove_python(uses: Uses) -> Uses:
    """Return `uses` without the version of Python."""
    return replace(uses, libraries={k: v for k, v in uses.libraries.items() if k != PYTHON})


def _dependencies(uses: Uses) -> Iterator[Dependency]:
    """Each piece of code or data apart, and all libraries as one."""
    for kind, items in sorted(msgspec.to_builtins(remove_python(uses)).items()):
        if kind == "libraries":
            yield {kind: dict(sorted(items.items()))}
        else:
            yield from ({kind: {key: items[key]}} for key in sorted(items))
