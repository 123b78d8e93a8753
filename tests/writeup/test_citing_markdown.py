import html
import re

import pytest
from cited_project import AWKWARD, Project, entry
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_claims.errors import ClaimsError
from pytest_claims.text import escape_markdown as escape

to_html = MarkdownIt().enable(["table", "strikethrough"]).render


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("citation", "text"),
    [
        ("claim acc", "0.921 [0.914, 0.927]"),
        ("claim acc estimate", "0.921"),
        ("claim acc interval", "[0.914, 0.927]"),
        ("claim acc seeds", "3"),
        ("claim acc passes", "3"),
        ("claim acc statement", "The model reaches 92%."),
        ("claim acc requirement", "median 0.92 ± 0.02"),
        ("claim acc reported", "0.92"),
        ("claim acc digits=1", "0.9 [0.9, 1.0]"),
        ("claim acc estimate digits=5", "0.92138"),
        ("claim acc estimate, digits = 0", "1"),
        (" claim\nacc   estimate ", "0.921"),
        ("claim acc[wide net] estimate", "0.925"),
        (r"claim acc\[wide net\] estimate", "0.925"),
        ("claim acc time", "14.2"),
        ("claim acc time.mean digits=2", "15.25"),
        ("claim acc time.min", "12.5"),
        ("claim acc epochs.max", "8"),
        ("claim acc loss[16]", "1.5"),
        ("claim acc grid[1][1]", "5"),
        ("claim acc device", "cpu"),
        ("claim balanced", "Both classes are equally frequent."),
        ("claim balanced rows", "1200"),
        ("claim mean", "0.921 [0.914, 0.927] (assumed normal)"),
        ("claim mean estimate", "0.921 (assumed normal)"),
        ("claim mean interval", "[0.914, 0.927] (assumed normal)"),
        ("refuted gap", "-0.31 [-0.52, -0.11]"),
        ("refuted gap passes", "3"),
        ("refuted gap because", "It was never trained."),
    ],
)
def test_a_citation_gives_its_value_and_no_stray_space(project, citation, text):
    assert project.render(f"It is {{{{{citation}}}}}, we find.") == f"It is {text}, we find."


@pytest.mark.parametrize(
    ("citation", "message"),
    [
        ("{{claim balancd}}", "unknown claim 'balancd'; did you mean 'balanced'?"),
        ("{{claim acc[wide nut] seeds}}", "did you mean 'acc[wide net]'?"),
        ("{{claim zzz}}", "unknown claim 'zzz'"),
        ("{{claim gap}}", "it was refuted, so cite it with `refuted`"),
        ("{{refuted acc}}", "is supported, so cite it with `claim`"),
        ("{{claim open}}", "inconclusive after 3 seeds"),
        ("{{refuted open}}", "inconclusive after 3 seeds"),
        ("{{claim broken statement}}", "ended in an error"),
        ("{{claim acc estimat}}", "did you mean 'estimate'?"),
        ("{{claim balanced interval}}", "has no field 'interval'; it has seeds"),
        ("{{claim acc loss}}", "cite one, such as 'loss[2]'"),
        ("{{claim acc patchy}}", "missing or not finite in 1 of 3 seeds"),
        ("{{claim acc host}}", "differs between seeds"),
        ("{{claim acc digits=two}}", "a whole number from 0 to 6"),
        ("{{claim acc digits=}}", "a whole number from 0 to 6"),
        ("{{claim acc statement digits=2}}", "gives text"),
        ("{{claim}}", "lacks its id"),
        ("{{claim acc} and so on", "closing braces"),
    ],
)
def test_a_bad_citation_fails_with_its_place_and_cause(project, citation, message):
    status, output = project.check(f"Fine: {{{{claim acc}}}}\n\nNot: {citation}\n")
    assert status == 1
    assert output.startswith("draft.md:3: ")
    assert message in output


