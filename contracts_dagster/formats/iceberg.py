"""Iceberg: a schema in the specification's JSON on the way out; a schema, or a table to profile, on the way in."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from contracts_dagster.formats import kinds
from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.formats.exporting.numbering import Scope, earlier_tables, numbered
from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.importing.draft import Draft, Origin, contract_id, to_json, with_custom
from contracts_dagster.formats.kinds import Kind, Property
from contracts_dagster.model.clauses import PrimaryKey
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column, Table

_TYPES = {
    **{name: name for name in ("string", "uuid", "binary", "boolean", "date", "time", "timestamptz", *kinds.NESTED)},
    "int32": "int",
    "int64": "long",
    "float32": "float",
    "float64": "double",
    "decimal": "decimal({0.precision}, {0.scale})",
    "timestamp": "timestamp",
    "timestamp_ntz": "timestamp",
}
_KINDS = {word: kind for kind, word in _TYPES.items()} | {"fixed": "binary", "variant": "json"}
_LARGEST_ID = 2**31 - 201
"""Iceberg keeps the rest for its metadata columns."""
_NOT_ICEBERG = (ValueError, LookupError, TypeError, AttributeError)


def write(ledger: Ledger) -> str:
    table = ledger.tables[0]
    ledger.custom(table, "icebergId")
    earlier = [_scope(contract, old, ledger) for contract, old in earlier_tables(ledger, table, _published(ledger))]
    scope = _scope(ledger.contract, table, ledger)
    ids = numbered(scope, earlier, "icebergId", lambda number: 0 < number <= _LARGEST_ID)
    for name, warning in ids.warnings:
        ledger.note(table, f"{name}: {warning}")
    schema = _struct(ledger, table.columns, ids.current) | {"schema-id": 0}
    for key in ledger.clauses(table, PrimaryKey):
        if all(column in table.columns and _identifies(column) for column in key.key):
            ledger.carry(key)
            schema["identifier-field-ids"] = [ids.current[_name(column)] for column in key.key]
    return to_json(schema)


def _identifies(column: Column) -> bool:
    return kinds.kind_of(column).name not in ("float32", "float64", *kinds.NESTED)


def _name(column: Column) -> str:
    """As Iceberg names a nested field. The hash of it is its id, so this spelling can never change."""
    parts = {"item": "element", "key": "key", "value": "value"}
    return ".".join(parts.get(step.into) or step.name.replace(".", "..") for step in column.steps)


def _scope(contract: Contract, table: Table, ledger: Ledger) -> Scope:
    implied = [ledger.items(column) for column in table.walk() if kinds.kind_of(column).name == "list"]
    return Scope(contract, {_name(column): column.at for column in (*table.walk(), *implied)})


def _published(ledger: Ledger) -> list[Contract]:
    if not (ledger.published or "").strip():
        return []
    try:
        return [_draft(json.loads(ledger.published or ""), ledger.tables[0].name).contract("published")]
    except _NOT_ICEBERG:
        cause = "Cannot keep the field ids of the file that this export replaces: it is not an Iceberg schema."
        raise refusal(ledger.contract.document.file, cause, "Name another, or start over with --fresh.") from None


def _struct(ledger: Ledger, columns: tuple[Column, ...], ids: dict[str, int]) -> dict[str, Any]:
    fields = [
        {"id": ids[_name(column)], "name": column.physical_name, "required": ledger.required(column)}
        | {"type": _type(ledger, column, ids)}
        | ({"doc": text} if (text := ledger.description(column)) else {})
        for column in columns
    ]
    return {"type": "struct", "fields": fields}


def _type(ledger: Ledger, column: Column, ids: dict[str, int]) -> Any:
    def part(name: str, child: Column) -> dict[str, Any]:
        required = {f"{name}-required": ledger.required(child)}
        return {f"{name}-id": ids[_name(child)], name: _type(ledger, child, ids)} | ({} if name == "key" else required)

    kind = ledger.store(column, _TYPES)
    if kind.name == "struct":
        return _struct(ledger, column.properties, ids)
    if kind.name == "list":
        return {"type": "list"} | part("element", ledger.items(column))
    if kind.name == "map" and column.map_key and column.map_value:
        return {"type": "map"} | part("key", column.map_key) | part("value", column.map_value)
    return _TYPES[kind.name].format(kind)


def read(origin: Origin) -> Draft:
    """From `namespace.table` in a catalog, a table's folder or metadata file, or a schema in JSON."""
    path = Path(origin.source)
    if not origin.catalog and path.is_file() and ".metadata.json" not in path.name:
        try:
            return _draft(origin.json(), origin.objects[0] if origin.objects else origin.stem)
        except _NOT_ICEBERG:
            fix = "Give a schema in JSON, a table's folder, or its .metadata.json file."
            raise refusal(origin.source, "This is not an Iceberg schema.", fix) from None
    table, name, server = _table(origin)
    draft = _draft(table.schema().model_dump(mode="json"), name)
    draft.objects[0]["description"] = table.properties.get("comment")
    draft.owner = table.properties.get("owner")
    draft.top["servers"] = [server] if server else []
    draft.data[name] = lambda: table.scan().to_arrow()
    return draft


