"""Beside other plugins, without xdist, and without POSIX."""

import pytest

CLAIMS = """
    @seeded
    def train(seed):
        time.sleep(0.05)
        return random.random()

    @pytest.mark.parametrize("n", range(3))
    @claim("c", median=above(0))
    def test_c(seed, n):
        return train(seed) + random.random()
"""


@pytest.mark.parametrize(
    "options",
    [
        "-p randomly",
        "-p randomly -n2",
        "-p pytest_cov --cov=. -n2",
        "-p pytest_cov --cov=.",
        "-p timeout --timeout=60 -n2",
        "-n2 --dist=worksteal",
        "-n2 --dist=loadfile",
        "--import-mode=importlib",
    ],
)
def test_values_are_the_same_and_the_cache_serves_both(project, options):
    project.claims(CLAIMS)
    beside = project.run(*options.split())
    assert beside.status == 0
    assert "computed: nothing" in project.run().out
    project.write("pytest.ini", "[pytest]\npythonpath = .\naddopts = -p claims -p no:xdist")
    assert project.run("--claims-cache=other").values == beside.values


def test_a_timeout_is_an_error_and_no_failed_seed(project, workers):
    project.claims("""
        @claim("c", rate=above(0.5), expect="refuted", because="it is slow")
        def test_c(seed):
            time.sleep(1000)
    """)
    assert project.run("-p", "timeout", "--timeout=1", workers).verdicts == {"c": "error"}


def test_windows_is_told_to_use_wsl_and_its_other_tests_run(project):
    project.write("windows/sitecustomize.py", "import sys\nsys.modules['fcntl'] = None")
    project.write("test_plain.py", "def test_plain(): assert True")
    env = {"PYTHONPATH": str(project.root / "windows")}
    assert project.command("pytest", env=env).status == 0
    project.claims(CLAIMS)
    for command in (["pytest"], ["pytest", "--claims-update"], ["pytest-claims", "cache"]):
        run = project.command(*command, env=env)
        assert run.status
        assert "on Windows, use WSL" in run.out
        assert "INTERNALERROR" not in run.out
