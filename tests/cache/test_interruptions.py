"""A call that received a signal is never stored, and a failed call keeps its output directory."""

import os
import re
import signal
import subprocess

import pytest

# The first attempt of each kind waits for a signal, catches it and returns 0. The next returns 1.
HANDLERS = """
    import asyncio, ctypes, signal, subprocess, sys

    SCRIPT = '''
    import os, signal, sys, time
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print("script", os.getpid(), file=open("calls.txt", "a"), flush=True)
    time.sleep(1000)
    '''

    def announce(kind):
        tally(kind, os.getpid())

    def wait_default():
        try:
            announce("default")
            time.sleep(1000)
        except KeyboardInterrupt:
            pass

    def wait_python():
        received = []
        signal.signal(signal.SIGUSR1, lambda *_: received.append(1))
        announce("python")
        while not received:
            time.sleep(0.01)

    def wait_asyncio():
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, stop.set)
            announce("asyncio")
            await stop.wait()
        asyncio.run(main())

    def wait_native():
        solver = ctypes.CDLL("./solver.so")
        solver.install_handler()
        announce("native")
        solver.solve()

    def wait_script():
        subprocess.run([sys.executable, "-c", SCRIPT], check=True)

    def wait_inner():
        try:
            inner(0)
        except Exception:
            pass

    @seeded
    def inner(seed):
        announce("inner")
        time.sleep(1000)

    @seeded(ignore=["../*.marker"])
    def train(seed, kind):
        if (marker := Path(f"../{kind}.marker")).exists():
            return 1
        marker.touch()
        (output_dir() / "last.ckpt").write_text(kind)
        globals()[f"wait_{kind}"]()
        return 0

    @pytest.mark.parametrize("kind", os.environ["KINDS"].split())
    def test_it(kind):
        assert train(0, kind) == 1
"""
SOLVER = """
#include <signal.h>
#include <unistd.h>
static volatile sig_atomic_t stopped;
static void stop(int signum) { stopped = 1; }
void install_handler(void) { signal(SIGTERM, stop); }
void solve(void) { while (!stopped) usleep(1000); }
"""
SIGNALS = {
    "default": signal.SIGINT,
    "python": signal.SIGUSR1,
    "asyncio": signal.SIGUSR2,
    "inner": signal.SIGTERM,
    "native": signal.SIGTERM,
    "script": signal.SIGTERM,
}


@pytest.mark.parametrize(("observer", "kind_count"), [("kernel", 6), ("python", 4)])
def test_a_call_that_catches_a_signal_is_not_stored(project, observer, kind_count):
    kinds = [*SIGNALS][:kind_count]
    project.claims(HANDLERS)
    project.env["KINDS"] = " ".join(kinds)
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", project.root / "solver.so"]
    subprocess.run(compiler, input=SOLVER, text=True, check=True)
    options = ["--claims-observer=python"] * (observer == "python")
    process = project.start("pytest", *options)
    for kind in kinds:
        os.kill(int(project.wait_for(rf"{kind} (\d+)\n")[1]), SIGNALS[kind])
    output = project.finish(process).out
    for kind in kinds:
        found = re.search(
            rf"kind='{kind}'\) .*{SIGNALS[kind].name}.* no result is stored.*\n.* kept in (\S+);",
            output,
        )
        assert (project.root / found[1] / "last.ckpt").read_text() == kind
    assert project.run(*options).status == 0


def test_a_calls_own_signals_and_timers_are_no_interruption(project):
    project.claims("""
        import multiprocessing, signal, subprocess, sys

        def work(ready):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            ready.set()
            time.sleep(1000)

        @seeded
        def train(seed):
            tally(seed)
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            context = multiprocessing.get_context("fork")
            worker = context.Process(target=work, args=[ready := context.Event()])
            worker.start()
            ready.wait()
            worker.terminate()
            worker.join()
            received = []
            signal.signal(signal.SIGUSR1, lambda *_: received.append("broadcast"))
            os.killpg(0, signal.SIGUSR1)
            signal.signal(signal.SIGALRM, lambda *_: received.append("timer"))
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while len(received) < 2:
                time.sleep(0.01)
            return worker.exitcode, received

        def test_it():
            assert train(0) == train(0) == (0, ["broadcast", "timer"])
    """)
    assert (project.run().status, project.calls()) == (0, ["0"])


def test_a_failed_call_keeps_its_output_directory_unless_that_is_empty(project):
    project.claims("""
        @seeded
        def train(seed):
            output_dir()
            if seed:
                (output_dir() / "last.ckpt").write_text("a day of training")
            raise ValueError("a typo in the last line")

        @pytest.mark.parametrize("number", [0, 1])
        def test_it(number):
            train(number)
    """)
    output = project.run().out
    [directory] = (project.root / ".claims_cache/store/outputs").iterdir()
    assert (directory / "last.ckpt").read_text() == "a day of training"
    assert re.search(
        rf"^E +the output_dir\(\) of train\(seed=1\) is kept in {directory};", output, re.M
    )


def test_a_call_that_catches_an_inner_calls_exception_depends_on_what_that_used(project):
    project.write("rate.txt", "not a number")
    project.claims("""
        @seeded
        def read_rate(seed):
            return int(Path("rate.txt").read_text())

        @seeded
        def train(seed):
            try:
                return read_rate(seed)
            except ValueError:
                return 0

        @measure("rate", seeds=1)
        def test_rate(seed):
            return train(seed)
    """)
    assert project.run().values == {"rate": [0]}
    project.write("rate.txt", "2")
    assert project.run().values == {"rate": [2]}
