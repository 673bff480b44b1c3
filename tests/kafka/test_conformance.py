"""The engines' conformance cases give the same values from a topic, but for those in DIFFERENCES."""

import json
from datetime import date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from contracts_dagster import check
from tests.contract_files import contract
from tests.engines.test_conformance import CASES, NOW, TABLE_KEYS, arrow, labels
from tests.kafka.servers import avro, framed

_AVRO = [
    (pa.types.is_boolean, "boolean"),
    (lambda it: pa.types.is_integer(it) and it != pa.uint64(), "long"),
    (pa.types.is_float32, "float"),
    (pa.types.is_float64, "double"),
    (pa.types.is_string, "string"),
    (pa.types.is_binary, "bytes"),
    (pa.types.is_date, {"type": "int", "logicalType": "date"}),
    (lambda it: it == pa.time64("us"), {"type": "long", "logicalType": "time-micros"}),
    (lambda it: it == pa.timestamp("us"), {"type": "long", "logicalType": "local-timestamp-micros"}),
    (lambda it: it == pa.timestamp("us", "UTC"), {"type": "long", "logicalType": "timestamp-micros"}),
]
_ABSENT = "a field that no message has is null"
DIFFERENCES = {
    "objects": ("json avro", "a nested field that no message has is null"),
    "what-lies-in-a-broken-column-is-skipped": ("json avro", "a value is of the wrong type, and never a column"),
    "the-wrong-stored-type-fails-whatever-it-holds": ("json avro", "the same"),
    "without-its-column-every-row-is-covered": ("json avro", "text is read as a time"),
    "integers-are-whole-and-fit-their-width": ("json avro", "1e300 fits no integer type, as in a JSON file"),
    "great-expectations": ("json avro", _ABSENT),
    "names-match-but-for-case-and-spaces": ("json avro", _ABSENT),
    "precision-and-scale": ("json", "JSON has no float of 32 bits"),
    "bounds-are-not-rounded-to-the-column": ("json", "the same"),
}


def applies(case, format_):
    """A topic has no staged loads, and is not cut by a predicate."""
    tables = (case.get("tables") or {"t": case}).values()
    whole = not any("partition" in table or "staged" in table for table in tables)
    return whole and format_ not in DIFFERENCES.get(case["name"], ("",))[0]


def avro_type(type_, path="t"):
    if pa.types.is_struct(type_):
        fields = [{"name": it.name, "type": ["null", avro_type(it.type, f"{path}_{n}")]} for n, it in enumerate(type_)]
        return {"type": "record", "name": path, "fields": fields}
    if pa.types.is_map(type_) and pa.types.is_string(type_.key_type):
        return {"type": "map", "values": ["null", avro_type(type_.item_type, path)]}
    if pa.types.is_list(type_) or pa.types.is_fixed_size_list(type_):
        return {"type": "array", "items": ["null", avro_type(type_.value_type, path)]}
    if pa.types.is_decimal(type_):
        return {"type": "bytes", "logicalType": "decimal", "precision": type_.precision, "scale": type_.scale}
    return next(schema for test, schema in _AVRO if test(type_))


def json_text(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(json_text, value))}]"
    if isinstance(value, date | time):
        return f'"{value.isoformat()}"'
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value)


def messages(table, format_, registry):
    rows = arrow(table["rows"])
    schema, records = avro_type(pa.struct(rows.schema)), rows.to_pylist(maps_as_pydicts="strict")
    if format_ == "json":
        return [json_text(record).encode() for record in records]
    id_ = registry.add(schema)
    return [framed(id_, avro(schema, record)) for record in records]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "format_"),
    [
        pytest.param(*case.values, format_, id=f"{format_}-{case.id}")
        for case in CASES
        for format_ in ("json", "avro")
        if applies(*case.values, format_)
    ],
)
def test_case(cluster, registry, case, format_):
    declared = {}
    for name, table in (case.get("tables") or {"t": case}).items():
        (topic := cluster.topic()).send(*messages(table, format_, registry))
        declared[name] = {"physicalName": topic.name} | {key: table[key] for key in TABLE_KEYS if key in table}
    server = {"server": "events", "type": "kafka", "host": cluster.host, "format": format_}
    promised = contract(declared, case.get("top", {}) | {"servers": [server]})
    checks = check(promised, now=datetime.fromisoformat(case["now"]) if "now" in case else NOW).checks
    for label, (status, *details) in case["expect"].items():
        (found,) = [each for each in checks if label in labels(each)]
        assert found.status == status, found.message
        if details:
            assert found.value == (details[0] and pytest.approx(details[0], rel=1e-12)), found.message
    assert [(c.name, c.message) for c in checks if c.status != "pass" and not labels(c) & set(case["expect"])] == []
    shown = json.dumps([each.to_json() for each in checks], ensure_ascii=False)
    assert [secret for secret in case.get("hides", []) if secret in shown] == []
