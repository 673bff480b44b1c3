"""Parquet: exports a file with the schema and no rows, and imports from files of data."""

import re
from glob import glob
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from contracts_dagster.formats import arrow
from contracts_dagster.formats.importing.draft import Draft, ImportRequest
from contracts_dagster.model import refusal, without_case
from contracts_dagster.schemas.context import ExportContext


def write(context: ExportContext) -> bytes:
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, arrow.schema_of(context)).close()
    return bytes(sink.getvalue())


def read(request: ImportRequest) -> Draft:
    """From a file, a glob, or a folder of `.parquet` files."""
    source = Path(request.source)
    pattern = str(source / "**" / "*.parquet") if source.is_dir() else request.source
    files = [pattern] if source.is_file() else sorted(glob(pattern, recursive=True))  # noqa: PTH207
    if not files:
        raise refusal(request.source, "There is no such Parquet file.", "Check the path.")
    try:
        schema = pa.unify_schemas([pq.read_schema(file) for file in files], promote_options="permissive")
    except (OSError, pa.ArrowException) as error:
        raise request.unreadable(f"Cannot read it as Parquet: {error}") from None
    for key in re.findall(r"(?:^|/)([^/=]+)=[^/]*(?=/)", Path(files[0]).as_posix()):
        if without_case(key) not in map(without_case, schema.names):  # A Hive partition is a column too.
            schema = schema.append(pa.field(key, pa.string()))
    draft = arrow.draft_of(schema, request, pattern)
    draft.top["servers"] = [{"server": "local", "type": "local", "path": pattern, "format": "parquet"}]
    return draft
