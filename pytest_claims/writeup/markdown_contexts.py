"""Where a mark stands in a Markdown document, as CommonMark, MyST, Quarto and Pandoc read it."""

import re
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

Context = Literal["prose", "option", "html", "latex", "maths", "code", "indented"]
"""An option is prose inside YAML or quotes. Indented text is code, but may not be meant so."""

MARK = "citation{}noitatic"

_MOST_NESTED = 20
_MARKED = re.compile(MARK.format(r"(\d+)"))
_OPENS_SPAN = re.compile(r"[`<$]")
_UNRENDERED_HTML = re.compile(r"<!--.*?(?:-->|\Z)|<(pre|code)\b.*?(?:</\1>|\Z)", re.DOTALL)
_ENVIRONMENT = re.compile(r"^\\begin\{([\w*]+)\}.*?(?:(\\end\{\1\})|\Z)", re.DOTALL | re.M)
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}\s*(.*)")
_DIRECTIVE_OPTIONS = re.compile(r"\s*---\n.*?\n\s*---|(?:\s*:[\w-]+:.*?(?:\n|\Z))*", re.DOTALL)
_CELL_OPTION = re.compile(r"^\s*(?:#|//|%%|--)\|.*", re.MULTILINE)
_ROLE = re.compile(r"\{([\w:-]+)\}\Z")
_RAW = re.compile(r"\{=(\w+)\}")
_RAW_FORMATS: dict[str, Context] = {"latex": "latex", "tex": "latex", "html": "html"}
# MyST's directives and roles that hold no Markdown, and the languages of Quarto's cells.
_CODE = """code code-block code-cell sourcecode literal literalinclude doctest testcode testoutput
    jupyter-execute ipython plot mermaid graphviz eval python r julia ojs bash sh sql dot"""
_BODIES: dict[str, Context] = {"math": "maths", **dict.fromkeys(_CODE.split(), "code")}


def contexts(text: str, *, has_cells: bool) -> dict[int, Context]:
    """The context of each `MARK`, by its number. One that is absent stands in prose.

    With `has_cells`, as in Quarto and R Markdown, a fence such as ```{stan} holds code.
    """
    reader = _Reader(has_cells)
    reader.read(text)
    for environment in _ENVIRONMENT.finditer(text):  # which Pandoc passes on, however indented
        if environment[2]:
            is_maths = re.match("equation|align|gather|multline|eqnarray|flalign", environment[1])
            reader.claim(environment[0], "maths" if is_maths else "latex", over=(None, "indented"))
    return reader.found


class _Reader:
    def __init__(self, has_cells: bool) -> None:
        self.found: dict[int, Context] = {}
        self._has_cells = has_cells
        # Most paragraphs hold nothing but prose, so only some are parsed within their lines.
        self._parser = MarkdownIt().enable("table").disable("inline")
        for plugin in (admon_plugin, colon_fence_plugin, deflist_plugin, front_matter_plugin):
            self._parser.use(plugin)
        self._parser.use(footnote_plugin, inline=False, move_to_end=False)
        self._parser.use(
            dollarmath_plugin,
            allow_space=False,
            allow_digits=False,
            allow_blank_lines=False,
            double_inline=True,
        )

    def read(self, text: str, depth: int = 0) -> None:
        for token in self._parser.parse(text) if depth < _MOST_NESTED else ():
            if token.type == "inline":
                self._read_line(token.content)
            elif token.type in ("fence", "colon_fence"):
                self._read_fence(token, depth + 1)
            elif token.type == "front_matter":
                self._read_options(token.content)
            else:
                self._read_leaf(token)

    def claim(
        self, text: str, context: Context, over: tuple[Context | None, ...] = (None,)
    ) -> None:
        for number in map(int, _MARKED.findall(text)):
            if self.found.get(number) in over:
                self.found[number] = context

    def _read_leaf(self, token: Token) -> None:
        if token.type.startswith("html"):
            for unrendered in _UNRENDERED_HTML.finditer(token.content):
                self.claim(unrendered[0], "code")
            self.claim(token.content, "html")
        elif token.type.startswith("math"):
            self.claim(token.content, "maths")
        elif token.type == "code_block":
            self.claim(token.content, "indented")

    def _read_line(self, text: str) -> None:
        if not (_OPENS_SPAN.search(text) and _MARKED.search(text)):
            return
        self._read_spans(self._parser.inline.parse(text, self._parser, {}, []))

    def _read_spans(self, tokens: list[Token]) -> None:
        texts = [token.content if token.type == "text" else "" for token in tokens]
        for token, before, after in zip(tokens, ["", *texts], [*texts[1:], ""], strict=False):
            if token.type != "code_inline":
                self._read_leaf(token)
                self._read_spans(token.children or [])
            elif raw := _RAW.match(after):
                self.claim(token.content, _RAW_FORMATS.get(raw[1], "prose"))
            elif role := _ROLE.search(before):
                self.claim(token.content, _BODIES.get(role[1], "prose"))
            else:
                self.claim(token.content, "code")

    def _read_options(self, text: str) -> None:
        self._read_line(text)
        self.claim(text, "option")

    def _read_fence(self, token: Token, depth: int) -> None:
        info, body = token.info.strip(), token.content
        directive = _DIRECTIVE.fullmatch(info)
        is_cell = self._has_cells and token.type == "fence"
        if raw := _RAW.fullmatch(info):
            self.claim(body, _RAW_FORMATS.get(raw[1], "prose"))
        elif directive and not is_cell:
            name, argument = directive.groups()
            self._read_line(argument)
            options = _DIRECTIVE_OPTIONS.match(body)
            self._read_options(options[0] if options else "")
            body = body[options.end() if options else 0 :]
            if context := _RAW_FORMATS.get(argument) if name == "raw" else _BODIES.get(name):
                self._read_code(body, context)
            else:
                self.read(f"\n{body}", depth)
        elif token.type == "colon_fence":  # a div of Pandoc's
            self._read_options(info)
            self.read(f"\n{body}", depth)
        elif info.startswith("{") and not info.startswith("{{"):
            self._read_options(info)
            self._read_code(body, "code")
        else:
            self.claim(body, "maths" if info == "math" else "code")

    def _read_code(self, body: str, context: Context) -> None:
        self._read_options("\n".join(_CELL_OPTION.findall(body)))
        self.claim(body, context)
