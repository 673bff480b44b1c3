"""The one type that holds every value of several, for files of one table that were written at different times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import duckdb

from contracts_dagster.model.trees import Expr, call
from contracts_dagster.model.types.type_map import COMMON_TYPES
from contracts_dagster.model.types.vocabulary import TYPES, ColumnType
from contracts_dagster.model.types.widening import common_type
from contracts_dagster.sources.conversions.duckdb_sql import try_cast

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType


def common_duckdb_type(types: Sequence[DuckDBPyType]) -> DuckDBPyType | None:
    """None where any one type would change some value."""
    stored = [_read(type_) for type_ in types]
    integers = all(type_.family == "integer" for type_ in stored)
    common = common_type([*stored, TYPES["int64"]] if integers else stored)
    return duckdb.sqltype(COMMON_TYPES.spell(common)) if common and COMMON_TYPES.has(common) else None


def widened(value: Expr, stored: DuckDBPyType, common: DuckDBPyType, zone: str) -> Expr:
    if _read(common).zoned and not _read(stored).zoned:
        return call("timezone", zone, try_cast(value, "TIMESTAMP"))
    if stored.id == "float":
        # Through its shortest spelling, so that 0.1 stays 0.1 and does not become 0.10000000149.
        value = try_cast(value, "VARCHAR")
    return try_cast(value, str(common))


def _read(type_: DuckDBPyType) -> ColumnType:
    return COMMON_TYPES.read({"decimal": str(type_), "enum": "VARCHAR"}.get(type_.id, type_.id))
