"""What DuckDB's catalog says of a table that is loaded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from contracts_dagster.engines.duckdb.casts import sql_type
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.fitting import Layout, StoredColumn, first_sign, load_comment
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError, without_case
from contracts_dagster.model.trees import column, dotted, identifier, text

_HERE = """lower(database_name) = lower(coalesce(?, current_database()))
    AND lower(schema_name) = lower(coalesce(?, current_schema())) AND lower(table_name) = lower(?)"""
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


@dataclass(frozen=True)
class Definition:
    layout: Layout
    collated: bool
    """Whether strings that are spelled differently may be equal in it."""
    has_triggers: bool
    annotations: Sequence[str] = field(default_factory=list)
    """The statements that give a new table of this name its indexes and comments."""


def layout_of(connection: DuckDB, rows: Rows) -> Layout:
    described = connection.execute(f"DESCRIBE {connection.sql(rows.select())}")
    types = {name: sql_type(type_) for name, type_, *_ in described}
    limited = {name for name, type_ in types.items() if type_.stored.word in ("decimal", "label")}
    return Layout(rows, {name: StoredColumn(name=name, type=types[name], limited=name in limited) for name in types})


def definition_of(connection: DuckDB, table: exp.Table) -> Definition | None:
    """None if there is no such table."""
    if not connection.exists(table):
        return None

    def listed(columns: str, listing: str) -> list[tuple[str, ...]]:
        place = [table.catalog or None, table.db or None, table.name]
        return connection.execute(f"SELECT {columns} FROM duckdb_{listing}() WHERE {_HERE}", place)

    name = connection.sql(table)
    if not (found := listed("sql, comment", "tables")):
        cause = f"{dotted(table)} is a view, or a table of another schema on the search path"
        raise EngineError(f"{cause}, and contract_asset publishes only tables. Drop it, or name another table")
    ((created, comment),) = found
    indexes = listed("sql, is_unique, expressions, index_name, comment", "indexes")
    columns = listed("column_name, column_default, comment", "columns")
    words = {*_QUOTED.sub("", created).replace(",", " ").replace("(", " ").replace(")", " ").split()}
    has_triggers = _has_triggers(connection) and bool(listed("1", "triggers"))
    signs = {
        "a constraint": words & {"CHECK", "KEY", "UNIQUE", "NULL"} or any(unique for _, unique, *_ in indexes),
        "a default or a generated column": any(default is not None for _, default, _ in columns),
        "a collation": "COLLATE" in words,
        "a trigger": has_triggers,
    }
    indexed = {word for _, _, expressions, *_ in indexes for word in _names_in(expressions)}
    stored = dict(layout_of(connection, Rows(table)).columns)
    ours = {each for each, _, remark in columns if remark == load_comment(stored[each].type)}
    columns = [(each, default, "" if each in ours else remark) for each, default, remark in columns]
    for each, default, remark in columns:
        stored[each] = replace(
            stored[each],
            generated=default is not None and "GENERATED" in words and _is_generated(connection, name, each),
            annotated=bool(remark) or without_case(each) in indexed,
            came_with_load=each in ours,
        )
    remarks = {f"TABLE {name}": comment}
    remarks |= {f"COLUMN {name}.{connection.sql(identifier(each))}": remark for each, _, remark in columns}
    for *_, index, remark in indexes:
        remarks[f"INDEX {connection.sql(exp.Table(**table.args | {'this': identifier(index)}))}"] = remark
    comments = [f"COMMENT ON {what} IS {connection.sql(text(remark))}" for what, remark in remarks.items() if remark]
    return Definition(
        Layout(Rows(table), stored, first_sign(signs)),
        collated="COLLATE" in words or connection.execute("SELECT current_setting('default_collation')") != [("",)],
        has_triggers=has_triggers,
        annotations=[*(sql for sql, *_ in indexes), *comments],
    )


def _has_triggers(connection: DuckDB) -> bool:
    """Whether this version has them at all."""
    return connection.execute("SELECT version() NOT LIKE 'v1.%'") == [(True,)]


def _names_in(expressions: str) -> set[str]:
    """Every word that may be a column's name."""
    found = re.findall(r'"((?:[^"]|"")*)"|(\w+)', expressions)
    return {without_case(quoted.replace('""', '"') or bare) for quoted, bare in found}


def _is_generated(connection: DuckDB, table: str, name: str) -> bool:
    # DuckDB 1 lists a generated column as one with a default.
    try:
        connection.execute(f"EXPLAIN INSERT INTO {table} ({connection.sql(column(name))}) VALUES (NULL)")
    except EngineError as error:
        if "generated column" in str(error):
            return True
        raise
    return False
