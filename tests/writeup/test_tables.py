"""Tables in Markdown, LaTeX, the terminal and CSV."""

import csv
import html
import io
import re
import subprocess

import pytest
from cited_project import (
    AWKWARD,
    SCORES,
    Project,
    compared,
    document,
    entry,
    measured,
    needs_latex,
    pdflatex,
    sweep,
    typeset,
    unfinished,
)
from markdown_it import MarkdownIt
from msgspec.structs import replace


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, sweep())


def cells(markdown):
    """The table's rows as a reader sees them, with `**` for bold and `*` for italics."""
    page = MarkdownIt().enable("table").render(markdown)
    page = re.sub("</?em>", "*", re.sub("</?strong>", "**", page))
    rows = re.findall("<tr>(.*?)</tr>", page, re.DOTALL)
    return [[*map(html.unescape, re.findall("<t[hd].*?>(.*)</t[hd]>", row))] for row in rows]


def table(project, options="", id="score"):
    return cells(project.render(f"{{{{table {id} {options}}}}}"))


def test_a_table_has_mean_and_sd_with_the_best_and_its_equals_marked(project):
    expected = [
        ["method", "mnist", "cifar"],
        ["svm", "0.710 ± 0.010", "0.420 ± 0.020"],
        ["mlp", "*0.910 ± 0.026*", "0.510 ± 0.010"],
        ["ours", "**0.920 ± 0.010**", "**0.610 ± 0.010**"],
    ]
    assert table(project, "rows=method columns=data") == table(project) == expected
    note = "Mean ± sd over 3 seeds. Bold: the best in each column. Italic: cannot be told"
    assert note in project.read("out.md")


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ("digits=1", ["svm", "0.7 ± 0.0", "0.4 ± 0.0"]),
        ("percent", ["svm", "71.0 ± 1.0", "42.0 ± 2.0"]),
        ("spread=sem", ["svm", "0.710 ± 0.006", "0.420 ± 0.012"]),
        ("cell=median", ["svm", "0.710", "0.420"]),
        ("cell=median spread=range digits=2", ["svm", "0.71 [0.70, 0.72]", "0.42 [0.40, 0.44]"]),
        ("cell=loss[7].mean digits=2", ["svm", "0.29 ± 0.01", "0.58 ± 0.02"]),
        ("cell=loss[7] better=higher digits=2", ["svm", "**0.29**", "**0.58**"]),
        ('cell="mean, seeds" where=data=cifar digits=2', ["svm", "0.42 ± 0.02", "3"]),
        ("better=lower digits=2", ["svm", "**0.71 ± 0.01**", "**0.42 ± 0.02**"]),
        ("best=row digits=2", ["svm", "**0.71 ± 0.01**", "0.42 ± 0.02"]),
        ("rows=method,data digits=2", ["svm", "mnist", "0.71 ± 0.01"]),
        ("rows = data cell=max digits=2", ["mnist", "0.72", "0.94", "0.93"]),
    ],
)
def test_options_choose_what_a_cell_holds(project, options, row):
    assert table(project, options)[1] == row


def test_the_author_sets_order_labels_and_caption(project):
    options = """order="ours, cifar" labels="ours=*Ours* | v2, cifar={CIFAR, 10}, method=Model"
        caption="Of {{result score[svm-mnist] seeds}} seeds, a \\"test\\"." nonote"""
    head, *rows = table(project, options)
    assert head == ["Model", "CIFAR, 10", "mnist"]
    assert [row[0] for row in rows] == ["*Ours* | v2", "svm", "mlp"]
    assert project.read("out.md").endswith('|\n\nTable: Of 3 seeds, a "test".')


def test_the_bold_follows_better_in_each_column(tmp_path):
    entries = [replace(each, better="lower") if "cifar" in each.id else each for each in sweep()]
    rows = table(Project(tmp_path, entries))
    assert [[cell.startswith("**") for cell in row[1:]] for row in rows[1:]] == [
        [False, True],
        [False, False],
        [True, False],
    ]


