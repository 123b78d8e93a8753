"""A Python file as a row of statements, of which a result depends on all but the provably unused.

A statement is left out if running it only binds names, and nothing that counts mentions those.
A digest sees the others in order, without comments, layout, docstrings or the Python version.

Locks hold these digests, so what a given set of entry names digests to cannot change. More of a
file is made to count by further entry names, such as `fit.__doc__`.
"""

import ast
import copy
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pytest_claims.cache.digests import combined
from pytest_claims.cache.syntax import DEFINITIONS, Chain, canonical, chains, module_level

EVERYTHING = "*"
PYTEST = "<pytest>"
"""Stands for what pytest finds by itself: hooks, marks and automatic fixtures."""
SCRIPT = "<script>"
"""Reported for a file that was executed without being imported. Equivalent to `EVERYTHING`."""
DOCSTRING, SOURCE_TEXT = ".__doc__", ".__source__"
"""Suffixes of a top-level name, or of `EVERYTHING`: its docstrings, or its exact text, count."""
EXACT_TEXT = EVERYTHING + SOURCE_TEXT
_KEYWORDS = "<keywords>"
"""Distinguishes a required keyword-only parameter from one whose default is None."""

_REFLECTION = {"globals", "eval", "exec", "__globals__", "f_globals", "__subclasses__"}
_ANNOTATION_FIELDS = ("annotation", "returns")
_TOOLS = ("pytest", "pytest_claims")
# What is known to register nothing and change nothing, when called or inherited from.
_PURE_MODULES = {*_TOOLS, "abc", "contextlib", "dataclasses", "enum", "math", "typing"}
_PURE = {
    *("dict", "float", "frozenset", "int", "len", "list", "range", "set", "sorted", "str", "tuple"),
    *("frozendict", "sentinel"),
    *("classmethod", "property", "staticmethod", "zip", "object", "Exception", "pathlib.Path"),
    *("functools.cache", "functools.cached_property", "functools.lru_cache", "functools.partial"),
    *("torch.no_grad", "torch.inference_mode", "torch.nn.Module", "torch.utils.data.Dataset"),
    *(
        "lightning.LightningModule",
        "jax.jit",
        "numba.jit",
        "numba.njit",
        *(f"unittest.mock.patch{kind}" for kind in ("", ".object", ".dict")),
    ),
}


class Import(NamedTuple):
    level: int
    """How many dots a relative import begins with."""
    path: Chain
    """Modules, and perhaps an attribute of the last."""
    bound: str
    meaning: Chain
    """What `bound` stands for: less than `path` after `import a.b`."""


class Statement:
    def __init__(self, node: ast.stmt, binds: set[str], *, acts: bool) -> None:
        self.node, self.binds, self.acts = node, binds, acts

    @cached_property
    def text(self) -> str:
        return canonical(self.node)

    @cached_property
    def chains(self) -> set[Chain]:
        return set(chains(self.node))

    @cached_property
    def imports(self) -> list[Import]:
        return [each for node in self._nodes for each in _imports(node)]

    @cached_property
    def strings(self) -> set[str]:
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    @cached_property
    def names(self) -> set[str]:
        """The top-level names that it may use. One in a string may be an annotation."""
        names = {chain[0] for chain in self.chains}
        if names & _REFLECTION or any(_REFLECTION & set(c[1:]) - {"eval"} for c in self.chains):
            return {EVERYTHING}
        annotations = (getattr(node, "annotation", None) for node in self._nodes)
        quoted = (each.value for each in annotations if isinstance(each, ast.Constant))
        return names | {text for text in quoted if isinstance(text, str)}

    @cached_property
    def implied_entries(self) -> set[str]:
        """The entry names that the statement needs in addition to `names`."""
        fields = (getattr(n, field, None) for n in self._nodes for field in _ANNOTATION_FIELDS)
        annotations = (node for field in fields if field for node in ast.walk(field))
        quoted = (str(node.value) for node in annotations if isinstance(node, ast.Constant))
        entries = {name for text in quoted for name in re.findall(r"\w+", text)}
        if self.required_keywords:
            entries.add(_KEYWORDS)
        if _reads_namespace(self.node) or self.names & {"__annotations__", "__annotate__"}:
            entries.add(EVERYTHING)
        return entries

    @cached_property
    def required_keywords(self) -> list[bool]:
        """For each keyword-only parameter with no default or with None, whether it has none."""
        defaults = (d for n in self._nodes if isinstance(n, ast.arguments) for d in n.kw_defaults)
        return [default is None for default in defaults if canonical(default) == "None"]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node))


