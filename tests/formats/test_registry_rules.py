"""The gate's forecast against the stand-in registry's rules."""

from collections import Counter
from copy import deepcopy
from random import Random

import pytest

from contracts_dagster.evolution.diff import diff
from contracts_dagster.formats import export
from contracts_dagster.formats.registries import PUBLISHED_FORMATS
from contracts_dagster.formats.registries.forecast import registry_refusals
from contracts_dagster.formats.registries.rules import incompatibility
from tests.contract_files import contract, custom
from tests.formats.confluent_rules import refusals
from tests.formats.samples import column, enum, version

MODES = ("backward", "forward", "full", "backward_transitive", "forward_transitive")
INNER = [column("x", "string")]
FAMILIES = [
    [
        *(column("", "string", physical) for physical in (None, "VARCHAR(5)", "VARCHAR(9)", "UUID")),
        *(column("", "string", enum=enum(*values)) for values in ("a", "ab")),
        *(column("", "string", options=o) for o in ({"pattern": "^a"}, {"format": "email"}, {"minLength": 2})),
    ],
    [
        *(column("", "integer", physical) for physical in (None, "INT", "BIGINT")),
        *(column("", "number", physical) for physical in (None, "REAL", "DECIMAL(5,1)", "DECIMAL(9,3)")),
        *(column("", "integer", options=o) for o in ({"minimum": 0}, {"exclusiveMinimum": 0}, {"multipleOf": 2})),
    ],
    [{}, column("", "boolean"), column("", "date"), column("", "timestamp"), column("", "timestamp", "TIMESTAMPTZ")],
    [
        column("", "object", properties=INNER),
        column("", "object", properties=[*INNER, column("y", "integer")]),
        column("", "object", properties=[*INNER, column("y", "string", required=True, enum=enum("a"))]),
    ],
    [
        column("", "array", items={"logicalType": "integer"}),
        column("", "array", options={"maxItems": 3}, items={"logicalType": "integer", "required": True}),
        column("", "array", items={"logicalType": "object", "properties": INNER}),
        column("", "array", items={"logicalType": "object", "properties": [*INNER, column("y", "date")]}),
    ],
    [
        column("", "map", map={"key": {"logicalType": "string"}, "value": {"logicalType": word}})
        for word in ("integer", "number")
    ],
]


def changed(random, columns):
    """`columns` has a family, a type of it and whether it is required, by name."""
    columns, name = deepcopy(columns), random.choice(list(columns))
    match random.choice(("add", "add", "type", "type", "type", "required")):
        case "add":
            family = random.choice(FAMILIES)
            columns[f"c{len(columns)}"] = [family, random.choice(family), random.random() < 0.3]
        case "type":
            columns[name][1] = random.choice(columns[name][0])
        case "required":
            columns[name][2] = not columns[name][2]
    return columns


def histories(random, count):
    """Of three versions each, with only changes that the diff calls compatible."""
    for _ in range(count):
        mode, extra, family = random.choice(MODES), random.choice(("warn", "warn", "fail")), random.choice(FAMILIES)
        columns, versions = {"c0": [family, random.choice(family), random.random() < 0.5]}, []
        while len(versions) < 3:
            tried = changed(random, columns) if versions else columns
            properties = [type_ | {"name": name, "required": required} for name, (_, type_, required) in tried.items()]
            top = {"version": f"1.{len(versions)}.0"} | custom(compatibility=mode, publishedAs=list(PUBLISHED_FORMATS))
            new = contract(properties=properties, top=top, **custom(extraColumns=extra))
            if not versions or diff(versions[-1], new, earlier=versions).bump == "minor":
                columns, versions = tried, [*versions, new]
        yield versions


@pytest.mark.slow
def test_the_gate_refuses_just_the_compatible_changes_that_confluent_would():
    seen = Counter()
    for versions in histories(Random(19), 100):
        held = {format: [] for format in PUBLISHED_FORMATS}
        for count, new in enumerate(versions):
            forecast = " ".join(problem.cause for problem in registry_refusals(new, versions[:count])) if count else ""
            for (format, type_), title in zip(PUBLISHED_FORMATS.items(), ("Avro", "JSON", "Protobuf"), strict=True):
                schema = export(new, format, earlier=versions[:count]).content.decode()
                found = refusals(type_, schema, held[format], new.compatibility.upper())
                assert bool(found) == (f"as {title}" in forecast), (found, forecast, *held[format], schema)
                held[format].append(schema)
                seen[format, bool(found)] += bool(count)
    assert all(seen[format, refused] > 10 for format in ("jsonschema", "protobuf") for refused in (True, False)), seen


@pytest.mark.parametrize("mode", ["backward", "full"])
def test_a_new_optional_column_is_unconstrained_in_an_open_schema_until_the_next_major(mode):
    a, b = column("a", "string"), column("b", "integer", description="New.")
    history = [version("1.0.0", a, mode=mode), version("1.1.0", a, b, mode=mode)]
    first = export(history[0], "jsonschema").content.decode()
    for known in ({"earlier": history}, {"published": first}):
        exported = export(version("1.2.0", a, b, mode=mode), "jsonschema", **known)
        assert refusals("JSON", exported.content.decode(), [first], mode.upper()) == []
        assert any(line.startswith("t.b.type: b is an integer (the earlier schema") for line in exported.lost)
    major = export(version("2.0.0", a, b, mode=mode), "jsonschema", earlier=history, published=first)
    assert refusals("JSON", major.content.decode(), [first], mode.upper()) == ["PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"]


THEIRS = """syntax = "proto2"; package p; /* message Gone { */
message M { option deprecated = true; enum E { A = 0; } optional E e = 1 [default = A, (x) = { a: "}" }];
  oneof o { sint32 s = 2; } map<string, .p.M> m = 3; required int32 r = 4; }"""


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("optional E e", "optional int64 e", None),
        (".p.M>", "M>", None),
        ("sint32", "int32", "M.s is int32 in one and sint32"),
        ("optional E", "repeated E", "M.e is repeated"),
        ("required int32 r = 4;", "", "required field M.r"),
        ("package p", "package q", "package"),
    ],
)
def test_a_protobuf_schema_of_someone_elses_is_judged_too(old, new, fault):
    found = incompatibility("PROTOBUF", THEIRS.replace(old, new), [THEIRS], "BACKWARD")
    assert fault in found if fault else found is None
