"""Gives each running call GPUs of its own, among all of this user's processes on a machine."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, unquote

from pytest_claims.cache.digests import combined
from pytest_claims.cache.locks import try_lock
from pytest_claims.compute.calls import Request
from pytest_claims.compute.jobs import Events, Job
from pytest_claims.errors import ClaimsError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class TooFewDevices(ClaimsError):
    """This machine could never run the call."""


@contextmanager
def assigned(job: Job, events: Events) -> Iterator[None]:
    """Waits for free devices. An inner call shares those of the outer one, which is waiting."""
    name, needed = job.request.name, job.request.options.gpus
    if needed <= len(job.devices):
        yield
        return
    if job.devices:
        raise ClaimsError(
            f"{name}() asks for gpus={needed}, and the call around it has {len(job.devices)}: "
            "ask for as many there"
        )
    if len(present := _devices(job)) < needed:
        raise TooFewDevices(
            f"{name}() asks for gpus={needed}, and this machine shows {len(present)}: "
            f"ask for fewer, set {_VISIBLE}, or compute on a cluster"
        )
    folder = _folder(job)
    while True:
        with ExitStack() as stack:
            taken: list[str] = []
            for device in present:
                if len(taken) < needed and (release := try_lock(folder / quote(device, safe=""))):
                    stack.callback(release)
                    taken.append(device)
            if len(taken) == needed:
                job.devices = taken
                yield
                return
        if len(lent := _lent_to(job)) >= needed:
            job.devices = lent[:needed]
            yield
            return
        events.placed(job, "waiting for a free GPU")
        job.pause()


@contextmanager
def lending(job: Job) -> Iterator[None]:
    """While an inner call waits for another process to compute it, that one may use its devices.

    Otherwise each could wait for the other for good.
    """
    with ExitStack() as stack:
        if job.devices:
            offer = _folder(job) / (_offer_to(job) + quote(",".join(job.devices), safe=""))
            if release := try_lock(offer, wait=True):
                stack.callback(release)
            stack.callback(offer.unlink, missing_ok=True)
        yield


def device_variables(job: Job) -> dict[str, str]:
    """What shows a process the job's devices alone."""
    return {_VISIBLE: ",".join(job.devices)} if job.devices else {}


def with_devices(job: Job) -> Request:
    """The job's request, with its devices in place of any that a conftest or a test has set."""
    if not job.devices:
        return job.request
    *early, last = job.request.given.variables
    given = replace(job.request.given, variables=[*early, {**last, **device_variables(job)}])
    return replace(job.request, given=given)


def _lent_to(job: Job) -> list[str]:
    for prefix in map(_offer_to, job.chain):
        for offer in _folder(job).glob(prefix + "*"):
            if not (release := try_lock(offer)):
                return unquote(offer.name.removeprefix(prefix)).split(",")
            release()  # its maker has died
    return []


def _offer_to(job: Job) -> str:
    call = job.request.given.project.cache, job.request.batch(job.seed)
    return f"for-{combined([ascii(call)])}-"


def _folder(job: Job) -> Path:
    """Of the locks. SLURM numbers each of its jobs' devices from 0."""
    owner = f"{os.getuid()}-{os.getenv('SLURM_JOB_ID', '')}"
    folder = Path(tempfile.gettempdir(), f"pytest-claims-gpus-{owner}")
    folder.mkdir(0o700, exist_ok=True)
    return folder


def _devices(job: Job) -> list[str]:
    """As CUDA reads the variable: up to the first entry that is no device."""
    if (visible := job.request.given.variables[-1].get(_VISIBLE, os.getenv(_VISIBLE))) is not None:
        names = (each.strip() for each in visible.split(","))
        return [*dict.fromkeys(takewhile(lambda name: name and name[0] != "-", names))]
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).split()
    return []
