"""Opens the lake tables that a load's own SELECT names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlglot
from sqlglot.errors import SqlglotError

from contracts_dagster.engines.duckdb.lakes.connection import LakeConnection
from contracts_dagster.engines.references import references
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.model.trees import dotted, table_named

_UNKNOWN = re.compile(r"\w+ Error: (?:Table with name|Catalog|Schema with name) (.+?) does not exist")


@contextmanager
def with_tables(connection: LakeConnection, query: str, namespace: str) -> Iterator[str]:
    """Gives the text to run. Meanwhile a bare name means a table of `namespace`, if there is one."""
    try:
        trees = [tree for tree in sqlglot.parse(query, "duckdb") if tree]
    except SqlglotError:
        trees = []  # DuckDB then says what is wrong with it.
    tables, missing = [table for tree in trees for table in references(tree)], {}
    with connection.session():
        for written in tables:
            table = table_named(written.name, written.db or namespace, written.catalog)
            try:
                connection.require(table)
            except MissingTable as error:
                # It may yet be a file, or a view of DuckDB's own.
                missing[dotted(written)] = error
                continue
            if namespace and not written.db:
                bare = connection.sql(table_named(written.name))
                connection.execute(f"CREATE OR REPLACE TEMP VIEW {bare} AS FROM {connection.sql(table)}")
                connection.at_session_end(f"DROP VIEW IF EXISTS temp.main.{bare}")
        is_renamed = any(connection.view_of(table) is not table for table in tables)
        try:
            yield ";".join(map(connection.sql, trees)) if is_renamed else query
        except EngineError as error:
            named = _UNKNOWN.match(str(error))
            for name, cause in missing.items():
                if named and {*named[1].replace('"', "").split(".")} & {*name.split(".")}:
                    fix = connection.lake.naming
                    raise EngineError(f"the load's SELECT reads {name}, but {cause}. {fix}") from None
            raise
