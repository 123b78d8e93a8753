"""Reads results back, so that every caller has a copy of its own and a hit is like a miss."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_claims.cache.store import Damaged, Entry, Store
from pytest_claims.errors import ClaimsError


def load_result(
    store: Store, entry: Entry | None, compute: Callable[[], Entry]
) -> tuple[Entry, Any]:
    """`compute` gives the entry if there is none, or if it turns out to be damaged."""
    __tracebackhide__ = True
    for attempt in range(2):
        entry = entry if entry and not attempt else compute()
        shown = f"{entry.slot.function}(seed={entry.slot.seed})"
        try:
            return entry, store.load(entry)
        except Damaged:
            with suppress(OSError):
                os.unlink(entry.path)
        except Exception as error:
            raise ClaimsError(
                f"the result of {shown} cannot be read back ({error!r}): return an object that "
                "survives pickling"
            ) from error
    raise ClaimsError(f"the result of {shown} is damaged in {store.folder}: check that disk")
