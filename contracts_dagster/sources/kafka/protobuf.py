"""Decodes Protobuf, into the values that `contracts import` would declare for its fields."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from contracts_dagster.model import Column, Table, match_names
from contracts_dagster.schemas.context import ExportContext
from contracts_dagster.schemas.protobuf.descriptors import protoc
from contracts_dagster.schemas.protobuf.messages import proto_file
from contracts_dagster.schemas.protobuf.types import UNSET, original_name
from contracts_dagster.sources.kafka.records import Undecodable

_MAIN = "contracts-message.proto"
_BUILT_IN = re.compile(r"(google/protobuf|google/type|confluent|confluent/types?)/\w+\.proto")
"""A registry knows these files without a reference."""


def of_registry(
    text: str, references: Mapping[str, str], indexes: tuple[int, ...], table: Table
) -> Callable[[bytes], Any]:
    """`indexes` lead from the file's messages through the nested ones."""
    pool, file = _compiled((*references.items(), (_MAIN, text)))
    names, choices = [file.package], file.message_type
    for index in indexes:
        if not 0 <= index < len(choices):
            raise Undecodable("its schema has no message at the index that it gives")
        names, choices = [*names, choices[index].name], choices[index].nested_type
    descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
    message_class = message_factory.GetMessageClass(descriptor)

    def decode(value: bytes) -> Any:
        try:
            return _fields(message_class.FromString(value), table.columns)
        except (DecodeError, UnicodeError, RecursionError):
            raise Undecodable("it is not valid Protobuf of its schema") from None

    return decode


def of_contract(context: ExportContext) -> Callable[[bytes], Any]:
    return of_registry(proto_file(context), {}, (0,), context.tables[0])


@lru_cache(maxsize=64)
def _compiled(texts: tuple[tuple[str, str], ...]) -> tuple[Any, Any]:
    """A pool with these files, each of which comes after those that it imports, and the last of them."""
    files: dict[str, Any] = {}
    for name, text in texts:
        file = _serialized(text)
        for needed in file.dependency if file else re.findall(r"""import\s+(?:\w+\s+)?["']([^"']+)["']""", text):
            files |= {} if needed in files else {it.name: it for it in _built_in(needed) if it.name not in files}
        if file is None:
            with TemporaryDirectory() as folder:
                (path := Path(folder, _MAIN)).write_text(text, encoding="utf-8")
                compiled, faults = protoc(path, [path.parent], list(files.values()))
            if not compiled:
                raise ValueError(faults.replace(f"{path}:", "line ").replace(f"{_MAIN}:", "line ").strip()[:300])
            file = compiled[-1]
        file.name = name
        files[name] = file
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return pool, files[_MAIN]


def _serialized(text: str) -> Any:
    """Some clients register a file's descriptor in base 64, and some registries give it back so."""
    with suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    return None


def _built_in(name: str) -> Iterator[Any]:
    if not _BUILT_IN.fullmatch(name):
        return
    module = re.sub("^confluent", "confluent_kafka.schema_registry.confluent", name.replace("/", "."))
    module = f"{module.removesuffix('.proto')}_pb2"
    # Earlier clients keep Confluent's types under another name.
    for spelling in (module, module.replace("confluent.type.", "confluent.types.")):
        with suppress(ImportError):
            file = FileDescriptorProto.FromString(import_module(spelling).DESCRIPTOR.serialized_pb)
            for needed in file.dependency:
                yield from _built_in(needed)
            file.name = name
            yield file
            return


@lru_cache(maxsize=1024)
def _layout(descriptor: Any, columns: tuple[Column, ...]) -> list[tuple[str, Any, bool, Column | None]]:
    """Each field with its name in the contract, whether it is repeated, and its column."""
    names = [original_name(field) for field in descriptor.fields]
    matched = match_names([column.physical_name for column in columns], names)
    declared = {matched.get(column.physical_name): column for column in columns}
    pairs = zip(names, descriptor.fields, strict=True)
    return [(name, field, _is_repeated(field), declared.get(name)) for name, field in pairs]


def _is_repeated(field: Any) -> bool:
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == FieldDescriptor.LABEL_REPEATED)


def _fields(message: Any, columns: tuple[Column, ...]) -> dict[str, Any]:
    # Protobuf also sets aside a field of the wrong type, which would then read as zero.
    if len(UnknownFieldSet(message)):
        raise Undecodable("it has a field whose number or type is not in its Protobuf schema")
    record: dict[str, Any] = {}
    for name, field, repeated, column in _layout(message.DESCRIPTOR, columns):
        if repeated:
            record[name] = _repeated(field, getattr(message, field.name), column)
        elif field.has_presence and not message.HasField(field.name):
            record[name] = None
        else:
            record[name] = _value(field, getattr(message, field.name), column)
    return record


def _repeated(field: Any, values: Any, column: Column | None) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {key: _value(inner, value, column and column.map_value) for key, value in values.items()}
    return [_value(field, value, column and column.items) for value in values]


def _value(field: Any, value: Any, column: Column | None) -> Any:
    if field.type == FieldDescriptor.TYPE_FLOAT:
        return float(str(np.float32(value)))
    if field.enum_type:
        symbol = field.enum_type.values_by_number.get(value)
        return value if symbol is None else None if (symbol.name, value) == (UNSET, 0) else symbol.name
    if field.message_type is None:
        return value
    name, fields = field.message_type.full_name, field.message_type.fields
    if re.fullmatch(r"google\.protobuf\.\w+Value", name) and fields[0].name == "value":
        return _value(fields[0], value.value, column)
    # A value that is out of its type's range stays an object, and so does not fit.
    with suppress(ValueError, TypeError, json_format.Error):
        if name in _KNOWN:
            return _KNOWN[name](value)
    if column and (column.items or column.map_value) and len(fields) == 1 and _is_repeated(fields[0]):
        return _repeated(fields[0], getattr(value, fields[0].name), column)
    return _fields(value, column.properties if column else ())


_KNOWN: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(
        (f"google.protobuf.{name}" for name in ("Timestamp", "Value", "Struct", "ListValue")), json_format.MessageToDict
    ),
    "google.type.Date": lambda it: date(it.year, it.month, it.day),
    "google.type.TimeOfDay": lambda it: f"{it.hours:02}:{it.minutes:02}:{it.seconds:02}.{it.nanos:09}",
    "google.type.Decimal": lambda it: it.value,
    "confluent.type.Decimal": lambda it: Decimal(f"{int.from_bytes(it.value, signed=True)}e{-it.scale}"),
}