class Part:
    """What counts of a file, given the names that other code takes from it."""

    def __init__(self, source: Source, entries: frozenset[str]) -> None:
        self._source, statements = source, source.statements
        self.names = {*entries, EVERYTHING} if entries & {SCRIPT, EXACT_TEXT} else set(entries)
        while True:
            whole = EVERYTHING in self.names
            self.statements = [s for s in statements if whole or s.acts or s.binds & self.names]
            mentioned = {name for statement in self.statements for name in statement.names}
            if mentioned <= self.names:
                break
            self.names |= mentioned

    @cached_property
    def digest(self) -> str:
        texts = [statement.text for statement in self.statements]
        if _KEYWORDS in self.names:
            texts.append(str([flag for s in self.statements for flag in s.required_keywords]))
        return combined([*texts, *self._inspected_texts.values()])

    @cached_property
    def definitions(self) -> dict[str, str]:
        texts = {name: s.text for s in self.statements for name in s.binds - {PYTEST}}
        return {
            name: combined([text])[:6] for name, text in (texts | self._inspected_texts).items()
        }

    @cached_property
    def implied_entries(self) -> set[str]:
        """The entry names that its statements need, and that `names` lacks."""
        implied = {name for statement in self.statements for name in statement.implied_entries}
        return implied & {*self._source.defined, EVERYTHING, _KEYWORDS} - self.names

    @cached_property
    def _inspected_texts(self) -> dict[str, str]:
        entries = sorted(name for name in self.names if name.endswith((DOCSTRING, SOURCE_TEXT)))
        return {entry: self._source.get_inspected_text(entry) for entry in entries}

    @cached_property
    def imports(self) -> list[Import]:
        return [each for statement in self.statements for each in statement.imports]

    @cached_property
    def strings(self) -> set[str]:
        return {text for statement in self.statements for text in statement.strings}

    @cached_property
    def foreign(self) -> set[Chain]:
        """The dotted names by which it refers to other modules, with aliases resolved."""
        used = {chain for statement in self.statements for chain in statement.chains}
        found = {each.path for each in self.imports if each.bound == EVERYTHING}
        for each in self.imports:
            found |= {each.meaning + chain[1:] for chain in used if chain[0] == each.bound}
        return found


