"""How a table must be read in order to get all of its columns, and the rows that it has once its parts are merged."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from contracts_dagster.engines.clickhouse.types import parts_of, quoted, unquoted
from contracts_dagster.model import EngineError
from contracts_dagster.model.trees import Expr, column, select

SCRATCH = ("contracts_staged_", "contracts_commit")
"""How the names of a load's own tables start."""
READ_DIRECTLY = "contracts: as it is"
"""In the `meta` of a table that is not to be read through a subquery."""
_MERGING = re.compile(r"(?:Replacing|Collapsing|Summing|Aggregating|Coalescing|Graphite)MergeTree")
_NAME = r"(`(?:[^`\\]|\\.)*`|\w+)"


@dataclass(frozen=True)
class TableScan:
    final: bool = False
    columns: Sequence[str] = ()
    """All of them, if `*` would leave out some that are MATERIALIZED or an ALIAS."""

    def of(self, table: exp.Table) -> Expr:
        if not (self.final or self.columns):
            return table
        named = exp.Table(**{key: value.copy() for key, value in table.args.items() if key in ("this", "db") and value})
        query = select(map(column, self.columns) if self.columns else [exp.Star()], named)
        query.set("from_", exp.From(this=exp.Final(this=named) if self.final else named))
        return exp.Subquery(this=query, alias=(table.args.get("alias") or exp.TableAlias(this=table.this)).copy())

    def directly(self, query: exp.Select) -> exp.Select:
        """A query of one table, so that it can name virtual columns too."""
        table = query.args["from_"].this.copy()
        table.meta[READ_DIRECTLY] = True
        return exp.Select(**query.args | {"from_": exp.From(this=exp.Final(this=table) if self.final else table)})


def where_named(database: str, table: str, key: str = "name") -> str:
    """The test for a table's rows in a system table. Without a database, it is the connection's."""
    return f"database = {literal(database) if database else 'currentDatabase()'} AND {key} = {literal(table)}"


def literal(value: str) -> str:
    return quoted(value, "'")


def scan_of(rows: Callable[[str], list[tuple[Any, ...]]], database: str, table: str) -> TableScan:
    columns = f"FROM system.columns WHERE {where_named(database, table, 'table')} AND default_kind != 'EPHEMERAL'"
    found = rows(
        f"SELECT database, engine, engine_full, create_table_query, (SELECT groupArray((position, name, default_kind)) "
        f"{columns}) FROM system.tables WHERE {where_named(database, table)}"
    )
    if not found:
        return TableScan()
    database, engine, full, created, listed = found[0]
    # The plan names a policy to any user, also through a view. Its table in `system` needs a right.
    plan = rows(f"EXPLAIN actions = 1 SELECT 1 FROM {quoted(database)}.{quoted(table)}")
    if any(re.match(r"[\W_]*(?:Filter \(+)?Row[- ]level (?:security )?filter", line) for (line,) in plan):
        cause = f"a row policy hides rows of {database}.{table} from this user, so they cannot be checked"
        raise EngineError(f"{cause}. Use a user whose policy is USING 1")
    listed = sorted(tuple(each.values()) for each in listed)
    hidden = any(kind in ("MATERIALIZED", "ALIAS") for _, _, kind in listed)
    final = bool(_MERGING.search(engine))
    if engine in ("Distributed", "Buffer"):
        behind = [unquoted(part) for part in parts_of(full)[1][engine == "Distributed" :][:2]]
        final = behind != [database, table] and scan_of(rows, *behind).final
    elif engine == "MaterializedView":
        head = created.partition(" AS ")[0]
        to = re.search(rf" TO {_NAME}\.{_NAME}", head)
        final = scan_of(rows, unquoted(to[1]), unquoted(to[2])).final if to else bool(_MERGING.search(head))
    return TableScan(final, [name for _, name, _ in listed] if hidden else ())
