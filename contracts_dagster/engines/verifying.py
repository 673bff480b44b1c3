"""The refusals of a commit that would not write just what was audited."""

from sqlglot import exp

from contracts_dagster.engines.fitting import Fit, Layout
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import any_of, column, dotted, is_null, not_true, number, subquery


def require_count(commit: Commit, found: int) -> None:
    if found != commit.count:
        raise EngineError(
            f"{commit.count:,} rows were audited for {dotted(commit.target)}, and {found:,} would be written. "
            "Leave the data unchanged while it is loaded"
        )


def require_keys(connection: Connection, commit: Commit, rows: Rows) -> None:
    """A merge has no meaning without them, even where a broken clause does not block."""
    place, key = f"a merge into {dotted(commit.target)}", [column(name) for name in commit.key]
    if not key:
        raise EngineError(f"{place} needs a primary key. Give its columns `primaryKey: true`")
    repeated = rows.select(number(1)).group_by(*key).having("COUNT(*) > 1").limit(1)
    if connection.has_row(rows.only(any_of(map(is_null, key)))) or connection.fetch(repeated):
        raise EngineError(
            f"{place} goes by {', '.join(commit.key)}, and a key in this load is missing or repeated. "
            "Give each row a key of its own"
        )


def require_partition(connection: Connection, commit: Commit, load: Layout, fitted: Fit) -> None:
    """A row that the table's types take out of its partition would never be replaced."""
    if commit.mode != "replace" or commit.replacing is None:
        return
    tested = {each.name for each in commit.replacing.find_all(exp.Column)} & {*fitted.names.values()}
    converted = any(name in fitted.retyped or not isinstance(fitted.values[name], exp.Column) for name in tested)
    if converted and connection.has_row(Rows(subquery(fitted.select(load), "load"), not_true(commit.replacing))):
        raise EngineError(
            f"as {dotted(commit.target)} stores them, rows of this load would lie outside its partitions. Give the "
            "partition column one type in the load and in the table"
        )


def repeated_key(commit: Commit) -> EngineError:
    return EngineError(
        f"several rows of {dotted(commit.target)} have the same {', '.join(commit.key)} as one row of this load, so "
        "the merge cannot tell which it replaces. Delete all but one"
    )


def not_as_audited(commit: Commit) -> EngineError:
    return EngineError(
        f"{dotted(commit.target)} would not hold the rows that were audited: a trigger drops, keeps or changes some. "
        "Move that logic into the asset, or leave the columns that the trigger sets out of the load"
    )


def changes_other_rows(commit: Commit, table: str) -> EngineError:
    return EngineError(
        f"loading {dotted(commit.target)} would add, delete or change other rows of {table}, through a trigger or a "
        "foreign key's action. Change the trigger, or give the key NO ACTION"
    )
