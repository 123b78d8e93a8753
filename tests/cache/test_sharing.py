"""Each model is trained once, by whichever worker is free, and is the same everywhere."""

import stat
from collections import Counter
from itertools import accumulate

import pytest

SLOW = """
    @seeded
    def train(seed, width=8):
        tally(seed, width, "began")
        time.sleep(0.15)
        tally(seed, width, "ended")
        return [random.random() + 1]
"""


def begun(calls):
    return [call.removesuffix(" began") for call in calls if call.endswith("began")]


def most_at_once(calls):
    return max(accumulate(1 if call.endswith("began") else -1 for call in calls))


def test_eight_claims_under_four_workers_train_each_model_once(project):
    project.claims(
        SLOW
        + """
    @pytest.mark.parametrize("n", range(8))
    @claim("c", median=above(0))
    def test_c(seed, n):
        model = train(seed) if n % 2 else train(seed, width=8)
        return model.pop()  # which no other claim may notice
    """
    )
    run = project.run("-n4")
    seeds = Counter(int(call.split()[0]) for call in begun(project.calls()))
    assert {seeds[seed] for seed in range(6)} == {1}
    assert 6 <= len(seeds) <= 6 + 4
    assert len({tuple(values) for values in run.values.values()}) == 1
    assert len(run.values) == 8


def test_a_lone_claim_uses_all_workers_and_stops_where_a_serial_run_does(project):
    project.claims(
        SLOW
        + """
    @claim("c", rate=above(0.75))
    def test_c(seed):
        record(value=train(seed)[0])
    """
    )
    shared = project.run("-n3")
    calls = project.calls()
    assert most_at_once(calls) == 3
    assert len(begun(calls)) <= shared.claims["c"]["seeds"] + 3
    assert (
        shared.claims["c"]["recorded"]
        == project.run("--claims-cache=other").claims["c"]["recorded"]
    )


def test_a_sweeps_settings_are_shared_out(project):
    project.claims(
        SLOW
        + """
    @claim("c", median=above(0), confidence=0.975)
    def test_c(seed):
        return sum(train(seed, width)[0] for width in range(6))
    """
    )
    assert project.run("-n2").claims["c"]["seeds"] == 8
    calls = project.calls()
    assert (len(set(calls)), most_at_once(calls)) == (len(calls), 2)


