"""A load's receipts and diverted rows, on their way to tables of their own.

No commit spans two tables. So these rows are first written to a file in the loaded table's folder, under a number, and
the load's commit stores that number as a mark. From then on they count. Whoever next finds the mark and the file adds
them to their tables, whose commits store the same mark, so they are added once.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from contracts_dagster.model import EngineError

FORMAT = 1
MARK = "contracts.load"


def path_of(number: int) -> str:
    """The maintenance of both formats leaves a folder alone whose name starts with `_`."""
    return f"_contracts_pending/{number}.arrows"


def mark_of(schema: str, name: str) -> str:
    """The name of the mark in a table that the loads of this one add to."""
    return ".".join(filter(None, (MARK, schema, name)))


def encoded(additions: Mapping[str, pa.Table]) -> bytes:
    """One Arrow stream after another, each with the name of its table in the quarantine."""
    sink = pa.BufferOutputStream()
    for name, rows in additions.items():
        labelled = rows.replace_schema_metadata({"format": str(FORMAT), "table": name})
        with pa.ipc.new_stream(sink, labelled.schema) as stream:
            stream.write_table(labelled)
    return bytes(sink.getvalue())


def decoded(content: bytes) -> Iterator[tuple[str, pa.Table]]:
    source = pa.BufferReader(content)
    while source.tell() < len(content):
        rows = pa.ipc.open_stream(source).read_all()
        if (found := int(rows.schema.metadata[b"format"])) != FORMAT:
            cause = f"an earlier load has left rows in format {found}, and this release reads {FORMAT}"
            raise EngineError(f"{cause}. Upgrade contracts_dagster in this code location")
        yield rows.schema.metadata[b"table"].decode(), rows
