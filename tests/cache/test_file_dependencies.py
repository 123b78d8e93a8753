"""Changes to files that neither a size nor a modification time shows, and the reverse."""

import mmap
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_claims.cache import digests
from pytest_claims.cache.libraries import Libraries

GIT = "git -c user.name=test -c user.email=test@example.org"
CLASSES = "for i in $(seq 30); do mkdir -p data/$i; echo 1 > data/$i/a.txt; done"
SUM = "sum(int(Path(p).read_text()) for p in glob.glob('data/*/*', include_hidden=True))"


def write_claim(project, expression):
    project.write("draft.md", "{{claim c value}}")
    project.claims(f"""
        import glob, subprocess, sys

        @seeded(ignore=["../go"])
        def train(seed):
            return {expression}

        @claim("c")
        def test_c():
            record(value=repr(train(0)))
    """)


def run_shell(project, command):
    assert project.command("sh", "-c", command).status == 0


def compute_value(project, *options):
    return project.run(*options).claims["c"]["recorded"]["value"][0]


def is_citable(project):
    return project.command("pytest-claims", "check", "draft.md").status == 0


CHANGES = {
    "hidden file": ("len(os.listdir('data'))", "mkdir data", "touch data/.a"),
    "binary byte": ("Path('a').read_bytes()", r"printf '\0\15\12' > a", r"printf '\0\12' > a"),
    "new suffix among many files": (SUM, CLASSES, "echo 1 > data/7/b.csv"),
    "hidden one of many files": (SUM, f"{CLASSES}; echo 1 > data/7/.b", "echo 2 > data/7/.b"),
    "many files behind a link": (
        SUM,
        f"{CLASSES}; mv data/7 ../7; ln -s ../../7 data/7",
        "echo 2 > ../7/a.txt",
    ),
    "download in a new directory": (
        "(os.path.exists('data/a') or os.system('mkdir data; echo 1 > data/a'), "
        "Path('data/a').read_text())[1]",
        "true",
        "echo 2 > data/a",
    ),
    "file added to a download": (
        f"(os.path.exists('data') or os.system('mkdir -p data/7; echo 1 > data/7/a'), {SUM})[1]",
        "true",
        "echo 2 > data/7/b",
    ),
}
CHANGES_OUTSIDE_THE_CHECKOUT = {
    "modification time": (
        "max(Path('runs').iterdir(), key=lambda path: path.stat().st_mtime)",
        "mkdir runs; touch -d 2020-01-02 runs/a; touch -d 2020-01-01 runs/b",
        "touch runs/b",
    ),
    "git history": (
        "subprocess.getoutput('git show data:a')",
        f"git init -q; for n in 1 2; do echo $n > a; git add a; {GIT} commit -qm $n; done; "
        "git branch data HEAD~",
        "git branch -f data HEAD",
    ),
}


@pytest.mark.parametrize("name", CHANGES | CHANGES_OUTSIDE_THE_CHECKOUT)
def test_change_is_recomputed(project, name):
    expression, setup, change = (CHANGES | CHANGES_OUTSIDE_THE_CHECKOUT)[name]
    write_claim(project, expression)
    run_shell(project, setup)
    before = compute_value(project, "--claims-update")
    assert is_citable(project)
    run_shell(project, change)
    assert is_citable(project) == (name not in CHANGES)
    assert compute_value(project) != before


def test_commit_does_not_recompute_a_call_that_logs_its_hash(project):
    write_claim(project, "len(subprocess.getoutput('git rev-parse HEAD'))")
    run_shell(project, f"git init -q; {GIT} commit -qm 1 --allow-empty")
    project.run()
    run_shell(project, f"{GIT} commit -qm 2 --allow-empty")
    assert project.run().computed == "nothing"


@pytest.mark.parametrize(("setting", "is_relevant"), [("rate = 2", True), ("markers = a", False)])
def test_pytest_setting_makes_a_citation_stale(project, setting, is_relevant):
    write_claim(project, "1")
    project.run("--claims-update")
    project.edit("pytest.ini", "[pytest]", f"[pytest]\n{setting}")
    assert is_citable(project) != is_relevant


def test_integer_settings_are_read_from_native_toml(project):
    (project.root / "pytest.ini").unlink()
    project.write("pytest.toml", '[pytest]\naddopts = ["-p", "claims"]\nclaims_first_seed = 7')
    project.claims("def test_seed(seed): assert seed == 7")
    assert project.run().status == 0


def test_program_in_the_virtual_environment_counts(project, tmp_path):
    environment = tmp_path / "environment"
    project.command(sys.executable, "-m", "venv", "--without-pip", environment)
    [site] = environment.glob("lib/*/site-packages")
    sites = [path for path in sys.path if path.endswith("site-packages")]
    (site / "parent.pth").write_text(f"import site; [*map(site.addsitedir, {sites!r})]")
    project.env["PATH"] = f"{environment}/bin:{project.env['PATH']}"
    write_claim(project, "tally(subprocess.getoutput('score'))")
    for version in "112":
        (program := environment / "bin/score").write_text(f"#!/bin/sh\necho {version}")
        program.chmod(0o755)
        assert project.command(environment / "bin/python", "-m", "pytest").status == 0
    assert project.calls() == ["1", "2"]


@pytest.mark.parametrize("change", ["touch data", "echo '# A remark.' >> fit.py"])
def test_harmless_change_during_a_call_loses_no_result(project, change):
    project.write("data", "1")
    project.write(
        "fit.py",
        """
        import os, time
        from tally import tally
        tally(open("data").read())
        while not os.path.exists("../go"):
            time.sleep(0.02)
        """,
    )
    write_claim(project, "subprocess.call([sys.executable, 'fit.py'])")
    process = project.start("pytest")
    project.wait_for("1")
    run_shell(project, f"{change}; touch ../go")
    assert project.finish(process).status == 0
    assert project.run().computed == "nothing"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_write_through_an_open_memory_map_changes_the_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_TICK_SECONDS", 0)
    (path := tmp_path / "data").write_bytes(b"0")
    known, results = digests.Digests({}), []
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for content in (b"1", b"2", b"3"):
            mapping[:] = content
            results.append(known.of(str(path)))
    assert results == [digests.bytes_digest(content) for content in (b"1", b"2", b"3")]
    known.of(str(path))
    assert str(path) in known.known


@given(st.lists(st.text("a\r\n", min_size=1).map(str.encode)), st.sampled_from([b"a", b"\0"]))
def test_line_endings_are_normalized_in_text_whatever_the_blocks(blocks, first):
    content = b"".join([first, *blocks])
    expected = content if first == b"\0" else content.replace(b"\r\n", b"\n")
    assert b"".join(digests.normalize_line_endings(iter([first, *blocks]))) == expected


@pytest.mark.parametrize(
    ("version", "expected"),
    [("2.1+cpu", "2.1"), ("2.1+cu128", "2.1"), ("2.1+rocm6.2", "2.1"), ("2.1+g1a2b", "2.1+g1a2b")],
)
def test_only_a_hardware_tag_is_dropped_from_a_version(tmp_path, version, expected):
    (info := tmp_path / f"library-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Version: {version}\n")
    assert Libraries(digests.Digests({})).version("library", (str(tmp_path),)) == expected
