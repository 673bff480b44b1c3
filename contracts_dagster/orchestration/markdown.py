"""Text for the places where the Dagster UI renders Markdown: descriptions and `md` metadata."""

import re

INLINE_LENGTH = 1000
"""Metadata of this length or more is put behind a click."""
_MARKUP = re.compile(
    r"""[`*~]
    | \\(?=[!-/:-@\[-`{-~]|$)
    | (?<![^\W_])_ | _(?![^\W_])
    | <(?=[A-Za-z/!?]|\S*@\S*>)
    | &(?=\#?\w+;)
    | (?<=\])\( | ^\(
    | ^[-+=#>\[]""",
    re.VERBOSE,
)
_NUMBERED = re.compile(r"^(\d+)(?=[.)](\s|$))")


def escaped(text: str) -> str:
    """One line that is shown as it is written. Only what could be markup is escaped, since logs show it unrendered."""
    line = " ".join(filter(None, map(str.strip, text.splitlines())))
    return _NUMBERED.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", line))


def code_block(text: str) -> str:
    """Indented, so that JSON is still JSON."""
    return "    " + text.replace("\n", "\n    ")


def link(label: str, url: str) -> str:
    """`url` must have been quoted."""
    words = re.sub(r"(?<!^\\)[\[\]]", r"\\\g<0>", escaped(label))
    return f"[{words}]({url.replace('(', '%28').replace(')', '%29')})"
