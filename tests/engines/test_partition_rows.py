"""Each row is in the partition that plain Python puts it in, or else is judged with all of them, on every engine."""

import random
from datetime import UTC, date, timedelta, timezone
from zoneinfo import ZoneInfo

import dagster as dg
import pyarrow as pa
import pytest

from contracts_dagster.checks.auditor import Auditor, by_partition
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.registry import engines
from contracts_dagster.model import Op
from contracts_dagster.model.trees import column
from contracts_dagster.orchestration.partition_audits import audit_partitions
from contracts_dagster.orchestration.partitions import partition_columns
from tests.contract_files import contract
from tests.engines.enrolment import enrolled, opened

NEW_YORK = "America/New_York"
LEAP = {"start_date": "2024-02-27", "end_date": "2024-03-03"}
CALENDARS = {
    "days": dg.DailyPartitionsDefinition(**LEAP),
    "days as clocks go forward": dg.DailyPartitionsDefinition("2024-03-09", end_date="2024-03-12", timezone=NEW_YORK),
    "days from six": dg.DailyPartitionsDefinition(**LEAP, hour_offset=6, timezone="Asia/Kolkata"),
    "weekdays": dg.DailyPartitionsDefinition("2024-02-29", end_date="2024-03-06", exclusions=["0 0 * * 6,0"]),
    "day first": dg.DailyPartitionsDefinition("27/02/2024", end_date="03/03/2024", fmt="%d/%m/%Y"),
    "day before month": dg.DailyPartitionsDefinition("2024-01-03", end_date="2024-05-03", fmt="%Y-%d-%m"),
    "month names": dg.DailyPartitionsDefinition("27 Feb 2024", end_date="03 Mar 2024", fmt="%d %b %Y"),
    "hours": dg.HourlyPartitionsDefinition("2024-02-29-22:00", end_date="2024-03-01-02:00"),
    "hours from a quarter past": dg.HourlyPartitionsDefinition(
        "2024022922", end_date="2024030102", fmt="%Y%m%d%H", minute_offset=15
    ),
    "hours as clocks go back": dg.HourlyPartitionsDefinition(
        "2024-11-03-00:00", end_date="2024-11-03-03:00", timezone=NEW_YORK
    ),
    "weeks": dg.WeeklyPartitionsDefinition("2024-02-18", end_date="2024-03-10"),
    "months": dg.MonthlyPartitionsDefinition("2023-12", end_date="2024-03", fmt="%Y-%m"),
}
LOCAL = ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M", "%Y%m%d%H%M%S"]
ZONED = ["%Y-%m-%dT%H:%M%z", "%Y-%m-%d %H:%M:%S.%f999 %z", "%Y%m%dT%H%M%S%z"]
IN_UTC = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+00", "%Y-%m-%d %H:%M:%S UTC"]
UNREADABLE = [None, "", "soon", "2024-02-30", "20241301", "2024-03-1", "'; --", "٢٠٢٤٠٣٠١"]
REGIONS = dg.StaticPartitionsDefinition(["EU", "US"])
PROMISED = contract(
    properties=[
        {"name": "at", "partitioned": True},
        {"name": "region"},
        {"name": "id", "logicalType": "integer", "logicalTypeOptions": {"maximum": -1}},
    ],
    quality=[{"id": "size", "metric": "rowCount", "mustBeGreaterOrEqualTo": 0}],
)
"""Every row breaks `id.range`, so that check counts the rows that were judged."""


@pytest.fixture(scope="module", params=enrolled(without="SHARES_SQL"))
def database(request):
    with opened(request.param) as (connection, load), dg.DagsterInstance.ephemeral() as instance:
        yield engines()[request.param], connection, load, instance


def random_rows(calendar, kind, chance):
    """Values of the partition column, each with the key of its partition or None."""
    zone, windows = ZoneInfo(calendar.timezone), {}
    for key in calendar.get_partition_keys():
        windows[key] = [edge.astimezone(UTC) for edge in calendar.time_window_for_partition_key(key)]
    edges = sorted({edge for window in windows.values() for edge in window})
    length = edges[1] - edges[0]
    midnights = all(edge.astimezone(zone).strftime("%H%M") == "0000" for edge in edges)

    def home(moment):
        return next((key for key, (start, end) in windows.items() if start <= moment.astimezone(UTC) < end), None)

    rows = [(key, key) for key in windows] + [(value, None) for value in UNREADABLE] if kind == "text" else []
    for _ in range(60):
        step = chance.choice([timedelta(), -timedelta(microseconds=1), length * chance.uniform(-2, 2)])
        moment = chance.choice(edges) + step
        local = moment.astimezone(zone).replace(fold=0)
        if kind == "instant":
            rows.append((moment, home(moment)))
        elif kind in ("integer", "float"):
            digits = local.strftime("%Y%m%d" if midnights else "%Y%m%d%H%M")
            rows.append((int(digits) if kind == "integer" else float(digits), home(local)))
        elif kind in IN_UTC:
            rows.append((moment.strftime(kind), home(moment)))
        elif kind in LOCAL:
            rows.append((local.strftime(kind), home(local)))
        else:
            abroad = moment.astimezone(timezone(timedelta(minutes=chance.choice([-480, 0, 345, 780]))))
            rows.append((local.strftime(chance.choice(LOCAL + ["%Y%m%d"] * midnights)), home(local)))
            rows.append((abroad.strftime(chance.choice(ZONED)), home(moment)))
            rows.append((moment.strftime(chance.choice(IN_UTC)), home(moment)))
    return rows


