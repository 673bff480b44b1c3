import shutil
import tempfile
from contextlib import contextmanager

import pyarrow as pa

from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import table_named
from tests.contract_files import contract
from tests.engines.harnesses.spark import with_signed_types

LAKE = True


@contextmanager
def database():
    with tempfile.TemporaryDirectory() as folder:
        server = {"server": "lake", "type": "local", "format": "delta", "path": f"{folder}/{{object}}"}
        promised = contract(properties=[{"name": "id"}], top={"servers": [server]})
        yield Target(contract=promised, server=promised.server(), writing=True)


def holds(type_):
    """Delta has no time of day."""
    return not pa.types.is_time(type_) and all(holds(type_.field(i).type) for i in range(type_.num_fields))


def load(connection, name, rows):
    from deltalake import write_deltalake

    path = connection.lake.place(table_named(name))
    shutil.rmtree(path, ignore_errors=True)
    write_deltalake(path, with_signed_types(rows.cast(pa.schema([f.remove_metadata() for f in rows.schema]))))
    connection.forget(table_named(name))
