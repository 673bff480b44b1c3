"""Reads a contract's schema objects and their properties."""

import re
from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import available_timezones

from contracts_dagster.model.document import Pointer
from contracts_dagster.model.odcs.loads import read_volatile, read_window
from contracts_dagster.model.odcs.reader import Node, Reader, is_timezone
from contracts_dagster.model.problems import nearest
from contracts_dagster.model.registrations import server_types
from contracts_dagster.model.schema import Column, Step, Table
from contracts_dagster.model.types import COMMON_TYPES, DeclaredType, declared_type
from contracts_dagster.model.types.date_formats import compile_format, names_iso
from contracts_dagster.model.validation import TEXT

_SEPARATOR = {"enum": [".", ","]}
_MARKERS = {"type": "array", "items": {"type": ["string", "number", "boolean", "null"]}}


def read_tables(reader: Reader) -> tuple[Table, ...]:
    tables = [_table(reader, at, node) for at, node in reader.entries((), "schema")]
    _refuse_repeats(reader, tables, "object", ("name",))
    return tuple(tables)


def untyped_column(name: str) -> Column:
    return Column(name=name, physical_name=name, path=name, steps=(Step("field", name),), type=DeclaredType())


def _table(reader: Reader, at: Pointer, node: Node) -> Table:
    key = reader.setting(at, "assetKey", TEXT)
    if key and not re.fullmatch(r"[^/]+(/[^/]+)*", key):
        reader.error(at, f"`{key}` is not an asset key.", "Write its parts with `/` between them: `shop/orders`.")
    where = reader.custom(at, "nullMarkers", _MARKERS)
    listed = reader.document.get(where) if where else ()
    if None in listed:
        reader.error(where or at, "A bare NULL or null is YAML for nothing, not a text.", 'Put it in quotes: "NULL".')
    table = Table(
        name=node["name"],
        physical_name=node.get("physicalName") or node["name"],
        columns=_fields(reader, at, "", (), hidden=False),
        description=node.get("description", ""),
        asset_key=tuple(key.split("/")) if key else None,
        null_markers=tuple(reader.text((*(where or ()), i)) for i in range(len(listed))),
        decimal_separator=reader.setting(at, "decimalSeparator", _SEPARATOR),
        at=at,
    )
    return replace(table, window=read_window(reader, table))


def _fields(reader: Reader, at: Pointer, prefix: str, steps: tuple[Step, ...], hidden: bool) -> tuple[Column, ...]:
    columns = []
    for where, node in reader.entries(at, "properties"):
        step = Step("field", node.get("physicalName") or node["name"])
        columns.append(_column(reader, where, prefix + node["name"], (*steps, step), hidden))
    _refuse_repeats(reader, columns, "property", ("name", "physical_name"))
    # An object's options can require fields by name, including fields that it does not describe.
    required = dict.fromkeys(reader.document.get((*at, "logicalTypeOptions", "required")) or ())
    for name in [name for name in required if all(column.name != name for column in columns)]:
        path, where = (*steps, Step("field", name)), (*at, "logicalTypeOptions", "required")
        columns.append(replace(untyped_column(name), path=prefix + name, steps=path, hidden=hidden, at=where))
    return tuple(replace(column, required=True) if column.name in required else column for column in columns)


