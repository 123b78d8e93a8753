"""The manual's commands print what it shows, and its reference agrees with the code."""

import inspect
import re
import shutil
from pathlib import Path

import pytest
from manual import blocks, follow

import pytest_claims
from pytest_claims.cli import main
from pytest_claims.plugin import _OPTIONS

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/reference.md").read_text()
PAGES = [
    "README.md",
    *(f"docs/{page}.md" for page in ("tutorial", "statistics", "cache", "expensive", "gate")),
    "docs/resume.md",
    *(f"examples/{example}/README.md" for example in ("digits", "ablation")),
]


def section(title):
    return REFERENCE.partition(f"# {title}\n")[2].partition("\n#")[0]


def first_column(text):
    return " ".join(re.findall(r"^\| (`.*?) \|", text, re.M))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_does_what_it_says(project, page):
    project.env["PYTEST_PLUGINS"] = "pytest_claims.plugin,xdist.plugin"
    (project.root / "pytest.ini").unlink()
    if page.startswith("examples"):
        shutil.copytree((ROOT / page).parent, project.root, dirs_exist_ok=True)
    printed = ""
    for language, block in blocks(ROOT / page):
        if file := re.match(r"# (\S+\.\w+)\n", block):
            project.write(file[1], block)
        elif language == "console":
            printed += follow(project, block)
    assert printed


@pytest.mark.parametrize("name", pytest_claims.__all__)
def test_a_public_name_has_a_docstring_and_its_signature_in_the_reference(name):
    function = getattr(pytest_claims, name)
    assert inspect.getdoc(function)
    parameters = inspect.signature(function).parameters.values()
    [shown] = re.findall(rf"`@?{name}\((.*?)\)`", first_column(section("`pytest_claims`")))
    positional = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert [word for word in shown.split(", ") if word.isidentifier()] == positional
    keywords = re.findall(r"`(\w+)=", first_column(section(f"Keywords of `@{name}`")))
    assert set(keywords) == {each.name for each in parameters if each.kind == each.KEYWORD_ONLY}


def test_the_reference_has_every_option_and_command(capsys):
    options = re.findall(r"`--claims-([\w-]+)", first_column(section("Options")))
    assert sorted(options) == sorted(_OPTIONS)
    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^    (\w+)", capsys.readouterr().out, re.M)
    assert set(re.findall(r"`(\w+) ", first_column(section("`pytest-claims`")))) == set(commands)


@pytest.mark.parametrize(
    "page",
    sorted(
        str(page.relative_to(ROOT))
        for pattern in ("*.md", "docs/*.md", "docs/*/README.md", "examples/*/README.md")
        for page in ROOT.glob(pattern)
    ),
)
def test_links_lead_to_a_file_and_a_heading(page):
    def prose(path):
        return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)

    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(ROOT / page)):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
