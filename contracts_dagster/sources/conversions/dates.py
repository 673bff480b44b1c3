"""Dates and times in text: which spelling a column has. It has one, and values in any other do not fit."""

from collections.abc import Callable

from sqlglot import exp

from contracts_dagster.model.problems import refusal
from contracts_dagster.model.types.date_formats import (
    MONTH_NAME,
    OFFSET,
    WEEKDAY,
    ZONE_NAME,
    Spelling,
    compile_format,
    names_iso,
)
from contracts_dagster.sources.conversions.texts import Parser, Texts, is_odd, text, trimmed
from contracts_dagster.sources.conversions.timestamps import Moment, as_strptime, fields_of
from contracts_dagster.sources.trees import (
    binary,
    both,
    call,
    case,
    cast,
    column,
    count,
    is_null,
    let,
    matches,
    named,
    negated,
    select,
)

_SPACE = "[ \u00a0\u202f]"
_ZONE = f"(?:{_SPACE}?(?P<zone>(?:{ZONE_NAME}|{OFFSET}))(?: UTC|\\[[A-Za-z0-9_/+-]+\\])?)?"
_SECONDS = "(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?"
_CLOCK = f"(?P<hour>[0-9]{{1,2}}):(?P<minute>[0-9]{{2}})(?::{_SECONDS})?(?:{_SPACE}?(?P<half_day>[AaPp]\\.?[Mm]\\.?))?"
_TIME = f"(?:(?:[Tt]|,?{_SPACE}+){_CLOCK}{_ZONE})?"
_DAY, _MONTH, _NAME = "(?P<day>[0-9]{1,2})", "(?P<month>[0-9]{1,2})", f"(?P<month_name>{MONTH_NAME})\\.?"
_YEAR = "(?:(?P<year>[0-9]{4})|(?P<short_year>[0-9]{2}))"
_ISO, _DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = "yyyy-MM-dd", "day, month, year", "month, day, year", "yy-MM-dd"
_PATTERNS = {
    _ISO: f"(?P<year>[0-9]{{4}})[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    "yyyyMMdd": "(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
    f"(?:[T ]?(?P<hour>[0-9]{{2}}):?(?P<minute>[0-9]{{2}})(?::?{_SECONDS})?{_ZONE})?",
    "d MMM yyyy": f"(?:{WEEKDAY},? )?{_DAY}(?:st|nd|rd|th|\\.)?[-/ ]?{_NAME},?[-/ ]?{_YEAR}{_TIME}",
    "MMM d, yyyy": f"(?:{WEEKDAY},? )?{_NAME}[- ] ?{_DAY}(?:st|nd|rd|th)?(?:, ?|[- ]){_YEAR}{_TIME}",
    _DAY_FIRST: f"{_DAY}(?:[-/]|\\. ?){_MONTH}(?:[-/]|\\. ?){_YEAR}{_TIME}",
    _MONTH_FIRST: f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_TIME}",
    _YEAR_FIRST: f"(?P<short_year>[0-9]{{2}})-(?P<month>[0-9]{{2}})-(?P<day>[0-9]{{2}}){_TIME}",
}
SPELLINGS = {name: Spelling(pattern, century_pivot=69) for name, pattern in _PATTERNS.items()}
"""Where two explain equally many values, the earlier wins."""
_TIME_OF_DAY = Spelling(_CLOCK + _ZONE)

_PLAIN_DATE = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_PLAIN_TIME = r"([01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_PLAIN = {
    "DATE": _PLAIN_DATE,
    "TIME": _PLAIN_TIME,
    "TIMESTAMP": f"{_PLAIN_DATE}[T ]{_PLAIN_TIME}",
    "TIMESTAMPTZ": f"{_PLAIN_DATE}[T ]{_PLAIN_TIME}(Z|[-+](0[0-9]|1[0-4])(:[0-5][0-9])?)",
}
"""What DuckDB's own cast reads rightly, and many times faster."""


