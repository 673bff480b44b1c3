import io
import json
from decimal import Decimal
from itertools import permutations

import fastavro
import pytest

from contracts_dagster.evolution.diff.contracts import diff
from contracts_dagster.formats import export
from contracts_dagster.schemas.avro.resolution import expanded, reads
from tests.formats.samples import NESTED_ROW, ROW, column, enum, everything, imported, promises, version


def schema(source, **options):
    return json.loads(export(source, "avro", **options).content)


def read_back(rows, writer, reader=None):
    file = io.BytesIO()
    fastavro.writer(file, writer, rows, validator=True)
    return list(fastavro.reader(io.BytesIO(file.getvalue()), reader))


def test_fastavro_writes_and_reads_rows():
    assert read_back([ROW | NESTED_ROW], schema(everything())) == [ROW | NESTED_ROW]


@pytest.mark.parametrize("change", [{"status": "lost"}, {"id": None}, {"address": {"zip": None}}, {"lines": [None]}])
def test_fastavro_refuses_what_the_schema_rules_out(change):
    with pytest.raises(fastavro.validation.ValidationError):
        read_back([ROW | NESTED_ROW | change], schema(everything()))


# A column, and a value that it may hold.
SHAPES = [
    (column("v", "string"), "a"),
    (column("v", "string", required=True), "a"),
    (column("v", "string", enum=enum("a", "b")), "b"),
    (column("v", "string", enum=enum("a")), "a"),
    (column("v", "string", enum=enum("a", "b", "not a name")), "not a name"),
    (column("v", "string", "VARCHAR(3)"), "abc"),
    (column("v", "integer", "SMALLINT"), 7),
    (column("v", "integer", "INT"), 7),
    (column("v", "integer", "BIGINT"), 7),
    (column("v", "integer", "UINTEGER"), 7),
    (column("v", "integer", "UBIGINT"), 7),
    (column("v", "integer", "HUGEINT"), 7),
    (column("v", "integer"), 7),
    (column("v", "number"), 1.5),
    (column("v", "number", "REAL"), 1.5),
    (column("v", "number", "DOUBLE"), 1.5),
    (column("v", "number", "DECIMAL(5,1)"), Decimal("1.5")),
    (column("v", "number", "DECIMAL(9,1)"), Decimal("1.5")),
    (column("v", "number", "DECIMAL(9,3)"), Decimal("1.125")),
    (column("v", "number", "DECIMAL(25,0)"), 7),
    (column("v", None), "a"),
    (column("v", "object"), "{}"),
    (column("v", "object", properties=[column("a", "string")]), {"a": "a"}),
    (column("v", "object", properties=[column("a", "string", enum=enum("a"))]), {"a": "a"}),
    (column("v", "array"), ["a"]),
    (column("v", "array", items={"logicalType": "string"}), ["a"]),
    (column("v", "array", items={"logicalType": "string", "enum": enum("a"), "required": True}), ["a"]),
]


def as_written(value, field_type):
    """The value in the representation that a field was left with."""
    type_ = next(
        branch for branch in (field_type if isinstance(field_type, list) else [field_type]) if branch != "null"
    )
    if isinstance(type_, dict) and type_.get("odcsType") and not isinstance(value, str):
        return json.dumps(value, default=str)
    if isinstance(type_, dict) and type_.get("logicalType") == "decimal":
        return Decimal(value)
    return float(value) if type_ in ("double", "float") else value


@pytest.mark.parametrize("mode", ["forward", "backward", "full"])
def test_a_change_that_the_gate_calls_compatible_resolves_in_that_direction(mode):
    olds, news = ([version(number, shape, mode=mode) for shape, _ in SHAPES] for number in ("1.0.0", "1.1.0"))
    tried = 0
    for i, j in permutations(range(len(SHAPES)), 2):
        if diff(olds[i], news[j]).bump == "major":
            continue
        old, new = schema(olds[i]), schema(news[j], earlier=[olds[i]])
        ways = {"forward": [(new, old, j)], "backward": [(old, new, i)], "full": [(new, old, j), (old, new, i)]}
        for writer, reader, shape in ways[mode]:
            tried += 1
            assert reads(expanded(reader), expanded(writer)), (SHAPES[i][0], SHAPES[j][0])
            row = {"v": as_written(SHAPES[shape][1], writer["fields"][0]["type"])}
            assert read_back([row], writer, reader) == [row], (SHAPES[i][0], SHAPES[j][0])
    assert tried >= (2 if mode == "full" else 30)


