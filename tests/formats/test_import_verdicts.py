"""An imported contract against the source's own tool, on seeded schemas and rows."""

import io
import json
from itertools import cycle
from random import Random

import fastavro
import jsonschema_rs
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory

from contracts_dagster import check
from contracts_dagster.evolution.diff import diff
from contracts_dagster.formats import export
from tests.formats.confluent_rules import compiled
from tests.formats.samples import imported
from tests.formats.verdicts import hold_to


def contract_of(format, schema, folder):
    path = folder / f"t.{format}"
    path.write_text(schema if isinstance(schema, str) else json.dumps(schema))
    return imported(format, path)


NUMBERS = [
    *({key: bound} for key in ("minimum", "exclusiveMinimum") for bound in (0, 1.5, 2)),
    *({key: bound} for key in ("maximum", "exclusiveMaximum") for bound in (6, 7.5, 12)),
    *({"multipleOf": 2}, {"multipleOf": 3}, {"enum": [2, 6, 7, None]}, {"enum": [6.0, 12, "7"]}, {"type": "integer"}),
]
TEXTS = [
    *({"minLength": 1}, {"minLength": 2}, {"maxLength": 2}, {"maxLength": 3}, {"pattern": "^a"}, {"pattern": "b$"}),
    *({"enum": ["ab", "a", 1]}, {"enum": ["ab", "b", None]}, {"const": "ab"}, {"type": "string"}),
]
LISTS = [
    *({"minItems": 1}, {"maxItems": 2}, {"maxItems": 1}, {"uniqueItems": True}, {"uniqueItems": False}),
    *({"items": {"type": "integer", key: bound}} for key, bound in (("minimum", 1), ("maximum", 2), ("minimum", 2))),
]
OBJECTS = [
    *({"properties": {"x": {"type": "integer", key: 2}}} for key in ("minimum", "maximum")),
    *({"properties": {name: {"type": "integer"}}, "required": [name]} for name in "xy"),
]
KINDS = {
    "number": (NUMBERS, [None, 0, 1, 1.5, 2, 3, 6, 6, 7, 7.5, 8, 12]),
    "string": (TEXTS, [None, "", "a", "b", "ab", "ab", "acb", "abcb"]),
    "array": (LISTS, [None, [], [0], [1], [2], [2, 2], [1, 2], [1, 2, 3]]),
    "object": (OBJECTS, [None, {"x": 1}, {"x": 2}, {"y": 1}, {"x": 2, "y": 1}, {"x": 3, "y": 1}]),
}


@pytest.mark.slow
def test_json_schema(tmp_path):
    random, properties, shared, cases = Random(19), {}, {}, {}
    for name in (f"c{i}" for i in range(40)):
        parts, values = KINDS[kind := random.choice(["number", "string", *KINDS])]
        shared[name] = {"type": random.choice([kind, [kind, "null"]])} | random.choice(parts)
        link = {"$ref": f"#/$defs/{name}"}
        first = random.choice([link, {"anyOf": [link, {"type": "null"}]}])
        properties[name] = random.choice(parts) | {"allOf": [first, *random.sample(parts, random.randint(0, 2))]}
        cases[name] = random.choices(values, k=20)
    source, _ = contract_of("jsonschema", {"properties": properties, "required": [*cases], "$defs": shared}, tmp_path)
    assert all(clause.enforced for clause in source.clauses)
    validator = jsonschema_rs.validator_for({"properties": properties, "$defs": shared})
    seen = hold_to(lambda name, value: validator.is_valid({name: value}), source, cases, tmp_path)
    assert min(seen[True], seen[False]) > 100


