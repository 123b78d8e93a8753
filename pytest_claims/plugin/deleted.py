"""Locked claims that no longer exist, each of which becomes a failing test."""

from pathlib import Path

import pytest

from pytest_claims.lock.entry import Entry
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.plugin.start import COLLECTED


class Deleted(pytest.Item):
    def runtest(self) -> None:
        if not self.stash[ACCEPTED]:
            pytest.fail(
                f"claim {self.name!r} is in {LOCK_NAME} but was deleted or renamed: "
                "restore it, or accept that with `pytest --claims-update`",
                pytrace=False,
            )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"deleted claim {self.name}"


ACCEPTED = pytest.StashKey[bool]()


def deleted_items(
    session: pytest.Session, locked: dict[str, Entry], present: set[str], *, accepted: bool
) -> list[Deleted]:
    missing = [entry for id, entry in locked.items() if id not in present]
    items = []
    for entry in _surely_gone(session, missing, locked) if missing else ():
        path = session.config.rootpath / LOCK_NAME
        item = Deleted.from_parent(session, name=entry.id, path=path, nodeid=_nodeid(entry))
        item.stash[ACCEPTED] = accepted
        items.append(item)
    return items


def _surely_gone(
    session: pytest.Session, missing: list[Entry], locked: dict[str, Entry]
) -> list[Entry]:
    """Only a run that looked wherever a claim could have moved to can tell that it is gone."""
    config = session.config
    arguments = [(config.invocation_params.dir / argument).resolve() for argument in config.args]

    def file(entry: Entry) -> Path:
        return (config.rootpath / entry.test.partition("::")[0]).resolve()

    def looked_at(entry: Entry) -> bool:
        return any(map(file(entry).is_relative_to, arguments))

    chosen = config.args_source is config.ArgsSource.ARGS and not all(
        map(looked_at, locked.values())
    )
    if chosen or config.option.keyword or session.testsfailed:
        return []
    if config.getoption("lf", False) and (failed := config.cache.get("cache/lastfailed", {})):
        return [
            entry for entry in missing if _nodeid(entry) in failed and not _in(file(entry), entry)
        ]
    collected = {path.resolve(): whole for path, whole in config.stash[COLLECTED].items()}
    skipped = [path for path, whole in collected.items() if not whole]
    return [
        entry
        for entry in missing
        if (not file(entry).exists() or (looked_at(entry) and collected.get(file(entry))))
        and not any(_in(path, entry) for path in skipped)
    ]


def _in(file: Path, entry: Entry) -> bool:
    return file.exists() and entry.id.partition("[")[0].encode() in file.read_bytes()


def _nodeid(entry: Entry) -> str:
    return f"{LOCK_NAME}::{entry.id}"
