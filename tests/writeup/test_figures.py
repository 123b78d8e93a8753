"""Figures: what matplotlib is given to draw, the files, and their place in a document."""

import math
import re
import sys
from xml.etree import ElementTree

import pytest
from cited_project import (
    AWKWARD,
    SCORES,
    Project,
    compared,
    document,
    entry,
    needs_latex,
    sweep,
    typeset,
    unfinished,
)

import pytest_claims.writeup
from pytest_claims.errors import ClaimsError

mpl_figure = pytest.importorskip("matplotlib.figure")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, sweep())


@pytest.fixture
def drawn(monkeypatch):
    """`drawn(project, *words)` gives the axes that the `figure` command saved."""
    saved, save = [], mpl_figure.Figure.savefig

    def spy(canvas, *arguments, **options):
        saved.append(canvas)
        save(canvas, *arguments, **options)

    def draw(project, *words):
        outcome = project.run("figure", *words, "-o", "figure.svg")
        assert outcome.status == 0, outcome.output
        return saved[-1].axes

    monkeypatch.setattr(mpl_figure.Figure, "savefig", spy)
    return draw


def texts(artists):
    return [each.get_text() for each in artists]


def images(project):
    return sorted(project.root.glob("figures/*"))


def test_curves_share_a_plot_with_their_spread_in_a_panel_per_other_parameter(project, drawn):
    mnist, cifar = drawn(project, "score", "loss", "by=method", "order=ours", "labels=svm=SVM")
    assert (mnist.get_title(), cifar.get_title()) == ("mnist", "cifar")
    assert (mnist.get_xlabel(), mnist.get_ylabel()) == ("step", "loss")
    assert texts(cifar.get_legend().texts) == ["ours", "SVM", "mlp"]
    assert [line.get_ydata()[-1] for line in cifar.lines] == pytest.approx([0.39, 0.58, 0.49])
    band = {round(y, 6) for x, y in cifar.collections[1].get_paths()[0].vertices if x == 7}
    assert band == {0.56, 0.6}
    assert len({(line.get_color(), line.get_linestyle()) for line in cifar.lines}) == 3


@pytest.mark.parametrize("title", [[], ["title=Loss"]])
def test_the_legend_of_narrow_panels_covers_none_of_them(project, drawn, title):
    panels = drawn(project, "score", "loss", "by=method", "size=3.3,2.1", *title)
    canvas = panels[0].figure
    canvas.draw_without_rendering()
    [legend] = canvas.legends or [panels[-1].get_legend()]
    box = legend.get_window_extent()
    assert texts(legend.texts) == ["svm", "mlp", "ours"]
    assert not any(box.overlaps(axes.bbox) for axes in panels)
    assert 0 <= box.x0 < box.x1 <= canvas.bbox.x1


def test_the_author_sets_scales_limits_labels_and_a_style_sheet(project, drawn):
    project.write("paper.mplstyle", "axes.prop_cycle: cycler(color=['red'])\nfigure.figsize: 3, 2")
    options = ["where=data=cifar", "yscale=log", "xlim=1,5", r"ylabel=$\ell$ (\%)", "percent"]
    [axes] = drawn(project, "score", "loss", *options, "style=paper.mplstyle")
    assert (axes.get_yscale(), axes.get_xlim(), axes.get_ylabel()) == ("log", (1, 5), r"$\ell$ (%)")
    assert (axes.lines[0].get_color(), axes.lines[0].get_ydata()[-1]) == ("red", pytest.approx(58))
    assert axes.figure.get_figwidth() == 3


def test_a_spike_and_a_point_without_a_number_both_show(tmp_path, drawn):
    curve = [9.0 if step == 501 else None if step == 700 else 1.0 for step in range(1000)]
    [axes] = drawn(Project(tmp_path, [entry(recorded={"loss": [curve] * 3})]), "acc", "loss")
    line, crosses = axes.lines
    assert line.get_ydata()[501] == 9
    assert math.isnan(line.get_ydata()[700])
    assert list(crosses.get_xdata()) == [700]


def test_single_numbers_run_along_a_parameter_and_leave_a_gap_for_a_failed_case(tmp_path, drawn):
    first, second, *rest = sweep(
        {(m, w): [int(w), int(w) + 2] for m in "ab" for w in ("8", "16", "32")}
    )
    project = Project(tmp_path, [first, unfinished(second, "error", "OOM"), *rest])
    [axes] = drawn(project, "score", "by=method")
    a, cross, b = axes.lines
    assert list(a.get_ydata()) == pytest.approx([9, math.nan, 33], nan_ok=True)
    assert (list(cross.get_xdata()), list(b.get_xdata())) == ([16], [8, 16, 32])


def test_a_failed_curve_is_named_in_the_legend(tmp_path, drawn):
    first, *rest = sweep()
    [axes] = drawn(
        Project(tmp_path, [unfinished(first, "skipped", ""), *rest]),
        "score",
        "loss",
        "where=data=mnist",
    )
    assert texts(axes.get_legend().texts) == ["svm, skipped", "mlp", "ours"]