def _column(reader: Reader, at: Pointer, path: str, steps: tuple[Step, ...], hidden: bool) -> Column:
    node = reader.document.get(at)
    classification = node.get("classification") or None
    hidden = hidden or (classification or "public").strip().lower() != "public"

    def part(where: Pointer, suffix: str, step: Step) -> Column | None:
        found = reader.document.get(where) is not None
        return _column(reader, where, path + suffix, (*steps, step), hidden) if found else None

    type_ = _type(reader, at, node)
    nested = type_.logical in ("object", "array", "map", None)
    return Column(
        name=node.get("name", path),
        physical_name=steps[-1].name,
        path=path,
        steps=steps,
        type=type_,
        required=node.get("required", False) or node.get("primaryKey", False),
        description=node.get("description", ""),
        unit=reader.setting(at, "unit", TEXT) if "customProperties" in node else None,
        classification=classification,
        hidden=hidden,
        volatile="customProperties" in node and read_volatile(reader, at),
        measure=_is_computed(node),
        partition_position=max(int(node.get("partitionKeyPosition", 1)), 1) if node.get("partitioned") else None,
        properties=_fields(reader, at, f"{path}.", steps, hidden) if type_.logical == "object" else (),
        items=part((*at, "items"), "[]", Step("item")) if nested else None,
        map_key=part((*at, "map", "key"), "{key}", Step("key")) if nested else None,
        map_value=part((*at, "map", "value"), "{}", Step("value")) if nested else None,
        at=at,
    )


def _is_computed(node: Node) -> bool:
    """Whether it is a measure with no stored column. A key is stored, as is a `required` measure with no formula."""
    stored = node.get("primaryKey") or (node.get("required") and not node.get("transformLogic"))
    return node.get("semanticType") == "measure" and not stored


def _type(reader: Reader, at: Pointer, node: Node) -> DeclaredType:
    options = node.get("logicalTypeOptions", {})
    implied = "object" if "properties" in node else "array" if "items" in node else None
    if "properties" in node and node.get("logicalType", "object") != "object":
        cause = f"A {node['logicalType']} has no `properties`."
        reader.error((*at, "properties"), cause, "Set `logicalType: object`, or remove them.")
    physical = node.get("physicalType")
    servers = reader.entries((), "servers") if physical else ()
    type_maps = [server_types(server["type"], server) or COMMON_TYPES for _, server in servers]
    type_ = declared_type(node.get("logicalType", implied), physical, options, type_maps)
    if type_.precision is not None and not 0 <= (type_.scale or 0) <= type_.precision > 0:
        cause = f"`{type_.physical}` has more decimals than digits."
        reader.error((*at, "physicalType"), cause, "Write DECIMAL(digits in all, digits after the point).")
    if type_.format and (fault := _format_fault(type_)):
        # Only text is read by the format. A typed table can still be checked.
        cause = f"Text files with this column will be refused. The format `{type_.format}` cannot be used: {fault}."
        reader.warn((*at, "logicalTypeOptions", "format"), cause, "Write a Java pattern such as dd/MM/yyyy HH:mm.")
    if type_.default_timezone != "UTC" and not is_timezone(type_.default_timezone):
        match = nearest(type_.default_timezone, available_timezones())
        fix = f"Did you mean `{match}`?" if match else "Use an IANA name such as Europe/Berlin."
        cause = f"`{type_.default_timezone}` is no time zone."
        reader.error((*at, "logicalTypeOptions", "defaultTimezone"), cause, fix)
        return replace(type_, default_timezone="UTC")
    return type_


def _format_fault(type_: DeclaredType) -> str | None:
    if not type_.format or names_iso(type_.format):
        return None
    try:
        fields = compile_format(type_.format).fields
    except ValueError as error:
        return str(error)
    return None if type_.logical == "time" or {"year", "short_year"} & set(fields) else "it has no year"


def _refuse_repeats(reader: Reader, named: Sequence[Table | Column], what: str, keys: tuple[str, ...]) -> None:
    first: dict[tuple[str, str], Pointer] = {}
    for element in named:
        for key in keys:
            name = getattr(element, key)
            if not name.strip() or "\0" in name:
                reader.error(element.at, f"This {what} has an empty or unusable name.", "Give it a name.")
                break
            if (earlier := first.setdefault((key, name), element.at)) != element.at:
                cause = f"The {what} `{name}` is already on line {reader.document.place(earlier).line}."
                reader.error(element.at, cause, "Rename one of them, or merge them.")
                break
