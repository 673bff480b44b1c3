"""Avro schemas."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contracts_dagster.formats import kinds
from contracts_dagster.formats.avro.resolution import NAMED, ROOM, Schema, branches, evolved, expanded
from contracts_dagster.formats.exporting.ledger import Ledger
from contracts_dagster.formats.exporting.names import (
    distinct,
    fingerprint,
    identifier,
    is_identifier,
    package,
    type_name,
)
from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.importing.draft import Draft, Origin, enum_of, packaged, to_json, with_custom
from contracts_dagster.formats.kinds import Kind, Property
from contracts_dagster.model.clauses import Enum, StringFormat, Type
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.schema import Column, Table

_SCALARS: dict[str, Schema] = {
    "string": {"type": "string"},
    "uuid": {"type": "string", "logicalType": "uuid"},
    "binary": {"type": "bytes"},
    "boolean": {"type": "boolean"},
    "int32": {"type": "int"},
    "int64": {"type": "long"},
    "float32": {"type": "float"},
    "float64": {"type": "double"},
    "decimal": {"type": "bytes", "logicalType": "decimal"},
    "date": {"type": "int", "logicalType": "date"},
    "time": {"type": "long", "logicalType": "time-micros"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
    "timestamptz": {"type": "long", "logicalType": "timestamp-micros"},
    "timestamp_ntz": {"type": "long", "logicalType": "local-timestamp-micros"},
}
_TYPES = {kind: str(schema.get("logicalType", schema["type"])) for kind, schema in _SCALARS.items()}
_KINDS = {word.removesuffix("-micros"): kind for kind, word in _TYPES.items()} | {"fixed": "binary"}
_TYPES |= {"struct": "record", "list": "array", "map": "map"}
_NOT_AVRO = (ValueError, LookupError, TypeError, AttributeError)


def write(ledger: Ledger) -> str:
    records = [_in_step(ledger, table) for table in ledger.tables]
    defined: dict[str, Schema] = {}
    written = [_compact(record, "", defined) for record in records]
    return to_json(written if len(written) > 1 else written[0])


def _in_step(ledger: Ledger, table: Table) -> Schema:
    """The table's record, evolved through the earlier versions of its major."""
    writer = _Writer(ledger)
    record, previous, mode = writer.table(table), None, ledger.contract.compatibility
    for contract in ledger.earlier:
        same = [old for old in contract.tables if old.name == table.name and old.columns]
        if same and contract.version.major == ledger.contract.version.major:
            then = _Writer(Ledger(contract, same)).table(same[0])
            previous = evolved(then, previous, mode, _short(then["name"]), lambda *_: None) if previous else then
            mode = contract.compatibility
    previous = _published(ledger, record["name"]) or previous

    def report(name: str, old: Schema, replaced: bool) -> None:
        column, word = writer.columns[name], old.get("logicalType", old["type"])
        reason = f"{'kept as' if replaced else 'in a union with'} the earlier {word}, so that versions read each other"
        for nested in column.walk() if replaced else ():
            for clause in ledger.contract.clauses_of(table):
                own = isinstance(clause, Enum if column.type.logical == old["type"] == "string" else Type | Enum)
                if clause.column is nested and (nested is not column or own):
                    ledger.excuse(clause, reason)
        if not replaced:
            ledger.note(column, reason)

    result: Schema = evolved(record, previous, mode, _short(record["name"]), report) if previous else record
    return result


def _published(ledger: Ledger, name: str) -> Schema | None:
    try:
        records = branches(expanded(json.loads(ledger.published or "[]")))
    except _NOT_AVRO:
        ledger.note(ledger.tables[0], "the schema that this one replaces is not Avro, and was not compared with it")
        return None
    return next((record for record in records if record.get("name") == name), None)


def _short(name: str) -> str:
    return name.rpartition(".")[2]


