"""Publishes to BigQuery. A transaction is one script, so the server ends it whatever becomes of this process."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import pyarrow as pa
from google.cloud import bigquery
from sqlglot import exp

from contracts_dagster.engines.bigquery import jobs
from contracts_dagster.engines.bigquery.casts import BigQueryCasts, BigQuerySql, sql_type, struct
from contracts_dagster.engines.bigquery.connection import POLL_SECONDS, BigQuery
from contracts_dagster.engines.bigquery.dialect import NOT_IN_NAMES
from contracts_dagster.engines.bigquery.jobs import ONCE
from contracts_dagster.engines.bigquery.rewriting import filter_of_all
from contracts_dagster.engines.bigquery.tables import no_dataset
from contracts_dagster.engines.bigquery.types import decimal_name
from contracts_dagster.engines.fitting import Layout, SqlType, StoredColumn, first_sign
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.references import references
from contracts_dagster.engines.warehouse.connection import Statement
from contracts_dagster.engines.warehouse.storage import Kind, Step, Storage, not_a_table
from contracts_dagster.engines.warehouse.upload import is_bytes, is_text
from contracts_dagster.engines.warehouse.writer import WarehouseWriter
from contracts_dagster.engines.writing import Overtaken
from contracts_dagster.model import QUARANTINE_SCHEMA, EngineError, MissingTable
from contracts_dagster.model.trees import Expr, call, column, dotted, table_named

SCRATCH_HOURS = 12
_EXPIRING = f"OPTIONS (expiration_timestamp = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {SCRATCH_HOURS} HOUR))"
_MISCOUNTED = "contracts: another number of rows in step "
_CONFLICT = re.compile(r"(?i)due to concurrent update|could not serialize access")
_RESERVED = re.compile("(?i)_(partition|table_|file_|row_timestamp|_root__|colidentifier)")
_DECIMALS = {"NUMERIC": pa.decimal128(38, 9), "BIGNUMERIC": pa.decimal256(76, 38)}
_PLAIN = (
    (pa.types.is_boolean, pa.bool_(), "BOOL"),
    (pa.types.is_uint64, _DECIMALS["NUMERIC"], "NUMERIC"),
    (pa.types.is_integer, pa.int64(), "INT64"),
    (pa.types.is_floating, pa.float64(), "FLOAT64"),
    (pa.types.is_date, pa.date32(), "DATE"),
    (pa.types.is_time, pa.time64("us"), "TIME"),
    (is_bytes, pa.binary(), "BYTES"),
    (is_text, pa.string(), "STRING"),
)
_DEFINING = {
    "partitions": ("timePartitioning", "rangePartitioning"),
    "clustering": ("clustering",),
    "a constraint": ("tableConstraints",),
}


class BigQueryWriter(WarehouseWriter):
    longest_name = 1024
    tables_keep_case = True

    def __init__(self, connection: BigQuery) -> None:
        super().__init__(_Storage(connection))


class _Storage(Storage):
    connection: BigQuery

    def __init__(self, connection: BigQuery) -> None:
        super().__init__(connection)
        self.casts, self.load_sql = BigQueryCasts(connection), BigQuerySql(self)

    def placed(self, table: exp.Table) -> exp.Table:
        if not (dataset := table.db or self.connection.dataset):
            raise no_dataset(table.name)
        return table_named(table.name, dataset, table.catalog or self.connection.project)

    def require_schemas(self) -> None:
        connection, dataset = self.connection, self.target.db
        # A statement reads and writes in only one location.
        connection.location = home = self._location_of(dataset, connection.location)
        if (other := self._location_of(QUARANTINE_SCHEMA, home)).lower() != home.lower():
            cause = f"the dataset {dataset} is in {home} and {QUARANTINE_SCHEMA} in {other}, and a load writes to both"
            raise EngineError(f"{cause}. Publish to each location from a project of its own")

    def names_beside(self, table: exp.Table) -> list[str]:
        client, dataset = self.connection.client, bigquery.DatasetReference(table.catalog, table.db)
        with suppress(MissingTable):
            return self.connection.send(table.db, lambda _: [it.table_id for it in client.list_tables(dataset, **ONCE)])
        return []

    def layout(self, table: exp.Table) -> Layout:
        stored = self.connection.table(table)
        if stored.get("type") != "TABLE":
            raise not_a_table(table)
        fields = stored.get("schema", {}).get("fields", ())
        columns = {
            each["name"]: StoredColumn(
                name=each["name"],
                type=sql_type(each),
                annotated=any(each.get(key) for key in ("description", "policyTags", "dataPolicies")),
            )
            for each in fields
        }
        signs = {sign: any(map(stored.get, keys)) for sign, keys in _DEFINING.items()}
        signs["a required column"] = any(each.get("mode") == "REQUIRED" for each in fields)
        signs["a default"] = any(each.get("defaultValueExpression") for each in fields)
        return Layout(Rows(table), columns, first_sign(signs))

    def every_row(self, table: exp.Table, alias: str | None = None) -> list[Expr]:
        name = self.connection.tables.required_filter(table)
        return [filter_of_all(column(name, alias))] if name else []

    def require_name(self, name: str) -> None:
        if set(name) & set(NOT_IN_NAMES) or _RESERVED.match(name):
            raise EngineError(f"BigQuery takes no column with the name {name}. Rename it")

    def scratch_statement(self, kind: Kind, table: exp.Table, definition: str) -> str:
        """Not TEMP, which would need a session: those have no views, and take one statement at a time."""
        parts = (_EXPIRING, definition) if definition.startswith("AS ") else (definition, _EXPIRING)
        return f"CREATE {kind} {self.sql(table)} {' '.join(parts)}"

    def view(self, query: exp.Query, name: str | None = None) -> exp.Table:
        """A view has no default dataset."""
        for table in references(query := query.copy()):
            table.args.update(self.placed(table).args)
        return super().view(query, name)

    def drop(self, table: exp.Table, kind: Kind = "TABLE") -> None:
        client, reference = self.connection.client, _reference(self.placed(table))
        self.connection.send(
            dotted(table), lambda _: client.delete_table(reference, not_found_ok=True, **ONCE), writes=True
        )
        self.connection.refresh(table)

    def sent_as(self, type_: pa.DataType) -> tuple[pa.DataType, str] | None:
        if pa.types.is_decimal(type_):
            name = decimal_name(type_.precision, type_.scale) or "BIGNUMERIC"
            return _DECIMALS[name], name
        if pa.types.is_timestamp(type_):
            return pa.timestamp("us", type_.tz and "UTC"), "TIMESTAMP" if type_.tz else "DATETIME"
        if pa.types.is_struct(type_):
            fields = {field.name: found for field in type_ if (found := self.sent_as(field.type))}
            if not 0 < len(fields) == type_.num_fields or not all(re.fullmatch(r"(?a)[^\W\d]\w*", it) for it in fields):
                return None
            return pa.struct({n: it[0] for n, it in fields.items()}), struct({n: it[1] for n, it in fields.items()})
        if pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_):
            item = self.sent_as(type_.value_type)
            return (pa.list_(item[0]), f"ARRAY<{item[1]}>") if item and not pa.types.is_list(item[0]) else None
        return next(((sent, spelling) for test, sent, spelling in _PLAIN if test(type_)), None)

    def parsed(self, json: Expr, family: str) -> Expr:
        return call("PARSE_JSON", json)

    def receive(self, table: exp.Table, files: Iterable[IO[bytes]]) -> None:
        for file in files:
            schema = self.connection.table(table)["schema"]
            self.connection.send(dotted(table), partial(self._load, table, schema, file), writes=True)
        self.connection.refresh(table)

    def transact(self, steps: Sequence[Step]) -> None:
        lines = []
        for position, step in enumerate(steps):
            # An error that the script does not handle rolls it back. ASSERT is not among what a transaction takes.
            test = f"SELECT IF(@@row_count = {step.rows}, TRUE, ERROR('{_MISCOUNTED}{position}'))"
            lines += [step.sql, test] if step.fault else [step.sql]
        try:
            self.run(";\n".join(["BEGIN TRANSACTION", *lines, "COMMIT TRANSACTION"] if lines[1:] else lines))
        except EngineError as error:
            if (found := re.search(rf"{_MISCOUNTED}(\d+)", str(error))) and (fault := steps[int(found[1])].fault):
                raise fault from None
            if _CONFLICT.search(str(error)):
                raise Overtaken(f"another transaction changed {dotted(self.target)} at the same time") from None
            raise

    def replace_all(self, table: exp.Table, columns: str, query: str) -> list[str]:
        # Not a job with WRITE_TRUNCATE or CREATE OR REPLACE, which would remove its policies.
        (every,) = self.every_row(table) or [exp.true()]
        name = self.sql(table)
        return [f"DELETE FROM {name} WHERE {self.sql(every)}", f"INSERT INTO {name} ({columns}) {query}"]

    def alter(self, table: exp.Table, added: Mapping[str, SqlType], retyped: Mapping[str, SqlType]) -> None:
        self._alter(table, [f"ADD COLUMN {each}" for each in self.defined(added)])
        self._alter(table, [f"ALTER COLUMN {self.quoted(n)} SET DATA TYPE {it.spelling}" for n, it in retyped.items()])

    def drop_columns(self, table: exp.Table, names: Sequence[str]) -> None:
        self._alter(table, [f"DROP COLUMN {self.quoted(name)}" for name in names])

    def rename(self, table: exp.Table, to: exp.Table) -> None:
        self._alter(table, [f"RENAME TO {self.quoted(to.name)}"])

    def _alter(self, table: exp.Table, actions: Sequence[str]) -> None:
        """In one statement, since a table takes only five in ten seconds."""
        if actions:
            self.run(f"ALTER TABLE {self.sql(table)} {', '.join(actions)}")

    def _location_of(self, name: str, otherwise: str | None) -> str:
        """Creates the dataset if it is missing."""
        client, dataset = self.connection.client, bigquery.Dataset(bigquery.DatasetReference(self.target.catalog, name))
        try:
            return str(self.connection.send(name, lambda _: client.get_dataset(dataset.reference, **ONCE)).location)
        except MissingTable:
            if otherwise:
                dataset.location = otherwise
            create = partial(client.create_dataset, dataset, exists_ok=True, **ONCE)
            return str(self.connection.send(name, lambda _: create(), writes=True).location)

    def _load(self, table: exp.Table, schema: Mapping[str, Any], file: IO[bytes], statement: Statement) -> None:
        connection, name = self.connection, f"contracts_{statement.id}"
        load = {"schema": schema, "sourceFormat": "PARQUET", "parquetOptions": {"enableListInference": True}}
        # If the job created the table, that would never expire.
        load |= {"createDisposition": "CREATE_NEVER", "writeDisposition": "WRITE_APPEND"}
        limits = {"labels": jobs.labels(statement.tag), "jobTimeoutMs": jobs.timeout_ms(statement)}
        config: Any = bigquery.LoadJobConfig.from_api_repr({"load": load, **limits})
        statement.handle = (name, connection.location)
        job = connection.client.load_table_from_file(
            file,
            _reference(table),
            job_id=name,
            location=connection.location,
            job_config=config,
            timeout=ONCE["timeout"],
        )
        job.result(retry=bigquery.DEFAULT_RETRY.with_deadline(POLL_SECONDS), timeout=statement.seconds + 60)


def _reference(table: exp.Table) -> bigquery.TableReference:
    return bigquery.DatasetReference(table.catalog, table.db).table(table.name)
