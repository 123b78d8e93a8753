"""How often the gate is wrong, what it catches, and what it costs. The tests run a slice."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.running import BIN, measure, project
from benchmarks.running import passing as run_pytest
from benchmarks.table import Row, show
from pytest_claims import above, between
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.gate import FALSE_ALARMS, Gate, compare_all
from pytest_claims.lock.uses import Uses

Draw = Callable[[Generator, int], Any]

CLAIMS = 20
SUITES = 4_000
TRIALS = 10_000
EITHER_WAY = {"statistic": "median", "region": between(-1000, 1000)}
RATE = {"statistic": "rate", "region": above(0.5)}
MANY = """
import random, pytest
from pytest_claims import measure, runs
DRAW = 0

@pytest.mark.parametrize("n", range(3000))
@measure("m", better="higher")
def test_m(n):
    rng = random.Random(f"{n} {DRAW}")
    return runs([rng.random() for _ in range(16)])
"""


def collapsing(share: float, to: float = 0.1) -> Draw:
    return lambda rng, n: rng.normal(np.where(rng.random(n) < share, to, 0.92), 0.01)


def passing(rate: float) -> Draw:
    return lambda rng, n: rng.random(n) < rate


def lowered(draw: Draw, deviations: float) -> Draw:
    drop = deviations * draw(np.random.default_rng(0), 100_000).std()
    return lambda rng, n: draw(rng, n) - drop


DATA: dict[str, Draw] = {
    "normal": lambda rng, n: rng.normal(0, 1, n),
    "skewed": lambda rng, n: rng.beta(0.5, 4, n),
    "tied": lambda rng, n: rng.choice([0, 1, 2], n, p=[0.45, 0.1, 0.45]),
    "heavy-tailed": lambda rng, n: rng.standard_t(2, n).clip(-20, 20),
    "log-normal": lambda rng, n: rng.lognormal(0, 1, n),
    "1 seed in 100 collapses": collapsing(0.01),
    "1 seed in 10 collapses": collapsing(0.1),
}


def entry(id: str, values: Any, **declared: Any) -> Entry:
    found = {"verdict": "supported", "estimate": 0.0, "interval": None, "seeds": len(values)}
    return Entry(id=id, statement="", values=values.astype(float).tolist(), **found, **declared)


def false_alarms(
    draw: Draw, suites: int, seeds: int = 16, ids: str = "c{}", declared: Any = EITHER_WAY
) -> float:
    """How often a suite fails when all its values are drawn anew from the same distribution."""
    rng = np.random.default_rng(0)

    def suite() -> dict[str, Entry]:
        return {
            id: entry(id, draw(rng, seeds), **declared) for id in map(ids.format, range(CLAIMS))
        }

    return np.mean([any(c.fails for c in compare_all(suite(), suite())) for _ in range(suites)])


def caught(
    before: Draw,
    after: Draw,
    trials: int,
    seeds: int = 16,
    declared: Any = EITHER_WAY,
    others: Any = EITHER_WAY,
) -> float:
    """How often the one claim of a suite whose distribution changed fails."""
    rng = np.random.default_rng(0)
    rest = {f"c{i}": entry(f"c{i}", before(rng, seeds), **others) for i in range(1, CLAIMS)}

    def fails() -> bool:
        old, new = (entry("c0", draw(rng, seeds), **declared) for draw in (before, after))
        return Gate({"c0": old, **rest}).compare(new).fails

    return np.mean([fails() for _ in range(trials)])


def range_rule(before: Draw, after: Draw, ranges: float) -> float:
    """How often two of 16 seeds lie that many ranges below all locked ones: the simple rule."""
    rng = np.random.default_rng(0)
    old, new = (draw(rng, 100_000 * 16).reshape(-1, 16) for draw in (before, after))
    limit = old.min(axis=1) - ranges * np.ptp(old, axis=1)
    return np.mean((new < limit[:, None]).sum(axis=1) >= 2)


def alarms() -> None:
    print(
        "| data | false alarms | as parametrisations of one test | at 5 seeds | at 3 seeds "
        "| by two seeds six ranges below | 3 sd drop caught |\n" + "|---" * 7 + "|"
    )
    for name, draw in DATA.items():
        false = [false_alarms(draw, SUITES, ids=ids) for ids in ("c{}", "c[{}]")]
        false += [false_alarms(draw, SUITES, seeds) for seeds in (5, 3)]
        false.append(1 - (1 - range_rule(draw, draw, 6)) ** CLAIMS)
        cells = " | ".join(f"{each:.2%}" for each in false)
        print(f"| {name} | {cells} | {caught(draw, lowered(draw, 3), SUITES):.1%} |", flush=True)


def rates() -> None:
    print("\n| 20 rates of 40 seeds, each truly | false alarms |\n|---|---|")
    for rate in (0.5, 0.9, 0.95, 0.99):
        print(f"| {rate} | {false_alarms(passing(rate), SUITES, 40, declared=RATE):.2%} |")


def power() -> None:
    print("\n| change | caught | by two seeds six ranges below |\n|---|---|---|")
    steady = collapsing(0)
    for to in (0.1, 0.7, 0.8):
        ours = caught(steady, after := collapsing(0.25, to), TRIALS)
        simple = range_rule(steady, after, 6)
        print(f"| 1 seed in 4 falls from 0.92 ± 0.01 to {to} | {ours:.1%} | {simple:.1%} |")
    for among, others in (("the only rate", EITHER_WAY), ("one of 20 rates", RATE)):
        ours = caught(passing(1), passing(0.75), TRIALS, 40, RATE, others)
        print(f"| a rate falls from 1.00 to 0.75 at 40 seeds, {among} | {ours:.1%} | |")
    for seeds, drop in ((5, 5), (3, 15)):
        ours = caught(steady, lowered(steady, drop), SUITES, seeds)
        print(f"| a drop of {drop} sd at {seeds} seeds | {ours:.1%} | |", flush=True)


def over_tasks(shared: float, drop: float, trials: int) -> float:
    """How often 5 runs × 26 tasks fail in a suite of 20, if a run's scores share that variance."""
    rng = np.random.default_rng(0)
    rest = {f"c{i}": entry(f"c{i}", np.zeros(1), **EITHER_WAY) for i in range(1, CLAIMS)}

    def stored(mean: float) -> Entry:
        scores = rng.normal(rng.normal(mean, shared**0.5, (5, 1)), (1 - shared) ** 0.5, (5, 26))
        return entry("c0", scores.ravel(), existing_runs=True, tasks=26, **EITHER_WAY)

    gates = (Gate({"c0": stored(0), **rest}) for _ in range(trials))
    return np.mean([gate.compare(stored(-drop)).fails for gate in gates])


