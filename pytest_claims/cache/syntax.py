"""Walks over Python's syntax trees. Lock files hold digests of `canonical`, so it cannot change."""

import ast
from collections.abc import Iterator

Chain = tuple[str, ...]
"""A dotted name, split at its dots."""

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def canonical(node: object) -> str:
    """Like `ast.dump`, without the empty fields and string parts that vary between Pythons."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return "f[" + ",".join(part for part in map(canonical, node.values) if part != "''") + "]"
    if isinstance(node, ast.MatchSingleton) and node.value is False:  # not an empty field
        return "MatchSingleton(value=False)"
    if isinstance(node, ast.AST):
        fields = (f"{k}={canonical(v)}" for k, v in ast.iter_fields(node) if v and k != "ctx")
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(map(canonical, node))}]"
    return ascii(node)


def module_level(node: ast.AST) -> Iterator[ast.AST]:
    """A node and all within it that is in the same scope."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from module_level(child)


def chains(node: ast.AST) -> Iterator[Chain]:
    """The dotted names in a node. One that begins with another expression begins with ""."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name) or attributes:
        yield (getattr(node, "id", ""), *attributes)
    for child in ast.iter_child_nodes(node):
        yield from chains(child)