def date_parser(texts: Texts) -> Parser:
    type_ = texts.column.type
    kind = str(type_.logical).upper()
    iso = _TIME_OF_DAY if kind == "TIME" else SPELLINGS[_ISO]
    if type_.format and not names_iso(type_.format):
        return _parser(texts, [_declared(texts, type_.format), *([iso] if texts.typed_dates else [])], is_iso=False)
    stored = [kind, "TIMESTAMPTZ"] if kind == "TIMESTAMP" else [kind]
    odd, *plain = texts.measure(
        count(is_odd(both(matches(text(), "|".join(_PLAIN[name] for name in stored))))),
        *(count(matches(text(), _PLAIN[name])) for name in stored),
    )
    found = [name for name, number in zip(stored, plain, strict=True) if number] or [kind]
    if not odd and len(found) == 1 and not (type_.zoned and found == ["TIMESTAMP"]):
        return Parser(lambda value: cast(value, found[0]))
    spelling = iso if kind == "TIME" or type_.format or sum(plain) >= odd else _detected(texts)
    return _parser(
        texts, list(dict.fromkeys([spelling, *([iso] if texts.typed_dates else [])])), is_iso=spelling is iso
    )


def _declared(texts: Texts, written: str) -> Spelling:
    try:
        spelling = compile_format(written)
        if texts.column.type.logical != "time" and not {"year", "short_year"} & set(spelling.fields):
            raise ValueError("it has no year")
    except ValueError as error:
        cause = f"The `format` of `{texts.column.path}` cannot be used: {error}."
        raise refusal(texts.reading.place, cause, "Write a Java pattern such as `dd/MM/yyyy HH:mm:ss`.") from None
    return spelling


def _read(value: exp.Expr, spelling: Spelling, part: Callable[[Moment], exp.Expr]) -> exp.Expr:
    found = let(fields_of(trimmed(value), spelling), "fields", lambda groups: part(Moment(spelling, groups)))
    return case((matches(trimmed(value), spelling.pattern), found))


def _evidence(texts: Texts) -> dict[str, int]:
    """How many values are real dates in each spelling. Without their times, a column has few distinct values."""
    if texts.evidence is None:
        day = named(call("regexp_replace", text(), "[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?", "00:00"), "text")
        days = select([text(), named(call("count", text()), "rows")], select([day], texts.rows)).group_by(text())
        # A thousand columns would each plan every spelling, though few can match at all.
        possible = texts.measure(*(count(matches(trimmed(), each.pattern)) for each in SPELLINGS.values()), rows=days)
        texts.evidence = dict.fromkeys(SPELLINGS, 0)
        for name in (name for name, number in zip(SPELLINGS, possible, strict=True) if number):
            is_real = negated(is_null(_read(text(), SPELLINGS[name], Moment.date)))
            texts.evidence[name] = texts.measure(call("sum", case((is_real, column("rows")))), rows=days)[0] or 0
    return texts.evidence


def _occurs(texts: Texts, spelling: Spelling, field: str) -> bool:
    if field not in spelling.fields:
        return False
    has_it = both(matches(text(), spelling.pattern), negated(matches(text(), spelling.without(field))))
    return bool(texts.measure(count(has_it), rows=select([named(trimmed(), "text")], texts.rows))[0])


def _leaders(texts: Texts) -> list[str]:
    evidence = _evidence(texts)
    return [name for name, number in evidence.items() if number == max(evidence.values())]


def _detected(texts: Texts) -> Spelling:
    name, *tied = _leaders(texts)
    if name in (_DAY_FIRST, _MONTH_FIRST) and tied:
        name = _settled(texts, [name, *tied])
    if name != _ISO:
        texts.note(f"dates are written as {name}.")
        if _occurs(texts, SPELLINGS[name], "short_year"):
            texts.note("years of two digits are read as 1969 to 2068.")
    return SPELLINGS[name]


