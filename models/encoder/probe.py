"""Can a linear model tell, from an encoder's output alone, at which position it was given?"""

import math
from typing import Any

import numpy as np
from sklearn.linear_model import LassoLars, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from models.encoder.data import Purpose, longest_strings, stream
from models.fused.training import evaluate

STRINGS = 2000
FITTED_SHARE = 0.9


def _probes(rows: int) -> dict[str, Any]:
    """In 2017, LassoLars scaled each column to unit norm; "notebook" restores that."""
    return {
        "notebook": make_pipeline(StandardScaler(), LassoLars(alpha=0.01 * math.sqrt(rows))),
        "unscaled-lasso": LassoLars(alpha=0.01),
        "least-squares": LinearRegression(),
    }


def position_errors(seed: int, encoder: nn.Module) -> dict[str, float]:
    """Each probe's mean absolute error, on outputs that it was not fitted to."""
    rng = stream(seed, Purpose.PROBE)
    strings = longest_strings(rng, STRINGS)
    outputs = np.concatenate(evaluate(encoder, [(string,) for string in strings]))
    positions = np.tile(np.arange(strings.shape[1]), STRINGS)
    fitted, held_out = np.split(rng.permutation(len(outputs)), [round(FITTED_SHARE * len(outputs))])
    x, y = outputs[fitted].astype(float), positions[fitted]
    unseen = outputs[held_out].astype(float)
    return {
        name: float(np.abs(probe.fit(x, y).predict(unseen) - positions[held_out]).mean())
        for name, probe in _probes(len(fitted)).items()
    }
