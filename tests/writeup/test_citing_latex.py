"""What `check` finds in LaTeX, and that real pdflatex agrees with it."""

import random
import re

import pytest
from cited_project import (
    AWKWARD,
    ENTRIES,
    Project,
    compared,
    document,
    entry,
    exact,
    measured,
    needs_latex,
    pdflatex,
    typeset,
)
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from pytest_claims import below
from pytest_claims.writeup import macros


@pytest.fixture
def project(tmp_path):
    return reported(tmp_path, ENTRIES)


def reported(folder, entries):
    project = Project(folder, entries)
    project.run("report", ".")
    return project


def check(project, body):
    return project.check(document(body), "paper.tex")


@pytest.mark.parametrize(
    "body",
    [
        r"\caption{Up to \claim{zzz}.}",
        r"$x = \claim[estimate]{zzz}$",
        r"50\% and \claim{zzz}",
        r"\url{a%20b} \claim{zzz}",
        r"\verb|%| \refuted {zzz}",
        "\\claim % why\n  [seeds]\n  {zzz}",
        r"\newcommand{\best}{\claim{zzz}}",
    ],
)
def test_a_citation_is_found(project, body):
    status, output = check(project, body)
    assert status == 1
    assert output.startswith("paper.tex:2: unknown claim 'zzz'")


@pytest.mark.parametrize(
    "body",
    [
        r"% \claim{zzz}",
        r"a\\% \claim{zzz}",
        r"\verb|\claim{zzz}| \lstinline{\claim{zzz}}",
        "\\begin{verbatim}\n\\claim{zzz}\n\\end{verbatim}",
        "\\begin{comment}\n\\input{zzz}\n\\end{comment}",
        r"\claimant{zzz} a\\claim{zzz} \includegraphics{zzz}",
    ],
)
def test_comments_and_verbatim_text_are_left_alone(project, body):
    assert check(project, body) == (0, "0 citations checked, 0 problems\n")


@pytest.mark.parametrize(
    "command",
    [r"\input{parts/a}", r"\include{parts/a.tex}", r"\input parts/a ", r"\import{parts/}{a}"],
)
def test_input_files_are_followed_even_in_a_circle(project, command):
    project.write("parts/a.tex", r"\input{parts/b}")
    project.write("parts/b.tex", "\\input{parts/a}\r\n\r\n\\claim{zzz}")
    status, output = check(project, command)
    assert status == 1
    assert "b.tex:3: unknown claim 'zzz'" in output


def test_what_cannot_be_checked_is_named(project):
    status, output = check(project, "\\input{glyphtounicode}\n\\def\\n#1{\\claim[seeds]{#1}}")
    assert status == 0
    assert "paper.tex:2: glyphtounicode was not found" in output
    assert "paper.tex:3: \\claim has no literal id" in output


def test_a_missing_claims_tex_fails(project):
    (project.root / "claims.tex").unlink()
    assert "run `pytest-claims report .`" in check(project, r"\claim{acc}").output


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (r"\claim{acc}", 1),
        (r"\claimstable", 1),
        (r"\def\cite#1{\claim{#1}}", 1),
        (r"\claim[seeds]{acc} \refuted{gap}", 0),
    ],
)
def test_claims_tex_is_outdated_when_the_document_would_show_an_old_value(project, body, status):
    project.relock([entry(estimate=0.925), *ENTRIES[1:]])
    outcome = check(project, body)
    assert outcome.status == status
    assert ("paper.tex:1: claims.tex is out of date" in outcome.output) == bool(status)
    project.run("report", ".")
    project.write("claims.tex", project.read("claims.tex").replace("\n", "\r\n"))
    assert check(project, body).status == 0


def test_the_largest_records_give_way_when_claims_tex_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(macros, "RECORDED_LIMIT", 10)
    project = reported(tmp_path, [exact("a", recorded={"long": [[*range(11)]], "short": [[1, 2]]})])
    assert check(project, r"\claim[short[1]]{a}").status == 0
    assert "under a name of its own" in check(project, r"\claim[long[1]]{a}").output


