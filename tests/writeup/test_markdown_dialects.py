"""Citations wherever MyST, Quarto and Pandoc hold prose, and what those tools then build."""

import html
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
from cited_project import AWKWARD, Project, entry, needs, needs_latex, pdf_text, sweep

STATEMENT = 'It\'s "50%": a_b & #1'


@pytest.fixture
def project(tmp_path):
    negative = entry("neg", estimate=-0.25, interval=(-0.3, -0.2), statement=STATEMENT)
    return Project(tmp_path, [entry(), negative, entry("odd", statement=AWKWARD), *sweep()])


def render(project, text, suffix=".md"):
    project.write(f"draft{suffix}", text)
    outcome = project.run("render", f"draft{suffix}", "-o", "out.md")
    assert outcome.status == 0, outcome.output
    return project.read("out.md")


def words(page):
    return " ".join(html.unescape(re.sub("<.*?>", " ", page, flags=re.DOTALL)).split())


def pandoc(project, *options):
    return subprocess.check_output(
        ["pandoc", "out.md", *options], cwd=project.root, encoding="utf-8"
    )


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".md", "```{figure} a.png\n:alt: Of @\n\nA caption of @.\n\nA legend of @.\n```"),
        (".md", "````{note} Of @\n```{warning}\n@\n```\n````"),
        (".md", ":::{admonition} Of @\n@\n:::"),
        (".md", "```{code-block} python\n:caption: Of @\n\nx = 1\n```"),
        (".md", "```{math}\nx = @\n```"),
        (".md", "{sub}`@` and {math}`x = @`"),
        (".md", "```{=latex}\n\\textbf{@}\n```"),
        (".md", "`\\textbf{@}`{=latex} `<b>@</b>`{=html}"),
        (".md", "\\begin{table}\n\n    a & @\n\\end{table}"),
        (".md", "::: {.callout-note}\n::: inner\n@\n:::\n@\n:::\n\n@"),
        (".md", "Text[^1]\n\n[^1]: One.\n\n    Two, @."),
        (".md", "---\nabstract: |\n    One.\n\n    Two, @.\n---"),
        (".md", "Term\n\n:   One.\n\n    Two, @."),
        (".md", "!!! note\n\n    @"),
        (".qmd", '```{python}\n#| fig-cap: "Of @"\nx = 1\n```'),
        (".Rmd", '```{r fig.cap="Of @"}\nx <- 1\n```'),
    ],
)
def test_a_citation_in_prose_is_checked_and_filled(project, suffix, text):
    assert render(project, text.replace("@", "{{claim acc seeds}}"), suffix) == text.replace(
        "@", "3"
    )
    status, output = project.check(text.replace("@", "{{claim zzz}}"), f"draft{suffix}")
    assert status == 1
    assert output.splitlines()[-1].startswith(f"{text.count('@')} citation")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".md", "```{code-block} markdown\n@\n```"),
        (".md", ":::{code-cell}\n@\n:::"),
        (".md", "````{note}\n`@`\n\n```\n@\n```\n````"),
        (".md", "{code}`@`"),
        (".md", "```{.python}\n@\n```"),
        (".md", "[^1]: One.\n\n        @"),
        (".md", "---\nabstract: Write `@`\n---"),
        (".qmd", "```{stan}\n@\n```"),
    ],
)
def test_code_is_left_alone(project, suffix, text):
    text = text.replace("@", "{{claim zzz}}")
    assert render(project, text, suffix) == text


def test_check_says_when_indenting_made_code_of_a_citation(project):
    assert (
        "draft.md:3: this citation is left alone" in project.check("A\n\n    {{claim acc}}").output
    )


