"""What makes a result be computed again, and what does not."""

import shutil

import pytest

from pytest_claims.lock import lockfile

FILES = {
    "conftest.py": """
        import json, logging, os, random
        from pathlib import Path
        import pytest
        from pytest_claims import seeded
        from tally import tally
        import fakelib, other_study, plugins
        from lib import net, registry
        from lib.stars import *
        import lib.data

        logging.basicConfig(filename="train.log", level=logging.INFO)
        SCALE = 1.0

        def helper():
            return 2.0

        @seeded
        def train(seed, rate=3.0):
            from lib.lazy import lazily
            tally("train", seed)
            logging.info("trained %s", seed)
            parts = [SCALE, helper(), rate, lazily(), net.Net().forward(), starred(), fakelib.VALUE]
            return sum(parts) + registry.MODELS["a"]() + lib.data.total() + random.random()

        @seeded
        def evaluate(seed):
            tally("evaluate", seed)
            return train(seed) + 100.0

        @seeded
        def other(seed):
            tally("other", seed)
            return other_study.fit(seed)
    """,
    "test_it.py": """
        from pytest_claims import above, claim
        from conftest import evaluate, other

        @claim("main", median=above(0), seeds=6)
        def test_main(seed):
            return evaluate(seed)

        @claim("other", median=above(-1), seeds=6)
        def test_other(seed):
            return other(seed)
    """,
    "other_study.py": "def fit(seed):\n    return seed + 4.0",
    "plugins.py": "from lib.registry import add\n@add\ndef a():\n    return 5.0",
    "lib/__init__.py": "",
    "lib/registry.py": "MODELS = {}\ndef add(f):\n    MODELS[f.__name__] = f",
    "lib/stars.py": "def starred():\n    return 6.0",
    "lib/base.py": "class Base:\n    def forward(self):\n        return 7.0",
    "lib/net.py": "from .base import Base\nclass Net(Base): ...\ndef plot():\n    return 'plot'",
    "lib/by_name.py": "VALUE = 8.0",
    "lib/lazy.py": """
        import importlib
        CONSTANT = 9.0
        def lazily():
            return CONSTANT + importlib.import_module("lib.by" + "_name").VALUE
    """,
    "lib/data.py": """
        import functools, multiprocessing, os, subprocess
        from pathlib import Path
        HERE = Path(__file__).parent.parent / "data"

        def number(stem):
            return float((HERE / (stem + ".num")).read_text())

        ON_IMPORT = number("on_import")
        _MEMO = {}

        @functools.cache
        def cached():
            return number("cached")

        def memoised():
            if "x" not in _MEMO:
                _MEMO["x"] = number("memoised")
            return _MEMO["x"]

        def total():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                forked = pool.apply(number, ["forked"])
            native = float(subprocess.check_output(["cat", HERE / "native.h5"]))
            optional = (HERE / ("optional" + ".num")).exists()
            shards = len(os.listdir(HERE / "shards"))
            found = [ON_IMPORT, cached(), memoised(), number("plain"), forked, native, optional]
            return sum(found) + shards + float(os.environ.get("EPOCHS", 0))
    """,
    **{f"data/{n}.num": "1.0" for n in ("plain", "on_import", "cached", "memoised", "forked")},
    "data/native.h5": "1.0",
    "data/shards/0": "",
    "../site-packages/fakelib/__init__.py": "import inner\nVALUE = 10.0",
    "../site-packages/Fake_Lib-1.0.dist-info/RECORD": "fakelib/__init__.py,,",
    "../site-packages/Fake_Lib-1.0.dist-info/METADATA": "Name: Fake-Lib\nVersion: 1.0\n"
    "Requires-Dist: inner\nRequires-Dist: unused",
    "../site-packages/inner.py": "",
    "../site-packages/inner-1.0.dist-info/RECORD": "inner.py,,",
    "../site-packages/inner-1.0.dist-info/METADATA": "Name: inner\nVersion: 1.0",
    "../site-packages/unused-1.0.dist-info/METADATA": "Name: unused\nVersion: 1.0",
}
ON_IMPORT = {"plugins.py::a", "lib/stars.py::starred", "lib/base.py::Base", "data/on_import.num"}
MAIN = sorted(f"{name} {seed}" for name in ("train", "evaluate") for seed in range(6))


@pytest.fixture
def warm(project):
    for name, text in FILES.items():
        project.write(name, text)
    project.env["PYTHONPATH"] = str(project.root.parent / "site-packages")
    project.first = project.run()
    assert project.first.status == 0
    assert len(project.calls()) == 18
    return project


