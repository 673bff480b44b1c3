"""Delta: imports from a table, in a folder or on object storage."""

import pyarrow as pa

from contracts_dagster.formats import arrow
from contracts_dagster.formats.importing.draft import Draft, ImportRequest
from contracts_dagster.sources.delta_folders import require_deltalake
from contracts_dagster.sources.location import Location
from contracts_dagster.sources.storage.urls import without_secrets


def read(request: ImportRequest) -> Draft:
    require_deltalake(without_secrets(request.source))
    from contracts_dagster.sources.delta import Folder, given_table

    snapshot = given_table(Folder.at(Location(request.source)))
    metadata = snapshot.table.metadata()
    schema = pa.schema(map(_described, snapshot.schema), {"description": metadata.description or ""})
    draft = arrow.draft_of(schema, request, snapshot.table)
    draft.top["servers"] = [request.server(request.source, "delta")]
    for entry in (entry for entry in draft.objects[0]["properties"] if entry["name"] in metadata.partition_columns):
        entry |= {"partitioned": True, "partitionKeyPosition": metadata.partition_columns.index(entry["name"]) + 1}
    for key in (key for key in metadata.configuration if key.startswith("delta.constraints.")):
        draft.notes.append(f"The constraint {key.removeprefix('delta.constraints.')} is left out. Write it as a rule")
    return draft


def _described(field: pa.Field) -> pa.Field:
    type_ = pa.struct(map(_described, field.type)) if pa.types.is_struct(field.type) else field.type
    return field.with_type(type_).with_metadata({"description": (field.metadata or {}).get(b"comment", b"")})
