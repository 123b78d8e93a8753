"""The processes that calls run in, and the process that they leave alone."""

import shutil
import socket
import sys
from pathlib import Path

import pytest

ONE_CALL = """
    @seeded
    def train(seed):
        return Path("data").read_text()

    @claim("c")
    def test_c():
        record(text=train(0))
"""


def test_the_pytest_process_is_left_alone(project):
    project.write("conftest.py", """
        import builtins
        real = builtins.__import__
        builtins.__import__ = hook = lambda *given, **named: real(*given, **named)
    """)  # fmt: skip
    project.claims("""
        import builtins, conftest, posix, types
        from unittest import mock

        @seeded
        def train(seed):
            return seed

        @claim("c")
        def test_c():
            train(0)
            assert builtins.__import__ is conftest.hook
            assert os.stat is posix.stat and isinstance(os.stat, types.BuiltinFunctionType)
            methods = [type(os.environ).__getitem__, mock._patch.__enter__]
            methods.append(pytest.MonkeyPatch.__init__)
            assert not any("pytest_claims" in each.__code__.co_filename for each in methods)
    """)
    assert project.run("--claims-update").status == 0


def test_a_project_without_claims_gets_no_hook(project):
    project.write(
        "sitecustomize.py", "import sys\nsys.added = []\nsys.addaudithook = sys.added.append"
    )
    project.write("test_it.py", """
        import sys
        def test_it():
            assert not sys.added and "pytest_claims" not in repr(sys.meta_path)
    """)  # fmt: skip
    assert project.command("pytest", env={"PYTHONPATH": "."}).status == 0


def test_where_a_listener_is_taken_a_native_read_still_counts(project):
    """A process tree has one listener, so under another's the kernel cannot observe for us."""
    project.write("outer.py", """
        import os, subprocess, sys
        from pytest_claims.plugin.own_reads import OwnReads
        assert OwnReads(os.environ, by_kernel=True).by_kernel
        subprocess.run(["pytest", *sys.argv[1:]])
    """)  # fmt: skip
    project.claims(ONE_CALL.replace('Path("data").read_text()', 'os.popen("cat da*").read()'))
    for text in "12":
        project.write("data", text)
        run = project.command("python", "outer.py", "--claims-json=../record.json")
        assert run.claims["c"]["recorded"]["text"] == [text]


def test_work_that_is_handed_to_a_scheduler_rests_on_the_whole_project(project):
    project.write("bin/sbatch", "#!/bin/sh\n")
    (project.root / "bin/sbatch").chmod(0o755)
    project.claims(ONE_CALL.replace('Path("data").read_text()', 'os.system("bin/sbatch job.sh")'))
    computed = []
    for name, text in (("fit.py", "1"), ("notes.md", "1"), ("fit.py", "2"), ("new.csv", "")):
        project.write(name, text)
        computed.append(project.run().computed)
    assert computed == ["train × 1", "nothing", "train × 1", "train × 1"]


def test_signals_do_not_break_calls_that_wait_for_the_observer(project):
    project.write("data", "1")
    project.claims("""
        import signal

        @seeded
        def train(seed):
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
            found = all(os.path.exists("data") and os.listdir() for _ in range(1000))
            signal.setitimer(signal.ITIMER_REAL, 0)
            return found

        def test_it():
            assert train(0)
    """)
    assert project.run().status == 0


def test_a_template_with_threads_is_not_forked(project):
    project.claims("""
        import threading
        WORKER = threading.Thread(target=time.sleep, args=[1000], daemon=True)
        WORKER.start()

        @seeded
        def train(seed):
            return len(os.listdir("/proc/self/task")), os.getpid()

        def test_it():
            (threads, first), (_, second) = train(0), train(1)
            assert threads == 2 and first != second
    """)
    assert (project.run().status, project.leftovers()) == (0, [])


def test_a_library_is_not_imported_ahead_of_the_variable_that_steers_it(project):
    project.write("../site-packages/steered.py", "import os\nMODE = os.getenv('MODE')")
    project.claims("""
        @seeded
        def train(seed, mode=None):
            os.environ.update({"MODE": mode} if mode else {})
            import steered
            return steered.MODE

        def test_it():
            assert [train(0), train(1), train(2, "a"), train(3, "b")] == [None, None, "a", "b"]
    """)
    assert project.run(env={"PYTHONPATH": "../site-packages"}).status == 0


def test_children_are_seeded_and_a_pool_is_pointed_out(project):
    project.claims("""
        import multiprocessing, subprocess, sys

        def draw(_):
            return random.random()

        @seeded
        def train(seed):
            script = [sys.executable, "-c", "import random; print(random.random())"]
            with multiprocessing.get_context("fork").Pool(1) as pool:
                forked = pool.map(draw, [0])
            return [*forked, *(float(subprocess.check_output(script)) for _ in range(2))]

        @seeded
        def pooled(seed):
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                pool.map(time.sleep, [0.5] * 2, 1)

        @claim("c")
        def test_c():
            record(draws=train(0) + train(1))
            pooled(0)
    """)
    first, second = (project.run(f"--claims-cache={name}") for name in "ab")
    [draws] = first.claims["c"]["recorded"]["draws"]
    assert (len(set(draws)), second.claims["c"]["recorded"]["draws"]) == (6, [draws])
    assert "pooled() started several Python processes at once" in first.out
    assert "train() started" not in first.out


