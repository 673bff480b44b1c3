"""The engine against independent judges: an ECMA-262 engine, exact arithmetic, and its own plain plan."""

import math
import random
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import duckdb
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from contracts_dagster.checks.audit import audit
from contracts_dagster.engines.duckdb import integers as duckdb_integers
from contracts_dagster.engines.duckdb import plan as duckdb_plan
from contracts_dagster.engines.duckdb import streams as duckdb_streams
from contracts_dagster.engines.duckdb.connection import DuckDB
from contracts_dagster.engines.duckdb.plan import TunedDuckDB
from contracts_dagster.model.dialects import Op
from contracts_dagster.model.patterns.string_formats import pattern_fault
from contracts_dagster.model.patterns.translation import respell
from contracts_dagster.model.trees import column, is_null, table_named
from contracts_dagster.sources.source import Partition, Source
from tests.contract_files import contract
from tests.patterns import LETTERS, ecma, patterns

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        yield connection


def load(connection, name, rows):
    connection.register("arriving", rows)
    connection.execute(f"CREATE OR REPLACE TABLE {name} AS FROM arriving")


def checks(connection, promised, partition=None):
    source = Source(relation=table_named("t"))
    return audit(connection, promised, promised.tables[0], source, now=NOW, partition=partition).checks


@pytest.mark.slow
@settings(max_examples=400)
@given(pattern=patterns, values=st.lists(st.text(LETTERS, max_size=4), min_size=8, max_size=8))
def test_a_respelled_pattern_matches_what_ecma_262_does(connection, pattern, values):
    assume(pattern_fault(pattern) is None and (spelling := respell(pattern, DuckDB.dialect.regex)) is not None)
    regex = ecma(pattern)
    values = [*values, *LETTERS]
    test = DuckDB.dialect.build(Op.REGEX_MATCH, column("s"), spelling).sql("duckdb")
    found = connection.execute(f"SELECT {test} FROM unnest(?) t(s)", [values]).fetchall()
    assert {v: hit for v, (hit,) in zip(values, found, strict=True)} == {v: bool(regex.find(v)) for v in values}


amounts = st.builds(lambda units, places: Decimal(units).scaleb(-places), st.integers(-3000, 3000), st.integers(0, 3))


