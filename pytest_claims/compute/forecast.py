"""Which calls a claim will make for later seeds, so that idle workers can make them early."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_claims.compute.calls import Request


@dataclass
class PredictedCall:
    request: Request
    offset: int
    """Its seed, less the claim's."""
    is_likely: bool
    last_seed: int
    """The claim's, when it last made the call."""
    tried: set[int] = field(default_factory=set)


class Forecast:
    """A wrong guess wastes time, but can give no wrong result: it is cached like any other call."""

    def __init__(self, seeds: range, floor: int) -> None:
        """The claim may use all `seeds`, and surely uses the first `floor`."""
        self._seeds, self._floor = seeds, seeds.start + floor
        self._seed = seeds.start
        self._calls: dict[tuple[str, int], PredictedCall] = {}
        self._first_miss: int | None = None

    def begin(self, seed: int) -> None:
        self._calls = {
            key: each for key, each in self._calls.items() if each.last_seed == self._seed
        }
        self._seed = seed

    def note_hit(self, key: str, seed: int) -> None:
        if call := self._calls.get((key, seed - self._seed)):
            call.is_likely |= call.last_seed != self._seed
            call.last_seed = self._seed

    def note_miss(self, request: Request, seed: int, *, is_plain: bool) -> None:
        """Until the claim has shown its ways, a call is taken to recur if it looks like a
        setting.
        """
        if self._first_miss is None:
            self._first_miss = self._seed
        offset, guess = seed - self._seed, is_plain and self._first_miss == self._seed
        call = PredictedCall(request, offset, guess and not offset, self._seed)
        self._calls.setdefault((request.key, offset), call).request = request
        self.note_hit(request.key, seed)

    def upcoming(self, capacity: int) -> Iterator[tuple[PredictedCall, int]]:
        """The likely calls, soonest first: the sure seeds, and one seed or batch for each
        worker.
        """
        calls = [each for each in self._calls.values() if each.is_likely]
        sizes = [each.request.options.batch or 1 for each in calls]
        horizon = max(self._floor, self._seed + capacity * max(sizes, default=0)) if calls else 0
        for seed in range(self._seed, min(horizon, self._seeds.stop)):
            for call, size in zip(calls, sizes, strict=True):
                if seed not in call.tried and seed < max(self._floor, self._seed + capacity * size):
                    yield call, seed
