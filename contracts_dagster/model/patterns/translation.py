"""Regular expressions, respelled so that another engine matches exactly the same strings."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

Ranges = tuple[tuple[int, int], ...]
"""A set of characters, as sorted runs of code points."""


@dataclass(frozen=True, kw_only=True)
class Flavor:
    """How a pattern is written for an engine. `.`, `\\d`, `\\w` and `\\s` are always written out as classes."""

    end: str
    """Matches only at the very end of the string."""
    code_point: Callable[[int], str] = lambda point: f"\\x{{{point:X}}}"
    """Spells a character that is not printable, both inside a class and outside. By default as RE2 and Java do."""
    group: str = "(?:"
    """Opens a group."""
    lookaround: bool = False
    ascii_boundary: bool = False
    """Whether its `\\b` knows only ASCII words. If not, `\\b` is written as lookaround."""
    most_repeats: int = 1000
    """The largest count in `{m,n}`."""
    accepts: Callable[[str], bool] = lambda _: True
    """A last test of the respelled pattern."""


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """How a pattern is read."""

    spaces: Ranges
    line_ends: Ranges
    """What `.` does not match."""
    hex_escape: re.Pattern[str]
    posix_classes: bool = False
    """Whether a class may hold `[:alpha:]`, and may start with a literal `]`."""


@dataclass(frozen=True)
class Repeat:
    least: int
    most: int | None


Token = Ranges | Repeat | str
"""Text is one of `^`, `$`, `|`, `)`, `\\b`, `\\B` or the opening of a group."""

_SPACES = (0x20, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF)
ECMA_262 = Syntax(
    spaces=((0x09, 0x0D), (0x2000, 0x200A), *((point, point) for point in _SPACES)),
    line_ends=((0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)),
    hex_escape=re.compile(r"\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4}))"),
)
"""A contract's patterns."""
RE2 = Syntax(
    spaces=((0x09, 0x0A), (0x0C, 0x0D), (0x20, 0x20)),
    line_ends=((0x0A, 0x0A),),
    hex_escape=re.compile(r"\\x(?:([0-9A-Fa-f]{2})|\{((?:10|0?[0-9A-Fa-f])?[0-9A-Fa-f]{1,4})\})"),
    posix_classes=True,
)
"""DuckDB's patterns, and so those in a SQL rule."""
WORD_CHARACTERS: Ranges = ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A))

_LAST = 0x10FFFF
_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8}
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_WORD = "[0-9A-Z_a-z]"
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]{1,9})(,([0-9]{0,9}))?\})\??")
_GROUP = re.compile(r"\((?:\?(?::|<?[=!]|<\w+>)|(?!\?))")


class _Inexpressible(Exception):
    """It has no respelling: a back reference, a Unicode property, a modifier or a legacy escape."""


@lru_cache(maxsize=4096)
def respell(pattern: str, flavor: Flavor, syntax: Syntax = ECMA_262) -> str | None:
    """None if the flavor cannot say it."""
    try:
        parts = tokens(pattern, syntax)
        spelling = None if parts is None else "".join(_spelled(token, flavor) for token in parts)
    except _Inexpressible:
        return None
    # DuckDB's optimizer takes an empty group for an anchor.
    return None if spelling is None or "(?:)" in spelling or not flavor.accepts(spelling) else spelling


def tokens(pattern: str, syntax: Syntax = ECMA_262) -> list[Token] | None:
    """The parts of a valid pattern, or None if it uses more than classes, groups, repeats and assertions."""
    parts: list[Token] = []
    at = 0
    try:
        while at < len(pattern):
            token, at = _token(pattern, at, syntax)
            parts.append(token)
    except _Inexpressible:
        return None
    return parts


def is_small(pattern: str, syntax: Syntax = ECMA_262) -> bool:
    """Whether every engine is sure to compile it. Engines write counted repeats out, and refuse what grows too large.

    RE2 takes nested counts up to a product of 1,000, and was seen to take 8,000 wide classes in all.
    """
    groups = [[(0, 1)]]  # For each part of each open group: its size when written out, and its product of counts.
    for token in tokens(pattern, syntax) or ():
        if isinstance(token, Repeat):
            count = token.most or token.least or 1
            size, product = groups[-1].pop()
            groups[-1].append((size * count, product * count))
        elif isinstance(token, str) and token.startswith("("):
            groups.append([(0, 1)])
        else:
            sizes, products = zip(*groups.pop(), strict=True) if token == ")" else ((1,), (1,))
            groups[-1].append((sum(sizes), max(products)))
    return sum(size for size, _ in groups[0]) <= 5000 and max(product for _, product in groups[0]) <= 1000


