"""Two arms beside AdaStop, few runs on many tasks beside rliable, and the time that they take."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import simulation
from benchmarks.peers import run_peer
from benchmarks.table import Row, show
from pytest_claims import above, runs, versus
from pytest_claims.declare.claims import Claim
from pytest_claims.stats.estimates import estimate
from pytest_claims.stats.judge import judge_at_once

TRIALS = 100_000
PEER_TRIALS = 1_000
RESAMPLES = 1_000

_SHIFT = Claim(id="", statistic="shift", region=above(0), confidence=0.95, planned_seeds=(4, 25))
_IQM = Claim(id="", statistic="iqm", region=above(0), confidence=0.95)


def arms() -> None:
    print("| arms | ours: first arm wins | seeds | AdaStop: first arm wins | seeds |")
    print("|---|---|---|---|---|")
    for data, gap in [("normal", 1), ("skewed", 1), ("normal", 0), ("skewed", 0)]:
        ours = simulation.power(_SHIFT, data, gap, TRIALS)
        peer = np.mean([_adastop(*pair) for pair in simulation.two_arms(data, gap, PEER_TRIALS)], 0)
        cells = " | ".join(f"{wins:.1%} | {seeds:.1f}" for wins, seeds in (ours, peer))
        print(f"| {data}, {f'{gap} sd apart' if gap else 'equal'} | {cells} |", flush=True)


def _adastop(first: Any, second: Any) -> tuple[bool, int]:
    from adastop import MultipleAgentsComparator

    comparator = MultipleAgentsComparator(n=5, K=5, B=RESAMPLES, alpha=0.05, seed=0)
    for seeds in range(5, 26, 5):
        comparator.partial_compare({"a": first[:seeds], "b": second[:seeds]}, verbose=False)
        if comparator.is_finished:
            break
    return "larger" in comparator.decisions.values(), seeds


def tasks() -> None:
    print("| data | runs | ours | rliable |\n|---|---|---|---|")
    for data in simulation.DATA:
        for count in (3, 5):
            case = simulation.Case("iqm=", simulation.ON_TASKS, data)
            ours = _coverage(case, count, TRIALS // 20, partial(map, _ours))
            peer = (
                f"{_coverage(case, count, PEER_TRIALS, _get_rliable_intervals):.0%}"
                if data == "normal"
                else ""
            )
            print(f"| {data} | {count} | {ours:.1%} | {peer} |", flush=True)


def _coverage(case: simulation.Case, count: int, trials: int, method: Callable[..., Any]) -> float:
    rng = np.random.default_rng(0)
    truth = estimate(_IQM, *simulation.draw_arms(case, rng, (100_000,)))
    intervals = method(simulation.draw_arms(case, rng, (count,))[0] for _ in range(trials))
    return sum(low <= truth <= high for low, high in intervals) / trials


def _ours(scores: Any) -> Any:
    return judge_at_once(_IQM, [runs(scores).scores]).interval


def _run_rliable(matrices: Iterable[Any], resamples: int) -> dict[str, list[Any]]:
    as_lists = [scores.tolist() for scores in matrices]
    return run_peer("rliable_intervals", matrices=as_lists, resamples=resamples)


def _get_rliable_intervals(matrices: Iterable[Any]) -> list[Any]:
    return _run_rliable(matrices, RESAMPLES // 2)["intervals"]


def speed() -> None:
    """From arrays to a verdict. rliable resamples 2,000 times, a twenty-fifth of its default."""
    rng, rows = np.random.default_rng(0), []
    for count in (100, 1000):
        a, b = rng.normal(size=(2, count, 100))
        size = f"{count:,} runs × 100 tasks"
        peer = min(_run_rliable([a] * 3, 2000)["seconds"]) if count == 100 else None
        rows.append(Row(f"IQM of {size}", _seconds(_ours, a), peer, "s"))
        for statistic in ("iqm", "wins", "shift", "median"):
            claim = Claim(id="", statistic=statistic, region=above(0), confidence=0.95)
            rows.append(
                Row(f"`{statistic}=`, two arms of {size}", _seconds(_both, claim, a, b), None, "s")
            )
    show(rows)


def _both(claim: Claim, a: Any, b: Any) -> None:
    judge_at_once(claim, list(versus(a=runs(a), b=runs(b)).runs.values()))


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    def once() -> float:
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    return min(once() for _ in range(3))
