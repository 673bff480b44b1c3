"""Avro schemas."""

import json
from pathlib import Path
from typing import Any

from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, draft_for_package
from contracts_dagster.formats.importing.properties import (
    Property,
    array_of,
    enum_of,
    map_of,
    object_of,
    type_keys,
    unenforced_rule,
    with_custom,
)
from contracts_dagster.formats.serialization import to_json
from contracts_dagster.model import refusal
from contracts_dagster.schemas.avro.records import column_type, records_of, scalar_schema, short_name, wire_form
from contracts_dagster.schemas.avro.resolution import Schema, branches, expanded
from contracts_dagster.schemas.context import MALFORMED, ExportContext
from contracts_dagster.schemas.names import identifier


def write(context: ExportContext) -> str:
    records = records_of(context)
    return to_json(records if len(records) > 1 else records[0])


def read(request: ImportRequest) -> Draft:
    """From a schema, whose named types may stand in the `.avsc` files beside it, or from a data file's header."""
    with needs("avro"):
        import fastavro
        from fastavro.repository import SchemaRepositoryError
        from fastavro.schema import SchemaParseException, UnknownType, load_schema
    path = Path(request.source)
    try:
        if path.is_file() and fastavro.is_avro(request.source):
            with path.open("rb") as file:
                schema = json.loads(fastavro.reader(file).metadata["avro.schema"])
        else:
            schema = request.json()
            try:
                fastavro.parse_schema(schema)
            except UnknownType:
                schema = load_schema(request.source, _write_hint=False)
        records = {branch["name"]: branch for branch in branches(expanded(schema)) if branch["type"] == "record"}
    except (SchemaParseException, SchemaRepositoryError, *MALFORMED) as error:
        cause = f"The type `{error}` is not defined" if isinstance(error, UnknownType) else f"{error!r}"
        fix = "Give an .avsc or .avro file. A type that it names must be in it, or in NAME.avsc beside it."
        raise refusal(request.source, f"This is not a valid Avro schema: {cause}.", fix) from None
    chosen = request.choose(list(records), "record")
    draft = draft_for_package(chosen[0].rpartition(".")[0], short_name(chosen[0]) if len(chosen) == 1 else request.stem)
    if others := [branch["type"] for branch in branches(expanded(schema)) if branch["type"] != "record"]:
        draft.notes.append(f"Only records become objects, so the schema's {', '.join(others)} is left out")
    for name in chosen:
        record = records[name]
        own = record.get("odcsName", short_name(name))
        _note_unplaced(record, own, draft)
        entry = {"name": own, "description": record.get("doc"), "properties": _fields(record, own, draft)}
        draft.objects.append(with_custom(entry, avroName=name))
    return draft


def _fields(record: Schema, path: str, draft: Draft) -> list[Property]:
    properties = []
    for entry in record["fields"]:
        name = entry.get("odcsName", entry["name"])
        name = name if entry["name"].startswith(identifier(str(name))) else entry["name"]
        _note_unplaced(entry, f"{path}.{name}", draft)
        type_ = _property(entry["type"], f"{path}.{name}", draft)
        properties.append({"name": name} | type_ | ({"description": entry["doc"]} if entry.get("doc") else {}))
    return properties


def _note_unplaced(entry: Schema, path: str, draft: Draft) -> None:
    for key in ("default", "aliases", "order"):
        if entry.get(key) is not None:
            draft.notes.append(f"{path}: ODCS has no place for its {key}, {json.dumps(entry[key])}")


def _property(schema: Any, path: str, draft: Draft) -> Property:
    choices = [branch for branch in branches(schema) if branch["type"] != "null"]
    required = {"required": len(choices) == len(branches(schema))}
    if choices and any(branch["type"] == "null" for branch in branches(schema)[1:]):
        draft.notes.append(f"{path}: an export puts null first in its union, which changes the encoding")
    if len(choices) != 1:
        words = ", ".join(choice["type"] for choice in branches(schema))
        what = f"a union of {words}" if choices else "that it is always null"
        draft.notes.append(f"{path}: it has no type, since ODCS cannot say {what}. `avroType` keeps it, unchecked")
        # The rule has no branches of its own, so that `diff` judges a change by `avroType` alone.
        unchecked = {"quality": [unenforced_rule("avro", "Each value is of a branch in `avroType`.")]}
        return with_custom(required | unchecked, avroType=wire_form(choices or branches(schema)))
    type_ = choices[0]
    _note_unplaced(type_, path, draft)
    match type_["type"]:
        case "record":
            if type_.get("recursive"):
                draft.notes.append(f"{path}: it holds a {type_['name']} again, which ODCS cannot describe further")
                return required | {"logicalType": "object"}
            entry = with_custom(object_of(_fields(type_, path, draft)), avroName=type_["name"])
        case "enum":
            entry = with_custom({"logicalType": "string", "enum": enum_of(type_["symbols"])}, avroName=type_["name"])
        case "array":
            entry = array_of(_property(type_["items"], f"{path}[]", draft))
        case "map":
            entry = map_of(type_keys("string"), _property(type_["values"], f"{path}{{}}", draft))
        case _ if type_.get("odcsType") in ("any", "json"):
            entry = type_keys(type_["odcsType"])
        case _:
            stored = column_type(type_)
            wire = {key: type_[key] for key in ("type", "name", "size", "logicalType", "precision") if key in type_}
            wire |= {"scale": stored.scale} if stored.precision else {}
            if "logicalType" in wire and stored == column_type({"type": wire["type"]}):
                draft.notes.append(
                    f"{path}: its logical type {wire['logicalType']} is not checked, only its {wire['type']}"
                )
            elif wire["type"] == "fixed" and stored.word == "binary":
                draft.notes.append(f"{path}: its size of {wire['size']} bytes is not checked")
            entry = with_custom(type_keys(stored), avroType=None if wire == scalar_schema(stored) else wire)
            entry |= {"logicalTypeOptions": {"format": "uuid"}} if stored.word == "uuid" else {}
    return entry | required | {"description": type_.get("doc")}
