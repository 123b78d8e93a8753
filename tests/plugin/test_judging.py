"""Claims as users write them, and the verdicts that they get."""

import shlex
import subprocess
from xml.etree import ElementTree

import pytest

SUITE = """
    @claim("exact")
    def test_exact():
        '''Two and two
        make four.

        Not cited.'''
        record(total=4)
        assert 2 + 2 == 4

    @claim("rate", rate=above(0.9))
    def test_rate(seed):
        record(square=seed**2, curve={1: 0.5})

    @claim("median", median=near(0.92, 0.05), reported=0.9, source="a paper")
    def test_median(seed):
        return random.gauss(0.92, 0.01)

    @claim("bounded", mean=above(0.5), bounds=(0, 1))
    def test_bounded(seed):
        return random.uniform(0.8, 1)

    @claim("normal", mean=below(0), normal=True, expect="refuted", because="it is positive")
    def test_normal(seed):
        return random.gauss(3, 1)
"""


def test_each_kind_of_claim_gets_its_verdict_and_its_row(project, workers):
    project.claims(SUITE)
    run = project.run(workers, "--junitxml=junit.xml")
    assert run.status == 0
    assert "4 passed, 1 xfailed" in run.out
    assert set(run.verdicts.values()) == {"supported", "refuted"}
    assert run.claims["exact"]["statement"] == "Two and two make four."
    assert run.claims["rate"]["recorded"]["square"] == [seed**2 for seed in range(40)]
    row = next(line for line in run.out.splitlines() if line.startswith("median "))
    assert row.split()[:2] + row.split()[-6:] == [
        "median",
        "supported",
        "median",
        "0.92",
        "±",
        "0.05",
        "0.9",
        "6",
    ]
    assert "mean < 0 (assumed normal)" in run.out
    assert "normal is refuted: it is positive" in run.out
    assert len(list(ElementTree.parse(project.root / "junit.xml").iter("testcase"))) == 5
    assert str(project.root) not in str(run.claims)


def test_the_seed_options(project):
    project.claims("""
        @claim("c", median=above(-1))
        def test_c(seed):
            return seed
    """)
    assert project.run().values["c"] == list(range(6))
    assert project.run("--claims-first-seed", "1000").values["c"] == list(range(1000, 1006))
    project.write("pytest.ini", "[pytest]\naddopts = -p claims\nclaims_min_seeds = 20")
    claim = project.run().claims["c"]
    assert (claim["seeds"], claim["decided_at"]) == (20, 6)
    assert project.run("--claims-min-seeds", "9").claims["c"]["seeds"] == 9
    refused = project.run("--claims-max-seeds", "many")
    assert refused.status == pytest.ExitCode.USAGE_ERROR
    assert "takes a whole number" in refused.out


def test_fixtures_are_fresh_for_each_seed(project):
    project.claims("""
        @pytest.fixture(scope="module")
        def data():
            tally("data")

        @pytest.fixture
        def model(seed, data):
            tally("up", seed)
            yield []
            tally("down", seed)

        class TestGroup:
            @claim("c", median=above(0))
            def test_c(self, model, tmp_path, monkeypatch, capsys, caplog):
                import logging
                logging.warning("once")
                print("once")
                assert not (model or vars(self) or list(tmp_path.iterdir()) or "X" in os.environ)
                assert (len(caplog.records), capsys.readouterr().out) == (1, "once\\n")
                model.append(1)
                self.used = (tmp_path / "file").write_text("used")
                monkeypatch.setenv("X", "used")
                return 1
    """)
    assert project.run().status == 0
    assert project.calls() == ["data", *(f"{e} {s}" for s in range(6) for e in ("up", "down"))]


def test_parametrize_skip_and_selection(project, workers):
    project.claims("""
        @pytest.mark.parametrize("gap", [1, -1])
        @claim("gap", median=above(0))
        def test_gap(seed, gap):
            return gap

        @pytest.mark.skip
        @claim("marked", median=above(0))
        def test_marked(seed): ...

        @claim("skips", median=above(0))
        def test_skips(seed):
            pytest.skip("no data")

        def test_ordinary(seed):
            assert seed == 0
    """)
    run = project.run(workers)
    skipped = {"marked": "skipped", "skips": "skipped"}
    assert run.verdicts == {"gap[1]": "supported", "gap[-1]": "refuted", **skipped}
    assert "1 failed, 2 passed, 2 skipped" in run.out
    assert project.run(workers, "--lf").verdicts == {"gap[-1]": "refuted"}
    assert project.run(workers, "-k", "not gap").verdicts == skipped
    assert project.run(workers, "-x").status != 0


BAD_SEEDS = {
    "nan": ("return float('nan')", "returned nan"),
    "infinity": ("return float('inf')", "returned inf"),
    "none": ("return None", "must return one number"),
    "string": ("return '0.9'", "returned '0.9'"),
    "array": ("return np.ones(2)", "returned array"),
    "false": ("return False", "use rate="),
    "outside": ("return 2", "outside bounds"),
    "assert": ("assert 1 == 2", "assert 1 == 2"),
    "crash": ("raise KeyError('oops')", "KeyError: 'oops'"),
    "skip": ("pytest.skip()", "no seed may be dropped"),
}


def test_a_seed_without_a_number_is_an_error_that_names_it(project, workers):
    tests = (
        f"""
        @claim({name!r}, mean=above(0.5), bounds=(0, 1))
        def test_{name}(seed):
            if seed == 3:
                {line}
            return 1
        """
        for name, (line, _) in BAD_SEEDS.items()
    )
    project.claims("\n        import numpy as np" + "".join(tests))
    run = project.run(workers)
    assert run.verdicts == dict.fromkeys(BAD_SEEDS, "error")
    for name, (_, message) in BAD_SEEDS.items():
        assert f"claim {name!r} is an error at seed 3" in run.out
        assert message in run.out


