"""The `ignore=` option of `@seeded`, `@claim` and `@measure`."""

import os
from collections.abc import Sequence

from pytest_claims.errors import ClaimsError

type IgnorePatterns = Sequence[str | os.PathLike[str]]


def normalize_ignore(ignore: IgnorePatterns, decorator: str) -> tuple[str, ...]:
    """Return the paths and variable names in `ignore`, normalised and without a leading `$`.

    Raises `ClaimsError`, naming `decorator` (such as "seeded"), unless `ignore` is a list or tuple
    of strings and paths.
    """
    __tracebackhide__ = True
    if not isinstance(ignore, list | tuple):
        raise ClaimsError(f"@{decorator}(ignore=...) takes a list: write ignore=[{ignore!r}]")
    if not all(isinstance(pattern, str | os.PathLike) for pattern in ignore):
        raise ClaimsError(
            f"@{decorator}(ignore=...) takes paths and variables' names, not {ignore!r}"
        )
    return tuple(os.path.normpath(pattern).removeprefix("$") for pattern in ignore)
