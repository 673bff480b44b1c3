"""Rewrites text so that no chat or mail client turns it into a mention, a link or markup."""

import re
import unicodedata

# Check names have dots too (`amount.range`), so a bare host counts only by a path or a common ending.
_ENDINGS = "com|net|org|io|co|dev|app|info|biz|xyz|me|ly|ai|gg|ru|cn|de|uk|us|eu|example"
_MARKUP = [
    (re.compile(r"://"), "[:]//"),
    (re.compile(r"(?i)\b(mailto|javascript|tel):(?=\S)"), r"\1[:]"),
    (re.compile(rf"(?i)(?<=\bwww)\.|(?<=\w)\.(?=(?:{_ENDINGS})\b|[a-z]{{2,24}}/)"), "[.]"),
    (re.compile(r"<(?=[^\W\d]|[/!@#:])"), "‹"),
    (re.compile(r"@(?=[^\W\d]|[!&\[*])"), "[at]"),
    (re.compile(r"\]\("), "] ("),
]


def sanitized(text: str, most: int = 500) -> str:
    """One line of at most `most` characters, in which addresses are spelled `https[:]//host[.]com` and `[at]here`."""
    line = " ".join(text[: most * 2].split())
    # Control and format characters could rewrite a terminal, reverse the text, or split a word that we look for.
    line = "".join(character for character in line if unicodedata.category(character) not in ("Cc", "Cf", "Cs"))
    for pattern, replacement in _MARKUP:
        line = pattern.sub(replacement, line)
    return clipped(line, most)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
