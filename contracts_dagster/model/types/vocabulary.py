"""The type that an engine stores a column as, in terms that are the same for every engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from sqlglot import exp
from sqlglot.errors import SqlglotError

Family = Literal[
    "string",
    "label",
    "integer",
    "decimal",
    "float",
    "boolean",
    "date",
    "time",
    "timestamp",
    "array",
    "object",
    "map",
    "json",
    "other",
]
"""A `label` is a string once it is cast to text: an ENUM or a UUID."""
NUMERIC = ("integer", "decimal", "float")

_INTEGERS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64, "INT128": 128}
_NAMES: dict[Family, str] = {
    "string": "TEXT VARCHAR CHAR NVARCHAR NCHAR BPCHAR NAME",
    "label": "ENUM UUID",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "time": "TIME TIMETZ TIME_NS",
    "timestamp": "TIMESTAMP TIMESTAMPNTZ TIMESTAMP_S TIMESTAMP_MS TIMESTAMP_NS DATETIME TIMESTAMPTZ TIMESTAMPLTZ",
    "json": "JSON JSONB VARIANT",
}
_FAMILIES = {name: family for family, names in _NAMES.items() for name in names.split()}
_FAMILIES["TIMESTAMPTZ_NS"] = "timestamp"


@dataclass(frozen=True, kw_only=True)
class ColumnType:
    family: Family
    name: str
    """The engine's own spelling, for messages. It holds no data, so an ENUM is named without its labels."""
    bits: int | None = None
    """Of an integer or a float."""
    unsigned: bool = False
    precision: int | None = None
    scale: int | None = None
    """Both are None for a decimal without limits."""
    holds_nan: bool = False
    """Whether it is a decimal that may be NaN."""
    zoned: bool = False
    fields: Mapping[str, "ColumnType"] = field(default_factory=dict)
    key: "ColumnType | None" = None
    item: "ColumnType | None" = None
    """The items of an array, or the values of a map."""


@lru_cache(maxsize=1024)
def stored_type(spelling: str, dialect: str) -> ColumnType:
    """From a type as the engine spells it: `stored_type("numeric(12,2)[]", "postgres")`."""
    try:
        return _stored(exp.DataType.build(spelling, dialect=dialect, udt=True), dialect)
    except SqlglotError:
        return ColumnType(family="other", name=spelling.partition("(")[0])


def _stored(type_: exp.Expr, dialect: str) -> ColumnType:
    kind, parts = getattr(type_.this, "name", ""), type_.expressions
    if kind == "USERDEFINED":
        kind = type_.sql(dialect).upper()
    if kind in ("ARRAY", "LIST") and parts:
        item = _stored(parts[0], dialect)
        return ColumnType(family="array", name=f"{item.name}[]", item=item)
    if kind == "MAP" and parts:
        return ColumnType(family="map", name="MAP", key=_stored(parts[0], dialect), item=_stored(parts[1], dialect))
    if kind == "STRUCT":
        fields = {part.name: _stored(part.args["kind"], dialect) for part in parts if part.args.get("kind")}
        return ColumnType(family="object", name="STRUCT", fields=fields)
    name = "ENUM" if kind == "ENUM" else type_.sql(dialect)
    if bits := _INTEGERS.get(kind.removeprefix("U")):
        return ColumnType(family="integer", name=name, bits=bits, unsigned=kind.startswith("U"))
    if kind in ("FLOAT", "DOUBLE"):
        return ColumnType(family="float", name=name, bits=32 if kind == "FLOAT" else 64)
    if kind == "DECIMAL":
        precision, scale = [*(int(part.name) for part in parts), 0][:2] if parts else (None, None)
        return ColumnType(family="decimal", name=name, precision=precision, scale=scale)
    return ColumnType(family=_FAMILIES.get(kind, "other"), name=name, zoned="TZ" in kind and "NTZ" not in kind)
