import json

import duckdb
import pytest
from sqlglot import exp

from contracts_dagster.sources.readers import json_conversion
from tests.sources.reads import declare, read_all, refusal_of, table_of, write

COLUMNS = {"sku": "string", "qty": "integer"}
RECORDS = [{"sku": "Zürich", "qty": 1}, {"qty": 2, "sku": "007"}]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)

SAME_ROWS = {
    "a.json": json.dumps(RECORDS),
    "pretty.json": json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "a.jsonl": LINES,
    "lines.json": f"\n{LINES}\n\n",
    "array.jsonl": json.dumps(RECORDS),
    "a.ndjson.gz": LINES,
    "no suffix": LINES,
    "one after another.json": "".join(json.dumps(record, indent=1) for record in RECORDS),
    "wrapped.json": json.dumps({"count": 2, "data": RECORDS}),
    "wrapped by name.json": json.dumps({"links": [{"next": None}], "t": RECORDS}),
    "bom.json": "\ufeff" + json.dumps(RECORDS),
    "utf-16.jsonl": LINES.encode("utf-16"),
}


@pytest.mark.parametrize(("name", "content"), SAME_ROWS.items(), ids=SAME_ROWS)
def test_layouts_give_the_same_rows(tmp_path, name, content):
    found = read_all(write(tmp_path / name, content), COLUMNS)
    assert (found.values, found.misfits) == ({"sku": ["Zürich", "007"], "qty": ["1", "2"]}, {})


def record(**fields):
    return {"logicalType": "object", "properties": [declare(name, declared) for name, declared in fields.items()]}


def array(items):
    return {"logicalType": "array", "items": {"logicalType": items} if isinstance(items, str) else items}


def mapping(key, value):
    return {"logicalType": "map", "map": {"key": {"logicalType": key}, "value": {"logicalType": value}}}


MONEY = {"logicalType": "number", "physicalType": "DECIMAL(20,2)"}
VALUES = [
    ("integer", ["1", "2.0", "1e2", "null", "NaN"], ["1", "2", "100", None, None], {}),
    ("integer", ["2.6", '"3"', "true", "[1]", "{}", "1.00000000000000000001"], [None] * 6, {"x": 6}),
    ("integer", ["123456789012345678901234567890"], ["123456789012345678901234567890"], {}),
    (MONEY, ["123456789012345678.91", "1.239"], ["123456789012345678.91", None], {"x": 1}),
    ("number", ["0.30000000000000004", "-Infinity", "1E-7"], ["0.30000000000000004", "-inf", "1e-07"], {}),
    (
        "string",
        ['""', '"NA"', '"null"', '"a\\"\\u00e9"', "7", "false"],
        ["", "NA", "null", 'a"é', None, None],
        {"x": 2},
    ),
    ("string", ['"a \\" 12345678901234567890"', "12345678901234567890"], ['a " 12345678901234567890', None], {"x": 1}),
    ("boolean", ["true", "1", '"true"'], ["true", None, None], {"x": 2}),
    ("date", ['"2030-03-04"', "20300304", '"soon"'], ["2030-03-04", None, None], {"x": 2}),
    (record(a="integer"), ['{"a":1}', "{}", "null", "[]", '"a"'], ["{'a': 1}", "{'a': NULL}", *[None] * 3], {"x": 2}),
    (record(a="integer"), ['{" A":1.5,"b":2}'], ["{'a': NULL, 'b': 2}"], {"x.a": 1}),
    (record(**{"a/b~": "integer", "0": "integer"}), ['{"a/b~":1,"0":2}'], ["{'a/b~': 1, '0': 2}"], {}),
    (
        array("integer"),
        ["[1, null]", "[]", '[1.5, "a"]', "1"],
        ["[1, NULL]", "[]", "[NULL, NULL]", None],
        {"x": 1, "x[]": 1},
    ),
    (
        array(array("date")),
        ['[["25/03/2030"], ["03/04/2030", 1]]'],
        ["[[2030-03-25], [2030-04-03, NULL]]"],
        {"x[][]": 1},
    ),
    (
        array(record(qty="integer", tags=array("string"))),
        ['[{"qty": 2.6, "tags": ["a"]}, {"qty": 1, "tags": [1]}, 3]'],
        ["[{'qty': NULL, 'tags': [a]}, {'qty': 1, 'tags': [NULL]}, NULL]"],
        {"x[]": 1, "x[].qty": 1, "x[].tags[]": 1},
    ),
    (mapping("string", "integer"), ['{"a":1,"b":"c"}', "{}", "[]"], ["{a=1, b=NULL}", "{}", None], {"x": 1, "x{}": 1}),
    (mapping("integer", "string"), ['{"1":"a"}', '{"x":"a"}'], ["{1=a}", None], {"x": 1, "x{key}": 1}),
    (mapping("integer", "string"), ['{"1":"a","01":"b"}', '{"":"a"}'], [None, None], {"x": 2}),
    ("object", ['{"a":1}', "1"], ["{a=1}", None], {"x": 1}),
    ("array", ['[1,"a"]', "{}"], ['[1, "a"]', None], {"x": 1}),
    ("vector", ["[1, 2.5]", '[1, "a"]'], ["[1.0, 2.5]", "[1.0, NULL]"], {"x": 1}),
]


