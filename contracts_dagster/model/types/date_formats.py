"""Java's date and time patterns, such as `dd/MM/yyyy HH:mm`, as regular expressions whose named groups are fields."""

import re
from dataclasses import dataclass

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONG_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december|sept"
MONTH_NAME = f"(?i:{_LONG_MONTHS}|{'|'.join(MONTHS)})"
WEEKDAY = "(?i:monday|tuesday|wednesday|thursday|friday|saturday|sunday|mon|tue|wed|thu|fri|sat|sun)"
OFFSET = "[Zz]|[-+][0-9]{2}(?::?[0-9]{2})?"
ZONE_NAME = "(?:UTC|GMT)[-+][0-9]{2}(?::?[0-9]{2})?|[A-Z]{3,4}|[A-Z][A-Za-z_]+(?:/[A-Za-z0-9_+-]+){1,2}"
MAX_FORMAT = 200

_NUMBERS = {"d": "day", "H": "hour", "k": "hour_from_1", "h": "clock_hour", "K": "clock_hour", "m": "minute"}
_NUMBERS |= {"s": "second", "M": "month", "L": "month"}
_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_ISO_NAMES = re.compile(r"(?i)iso[-_ ]?8601|rfc[-_ ]?3339|iso|date|date-?time|time|timestamp")
_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "d": "dd", "H": "HH", "I": "hh", "M": "mm", "S": "ss", "f": "SSSSSS"}
_STRFTIME |= {"b": "MMM", "B": "MMMM", "p": "a", "z": "XX", "Z": "z", "a": "EEE", "A": "EEEE", "j": "DDD"}


@dataclass(frozen=True)
class DatePattern:
    pattern: str
    """For RE2 and Python alike. Only the fields are capturing groups."""
    century_pivot: int = 100
    """A two-digit year below this is in the 2000s, as all are in Java; the others are in the 1900s."""

    @property
    def fields(self) -> list[str]:
        return re.findall(r"\(\?P<(\w+)>", self.pattern)

    def without(self, field: str) -> str:
        """The pattern of the texts that leave a field out."""
        return self.pattern.replace(f"(?P<{field}>", rf"(?P<{field}>[^\s\S]")


def names_iso(written: str) -> bool:
    """Whether a `format` is a name for ISO 8601 rather than a pattern."""
    return bool(_ISO_NAMES.fullmatch(written))


def compile_format(written: str) -> DatePattern:
    """Raises ValueError, with the cause, for a pattern that cannot be read."""
    if len(written) > MAX_FORMAT:
        raise ValueError(f"it is over {MAX_FORMAT} characters long")
    if re.search("%[A-Za-z]", written):
        java = re.sub("%([A-Za-z])", lambda code: _STRFTIME.get(code[1], code[0]), written)
        raise ValueError(f"it is written for strftime; as a Java pattern it is `{java}`")
    pieces, depth = [], 0
    for match in _TOKEN.finditer(written):
        token = match[0]
        depth += {"[": 1, "]": -1}.get(token, 0)
        if token == "'" or depth < 0:
            raise ValueError(f"its `{token}` has no partner")
        pieces.append(_field(token, written) if match[1] else _literal(token))
    if depth:
        raise ValueError("its `[` has no partner")
    spelling = DatePattern("".join(pieces))
    fields = spelling.fields
    if not fields:
        raise ValueError("it has no field of a date or time")
    if twice := next((name for name in fields if fields.count(name) > 1), None):
        raise ValueError(f"it has the {twice.replace('_', ' ')} twice (`MM` is the month, `mm` the minute)")
    if "minute" in fields and not {"hour", "hour_from_1", "clock_hour"} & set(fields):
        raise ValueError("it has minutes and no hour (`MM` is the month, `mm` the minute)")
    return spelling


def _literal(token: str) -> str:
    if token in ("[", "]"):
        return "(?:" if token == "[" else ")?"
    characters = "'" if token == "''" else token[1:-1].replace("''", "'") if token[0] == "'" else token
    # Newer Java and ICU write a narrow no-break space before AM and PM.
    escaped = {" ": "[ \u00a0\u202f]", "\0": r"\x00"} | {c: f"\\{c}" for c in r"\.+*?()|[]{}^$"}
    return "".join(escaped.get(character, character) for character in characters)


def _field(token: str, written: str) -> str:
    letter, width = token[0], len(token)
    # `YYYY-MM-DD` means a week's year and a day of the year to Java, and the plain date to all who write it.
    if letter == "D" and "M" in written:
        letter = "d"
    if letter == "h" and "a" not in re.sub("'[^']*'", "", written):
        letter = "H"
    if letter in "yuY":
        return "(?P<short_year>[0-9]{2})" if width == 2 else "(?P<year>[0-9]{4})"
    if letter in "ML" and width in (3, 4):
        return f"(?P<month_name>{MONTH_NAME})"
    if letter in _NUMBERS and width <= 2:
        return f"(?P<{_NUMBERS[letter]}>[0-9]{{{width},2}})"
    if letter == "D" and width <= 3:
        return f"(?P<day_of_year>[0-9]{{{width},3}})"
    if letter == "S" and width <= 9:
        return f"(?P<fraction>[0-9]{{{width}}})"
    if letter == "T" and width == 1:
        return "T"
    if letter in "XxZ":
        return f"(?P<zone>(?:{OFFSET}))"
    if letter in "zVO":
        return f"(?P<zone>(?:{ZONE_NAME}|{OFFSET}))"
    if letter in "aE":
        return "(?P<half_day>[AaPp][Mm])" if letter == "a" else WEEKDAY
    raise ValueError(f"`{token}` is not a field that can be read")