def avro_type(random, name, depth=0):
    """A type, and a function that gives a value which may or may not be of it."""
    kind = random.choice(
        ["int", "long", "boolean", "string", "enum", "misplaced", *["array", "map", "record"] * (depth < 2)]
    )
    if kind in ("array", "map", "record"):
        inner, value = avro_type(random, f"{name}_", depth + 1)
        keys = {
            "array": {"items": inner},
            "map": {"values": inner},
            "record": {"name": name, "fields": [{"name": "x", "type": inner}]},
        }
        type_, make = {"type": kind} | keys[kind], lambda: [value()] if kind == "array" else {"x": value()}
    else:
        type_, values = {
            "enum": ({"type": "enum", "name": name, "symbols": ["A", "B"]}, ["A", "B", "a", "C"]),
            "misplaced": ({"type": "string", "logicalType": random.choice(["date", "long"])}, ["x", "y"]),
            "boolean": (kind, [True, False, 7]),
            "string": (kind, ["", "é"]),
        }.get(kind, (kind, [0, -(2**31), 2**31 - 1, 2**31, 2**63 - 1, 2**63, 1.5, "x"]))
        make = lambda: random.choice(values)  # noqa: E731
    return random.choice([type_, ["null", type_], [type_, "null"]]), lambda: None if random.random() < 0.15 else make()


def record(**types):
    return {"type": "record", "name": "t", "fields": [{"name": name, "type": type_} for name, type_ in types.items()]}


@pytest.mark.slow
def test_avro(tmp_path):
    random = Random(19)
    made = {f"c{i}": avro_type(random, f"N{i}") for i in range(30)}
    source, _ = contract_of("avro", record(**{name: type_ for name, (type_, _) in made.items()}), tmp_path)
    cases = {name: [value() for _ in range(20)] for name, (_, value) in made.items()}
    seen = hold_to(
        lambda name, value: fastavro.validate(value, made[name][0], raise_errors=False), source, cases, tmp_path
    )
    assert min(seen[True], seen[False]) > 50


EDGES = [0, -1, 2**31 - 1, 2**31, 2**32, 2**63, 1.5, "x"]
SCALARS = dict.fromkeys(("int32", "sint32", "uint32", "fixed32", "int64", "sfixed64", "uint64"), EDGES)
SCALARS |= {"E": ["A", "B", "C"], "string": ["", "é"], "M": [{"n": 1}, {"n": 2**31}]}


def message_of(text):
    pool = descriptor_pool.DescriptorPool()
    for file in compiled(text):
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("T"))


def parses(message, row):
    try:
        json_format.ParseDict(row, message())
    except json_format.ParseError:
        return False
    return True


@pytest.mark.slow
def test_protobuf(tmp_path):
    random, lines, cases = Random(19), [], {}
    shapes = {"{}": lambda v: v, "optional {}": lambda v: random.choice([v, None])}
    shapes |= {"repeated {}": lambda v: random.choice([[v], [v], [None]]), "map<string, {}>": lambda v: {"k": v}}
    for number, (type_, shape) in enumerate(zip([*SCALARS] * 2, cycle(shapes)), 1):
        lines.append(f"{shape.format(type_)} c{number} = {number};")
        cases[f"c{number}"] = [shapes[shape](value) for value in random.choices(SCALARS[type_], k=20)]
    text = (
        f'syntax = "proto3"; enum E {{ A = 0; B = 1; }} message M {{ int32 n = 1; }} message T {{ {" ".join(lines)} }}'
    )
    message = message_of(text)
    seen = hold_to(
        lambda name, v: parses(message, {name: v}), contract_of("protobuf", text, tmp_path)[0], cases, tmp_path
    )
    assert min(seen[True], seen[False]) > 50


def test_a_oneof_is_checked_and_custom_options_are_named(tmp_path):
    text = """syntax = "proto3"; import "google/protobuf/descriptor.proto";
    extend google.protobuf.FieldOptions { int32 least = 50000; }
    message T { enum E { UNSPECIFIED = 0; A = 1; }
    oneof pick { string a = 1; int32 order = 2 [(least) = 1]; } E e = 3; }"""
    source, notes = contract_of("protobuf", text, tmp_path)
    assert notes == ["T.order: its custom option `least` is left out"]
    for change in ({}, {"a": "x"}, {"a": "x", "order": 0}):
        (tmp_path / "rows.jsonl").write_text(json.dumps(dict.fromkeys(("a", "order", "e")) | change))
        assert (check(source, tmp_path / "rows.jsonl").status == "pass") == parses(message_of(text), change)


