"""The `report`, `check`, `render`, `table` and `figure` commands."""

import shlex
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.files import nearest
from pytest_claims.lock.lockfile import LOCK_NAME
from pytest_claims.writeup import drafts, figures, latex, markdown, outputs, table_formats, tables
from pytest_claims.writeup.drafts import Findings, Uncitable
from pytest_claims.writeup.evidence import Evidence, describe_variables
from pytest_claims.writeup.figure_files import save_figure
from pytest_claims.writeup.values import counted
lazy from pytest_claims.writeup import report

_TABLE_FORMATS: dict[str, Callable[[tables.Table], str]] = {
    "text": table_formats.aligned,
    "csv": table_formats.comma_separated,
    "markdown": lambda table: table_formats.markdown(table) + "\n",
}


def add_commands(subparsers: _SubParsersAction[ArgumentParser]) -> None:
    def add(name: str, run: Callable[[Namespace], int], summary: str) -> ArgumentParser:
        parser = subparsers.add_parser(name, help=summary, description=summary)
        parser.add_argument(
            "--lock",
            type=Path,
            metavar="PATH",
            help=f"the record to cite (default: the nearest {LOCK_NAME}, here or above)",
        )
        parser.add_argument(
            "--root",
            type=Path,
            metavar="DIR",
            help="the project that the record describes (default: the record's folder)",
        )
        parser.set_defaults(run=run)
        return parser

    parser = add("report", _report, "write claims.md, claims.tex, index.html and the figures")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "documents",
        type=Path,
        nargs="*",
        metavar="FILE.tex",
        help="whose tables and figures to make (default: those here, in DIR and beside DIR)",
    )

    parser = add("check", _check, "fail if a citation is unknown, unsupported or stale")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="Markdown or LaTeX")

    parser = add("render", _render, "check a Markdown draft, fill it in and draw its figures")
    parser.add_argument("draft", type=Path, metavar="FILE.md")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.md")
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if OUT.md is out of date"
    )

    parser = add("table", _table, "print a parametrised result as a table")
    parser.add_argument("id", metavar="ID")
    parser.add_argument("options", nargs="*", metavar="OPTION", help="such as rows=P columns=Q")
    parser.add_argument("--format", choices=_TABLE_FORMATS, default="text")
    parser.add_argument(
        "--csv", dest="format", action="store_const", const="csv", help="short for --format csv"
    )

    parser = add("figure", _figure, "draw recorded curves, or each seed's value")
    parser.add_argument("id", metavar="ID")
    parser.add_argument("options", nargs="*", metavar="OPTION", help="such as NAME by=P")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a PDF, SVG or PNG file")


def _report(args: Namespace) -> int:
    evidence = _evidence(args)
    for path in args.documents:
        if path.suffix.lower() not in latex.SUFFIXES:
            raise ClaimsError(f"{path} is not LaTeX (.tex); `render` fills in Markdown")
    documents = [latex.Document(path, evidence, Findings()) for path in args.documents]
    blocks = [block for document in documents for block in document.blocks]
    if not documents:
        blocks = latex.blocks_near(args.folder, evidence)
    _warn(report.write(args.folder, evidence, blocks))
    print(f"{args.folder / 'index.html'}: {report.tally(evidence)}")
    return 0


def _check(args: Namespace) -> int:
    evidence, findings = _evidence(args), Findings()
    for path in args.files:
        if path.suffix.lower() in latex.SUFFIXES:
            latex.check(path, evidence, findings)
        elif path.suffix.lower() in markdown.SUFFIXES:
            markdown.Draft(path, evidence, findings)
        else:
            raise ClaimsError(f"{path} is no draft: give Markdown (.md) or LaTeX (.tex) files")
    return _conclude(findings, evidence)


def _render(args: Namespace) -> int:
    source, output = args.draft, args.output
    for path in (source, output):
        if path.suffix.lower() not in markdown.SUFFIXES:
            raise ClaimsError(
                f"{path} is not Markdown (.md), which render reads and writes; "
                "LaTeX fills in its own citations after \\input{claims.tex}"
            )
    evidence, findings = _evidence(args), Findings()
    draft = markdown.Draft(source, evidence, findings)
    before = drafts.read(output) if output.exists() else None
    if before is not None and (output.samefile(source) or markdown.cites(before, output, evidence)):
        raise ClaimsError(f"{output} is a draft, and would lose its citations: give another -o")
    images = {output.parent / figure.file: figure for figure in draft.figures}
    if not findings.problems and args.check:
        outdated = [str(path) for path, figure in images.items() if not figure.is_in(path)]
        if draft.text != before:
            outdated.insert(0, f"{output}:{_first_difference(draft.text, before or '')}")
        command = shlex.join(["pytest-claims", "render", str(source), "-o", str(output)])
        findings.problems += [f"{place}: out of date: run `{command}`" for place in outdated]
    elif not findings.problems:
        for path, figure in images.items():
            findings.warnings += save_figure(figure, path)
        if draft.text != before:
            outputs.save(output, draft.text.encode())
        figures.remove_unused(output.parent, before or "", draft.text)
    return _conclude(findings, evidence)


def _table(args: Namespace) -> int:
    evidence = _evidence(args)
    try:
        table = tables.cited(args.id, tables.parse(args.options), evidence)
    except Uncitable as error:
        return _refuse(error)
    _warn([*table.warnings, *describe_variables(evidence.cited.values())])
    print(_TABLE_FORMATS[args.format](table), end="")
    return 0


def _figure(args: Namespace) -> int:
    format = args.output.suffix.lower().removeprefix(".")
    if format not in figures.FORMATS:
        raise ClaimsError(f"{args.output}: give a file that ends in .pdf, .svg or .png")
    evidence = _evidence(args)
    try:
        given = figures.parse([*args.options, f"format={format}"])
        figure = figures.Figure(args.id, given, evidence, Path(), format)
    except Uncitable as error:
        return _refuse(error)
    _warn([*figure.warnings, *describe_variables(evidence.cited.values())])
    _warn(save_figure(figure, args.output))
    return 0


def _evidence(args: Namespace) -> Evidence:
    if not (lock := args.lock or nearest(LOCK_NAME, Path.cwd())):
        raise ClaimsError(
            f"there is no {LOCK_NAME} in this folder or above: "
            "write one with `pytest --claims-update`, or give --lock"
        )
    if args.root and not args.root.is_dir():
        raise ClaimsError(f"--root {args.root} is not a folder")
    return Evidence(lock, args.root)


def _first_difference(text: str, other: str) -> int:
    pairs = zip_longest(text.split("\n"), other.split("\n"))
    return next((line for line, (ours, theirs) in enumerate(pairs, 1) if ours != theirs), 1)


def _warn(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print(warning, file=sys.stderr)


def _refuse(error: Uncitable) -> int:
    _warn([*error.args])
    return 1


def _conclude(findings: Findings, evidence: Evidence) -> int:
    _warn(findings.warnings)
    problems = dict.fromkeys(findings.problems)
    for line in (*describe_variables(evidence.cited.values()), *problems):
        print(line)
    checked = counted(findings.citations, "citation")
    print(f"{checked} checked, {counted(len(problems), 'problem')}")
    return 1 if problems else 0