class Source:
    def __init__(self, path: str, content: bytes, *, without_calls: bool = False) -> None:
        """`without_calls` leaves out the bodies of `@seeded` functions, which run elsewhere."""
        self._path, self._content = path, content
        self._parts: dict[frozenset[str], Part] = {}
        body = _parse_body(content)
        if b"resume" in content:
            _drop_resume_options(body)
        for node in body if without_calls and b"__wrapped__" not in content else ():
            if isinstance(node, ast.FunctionDef) and "seeded" in _marks(node):
                node.body = [ast.Pass()]
        parts = (part for node in body for part in module_level(node))
        self._origins = {each.bound: each.meaning for part in parts for each in _imports(part)}
        self._keeps_docstrings = b"__doc__" in content or b"getdoc" in content
        self._loaded: set[tuple[int, Chain]] = set()
        self.statements = [statement for node in body for statement in self._statements(node)]
        self.defined = {name for statement in self.statements for name in statement.binds}

    @property
    def acts_beyond_importing(self) -> bool:
        return any(
            each.acts and not isinstance(each.node, ast.ImportFrom) for each in self.statements
        )

    def part(self, entries: Iterable[str]) -> Part:
        if (key := frozenset(entries)) not in self._parts:
            self._parts[key] = Part(self, key)
        return self._parts[key]

    def get_inspected_text(self, entry: str) -> str:
        """Return the docstrings or the source text for an `entry` that has one of the suffixes."""
        name = entry.rpartition(".")[0]
        body = _parse_body(self._content)  # `statements` have lost their docstrings
        indices = [
            index
            for index, node in enumerate(body)
            if name == EVERYTHING or any(name in _bound(part) for part in module_level(node))
        ]
        if entry.endswith(DOCSTRING):
            nodes = (node for index in indices for node in ast.walk(body[index]))
            values = (node.value for node in nodes if isinstance(node, ast.Expr))
            return canonical([value for value in values if isinstance(value, ast.Constant)])
        try:
            lines = decode_source(self._content).split("\n")
            starts = [min(n.lineno for n in (s, *getattr(s, "decorator_list", ()))) for s in body]
        except SyntaxError, ValueError, AttributeError:  # the file does not parse
            return ascii(self._content)
        if name == EVERYTHING:
            return ascii(lines)
        # As for `inspect.getsource`, indented comments after the last statement belong to a block.
        blocks = [
            lines[start - 1 : node.end_lineno]
            + [line for line in lines[node.end_lineno : end - 1] if re.match(r"\s+#", line)]
            for node, (start, end) in zip(body, pairwise([*starts, len(lines) + 1]), strict=True)
        ]
        return ascii([blocks[index] for index in indices])

    def _statements(self, node: ast.stmt) -> Iterator[Statement]:
        match node:
            case ast.Import() | ast.ImportFrom():
                yield from self._split(node)
            case ast.If(test, orelse=[]) if _never_on_import(test):
                yield Statement(node, set(), acts=False)
            case ast.Expr(ast.Constant()) if not self._keeps_docstrings:
                pass
            case _:
                binds = {name for part in module_level(node) for name in _bound(part)}
                acts = not self._only_binds(node)
                if not (acts or self._keeps_docstrings):  # what acts may hand them to a library
                    _drop_docstrings(node)
                if any(name.startswith("__") for name in binds):  # Python itself looks these up
                    acts = True
                yield Statement(
                    node, binds | {PYTEST} if _is_for_pytest(node, binds) else binds, acts=acts
                )

    def _split(self, node: ast.Import | ast.ImportFrom) -> Iterator[Statement]:
        """Loading a module acts, the first time; binding a name from it does not.

        A lazy import only binds: its module is loaded by the statements that use the name.
        """
        for alias, each in zip(node.names, _imports(node), strict=True):
            module = each.path[:-1] if isinstance(node, ast.ImportFrom) else each.path
            loads = each.path if module == each.path or self._may_be_module(each) else module
            top = "" if each.level else each.path[0]
            is_inert = top in sys.stdlib_module_names or top in _TOOLS
            if not (is_inert or node.is_lazy) and (each.level, loads) not in self._loaded:
                self._loaded.add((each.level, loads))
                loading = ast.ImportFrom(".".join(loads), [ast.alias("")], each.level)
                yield Statement(loading, set(), acts=True)
            binding = copy.replace(node, names=[alias], is_lazy=node.is_lazy and not is_inert)
            acts = each.bound == EVERYTHING or top == "__future__"
            yield Statement(binding, {each.bound}, acts=acts)

    def _may_be_module(self, imported: Import) -> bool:
        """Whether `from a import b` may load a module b, as far as the folders nearby tell."""
        *package, name = imported.path
        parents = Path(self._path).parents
        nearby = [place for folder in parents for place in (folder, folder / "src")]
        for folder in parents[imported.level - 1 : imported.level] if imported.level else nearby:
            if os.path.isfile(f"{(place := folder.joinpath(*package))}.py"):
                return False
            if any(place.glob("*.py")):
                return (place / name).is_dir() or any(place.glob(f"{name}.*"))
        return True

    def _only_binds(self, node: ast.AST) -> bool:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
                return all(map(self._is_pure, node.decorator_list)) and all(
                    map(self._only_binds, defaults)
                )
            case ast.ClassDef(keywords=[]):
                hooks = (*node.bases, *node.decorator_list)
                return all(map(self._is_pure, hooks)) and all(map(self._only_binds, node.body))
            case ast.Call() if not self._is_pure(node.func):
                return False
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return False
            case ast.Lambda():
                return self._only_binds(node.args)
            case ast.stmt() if not isinstance(
                node, ast.Assign | ast.AnnAssign | ast.Expr | ast.Pass
            ):
                return False
        return all(map(self._only_binds, ast.iter_child_nodes(node)))

    def _is_pure(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return self._only_binds(node)
        first, *rest = ast.unparse(node).split(".")
        path = (*self._origins.get(first, (first,)), *rest)
        starred = first not in self._origins and self._origins.get(EVERYTHING, ("",))[0] in _TOOLS
        if starred and first in sys.modules["pytest_claims"].__all__:
            return True
        return ".".join(path) in _PURE or (first in self._origins and path[0] in _PURE_MODULES)


parse = lru_cache(maxsize=4096)(Source)


def read_source(path: str) -> Source:
    """A file that is absent counts as empty."""
    return parse(path, Path(path).read_bytes() if os.path.isfile(path) else b"")


def normalize_entries(entries: Iterable[str]) -> frozenset[str]:
    """Return `entries` without the names that a more inclusive one among them covers."""
    names = frozenset(EVERYTHING if name == SCRIPT else name for name in entries)
    if EXACT_TEXT in names:
        return frozenset({EVERYTHING, EXACT_TEXT})
    if EVERYTHING + DOCSTRING in names:
        names = frozenset(n for n in names if n.startswith(EVERYTHING) or not n.endswith(DOCSTRING))
    if EVERYTHING in names:
        suffixes = (EVERYTHING, DOCSTRING, SOURCE_TEXT, _KEYWORDS)
        return frozenset(name for name in names if name.endswith(suffixes))
    return names


def _parse_body(content: bytes) -> list[ast.stmt]:
    try:
        return ast.parse(content).body
    except SyntaxError, ValueError, RecursionError:
        return [ast.Delete([ast.Constant(content)])]


def _drop_resume_options(body: list[ast.stmt]) -> None:
    """Remove a constant `resume=` from `@seeded` decorators, since no result depends on it."""
    for node in (node for statement in body for node in ast.walk(statement)):
        for index, call in enumerate(decorators := getattr(node, "decorator_list", [])):
            match call:
                case ast.Call(ast.Name("seeded") | ast.Attribute(attr="seeded"), [], [_, *_]):
                    call.keywords = [
                        keyword
                        for keyword in call.keywords
                        if keyword.arg != "resume" or not isinstance(keyword.value, ast.Constant)
                    ]
                    decorators[index] = call if call.keywords else call.func


def _reads_namespace(node: ast.AST) -> bool:
    """Whether `node` calls `locals()`, `vars()` or `dir()` in the module's own scope."""
    match node:
        case ast.Call(ast.Name("locals" | "vars" | "dir"), []):
            return True
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
            body = node.body if isinstance(node.body, list) else [node.body]
            return any(_reads_namespace(n) for n in ast.iter_child_nodes(node) if n not in body)
    return any(map(_reads_namespace, ast.iter_child_nodes(node)))


def _never_on_import(test: ast.expr) -> bool:
    return ast.unparse(test) in ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


def _is_for_pytest(node: ast.stmt, binds: set[str]) -> bool:
    decorators = getattr(node, "decorator_list", ())
    automatic = any(k.arg == "autouse" for d in decorators for k in getattr(d, "keywords", ()))
    return automatic or any(name.startswith(("pytest", "setup_")) for name in binds - {"pytest"})


def _bound(node: ast.AST) -> list[str]:
    if isinstance(node, DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    return [each.bound for each in _imports(node)]


def _imports(node: ast.AST) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            path = tuple(alias.name.split("."))
            yield Import(0, path, alias.asname or path[0], path if alias.asname else path[:1])
    elif isinstance(node, ast.ImportFrom):
        module = tuple(node.module.split(".")) if node.module else ()
        for alias in node.names:
            path = (*module, alias.name)
            yield Import(node.level, path, alias.asname or alias.name, path)


def _marks(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> set[str]:
    return {chain[-1] for each in node.decorator_list for chain in chains(each)}


def _drop_docstrings(top: ast.stmt) -> None:
    """Remove them all but those of claims and measures, which get cited."""
    for node in ast.walk(top):
        if isinstance(node, DEFINITIONS) and (docstring := ast.get_docstring(node)) is not None:
            cited = not _marks(node).isdisjoint({"claim", "measure"})
            node.body[:1] = [ast.Expr(ast.Constant(" ".join(docstring.split())))] if cited else []
            node.body = node.body or [ast.Pass()]
