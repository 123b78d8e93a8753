"""What a result rests on that is in no file: mocks, values in memory, and global settings."""

import importlib.util

import pytest


def test_a_mocked_library_class_has_entries_of_its_own(project, workers):
    project.claims("""
        from fractions import Fraction
        from unittest import mock

        def doubled(self):
            return 2.0 * self.numerator

        @seeded
        def train(seed):
            tally(seed)
            return float(Fraction(seed + 1))

        @claim("decorated", median=above(0))
        @mock.patch.object(Fraction, "__float__", doubled)
        def test_decorated(seed):
            return train(seed)

        @claim("gap", median=above(0))
        def test_gap(seed):
            with mock.patch("fractions.Fraction.__float__", doubled):
                patched = train(seed)
            return patched - train(seed)
    """)
    assert project.run().values == {"decorated": [2, 4, 6, 8, 10, 12], "gap": [1, 2, 3, 4, 5, 6]}
    assert len(project.calls()) == 12
    assert "computed: nothing" in project.run(workers).out
    project.edit("test_it.py", "2.0", "3.0")
    assert project.run(workers).values["gap"] == [2, 4, 6, 8, 10, 12]


def test_a_patch_may_call_what_it_replaces(project):
    project.claims("""
        import math
        from unittest import mock

        @seeded
        def train(seed):
            return math.sqrt(seed)

        def test_it(monkeypatch):
            with mock.patch("math.sqrt", wraps=math.sqrt):
                assert train(4) == 2
            real = math.sqrt
            monkeypatch.setattr(math, "sqrt", lambda x: real(x) + 1)
            assert train(4) == 3
    """)
    assert project.run().status == 0


def test_what_a_call_changes_in_memory_dies_with_it(project):
    project.claims("""
        import functools, numpy as np
        SETTINGS, SEEN = dict(rate=1), []

        @functools.cache
        def data():
            return np.ones(1)

        @seeded
        def train(seed):
            SEEN.append(seed)
            SETTINGS["rate"] *= 2
            data()[:] *= 3
            return len(SEEN), SETTINGS["rate"], data()[0]

        def test_it():
            assert [train(seed) for seed in range(3)] == [(1, 2, 3)] * 3
            assert (SEEN, SETTINGS) == ([], dict(rate=1))
    """)
    assert project.run().status == 0


def test_the_order_of_a_set_is_the_same_in_every_call(project):
    project.claims("""
        @seeded
        def train(seed):
            return "".join(set("abcdefgh"))

        @claim("c")
        def test_c():
            record(order=train(0))
    """)
    runs = [project.run(f"--claims-cache={n}", env={"PYTHONHASHSEED": n}) for n in "12"]
    assert runs[0].claims["c"]["recorded"] == runs[1].claims["c"]["recorded"]


def test_whatever_a_test_has_changed_is_given_and_has_an_entry_of_its_own(project):
    project.write("settings.py", """
        import dataclasses, numpy as np
        RATE, TABLE, STEPS, WEIGHTS = 1, {"inner": {"a": 1}}, [1], np.ones(2)
        INNER = TABLE["inner"]

        @dataclasses.dataclass(frozen=True)
        class Shape:
            width: int = 1
            def area(self):
                return self.width

        SHAPE = Shape()
        def scaled(x, by=1):
            return x * by
    """)  # fmt: skip
    project.claims("""
        import math, settings
        from unittest import mock

        @seeded
        def inner(seed):
            from settings import INNER, RATE, SHAPE, STEPS, WEIGHTS, scaled
            parts = [RATE, INNER["a"], sum(STEPS), WEIGHTS[0], SHAPE.area(), scaled(1)]
            return sum(parts) + math.gamma(1) + int(os.getenv("BONUS", 1))

        @seeded
        def train(seed):
            return inner(seed)

        @claim("c")
        def test_it(monkeypatch):
            changes = [
                lambda: setattr(settings, "RATE", 2),
                lambda: settings.TABLE["inner"].update(a=2),
                lambda: settings.STEPS.append(1),
                lambda: settings.WEIGHTS.fill(2),
                lambda: object.__setattr__(settings.SHAPE, "width", 2),
                lambda: setattr(settings.Shape, "area", lambda self: self.width + 1),
                lambda: setattr(settings.scaled, "__defaults__", (2,)),
                lambda: mock.patch("math.gamma", return_value=2).start(),
                lambda: monkeypatch.setenv("BONUS", "2"),
            ]
            assert train(0) == 8
            for expected, change in enumerate(changes, 9):
                change()
                assert (train(0), inner(0)) == (expected, expected)
    """)
    runs = [project.run() for _ in range(2)]
    assert [(run.status, run.computed) for run in runs] == [
        (0, "inner × 10, train × 10"),
        (0, "nothing"),
    ]


def test_a_change_that_a_call_cannot_use_costs_nothing_and_one_that_cannot_be_sent_is_refused(
    project,
):
    project.claims("""
        import threading
        UNUSED = None
        GUARD = None

        @seeded
        def train(seed):
            tally(seed)
            return GUARD is None

        def test_it():
            global UNUSED, GUARD
            train(0)
            UNUSED = threading.Lock()
            assert train(0) and train(1)
            GUARD = threading.Lock()
            with pytest.raises(Exception, match="test_it.py::GUARD.*cannot be sent"):
                train(0)
    """)
    assert (project.run().status, project.calls()) == (0, ["0", "1", "0"])


