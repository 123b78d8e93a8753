"""Earlier looks: verdicts that were sought on a sample before its plan or its runs were changed."""

import math
from collections import Counter

from pytest_claims.declare.claims import Claim
from pytest_claims.lock.entry import Baseline, Entry

_MIN_REPEATED_SHARE = 0.9


def list_earlier_looks(locked: Entry, claim: Claim, score_count: int = 0) -> tuple[int, ...]:
    """Return the size of each look that `claim` must allow for if it reuses `locked`'s sample.

    `score_count` is the number of scores that `runs()` gave, in all arms. The locked result is a
    look if it could have decided the claim, did not end as the author hoped, and is now replaced.
    A confidence sequence that continues under a larger budget takes no new look.
    """
    last = locked.result or locked.baseline
    if claim.region is None or last is None:
        return ()
    if last.existing_runs:
        is_replaced = score_count not in (0, sum(map(len, last.arms.values() or [last.values])))
    else:
        is_betting = locked.bounds is not None and claim.bounds is not None
        is_replaced = claim.planned_seeds != locked.planned_seeds and not is_betting
    is_unmet = last.verdict == "inconclusive" or last.verdict not in (locked.expect, "measured")
    was_decidable = locked.interval != (None, None)
    if is_replaced and is_unmet and was_decidable:
        return (*locked.earlier_looks, last.count)
    return locked.earlier_looks


def is_sample_reused(locked: Entry, new: Entry) -> bool:
    """Return whether nearly all the values that `locked` and `new` could share are the same."""
    last = locked.result or locked.baseline
    if last is None or (last.existing_runs, last.tasks) != (new.existing_runs, new.tasks):
        return False
    if new.existing_runs:
        before, after = _count_runs(last), _count_runs(new)
        repeated, shared = (before & after).total(), min(before.total(), after.total())
    else:
        by_seed = dict(enumerate(last.values, last.first_seed))
        matches = [
            math.isclose(by_seed[seed], value, rel_tol=1e-4)
            for seed, value in enumerate(new.values, new.first_seed)
            if seed in by_seed
        ]
        repeated, shared = sum(matches), len(matches)
    return shared > 0 and repeated >= _MIN_REPEATED_SHARE * shared


def _count_runs(result: Baseline | Entry) -> Counter[str]:
    return Counter(
        " ".join(f"{score:.5g}" for score in scores[start : start + result.tasks])
        for scores in result.arms.values() or [result.values]
        for start in range(0, len(scores), result.tasks)
    )
