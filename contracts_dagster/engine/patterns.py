"""ECMA-262 patterns, respelled so that another engine's regular expressions match exactly the same strings."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Flavor:
    """What an engine's regular expressions differ in. `.`, `\\d`, `\\w` and `\\s` are always written out as classes."""

    end: str
    """Matches only at the very end of the string."""
    code_point: Callable[[int], str]
    """Spells one character, both inside a class and outside."""
    lookaround: bool = False
    ascii_boundary: bool = False
    """Whether its `\\b` knows only ASCII words. If not, `\\b` is written as lookaround."""
    most_repeats: int = 1000
    """The largest count in `{m,n}`."""