def test_arms_are_dots_and_a_recorded_grid_is_a_heat_map(tmp_path, drawn):
    grid = [[[1, 2], [3, 4 + seed]] for seed in range(3)]
    project = Project(tmp_path, [compared("gain", [3, 5, 7], [1, 2, 3], recorded={"g": grid})])
    [axes] = drawn(project, "gain")
    assert texts(axes.get_xticklabels()) == ["ours", "base"]
    assert list(axes.lines[0].get_ydata()) == [3, 5, 7]
    [axes] = drawn(project, "gain", "g", "kind=grid", "yticks=up,down")
    assert texts(axes.texts) == ["1.00", "2.00", "3.00", "5.00"]
    assert texts(axes.get_yticklabels()) == ["up", "down"]
    [axes] = drawn(project, "gain", "g", "kind=points")
    assert axes.lines[1].get_xydata().tolist() == [[3, 4], [3, 5], [3, 6]]


def test_parameters_stay_text(tmp_path, drawn):
    names = [AWKWARD, "_private", "日本語"]
    drawn(Project(tmp_path, sweep({(name, "x"): [0.1, 0.2] for name in names})), "score", "loss")
    shown = [each.text for each in ElementTree.parse(tmp_path / "figure.svg").findall(".//{*}text")]
    assert set(names) <= set(shown)


@pytest.mark.parametrize(
    ("format", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")]
)
def test_an_unchanged_lock_gives_the_same_bytes(project, format, start, monkeypatch):
    draft = f"{{{{figure score loss where=data=cifar format={format}}}}}"
    project.render(draft)
    [image] = images(project)
    first = image.read_bytes()
    assert project.run("render", "draft.md", "-o", "out.md", "--check").status == 0
    image.unlink()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    project.render(draft)
    assert image.read_bytes() == first
    assert first.startswith(start)


def test_render_keeps_the_images_in_step_with_the_lock_and_the_draft(project):
    mine = project.write("figures/mine.svg", "<svg/>")
    draft = '![](figures/mine.svg) {{figure score loss where=data=cifar caption="Loss."}}'
    [file] = re.findall(r"!\[Loss\.\]\((.*)\)", project.render(draft))
    project.relock(sweep({**SCORES, ("svm", "cifar"): [0.1, 0.2, 0.3]}))
    status, output = project.run("render", "draft.md", "-o", "out.md", "--check")
    assert status == 1
    assert f"{file}: out of date" in output
    project.render("No figure.")
    assert images(project) == [mine]


def test_a_file_of_the_users_is_not_drawn_over(project):
    project.write("mine.svg", "<svg/>")
    with pytest.raises(ClaimsError, match="would be lost"):
        project.run("figure", "score", "-o", "mine.svg")


def test_a_stale_curve_fails_by_name(project):
    project.relock(sweep(), stale=["score[mlp-cifar]"])
    status, output = project.check("{{figure score loss by=method}}")
    assert status == 1
    assert "'score[mlp-cifar]' is stale" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("los", "has recorded no 'los'; did you mean 'loss'?"),
        ("loss by=model", "has no parameter 'model'"),
        ("loss yscale=logarithmic", "give one of linear, log"),
        ("loss size=3", "give two numbers"),
        ("loss size=3,900", "from 0.5 to 50"),
        ("loss style=gone.mplstyle", "does not exist"),
        ("loss kind=points", "needs pairs of numbers"),
        ("kind=lines", "write kind=dots"),
        ("xticks=a", "needs 2 names"),
    ],
)
def test_a_bad_figure_names_its_cause(project, options, message):
    status, output = project.check(f"{{{{figure score {options}}}}}")
    assert status == 1
    assert message in output


def test_only_drawing_needs_matplotlib(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "pytest_claims.writeup.drawing", raising=False)
    monkeypatch.delattr(pytest_claims.writeup, "drawing", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert project.check("{{figure score loss}}").status == 0
    with pytest.raises(ClaimsError, match="install matplotlib"):
        project.run("render", "draft.md", "-o", "out.md")


@needs_latex
def test_pdflatex_includes_the_figure_and_check_misses_it_when_it_is_gone(project):
    body = r"""\resultsfigure[loss, by=method, where={data=cifar}, xlabel=epoch, ylim={0, 5},
        caption={Falling.}, width=.8\linewidth]{score}"""
    text = typeset(project, body)
    for expected in (
        "svm",
        "mlp",
        "ours",
        "epoch",
        "5",
        "mean ± sd over 3 seeds",
        "Figure 1: Falling.",
    ):
        assert expected in text
    [image] = project.root.glob("figures/*.pdf")
    image.unlink()
    assert "out of date for the figure of 'score'" in project.run("check", "paper.tex").output
    project.run("report", ".")
    assert image.exists()
    project.write("paper.tex", document("No figure."))
    project.run("report", ".")
    assert not image.exists()
