"""`contract_asset(io_manager_key=...)`: a value is audited before its IO manager sees it."""

from datetime import timedelta
from pathlib import Path

import dagster as dg
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster as cd
from tests.contract_files import custom
from tests.incidents import servers
from tests.incidents.shop import Sensor
from tests.orchestration.shop import CREATED_AT, LATENCY, ORDER_ID, child, frame
from tests.orchestration.values.managers import (
    AMOUNT,
    BOTH,
    FIXED,
    ID,
    REGION,
    REGIONS,
    Shelf,
    only_checks,
    returning,
    rows,
)

KEYS = {"customer": "customers.id", "replaces": "orders.id"}


def handing(shop, function=None, **arguments):
    return shop.audited(data=function or returning(shop), **{"io_manager_key": "store", **arguments})


def test_a_rejected_load_leaves_the_last_good_value_readable(shop, shelf):
    @dg.asset
    def total(orders):
        return int(orders.amount.sum())

    shop.enforce(handing(shop), total)
    run = shop.run("orders", "total")
    assert (run.built, run.failed, shelf.types) == ({"orders", "total"}, set(), [pd.DataFrame])
    assert set(run.checks) == set(shop.check_specs())
    run = shop.run("orders", "total", data=rows(3, amount=-1))
    assert (run.built, run.failed, shelf.ids()) == (set(), {"amount.range"}, {None: [1, 2]})
    assert shop.run("total").result.output_for_node("total") == 10
    assert [(it.occasion, it.published, it.rows) for it in shop.verdicts()] == [("load", True, 2), ("load", False, 1)]


@pytest.mark.slow
def test_the_last_three_rejected_loads_are_kept_where_the_check_says(shop):
    shop.enforce(handing(shop, lambda: pd.DataFrame(shop.data).assign(wait=timedelta(microseconds=7), odd=[[1, "a"]])))
    checks = [shop.run("orders", data=rows(i, amount=-1)).checks["amount.range"] for i in range(4)]
    files = [Path(check.metadata["quarantine"].value) for check in checks]
    assert sorted(files[0].parent.iterdir()) == files[1:]
    assert files[0].is_relative_to(Path(shop.instance.storage_directory()).resolve())
    assert pq.read_table(files[-1]).to_pylist() == [
        {"id": 3, "amount": -1, "wait": "00:00:00.000007", "odd": '[1,"a"]'}
    ]
    assert [row[:2] for row in duckdb.sql(checks[-1].metadata["query"].value).fetchall()] == [(3, -1)]


def test_a_lazy_frame_is_computed_once_and_stays_lazy(shop, shelf):
    amounts = iter([5, -1])

    def orders() -> pl.LazyFrame:
        return pl.LazyFrame(rows(1)).map_batches(lambda it: it.with_columns(amount=pl.lit(next(amounts), pl.Int64)))

    shop.enforce(handing(shop, orders))
    assert shop.run("orders").built == {"orders"}
    assert (shelf.values["orders", None].collect().rows(), shelf.types) == ([(1, 5)], [pl.LazyFrame])


def test_a_stream_is_read_once_and_handed_over_whole(shop):
    class Reading(Shelf):
        def handle_output(self, context, obj):
            super().handle_output(context, obj.read_all())

    shop.resources = {"store": (shelf := Reading())}
    shop.enforce(handing(shop, returning(shop, pa.RecordBatchReader)))
    assert shop.run("orders").failed == set()
    assert shelf.values["orders", None].to_pydict() == rows(1, 2)


