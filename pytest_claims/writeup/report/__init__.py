"""The report's folder: two pages, the LaTeX macros and the figures."""

import base64
import hashlib
from collections import Counter, defaultdict
from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.text import escape_markdown
from pytest_claims.writeup import figures, macros, outputs
from pytest_claims.writeup.evidence import Evidence
from pytest_claims.writeup.figure_files import save_figure
from pytest_claims.writeup.macros import Block
from pytest_claims.writeup.pages import NOTICE, environment
from pytest_claims.writeup.report.groups import Group, by_state
from pytest_claims.writeup.report.sections import Section, Trouble
from pytest_claims.writeup.values import counted


def write(folder: Path, evidence: Evidence, blocks: list[Block]) -> list[str]:
    """Write the report, with these tables and figures for LaTeX, and give any warnings."""
    groups = [Group(name, entries, evidence) for name, entries in evidence.groups().items()]
    latex = folder / "claims.tex"
    files = {folder / page: text for page, text in _pages(groups, evidence).items()}
    files[latex] = macros.source(evidence, blocks)
    for plot in (plot for group in groups for plot in group.all_plots()):
        files[folder / figures.FOLDER / plot.file] = plot.standalone()
    for path in files:
        if path.exists() and not _is_ours(path):
            raise ClaimsError(
                f"{path} is not from an earlier report, and would be lost: "
                "move it, or give another folder"
            )
    images = [block.figure for block in blocks if block.figure]
    warnings = [warning for image in images for warning in save_figure(image, folder / image.file)]
    before = latex.read_text("utf-8", errors="replace") if latex.exists() else ""
    for path, text in files.items():
        outputs.save(path, text.encode())
    figures.remove_unused(folder, before, files[latex])
    for path in (folder / figures.FOLDER).glob("*.svg"):
        if path not in files and _is_ours(path):
            path.unlink()
    return warnings


def tally(evidence: Evidence) -> str:
    counts = by_state(Counter(map(evidence.state, evidence.entries.values())))
    parts = [f"{count} {state}" for state, count in counts.items()]
    measures = sum(entry.is_measure for entry in evidence.entries.values())
    kinds = {"claim": len(evidence.entries) - measures, "measure": measures}
    total = " and ".join(counted(count, kind) for kind, count in kinds.items() if count)
    return ", ".join([total or "0 claims", *parts])


def _pages(groups: list[Group], evidence: Evidence) -> dict[str, str]:
    troubles: dict[Trouble, list[Section]] = defaultdict(list)
    for section in (section for group in groups for section in group.sections):
        if section.trouble:
            troubles[section.trouble].append(section)
    script = environment().get_template("page.js").render()
    context = {
        "groups": groups,
        "troubles": troubles,
        "tally": tally(evidence),
        "md": escape_markdown,
        "script": script,
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    pages = ("index.html", "claims.md")
    return {page: environment().get_template(page).render(context) for page in pages}


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return NOTICE.encode() in file.read(200)
    except OSError:
        return False
