"""The studies' claims notice when nothing is learned."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LEARNED = [
    "words.learned-four-points",
    "words.learned-reproduces-grid",
    "words.feed-dog-recovered",
    "words.no-dog-sentences",
    "encoder.reverse-error",
]


def test_with_training_switched_off_the_learned_claims_are_refuted(tmp_path):
    for folder in ("models", "claims"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__py*"))
    shutil.copy(ROOT / "conftest.py", tmp_path)
    training = tmp_path / "models" / "fused" / "training.py"
    with training.open("a", encoding="utf-8") as file:
        file.write("\n\ndef fit(model, examples, sgd):\n    pass\n")

    tests = " or ".join(name.split(".")[1].replace("-", "_") for name in LEARNED)
    command = [sys.executable, "-m", "pytest", "-k", tests, "--claims-json", "record.json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 1, run.stdout + run.stderr
    claims = json.loads((tmp_path / "record.json").read_text(encoding="utf-8"))["claims"]
    assert {claim["id"]: claim["verdict"] for claim in claims} == dict.fromkeys(LEARNED, "refuted")
