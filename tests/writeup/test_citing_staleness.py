"""A citation holds for as long as the code and data behind it, wherever the checkout lies."""

import shutil
import subprocess
import sys

import pytest
from cited_project import MODEL, Project, entry, run

from pytest_claims.cache.digests import combined
from pytest_claims.errors import ClaimsError
from pytest_claims.lock import lockfile
from pytest_claims.lock.evaluation import evaluate_entry
from pytest_claims.lock.uses import Code, Uses

DRAFT = "Café\n\n{{claim acc\nestimate}}\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize(
    ("file", "content"), [("model.py", MODEL.replace("0.1", "0.2")), ("data.csv", "x,y\n1,3\n")]
)
def test_editing_what_a_claim_used_makes_it_stale(project, file, content):
    project.write(file, content)
    status, output = project.check("{{claim acc}}\n{{refuted gap}}")
    assert status == 1
    assert f"draft.md:1: claim 'acc' is stale: {file} changed" in output
    assert f"draft.md:2: claim 'gap' is stale: {file} changed" in output


def test_comments_and_unused_code_leave_it_fresh(project):
    project.write("model.py", f"# A comment\n{MODEL}\n\ndef unused():\n    pass\n")
    assert project.check(DRAFT).status == 0


@pytest.mark.parametrize(("mark", "newline"), [("", "\r\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
def test_line_ends_and_byte_order_marks_change_nothing(project, mark, newline):
    clean = project.render(DRAFT)
    for name in ("claims.lock.json", "model.py"):
        project.write(name, mark + project.read(name).replace("\n", newline))
    project.write("data.csv", project.read("data.csv").replace("\n", newline))
    (project.root / "out.md").unlink()
    assert project.render(mark + DRAFT.replace("\n", newline)) == clean


def test_a_copy_in_another_folder_is_fresh_from_any_subfolder(project, tmp_path):
    project.write("paper/draft.md", DRAFT)
    moved = shutil.move(project.root, tmp_path / "elsewhere")
    assert run(moved / "paper", "check", "draft.md").status == 0


def test_a_lock_from_another_python_is_fresh(project):
    source = (
        "class Model:\n"
        "    def fit(self, seed, *, rate=0.1):\n"
        '        return [f"{seed:>{rate}} é" for _ in range(3) if (n := seed)]\n'
    )
    project.write("model.py", source)
    # Python 3.11, 3.12 and 3.13 parse this differently, and each gives this digest.
    uses = Uses(code={"model.py": Code(combined(["f5b5fc0b4fb7f056"]), ["Model"])})
    lockfile.write(project.lock, {"acc": entry(uses=uses)})
    assert project.check(DRAFT).status == 0


def test_a_record_outside_its_project_takes_a_root(project):
    project.write("runs/today.json", project.read("claims.lock.json"))
    project.write("draft.md", DRAFT)
    command = ("check", "draft.md", "--lock", "runs/today.json")
    assert project.run(*command).status == 1
    assert project.run(*command, "--root", ".").status == 0


def test_a_missing_lock_names_the_remedy(project):
    project.lock.unlink()
    with pytest.raises(ClaimsError, match="pytest --claims-update"):
        project.check(DRAFT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("draft.md", DRAFT.encode("cp1252"), "draft.md:1 is not UTF-8"),
        ("draft.md", DRAFT.encode("utf-16"), "is not UTF-8"),
        ("draft.md", "{{claim zzz}}".encode("utf-16-le"), "is not UTF-8"),
        ("draft.md", b" " * (16 << 20) + b" ", "over 16 MiB"),
        ("draft.docx", b"PK", "give Markdown"),
        ("draft.tex", None, "cannot be read"),
    ],
    ids=["cp1252", "utf-16", "utf-16 unmarked", "huge", "docx", "missing"],
)
def test_a_file_that_cannot_be_checked_does_not_pass(project, name, content, message):
    if content:
        (project.root / name).write_bytes(content)
    with pytest.raises(ClaimsError, match=message):
        project.run("check", name)


def test_check_imports_nothing_heavy(project):
    project.relock([evaluate_entry(entry(values=[0.92 + i / 1e3 for i in range(8)], seeds=8))])
    project.write("draft.md", DRAFT)
    project.write("draft.tex", r"\input{claims}\claim{acc}")
    project.run("report", ".")
    script = (
        "import sys\n"
        "from pytest_claims.cli import main\n"
        "try: sys.exit(main())\n"
        "finally: print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "check", "draft.md", "draft.tex"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    assert "2 citations checked" in done.stdout
    assert not {"torch", "scipy", "pytest", "jinja2", "model"} & {*done.stdout.split()}
