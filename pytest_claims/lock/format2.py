"""The digests that formats 1 and 2 define otherwise, by which their results still go stale.

They left out all hidden files and linked directories, read every carriage return as a line end,
and covered only two of pytest's settings. Their keys get the suffix `@2` when a lock is read.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from pytest_claims.cache.digests import Digests, listing
from pytest_claims.cache.workspace import Workspace
from pytest_claims.lock.uses import Uses

SUFFIX = "@2"
SETTINGS = ("addopts", "pythonpath")

_REDEFINED_KIND = re.compile(r"^(file|output|tree|folder|options):")


def migrate_uses(uses: Uses) -> Uses:
    """Return `uses`, from a lock of format 2, with keys that select the digests of that format."""
    items = uses.digests.items()
    return replace(uses, digests={_REDEFINED_KIND.sub(rf"\1{SUFFIX}:", k): d for k, d in items})


def load_digests(workspace: Workspace) -> Digests:
    return workspace.load_digests("portable-digests.json", _normalize_carriage_returns)


def list_visible(directory: str) -> list[str]:
    return [name for name in listing(directory) if not name.startswith(".")]


def _normalize_carriage_returns(blocks: Iterator[bytes]) -> Iterator[bytes]:
    follows_return = False
    for block in blocks:
        block = block.removeprefix(b"\n") if follows_return else block
        follows_return = block.endswith(b"\r")
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
