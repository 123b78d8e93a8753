"""The recipes of docs/cluster.md and docs/resume.md, as written there, on a one-node SLURM."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PATH = f"{os.environ['PATH']}:/usr/sbin"
# It has no authentication, and so listens on loopback alone.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
AuthInfo=cred_expire=5
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=test Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, configuration):
        self.env = {"SLURM_CONF": str(configuration)}

    def __call__(self, *command):
        return subprocess.run(
            command, env={"PATH": PATH} | self.env, capture_output=True, text=True
        ).stdout.strip()


@pytest.fixture
def slurm(until):
    missing = [n for n in ("slurmctld", "slurmd", "sbatch") if not shutil.which(n, path=PATH)]
    if missing or os.geteuid():
        lack = f"{', '.join(missing)} not found" if missing else "not root"
        stop = pytest.fail if os.getenv("CI") == "true" else pytest.skip
        stop(f"{lack}: needs Debian's slurmctld, slurmd and slurm-client, and root to start them")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short, for its sockets
        (folder / "spool").mkdir()
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            ports = [each.getsockname()[1] for each in (a, b)]
        host = socket.gethostname().partition(".")[0]
        (file := folder / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, ports=ports, folder=folder)
        )
        slurm = Slurm(file)
        for name in ("slurmctld", "slurmd"):
            daemon = subprocess.Popen([name, "-D"], env={"PATH": PATH} | slurm.env, cwd=folder)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
        until(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle")
        yield slurm
        slurm("scancel", "--partition=test")
        until(lambda: not slurm("squeue", "--noheader"))


def recipe(lab, heading, page="cluster.md"):
    """Save the files that a section of the manual shows, and return its commands."""
    section = re.search(rf"^## {heading}\n(.*?)^## ", (DOCS / page).read_text(), re.M | re.S)[1]
    commands = []
    for block in re.findall(r"^```\w+\n(.*?)^```", section, re.M | re.S):
        if file := re.search(r"^# (\S+\.\w+)$", block, re.M):
            lab.write(file[1], block)
        else:
            commands += block.splitlines()
    return commands


@pytest.fixture
def study(lab, slurm):
    lab.env |= slurm.env | {"PYTEST_ADDOPTS": f"--claims-json={lab.root.parent}/record.json"}
    lab.claims("""
        @seeded(ignore=[BOARD, "SLURM_ARRAY_TASK_ID"])
        def train(seed, width):
            if job := os.getenv("SLURM_JOB_ID"):
                array = os.getenv("SLURM_ARRAY_JOB_ID")
                tally(f"{array}_{os.getenv('SLURM_ARRAY_TASK_ID')}" if array else job, seed, width)
                hold("on")
            (output_dir() / "weights").write_text(str(width + random.random()))
            return output_dir() / "weights"

        @measure("c", seeds=3)
        def test_c(seed):
            wide, narrow = train(seed, 8), train(seed, 4)
            return float(wide.read_text()) - float(narrow.read_text())
    """)
    return lab


def cancel_one_of_two(study, slurm, until):
    """Then the other job must make every call that has not begun, and the one that was lost."""
    study.wait_for(r"(.+\n){2}")
    (cancelled, lost), (other, begun) = (line.split(" ", 1) for line in study.calls())
    slurm("scancel", cancelled)
    until(lambda: cancelled not in slurm("squeue", "--noheader", "--format=%i").split())
    study.release("on")
    assert (cancelled != other, lost != begun) == (True, True)
    return sorted({f"{seed} {width}" for seed in range(3) for width in (4, 8)} - {begun})


def made(study):
    return sorted(line.split(" ", 1)[1] for line in study.calls())


def test_a_job_array_fills_the_cache_and_a_cancelled_task_loses_only_its_call(study, slurm, until):
    plan, submit, judge = recipe(study, "SLURM: a job array")
    assert "6 to compute" in study.command("sh", "-c", plan).out
    assert study.command("sh", "-c", submit).status == 0
    remaining = cancel_one_of_two(study, slurm, until)
    until(lambda: not slurm("squeue", "--noheader"))
    run = study.command("sh", "-c", judge)
    assert (run.status, "computed: nothing" in run.out, made(study)) == (0, True, remaining)
    assert run.values == study.local()


def test_dask_jobqueue_computes_the_calls_and_outlasts_a_cancelled_job(study, slurm, until):
    [command] = recipe(study, "SLURM: Dask workers")
    # In place of a site's own settings, which the manual leaves to Dask's configuration.
    study.write("../dask/jobqueue.yaml", """
        jobqueue:
          slurm:
            scheduler-options: {host: 127.0.0.1, dashboard_address: "127.0.0.1:0"}
            worker-extra-args: [--host=127.0.0.1, --no-dashboard, --dashboard-address=127.0.0.1:0]
    """)  # fmt: skip
    process = study.start("sh", "-c", command, env={"DASK_CONFIG": f"{study.root.parent}/dask"})
    remaining = cancel_one_of_two(study, slurm, until)
    run = study.finish(process)
    assert (run.status, made(study)) == (0, remaining)
    until(lambda: not slurm("squeue", "--noheader"))
    assert run.values == study.local()


LIGHTNING = """
    import lightning, torch
    from lightning.pytorch.callbacks import ModelCheckpoint
    from pytest_claims import output_dir
    from tally import BOARD, tally
    import os, time

    RATE = 0.5

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def train_dataloader(self):
            return torch.utils.data.DataLoader(torch.arange(48.0).reshape(12, 4).sin(), 4)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), RATE)

        def training_step(self, batch, index):
            if index == 1 and os.getenv("SLURM_JOB_ID"):
                tally("epoch", self.current_epoch)
                while os.path.exists(f"{BOARD}/stop-{self.current_epoch}"):
                    if self.trainer.received_sigterm:
                        break
                    time.sleep(0.02)
            return (self.layer(batch) - 1).square().mean()

    def fit():
        checkpoints = ModelCheckpoint(output_dir(), save_last=True)
        trainer = lightning.Trainer(
            default_root_dir=output_dir(), callbacks=[checkpoints], max_epochs=6
        )
        trainer.fit(model := Model(), ckpt_path="last")
        return torch.cat([each.flatten() for each in model.parameters()]).tolist()