@pytest.mark.parametrize(
    "text",
    [
        "`{{claim zzz}}`",
        "``a ` {{claim zzz}}\nb``",
        "```\n{{claim zzz}}\n```",
        "~~~text\n{{claim zzz}}\n",
        "Text\n\n    {{claim zzz}}",
        "> - item\n>\n>   ```\n>   {{claim zzz}}\n>   ```",
        "| a |\n|---|\n| `{{claim zzz}}` |",
        "![`{{claim zzz}}`](a.png)",
        "<!--\n\n{{claim zzz}}\n\n-->",
        "Text <!-- {{claim zzz}} --> more",
        "<pre>\n{{claim zzz}}\n</pre>",
        r"\{{claim zzz}}",
        "{{ claims }} {{ claim.name }} {{< figure >}}",
    ],
)
def test_code_and_comments_are_left_alone(project, text):
    assert project.render(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "![Accuracy of @.](a.png)",
        "$x^{@} = \\frac{@}{2}$",
        "$$\na\\\\@\n$$",
        "A stray ` and @",
        "`a` @ `b`",
        "- item\n\n    @",
        "| a |\n|---|\n| @ |",
        "[^1]: @",
        "<figure><figcaption>@</figcaption></figure>",
        "---\ntitle: @\n---",
    ],
)
def test_a_citation_is_found_anywhere_else(project, text):
    assert project.render(text.replace("@", "{{claim acc estimate}}")) == text.replace("@", "0.921")


def test_a_citation_may_wrap_inside_a_quotation(project):
    assert project.render("> {{claim acc\n> seeds}}") == "> 3"


@pytest.mark.parametrize("text", ["@", "| a |\n|---|\n| @ |", "<div>@</div>"])
def test_awkward_ids_and_statements_stay_text(tmp_path, text):
    project = Project(tmp_path, [entry(AWKWARD, statement=AWKWARD)])
    rendered = project.render(text.replace("@", f"{{{{claim {AWKWARD} statement}}}}"))
    assert f">{html.escape(AWKWARD)}</" in to_html(rendered)


def test_a_statement_is_not_searched_for_citations(tmp_path):
    project = Project(tmp_path, [entry(statement="{{claim zzz}}")])
    assert project.check(project.render("{{claim acc statement}}")).status == 0


def test_ids_that_a_citation_cannot_tell_apart_are_refused(tmp_path):
    project = Project(tmp_path, [entry("a b"), entry("ab")])
    assert "rename one" in project.check("{{claim ab}}").output


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(r"a1 .)-+=*_`~[]()<>&#|\!:;{}$é" + "\n", min_size=1).filter(str.strip))
@example("1. one")
@example("---")
@example("&amp;")
def test_escaped_text_shows_as_written(text):
    shown = html.escape(" ".join(text.split()))
    assert to_html(escape(text)) == f"<p>{shown}</p>\n"
    assert re.findall("<td>(.*)</td>", to_html(f"|h|\n|-|\n| {escape(text)} |")) == [shown]


def test_a_failed_render_leaves_the_output_alone(project):
    project.render("{{claim acc seeds}}")
    project.write("draft.md", "{{claim gap}}")
    assert project.run("render", "draft.md", "-o", "out.md").status == 1
    assert project.read("out.md") == "3"


@pytest.mark.parametrize(
    ("source", "output"),
    [("draft.md", "./draft.md"), ("out.md", "draft.md"), ("draft.md", "claims.lock.json")],
)
def test_render_never_overwrites_a_draft_or_the_lock(project, source, output):
    project.render("{{claim acc seeds}}")
    before = project.read(output)
    with pytest.raises(ClaimsError, match=r"is a draft|is not Markdown"):
        project.run("render", source, "-o", output)
    assert project.read(output) == before


def test_render_check_tells_whether_the_output_is_current(project):
    command = ("render", "draft.md", "-o", "out.md", "--check")
    project.render("Title\n{{claim acc}}\n")
    project.write("out.md", project.read("out.md").replace("\n", "\r\n"))
    assert project.run(*command).status == 0
    project.relock([entry(estimate=0.925)])
    status, output = project.run(*command)
    assert status == 1
    assert "out.md:2: out of date" in output
    assert "0.921" in project.read("out.md")
