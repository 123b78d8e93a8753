"""The report as a reviewer meets it: in Chromium, on a phone, in the dark and on paper."""

import base64
import os
import re
import shutil
from itertools import pairwise

import pytest
from cited_project import (
    AWKWARD,
    Project,
    compared,
    entry,
    exact,
    needs,
    pdf_text,
    sweep,
    unfinished,
)

from pytest_claims import above
from pytest_claims.lock.entry import Provenance

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = [needs("chromium"), needs("chromedriver")]

ARABIC = "النموذج أفضل من BERT."
ORIGIN = Provenance(
    commit="0123456789ab",
    uncommitted=True,
    date="2031-02-03",
    hardware=["NVIDIA H100"],
    compute_seconds=9000,
    accepted=["torch"],
)
WIDE = {row: {f"task{n}": 100.5 + 10 * n + (row == "b") for n in range(16)} for row in "ab"}
LARGE = [1_000_000.0 + 250_000 * step for step in range(12)]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"


def entries():
    grid = [
        entry(
            f"grid[{language}-{depth}]",
            parameters={"language": language, "depth": str(depth)},
            position=10 * number + depth,
            verdict="refuted" if (number, depth) == (1, 7) else "supported",
        )
        for number, language in enumerate(["日本語", "français", *(f"l{n}" for n in range(28))])
        for depth in range(10)
    ]
    passes = {"seeds": 40, "values": [1.0] * 40, "estimate": 1, "interval": (0.9, 1)}
    return [
        *grid,
        *sweep(),
        entry("acc", provenance=ORIGIN, recorded={"wide": [WIDE] * 3, "large": [LARGE] * 3}),
        entry("arabic", statement=ARABIC),
        entry("odd", statement=AWKWARD + "<img src=x onerror=alert(1)>", notes=[AWKWARD]),
        entry("rate", statistic="rate", region=above(0.9), reported=None, **passes),
        entry("old"),
        compared("gain", [3.25, 5.5, 7.75], [1, 2, 3]),
        exact("disjoint", verdict="refuted", values=[0.0], message="assert {2} == set()"),
        unfinished(entry("raised"), "error", "ValueError at seed 3: no data"),
        unfinished(entry("gpu"), "skipped", "needs a GPU"),
    ]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    project.relock(entries(), stale=["old"])
    project.run("report", "out")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [
        *FLAGS.split(),
        "disable-component-update",
        "disable-sync",
        *["no-sandbox"] * is_root,
    ]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        # Alone in a folder, as when it is sent to a reviewer.
        alone = shutil.copy(project.root / "out" / "index.html", project.root / "report.html")
        yield driver, alone.as_uri()


