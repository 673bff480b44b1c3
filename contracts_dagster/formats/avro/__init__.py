"""Avro schemas."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contracts_dagster.formats.avro.resolution import DECLARED_DIGITS, NAMED, Schema, branches, evolved, expanded
from contracts_dagster.formats.exporting.context import ExportContext
from contracts_dagster.formats.exporting.names import distinct, identifier, is_identifier, package, type_name, with_hash
from contracts_dagster.formats.extras import needs
from contracts_dagster.formats.importing.draft import MALFORMED, Draft, ImportRequest, draft_for_package
from contracts_dagster.formats.importing.properties import (
    Property,
    array_of,
    enum_of,
    map_of,
    object_of,
    type_keys,
    with_custom,
)
from contracts_dagster.formats.serialization import to_json
from contracts_dagster.model import Column, Table, refusal
from contracts_dagster.model.clauses import Enum, StringFormat, Type
from contracts_dagster.model.types import TYPES, ColumnType, TypeMap, decimal
from contracts_dagster.model.types.widening import whole_digits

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
_NAMES = {word: str(schema.get("logicalType", schema["type"])) for word, schema in _SCALARS.items()}
_WORDS = {name.removesuffix("-micros"): word for word, name in _NAMES.items()} | {"fixed": "binary"}
_TYPES = TypeMap(_NAMES | {"object": "record", "array": "array", "map": "map"}, max_precision=1000)


def write(context: ExportContext) -> str:
    records = [_evolved_record(context, table) for table in context.tables]
    defined: dict[str, Schema] = {}
    written = [_compact(record, "", defined) for record in records]
    return to_json(written if len(written) > 1 else written[0])


def _evolved_record(context: ExportContext, table: Table) -> Schema:
    """The table's record, evolved through the earlier versions of its major."""
    writer = _Writer(context)
    record, previous, mode = writer.table(table), None, context.contract.compatibility
    for contract in context.earlier:
        same = [old for old in contract.tables if old.name == table.name and old.columns]
        if same and contract.version.major == context.contract.version.major:
            then = _Writer(ExportContext(contract, same, context.dialect)).table(same[0])
            previous = evolved(then, previous, mode, _short(then["name"]), lambda *_: None) if previous else then
            mode = contract.compatibility
    previous = _published(context, record["name"]) or previous

    def report(name: str, old: Schema, replaced: bool) -> None:
        column, word = writer.columns[name], old.get("logicalType", old["type"])
        reason = f"{'kept as' if replaced else 'in a union with'} the earlier {word}, so that versions read each other"
        for nested in column.walk() if replaced else ():
            for clause in context.contract.clauses_of(table):
                own = isinstance(clause, Enum if column.type.logical == old["type"] == "string" else Type | Enum)
                if clause.column is nested and (nested is not column or own):
                    context.lose(clause, reason)
        if not replaced:
            context.note(column, reason)

    result: Schema = evolved(record, previous, mode, _short(record["name"]), report) if previous else record
    return result


def _published(context: ExportContext, name: str) -> Schema | None:
    try:
        records = branches(expanded(json.loads(context.published or "[]")))
    except MALFORMED:
        context.note(context.tables[0], "the schema that this one replaces is not Avro, and was not compared with it")
        return None
    return next((record for record in records if record.get("name") == name), None)


def _short(name: str) -> str:
    return name.rpartition(".")[2]