@needs_latex
def test_a_paper_shows_the_values_without_stray_spaces(project):
    project.write("part.tex", r"Input (\claim[seeds]{acc}).")
    body = r"""
        \section{Heading \claim[estimate]{acc}} \MakeUppercase{upper \claim[seeds]{acc}}.

        Plain (\claim{acc}), maths ($\claim[estimate, digits=2]{acc}$), \claim[digits=1]{acc};

        (\claim{acc[wide net]}), (\claim[interval]{acc[wide net]}), (\refuted{gap}).

        Parts \claim[loss[16]]{acc}, \claim[{grid[1][1].max}]{acc}, $\claim[device]{acc}$.

        \claim{balanced} \claim[estimate]{mean}. % \claim{zzz}

        \input{part}
        \begin{figure}[h]\caption{Caption \claim[reported]{acc}, it says.}\end{figure}
        \begin{claim}Theorem \claim[seeds]{acc}.\end{claim}
    """
    text = typeset(project, body, r"\usepackage{hyperref}\newtheorem{claim}{Claim}")
    for expected in (
        "Heading 0.921 UPPER 3.",
        "Plain (0.921 [0.914, 0.927]), maths (0.92), 0.9 [0.9, 1.0];",
        "(0.925 [0.914, 0.927]), ([0.914, 0.927]), (−0.31 [−0.52, −0.11]).",
        "Parts 1.5, 6, cpu.",
        "Both classes are equally frequent. 0.921 (assumed normal).",
        "Input (3).",
        "Caption 0.92, it says.",
        "Claim 1 Theorem 3.",
    ):
        assert expected in text


@needs_latex
@pytest.mark.parametrize(
    ("citation", "error"),
    [
        (r"\claim{zzz}", "Unknown claim 'zzz'"),
        (r"$\claim{gap}$", "Claim 'gap' is refuted, not supported"),
        (r"\refuted{acc}", "Claim 'acc' is supported, not refuted"),
        (r"\section{\claim{open}}", "Claim 'open' is inconclusive"),
        (r"\claim[patchy]{acc}", "Claim 'acc' has no field 'patchy'"),
        (r"\result{broken}", "Claim 'broken' is error"),
        (r"\claim[interval, plain]{acc}", "cannot be cited with plain"),
        (r"\claim[digits=9]{acc}", "cannot be cited with digits=9"),
        (r"\claim[statement,digits=1]{acc}", "cannot be cited with digits=1"),
    ],
)
def test_what_check_rejects_does_not_compile(project, citation, error):
    compiled = pdflatex(project, citation)
    assert compiled.returncode == 1
    assert error in compiled.stdout
    assert project.run("check", "paper.tex").status == 1


@needs_latex
def test_a_stale_claim_does_not_compile_and_the_table_says_so(project):
    project.edit_model()
    project.run("report", ".")
    assert "Claim 'acc' is stale" in pdflatex(project, r"\claim{acc}").stdout
    table = typeset(project, r"\claimstable")
    assert table.count("stale") == sum(each.has_result for each in ENTRIES)
    assert "supported" not in table


@needs_latex
def test_awkward_ids_and_statements_stay_text(tmp_path):
    statement = AWKWARD.replace("é", "") + " a--b"
    ids = [r"a_b%c&d#e$f\g{h^^i~j", "café α", "x#y"]
    project = reported(tmp_path, [entry(id, statement=statement) for id in ids])
    body = r"""\noindent\claim[statement]{a\_b\%c\&d\#e\$f\g\{h\^\^i~j}

        (\claim[seeds]{café α}, \claim[seeds]{x#y}) \claimstable"""
    text = typeset(project, body)
    # The default font draws its underscore as a rule, and its accents as such.
    assert r"50% a b & #1 $x$ \y {z} ˆ ˜ a|b <script>alert(1)</script> ** `α` a--b" in text
    assert "(3, 3)" in text


@needs_latex
@pytest.mark.parametrize("preamble", ["", r"\usepackage{amsmath,amssymb,hyperref}"])
def test_no_character_breaks_the_build(tmp_path, preamble):
    known = "".join(map(chr, get_builtin_uni2latex_dict()))
    words = " ".join(f"a{character}b" for character in known + "中😀\x07\u0301")
    project = reported(tmp_path, [exact("all", statement=words)])
    assert "a[U+4E2D]b" in typeset(project, r"\sloppy\claim{all}", preamble)