def _settled(texts: Texts, tied: list[str]) -> str:
    first, *others = (_read(text(), SPELLINGS[name], Moment.date) for name in tied)
    differs = binary(exp.Or, *(binary(exp.NullSafeNEQ, first, other) for other in others))
    unclear, dotted = texts.measure(count(differs), count(both(differs, matches(trimmed(), r"[0-9]+\..*"))))
    # Nobody writes the month first with dots.
    if not unclear or (dotted == unclear and tied[0] == _DAY_FIRST):
        return tied[0]
    dated = [n for n in texts.neighbours if n.column.type.logical in ("date", "timestamp") and not n.column.type.format]
    clear = {leaders[0] for leaders in map(_leaders, dated) if len(leaders) == 1} & set(tied)
    if len(clear) == 1:
        texts.note("the order of day and month is taken from the table's other dates.")
        return clear.pop()
    time = " HH:mm" if texts.column.type.logical == "timestamp" else ""
    raise texts.ambiguity(
        differs,
        f"its dates{{}} may be {' or '.join(f'({name})' for name in tied)}.",
        f"Give the property a `format` under `logicalTypeOptions`, such as `dd/MM/yyyy{time}` or `MM/dd/yyyy{time}`.",
    )


def _parser(texts: Texts, spellings: list[Spelling], is_iso: bool) -> Parser:
    stored, part = _stored_type(texts, spellings)
    shortcut = None if is_iso or stored not in ("DATE", "TIMESTAMP") else _shortcut(texts, spellings[0], stored)

    def value(written: exp.Expr) -> exp.Expr:
        readings = [_read(written, spelling, part) for spelling in spellings]
        if is_iso and stored in _PLAIN:
            readings.insert(0, case((matches(written, _PLAIN[stored]), cast(written, stored))))
        elif shortcut:
            shape, strptime = shortcut
            fits = both(matches(written, shape), matches(written, spellings[0].pattern))
            readings.insert(0, case((fits, cast(call("try_strptime", written, strptime), stored))))
        return call("coalesce", *readings)

    return Parser(value)


def _shortcut(texts: Texts, spelling: Spelling, stored: str) -> tuple[str, str] | None:
    """Most values look like the first, and strptime reads them ten times as fast as a regular expression does."""
    first = texts.reading.rows(select([text()], texts.rows, matches(text(), spelling.pattern)).limit(1))
    return as_strptime(spelling, first[0][0], with_time=stored != "DATE") if first else None


def _stored_type(texts: Texts, spellings: list[Spelling]) -> tuple[str, Callable[[Moment], exp.Expr]]:
    type_ = texts.column.type
    if type_.logical == "date":
        return "DATE", Moment.whole_day
    zoned = any(_occurs(texts, spelling, "zone") for spelling in spellings)
    finer, beyond = map(sum, zip(*(_nanoseconds(texts, spelling) for spelling in spellings), strict=True))
    if type_.logical == "timestamp" and finer and not (beyond or zoned or type_.zoned):
        return "TIMESTAMP_NS", Moment.local_nanoseconds
    if finer:
        texts.note(f"{finer:,} values have nanoseconds, and are read to the microsecond.")
    if type_.logical == "time":
        if zoned:
            texts.note("times of day are read as written, without their zone.")
        return "TIME", Moment.time
    if not (zoned or type_.zoned):
        return "TIMESTAMP", Moment.local
    regions = _regions(texts)
    return "TIMESTAMPTZ", lambda moment: moment.instant(type_.default_timezone, regions)


def _nanoseconds(texts: Texts, spelling: Spelling) -> tuple[int, int]:
    """How many values have them, and how many lie outside the years 1678 to 2262, which is as far as they reach."""
    if "fraction" not in spelling.fields:
        return 0, 0
    long = select([text()], texts.rows, call("regexp_matches", text(), "[0-9]{7}"))
    if not texts.measure(call("count", text()), rows=long)[0]:
        return 0, 0
    moment = Moment(spelling, text())
    rows = select([named(fields_of(trimmed(), spelling), "text")], texts.rows)
    beyond = both(negated(is_null(moment.local())), is_null(moment.local_nanoseconds()))
    finer, outside = texts.measure(count(moment.has_nanoseconds()), count(beyond), rows=rows)
    return finer, outside


def _regions(texts: Texts) -> list[str]:
    """The IANA zones that the values may name. DuckDB knows which exist."""
    if not texts.measure(count(call("regexp_matches", text(), "[A-Za-z]/[A-Za-z]")))[0]:
        return []
    known = texts.reading.rows(select([column("name")], call("pg_timezone_names")))
    return sorted(name for (name,) in known if "/" in name)
