"""Ordinary research code: what must make it be computed again, and what must not."""

import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

CLAIM = """
    import model

    @seeded
    def train(seed):
        return model.value()

    @claim("c")
    def test_c():
        record(value=repr([train(0), train(1)]))
"""
IMPORTS = "import glob, json, os, random, sqlite3, subprocess, sys, tempfile, time\n"
RUN = "return subprocess.check_output({}, text=True)"
TO_SQL = (
    "import sqlite3; sqlite3.connect('a.db')"
    ".executescript('drop table if exists t; create table t as select {}')"
)


class Case(NamedTuple):
    body: str
    """Of `model.value`."""
    files: dict
    change: str
    """A shell command."""
    needs: str = ""
    before: str = "true"
    top: str = ""


def edit(file):
    return f"sed -i s/1/2/ {file}"


def python(code):
    return f'python -c "{code}"'


CHANGES = {
    "a name that is computed": Case(
        "import nets; return getattr(nets, 'a' + 'b')()",
        {"nets.py": "def ab(): return 1"},
        edit("nets.py"),
    ),
    "an optional module": Case(
        "return RATE",
        {},
        "echo RATE=2 > local.py",
        top="RATE = 1\ntry:\n    from local import RATE\nexcept ImportError: ...",
    ),
    "a conftest's change to a library": Case(
        "import string; return string.digits",
        {"conftest.py": "import string\nstring.digits = '1'"},
        edit("conftest.py"),
    ),
    "a shell script's Python": Case(
        RUN.format("['sh', 'run.sh']"),
        {"run.sh": "python fit.py", "fit.py": "import rates\nprint(rates.R)", "rates.py": "R = 1"},
        edit("rates.py"),
    ),
    "a spawned worker's file": Case(
        "import multiprocessing as mp\n"
        "    with mp.get_context('spawn').Pool(1) as pool: return pool.map(read, 'a')",
        {"a.txt": "1"},
        edit("a.txt"),
        top="def read(name): return open(name + '.txt').read()",
    ),
    "a native reader's file": Case(
        "return sqlite3.connect('a' + '.db').execute('select * from t').fetchall()",
        {},
        python(TO_SQL.format(2)),
        before=python(TO_SQL.format(1)),
    ),
    "a file with its size and time kept": Case(
        "return open('a').read()", {"a": "1"}, "cp -p a b; printf 2 > a; touch -r b a; rm b"
    ),
    "a name that is not UTF-8": Case(
        "return open(glob.glob('data/*')[0]).read()",
        {"data/caf\udce9": "1"},
        "sed -i s/1/2/ data/*",
    ),
    "one of many files": Case(
        "return sum(int(open(f).read()) for f in glob.glob('data/*/*'))",
        {f"data/{n % 3}/{n}.txt": "1" for n in range(300)},
        edit("data/1/7.txt"),
    ),
    "a file that the first call prepared": Case(
        "if not os.path.exists('ready'): open('ready', 'w').write('1')\n"
        "    return open('ready').read()",
        {},
        edit("ready"),
    ),
    "a lazy table as an argument": Case(
        "return polars.scan_csv('a.csv').collect().item()",
        {"a.csv": "x\n1"},
        edit("a.csv"),
        "polars",
        top="import polars",
    ),
    "a Hydra target": Case(
        "import hydra\n    with hydra.initialize('conf', version_base=None): "
        "return hydra.utils.instantiate(hydra.compose('a')).x",
        {"conf/a.yaml": "_target_: nets.Net", "nets.py": "class Net:\n    x = 1"},
        edit("nets.py"),
        "hydra",
    ),
}
HARMLESS = {
    "logs and numbered folders": Case(
        "os.makedirs('logs', exist_ok=True); "
        "os.mkdir(f'logs/{len(os.listdir(\"logs\"))}'); "
        "open('log.txt', 'a').write('x')",
        {},
        "rm -r logs log.txt",
    ),
    "a checkpoint that is read back": Case(
        "open('best', 'w').write(str(random.random())); return open('best').read()", {}, "true"
    ),
    "a file of results that grows": Case(
        "rows = json.load(open('all.json')); json.dump([*rows, 1], open('all.json', 'w'))",
        {"all.json": "[]"},
        "true",
    ),
    "a temporary folder": Case(
        "with tempfile.TemporaryDirectory() as d: "
        "open(d + '/a', 'w').close(); return os.listdir(d)",
        {},
        "true",
    ),
    "a time stamp on import": Case(
        "os.makedirs(OUT, exist_ok=True)", {}, "true", top="OUT = f'runs/{time.time_ns()}'"
    ),
    "notes, and a script's comments": Case(
        RUN.format("[sys.executable, 'fit.py']"),
        {"fit.py": "print(1)"},
        "echo '# so' >> fit.py; touch notes.md",
    ),
    "git's settings and credentials, which a logger reads": Case(
        "home = {**os.environ, 'HOME': os.path.abspath('home')}\n"
        "    subprocess.run('git check-ignore logs; cat ~/.netrc', shell=True, env=home)",
        {"home/.gitconfig": "", ".gitignore": "logs"},
        "echo '[user]' > home/.gitconfig; echo runs >> .gitignore; echo machine > home/.netrc",
        before="git init -q",
    ),
    "a comment in compiled code": Case(
        "import torch; return float(torch.compile(double, backend='eager')(torch.ones(1)))",
        {},
        "echo '# so' >> model.py",
        "torch",
        top="def double(x): return 2 * x",
    ),
    "Lightning with a loader worker": Case(
        "import lightning, torch\n"
        "    from lightning.pytorch.demos.boring_classes import BoringModel, RandomDataset\n"
        "    loader = torch.utils.data.DataLoader(RandomDataset(32, 2), num_workers=1)\n"
        "    lightning.Trainer(max_epochs=1).fit(BoringModel(), loader)",
        {},
        "touch notes.md",
        "lightning",
    ),
}


