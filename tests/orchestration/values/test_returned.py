"""Ordinary assets that return frames, in each shape that Dagster allows, through IO managers that users write."""

import weakref
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from upath import UPath

from tests.orchestration.shop import CREATED_AT, LATENCY, child
from tests.orchestration.values.managers import (
    AMOUNT,
    BOTH,
    FRAMES,
    ID,
    REGION,
    REGIONS,
    Shelf,
    only_checks,
    returning,
    rows,
)

BAD = rows(1, amount=-1)


class Orders(pd.DataFrame):
    """As pandera's models are."""


class CsvFiles(dg.UPathIOManager):
    extension = ".csv"

    def dump_to_path(self, context, obj, path):
        obj.to_csv(path, index=False)

    def load_from_path(self, context, path):
        return pd.read_csv(path)


@dg.io_manager(required_resource_keys={"folder"}, config_schema={"suffix": str})
def by_identifier(_):
    def path(context, output):
        parts = [*context.get_identifier(), output.definition_metadata["file"]]
        return Path(context.resources.folder, "-".join(parts) + context.resource_config["suffix"])

    class Manager(dg.IOManager):
        def handle_output(self, context, obj):
            obj.to_parquet(path(context, context))

        def load_input(self, context):
            context.add_input_metadata({"run": context.step_context.run_id})
            return pd.read_parquet(path(context, context.upstream_output))

    return Manager()


def assert_guarded(shop, *built, **arguments):
    """The guard of a later run judges a bad value by itself, and the checks of a good one pass."""
    built = built or ("orders",)
    shop.run(dg.AssetSelection.assets(*built).without_checks(), data=BAD, **arguments)
    assert "1 of 1 row" in shop.run("revenue", **arguments).errors
    run = shop.run(*built, "revenue", data=rows(1), **arguments)
    assert (run.built, run.failed) == ({*built, "revenue"}, set())


def typed(**arguments):
    return {"dagster_type": dg.DagsterType(lambda _, value: len(value) > 0, "Orders", **arguments)}


@pytest.mark.parametrize(
    ("annotation", "arguments"),
    [(pd.DataFrame | None, {}), (False, typed()), (False, typed(typing_type=Orders))],
    ids=["optional", "DagsterType", "subclass"],
)
def test_annotations(shop, annotation, arguments):
    shop.enforce(dg.asset(io_manager_key="store", **arguments)(returning(shop, annotation=annotation)), child())
    assert_guarded(shop)


def test_an_output(shop):
    @dg.asset(io_manager_key="store")
    def orders() -> dg.Output[pl.DataFrame]:
        return dg.Output(pl.DataFrame(shop.data))

    shop.enforce(orders, child())
    assert_guarded(shop)


def test_an_optional_value_that_is_none_does_not_pass(shop):
    @dg.asset(io_manager_key="store")
    def orders() -> pd.DataFrame | None: ...

    shop.enforce(orders, child())
    run = shop.run("orders", "revenue")
    assert (run.built, "returned None" in run.checks["amount.range"].description) == ({"orders"}, True)


def test_a_upath_manager_that_the_asset_brings(shop):
    orders = dg.asset(io_manager_def=CsvFiles(UPath(shop.folder)), partitions_def=REGIONS)(returning(shop))
    shop.enforce(orders, child(partitions_def=REGIONS))
    assert_guarded(shop, partition_key="EU")


def test_a_graph_whose_manager_goes_by_the_run_and_step_that_built_it(shop):
    @dg.op
    def fetch():
        return shop.data

    @dg.op(out=dg.Out(io_manager_key="store", metadata={"file": "f"}))
    def tabulate(columns) -> pd.DataFrame:
        return pd.DataFrame(columns)

    @dg.graph_asset
    def orders():
        return tabulate(fetch())

    shop.resources = {"store": by_identifier.configured({"suffix": ".pq"}), "folder": str(shop.folder)}
    shop.enforce(orders, child())
    assert_guarded(shop)


def test_a_manager_that_is_configured_at_launch(shop):
    shop.resources = {"store": dg.FilesystemIOManager.configure_at_launch()}
    shop.enforce(dg.asset(io_manager_key="store")(returning(shop)), child())
    assert_guarded(shop, run_config={"resources": {"store": {"config": {"base_dir": str(shop.folder / "launched")}}}})
    assert (shop.folder / "launched" / "orders").exists()


@pytest.mark.slow
def test_each_frame_of_a_multi_asset_has_its_own_verdict(shop):
    @dg.multi_asset(outs={"refunds": dg.AssetOut(), "orders": dg.AssetOut(io_manager_key="store")})
    def both() -> tuple[pa.Table, pd.DataFrame]:
        return pa.table(rows(7, 8)), pd.DataFrame(shop.data)

    shop.contract(tables={name: {"properties": [ID, AMOUNT]} for name in ("orders", "refunds")})
    shop.enforce(both, child(), child("losses", "refunds"))
    assert_guarded(shop, "orders", "refunds")
    assert shop.run(dg.AssetSelection.all(), data=BAD).built == {"orders", "refunds", "losses"}


