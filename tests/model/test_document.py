import json

import pytest

from contracts_dagster.model.document import parse_document
from contracts_dagster.model.problems import ContractError

TEXT = "name: Zürich €\nlist:\n  - a\n  - b\n"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("NO", "NO"),
        ("on", "on"),
        ("010", 10),
        ("23:00", "23:00"),
        ("2030-01-01", "2030-01-01"),
        ("1_000", "1_000"),
        ("1e3", 1000.0),
        ("0x1F", 31),
        (".inf", ".inf"),
        ("1e999", "1e999"),
        ("True", True),
        ("~", None),
        ("'1'", "1"),
        ("!!str 1", "1"),
    ],
)
def test_scalars_follow_yaml_1_2(written, value):
    read = parse_document(f"a: {written}", "f").data["a"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_usual_encoding_and_line_end(encoding, line_end):
    document = parse_document(TEXT.replace("\n", line_end).encode(encoding), "f")
    assert document.data == {"name": "Zürich €", "list": ["a", "b"]}
    assert document.place(("list", 1)).line == 4


@pytest.mark.parametrize("indent", [None, "\t", 2])
def test_json(indent):
    data = {"a": ["😀", "\\ud83d\\ude00", "a/b"], "b": {"c": None}}
    assert parse_document(json.dumps(data, indent=indent), "f").data == data


def test_merges_and_aliases_are_copies():
    data = parse_document("a: &a {x: 1, y: [1]}\nb: &b {x: 2, z: 2}\nc: {<<: [*a, *b], z: 3}", "f").data
    assert data["c"] == {"x": 1, "y": [1], "z": 3}
    assert data["c"]["y"] is not data["a"]["y"]


def test_numbers_keep_their_spelling():
    assert parse_document("version: 1.10", "f").spellings == {("version",): "1.10"}


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("a: 1\nb: 2\na: 3", 3, "duplicate of the one on line 1"),
        ("a:\n\t- b", 2, "not tabs"),
        ('a: "\\d"', 1, "single quotes"),
        ("a: 1\n---\nb: 2", 3, "more than one"),
        ("a: 1\nb:\xa02\nc: 3", 3, "no-break"),
        ("```yaml\na: 1\n```", 1, "pasted"),
        ("a: " + "[" * 5000, 1, "levels deep"),
        ("a: *nope", 1, "anchor"),
        ("a: &a [*a]", 1, "anchor"),
        ("a: !secret x", 1, "tag"),
        ("a: 1\nb: \x07", 2, "control character"),
        ("a: {{object}}", 1, "Quote"),
        ("a: {<<: 1}", 1, "merges only mappings"),
        ("a: " + "[" * 200 + "]" * 200, 1, "levels deep"),
    ],
)
def test_refusals_give_the_line_and_the_fix(text, line, says):
    with pytest.raises(ContractError, match=says) as refused:
        parse_document(text.encode(), "f")
    assert refused.value.problems[0].place.line == line