def _token(pattern: str, at: int, syntax: Syntax) -> tuple[Token, int]:
    first = pattern[at]
    if repeat := _REPEAT.match(pattern, at):
        # Whether a repeat is lazy makes no difference to whether there is a match.
        if repeat[1]:
            return Repeat(int(repeat[1] == "+"), 1 if repeat[1] == "?" else None), repeat.end()
        most = int(repeat[4]) if repeat[4] else None if repeat[3] else int(repeat[2])
        return Repeat(int(repeat[2]), most), repeat.end()
    if first == "(":
        if not (group := _GROUP.match(pattern, at)):
            raise _Inexpressible
        return group[0] if group[0][-1] in "=!" else "(?:", group.end()
    if first in "^$|)":
        return first, at + 1
    if pattern[at : at + 2] in _BOUNDARIES:
        return pattern[at : at + 2], at + 2
    if first == ".":
        return _complement(syntax.line_ends), at + 1
    if first == "{" and pattern[at + 1 : at + 2].isdigit():
        raise _Inexpressible
    return _class(pattern, at + 1, syntax) if first == "[" else _character(pattern, at, syntax)


def _class(pattern: str, at: int, syntax: Syntax) -> tuple[Ranges, int]:
    negated = pattern.startswith("^", at)
    at += negated
    runs: list[tuple[int, int]] = []
    if syntax.posix_classes and pattern.startswith("]", at):
        raise _Inexpressible
    while not pattern.startswith("]", at):
        if syntax.posix_classes and pattern.startswith("[:", at):
            raise _Inexpressible
        low, at = _character(pattern, at, syntax)
        if pattern.startswith("-", at) and not pattern.startswith("-]", at):
            high, at = _character(pattern, at + 1, syntax)
            single = all(len(side) == 1 and side[0][0] == side[0][1] for side in (low, high))
            runs += [(low[0][0], high[0][0])] if single else [*low, (0x2D, 0x2D), *high]
        else:
            runs += low
    return _complement(runs) if negated else _merged(runs), at + 1


def _character(pattern: str, at: int, syntax: Syntax) -> tuple[Ranges, int]:
    first, second = pattern[at : at + 1], pattern[at + 1 : at + 2]
    if not first or (first == "\\" and not second):
        raise _Inexpressible
    if first != "\\":
        point, end = ord(first), at + 1
    elif runs := {"d": WORD_CHARACTERS[:1], "w": WORD_CHARACTERS, "s": syntax.spaces}.get(second.lower()):
        return _complement(runs) if second.isupper() else _merged(runs), at + 2
    elif digits := syntax.hex_escape.match(pattern, at):
        point, end = int(digits[1] or digits[2], 16), digits.end()
    elif second in _CONTROLS or not (second.isascii() and second.isalnum()):
        point, end = _CONTROLS.get(second, ord(second)), at + 2
    else:
        raise _Inexpressible
    if 0xD800 <= point <= 0xDFFF:
        raise _Inexpressible
    return ((point, point),), end


def _merged(runs: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(runs):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def _complement(runs: Iterable[tuple[int, int]]) -> Ranges:
    edges = [(-1, -1), *_merged(runs), (_LAST + 1, _LAST + 1)]
    return tuple((a[1] + 1, b[0] - 1) for a, b in pairwise(edges) if a[1] + 1 < b[0])


def _spelled(token: Token, flavor: Flavor) -> str:
    if isinstance(token, Repeat):
        if max(token.least, token.most or 0) > flavor.most_repeats:
            raise _Inexpressible
        counts = f"{{{token.least}}}" if token.least == token.most else f"{{{token.least},{token.most or ''}}}"
        return {"{0,}": "*", "{1,}": "+", "{0,1}": "?"}.get(counts, counts)
    if isinstance(token, tuple):
        return _spelled_class(token, flavor)
    # Between the bytes of one character, an engine that works on bytes finds a \B.
    if token == r"\b" and flavor.ascii_boundary:
        return token
    if (token in _BOUNDARIES or token[-1] in "=!") and not flavor.lookaround:
        raise _Inexpressible
    return {"$": flavor.end, "(?:": flavor.group, **_BOUNDARIES}.get(token, token)


def _spelled_class(runs: Ranges, flavor: Flavor) -> str:
    def one(point: int, special: str = "\\[]^-{") -> str:
        character = chr(point)
        if character in special:
            return f"\\{character}"
        readable = character.isprintable() if point < 128 else character.isalpha()
        return character if readable else _ESCAPES.get(character) or flavor.code_point(point)

    if len(runs) == 1 and runs[0][0] == runs[0][1]:
        return one(runs[0][0], "\\[]^{}.+*?()|$")
    negated = not runs or (runs[0][0] == 0 and runs[-1][1] == _LAST and len(runs) > 1)
    shown = _complement(runs) if negated else runs
    members = (one(low) if low == high else f"{one(low)}{'-' * (high > low + 1)}{one(high)}" for low, high in shown)
    return f"[{'^' * negated}{''.join(members)}]"


def _compiles_in_python(pattern: str) -> bool:
    """It refuses a lookbehind whose width varies."""
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False


PYTHON = Flavor(
    # Unlike \Z, this is also valid ECMA-262 and Java, with the same meaning.
    end=r"$(?!\n)",
    code_point=lambda point: f"\\u{point:04X}" if point <= 0xFFFF else chr(point),
    lookaround=True,
    most_repeats=65_535,
    accepts=_compiles_in_python,
)
