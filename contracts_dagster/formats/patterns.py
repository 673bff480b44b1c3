"""ECMA-262 patterns for engines that read `\\d`, `.` and `$` in their own way."""

import re

_TOKEN = re.compile(r"\\x[0-9a-fA-F]{2}|\\.|\(\?<?.|\{[0-9]+(?:,[0-9]*)?\}|.", re.DOTALL)
_SPACES = r" \t\n\v\f\r" + "\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_", "s": _SPACES}
_WORD = "[A-Za-z0-9_]"
_LOOKAROUND = ("(?=", "(?!", "(?<=", "(?<!")


def translated(pattern: str, engine: str) -> str | None:
    """The same pattern for `duckdb`, `postgres` or `python`. None if it uses what cannot be said there for certain."""
    parts: list[str] = []
    within = False
    for token in _TOKEN.findall(pattern):
        if within and token == "]" and parts[-1] in ("[", "^") and "[" in parts[-2:]:
            return None  # Only ECMA-262 has the empty class.
        part = _in_class(token) if within else _outside_class(token, engine)
        if part is None:
            return None
        parts.append(part)
        within = token != "]" if within else token == "["
    result = "".join(parts)
    return result if engine != "python" or _compiles(result) else None


def _in_class(token: str) -> str | None:
    if token.startswith("\\"):
        return _CLASSES.get(token[1:]) or _escape(token)
    return None if token[0] == "(" and token[-1] in "]\\[" else token.replace("[", r"\[")


def _outside_class(token: str, engine: str) -> str | None:
    if token == ".":
        return "[^\\n\\r\u2028\u2029]"
    if token == "$":
        return r"$(?!\n)" if engine == "python" else token
    if token.startswith("(?"):
        return token if token == "(?:" or (token in _LOOKAROUND and engine != "duckdb") else None
    if token.startswith("{"):
        counts = [int(count) for count in re.findall("[0-9]+", token)]
        most = {"postgres": 255, "duckdb": 1000}.get(engine, 65535)
        return r"\{" if not counts else token if max(counts) <= most else None
    if token == r"\b":
        return token if engine == "duckdb" else f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
    if token.startswith("\\") and (members := _CLASSES.get(token[1:].lower())):
        return f"[{'^' if token.isupper() else ''}{members}]"
    return _escape(token) if token.startswith("\\") else token


def _escape(token: str) -> str | None:
    if token.startswith(r"\x") and len(token) == 4:
        # PostgreSQL would read on into the digits that follow.
        return re.escape(chr(int(token[2:], 16))) if token[2:] != "00" else None
    return token if token[1:] in tuple("tnrfv") or (token.isascii() and not token[1:].isalnum()) else None


def _compiles(pattern: str) -> bool:
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False
