"""`--claims-dask` against a real scheduler and workers."""

import os
import signal
import socket

import psutil
import pytest

WORKER = 'int(os.getenv("SLURMD_NODENAME", -1))'


@pytest.fixture
def study(lab):
    lab.write("model.py", f"""
        import os, random
        from pathlib import Path
        SCALE = 1

        class Model:
            def __init__(self, seed):
                data = Path(__file__).with_name("data.txt")
                offset = float(data.read_text()) if data.exists() else 0
                self.score = SCALE * (1 + random.random()) + offset + int(os.getenv("BONUS", 0))
                self.score += hash("a") % 7 + len(next(iter({{"a", "bb", "ccc"}})))
                self.maker = {WORKER}
    """)  # fmt: skip
    lab.claims("""
        import model

        @seeded(ignore=[BOARD])
        def train(seed):
            tally("train", seed)
            return model.Model(seed)

        @seeded(ignore=[BOARD])
        def score(seed):
            return train(seed).score

        @measure("c", seeds=4)
        def test_c(seed):
            value = score(seed)
            record(maker=train(seed).maker)
            return value
    """)
    return lab


def makers(run):
    return set(run.claims["c"]["recorded"]["maker"])


def one_call(lab, body, test="return train(seed)", seeds=1):
    lab.claims(f"""
        @seeded(ignore=[BOARD])
        def train(seed, *arguments):
            {body}

        @measure("c", seeds={seeds})
        def test_c(seed):
            {test}
    """)


def test_results_equal_a_local_runs_and_come_home_with_their_dependencies(study, cluster):
    cluster.add_workers({}, {"BONUS": "100"})
    run = study.run(cluster.option, env={"BONUS": "3"})
    assert study.calls() == [f"train {seed}" for seed in range(4)]
    assert run.values == study.local(env={"BONUS": "3"})
    assert makers(run) <= {0, 1}
    assert "computed: nothing" in study.run(env={"BONUS": "3"}).out
    study.edit("model.py", "SCALE = 1", "SCALE = 2")
    again = study.run(cluster.option, "-n2")
    assert again.values == study.local() != run.values
    assert "model.py::SCALE" in again.out


@pytest.mark.parametrize("is_shared", [False, True], ids=["own disks", "shared disk"])
def test_an_inner_call_is_made_once_by_all_workers_and_runs(lab, cluster, is_shared):
    lab.claims("""
        @seeded(ignore=[BOARD])
        def train(seed):
            tally("train", seed)
            time.sleep(0.5)
            return random.random()

        @seeded(ignore=[BOARD])
        def score(seed, k):
            return train(seed) + k

        @measure("c", seeds=2)
        def test_c(seed):
            return sum([score(seed, k) for k in range(3)]) - train(seed)
    """)
    cluster.add_workers({}, {}, folder=lab.root if is_shared else None)
    first = lab.run(cluster.option)
    assert (first.status, lab.calls()) == (0, ["train 0", "train 1"])
    lab.edit("test_it.py", "+ k", "+ 2 * k")
    second = lab.run(cluster.option)
    assert (lab.calls(), "computed: score × 6\n" in second.out) == ([], True)
    assert second.values["c"] == pytest.approx([value + 3 for value in first.values["c"]])


@pytest.mark.parametrize("workers", [2, 1], ids=["running", "queued"])
def test_a_call_that_is_both_sent_and_needed_within_is_made_once(lab, cluster, workers):
    lab.claims("""
        @seeded(ignore=[BOARD])
        def train(seed):
            tally("train")
            time.sleep(2)
            return 3

        @seeded(ignore=[BOARD])
        def score(seed):
            return 2 * train(seed)

        @measure("c", seeds=1)
        def test_c(seed):
            return score(seed) + train(seed)
    """)
    cluster.add_workers(*[{}] * workers)
    assert (lab.run(cluster.option).values, lab.calls()) == ({"c": [9]}, ["train"])


def test_all_calls_of_the_planned_seeds_are_in_flight_at_once(lab, cluster):
    one_call(
        lab,
        "tally(seed, *arguments); hold('all'); return seed",
        "return sum(train(seed, k) for k in range(6))",
        seeds=5,
    )
    cluster.add_workers({}, {}, threads=15)
    process = lab.launch(cluster.option)
    lab.wait_for(r"(.+\n){30}")
    lab.release("all")
    assert lab.finish(process).values == {"c": [0, 6, 12, 18, 24]}
    assert lab.calls() == [f"{seed} {k}" for seed in range(5) for k in range(6)]


