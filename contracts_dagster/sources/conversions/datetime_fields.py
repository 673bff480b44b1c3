"""SQL that parses a date, time or timestamp in a known spelling. It gives NULL for a bad value, and never raises."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from contracts_dagster.model.trees import Expr, as_tree, binary, call, case, equal, when
from contracts_dagster.model.types.date_formats import MONTHS, DatePattern
from contracts_dagster.sources.duckdb_sql import full_match, in_list, let, list_of, try_cast

# RFC 2822's and the European ones. IST, BST and others name several zones each, and so are not accepted.
ZONE_HOURS = {"Z": 0, "z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_DATE_CODES = {"year": "%Y", "month": "%m", "day": "%d"}
_TIME_CODES = {"hour": "%H", "clock_hour": "%I", "minute": "%M", "second": "%S", "half_day": "%p"}


@dataclass(frozen=True)
class DateTimeFields:
    """The fields of one text that matches a spelling. A field that the text lacks is empty."""

    spelling: DatePattern
    groups: Expr

    def field(self, name: str) -> Expr:
        return call("struct_extract", self.groups, name) if name in self.spelling.fields else as_tree("")

    def number(self, name: str, default: int = 0) -> Expr:
        present = name in self.spelling.fields
        return call("coalesce", try_cast(self.field(name), "INTEGER"), default) if present else as_tree(default)

    def date(self) -> Expr:
        fields = self.spelling.fields
        year, month = self.number("year"), self.number("month", 1)
        if "short_year" in fields:
            short = self.number("short_year")
            century = when(binary(exp.LT, short, self.spelling.century_pivot), 2000, 1900)
            year = when(equal(self.field("short_year"), ""), year, binary(exp.Add, century, short))
        if "month_name" in fields:
            month = call("list_position", list_of(MONTHS), call("lower", call("left", self.field("month_name"), 3)))
        padded = call("lpad", try_cast(call("nullif", year, 0), "VARCHAR"), 4, "0")
        date = try_cast(binary(exp.DPipe, padded, "-", month, "-", self.number("day", 1)), "DATE")
        if "day_of_year" not in fields:
            return date
        later = binary(exp.Add, date, binary(exp.Sub, self.number("day_of_year", 1), 1))
        return when(equal(call("year", later), year), later)

    def time(self) -> Expr:
        """To the microsecond. DuckDB's cast would take 24:00."""
        fields = self.spelling.fields
        hour = self.number(next((name for name in ("clock_hour", "hour_from_1") if name in fields), "hour"))
        if "hour_from_1" in fields:
            hour = when(equal(hour, 24), 0, hour)
        if "half_day" in fields:
            half = call("upper", call("left", self.field("half_day"), 1))
            on_clock = binary(exp.Add, binary(exp.Mod, hour, 12), when(equal(half, "P"), 12, 0))
            hour = case((equal(half, ""), hour), (binary(exp.LTE, hour, 12), on_clock))
        minute, second = (call("lpad", self.field(name), 2, "0") for name in ("minute", "second"))
        fraction = call("rpad", self.field("fraction"), 6, "0")
        clock = binary(exp.DPipe, when(binary(exp.LT, hour, 24), hour), ":", minute, ":", second, ".", fraction)
        return try_cast(clock, "TIME")

    def local(self) -> Expr:
        return binary(exp.Add, self.date(), self.time())

    def local_nanoseconds(self) -> Expr:
        nanoseconds = call("substr", call("rpad", self.field("fraction"), 9, "0"), 7)
        written = call("strftime", self.local(), "%Y-%m-%d %H:%M:%S.%f")
        return try_cast(binary(exp.DPipe, written, nanoseconds), "TIMESTAMP_NS")

    def offset(self) -> Expr:
        """Minutes east of Greenwich; NULL for a zone that is no fixed offset."""

        def minutes(zone: Expr) -> Expr:
            digits = call("rpad", call("regexp_replace", zone, "[^0-9]", "", "g"), 4, "0")
            hours, rest = (try_cast(call(side, digits, 2), "INTEGER") for side in ("left", "right"))
            sign = when(call("contains", zone, "-"), -1, 1)
            written = binary(exp.Mul, sign, binary(exp.Add, binary(exp.Mul, hours, 60), rest))
            position = call("list_position", list_of(ZONE_HOURS), zone)
            known = call("list_extract", list_of(hours * 60 for hours in ZONE_HOURS.values()), position)
            return when(full_match(zone, "(UTC|GMT)?[-+](0[0-9]|1[0-8])(:?[0-5][0-9])?"), written, known)

        return let(self.field("zone"), "zone", minutes)

    def instant(self, default_zone: str, regions: Sequence[str]) -> Expr:
        """`regions` are IANA zones that exist: DuckDB raises on any other."""
        zone = self.field("zone")

        def in_zone(local: Expr) -> Expr:
            branches = [(equal(zone, ""), call("timezone", default_zone, local))]
            if regions:
                branches.append((in_list(zone, regions), call("timezone", zone, local)))
            shifted = binary(exp.Sub, local, call("to_minutes", self.offset()))
            return case(*branches, otherwise=call("make_timestamptz", call("epoch_us", shifted)))

        return let(self.local(), "local", in_zone)

    def whole_day(self) -> Expr:
        """The date, unless there is a time other than midnight, which a date would lose."""
        return when(equal(self.time(), try_cast("00:00:00", "TIME")), self.date())

    def has_nanoseconds(self) -> Expr:
        return binary(exp.GT, call("length", call("rtrim", self.field("fraction"), "0")), 6)


def fields_of(value: Expr, spelling: DatePattern) -> Expr:
    return call("regexp_extract", value, f"^(?:{spelling.pattern})$", list_of(spelling.fields))


def as_strptime(spelling: DatePattern, example: str, with_time: bool) -> tuple[str, str] | None:
    """The shape of the texts that look like an example, and strptime's format for them, if it has one."""
    match = re.fullmatch(spelling.pattern, example)
    fields = {name: value for name, value in match.groupdict().items() if value is not None} if match else {}
    codes = _DATE_CODES | (_TIME_CODES if with_time else {}) | ({"hour": "%I"} if "half_day" in fields else {})
    if not match or not _DATE_CODES.keys() <= fields.keys() <= codes.keys():
        return None
    shape, strptime, end = "", "", 0
    for name in sorted(fields, key=match.start):
        literal, following = example[end : match.start(name)], example[match.end(name) :][:1]
        if not re.fullmatch("[-/.,: T]*", literal):
            return None
        digits = "[0-9]{2}" if following.isdigit() or (end and not literal) else "[0-9]{1,2}"
        shape += re.escape(literal) + {"year": "[1-9][0-9]{3}", "half_day": "[AP]M"}.get(name, digits)
        strptime, end = strptime + literal + codes[name], match.end(name)
    return (shape, strptime) if end == len(example) else None
