"""One number per seed from a sweep: a mapping from each setting to what it scored."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_claims.declare.regions import Region
from pytest_claims.errors import ClaimsError


def trend(sweep: Mapping[Any, Any]) -> float:
    """Spearman's rank correlation of score with setting: from -1 (falls) to 1, and 0 if flat."""
    scores = _scores(sweep, "trend")
    if len(scores) < 2:
        raise ClaimsError(f"trend() needs two settings or more, and got {len(scores)}")
    if len(set(scores.values())) == 1:
        return 0.0
    values = list(scores.values())
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")  # doubled
    return float(np.corrcoef(np.arange(len(values)), ranks)[1, 0])


def first_to_reach(sweep: Mapping[Any, Any], level: Region) -> Any:
    """The smallest setting whose score lies in `level`, or infinity if there is none."""
    if not isinstance(level, Region):
        raise ClaimsError(f"first_to_reach() takes a region, such as below({level!r})")
    scores = _scores(sweep, "first_to_reach")
    return next((setting for setting, score in scores.items() if score in level), math.inf)


def _scores(sweep: Mapping[Any, Any], caller: str) -> dict[Any, float]:
    if not isinstance(sweep, Mapping):
        raise ClaimsError(f"{caller}() takes {{setting: score}}, not a {type(sweep).__name__}")
    scores = {setting: float(sweep[setting]) for setting in sorted(sweep)}
    for setting, score in scores.items():
        if math.isnan(score):
            raise ClaimsError(f"{caller}(): the score at setting {setting!r} is NaN")
    return scores
