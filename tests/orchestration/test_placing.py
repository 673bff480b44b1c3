"""Which of an asset's possible places is the one that is checked."""

import warnings
from datetime import timedelta

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from tests.orchestration.shop import BAD, LATENCY, child, frame
from tests.orchestration.test_anywhere import BOTH, DAYS, REGIONS, local, save


def returning(data=frame, **arguments):
    @dg.asset(**arguments)
    def orders() -> pd.DataFrame:
        return data()

    return orders


def silent(**arguments):
    @dg.asset(**arguments)
    def orders() -> None: ...

    return orders


def source(run):
    found = run.checks["amount.range"].metadata.get("source")
    return found.value if found else "the database"


@pytest.mark.parametrize(
    ("resource", "wanted"),
    [
        ({"order-events": "duckdb"}, "the database"),
        ({"order-events@1": None, "order-events": "duckdb"}, "the server lake"),
        ({"*": "duckdb"}, "the database"),
        ({}, "the server lake"),
        ({"order-events": "io_manager", "*": "duckdb"}, "the IO manager io_manager"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*It returns a value")
def test_a_mapping_says_where(shop, resource, wanted):
    shop.contract(local(shop.folder / "orders.csv"))
    save(frame(), shop.folder / "orders.csv")
    shop.write(frame())
    shop.enforce(returning(), resource=resource)
    assert source(shop.run("orders")) == wanted


@pytest.mark.slow
def test_a_frame_beside_a_database_is_checked_and_stays_so_when_a_namesake_comes(shop):
    with pytest.warns(UserWarning, match=r'orders: Its data may be the table .* \{"order-events": "io_manager"\}'):
        shop.enforce(returning(lambda: frame(BAD)))
    assert shop.run("orders").failed == {"amount.range"}
    shop.write(frame())
    assert shop.run("orders").failed == {"amount.range"}


@pytest.mark.slow
def test_a_sample_file_never_stands_in_for_a_table(shop):
    shop.contract(local(shop.folder / "sample.csv"))
    save(frame(), shop.folder / "sample.csv")
    with pytest.warns(UserWarning, match="Its data may be the table .* The table is checked, even"):
        shop.enforce(silent())
    assert "does not exist" in shop.run("orders").checks["amount.range"].description
    shop.write(frame(BAD))
    assert shop.run("orders").failed == {"amount.range"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Its data may be")
def test_a_pass_in_one_place_does_not_count_for_another(shop, monkeypatch):
    shop.write(frame())
    shop.enforce(returning(lambda: frame(BAD)), child())
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    shop.enforce(returning(), child(), resource={})
    assert "amount.range" in shop.run("revenue").errors
    shop.contract(local(shop.folder / "${DROP}.csv"))
    for name, data, built in (("good", frame(), {"revenue"}), ("bad", frame(BAD), set())):
        save(data, shop.folder / f"{name}.csv")
        monkeypatch.setenv("DROP", name)
        shop.enforce(silent(), child(), resource={})
        assert shop.run("revenue").built == built


def test_an_unannotated_value_that_a_child_takes_is_warned_of(shop):
    shop.contract(local(shop.folder / "sample.csv"))
    with pytest.warns(UserWarning, match="It returns a value, but"):
        shop.enforce(dg.asset(name="orders")(lambda: frame()), dg.asset(name="sum")(lambda orders: 1), resource={})


@pytest.mark.slow
def test_a_table_that_is_merged_in_later_is_judged_as_a_whole(shop):
    later, shop.resources = dg.Definitions(resources=shop.resources), {}
    orders = dg.asset(name="orders", partitions_def=REGIONS)(lambda: shop.write(shop.data))
    defs = dg.Definitions.merge(shop.enforce(orders, child(partitions_def=REGIONS)), later)
    shop.run("orders", defs=defs, partition_key="eu")
    shop.run("orders", defs=defs, partition_key="us", data=frame(BAD))
    assert "amount.range" in shop.run("revenue", defs=defs, partition_key="eu").errors


def test_an_external_asset_is_read_through_the_io_manager_that_is_named(shop):
    class Sheet(dg.IOManager):
        def handle_output(self, context, obj): ...

        def load_input(self, context):
            return frame(BAD)

    shop.resources = {"io_manager": Sheet()}
    shop.enforce(dg.AssetSpec("orders"), child(), resource={"order-events": "io_manager"})
    assert "amount <= 0" in shop.run("revenue").errors


def test_an_asset_that_uses_the_database_is_never_checked_by_a_sample_file(shop):
    shop.contract(local(shop.folder / "sample.csv"))
    save(frame(), shop.folder / "sample.csv")

    @dg.asset
    def orders(duckdb: DuckDBResource):
        shop.write(frame(), "misspelt")

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        shop.enforce(orders)
    assert "the table orders does not exist" in shop.run("orders").checks["amount.range"].description


@pytest.mark.parametrize(
    "asset", [silent(), returning(), dg.asset(name="orders", partitions_def=REGIONS)(lambda: None)]
)
def test_the_database_may_be_merged_in_later(shop, asset):
    shop.write(frame(BAD))
    later, shop.resources = dg.Definitions(resources=shop.resources), {}
    defs = dg.Definitions.merge(shop.enforce(asset, child()), later)
    run = shop.run("orders", defs=defs, partition_key="eu" if asset.partitions_def else None)
    assert run.failed == {"amount.range"}
    assert "amount.range" in shop.run("revenue", defs=defs).errors


def test_data_that_is_nowhere_fails_the_load(shop):
    shop.resources = {}
    words = (
        r'orders: Nothing says where .* no resource `duckdb`.* resource=\{"order-events": "<key>"\}.* server.* frame'
    )
    with pytest.raises(cd.ContractError, match=words):
        dg.Definitions.validate_loadable(shop.enforce(child(), silent()))
    with pytest.raises(cd.ContractError, match=r"orders: Nothing says where .* names no database for order-events@1"):
        shop.enforce(silent(), resource={})


@pytest.mark.parametrize(("value", "words"), [(None, "orders returned None"), (7, "Return a pandas or Polars frame")])
def test_a_value_that_is_no_table_never_passes(shop, value, words):
    shop.resources = {}
    shop.enforce(dg.asset(name="orders")(lambda: value), child())
    run = shop.run("orders", "revenue")
    assert run.built == {"orders"}
    assert words in run.checks["amount.range"].description


def test_a_frame_that_a_server_hides_is_warned_of(shop):
    shop.contract(local(shop.folder / "sample.csv"))
    shop.resources = {}
    with pytest.warns(UserWarning, match=r'It returns a value, but .* resource=\{"order-events": "io_manager"\}'):
        shop.enforce(returning())


def test_another_location_is_not_let_through_by_a_sample_file(shop):
    shop.contract(local(shop.folder / "sample.csv"))
    save(frame(), shop.folder / "sample.csv")
    shop.resources = {}
    shop.enforce(child(), elsewhere=["order-events"])
    assert shop.run("revenue").built == set()
    shop.enforce(child(), elsewhere=["order-events"], resource={})
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        ({"order-event": "duckdb"}, "There is no contract `order-event`. Fix: Did you mean `order-events`"),
        ({"*": DuckDBResource(database="x")}, r"`\*` needs a resource's key, and has a DuckDBResource"),
        (DuckDBResource(database="x"), "It takes a resource's key, and was given DuckDBResource"),
        ({"*": "duck"}, "There is no resource `duck`"),
    ],
)
def test_a_bad_resource_argument_is_refused(shop, resource, words):
    with pytest.raises(cd.ContractError, match=words):
        shop.enforce(silent(), resource=resource)


@pytest.mark.parametrize(
    ("path", "partitions", "words"),
    [
        ("{partition.region}.csv", REGIONS, "have no dimension `region`"),
        ("{partition:%Y}.csv", REGIONS, "is no time"),
        ("{partition.d}.csv", BOTH, "apart by `r`"),
        ("{partition:%Y-%m}.csv", DAYS, "2024-03-01 and 2024-03-02 .* same path"),
    ],
)
def test_a_path_that_does_not_fit_the_partitions_is_refused(shop, path, partitions, words):
    shop.contract(local(path, "csv"))
    with pytest.raises(cd.ContractError, match=words):
        shop.enforce(silent(partitions_def=partitions), resource={})


def test_a_contract_asset_with_nowhere_to_publish_fails_the_load(shop):
    shop.resources = {}
    with pytest.raises(cd.ContractError, match=r"orders: This contract_asset has nowhere .* io_manager_key"):
        dg.Definitions.validate_loadable(shop.enforce(shop.audited(), child()))


@pytest.mark.parametrize("asset", [silent(), dg.AssetSpec("orders"), dg.asset(name="orders")(lambda: None)])
@pytest.mark.parametrize("sample", [False, True])
def test_a_schedule_finds_the_database_that_is_merged_in_later(shop, asset, sample):
    shop.contract({"slaProperties": [LATENCY], **(local(shop.folder / "sample.csv") if sample else {})})
    save(frame(), shop.folder / "sample.csv")
    shop.write(frame(age=timedelta(hours=2)))
    later, shop.resources = dg.Definitions(resources={"duckdb": DuckDBResource.configure_at_launch()}), {}
    job = dg.Definitions.merge(shop.enforce(asset), later).resolve_job_def("contract_checks_every_5_minutes")
    run = shop.execute(job, run_config={"resources": {"duckdb": {"config": {"database": shop.database}}}})
    assert "2 hours" in run.checks["created_at.freshness"].description


def test_a_schedule_finds_an_io_manager_of_any_name(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.resources = {"files": dg.FilesystemIOManager(base_dir=str(shop.folder))}
    shop.enforce(returning(io_manager_key="files"))
    shop.run("orders")
    assert [check.passed for check in shop.on_schedule("*/5 * * * *").evaluations] == [True]


def test_a_pass_in_one_database_does_not_count_for_another(shop):
    shop.resources["other"] = DuckDBResource(database=str(shop.folder / "other.duckdb"))
    shop.enforce(shop.ordinary(), child(), resource={"*": "duckdb"})
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    shop.enforce(shop.ordinary(), child(), resource={"*": "other"})
    assert shop.run("revenue").built == set()


@pytest.mark.slow
def test_another_location_follows_data_that_has_moved_into_the_database(shop):
    shop.run("orders", defs=shop.enforce(returning(), resource={}))
    owner = shop.enforce(shop.ordinary())
    shop.run("orders")
    shop.run(dg.AssetSelection.assets("orders").without_checks(), defs=owner)
    shop.enforce(child(), elsewhere=["order-events"])
    assert shop.run("revenue").built == {"revenue"}