def test_only_a_claims_own_asserts_count_as_evidence(project):
    project.claims("""
        import numpy as np
        refuted = dict(rate=above(0.5), expect="refuted", because="never")

        @seeded
        def train(seed):
            assert False, "wrong shape"

        @pytest.fixture
        def broken(seed):
            assert False

        @claim("false", **refuted)
        def test_false(seed):
            return np.bool_(False)

        @claim("raises", **refuted)
        def test_raises(seed):
            with pytest.raises(KeyError):
                pass

        @claim("exact-false")
        def test_exact_false():
            return False

        @claim("number", **refuted)
        def test_number(seed):
            return 0

        @claim("training", **refuted)
        def test_training(seed):
            train(seed)

        @claim("fixture", **refuted)
        def test_fixture(broken): ...

        @claim("true", **refuted)
        def test_true(seed): ...
    """)
    run = project.run()
    assert run.verdicts == {
        **dict.fromkeys(["false", "raises", "exact-false"], "refuted"),
        **dict.fromkeys(["number", "training", "fixture"], "error"),
        "true": "supported",
    }
    assert "5 failed, 2 xfailed" in run.out
    assert "expected to be refuted because: never" in run.out


def test_a_failure_explains_itself_and_its_replay_command_works(project):
    project.claims("""
        @pytest.mark.parametrize("name", ["it's a $name"])
        @claim("c", rate=above(0.9))
        def test_c(seed, name):
            loss = seed % 3
            assert loss < 2
    """)
    run = project.run()
    for expected in ("required: rate > 0.9", "observed: rate 0.6", "seed 2: ", "assert 2 < 2"):
        assert expected in run.out
    command = next(line for line in run.out.splitlines() if "--claims-seed" in line)
    replay = project.command("sh", "-c", command)
    assert (replay.status, "1 failed" in replay.out, "no verdict" in replay.out) == (1, True, True)
    debugger = project.start(*shlex.split(command), "--pdb", stdin=subprocess.PIPE)
    assert "(2, 2)" in debugger.communicate("p seed, loss\nq\n", timeout=60)[0]


def test_an_inconclusive_claim_says_how_many_more_seeds_settle_it(project):
    project.claims("""
        @claim("c", median=above(0), max_seeds=12)
        def test_c(seed):
            return 1 if seed % 4 else -1
    """)
    run = project.run()
    assert (run.status, run.verdicts) == (1, {"c": "inconclusive"})
    more = int(run.out.split("about ")[1].split()[0])
    settled = project.run("--claims-max-seeds", "100").claims["c"]
    assert (settled["verdict"], settled["seeds"]) == ("supported", 12 + more)


@pytest.mark.parametrize(
    ("declaration", "remedy"),
    [
        ('@claim("good")\ndef test_x(): ...', "rename one"),
        ('@claim("x", median=above(0), seeds=9)\ndef test_x(): ...', "never uses `seed`"),
        ('@claim("x")\ndef test_x(seed): ...', "give it a statistic"),
        ('@claim("x", mean=above(0))\ndef test_x(seed): ...', "bounds=(low, high) or normal=True"),
        ('@claim("x", rate=above(0.99))\ndef test_x(seed): ...', "Set max_seeds=4"),
        ('@claim("x", rate=above(1))\ndef test_x(seed): ...', "Choose a region inside"),
        ('@claim("x", rate=0.9)\ndef test_x(seed): ...', "use above(x)"),
        ('@claim("x", expect="refuted")\ndef test_x(): ...', "because="),
        ('@claim("x")\ndef test_x(subtests): ...', "use plain asserts"),
        ("@claim\ndef test_x(): ...", "needs a one-line id"),
        (
            '@pytest.mark.parametrize("seed", [1])\n@claim("x", rate=above(0))\ndef test_x(seed): ...',  # noqa: E501
            "the plugin gives it",
        ),
    ],
    ids=lambda text: "" if "@" in text else text,
)
def test_an_ill_posed_claim_is_refused_before_anything_runs(project, workers, declaration, remedy):
    project.claims('@claim("good")\ndef test_good():\n    tally("ran")', "test_a.py")
    project.claims(declaration, "test_b.py")
    run = project.run(workers)
    assert run.status in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert remedy in run.out
    assert "INTERNALERROR" not in run.out
    assert project.calls() == []


def test_a_small_budget_concerns_only_the_selected_claims(project, workers):
    project.claims("""
        @claim("cheap", median=above(-1))
        def test_cheap(seed):
            return seed

        @claim("dear", rate=above(0.9))
        def test_dear(seed): ...
    """)
    run = project.run(workers, "-k", "cheap", "--claims-max-seeds=6")
    assert (run.status, run.verdicts) == (0, {"cheap": "supported"})


def test_a_run_without_claims_loads_and_leaves_nothing(project):
    project.write("test_it.py", """
        import sys
        def test_it():
            assert not {"numpy", "msgspec", "pytest_claims.plugin.runner"} & set(sys.modules)
    """)  # fmt: skip
    run = project.command("pytest", "-p", "no:cacheprovider")
    assert (run.status, "= claims =" in run.out) == (0, False)
    assert {path.name for path in project.root.iterdir()} == {
        "pytest.ini",
        "tally.py",
        "test_it.py",
    }
