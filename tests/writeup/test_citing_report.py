import html
import re
import shlex
from xml.etree import ElementTree

import pytest
from cited_project import AWKWARD, ENTRIES, Project, entry, exact
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_claims import above
from pytest_claims.errors import ClaimsError
from pytest_claims.writeup.report.axis import Axis

PAGES = ["index.html", "claims.md"]


def reported(folder, entries=ENTRIES):
    project = Project(folder, entries)
    assert project.run("report", "out").status == 0
    return project


def as_html(project, page):
    text = project.read(f"out/{page}")
    return MarkdownIt().enable("table").render(text) if page.endswith(".md") else text


def figure(project, pattern):
    [path] = project.root.glob(f"out/figures/{pattern}")
    return ElementTree.parse(path).getroot()


def percent(element, attribute):
    return float(element.get(attribute).removesuffix("%"))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_holds_the_evidence(tmp_path, page):
    text = html.unescape(as_html(reported(tmp_path), page))
    for expected in (
        "7 claims, 4 supported, 1 refuted, 1 inconclusive, 1 error",
        "The model reaches 92%.",
        "0.921 [0.914, 0.927] (assumed normal)",
        "0.9214 [-∞, ∞]",
        "sign confidence sequence for a median, 95% confidence",
        "It was never trained.",
        "12.5 to 19.0",
        "missing or not finite in 1 of 3 seeds",
        "model.py",
        "numpy 2.1.0",
        "pytest test_model.py::test_accuracy --claims-min-seeds 3",
    ):
        assert expected in text


def test_the_html_page_is_self_contained_and_the_markdown_finds_its_figures(tmp_path):
    project = reported(tmp_path)
    page = project.read("out/index.html")
    assert not re.search(r"<link|src=|url\(|@import", page)
    assert set(re.findall(r'href="#?(.*?)"', page)) == set(re.findall(r' id="(.*?)"', page))
    linked = re.findall(r'src="figures/(.*?)"', as_html(project, "claims.md"))
    assert sorted(linked) == sorted(path.name for path in tmp_path.glob("out/figures/*"))
    assert len(linked) == page.count("<figure>") == 6


@pytest.mark.parametrize("page", PAGES)
def test_user_text_stays_text(tmp_path, page):
    texts = dict.fromkeys(["statement", "because", "source", "method", "test"], AWKWARD)
    curve = [{"1": 1, "2": 2, "3": 3}] * 3
    recorded = {AWKWARD: curve, "words": [{AWKWARD: AWKWARD}] * 3}
    awkward = entry(AWKWARD, **texts, verdict="refuted", notes=[AWKWARD], recorded=recorded)
    project = reported(tmp_path, [awkward])
    text = as_html(project, page)
    assert not re.search("<script>alert|<em>", text)
    assert text.count(html.escape(AWKWARD)) >= 11
    [command] = re.findall("<pre><code>(.*?)</code>", text, re.DOTALL)
    assert shlex.split(html.unescape(command))[1] == AWKWARD
    for path in tmp_path.glob("out/figures/*"):
        assert AWKWARD in ElementTree.parse(path).findtext(".//{*}title")


@pytest.mark.parametrize("page", PAGES)
def test_a_stale_claim_is_not_shown_as_supported(tmp_path, page):
    project = Project(tmp_path, [entry()])
    project.edit_model()
    assert "1 claim, 1 stale" in project.run("report", "out").output
    text = as_html(project, page)
    assert "model.py changed after it" in text
    assert not re.search(">supported", text, re.IGNORECASE)


def test_the_command_repeats_the_same_seeds(tmp_path):
    text = reported(tmp_path, [entry(first_seed=1000), exact("b")]).read("out/claims.md")
    assert re.findall("^    (.*)", text, re.MULTILINE) == [
        "pytest test_model.py::test_accuracy --claims-first-seed 1000 --claims-min-seeds 3",
        "pytest test_model.py::test_accuracy",
    ]


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"planned_seeds": (3, 3), "verdict": "inconclusive"}, ""),
        ({"planned_seeds": (2, 9)}, " --claims-min-seeds 3"),
        ({"planned_seeds": (3, 9), "verdict": "inconclusive"}, " --claims-max-seeds 3"),
        ({"max_seeds": 2}, " --claims-min-seeds 3 --claims-max-seeds 3"),
        ({"seedless": True, "existing_runs": True}, ""),
    ],
)
def test_the_command_overrides_a_plan_only_where_the_run_did(tmp_path, changes, options):
    text = reported(tmp_path, [entry(**changes)]).read("out/claims.md")
    assert text.endswith(f"    pytest test_model.py::test_accuracy{options}\n")


