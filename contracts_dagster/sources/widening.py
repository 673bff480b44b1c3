"""The one type that holds every value of several, for files of one table that were written at different times."""

from collections.abc import Sequence

import duckdb
from duckdb.sqltypes import DuckDBPyType

from contracts_dagster.model.trees import Expr, call
from contracts_dagster.sources.conversions.duckdb_sql import try_cast

_INTEGER_DIGITS = {"tinyint": 3, "utinyint": 3, "smallint": 5, "usmallint": 5, "integer": 10, "uinteger": 10}
_INTEGER_DIGITS |= {"bigint": 19, "ubigint": 20}
_NAIVE = {"timestamp_s", "timestamp_ms", "timestamp", "timestamp_ns"}
_ZONED = "timestamp with time zone"


def common_type(types: Sequence[DuckDBPyType]) -> DuckDBPyType | None:
    """None where any one type would change some value."""
    ids = {type_.id for type_ in types}
    if ids <= _INTEGER_DIGITS.keys():
        return duckdb.sqltype("HUGEINT" if "ubigint" in ids else "BIGINT")
    if ids <= {"decimal", *_INTEGER_DIGITS}:
        whole, scale = map(max, zip(*map(_digits, types), strict=True))
        return duckdb.decimal_type(whole + scale, scale) if whole + scale <= 38 else None
    if ids <= {"float", "double"}:
        return duckdb.sqltype("DOUBLE")
    if ids <= {"varchar", "enum", "uuid"}:
        return duckdb.sqltype("VARCHAR")
    if ids <= _NAIVE - {"timestamp_ns"}:
        return duckdb.sqltype("TIMESTAMP")
    if ids <= _NAIVE - {"timestamp_ns"} | {_ZONED}:
        return duckdb.sqltype("TIMESTAMPTZ")
    return None


def widened(value: Expr, stored: DuckDBPyType, common: DuckDBPyType, zone: str) -> Expr:
    if common.id == _ZONED and stored.id in _NAIVE:
        return call("timezone", zone, try_cast(value, "TIMESTAMP"))
    if stored.id == "float":
        # Through its shortest spelling, so that 0.1 stays 0.1 and does not become 0.10000000149.
        value = try_cast(value, "VARCHAR")
    return try_cast(value, str(common))


def _digits(type_: DuckDBPyType) -> tuple[int, int]:
    """Before and after the point."""
    if type_.id != "decimal":
        return _INTEGER_DIGITS[type_.id], 0
    precision, scale = (int(str(number)) for _, number in type_.children)
    return precision - scale, scale
