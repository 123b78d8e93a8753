"""A model to start from: least squares on a noisy curve. Put your own in its place."""

import numpy as np

POINTS = 40
NOISE = 0.2


def fit_error(seed: int, degree: int) -> float:
    """Fit a polynomial to noisy points of a sine, and return its error against the sine."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, POINTS)
    fitted = np.polynomial.Polynomial.fit(x, np.sin(x) + rng.normal(0, NOISE, POINTS), degree)
    grid = np.linspace(-3, 3, 200)
    return float(np.abs(fitted(grid) - np.sin(grid)).mean())
