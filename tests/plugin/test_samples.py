"""Samples without variation, and samples that are looked at again."""

import pytest
from scipy import stats


def test_a_deterministic_model_gets_no_statistical_verdict(project):
    project.claims("""
        @seeded
        def evaluate(seed):
            return 0.92

        @seeded
        def train(seed):
            return {"weights": random.random(), "accuracy": 0.95}

        @claim("deterministic", mean=above(0.9), normal=True, seeds=5)
        def test_deterministic(seed):
            return evaluate(seed)

        @claim("discrete", mean=above(0.9), normal=True, seeds=5)
        def test_discrete(seed):
            return train(seed)["accuracy"]

        @claim("late", median=above(0.9))
        def test_late(seed):
            return 0.95 if seed < 8 else 0.975
    """)
    assert project.run("-k", "late").claims["late"]["seeds"] == 9
    run = project.run("--claims-update")
    expected = {"deterministic": "inconclusive", "discrete": "supported", "late": "supported"}
    assert run.verdicts == expected
    assert "write an exact claim" in run.out
    assert "is the seed ignored?" not in run.out
    project.write("draft.md", "{{claim discrete}} {{claim late}} {{result deterministic}}")
    assert project.command("pytest-claims", "check", "draft.md").status == 0


def test_the_lock_remembers_earlier_looks_at_seeds_and_runs(project):
    values = [3.0, -1.0, 2.0, 0.5, 2.5, 1.0, 2.0]

    def update(count, *options):
        project.claims(f"""
            VALUES = {values} * 20

            @claim("seeds", mean=above(0), normal=True, seeds={count})
            def test_seeds(seed):
                return VALUES[seed]

            @claim("runs", mean=above(0), normal=True)
            def test_runs():
                return runs(sorted(VALUES[:{count}]))
        """)
        return project.run("--claims-update", *options).claims

    update(5)
    update(6)
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / 12)
    for claims in (update(7), update(7)):
        for entry in claims.values():
            assert (entry["earlier_looks"], entry["verdict"]) == ([5, 6], "inconclusive")
            assert entry["interval"] == pytest.approx(list(expected))
    project.write("draft.md", "{{result seeds}} {{result runs}}")
    check = project.command("pytest-claims", "check", "draft.md")
    assert (check.status, "earlier looks at 5, 6 of these seeds" in check.out) == (0, True)
    fresh = update(7, "--claims-first-seed=7")["seeds"]
    assert (fresh["verdict"], "earlier_looks" in fresh) == ("supported", False)
