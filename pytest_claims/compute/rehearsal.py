"""Finds the calls that some code makes, by running it with stand-ins for the missing results."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_claims.cache import values
from pytest_claims.compute.calls import Call, Request
from pytest_claims.compute.engine import Engine
from pytest_claims.declare.not_computed import MARK, NotComputed


class Rehearsal:
    """What one run of some code has asked for in vain."""

    def __init__(self) -> None:
        self.misses: list[tuple[Request, int, bool]] = []
        """Each with its seed, and whether its arguments look like settings."""
        self.has_dependent_calls = False
        """Whether a missing result went into the arguments of another call."""
        self.was_cut_short = False
        self.stand_ins = 0
        self.has_lasting_stand_ins = False
        """Whether the code may meet stand-ins that were given out before."""

    @property
    def is_lacking(self) -> bool:
        return bool(self.stand_ins or self.has_lasting_stand_ins or self.was_cut_short)

    def stand_in(self, call: Call, request: Request, seed: int) -> NotComputed:
        self.stand_ins += 1
        if any(MARK in text for text in request.texts):
            self.has_dependent_calls = True
        else:
            self.misses.append((request, seed, call.is_plain))
        return NotComputed()


@contextmanager
def rehearsing(engine: Engine) -> Iterator[Rehearsal]:
    """After a miss, whatever goes wrong in the block is put down to the stand-ins."""
    __tracebackhide__ = True
    rehearsal = Rehearsal()
    engine.instead_of_computing = rehearsal.stand_in
    try:
        yield rehearsal
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if not (rehearsal.is_lacking or MARK in str(error)):
            raise
        rehearsal.was_cut_short = True
    finally:
        engine.instead_of_computing = None
        for _, memo in values.memos() if rehearsal.stand_ins else ():
            memo.cache_clear()
