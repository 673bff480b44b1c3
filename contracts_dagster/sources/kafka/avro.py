"""Decodes Avro's binary encoding."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

import fastavro
import numpy as np
from fastavro.read import LOGICAL_READERS

from contracts_dagster.schemas.avro.records import records_of
from contracts_dagster.schemas.context import ExportContext
from contracts_dagster.sources.kafka.records import Undecodable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _nanoseconds(value: int, zone: str) -> str:
    seconds, rest = divmod(value, 10**9)
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{rest:09}{zone}"


# Logical types of our own. A float is read by its shortest spelling, so that 0.1 does not become 0.10000000149.
LOGICAL_READERS["float-contracts"] = lambda value, *_: float(str(np.float32(value)))
LOGICAL_READERS["long-contracts-timestamp-nanos"] = lambda value, *_: _nanoseconds(value, "Z")
LOGICAL_READERS["long-contracts-local-timestamp-nanos"] = lambda value, *_: _nanoseconds(value, "")


def of_registry(text: str, references: Mapping[str, str], *_: object) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for other in references.values():
        fastavro.parse_schema(_adapted(json.loads(other)), named)
    return _decoder(fastavro.parse_schema(_adapted(json.loads(text)), named))


def of_contract(context: ExportContext) -> Callable[[bytes], Any]:
    return _decoder(fastavro.parse_schema(_adapted(records_of(context)[0])))


def _decoder(schema: Any) -> Callable[[bytes], Any]:
    def decode(value: bytes) -> Any:
        stream = BytesIO(value)
        try:
            record = fastavro.schemaless_reader(stream, schema, None)
        except Exception:  # noqa: BLE001 - bytes of another schema can raise anything
            raise Undecodable("it is not valid Avro of its schema") from None
        if stream.tell() < len(value):
            raise Undecodable("it has more bytes than its Avro schema reads")
        return record

    return decode


def _adapted(schema: Any) -> Any:
    """With the contract's names for the fields that an export had to respell, and with our logical types."""
    if isinstance(schema, list):
        return [_adapted(branch) for branch in schema]
    if (schema.get("type") if isinstance(schema, dict) else schema) == "float":
        return {"type": "float", "logicalType": "contracts"}
    if not isinstance(schema, dict):
        return schema
    changed = {key: _adapted(schema[key]) for key in ("items", "values") if key in schema}
    if schema.get("logicalType") in ("timestamp-nanos", "local-timestamp-nanos"):
        changed["logicalType"] = f"contracts-{schema['logicalType']}"
    if "fields" in schema:
        fields = schema["fields"]
        changed["fields"] = [{"name": it.get("odcsName", it["name"]), "type": _adapted(it["type"])} for it in fields]
    return schema | changed
