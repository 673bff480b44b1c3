"""Commits to one Delta table."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, Transaction, write_deltalake

from contracts_dagster.engines.delta.files import files_in
from contracts_dagster.engines.duckdb.lakes.interface import Definition, LakeTable, Revision
from contracts_dagster.engines.fitting import first_sign
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.sources.delta import DeltaSnapshot, Folder, open_table, predicate, quoted

_GENERATED = "delta.generationExpression"


class DeltaLakeTable(LakeTable):
    snapshot: DeltaSnapshot | None
    merges = True

    def __init__(self, folder: Folder) -> None:
        self._folder, self.title = folder, f"the Delta table {folder.shown}"
        self._files = files_in(folder)
        self.snapshot, self.version = None, None
        with suppress(MissingTable):
            self.snapshot = open_table(folder)
            self.version = self.snapshot.table.metadata().id, self.snapshot.table.version()

    def definition(self) -> Definition:
        assert self.snapshot
        metadata, fields = self.snapshot.table.metadata(), self.snapshot.table.schema().fields
        settings, types = metadata.configuration, self.snapshot.schema
        generated = [field.name for field in fields if _GENERATED in field.metadata]
        signs = {
            "partitions": metadata.partition_columns,
            "a constraint": any(key.startswith("delta.constraints.") for key in settings)
            or any("delta.invariants" in field.metadata for field in fields),
            "a generated column": generated,
            "column mapping": settings.get("delta.columnMapping.mode", "none") != "none",
            "a change data feed": settings.get("delta.enableChangeDataFeed", "").lower() == "true",
        }
        return Definition(
            defined_by=first_sign(signs),
            generated=generated,
            adds_within=metadata.partition_columns if self._would_reorder else (),
            never_empty=[it for it in metadata.partition_columns if types.field(it).type in (pa.string(), pa.binary())],
        )

    def commit(self, revision: Revision, rows: pa.RecordBatchReader) -> None:
        for path, content in revision.files.items():
            self._files.write(path, content)
        marks = [Transaction(name, number) for name, number in revision.marks.items()]
        # With no retries it commits only as the next version after the one that was opened.
        properties = CommitProperties(max_commit_retries=0, app_transactions=marks or None)
        if self.snapshot is None:
            options = dict(self._folder.options)
            write_deltalake(self._folder.uri, rows, storage_options=options, commit_properties=properties)
            return
        table, old = self.snapshot.table, self.snapshot.schema
        adds = bool({*revision.schema.names} - {*old.names})
        if revision.mode == "merge":
            same = " AND ".join(f"old.{quoted(name)} = new.{quoted(name)}" for name in revision.key)
            values = {quoted(name): f"new.{quoted(name)}" for name in revision.schema.names}
            merge = table.merge(rows, same, "new", "old", adds, streamed_exec=False, commit_properties=properties)
            merge.when_matched_update(values).when_not_matched_insert(values).execute()
            return
        how: dict[str, Any] = {"mode": "append", "schema_mode": "merge" if adds else None}
        if revision.mode == "replace":
            how |= {"mode": "overwrite", "predicate": predicate(revision.region)}
        if adds and self._would_reorder and self.definition().generated:
            raise EngineError("deltalake cannot add a column to it and leave the others as they are. Add it first")
        if revision.retyped or revision.dropped or (adds and self._would_reorder):
            how["schema_mode"] = "overwrite"
        write_deltalake(table, rows, commit_properties=properties, **how)

    def mark(self, name: str) -> int:
        return (self.snapshot and self.snapshot.table.transaction_version(name)) or 0

    def read_file(self, path: str) -> bytes | None:
        return self._files.read(path)

    def remove_file(self, path: str) -> None:
        self._files.delete(path)

    def cause_of(self, error: BaseException) -> str:
        cause = self._folder.cause_of(error)
        return f"a row breaks a constraint. {cause}" if "Invalid data found" in cause else cause

    @property
    def _would_reorder(self) -> bool:
        """When deltalake merges a new column into a schema, it moves the partition columns behind the others."""
        assert self.snapshot
        names, last = self.snapshot.schema.names, self.snapshot.table.metadata().partition_columns
        return bool(names[len(names) - len(last) :] != last)