"""


def test_a_requeued_lightning_job_resumes_and_starts_over_after_an_edit(lab, slurm, until):
    *_, submit = recipe(lab, "Lightning on SLURM", "resume.md")
    lab.env |= slurm.env | {"PYTHONDONTWRITEBYTECODE": ""}  # or five imports compile Lightning
    lab.write("model.py", LIGHTNING)
    lab.claims("""
        @seeded(resume=True, ignore=[BOARD])
        def train(seed):
            from model import fit

            return fit()

        @measure("c", seeds=1)
        def test_c(seed):
            record(weights=train(seed))
            return 0
    """)
    board = lab.root.parent / "board"

    def requeue_in_epoch(epoch, next_epoch, *command):
        """Return the epochs that the attempt has begun."""
        lab.wait_for(f"epoch {epoch}")
        epochs = [int(line.split()[1]) for line in lab.calls()]
        slurm(*command, job)
        until(lambda: slurm("squeue", "--noheader", "--format=%t") == "PD")  # so it has ended
        (board / f"stop-{next_epoch}").touch()
        (board / f"stop-{epoch}").unlink()
        return epochs

    (board / "stop-1").touch()
    job = lab.command("sh", "-c", submit).out.split()[-1]
    lab.wait_for("epoch 1")
    lab.edit("model.py", "RATE = 0.5", "RATE = 0.1")
    uninterrupted = lab.launch("--claims-cache=.local")
    assert requeue_in_epoch(1, 2, "scontrol", "requeue") == [0, 1]
    assert requeue_in_epoch(2, 4, "scontrol", "requeue") == [0, 1, 2]
    assert requeue_in_epoch(4, "never", "scancel", "--batch", "--signal=USR1") == [2, 3, 4]
    expected = lab.finish(uninterrupted).claims["c"]["recorded"]["weights"]
    until(lambda: not slurm("squeue", "--noheader"))
    assert lab.calls() == ["epoch 4", "epoch 5"]
    run = lab.run()
    assert (run.computed, run.claims["c"]["recorded"]["weights"]) == ("nothing", expected)
    assert run.claims["c"]["provenance"]["attempts"] == 3
    assert "used the network" not in run.out
