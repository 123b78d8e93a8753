"""A model that uses today's Python compiles, and is compiled again after an edit."""

import importlib
import sys

import numpy as np
import pytest

from models.fused import store
from models.fused.training import SGD, fit, fit_eagerly, fit_fused

# The first step and the shortest example never evaluate `expression`.
EXAMPLES = [(np.ones(length, np.float32),) for length in (1, 1, 3)]
MODEL = """
import torch
{definitions}

class Model(torch.nn.Module):
    weight: Undefined

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward[T](self, x: T) -> Undefined:
        return self.weight * ({expression} if len(x) == 3 else 0)
"""
HELPERS = """
calls = 0

def get_scale():
    return SCALE

def count_calls():
    global calls
    calls += 1
    return calls
"""
FEATURES = {
    "annotated dataclass": (
        "from dataclasses import dataclass\n"
        "@dataclass(frozen=True, slots=True)\n"
        "class Box[T]:\n"
        "    label: Undefined | T = None\n"
        "    def get_scale(self) -> T: return SCALE\n"
        "box = Box()",
        "box.get_scale()",
    ),
    "annotations read during a step": (
        "class Options:\n    scale: float = SCALE",
        "Options.scale * len(Options.__annotations__)",
    ),
    "enum": ("import enum\nclass Scale(enum.Enum):\n    LONG = SCALE", "Scale.LONG.value"),
    "frozendict": ("OPTIONS = frozendict(scales=[SCALE])", "OPTIONS['scales'][0]"),
    "mapping proxy": (
        "import types\nOPTIONS = types.MappingProxyType({'scale': SCALE})",
        "OPTIONS['scale']",
    ),
    "template string": ("TEMPLATE = t'{SCALE}'", "TEMPLATE.values[0]"),
    "sentinel": (
        "MISSING = sentinel('MISSING')\nscale = MISSING if SCALE == 2 else 3",
        "(2 if scale is MISSING else scale)",
    ),
    "union": ("Number = int | (float if SCALE == 2 else str)", "(3 - isinstance(0.5, Number))"),
    "type alias": (
        "from typing import Literal\nclass Types:\n    type Scale = Literal[SCALE]",
        "Types.Scale.__value__.__args__[0]",
    ),
    "constant slice": ("", "len('abcd'[:SCALE])"),
    "lazy from": ("lazy from edited.helpers import get_scale", "get_scale()"),
    "lazy relative from": ("lazy from .helpers import get_scale", "get_scale()"),
    "lazy module": ("lazy from . import helpers", "helpers.get_scale()"),
    "lazy submodule": ("lazy import edited.helpers", "edited.helpers.get_scale()"),
    "lazy library": ("lazy import colorsys", "colorsys.rgb_to_hsv(SCALE, 0, 0)[2]"),
    "lazy library function": ("lazy from colorsys import rgb_to_hsv", "rgb_to_hsv(SCALE, 0, 0)[2]"),
}


@pytest.fixture
def load_model(tmp_path, monkeypatch):
    """Imports a new version of the package `edited`, and returns its model."""
    monkeypatch.setattr(store, "FOLDER", tmp_path / "programs")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (package := tmp_path / "edited").mkdir()

    def unload_modules():
        for name in ("edited", "edited.model", "edited.helpers", "colorsys"):
            sys.modules.pop(name, None)

    def load(definitions, expression, scale=2):
        unload_modules()
        model = MODEL.format(definitions=definitions, expression=expression)
        for name, source in {"__init__": "", "model": model, "helpers": HELPERS}.items():
            (package / f"{name}.py").write_text(source.replace("SCALE", str(scale)))
        importlib.invalidate_caches()
        return importlib.import_module("edited.model").Model()

    yield load
    unload_modules()


def compute_descent(model, train=fit_fused):
    train(model, EXAMPLES, SGD(rate=1, passes=2))
    return -model.weight.item() / 2


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_compiles_and_an_edit_behind_it_takes_effect(load_model, name):
    assert [compute_descent(load_model(*FEATURES[name], scale)) for scale in (2, 3)] == [2, 3]


def test_lazy_imports_of_libraries_and_in_annotations_stay_unresolved(load_model):
    definitions = (
        "lazy import colorsys\n"
        "lazy import not_installed\n"
        "lazy from . import helpers\n"
        "lazy from .absent import function\n"
        "def get_scale(plot=False):\n"
        "    def identity(x: helpers.Number): return x\n"
        "    return (colorsys, not_installed, function) if plot else identity(2)"
    )
    assert compute_descent(load_model(definitions, "get_scale()")) == 2
    assert sys.modules.keys().isdisjoint({"colorsys", "edited.helpers"})


def test_a_lazily_imported_name_that_is_rebound_is_compiled_again(load_model):
    model = load_model("lazy from math import floor", "floor(2.5)")
    assert compute_descent(model) == 2
    sys.modules["edited.model"].floor = np.ceil
    assert compute_descent(type(model)()) == 3


def test_state_behind_a_lazy_import_trains_as_it_does_eagerly(load_model):
    source = "lazy from .helpers import count_calls", "count_calls()"
    with pytest.warns(RuntimeWarning, match="runs eagerly, since it changes `calls`"):
        descent = compute_descent(load_model(*source), fit)
    assert descent == compute_descent(load_model(*source), fit_eagerly) == 1.5
