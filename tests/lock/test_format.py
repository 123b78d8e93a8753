"""The lock as a file: every format opens whole, and updates make small diffs that merge."""

import gzip
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pytest_claims.errors import ClaimsError
from pytest_claims.lock import lockfile
from pytest_claims.lock.entry import Entry, Provenance
from pytest_claims.lock.origin import Origin
from pytest_claims.lock.results import results
from pytest_claims.lock.staleness import Checkout
from pytest_claims.lock.update import update_file
from pytest_claims.lock.uses import Uses

HERE = Path(__file__).parent
SMALL = (HERE / "format-1.lock.json").read_bytes()
STUDIES = gzip.decompress((HERE / "format-1-studies.lock.json.gz").read_bytes())
FORMAT_2 = HERE / "format-2.lock.json"


@pytest.fixture
def lock(tmp_path):
    return tmp_path / lockfile.LOCK_NAME


def entry(id, value=1.0, **digests):
    uses = Uses({f"file:{name}": digest for name, digest in digests.items()}, {"numpy": "2"})
    found = {"verdict": "measured", "estimate": value, "interval": None, "seeds": 1}
    declared = {"statistic": "measure", "statement": "", "seedless": True}
    return Entry(id=id, values=[value], uses=uses, **declared, **found)


def update(lock, *entries, deleted=()):
    return update_file(lock, {each.id: each for each in entries}, deleted, lambda each: each)


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=0"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True)


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Update")


def merged(lock, ours, theirs):
    """The lock after two branches have each made an update to it, and git has merged them."""
    copies = [lock.with_name(name) for name in ("ours", "theirs")]
    for copy, entries in zip(copies, (ours, theirs), strict=True):
        copy.write_bytes(lock.read_bytes())
        update(copy, *entries)
    git(lock.parent, "merge-file", "ours", lock.name, "theirs")
    return lockfile.read(copies[0])


@pytest.mark.parametrize("content", [SMALL, STUDIES], ids=["small", "studies"])
def test_an_update_migrates_format_1_with_every_value(lock, content):
    lock.write_bytes(content)
    assert update(lock) == 0
    before, after = json.loads(content), json.loads(lock.read_bytes())
    assert after["format"] == 3
    entries = lockfile.read(lock)
    for was, now in zip(before["claims"], after["claims"], strict=True):
        uses = {kind: items for kind, items in was.pop("uses").items() if items}
        assert {name: now[name] for name in was} == was
        assert msgspec.to_builtins(entries[was["id"]].uses) == uses


def test_the_studies_lock_shrinks_to_under_half(lock):
    lock.write_bytes(STUDIES)
    update(lock)
    assert lock.stat().st_size < len(STUDIES) / 2


def test_format_1_ids_lose_pytests_escapes(lock):
    lock.write_bytes(SMALL.replace(b'"id": "rate"', rb'"id": "rate[fran\\xe7ais]"'))
    assert "rate[français]" in lockfile.read(lock)


def test_an_update_migrates_format_2_with_every_value(lock):
    lock.write_bytes(FORMAT_2.read_bytes())
    assert update(lock) == 0
    assert (lockfile.format_of(lock), lockfile.read(lock)) == (3, lockfile.read(FORMAT_2))


def test_format_3_is_written_as_its_sample_is(lock):
    sample = HERE / "format-3.lock.json"
    lockfile.write(lock, lockfile.read(sample))
    assert lock.read_text("utf-8") == sample.read_text("utf-8")


def test_another_python_changes_only_the_recorded_version(lock):
    def update_under(python, date):
        uses = Uses({"file:model.py": "1"}, {"numpy": "2", "python": python})
        computed = {id: replace(entry(id), uses=uses) for id in "ab"}
        update_file(lock, computed, (), lambda new: replace(new, provenance=Provenance(date=date)))
        return lock.read_text()

    before = update_under("3.15", "2026-01-01")
    assert before.count('"python": "3.15"') == 2
    assert update_under("3.16", "2027-01-01") == before.replace("3.15", "3.16")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
@pytest.mark.parametrize("name", ["format-1.lock.json", "format-2.lock.json"])
def test_a_lock_that_an_editor_saved_reads_the_same(lock, name, encoding, newline):
    lock.write_text((HERE / name).read_text("utf-8"), encoding, newline=newline)
    assert lockfile.read(lock) == lockfile.read(HERE / name)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> b\n", "merge-conflict marks"),
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "", "cut off"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"format": 2', '"format": 4'), "upgrade pytest-claims"),
        (lambda text: text.replace('"measured"', '"fine"'), "verdict"),
        (lambda text: text.replace('"seeds": 3', '"seeds": 4'), "one value per seed"),
        (lambda text: text.replace('"tasks": 2', '"tasks": 0'), "one value per run and task"),
    ],
)
def test_a_lock_that_cannot_be_read_is_reported_and_kept(lock, damage, message):
    lock.write_text(damaged := damage(FORMAT_2.read_text("utf-8")), "utf-8")
    with pytest.raises(ClaimsError, match=message):
        update(lock, entry("a"))
    assert lock.read_text("utf-8") == damaged
    assert list(lock.parent.iterdir()) == [lock]


