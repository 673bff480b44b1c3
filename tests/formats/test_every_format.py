"""What holds for each entry of FORMATS."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contracts_dagster.formats import FORMATS, export
from contracts_dagster.model.lint import lint
from contracts_dagster.model.registry import try_load
from tests.contract_files import contract, custom, write_contract
from tests.formats.samples import FLAT, column, enum, everything, promises, round_trip

EXPORTS = [name for name, format in FORMATS.items() if format.exports]
IMPORTS = list(FORMATS)
# dbt reads YAML and writes a manifest, so its round trip goes through dbt itself, in test_dbt.py.
BOTH_WAYS = [name for name in EXPORTS if name in IMPORTS and name != "dbt"]
# A CHECK may come back as a SQL rule, so test_sql_import.py compares verdicts.
SAME_WORDS = [name for name in BOTH_WAYS if name != "sql"]

NAMES = st.sampled_from(
    [
        "id",
        "order_id",
        "orderId",
        "Order ID",
        "a-b",
        "Größe",
        "名前",
        "1st",
        "message",
        "it's",
        'q"',
        "NO",
        "08",
        "Value",
    ]
)
TEXTS = st.sampled_from(["", "Plain.", "Two\nlines", "*/ // \\ ' \" {{ x }}", "é 名"])
SCALARS = st.sampled_from(
    [
        column(None, *case)
        for case in [
            ("string",),
            ("string", "VARCHAR(5)"),
            ("string", "UUID"),
            ("string", None, {"pattern": r"^\d+\.x$", "minLength": 1}),
            ("string", None, {"format": "email"}),
            ("string", None, {"format": "uuid", "pattern": "^0"}),
            ("boolean",),
            ("integer",),
            ("integer", "INT", {"minimum": -1, "exclusiveMaximum": 9, "multipleOf": 2}),
            ("integer", "TINYINT"),
            ("integer", "UBIGINT"),
            ("integer", "HUGEINT"),
            ("number", None, {"exclusiveMinimum": 0.5}),
            ("number", "REAL"),
            ("number", "DECIMAL(9,3)"),
            ("number", "DECIMAL(50,0)"),
            ("date",),
            ("date", None, {"format": "dd/MM/yyyy"}),
            ("time",),
            ("timestamp",),
            ("timestamp", "TIMESTAMPTZ"),
            ("timestamp", None, {"timezone": False}),
            (None, "BLOB"),
            (None,),
            ("object",),
            ("array",),
            ("vector", None, {"dimensions": 3}),
        ]
    ]
    + [column(None, "string", enum=enum(*values)) for values in (("a", "b"), ("a b", "08"), ("x", "X"))]
    + [column(None, "integer", enum=enum(1, 2))]
).map(lambda entry: {key: value for key, value in entry.items() if key != "name"})


def nullable(types):
    return st.builds(lambda type_, required: type_ | {"required": required}, types, st.booleans())


def fields(types):
    entries = st.dictionaries(NAMES, st.tuples(nullable(types), TEXTS), min_size=1, max_size=5)
    return entries.map(lambda found: [{"name": n, "description": text} | type_ for n, (type_, text) in found.items()])


TYPES = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        fields(inner).map(lambda properties: {"logicalType": "object", "properties": properties}),
        nullable(inner).map(lambda items: {"logicalType": "array", "items": items}),
        nullable(inner).map(lambda v: {"logicalType": "map", "map": {"key": {"logicalType": "string"}, "value": v}}),
    ),
    max_leaves=4,
)


def kept(clause, back):
    """Whether the imported contract promises the same, or more."""
    if clause.kind == "columns":
        return True
    if clause.kind != "type":
        return clause.promise in promises(back)
    ours, theirs = clause.type, back.tables[0].column(clause.column.path).type
    if ours.logical in (None, "object") and not clause.column.properties:
        return True
    details = ("precision", "scale", "length", "integer_bits", "float_bits", "zoned")
    same_details = all(getattr(ours, key) in (None, getattr(theirs, key)) for key in details)
    return same_details and theirs.logical == ours.logical.replace("vector", "array")


@pytest.mark.slow
@pytest.mark.parametrize("format", SAME_WORDS)
def test_every_clause_comes_back_or_was_listed_as_lost(format, tmp_path):
    @settings(max_examples=25 if format == "protobuf" else 60)
    @given(fields(TYPES))
    def holds(properties):
        source = contract(properties=properties)
        exported, back = round_trip(source, format, tmp_path)
        assert [c.name for c in back.tables[0].columns] == [c.name for c in source.tables[0].columns]
        for clause in source.clauses:
            assert any(f": {clause.promise}" in line for line in exported.lost) or kept(clause, back), clause.promise
        for own in source.tables[0].columns:
            assert back.tables[0].column(own.path).description == own.description

    holds()


@pytest.mark.parametrize("format", SAME_WORDS)
def test_a_second_round_trip_changes_nothing(format, tmp_path):
    _, once = round_trip(everything(), format, tmp_path)
    _, twice = round_trip(once, format, tmp_path)
    assert promises(twice) == promises(once)


@pytest.mark.parametrize("format", EXPORTS)
def test_what_a_format_cannot_say_goes_to_stderr(format, cli, tmp_path):
    rules = [
        {"id": "balanced", "type": "sql", "query": "SELECT count(*) FROM {object}", "mustBe": 0},
        {"id": "prose", "type": "text", "description": "Is reconciled by hand"},
    ]
    levels = [
        {"property": "latency", "value": 1, "unit": "h", "element": "t.at"},
        {"property": "frequency", "value": 1, "unit": "d"},
    ]
    properties = [*FLAT, column("ssn", "string", classification="restricted")]
    path = write_contract(tmp_path / "c.odcs.yaml", properties=properties, quality=rules, top={"slaProperties": levels})
    result = cli("export", format, path, "--output", tmp_path / "out" / "exported")
    assert (result.code, result.out) == (0, "")
    assert (tmp_path / "out" / "exported").stat().st_size
    for words in ("balanced", "reconciled by hand", "the newest at", "frequency", "classification"):
        assert words in result.err
    assert "status is never null" not in result.err


@pytest.mark.parametrize("format", EXPORTS)
def test_a_contract_with_several_objects_exports_or_asks_for_one(format, cli, tmp_path):
    path = write_contract(tmp_path / "c.odcs.yaml", {name: {"properties": FLAT} for name in ("first", "second")})
    result = cli("export", format, path, "-o", tmp_path / "all")
    if FORMATS[format].one_table:
        assert result.code == 2
        assert "--object: first, second" in result.err
    else:
        assert re.search("first.*second", (tmp_path / "all").read_text(), re.DOTALL)
    assert cli("export", format, path, "--object", "second", "-o", tmp_path / "one").code == 0
    assert b"first" not in (tmp_path / "one").read_bytes()


@pytest.mark.parametrize("format", BOTH_WAYS)
def test_an_import_lints(format, cli, tmp_path):
    exported = export(everything(), format)
    (tmp_path / exported.filename).write_bytes(exported.content)
    target = tmp_path / "back.odcs.yaml"
    assert cli("import", format, tmp_path / exported.filename, "--owner", "shop", "--id", "x", "-o", target).code == 0
    registry = try_load(target)
    assert [problem for problem in lint(registry) if problem.level == "error"] == []
    assert (registry["x"].owner, str(registry["x"].version)) == ("shop", "1.0.0")


@pytest.mark.parametrize(
    "content", [None, b"", b"\x00\xff\x01", b"[1]", b'{"type": "record", "fields": 1, "nodes": 1}']
)
@pytest.mark.parametrize("format", [name for name in IMPORTS if name != "postgres"])
def test_a_source_that_is_not_the_format_is_refused_with_a_fix(format, content, cli, tmp_path):
    if content is not None:
        (tmp_path / "source").write_bytes(content)
    result = cli("import", format, tmp_path / "source", "-o", tmp_path / "c.odcs.yaml")
    if format == "csv" and result.code == 0:  # Almost any text is the header of a table.
        assert content.startswith((b"[", b"{"))
        return
    assert result.code == 2
    assert "fix:" in result.err
    assert not (tmp_path / "c.odcs.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "module", "extra"),
    [
        (["import", "avro", "x"], "fastavro", "avro"),
        (["import", "protobuf", "x"], "grpc_tools", "protobuf"),
        (["import", "iceberg", "x"], "pyiceberg.catalog", "iceberg"),
        (["import", "postgres", "x"], "psycopg", "postgres"),
        (["publish", "c.odcs.yaml", "--registry", "mock://x"], "confluent_kafka.schema_registry", "confluent"),
        (["publish", "c.odcs.yaml", "--registry", "glue://x"], "boto3", "glue"),
    ],
)
def test_a_missing_library_names_its_extra(arguments, module, extra, cli, monkeypatch, tmp_path):
    write_contract(tmp_path / "c.odcs.yaml", properties=FLAT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    for loaded in (f"formats.registries.{extra}", "schemas.protobuf.descriptors"):
        monkeypatch.delitem(sys.modules, f"contracts_dagster.{loaded}", raising=False)
    result = cli(*arguments)
    assert result.code == 2
    assert f'pip install ".[{extra}]"' in result.err
    assert f"\n{extra} = [" in (Path(__file__).parents[2] / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["avr"], "Did you mean `avro`"),
        (["csv"], "can be imported"),
        (["sql", "--dialect", "postgress"], "Did you mean `postgres`"),
        (["avro", "--dialect", "spark"], "no dialects"),
        (["avro", "--object", "nope"], "no object `nope`"),
        (["avro", "--output", "c.odcs.yaml"], "the contract itself"),
    ],
)
def test_export_refuses_bad_arguments(arguments, words, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("export", arguments[0], write_contract(tmp_path / "c.odcs.yaml", properties=FLAT), *arguments[1:])
    assert result.code == 2
    assert words in result.err


def test_an_import_never_overwrites_a_contract(cli, tmp_path):
    (tmp_path / "c.odcs.yaml").write_text("mine")
    (tmp_path / "t.csv").write_text("a\n1\n")
    assert cli("import", "csv", tmp_path / "t.csv", "-o", tmp_path / "c.odcs.yaml").code == 2
    assert (tmp_path / "c.odcs.yaml").read_text() == "mine"


@pytest.mark.parametrize("format", EXPORTS)
def test_each_promise_about_loads_is_listed_once_as_lost(format):
    def exported(amount, at, **table):
        columns = [column("id", "integer", primaryKey=True), column("amount", "integer") | amount]
        return export(contract(properties=[*columns, column("at", "timestamp") | at], **table), format)

    plain = exported({}, {})
    table = custom(divertUpTo="1%", window={"column": "at", "last": "7d"})
    marked = exported(custom(immutable=True), custom(volatile=True), **table)
    assert marked.content == plain.content
    assert [line for line in marked.lost if line not in plain.lost] == [
        "t.amount.immutable: amount never changes once it is published",
        "t.diverted: at most 1% of the rows of a load are diverted",
        "t.window: row rules cover only rows whose at is in the last 7 days, or null (here they cover all)",
        "metadata: volatile",
    ]