def test_work_that_was_begun_ahead_ends_with_its_claim(project):
    project.claims("""
        @seeded
        def train(seed):
            tally(seed)
            time.sleep(1000 if seed > 5 else 1 if seed == 5 else 0)
            return 1

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    assert project.run("-n2").claims["c"]["seeds"] == 6
    assert (max(project.calls()), project.leftovers()) == ("6", [])


def test_an_error_beyond_the_deciding_seed_does_not_count(project):
    project.claims("""
        @seeded
        def train(seed):
            time.sleep(1 if seed == 5 else 0)
            return 1 / (seed < 6)

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    assert project.run("-n3").verdicts == {"c": "supported"}


def test_batches_are_aligned_and_computed_once(project, workers):
    project.claims("""
        @seeded(batch=4)
        def train(seeds):
            tally(*seeds)
            time.sleep(0.2)
            return [seed * 10 for seed in seeds]

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    assert project.run(workers, "--claims-first-seed=3").values["c"] == [30, 40, 50, 60, 70, 80]
    batches = sorted(project.calls(), key=lambda call: int(call.split()[0]))
    assert batches[:3] == ["0 1 2 3", "4 5 6 7", "8 9 10 11"]
    assert len(set(batches)) == len(batches) <= 3 + 2 * (workers == "-n2")


def test_values_are_the_same_under_any_workers_order_and_cache(project):
    pytest.importorskip("torch")
    project.claims("""
        import numpy as np

        def draws():
            import torch
            return random.random() + np.random.random() + torch.rand(1).item()

        @seeded
        def train(seed):
            return draws()

        @pytest.fixture(scope="session")
        def noise():
            return draws()

        @claim("after", median=above(0))
        def test_after(seed):
            return np.float32(train(seed) + draws())

        @claim("shared", median=above(0))
        def test_shared(seed, noise):
            import torch
            time.sleep(0.05)
            return torch.tensor(noise + draws())

        @claim("threads", rate=above(0.5))
        def test_threads(seed):
            import threadpoolctl, torch
            pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
            return np.all(np.array([torch.get_num_threads(), *pools]) == 1)
    """)
    cold = project.run()
    assert cold.status == 0
    assert len(set(cold.values["after"])) == 6
    reordered = [f"test_it.py::test_{name}" for name in ("threads", "shared", "after")]
    for arguments in ([], reordered, ["-n2", "--claims-cache=b"], ["-n4", "--claims-cache=c"]):
        assert project.run(*arguments).values == cold.values


def test_equal_arguments_are_one_key_in_every_process(project):
    pytest.importorskip("torch")
    project.claims("""
        import dataclasses, torch

        @dataclasses.dataclass
        class Settings:
            names: set
            weights: torch.Tensor

        @seeded
        def train(seed, settings, **more):
            tally(seed)
            settings.names.clear()

        def test_it():
            settings = Settings(set("abcdefgh"), torch.ones(3))
            train(0, settings, a=1, b=2)
            train(seed=0, b=2, a=1, settings=settings)
            assert settings.names
    """)
    assert [project.run(env={"PYTHONHASHSEED": n}).status for n in "12"] == [0, 0]
    assert project.calls() == ["0"]


def test_training_that_ignores_its_seed_is_pointed_out(project, workers):
    project.claims("""
        @seeded
        def train(seed):
            return random.Random(0).random()

        @claim("c", rate=above(0.5))
        def test_c(seed):
            assert train(seed) > 0
    """)
    assert "c: all 6 seeds gave one result from train()" in project.run(workers).out


def test_misuse_gets_an_error_that_names_it(project):
    project.claims("""
        import threading

        @seeded
        def train(seed, guard=None):
            return {"guard": threading.Lock()}

        @seeded(batch=2)
        def short(seeds):
            return [1]

        @seeded
        def recording(seed):
            record(x=1)

        @seeded
        def circular(seed):
            return circular(seed)

        @pytest.mark.parametrize("call", [
            lambda: train(0, guard=[threading.Lock()]), lambda: train(0), lambda: train([0]),
            lambda: short(0), lambda: recording(0), lambda: circular(0),
        ])
        @claim("c")
        def test_c(call):
            call()
    """)
    run = project.run()
    assert list(run.verdicts.values()) == ["error"] * 6
    for message in (
        "train(): the argument 'guard' cannot be stored",
        "the result of train(seed=0, guard=None) cannot be stored",
        "train() takes one seed",
        "short() was given 2 seeds and returned 1 results",
        "record them in the claim",
        "circular(seed=0) calls itself",
    ):
        assert message in run.out


def test_memory_does_not_grow_with_the_seeds(project):
    project.claims("""
        import numpy as np, resource

        @seeded
        def train(seed):
            return np.full(5_000_000, seed + 1.0)  # 40 MB

        @pytest.fixture
        def model(seed):
            return train(seed)

        @claim("c", rate=above(0.1))
        def test_c(model, seed):
            record(megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            assert seed % 2
    """)
    peaks = project.run("--claims-min-seeds=12").claims["c"]["recorded"]["megabytes"]
    assert peaks[-1] - peaks[3] < 20


def test_the_cache_is_private_ignored_and_can_be_pruned_and_cleared(project):
    def entries(*arguments):
        return int(project.command("pytest-claims", "cache", *arguments).out.split("\n")[-2][:7])

    project.command("git", "init")
    project.claims(SLOW + "\n    def test_it():\n        train(0)")
    project.run()
    assert stat.S_IMODE((project.root / ".claims_cache").stat().st_mode) == 0o700
    assert ".claims_cache" not in project.command("git", "status", "--short").out
    project.edit("test_it.py", "+ 1", "+ 2")
    project.run()
    assert [entries(), entries("prune"), entries("prune", "--keep-days=0")] == [2, 2, 1]
    project.run()
    assert len(begun(project.calls())) == 2
    assert entries("prune", "--unused-days=1") == 1
    assert entries("clear") == 0


def test_a_warm_run_trains_nothing_in_advance(project):
    project.claims(
        SLOW
        + """
    @claim("c", median=above(0))
    def test_c(seed):
        time.sleep(0.6 if seed == 5 else 0.1)
        return train(seed)[0]
    """
    )
    project.run()
    assert len(begun(project.calls())) == 6
    assert (project.run("-n3").status, project.calls()) == (0, [])