def test_of_the_command_line_a_call_gets_the_users_own_options(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--rate')")
    project.claims("""
        import sys

        @seeded
        def train(seed):
            return sys.argv[1:]

        @claim("c")
        def test_c():
            record(argv=train(0))
    """)
    commands = ["--rate 1", "-v -n2 --rate 1 -k test_c", "--rate=2"]
    runs = [project.run(*command.split()) for command in commands]
    assert [run.claims["c"]["recorded"]["argv"][0] for run in runs] == [["--rate", "1"]] * 2 + [
        ["--rate=2"]
    ]
    assert runs[1].computed == "nothing"


def test_what_pytest_configure_sets_is_there_when_the_model_is_imported(project, workers):
    project.write("settings.py", "RATE = 1")
    project.write("model.py", """
        import os
        from settings import RATE
        STEP = RATE * int(os.environ["SCALE"])
    """)  # fmt: skip
    project.write("conftest.py", """
        import os, settings
        os.environ["SCALE"] = os.environ.get("SCALE", "") + "1"
        def pytest_addoption(parser):
            parser.addoption("--rate", type=int)
        def pytest_configure(config):
            settings.RATE = config.option.rate
    """)  # fmt: skip
    project.claims("""
        import model

        @seeded
        def train(seed):
            return model.STEP

        @claim("c")
        def test_c():
            record(step=train(0))
    """)
    steps = [project.run(workers, f"--rate={n}").claims["c"]["recorded"]["step"] for n in (2, 3)]
    assert (steps, project.run("--rate=2").computed) == ([[2], [3]], "nothing")


def test_the_callers_torch_modes_are_part_of_the_call(project):
    pytest.importorskip("torch")
    project.claims("""
        import torch

        @seeded
        def train(seed):
            return (torch.eye(2) @ torch.eye(2)).dtype

        def test_it():
            with torch.autocast("cpu"):
                assert train(0) == torch.bfloat16
            assert train(0) == torch.float32

        @seeded
        def settings(seed, flag=None):
            if flag:
                return eval(f"torch.backends.{flag}")
            return torch.empty(1).device.type, torch.backends.cuda.matmul.fp32_precision

        def test_device_and_precision():
            assert settings(0) == ("cpu", "none")
            with torch.device("meta"):
                assert settings(0) == ("meta", "none")
            torch.backends.cuda.matmul.fp32_precision = "tf32"
            assert settings(0) == ("cpu", "tf32")
            torch.set_float32_matmul_precision("high")
            assert settings(0) == ("cpu", "tf32")

        @pytest.mark.parametrize(("name", "value"), [
            ("cuda.matmul.allow_bf16_reduced_precision_reduction", False),
            ("cuda.matmul.allow_fp16_accumulation", True),
            ("cudnn.allow_tf32", False),
            ("mkldnn.conv.fp32_precision", "bf16"),
            ("fp32_precision", "ieee"),
        ])
        def test_flag(name, value):
            assert settings(0, name) != value
            exec(f"torch.backends.{name} = {value!r}")
            assert settings(0, name) == value

        def test_attention_backend():
            with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
                assert not settings(0, "cuda.flash_sdp_enabled()")
    """)
    assert project.run().status == 0


def test_a_precision_that_training_sets_for_itself_costs_no_second_training(project):
    pytest.importorskip("torch")
    project.claims("""
        @seeded
        def train(seed):
            import torch
            torch.set_float32_matmul_precision("high")
            return seed + 1

        @claim("positive", median=above(0))
        def test_it(seed):
            return train(seed)
    """)
    assert "computed: train × 6" in project.run().out
    assert "computed: nothing" in project.run().out


def test_library_options_are_applied_and_count_only_for_calls_that_load_the_library(project):
    for library in ("jax", "pandas", "sklearn"):
        if not importlib.util.find_spec(library):
            pytest.skip(f"needs {library}")
    project.write("conftest.py", "import numpy\nnumpy.seterr(over='raise')")
    project.claims("""
        import jax, numpy, pandas, sklearn

        @seeded
        def train(seed):
            return {
                "divide": numpy.geterr()["divide"],
                "over": numpy.geterr()["over"],
                "text": str(numpy.array([0.125])),
                "rows": pandas.get_option("display.max_rows"),
                "output": sklearn.get_config()["transform_output"],
                "x64": jax.config.jax_enable_x64,
            }

        @claim("c")
        def test_c():
            defaults = train(0)
            assert defaults["over"] == "raise"
            for context, changed in [
                (numpy.errstate(divide="raise", over="warn"), {"divide": "raise", "over": "warn"}),
                (numpy.printoptions(precision=1), {"text": "[0.1]"}),
                (jax.enable_x64(), {"x64": True}),
            ]:
                with context:
                    assert train(0) == defaults | changed
            with pandas.option_context("display.max_rows", 3):
                with sklearn.config_context(transform_output="pandas"):
                    assert train(0) == defaults | {"rows": 3, "output": "pandas"}
            with jax.default_device(jax.devices()[0]):
                with pytest.raises(Exception, match="jax_default_device.*cannot be sent"):
                    train(0)
            assert train(0) == defaults
    """)
    project.claims("""
        @seeded
        def plain(seed):
            tally(seed)

        def test_it():
            import pandas
            plain(0)
            with pandas.option_context("display.max_rows", 3):
                plain(0)
    """, "test_plain.py")  # fmt: skip
    assert (project.run().status, project.calls()) == (0, ["0"])
