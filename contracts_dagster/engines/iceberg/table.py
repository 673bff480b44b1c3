"""Commits to one Iceberg table, as one snapshot.

PyIceberg's own `overwrite` and `upsert` make several snapshots, and it may retry a commit on top of another writer's.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import DataFile
from pyiceberg.table import DataScan, Table, Transaction
from pyiceberg.table.update import AssertCurrentSchemaId, AssertRefSnapshotId, AssertTableUUID
from pyiceberg.types import DecimalType, IcebergType, NestedField

from contracts_dagster.engines.duckdb.lakes.interface import Definition, LakeTable, Revision
from contracts_dagster.engines.fitting import first_sign
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.sources.iceberg import IcebergSnapshot, open_table
from contracts_dagster.sources.iceberg_nulls import keeping_nulls
from contracts_dagster.sources.lake_errors import cause_of
from contracts_dagster.sources.snapshots import Region

_FILE_BYTES = 128_000_000
"""Of rows in memory, before they are written."""


class IcebergTable(LakeTable):
    snapshot: IcebergSnapshot | None

    def __init__(self, catalog: Catalog, path: tuple[str, ...]) -> None:
        self._catalog, self._path, self.title = catalog, path, f"the Iceberg table {'.'.join(path)}"
        self.snapshot, self.version = None, None
        with suppress(MissingTable):
            self.snapshot = open_table(catalog, path)
            self.version = self.snapshot.table.metadata_location

    def definition(self) -> Definition:
        table = self._table
        fields = table.schema().fields
        defaults = {it.name: it.write_default for it in fields if it.write_default is not None}
        signs = {
            "partitions": any(spec.fields for spec in table.specs().values()),
            "a sort order": any(order.fields for order in table.sort_orders().values()),
            "identifier fields": table.schema().identifier_field_ids,
            "a default": defaults or any(it.initial_default is not None for it in fields),
        }
        defined_by = first_sign(signs)
        return Definition(defined_by=defined_by, defaults=defaults)

    def files_in(self, region: Region) -> IcebergSnapshot:
        assert self.snapshot
        tasks = dict(enumerate(self.snapshot.tasks))
        for name, wanted in region.items():
            for number, span in enumerate(self.snapshot.spans(name)):
                if span and (span.high < wanted.low or span.low > wanted.high):
                    tasks.pop(number, None)
        return IcebergSnapshot(self.title, self._table, list(tasks.values()))

    def commit(self, revision: Revision, rows: pa.RecordBatchReader) -> None:
        transaction = self._table.transaction() if self.snapshot else self._creation(revision.schema)
        table, removed = transaction._table, []
        if self.snapshot:
            _evolve(transaction, revision)
            removed = [it.file for it in self.files_in(revision.region).tasks] if revision.mode == "replace" else []
        if revision.marks:
            transaction.set_properties({name: str(number) for name, number in revision.marks.items()})
        update, serial, added = transaction.update_snapshot(), count(), list[DataFile]()
        producer = update.overwrite() if removed else transaction._append_snapshot_producer({})
        with keeping_nulls(), producer as snapshot:
            for file in removed:
                snapshot.delete_data_file(file)
            for part in _in_parts(rows):
                added += _dataframe_to_data_files(
                    transaction.table_metadata, part, table.io, snapshot.commit_uuid, serial
                )
            for file in added:
                snapshot.append_data_file(file)
        for path, content in revision.files.items():
            with table.io.new_output(_within(table, path)).create() as stream:
                stream.write(content)
        if self.snapshot is None:
            transaction.commit_transaction()
            return
        if removed:
            self._verify(transaction, removed, added)
        unchanged = (
            AssertTableUUID(uuid=table.metadata.table_uuid),
            AssertRefSnapshotId.model_validate({"ref": "main", "snapshot-id": table.metadata.current_snapshot_id}),
            AssertCurrentSchemaId.model_validate({"current-schema-id": table.metadata.current_schema_id}),
        )
        others = (it for it in transaction._requirements if type(it) not in map(type, unchanged))
        self._catalog.commit_table(table, (*unchanged, *others), transaction._updates)

    def mark(self, name: str) -> int:
        return int(self._table.properties.get(name, 0)) if self.snapshot else 0

    def read_file(self, path: str) -> bytes | None:
        try:
            with self._table.io.new_input(_within(self._table, path)).open() as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    def remove_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._table.io.delete(_within(self._table, path))

    def cause_of(self, error: BaseException) -> str:
        return self.snapshot.cause_of(error) if self.snapshot else cause_of(error, self._catalog.properties)

    @property
    def _table(self) -> Table:
        assert self.snapshot
        return self.snapshot.table

    def _creation(self, schema: pa.Schema) -> Transaction:
        namespace = self._path[:-1]
        try:
            self._catalog.load_namespace_properties(namespace)
        except NoSuchNamespaceError:
            try:
                self._catalog.create_namespace(namespace)
            except Exception:
                # Another load may have made it meanwhile, which each catalog reports in its own way.
                if namespace not in self._catalog.list_namespaces(namespace[:-1]):
                    raise
        return self._catalog.create_table_transaction(self._path, schema)

    def _verify(self, transaction: Transaction, removed: Sequence[DataFile], added: Sequence[DataFile]) -> None:
        """Reads the rewritten manifests back before they count."""
        assert self.snapshot
        meant = {it.file.file_path for it in self.snapshot.tasks} - {it.file_path for it in removed}
        listed = [it.file.file_path for it in DataScan(transaction.table_metadata, self._table.io).plan_files()]
        if sorted(listed) != sorted([*meant, *(it.file_path for it in added)]):
            raise EngineError("its next snapshot would not list just the files that were audited. Upgrade PyIceberg")


def _within(table: Table, path: str) -> str:
    return f"{table.location().rstrip('/')}/{path}"


def _in_parts(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    batches, size = [], 0
    for batch in filter(len, reader):
        batches.append(batch)
        if (size := size + batch.nbytes) >= _FILE_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def _evolve(transaction: Transaction, revision: Revision) -> None:
    """A column keeps its field id where Iceberg can promote its type. Otherwise a new field takes its place."""
    old = {field.name: field for field in transaction.table_metadata.schema().fields}
    changed = [it for it in revision.schema if it.name not in old or it.name in revision.retyped]
    if not (changed or revision.dropped):
        return
    with transaction.update_schema() as update:
        for name in revision.dropped:
            update.delete_column((name,))
        for field in Catalog._convert_schema_if_needed(pa.schema(changed)).fields:
            if (before := old.get(field.name)) and _is_promotion(before, field.field_type):
                update.update_column((field.name,), field.field_type, doc=field.doc or (before.doc and ""))
                continue
            if before:
                update.delete_column((field.name,))
            update.add_column((field.name,), field.field_type, field.doc)
    names = [field.name for field in transaction.table_metadata.schema().fields]
    if names != revision.schema.names:
        with transaction.update_schema() as update:
            for name in reversed(revision.schema.names):
                update.move_first((name,))


def _is_promotion(field: NestedField, new: IcebergType) -> bool:
    old = field.field_type
    if isinstance(old, DecimalType) and isinstance(new, DecimalType):
        return old.scale == new.scale and old.precision < new.precision
    return (str(old), str(new)) in (("int", "long"), ("float", "double"))
