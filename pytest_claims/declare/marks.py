"""`@claim` and `@measure`, and the checks that what they declare is well posed."""

from numbers import Integral
from typing import Any, get_args

lazy import pytest

from pytest_claims.declare.claims import SEED_LIMIT, Claim, Direction, Expectation, Statistic
from pytest_claims.declare.ignore import IgnorePatterns, normalize_ignore
from pytest_claims.declare.regions import Region, above, finite
from pytest_claims.errors import ClaimsError


def claim(
    id: str,
    *,
    rate: Region | None = None,
    median: Region | None = None,
    mean: Region | None = None,
    shift: Region | None = None,
    wins: Region | None = None,
    iqm: Region | None = None,
    quantile: tuple[float, Region] | None = None,
    bounds: tuple[float, float] | None = None,
    normal: bool = False,
    confidence: float = 0.95,
    seeds: int | tuple[int, int] | None = None,
    max_seeds: int | None = None,
    family: str | None = None,
    tolerance: float | None = None,
    expect: Expectation = "supported",
    because: str | None = None,
    source: str | None = None,
    reported: float | None = None,
    ignore: IgnorePatterns = (),
) -> pytest.MarkDecorator:
    """Make a test a claim, whose statement is the first paragraph of its docstring.

    Name one statistic, and the region in which it lies. With `rate`, each seed passes or fails the
    test's asserts. With any other, each seed returns a number or a `versus`. A test that takes no
    seed returns `runs`, or a `versus` of them. With no statistic the claim is exact, and runs once.

    `seeds=N` uses exactly N seeds, and `seeds=(A, B)` stops between A and B. With neither, seeds
    are added until they decide the claim, up to `max_seeds`, which may be raised later.

    `ignore` lists paths and variables that the test reads but that do not count, as on `@seeded`.
    """
    __tracebackhide__ = True
    where = _named("claim", id)
    q, at_q = (None, None) if quantile is None else _quantile(quantile, f"{where}: quantile=")
    regions: dict[Statistic, Region | None] = {
        "rate": rate,
        "median": median,
        "mean": mean,
        "shift": shift,
        "wins": wins,
        "iqm": iqm,
        "quantile": at_q,
    }
    given = [name for name, region in regions.items() if region is not None]
    if len(given) > 1:
        raise ClaimsError(
            f"{where}: give one of {'= and '.join(given)}=, or write a claim for each"
        )
    declared = Claim(
        id=id,
        statistic=given[0] if given else "exact",
        region=regions[given[0]] if given else None,
        confidence=finite(confidence, f"{where}: confidence=") if given else None,
        bounds=None if bounds is None else _bounds(bounds, f"{where}: bounds="),
        normal=bool(normal),
        quantile=q,
        max_seeds=None if max_seeds is None else _count(max_seeds, f"{where}: max_seeds="),
        planned_seeds=None if seeds is None else _planned(seeds, f"{where}: seeds="),
        family=family,
        tolerance=None if tolerance is None else finite(tolerance, f"{where}: tolerance="),
        expect=expect,
        because=because,
        ignore=normalize_ignore(ignore, "claim"),
        source=source,
        reported=None if reported is None else finite(reported, f"{where}: reported="),
    )
    return _mark(declared, where)


def measure(
    id: str,
    *,
    seeds: int | None = None,
    better: Direction | None = None,
    confidence: float = 0.95,
    tolerance: float | None = None,
    source: str | None = None,
    reported: float | None = None,
    ignore: IgnorePatterns = (),
) -> pytest.MarkDecorator:
    """Make a test a measure: a mean that has no verdict, but is locked, gated and citable.

    Each of `seeds` seeds (five by default) returns a number or a `versus`. A test that takes no
    seed runs once, and may also return `runs`. `better` tells the gate and tables which way is up.
    `ignore` is as on `@claim`.
    """
    __tracebackhide__ = True
    where = _named("measure", id)
    count = None if seeds is None else _count(seeds, f"{where}: seeds=")
    declared = Claim(
        id=id,
        statistic="measure",
        confidence=finite(confidence, f"{where}: confidence="),
        planned_seeds=None if count is None else (count, count),
        better=better,
        ignore=normalize_ignore(ignore, "measure"),
        tolerance=None if tolerance is None else finite(tolerance, f"{where}: tolerance="),
        source=source,
        reported=None if reported is None else finite(reported, f"{where}: reported="),
    )
    return _mark(declared, where)


