"""ECMA-262 patterns: whether one is valid, and those that the string formats stand for."""

from functools import lru_cache

_HEX = "[0-9A-Fa-f]"
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LAST_TWO = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
# Eight groups, or `::` with n groups after it and at most 7 - n before it.
_IPV6 = "|".join(
    [f"(?:{_GROUP}:){{6}}{_LAST_TWO}", f"::(?:{_GROUP}:){{5}}{_LAST_TWO}"]
    + [f"(?:(?:{_GROUP}:){{0,{4 - n}}}{_GROUP})?::(?:{_GROUP}:){{{n}}}{_LAST_TWO}" for n in range(5)]
    + [f"(?:(?:{_GROUP}:){{0,5}}{_GROUP})?::{_GROUP}", f"(?:(?:{_GROUP}:){{0,6}}{_GROUP})?::"]
)
_URI_TEXT = rf"(?:[A-Za-z0-9._~!$&'()*+,;=:@/?\[\]-]|%{_HEX}{{2}})*"
_URI_REST = f"{_URI_TEXT}(?:#{_URI_TEXT})?"
LEAP_YEAR = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
ISO_DATE = f"(?:[0-9]{{4}}-(?:{_DAY})|{LEAP_YEAR}-02-29)"
HOUR_AND_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{HOUR_AND_MINUTE}:(?:[0-5][0-9]|60)(?:\.[0-9]+)?"
_OFFSET = f"(?:[Zz]|[+-]{HOUR_AND_MINUTE})"

STRING_FORMATS = {
    name: f"^(?:{pattern})$"
    for name, pattern in {
        "email": rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+",
        "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
        "hostname": rf"{_LABEL}(?:\.{_LABEL})*\.?",
        "ipv4": _IPV4,
        "ipv6": _IPV6,
        "uri": f"[A-Za-z][A-Za-z0-9+.-]*:{_URI_REST}",
        "url": f"[A-Za-z][A-Za-z0-9+.-]*://{_URI_REST}",
        "uri-reference": _URI_REST,
        "byte": "(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
        "date": ISO_DATE,
        "time": f"{_TIME}{_OFFSET}?",
        "date-time": f"{ISO_DATE}[Tt]{_TIME}{_OFFSET}",
    }.items()
}
HINT_FORMATS = ("password", "binary")
"""Formats that say how to treat a string, and that any string fits."""
MAX_PATTERN_LENGTH = 10_000


@lru_cache(maxsize=4096)
def pattern_fault(pattern: str) -> str | None:
    """Why this is not an ECMA-262 pattern, or None if it is one."""
    import regress

    if len(pattern) > MAX_PATTERN_LENGTH:
        return f"it is over {MAX_PATTERN_LENGTH:,} characters long"
    try:
        regress.Regex(pattern, "u")
    except regress.RegressError:
        # Without the `u` flag ECMA-262 also accepts needless escapes, such as `\-` and `\_`.
        try:
            regress.Regex(pattern)
        except regress.RegressError as error:
            return str(error)
    return None
