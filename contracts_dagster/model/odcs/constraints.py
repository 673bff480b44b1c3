"""Reads the constraints on properties into clauses: type, required, bounds and the rest."""

from collections.abc import Iterator
from typing import Any, Literal

from contracts_dagster.model import clauses as c
from contracts_dagster.model.document import Pointer, parse_document
from contracts_dagster.model.odcs.reader import Node, Reader
from contracts_dagster.model.patterns.string_formats import HINT_FORMATS, STRING_FORMATS, pattern_fault
from contracts_dagster.model.problems import ContractError, nearest
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.variables import references

_EXTRA_COLUMNS = {"enum": ["allow", "warn", "fail"]}
_COUNTED: dict[str | None, tuple[str, Literal["characters", "items", "properties"]]] = {
    "string": ("Length", "characters"),
    "array": ("Items", "items"),
    "object": ("Properties", "properties"),
    "map": ("Properties", "properties"),
}
_EXAMPLES = {"date": "2030-03-01", "timestamp": "2030-03-01T09:00:00Z", "time": "09:00:00", "boolean": "true"}


def table_constraints(reader: Reader, table: Table) -> Iterator[c.Clause]:
    extra = reader.setting(table.at, "extraColumns", _EXTRA_COLUMNS, "warn")
    if extra != "allow" and table.columns:
        named = reader.identity(table.at, table, None, "columns")
        yield c.Columns(**named, severity="error" if extra == "fail" else "warning", blocking=extra == "fail")
    key = [column for column in table.walk() if reader.document.mapping(column.at).get("primaryKey")]
    for column in [column for column in key if not single_valued(column)]:
        key.remove(column)
        cause = f"`primaryKey` on `{column.path}` is not enforced as a key: a row has many values there."
        reader.warn(column.at, cause, "Use `required` and `uniqueItems`.")
    if key:
        positions = {column: reader.document.mapping(column.at).get("primaryKeyPosition", -1) for column in key}
        key.sort(key=lambda column: (positions[column] < 0, positions[column]))
        yield c.PrimaryKey(**reader.identity(key[0].at, table, None, "primary_key"), key=tuple(key))


def single_valued(column: Column) -> bool:
    return all(step.into == "field" for step in column.steps)


def column_constraints(reader: Reader, table: Table, column: Column) -> Iterator[c.Clause]:
    node, within = reader.document.mapping(column.at), (*column.at, "logicalTypeOptions")
    options, logical = node.get("logicalTypeOptions", {}), column.type.logical

    def named(label: str, *at: str) -> dict[str, Any]:
        fields = reader.identity(column.at, table, column, label)
        return fields | {"place": reader.document.place((*column.at, *at))} if at else fields

    yield c.Type(**named("type"))
    # The primary key's own check counts the NULLs of its parts.
    if column.required and (node.get("required") or not (node.get("primaryKey") and single_valued(column))):
        yield c.Required(**named("required", "required"))
    unique_items = logical == "array" and options.get("uniqueItems")
    if node.get("unique"):
        yield c.Unique(**named("unique", "unique"))
    if unique_items:
        yield c.UniqueItems(**named("unique_items" if node.get("unique") else "unique", "logicalTypeOptions"))
    if "enum" in node:
        listed = [(*at, "value") for at, entry in reader.entries(column.at, "enum") if entry["value"] is not None]
        values = (value for at in listed if (value := _typed(reader, at, column)) is not None)
        yield c.Enum(**named("enum", "enum"), values=tuple(dict.fromkeys(values)))
    elif "customProperties" in node:
        for at in reader.custom_values(column.at, "enum")[:1]:
            yield from _custom_enum(reader, at, column, named("enum", "customProperties"))
    if not options:
        return
    if logical == "string" and "pattern" in options and valid_pattern(reader, (*within, "pattern")):
        yield c.Pattern(**named("pattern", "logicalTypeOptions", "pattern"), pattern=options["pattern"])
    if logical == "string" and "format" in options and options["format"].lower() not in HINT_FORMATS:
        yield _format(options["format"], column, named("format", "logicalTypeOptions", "format"))
    if logical in ("integer", "number") and "multipleOf" in options:
        factor = reader.number((*within, "multipleOf"))
        yield c.MultipleOf(**named("multiple_of", "logicalTypeOptions", "multipleOf"), factor=factor)
    if logical in ("integer", "number", "date", "timestamp", "time"):
        yield from _range(reader, column, named("range", "logicalTypeOptions"))
    if logical in _COUNTED:
        yield from _length(reader, column, options, named("length", "logicalTypeOptions"))
    yield from _unchecked_options(column, options, named("options", "logicalTypeOptions"))