@dataclass
class _Writer:
    ledger: Ledger
    columns: dict[str, Column] = field(default_factory=dict)
    """By dotted Avro name."""

    def table(self, table: Table) -> Schema:
        contract = self.ledger.contract
        name = self.name(table, f"{package(contract.id, contract.version.major)}.{type_name(table.name)}")
        record = self.record(table.columns, name, _short(name))
        return {"type": "record", "name": name, "odcsName": table.name} | self.doc(table) | record

    def doc(self, subject: Column | Table) -> Schema:
        return {"doc": text} if (text := self.ledger.description(subject)) else {}

    def name(self, subject: Column | Table, default: str) -> str:
        pinned = self.ledger.custom(subject, "avroName") or default
        if not isinstance(pinned, str) or not all(map(is_identifier, pinned.split("."))):
            place = self.ledger.contract.document.place(subject.at)
            raise refusal(place, f"`{pinned}` is not an Avro name.", "Write `avroName` like com.example.Order.")
        return pinned

    def record(self, columns: tuple[Column, ...], name: str, path: str) -> Schema:
        names = distinct(column.physical_name for column in columns)
        labels = distinct(names.values(), type_name)
        fields = []
        for column in columns:
            own = names[column.physical_name]
            type_ = self.nullable(column, name + labels[own], f"{path}.{own}")
            entry = {"name": own, "type": type_} | self.doc(column) | ({} if column.required else {"default": None})
            if own != column.physical_name:
                self.ledger.note(column, f"it is named {own}, since Avro takes only letters, digits and underscores")
                entry["odcsName"] = column.physical_name
            fields.append(entry)
        return {"type": "record", "name": name, "fields": fields}

    def nullable(self, column: Column, name: str, path: str) -> Any:
        self.columns[path] = column
        type_ = self.type(column, name, path)
        return type_ if self.ledger.required(column) else [{"type": "null"}, type_]

    def type(self, column: Column, name: str, path: str) -> Schema:
        ledger = self.ledger
        kind = ledger.store(column, _TYPES, digits=1000)
        if kind.name == "struct":
            return self.record(column.properties, self.name(column, name), path)
        if kind.name == "list":
            return {"type": "array", "items": self.nullable(ledger.items(column), f"{name}Item", f"{path}[]")}
        if kind.name == "map" and column.map_key and column.map_value:
            ledger.store(column.map_key, {"string": "string"})
            ledger.required(column.map_key)
            return {"type": "map", "values": self.nullable(column.map_value, f"{name}Value", f"{path}{{}}")}
        for enum in ledger.clauses(column, Enum):
            if kind.name == "string" and all(isinstance(v, str) and is_identifier(v) for v in enum.values):
                ledger.carry(enum)
                return {"type": "enum", "name": self.name(column, name), "symbols": list(enum.values)}
            ledger.excuse(enum, "an Avro enum takes only names of letters, digits and underscores")
        if kind.name in ("string", "uuid") and (
            uuids := [c for c in ledger.clauses(column, StringFormat) if c.format == "uuid"]
        ):
            ledger.carry(*uuids)
            kind = Kind("uuid")
        if (pinned := ledger.custom(column, "avroType")) is not None:
            if isinstance(pinned, dict) and _kind(pinned) == kind:
                return pinned
            ledger.note(column, "its `avroType` no longer agrees with its type, and was not used")
        wanted = kinds.kind_of(column).name
        if "int" in wanted:
            bits = column.type.integer_bits
            return _scalar(kind) | {ROOM: len(str(2 ** (bits - (not column.type.unsigned)))) if bits else 309}
        return _scalar(kind) | ({"odcsType": wanted} if wanted in ("any", "json") else {})


def _scalar(kind: Kind) -> Schema:
    return _SCALARS[kind.name] | ({"precision": kind.precision, "scale": kind.scale} if kind.precision else {})


def _kind(schema: Schema) -> Kind:
    logical = str(schema.get("logicalType")).removesuffix("-micros").removesuffix("-millis").removesuffix("-nanos")
    if logical == "decimal" and "precision" in schema:
        return Kind("decimal", schema["precision"], schema.get("scale", 0))
    # Avro has readers ignore a logical type that they do not know.
    known = logical != "decimal" and _KINDS.get(logical)
    return Kind(known or _KINDS.get(str(schema.get("type")), "any"))


def _compact(schema: Any, namespace: str, defined: dict[str, Schema]) -> Any:
    """As Avro is written: primitives as words, and each named type defined once."""
    if isinstance(schema, list):
        return [_compact(branch, namespace, defined) for branch in schema]
    schema = {key: value for key, value in schema.items() if key != ROOM}
    if schema.keys() == {"type"}:
        return schema["type"]
    if schema["type"] not in NAMED:
        return schema | {key: _compact(schema[key], namespace, defined) for key in ("items", "values") if key in schema}
    name = schema["name"]
    if defined.get(name, schema) != schema:
        name = f"{name}_{fingerprint(json.dumps(schema))[:6]}"
    if name in defined:
        return name
    defined[name] = schema
    own, _, short = name.rpartition(".")
    head = {"type": schema["type"], "name": short} | ({"namespace": own} if own != namespace else {})
    if "fields" in schema:
        schema = schema | {"fields": [f | {"type": _compact(f["type"], own, defined)} for f in schema["fields"]]}
    return head | {key: value for key, value in schema.items() if key not in head}