@dataclass
class _Writer:
    context: ExportContext
    columns: dict[str, Column] = field(default_factory=dict)
    """By dotted Avro name."""

    def table(self, table: Table) -> Schema:
        contract = self.context.contract
        name = self.name(table, f"{package(contract.id, contract.version.major)}.{type_name(table.name)}")
        record = self.record(table.columns, name, _short(name))
        return {"type": "record", "name": name, "odcsName": table.name} | self.context.described(table, "doc") | record

    def name(self, subject: Column | Table, default: str) -> str:
        return self.context.dotted_name(subject, "avroName", default, "an Avro name", "com.example.Order")

    def record(self, columns: tuple[Column, ...], name: str, path: str) -> Schema:
        names = distinct(column.physical_name for column in columns)
        labels = distinct(names.values(), type_name)
        fields = []
        for column in columns:
            own = names[column.physical_name]
            type_ = self.nullable(column, name + labels[own], f"{path}.{own}")
            default = {} if column.required else {"default": None}
            entry = {"name": own, "type": type_} | self.context.described(column, "doc") | default
            if own != column.physical_name:
                self.context.note(column, f"it is named {own}, since Avro takes only letters, digits and underscores")
                entry["odcsName"] = column.physical_name
            fields.append(entry)
        return {"type": "record", "name": name, "fields": fields}

    def nullable(self, column: Column, name: str, path: str) -> Any:
        self.columns[path] = column
        type_ = self.type(column, name, path)
        return type_ if self.context.required(column) else [{"type": "null"}, type_]

    def type(self, column: Column, name: str, path: str) -> Schema:
        context = self.context
        stored = context.choose_type(column, _TYPES)
        if stored.word == "object":
            return self.record(column.properties, self.name(column, name), path)
        if stored.word == "array":
            return {"type": "array", "items": self.nullable(context.items(column), f"{name}Item", f"{path}[]")}
        if stored.word == "map" and column.map_key and column.map_value:
            context.choose_type(column.map_key, TypeMap({"string": "string"}))
            context.required(column.map_key)
            return {"type": "map", "values": self.nullable(column.map_value, f"{name}Value", f"{path}{{}}")}
        for enum in context.clauses(column, Enum):
            if stored.word == "string" and all(isinstance(v, str) and is_identifier(v) for v in enum.values):
                context.carry(enum)
                return {"type": "enum", "name": self.name(column, name), "symbols": list(enum.values)}
            context.lose(enum, "an Avro enum takes only names of letters, digits and underscores")
        uuids = [clause for clause in context.clauses(column, StringFormat) if clause.format == "uuid"]
        if uuids and stored.word in ("string", "uuid"):
            context.carry(*uuids)
            stored = TYPES["uuid"]
        if (pinned := context.custom(column, "avroType")) is not None:
            if isinstance(pinned, dict) and _column_type(pinned) == stored:
                return pinned
            context.note(column, "its `avroType` no longer agrees with its type, and was not used")
        wanted, width = column.storage, column.type.limit("integer")
        if wanted.family == "integer":
            return _scalar(stored) | {DECLARED_DIGITS: whole_digits(width) if width else 309}
        return _scalar(stored) | ({"odcsType": wanted.word} if wanted.word in ("any", "json") else {})


def _scalar(stored: ColumnType) -> Schema:
    return _SCALARS[stored.word] | ({"precision": stored.precision, "scale": stored.scale} if stored.precision else {})


def _column_type(schema: Schema) -> ColumnType:
    logical = str(schema.get("logicalType")).removesuffix("-micros").removesuffix("-millis").removesuffix("-nanos")
    if logical == "decimal" and "precision" in schema:
        return decimal(schema["precision"], schema.get("scale", 0))
    # Avro has readers ignore a logical type that they do not know.
    known = logical != "decimal" and _WORDS.get(logical)
    return TYPES[known or _WORDS.get(str(schema.get("type")), "any")]


def _compact(schema: Any, namespace: str, defined: dict[str, Schema]) -> Any:
    """A schema in Avro's short form: primitives as plain strings, and each named type defined once."""
    if isinstance(schema, list):
        return [_compact(branch, namespace, defined) for branch in schema]
    schema = {key: value for key, value in schema.items() if key != DECLARED_DIGITS}
    if schema.keys() == {"type"}:
        return schema["type"]
    if schema["type"] not in NAMED:
        return schema | {key: _compact(schema[key], namespace, defined) for key in ("items", "values") if key in schema}
    name = schema["name"]
    if defined.get(name, schema) != schema:
        name = with_hash(name, json.dumps(schema))
    if name in defined:
        return name
    defined[name] = schema
    own, _, short = name.rpartition(".")
    head = {"type": schema["type"], "name": short} | ({"namespace": own} if own != namespace else {})
    if "fields" in schema:
        schema = schema | {"fields": [f | {"type": _compact(f["type"], own, defined)} for f in schema["fields"]]}
    return head | {key: value for key, value in schema.items() if key not in head}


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
    draft = draft_for_package(chosen[0].rpartition(".")[0], _short(chosen[0]) if len(chosen) == 1 else request.stem)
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
            stored = _column_type(type_)
            wire = {key: type_[key] for key in ("type", "name", "size", "logicalType", "precision") if key in type_}
            wire |= {"scale": stored.scale} if stored.precision else {}
            entry = with_custom(type_keys(stored), avroType=None if wire == _scalar(stored) else wire)
            entry |= {"logicalTypeOptions": {"format": "uuid"}} if stored.word == "uuid" else {}
    return entry | required | {"description": type_.get("doc")}