def assert_moved(project, run, by, named):
    """The main claim was recomputed, by the given amount, and the other study was left alone.

    That one imports the same conftest, so it rests on what importing does, too.
    """
    others = [f"other {seed}" for seed in range(6) if named in ON_IMPORT]
    assert sorted(project.calls()) == sorted(MAIN + others)
    assert run.values["main"] == pytest.approx([v + by for v in project.first.values["main"]])
    assert any(named in line for line in run.out.splitlines() if line.startswith("recomputed"))


@pytest.mark.parametrize(
    ("file", "old", "named"),
    [
        ("conftest.py", "SCALE = 1.0", "conftest.py::SCALE"),
        ("conftest.py", "return 2.0", "conftest.py::helper"),
        ("conftest.py", "rate=3.0", "conftest.py::train"),
        ("plugins.py", "5.0", "plugins.py::a"),
        ("lib/stars.py", "6.0", "lib/stars.py::starred"),
        ("lib/base.py", "7.0", "lib/base.py::Base"),
        ("lib/by_name.py", "8.0", "lib/by_name.py::VALUE"),
        ("lib/lazy.py", "9.0", "lib/lazy.py::CONSTANT"),
        *((name, "1.0", name) for name in FILES if name.endswith((".num", ".h5"))),
    ],
)
def test_an_edit_to_what_training_used_recomputes_and_is_named(warm, file, old, named):
    warm.edit(file, old, old.replace(".0", ".5"))
    assert_moved(warm, warm.run(), 0.5, named)
    warm.edit(file, old.replace(".0", ".5"), old)
    assert warm.run().values == warm.first.values
    assert warm.calls() == []


@pytest.mark.parametrize(
    ("file", "named"),
    [("data/shards/1", "the files in data/shards"), ("data/optional.num", "data/optional.num")],
)
def test_a_new_file_that_training_would_see_recomputes(warm, file, named):
    warm.write(file, "")
    assert_moved(warm, warm.run(), 1, named)


def test_an_environment_variable_has_an_entry_for_each_value(warm):
    assert_moved(warm, warm.run(env={"EPOCHS": "2"}), 2, "$EPOCHS")
    assert warm.run(env={"UNRELATED": "1"}).values == warm.first.values
    assert warm.calls() == []


@pytest.mark.parametrize(("folder", "name"), [("Fake_Lib", "fake-lib"), ("inner", "inner")])
def test_upgrading_a_library_or_one_that_it_loads_recomputes(warm, folder, name):
    warm.edit(f"../site-packages/{folder}-1.0.dist-info/METADATA", "1.0", "2.0")
    assert f"recomputed train: {name} changed" in warm.run().out


def test_harmless_edits_recompute_nothing(warm, workers):
    warm.edit("conftest.py", "def helper():", 'def helper(\n):  # a comment\n    """Words."""')
    warm.edit("lib/net.py", "'plot'", "'another plot'")
    warm.edit("test_it.py", "above(0)", "above(1)")
    warm.edit("../site-packages/unused-1.0.dist-info/METADATA", "1.0", "2.0")
    warm.write("train.log", "rotated")
    (warm.root / "data/plain.num").touch()
    assert warm.run(workers).values == warm.first.values
    assert warm.calls() == []


def test_only_what_lies_downstream_of_an_edit_recomputes(warm):
    warm.edit("other_study.py", "4.0", "4.5")
    warm.edit("conftest.py", "100.0", "100.5")
    warm.run()
    assert {call.split()[0] for call in warm.calls()} == {"evaluate", "other"}


def test_the_cache_and_the_lock_move_with_the_project(warm, tmp_path):
    warm.run("--claims-update")
    warm.calls()
    warm.root = shutil.move(warm.root, tmp_path / "elsewhere")
    assert warm.run().status == 0
    assert warm.calls() == []
    warm.write("draft.md", "{{claim main}}")
    assert warm.command("pytest-claims", "check", "draft.md").status == 0
    for file in ("data/on_import.num", "data/cached.num", "data/native.h5"):
        warm.edit(file, "1.0", "1.5")
        assert file in warm.command("pytest-claims", "check", "draft.md").out


