"""What a record says about one claim."""

import math
from typing import Any

from msgspec import Struct, field

from pytest_claims.declare.claims import Claim, Statistic, Verdict
from pytest_claims.declare.regions import Interval
from pytest_claims.lock.uses import Uses


class Provenance(Struct, frozen=True, omit_defaults=True):
    """Where a result came from."""

    commit: str = ""
    uncommitted: bool = False
    """Whether a file that the claim uses differed from that commit."""
    date: str = ""
    """As YYYY-MM-DD."""
    hardware: list[str] = []
    """Each kind of machine that computed a part of it."""
    compute_seconds: float = 0.0
    """What its `@seeded` calls took when they were computed."""
    attempts: int = 1
    """The most attempts that any of its `@seeded` calls took; above 1 if one was resumed."""
    accepted: list[str] = []
    """The libraries and files whose change `pytest-claims cache accept` has excused."""


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a result that the gate compares, under the names that `Entry` gives it."""

    statistic: Statistic
    verdict: Verdict
    estimate: float | None
    values: list[float]
    first_seed: int = 0
    arms: dict[str, list[float]] = {}
    existing_runs: bool = False
    tasks: int = 1

    @property
    def count(self) -> int:
        """How many seeds or runs it has, in its smaller arm."""
        return min(map(len, self.arms.values() or [self.values])) // self.tasks


class Entry(Claim, frozen=True, kw_only=True, omit_defaults=True):
    """A claim and what was found."""

    statement: str
    verdict: Verdict
    estimate: float | None
    interval: tuple[float | None, float | None] | None
    seeds: int
    values: list[float]
    """One per seed, from `first_seed` on. A pass is 1 and a failure 0."""
    first_seed: int = 0
    decided_at: int | None = None
    """How many seeds the verdict took; any further ones only narrowed the interval."""
    seeds_differ: bool = False
    """Whether the values are all equal although the seeds' `@seeded` results or records differ."""
    method: str = ""
    test: str = ""
    """The pytest node id."""
    recorded: dict[str, list[Any]] = field(default_factory=dict)
    """By name, what each seed gave to `record()`, or None where it gave nothing."""
    notes: list[str] = field(default_factory=list)
    arms: dict[str, list[float]] = field(default_factory=dict)
    """Each side of a `versus`, by name: a number per seed or run."""
    arm_order: tuple[str, str] | None = None
    """The difference is the first arm minus the second."""
    existing_runs: bool = False
    """Whether the numbers came from `runs()`, and so are independent and have no seeds.

    With two such arms, `values` is empty.
    """
    tasks: int = 1
    """For runs × tasks, whose rows `values` and `arms` hold one after the other."""
    parameters: dict[str, str] = field(default_factory=dict)
    """Of a parametrised test, by name, as they are shown."""
    numbered_parameters: dict[str, str] = field(default_factory=dict)
    """Those that pytest could only number, as in `config0`, each with a digest of its value."""
    position: int = 0
    """Its place among the parametrisations of its test, which orders a table's rows."""
    message: str = ""
    """Why it is an error or was skipped, or why an exact claim failed."""
    baseline: Baseline | None = None
    """The result at the last significant change, unless that is this result."""
    provenance: Provenance = Provenance()
    uses: Uses = Uses()

    @property
    def name(self) -> str:
        """The id without its parameters."""
        return self.id.partition("[")[0]

    @property
    def span(self) -> Interval:
        """`interval`, with infinite ends where it is unbounded."""
        low, high = self.interval or (None, None)
        return Interval(-math.inf if low is None else low, math.inf if high is None else high)

    @property
    def has_result(self) -> bool:
        """Whether the claim ran to its end."""
        return self.verdict not in ("error", "skipped")

    @property
    def result(self) -> Baseline | None:
        """This result, as a baseline for later ones."""
        if not self.has_result:
            return None
        return Baseline(**{name: getattr(self, name) for name in Baseline.__struct_fields__})

    @property
    def compared_seeds(self) -> int:
        """How many seeds a later run needs for each locked value to have its counterpart."""
        return max((each.count for each in (self.result, self.baseline) if each), default=1)