def test_fences_that_never_close_are_read_in_good_time(project):
    assert render(project, ":::a\n" * 3000 + "{{claim acc seeds}}").endswith("\n3")


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("$x = {{claim neg percent}}$", r"$x = -25\% [-30\%, -20\%]$"),
        ("$${{result score[svm-mnist]}}$$", r"$$0.710 {}\pm{} 0.010$$"),
        ("\\begin{align}{{claim neg plain}}\\end{align}", "\\begin{align}-0.25\\end{align}"),
        ("From $5 to {{claim neg estimate percent}}, or $6", "From $5 to -25%, or $6"),
    ],
)
def test_numbers_in_maths_are_maths(project, text, filled):
    assert render(project, text) == filled


PANDOC = """\
---
title: "{{claim neg statement}}"
abstract: |
    One.

    Two, {{claim acc estimate}}.
---

Text.[^1] {{claim odd statement}}

[^1]: One.

    Two, {{claim acc seeds}} seeds.

+--------------------------------------------+------+
| Grid {{claim acc seeds}}, {{claim acc low}} | end  |
+--------------------------------------------+------+

Left                         Right
---------------------------  -----
Simple {{claim acc seeds}}   end

{{table score caption="Scores."}}

{{figure score loss caption="Losses." format=pdf}}

```{=latex}
Raw {{claim neg estimate percent}}, {{claim neg statement}}.
```
""".replace("+-----------", "+------------")


@needs("pandoc")
def test_pandoc_builds_a_page(project):
    render(project, PANDOC)
    page = pandoc(project, "--standalone", "--from=markdown-smart", "--wrap=none")
    for expected in (STATEMENT, "Two, 0.921.", "Two, 3 seeds.", AWKWARD, "Scores. method mnist"):
        assert expected in words(page)
    assert re.search(r">Grid 3, 0.914</td>\s*<td.*?>end<", page)
    assert re.search(r">Simple 3</td>\s*<td.*?>end<", page)
    assert "<strong>0.920 ± 0.010</strong>" in page
    assert re.search("<figcaption.*?>Losses.<", page)


@needs("pandoc")
@needs_latex
def test_pandoc_builds_a_pdf(project):
    render(project, PANDOC.replace("{{claim odd statement}}", ""))
    preamble = r"\documentclass{article}\usepackage{longtable,booktabs,array,calc,graphicx}"
    project.write("plain.latex", preamble + r"\begin{document}$body$\end{document}")
    pandoc(project, "--template=plain.latex", "-o", "out.pdf")
    text = pdf_text(project.root / "out.pdf")
    for expected in ("svm 0.710 ± 0.010 0.420 ± 0.020", "Figure 1: Losses.", "Raw −25%, It’s"):
        assert expected in text


def test_a_value_too_wide_for_a_ruled_column_is_refused(project):
    status, output = project.check(
        "+---------------+---+\n| {{claim acc}} | b |\n+---------------+---+"
    )
    assert status == 1
    assert "draft.md:2: the value is wider than this table's column" in output


MYST = """\
# Title

```{note}
Noted {{claim acc estimate}}: {{claim odd statement}}
```

```{code-block} text
:caption: "{{claim neg statement}}"

{{claim zzz}}
```

:::{table} Of {{claim acc seeds}} seeds
{{table score nonote}}
:::

{{figure score loss}}
"""


@pytest.mark.skipif(not find_spec("myst_parser"), reason="needs myst-parser")
def test_myst_builds_a_page(project):
    render(project, MYST)
    (project.root / "draft.md").unlink()
    settings = (
        "extensions = ['myst_parser']; myst_enable_extensions = ['colon_fence', 'dollarmath']"
    )
    project.write("conf.py", f"{settings}; root_doc = 'out'; smartquotes = False")
    command = [sys.executable, "-m", "sphinx", "-W", "-q", ".", "site"]
    subprocess.run(command, cwd=project.root, check=True)
    page = project.read("site/out.html")
    for expected in (f"Noted 0.921: {AWKWARD}", STATEMENT, "{{claim zzz}}", "Of 3 seeds"):
        assert expected in words(page)
    assert "<strong>0.920 ± 0.010</strong>" in page
    assert [*project.root.glob("site/_images/score-loss-*.svg")]
