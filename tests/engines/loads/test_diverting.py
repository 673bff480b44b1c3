"""`divertUpTo`: published plus diverted equals loaded."""

import random
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest
from sqlglot import exp, parse_one

from contracts_dagster.model.trees import table_named
from contracts_dagster.publishing.quarantine import KEPT_LOADS
from contracts_dagster.publishing.receipts import Run
from tests.contract_files import custom
from tests.engines.loads.tables import (
    DAY,
    EVERY_FORMAT,
    ID,
    MODES,
    QTY,
    check,
    diverted,
    in_databases,
    promising,
    run_query,
)
from tests.engines.test_publishing import failed, rows

SCHEMA = pa.schema({"id": pa.int64(), "day": pa.string(), "qty": pa.float64()})


@pytest.mark.slow
@EVERY_FORMAT
def test_bad_rows_are_kept_with_every_check_that_they_broke(warehouse):
    warehouse.promised = promising(divertUpTo=3)
    data = rows((1, "mon", 1.5), (2, "mon", 2.5), (2, "tue", -2.5), (3, "mon", -3.5))
    result = warehouse.load(data, run=Run("it's", "it's"))
    assert (result.published, failed(result), warehouse.rows()) == (True, set(), [(1, "mon", 1.5)])
    assert [(id_, sorted(names), run) for id_, names, run in diverted(warehouse, "id", "_failed", "_run_id")] == [
        (2, ["primary_key"], "it's"),
        (2, ["primary_key", "qty.range"], "it's"),
        (3, ["qty.range"], "it's"),
    ]
    assert (check(result, "diverted").value, len(run_query(warehouse, check(result, "diverted").query))) == (3, 3)
    warning = next(each for each in result.warnings[None] if each.name == "qty.range")
    assert [row[:3] for row in run_query(warehouse, warning.query)] == [(2, "tue", -2.5), (3, "mon", -3.5)]
    assert (warning.status, warning.value, sorted(row[0] for row in warning.sample.rows)) == ("warn", 2, [-3.5, -2.5])


@pytest.mark.parametrize(
    ("promises", "broken"),
    [
        ({"divertUpTo": "49%"}, {"diverted", "qty.range"}),
        ({"divertUpTo": "50%", "quality": [{"id": "two", "metric": "rowCount", "mustBe": 2}]}, {"two"}),
    ],
    ids=["past the limit", "a rule on the table"],
)
def test_a_rejected_load_is_quarantined_whole_and_diverts_nothing(warehouse, promises, broken):
    warehouse.promised = promising(**promises)
    result = warehouse.load(rows((1, "mon", 1.5), (2, "mon", -2.5)))
    assert (result.published, failed(result), diverted(warehouse)) == (False, broken, [])
    assert warehouse.rows(table=warehouse.quarantined()[0]) == [(1, "mon", 1.5), (2, "mon", -2.5)]


def test_without_blocking_no_row_is_diverted(warehouse):
    warehouse.promised = promising(divertUpTo=1)
    result = warehouse.load(rows((1, "mon", -1.5)), block=False)
    assert (failed(result), warehouse.rows(), diverted(warehouse)) == ({"qty.range"}, [(1, "mon", -1.5)], [])


@pytest.mark.slow
@EVERY_FORMAT
def test_rows_are_kept_as_they_came_with_columns_named_like_ours(warehouse):
    warehouse.promised = promising(divertUpTo=1)
    ours = {"_failed": ["no", "yes"], "_failed_loaded": [1, 2], "_run_id": ["a", "b"]}
    assert warehouse.load(pd.DataFrame({"id": [1, 2], "day": "mon", "qty": [1.5, "many"], **ours})).published
    assert warehouse.rows("id", "qty", "_failed") == [(1, 1.5, "no")]
    ((qty, *others),) = diverted(warehouse, "qty", "_failed", "_failed_loaded_", "_failed_loaded", "_run_id_loaded")
    assert ("many" in qty, others) == (True, [["qty.type"], "yes", 2, "b"])


