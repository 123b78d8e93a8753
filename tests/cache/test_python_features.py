"""Lazy imports, deferred annotations and the other recent features of Python in users' code."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from pytest_claims.cache.plain_data import NotPlain, check_plain


def is_citable(project):
    return project.command("pytest-claims", "check", "draft.md").status == 0


def test_a_lazy_import_counts_like_an_eager_one_whenever_it_is_resolved(project):
    project.write("draft.md", "{{claim c}}")
    project.write("unused.py", "raise ImportError('imported merely to be looked at')")
    project.write("helper.py", "RATE = 1\nOTHER = 1")
    project.write("scale.py", "FACTOR = 1")
    project.write("bonus.py", "BONUS = 1")
    project.write("model.py", """
        lazy import unused
        lazy from helper import RATE
        def fit():
            return RATE
    """)  # fmt: skip
    project.write("conftest.py", """
        import pytest
        lazy from bonus import BONUS
        @pytest.fixture
        def bonus():
            return BONUS
    """)  # fmt: skip
    project.claims("""
        import model
        lazy import scale

        @seeded
        def train(seed):
            return model.fit() * scale.FACTOR

        @claim("c")
        def test_c(bonus):
            before = train(0)
            model.fit()
            assert train(0) == before
            record(value=before + bonus)
    """)
    assert project.run("--claims-update").computed == "train × 1"
    project.edit("helper.py", "OTHER = 1", "OTHER = 2")
    project.edit("model.py", "lazy import unused", "lazy import unused, missing")
    assert (is_citable(project), project.run().computed) == (True, "nothing")
    for file, name, expected in [
        ("helper", "RATE", 3),
        ("scale", "FACTOR", 5),
        ("bonus", "BONUS", 6),
    ]:
        project.edit(f"{file}.py", f"{name} = 1", f"{name} = 2")
        assert not is_citable(project)
        assert project.run("--claims-update").claims["c"]["recorded"]["value"] == [expected]


def test_changes_behind_a_lazy_name_are_sent_and_a_closure_resolves_nothing(project):
    project.write("../site-packages/library.py", "OPTIONS = {'rate': 1}")
    project.write("helper.py", "RATE = 1")
    project.write("model.py", """
        lazy from helper import RATE
        lazy from library import OPTIONS
        def make_getter():
            return lambda: RATE
    """)  # fmt: skip
    project.claims("""
        import sys, model

        @seeded
        def apply(seed, function):
            return function()

        @seeded
        def train(seed):
            return model.RATE, model.OPTIONS["rate"]

        @claim("c")
        def test_c(monkeypatch):
            record(rate=(rate := apply(0, model.make_getter())))
            assert train(0) == (rate, 1) and not {"helper", "library"} & sys.modules.keys()
            assert model.RATE == apply(0, model.make_getter())
            model.OPTIONS["rate"] = 5
            assert train(0) == (rate, 5)
            monkeypatch.setattr(model, "RATE", 7)
            assert (train(0), apply(0, model.make_getter())) == ((7, 5), 7)
    """)
    for rate in (1, 2):
        project.write("helper.py", f"RATE = {rate}")
        run = project.run(env={"PYTHONPATH": "../site-packages"})
        assert (run.status, run.claims["c"]["recorded"]["rate"]) == (0, [rate])
        assert run.computed == ("apply × 2, train × 3" if rate == 1 else "apply × 1, train × 2")


def test_the_global_lazy_mode_applies_in_a_call(project):
    project.write("settings.py", "RATE = 1")
    project.write("plugin.py", "import settings\nsettings.RATE = 2")
    project.write("model.py", "import plugin, settings\ndef fit(): return settings.RATE")
    project.claims("""
        @seeded
        def train(seed):
            import model
            return model.fit()

        @claim("c")
        def test_c():
            record(rate=train(0))
    """)
    # The import hook that rewrites assertions fails in this mode.
    command = ["-m", "pytest", "--assert=plain", "--claims-json=../record.json"]
    runs = [
        project.command("python", *command),
        project.command("python", "-X", "lazy_imports=all", *command),
        project.command("python", *command, env={"PYTHON_LAZY_IMPORTS": "all"}),
    ]
    assert [run.claims["c"]["recorded"]["rate"] for run in runs] == [[2], [1], [1]]


def test_annotations_are_sent_unevaluated_and_inspecting_them_changes_nothing(project):
    project.claims("""
        import annotationlib, dataclasses, typing

        class Net:
            width: int = 2

        @dataclasses.dataclass(frozen=True, slots=True)
        class Node:
            parent: Node | None = None

        @seeded
        def describe(seed, kind, function):
            return typing.get_type_hints(kind)["rate"].__name__, function(Node(Net.width).parent)

        @claim("c")
        def test_it():
            def make_config(kind):
                class Config:
                    Alias = kind
                    rate: Alias = 1
                return Config

            @dataclasses.dataclass
            class Options:
                rate: float = 1
                model: Undefined = None

            def double[T](value: tally("evaluated"), options: Undefined = Options()) -> T:
                return 2 * value * options.rate

            config = make_config(float)
            assert describe(0, config, double) == ("float", 4)
            for kind in (config, Net, Node):
                annotationlib.get_annotations(kind)
            assert describe(0, config, double) == ("float", 4)
            assert describe(0, make_config(int), double) == ("int", 4)
    """)
    runs = [project.run() for _ in range(2)]
    assert [(run.status, run.computed) for run in runs] == [(0, "describe × 2"), (0, "nothing")]
    assert project.calls() == []


def test_frozendicts_sentinels_aliases_and_templates_are_values(project):
    project.claims("""
        MISSING = sentinel("MISSING")
        STEPS = [1]
        CONFIG = frozendict(steps=STEPS)
        UNUSED = frozendict(rate=1)
        type Pair[T] = tuple[T, T]

        @seeded
        def echo(seed, *values):
            steps = CONFIG["steps"]
            return frozendict(values=values, total=sum(steps), same=steps is STEPS)

        @claim("c")
        def test_it():
            values = (MISSING, Pair, frozendict(a=1))
            assert echo(0, *values) == frozendict(values=values, total=1, same=True)
            STEPS.append(2)
            assert echo(0, *values) == frozendict(values=values, total=3, same=True)
            for rate in (1, 2, 1):
                assert echo(0, t"rate {rate}")["values"][0].values == (rate,)
    """)
    run = project.run()
    assert (run.status, run.computed) == (0, "echo × 4")
    project.edit("test_it.py", "rate=1", "rate=2")
    assert project.run().computed == "nothing"


def test_using_a_module_level_path_does_not_change_it(project):
    project.claims("""
        DATA = Path("data") / "train"

        @seeded
        def train(seed):
            tally(DATA.name)

        def test_it():
            train(0), str(DATA), DATA.parts, hash(DATA), train(0)
    """)
    assert (project.run().status, project.calls()) == (0, ["train"])


def test_an_archive_accepts_a_frozendict_of_plain_data():
    check_plain(io.BytesIO(pickle.dumps(frozendict(path=Path("a"), loss=np.ones(2)), 5)))
    with pytest.raises(NotPlain, match="print"):
        check_plain(io.BytesIO(pickle.dumps(frozendict(function=print), 5)))


def test_a_subinterpreter_is_observed_and_seeded(project):
    project.claims("""
        from concurrent.futures import InterpreterPoolExecutor

        @seeded
        def train(seed):
            with InterpreterPoolExecutor(1) as pool:
                draw = pool.submit(eval, "__import__('random').random()", {}).result()
                return pool.submit(os.getenv, "rate").result(), draw

        @claim("c")
        def test_c():
            record(rate=train(0)[0], draws=[train(0)[1], train(1)[1]])
    """)
    first, second = (project.run(env={"rate": n}).claims["c"]["recorded"] for n in "12")
    assert (first["rate"], second["rate"]) == (["1"], ["2"])
    assert first["draws"] == second["draws"]
    assert len(set(first["draws"][0])) == 2
