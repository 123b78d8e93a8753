"""A digest of code that stays the same when `depends=` or `ignore=` is added to `@seeded`."""

import ast
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pytest_claims.cache.source import SOURCE_TEXT, parse


class _OptionRemover(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func).rpartition(".")[2] != "seeded":
            return self.generic_visit(node)
        node.keywords = [k for k in node.keywords if k.arg not in ("depends", "ignore")]
        return node if node.args or node.keywords else node.func


def hash_without_options(path: str, entries: Collection[str]) -> str:
    """Return the digest of the part of the Python file `path` that the names `entries` reach.

    It is empty if the file does not parse, or if its exact text counts.
    """
    if any(entry.endswith(SOURCE_TEXT) for entry in entries):
        return ""
    with suppress(OSError, SyntaxError, ValueError):
        tree = _OptionRemover().visit(ast.parse(Path(path).read_bytes()))
        return parse(path, ast.unparse(tree).encode()).part(entries).digest
    return ""
