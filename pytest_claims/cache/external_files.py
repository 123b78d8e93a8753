"""Recognizes the outputs whose validity does not depend on the call that wrote them.

These are downloads, caches that their library validates itself, and experiment trackers' stores.
"""

import os
import re
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from pathlib import Path

from pytest_claims.cache.accesses import Access
from pytest_claims.cache.trace import Trace

_TRACKING_DIRECTORY = re.compile(r".*?/(?:mlruns|mlartifacts|wandb)(?=/|$)")
_EXTERNAL_PATH = re.compile(
    # Compilers
    r"/(?:torchinductor_[^/]*|torch_extensions|torch/kernels|\.triton|\.nv|\.?ccache|\.cupy"
    r"|\.pytensor|\.pyxbld|\.?cython)/|\.nb[ic]$|/[^/]+-[0-9a-f]{64}-(?:cache|atime)$"
    r"|/matplotlib/fontlist[^/]*$"
    # The Hugging Face hub, and the files that `datasets` converts a source to
    r"|/(?:models|datasets)--[^/]+/|/huggingface/(?:hub|xet|modules)/|\.lock$"
    r"|(?<!/generator)/[^/]+/\d+\.\d+\.\d+/[0-9a-f]{16,}/[^/]+$"
    # TensorBoard
    r"|/events\.out\.tfevents\.[^/]+$"
)
# `datasets` stores the result of the project's own `map` or `filter` function beside its download.
_TRANSFORMED_DATASET = re.compile(r"/cache-[0-9a-f_of]+\.arrow$")
_COMPILER_CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")


def is_external(
    path: str,
    digest: str,
    actions: Collection[str],
    trace: Trace,
    environment: Mapping[str, object],
) -> bool:
    """Return whether the output `path` stays valid when its writer's dependencies change.

    `digest` is of its content, `actions` are what the call did to it, and `trace` and `environment`
    are the call's.
    """
    if _TRANSFORMED_DATASET.search(path):
        return False
    caches = (environment.get(name) for name in _COMPILER_CACHE_VARIABLES)
    return bool(
        "download" in actions
        or ("extract" in actions and "connected" in trace.events)
        or digest in trace.downloaded_digests
        or (
            trace.downloaded_paths
            and not trace.downloaded_paths.isdisjoint([path, *map(str, Path(path).parents)])
        )
        or _EXTERNAL_PATH.search(path)
        or path.startswith(tuple(f"{directory}/" for directory in caches if directory))
        or _TRACKING_DIRECTORY.match(path)
        or _is_mlflow_database(path)
    )


def drop_tracking_store_reads(accesses: dict[str, list[Access]]) -> dict[str, list[Access]]:
    """Return `accesses` without the reads of each MLflow or W&B store that the call logged to.

    A tracker reads its store in order to add a run. An artifact that the call loads still counts.
    """
    prefixes: set[str] = set()
    for path, seen in accesses.items():
        if any(access.action in ("write", "append") for access in seen):
            if directory := _TRACKING_DIRECTORY.match(path):
                prefixes.add(f"{directory[0]}/")
            # SQLite opens a database for writing in any case, but makes a journal only to write.
            elif path.endswith("-journal") and _is_mlflow_database(database := path[:-8]):
                prefixes |= {f"{database}{suffix}/" for suffix in ("", "-journal", "-wal", "-shm")}
    if not (stores := tuple(prefixes)):
        return accesses
    remaining = (
        (path, [access for access in seen if access.action in ("write", "append", "link")])
        if f"{path}/".startswith(stores) and not re.search("/(artifacts|files)/", path)
        else (path, seen)
        for path, seen in accesses.items()
    )
    return {path: seen for path, seen in remaining if seen}


def _is_mlflow_database(path: str) -> bool:
    if not path.endswith((".db", ".sqlite", ".sqlite3")) or not os.path.isfile(path):
        return False
    query = "select 1 from sqlite_master where name = 'latest_metrics'"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as database,
    ):
        if database.execute(query).fetchone():
            return True
    return os.path.basename(path).startswith(("mlflow.", "mlruns."))
