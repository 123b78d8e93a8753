"""Roundabout ways to depend on something, for the cache and for `pytest-claims check`."""

import pytest

LAZY = "@functools.cache\ndef load():\n    {}\ndef fit():\n    return load()"
READ = "float(Path('da' + 'ta').read_text())"
# How `fit` gets at a 1.0, and the file in which that stands.
ROUTES = {
    "__import__": ("import other\ndef fit():\n    return __import__('oth' + 'er').X", "other.py"),
    "memoised import": (LAZY.format("return importlib.import_module('other').X"), "other.py"),
    "memoised thread": (
        LAZY.format(f"return futures.ThreadPoolExecutor().submit(lambda: {READ}).result()"),
        "data",
    ),
    "linecache": ("def fit():\n    return float(linecache.getline('da' + 'ta', 1))", "data"),
    "resources": (
        "def fit():\n    return float((files('pack') / 'data').read_text())",
        "pack/data",
    ),
    "script": (
        "def fit():\n    return float(subprocess.check_output([sys.executable, 'script.py']))",
        "other.py",
    ),
    "subclasses": (
        "import child, base\ndef fit():\n    return base.Base.__subclasses__()[0].X",
        "child.py",
    ),
    "folder name": (
        "sys.path.append('my-packages')\nimport mine\ndef fit():\n    return mine.X",
        "my-packages/mine.py",
    ),
}
FILES = {
    **dict.fromkeys(["other.py", "my-packages/mine.py"], "X = 1.0"),
    **dict.fromkeys(["data", "pack/data"], "1.0"),
    "pack/__init__.py": "",
    "script.py": "import other\nprint(other.X)",
    "base.py": "class Base: ...",
    "child.py": "from base import Base\nclass Child(Base):\n    X = 1.0",
    "draft.md": "{{claim c}}",
}
IMPORTS = """\
import functools, importlib, linecache, subprocess, sys
from concurrent import futures
from importlib.resources import files
from pathlib import Path
"""
CLAIM = """
    import model

    @seeded
    def train(seed):
        tally(seed)
        return model.fit()

    @claim("c", median=above(0))
    def test_c(seed):
        return train(seed)
"""


def check(project):
    return project.command("pytest-claims", "check", "draft.md").status


@pytest.mark.parametrize("route", ROUTES)
def test_every_seed_is_recomputed_and_the_citation_is_stale(project, route):
    source, edited = ROUTES[route]
    for name, text in (FILES | {"model.py": IMPORTS + source}).items():
        project.write(name, text)
    project.claims(CLAIM)
    project.edit("test_it.py", "median=above(0)", "mean=above(0), normal=True, seeds=2")
    assert (project.run("--claims-update").values["c"], check(project)) == ([1] * 2, 0)
    project.edit(edited, "1.0", "2.0")
    assert (project.run().values["c"], check(project)) == ([2] * 2, 1)


def test_a_removed_file_a_moved_link_and_a_new_variable_recompute(project):
    project.write("model.py", """
        import os
        def fit():
            variables = sum(name.startswith("HP_") for name in os.environ)
            return os.path.exists("flag") + len(os.path.realpath("link").split("-")) + variables
    """)  # fmt: skip
    project.claims(CLAIM)
    project.write("flag", "")
    (project.root / "link").symlink_to("a")
    first = project.run().values["c"][0]
    (project.root / "flag").unlink()
    assert project.run().values["c"] == [first - 1] * 6
    (project.root / "link").unlink()
    (project.root / "link").symlink_to("a-b-c")
    assert project.run().values["c"] == [first + 1] * 6
    assert project.run(env={"HP_RATE": "1"}).values["c"] == [first + 2] * 6


def test_a_relative_path_depends_on_the_working_directory(project):
    project.write("model.py", IMPORTS + f"def fit():\n    return {READ}")
    project.claims(CLAIM)
    project.write("1/data", "1")
    project.write("2/data", "2")
    assert [project.run("..", cwd=project.root / n).values["c"][0] for n in "12"] == [1, 2]


def test_a_module_level_generator_starts_afresh_for_each_seed_and_is_pointed_out(project):
    project.write(
        "model.py", "import random\nRNG = random.Random(0)\ndef fit(): return RNG.random()"
    )
    project.claims(CLAIM)
    run = project.run()
    assert len(set(run.values["c"])) == 1
    assert "train() draws from model.py::RNG, which starts in one state for every seed" in run.out


def test_a_functions_own_outputs_are_no_dependencies(project):
    project.write("model.py", """
        import glob, os, shutil, time
        def fit():
            shutil.rmtree("out", ignore_errors=True)
            os.makedirs("out")
            time.sleep(0.03)
            os.system(f"echo {time.time()} > out/best.pt")
            with open("out/best.pt") as checkpoint:
                return 1 + len(glob.glob("*.csv")) + 0 * float(checkpoint.read())
    """)  # fmt: skip
    project.claims(CLAIM)
    project.write("draft.md", FILES["draft.md"])
    project.run("--claims-update")
    assert (check(project), "computed: nothing" in project.run().out) == (0, True)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("conftest.py", "default=1", "default=2"),
        ("test_it.py", "BONUS = 1", "BONUS = 2"),
        ("test_it.py", "class Claims", "@pytest.fixture\ndef rate(): return 2\nclass Claims"),
    ],
    ids=["hook", "subclass", "nearer fixture"],
)
def test_what_shapes_a_claim_from_outside_makes_it_stale(project, file, old, new):
    project.write("draft.md", FILES["draft.md"])
    project.write("conftest.py", """
        import pytest
        def pytest_addoption(parser):
            parser.addoption("--rate", default=1)
        @pytest.fixture
        def rate(pytestconfig):
            return pytestconfig.option.rate
    """)  # fmt: skip
    project.claims("""
        class Claims:
            @claim("c")
            def test_c(self, rate):
                assert rate == self.BONUS

        class TestIt(Claims):
            BONUS = 1
    """)
    project.run("--claims-update")
    assert check(project) == 0
    project.edit(file, old, new)
    assert check(project) == 1
