"""What people do to debug their training works inside a call's own process."""

import os
import re
import signal
import subprocess

import pytest

FAILS = """
    class Diverged(Exception):
        def __init__(self, step, *, loss):
            super().__init__(f"at step {step}")
            self.loss = loss

    def step(loss):
        raise Diverged(7, loss=loss) from KeyError("cause")

    @seeded
    def train(seed):
        weights = [seed, 41 + 1]
        step(weights)
"""


def test_an_exception_keeps_its_type_its_cause_and_its_source_lines(project):
    project.claims(
        FAILS
        + """
    def test_raises():
        with pytest.raises(Diverged, match="at step 7") as caught:
            train(0)
        assert (caught.value.loss, type(caught.value.__cause__)) == ([0, 42], KeyError)

    def test_shows():
        train(0)

    @seeded
    def needs_a_gpu(seed):
        pytest.skip("no GPU")

    def test_skips():
        needs_a_gpu(0)
    """
    )
    out = project.run().out
    assert "1 failed, 1 passed, 1 skipped" in out
    assert all(line in out for line in ("step(weights)", "raise Diverged(7, loss=loss)"))
    assert "compute/" not in out
    assert not re.search(r"step\(weights\)\n *\^", out)


def test_pdb_finds_the_calls_variables(project):
    project.claims(FAILS + "\n    def test_it():\n        train(0)")
    process = project.start("pytest", "--pdb", stdin=subprocess.PIPE)
    assert "[0, 42, 'here']" in process.communicate("up\np weights + ['here']\nq\n", timeout=60)[0]


@pytest.mark.parametrize("stop", ["breakpoint()", "__import__('pdb').set_trace()"])
def test_a_breakpoint_stops_in_the_call_and_its_result_is_not_kept(project, stop):
    project.claims(f"""
        @seeded
        def train(seed):
            weights = [seed]
            {stop}
            return weights

        def test_it():
            assert train(6) == [6, 7]
    """)
    for typed, status in (("p weights[0] * 7\nweights.append(7)\nc\n", 0), ("c\n", 1)):
        process = project.start("pytest", stdin=subprocess.PIPE)
        out = process.communicate(typed, timeout=60)[0]
        assert (process.returncode, "(Pdb) 42" in out) == (status, not status)


def test_output_logs_and_warnings_arrive(project):
    project.claims("""
        import logging, subprocess, sys, warnings

        @seeded
        def train(seed):
            print("épocha", seed)
            subprocess.run("echo native >&2", shell=True)
            logging.getLogger("model").debug("loss %d", 3)
            warnings.warn("too fast", FutureWarning)
            return sys.stderr.isatty()

        def test_it(capsys, caplog):
            caplog.set_level(logging.DEBUG, "model")
            with pytest.warns(FutureWarning, match="too fast"):
                train(0)
            assert tuple(capsys.readouterr()) == ("épocha 0\\n", "native\\n")
            assert caplog.record_tuples == [("model", logging.DEBUG, "loss 3")]

        @pytest.mark.filterwarnings("error")
        def test_strict():
            with pytest.raises(FutureWarning):
                train(1)

        def test_summary():
            train(2)
            assert False
    """)
    out = project.run().out
    assert "1 failed, 2 passed, 1 warning" in out
    assert "épocha 2" in out.partition("Captured stdout call")[2]


def test_a_progress_bar_shows_while_the_call_runs(project):
    project.claims("""
        import sys

        @seeded
        def train(seed):
            print("\\r 50%", end="", file=sys.stderr)
            time.sleep(1000)

        def test_it():
            train(0)
    """)
    project.start("sh", "-c", "exec pytest -s > log 2>&1")
    assert project.wait_for(" 50%", "log")


STALLS = """
    @seeded
    def train(seed):
        try:
            tally("began")
            time.sleep(1000)
        finally:
            tally("tidied")

    @claim("c")
    def test_c():
        train(0)

    @claim("next")
    def test_next(): ...
"""


def test_a_timeout_ends_the_call_and_shows_where_it_was(project):
    pytest.importorskip("pytest_timeout")
    project.claims(STALLS)
    run = project.run("-p", "timeout", "--timeout=6")
    assert (run.verdicts, project.leftovers()) == ({"c": "error", "next": "supported"}, [])
    assert "time.sleep(1000)" in run.out


def test_ctrl_c_lets_the_call_tidy_up(project):
    project.claims(STALLS)
    process = project.start("pytest")
    project.wait_for("began")
    os.killpg(process.pid, signal.SIGINT)
    assert project.finish(process).status == pytest.ExitCode.INTERRUPTED
    assert (project.calls(), project.leftovers()) == (["began", "tidied"], [])


def test_coverage_counts_the_lines_that_a_call_runs(project, workers):
    pytest.importorskip("pytest_cov")
    project.write("model.py", "RATE = 1\ndef fit():\n    return RATE")
    project.claims("""
        @seeded
        def train(seed):
            import model
            return model.fit()

        @claim("c")
        def test_c():
            assert train(0)
    """)
    run = project.run("-p", "pytest_cov", "--cov=.", workers)
    assert ["model.py", "3", "0", "100%"] in [line.split() for line in run.out.splitlines()]
    assert project.run().computed == "nothing"
