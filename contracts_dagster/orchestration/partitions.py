"""Which rows of a table belong to a Dagster partition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.interface import Connection
from contracts_dagster.model import Column, EngineError, Op, Table, folded, match_names, refusal
from contracts_dagster.model.trees import Expr, all_of, any_of, column, grouped, is_null, named, negated, text
from contracts_dagster.model.types import ColumnType
from contracts_dagster.orchestration.internals.assets import asset_name, dimensions_of, time_window


@dataclass(frozen=True)
class Dimension:
    partitions: dg.PartitionsDefinition[Any]
    value: Expr
    """What holds a row's partition: a column, or any expression given as `partition_expr`."""
    zone: str
    """The zone of timestamps that carry none."""


@dataclass(frozen=True)
class PartitionColumns:
    dimensions: tuple[Dimension, ...]

    def on(self, connection: Connection, relation: exp.Table) -> "PartitionFilter":
        """For the column names and types that one table has. Raises EngineError where it lacks the columns."""
        stored = list(connection.describe(exp.select("*").from_(relation)))
        values = [_respelled(dimension.value, stored) for dimension in self.dimensions]
        types = connection.describe(exp.select(*(named(v, f"d{i}") for i, v in enumerate(values))).from_(relation))
        return PartitionFilter(connection, tuple(zip(self.dimensions, values, types.values(), strict=True)))


@dataclass(frozen=True)
class PartitionFilter:
    connection: Connection
    parts: tuple[tuple[Dimension, Expr, ColumnType], ...]

    def rows_of(self, keys: Sequence[str]) -> Expr:
        """True for the rows of any of these partitions."""
        return grouped(any_of(all_of(self._tests(key)) for key in keys))

    def unplaced(self) -> Expr:
        """True for the rows that no partition can hold."""
        tests = []
        for dimension, value, stored in self.parts:
            tests.append(is_null(value))
            if isinstance(dimension.partitions, dg.StaticPartitionsDefinition):
                keys = [text(key) for key in dimension.partitions.get_partition_keys()]
                as_text = self.connection.dialect.build(Op.STRING, grouped(value), stored)
                tests += [negated(exp.In(this=as_text, expressions=keys))] if keys else []
        return grouped(any_of(tests))

    def _tests(self, key: str) -> list[Expr]:
        # Dagster joins the parts of a multi-partition's key in the order of the dimensions' names, as they are here.
        parts = key.split("|") if len(self.parts) > 1 else [key]
        return [self._test(*part, own) for part, own in zip(self.parts, parts, strict=True)]

    def _test(self, dimension: Dimension, value: Expr, stored: ColumnType, key: str) -> Expr:
        partitions, value = dimension.partitions, grouped(value)
        if isinstance(partitions, dg.TimeWindowPartitionsDefinition):
            window = time_window(partitions, key)
            edges = (window.start, window.end)
            whole_days, days = all(edge.time() == time() for edge in edges), [edge.date().isoformat() for edge in edges]
            if stored.family == "date" and not whole_days:
                raise EngineError(f"a date cannot tell which rows belong to the partition {key}")
            if stored.family in ("date", "timestamp"):
                moments = (_clock(edge, dimension.zone, stored.zoned).isoformat(" ") for edge in edges)
                limits = days if stored.family == "date" else moments
                return _between(value, *(self.connection.dialect.build(Op.TIME_LITERAL, at, stored) for at in limits))
            if stored.family == "string" and whole_days and key == days[0]:
                return _between(value, *map(text, days))
        return exp.EQ(this=self.connection.dialect.build(Op.STRING, value, stored), expression=text(key))


def partition_columns(spec: dg.AssetSpec, table: Table, *, wall_clock: bool = False) -> PartitionColumns | None:
    """None for an asset without partitions, and where nothing says which columns hold them.

    `wall_clock` is for Dagster's IO managers, which take a timestamp without a zone to be in the partitions' zone.
    """
    if (partitions := spec.partitions_def) is None:
        return None
    parts: list[tuple[str | None, dg.PartitionsDefinition[Any]]] = [(None, partitions)]
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        parts = list(dimensions_of(partitions).items())
    given = spec.metadata.get("partition_expr")
    given = given.value if isinstance(given, dg.MetadataValue) else given
    dimensions = []
    for name, own in parts:
        written = given.get(name) if isinstance(given, Mapping) else given if name is None else None
        if written:
            value = _parsed(str(written), table, spec.key)
        elif declared := _declared(table, name, own, [other for other, _ in parts]):
            value = column(declared.physical_name)
        else:
            return None
        holder = next((c for c in table.columns if folded(c.physical_name) == folded(value.name)), None)
        zone = holder.type.default_timezone if holder else "UTC"
        if wall_clock and isinstance(own, dg.TimeWindowPartitionsDefinition):
            zone = own.timezone
        dimensions.append(Dimension(own, value, zone))
    return PartitionColumns(tuple(dimensions))


def _declared(
    table: Table, name: str | None, partitions: dg.PartitionsDefinition[Any], names: Sequence[str | None]
) -> Column | None:
    """The column named as the dimension, else the only `partitioned` one that can hold it."""
    if same := [c for c in table.columns if name in (c.name, c.physical_name)]:
        return same[0]
    marked = [c for c in table.columns if c.partition_position and not {c.name, c.physical_name} & set(names)]
    if len(marked) > 1:
        in_time = isinstance(partitions, dg.TimeWindowPartitionsDefinition)
        marked = [c for c in marked if (c.type.logical in ("date", "timestamp")) == in_time]
    elif len(names) > 1 and sum(table.column(other or "") is None for other in names) > 1:
        return None
    return marked[0] if len(marked) == 1 else None


def _parsed(written: str, table: Table, key: dg.AssetKey) -> Expr:
    if any(written == declared.physical_name for declared in table.columns):
        return column(written)
    try:
        return sqlglot.parse_one(written, dialect="duckdb")
    except SqlglotError:
        cause = f"Its partition_expr `{written}` is not a SQL expression."
        raise refusal(asset_name(key), cause, "Name the column that holds the partition.") from None


def _respelled(value: Expr, stored: Sequence[str]) -> Expr:
    names = match_names([part.name for part in value.find_all(exp.Column)], stored)
    return value.transform(lambda n: column(names.get(n.name, n.name)) if isinstance(n, exp.Column) else n)


def _clock(edge: datetime, zone: str, zoned: bool) -> datetime:
    return edge.astimezone(UTC) if zoned else edge.astimezone(ZoneInfo(zone)).replace(tzinfo=None)


def _between(value: Expr, low: Expr, high: Expr) -> Expr:
    return all_of([exp.GTE(this=value, expression=low), exp.LT(this=value, expression=high)])