@pytest.mark.parametrize(
    "annotation", [dg.MaterializeResult, dg.MaterializeResult[pd.DataFrame], dg.Output[pd.DataFrame]]
)
def test_a_wrapped_value_keeps_its_metadata(shop, shelf, annotation):
    given = pd.DataFrame(rows(1))

    def orders() -> annotation:
        wrapper = dg.Output if "Output" in str(annotation) else dg.MaterializeResult
        return wrapper(value=given, metadata={"mine": 1})

    shop.enforce(handing(shop, orders))
    (event,) = shop.run("orders").result.asset_materializations_for_node("orders")
    assert (event.metadata["mine"].value, event.metadata["dagster/row_count"].value) == (1, 1)
    assert shelf.values["orders", None] is given


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "None"),
        ("SELECT 1", "leave out the IO manager"),
        (Path("a.csv"), "Path"),
        (rows(1), "dict"),
        (pl.Series([1]), "Series"),
    ],
)
def test_what_is_no_frame_is_not_stored(shop, shelf, value, words):
    shop.enforce(handing(shop, lambda: value))
    run = shop.run("orders")
    assert (run.built, shelf.values) == (set(), {})
    assert words in run.checks["amount.range"].description


def test_it_needs_no_enforce_and_a_unit_test_needs_no_manager(shop, shelf):
    orders = shop.audited(data=returning(shop), io_manager_def=shelf)
    assert dg.materialize([orders], instance=shop.instance).success
    shop.data = rows(3, amount=-1)
    assert not dg.materialize([orders], instance=shop.instance, raise_on_error=False).success
    assert (list(orders().id), list(handing(shop)().id), shelf.ids()) == ([3], [3], {None: [1, 2]})


def test_in_memory_and_with_a_type_of_its_own(shop):
    own = dg.DagsterType(lambda _, value: len(value) > 1, "Several")
    orders = handing(shop, returning(shop, annotation=False), dagster_type=own)
    assert len(dg.materialize_to_memory([orders]).output_for_node("orders")) == 2
    shop.data = rows(1)
    with pytest.raises(dg.DagsterTypeCheckDidNotPass):
        dg.materialize_to_memory([orders])


@pytest.mark.slow
def test_a_rejected_load_pages_the_owner_and_a_good_one_resolves_that(shop):
    with servers.Hook() as hook:
        orders, channels = handing(shop, io_manager_key="io_manager"), {"*": cd.Webhook(hook.url)}
        sensor = Sensor(shop.instance, {})
        sensor.sensor, sensor.now = shop.enforce(orders, channels=channels).resolve_sensor_def("contract_alerts"), None
        sensor.tick()
        for amount in (-1, 1):
            shop.run("orders", data=rows(1, amount=amount))
            sensor.tick()
    page, resolution = map(str, hook.taken)
    assert "amount.range" in page and "resolve" in resolution and "resolve" not in page


@pytest.mark.slow
@pytest.mark.parametrize("in_database", [False, True])
def test_checks_run_alone_and_on_a_schedule_against_the_stored_value(shop, shelf, in_database):
    manager = DuckDBPandasIOManager(database=shop.database) if in_database else shelf
    shop.contract({"slaProperties": [LATENCY]}, properties=[ORDER_ID, AMOUNT, CREATED_AT])
    shop.enforce(shop.audited(data=lambda: frame([1]), io_manager_def=manager), child())
    assert shop.run("orders").failed == set()
    shelf.values["orders", None] = frame([-1], age=timedelta(hours=1))
    if in_database:
        shop.write(shelf.values["orders", None], "public.orders")
    (stale,) = shop.on_schedule("*/5 * * * *").failed
    assert shop.run(only_checks()).failed == {"amount.range", stale}
    assert "amount.range" in shop.run("revenue").errors


class Clumsy(Shelf):
    """While it has accidents, it stores bad rows and raises."""

    accidents = 0

    def handle_output(self, context, obj):
        super().handle_output(context, obj.assign(amount=-1) if self.accidents else obj)
        if self.accidents:
            self.accidents -= 1
            raise ConnectionError


@pytest.mark.slow
def test_after_a_failure_to_store_no_verdict_speaks_for_the_value(shop):
    shop.resources = {"store": (shelf := Clumsy())}
    shop.enforce(handing(shop), child())
    shop.run("orders")
    shelf.accidents = 1
    run = shop.run("orders")
    assert (run.built, run.checks, len(shop.verdicts())) == (set(), {}, 1)
    assert "amount.range" in shop.run("revenue").errors
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}


