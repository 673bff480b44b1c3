"""Whether one Avro schema can read another's data, and how to adapt a new schema so that it can.

Some compatible changes to a contract have no compatible spelling in Avro: a string that gains an enum, a decimal with
a narrower scale. Such a field keeps its earlier type, or becomes a union of both.
"""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]
"""A type in its long form, `{"type": "long"}`, with named types inlined. A union is a list of them."""

NAMED = ("record", "enum", "fixed")
DECLARED_DIGITS = "digits in the contract"
"""An internal key. It is needed since SMALLINT promises fewer digits than `int` has, and a plain integer more."""
_READS = {"long": ("int",), "float": ("int", "long"), "double": ("int", "long", "float")}
_READS |= {"string": ("bytes",), "bytes": ("string",)}
_CONTENTS = {"array": "items", "map": "values"}
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


def expanded(schema: Any, namespace: str = "", named: dict[str, Schema | None] | None = None) -> Any:
    """A schema in long form, with full names. Where a record contains itself, it is empty and marked `recursive`."""
    named = {} if named is None else named
    if isinstance(schema, list):
        return [expanded(branch, namespace, named) for branch in schema]
    if isinstance(schema, str):
        if schema in _PRIMITIVES:
            return {"type": schema}
        name = f"{namespace}.{schema}" if f"{namespace}.{schema}" in named else schema
        return named[name] or {"type": "record", "name": name, "fields": [], "recursive": True}
    type_ = "record" if schema["type"] == "error" else schema["type"]
    if isinstance(type_, str) and (inner := _CONTENTS.get(type_)):
        return schema | {inner: expanded(schema[inner], namespace, named)}
    if type_ not in NAMED:
        return schema if type_ in _PRIMITIVES else expanded(type_, namespace, named)
    name = schema["name"] if "." in schema["name"] else f"{schema.get('namespace', namespace) or ''}.{schema['name']}"
    name = name.lstrip(".")
    result = {key: value for key, value in schema.items() if key != "namespace"} | {"type": type_, "name": name}
    named[name] = None
    if type_ == "record":
        inside = name.rpartition(".")[0]
        result["fields"] = [field | {"type": expanded(field["type"], inside, named)} for field in schema["fields"]]
    named[name] = result
    return result


def branches(schema: Any) -> list[Schema]:
    return schema if isinstance(schema, list) else [schema]


def reads(reader: Any, writer: Any) -> bool:
    """Avro's schema resolution. Unlike its reference checker, this knows that logical types change what bytes mean."""
    return all(any(_reads(ours, theirs) for ours in branches(reader)) for theirs in branches(writer))


def _reads(reader: Schema, writer: Schema) -> bool:
    if reader["type"] != writer["type"] and writer["type"] not in _READS.get(reader["type"], ()):
        return False
    if reader["type"] in NAMED and reader["name"].rpartition(".")[2] != writer["name"].rpartition(".")[2]:
        return False
    match reader["type"]:
        case "record":
            written = {field["name"]: field["type"] for field in writer["fields"]}
            return all(
                reads(field["type"], written[field["name"]]) if field["name"] in written else "default" in field
                for field in reader["fields"]
            )
        case "enum":
            return "default" in reader or set(writer["symbols"]) <= set(reader["symbols"])
        case ("array" | "map") as type_:
            return reads(reader[_CONTENTS[type_]], writer[_CONTENTS[type_]])
    # The specification matches two decimals only if both their precision and their scale are equal.
    return _logical_type(reader) == _logical_type(writer)


def _logical_type(schema: Schema) -> tuple[Any, ...]:
    logical = schema.get("logicalType", "").removeprefix("local-").replace("uuid", "")
    return logical, schema.get("precision"), schema.get("scale", 0), schema.get("size")


def _holds(wide: Schema, narrow: Schema) -> bool:
    """Whether every value of one type can be written as the other."""
    if wide.get("odcsType") == "any" or (wide["type"] == "string" and narrow["type"] == "enum"):
        return True
    if wide.get("odcsType") == "json":
        return narrow["type"] in ("record", "map", "array")
    if _logical_type(wide)[0].startswith("timestamp") and _logical_type(narrow)[0].startswith("timestamp"):
        return True
    room, needed = _digits(wide), _digits(narrow)
    return bool(room and needed and room[0] >= needed[0] and room[1] >= needed[1])


def _digits(schema: Schema) -> tuple[int, int] | None:
    """A numeric type's digits before and after the point."""
    if DECLARED_DIGITS in schema:
        return schema[DECLARED_DIGITS], 0
    if schema.get("logicalType") == "decimal":
        return schema["precision"] - schema.get("scale", 0), schema.get("scale", 0)
    sizes = {"int": (10, 0), "long": (19, 0), "float": (39, 45), "double": (309, 324)}
    return None if "logicalType" in schema else sizes.get(schema["type"])


def evolved(new: Any, old: Any, mode: str, name: str, report: Callable[[str, Schema, bool], None]) -> Any:
    """`new`, changed where need be to resolve with `old` in the directions of the compatibility `mode`.

    `report` gets each change: the field's dotted name, its earlier type, and whether that replaced the new one.
    """
    nulls = [branch for branch in branches(new) if branch["type"] == "null"]
    ours = [branch for branch in branches(new) if branch["type"] != "null"]
    theirs = [branch for branch in branches(old) if branch["type"] != "null"]
    if len(ours) != 1 or not theirs:
        return new
    now, before = ours[0], theirs[0]
    if now["type"] == before["type"] == "record":
        earlier = {field["name"]: field["type"] for field in before["fields"]}
        fields = [dict(field) for field in now["fields"]]
        for field in (field for field in fields if field["name"] in earlier):
            field["type"] = evolved(field["type"], earlier[field["name"]], mode, f"{name}.{field['name']}", report)
        ours = [now | {"fields": fields}]
    elif now["type"] == before["type"] and now["type"] in ("array", "map"):
        inner, step = ("items", "[]") if now["type"] == "array" else ("values", "{}")
        ours = [now | {inner: evolved(now[inner], before[inner], mode, name + step, report)}]
    elif mode.startswith(("forward", "full")) and not reads(theirs, now) and _holds(before, now):
        ours = theirs
        report(name, before, True)
    elif mode.startswith("backward"):
        for branch in theirs:
            related = (_digits(now) and _digits(branch)) or _holds(now, branch) or branch.get("odcsType")
            if not reads(ours, branch) and (related or branch is not before):
                ours = [*(_union_member(own, branch, name) for own in ours), branch]
                report(name, branch, False)
    union = [*nulls, *ours]
    return union if len(union) > 1 else union[0]


def _union_member(new: Schema, old: Schema, name: str) -> Schema:
    """A union takes one `bytes` only, so a further decimal is a `fixed`, which has a name."""
    if not (new["type"] == old["type"] == "bytes" and new.get("logicalType") == "decimal"):
        return new
    size = ((10 ** new["precision"]).bit_length() + 8) // 8
    label = "_".join((name.replace(".", "_").replace("[]", "").replace("{}", ""), *map(str, _logical_type(new)[1:3])))
    return new | {"type": "fixed", "name": label, "size": size}
