"""Runs the peers that have no build for this Python, in tox's `peers` environment.

Each other file here is a script for that environment's Python 3.11, and imports nothing of the
project. It reads its keyword arguments as JSON from stdin, and prints its result as JSON.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.running import ROOT


def run_peer(script: str, **arguments: object) -> Any:
    """The result of `script`, run by the interpreter that PEER_PYTHON names, or else by tox's."""
    python = Path(os.environ.get("PEER_PYTHON", ROOT / ".tox" / "peers" / "bin" / "python"))
    if not python.is_file():
        sys.exit(f"{python} does not exist: run `tox -e peers`, or set PEER_PYTHON")
    process = subprocess.run(
        [python, "-I", Path(__file__).with_name(f"{script}.py")],
        input=json.dumps(arguments),
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{script} exited with status {process.returncode}:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])
