"""`@seeded` and `output_dir()`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Concatenate, overload

from pytest_claims.compute.function import Options, Seeded, output_dirs, starters
from pytest_claims.declare.ignore import IgnorePatterns, normalize_ignore
from pytest_claims.errors import ClaimsError

BATCH_LIMIT = 4096
GPU_LIMIT = 64


@overload
def seeded[**P, R](function: Callable[Concatenate[int, P], R], /) -> Seeded[P, R]: ...
@overload
def seeded[**P, R](
    *,
    depends: Sequence[object] = (),
    ignore: IgnorePatterns = (),
    gpus: int = 0,
    resume: bool = False,
) -> Callable[[Callable[Concatenate[int, P], R]], Seeded[P, R]]: ...
@overload
def seeded[**P, R](
    *,
    batch: int,
    depends: Sequence[object] = (),
    ignore: IgnorePatterns = (),
    gpus: int = 0,
    resume: bool = False,
) -> Callable[[Callable[Concatenate[list[int], P], Sequence[R]]], Seeded[P, R]]: ...
def seeded(
    function: Callable[..., Any] | None = None,
    /,
    *,
    batch: int | None = None,
    depends: Sequence[object] = (),
    ignore: IgnorePatterns = (),
    gpus: int = 0,
    resume: bool = False,
) -> Any:
    """Compute a function once per seed and arguments, in a clean process, and keep its results.

    A result is served for as long as the code, files, variables and libraries that it used are
    unchanged. The arguments and the result must pickle.

    With `batch=n` the function takes a list of n seeds and returns a list of results; callers
    still pass one seed. `depends` lists what cannot be observed: a `Path` counts by its content, a
    function by what it returns, and any other value as it is. `ignore` lists paths, relative to
    the project's root, and variables that do not count; `*` matches any text. With `gpus=n`, each
    running call has n devices to itself. With `resume=True`, `output_dir()` keeps its content from
    an interrupted or failed attempt to the next, while the call's dependencies are unchanged.
    """
    __tracebackhide__ = True
    if batch is not None and (type(batch) is not int or not 1 <= batch <= BATCH_LIMIT):
        raise ClaimsError(
            f"@seeded(batch={batch!r}) must be a whole number from 1 to {BATCH_LIMIT}"
        )
    if type(gpus) is not int or not 0 <= gpus <= GPU_LIMIT:
        raise ClaimsError(f"@seeded(gpus={gpus!r}) must be a whole number from 0 to {GPU_LIMIT}")
    if not isinstance(depends, list | tuple):
        raise ClaimsError(f"@seeded(depends=...) takes a list: write depends=[{depends!r}]")
    if type(resume) is not bool:
        raise ClaimsError(
            f"@seeded(resume={resume!r}) must be True or False: checkpoints go in output_dir()"
        )
    options = Options(batch, normalize_ignore(ignore, "seeded"), gpus, bool(depends), resume)
    if function is None:
        return lambda function: Seeded(function, options, depends)
    return Seeded(function, options, depends)


def output_dir() -> Path:
    """The running `@seeded` call's own folder, for checkpoints and logs.

    It starts empty, unless the call has `resume=True` and continues an earlier attempt. It is
    kept, exported and pruned with the call's result, and also kept if the call fails.
    """
    __tracebackhide__ = True
    if output_dirs:
        return output_dirs[-1]()
    raise ClaimsError(
        "output_dir() works only while a @seeded function runs: call it there, and return the "
        "paths that you need"
    )


def _start_outside_pytest(function: Seeded[..., Any]) -> None:
    from pytest_claims.compute.standalone import start

    start(function)


starters.append(_start_outside_pytest)
