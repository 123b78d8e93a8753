"""The gate's comparison of two records, as Markdown for a pull request."""

from pytest_claims.lock.comparison import Comparison, by_urgency, tally
from pytest_claims.text import escape_markdown


def as_markdown(comparisons: list[Comparison]) -> str:
    """A count of each status, and a table of the claims that moved."""
    lines = [f"**Claims:** {tally(comparisons)}"]
    if moved := by_urgency(comparisons):
        lines += ["", "| claim | gate | old | new | change [interval] | why |", "|---" * 6 + "|"]
    for each in moved:
        status = f"**{each.status}**" if each.fails else each.status
        why = "; ".join(filter(None, [*each.reasons, each.seeds]))
        id, *rest = map(escape_markdown, (each.id, each.old, each.new, each.change, why))
        lines.append(f"| {' | '.join([id, status, *rest])} |")
    if differs := sorted({what for each in comparisons for what in each.differs}):
        lines += ["", f"**Differs:** {', '.join(map(escape_markdown, differs))}"]
    if any(each.fails and not each.refused for each in moved):
        lines += ["", "If that is intended, accept it with `pytest --claims-update`."]
    return "\n".join(lines)