def test_values_in_memory(shop):
    defs = shop.enforce(dg.asset(returning(shop)), child(), definitions={"resources": {}})

    def built(data):
        shop.data = data
        result = dg.materialize_to_memory([*defs.assets, *defs.asset_checks], raise_on_error=False)
        return {event.asset_key.path[-1] for event in result.get_asset_materialization_events()}

    assert (built(rows(1)), built(BAD)) == ({"orders", "revenue"}, {"orders"})


@pytest.mark.slow
def test_partitions_in_memory_are_gone_with_their_runs(shop):
    shop.resources = {"io_manager": dg.mem_io_manager}
    shop.enforce(dg.asset(partitions_def=REGIONS)(returning(shop)), child(partitions_def=REGIONS))
    for region in ("EU", "US"):
        assert shop.run("orders", "revenue", partition_key=region).built == {"orders", "revenue"}


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_range_gets_a_verdict_for_each_partition(shop, as_dict):
    frames = {"EU": pd.DataFrame(rows(1, region="EU")), "US": pd.DataFrame(rows(2, amount=-1, region="US"))}

    @dg.asset(io_manager_key="store", partitions_def=REGIONS)
    def orders() -> dict[str, pd.DataFrame] if as_dict else pd.DataFrame:
        return frames if as_dict else pd.concat(frames.values())

    shop.contract(properties=[ID, AMOUNT, REGION])
    shop.enforce(orders, child(partitions_def=REGIONS))
    run = shop.run("orders", tags=BOTH)
    assert {(it.partition, it.check_name) for it in run.evaluations if not it.passed} == {("US", "amount.range")}
    assert [shop.run("revenue", partition_key=key).built for key in frames] == [{"revenue"}, set()]


@pytest.mark.parametrize(
    ("wiped", "fault", "failed"),
    [
        (False, TimeoutError(), True),
        (False, KeyError("Body"), True),
        (True, ConnectionError("host not found"), True),
        (True, RuntimeError("throttled"), True),
        (True, ModuleNotFoundError(), True),
        (False, FileNotFoundError(), False),
    ],
    ids=repr,
)
def test_a_partition_that_cannot_be_loaded_is_not_taken_for_an_absent_one(shop, wiped, fault, failed):
    class Flaky(Shelf):
        def load_input(self, context):
            if context.asset_partition_key == "EU" and len(self.values) > 1:
                raise fault
            return super().load_input(context)

    shop.resources = {"store": Flaky()}
    shop.enforce(dg.asset(io_manager_key="store", partitions_def=REGIONS)(returning(shop)))
    shop.run("orders", partition_key="EU")
    if wiped:
        shop.instance.wipe_assets([dg.AssetKey("orders")])
    key = shop.run("orders", partition_key="US").checks["primary_key"]
    assert (key.passed, "could not load the partition EU" in key.description) == (not failed, failed)


@pytest.mark.slow
def test_an_empty_partition_is_in_no_others_way_and_an_unbuilt_one_has_no_verdict(shop):
    class Lenient(Shelf):
        def load_input(self, context):
            return self.values.get(("orders", context.asset_partition_key), pd.DataFrame(rows()))

    shop.resources = {"store": Lenient()}
    shop.enforce(dg.asset(io_manager_key="store", partitions_def=REGIONS)(returning(shop)))
    shop.run("orders", partition_key="EU")
    assert {it.partition for it in shop.run(only_checks()).evaluations} == {"EU"}
    assert not shop.run("orders", partition_key="US", data={}).result.success
    assert shop.run("orders", partition_key="EU", data=rows(1)).failed == set()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.Table])
def test_of_other_partitions_only_the_keys_are_held(shop, kind):
    class Counting(dg.IOManager):
        def handle_output(self, context, obj): ...

        def load_input(self, context):
            held.append(sum(it() is not None for it in given))
            frame = FRAMES[kind]({"ID": [int(context.asset_partition_key) % 4], "amount": [5], "created_at": [now]})
            given.append(weakref.ref(frame))
            return frame

    now, held, given, partitions = datetime.now(UTC), [], [], dg.StaticPartitionsDefinition(list("01234"))
    shop.resources = {"store": Counting()}
    shop.contract({"slaProperties": [LATENCY]}, properties=[ID, AMOUNT, CREATED_AT])
    shop.enforce(dg.asset(io_manager_key="store", partitions_def=partitions)(returning(shop, kind)))
    for key in "0123":
        shop.instance.report_runless_asset_event(dg.AssetMaterialization("orders", partition=key))
    assert shop.run("orders", partition_key="4").failed - {"columns"} == {"primary_key"}
    assert held == [0, 1, 1, 1, 1]


def test_without_a_key_no_other_partition_is_loaded(shop, shelf):
    shop.contract(properties=[{"name": "id", "logicalType": "integer"}, AMOUNT])
    shop.enforce(dg.asset(io_manager_key="store", partitions_def=REGIONS)(returning(shop)))
    assert [shop.run("orders", partition_key=key).failed for key in ("EU", "US")] == [set(), set()]
    assert shelf.loaded == ["EU", "US"]