def test_a_patch_and_a_large_argument_travel_and_outputs_come_home(lab, cluster):
    lab.write("model.py", "SCALE = 1")
    lab.claims("""
        import model

        @seeded
        def train(seed, table):
            (output_dir() / "weights").write_text(str(model.SCALE * len(table)))
            (output_dir() / "empty").mkdir()
            (output_dir() / "broken").symlink_to("gone")
            print("said on the worker")
            return output_dir() / "weights"

        @measure("c", seeds=2)
        def test_c(seed, monkeypatch):
            monkeypatch.setattr(model, "SCALE", 9)
            path = train(seed, random.Random(0).randbytes(16_000_000))
            assert path.is_relative_to(Path.cwd() / ".claims_cache")
            assert path.with_name("empty").is_dir()
            return int(path.read_text())
    """)
    cluster.add_workers({})
    run = lab.run(cluster.option, "-s")
    assert run.values == {"c": [144e6, 144e6]}
    assert "said on the worker" in run.out
    assert "large graph" not in run.out
    assert "Warning" not in run.out


def test_only_variables_that_the_code_names_or_reads_are_sent(lab, cluster):
    lab.write("deploy.py", "UNUSED = 'DEPLOY_PASSWORD'")
    lab.claims("""
        import subprocess

        @seeded(ignore=[BOARD])
        def train(seed):
            found = os.environ["NAMED"], os.getenv("built".upper()), os.environ["HF_TOKEN"]
            everything = subprocess.check_output(["env"], text=True)
            tally(*found, os.environ["CUDA_VISIBLE_DEVICES"], "secret" in everything[::-1])
            return 1

        @measure("c", seeds=1)
        def test_c(seed):
            return train(seed)
    """)
    cluster.add_workers({"CUDA_VISIBLE_DEVICES": "3", "BUILT": "theirs"})
    named = f"{lab.root}/data"
    env = {"NAMED": named, "BUILT": "ours", "HF_TOKEN": "token", "CUDA_VISIBLE_DEVICES": "0"}
    run = lab.run(cluster.option, env=env | {"PRIVATE": "terces", "DEPLOY_PASSWORD": "terces"})
    assert (run.status, lab.calls()) == (0, [f"{named} ours token 3 False"])


def test_it_waits_for_a_worker_and_says_so(lab, cluster):
    one_call(lab, "return 7")
    process = lab.launch(cluster.option)
    assert lab.says(process, "waiting for a worker")
    cluster.add_workers({})
    assert lab.finish(process).values == {"c": [7]}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["lost", "pre-empted"])
def test_a_worker_that_ends_loses_only_its_own_call(lab, cluster, how):
    body = f"tally(seed, {WORKER}, os.getpid()); hold('on'); return seed"
    one_call(lab, body, seeds=2)
    cluster.add_workers({}, {})
    process = lab.launch(cluster.option)
    lab.wait_for(r"(.+\n){2}")
    seed, worker, call = map(int, lab.calls()[0].split())
    for pid in (call, cluster.workers[worker].pid):
        os.kill(pid, how)
    lab.release("on")
    assert lab.finish(process).values == {"c": [0, 1]}
    assert [line.split()[:2] for line in lab.calls()] == [[f"{seed}", f"{1 - worker}"]]