@pytest.mark.slow
@settings(max_examples=60)
@given(values=st.lists(amounts, min_size=8, max_size=20), factor=amounts.filter(lambda f: f > 0), data=st.data())
def test_numbers_are_judged_as_exact_arithmetic_does(connection, values, factor, data):
    bound = data.draw(st.sampled_from(values) | amounts)
    exact = [*values, factor * 3, factor * -7]
    stored = {
        "a": pa.array(exact, pa.decimal128(9, 3)),
        "b": pa.array(map(float, exact)),
        "c": pa.array(map(math.floor, exact), pa.int16()),
    }
    load(connection, "t", pa.table(stored))
    options = {"multipleOf": float(factor), data.draw(st.sampled_from(["minimum", "exclusiveMaximum"])): float(bound)}
    declared = {"logicalType": "number", "logicalTypeOptions": options}
    found = {
        c.name: c.value
        for c in checks(DuckDB(connection), contract(properties=[{"name": n, **declared} for n in stored]))
    }
    for name, numbers in {"a": exact, "b": exact, "c": list(map(math.floor, exact))}.items():
        assert found[f"{name}.multiple_of"] == sum(Fraction(x) % Fraction(factor) != 0 for x in numbers)
        assert found[f"{name}.range"] == sum(x < bound if "minimum" in options else x >= bound for x in numbers)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    pattern=patterns.filter(lambda each: pattern_fault(each) is None and respell(each, DuckDB.dialect.regex)),
    limits=st.fixed_dictionaries(
        {
            "FEW_VALUES": st.sampled_from([0, 2000]),
            "MOST_HASHES": st.sampled_from([1500, 10**6]),
            "MOST_REPEATED": st.sampled_from([3, 10**6]),
            "SIDE_BY_SIDE": st.sampled_from([2, 250]),
            "COMMON": st.sampled_from([0, 20_000]),
            "MOST_SHAPES": st.sampled_from([5, 10**6]),
        }
    ),
    storage=st.sampled_from(["table", "collated", "parquet", "arrow", "partition"]),
)
def test_the_tuned_plan_gives_the_plain_plans_answers(connection, tmp_path_factory, seed, pattern, limits, storage):
    dice = random.Random(seed)
    count, longest, spread = dice.choice([0, 30, 3000]), dice.choice([2, 5]), dice.choice([20, 10**5, 10**9])

    def some(make):
        return [None if dice.random() < 0.05 else make() for _ in range(count)]

    rows = pa.table(
        {
            "s": pa.array(some(lambda: "".join(dice.choices(LETTERS + "Az", k=dice.randint(0, longest)))), pa.string()),
            "i": pa.array(some(lambda: dice.randrange(spread)), pa.int64()),
            "x": pa.array(some(lambda: dice.choice([0.0, -0.0, math.nan, dice.random()])), pa.float64()),
        }
    )
    text = {
        "physicalType": dice.choice(["TEXT", "VARCHAR(4)"]),
        "logicalTypeOptions": {"pattern": pattern, "minLength": 1},
    }
    promised = contract(
        properties=[
            {"name": "s", "logicalType": "string", "required": True, "unique": True, **text},
            {"name": "i", "logicalType": "integer", "primaryKey": True, "relationships": [{"to": "parent.i"}]},
            {"name": "x", "logicalType": "number", "unique": True, "logicalTypeOptions": {"exclusiveMinimum": 0}},
        ],
        quality=[{"metric": "duplicateValues", "mustBe": 0, "arguments": {"properties": ["i", "x"]}}],
    )
    with connection.cursor() as session, pytest.MonkeyPatch.context() as patch:
        session.execute("CREATE OR REPLACE TABLE parent AS FROM range(15) v(i) UNION ALL SELECT NULL")
        session.register("arriving", rows)
        if storage == "parquet":
            session.sql("FROM arriving").write_parquet(file := str(tmp_path_factory.mktemp("rows") / "t.parquet"))
        session.execute(
            {
                "collated": "CREATE TEMP TABLE t AS SELECT s COLLATE nocase s, i, x FROM arriving",
                "parquet": f"CREATE TEMP VIEW t AS FROM '{file}'" if storage == "parquet" else "",
                "arrow": "CREATE TEMP VIEW t AS FROM arriving",
            }.get(storage, "CREATE TEMP TABLE t AS FROM arriving")
        )
        patch.setattr(duckdb_plan, "BATCH_BYTES", 8000)
        for name, limit in limits.items():
            patch.setattr(duckdb_plan if hasattr(duckdb_plan, name) else duckdb_streams, name, limit)
        plain, tuned, taken = DuckDB(session), TunedDuckDB(session), []
        tuned.large = 0
        patch.setattr(tuned, "shortcuts", lambda *a: taken.append(TunedDuckDB.shortcuts(tuned, *a)) or taken[-1])
        partition = Partition(is_null(column("x"))) if storage == "partition" else None
        expected, found = checks(plain, promised, partition), checks(tuned, promised, partition)

        assert taken[0] or not (rows["x"].null_count if partition else count)
        assert [(c.name, c.status, c.value, c.query) for c in found] == [
            (c.name, c.status, c.value, c.query) for c in expected
        ]
        assert "error" not in {each.status for each in found}
        for ours, theirs in zip(found, expected, strict=True):
            assert bool(ours.sample and ours.sample.rows) == bool(theirs.sample and theirs.sample.rows), ours.name
            if ours.sample and ours.column == "s":
                assert {row[0] for row in ours.sample.rows} <= {
                    row[0] for row in session.execute(ours.query).fetchall()
                }


INTEGERS = {"TINYINT": (-(2**7), 2**7), "UINTEGER": (0, 2**32), "BIGINT": (-(2**63), 2**63), "UBIGINT": (0, 2**64)}
INTEGERS |= {"HUGEINT": (-(2**100), 2**100)}


