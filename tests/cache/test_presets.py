"""A variable that a call or its libraries set is no input from the caller."""

import pytest

MODEL = """
    import os
    from pytest_claims import seeded
    from tally import tally

    @seeded
    def train(seed):
        import framework
        tally(seed)
        saved = dict(os.environ)
        framework.seed_everything(seed)
        seen = framework.settings()
        os.environ.update(saved)
        return *seen, framework.last_seed()
"""
FRAMEWORK = """
    import os, sys
    os.environ["PYTORCH_CHECK"] = "1"
    os.environ.setdefault("FRAMEWORK_MODE", "fast")

    def seed_everything(seed):
        os.environ["FRAMEWORK_SEED"] = str(seed)

    def settings():
        return os.environ["FRAMEWORK_MODE"], os.environ["FRAMEWORK_SEED"]

    def last_seed():
        print("started by", *sys.argv, file=sys.stderr)
        return os.environ["FRAMEWORK_RESTORED"]
"""


@pytest.fixture
def train(project):
    project.write("../site-packages/framework.py", FRAMEWORK)
    project.write("../site-packages/framework-1.dist-info/METADATA", "Name: framework\nVersion: 1")
    project.write("../site-packages/framework-1.dist-info/RECORD", "framework.py,,\n")
    project.write("model.py", MODEL)
    project.env |= {"PYTHONPATH": f"{project.root.parent}/site-packages", "FRAMEWORK_RESTORED": "a"}

    def train(first="pass", **variables):
        script = f"from model import train; {first}; print(*train(0))"
        return project.command("python", "-c", script, env=variables).out.split()[-3:]

    assert (train(), project.calls()) == (["fast", "0", "a"], ["0"])
    return train


def test_a_caller_that_has_used_the_library_is_served(project, train):
    assert train("import framework; framework.seed_everything(7)") == ["fast", "0", "a"]
    assert project.calls() == []


def test_a_library_that_quotes_the_command_line_does_not_make_it_count(project, train):
    assert train("import sys; sys.argv.append('-q')") == ["fast", "0", "a"]
    assert project.calls() == []


def test_another_value_than_the_librarys_default_counts(train):
    assert train(FRAMEWORK_MODE="exact") == ["exact", "0", "a"]


def test_a_variable_that_is_put_back_is_the_callers(train):
    assert train(FRAMEWORK_RESTORED="b") == ["fast", "0", "b"]
