"""`pytest-claims cache`. Each command imports only what it needs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections import Counter
from pathlib import Path

from pytest_claims.errors import ClaimsError
lazy from pytest_claims.cache import archive, upkeep
lazy from pytest_claims.cache.checkpoints import list_checkpoints
lazy from pytest_claims.cache.configuration import Configuration
lazy from pytest_claims.cache.project import Project
lazy from pytest_claims.cache.pruning import Kind, Pruner, list_statuses
lazy from pytest_claims.cache.workspace import Workspace
lazy from pytest_claims.compute.killed_attempts import recover_outputs
lazy from pytest_claims.files import replacing
lazy from pytest_claims.lock.locked_results import find_locked_entries

_KEEP_DAYS = 30
_ACTIONS = {
    "show": None,
    "prune": None,
    "clear": None,
    "accept": "the name of a library, file or folder",
    "export": "a file to write",
    "import": "a file that `cache export` wrote",
}


def add_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    cache = commands.add_parser(
        "cache", help="show, prune, clear, export or import the cache, or accept a change"
    )
    cache.add_argument("action", nargs="?", choices=_ACTIONS, default="show")
    cache.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="what to accept, the archive, or the function to clear",
    )
    cache.add_argument("--dir", type=Path, help="the cache (default: the project's)")
    cache.add_argument(
        "--keep-days",
        type=_parse_days,
        default=_KEEP_DAYS,
        metavar="N",
        help=f"prune keeps what was used in the last N days (default: {_KEEP_DAYS})",
    )
    cache.add_argument(
        "--unused-days",
        type=_parse_days,
        metavar="N",
        help="also prune current results that were not used for N days",
    )
    cache.add_argument(
        "--dry-run", action="store_true", help="only say what prune or clear would remove"
    )
    cache.add_argument(
        "--trust",
        action="store_true",
        help="import results that are not plain data, which can run code",
    )
    cache.set_defaults(run=_run)


def _run(args: Namespace) -> int:
    needed = _ACTIONS[args.action]
    if bool(args.name) != bool(needed) and args.action != "clear":
        raise ClaimsError(f"`cache {args.action}` takes {needed or 'no name'}")
    if args.dry_run and args.action not in ("prune", "clear"):
        raise ClaimsError(f"`cache {args.action}` has no --dry-run: only prune and clear do")
    configuration = Configuration.nearest(Path.cwd())
    workspace = Workspace(
        Project(configuration.root, args.dir) if args.dir else configuration.project
    )
    store = workspace.store
    if not store.exists() and args.action != "import":
        print(f"there is no cache in {store.folder}; name another with --dir")
        return 2 if needed else 0
    match args.action:
        case "accept":
            return _accept(workspace, args.name)
        case "export":
            return _export(workspace, Path(args.name))
        case "import":
            return _import(workspace, Path(args.name), trust=args.trust)
        case "prune" | "clear":
            _remove(workspace, args)
    if checkpoints := [store.outputs / each.id for each in list_checkpoints(store)]:
        megabytes = sum(s.st_size for path in checkpoints for s in list_statuses(path)) / 1e6
        print(
            f"{len(checkpoints):7} unfinished {megabytes:7.1f} MB  of failed or interrupted calls"
        )
    sizes = upkeep.sizes(store)
    total = upkeep.Size(
        sum(s.entries for s in sizes.values()), sum(s.bytes for s in sizes.values())
    )
    for name, size in (*sizes.items(), (f"in all, in {store.folder}", total)):
        print(f"{size.entries:7} entries {size.bytes / 1e6:10.1f} MB  {name}")
    return 0


def _parse_days(text: str) -> float:
    if not (days := float(text)) >= 0:
        raise ArgumentTypeError(f"{text} is not a number of days, 0 or more")
    return days


def _remove(workspace: Workspace, args: Namespace) -> None:
    pruner = Pruner(workspace)
    if args.action == "prune":
        locked_paths = find_locked_entries(pruner.entries, workspace)
        pruner.select_unneeded(locked_paths, args.keep_days, args.unused_days)
    else:
        pruner.select_all(args.name)
        if args.name and not pruner.removals:
            raise ClaimsError(
                f"the cache has nothing of {args.name}: `cache show` lists the functions"
            )
    counts, sizes = Counter[tuple[Kind, str, str]](), Counter[tuple[Kind, str, str]]()
    for kind, function, reason, paths in pruner.removals:
        counts[kind, function, reason] += 1
        sizes[kind, function, reason] += sum(
            s.st_size for path in paths for s in list_statuses(path)
        )
    if not args.dry_run:
        recover_outputs(workspace)  # before the logs of killed calls go
        pruner.remove_selected()
        if args.action == "clear" and not args.name:
            (workspace.store.private / "accepted.json").unlink(missing_ok=True)
    for (kind, function, reason), count in sorted(counts.items()):
        verb, owner = "would remove" if args.dry_run else "removed", function and f" of {function}"
        print(
            f"{verb} {count} {kind}{owner}, {sizes[kind, function, reason] / 1e6:.1f} MB: {reason}"
        )
    for (kind, reason), count in sorted(Counter(pruner.kept).items()):
        print(f"kept {count} {kind}: {reason}")
    if args.action == "prune":
        entry_count = sum(removal.kind == "entries" for removal in pruner.removals)
        print(f"{'would prune' if args.dry_run else 'pruned'} {entry_count} entries")


def _accept(workspace: Workspace, name: str) -> int:
    if not (count := upkeep.accept(workspace, name)):
        raise ClaimsError(
            f"no result has been outdated by a change to {name}: `pytest --claims-plan` names "
            "what has changed"
        )
    print(
        f"accepted {name} as it is now, for {count} entries; `pytest --claims-update` records that"
    )
    return 0


def _export(workspace: Workspace, path: Path) -> int:
    entries = upkeep.current_entries(workspace)
    with replacing(path, durable=False) as file:
        archive.write(workspace.store, entries, file)
    workspace.save_digests()
    print(f"exported {len(entries)} entries, {path.stat().st_size / 1e6:.1f} MB, to {path}")
    return 0


def _import(workspace: Workspace, path: Path, *, trust: bool) -> int:
    try:
        with path.open("rb") as file:
            count = archive.read(workspace.store, file, trust=trust)
    except ClaimsError as error:
        raise ClaimsError(f"nothing was imported from {path}: {error}") from None
    print(f"imported {count} entries")
    return 0
