"""The position of each row of a frame or of files, by which a bad row is found in them again."""

from dataclasses import replace

from sqlglot import exp

from contracts_dagster.checks.bad_rows import unused_name
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import binary, named
from contracts_dagster.sources.source import Source


def numbered_source(connection: Connection, source: Source) -> tuple[Source, str]:
    """A copy with one more column, which counts its rows from 0, and the name of that column."""
    rows = Rows(source.relation)
    name = unused_name("contracts: position", connection.describe(rows.select()))
    position = binary(exp.Sub, exp.Window(this=exp.RowNumber()), 1)
    return replace(source, relation=held(connection, rows.select(exp.Star(), named(position, name)))), name


def held(connection: Connection, query: exp.Query) -> exp.Table:
    if not isinstance(table := connection.hold(query, "rows"), exp.Table):
        raise EngineError(f"the {connection.dialect.title} engine cannot number rows")
    return table
