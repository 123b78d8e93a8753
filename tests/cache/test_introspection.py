"""Constants, docstrings and source text that are reached through frames and `inspect`."""

import pytest

LIBRARY = """
    import inspect, sys

    def look_up(name):
        return sys._getframe(1).f_globals[name]

    def get_caller_name():
        return inspect.currentframe().f_back.f_globals["__name__"]

    def describe(tools):
        return [tool.__doc__ for tool in tools]

    def describe_first(tools):
        return getattr(tools[0], "__doc__", None)
"""
TOOLS = '''
    """Module 1."""
    import functools

    class Base:
        """Base 1."""

    @functools.cache
    def search():
        """Search 1."""

    def rank():
        return 0
        # Comment 1.

    # Heading 1.
    def plot():
        """Plot 1."""
'''
# For each function: its body, and the edit that changes its result.
READERS = {
    "frame": ("library.look_up('LIMIT')", "LIMIT = 1"),
    "docstring": ("library.describe([tools.search])", "Search 1"),
    "inherited": ("inspect.getdoc(type('Child', (tools.Base,), {}))", "Base 1"),
    "source": ("inspect.getsource(tools.rank)", "Comment 1"),
    "operand": ("library.describe_first([prompts.ask])", "Ask 1"),
    "caller": ("library.get_caller_name(), tools.plot()", "nothing"),
}


@pytest.mark.parametrize("decorator", ["@seeded", ""], ids=["call", "test"])
def test_only_what_was_introspected_counts(project, decorator):
    project.env["PYTHONPATH"] = "../site-packages"
    project.write("../site-packages/library.py", LIBRARY)
    project.write("tools.py", TOOLS)
    project.write("prompts.py", 'def ask():\n    """Ask 1."""')
    for name, (body, _) in READERS.items():
        imports = "import inspect, library, " + ("prompts" if name == "operand" else "tools")
        project.write(f"{name}_model.py", f"{imports}\nLIMIT = 1\ndef read(): return {body}")
        project.claims(f"""
            import {name}_model

            {decorator}
            def {name}(seed):
                tally("{name}")
                return {name}_model.read()

            @claim("{name}")
            def test_it():
                record(value=repr({name}(0)))
        """, f"test_{name}.py")  # fmt: skip
    project.write("draft.md", "\n".join(f"{{{{claim {name}}}}}" for name in READERS))
    before = project.run("--claims-update").claims
    project.calls()

    project.edit("caller_model.py", "LIMIT = 1", "LIMIT = 2")
    for text in ("Module", "Heading", "Plot"):
        project.edit("tools.py", f"{text} 1", f"{text} 2")
    assert project.command("pytest-claims", "check", "draft.md").status == 0

    changed = READERS.keys() - {"caller"}
    for name in changed:
        file = {"frame": "frame_model.py", "operand": "prompts.py"}.get(name, "tools.py")
        project.edit(file, old := READERS[name][1], old.replace("1", "2"))
    report = project.command("pytest-claims", "check", "draft.md").out
    assert {name for name in READERS if f"claim '{name}' is stale" in report} == changed
    after = project.run().claims
    assert {n for n in READERS if before[n]["recorded"] != after[n]["recorded"]} == changed
    assert set(project.calls()) == (changed if decorator else set(READERS))


def test_names_that_only_generated_code_or_a_closure_imports_count(project):
    project.write("model.py", """
        import sys
        def small(): return 1
        FIT = getattr(sys.modules[__name__], "sm" + "all")
        RATE = 1
        STEPS = 1
    """)  # fmt: skip
    project.claims("""
        @seeded
        def train(seed, function):
            import model
            exec("from model import RATE", scope := {})
            return model.FIT(), scope["RATE"], function()

        @claim("c")
        def test_c():
            def get_steps():
                from model import STEPS
                return STEPS
            record(total=sum(train(0, get_steps)))
    """)
    totals = []
    for old in ("", "return 1", "RATE = 1", "STEPS = 1"):
        project.edit("model.py", old, old.replace("1", "2"))
        totals += project.run().claims["c"]["recorded"]["total"]
    assert totals == [3, 4, 5, 6]
