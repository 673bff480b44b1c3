"""A contract imported from Arrow, Parquet, Delta or Iceberg against their own libraries, on seeded schemas and rows."""

from datetime import date
from decimal import Decimal
from itertools import combinations
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from pyiceberg.catalog.sql import SqlCatalog

from contracts_dagster import check
from tests.formats.samples import imported
from tests.formats.verdicts import hold_to

EDGES = [0, 0, 1, -1, 127, 128, 256, 2**15, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63, "x"]
SCALARS = {
    **{pa.type_for_alias(f"{sign}int{bits}"): EDGES for sign in ("", "u") for bits in (8, 16, 32, 64)},
    pa.bool_(): [True, False, 7],
    pa.string(): ["", "é"],
    pa.float64(): [1.5, 2, "x"],
    pa.decimal128(4, 2): [1.25, 99.99, 100.5, 0.125, "x"],
    pa.date32(): ["2032-02-29", "2031-01-01", "2031-02-29"],
}


def arrow_table(schema, folder):
    pa.ipc.new_stream(str(folder / "t.arrows"), schema).close()
    return folder / "t.arrows", schema


def parquet_table(schema, folder):
    pq.write_table(schema.empty_table(), folder / "t.parquet")
    return folder / "t.parquet", pq.read_schema(folder / "t.parquet")


def delta_table(schema, folder):
    return folder / "t", pa.schema(DeltaTable.create(folder / "t", schema).schema().to_arrow())


def iceberg_table(schema, folder):
    with SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}") as catalog:
        catalog.create_namespace("n")
        table = catalog.create_table("n.t", schema)
        return table.metadata_location.removeprefix("file://"), table.schema().as_arrow()


TABLES = {"arrow": arrow_table, "parquet": parquet_table, "delta": delta_table, "iceberg": iceberg_table}
"""Each makes an empty table, and returns its path and the schema by which its library then holds rows."""


def random_field(random, name, scalar, depth=0):
    """A field, and a function that gives a JSON value which may or may not fit it."""
    kind = random.choice(["scalar", "scalar", *["list", "struct", "map"] * (depth < 2)])
    inner, value = (None, None) if kind == "scalar" else random_field(random, "x", scalar, depth + 1)
    type_, make = {
        "scalar": lambda: (scalar, lambda: random.choice(SCALARS[scalar])),
        "list": lambda: (pa.list_(inner), lambda: [value() for _ in range(random.randint(0, 2))]),
        "struct": lambda: (pa.struct([inner]), lambda: {"x": value()}),
        "map": lambda: (pa.map_(pa.string(), inner.with_name("value")), lambda: {"k": value()}),
    }[kind]()
    return pa.field(name, type_, random.random() < 0.5), lambda: None if random.random() < 0.12 else make()


def native(value, field):
    """A JSON value as pyarrow takes it. pyarrow converts a null whatever the field says, so that is judged here."""
    type_ = field.type
    if value is None:
        if not field.nullable:
            raise ValueError(field.name)
        return None
    if pa.types.is_struct(type_):
        return {"x": native(value["x"], type_[0])}
    if pa.types.is_map(type_):
        return [("k", native(value["k"], type_.item_field))]
    if isinstance(value, list):
        return [native(item, type_.value_field) for item in value]
    if pa.types.is_date(type_):
        return date.fromisoformat(value)
    return Decimal(str(value)) if pa.types.is_decimal(type_) else value


def fits(value, field):
    try:
        pa.array([native(value, field)], field.type)
    except (ValueError, TypeError, ArithmeticError):
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("format", TABLES)
def test_the_contract_takes_the_values_that_the_schema_does(format, tmp_path):
    random = Random(format)
    made = [random_field(random, f"c{i}", scalar) for i, scalar in enumerate(SCALARS)]
    path, held = TABLES[format](pa.schema([field for field, _ in made]), tmp_path)
    cases = {field.name: [value() for _ in range(20)] for field, value in made}
    seen = hold_to(lambda name, value: fits(value, held.field(name)), imported(format, path)[0], cases, tmp_path)
    assert min(seen[True], seen[False]) > 30


PORTABLE = [
    *SCALARS,
    *(pa.float32(), pa.binary(), pa.decimal128(4, 1), pa.timestamp("us"), pa.timestamp("us", "UTC")),
    *(pa.list_(pa.field("x", pa.int64(), nullable)) for nullable in (True, False)),
]
ARROW_ONLY = [
    *(pa.timestamp(unit, zone) for unit in ("ms", "ns") for zone in (None, "UTC")),
    *(pa.timestamp("us", "Asia/Tokyo"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.duration("ms")),
    *(pa.float16(), pa.null(), pa.binary(4), pa.binary(16), pa.uuid(), pa.json_(), pa.list_(pa.int64(), 2)),
]


@pytest.mark.parametrize("format", TABLES)
def test_no_two_types_import_alike_without_a_note(format, tmp_path):
    types = PORTABLE + ARROW_ONLY * (format in ("arrow", "parquet"))
    path, held = TABLES[format](pa.schema({f"c{i}": type_ for i, type_ in enumerate(types)}), tmp_path)
    source, notes = imported(format, path)
    silent = [c for c in source.tables[0].columns if not any(f".{c.name}:" in note for note in notes)]
    said = {c.name: [(inner.type, inner.required, inner.steps[1:]) for inner in c.walk()] for c in silent}
    for column in silent:
        said[column.name].append(source.document.mapping(column.at).get("logicalTypeOptions"))
    assert len(silent) >= len(PORTABLE)
    for a, b in combinations(said, 2):
        assert (said[a] == said[b]) == (held.field(a).type == held.field(b).type), (held.field(a), held.field(b))


CONDITIONS = [
    *("n > 0", "n <= 2", "n <> 1", "n BETWEEN 1 AND 2", "n IN (0, 2)", "n NOT IN (1, 3)", "n IS NULL", "n < m"),
    *("code = 'a'", "code <> ''", "code IS NOT NULL", "code IN ('a', 'b')", "`Big Name` > -1", "`Big Name` <> n"),
]
VALUES = {"n": [None, 0, 1, 2, 3], "m": [None, 2, 5], "code": [None, "a", "b", ""], "Big Name": [None, -1, 1]}


@pytest.mark.slow
def test_delta_constraints_refuse_the_rows_that_delta_does(tmp_path):
    random, verdicts = Random(19), []
    schema = pa.schema({name: pa.string() if name == "code" else pa.int64() for name in VALUES})
    conditions = random.sample(CONDITIONS, len(CONDITIONS))
    for number in range(0, len(conditions), 4):
        a, b, c, d = (conditions * 2)[number : number + 4]
        table = DeltaTable.create(path := tmp_path / f"t{number}", schema)
        table.alter.add_constraint({"one": f"{a} OR {b}", "two": f"NOT ({c}) OR {d}"})
        source, _ = imported("delta", path)
        assert all(clause.enforced for clause in source.clauses), table.metadata().configuration
        for _ in range(6):
            rows = pa.table({name: [random.choice(values)] for name, values in VALUES.items()}, schema)
            try:
                write_deltalake(path, rows, mode="append")
                verdicts.append("pass")
            except DeltaError:
                verdicts.append("fail")
            assert check(source, rows).status == verdicts[-1], (table.metadata().configuration, rows.to_pylist())
    assert min(map(verdicts.count, ("pass", "fail"))) > 3
