"""Reads `slaProperties`, and the clauses among them that are checked on the data."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta

from contracts_dagster.model.clauses import Clause, Freshness, Retention, Unenforced
from contracts_dagster.model.contract import Deadline, ServiceLevel
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.durations import duration_words, parse_duration, parse_moment
from contracts_dagster.model.odcs.quality_rule import read_schedule
from contracts_dagster.model.odcs.reader import Node, Reader, is_timezone
from contracts_dagster.model.odcs.references import Element, find_column, find_element
from contracts_dagster.model.odcs.relationships import unresolved
from contracts_dagster.model.schema import Column, Table

_SHORT_NAMES = {
    "latency": "ly freshness",
    "retention": "re",
    "frequency": "fy",
    "timeOfAvailability": "toa",
    "timeToDetect": "td ttd",
    "timeToNotify": "tn ttn",
    "timeToRepair": "tr ttr",
    "generalAvailability": "ga",
    "endOfSupport": "es eos",
    "endOfLife": "el eol",
    "availability": "av",
    "throughput": "th",
    "errorRate": "er",
}
_NAMES = {spelling: name for name, short in _SHORT_NAMES.items() for spelling in (name.lower(), *short.split())}
ENFORCED = ("latency", "retention", "timeOfAvailability", "timeToRepair", "endOfLife")
_DURATIONS = ("latency", "retention", "frequency", "timeToDetect", "timeToNotify", "timeToRepair")
MOMENTS = ("generalAvailability", "endOfSupport", "endOfLife")
_DEADLINE = re.compile(r"T?([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)? ?(?:([+-])([01][0-9]):?([0-5][0-9])?|(\S*))")


def read_service_levels(reader: Reader, tables: Sequence[Table]) -> tuple[ServiceLevel, ...]:
    levels = []
    for at, node in reader.entries((), "slaProperties"):
        name = _NAMES.get(re.sub("[^a-z]", "", node["property"].lower())) or str(node["property"])
        element = node.get("element") or reader.document.data.get("slaDefaultElement") or None
        found = [table.name for part in _parts(element) for table, _ in _elements(reader, tables, part)]
        levels.append(
            ServiceLevel(
                property=name,
                value=_value(reader, at, node, name),
                id=node.get("id"),
                element=element,
                objects=tuple(dict.fromkeys(found)) or tuple(table.name for table in tables),
                schedule=read_schedule(reader, at),
                at=at,
            )
        )
    return tuple(levels)


def service_level_clauses(reader: Reader, tables: Sequence[Table], level: ServiceLevel) -> Iterator[Clause]:
    kind = {"latency": Freshness, "retention": Retention}.get(level.property)
    parts = _parts(level.element)
    for part in parts:
        found = _elements(reader, tables, part)
        unknown = "" if found else unresolved(part, tables, "not in the schema")
        if not (kind and tables and isinstance(level.value, timedelta)):
            if not found:
                cause = f"Cannot resolve a reference: {unknown}."
                reader.warn((*level.at, "element"), cause, "Write it as `object.property`.")
            continue
        named = next((table for table in tables if part.startswith(f"{table.name}.")), tables[0])
        for table, column in found or [(named, None)]:
            fields = reader.identity(level.at, table, column, level.id or kind.kind) | {
                "blocking": reader.blocking(level.at, False),
                "description": reader.document.get((*level.at, "description")) or "",
            }
            if column and _holds_times(reader, column):
                yield kind(**fields, limit=level.value)
            elif column or not found:
                words = f"the {level.property} of {part} is at most {duration_words(level.value)}"
                reason = f"`{part}` is no date or timestamp" if column else unknown
                if not column and not level.id:
                    fields["name"] = reader.identity(level.at, table, None, f"{part}_{kind.kind}")["name"]
                yield Unenforced(**fields, reported_kind=kind.kind, words=words, reason=reason, dangling=True)


def _holds_times(reader: Reader, column: Column) -> bool:
    if column.type.logical == "string":
        return reader.document.get((*column.at, "logicalTypeOptions", "format")) in ("date", "date-time")
    return column.type.logical in ("date", "timestamp", None)


def _parts(element: str | None) -> list[str]:
    return list(dict.fromkeys(part.strip() for part in (element or "").split(",") if part.strip()))


def _elements(reader: Reader, tables: Sequence[Table], reference: str) -> list[Element]:
    """A bare column name stands for that column in every table that has it."""
    if found := find_element(reader.document, tables, reference):
        return [found]
    return [(table, column) for table in tables if (column := find_column(table, reference))]


def _value(reader: Reader, at: Pointer, node: Node, name: str) -> timedelta | datetime | Deadline | str:
    text = "" if node["value"] is None else reader.text((*at, "value"))
    try:
        if name in _DURATIONS:
            duration = parse_duration(*_with_m_as_months(reader, at, text, node.get("unit"), name))
            if not duration and name in ENFORCED:
                raise ValueError("no data can keep a promise of no time at all")
            return duration
        if name in MOMENTS:
            return parse_moment(text)
        if name == "timeOfAvailability":
            if re.search(r"-(1[3-9]):?[0-9]*$", text):
                cause = f"The end of `{text}` is read as an offset from UTC, which no place has."
                reader.warn((*at, "value"), cause, "Write the one time by which the data is there.")
            return _deadline(text)
    except ValueError as error:
        fix = "Write a number, with `unit` as s, m, h, d, w, mo or y." if name in _DURATIONS else "Write it so."
        # "forever" and "2 business days" are promises in words, not mistakes.
        if name == "timeToRepair" or (name in ("retention", "timeOfAvailability") and not re.search("[0-9]", text)):
            reader.warn((*at, "value"), f"The {name} is not enforced: {error}.", fix)
        elif name in ENFORCED:
            reader.error((*at, "value"), f"The {name} cannot be read: {error}.", fix)
    return f"{text} {node.get('unit', '')}".strip()


def _with_m_as_months(reader: Reader, at: Pointer, text: str, unit: str | None, name: str) -> tuple[str, str | None]:
    """Nobody keeps data for six minutes, so in a retention a lone `m` is months, as it is for other tools."""
    found = re.fullmatch(r"([0-9.]+) ?m", f"{text.strip()}{(unit or '').strip()}".lower())
    if name != "retention" or not found:
        return text, unit
    reader.warn((*at, "unit"), "In a retention, `m` is read as months.", "Write `mo` for months, or `min` for minutes.")
    return found[1], "mo"


def _deadline(text: str) -> Deadline:
    match = _DEADLINE.fullmatch(text.strip())
    zone = "UTC" if not match or match[6] in (None, "", "Z") else match[6]
    if not match or not is_timezone(zone):
        raise ValueError(f"`{text}` is not a time of day such as 09:00, 09:00-08:00 or 09:00 Europe/Berlin")
    clock = time(int(match[1]), int(match[2]))
    minutes = (int(match[4] or 0) * 60 + int(match[5] or 0)) * (-1 if match[3] == "-" else 1)
    # The signs of the Etc zones are the reverse of ISO 8601's.
    if minutes and minutes % 60 == 0 and is_timezone(fixed := f"Etc/GMT{-minutes // 60:+d}"):
        return Deadline(clock, fixed)
    return Deadline((datetime.combine(date(2000, 1, 2), clock, UTC) - timedelta(minutes=minutes)).time(), zone)
