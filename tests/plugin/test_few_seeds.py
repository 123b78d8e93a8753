"""Results as papers have them: a few seeds, two arms, runs that exist already, plain numbers."""

import re

import pytest
from scipy import stats

OURS, BASELINE = [0.91, 0.93, 0.92], [0.88, 0.89, 0.89]
PAPER = f"""
    OURS, BASELINE = {OURS}, {BASELINE}

    @claim("words.gain", mean=above(0), normal=True, seeds=3)
    def test_gain(seed):
        tally("gain")
        return versus(ours=OURS[seed], baseline=BASELINE[seed])

    @measure("accuracy", seeds=3, better="higher")
    def test_accuracy(seed):
        tally("accuracy")
        return OURS[seed]

    @measure("weights")
    def test_weights():
        return 11_000_000

    @measure("stored")
    def test_stored():
        record(file="last-month.csv")
        return runs(OURS)

    @claim("beats", shift=above(0), seeds=(4, 25))
    def test_beats(seed):
        tally("beats")
        return versus(ours=random.gauss(5, 1), baseline=random.gauss(0, 1))

    @claim("tasks", iqm=above(0))
    def test_tasks():
        def table(count, gain):
            return runs([random.gauss(t + gain, 0.1) for t in range(8)] for _ in range(count))

        return versus(ours=table(5, 1), baseline=table(3, 0))

    @claim("null", mean=above(0), normal=True, seeds=3, expect="inconclusive")
    def test_null(seed):
        return versus(ours=OURS[seed], rival=[0.92, 0.90, 0.92][seed])
"""


def test_a_papers_results_are_judged_and_kept_with_their_arms(project, workers):
    project.claims(PAPER)
    run = project.run(workers, "-rx")
    assert run.status == 0
    assert run.verdicts == {
        **dict.fromkeys(["words.gain", "beats", "tasks"], "supported"),
        **dict.fromkeys(["accuracy", "weights", "stored"], "measured"),
        "null": "inconclusive",
    }
    gain, tasks = run.claims["words.gain"], run.claims["tasks"]
    assert gain["interval"] == pytest.approx(stats.ttest_rel(OURS, BASELINE).confidence_interval())
    assert gain["arms"] == {"ours": OURS, "baseline": BASELINE}
    assert gain["arm_order"] == ["ours", "baseline"]
    for measure in (run.claims["accuracy"], run.claims["stored"]):
        assert (measure["values"], measure["estimate"]) == (OURS, pytest.approx(0.92))
        assert measure["interval"] == pytest.approx(
            stats.ttest_1samp(OURS, 0).confidence_interval()
        )
    assert (run.claims["weights"]["estimate"], run.claims["weights"]["interval"]) == (11e6, None)
    assert run.claims["beats"]["seeds"] == 9
    assert (tasks["seeds"], tasks["tasks"], len(tasks["arms"]["ours"])) == (3, 8, 40)
    assert "IQM > 0 (approximate)" in run.out
    assert "shift > 0 (assumed symmetric)" in run.out
    assert re.search(r"inconclusive: about \d+ seeds would settle it", run.out)


def test_no_mode_goes_past_a_budget(project):
    project.claims(f"""{PAPER}
    @claim("five", mean=above(0), normal=True, max_seeds=5)
    def test_five(seed):
        tally("five")
        return 1 + seed / 1000

    @claim("ten", median=above(0), max_seeds=10)
    def test_ten(seed):
        tally("ten")
        return list(range(1, 11))[seed]
    """)

    def used(*options):
        assert project.run(*options).status == 0
        calls = project.calls()
        return [calls.count(name) for name in ("gain", "accuracy", "beats", "five", "ten")]

    assert used("--claims-update") == used() == [3, 3, 9, 5, 10]
    assert used("--claims-min-seeds=50", "--claims-update") == [3, 3, 25, 5, 10]
    assert used("--claims-max-seeds=9", "--claims-update") == [3, 3, 9, 9, 9]
    project.write("draft.md", "It scores {{claim ten}}.")
    assert project.command("pytest-claims", "check", "draft.md").status == 0