def tasks() -> None:
    print("\n| variance shared by a run's 26 tasks | false alarms, one claim | 1 sd drop caught |")
    print("|---|---|---|")
    for shared in (0, 0.1, 0.5, 0.9):
        false, true = over_tasks(shared, 0, TRIALS), over_tasks(shared, 1, 1000)
        print(f"| {shared:.0%} | {false:.2%} | {true:.1%} |", flush=True)


def simulate_item_scores(
    before: float, after: float, trials: int, *, paired: bool = False, **declared: Any
) -> float:
    """Return how often a suite of one measure of 240 scores of 0 or 1, all drawn anew, fails."""
    rng = np.random.default_rng(0)
    declared = {"statistic": "measure", "existing_runs": not paired} | declared

    def draw_suite(accuracy: float) -> dict[str, Entry]:
        return {"c": entry("c", rng.random(240) < accuracy, **declared)}

    suites = ((draw_suite(before), draw_suite(after)) for _ in range(trials))
    return np.mean([compare_all(*suite)[0].fails for suite in suites])


def report_item_scores() -> None:
    print("\n| 240 scores of 0 or 1 | false alarms at 0.70 | fall to 0.55 caught |\n|---|---|---|")
    for name, declared in {
        'runs of a measure with `better="higher"`': {"better": "higher"},
        "runs of a measure without `better=`": {},
        "runs of a `rate=`": RATE,
        'seeds of a measure with `better="higher"`': {"better": "higher", "paired": True},
    }.items():
        false, true = (simulate_item_scores(0.7, to, SUITES, **declared) for to in (0.7, 0.55))
        print(f"| {name} | {false:.2%} | {true:.1%} |", flush=True)


def speed() -> None:
    rng, rows = np.random.default_rng(0), []
    shared = {f"code:models/file{i}.py::{'name,' * 30}": f"{i:016x}" for i in range(25)}
    libraries = {f"library{i}": "1.2.3" for i in range(20)}

    def record(claims: int) -> dict[str, Entry]:
        uses = (Uses(shared | {f"code:test.py::test_{i}": "0"}, libraries) for i in range(claims))
        entries = (
            entry(f"c{i}", rng.normal(0, 1, 16), uses=each, **EITHER_WAY)
            for i, each in enumerate(uses)
        )
        return {each.id: each for each in entries}

    for claims in (30, 3_000, 30_000):
        old, new = record(claims), record(claims)
        with tempfile.TemporaryDirectory() as folder:
            writing = _seconds(lockfile.write, Path(folder, "old.json"), old)
            lockfile.write(Path(folder, "new.json"), new)
            run = measure(Path(folder), BIN / "pytest-claims", "diff", "old.json", "new.json")
        assert run.status in (0, 1), run.output
        peer = _seconds(_scipy_gate, old, new) if claims <= 3_000 else None
        rows += [
            Row(f"gating {claims:,} claims", _seconds(compare_all, old, new), peer, "s"),
            Row("… by `pytest-claims diff`", run.seconds, None, "s"),
            Row("… writing their lock", writing, None, "s"),
        ]
    with tempfile.TemporaryDirectory() as top:
        folder = project(Path(top), "many", MANY)
        without = run_pytest(folder, plugins="claims")
        run_pytest(folder, "--claims-update", plugins="claims")
        (folder / "test_it.py").write_text(MANY.replace("DRAW = 0", "DRAW = 1"))
        gated = run_pytest(folder, plugins="claims")
    rows.append(
        Row(
            "a pytest run of 3,000 measures, with a lock and without",
            gated.seconds,
            without.seconds,
            "s",
        )
    )
    print()
    show(rows)


def _scipy_gate(old: dict[str, Entry], new: dict[str, Entry]) -> list[bool]:
    """The two rank tests alone, without an interval."""
    return [
        min(
            test(old[id].values, new[id].values).pvalue
            for test in (stats.wilcoxon, stats.mannwhitneyu)
        )
        < FALSE_ALARMS / 2 / len(old)
        for id in old
    ]


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main() -> None:
    for part in (alarms, rates, power, tasks, report_item_scores, speed):
        part()
