"""A JSON Schema of any draft as properties, with its references followed in local files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from contracts_dagster.formats.importing.draft import MOST_PROPERTIES, Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.properties import (
    Property,
    array_of,
    enum_of,
    map_of,
    object_of,
    type_keys,
    with_custom,
)
from contracts_dagster.model import parse_document, read_bytes, refusal, suggestion

IMPLIED = "implied by the type or format"
"""Marks what is spelled out only for validators, so that an import does not take it for a promise of its own."""

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OPTIONS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
_STRUCTURE = {"type", "description", "title", "enum", "const", "nullable", "definitions", "id", "contentEncoding"}
_ASSERTED = {"type", "enum", "const", "items", *(key for keys in _OPTIONS.values() for key in keys)}
_TYPES = (*_OPTIONS, "boolean", "null")
_TEMPORAL = {"date": "date", "date-time": "timestamptz", "time": "time"}
_WIDTHS = {"int32": "int32", "int64": "int64", "float": "float32", "double": "float64"}
_TYPE_OF = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def read(request: ImportRequest) -> Draft:
    reader = _Reader(Path(request.source))
    root = reader.load(reader.root)
    if not isinstance(root, dict):
        raise request.unreadable("This is not a JSON Schema: it is no object.")
    top = reader.resolved(root, reader.root, "the schema")
    if top.schema.get("type") == "array":
        top = reader.resolved(top.schema.get("items"), top.file, "the schema")
    title = str(root.get("title") or top.schema.get("title") or request.stem)
    defined = {str(name): value for key in ("definitions", "$defs") for name, value in (root.get(key) or {}).items()}
    found = {name: _Reader(reader.root).resolved(value, reader.root, name) for name, value in defined.items()}
    found = {name: value for name, value in (found | {title: top}).items() if value.schema.get("properties")}
    links = [unquote(str(_mapping(choice).get("$ref"))).rpartition("/")[2] for choice in _listed(root.get("anyOf"))]
    listed = [name for name in found if name.replace("~", "~0").replace("/", "~1") in links]
    usual = [title] if top.schema.get("properties") else listed
    chosen = request.choose(list(found), "object with `properties`", usual)
    draft = Draft(contract_id(chosen[0] if len(chosen) == 1 else title), notes=reader.notes)
    for name in chosen:
        entry = reader.property_of(found[name], name, ())
        if "properties" not in entry:
            cause = f"{name} has `properties`, but does not describe an object."
            raise refusal(request.source, cause, 'Give it `"type": "object"`, with its properties by name.')
        closed = found[name].schema.get("additionalProperties") is False
        table = {"name": name, "description": entry.get("description"), "properties": entry["properties"]}
        draft.objects.append(with_custom(table, extraColumns="fail" if closed else None))
    return draft


@dataclass
class _Resolved:
    schema: dict[str, Any]
    """With `$ref`, `allOf` and a choice between one schema and null merged in."""
    file: Path
    references: tuple[str, ...] = ()


@dataclass
class _Reader:
    root: Path
    files: dict[Path, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    count: int = 0

    def load(self, path: Path) -> Any:
        if path not in self.files:
            data = parse_document(read_bytes(path), str(path)).data
            self.files[path] = data if path == self.root else _with_absolute_refs(data, path)
        return self.files[path]

    def resolved(self, schema: Any, file: Path, path: str, followed: tuple[str, ...] = ()) -> _Resolved:
        own = dict(_mapping(schema))
        parts = [part for part in _listed(own.pop("allOf", [])) if _mapping(part).get("$comment") != IMPLIED]
        for key in ("anyOf", "oneOf"):
            choices = [choice for choice in _listed(own.get(key, [])) if _mapping(choice).get("type") != "null"]
            if len(choices) == 1 or (choices and all("const" in _mapping(c) for c in choices)):
                own |= {"nullable": True} if len(choices) < len(_listed(own.pop(key))) else {}
                parts += choices if len(choices) == 1 else [{"enum": [choice["const"] for choice in choices]}]
        if isinstance(reference := own.pop("$ref", None), str):
            name, target = self.target(reference, file, path)
            if name not in followed:
                parts.insert(0, target)
                followed = (*followed, name)
        result = _Resolved(own, file, followed)
        for part in parts:
            inner = self.resolved(part, file, path, followed)
            result.references += inner.references[len(followed) :]
            self.merge(own, inner.schema, path)
        return result

    def target(self, reference: str, file: Path, path: str) -> tuple[str, Any]:
        address, _, pointer = reference.partition("#")
        if address and address != _mapping(self.load(file)).get("$id"):
            # A web address is looked for beside the schema, and never fetched.
            file = file.parent / unquote(address.rpartition("/")[2] if "://" in address else address)
        found = self.load(file) if file.is_file() else None
        if pointer and not pointer.startswith("/"):
            found = _by_anchor(found, pointer)
        for step in (step.replace("~1", "/").replace("~0", "~") for step in unquote(pointer).split("/")[1:]):
            if isinstance(found, list) and step.isdigit():
                found = dict(enumerate(found)).get(int(step))
            else:
                found = _mapping(found).get(step)
        if found is None:
            fix = "Correct it, or save the schema that it names beside this one."
            raise refusal(str(self.root), f"Cannot resolve `{reference}`, which {path} refers to.", fix)
        return f"{file.resolve()}#{pointer}", found

    def merge(self, own: dict[str, Any], part: dict[str, Any], path: str) -> None:
        for key, value in part.items():
            if key == "properties" and isinstance(value, dict):
                mine = _mapping(own.get(key))
                own[key] = value | {n: {"allOf": [value[n], s]} if n in value else s for n, s in mine.items()}
            elif key == "required":
                own[key] = [*_listed(value), *_listed(own.get(key, []))]
            elif own.setdefault(key, value) != value and key in _ASSERTED:
                self.notes.append(f"{path}: it has `{key}` twice, and {value} is left out")

    def property_of(self, resolved: _Resolved, path: str, open_: tuple[str, ...]) -> Property:
        """The property for a schema. It is `required` if its value cannot be null."""
        schema, self.count = dict(resolved.schema), self.count + 1
        values = [schema["const"]] if "const" in schema else _listed(schema.get("enum", []))
        types = [str(type_) for type_ in _listed(schema.get("type", []))]
        if unknown := next((type_ for type_ in types if type_ not in (*_TYPES, "any")), None):
            cause = f"The `type` of {path} is `{unknown}`, which JSON Schema does not have."
            raise refusal(str(resolved.file), cause, suggestion(unknown, _TYPES))
        types = types or [_TYPE_OF.get(type(value), "object") for value in values]
        types = types or [type_ for type_, key in (("object", "properties"), ("array", "items")) if key in schema]
        typed = set(types) - {"null"} - ({"integer"} if "number" in types else set())
        entry: Property = {"description": str(schema.get("description") or schema.get("title") or "")}
        entry["required"] = bool(types) and "null" not in types and not schema.get("nullable")
        if schema.get("not") == {"type": "null"}:
            entry["required"] = bool(schema.pop("not"))
        if len(typed) > 1:
            self.notes.append(f"{path}: it has no type, since ODCS cannot say a union of {', '.join(sorted(typed))}")
        type_ = typed.pop() if len(typed) == 1 else None
        if set(resolved.references) & set(open_) or self.count > MOST_PROPERTIES:
            self.notes.append(f"{path}: it holds itself or lies too deep, and is not described further")
            return entry | ({"logicalType": type_} if type_ in ("object", "array") else {})
        entry |= self.type_of(type_, schema, resolved.file, path, (*open_, *resolved.references))
        for side in ("Minimum", "Maximum"):  # Draft 4 has a flag where later drafts have the bound.
            if isinstance(schema.get(f"exclusive{side}"), bool) and schema.pop(f"exclusive{side}"):
                schema |= {f"exclusive{side}": schema.pop(side.lower())} if side.lower() in schema else {}
        keys = _OPTIONS.get("object" if type_ == "object" else entry.get("logicalType", ""), ())
        options = entry.get("logicalTypeOptions", {}) | {key: schema.pop(key) for key in keys if key in schema}
        if unread := [key for key in schema if key not in _STRUCTURE and not key.startswith("$")]:
            self.notes.append(f"{path}: ODCS has no place for its {', '.join(unread)}")
        if any(isinstance(value, dict | list) for value in values):
            self.notes.append(f"{path}: its enum is left out, since it lists objects or arrays")
            values = []
        return entry | {"logicalTypeOptions": options, "enum": enum_of(values)}

    def type_of(
        self, type_: str | None, schema: dict[str, Any], file: Path, path: str, open_: tuple[str, ...]
    ) -> Property:
        """The keys for a schema's type. It removes the keywords that it reads from `schema`."""

        def child(part: Any, name: str) -> Property:
            return self.property_of(self.resolved(part, file, name), name, open_)

        physical = {"physicalType": str(schema.pop("x-physicalType"))} if "x-physicalType" in schema else {}
        written = str(schema.get("format"))
        if type_ == "object" and isinstance(schema.get("properties"), dict):
            required = _listed(schema.pop("required", []))
            named = {name: child(part, f"{path}.{name}") for name, part in schema.pop("properties").items()}
            named |= {name: {"required": True} for name in required if isinstance(name, str) and name not in named}
            if schema.get("additionalProperties") is True or (not open_ and "." not in path):
                schema.pop("additionalProperties", None)
            fields = [{"name": n} | p | {"required": p["required"] and n in required} for n, p in named.items()]
            return object_of(fields) | physical
        if type_ == "object" and isinstance(schema.get("additionalProperties"), dict):
            keys = child({"type": "string"} | _mapping(schema.pop("propertyNames", None)), f"{path}{{key}}")
            values = child(schema.pop("additionalProperties"), f"{path}{{}}")
            return map_of(keys | {"required": False}, values) | physical
        if type_ == "array" and isinstance(schema.get("items"), dict):
            return array_of(child(schema.pop("items"), f"{path}[]")) | physical
        if (word := schema.pop("x-logicalType", None)) in ("time", "timestamp", "timestamp_ntz"):
            schema.pop("format", None)
            return type_keys(word) | physical
        if type_ == "string" and (schema.get("contentEncoding") == "base64" or written in ("byte", "binary")):
            schema.pop("format", None)
            return type_keys("binary") | physical
        if word := (_TEMPORAL if type_ == "string" else _WIDTHS if type_ in ("integer", "number") else {}).get(written):
            del schema["format"]
            return type_keys(word) | physical
        if written == "uuid" and physical.get("physicalType", "").lower() == "uuid":
            del schema["format"]
        return ({"logicalType": type_} if type_ in (*_OPTIONS, "boolean") else {}) | physical


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _mapping(value: Any) -> dict[str, Any]:
    """What should be an object, and is taken for an empty one if it is not."""
    return value if isinstance(value, dict) else {}


def _with_absolute_refs(value: Any, file: Path) -> Any:
    """Another file's schema, with references that stay valid when its parts are merged into the first file's."""
    if isinstance(value, list):
        return [_with_absolute_refs(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    result = {key: _with_absolute_refs(item, file) for key, item in value.items()}
    if isinstance(reference := value.get("$ref"), str) and "://" not in reference:
        address, _, pointer = reference.partition("#")
        result["$ref"] = f"{(file.parent / address if address else file).resolve()}#{pointer}"
    return result


def _by_anchor(value: Any, anchor: str) -> Any:
    if _mapping(value).get("$anchor") == anchor or _mapping(value).get("$id") == f"#{anchor}":
        return value
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next((found for item in inner if (found := _by_anchor(item, anchor)) is not None), None)
