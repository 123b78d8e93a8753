"""Compiled programs outlast their process, and never a change to what went into them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from models.fused import compiling, store
from models.fused.training import SGD, fit_fused

EXAMPLES = [(np.ones(n, np.float32),) for n in (1, 1, 2, 3)]
LONG_SCALE = 2.0


class Scaled(nn.Module):
    """The first step and the shortest example do not show what it does to a long one."""

    def __init__(self):
        super().__init__()
        self.w, self.scale = nn.Parameter(torch.zeros(())), 1.0

    def forward(self, x):
        scale = self.scale * LONG_SCALE if len(x) == 3 else float(os.environ.get("SCALE", 1))
        return self.w * x.sum() * scale


def fall(model=None):
    fit_fused(model := model or Scaled(), EXAMPLES, SGD(rate=1, passes=1))
    return -model.w.item()


@pytest.fixture
def built(tmp_path, monkeypatch):
    """An entry for each routine that is compiled, into an empty store."""
    entries, build = [], compiling.build
    monkeypatch.setattr(store, "FOLDER", tmp_path / "programs")
    monkeypatch.setattr(compiling, "build", lambda *args: entries.append(1) or build(*args))
    return entries


def test_each_shape_is_compiled_once(built):
    assert (fall(), fall(), len(built)) == (10, 10, 3)


def test_another_seed_with_its_own_weights_data_and_generator_compiles_nothing(built):
    for seed in range(3):
        model, rng = Scaled(), np.random.default_rng(seed)
        model.w.data.fill_(seed)
        model.rng = rng
        fit_fused(model, [(rng.random(n, np.float32),) for n in (2, 1)], SGD(rate=1, passes=1))
    assert len(built) == 2


def test_a_change_that_only_some_examples_show_is_compiled_anew(built, monkeypatch):
    assert fall() == 10
    monkeypatch.setitem(globals(), "LONG_SCALE", 3.0)
    assert fall() == 13
    model = Scaled()
    model.scale = 2.0
    assert fall(model) == 22
    monkeypatch.setattr(Scaled, "forward", lambda self, x: self.w * x.sum() * (len(x) < 3))
    assert fall() == 4


def test_a_change_from_outside_python_is_compiled_anew(built, monkeypatch):
    assert fall() == 10
    monkeypatch.setenv("SCALE", "1.0001")
    assert fall() == pytest.approx(10.0004, abs=1e-5)


def test_a_damaged_file_is_compiled_again(built):
    fall()
    for path in store.FOLDER.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert (fall(), len(built)) == (10, 6)


def test_training_works_where_nothing_can_be_stored(built):
    store.FOLDER.write_text("a file in the folder's place")
    assert fall() == 10


def test_the_store_stays_bounded(built, monkeypatch):
    monkeypatch.setattr(store, "MOST_FILES", 10)
    for number in range(50):
        store.read_or_make([str(number)], str.upper)
    assert len(list(store.FOLDER.iterdir())) <= 12


def test_processes_that_start_together_share_the_work_and_get_the_same_bits(tmp_path):
    script = f"""if True:
        import pathlib, sys
        from models.encoder.protocol import Architecture, train
        from models.fused import compiling, store
        store.FOLDER, build = pathlib.Path({str(tmp_path)!r}), compiling.build
        compiling.build = lambda *args: print("built") or build(*args)
        narrow = Architecture(encoder_width=2, decoder_width=2)
        print(train(0, narrow, "sort", "uniform").W.tolist())
        assert "torch._dynamo" not in sys.modules, "it takes seconds to import"
    """
    options = {"cwd": Path(__file__).parents[2], "stdout": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]
    outputs = [run.communicate()[0].splitlines() for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum(lines.count("built") for lines in outputs) == 14
    assert outputs[0][-1] == outputs[1][-1]
