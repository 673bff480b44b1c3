import tempfile
from contextlib import contextmanager

import pyarrow as pa

from contracts_dagster.engines.target import Target
from contracts_dagster.model.trees import table_named
from tests.engines.harnesses.spark import with_signed_types

LAKE = SHARES_WRITER = True


@contextmanager
def database():
    from pyiceberg.catalog.sql import SqlCatalog

    with (
        tempfile.TemporaryDirectory() as folder,
        SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}") as catalog,
    ):
        catalog.create_namespace("default")
        yield Target(resource=catalog)


def load(connection, name, rows):
    catalog, rows = (
        connection.lake.catalog,
        with_signed_types(rows.cast(pa.schema([f.remove_metadata() for f in rows.schema]))),
    )
    if catalog.table_exists(("default", name)):
        catalog.drop_table(("default", name))
    catalog.create_table(("default", name), rows.schema).append(rows)
    # A connection keeps the snapshot that it first read.
    connection.forget(table_named(name))