@pytest.mark.slow
def test_the_limit_is_on_a_whole_range_and_a_bad_row_needs_no_partition(warehouse):
    warehouse.promised = promising(ID, {**DAY, "required": True}, QTY, divertUpTo=2)
    data = [(1, "mon", 1.5), (2, "tue", 2.5), (3, "tue", -3.5), (4, None, 4.5)]
    assert not warehouse.load(rows(*data, (5, "mon", -5.5)), "mon", "tue").published
    result = warehouse.load(rows(*data), "mon", "tue")
    assert (result.published, warehouse.rows(), diverted(warehouse)) == (True, data[:2], data[2:])
    assert {day: [each.name for each in checks] for day, checks in result.warnings.items()} == {
        "mon": ["day.required"],
        "tue": ["qty.range"],
    }


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "published"), [("replace", False), ("merge", True)])
def test_diverting_is_no_way_to_free_an_immutable_value(warehouse, mode, published):
    warehouse.promised = promising(ID, DAY, {**QTY, **custom(immutable=True)}, divertUpTo=1)
    warehouse.load(rows((1, "mon", 1.5)), mode=mode)
    assert warehouse.load(rows((1, "mon", -1.5)), mode=mode).published == published
    assert warehouse.rows() == [(1, "mon", 1.5)]


@pytest.mark.slow
@in_databases
def test_no_two_tables_share_a_table_of_diverted_rows(warehouse):
    places = [("sales", "shop"), ("sales", "depot"), ("sales", "a_diverted"), ("sales_diverted_in_a", "shop")]
    places += [("é" * 29 + end, "shop") for end in "ab"]
    warehouse.promised, homes = promising(divertUpTo=1), []
    for turn in (0, 10):
        for i, place in enumerate(places):
            warehouse.table = table_named(*place)
            result = warehouse.load(rows((turn + i, "mon", -1.5)))
            homes.append(parse_one(check(result, "diverted").query).find(exp.Table).name)
    assert homes[:2] == ["sales_diverted", "sales_diverted_in_depot"] and homes == homes[: len(places)] * 2
    for i, name in enumerate(homes[: len(places)]):
        assert warehouse.rows("id", table=table_named(name, "contracts_quarantine")) == [(i,), (10 + i,)]


@pytest.mark.slow
@EVERY_FORMAT
def test_diverted_rows_are_never_pruned_with_the_rejected_loads(warehouse):
    # Its name is as long as that of a rejected load of the other table.
    plain, kept = warehouse.table, table_named(f"{warehouse.table.name}{'0' * 15}")
    warehouse.promised, warehouse.table = promising(divertUpTo=1), kept
    warehouse.load(rows((1, "mon", -1.5)))
    warehouse.promised, warehouse.table = promising(), plain
    for _ in range(KEPT_LOADS + 1):
        warehouse.load(rows((1, "mon", -1.5)))
    warehouse.table = kept
    assert diverted(warehouse) == [(1, "mon", -1.5)]


def expected(table, load, mode, days):
    """The table and the diverted rows after a load, worked out in Python."""
    replaced = [row for row in table if mode == "replace" and (not days or row[1] in days)]
    staying = [row for row in table if row not in replaced]
    keys = Counter(row[0] for row in (*load, *(staying if mode != "merge" else ())))
    bad = [row for row in load if row[0] is None or keys[row[0]] > 1 or (row[2] or 0) < 0]
    good = [row for row in load if row not in bad]
    return [row for row in staying if row[0] not in {new[0] for new in good}] + good, bad


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("partitioned", [False, True], ids=["whole", "partitions"])
def test_published_plus_diverted_equals_loaded_and_no_other_row_changes(warehouse, mode, partitioned):
    draw, table, aside = random.Random(f"{mode} {partitioned}"), [], []
    warehouse.promised = promising(divertUpTo="100%")
    for size in (8, 0, 12, 1, 9):
        days = draw.sample(["mon", "it's", 'é\n"'], draw.randint(1, 3))
        ids = [None, *range(2**62, 2**62 + 20)]
        amounts = [None, 0.1, 1e300, 5e-324, 1 / 3, 2.0**53, -0.1, -1e300]
        load = [(draw.choice(ids), draw.choice(days), draw.choice(amounts)) for _ in range(size)]
        data = pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in load], SCHEMA)
        result = warehouse.load(data, *days * partitioned, mode=mode)
        table, bad = expected(table, load, mode, days * partitioned)
        aside += bad
        assert (result.published, result.error, failed(result)) == (True, None, set())
        assert (warehouse.rows(), diverted(warehouse)) == (sorted(table), sorted(aside, key=repr))
    assert table and aside