def assert_placed(database, partitions, values, homes, regions=None):
    engine, connection, load, instance = database
    ids, table = range(len(values)), PROMISED.table()
    relation = load("t", pa.table({"id": ids, "at": values, "region": regions or ["EU"] * len(values)}))
    columns = partition_columns(dg.AssetSpec("t", partitions_def=partitions), table)
    keys = [str(key) for key in partitions.get_partition_keys()]

    def found(test):
        with connection.session():
            return sorted((i, values[i]) for (i,) in connection.fetch(Rows(relation, test).select(column("id"))))

    filter_ = columns.on(connection, relation)
    narrowed = filter_.narrowed(connection, relation)
    for key in keys:
        expected = [(i, values[i]) for i in ids if homes[i] == key]
        assert found(filter_.rows_of([key])) == found(narrowed.rows_of([key])) == expected, key
    assert found(filter_.rows_of(keys[::2] + keys[:2])) == [
        (i, values[i]) for i in ids if homes[i] in keys[::2] + keys[:2]
    ]
    auditor = Auditor(engine=engine, connection=connection, contract=PROMISED, table=table, relation=relation)
    clauses = [clause for clause in PROMISED.clauses if clause.name in ("id.range", "size")]
    results = audit_partitions(auditor, columns, by_partition(clauses, keys[:2]), set(), instance)
    assert {r.partition: {check.name: check.value for check in r.checks} for r in results} == {
        key: {"size": homes.count(key), "id.range": homes.count(key) + homes.count(None)} for key in keys[:2]
    }


def on(billed):
    chosen = enrolled(lambda engine: engine.billed == billed, without="SHARES_SQL")
    return pytest.mark.parametrize("database", chosen, indirect=True, scope="module")


@pytest.mark.slow
@on(billed=False)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "text") for name in CALENDARS),
        *((name, "integer") for name in ("days", "hours", "weeks", "months")),
        *((name, "instant") for name in ("weekdays", "hours as clocks go back")),
        ("days", "float"),
        # A column of one spelling is compared as text.
        *zip(("days from six", "hours as clocks go back", "weekdays", "months", "day first"), LOCAL, strict=True),
        *zip(("days as clocks go forward", "hours as clocks go back", "weeks"), IN_UTC, strict=True),
    ],
)
def test_random_times(database, name, kind):
    calendar = CALENDARS[name]
    if not {Op.REGEX_MATCH, Op.TIME_LITERAL} <= database[1].dialect.ops.keys():
        # Such an engine reads only the keys themselves, and judges all else with every partition.
        rows = [*((key, key) for key in calendar.get_partition_keys()), ("soon", None), (None, None)]
    else:
        rows = random_rows(calendar, kind, random.Random(f"{name} {kind}"))
    assert_placed(database, calendar, [value for value, _ in rows], [home for _, home in rows])


@on(billed=True)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "text") for name in ("days as clocks go forward", "month names", "hours as clocks go back")),
        ("hours", "integer"),
        ("hours as clocks go back", "instant"),
        ("days", "float"),
        ("days from six", LOCAL[0]),
        ("days as clocks go forward", IN_UTC[0]),
    ],
)
def test_random_times_on_a_warehouse(database, name, kind):
    """One case of each way to read a time, since a case takes these servers many seconds."""
    test_random_times(database, name, kind)


def test_a_row_of_a_multi_partition_needs_both_of_its_parts(database):
    chance, days = random.Random(0), CALENDARS["days"]
    values = [str(date(2024, 2, 25) + timedelta(chance.randrange(9))) for _ in range(80)] + [None, "soon"]
    regions = [chance.choice(["EU", "US", "eu", None]) for _ in values]
    both = dg.MultiPartitionsDefinition({"at": days, "region": REGIONS})
    keys = set(map(str, both.get_partition_keys()))
    homes = [key if (key := f"{day}|{region}") in keys else None for day, region in zip(values, regions, strict=True)]
    assert_placed(database, both, values, homes, regions)


def test_a_date_is_in_no_hour_and_a_day_keeps_text_that_starts_with_it(database):
    hour = "2024-02-29-22:00"
    assert_placed(database, CALENDARS["hours"], ["2024-02-29", "20240301", hour], [None, None, hour])
    labels = ["2024-02-27 23:00:00 EST", "2024-02-28_batch7", "2024-02"]
    assert_placed(database, CALENDARS["days"], labels, ["2024-02-27", "2024-02-28", None])


def test_one_value_of_another_layout_or_offset_is_not_compared_as_text(database):
    if Op.PARSE_TIMESTAMP in database[1].dialect.ops:
        values = ["2024-02-27T23:00:00Z", "2024-02-27T23:00:00-05:00"]
        assert_placed(database, CALENDARS["days"], values, ["2024-02-27", "2024-02-28"])
        assert_placed(database, CALENDARS["months"], ["2024-02-27", "2024-02-31"], ["2024-02", None])
    assert_placed(database, CALENDARS["days from six"], ["2024-02-27", "2024-02-28"], ["2024-02-27", "2024-02-28"])


@pytest.mark.parametrize(("written", "ids"), [("META.region", [1]), ("t.region", [2])])
def test_a_partition_expr_may_name_a_field_of_a_struct(written, ids):
    rows = [{"id": 1, "meta": {"region": "EU"}, "region": "US"}, {"id": 2, "meta": {"region": "US"}, "region": "EU"}]
    spec = dg.AssetSpec("t", partitions_def=REGIONS, metadata={"partition_expr": written})
    with opened("duckdb") as (connection, load), connection.session():
        table = load("t", pa.Table.from_pylist(rows))
        test = partition_columns(spec, PROMISED.tables[0]).on(connection, table).rows_of(["EU"])
        assert [id_ for (id_,) in connection.fetch(Rows(table, test).select(column("id")))] == ids
