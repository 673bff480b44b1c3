"""The views that a load is audited through, and what a check's query says in their place once they are gone."""

from dataclasses import replace
from typing import Literal

from sqlglot import exp

from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.writing import Writer
from contracts_dagster.model import Check
from contracts_dagster.model.trees import Expr, identifier
from contracts_dagster.sources.source import Source

ViewOf = Literal["load", "table", "both"]


class Scratch:
    def __init__(self, connection: Connection, writer: Writer, staged: Source) -> None:
        self._connection, self._writer, self._staged = connection, writer, staged.relation
        self._views: list[tuple[exp.Table, exp.Query, ViewOf]] = []

    def view(self, query: exp.Query, shows: ViewOf) -> exp.Table:
        """`shows` says whose rows it has: the load's as they came, the published table's, or those of both."""
        view = self._writer.view(query)
        self._views.append((view, query, shows))
        return view

    def only(self, load: Source, test: Expr) -> Source:
        """Some of a load's rows."""
        return replace(load, relation=self.view(Rows(load.relation, test).select(), "load"))

    def with_lasting_query(self, check: Check, home: exp.Table, *, published: bool) -> Check:
        """The check, with a query that can be run after the views are gone, when the load's rows are in `home`."""
        sql, query = self._connection.sql, check.query
        if query is None or (published and check.kind == "immutable"):
            return replace(check, query=None)
        # A view reads only earlier ones.
        for view, rows, shows in reversed(self._views):
            if sql(view) in query:
                is_home = shows == "load" or (published and shows == "both")
                query = self._replaced(
                    query, view, sql(home) if is_home else f"({sql(rows)}) AS {sql(identifier(shows))}"
                )
        query = self._replaced(query, self._staged, sql(home))
        return replace(check, query=None if self._staged.name in query else query)

    def _replaced(self, query: str, scratch: exp.Table, lasting: str) -> str:
        """Names a lasting table in place of a scratch one, which some engines also write as its alias."""
        sql = self._connection.sql
        name, alias = sql(scratch), f" AS {sql(identifier(scratch.name))}"
        return query.replace(name + alias, name).replace(name, lasting).replace(alias, f" AS {sql(identifier('load'))}")
