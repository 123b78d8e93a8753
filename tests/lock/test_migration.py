"""A project whose lock is of format 1, as the release of that format wrote it."""

import json
import re
import shutil
from pathlib import Path

FILES = {
    "data.csv": "0.92\n",
    "model.py": """
        import random
        from pathlib import Path

        def accuracy(seed):
            return random.Random(seed).gauss(float(Path("data.csv").read_text()), 0.01)
    """,
    "test_it.py": """
        import model
        from pytest_claims import above, claim

        @claim("accuracy", median=above(0.85))
        def test_accuracy(seed):
            return model.accuracy(seed)

        @claim("other")
        def test_other(): ...
    """,
    "draft.md": "It reaches {{claim accuracy}}.\n",
}


def test_it_gates_cites_and_goes_stale_before_and_after_an_update_of_another_claim(project):
    for name, text in FILES.items():
        project.write(name, text)
    shutil.copy(Path(__file__).with_name("format-1-project.lock.json"), project.lock)

    def check():
        return project.command("pytest-claims", "check", "draft.md")

    for format in (1, 3):
        assert json.loads(project.lock.read_text())["format"] == format
        assert check().status == 0
        for file, was, now in (
            ("data.csv", "0.92", "0.89"),
            ("model.py", "return", "return -0.03 +"),
        ):
            project.edit(file, was, now)
            assert f"stale: {file} changed" in check().out
            run = project.run()
            assert run.status == 1
            assert re.search(rf"differs: {file}(, python 3.11 → .*)?\n", run.out)
            project.edit(file, now, was)
        assert project.run("--claims-update", "-k", "other").status == 0