@needs_latex
def test_the_table_lists_every_claim_across_pages(tmp_path):
    tiny = entry("tiny", region=below(1), estimate=2.5e-27, interval=(None, 3e-27))
    project = reported(tmp_path, [*ENTRIES, tiny, *(entry(f"many{n}.") for n in range(60))])
    text = typeset(project, r"\claimstable")
    assert all(f"many{n}." in text for n in range(60))
    assert "gap The model reaches 92%. refuted −0.31 [−0.52, −0.11] median > 0 3" in text
    assert "2.5 × 10−27" in text
    assert "Overfull" not in project.read("paper.log")


@needs_latex
def test_result_cites_any_verdict_and_shares_its_name_with_a_theorem(tmp_path):
    typed = measured("m[français-日本語]", [0.90, 0.92, 0.94], recorded={"plain": [7, 8, 9]})
    project = Project(tmp_path, [*ENTRIES, typed, compared("gain", [3, 5, 7], [1, 2, 3])])
    body = r"""
        A \result{gap}; \result[verdict]{open}; \result[percent]{acc}.

        B \result{m[français-日本語]};
        \result[sd, percent, digits=2]{m[fran\xe7ais-\u65e5\u672c\u8a9e]};
        \result[plain]{m[français-日本語]}; \claim[ours]{gain}; \claim[base.max]{gain}.
        \begin{result}Of \result[seeds]{acc}.\end{result}"""
    text = typeset(project, body, r"\newtheorem{result}{Result}\raggedright")
    assert (
        "A −0.31 [−0.52, −0.11] (refuted); inconclusive; 92.1% [91.4%, 92.7%] (supported)." in text
    )
    assert "B 0.920 ± 0.020; 2.00%; 8; 5.0; 3.0. Result 1 Of 3." in text


@needs_latex
def test_a_document_keeps_its_own_result_command(project):
    assert "[mine] 3" in typeset(
        project, r"\result{mine} \claim[seeds]{acc}", r"\newcommand\result[1]{[#1]}"
    )


@needs_latex
def test_plain_numbers_compile_inside_siunitx_and_fpeval(tmp_path):
    project = Project(tmp_path, [measured("neg", [-0.25]), measured("tiny", [2.5e-9])])
    body = r"""\num{\result[plain]{neg}}; \num{\result[plain]{tiny}};
        \fpeval{4 * \result[plain]{neg}}; \fpeval{1e9 * \result[plain]{tiny}};
        \qty{\result[plain, percent, digits=1]{neg}}{\percent}"""
    text = typeset(project, body, r"\usepackage{siunitx,xfp}")
    assert "−0.25; 2.5 × 10−9 ; -1; 2.5; −25.0 %" in text


@needs_latex
def test_tex_rounds_every_number_as_markdown_does(tmp_path):
    generator = random.Random(0)
    numbers = [0.125, 0.135, 0.13499999999999998, 0.30000000000000004, -0.004, 2.5, 1e-9, 0.0, 1e9]
    numbers += [generator.uniform(-1, 1) * 10 ** generator.randint(-4, 4) for _ in range(30)]
    entries = [entry(f"n{i}", estimate=x, interval=(x, x + 1)) for i, x in enumerate(numbers)]
    project = Project(tmp_path, entries)
    cited = [
        (each.id, f"{field}, plain, digits={digits}" + ", percent" * percent)
        for each in entries
        for field in ("estimate", "low", "high")
        for digits, percent in [(0, False), (2, False), (6, False), (1, True)]
    ]
    expected = project.render(" ".join(f"{{{{claim {id} {how}}}}}" for id, how in cited))
    typeset(project, "x" + "".join(rf"\typeout{{<\claim[{how}]{{{id}}}>}}" for id, how in cited))
    assert re.findall(r"^<([-\d.]+)>$", project.read("paper.log"), re.MULTILINE) == expected.split()
