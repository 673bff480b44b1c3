"""JSON columns on PostgreSQL get the contract's types, at every depth. No expression here raises on any value.

Objects and arrays stay `jsonb`, and each step into one types what it finds there.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.json_types import DATE, MIDNIGHT, OFFSET, TIME, InJson, Part, in_json, part_of
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, EngineError, match_names
from contracts_dagster.model.trees import (
    Expr,
    all_of,
    any_of,
    call,
    cast_to,
    collated,
    column,
    identifier,
    is_null,
    limited,
    named,
    not_null,
    number,
    subquery,
    text,
    when,
)
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Conversion

Fetch = Callable[[exp.Query], list[tuple[Any, ...]]]

MOST_KEYS = 1000
# PostgreSQL 15 has no cast that gives NULL, so the pattern itself has to know the calendar.
_DATE = f"(?!0000){DATE}"
_BARE_KEY = "^(?:-?(?:0|[1-9][0-9]{0,99})(?:[.][0-9]{1,99})?|true|false)$"
_ELEMENT = "contracts: element"


def conversion(fetch: Fetch, rows: Rows, name: str, declared: Column) -> Conversion:
    value = cast_to(column(name), "JSONB")
    stored = _observed_type(fetch, rows, value, declared)
    return Conversion(typed(value, stored), _misfits(value, stored), stored)


def typed(json: Expr, stored: ColumnType) -> Expr:
    """NULL where it is absent or of another type: "12" is no integer, and 12 no string."""
    assert isinstance(stored, InJson)
    written = _only("string", json, exp.Paren(this=exp.JSONBExtractScalar(this=json, expression=text("{}"))))
    match stored.family:
        case "string":
            return collated(written, "C")
        case "decimal":
            amount = cast_to(json, "NUMERIC")
            is_whole = exp.EQ(this=amount, expression=call("trunc", amount))
            return _only("number", json, when(is_whole, call("trunc", amount)) if stored.whole else amount)
        case "boolean":
            return _only("boolean", json, cast_to(json, "BOOLEAN"))
        case "date":
            return _parsed(written, f"{_DATE}{MIDNIGHT}", "DATE")
        case "time":
            return _parsed(written, TIME, "TIME")
        case "timestamp":
            return moment(written, stored.zone)
        case "json":
            return exp.Nullif(this=json, expression=text("null"))
        case "map" if stored.key and stored.key.family != "string":
            rows, key = _elements(json, "key", stored.key)
            misfits = exp.Exists(this=rows.select(number(1), where=is_null(typed(key, stored.key))))
            return _only("object", json, when(exp.Not(this=misfits), json))
    return _only("array" if stored.family == "array" else "object", json, json)


def moment(written: Expr, zone: str) -> Expr:
    """Text in ISO 8601 as a zoned timestamp, or NULL."""
    local = exp.AtTimeZone(this=_parsed(written, f"{_DATE}(?:[T ]{TIME})?", "TIMESTAMP"), zone=text(zone))
    return exp.Coalesce(this=_parsed(written, f"{_DATE}[T ]{TIME} ?{OFFSET}", "TIMESTAMPTZ"), expressions=[local])


def field(json: Expr, name: str, stored: InJson) -> Expr:
    return typed(_under(json, name), stored.item or stored.fields[name])


def entries(json: Expr, part: Part, stored: InJson) -> Expr:
    inner = stored.key if part == "key" else stored.item
    assert inner is not None
    rows, element = _elements(json, part, inner)
    return call("ARRAY", rows.select(typed(element, inner)))


def size(json: Expr, stored: InJson) -> Expr:
    if stored.family == "array":
        return call("jsonb_array_length", json)
    return when(not_null(json), call("cardinality", entries(json, "key", stored)))


def _observed_type(fetch: Fetch, rows: Rows, json: Expr, declared: Column) -> InJson:
    """The declared type. An object has the fields that are declared, and any others that its values have."""
    stored = in_json(declared, "jsonb", "PostgreSQL")

    def spread(part: Part) -> Rows:
        return Rows(subquery(rows.select(named(_set_of(json, part), _ELEMENT)), "spread"))

    def inner(part: Part) -> InJson:
        return _observed_type(fetch, spread(part), column(_ELEMENT), part_of(declared, part))

    if stored.family == "array":
        return replace(stored, item=inner("item"))
    if stored.family == "map":
        return replace(stored, key=inner("key"), item=inner("value"))
    if stored.family != "object":
        return stored
    distinct = limited(spread("key").select().distinct().order_by(column(_ELEMENT)), MOST_KEYS + 1)
    if len(keys := [key for (key,) in fetch(distinct)]) > MOST_KEYS:
        raise EngineError(f"the objects in {declared.path} have over {MOST_KEYS:,} different keys. Declare it a map")
    names = match_names([child.physical_name for child in declared.properties], keys)
    fields = dict.fromkeys(keys, InJson(family="json", name="jsonb", path=declared.path))
    for child in declared.properties:
        name = names.get(child.physical_name, child.physical_name)
        fields[name] = _observed_type(fetch, rows, _under(json, name), child)
    return replace(stored, fields=fields)


def _misfits(json: Expr, stored: ColumnType) -> Mapping[str, Expr]:
    assert isinstance(stored, InJson)
    if stored.family == "json":
        return {}
    present = exp.NEQ(this=call("jsonb_typeof", json), expression=text("null"))
    found = {stored.path: all_of([not_null(json), present, is_null(typed(json, stored))])}
    for name, inner in stored.fields.items():
        found |= _misfits(_under(json, name), inner)
    parts: dict[Part, ColumnType | None] = {"key": stored.key, "value" if stored.key else "item": stored.item}
    for part, type_ in parts.items():
        if type_:
            rows, element = _elements(json, part, type_)
            for path, test in _misfits(element, type_).items():
                some = exp.Exists(this=rows.select(number(1), where=test))
                found[path] = any_of([found[path], some]) if path in found else some
    return found


def _set_of(json: Expr, part: Part) -> Expr:
    if part == "item":
        return call("jsonb_array_elements", _only("array", json, json))
    an_object = _only("object", json, json)
    return call("jsonb_object_keys", an_object) if part == "key" else call("jsonb_path_query", an_object, text("$.*"))


def _elements(json: Expr, part: Part, inner: ColumnType) -> tuple[Rows, Expr]:
    alias = exp.TableAlias(this=identifier(_ELEMENT), columns=[identifier(_ELEMENT)])
    rows, element = Rows(exp.Table(this=_set_of(json, part), alias=alias)), column(_ELEMENT)
    if part != "key":
        return rows, element
    # A key is always text, also where it stands for a number.
    quoted = call("to_jsonb", element)
    bare = when(exp.RegexpLike(this=element, expression=text(_BARE_KEY)), cast_to(element, "JSONB"), quoted)
    return rows, bare if inner.family in ("decimal", "boolean") else quoted


def _under(json: Expr, key: str) -> Expr:
    return call("jsonb_object_field", json, text(key))


def _only(kind: str, json: Expr, value: Expr) -> Expr:
    return when(exp.EQ(this=call("jsonb_typeof", json), expression=text(kind)), value)


def _parsed(written: Expr, pattern: str, type_: str) -> Expr:
    return when(exp.RegexpLike(this=written, expression=text(f"^{pattern}$")), cast_to(written, type_))