@pytest.mark.parametrize(("declared", "written", "values", "misfits"), VALUES, ids=lambda case: str(case)[:30])
def test_values_are_typed_by_the_contract_at_every_depth(tmp_path, declared, written, values, misfits):
    found = read_all(write(tmp_path / "a.jsonl", "\n".join(f'{{"x": {value}}}' for value in written)), {"x": declared})
    assert (found.values["x"], found.misfits) == (values, misfits)


def test_a_cell_of_text_may_hold_json(tmp_path):
    found = read_all(write(tmp_path / "a.csv", 'id,x\n1," [1, 2.5]"\n2,oops\n3,NA\n4,\n'), {"x": array("integer")})
    assert (found.values["x"], found.misfits) == (["[1, NULL]", None, None, None], {"x": 1, "x[]": 1})


def test_a_json_column_of_a_database_is_typed_too():
    with duckdb.connect() as connection:
        connection.execute("""CREATE TABLE t AS FROM (VALUES (' {"a": 1}'::JSON), ('{"a": 1.5}'), (NULL)) v(x)""")
        found = json_conversion(connection, exp.table_("t"), "x", table_of({"x": record(a="integer")}).columns[0])
        rows = connection.execute(f"SELECT {found.value.sql('duckdb')}, {found.misfits['x.a'].sql('duckdb')} FROM t")
        assert rows.fetchall() == [({"a": 1}, False), ({"a": None}, True), (None, False)]


def test_a_key_counts_in_whatever_record_it_first_appears(tmp_path):
    found = read_all(write(tmp_path / "a.jsonl", '{"qty": 1}\n' * 30_000 + '{"qty": 2.6, "sku": "A"}\n'), COLUMNS)
    assert (found.values["sku"][-1], found.misfits) == ("A", {"qty": 1})


def test_undeclared_columns_have_their_own_type_where_they_have_one(tmp_path):
    content = '[{"s": "a", "i": 1, "f": 1, "b": true, "m": 1, "o": {}}, {"f": 0.30000000000000004, "m": "a"}]'
    found = read_all(write(tmp_path / "a.json", content), COLUMNS)
    assert found.types == {"s": "VARCHAR", "i": "BIGINT", "f": "DOUBLE", "b": "BOOLEAN", "m": "JSON", "o": "JSON"}
    assert found.values["f"] == ["1.0", "0.30000000000000004"]


def test_null_markers_apply_to_json_strings(tmp_path):
    found = read_all(write(tmp_path / "a.json", '[{"sku": "-", "qty": "-"}]'), COLUMNS, nullMarkers=["-"])
    assert (found.values, found.misfits) == ({"sku": [None], "qty": [None]}, {})


def test_an_empty_file_does_not_hide_a_column_that_the_others_lack(tmp_path):
    write(tmp_path / "a.jsonl", "")
    write(tmp_path / "b.jsonl", '{"sku": "A"}')
    assert read_all(tmp_path, COLUMNS).values == {"sku": ["A"]}


@pytest.mark.parametrize("content", ["[]", "", '{"data": []}'])
def test_no_records_are_an_empty_table(tmp_path, content):
    assert read_all(write(tmp_path / "a.jsonl", content), COLUMNS).values == {"sku": [], "qty": []}


def test_one_record_with_a_list_is_one_row(tmp_path):
    found = read_all(write(tmp_path / "a.json", '{"sku": "A", "lines": [{"qty": 1}, {"qty": 2}]}'), COLUMNS)
    assert found.values["sku"] == ["A"]


MALFORMED = {
    "a broken line": ('{"sku": "A"}\n{"sku": "secret" 1}\n{"sku": "B"}\n', "line 2"),
    "a line cut off": ('{"sku": "A"}\n{"sku": "secret', "line 2"),
    "a line cut off in the middle": ('{"sku": "A"}\n{"sku": "secret", \n{"sku": "B"}\n', "starts on line 2"),
    "a line that is no object": ('{"sku": "A"}\n\n["secret"]\n', "first is on line 3"),
    "far down": ('{"sku": "A"}\n' * 100_000 + "{secret}\n", "line 100001"),
    "an array cut off": ('[\n{"sku": "secret"},\n{"sku": "B"}', "line 3"),
    "an array cut off after a comma": ('[\n{"sku": "secret"},\n', "line 2"),
    "two arrays": ('[{"sku": "secret"}]\n[{"sku": "B"}]', "not valid JSON"),
    "a key twice": ('{"sku": "secret", "sku": "B"}', "duplicate key"),
    "no objects": ('[{"sku": "A"}, "secret", null]', "2 of its 3 records are not JSON objects"),
    "no bytes": ("", "empty"),
    "not JSON": ("sku\nsecret\n", "line 1"),
}


@pytest.mark.parametrize(("content", "cause"), MALFORMED.values(), ids=MALFORMED)
def test_malformed_json_is_refused_and_never_quoted(tmp_path, content, cause):
    said = refusal_of(write(tmp_path / "a.json", content), COLUMNS)
    assert cause in said and "secret" not in said
