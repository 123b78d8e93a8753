"""The templates of the files that `report` writes."""

from functools import cache

lazy from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

NOTICE = "Written by pytest-claims report, which overwrites this file."
"""Stands at the head of each of them, and tells them from the user's own files."""


@cache
def environment(*, latex: bool = False) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html", "svg"]),
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["notice"] = NOTICE
    if latex:  # where braces, % and # are taken
        return environment.overlay("<%", "%>", "<<", ">>", "<#", "#>")
    return environment
