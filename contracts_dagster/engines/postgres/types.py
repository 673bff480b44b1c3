"""PostgreSQL's types, read from its catalog."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from contracts_dagster.model.trees import Expr, cast_to, collated
from contracts_dagster.model.types import TYPES, ColumnType, TypeMap

if TYPE_CHECKING:
    import pyarrow as pa

Execute = Callable[[str, Sequence[object]], list[tuple[Any, ...]]]

_TYPE = """
SELECT typname, pg_catalog.format_type(oid, %s), typtype, typcategory, typbasetype, typtypmod, typelem, typrelid
FROM pg_catalog.pg_type WHERE oid = %s
"""
_FIELDS = """
SELECT attname, atttypid, atttypmod FROM pg_catalog.pg_attribute
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
TYPE_MAP = TypeMap(
    {
        "string": "TEXT|varchar|bpchar|name|citext",
        "uuid": "UUID",
        "binary": "BYTEA",
        "json": "JSONB|json",
        "boolean": "BOOLEAN|bool",
        "int16": "SMALLINT|int2",
        "int32": "INTEGER|int4",
        "int64": "BIGINT|int8",
        "float32": "REAL|float4",
        "float64": "DOUBLE PRECISION|float8|float",
        "decimal": "DECIMAL({p}, {s})",
        "date": "DATE",
        "time": "TIME",
        "timetz": "TIMETZ",
        "timestamp": "TIMESTAMP",
        "timestamp_ntz": "TIMESTAMP",
        "timestamptz": "TIMESTAMPTZ",
        "interval": "INTERVAL",
        "array": "ARRAY",
    },
    max_precision=1000,
    decimals_hold_nan=True,
)


class Types:
    def __init__(self, execute: Execute) -> None:
        self._execute = execute
        self._known: dict[tuple[int, int], ColumnType] = {}

    def stored(self, oid: int, modifier: int) -> ColumnType:
        if (oid, modifier) not in self._known:
            self._known[oid, modifier] = self._read(oid, modifier)
        return self._known[oid, modifier]

    def _read(self, oid: int, modifier: int) -> ColumnType:
        short, name, kind, category, under, its_modifier, item, fields = self._execute(_TYPE, (modifier, oid))[0]
        if kind == "d":
            return self.stored(under, its_modifier)
        if kind == "e":
            return ColumnType(family="label", name="ENUM")
        if kind == "c":
            parts = {field: self.stored(*type_) for field, *type_ in self._execute(_FIELDS, (fields,))}
            return ColumnType(family="object", name=name, fields=parts)
        if category == "A":
            return ColumnType(family="array", name=name, item=self.stored(item, modifier))
        if short == "numeric":
            unlimited = ColumnType(family="decimal", name=name, holds_nan=True)
            # The modifier packs the precision above eleven bits of signed scale.
            precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
            return unlimited if modifier < 0 else replace(unlimited, precision=precision, scale=scale)
        # Only its own names: an extension's `uint8` is not the common one.
        return replace(TYPES[TYPE_MAP.words.get(short, "other")], name=name)


def plain(value: Expr, stored: ColumnType) -> Expr:
    """A string, or an array of them, without padding and without a collation of its own."""
    if (stored.item or stored).family != "string":
        return value
    return collated(cast_to(value, "TEXT[]" if stored.item else "TEXT"), "C")


def is_plain(stored: ColumnType) -> bool:
    """Whether its type leaves equality to the collation."""
    text = stored.item or stored
    return text.family != "string" or text.name == "text" or text.name.startswith("character varying")


def arrow_column(values: Sequence[Any], stored: ColumnType) -> "pa.Array":
    import pyarrow as pa

    if stored.family == "decimal" and stored.precision and 0 <= (stored.scale or 0) <= stored.precision <= 38:
        numbers = [None if value is None or value.is_nan() else value for value in values]
        return pa.array(numbers, pa.decimal128(stored.precision, stored.scale or 0))
    if stored.family == "decimal":
        # Arrow has no decimal without limits.
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    if stored.family == "json":
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            return pa.array([None if value is None else json.dumps(value) for value in values], pa.string())
    if stored.family in ("label", "other"):
        values = [value if value is None or isinstance(value, bytes) else str(value) for value in values]
    known = {
        "string": pa.string(),
        "integer": pa.type_for_alias(f"int{stored.bits or 64}"),
        "float": pa.float32() if stored.bits == 32 else pa.float64(),
        "boolean": pa.bool_(),
        "date": pa.date32(),
        "timestamp": pa.timestamp("us", "UTC" if stored.zoned else None),
    }
    return pa.array(values, known.get(stored.family))
