"""The machine that computes a result. It is recorded, and is no part of the key."""

import os
import re
import sys
from contextlib import suppress
from functools import cache


def description() -> str:
    """The processor, and the GPUs that torch has opened."""
    torch = sys.modules.get("torch")
    devices = range(torch.cuda.device_count()) if torch and torch.cuda.is_initialized() else ()
    names = sorted({torch.cuda.get_device_name(each) for each in devices if torch})
    return " + ".join([processor(), *names])


@cache
def processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as file:
        if found := re.search(r"^model name\s*: (.+)", file.read(4096), re.MULTILINE):
            return " ".join(found[1].split())
    return f"{os.uname().sysname} {os.uname().machine}"
