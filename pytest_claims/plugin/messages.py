"""An error's text, made fit for a record that is committed and published."""

import re
from pathlib import Path

_LONGEST = 500
_PRIVATE = {
    r"\x1b\[[\d;]*m": "",  # colours
    r" at 0x[0-9a-fA-F]+": "",
    r"(?<=://)[^\s/@]+@": "",  # a URL's password
    r"(://[^\s?]+)\?[^\s'\"]+": r"\1",  # and its tokens
    r"(?<=['\"])(?:[A-Za-z]:\\|/)[^'\"\n]*[/\\]": "…/",  # the folders of an absolute path
    r"(?<![^\s(\[=,])(?:[A-Za-z]:\\|/)\S*[/\\]": "…/",
}


def for_record(text: str, root: Path) -> str:
    """`text` cut short, and without this machine's paths and addresses or a URL's secrets."""
    text = text.replace(f"{root}/", "")[: 4 * _LONGEST]
    for pattern, replacement in _PRIVATE.items():
        text = re.sub(pattern, replacement, text)
    text = text.encode(errors="backslashreplace").decode().strip()
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
