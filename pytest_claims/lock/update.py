"""What an update does to the lock: which results it takes, and when the baseline moves."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace
lazy from filelock import SoftFileLock, Timeout

from pytest_claims.errors import ClaimsError
from pytest_claims.lock import lockfile
from pytest_claims.lock.comparison import Comparison
from pytest_claims.lock.entry import Baseline, Entry
from pytest_claims.lock.gate import Gate
from pytest_claims.lock.sharing import remove_python

_PATIENCE_SECONDS = 60


def update_file(
    path: Path, results: dict[str, Entry], deleted: Collection[str], stamp: Callable[[Entry], Entry]
) -> int:
    """Put `results` in the lock at `path`, and return how many claims that changed."""
    with _exclusive(path):
        old = lockfile.read(path) if path.exists() else {}
        new = updated(old, results, deleted, stamp)
        changed = sum(old.get(id) is not new.get(id) for id in {*old, *new})
        if changed or lockfile.format_of(path) != lockfile.FORMAT:
            lockfile.write(path, new)
    return changed


def updated(
    locked: dict[str, Entry],
    results: dict[str, Entry],
    deleted: Collection[str] = (),
    stamp: Callable[[Entry], Entry] = lambda entry: entry,
) -> dict[str, Entry]:
    """The lock after an update. Each entry that changes is given to `stamp`.

    A skipped claim keeps its locked result, and so does each parametrisation of a test that the
    gate refuses.
    """
    gate = Gate(locked)
    comparisons = {id: gate.compare(entry) for id, entry in results.items()}
    refused = {results[id].name for id, each in comparisons.items() if each.refused}
    entries = {id: e for id, e in locked.items() if id not in deleted or e.name in refused}
    for id, new in results.items():
        old = locked.get(id)
        if new.name in refused or (new.verdict == "skipped" and old and old.verdict != "skipped"):
            continue
        if old:
            new = replace(new, baseline=_next_baseline(old, new, comparisons[id]))
        if not (old and _says_the_same(old, new)):
            entries[id] = stamp(new)
        elif old.uses != new.uses:
            entries[id] = replace(old, uses=new.uses)
    return entries


def _says_the_same(old: Entry, new: Entry) -> bool:
    """Another date, machine, compute time or Python for the same result needs no new provenance."""
    same_excuses = old.provenance.accepted == new.provenance.accepted
    same_uses = remove_python(old.uses) == remove_python(new.uses)
    return (
        same_excuses and same_uses and replace(new, provenance=old.provenance, uses=old.uses) == old
    )


def _next_baseline(old: Entry, new: Entry, comparison: Comparison) -> Baseline | None:
    """The baseline stays until a significant change. Seeds and arms that it lacks are added."""
    baseline = old.baseline or old.result
    if baseline is None or comparison.moves_baseline:
        return None
    if not new.has_result:
        return replace(baseline, verdict=old.verdict) if old.has_result else baseline
    same_seeds = baseline.first_seed == new.first_seed
    paired = same_seeds and not (baseline.existing_runs or new.existing_runs)

    def extended(before: list[float], now: list[float]) -> list[float]:
        if paired:
            return before + now[len(before) :]
        return now if Counter(before) <= Counter(now) else before

    values = extended(baseline.values, new.values)
    arms = {arm: extended(baseline.arms.get(arm, []), now) for arm, now in new.arms.items()}
    if (values, arms) == (new.values, new.arms):
        return None
    return replace(baseline, values=values, arms=arms)


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Keep out other updates, on any machine that shares the folder, and leave no file behind."""
    guard = SoftFileLock(path.with_name(f".{path.name}.lock"), timeout=_PATIENCE_SECONDS)
    try:
        with guard:
            yield
    except Timeout:
        raise ClaimsError(
            f"{path} is unchanged, as another run is updating it: "
            f"if none is, delete {guard.lock_file} and update again"
        ) from None
    except OSError as error:
        raise ClaimsError(f"{path} could not be written and is unchanged: {error}") from None