class Page:
    def __init__(self, driver, address):
        self.driver, self.run = driver, driver.execute_script
        self.emulate()
        driver.get(address)

    def emulate(self, width=1200, scheme="light"):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return " ".join(self.run("return arguments[0].innerText", self.one(selector)).split())

    def each(self, selector, expression):
        """`expression`, of `e` and its rectangle `r`, for each visible element that matches."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
            f".map(e => (r => {expression})(e.getBoundingClientRect()))",
            selector,
        )


@pytest.fixture
def page(browser):
    page = Page(*browser)
    yield page
    assert page.driver.get_log("browser") == []


def test_trouble_comes_first_with_its_reason_and_remedy(page):
    assert "1 error, 1 skipped, 1 stale" in page.text(".tally")
    text = page.text(".troubles")
    for expected in (
        "error raised ValueError at seed 3: no data Fix the cause",
        "skipped gpu needs a GPU Run “pytest --claims-update” where",
        "stale old The verdict was “supported”, but data.csv changed after it. Run “pytest",
        "refuted disjoint assert {2} == set() Fix the model",
    ):
        assert expected in text


def test_a_result_says_where_it_came_from(page):
    assert (
        "Commit 0123456789ab, with uncommitted changes Date 2031-02-03 Hardware NVIDIA H100 "
        "Compute 2.5 h Accepted kept despite changes to torch"
    ) in page.text("#acc")
    assert page.text("#acc pre") == "pytest test_model.py::test_accuracy --claims-min-seeds 3"


def test_three_hundred_claims_are_one_grid_that_can_be_searched_and_opened(page):
    tops = page.each("#_grid td a", "r.top")
    assert (len(tops), len(set(tops))) == (300, 30)
    assert page.each("#_grid tbody th", "e.innerText")[:2] == ["日本語", "français"]
    page.one("input").send_keys("FRANÇAIS refuted")
    assert page.text("output") == "1 of 315"
    assert page.each("section[id]", "e.id") == ["_grid"]
    assert page.each("#_grid tbody th", "e.innerText") == ["français"]
    page.one("#_grid td:not(.unmatched) a").click()
    assert page.each(".case[open] > summary", "[e.innerText, r.top > 0 && r.top < 800]") == [
        ["refuted grid[français-7]", True]
    ]


def test_a_sweeps_curves_are_together_and_labelled(page):
    assert (
        page.each("#_score .legend", "e.innerText.split(/\\s+/).join(' ').trim()")
        == ["svm mlp ours"] * 2
    )
    assert page.each("#_score > .columns figure", "e.querySelectorAll('polyline').length") == [3, 3]
    assert page.text("#_score figcaption").startswith("loss, data = mnist")


def test_both_arms_are_drawn_and_their_values_are_a_click_away(page):
    assert page.each("#gain .dots", "e.children.length") == [3, 3, 3]
    assert "3.25" not in page.text("#gain")
    page.one("#gain .values summary").click()
    assert "ours 3.25 5.5 7.75 base 1 2 3 difference 2.25 3.5 4.75" in page.text("#gain")


def test_forty_passes_are_forty_dots(page):
    dots = page.each("#rate .dots circle", "[r.x, r.y, r.width]")
    assert len(dots) == 40
    for number, (x, y, size) in enumerate(dots):
        assert all(max(abs(x - a), abs(y - b)) >= size for a, b, _ in dots[:number])


def test_text_is_shown_as_typed(page):
    assert page.text("#odd h2").startswith(AWKWARD + "<img")
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 1]
    assert page.each("#arabic h2", "[e.innerText, getComputedStyle(e).direction]") == [
        [ARABIC, "rtl"]
    ]


def test_on_a_phone_nothing_is_cut_off_or_overlaps(page):
    page.emulate(width=360)
    assert page.run("return document.documentElement.scrollWidth") == 360
    assert not any(page.each("td, th, dd, svg text", "r.left < 0 || r.right > 360"))
    assert not any(page.each(".scroll", "e.scrollWidth > e.clientWidth"))
    ticks = page.each("svg text[text-anchor=middle]", "[r.top, r.left, r.right]")
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(ticks))


def luminance(colour):
    channels = [((int(n) / 255 + 0.055) / 1.055) ** 2.4 for n in re.findall(r"\d+", colour)[:3]]
    return sum(
        weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_its_background(page, scheme):
    page.emulate(scheme=scheme)
    [paper] = page.each("body", "getComputedStyle(e).backgroundColor")
    assert (luminance(paper) < 0.1) == (scheme == "dark")
    style = "getComputedStyle(e)"
    pairs = page.each(".verdict, .grid a", f"[{style}.color, {style}.backgroundColor]")
    pairs += [[ink, paper] for ink in page.each("p, h2, dt, dd, .overview a", f"{style}.color")]
    pairs += [[ink, paper] for ink in page.each("svg text", f"{style}.fill")]
    for pair in {*map(tuple, pairs)}:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


@needs("pdftotext")
def test_in_print_nothing_is_lost(page, tmp_path):
    page.run("document.querySelector('#_grid .cases').remove()")  # 300 cases take long to print
    printed = page.driver.execute_cdp_cmd("Page.printToPDF", {})
    (tmp_path / "report.pdf").write_bytes(base64.b64decode(printed["data"]))
    text = pdf_text(tmp_path / "report.pdf")
    assert all(str(n) in text for row in WIDE.values() for n in row.values())
    for expected in ("0123456789ab", "NVIDIA H100", "model.py", "numpy 2.1.0", "3.25 5.5 7.75"):
        assert expected in text
    assert text.count("0.921 [0.914, 0.927]") >= 300
    assert "score[mlp-cifar]" in text
    assert page.each(".case[open]", "1") == []
