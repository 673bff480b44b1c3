"""What the server says of a table that a load would change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from contracts_dagster.engines.clickhouse.connection import ClickHouse
from contracts_dagster.engines.clickhouse.tables import literal, where_named
from contracts_dagster.engines.clickhouse.types import is_nullable, nullable
from contracts_dagster.engines.clickhouse.writing.casts import sql_type
from contracts_dagster.engines.fitting import Layout, StoredColumn, first_sign, load_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import dotted

LIMITED = ("Decimal", "Enum", "FixedString")
_INSTEAD = "Write it in an ordinary @asset, after check(contract, frame) if no bad load may land"


@dataclass(frozen=True)
class Version:
    """It changes with each insert, mutation, exchange and change of definition, and not with a merge."""

    uuid: str
    created: str
    """Its CREATE TABLE."""
    comment: str
    blocks: Mapping[str, int]
    """By the id of each partition that has rows, the number of its last insert or mutation."""

    @property
    def last_block(self) -> int:
        return max(self.blocks.values(), default=0)


def version_of(connection: ClickHouse, table: exp.Table) -> Version | None:
    """None if it does not exist."""
    parts = f"system.parts WHERE {where_named(table.db, table.name, 'table')} AND active AND rows > 0"
    found = connection.rows(
        "SELECT uuid, create_table_query, comment, (SELECT maxMap(map(partition_id, "
        f"greatest(max_block_number, toInt64(data_version)))) FROM {parts}) "
        f"FROM system.tables WHERE {where_named(table.db, table.name)}"
    )
    return Version(*found[0]) if found else None


def require_exchangeable(connection: ClickHouse, table: exp.Table, *, keeps_rows: bool) -> None:
    """Raises EngineError for a table, or the database of a new one, that one exchange cannot change for all readers."""
    place, named = dotted(table), where_named(table.db, table.name)
    for (kind,) in connection.rows(f"SELECT engine FROM system.databases WHERE name = {literal(table.db)}"):
        if kind != "Atomic":
            cause = f"the database {table.db} has the engine {kind}, and a load is atomic only in one that is Atomic"
            raise EngineError(f"{cause}. {_INSTEAD}")
    views = "(SELECT groupArray(concat(database, '.', name)) FROM system.tables WHERE engine = 'View')"
    fed = "arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table)"
    for engine, readers in connection.rows(
        f"SELECT engine, arrayFilter(it -> NOT has({views}, it), {fed}) FROM system.tables WHERE {named}"
    ):
        if not engine.endswith("MergeTree") or engine.startswith(("Replicated", "Shared")):
            cause = f"{place} has the engine {engine}, and a load is atomic only in a MergeTree on a single server"
            raise EngineError(f"{cause}. {_INSTEAD}")
        if readers:
            cause = f"{place} feeds the materialized view {readers[0]}, which would not get the rows of a load"
            raise EngineError(f"{cause}. Make it a refreshable view, or an asset of its own")
    detached = f"SELECT 1 FROM system.detached_parts WHERE {where_named(table.db, table.name, 'table')} AND reason = ''"
    if connection.rows(detached):
        raise EngineError(f"{place} has detached parts, which a load would drop. Attach them, or drop them yourself")
    unfinished = f"SELECT 1 FROM system.mutations WHERE {where_named(table.db, table.name, 'table')} AND NOT is_done"
    if keeps_rows and connection.rows(unfinished):
        raise EngineError(f"{place} has a mutation that is not done, which a load would undo. Wait for it, or kill it")


@dataclass(frozen=True)
class Definition:
    layout: Layout
    required: frozenset[str]
    """The columns that cannot be NULL and have no default of their owner's."""
    never_null: frozenset[str]
    aliases: frozenset[str]
    """The columns that are not stored."""


def definition_of(connection: ClickHouse, table: exp.Table, version: Version) -> Definition:
    listed = connection.rows(
        "SELECT name, type, default_kind, comment, compression_codec FROM system.columns "
        f"WHERE {where_named(table.db, table.name, 'table')} AND default_kind != 'EPHEMERAL' ORDER BY position"
    )
    columns = {}
    for name, spelling, default, comment, codec in listed:
        type_ = sql_type(spelling)
        ours = comment == load_comment(type_)
        columns[name] = StoredColumn(
            name=name,
            type=type_,
            generated=default in ("MATERIALIZED", "ALIAS"),
            annotated=bool(codec or (comment and not ours)),
            limited=type_.spelling.startswith(LIMITED),
            came_with_load=ours,
        )
    never_null = {
        name for name, it, *_ in listed if not is_nullable(it) and nullable(bare := sql_type(it).spelling) != bare
    }
    # Without its names and strings, which may hold any word.
    words = re.sub(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`", "", version.created.partition("(")[2])
    signs = {
        "an engine or a key of its own": not re.search(r"ENGINE = MergeTree ORDER BY (tuple)?\(\)", words),
        "a constraint": " CONSTRAINT " in words or bool(never_null),
        "a default": any(default for _, _, default, *_ in listed),
        "an index, a projection or a TTL": bool(re.search(" (INDEX|PROJECTION|TTL) ", words)),
    }
    return Definition(
        Layout(Rows(table), columns, first_sign(signs)),
        frozenset(name for name, _, default, *_ in listed if name in never_null and not default),
        frozenset(never_null),
        frozenset(name for name, _, default, *_ in listed if default == "ALIAS"),
    )


def layout_of(connection: ClickHouse, rows: Rows) -> Layout:
    """The columns of a load's rows."""
    types = {name: sql_type(spelling) for name, spelling in connection.spellings(rows.select()).items()}
    limited = {name for name, type_ in types.items() if type_.spelling.startswith(LIMITED)}
    return Layout(rows, {name: StoredColumn(name=name, type=it, limited=name in limited) for name, it in types.items()})
