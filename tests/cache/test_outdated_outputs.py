"""A file that a call wrote carries that call's dependencies."""

import http.server
import io
import os
import shutil
import signal
import threading
import zipfile
from functools import partial

import pytest

CLAIM = """
    import model

    @seeded
    def train(seed, scale=1):
        tally("train")
        return model.fit(scale)

    @claim("c")
    def test_c():
        record(value=train(0))
"""
RESUMES = """
    import json, os
    RATE = 1

    def fit(scale):
        state = json.load(open("state.json")) if os.path.exists("state.json") else [0, 0]
        for epoch in range(state[0], 10):
            state = [epoch + 1, state[1] + RATE * scale]
            with open("state.json", "w") as file:
                json.dump(state, file)
        return state[1]
"""
PREPARES = """
    import os
    from pathlib import Path

    def fit(scale):
        if not os.path.exists("prepared"):
            Path("prepared").write_text(Path("raw").read_text())
        return int(Path("prepared").read_text())
"""


def get_value(run):
    assert run.status == 0
    return run.claims["c"]["recorded"]["value"][0]


def is_citable(project):
    project.write("draft.md", "{{claim c value}}")
    return project.command("pytest-claims", "check", "draft.md").status == 0


def assert_refused(run, name):
    assert run.verdicts == {"c": "error"}
    assert f"reads the outdated output {name}" in run.out


@pytest.fixture
def trained(project):
    project.write("model.py", RESUMES)
    project.claims(CLAIM)
    assert get_value(project.run("--claims-update")) == 10
    project.calls()
    return project


def test_checkpoint_of_old_code_is_refused_until_it_is_deleted(trained):
    trained.edit("model.py", "RATE = 1", "RATE = 2")
    for _ in range(2):
        assert_refused(run := trained.run("--claims-update"), "state.json")
    assert trained.calls() == ["train"]
    for text in ("model.py::RATE changed", "Delete it", "depends=[Path('state.json')]", "ignore="):
        assert text in run.out
    assert not is_citable(trained)
    (trained.root / "state.json").unlink()
    assert get_value(trained.run("--claims-update")) == 20
    assert is_citable(trained)