def test_a_scheduler_variable_that_the_code_reads_is_the_clients_from_the_start(lab, cluster):
    one_call(lab, 'tally(seed); return int(os.getenv("SLURM_NTASKS", 1))')
    cluster.add_workers({"SLURM_NTASKS": "8"})
    assert (lab.run(cluster.option).values, lab.calls()) == ({"c": [1]}, ["0"])


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signalled_workers_call_resumes_on_another_that_shares_its_disk(lab, cluster, signum):
    lab.claims(f"""
        import signal, sys

        @seeded(resume=True, ignore=[BOARD])
        def train(seed):
            def save_and_exit(signum, frame):
                time.sleep(0.7)
                (output_dir() / "last").write_text(str(signum))
                sys.exit(0)

            if (output_dir() / "last").exists():
                return int((output_dir() / "last").read_text())
            signal.signal({signum}, save_and_exit)
            tally("waiting", os.getpid())
            hold("for good")

        @measure("c", seeds=1)
        def test_c(seed):
            return train(seed)
    """)
    cluster.add_workers({}, folder=lab.root)
    process = lab.launch(cluster.option)
    lab.wait_for("waiting")
    cluster.add_workers({}, folder=lab.root)
    cluster.workers[0].send_signal(signum)
    assert lab.finish(process).values == {"c": [signum]}
    assert len(lab.calls()) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_the_workers_children_end_with_pytest(lab, cluster, until, how):
    one_call(lab, "tally(seed); hold('for good')")
    lab.write("conftest.py", "import signal\nsignal.signal(2, signal.default_int_handler)")
    cluster.add_workers({})
    worker, process = psutil.Process(cluster.workers[0].pid), lab.launch(cluster.option)
    lab.wait_for("0")
    children = worker.children(recursive=True)
    assert children
    process.send_signal(how)
    until(lambda: not any(child.is_running() for child in children))
    assert worker.status() != psutil.STATUS_ZOMBIE


def test_a_worker_whose_data_differs_is_refused(study, cluster):
    cluster.add_workers({})
    study.write("data.txt", "5")
    (cluster.folders[0] / "data.txt").write_text("6")
    refused = study.run(cluster.option)
    assert refused.verdicts == {"c": "error"}
    assert "every worker was refused for score()" in refused.out
    assert "data.txt differs" in refused.out
    cluster.add_workers({})
    (cluster.folders[1] / "data.txt").write_text("5")
    run = study.run(cluster.option)
    assert (run.values, makers(run)) == (study.local(), {1})


def test_another_build_is_accepted_and_another_version_is_refused_untrained(lab, cluster, tmp_path):
    def installed(version):
        folder = f"../{version}/site-packages"
        info = f"{folder}/fakelib-{version}.dist-info"
        lab.write(f"{folder}/fakelib/__init__.py", f"BUILD = '{version}'")
        lab.write(f"{info}/METADATA", f"Name: fakelib\nVersion: {version}")
        lab.write(f"{info}/RECORD", "fakelib/__init__.py,,")
        return {"PYTHONPATH": str(tmp_path / version / "site-packages")}

    one_call(lab, "import fakelib; tally(fakelib.BUILD); return 1")
    laptop = installed("2.13.0+cpu")
    cluster.add_workers(installed("2.12.0"))
    assert "fakelib is 2.12.0, not 2.13.0" in lab.run(cluster.option, env=laptop).out
    cluster.add_workers(installed("2.13.0+cu128"))
    run = lab.run(cluster.option, env=laptop)
    assert (run.status, lab.calls()) == (0, ["2.13.0+cu128"])
    assert run.claims["c"]["provenance"]["hardware"]


def test_a_failure_shows_its_traceback_with_this_machines_paths(study, cluster):
    cluster.add_workers({})
    study.edit("model.py", "SCALE * (", "SCALE / 0 * (")
    run = study.run(cluster.option)
    assert (run.verdicts, "ZeroDivisionError" in run.out) == ({"c": "error"}, True)
    assert f"{study.root}/model.py" in run.out


def test_a_cuda_tensor_is_served_without_a_gpu_and_a_cpu_model_opens_none(lab):
    lab.write("conftest.py", """
        import os, torch
        def opened(*arguments):
            raise SystemExit("CUDA was initialised")
        torch.cuda.is_available = lambda: os.getpid() != PYTEST
        torch.cuda._lazy_init = opened
        torch.cuda.device_count = lambda: 1
        PYTEST = int(os.environ.setdefault("PYTEST_PID", str(os.getpid())))
    """)  # fmt: skip
    lab.claims("""
        import torch

        @seeded(ignore=[BOARD])
        def train(seed):
            tally(torch.cuda.is_available())
            torch.serialization.location_tag = lambda storage: "cuda:0"
            return torch.ones(3)

        @measure("c", seeds=1)
        def test_c(seed):
            assert train(seed).device.type == "cpu"
            return train(seed).sum().item()
    """)
    assert lab.run().values == {"c": [3]}
    assert lab.calls() == ["True"]
    [entry] = lab.root.glob(".claims_cache/store/results/train/*/*/*")
    assert b"cuda:0" in entry.read_bytes()


def test_an_unreachable_scheduler_is_a_usage_error(study):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = study.run(f"--claims-dask=tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert "cannot reach a Dask scheduler" in run.out
