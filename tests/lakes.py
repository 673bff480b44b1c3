"""Lake tables with what their Python libraries cannot write: deletion vectors, renamed columns and delete files."""

import base64
import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap

from contracts_dagster.model.trees import table_named
from tests.contract_files import contract
from tests.engines.test_publishing import Warehouse

_BASE85 = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def delta_server(path, **more):
    return {"servers": [{"server": "lake", "type": "local", "format": "delta", "path": str(path), **more}]}


def on_delta(path, *properties, **table):
    return contract(properties=list(properties), top=delta_server(path), **table)


def log_of(table):
    files = sorted(Path(table, "_delta_log").glob("*.json"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


def actions_of(table, kind):
    return [action[kind] for commit in log_of(table) for action in commit if kind in action]


def add_commit(table, *actions):
    path = Path(table, "_delta_log", f"{len(log_of(table)):020}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def needing(*features):
    both = {"readerFeatures": list(features), "writerFeatures": list(features)}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **both}}


def delete_by_vector(table, positions, *, inline=False):
    """Marks rows of the table's first file as deleted."""
    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(positions).serialize()
    vector = {"sizeInBytes": len(bitmap), "cardinality": len(positions)}
    if inline:
        vector |= {"storageType": "i", "pathOrInlineDv": _z85(bitmap)}
    else:
        name, framed = uuid.uuid4(), struct.pack(">bi", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        Path(table, f"deletion_vector_{name}.bin").write_bytes(framed)
        vector |= {"storageType": "u", "pathOrInlineDv": _z85(name.bytes), "offset": 1}
    added, metadata = actions_of(table, "add")[0], actions_of(table, "metaData")[-1]
    metadata["configuration"]["delta.enableDeletionVectors"] = "true"
    stats = json.dumps(json.loads(added["stats"]) | {"tightBounds": False})
    removed = {"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}}
    again = {"add": added | {"deletionVector": vector, "stats": stats}}
    add_commit(table, needing("deletionVectors"), {"metaData": metadata}, removed, again)


def _z85(content):
    return base64.b85encode(content, pad=True).translate(bytes.maketrans(_BASE85, _Z85)).decode()


def rename_columns(table, **names):
    """At any depth, in a table with column mapping."""

    def renamed(field):
        return field | {"name": names.get(field["name"], field["name"])} if "name" in field else field

    metadata = actions_of(table, "metaData")[-1]
    metadata["schemaString"] = json.dumps(json.loads(metadata["schemaString"], object_hook=renamed))
    metadata["partitionColumns"] = [names.get(name, name) for name in metadata["partitionColumns"]]
    add_commit(table, {"metaData": metadata})


def add_delete_file(table, positions=None):
    """Deletes these rows of an Iceberg table's only file. Without positions, it is a file of equality deletes."""
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat

    (task,) = table.scan().plan_files()
    path = f"{table.location()}/data/{uuid.uuid4()}.parquet"
    rows = {"file_path": [task.file.file_path] * len(positions), "pos": positions} if positions else {"id": [1]}
    pq.write_table(pa.table(rows), path.removeprefix("file://"))
    file = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES if positions else DataFileContent.EQUALITY_DELETES,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=task.file.partition,
        record_count=len(positions or [1]),
        file_size_in_bytes=Path(path.removeprefix("file://")).stat().st_size,
    )
    file.spec_id = task.file.spec_id
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)


class Lake(Warehouse):
    """The table `t`, also as the format's own library has it."""

    def __init__(self, name, target):
        super().__init__(name, target)
        self.table, self.catalog = table_named("t"), target.resource
        with self.connect() as connection:
            self.place = connection.lake.place(self.table)

    def native(self):
        return self.catalog.load_table(self.place) if self.catalog else DeltaTable(self.place)

    def create(self, schema, partition_by=None, **properties):
        if self.catalog is None:
            DeltaTable.create(self.place, schema, partition_by=partition_by, configuration=properties)
            return
        table = self.catalog.create_table(self.place, schema, properties=properties)
        if partition_by:
            table.update_spec().add_identity(partition_by).commit()

    def append(self, rows):
        """As another writer would."""
        if self.catalog is None:
            write_deltalake(self.place, rows, mode="append")
        else:
            self.catalog.create_table_if_not_exists(self.place, rows.schema).append(rows)

    def commits(self):
        return len(self.native().snapshots()) if self.catalog else self.native().version() + 1

    def files(self):
        if self.catalog is None:
            return set(self.native().file_uris())
        return {task.file.file_path.removeprefix("file://") for task in self.native().scan().plan_files()}

    def query(self, sql):
        with self.connect() as connection:
            connection.require(self.table)
            return connection.execute(sql)