def test_a_call_that_uses_the_network_is_named_until_it_declares_that(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"__import__('socket').create_connection({server.getsockname()}).close()"
        project.claims(ONE_CALL.replace('Path("data").read_text()', connect))
        assert [project.run().out.count("train() used the network") for _ in range(2)] == [1, 1]
        project.edit("test_it.py", "@seeded", "@seeded(depends=['version 1'])")
        assert "used the network" not in project.run().out


@pytest.mark.parametrize(
    ("reader", "name", "counts"),
    [
        ("os.popen('echo $RATE').read()", "RATE", True),
        ("dict(os.environ).get('RATE')", "RATE", True),
        ("1", "XLA_FLAGS", True),
        ("len(os.environ.copy()) > 0", "UNRELATED", False),
        ("os.getenv('CUDA_VISIBLE_DEVICES')", "CUDA_VISIBLE_DEVICES", False),
        ("os.getenv('WANDB_API_KEY')", "WANDB_API_KEY", False),
    ],
)
def test_which_variables_count(project, reader, name, counts):
    project.claims(ONE_CALL.replace('Path("data").read_text()', reader))
    runs = [project.run(env={name: value}) for value in "12"]
    assert runs[1].computed == ("train × 1" if counts else "nothing")


def test_a_library_counts_by_its_version_and_by_files_that_are_not_as_released(project):
    def computed(version, code):
        project.write("../target/lib/__init__.py", code)
        project.write("../target/lib-1.dist-info/METADATA", f"Name: lib\nVersion: {version}")
        return project.run(env={"PYTHONPATH": "../target"}).computed

    project.write("../target/lib-1.dist-info/RECORD", "lib/__init__.py,sha256=,0")
    project.claims(ONE_CALL.replace('Path("data").read_text()', "__import__('lib').X"))
    states = [("1", "X = 1"), ("1+cpu", "X = 1"), ("1", "X = 2"), ("2", "X = 2")]
    assert [computed(*state) == "nothing" for state in states] == [False, True, False, False]


def test_a_copy_of_pytest_in_the_project_is_no_code_of_the_users(project):
    for package in ("pytest", "_pytest", "pluggy"):
        shutil.copytree(Path(sys.modules[package].__file__).parent, project.root / package)
    project.write("data", "1")
    project.claims(ONE_CALL)
    project.command("python", "-m", "pytest", "--claims-update")
    assert "test_it.py" in project.lock.read_text()
    assert "_pytest" not in project.lock.read_text()
    assert "pytest_claims/" not in project.lock.read_text()


def test_a_worker_may_have_any_name(project):
    project.write("data", "1")
    project.claims(ONE_CALL)
    assert project.run("--dist=load", "--tx=popen//id=a", "--tx=popen//id=b").status == 0


def test_a_warm_cache_is_served_without_writing_to_it(project):
    project.write("data", "1")
    project.claims(ONE_CALL)
    project.run()
    project.write("conftest.py", """
        import os, sys
        def refuse(event, arguments):
            writes = event in ("os.mkdir", "os.utime", "os.chmod", "os.rename")
            writes = writes or (event == "open" and arguments[2] & 3)
            if writes and ".claims_cache" in str(arguments[0]):
                raise OSError(30, "Read-only file system")
        def pytest_configure():
            sys.addaudithook(refuse)
    """)  # fmt: skip
    run = project.run()
    assert (run.status, run.computed) == (0, "nothing")
    project.write("data", "2")
    assert "cannot write to the cache" in project.run().out


def test_a_file_system_without_locks_still_works(project):
    project.write("data", "1")
    project.write("conftest.py", """
        import fcntl
        def refuse(*arguments):
            raise OSError(38, "Function not implemented")
        fcntl.flock = refuse
    """)  # fmt: skip
    project.claims(ONE_CALL)
    assert [project.run().computed for _ in range(2)] == ["train × 1", "nothing"]


def test_a_value_that_is_nested_too_deeply_is_named(project):
    project.claims("""
        @seeded
        def train(seed, tree): ...

        def test_it():
            tree = []
            for _ in range(1000):
                tree = [tree]
            train(0, tree)
    """)
    assert (
        "the argument 'tree' cannot be stored, because it is nested too deeply" in project.run().out
    )


def test_closures_lambdas_and_a_conftests_classes_travel(project):
    for folder in "ab":
        project.write(f"{folder}/conftest.py", f"""
            import pytest
            from pytest_claims import seeded

            class Model:
                name = {folder!r}

            @seeded
            def train(seed, f):
                return Model(), f(seed)

            @pytest.fixture
            def parts():
                return train, Model
        """)  # fmt: skip
        project.claims(f"""
            @claim({folder!r})
            def test_it(parts, offset=2):
                @seeded
                def local(seed):
                    return seed + offset

                model, value = parts[0](1, lambda seed: seed + offset)
                assert (type(model), model.name, value, local(1)) == (parts[1], {folder!r}, 3, 3)
        """, f"{folder}/test_{folder}.py")  # fmt: skip
    assert project.run().status == 0
    assert project.run("a").computed == "nothing"


def test_an_annotation_may_name_what_is_never_imported(project):
    project.claims("""
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from nowhere import Model

        @seeded
        def train(seed, start: Model = None) -> Model:
            return seed

        def test_it():
            assert train(1) == 1
    """)
    assert project.run().status == 0
