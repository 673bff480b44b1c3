"""A table as an Avro record."""

import json
from dataclasses import dataclass, field
from typing import Any

from contracts_dagster.model import Column, Table
from contracts_dagster.model.clauses import Enum, StringFormat, Type
from contracts_dagster.model.types import TYPES, ColumnType, TypeMap, decimal
from contracts_dagster.model.types.widening import whole_digits
from contracts_dagster.schemas.avro.resolution import DECLARED_DIGITS, NAMED, Schema, branches, evolved, expanded
from contracts_dagster.schemas.context import MALFORMED, ExportContext
from contracts_dagster.schemas.names import distinct, is_identifier, package, type_name, with_hash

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
_NULL = {"type": "null"}
_NAMES = {word: str(schema.get("logicalType", schema["type"])) for word, schema in _SCALARS.items()}
_WORDS = {schema["type"]: word for word, schema in _SCALARS.items() if len(schema) == 1} | {"fixed": "binary"}
_LOGICAL = {
    ("string", "uuid"): "uuid",
    ("fixed", "uuid"): "uuid",
    ("int", "date"): "date",
    ("int", "time-millis"): "time",
    ("long", "time-micros"): "time",
    **{("long", f"timestamp-{unit}"): "timestamptz" for unit in ("millis", "micros", "nanos")},
    **{("long", f"local-timestamp-{unit}"): "timestamp_ntz" for unit in ("millis", "micros", "nanos")},
}
_TYPES = TypeMap(_NAMES | {"object": "record", "array": "array", "map": "map"}, max_precision=1000)


def records_of(context: ExportContext) -> list[Schema]:
    """One for each table."""
    records = [_evolved_record(context, table) for table in context.tables]
    defined: dict[str, Schema] = {}
    return [_compact(record, "", defined) for record in records]


def _evolved_record(context: ExportContext, table: Table) -> Schema:
    """The table's record, evolved through the earlier versions of its major."""
    writer = _Writer(context)
    record, previous, mode = writer.table(table), None, context.contract.compatibility
    for contract in context.earlier:
        same = [old for old in contract.tables if old.name == table.name and old.columns]
        if same and contract.version.major == context.contract.version.major:
            then = _Writer(ExportContext(contract, same, context.dialect)).table(same[0])
            previous = evolved(then, previous, mode, short_name(then["name"]), lambda *_: None) if previous else then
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

    result: Schema = evolved(record, previous, mode, short_name(record["name"]), report) if previous else record
    return result


def _published(context: ExportContext, name: str) -> Schema | None:
    try:
        records = branches(expanded(json.loads(context.published or "[]")))
    except MALFORMED:
        context.note(context.tables[0], "the schema that this one replaces is not Avro, and was not compared with it")
        return None
    return next((record for record in records if record.get("name") == name), None)


def short_name(name: str) -> str:
    return name.rpartition(".")[2]


@dataclass
class _Writer:
    context: ExportContext
    columns: dict[str, Column] = field(default_factory=dict)
    """By dotted Avro name."""

    def table(self, table: Table) -> Schema:
        contract = self.context.contract
        name = self.name(table, f"{package(contract.id, contract.version.major)}.{type_name(table.name)}")
        record = self.record(table.columns, name, short_name(name))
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
        if union := self.union(column):
            return _NULL if union == [_NULL] else union if self.context.required(column) else [_NULL, *union]
        type_ = self.type(column, name, path)
        return type_ if self.context.required(column) else [{"type": "null"}, type_]

    def union(self, column: Column) -> list[Schema]:
        """The union that an import has left in the `avroType` of a column without a type."""
        pinned = self.context.custom(column, "avroType")
        if not (isinstance(pinned, list) and column.storage.word == "any") or '"recursive"' in json.dumps(pinned):
            return []
        try:
            union: list[Schema] = expanded(pinned)
        except MALFORMED:
            return []
        self.context.carry(*self.context.clauses(column, Type))
        return union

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
            if isinstance(pinned, dict) and column_type(pinned) == stored:
                return pinned
            context.note(column, "its `avroType` no longer agrees with its type, and was not used")
        wanted, width = column.storage, column.type.limit("integer")
        if wanted.family == "integer":
            return scalar_schema(stored) | {DECLARED_DIGITS: whole_digits(width) if width else 309}
        return scalar_schema(stored) | ({"odcsType": wanted.word} if wanted.word in ("any", "json") else {})


def scalar_schema(stored: ColumnType) -> Schema:
    return _SCALARS[stored.word] | ({"precision": stored.precision, "scale": stored.scale} if stored.precision else {})


def column_type(schema: Schema) -> ColumnType:
    """Avro has readers ignore a logical type that is unknown, invalid, or on a type that it is not meant for."""
    base, logical = str(schema.get("type")), str(schema.get("logicalType"))
    digits, scale = schema.get("precision"), schema.get("scale", 0)
    sized = isinstance(digits, int) and isinstance(scale, int) and 0 <= scale <= digits > 0
    if logical == "decimal" and base in ("bytes", "fixed") and sized:
        return decimal(schema["precision"], scale)
    return TYPES[_LOGICAL.get((base, logical)) or _WORDS.get(base, "any")]


def wire_form(union: list[Schema]) -> list[Any]:
    """A union in Avro's short form, without its prose."""

    def plain(schema: Any) -> Any:
        if isinstance(schema, list):
            return [plain(item) for item in schema]
        if not isinstance(schema, dict):
            return schema
        return {key: value if key == "default" else plain(value) for key, value in schema.items() if key != "doc"}

    return list(_compact(plain(union), "", {}))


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