def test_a_retry_stores_it_again(shop):
    shop.resources = {"store": (shelf := Clumsy())}
    shelf.accidents = 1
    shop.enforce(handing(shop, retry_policy=dg.RetryPolicy(1)), child())
    run = shop.run("orders", "revenue")
    assert (run.built, run.failed, len(shop.verdicts())) == ({"orders", "revenue"}, set(), 1)


@pytest.mark.slow
def test_a_reader_that_comes_in_the_middle_of_storing_is_held(shop):
    class Slow(Shelf):
        def handle_output(self, context, obj):
            if self.values:
                super().handle_output(context, obj.assign(amount=-1))
                seen.append(shop.run("revenue").built)
            super().handle_output(context, obj)

    seen, shop.resources = [], {"store": Slow()}
    shop.enforce(handing(shop), child())
    shop.run("orders")
    assert (shop.run("orders", "revenue").built, seen) == ({"orders", "revenue"}, [set()])


def test_the_verdict_is_on_what_the_manager_made_of_it(shop):
    class Appending(Shelf):
        def handle_output(self, context, obj):
            super().handle_output(context, pd.concat([self.values.get(("orders", None)), obj]))

    shop.resources = {"store": Appending()}
    shop.enforce(handing(shop), child())
    shop.run("orders")
    run = shop.run("orders", "revenue")
    assert (run.built, run.failed) == ({"orders"}, {"primary_key"})


def test_where_the_manager_only_writes_the_audit_stands(shop):
    class Export(Shelf):
        def load_input(self, context):
            raise NotImplementedError

    shop.resources = {"store": Export()}
    shop.enforce(handing(shop), child())
    run = shop.run("orders", "revenue")
    assert (run.built, run.failed) == ({"orders", "revenue"}, set())
    assert "does not load them" in shop.run(only_checks()).checks["amount.range"].description


def test_without_block_a_bad_value_is_stored_and_reported(shop, shelf):
    shop.enforce(handing(shop), child(), block=False)
    run = shop.run("orders", "revenue", data=rows(3, amount=-1))
    assert (run.built, run.failed, shelf.ids()) == ({"orders", "revenue"}, {"amount.range"}, {None: [3]})


@pytest.mark.slow
def test_immutable_values_are_held_to_the_stored_ones_and_never_to_a_fault(shop, shelf, monkeypatch):
    shop.contract(properties=[ID, FIXED])
    shop.enforce(handing(shop))
    assert shop.run("orders").built == {"orders"}
    assert shop.run("orders", data=rows(2, 3, amount=6)).failed == {"amount.immutable"}
    assert shop.run("orders", data=rows(2, 3)).failed == set()

    def time_out(context):
        raise TimeoutError

    shop.instance.wipe_assets([dg.AssetKey("orders")])
    monkeypatch.setattr(shelf, "load_input", time_out)
    assert "TimeoutError" in shop.run("orders", data=rows(2, amount=6)).checks["amount.immutable"].description
    assert shelf.ids() == {None: [2, 3]}


@pytest.mark.slow
def test_drift_from_earlier_loads_rejects_one(shop, shelf):
    rule = {"type": "custom", "engine": "drift", "implementation": {"measure": "rowCount", "minHistory": 3}}
    shop.contract(properties=[ID, FIXED], quality=[{"id": "volume", "severity": "error", **rule}])
    shop.enforce(handing(shop))
    assert ["volume" in shop.run("orders", data=rows(*range(20))).checks for _ in range(4)] == [False] * 3 + [True]
    assert (shop.run("orders", data=rows(1)).failed, len(shelf.ids()[None])) == ({"volume"}, 20)


