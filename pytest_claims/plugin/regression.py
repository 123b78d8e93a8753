"""What a claim says when the gate stops it."""

import shlex

from pytest_claims.lock.comparison import Comparison
from pytest_claims.lock.lockfile import LOCK_NAME


def explain_regression(comparison: Comparison, test: str) -> str:
    """What moved, on which seeds and files, and what to run. `test` names it on a command line."""
    verb = "is suspect against" if comparison.status == "suspect" else "regressed from"
    details = {
        "old": comparison.old,
        "new": comparison.new,
        "change": comparison.change,
        "seeds": comparison.seeds,
        "differs": ", ".join(comparison.differs) or "no code, data or library",
    }
    lines = [f"claim {comparison.id!r} {verb} {LOCK_NAME}: {'; '.join(comparison.reasons)}"]
    lines += [f"  {name + ':':8} {text}" for name, text in details.items() if text]
    if comparison.worst_seed is not None:
        lines.append(f"  replay:  pytest {shlex.quote(test)} --claims-seed {comparison.worst_seed}")
    if not comparison.refused:
        lines.append(
            f"If that is intended, accept it:\n  pytest --claims-update {shlex.quote(test)}"
        )
    return "\n".join(lines)