def lay_out(project, case):
    if (
        case.needs
        and subprocess.run(
            [
                sys.executable,
                "-c",
                f"import importlib.util as u; assert u.find_spec({case.needs!r})",
            ]
        ).returncode
    ):
        pytest.skip(f"needs {case.needs}")
    model = f"{IMPORTS}{case.top}\ndef value():\n    {case.body}\n"
    for name, text in {"model.py": model, "draft.md": "{{claim c value}}", **case.files}.items():
        project.write(name, text)
    project.claims(CLAIM)
    assert project.command("sh", "-c", case.before).status == 0


def value(run):
    return run.claims["c"]["recorded"]["value"]


def is_citable(project):
    return project.command("pytest-claims", "check", "draft.md").status == 0


@pytest.mark.parametrize("observer", ["kernel", "python"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_served_and_makes_the_citation_stale(project, name, observer):
    lay_out(project, case := CHANGES[name])
    project.env["PYTEST_ADDOPTS"] = f"--claims-observer={observer}"
    before = value(project.run("--claims-update"))
    assert is_citable(project)
    assert project.command("sh", "-c", case.change).status == 0
    assert not is_citable(project)
    served = value(project.run())
    shutil.rmtree(project.root / ".claims_cache")
    assert before != served == value(project.run())


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_change_computes_nothing_and_leaves_the_citation(project, name):
    lay_out(project, case := HARMLESS[name])
    assert project.run("--claims-update").computed == "train × 2"
    assert project.command("sh", "-c", case.change).status == 0
    assert (is_citable(project), project.run().computed) == (True, "nothing")


@pytest.mark.parametrize("observer", ["kernel", "python"])
def test_a_variable_that_only_a_shell_script_reads_counts(project, observer):
    project.write("run.sh", "echo $LR")
    project.claims("""
        import subprocess

        @seeded
        def train(seed):
            return int(subprocess.check_output(["sh", "run.sh"]))

        @claim("c")
        def test_c():
            record(rate=train(0))
    """)
    for rate in (1, 2):
        run = project.run(f"--claims-observer={observer}", env={"LR": str(rate)})
        assert run.claims["c"]["recorded"]["rate"] == [rate]


@pytest.mark.parametrize("observer", ["kernel", "python"])
def test_what_a_claim_reads_itself_counts_even_behind_a_memo(project, observer):
    project.write("draft.md", "{{claim c[2]}}")
    project.write("other.md", "{{claim unrelated}}")
    project.command("sh", "-c", python(TO_SQL.format(1)))
    project.claims("""
        import functools, sqlite3

        @functools.cache
        def rows():
            return sqlite3.connect("a" + ".db").execute("select * from t").fetchall()

        @pytest.mark.parametrize("n", [1, 2])
        @claim("c")
        def test_c(n):
            assert rows()

        @claim("unrelated")
        def test_unrelated(): ...
    """)
    project.run("--claims-update", f"--claims-observer={observer}")
    assert is_citable(project)
    project.command("sh", "-c", python(TO_SQL.format(2)))
    assert not is_citable(project)
    is_spared = project.command("pytest-claims", "check", "other.md").status == 0
    assert is_spared == (observer == "kernel")
