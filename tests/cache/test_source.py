"""Which statements of a file count."""

import pytest

from pytest_claims.cache.digests import combined
from pytest_claims.cache.reach import reach
from pytest_claims.cache.source import Source, normalize_entries
from pytest_claims.lock import format1

CODE = '''
import math
from torch import nn
from pytest_claims import claim
RATE = 0.1
STEP = RATE * 2
UNUSED = 1

def fit(x, *, steps=3):
    """Fit."""
    return f"{x:>{steps}.2f} é", [math.sqrt(STEP) for _ in range(steps)], max(x)

def plot():
    return "a"

class Net(nn.Module):
    width = 8

if __name__ == "__main__":
    print(fit(1))
'''


def digest(code, entries=("fit",)):
    return (
        Source("/nowhere/model.py", code.encode() if isinstance(code, str) else code)
        .part(entries)
        .digest
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("RATE = 0.1", "RATE = (\n  1e-1  # a comment\n)"),
        ('"""Fit."""', '"""Fit it."""'),
        ("import math", "import os, math"),
        ("print(fit(1))", "print(fit(2))"),
        ("UNUSED = 1", "UNUSED = {2: [3]}"),
        ('"a"', '"b"'),
        ("width = 8", "width = 16"),
        ("def plot", "@claim('new')\ndef test_new(): ...\ndef plot"),
    ],
)
def test_what_cannot_have_been_used_is_left_out(old, new):
    assert digest(CODE.replace(old, new)) == digest(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.1", "0.2"),
        ("steps=3", "steps=3.0"),
        ("import math", "import cmath as math"),
        ("import math", "import math, plugins"),
        ("UNUSED = 1", "UNUSED = configure()"),
        ("UNUSED = 1", "math.tau = 6"),
        ("UNUSED = 1", "max = min"),
        ("def plot", "@register\ndef plot"),
        ("def plot()", "def plot(x=configure())"),
        ("Net(nn.Module)", "Net(Registered)"),
        ("def plot", "def __getattr__"),
        ("RATE = 0.1\nSTEP = RATE * 2", "STEP = RATE * 2\nRATE = 0.1"),
        ("def plot():", "def plot(:"),
    ],
)
def test_all_else_counts(old, new):
    assert digest(CODE.replace(old, new)) != digest(CODE)


@pytest.mark.parametrize("lookup", ["globals()[x]", "eval(x)", "Net.__subclasses__()"])
def test_code_that_looks_names_up_makes_its_file_count_whole(lookup):
    code = CODE.replace("max(x)", lookup)
    assert digest(code.replace('"a"', '"b"')) != digest(code)


def test_line_ends_and_a_byte_order_mark_change_nothing():
    assert digest(CODE.replace("\n", "\r\n").encode("utf-8-sig")) == digest(CODE)


def test_the_digests_that_locks_hold_are_those_of_every_python():
    # A change to either makes every user's lock stale.
    assert digest(CODE) == "07a39b803ed7bb1e"
    old = CODE.replace("math.sqrt(STEP)", "math.sqrt(RATE)").replace(", max(x)", "")
    assert format1.Source(old.encode()).digest(["fit"]) == combined(["013d85cda01408ff"])


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ("from pkg.nets import a, b\ndef f(): return a()", {"a"}),
        ("from pkg import nets as n\ndef f(): return n.b()", {"b"}),
        ("from pkg import c\ndef f(): return c()", {"a"}),
        ("from pkg.nets import *\ndef f(): ...", {"*"}),
        ("from pkg import nets\ndef f(name): return getattr(nets, name)", {"*"}),
        ("import pkg.nets\ndef f(): return vars(pkg)", {"*"}),
    ],
)
def test_names_are_followed_into_other_files(main, expected):
    files = {
        "/p/main.py": main,
        "/p/pkg/__init__.py": "from .nets import a as c",
        "/p/pkg/nets.py": "def a(): ...\ndef b(): ...",
    }
    entries = dict.fromkeys(files, ()) | {"/p/main.py": ["f"]}
    found = reach(entries, lambda file: Source(file, files[file].encode()), loads=lambda *_: ())
    assert found["/p/pkg/nets.py"] == expected


def digest_reached(code, entries=("fit",)):
    source = Source("/nowhere/model.py", code.encode())
    return source.part(reach({"model.py": entries}, lambda _: source)["model.py"]).digest


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("def fit(x):\n    match x:\n        case None: ...", "None", "False"),
        ("def fit(*, rate=None): ...", "=None", ""),
        ("RATE = 1\nCONFIG = {k: v for k, v in locals().items()}", "1", "2"),
        ("RATE = 1\nCONFIG = dict(vars())", "1", "2"),
        ("Rate = int\ndef fit() -> list['Rate']: ...", "int", "float"),
        ("import plugin", "import", "lazy import"),
        ("lazy from a import b\ndef fit(): return b", "from a", "from c"),
    ],
)
def test_an_edit_with_an_indirect_effect_counts(code, old, new):
    assert digest_reached(code.replace(old, new)) != digest_reached(code)


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("RATE = 1\ndef fit(args): return locals(), vars(args)", "1", "2"),
        ("import math\ndef fit(): return math.pi", "import", "lazy import"),
        ("lazy import plots\ndef fit(): ...", "plots", "plots, tables"),
        ("@seeded\ndef fit(seed): ...", "@seeded", "@seeded(resume=True)"),
        ("@seeded(gpus=1)\ndef fit(seed): ...", "gpus=1", "gpus=1, resume=True"),
    ],
)
def test_an_edit_without_effect_is_left_out(code, old, new):
    assert digest_reached(code.replace(old, new)) == digest_reached(code)


def test_the_whole_file_does_not_absorb_docstrings_or_exact_text():
    assert normalize_entries(["fit", "<script>", "fit.__doc__"]) == {"*", "fit.__doc__"}
    commented = CODE.replace("def plot():", "def plot():  # a comment")
    assert digest(commented, ["*", "fit.__source__"]) == digest(CODE, ["*", "fit.__source__"])
    assert digest(commented, ["*.__source__"]) != digest(CODE, ["*.__source__"])
    windows = CODE.replace("\n", "\r\n").encode("utf-8-sig")
    assert digest(windows, ["*.__source__"]) == digest(CODE, ["*.__source__"])
