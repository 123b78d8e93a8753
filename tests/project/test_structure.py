"""What the manual says of the package as a whole."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["declare", "stats", "cache", "compute", "lock", "plugin", "writeup", "cli"]


def imports():
    """For each module, those of the package that it imports anywhere."""
    files = [path for path in ROOT.glob("pytest_claims/**/*.py") if "starters" not in path.parts]
    names = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): p
        for p in files
    }
    graph = {}
    for name, path in names.items():
        nodes = [n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.ImportFrom)]
        pairs = [
            (f"{node.module}.{alias.name}", node.module) for node in nodes for alias in node.names
        ]
        graph[name] = {inner if inner in names else outer for inner, outer in pairs} & names.keys()
    return graph


def test_imports_run_one_way():
    graph = imports()
    graphlib.TopologicalSorter(graph).prepare()

    def layer(module):
        return LAYERS.index(part) if (part := [*module.split("."), ""][1]) in LAYERS else -1

    upwards = [
        (a, b) for a, imported in graph.items() for b in imported if layer(b) > layer(a) >= 0
    ]
    assert upwards == []