@pytest.mark.parametrize(("mode", "required"), [("forward", True), ("backward", False), ("full", False)])
def test_added_and_moved_columns_need_no_history(mode, required):
    a, b, added = column("a", "string", enum=enum("x")), column("b", "integer"), column("c", "date", required=required)
    old, new = schema(version("1.0.0", a, b, mode=mode)), schema(version("1.1.0", added, b, a, mode=mode))
    assert read_back([{"a": "x", "b": 1, "c": ROW["day"]}], new, old) == [{"a": "x", "b": 1}]
    if not required:
        assert read_back([{"a": "x", "b": 1}], old, new) == [{"a": "x", "b": 1, "c": None}]


def test_a_kept_type_is_listed_lasts_through_later_versions_and_ends_with_the_major():
    text, listed = column("v", "string", required=True), column("v", "string", required=True, enum=enum("a"))
    history = [version("1.0.0", text), version("1.1.0", listed)]
    exported = export(version("1.2.0", listed), "avro", earlier=history)
    assert json.loads(exported.content)["fields"][0]["type"] == "string"
    assert any("v is one of a (kept as the earlier string" in line for line in exported.lost)
    assert schema(version("2.0.0", listed), earlier=history)["fields"][0]["type"]["symbols"] == ["a"]


def test_the_schema_that_is_replaced_counts_as_history():
    published = export(version("1.0.0", column("v", "number", "DECIMAL(9,3)", required=True)), "avro").content.decode()
    narrower = version("1.1.0", column("v", "number", "DECIMAL(5,1)", required=True))
    assert schema(narrower, published=published)["fields"][0]["type"]["scale"] == 3


FOREIGN = {
    "type": "record",
    "name": "Order",
    "namespace": "com.shop",
    "fields": [
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "hash", "type": {"type": "fixed", "name": "Md5", "size": 2}},
        {"name": "colour", "type": [{"type": "enum", "name": "Colour", "symbols": ["RED"]}, "null"]},
        {
            "name": "billing",
            "type": {"type": "record", "name": "Address", "fields": [{"name": "zip", "type": "string"}]},
        },
        {"name": "shipping", "type": ["null", "Address"], "doc": "If it differs."},
    ],
}


def test_an_imported_schema_exports_as_one_that_reads_and_writes_the_same_data(tmp_path):
    (tmp_path / "order.avsc").write_text(json.dumps(FOREIGN))
    ours = schema(imported("avro", tmp_path / "order.avsc")[0])
    assert reads(expanded(ours), expanded(FOREIGN))
    assert reads(expanded(FOREIGN), expanded(ours))
    row = {"at": ROW["at"].replace(microsecond=0), "hash": b"ab", "colour": "RED", "billing": {"zip": "1"}}
    assert read_back([row | {"shipping": {"zip": "2"}}], ours, FOREIGN) == [row | {"shipping": {"zip": "2"}}]


def test_import_follows_named_types_beside_the_file_and_notes_what_it_cannot_say(tmp_path):
    (tmp_path / "shop.Money.avsc").write_text(
        json.dumps(
            {"type": "record", "name": "shop.Money", "fields": [{"name": "cents", "type": "long", "default": 5}]}
        )
    )
    fields = [{"name": "price", "type": "Money"}, {"name": "parent", "type": ["null", "Node"]}]
    fields.append({"name": "either", "type": ["int", "string"]})
    (tmp_path / "shop.Node.avsc").write_text(json.dumps({"type": "record", "name": "shop.Node", "fields": fields}))
    source, notes = imported("avro", tmp_path / "shop.Node.avsc")
    assert {"price.cents is never null", "parent is an object", "either is never null"} <= promises(source)
    assert [note.split(":")[0] for note in notes] == ["Node.price.cents", "Node.parent", "Node.either"]


def test_import_reads_the_header_of_a_data_file(tmp_path):
    with (tmp_path / "orders.avro").open("wb") as file:
        fastavro.writer(file, FOREIGN, [])
    assert "colour is one of RED" in promises(imported("avro", tmp_path / "orders.avro")[0])
