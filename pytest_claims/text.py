"""Users' text, written so that it stays text."""

import html
import re


def escape_markdown(text: str) -> str:
    """`text` as one line of Markdown that shows just that, in a table cell too."""
    text = re.sub(r"[\\`*_\[\]{}|~$#^]", r"\\\g<0>", " ".join(text.split()))
    text = re.sub(r"^(\d*)([.)](?= |$)|(?<!\d)[-+=](?![\d.]))", r"\1\\\2", text)
    return re.sub(r"( [<>&](?= ))|[<>&]", lambda sign: sign[1] or html.escape(sign[0]), text)