CARD = {"type": "record", "name": "Card", "fields": [{"name": "n", "type": "int"}]}


@pytest.mark.parametrize(
    ("old", "new", "bump"),
    [
        (["int", "string"], ["boolean", "bytes"], "major"),
        (["int", "string"], ["int", "string", "double"], "major"),
        (["int", "string"], ["null", "int", "string"], "major"),
        (["int", "string", "double"], ["int", "double"], "minor"),
        ("null", "int", "major"),
        (["int", CARD], ["int", CARD | {"fields": [{"name": "n", "type": "string"}]}], "major"),
        (["int", CARD], ["int", CARD | {"doc": "A card."}], "none"),
    ],
)
def test_a_changed_avro_union_is_a_change(old, new, bump, tmp_path):
    assert diff(*(contract_of("avro", record(f=type_), tmp_path)[0] for type_ in (old, new))).bump == bump


def test_what_is_lost_of_an_avro_union_is_said(tmp_path):
    source, notes = contract_of("avro", record(a=["int", "string"], b=["int", "null"], c=["null", "int"]), tmp_path)
    assert [note.partition(":")[0] for note in notes] == ["t.a", "t.b"]
    (tmp_path / "rows.jsonl").write_text(json.dumps({"a": True, "b": 1, "c": 1}))
    assert [
        each.clause.column.name for each in check(source, tmp_path / "rows.jsonl").checks if each.status == "skipped"
    ] == ["a"]


def test_an_avro_union_is_exported_as_it_came(tmp_path):
    schema = record(a=["null", "int", CARD], b=["string", "Card"], c="null")
    ours = json.loads(export(contract_of("avro", schema, tmp_path)[0], "avro").content)
    row, sent = {"a": {"n": 1}, "b": "x", "c": None}, io.BytesIO()
    fastavro.schemaless_writer(sent, schema, row)
    assert fastavro.schemaless_reader(io.BytesIO(sent.getvalue()), ours) == row


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"type": ["string", "integer"]}, {"type": ["string", "boolean"]}),
        ({"type": "null"}, {}),
        (False, True),
        ({"enum": ["a", 1]}, {"enum": ["a", 2]}),
        ({"type": "string", "not": {"const": "x"}}, {"type": "string", "not": {"const": "y"}}),
        ({"oneOf": [{"$ref": "#/$defs/d"}, {"type": "array"}]},) * 2,
        *([{"type": "array", "prefixItems": [{"type": word}], "items": {}} for word in ("string", "integer")],),
    ],
)
def test_what_json_schema_says_beyond_odcs_is_listed_and_compared(old, new, tmp_path):
    (before, notes), (after, _) = (
        contract_of("jsonschema", {"properties": {"v": schema}, "$defs": {"d": {"type": word}}}, tmp_path)
        for schema, word in ((old, "string"), (new, "integer"))
    )
    assert "no place for" in "".join(notes)
    assert not all(clause.enforced for clause in before.clauses)
    assert diff(before, after).bump == "major"


def test_draft_7_ignores_what_stands_beside_a_reference(tmp_path):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"d": {"type": "integer"}}}
    schema |= {"properties": {"c0": {"$ref": "#/definitions/d", "minimum": 5}}, "minProperties": 1}
    source, notes = contract_of("jsonschema", schema, tmp_path)
    validator = jsonschema_rs.validator_for(schema)
    assert hold_to(lambda name, value: validator.is_valid({name: value}), source, {"c0": [1]}, tmp_path) == {True: 1}
    assert [word in note for word, note in zip(("minimum", "minProperties"), notes, strict=True)] == [True, True]