def _custom_enum(reader: Reader, at: Pointer, column: Column, named: dict[str, Any]) -> Iterator[c.Clause]:
    """Reads the custom property in which datacontract-cli keeps an enum before ODCS 3.2: a list, or its JSON."""
    source, where = reader, at
    try:
        if isinstance(listed := reader.document.get(at), str):
            source, where = Reader(parse_document(listed, "")), ()
            listed = source.document.data
        if not listed or not isinstance(listed, list) or any(references(listed)):
            raise ValueError
        values = [source.value((*where, i), column.type) for i, value in enumerate(listed) if value is not None]
    except (ValueError, ContractError):
        cause = f"The custom property `enum` is not enforced: it is no list of values of `{column.path}`."
        reader.warn(at, cause, "Write the key `enum: [{value: ...}]` of ODCS 3.2.")
    else:
        yield c.Enum(**named, values=tuple(dict.fromkeys(values)))


def valid_pattern(reader: Reader, at: Pointer) -> bool:
    if fault := pattern_fault(reader.text(at)):
        fix = "Write it as JavaScript would: no inline flags such as (?i), and (?<name>...) for a named group."
        reader.error(at, f"The pattern is not ECMA-262: {fault}.", fix)
    return not fault


def _typed(reader: Reader, at: Pointer, column: Column) -> c.Value | None:
    try:
        return reader.value(at, column.type)
    except ValueError:
        logical = column.type.logical or ""
        fix = f"Write it like {_EXAMPLES[logical]}." if logical in _EXAMPLES else "Correct it, or the `logicalType`."
        reader.error(at, f"`{reader.text(at)[:60]}` is not a value of the {logical} `{column.path}`.", fix)
        return None


def _format(written: str, column: Column, named: dict[str, Any]) -> c.Clause:
    name = written.lower()
    if name in STRING_FORMATS:
        return c.StringFormat(**named, format=name, pattern=STRING_FORMATS[name])
    match = nearest(name, STRING_FORMATS)
    reason = f"the format `{written}` is unknown" + (f" (`{match}` is known)" if match else "")
    return c.unenforced(named, "format", f"{column.path} is a valid {written}", reason)


def _range(reader: Reader, column: Column, named: dict[str, Any]) -> Iterator[c.Clause]:
    def bounds(*keys: str) -> list[tuple[Any, bool]]:
        written = [(at, key) for key in keys if reader.document.get(at := (*within, key)) is not None]
        typed = [(_typed(reader, at, column), key.startswith("exclusive")) for at, key in written]
        return [(value, exclusive) for value, exclusive in typed if value is not None]

    within = (*column.at, "logicalTypeOptions")
    lows, highs = bounds("minimum", "exclusiveMinimum"), bounds("maximum", "exclusiveMaximum")
    if column.type.logical == "time" and len({value.tzinfo is None for value, _ in lows + highs}) > 1:
        reader.error(
            (*within, "minimum"), "One bound has an offset from UTC and another has none.", "Write them alike."
        )
        return
    low, high = max(lows, default=None), min(highs, key=lambda bound: (bound[0], not bound[1]), default=None)
    if low and high and (low[0] > high[0] or (low[0] == high[0] and (low[1] or high[1]))):
        reader.error(
            (*within, "minimum"), f"No value of `{column.path}` can lie within its bounds.", "Swap or widen them."
        )
    elif low or high:
        yield c.Range(**named, low=low and c.Bound(*low), high=high and c.Bound(*high))


def _length(reader: Reader, column: Column, options: Node, named: dict[str, Any]) -> Iterator[c.Clause]:
    suffix, counted = _COUNTED[column.type.logical]
    limits = [options.get(side + suffix) for side in ("min", "max")]
    within = (*column.at, "logicalTypeOptions", f"min{suffix}")
    if any(limit is not None and (type(limit) not in (int, float) or limit < 0 or limit % 1) for limit in limits):
        reader.error(within, f"min{suffix} and max{suffix} must be whole numbers.", "Correct them.")
        return
    least, most = (None if limit is None else int(limit) for limit in limits)
    if least is not None and most is not None and least > most:
        reader.error(within, f"min{suffix} is over max{suffix}.", "Swap them.")
    elif least is not None or most is not None:
        yield c.Length(**named, of=counted, minimum=least, maximum=most)


def _unchecked_options(column: Column, options: Node, named: dict[str, Any]) -> Iterator[c.Clause]:
    """The standard lets a boolean or a map have any options, and gives a vector one that is not checked."""
    if column.type.logical in ("boolean", "map"):
        known = ("minProperties", "maxProperties") if column.type.logical == "map" else ()
        keys = [key for key in options if key not in known]
    else:
        keys = ["normalized"] if options.get("normalized") else []
    if keys:
        words = f"{column.path} has {', '.join(f'{key}: {options[key]}' for key in keys)}"
        reason = f"{', '.join(f'`{key}`' for key in keys)} is not checked on a {column.type.logical}"
        yield c.unenforced(named, "custom", words, reason)