def test_what_claims_share_is_stored_once_and_outlives_its_first_user(lock):
    a, b, c = (entry(id, model="f00d") for id in "abc")
    update(lock, a, b, c)
    assert lock.read_text().count("f00d") == 1
    update(lock, entry("a", model="beef"))
    update(lock, deleted={"a"})
    assert lockfile.read(lock) == {"b": b, "c": c}
    update(lock, entry("b", model="cafe"), entry("c", model="cafe"))
    assert "f00d" not in lock.read_text()


DEPENDENCIES = st.dictionaries(st.sampled_from("wxyz"), st.sampled_from("12"))


@given(st.lists(st.tuples(st.sampled_from("abc"), DEPENDENCIES), max_size=6))
def test_an_update_of_one_claim_changes_only_its_lines(tmp_path_factory, steps):
    lock = tmp_path_factory.mktemp("lock") / lockfile.LOCK_NAME
    expected = {id: entry(id, w="1") for id in "abc"}
    lockfile.write(lock, expected)

    def others(id):
        return [claim for claim in lock.read_text().split("\n  {") if f'"id": "{id}"' not in claim]

    for id, digests in steps:
        before, expected[id] = others(id), entry(id, **digests)
        update(lock, expected[id])
        assert (others(id), lockfile.read(lock)) == (before, expected)


@pytest.mark.parametrize(("one", "other"), ["ab", "ba", "bc", "ac"])
def test_branches_that_update_different_claims_merge(lock, one, other):
    base = {id: entry(id, shared="1", **{id: "1"}) for id in "abc"}
    lockfile.write(lock, base)
    ours = entry(one, 2.0, shared="2", fresh="1", **{one: "2"})
    theirs = entry(other, 3.0, shared="3", fresh="1", **{other: "2"})
    assert merged(lock, [ours], [theirs]) == base | {one: ours, other: theirs}


def test_a_dependency_lost_in_a_merge_makes_its_claim_stale(lock):
    lockfile.write(lock, {"a": entry("a", data="absent"), "b": entry("b")})
    both = merged(lock, [entry("a")], [entry("b", data="absent")])
    assert [bool(Checkout(lock.parent).changed(each.uses)) for each in both.values()] == [
        False,
        True,
    ]


def test_another_day_or_compute_time_is_no_change(lock):
    def computed(**provenance):
        return replace(entry("a"), provenance=Provenance(**provenance))

    update(lock, computed(date="2025-01-01", compute_seconds=3))
    before = lock.read_bytes()
    assert update(lock, computed(date="2026-01-01", compute_seconds=4, hardware=["other"])) == 0
    assert lock.read_bytes() == before
    assert update(lock, computed(accepted=["torch"])) == 1


def test_updates_at_the_same_time_lose_nothing(lock):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: update(lock, entry(id)), "abcdefgh"))
    assert "".join(lockfile.read(lock)) == "abcdefgh"


def test_a_result_names_its_commit_and_whether_its_files_differ_from_it(tmp_path):
    def stamped():
        return Origin(tmp_path).stamp(entry("a", **{"model.py": "1"})).provenance

    git(tmp_path, "init", "-q")
    (tmp_path / "model.py").write_text("1")
    assert (stamped().commit, len(stamped().date)) == ("", 10)
    commit(tmp_path)
    (tmp_path / "notes.txt").touch()
    assert (stamped().commit, stamped().uncommitted) == (
        git(tmp_path, "rev-parse", "@")[:12],
        False,
    )
    (tmp_path / "model.py").write_text("2")
    assert stamped().uncommitted


def test_results_are_flat_rows_from_the_nearest_lock(lock, monkeypatch):
    (below := lock.parent / "notebooks").mkdir()
    monkeypatch.chdir(below)
    with pytest.raises(ClaimsError, match="--claims-update"):
        results()
    lock.write_bytes(FORMAT_2.read_bytes())
    rows = results()
    assert not any(isinstance(cell, list | dict) for row in rows for cell in row.values())

    def column(name, column):
        return [row[column] for row in rows if row["name"] == name]

    assert column("accuracy", "seed") == [0, 1, 2, 0, 1, 2]
    assert column("accuracy", "method") == ["français"] * 3 + ["plain"] * 3
    assert column("accuracy", "parameter.value") == ["1"] * 6
    assert column("accuracy", "loss.10") == [0.5, 1.5, 2.5] * 2
    assert column("gain", "ours") == [0.91, 0.93, 0.92]
    assert column("stored", "task") == [0, 1, 0, 1, 0, 1]
    assert column("stored", "rival") == [1, 2, 3, 4, None, None]
    assert (column("broken", "value"), column("broken", "verdict")) == ([None], ["error"])
    assert set(column("gain", "stale")) == {True}  # its test is not here
