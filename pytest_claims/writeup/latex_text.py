"""Text and numerals as LaTeX that compiles under any preamble."""

import re
import unicodedata
from functools import cache

lazy from pylatexenc.latexencode import unicode_to_latex

# Commands that LaTeX defines, but that its default font encoding has no glyph for.
_NEEDS_T1 = re.compile(
    r"\\(k|DH|dh|DJ|dj|NG|ng|TH|th|guil\w+|quote\w+base|textquotedbl)(?![a-zA-Z])"
)
# pylatexenc's commands for these are defined under some preambles, yet stop the build.
_BROKEN = "ƕəɛʔʞΐϒ⊏⊐♭♮♯⟿"
# Each of these would form a ligature with its like, or is a shorthand under babel.
_ASCII = {"-": "-{}", "'": "'{}", ",": ",{}", "`": r"\textasciigrave{}", "|": r"\textbar{}"}
_SIGN = re.compile(r"e(-\d+)|[-∞±]")


def escape(text: str) -> str:
    """`text` as ASCII LaTeX. A character that the document cannot set shows its code point."""
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def portable(text: str) -> str:
    """`text` for a document that does not input `claims.tex`. Only ASCII is escaped."""
    return "".join(_character(each) if each.isascii() else each for each in " ".join(text.split()))


def numerals(text: str) -> str:
    """Rounded numbers, in the font around them, in text or in maths."""
    text = _SIGN.sub(lambda sign: rf"\ensuremath{{{_sign(sign)}}}", text.replace(" ± ", "±"))
    return text.replace("%", r"\%").replace(" ", "~")


def maths(text: str) -> str:
    """Rounded numbers for a formula, which MathJax and KaTeX read as LaTeX does."""
    return _SIGN.sub(lambda sign: "-" if sign[0] == "-" else _sign(sign), text).replace("%", r"\%")


def _sign(match: re.Match[str]) -> str:
    if match[1]:
        return rf"{{}}\times10^{{{match[1]}}}"
    return {"-": "{-}", "∞": r"\infty", "±": r"{}\pm{}"}[match[0]]


@cache
def _character(character: str) -> str:
    if character in _ASCII:
        return _ASCII[character]
    if character.isascii() and (character.isalnum() or character in " .:;!?()/+=*@"):
        return character
    code_point = f"{{[U+{ord(character):04X}]}}"
    latex: str = unicode_to_latex(character, unknown_char_warning=False)
    if character in _BROKEN or not (latex.isascii() and latex.isprintable()):
        return code_point
    commands = set(re.findall(r"\\([a-zA-Z]+)", latex)) - {"ensuremath"}
    latex = rf"{{\fontencoding{{T1}}\selectfont{latex}}}" if _NEEDS_T1.search(latex) else latex
    for command in () if character.isascii() else sorted(commands):
        # Cyrillic needs its font encoding to be the current one.
        name = (
            rf"\ClaimsEncoding\string\{command}" if command.lower().startswith("cyr") else command
        )
        latex = rf"\ClaimsIfDefined{{{name}}}{{{latex}}}{{{code_point}}}"
    return f"{{{latex}}}"
