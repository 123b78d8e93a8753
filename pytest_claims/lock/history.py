"""Finds, for a locked result, a commit that can be checked out."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pytest_claims.errors import ClaimsError
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry
from pytest_claims.lock.origin import COMMIT_LENGTH, run_git

_MAX_REVISIONS = 50  # beyond these, the oldest one that was read stands: it holds the result too


def describe_commits(lock: Path, entries: Iterable[Entry]) -> dict[str, str]:
    """Return, by id, the commit to show for each of the `entries` of the file `lock`.

    That is the recorded commit, if it held the result's code and is an ancestor of HEAD. After an
    update of uncommitted code, an amend, a squash or a rebase, it is the commit that added the
    result to the lock. Outside a repository the recorded commit cannot be verified, and stands.
    """
    directory = lock.parent
    is_ancestor = cache(
        lambda commit: (
            commit.isalnum() and run_git(directory, "merge-base", commit, "HEAD").startswith(commit)
        )
    )
    has_history = bool(run_git(directory, "rev-parse", "--verify", "HEAD"))
    descriptions, unresolved = {}, []
    for entry in entries:
        commit, uncommitted = entry.provenance.commit, entry.provenance.uncommitted
        descriptions[entry.id] = commit + ", with uncommitted changes" * uncommitted
        if has_history and (uncommitted or not is_ancestor(commit)):
            unresolved.append(entry)
            if commit and not is_ancestor(commit):
                descriptions[entry.id] = "none in this history: commit the lock"
    for id, commit in _find_introducing_commits(lock, unresolved).items():
        descriptions[id] = f"{commit[:COMMIT_LENGTH]}, whose lock holds this result"
    return descriptions


def _find_introducing_commits(lock: Path, entries: list[Entry]) -> dict[str, str]:
    """Return the oldest commit since which the lock has held each entry, if HEAD's holds it."""
    commits: dict[str, str] = {}
    if not entries:
        return commits
    log = run_git(lock.parent, "rev-list", f"--max-count={_MAX_REVISIONS}", "HEAD", "--", lock.name)
    for commit in log.split():
        text = run_git(lock.parent, "cat-file", "blob", f"{commit}:./{lock.name}")
        try:
            committed = lockfile.parse(text.encode(errors="surrogateescape"), lock)
        except ClaimsError:  # deleted or damaged in that commit
            break
        if not (entries := [entry for entry in entries if committed.get(entry.id) == entry]):
            break
        commits |= {entry.id: commit for entry in entries}
    return commits