def _table(origin: Origin) -> tuple[Any, str, dict[str, str] | None]:
    with needs("iceberg"):
        from pyiceberg.catalog import load_catalog
        from pyiceberg.table import StaticTable
    path = Path(origin.source)
    if not origin.catalog and not path.exists():
        fix = "Give a table's folder or metadata file, or `namespace.table` with --catalog NAME."
        raise refusal(origin.source, "There is no such file or folder.", fix)
    try:
        if not origin.catalog:
            # Writers number the metadata files from 0 or 1, as `00003-<uuid>` or as `v3`.
            files = sorted(path.glob("metadata/*.metadata.json"), key=lambda f: int(re.findall("[0-9]+", f.name)[0]))
            static = StaticTable.from_metadata(str((files[-1] if files else path).resolve()))
            return static, origin.objects[0] if origin.objects else static.location().rstrip("/").split("/")[-1], None
        catalog = load_catalog(origin.catalog)
        table = catalog.load_table(origin.source)
    except Exception as error:  # noqa: BLE001 - each kind of catalog and file system has errors of its own
        fix = "Check the name, and the catalog's settings in .pyiceberg.yaml or the environment."
        raise refusal(origin.source, f"Cannot open the Iceberg table: {str(error).rstrip('.')}.", fix) from None
    namespace, _, name = origin.source.rpartition(".")
    address = urlsplit(catalog.properties.get("uri", f"{catalog.properties.get('type')}://{origin.catalog}"))
    # The address may hold a password, in its user part or its query.
    url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
    server = {"server": origin.catalog, "type": "iceberg", "catalog": origin.catalog, "catalogUrl": url}
    return table, name, server | {"namespace": namespace}


def _draft(schema: dict[str, Any], name: str) -> Draft:
    draft = Draft(contract_id(name))
    key = schema.get("identifier-field-ids") or []
    draft.objects.append({"name": name, "properties": _fields(schema, name, key, draft)})
    return draft


def _fields(struct: dict[str, Any], path: str, key: list[int], draft: Draft) -> list[Property]:
    properties = []
    for field in struct["fields"]:
        entry = {"name": field["name"], "description": field.get("doc"), "required": field["required"]}
        if field["id"] in key:
            entry |= {"primaryKey": True, "primaryKeyPosition": key.index(field["id"]) + 1}
        if field.get("initial-default") is not None or field.get("write-default") is not None:
            draft.notes.append(f"{path}.{field['name']}: ODCS has no place for its default")
        type_ = _declared(field["type"], f"{path}.{field['name']}", key, draft)
        properties.append(with_custom(entry | type_, icebergId=field["id"]))
    return properties


def _declared(type_: Any, path: str, key: list[int], draft: Draft) -> Property:
    def part(name: str) -> Property:
        entry = _declared(type_[name], f"{path}.{name}", key, draft) | {"required": type_.get(f"{name}-required")}
        return with_custom(entry, icebergId=type_[f"{name}-id"])

    if isinstance(type_, dict):
        if type_["type"] == "struct":
            return kinds.object_of(_fields(type_, path, key, draft))
        return kinds.array_of(part("element")) if type_["type"] == "list" else kinds.map_of(part("key"), part("value"))
    word, *sizes = re.findall(r"[a-z_]+|[0-9]+", type_)
    if word == "decimal":
        return kinds.declared(Kind(word, *map(int, sizes)))
    if kind := _KINDS.get(word.removesuffix("_ns")):
        return kinds.declared(kind)
    draft.notes.append(f"{path}: ODCS has no type for {type_}, so only its presence is promised")
    return {}
