"""rliable's bootstrap interval of the IQM for each runs × tasks matrix, and the time it takes."""

import json
import sys
import time

import numpy as np
from rliable import library, metrics


def compute_iqm(scores: np.ndarray) -> np.ndarray:
    return np.array([metrics.aggregate_iqm(scores)])


def estimate_intervals(matrices: list[list[list[float]]], resamples: int) -> dict[str, list]:
    intervals, seconds = [], []
    for scores in map(np.array, matrices):
        start = time.perf_counter()
        _, bounds = library.get_interval_estimates({"": scores}, compute_iqm, reps=resamples)
        seconds.append(time.perf_counter() - start)
        intervals.append(bounds[""].ravel().tolist())
    return {"intervals": intervals, "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(estimate_intervals(**json.load(sys.stdin))))
