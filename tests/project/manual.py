"""Follows the manual as a reader would.

A fenced block whose first line is a comment with a file's name is saved under that name. In a
`console` block each `$` line is run, must fail just if it says so, and must print the lines
after it.
"""

import re


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def follow(project, block):
    """Run a `console` block, and return what it printed."""
    printed = ""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", block, re.M):
        if command.startswith("cd "):
            project.root /= command.removeprefix("cd ")
            continue
        run = project.command("sh", "-c", command)
        assert (run.status != 0) == command.endswith("# fails"), command
        for line in shown.splitlines():
            assert squeezed(line) in squeezed(run.out), command
        printed += run.out
    return printed


def squeezed(text):
    return " ".join(text.split())
