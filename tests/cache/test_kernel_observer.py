"""The kernel's observer neither disturbs a call nor misses a read, whatever signals arrive."""

import ctypes
import socket
import sys
import tempfile

import pytest

from pytest_claims.compute import kernel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")


def test_timers_fail_no_system_call_and_still_end_blocking_ones(project):
    project.claims("""
        import ctypes, signal, threading

        def raise_timeout(*_):
            raise TimeoutError

        @seeded
        def count_failures(seed):
            libc = ctypes.CDLL(None)
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
            failure_count = sum(libc.access(b"pytest.ini", 0) != 0 for _ in range(3000))
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, raise_timeout)
            os.mkfifo(fifo := output_dir() / "fifo")
            (lock := threading.Lock()).acquire()
            for block in (lambda: os.read(os.pipe()[0], 1), lock.acquire, fifo.open):
                with pytest.raises(TimeoutError):
                    signal.setitimer(signal.ITIMER_REAL, 0.02)
                    block()
            return failure_count

        def test_it():
            assert count_failures(0) == 0
    """)
    assert project.run().status == 0


def test_an_exception_from_a_signal_handler_leaves_no_read_muted(project):
    project.claims("""
        import signal

        def raise_timeout(*_):
            raise TimeoutError

        @seeded
        def train(seed):
            from pytest_claims.cache.muting import muted

            signal.signal(signal.SIGALRM, raise_timeout)
            for index in range(500):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
                    while True:
                        with muted:
                            os.access(f"hidden-{index}", 0)
                except TimeoutError:
                    os.access(f"seen-{index}", 0)

        def test_it():
            train(0)
    """)
    assert project.run().status == 0
    [dependencies] = (project.root / ".claims_cache/store/dependencies").iterdir()
    text = dependencies.read_text()
    assert (text.count('"seen-'), text.count('"hidden-')) == (500, 0)


@pytest.mark.parametrize("observer", ["kernel", "python"])
def test_a_server_on_a_unix_socket_is_named_unless_the_call_started_it(project, observer):
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as server:
        server.bind(address := f"{directory}/model")
        server.listen()
        project.claims(f"""
            import multiprocessing, pwd, socket

            @seeded
            def ask(seed):
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect("{address}")

            @seeded(depends=["model 1"])
            def ask_declared(seed):
                ask.__wrapped__(seed)

            @seeded
            def use_pool(seed):
                pwd.getpwuid(os.getuid())
                with multiprocessing.get_context("forkserver").Pool(1) as pool:
                    return pool.map(abs, [seed])

            @claim("c")
            def test_it():
                ask(0), ask_declared(0), use_pool(0)
        """)
        run = project.run(*["--claims-observer=python"] * (observer == "python"))
    named = {name for name in ("ask", "ask_declared", "use_pool") if f"{name}() used" in run.out}
    assert (run.status, named) == (0, {"ask"})


class FakeLibc:
    """Records the flags of each attempt to install a filter, and installs none."""

    def __init__(self, read_result):
        self.flags = []
        self.process_vm_readv = lambda *_: ctypes.set_errno(1) * 0 + read_result
        self.prctl = lambda *_: 0

    def syscall(self, number, operation, flags, program):
        self.flags.append(flags)
        return 7


@pytest.mark.parametrize(
    ("release", "read_result", "listener"), [((5, 9), 1, 7), ((5, 8), 1, None), ((6, 1), -1, None)]
)
def test_the_filter_needs_pollhup_and_readable_memory(monkeypatch, release, read_result, listener):
    monkeypatch.setattr(kernel, "_libc", libc := FakeLibc(read_result))
    monkeypatch.setattr(kernel, "_release", lambda: release)
    assert kernel.install_filter(1) == listener
    spec_allow = 4
    assert [flags & spec_allow for flags in libc.flags] == [spec_allow] * bool(listener)