@pytest.mark.parametrize("option", ["depends=[Path('state.json')]", "ignore=['*.json']"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [(("RATE = 1", "RATE = 2"), 10), (("10", "12"), 12)],
    ids=["read", "updated"],
)
def test_refused_result_is_served_once_the_file_is_declared_or_ignored(
    trained, option, edit, expected
):
    trained.edit("model.py", *edit)
    assert_refused(trained.run(), "state.json")
    trained.edit("test_it.py", "@seeded", f"@seeded({option})")
    assert get_value(trained.run("--claims-update")) == expected
    assert is_citable(trained)
    assert trained.calls() == ["train"]
    trained.write("state.json", "[12, 7]")
    assert get_value(trained.run()) == (7 if option.startswith("depends") else expected)


@pytest.mark.parametrize("call", ["train(1)", "train(0, scale=2)"])
def test_checkpoint_of_another_seed_or_argument_is_refused(trained, call):
    trained.edit("test_it.py", "train(0)", call)
    assert_refused(run := trained.run(), "state.json")
    assert "another seed or other arguments" in run.out


def test_checkpoint_made_under_another_variable_is_refused(project):
    project.write("model.py", RESUMES.replace("RATE = 1", "RATE = int(os.environ['RATE'])"))
    project.claims(CLAIM)
    assert get_value(project.run(env={"RATE": "1"})) == 10
    assert_refused(project.run(env={"RATE": "2"}), "state.json: $RATE changed")


def test_inner_call_is_refused_and_then_served(trained):
    trained.edit(
        "test_it.py", "train(0))", "outer(0))\n@seeded\ndef outer(seed): return train(seed)"
    )
    trained.edit("model.py", "RATE = 1", "RATE = 2")
    assert_refused(trained.run(), "state.json")
    trained.edit("test_it.py", "@seeded", "@seeded(ignore=['state.json'])")
    trained.edit("test_it.py", "@seeded(ignore=['state.json'])\ndef outer", "@seeded\ndef outer")
    assert get_value(trained.run()) == 10
    assert trained.calls() == ["train"]


def test_stored_reader_of_an_output_follows_the_writers_data(project):
    project.write("model.py", PREPARES)
    project.write("raw", "1")
    project.claims(CLAIM.replace("@claim", "def test_first(): train(1)\n\n    @claim"))
    assert get_value(project.run("--claims-update")) == 1
    assert is_citable(project)
    project.write("raw", "2")
    assert not is_citable(project)
    assert_refused(project.run("-k", "test_c"), "prepared: raw changed")
    (project.root / "prepared").unlink()
    assert get_value(project.run("-k", "test_c")) == 2


def test_claim_that_reads_an_outdated_output_is_an_error(trained):
    trained.edit("test_it.py", "train(0)", "Path('state.json').read_text()")
    assert get_value(trained.run("--claims-update")) == "[10, 10]"
    trained.edit("model.py", "RATE = 1", "RATE = 2")
    assert not is_citable(trained)
    assert_refused(trained.run(), "state.json")


def test_outdated_output_is_reported_while_the_call_runs(trained):
    wait = "import time\n    while not os.path.exists('../go'): time.sleep(0.02)\n    return state"
    trained.edit("model.py", "return state", wait)
    process = trained.start("sh", "-c", "pytest > ../log")
    trained.wait_for("reads the outdated output state.json", "../log")
    trained.write("../go", "")
    assert trained.finish(process).status == 1


def test_checkpoint_of_a_killed_job_is_refused_after_an_edit(project):
    hang = "open('../log', 'w', 1).write('saved\\\\n'); __import__('time').sleep(300 * (RATE == 1))"
    project.write("model.py", RESUMES.replace("return state", f"{hang}\n        return state"))
    project.claims(CLAIM)
    process = project.start("pytest")
    project.wait_for("saved", "../log")
    os.killpg(process.pid, signal.SIGKILL)
    project.finish(process)
    assert project.leftovers() == []
    project.edit("model.py", "RATE = 1", "RATE = 2")
    assert_refused(project.run(), "state.json")


@pytest.fixture
def server_url(tmp_path):
    (directory := tmp_path / "served").mkdir()
    (directory / "raw").write_text("3")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("raw", "3")
    (directory / "raw.zip").write_bytes(archive.getvalue())
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        (thread := threading.Thread(target=server.serve_forever, args=(0.01,))).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


DOWNLOADS = {
    "urlretrieve": "urlretrieve(URL + '/raw', 'raw')",
    "urlopen": "Path('raw').write_bytes(urlopen(URL + '/raw').read())",
    "archive": "urlretrieve(URL + '/raw.zip', 'raw.zip'); shutil.unpack_archive('raw.zip')",
    "curl": "subprocess.run(['curl', '-so', 'raw', URL + '/raw'], check=True)",
}


@pytest.mark.parametrize("method", DOWNLOADS)
def test_download_needs_no_declaration_but_what_is_made_from_it_does(project, server_url, method):
    if method == "curl" and not shutil.which("curl"):
        pytest.skip("needs curl")
    project.env["no_proxy"] = "127.0.0.1"
    project.write(
        "model.py",
        f"""
        import os, shutil, subprocess
        from pathlib import Path
        from urllib.request import urlopen, urlretrieve
        URL, FACTOR = {server_url!r}, 2

        def fit(scale):
            if not os.path.exists("raw"):
                {DOWNLOADS[method]}
            if not os.path.exists("prepared"):
                Path("prepared").write_text(str(FACTOR * int(Path("raw").read_text())))
            return int(Path("prepared").read_text()) + 0 * len(Path("raw").read_text())
        """,
    )
    project.claims(CLAIM)
    assert get_value(project.run()) == 6
    project.edit("model.py", "', 2", "', 3")
    assert_refused(project.run(), "prepared:")
    (project.root / "prepared").unlink()
    assert get_value(project.run()) == 9


def test_logs_caches_and_overwritten_files_need_no_declaration(project):
    project.write(
        "model.py",
        """
        import os
        from pathlib import Path
        RATE = 1

        def fit(scale):
            with open("log", "a+") as log:
                log.write("epoch")
            os.makedirs(".triton/cache", exist_ok=True)
            if not (kernel := Path(".triton/cache/kernel")).exists():
                kernel.write_text("compiled")
            if os.path.exists("model.h5"):  # as HDF5 opens a file that it replaces
                os.close(os.open("model.h5", os.O_RDWR))
            Path("model.h5").write_text(str(RATE))
            return len(kernel.read_text()) * int(Path("model.h5").read_text())
        """,
    )
    project.claims(CLAIM)
    assert get_value(project.run()) == 8
    project.edit("model.py", "RATE = 1", "RATE = 2")
    assert get_value(project.run()) == 16


def test_result_of_a_dataset_transform_is_outdated_and_its_source_is_not(project, tmp_path):
    """The files lie as the library `datasets` lays them out."""
    directory = tmp_path / "cache/huggingface/datasets/csv/default-0a1b/0.0.0" / ("c" * 64)
    project.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    project.write(
        "model.py",
        f"""
        from pathlib import Path
        FACTOR = 2

        def load(name, compute):
            if not (path := Path({str(directory)!r}, name)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(str(compute()))
            return int(path.read_text())

        def fit(scale):
            rows = load("csv-train.arrow", lambda: 3)
            return load("cache-5d1f.arrow", lambda: FACTOR * rows)
        """,
    )
    project.claims(CLAIM)
    assert get_value(project.run()) == 6
    project.edit("model.py", "FACTOR = 2", "FACTOR = 3")
    assert "cache-5d1f.arrow: model.py::FACTOR changed" in (run := project.run()).out
    assert "csv-train" not in run.out
    (directory / "cache-5d1f.arrow").unlink()
    assert get_value(project.run()) == 9


ADD_RUN = (
    "import sqlite3; sqlite3.connect('runs.db').executescript("
    "'create table if not exists latest_metrics (value); insert into latest_metrics values (1)')"
)


def test_mlflow_store_that_a_call_logs_to_is_no_dependency(project):
    project.write("model.py", f"RATE = 1\ndef fit(scale):\n    {ADD_RUN}\n    return RATE")
    project.claims(CLAIM)
    project.command("python", "-c", ADD_RUN)
    assert get_value(project.run("--claims-update")) == 1
    project.command("python", "-c", ADD_RUN)
    assert (is_citable(project), project.run().computed) == (True, "nothing")
    project.edit("model.py", "RATE = 1", "RATE = 2")
    assert get_value(project.run()) == 2


@pytest.mark.parametrize("ignore", [[], ["runs.db"]])
def test_ignore_on_a_claim_exempts_its_own_reads(project, ignore):
    project.claims(f"""
        import sqlite3
        from contextlib import closing

        @claim("c", ignore={ignore})
        def test_c():
            with closing(sqlite3.connect("runs.db")) as store:
                record(value=store.execute("select value from latest_metrics").fetchone()[0])
    """)
    project.command("python", "-c", ADD_RUN)
    assert get_value(project.run("--claims-update")) == 1
    project.command("python", "-c", ADD_RUN)
    assert is_citable(project) == bool(ignore)
