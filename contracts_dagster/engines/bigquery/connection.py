"""BigQuery: each statement is a query job. Tables are described by the API and queries by a dry run, which are free."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from google.cloud import bigquery
from sqlglot import exp

from contracts_dagster.engines.bigquery import jobs, json_columns
from contracts_dagster.engines.bigquery.dialect import DIALECT, constant
from contracts_dagster.engines.bigquery.rewriting import result_name, rewritten
from contracts_dagster.engines.bigquery.tables import Resource, Tables
from contracts_dagster.engines.bigquery.types import column_type
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.references import references
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.connection import Statement, Warehouse
from contracts_dagster.engines.warehouse.faults import Transient
from contracts_dagster.model import Column, Dialect, EngineError, Op, Unavailable
from contracts_dagster.model.trees import Expr, call
from contracts_dagster.model.types import ColumnType
from contracts_dagster.sources.source import Conversion

if TYPE_CHECKING:
    import pyarrow as pa

EXEMPT = "CONTRACTS_BIGQUERY_EXEMPT"
POLL_SECONDS = 5.0
"""How long the client may try to reach a job that has started, before the query is sent and billed again."""
_IN_UTC = """SELECT CAST('2024-01-01' AS TIMESTAMP) = CAST('2024-01-01 00:00:00+00' AS TIMESTAMP)
    AND CAST('2024-07-01' AS TIMESTAMP) = CAST('2024-07-01 00:00:00+00' AS TIMESTAMP)"""
_DEFAULTS_TO_UTC: dict[object, bool] = {}
"""By project and location. Either can be given another default zone."""


class BigQuery(Warehouse):
    dialect = DIALECT

    def __init__(
        self, client: bigquery.Client, target: Target, project: str | None = None, dataset: str | None = None
    ) -> None:
        """`project` and `dataset` are those of a table that is named without them. Raises EngineError."""
        super().__init__(target)
        default = client.default_query_job_config and client.default_query_job_config.default_dataset
        self.client, self.cap, self.bytes_billed = client, jobs.byte_cap(client), 0
        self.project: str = project or (default.project if default else client.project)
        self.dataset: str | None = dataset or (default.dataset_id if default else None)
        self.location: str | None = client.location
        """Where jobs run: where the tables are that were last named."""
        self.tables = Tables(client, self.send, self.project, self.dataset)
        self.server_id = (client._connection.API_BASE_URL, client.project)

    @contextmanager
    def session(self) -> Iterator[None]:
        if self.location is None and self.proof is None and not self.proving:
            # The proof names no table, so it would run in the US, which an organization may forbid.
            self.location = self.tables.location()
        with super().session():
            yield

    def sql(self, tree: Expr) -> str:
        tree = rewritten(tree, self.tables.required_filter)
        if len(places := {self.tables.find(each).get("location") for each in references(tree)} - {None}) > 1:
            raise EngineError(f"one query cannot read tables in {' and '.join(sorted(map(str, places)))}")
        self.location = next(iter(places), self.location)
        return super().sql(tree)

    def describe(self, query: exp.Query) -> Mapping[str, ColumnType]:
        source = query.args.get("from_")
        table = source.this if source and isinstance(source.this, exp.Table) else None
        if table and not any(query.args.get(key) for key in ("with_", "joins", "pivots")):
            self.refresh(table)
            # The schema that is stored for a view is that of the day when it was made.
            if (stored := self.table(table)).get("type") == "TABLE" and (found := _picked(query, stored)):
                return found
        try:
            statistics = self.dry_run(self.sql(query))
        except EngineError as error:
            # Only so does a view tell that a table under it demands a partition filter.
            if not (table and (wanted := re.search(r"without a filter over column\(s\) '(.+?)'", str(error)))):
                raise
            self.tables.filters[self.tables.name(table)] = wanted[1]
            try:
                statistics = self.dry_run(self.sql(query))
            except EngineError:
                raise error from None
        fields = statistics.get("schema", {}).get("fields", ())
        return {result_name(field["name"]): column_type(field, stored=False) for field in fields}

    def table(self, table: exp.Table) -> Resource:
        """Raises MissingTable."""
        return self.tables.get(table)

    def refresh(self, table: exp.Table) -> None:
        self.tables.forget(table)

    def relations(self) -> Collection[tuple[str, str, bool]]:
        """Of namesakes in two projects, the view counts."""
        return sorted(self.tables.listed(), key=lambda row: row[2])

    def relations_of(self, table: exp.Table) -> Collection[tuple[str, str, bool]]:
        stored = self.tables.find(table)
        return [(self.tables.name(table)[1], table.name, stored["type"].endswith("VIEW"))] if stored else []

    def dialect_for(self, rows: Rows, stored: Mapping[str, ColumnType]) -> Dialect:
        """That a collation can be taken off a string is proved only for a table that has one."""
        if not any(map(_is_collated, stored.values())):
            return self.dialect
        words = "could not show that it compares collated strings by code point"
        try:
            if self.execute("SELECT COLLATE(COLLATE('a', 'und:ci'), '') = 'A'")[0][0].as_py() is False:
                return self.dialect
        except Unavailable:
            raise
        except EngineError as error:
            words += f": {error}"
        return replace(self.dialect, refuted={**self.dialect.refuted, Op.STRING: words})

    def from_json(self, rows: Rows, name: str, declared: Column) -> Conversion | None:
        return json_columns.conversion(name, declared)

    def constant(self, value: object, type_: ColumnType) -> Expr:
        return constant(value, type_) or super().constant(value, type_)

    def as_hex(self, value: Expr) -> Expr:
        return call("TO_HEX", value)

    def run_written(self, sql: str, seconds: float) -> list[tuple[Any, ...]]:
        # Several statements would be run as a script. Without a semicolon there is one, and it starts with SELECT.
        if ";" in sql and self.dry_run(f"SELECT * FROM (\n{sql}\n) AS rule_").get("statementType") != "SELECT":
            raise EngineError("its query is more than one SELECT")
        return super().run_written(sql, seconds)

    def dry_run(self, sql: str) -> Mapping[str, Any]:
        """The statistics that the query would have."""

        def ask(statement: Statement) -> Any:
            config = self._config(statement)
            config.dry_run = True
            return self.client.query(sql, config, location=self.location, job_retry=None, **jobs.ONCE)._properties

        return dict(self.send(sql, ask).get("statistics", {}).get("query", {}))

    def run(self, statement: Statement) -> "pa.Table":
        if statement.writes:
            self.tables.known.clear()
        if (place := (self.server_id, self.location)) not in _DEFAULTS_TO_UTC:
            asked = replace(statement, sql=_IN_UTC, id=f"{statement.id}_zone", writes=False)
            _DEFAULTS_TO_UTC[place] = self._run(asked)[0][0].as_py()
        return self._run(statement)

    def cancel(self, statement: Statement) -> None:
        if statement.handle:
            self.client.cancel_job(statement.handle[0], location=statement.handle[1], **jobs.ONCE | {"timeout": 5})

    def fault(self, error: Exception) -> EngineError:
        return jobs.fault(error)

    def _run(self, statement: Statement) -> "pa.Table":
        config, name = self._config(statement), f"contracts_{statement.id}"
        statement.handle = (name, self.location)
        try:
            job = self.client.query(statement.sql, config, name, location=self.location, job_retry=None, **jobs.ONCE)
            statement.handle = (name, job.location)
            polling = bigquery.DEFAULT_RETRY.with_deadline(POLL_SECONDS)
            rows = job.result(retry=polling, job_retry=None, timeout=statement.seconds + 60)
        except Exception as error:
            # A job that we have lost touch with would run on, and be billed.
            if isinstance(jobs.fault(error), Transient) and not statement.writes:
                with suppress(Exception):
                    self.cancel(statement)
            raise
        self.bytes_billed = (self.bytes_billed or 0) + (job.total_bytes_billed or 0)
        if not statement.writes:
            _refuse_policies(job._properties.get("statistics", {}))
        found = rows.to_arrow(create_bqstorage_client=False)
        return found.rename_columns([result_name(each) for each in found.column_names])

    def _config(self, statement: Statement) -> bigquery.QueryJobConfig:
        in_utc = _DEFAULTS_TO_UTC.get((self.server_id, self.location), True)
        return jobs.job_config(
            self.client,
            statement,
            maximumBytesBilled=self.cap and str(self.cap),
            defaultDataset=self.dataset and {"projectId": self.project, "datasetId": self.dataset},
            connectionProperties=None if in_utc else [{"key": "time_zone", "value": "UTC"}],
        )


def _picked(query: exp.Query, stored: Resource) -> dict[str, ColumnType] | None:
    """The columns of a query that only picks some of a table's. None for any other."""
    types = {field["name"]: column_type(field) for field in stored.get("schema", {}).get("fields", ())}
    if query.expressions == [exp.Star()]:
        return types
    picked = {each.alias_or_name: each.unalias() for each in query.expressions}
    if all(isinstance(each, exp.Column) and not each.table and each.name in types for each in picked.values()):
        return {name: types[each.name] for name, each in picked.items()}
    return None


def _is_collated(type_: ColumnType) -> bool:
    return "COLLATE" in type_.name or any(map(_is_collated, filter(None, (type_.item, *type_.fields.values()))))


def _refuse_policies(statistics: Mapping[str, Any]) -> None:
    """A job tells whether a policy applied, also under a view, but not whether it hid anything."""
    if statistics.get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied") and os.getenv(EXEMPT) != "1":
        raise Unavailable(f"a row access policy may hide rows. If it hides none from this user, set {EXEMPT}=1")
    if statistics.get("dataMaskingStatistics", {}).get("dataMaskingApplied"):
        raise Unavailable("a data policy masks a column that it reads. Give this user the role Fine-Grained Reader")