@pytest.mark.slow
def test_keys_of_integers_get_the_plain_plans_counts_and_first_duplicates(connection, monkeypatch):
    promised = contract(
        properties=[
            {"name": "a", "primaryKey": True, "unique": True, "relationships": [{"to": "parent.a"}]},
            {"name": "b", "primaryKey": True},
            {"name": "d", "primaryKey": True},
        ],
        quality=[{"metric": "duplicateValues", "mustBe": 0, "arguments": {"properties": ["a", "b"]}}],
    )
    monkeypatch.setattr(duckdb_plan, "BATCH_BYTES", 16 * 40)
    taken = set()
    for kind, method in ((duckdb_integers.PackedKeys, "count_share"), (duckdb_integers.Orphans, "add")):
        original = getattr(kind, method)
        monkeypatch.setattr(kind, method, lambda *a, f=original: taken.add((f.__name__, ok := f(*a))) or ok)
    for seed in range(25):
        dice = random.Random(seed)
        monkeypatch.setattr(duckdb_streams, "MOST_HASHES", dice.choice([50, 10**6]))

        def values(count, dice=dice):
            low, high = INTEGERS[type_ := dice.choice(["BIGINT", "BIGINT", *INTEGERS])]
            start = dice.choice([0] * 6 + [low, high - 9])
            odd = dice.choice([[], [], [None], [None, low, high - 1, 100]])
            drawn = [start + dice.randrange(9) for _ in range(count - len(odd))] + odd
            return f"unnest([{', '.join('NULL' if each is None else repr(str(each)) for each in drawn)}]::{type_}[])"

        with connection.cursor() as session:
            day = "DATE '2030-01-01' + (unnest(range(120)) % 2)::INT"
            session.execute(f"CREATE TEMP TABLE t AS SELECT {values(120)} a, {values(120)} b, {day} d")
            session.execute(f"CREATE OR REPLACE TABLE parent AS SELECT {values(6)} a")
            tuned = TunedDuckDB(session)
            tuned.large = 0
            for ours, plain in zip(checks(tuned, promised), checks(DuckDB(session), promised), strict=True):
                assert (ours.status, ours.value, ours.query) == (plain.status, plain.value, plain.query), seed
                assert bool(ours.sample and ours.sample.rows) == bool(plain.sample and plain.sample.rows), seed
                if ours.kind == "primary_key":
                    assert ours.sample == plain.sample, seed
    assert taken == {(method, ok) for method in ("count_share", "add") for ok in (True, False)}


@pytest.mark.parametrize("setting", ["arrow_lossless_conversion", "arrow_large_buffer_size"])
def test_a_borrowed_connections_way_to_give_arrow_changes_no_count(setting):
    code = {"name": "s", "logicalType": "string", "unique": True, "logicalTypeOptions": {"pattern": "^x[0-9]{1,3}$"}}
    promised = contract(properties=[{"name": "n", "unique": True}, code])
    with duckdb.connect() as session:
        session.execute("CREATE TABLE t AS SELECT nullif(i % 4000, 7) n, 'x' || i % 4500 s FROM range(5000) r(i)")
        tuned = TunedDuckDB(session.execute(f"SET {setting} = true"))
        tuned.large = 0
        assert [each.value for each in checks(tuned, promised, None) if each.status != "pass"] == [999, 500, 3500]


@pytest.mark.parametrize(
    "setup",
    [
        "CREATE TABLE t AS SELECT s COLLATE nocase s, {'x': s COLLATE nocase} o FROM plain",
        "CREATE VIEW t AS SELECT s COLLATE nocase s, {'x': s COLLATE nocase} o FROM plain",
        "CREATE VIEW t AS SELECT s, {'x': s COLLATE nocase} o FROM plain",
        "CREATE TABLE t AS SELECT s, {'x': s} o FROM plain; SET default_collation = 'nocase'",
    ],
)
def test_no_collation_makes_strings_equal(setup):
    code = {"logicalType": "string", "unique": True, "enum": [{"value": "a"}, {"value": "b"}]}
    inside = {"name": "o", "logicalType": "object", "properties": [{"name": "x", **code}]}
    promised = contract(properties=[{"name": "s", **code}, inside])
    with duckdb.connect() as session:
        session.execute(f"CREATE TABLE plain AS FROM (VALUES ('a'), ('A'), ('b'), ('b')) v(s); {setup}")
        tuned = TunedDuckDB(session)
        tuned.large = 0
        for engine in (tuned, DuckDB(session)):
            broken = [each for each in checks(engine, promised, None) if each.status != "pass"]
            assert [(each.kind, each.value) for each in broken] == [("unique", 1), ("enum", 1)] * 2
            assert [len(session.execute(each.query).fetchall()) for each in broken] == [2, 1] * 2