def test_seeds_are_paired_only_where_two_cells_share_them(tmp_path):
    steady = {("a", "x"): [0.5, 0.7, 0.9], ("b", "x"): [0.51, 0.711, 0.91]}
    first, second = sweep(steady)
    assert table(Project(tmp_path, [first, second]))[1][1] == "0.70 ± 0.20"
    assert table(Project(tmp_path, [replace(first, first_seed=3), second]))[1][1] == "*0.70 ± 0.20*"


@pytest.fixture
def patchy(tmp_path):
    _, skipped, failed, *rest = sweep()
    gaps = [unfinished(skipped, "skipped", "no GPU"), unfinished(failed, "error", "OOM")]
    return Project(tmp_path, [*gaps, *rest])


def test_a_missing_skipped_or_failed_cell_is_shown_as_such(patchy):
    rows = table(patchy, "order=mnist")
    assert rows[1:3] == [["svm", "missing", "skipped"], ["mlp", "error", "0.510 ± 0.010"]]
    status, output = patchy.run("check", "draft.md")
    assert status == 0
    assert all(f"is shown as '{word}'" in output for word in ("missing", "skipped", "error"))


def test_claims_keep_their_verdicts_and_a_lock_without_parameters_still_gives_rows(tmp_path):
    gains = [
        compared("gain[a]", [3, 5, 7], [1, 2, 3]),
        compared("gain[b]", [1, 2, 3], [3, 5, 7], verdict="refuted"),
    ]
    project = Project(tmp_path, [*gains, entry("other")])
    assert table(project, "cell=ours,estimate digits=0", "gain")[1:] == [
        ["a", "5 ± 2", "3 [2, 4]"],
        ["b", "2 ± 1", "-3 [-4, -2] (refuted)"],
    ]
    assert table(project, "cell=verdict", "ot*,gain[b]")[1:] == [
        ["other", "", "supported"],
        ["gain", "b", "refuted"],
    ]
    assert table(project, "cell=verdict", "gain[a*]")[1:] == [["supported"]]
    assert "until you run `pytest --claims-update`" in project.check("{{table gain rows=m}}").output


@pytest.mark.parametrize(
    ("draft", "message"),
    [
        ("{{table scores}}", "did you mean 'score'?"),
        ("{{table score rows=metod}}", "has no parameter 'metod'; did you mean 'method'?"),
        ("{{table score row=method}}", "there is no option row=; did you mean 'rows'?"),
        ("{{table score method}}", "write it as rows="),
        ("{{table score rows=data rows=method}}", "stands twice"),
        ("{{table score rows=data columns=data}}", "in both"),
        ('{{table score rows=data columns=""}}', "also varies in 'method'"),
        ("{{table score order=our}}", "did you mean 'ours'?"),
        ("{{table score labels=ours}}", "is no pair"),
        ("{{table score where=data=imagenet}}", "it has cifar, mnist"),
        ("{{table score cell=medain}}", "did you mean 'median'?"),
        ("{{table score spread=interval}}", "write cell=estimate"),
        ("{{table score spread=var}}", "give one of sd, sem"),
        ("{{table score digits=9}}", "from 0 to 6"),
        ("See {{table score}}", "needs lines of its own"),
        ("$$ {{table score}} $$", "cannot stand in"),
    ],
)
def test_a_bad_table_names_its_cause(project, draft, message):
    status, output = project.check(draft)
    assert status == 1
    assert message in output


def test_a_table_stays_inside_its_list_or_quotation_and_apart_from_the_text(project):
    rendered = project.render("> - Before\n>   {{table score nonote}}\n>   After")
    page = MarkdownIt().enable("table").render(rendered)
    assert re.search(r"<li>\s*<p>Before</p>\s*<table>.*</table>\s*<p>After</p>\s*</li>", page, re.S)


def test_a_stale_cell_fails_by_name_unless_it_is_left_out(project):
    project.relock(sweep(), stale=["score[mlp-cifar]"])
    for name, draft in [("a.md", "{{table score}}"), ("a.tex", r"\resultstable{score}")]:
        status, output = project.check(draft, name)
        assert status == 1
        assert f"{name}:1: measure 'score[mlp-cifar]' is stale: data.csv changed" in output
    assert project.run("table", "score").status == 1
    assert project.check("{{table score where=data=mnist}}").status == 0


