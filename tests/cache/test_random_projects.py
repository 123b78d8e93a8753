"""Whatever a small project is made of and however it is edited, a cached value is the cold one."""

import random

import pytest

# How a module's `value` gets at the next link's number, or at one of its own.
LINKS = [
    "import {next}\ndef value(): return {n} + {next}.value()",
    "from {next} import value as inner\nBONUS = {n}\ndef value(): return BONUS + inner()",
    "import importlib\n"
    "def value(): return {n} + getattr(importlib.import_module('{next}'), 'val' + 'ue')()",
    "import {next}\nEARLY = {next}.value()\ndef value(by={n}): return by + EARLY",
    "import {next}\nTABLE = {{}}\ndef add(f): TABLE[0] = f\n@add\ndef f(): return {n}\n"
    "def value(): return TABLE[0]() + {next}.value()",
    "import {next}\nclass Base:\n    x = {n}\nclass Net(Base): ...\n"
    "def value(): return Net.x + {next}.value()",
    "import subprocess, sys\ndef value():\n    code = 'import {next}; print({next}.value())'\n"
    "    return {n} + int(subprocess.check_output([sys.executable, '-c', code]))",
    "import {next}\nfrom pytest_claims import seeded\n@seeded\n"
    "def inner(seed): return {next}.value()\n"
    "def value(): return {n} + inner(0)",
    "import {next}\ndef hidden(): return {n}\n"
    "def value(): return globals()['hid' + 'den']() + {next}.value()",
]
ENDS = [
    "import glob\ndef value(): return {n} + sum(int(open(f).read()) for f in glob.glob('data/*'))",
    "import os\ndef value(): return {n} + sum(map(int, os.popen('cat data/*').read().split()))",
    "import os\ndef value(): return {n} + int(os.getenv('BONUS', 0)) + os.path.exists('data/1')",
]
CLAIM = """
    import m0

    @seeded
    def train(seed):
        return m0.value()

    @claim("c")
    def test_c():
        record(value=train(0))
"""


@pytest.mark.parametrize("seed", range(6))
def test_the_cached_value_is_the_cold_one(project, seed):
    rng = random.Random(seed)
    shapes = [*rng.sample(LINKS, 3), rng.choice(ENDS)]
    numbers, variables = [1, 1, 1, 1], {}

    def value(*options):
        return project.run(*options, env=variables).claims["c"]["recorded"]["value"]

    project.claims(CLAIM)
    project.write("data/0", "1\n")
    values = []
    for step in range(4):
        for place, shape in enumerate(shapes):
            project.write(f"m{place}.py", shape.format(next=f"m{place + 1}", n=numbers[place]))
        values.append(value())
        assert values[-1] == value(f"--claims-cache=../cold-{step}")
        match rng.choice(["number", "number", "shape", "file", "variable"] if step else ["number"]):
            case "number":
                numbers[rng.randrange(4)] += 1
            case "shape":
                shapes[rng.randrange(3)] = rng.choice(LINKS)
            case "file":
                project.write(f"data/{rng.randrange(2)}", f"{step + 2}\n")
            case "variable":
                variables["BONUS"] = str(step)
    assert values[0] != values[1]
