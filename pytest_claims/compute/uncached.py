"""Serves `@seeded` calls by making them here and now."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from pytest_claims.compute.function import Seeded, output_dirs
lazy from pytest_claims.compute.generators import own_generators


class Uncached:
    """For calls that are made on import, or by a call's children, and count as its own work."""

    has_computed = False

    def serve(self, function: Seeded[..., Any], seed: int, arguments: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        Uncached.has_computed = True
        seeds = function.options.batch_of(seed)
        output_dirs.append(cache(lambda: Path(tempfile.mkdtemp())))
        try:
            with own_generators(seeds[0]):
                return function.run(seeds, arguments)[seeds.index(seed)]
        finally:
            output_dirs.pop()

    def cached(self, function: Seeded[..., Any], arguments: dict[str, Any]) -> dict[int, Any]:
        return {}
