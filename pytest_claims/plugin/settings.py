"""The options of a run, from the command line or else the configuration file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from pytest_claims.cache import DEFAULT_FOLDER
from pytest_claims.declare.claims import SEED_LIMIT
from pytest_claims.errors import ClaimsError
from pytest_claims.files import nearest
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry

LAST_FIRST_SEED = 2_000_000_000


def share_lock(node: Any) -> None:
    """Send the lock to an xdist worker, whose own folder may not have it."""
    lock = node.config.rootpath / lockfile.LOCK_NAME
    node.workerinput["claims_lock"] = lock.read_bytes() if lock.is_file() else None


@dataclass(frozen=True)
class Settings:
    """The options of one run."""

    lock: Path
    overlooked_lock: Path | None
    """One above a root directory that no configuration file has fixed."""
    shared: dict[str, Any] = field(repr=False)
    """What the controller has sent to this xdist worker."""
    json: Path | None
    update: bool
    cache: Path
    dask: str | None
    threads: int
    first_seed: int
    replay: int | None
    min_seeds: int
    default_budget: int | None
    forced_budget: int | None
    """From the command line, where it overrides a claim's own `max_seeds`."""

    @classmethod
    def of(cls, config: pytest.Config) -> Settings:
        def text(name: str) -> str:
            return (
                ""
                if (value := config.getoption(f"claims_{name}") or config.getini(f"claims_{name}"))
                is False
                else str(value)
            )

        def path(name: str) -> Path | None:
            base = (
                config.invocation_params.dir
                if config.getoption(f"claims_{name}")
                else config.rootpath
            )
            return base / Path(text(name)).expanduser() if text(name) else None

        def number(name: str, least: int, most: int) -> int | None:
            if text(name) and not (text(name).isdecimal() and least <= int(text(name)) <= most):
                raise pytest.UsageError(
                    f"--claims-{name.replace('_', '-')} takes a whole number "
                    f"from {least} to {most:,}, not {text(name)!r}"
                )
            return int(text(name)) if text(name) else None

        budget = number("max_seeds", 1, SEED_LIMIT)
        above = None if config.inipath else nearest(lockfile.LOCK_NAME, config.rootpath)
        settings = cls(
            overlooked_lock=above if above and above.parent != config.rootpath else None,
            lock=config.rootpath / lockfile.LOCK_NAME,
            shared=getattr(config, "workerinput", {}),
            json=path("json"),
            update=bool(text("update")),
            cache=path("cache") or config.rootpath / DEFAULT_FOLDER,
            dask=text("dask") or None,
            threads=number("threads", 1, 1024) or 1,
            first_seed=number("first_seed", 0, LAST_FIRST_SEED) or 0,
            replay=number("seed", 0, LAST_FIRST_SEED + SEED_LIMIT),
            min_seeds=number("min_seeds", 1, SEED_LIMIT) or 1,
            default_budget=budget,
            forced_budget=budget if config.getoption("claims_max_seeds") else None,
        )
        settings._check(config)
        return settings

    def locked(self) -> dict[str, Entry] | None:
        """The lock file's entries, if there is one to compare with."""
        if self.replay is not None:
            return None
        try:
            if content := self.shared.get("claims_lock"):
                return lockfile.parse(content, self.lock)
            return lockfile.read(self.lock) if self.lock.exists() else None
        except ClaimsError as error:
            raise pytest.UsageError(str(error)) from None

    def _check(self, config: pytest.Config) -> None:
        if self.replay is not None and config.getoption("claims_update"):
            raise pytest.UsageError(
                "--claims-seed gives no verdict to record: drop --claims-update"
            )
        if self.json and self.json.is_dir():
            raise pytest.UsageError(f"--claims-json takes a file, and {self.json} is a folder")
        if self.json and self.json.resolve() == self.lock.resolve():
            raise pytest.UsageError(
                "--claims-json would drop the locked claims that do not run: use --claims-update"
            )
        if self.forced_budget and self.min_seeds > self.forced_budget:
            raise pytest.UsageError(
                f"--claims-min-seeds {self.min_seeds} is more than --claims-max-seeds "
                f"{self.forced_budget}: raise the one or lower the other"
            )
