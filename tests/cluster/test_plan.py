"""`--claims-plan`, and the wording of its bill."""

import re

import pytest

from pytest_claims.plugin.bill import Bill


def plan(lab, *arguments):
    """Its lines, with each time as TIME. It must compute nothing."""
    run = lab.command("pytest", "--claims-plan", *arguments)
    assert (run.status, lab.calls()) == (0, [])
    section = re.search(r"= claims =+\n(.*?)\n+=", run.out, re.S)[1]
    return re.sub(r"about [\d.]+ \w+", "about TIME", section).splitlines()


def files(lab):
    return {path: path.read_bytes() for path in lab.root.rglob("*") if path.is_file()}


def test_it_tells_what_is_cached_what_is_missing_and_why_and_a_run_computes_just_that(lab):
    lab.claims("""
        RATE = 1

        @seeded(ignore=[BOARD])
        def train(seed, width):
            tally("train", seed, width)
            return RATE * width + seed

        @seeded(ignore=[BOARD])
        def score(seed):
            tally("score", seed)
            return train(seed, 64) / 2

        @pytest.mark.parametrize("width", [8])
        @measure("wide", seeds=3)
        def test_wide(seed, width):
            return train(seed, width) - train(seed, 4)

        @measure("scored", seeds=2)
        def test_scored(seed):
            return score(seed)

        def test_ordinary():
            tally("ordinary")
    """)
    before = files(lab)
    assert plan(lab, "-pno:cacheprovider", "--claims-update", "--claims-json=record.json") == [
        "score: 0 cached, 2 to compute, no earlier run to time them by",
        "  score(seed=0-1): not computed before",
        "train: 0 cached, 6 to compute, no earlier run to time them by",
        "  train(seed=0-2, width=4): not computed before",
        "  train(seed=0-2, width=8): not computed before",
        "in all: 0 cached, 8 to compute, no earlier run to time them by",
    ]
    assert (files(lab), (lab.root / ".claims_cache").exists()) == (before, False)

    lab.run()
    lab.calls()
    lab.edit("test_it.py", "[8]", "[8, 16]")
    lab.edit("test_it.py", "/ 2", "/ 3")
    assert plan(lab, "-n2") == [
        "score: 0 cached, 2 to compute, about TIME",
        "  score(seed=0-1): test_it.py::score changed",
        "train: 8 cached, 3 to compute, about TIME",
        "  train(seed=0-2, width=16): not computed before",
        "in all: 8 cached, 5 to compute, about TIME",
    ]
    assert "computed: score × 2, train × 3" in lab.run().out
    lab.calls()
    assert plan(lab)[-1] == "in all: 11 cached, nothing to compute"

    lab.edit("test_it.py", "RATE = 1", "RATE = 2")
    assert plan(lab, "-k", "scored")[2:4] == [
        "train: 0 cached, 2 to compute, about TIME",
        "  train(seed=0-1, within score): test_it.py::RATE changed",
    ]


def test_its_time_is_that_of_earlier_runs(lab):
    lab.claims("""
        @seeded
        def train(seed):
            time.sleep(0.5)
            return seed

        @measure("c", seeds=1)
        def test_c(seed):
            return train(seed)
    """)
    seconds = lab.run().claims["c"]["provenance"]["compute_seconds"]
    lab.edit("test_it.py", "seeds=1", "seeds=41")
    shown = re.search(r"40 to compute, about (\d+) (s|min)", lab.run("--claims-plan").out)
    assert int(shown[1]) * {"s": 1, "min": 60}[shown[2]] == pytest.approx(40 * seconds, rel=0.5)


OPEN_ENDED = """
    @seeded(ignore=[BOARD])
    def tune(seed):
        tally("tune", seed)
        return {"width": 8 + seed}

    @seeded(ignore=[BOARD])
    def train(seed, width):
        tally("train", seed, width)
        return width + random.random()

    @seeded(batch=4, ignore=[BOARD])
    def several(seeds):
        tally("several", *seeds)
        return seeds

    @pytest.fixture(scope="session")
    def best():
        return tune(100)["width"]

    @measure("passed on", seeds=2)
    def test_passed_on(seed):
        return train(seed, tune(seed)["width"])

    @measure("branched", seeds=2)
    def test_branched(seed):
        return train(seed, 1) if tune(seed)["width"] > 8 else train(seed, 2)

    @pytest.mark.parametrize("k", [1, 2])
    @measure("fixture", seeds=2)
    def test_fixture(seed, best, k):
        return train(seed, best * k)

    @measure("batched", seeds=2)
    def test_batched(seed):
        return several(seed)

    @claim("sequential", median=above(0))
    def test_sequential(seed):
        return train(seed, -1 if seed == 2 else 0)
"""


def test_it_says_where_missing_results_decide_what_comes_next(lab):
    lab.claims(OPEN_ENDED)
    lines = plan(lab)
    assert "  tune(seed=0-1 100): not computed before" in lines
    assert "  several(seed=0-3): not computed before" in lines
    assert (
        "branched, fixture[1], fixture[2] and 1 more: further calls may follow from results that "
        "are missing"
    ) in lines
    counted = re.compile(r"sequential: (\d+) seeds are counted, and .* up to 100")
    for_verdict, for_lock = (
        int(counted.search("\n".join(each))[1]) for each in (lines, plan(lab, "--claims-update"))
    )
    assert 1 < for_verdict < for_lock


@pytest.mark.parametrize("options", [["-n2"], ["--claims-update"]], ids=" ".join)
def test_a_fill_computes_what_a_run_would_and_leaves_it_nothing(lab, options):
    lab.claims(OPEN_ENDED)
    filled = lab.command("pytest", "--claims-fill", *options)
    calls = lab.calls()
    assert (filled.status, lab.lock.exists(), len(set(calls))) == (0, False, len(calls))
    run = lab.run(*options)
    assert (run.status, lab.calls(), "computed: nothing" in run.out) == (0, [], True)
    assert max(int(call.split()[1]) for call in calls if "train" in call) + 1 == len(
        run.values["sequential"]
    )


def test_a_fill_ends_at_a_failure_and_at_a_call_that_is_never_the_same_twice(lab):
    lab.claims("""
        @seeded(ignore=[BOARD])
        def train(seed, folder):
            tally(seed)
            return 1 / len(folder)

        @measure("moving", seeds=1)
        def test_moving(seed, tmp_path):
            return train(seed, tmp_path.name)

        @measure("broken", seeds=1)
        def test_broken(seed):
            return train(seed, "")
    """)
    run = lab.command("pytest", "--claims-fill")
    assert (run.status, lab.calls(), "ZeroDivisionError" in run.out) == (1, ["0", "0"], True)
    assert "moving did not use what was computed for it" in run.out


def test_a_call_counts_once_whoever_tells_of_it():
    bill = Bill()
    bill.add("inner", ["train", "k", 0], "score", "", 3600.0)
    bill.add("missing", ["train", "k", 0], ", depth=2", "numpy", 3600.0)
    bill.add("inner", ["train", "k", 0], "score", "", 3600.0)
    for key in range(25):
        bill.add("missing", ["train", f"{key}", 1], f", width={key}", "", None)
    lines = list(bill.lines(verbose=False))
    assert lines[0] == "train: 0 cached, 26 to compute, about 60 min, and 25 untimed"
    assert lines[1] == "  train(seed=0, depth=2): numpy changed"
    assert lines[-2] == "  and 6 more, which -v lists"
    assert len(list(bill.lines(verbose=True))) == 28
