"""Evidence against a mean, as the wealth of someone who bets against it.

For values x in [0, 1] and a supposed mean m, staking a share λ of one's wealth on each value
multiplies it by 1 - λ + λ x / m. If the mean is at most m, this is a nonnegative supermartingale,
and so is a weighted average over several λ. By Ville's inequality it ever reaches 1 / α with
probability at most α. See Waudby-Smith and Ramdas, "Estimating means of bounded random variables
by betting" (arXiv:2010.09686).
"""

from collections.abc import Callable

import numpy as np

from pytest_claims.declare.returns import Array

# Half of the wealth goes all in, which is best when every seed agrees, as in most true claims.
# The other half is spread evenly over 0 < λ < 1, in cells that are finer near the ends.
_EDGES = np.sin(np.linspace(0, np.pi / 2, 32)) ** 2
STAKES = np.append((_EDGES[:-1] + _EDGES[1:]) / 2, 1.0)
LOG_SHARES = np.log(np.append(np.diff(_EDGES), 1.0) / 2)

_RUIN = 1e-300  # stands for zero under a logarithm


def log_gains(x: float | Array, mean: float) -> Array:
    """By how much each value multiplies each stake's wealth: [values..., stakes]."""
    odds = np.asarray(x)[..., None] / max(mean, _RUIN)
    gains: Array = np.log(np.maximum(1 - STAKES + STAKES * odds, _RUIN))
    return gains


def log_wealth(gains: Array) -> Array:
    """The wealth of all stakes together, from their summed `log_gains`."""
    return np.asarray(np.logaddexp.reduce(gains + LOG_SHARES, axis=-1))


def final_bound(values: Array, alpha: float) -> float:
    """The largest mean that all the values together show to be too low, whatever their order."""
    levels, counts = np.unique(values, return_counts=True)
    return _largest(lambda mean: log_wealth(counts @ log_gains(levels, mean)) >= -np.log(alpha))


def _largest(is_beaten: Callable[[float], object]) -> float:
    """The largest mean that is beaten, by bisection: wealth falls as the mean rises."""
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if is_beaten(middle) else (low, middle)
    return low


class LowerBound:
    """The largest mean that the values have at some time shown to be too low.

    Finding it takes a search over all values, so `add` follows only `marks`, the few means on
    which the verdict turns, and `search` runs when the bound itself is wanted.
    """

    def __init__(self, alpha: float, marks: list[float]) -> None:
        self._goal = -np.log(alpha)
        self._values: list[float] = []
        self._gains = {mark: np.zeros_like(STAKES) for mark in marks if 0 <= mark < 1}
        self.beaten: list[float] = []

    def add(self, x: float) -> None:
        self._values.append(x)
        for mark, gains in list(self._gains.items()):
            gains += log_gains(x, mark)
            # Wealth is an average over stakes, so it cannot exceed that of the best.
            if gains.max() >= self._goal and self._wins(gains):
                self.beaten.append(mark)
                del self._gains[mark]

    def search(self, count: int) -> float:
        """The bound after the first `count` values."""
        levels, order, counts = np.unique(
            self._values[:count], return_inverse=True, return_counts=True
        )

        def is_beaten(mean: float) -> bool:
            steps = log_gains(levels, mean)
            if self._wins(counts @ steps):  # in the end, which is far quicker to tell
                return True
            gains = steps[order].cumsum(axis=0)
            return self._wins(gains[gains.max(axis=1) >= self._goal])

        return _largest(is_beaten)

    def _wins(self, gains: Array) -> bool:
        return bool((log_wealth(gains) >= self._goal).any())