def test_claims_are_selected_by_their_ids(project):
    project.claims(PAPER)
    assert project.run("-k", "words").verdicts == {"words.gain": "supported"}


def test_each_parameter_has_its_name_its_place_and_its_published_value(project):
    project.claims("""
        def published(data, value):
            return pytest.param(data, marks=claim("score", median=near(value, 1), reported=value))

        @pytest.fixture(params=[{"depth": 2}], ids=["small"])
        def config(request): ...

        DATA = [published("日本語", 1), published("français", 2), r"a\\b"]

        @pytest.mark.parametrize("data", DATA)
        @pytest.mark.parametrize(("lr", "model"), [(0.1, "x-y")])
        @measure("score", seeds=2)
        def test_score(seed, config, lr, model, data):
            return 1.5
    """)
    claims = project.run().claims
    found = [claims[f"score[small-0.1-x-y-{data}]"] for data in ("日本語", "français", "a\\b")]
    assert [each.get("reported") for each in found] == [1, 2, None]
    assert [each.get("position", 0) for each in found] == [0, 1, 2]
    named = {"config": "small", "lr": "0.1", "model": "x-y", "data": "français"}
    assert found[1]["parameters"] == named
    (alone,) = project.run(found[1]["test"]).claims.values()
    assert alone["position"] == 1


def test_a_family_shares_its_error_whichever_members_run(project):
    member = """
        @pytest.mark.parametrize("rival", "ab")
        @claim("{0}", median=above(0), seeds=(6, 9), family="rivals")
        def test_{0}(seed, rival):
            return 1 + seed
    """
    project.claims(member.format("x"), "test_x.py")
    assert project.run().claims["x[a]"]["seeds"] == 8
    project.claims(member.format("y"), "test_y.py")
    assert "median > 0 (family of 4)" in project.run("--claims-update").out
    for chosen in (["-k", "test_x"], ["test_x.py"], ["test_x.py::test_x[a]"]):
        claim = project.run(*chosen).claims["x[a]"]
        assert (claim["family_size"], claim["decided_at"]) == (4, 9)
    (project.root / "test_y.py").unlink()
    assert project.run("--claims-update").claims["x[a]"]["family_size"] == 2


def test_a_member_that_failed_is_judged_again_in_its_whole_family(project):
    for name, sign in [("x", 1), ("y", -1)]:
        project.claims(f"""
            @claim("{name}", median=above(0), seeds=9, family="rivals")
            def test_{name}(seed):
                return {sign} * (1 + seed)
        """, f"test_{name}.py")  # fmt: skip
    assert project.run().verdicts == {"x": "supported", "y": "refuted"}
    assert {id: claim["family_size"] for id, claim in project.run("--lf").claims.items()} == {
        "y": 2
    }


def test_a_hopeless_plan_is_refused_with_what_could_decide_it(project):
    project.claims("""
        @claim("median", median=above(0), seeds=3)
        def test_median(seed): ...

        @claim("tail", quantile=(0.1, above(0)), seeds=(4, 25))
        def test_tail(seed): ...

        @claim("open", mean=above(0), normal=True, max_seeds=3)
        def test_open(seed): ...

        @claim("vacuous", shift=above(0), seeds=4, expect="inconclusive")
        def test_vacuous(seed): ...

        @claim("capped", mean=above(0), normal=True, seeds=30)
        def test_capped(seed): ...
    """)
    project.write("pytest.ini", "[pytest]\naddopts = -p claims")
    out = project.run().out
    assert re.search(r"'median'.* Set seeds=6.*normal=True, seeds=3.*@measure", out)
    assert re.search(r"'tail'.* Set seeds=36", out)
    assert re.search(r"'open'.* Set max_seeds=5.*the same claim with seeds=3", out)
    assert "'vacuous' cannot be decided within 4 seeds" in out
    assert "plans up to 30" in project.run("-k", "capped", "--claims-max-seeds=9").out