def test_the_terminal_gets_aligned_columns(project):
    assert project.run("table", "score", "digits=2").output.splitlines()[:5] == [
        "method          mnist          cifar",
        "------  -------------  -------------",
        "svm       0.71 ± 0.01    0.42 ± 0.02",
        "mlp     ~ 0.91 ± 0.03    0.51 ± 0.01",
        "ours    * 0.92 ± 0.01  * 0.61 ± 0.01",
    ]


def test_csv_has_a_column_per_number_and_no_formula(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-a", 'x,"y"', "-1"]
    project = Project(
        tmp_path, sweep({(name, data): [-1, -2, -3] for name in names for data in "=b"})
    )
    head, *rows = csv.reader(io.StringIO(project.run("table", "score", "--csv").output))
    assert head == ["method", "'=", "'= sd", "b", "b sd"]
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-a", 'x,"y"', "-1"]
    assert rows[0][1:3] == ["-2.0", "1.0"]


def test_parameters_stay_text_in_markdown(tmp_path):
    project = Project(
        tmp_path, sweep({(m, d): [1, 2] for m in (AWKWARD, "b") for d in ("=", "日本語")})
    )
    head, first, _ = table(project)
    assert (head[1:], first[0]) == (["=", "日本語"], AWKWARD)


@needs_latex
def test_pdflatex_sets_the_numbers_the_marks_and_the_caption(patchy):
    body = r"""\resultstable[rows=method, columns=data, % a comment
        percent, order={ours, mnist}, labels={ours={\textit{Ours}, big}}, label=main,
        caption={Scores (\%) of \result[seeds]{score[ours-mnist]} seeds, $n=3$.}]{score}"""
    text = typeset(patchy, body)
    assert "Table 1: Scores (%) of 3 seeds, n = 3. method mnist cifar" in text
    assert "Ours, big 92.0 ± 1.0 61.0 ± 1.0 svm missing skipped mlp error 51.0 ± 1.0" in text
    assert r"\newlabel{main}{{1}" in patchy.read("paper.aux")
    xml = subprocess.check_output(
        ["pdftohtml", "-xml", "-stdout", patchy.root / "paper.pdf"], text=True
    )
    [bold] = re.findall(r'fontspec id="(\d+)".*CMBX', xml)
    assert re.findall(rf'font="{bold}">(?:<b>)?\s*(\d\d\.\d)', xml) == ["61.0"]
    assert pdflatex(patchy, body.replace("Scores", "Reworded")).returncode == 0


@needs_latex
def test_a_long_or_wide_table_loses_nothing_and_parameters_stay_text(tmp_path):
    long = sweep({(f"[{n}] 5% & $x", d): [n, n + 2] for n in range(100) for d in "ab"})
    wide = [
        measured(f"wide[{n}]", [n + 0.5, n + 2.5], parameters={"n": f"c{n}"}) for n in range(16)
    ]
    project = Project(tmp_path, long + wide)
    text = typeset(
        project, "\\resultstable[caption=Long]{score}\n\n\\resultstable[columns=n]{wide}"
    )
    assert all(f"[{n}] 5% & $x {n + 1}.0 ± 1.4" in text for n in range(100))
    assert all(f"{n + 1}.5" in text for n in range(16))
    assert "Overfull" not in project.read("paper.log")


@needs_latex
def test_latex_refuses_a_table_that_is_stale_or_was_never_made(project):
    project.run("report", ".")
    assert "This table of 'score' is new" in pdflatex(project, r"\resultstable{score}").stdout
    project.relock(sweep(), stale=["score[mlp-cifar]"])
    project.run("report", ".")
    assert "'score[mlp-cifar]' is stale" in pdflatex(project, r"\resultstable{score}").stdout


def test_check_sees_that_claims_tex_holds_an_old_table(project):
    project.write(
        "paper/main.tex", document(r"\resultstable{score}").replace("claims.", "../out/claims.")
    )
    project.run("report", "out", "paper/main.tex")
    assert project.run("check", "paper/main.tex").status == 0
    project.relock(sweep({**SCORES, ("svm", "cifar"): [0.1, 0.2, 0.3]}))
    status, output = project.run("check", "paper/main.tex")
    assert status == 1
    assert "is out of date for the table of 'score'" in output
