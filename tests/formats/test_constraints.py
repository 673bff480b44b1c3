"""An exported table takes a row exactly when `check` passes it, unless the export lists the clause as not carried."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import psycopg
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from contracts_dagster import check
from contracts_dagster.formats import export
from contracts_dagster.model.patterns.string_formats import STRING_FORMATS
from contracts_dagster.model.problems import ContractError
from tests.contract_files import contract
from tests.formats.samples import column, enum
from tests.patterns import LETTERS, wide_patterns
from tests.postgres import postgres  # noqa: F401

pytestmark = pytest.mark.parametrize(
    "database", ["duckdb", pytest.param("postgres", marks=pytest.mark.needs("postgres"))], indirect=True
)
JUDGE = duckdb.connect()
# PostgreSQL cannot store a NUL.
CHARACTERS = LETTERS.replace("\0", "") + "'&"
TEXTS = st.text(CHARACTERS, max_size=4)
AMOUNTS = st.builds(lambda units, places: Decimal(units).scaleb(-places), st.integers(-300, 300), st.integers(0, 3))
LIMITS = (AMOUNTS | st.sampled_from([Decimal(2**63), Decimal("-1e40"), Decimal("1e-20")])).map(float)
NUMBER_TYPES = {
    "TINYINT": (pa.int8(), lambda amount: int(amount) % 128),
    "UBIGINT": (pa.uint64(), lambda amount: abs(int(amount))),
    "BIGINT": (pa.int64(), int),
    "DECIMAL(7,2)": (pa.decimal128(7, 2), lambda amount: round(amount, 2)),
    "REAL": (pa.float32(), float),
    "DOUBLE": (pa.float64(), float),
}


@pytest.fixture(scope="module")
def database(request):
    url = request.param == "postgres" and request.getfixturevalue("postgres").url
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) if url else duckdb.connect() as connection:
        yield connection


def agrees(database, entry, values):
    """Whether every clause was carried. Each value breaks at most one clause, so their counts add up to rows."""
    dialect, mark = ("postgres", "%s") if isinstance(database, psycopg.Connection) else ("duckdb", "?")
    source = contract(properties=[entry])
    exported = export(source, "sql", dialect=dialect)
    database.execute("DROP TABLE IF EXISTS t")
    database.execute(exported.content.decode())
    lost = {clause.name for clause in source.clauses if any(f": {clause.promise}" in line for line in exported.lost)}
    taken = []
    for value in values.to_pylist():
        try:
            # As text, since DuckDB's client would send NaN as NULL.
            database.execute(f"INSERT INTO t VALUES ({mark})", [str(value) if isinstance(value, float) else value])
            taken.append(True)
        except (psycopg.IntegrityError, duckdb.ConstraintException):
            taken.append(False)
    for side in (True, False):
        rows = pa.table({"a": values.filter(pa.array([each == side for each in taken]))})
        JUDGE.register("t", rows)
        checks = [each for each in check(source, JUDGE).checks if each.name not in lost] if len(rows) else []
        assert {each.status for each in checks} <= {"pass", "fail"}, checks
        assert sum(each.value for each in checks) == (0 if side else len(rows)), (exported.content, rows)
    return lost <= {"a.type", "columns"}


def valid(entry):
    try:
        return not contract(properties=[entry]).faults
    except ContractError:
        return False


@pytest.mark.slow
def test_patterns(database):
    carried = []

    @settings(max_examples=50)
    @given(wide_patterns, st.lists(TEXTS, min_size=6, max_size=6))
    def holds(pattern, texts):
        entry = column("a", "string", options={"pattern": pattern})
        carried.append(agrees(database, entry, pa.array([*texts, *CHARACTERS, "a\n", "ab", None])))

    holds()
    assert carried.count(True) > len(carried) / 2


def test_formats(database):
    texts = ["a@b.org", "a@b.org\n", "1.2.3.4", "::1", "http://a/b#c", "QQ==", "2024-02-29", "2023-02-29", "10:00:00Z"]
    texts += ["2024-02-29T10:00:00Z", "00000000-0000-0000-0000-000000000000", "é", ""]
    for name in STRING_FORMATS:
        assert agrees(database, column("a", "string", options={"format": name}), pa.array(texts)), name


@pytest.mark.slow
@settings(max_examples=20)
@given(data=st.data(), texts=st.lists(TEXTS, min_size=6, max_size=6, unique=True), required=st.booleans())
def test_enums_and_lengths_of_strings(database, data, texts, required):
    limits = st.dictionaries(st.sampled_from(["minLength", "maxLength"]), st.integers(0, 4), min_size=1)
    keys = data.draw(st.just({"enum": enum(*texts[:3])}) | limits.map(lambda options: {"options": options}))
    assume(valid(entry := column("a", "string", required=required, **keys)))
    assert agrees(database, entry, pa.array([*texts, f"{texts[0]} ", texts[0].upper(), None]))


@pytest.mark.slow
@settings(max_examples=50)
@given(data=st.data(), physical=st.sampled_from([*NUMBER_TYPES]), limit=LIMITS, other=LIMITS, required=st.booleans())
def test_numbers(database, data, physical, limit, other, required):
    low, high = sorted([limit, other])
    choices = [{"minimum": low, "exclusiveMaximum": high}, {"exclusiveMinimum": low}, {"maximum": high}]
    choices += [{"multipleOf": abs(limit)}, None]
    options = data.draw(st.sampled_from(choices))
    type_, fitted = NUMBER_TYPES[physical]
    near = [Decimal(str(each)) for each in (limit, other, limit * 3) if abs(each) < 1000]
    values = [fitted(each) for each in [*near, *data.draw(st.lists(AMOUNTS, min_size=5, max_size=5))]]
    floats = pa.types.is_floating(type_)
    keys = {"options": options} if options else {"enum": enum(*{limit, other})}
    assume(valid(entry := column("a", "number", physical, required=required, **keys)))
    carried = agrees(database, entry, pa.array([*values, None, *[math.nan, math.inf] * floats], type_))
    assert carried != (floats and "multipleOf" in (options or ()))


@pytest.mark.parametrize("required", [False, True])
def test_a_decimal_nan_is_null(database, required):
    entry = column("a", "number", "DECIMAL(7,2)", {"maximum": 5}, required=required)
    assert agrees(database, entry, pa.array([Decimal(5), Decimal(6), None], pa.decimal128(7, 2)))
    if isinstance(database, psycopg.Connection):
        try:
            database.execute("INSERT INTO t VALUES ('NaN')")
        except psycopg.errors.CheckViolation:
            assert required
        else:
            assert not required


NOON = datetime(2030, 3, 1, 12)
HOURS = [NOON + timedelta(hours=step) for step in range(-2, 3)]


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        (column("a", "date", options={"exclusiveMinimum": "2030-03-01"}), [date(2030, 3, 1), date(2030, 3, 2)]),
        (column("a", "time", options={"maximum": "12:00:00"}), [time(12), time(12, 0, 0, 1)]),
        (
            column("a", "timestamp", options={"maximum": "2030-03-01T12:00:00Z", "defaultTimezone": "Europe/Berlin"}),
            HOURS,
        ),
        (
            column("a", "timestamp", "TIMESTAMPTZ", {"minimum": "2030-03-01T12:00:00+01:00"}),
            [each.replace(tzinfo=UTC) for each in HOURS],
        ),
        (column("a", "boolean", enum=enum(True)), [True, False]),
        (
            column("a", "string", "UUID", enum=enum("none", "00000000-0000-0000-0000-00000000000a")),
            [f"00000000-0000-0000-0000-00000000000{last}" for last in "ab"],
        ),
        (
            column("a", "array", options={"minItems": 1, "maxItems": 2}, items={"logicalType": "integer"}),
            [[], [1], [1] * 3],
        ),
    ],
)
def test_other_types(database, entry, values):
    assert agrees(database, entry, pa.array([*values, None]))
