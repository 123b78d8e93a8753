"""The `pytest-claims` command. It never trains, and each part imports only what it needs."""

import io
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_claims import cache_commands as cache
from pytest_claims.errors import ClaimsError, unsupported_platform
from pytest_claims.lock import lockfile
lazy from pytest_claims.lock.diff import as_markdown
lazy from pytest_claims.lock.gate import compare_all
lazy from pytest_claims.starters import lay_out
lazy from pytest_claims.writeup import commands as writeup


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id may hold what the locale cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if reason := unsupported_platform():
            raise ClaimsError(reason)
        args = _parser().parse_args(arguments)
        return int(args.run(args))
    except (ClaimsError, OSError) as error:
        print(f"pytest-claims: {error}", file=sys.stderr)
        return 2


def _parser() -> ArgumentParser:
    parser = ArgumentParser("pytest-claims", description="Start, compare and cite claims.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="start a project; overwrites nothing")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--studies", action="store_true", help="lay out the two studies")
    init.set_defaults(run=_init)

    diff = commands.add_parser("diff", help="compare two records as the gate does, in Markdown")
    diff.add_argument("old", type=Path, metavar="OLD")
    diff.add_argument("new", type=Path, metavar="NEW")
    diff.set_defaults(run=_diff)

    cache.add_commands(commands)
    writeup.add_commands(commands)
    return parser


def _init(args: Namespace) -> int:
    files = lay_out(args.folder, studies=args.studies)
    print(f"wrote {len(files)} files; next: cd {shlex.quote(str(args.folder))} && pytest -n auto")
    return 0


def _diff(args: Namespace) -> int:
    comparisons = compare_all(lockfile.read(args.old), lockfile.read(args.new))
    print(as_markdown(comparisons))
    return int(any(each.fails for each in comparisons))
