"""A claim or measure as plain data: what was declared, and what follows from that alone."""

import re
from typing import ClassVar, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from pytest_claims.declare.regions import Region

Statistic = Literal[
    "exact", "rate", "median", "mean", "shift", "wins", "iqm", "quantile", "measure"
]
Verdict = Literal["supported", "refuted", "inconclusive", "measured", "error", "skipped"]
Expectation = Literal["supported", "refuted", "inconclusive"]
Direction = Literal["higher", "lower"]

SEED_LIMIT = 100_000


class Claim(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A claim as it was declared. A measure is one without a region or a verdict."""

    METHOD_FIELDS: ClassVar = (
        "statistic",
        "confidence",
        "family_size",
        "bounds",
        "normal",
        "quantile",
        "planned_seeds",
    )
    """The declared fields that a verdict depends on, beside the region."""

    id: str
    statement: str = ""
    statistic: Statistic = "exact"
    region: Region | None = None
    confidence: float | None = None
    bounds: tuple[float, float] | None = None
    """Of each number that the test returns: with `versus`, of each arm's."""
    normal: bool = False
    quantile: float | None = None
    """The q of `quantile=(q, region)`."""
    max_seeds: int | None = None
    planned_seeds: tuple[int, int] | None = None
    """The fewest and the most: `seeds=N` is (N, N)."""
    seedless: bool = False
    """It is not exact, yet its test takes no seed: it runs once, and returns all that there is."""
    family: str | None = None
    family_size: int = 1
    """How many claims share the error that `confidence` allows."""
    earlier_looks: tuple[int, ...] = ()
    """How many seeds or runs each earlier attempt to decide it on the same sample had."""
    better: Direction | None = None
    """Of a measure, which has no region to say so."""
    tolerance: float | None = None
    expect: Expectation = "supported"
    because: str | None = None
    source: str | None = None
    reported: float | None = None
    ignore: tuple[str, ...] = ()
    """Patterns of the paths and variables that the test reads but that do not count."""

    @property
    def is_exact(self) -> bool:
        """Whether one run passes or fails it."""
        return self.statistic == "exact"

    @property
    def is_measure(self) -> bool:
        """Whether it is a number without a verdict."""
        return self.statistic == "measure"

    @property
    def counts_passes(self) -> bool:
        """Whether a failed assert is evidence against it, and no error."""
        return self.is_exact or (self.statistic == "rate" and not self.seedless)

    @property
    def uses_seeds(self) -> bool:
        """Whether its test runs once for each seed."""
        return not (self.is_exact or self.seedless)

    @property
    def approximate(self) -> bool:
        """Whether its interval keeps its confidence only roughly, whatever the data."""
        return self.statistic == "iqm" or (self.statistic == "wins" and self.seedless)

    @property
    def alpha(self) -> float:
        """How often each end of its interval may be wrong.

        The looks after the first get 1/4, 1/12, 1/24, ... of its error, and so half in total.
        """
        assert self.confidence is not None
        count = len(self.earlier_looks)
        return (1 - self.confidence) / 2 / self.family_size / max(1, 2 * count * (count + 1))

    @property
    def direction(self) -> Direction | None:
        """Which way is better, if either is."""
        if self.region and self.region.kind in ("above", "below"):
            return "higher" if self.region.kind == "above" else "lower"
        return self.better

    @property
    def statistic_name(self) -> str:
        """What its estimate is an estimate of."""
        if self.quantile is not None:
            return f"{self.quantile:g} quantile"
        return {"iqm": "IQM", "measure": "mean"}.get(self.statistic, self.statistic)

    @property
    def caveat(self) -> str:
        """What must be said wherever its interval is shown, if anything."""
        if self.statistic == "shift":
            return "assumed a pure shift or symmetric" if self.seedless else "assumed symmetric"
        return "approximate" if self.approximate else "assumed normal" if self.normal else ""

    @property
    def requirement(self) -> str:
        """What must be shown, with its caveat. A measure has none."""
        if self.region is None:
            return "exact" if self.is_exact else ""
        family = f"family of {self.family_size}" if self.family else ""
        look = f"look {len(self.earlier_looks) + 1}" if self.earlier_looks else ""
        remarks = ", ".join(filter(None, [self.caveat, family, look]))
        return f"{self.statistic_name} {self.region}" + (f" ({remarks})" if remarks else "")

    def of_differences(self) -> Self:
        """The same claim, with the bounds of one arm minus another."""
        if self.bounds is None:
            return self
        width = self.bounds[1] - self.bounds[0]
        return replace(self, bounds=(-width, width))


def first_paragraph(docstring: str) -> str:
    """The text up to the first blank line, on one line."""
    return " ".join(re.split(r"\n\s*\n", docstring.strip())[0].split())


def as_typed(id: str) -> str:
    r"""A pytest id without its escapes (`fran\xe7ais` is `français`), but for unprintable ones."""

    def character(escape: re.Match[str]) -> str:
        code = int(escape[1][1:], 16) if escape[1] else ord("\\")
        return chr(code) if code <= 0x10FFFF and chr(code).isprintable() else escape[0]

    return re.sub(r"\\(?:\\|(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}))", character, id)