def test_seeds_region_and_source_share_one_scale(tmp_path):
    found = entry(region=above(2), values=[0, 1, 4], estimate=1, interval=(0, 4), reported=3)
    svg = figure(reported(tmp_path, [found]), "acc.svg")
    zero, one, four, estimate = (percent(dot, "cx") for dot in svg.findall(".//{*}circle"))
    region = svg.find("{*}svg/{*}rect")
    source = svg.find(".//{*}line[@stroke-dasharray]")
    places = [one, estimate, percent(region, "x"), percent(source, "x1")]
    assert [4 * (x - zero) / (four - zero) for x in places] == pytest.approx([1, 1, 2, 3], abs=0.01)


def test_a_curve_runs_in_numerical_order_inside_its_spread(tmp_path):
    svg = figure(reported(tmp_path), "acc-loss*")

    def points(tag):
        pairs = svg.find(f".//{{*}}{tag}").get("points").split()
        return [tuple(map(float, pair.split(","))) for pair in pairs]

    (x2, y2), (x4, y4), (x16, y16) = points("polyline")
    assert (x4 - x2) / (x16 - x2) == pytest.approx(2 / 14, abs=0.001)
    unit = (y4 - y2) / 4  # downwards
    spread = [y for x, y in points("polygon") if x == x16]
    assert [1.5 + (y16 - y) / unit for y in spread] == pytest.approx([1, 3], abs=0.01)


@pytest.mark.parametrize(
    "per_seed",
    [
        [None, None, None],
        [[], {}, []],
        [1, [1, 2], {"a": "b"}],
        [[*range(20)], [*range(15)], None],
        [[None] * 20 + [1] * 20] * 3,
        [{"0.0001": 1, "0.001": 2, "0.01": 1, "0.1": 5}] * 3,
        [{"1": 1, "1.0": 2, "01": 3, "inf": 4}] * 3,
        [[[0.5] * 30] * 30] * 3,
        [[*range(3000)]] * 3,
        [True, False, True],
    ],
)
def test_any_recorded_shape_is_shown(tmp_path, per_seed):
    project = reported(tmp_path, [entry(recorded={"shape": per_seed})])
    assert ("shape" in project.read("out/claims.md")) == (per_seed != [[], {}, []])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=4))
def test_an_axis_holds_its_numbers_and_has_distinct_ticks(numbers):
    axis = Axis(numbers)
    assert all(0 < axis(number) < 100 for number in numbers)
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 7
    assert all(axis(float(text)) == pytest.approx(at, abs=0.02) for at, text in axis.ticks)


def test_ids_alike_but_for_case_or_signs_get_figures_of_their_own(tmp_path):
    reported(tmp_path, [entry(id) for id in ("a", "A", "a/", "../a", "a" * 300)])
    assert len({path.name.lower() for path in tmp_path.glob("out/figures/*")}) == 5


def test_a_second_report_removes_only_its_own_old_figures(tmp_path):
    project = reported(tmp_path)
    project.write("out/figures/mine.svg", "<svg/>")
    project.relock([entry()])
    project.run("report", "out")
    assert sorted(path.name for path in tmp_path.glob("out/figures/*")) == ["acc.svg", "mine.svg"]


def test_a_file_of_the_users_is_not_overwritten(tmp_path):
    project = Project(tmp_path)
    project.write("out/claims.md", "My notes")
    with pytest.raises(ClaimsError, match="would be lost"):
        project.run("report", "out")
    assert [path.read_text() for path in tmp_path.glob("out/*")] == ["My notes"]


def test_each_column_of_a_recorded_table_has_its_own_digits(tmp_path):
    small, large = (
        {"params": 11e6, "lr": 3e-4, "acc": 0.912},
        {"params": 3e8, "lr": 1e-6, "acc": 0.95},
    )
    project = reported(tmp_path, [exact("a", recorded={"res": [{"small": small, "large": large}]})])
    assert "| res\\[small\\] | 0.912 | 0.0003 | 11000000 |" in project.read("out/claims.md")
    assert "| res\\[large\\] | 0.950 | 0.000001 | 300000000 |" in project.read("out/claims.md")


@pytest.mark.parametrize("length", [1000, 20_000])
def test_a_spike_and_a_point_without_a_number_both_show(tmp_path, length):
    curve = [9.0 if step == 501 else None if step == 700 else 1.0 for step in range(length)]
    svg = figure(reported(tmp_path, [entry(recorded={"loss": [curve] * 3})]), "acc-loss*")
    before, after = (
        {pair.split(",")[1] for pair in line.get("points").split()}
        for line in svg.findall(".//{*}polyline")
    )
    assert (len(before), len(after)) == (2, 1)
    assert "×" in [text.text for text in svg.findall(".//{*}text")]


def test_cases_that_show_the_same_parameters_each_keep_their_place(tmp_path):
    twins = [entry(f"a[x{n}]", parameters={"name": "x"}) for n in range(2)]
    assert "| x1 " in reported(tmp_path, twins).read("out/claims.md")


def test_an_approximate_method_is_named_beside_its_interval(tmp_path):
    project = reported(tmp_path, [entry(statistic="iqm")])
    for page in PAGES:
        assert "0.921 [0.914, 0.927] (approximate)" in project.read(f"out/{page}")