def test_an_inconclusive_result_says_what_would_settle_it(project):
    project.claims("""
        @claim("planned", mean=above(0), normal=True, seeds=3)
        def test_planned(seed):
            return [0.5, -0.5, 1.5][seed]

        @claim("few", median=above(0))
        def test_few():
            return runs([1, 2, 3])

        @claim("decided", shift=above(0), expect="inconclusive", because="they are alike")
        def test_decided():
            return versus(a=runs([5, 6, 7, 8]), b=runs([1, 2, 3, 4, 4]))
    """)
    out = project.run().out
    assert re.search(r"about 1\d seeds would settle it.*--claims-first-seed 3", out)
    assert re.search(r"about 6 runs would settle it.*mean=\.\.\., normal=True", out)
    assert "is supported, but was expected to be inconclusive because: they are alike" in out
    assert "over 4 and 5 runs" in out
    assert "few: so few runs could not have decided it" in out


BAD_RETURNS = {
    "nan": ("", "runs([1, float('nan')])", "nan for run 1"),
    "mixed": ("", "versus(a=runs([1, 2]), b=1)", "mixes runs()"),
    "unseeded": ("", "0.9", "never uses `seed`"),
    "seeded": ("seed", "runs([1, 2])", "also uses `seed`"),
    "renamed": ("seed", "versus(a=1, **{f'b{seed}': 0})", "but seed 0 returned versus(a=, b0=)"),
    "dropped": ("seed", "1 if seed else versus(a=1, b=0)", "returned a plain number"),
    "missing": ("", "open(Path.home() / 'my runs' / 'all.csv')", "No such file"),
}


def test_a_bad_return_is_an_error_that_names_the_claim_and_the_cause(project):
    project.claims(
        "".join(
            f"@claim({name!r}, median=above(0))\ndef test_{name}({seed}):\n    return {value}\n"
            for name, (seed, value, _) in BAD_RETURNS.items()
        )
    )
    run = project.run()
    assert run.verdicts == dict.fromkeys(BAD_RETURNS, "error")
    for name, (_, _, cause) in BAD_RETURNS.items():
        assert f"claim {name!r} is an error" in run.out
        assert cause in run.claims[name]["message"]
    assert run.claims["missing"]["message"].endswith("'…/all.csv'")


def test_a_misleading_sample_is_remarked_on(project):
    project.claims("""
        @claim("typical", median=above(0), seeds=16)
        def test_typical(seed):
            return -0.47 if seed == 9 else 0.01 + seed / 1e5

        @claim("constant", median=above(0))
        def test_constant(seed):
            record(loss=random.random())
            return 0.4712

        @claim("outlier", mean=above(0), normal=True, seeds=8)
        def test_outlier(seed):
            return 0.2 if seed == 5 else 0.9 + seed / 100

        @claim("drift", median=above(0), max_seeds=15)
        def test_drift(seed):
            return 0.005 if seed < 6 else 0.01
    """)
    run = project.run("--claims-min-seeds=15")
    assert set(run.verdicts.values()) == {"supported"}
    assert "typical: the median is 0.01007 but the mean is -0.01993" in run.out
    assert "constant: all 15 seeds gave one result" in run.out
    assert "outlier: the assumption normal=True looks false, as 0.2 lies far" in run.out
    assert (run.claims["drift"]["estimate"], run.claims["drift"]["interval"]) == (0.01, [0.005] * 2)
    assert "drift: the median of all seeds lies outside the interval" in run.out


def test_only_a_method_that_needs_scipy_loads_it(project):
    project.claims("""
        import sys

        @claim("open", median=above(0))
        def test_open(seed):
            return trend({1: 1, 2: 2 + seed})

        def test_so_far():
            assert "scipy" not in sys.modules

        @measure("planned")
        def test_planned(seed):
            return seed

        def test_in_the_end():
            assert "scipy.stats" not in sys.modules
    """)
    run = project.run()
    assert (run.status, run.values["planned"]) == (0, [0, 1, 2, 3, 4])