def read(origin: Origin) -> Draft:
    """From a schema, whose named types may stand in the `.avsc` files beside it, or from a data file's header."""
    with needs("avro"):
        import fastavro
        from fastavro.repository import SchemaRepositoryError
        from fastavro.schema import SchemaParseException, UnknownType, load_schema
    path = Path(origin.source)
    try:
        if path.is_file() and fastavro.is_avro(origin.source):
            with path.open("rb") as file:
                schema = json.loads(fastavro.reader(file).metadata["avro.schema"])
        else:
            schema = origin.json()
            try:
                fastavro.parse_schema(schema)
            except UnknownType:
                schema = load_schema(origin.source, _write_hint=False)
        records = {branch["name"]: branch for branch in branches(expanded(schema)) if branch["type"] == "record"}
    except (SchemaParseException, SchemaRepositoryError, *_NOT_AVRO) as error:
        cause = f"The type `{error}` is not defined" if isinstance(error, UnknownType) else f"{error!r}"
        fix = "Give an .avsc or .avro file. A type that it names must be in it, or in NAME.avsc beside it."
        raise refusal(origin.source, f"This is not a valid Avro schema: {cause}.", fix) from None
    chosen = origin.choose(list(records), "record")
    draft = packaged(chosen[0].rpartition(".")[0], _short(chosen[0]) if len(chosen) == 1 else origin.stem)
    for name in chosen:
        record = records[name]
        own = record.get("odcsName", _short(name))
        entry = {"name": own, "description": record.get("doc"), "properties": _fields(record, own, draft)}
        draft.objects.append(with_custom(entry, avroName=name))
    return draft


def _fields(record: Schema, path: str, draft: Draft) -> list[Property]:
    properties = []
    for entry in record["fields"]:
        name = entry.get("odcsName", entry["name"])
        name = name if entry["name"].startswith(identifier(str(name))) else entry["name"]
        for key in ("default", "aliases"):
            if entry.get(key) is not None:
                draft.notes.append(f"{path}.{name}: ODCS has no place for its {key}, {json.dumps(entry[key])}")
        type_ = _property(entry["type"], f"{path}.{name}", draft)
        properties.append({"name": name} | type_ | ({"description": entry["doc"]} if entry.get("doc") else {}))
    return properties


def _property(schema: Any, path: str, draft: Draft) -> Property:
    choices = [branch for branch in branches(schema) if branch["type"] != "null"]
    required = {"required": len(choices) == len(branches(schema))}
    if len(choices) != 1:
        words = ", ".join(choice["type"] for choice in branches(schema))
        draft.notes.append(f"{path}: it has no type, since ODCS cannot say a union of {words}")
        return required
    type_ = choices[0]
    match type_["type"]:
        case "record":
            if type_.get("recursive"):
                draft.notes.append(f"{path}: it holds a {type_['name']} again, which ODCS cannot describe further")
                return required | {"logicalType": "object"}
            entry = with_custom(kinds.object_of(_fields(type_, path, draft)), avroName=type_["name"])
        case "enum":
            entry = with_custom({"logicalType": "string", "enum": enum_of(type_["symbols"])}, avroName=type_["name"])
        case "array":
            entry = kinds.array_of(_property(type_["items"], f"{path}[]", draft))
        case "map":
            entry = kinds.map_of(kinds.declared("string"), _property(type_["values"], f"{path}{{}}", draft))
        case _ if type_.get("odcsType") in ("any", "json"):
            entry = kinds.declared(type_["odcsType"])
        case _:
            kind = _kind(type_)
            wire = {key: type_[key] for key in ("type", "name", "size", "logicalType", "precision") if key in type_}
            wire |= {"scale": kind.scale} if kind.precision else {}
            entry = with_custom(kinds.declared(kind), avroType=None if wire == _scalar(kind) else wire)
            entry |= {"logicalTypeOptions": {"format": "uuid"}} if kind.name == "uuid" else {}
    return entry | required | {"description": type_.get("doc")}