def _named(kind: str, id: object) -> str:
    if not isinstance(id, str) or not id or id != id.strip() or not id.isprintable():
        raise ClaimsError(f'a {kind} needs a one-line id, as in @{kind}("model.accuracy"): {id!r}')
    return f"{kind} {id!r}"


def _mark(declared: Claim, where: str) -> pytest.MarkDecorator:
    __tracebackhide__ = True
    if flaw := _method_flaw(declared) or _option_flaw(declared):
        raise ClaimsError(f"{where}: {flaw}")
    return pytest.mark.claim(declared)


def _quantile(quantile: Any, where: str) -> tuple[float, Region]:
    match quantile:
        case (q, Region() as region) if 0 < finite(q, where) < 1:
            return float(q), region
    raise ClaimsError(
        f"{where} takes (q, region) with q between 0 and 1, such as (0.1, above(0.8)), "
        f"not {quantile!r}"
    )


def _bounds(bounds: Any, where: str) -> tuple[float, float]:
    match bounds:
        case (low, high) if finite(low, where) < finite(high, where):
            return float(low), float(high)
    raise ClaimsError(f"{where} takes (low, high) with low below high, not {bounds!r}")


def _count(count: Any, where: str) -> int:
    if isinstance(count, Integral) and not isinstance(count, bool) and 0 < int(count) <= SEED_LIMIT:
        return int(count)
    raise ClaimsError(f"{where}{count!r} must be a whole number from 1 to {SEED_LIMIT:,}")


def _planned(seeds: Any, where: str) -> tuple[int, int]:
    match seeds:
        case Integral():
            return (_count(seeds, where),) * 2
        case tuple((fewest, most)) if _count(fewest, where) <= _count(most, where):
            return int(fewest), int(most)
    raise ClaimsError(
        f"{where} takes a count, such as 5, or a tuple (fewest, most), such as (4, 25), not "
        f"{seeds!r}. To choose which seeds are used, see --claims-first-seed"
    )


def _method_flaw(claim: Claim) -> str | None:
    assumptions = (claim.bounds is not None) + claim.normal
    if claim.region is not None and not isinstance(claim.region, Region):
        return (
            f"{claim.statistic}= takes a region, not {claim.region!r}: "
            "use above(x), below(x), between(low, high) or near(x, tolerance)"
        )
    if claim.statistic == "mean" and assumptions != 1:
        return (
            "no method can bound a mean without an assumption, so mean= needs either "
            "bounds=(low, high) or normal=True; median= needs none"
        )
    if claim.statistic != "mean" and assumptions:
        return "bounds= and normal= are assumptions for mean=; remove them"
    if (
        claim.statistic == "wins"
        and claim.region
        and claim.region.covers(above(0).closed._replace(high=1))
    ):
        return f"wins {claim.region} says nothing, as wins is a chance: try wins=above(0.5)"
    if claim.confidence is not None and not 0.5 <= claim.confidence < 1:
        return f"confidence={claim.confidence} must be at least 0.5 and below 1, such as 0.95"
    if claim.planned_seeds and claim.max_seeds:
        return "seeds= fixes the budget, so max_seeds= has nothing to limit: give one of them"
    if claim.is_exact and (claim.planned_seeds or claim.family or claim.expect == "inconclusive"):
        return (
            'it is exact, and runs once, so seeds=, family= and expect="inconclusive" do not '
            "apply: give it a statistic, such as median=, or make it a @measure"
        )
    return None


def _option_flaw(claim: Claim) -> str | None:
    if claim.tolerance is not None and claim.tolerance < 0:
        return f"tolerance={claim.tolerance} must be 0 or more"
    if claim.better not in (None, *get_args(Direction)):
        return f'better={claim.better!r} must be "higher" or "lower"'
    if claim.expect not in get_args(Expectation):
        return f'expect={claim.expect!r} must be "supported", "refuted" or "inconclusive"'
    if claim.expect != "inconclusive" and (claim.expect == "refuted") != bool(claim.because):
        return 'expect="refuted" and because="the reason" go together; give both or neither'
    if not all(
        isinstance(text, str | None) for text in (claim.because, claim.source, claim.family)
    ):
        return "because=, source= and family= take text"
    return None