@pytest.mark.parametrize(
    "patch",
    [
        "setattr(conftest, 'SCALE', 2.0)",
        "setattr(conftest, 'helper', lambda: 3.0)",
        "setattr('lib.lazy.CONSTANT', 10.0)",
        "setattr('lib.base.Base.forward', lambda self: 8.0)",
        "setitem(conftest.registry.MODELS, 'a', lambda: 6.0)",
        "setenv('EPOCHS', '1')",
        "setattr('fakelib.VALUE', 11.0)",
        "setattr(random, 'random', lambda real=random.random: real() + 1)",
    ],
)
def test_a_monkeypatch_neither_reads_nor_writes_the_other_entry(warm, patch):
    warm.claims(
        f"""
        import conftest

        @claim("patched", median=above(0))
        def test_patched(seed, monkeypatch):
            monkeypatch.{patch}
            return conftest.evaluate(seed)
        """,
        "test_a_patched.py",
    )
    for _ in range(2):
        values = warm.run().values
        assert values["main"] == warm.first.values["main"]
        assert values["patched"] == pytest.approx([value + 1 for value in values["main"]])
    assert sorted(warm.calls()) == MAIN
    assert warm.run("test_it.py").values == warm.first.values


def test_a_call_runs_the_code_that_is_on_disk_now(project):
    project.write("model.py", "def fit():\n    return 1")
    project.claims("""
        import model

        @seeded
        def train(seed):
            return model.fit() + 0 * seed

        def test_editor():
            Path("model.py").write_text("def fit():\\n    return 2")

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    assert [project.run().values["c"][0] for _ in range(2)] == [2, 2]


def test_files_that_were_digested_during_a_long_call_count_as_it_read_them(project):
    project.write("steady.txt", "1")
    project.write("edited.txt", "10")
    project.claims("""
        @seeded(ignore=["go"])
        def train(seed):
            total = sum(int(path.read_text()) for path in Path().glob("*[yd].txt"))
            time.sleep(1.5)
            tally("read")
            while not os.path.exists("go"):
                time.sleep(0.02)
            return total

        @measure("c", seeds=1)
        def test_c(seed):
            return train(seed)
    """)
    process = project.start("pytest")
    project.wait_for("read")
    project.write("edited.txt", "20")
    project.write("go", "")
    assert project.finish(process).computed == "train × 1"
    assert project.run().values == {"c": [21]}
    assert project.run().computed == "nothing"
    project.write("steady.txt", "2")
    assert project.run().values == {"c": [22]}


def test_declared_dependencies(project):
    project.write("corpus/deep/part", "1")
    project.write("revision", "1")
    project.claims("""
        @seeded(depends=[Path("corpus"), lambda: os.popen("cat revision").read()])
        def train(seed):
            tally(seed)
            return seed

        @seeded
        def outer(seed):
            return train(seed)

        def test_it():
            outer(0)
    """)
    counts = []
    for name in ("unrelated", "unrelated", "corpus/deep/part", "revision"):
        project.write(name, "2" * (len(counts) > 0))
        assert project.run().status == 0
        counts.append(len(project.calls()))
    assert counts == [1, 0, 1, 1]


def test_a_warm_run_does_not_import_what_only_training_needs(project):
    project.write("heavy.py", "from tally import tally\ntally('imported')\nRATE = 1")
    project.claims("""
        @seeded
        def train(seed):
            import heavy
            return heavy.RATE + seed

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    project.run()
    assert project.calls() == ["imported"]
    assert "computed: nothing" in project.run().out
    assert project.calls() == []


def test_a_shared_fixtures_data_counts_for_every_claim_that_uses_it(project):
    project.write("labels", "1")
    project.claims("""
        @pytest.fixture(scope="session")
        def labels():
            return Path("labels").read_text()

        @pytest.mark.parametrize("n", [1, 2])
        @claim("c", source="draft.md")
        def test_c(labels, n):
            assert labels
    """)
    project.write("draft.md", "")
    project.run("--claims-update")
    files = [entry.uses.files for entry in lockfile.read(project.lock).values()]
    assert [("labels" in each, "draft.md" in each) for each in files] == [(True, False)] * 2


def test_a_module_found_by_changing_the_path_counts_for_every_seed(project):
    project.write("vendor/hidden.py", "RATE = 1")
    project.claims("""
        import sys

        @seeded
        def train(seed):
            sys.path.append(os.path.abspath("ven" + "dor"))
            import hidden
            return hidden.RATE

        @claim("c", median=above(0))
        def test_c(seed):
            return train(seed)
    """)
    project.run()
    project.write("vendor/hidden.py", "RATE = 2")
    assert project.run("--claims-first-seed=1").values["c"] == [2] * 6