@pytest.mark.slow
def test_a_foreign_key_to_another_value_or_to_itself(shop, shelf):
    parents = {
        name: {"name": name, "logicalType": "integer", "relationships": [{"to": to}]} for name, to in KEYS.items()
    }
    shop.contract(tables={"customers": {"properties": [ID]}, "orders": {"properties": [ID, AMOUNT, *parents.values()]}})
    customers = handing(shop, lambda: pl.DataFrame({"id": [7]}), name="customers")
    shop.enforce(customers, handing(shop, partitions_def=REGIONS))
    shop.run("customers")
    assert shop.run("orders", partition_key="EU", data=rows(1, customer=7, replaces=1)).failed == set()
    assert shop.run("orders", partition_key="US", data=rows(2, customer=7, replaces=1)).failed == set()
    run = shop.run("orders", partition_key="US", data=rows(3, customer=8, replaces=2))
    assert (run.failed, shelf.ids()) == ({"customer.foreign_key", "replaces.foreign_key"}, {"EU": [1], "US": [2]})


@pytest.mark.slow
def test_a_sql_rule_reads_the_load_beside_the_other_partitions(shop, shelf):
    rule = {"id": "total", "type": "sql", "query": "SELECT sum(amount) FROM orders", "mustBeLessThan": 12}
    shop.contract(properties=[ID, AMOUNT], quality=[rule])
    shop.enforce(handing(shop, partitions_def=REGIONS))
    assert [shop.run("orders", partition_key="EU").failed for _ in range(2)] == [set(), set()]
    run = shop.run("orders", partition_key="US", data=rows(3))
    assert (run.checks["total"].metadata["value"].value, shelf.ids()) == (15, {"EU": [1, 2]})


def test_a_stored_value_that_cannot_be_read_can_be_replaced(shop):
    shop.resources = {"store": dg.FilesystemIOManager(base_dir=str(shop.folder))}
    (shop.folder / "orders").write_bytes(b"half a pickle")
    shop.enforce(handing(shop))
    run = shop.run("orders")
    assert (run.built, run.failed) == ({"orders"}, set())


@pytest.mark.slow
def test_partitions_need_no_column_and_keys_hold_across_them(shop, shelf):
    shop.enforce(handing(shop, partitions_def=REGIONS), child(partitions_def=REGIONS))
    assert shop.run("orders", partition_key="EU").failed == set()
    assert shop.run("orders", partition_key="US", data=rows(2, 3)).failed == {"primary_key"}
    assert shop.run("orders", partition_key="EU").failed == set()
    assert shop.run("orders", "revenue", partition_key="US", data=rows(1)).built == {"orders", "revenue"}
    assert shelf.ids() == {"EU": [2, 3], "US": [1]}


@pytest.mark.slow
def test_rows_of_another_partition_reject_the_load_and_immutable_spans_them(shop, shelf):
    shop.contract(properties=[ID, FIXED, REGION])
    shop.enforce(handing(shop, partitions_def=REGIONS))
    assert "outside the partitions" in shop.run("orders", partition_key="EU", data=rows(1, region="US")).errors
    assert shop.run("orders", partition_key="US").built == {"orders"}
    assert shop.run("orders", partition_key="US", data=rows(1, amount=6, region="US")).failed == {"amount.immutable"}
    run = shop.run("orders", partition_key="EU", data=rows(1, amount=6, region="EU"))
    assert (run.failed, shelf.ids()) == ({"amount.immutable", "primary_key"}, {"US": [1]})


