"""The digests of code in locks of format 1, by which their results still go stale."""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from pytest_claims.cache.digests import combined
from pytest_claims.cache.syntax import DEFINITIONS, canonical, chains, module_level

_EFFECTS = "<module>"


class Source:
    """A file as its top-level names. One that does not parse counts as empty."""

    def __init__(self, content: bytes) -> None:
        tree = ast.Module([], [])
        with suppress(SyntaxError, ValueError):
            tree = ast.parse(content)
        if b"__doc__" not in content:
            _drop_docstrings(tree)
        self._statements: dict[str, list[ast.stmt]] = defaultdict(list)
        for node in _split_imports(tree.body):
            if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
                node.body = [ast.Pass()]
            parts = list(module_level(node))
            names = {name for part in parts for name in _bound(part)}
            if "*" in names or any(map(_acts, parts)):
                names.add(_EFFECTS)
            for name in names:
                self._statements[name].append(node)
        self._digests: dict[str, str] = {}

    def digest(self, names: list[str]) -> str:
        for name in set(names) - self._digests.keys():
            text = "\n".join(map(canonical, self._statements[name]))
            self._digests[name] = hashlib.sha256(text.encode()).hexdigest()[:16]
        return combined(self._digests[name] for name in names)


def _split_imports(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                fields = {**dict(ast.iter_fields(node)), "names": [alias]}
                yield ast.copy_location(type(node)(**fields), node)
        else:
            yield node


def _acts(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Attribute | ast.Subscript):
        return isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.AugAssign | ast.Delete | ast.With | ast.Raise)


def _bound(node: ast.AST) -> list[str]:
    if isinstance(node, DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    return []


def _drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, DEFINITIONS) and (docstring := ast.get_docstring(node)) is not None:
            marks = (next((c for c in chains(each) if c[0]), ("",)) for each in node.decorator_list)
            if any(mark[-1] == "claim" for mark in marks):
                node.body[0] = ast.Expr(ast.Constant(" ".join(docstring.split())))
            else:
                node.body = node.body[1:] or [ast.Pass()]
