"""`result`, the fields of measures and comparisons, and what a citation must say of itself."""

import numpy as np
import pytest
from cited_project import ENTRIES, Project, compared, entry, measured, unfinished
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_claims import above
from pytest_claims.writeup import summaries

OURS, BASE = [0.90, 0.95, 0.80], [0.89, 0.75, 0.77]
RUNS = {"existing_runs": True, "seedless": True, "values": [], "region": above(0)}
MORE = [
    measured("score", [0.90, 0.91, 0.95], recorded={"time": [10.0, 12.5, 18.0]}),
    measured("size", [1200.0], seedless=True),
    measured("by[wide, plain]", [1.0, 2.0]),
    measured("by[français]", [1.0, 3.0]),
    compared("gain", OURS, BASE),
    compared("typical", OURS, BASE, "median"),
    entry("skewed", region=above(0), values=[0.01, 0.02, -0.09], estimate=0.01, interval=(0, 0.02)),
    entry("fixed", seeds=16, values=[0.47115] * 16, estimate=0.47115, interval=(0.47115, 0.47115)),
    entry(
        "atari",
        **RUNS,
        statistic="iqm",
        arms={"new": [1, 3, 5, 100, 2, 4, 6, 0], "old": [1, 1, 2, 2]},
        arm_order=("new", "old"),
        tasks=2,
        seeds=2,
        estimate=2.0,
        interval=(0.5, 3.5),
    ),
    entry("cfg[config0]", numbered_parameters={"config": "0a1b"}),
    unfinished(entry("gpu"), "skipped", "needs a GPU"),
    unfinished(entry("raised"), "error", "ValueError at seed 3: no data"),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("results"), ENTRIES + MORE)


@pytest.mark.parametrize(
    ("citation", "text"),
    [
        ("result acc", "0.921 [0.914, 0.927] (supported)"),
        ("result gap", "-0.31 [-0.52, -0.11] (refuted)"),
        ("result open", "0.9214 [-∞, ∞] (inconclusive)"),
        ("result mean", "0.921 [0.914, 0.927] (supported; assumed normal)"),
        ("result balanced", "Both classes are equally frequent. (supported)"),
        ("result open verdict", "inconclusive"),
        ("result score", "0.920 ± 0.026"),
        ("result score percent", "92.0% ± 2.6%"),
        ("result score, digits=2", "0.92 ± 0.03"),
        ("result score mean", "0.920"),
        ("result score median", "0.910"),
        ("result score sd", "0.026"),
        ("result score sem", "0.015"),
        ("result score max, percent, digits=0", "95%"),
        ("result score percent plain", "92.0"),
        ("result score time.sd", "4.1"),
        ("result size", "1200"),
        ("result by[wide, plain] mean", "1.50"),
        ("result by[français] mean", "2.0"),
        (r"result by[fran\xe7ais] mean", "2.0"),
        ("claim acc low digits=2", "0.91"),
        ("claim acc high digits=2", "0.93"),
        ("claim mean plain", "0.921"),
        ("claim gain ours.sd", "0.08"),
        ("claim atari", "2.0 [0.5, 3.5] (approximate)"),
        ("claim atari low", "0.5 (approximate)"),
        ("claim atari old.sd", "0.7"),
    ],
)
def test_a_field_gives_its_value(project, citation, text):
    assert project.render(f"{{{{{citation}}}}}") == text


@pytest.mark.parametrize(
    ("citation", "message"),
    [
        ("claim score", "has no verdict, so cite it with `result`"),
        ("result gpu", "was skipped (needs a GPU)"),
        ("result raised", "ended in an error (ValueError at seed 3: no data)"),
        ("result cfg[config0]", "with ids="),
        ("result by", "is parametrised: cite one case"),
        ("result size sd", "needs two seeds or more"),
        ("result atari sd", "needs paired arms"),
        ("result acc interval plain", "not one finite number"),
        ("result open low plain", "not one finite number"),
        ("result acc statement percent", "gives text"),
        ("result scor", "did you mean 'score'?"),
        ("inconclusive open", "'inconclusive' is no kind of citation; did you mean 'result'?"),
        ("cliam acc", "did you mean 'claim'?"),
        ("cliam zzz", "did you mean 'claim'?"),
        ("result score} and", "closing braces"),
    ],
)
def test_a_bad_citation_names_its_cause(project, citation, message):
    status, output = project.check(f"{{{{{citation}}}}}")
    assert status == 1
    assert message in output


@pytest.mark.parametrize(
    "text", ["{{ result }}", "{{ table | upper }}", "{{ figure if a else b }}"]
)
def test_another_tools_substitution_is_left_alone(project, text):
    assert project.render(text) == text


@pytest.mark.parametrize(
    ("id", "first", "second"), [("gain", "ours", "base"), ("atari", "new", "old")]
)
def test_the_arms_and_their_difference_agree(project, id, first, second):
    draft = " ".join(f"{{{{claim {id} {field} plain}}}}" for field in ("estimate", first, second))
    gain, a, b = map(float, project.render(draft).split())
    assert gain == pytest.approx(a - b)
    assert project.check(draft).output == "3 citations checked, 0 problems\n"


def test_a_median_of_differences_is_not_passed_off_as_the_difference_of_the_arms(project):
    draft = "By {{claim typical FIELD}}, from {{claim typical base}} to {{claim typical ours}}"
    agreeing, misleading = (draft.replace("FIELD", name) for name in ("difference", "estimate"))
    assert project.render(agreeing) == "By 0.08, from 0.80 to 0.88"
    assert project.render(misleading) == "By 0.03 (median of the differences), from 0.80 to 0.88"
    assert "draft.md:1: the arms of 'typical' differ by 0.08" in project.check(misleading).output


@pytest.mark.parametrize(
    ("citation", "text", "warning"),
    [
        ("claim skewed estimate", "0.010 (median)", "the median is 0.01 but the mean is -0.02"),
        ("claim fixed", "0.4712 (identical in all 16 seeds)", "all 16 seeds gave one result"),
        ("claim fixed digits=2", "0.47 (identical in all 16 seeds)", "all 16 seeds"),
    ],
)
def test_a_number_that_would_mislead_says_so_and_check_warns(project, citation, text, warning):
    assert project.render(f"{{{{{citation}}}}}") == text
    status, output = project.check(f"{{{{{citation}}}}}")
    assert status == 0
    assert warning in output


SAMPLES = st.lists(
    st.integers(-1000, 1000).map(lambda n: n / 8), min_size=3, max_size=9, unique=True
)


@given(SAMPLES)
def test_summaries_agree_with_numpy(sample):
    found = [summaries.SUMMARIES[name](sample) for name in ("mean", "sd", "sem")]
    assert found == pytest.approx([np.mean(sample), np.std(sample, ddof=1), stats.sem(sample)])
    assert summaries.band(sample, "quartiles") == pytest.approx(np.percentile(sample, [25, 50, 75]))


@pytest.mark.parametrize("paired", [True, False])
def test_the_test_of_a_difference_agrees_with_scipy(paired):
    generator = np.random.default_rng(0)
    first, second = (
        generator.normal(2, 1, (300, 4)),
        generator.normal(0, 2, (300, 4 if paired else 7)),
    )
    peer = (
        stats.ttest_rel(first.T, second.T)
        if paired
        else stats.ttest_ind(first.T, second.T, equal_var=False)
    )
    ours = [summaries.differ(a, b, paired=paired) for a, b in zip(first, second, strict=True)]
    assert ours == list(peer.pvalue < 0.05)
    assert 30 < sum(ours) < 270