@pytest.mark.slow
@pytest.mark.parametrize("as_dict", [False, True])
def test_a_range_is_judged_by_partition(shop, shelf, as_dict):
    def load(**ids):
        frames = {key: pd.DataFrame(rows(*own, region=key)) for key, own in ids.items()}
        run = shop.run("orders", tags=BOTH, data=frames if as_dict else pd.concat(frames.values()))
        return {(it.partition, it.check_name) for it in run.evaluations if not it.passed}

    shop.contract(properties=[ID, AMOUNT, {**REGION, "partitioned": not as_dict}])
    partitions = dg.StaticPartitionsDefinition(["AP", "EU", "US"])
    shop.enforce(handing(shop, lambda: shop.data, partitions_def=partitions))
    assert load(EU=[1], US=[1]) == {("EU", "primary_key"), ("US", "primary_key")}
    assert shop.run("orders", partition_key="AP", data=pd.DataFrame(rows(9, region="AP"))).built == {"orders"}
    assert load(EU=[1], US=[2]) == set()
    assert load(EU=[2], US=[9]) == {("US", "primary_key")}
    assert shelf.ids() == {"AP": [9], "EU": [1], "US": [2]}


@pytest.mark.parametrize(
    ("columns", "value", "words"),
    [
        ([], pd.DataFrame(rows(1)), "nothing says which rows belong to which partition"),
        ([], {"EU": pd.DataFrame(rows(1))}, "not the partitions of this run"),
        ([], {"EU": pd.DataFrame(rows(1)), "US": pd.DataFrame({"id": [2]})}, "different columns"),
        ([REGION], {"EU": pd.DataFrame(rows(1, region="US")), "US": pd.DataFrame(rows(2, region="US"))}, "outside"),
    ],
)
def test_a_range_whose_rows_cannot_be_placed_is_not_stored(shop, shelf, columns, value, words):
    shop.contract(properties=[ID, AMOUNT, *columns])
    shop.enforce(handing(shop, lambda: value, partitions_def=REGIONS))
    assert (words in shop.run("orders", tags=BOTH).errors, shelf.values) == (True, {})


@pytest.mark.slow
def test_a_databases_io_manager(shop):
    shop.contract(properties=[ID, AMOUNT, REGION])
    shop.resources = {"store": DuckDBPandasIOManager(database=shop.database, schema="sales")}

    @dg.asset(partitions_def=REGIONS)
    def total(orders: pd.DataFrame):
        return len(orders)

    shop.enforce(handing(shop, partitions_def=REGIONS, metadata={"partition_expr": "region"}), total)
    run = shop.run("orders", "total", partition_key="EU", data=rows(1, 2, region="EU"))
    assert (run.failed, run.result.output_for_node("total")) == (set(), 2)
    run = shop.run("orders", partition_key="US", data=rows(2, region="US"))
    assert shop.sql(f"SELECT id FROM {run.checks['primary_key'].metadata['quarantine'].value}") == [(2,)]
    assert shop.sql("SELECT id, region FROM sales.orders ORDER BY id") == [(1, "EU"), (2, "EU")]
    # The manager would delete the partition's rows, and then fail to insert these, or swap their values.
    for other in ({**rows(1, region="EU"), "note": [""]}, dict(reversed(rows(1, region="EU").items()))):
        assert "by position into (id, amount, region)" in shop.run("orders", partition_key="EU", data=other).errors
    assert shop.sql("SELECT count(*) FROM sales.orders") == [(2,)]
    shop.sql("UPDATE sales.orders SET amount = -1")
    assert shop.run(only_checks()).failed == {"amount.range"}


def test_what_no_manager_can_do_safely_is_refused_with_the_fix(shop):
    class Adding(dg.ConfigurableIOManager, Shelf):
        mode: str = "append"

    def returns_none() -> None: ...

    uses = {
        "cannot append.*remove `mode`": lambda: handing(shop, mode="append"),
        "cannot merge": lambda: handing(shop, mode="merge"),
        "Remove `resource`": lambda: handing(shop, resource="duckdb"),
        "set to append": lambda: handing(shop, metadata={"mode": "append"}),
        "overwrite": lambda: shop.enforce(handing(shop), definitions={"resources": {"store": Adding()}}),
        "annotated to return None": lambda: handing(shop, returns_none),
        "split": lambda: shop.contract(properties=[ID], **custom(divertUpTo=1)) or handing(shop),
    }
    for words, use in uses.items():
        with pytest.raises(cd.ContractError, match=f"(?s){words}"):
            use()
