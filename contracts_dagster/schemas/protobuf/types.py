"""Protobuf's names for the types of the vocabulary, and the markers that let an export be imported exactly."""

from typing import Any

from contracts_dagster.schemas.names import identifier, is_identifier, with_hash

TIMESTAMP, VALUE = "google.protobuf.Timestamp", "google.protobuf.Value"
WRITTEN = {
    "string": "string",
    "binary": "bytes",
    "boolean": "bool",
    **{name: name for name in ("int32", "int64", "uint32", "uint64")},
    "float32": "float",
    "float64": "double",
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMP,
    "json": VALUE,
}
_WRAPPERS = {"String": "string", "Bytes": "binary", "Bool": "boolean", "Float": "float32", "Double": "float64"}
_WRAPPERS |= {name: name.lower() for name in ("Int32", "Int64", "UInt32", "UInt64")}
FILES = {f"google.protobuf.{name}Value": "google/protobuf/wrappers.proto" for name in _WRAPPERS} | {
    TIMESTAMP: "google/protobuf/timestamp.proto",
    **{f"google.protobuf.{name}": "google/protobuf/struct.proto" for name in ("Value", "Struct", "ListValue")},
    "google.type.Date": "google/type/date.proto",
    "google.type.TimeOfDay": "google/type/timeofday.proto",
    "google.type.Decimal": "google/type/decimal.proto",
}
WORDS = {name: word for word, name in WRITTEN.items()} | {
    **{f"google.protobuf.{name}Value": word for name, word in _WRAPPERS.items()},
    **{f"{prefix}{bits}": f"int{bits}" for prefix in ("sint", "sfixed") for bits in (32, 64)},
    **{f"fixed{bits}": f"uint{bits}" for bits in (32, 64)},
    "google.protobuf.Struct": "json",
    "google.protobuf.ListValue": "json",
    "google.type.Date": "date",
    "google.type.TimeOfDay": "time",
    "google.type.Decimal": "float64",
}
UNSET = "UNSPECIFIED"
WRAPPER_COMMENT = "Protobuf cannot put a list or map directly into another."


def original_name(proto: Any) -> str:
    """An export keeps a name that it had to change as the `json_name`."""
    json_name = str(proto.json_name)
    respelled = proto.name.startswith(identifier(json_name)) and not is_identifier(json_name)
    return json_name if respelled or proto.name == with_hash(json_name, json_name) else str(proto.name)
