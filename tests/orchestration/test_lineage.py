"""The guard follows the data: through views, affected assets, overlapping runs and crashes."""

import threading
from contextlib import contextmanager

import dagster as dg
import pandas as pd
import pytest
from dagster_duckdb import DuckDBResource
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster as cd
from contracts_dagster.orchestration.event_log.verdicts import overrides
from tests.contract_files import custom
from tests.incidents.servers import Hook
from tests.orchestration.shop import AMOUNT, BAD, COLUMNS, GOOD, OVERRIDE, child, frame

VIEW = {"dagster-dbt/materialization_type": "view"}
NIGHTLY = "0 3 * * *"
ADDS_UP = {"id": "adds_up", "type": "sql", "query": "SELECT sum(amount) FROM {object}", "mustBe": 4}
ADDS_UP |= {"scheduler": "cron", "schedule": NIGHTLY, **custom(blocking=True)}


def meanwhile(*actions):
    """Other runs, from inside a step."""
    thread = threading.Thread(target=lambda: [action() for action in actions])
    thread.start()
    thread.join()


def copy(shop, name="mart", parent="orders", kind="TABLE", before=list, after=list, **arguments):
    def body() -> None:
        before()
        shop.sql(f"CREATE OR REPLACE {kind} {name} AS FROM {parent}")
        after()

    return dg.asset(name=name, deps=[parent], **arguments)(body)


def load(shop, amounts, checks=True, **arguments):
    selection = dg.AssetSelection.assets("orders")
    return lambda: shop.run(selection if checks else selection.without_checks(), data=frame(amounts), **arguments)


def marks(shop, asset):
    metadata = shop.instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization.metadata
    return {key: entry.value for key, entry in metadata.items() if key.startswith("contracts/")}


def is_noted(shop, asset):
    found = shop.instance.fetch_observations(dg.AssetKey(asset), limit=1).records
    return any("contracts/affected" in record.asset_observation.metadata for record in found)


def elsewhere(shop, parent):
    with pytest.warns(UserWarning, match="directly"):
        return cd.enforce(dg.Definitions([child("far", parent)]), shop.contracts, elsewhere=["order-events"])


@pytest.mark.slow
@pytest.mark.parametrize("declared", [VIEW, {}])
def test_a_view_of_a_breach_holds_its_readers_and_an_older_table_does_not(shop, declared):
    views = [copy(shop, name, parent, "VIEW", metadata=declared) for name, parent in (("v", "orders"), ("w", "v"))]
    shop.enforce(shop.ordinary(), *views, copy(shop), child("feed", "w"), child("export", "mart"))
    assert shop.run(dg.AssetSelection.all()).result.success
    load(shop, BAD)()
    run = shop.run("feed", "export")
    assert run.built == {"export"} and "feed reads orders, which breaks" in run.errors
    assert shop.run("far", defs=elsewhere(shop, "w")).built == set()
    assert shop.run("far", defs=elsewhere(shop, "mart")).built == {"far"}
    load(shop, GOOD)()
    assert shop.run("feed").built == {"feed"}
    load(shop, BAD, checks=False)()
    assert "amount.range" in shop.run("feed").errors


@pytest.mark.slow
@pytest.mark.parametrize("declared", [VIEW, {}])
def test_a_contracted_view_is_judged_again_when_its_table_is_written(shop, declared):
    shop.enforce(shop.ordinary("raw"), copy(shop, "orders", "raw", "VIEW", metadata=declared), child())
    assert shop.run("raw", "orders", "revenue").result.success
    shop.run("raw", data=frame(BAD))
    assert "amount.range" in shop.run("revenue").errors
    shop.run("raw", data=frame(GOOD))
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
@pytest.mark.parametrize("yields", [False, True])
def test_what_one_step_builds_from_its_own_breach_says_so_and_holds_its_readers(shop, yields):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("mart", deps=["orders"])])
    def both():
        shop.write(shop.data)
        shop.sql("CREATE OR REPLACE TABLE mart AS FROM orders")
        yield from (dg.MaterializeResult(asset_key=key) for key in ("orders", "mart") if yields)

    shop.enforce(both, child("export", "mart"))
    run = shop.run(dg.AssetSelection.all(), data=frame(BAD))
    assert (run.built, run.failed) == ({"orders", "mart"}, {"amount.range"})
    assert "orders: amount.range" in marks(shop, "mart")["contracts/affected"] and not marks(shop, "orders")
    shop.write(frame(GOOD))
    assert shop.run(dg.AssetSelection.checks_for_assets("orders")).result.success
    for old in shop.instance.get_runs():
        shop.instance.delete_run(old.run_id)
    shop.instance.wipe_assets([dg.AssetKey("mart")])
    assert "cleared when mart is built again" in shop.run("export").errors
    assert shop.run("far", defs=elsewhere(shop, "mart")).built == set()
    assert shop.run(dg.AssetSelection.all(), data=frame(GOOD)).result.success and not marks(shop, "mart")


RACES = {
    "a good load": ([(GOOD, True)], True),
    "two good loads": ([(GOOD, True), (GOOD, True)], True),
    "a good load without checks": ([(GOOD, False)], True),
    "a bad load": ([(BAD, True)], False),
    "a bad load without checks": ([(BAD, False)], False),
    "a bad load, repaired": ([(BAD, True), (GOOD, True)], False),
    "a load that nothing saw": ([(BAD, False), (GOOD, True)], False),
}


@pytest.mark.slow
@pytest.mark.parametrize(("loads", "passes"), RACES.values(), ids=RACES)
def test_a_step_that_is_overtaken_fails_and_holds_its_readers_until_it_is_rebuilt(shop, loads, passes):
    pending = [load(shop, *each) for each in loads]
    mart = copy(shop, before=lambda: meanwhile(*(pending.pop(0) for _ in list(pending))))
    shop.enforce(shop.ordinary(), mart, child("export", "mart"))
    load(shop, GOOD)()
    assert shop.run("mart").built == ({"mart"} if passes else set())
    assert is_noted(shop, "mart") != passes
    load(shop, GOOD)()
    assert shop.run("export").result.success == passes
    assert shop.run("mart", "export").built == {"mart", "export"}


def test_a_step_that_raises_after_it_was_overtaken_is_affected(shop):
    mart = copy(shop, before=lambda: meanwhile(load(shop, BAD, checks=False)), after=lambda: 1 / 0)
    shop.enforce(shop.ordinary(), mart, child("export", "mart"))
    load(shop, GOOD)()
    assert "ZeroDivisionError" in shop.run("mart").errors
    assert "export reads mart, which was built from orders" in shop.run("export").errors


@pytest.mark.slow
def test_an_overtaken_contract_asset_publishes_nothing(shop):
    shop.contract(tables={"orders": {"properties": COLUMNS}, "mart": {"properties": [{"name": "amount"}]}})
    races = [list, lambda: meanwhile(load(shop, BAD, checks=False))]
    mart = shop.audited("mart", lambda: races.pop(0)() or "SELECT amount FROM orders", deps=["orders"])
    shop.enforce(shop.ordinary(), mart, child("export", "mart"))
    assert shop.run("orders", "mart").result.success
    assert "was not published" in shop.run("mart").errors
    assert shop.sql("SELECT min(amount) FROM mart") == [(1.5,)]
    assert shop.run("export").built == {"export"}


@pytest.mark.parametrize(("loaded", "later", "passes"), [(GOOD, BAD, True), (BAD, GOOD, False)])
def test_for_an_argument_what_counts_is_the_data_that_was_loaded(shop, loaded, later, passes):
    class Slow(dg.IOManager):
        def handle_output(self, context, obj): ...

        def load_input(self, context):
            meanwhile(load(shop, later))

    @dg.asset
    def orders() -> pd.DataFrame:
        return shop.data.drop(columns="created_at")

    @dg.asset
    def revenue(orders: pd.DataFrame, rates) -> None: ...

    shop.contract(properties=[AMOUNT])
    resources = {"io_manager": DuckDBPandasIOManager(database=shop.database), "slow": Slow()}
    rates = dg.asset(name="rates", io_manager_key="slow")(lambda: 1)
    shop.enforce(orders, rates, revenue, definitions={"resources": resources})
    load(shop, loaded)()
    assert shop.run("revenue").result.success == passes


def test_what_was_built_under_an_override_says_so_and_holds_nobody(shop):
    shop.enforce(shop.ordinary(), copy(shop), child("export", "mart"))
    shop.run("orders", "mart", data=frame(BAD), tags=OVERRIDE)
    assert marks(shop, "mart")["contracts/overridden"].endswith("month end")
    assert [override.children for override in overrides(shop.instance)] == [("mart",)]
    assert shop.run("export").built == {"export"} and not marks(shop, "export")


def test_what_was_built_without_blocking_says_so_and_holds_nobody(shop):
    assets = shop.ordinary(), copy(shop), child("export", "mart")
    shop.enforce(*assets, block=False)
    shop.run("orders", "mart", data=frame(BAD))
    assert "holds nobody" in marks(shop, "mart")["contracts/affected"]
    shop.enforce(*assets)
    assert shop.run("export").built == {"export"}


@pytest.mark.parametrize(("amounts", "built"), [(GOOD, {"export"}), (BAD, set())])
def test_what_was_built_before_adoption_is_traced_to_its_data(shop, amounts, built):
    shop.enforce(shop.ordinary(), copy(shop), copy(shop, "summary", "mart"), child("export", "summary"))
    shop.run("orders", "mart", "summary", data=frame(amounts), defs=shop.plain)
    assert shop.run("export").built == built


@pytest.mark.slow
def test_a_scheduled_rule_that_fails_later_reaches_what_was_built_from_that_data(shop):
    shop.contract(quality=[ADDS_UP])
    tables = copy(shop), copy(shop, "early"), copy(shop, "summary", "mart")
    shop.enforce(shop.ordinary(), *tables, child("export", "summary"), child("archive", "early"))
    shop.run("orders", "early")
    assert shop.run("orders", "mart", "summary", "export", data=frame([1, 1])).result.success
    assert shop.on_schedule(NIGHTLY).failed == {"adds_up"}
    assert shop.run("export", "archive").built == {"archive"}
    assert (is_noted(shop, "summary"), is_noted(shop, "early")) == (True, False)
    repair = shop.run("orders", "mart", "summary", "export", data=frame(GOOD))
    assert repair.result.success and repair.checks["adds_up"].passed


@pytest.mark.slow
def test_a_tighter_contract_does_not_reach_what_was_built_under_the_old_one(shop):
    assets = shop.ordinary(), copy(shop), child("export", "mart")
    shop.enforce(*assets)
    shop.run("orders", "mart")
    shop.contract(properties=[{**AMOUNT, "logicalTypeOptions": {"minimum": 2}}])
    shop.enforce(*assets)
    assert (shop.run("mart").built, shop.run("export").built) == (set(), {"export"})


@pytest.mark.slow
@pytest.mark.parametrize("change", ["rename", "wipe"])
def test_a_failed_scheduled_rule_outlives_a_new_id_and_a_wipe(shop, change):
    shop.contract(quality=[ADDS_UP])
    shop.enforce(shop.ordinary(), child())
    load(shop, [1, 1])()
    shop.on_schedule(NIGHTLY)
    if change == "rename":
        shop.contract({"id": "renamed"}, quality=[ADDS_UP])
        shop.enforce(shop.ordinary(), child())
    else:
        shop.instance.wipe_assets([dg.AssetKey("orders")])
    assert "adds_up" in shop.run("revenue").errors


def test_a_run_outside_the_guard_that_died_after_writing_voids_the_verdict(shop):
    shop.enforce(copy(shop, "orders", "raw", after=lambda: 1 / int(shop.data.amount.min() > 0)), child())
    shop.write(frame(), "raw")
    shop.run("orders")
    shop.write(frame(BAD), "raw")
    assert not shop.run("orders", data=frame(BAD), defs=shop.plain).result.success
    assert "amount.range" in shop.run("revenue").errors


def test_a_check_that_a_load_overtakes_is_made_again(shop):
    pending = [load(shop, BAD, checks=False)]

    class Slow(DuckDBResource):
        @contextmanager
        def get_connection(self):
            with super().get_connection() as connection:
                yield connection
            meanwhile(*(pending.pop() for _ in list(pending)))

    orders = dg.asset(name="orders")(lambda: shop.write(shop.data))
    shop.enforce(orders, definitions={"resources": {"duckdb": Slow(database=shop.database)}})
    assert shop.run("orders").failed == {"amount.range"}


@pytest.mark.slow
def test_a_partition_is_held_by_the_earlier_one_that_it_reads(shop):
    days = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-04")
    back = dg.AssetDep("orders", partition_mapping=dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1))
    shop.contract(properties=[AMOUNT, {"name": "day", "logicalType": "string", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=days, deps=[back]))
    for amount, built in ((-1, set()), (1, {"orders"})):
        data = pd.DataFrame({"amount": [amount, 1], "day": ["2024-03-01", "2024-03-02"]})
        assert shop.run("orders", partition_key="2024-03-01", data=data).built == {"orders"}
        assert shop.run("orders", partition_key="2024-03-02").built == built


@pytest.fixture
def stores(shop):
    shop.contract(properties=[AMOUNT, {"name": "store", "logicalType": "string", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=dg.DynamicPartitionsDefinition(name="stores")), child())
    return lambda *amounts: pd.DataFrame({"amount": amounts, "store": list("ab")[: len(amounts)]})


@pytest.mark.parametrize(("amount", "built"), [(1, {"revenue"}), (-1, set())])
def test_a_table_is_judged_whole_while_there_is_no_partition(shop, stores, amount, built):
    shop.write(stores(amount))
    assert shop.run("revenue").built == built


@pytest.mark.slow
def test_the_rows_of_a_deleted_partition_hold_until_they_are_gone(shop, stores):
    shop.instance.add_dynamic_partitions("stores", ["a", "b"])
    shop.run("orders", partition_key="a", data=stores(1))
    shop.run("orders", partition_key="b", data=stores(1, -1))
    shop.instance.delete_dynamic_partition("stores", "b")
    assert "outside every partition" in shop.run("revenue").errors
    shop.write(stores(1))
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_an_unchecked_run_that_spoils_another_partition_holds_the_reader_of_both(shop, stores):
    shop.instance.add_dynamic_partitions("stores", ["a", "b"])
    shop.run("orders", partition_key="a", data=stores(1))
    shop.run(dg.AssetSelection.assets("orders").without_checks(), partition_key="b", data=stores(-1, 1))
    assert "in partition a" in shop.run("revenue").errors


@pytest.fixture
def pages(shop):
    """Enforces with a webhook, and gives a function that ticks and returns what each new message says of the assets."""

    def tick():
        before, context = len(hook.taken), dg.build_sensor_context(shop.instance, definitions=shop.defs)
        shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context)
        return [(page["event"], page["held_back"], page["affected"]) for page in hook.taken[before:]]

    def start(*assets, **options):
        shop.enforce(*assets, channels={"*": cd.Webhook(hook.url)}, **options)
        assert tick() == []
        return tick

    with Hook() as hook:
        yield start


@pytest.mark.slow
def test_a_page_names_what_is_held_and_what_turns_out_to_be_affected(shop, pages):
    sent = []
    races = [list, lambda: meanwhile(load(shop, BAD), lambda: sent.extend(tick()))]
    mart, view = copy(shop, before=lambda: races and races.pop(0)()), copy(shop, "v", kind="VIEW", metadata=VIEW)
    readers = child("export", "mart"), child("feed", "v"), copy(shop, "older"), child("archive", "older")
    tick = pages(shop.ordinary(), mart, view, *readers)
    shop.run(dg.AssetSelection.all())
    shop.run("mart")
    assert sent == [("opened", ["mart", "older", "v", "feed"], [])]
    assert tick() == [("changed", ["older", "v", "export", "feed"], ["mart"])]
    load(shop, GOOD)()
    assert tick() == [("resolved", ["export"], ["mart"])]


@pytest.mark.slow
def test_nothing_is_said_to_be_held_back_when_nothing_blocks(shop, pages):
    tick = pages(shop.ordinary(), copy(shop), child(), block=False)
    shop.run("orders", "mart", data=frame(BAD))
    assert tick() == [("opened", [], ["mart"])]


@pytest.fixture
def frames(shop):
    """`mart` takes `orders` as a frame. The arguments are the other assets."""

    @dg.asset
    def mart(orders: pd.DataFrame) -> None: ...

    shop.contract(properties=[AMOUNT])
    resources = {"io_manager": DuckDBPandasIOManager(database=shop.database, schema="main")}
    return lambda *assets: shop.enforce(mart, *assets, definitions={"resources": resources})


@pytest.mark.slow
def test_an_argument_is_held_by_a_breach_that_only_its_own_guard_finds(shop, frames):
    frames(dg.AssetSpec("orders"))
    for amounts, built in ((GOOD, {"mart"}), (BAD, set()), (GOOD, {"mart"})):
        shop.write(frame(amounts)[["amount"]])
        assert shop.run("mart").built == built


@pytest.mark.slow
def test_an_argument_without_a_verdict_is_judged_after_a_load_that_failed(shop, frames):
    @dg.asset
    def orders() -> pd.DataFrame:
        return shop.data[["amount"]]

    frames(orders)
    load(shop, GOOD, checks=False)()
    assert not shop.run("orders", data=pd.DataFrame()).result.success
    assert shop.run("mart").built == {"mart"}


def test_a_value_is_stored_before_the_body_goes_on(shop):
    outs = {"orders": dg.AssetOut(), "mart": dg.AssetOut()}

    @dg.multi_asset(outs=outs, internal_asset_deps={"orders": set(), "mart": {dg.AssetKey("orders")}})
    def both():
        yield dg.Output(shop.data[["amount"]], "orders")
        yield dg.Output(shop.data[["amount"]], "mart")
        assert shop.sql("SELECT amount FROM mart") == shop.sql("SELECT amount FROM orders")

    shop.contract(properties=[AMOUNT])
    resources = {"io_manager": DuckDBPandasIOManager(database=shop.database, schema="main")}
    shop.enforce(both, definitions={"resources": resources})
    assert shop.run("orders", "mart", data=frame(BAD)).failed == {"amount.range"}
    assert "contracts/affected" in marks(shop, "mart")


@pytest.mark.slow
@pytest.mark.parametrize("value", [{"rows": 2}, [], frame()])
def test_an_overtaken_step_that_writes_and_also_returns_something_is_affected(shop, value):
    @dg.asset(deps=["orders"])
    def mart():
        meanwhile(load(shop, BAD))
        return value

    shop.enforce(shop.ordinary(), mart, child("export", "mart"))
    load(shop, GOOD)()
    assert (shop.run("mart").built, shop.run("export").built) == (set(), set())


@pytest.mark.slow
def test_a_step_that_builds_its_own_parent_fails_if_another_run_writes_that_too(shop):
    races = [lambda: meanwhile(lambda: shop.run("orders", "mart", data=frame(BAD))), list]

    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("mart", deps=["orders"])])
    def both():
        race = races.pop(0)
        race()
        shop.write(frame(BAD if race is list else GOOD))

    shop.enforce(both)
    assert shop.run("orders", "mart").built == {"orders"}


@pytest.mark.slow
def test_a_view_of_the_same_name_in_another_schema_does_not_make_a_table_a_view(shop):
    shop.enforce(shop.ordinary(), copy(shop), child("export", "mart"))
    shop.run("orders", "mart")
    shop.sql("CREATE SCHEMA bi; CREATE VIEW bi.mart AS FROM main.mart")
    load(shop, BAD)()
    assert shop.run("export").built == {"export"}


@pytest.mark.slow
def test_a_good_load_by_several_ops_fails_nobody(shop):
    write = dg.op(name="write")(lambda: shop.write(frame()))
    own_check = dg.op(name="own_check")(lambda after: dg.AssetCheckResult(passed=True))

    @dg.graph_asset(check_specs=[dg.AssetCheckSpec("own", asset="orders")])
    def orders():
        written = write()
        return {"result": written, "orders_own": own_check(written)}

    shop.enforce(orders, copy(shop, before=lambda: meanwhile(lambda: shop.run("orders"))))
    shop.run("orders")
    assert shop.run("mart").built == {"mart"}


@pytest.mark.slow
def test_a_check_that_could_not_run_does_not_date_the_next_breach_back(shop):
    shop.enforce(copy(shop), child("export", "mart"))
    shop.write(frame())
    shop.run("mart")
    shop.sql("DROP TABLE orders")
    assert shop.run("mart").built == set()
    shop.write(frame(BAD))
    assert (shop.run("mart").built, shop.run("export").built) == (set(), {"export"})


@pytest.mark.slow
@pytest.mark.parametrize("key", [None, "a"])
def test_a_foreign_key_is_judged_again_after_a_load_of_its_parent(shop, key):
    user = {"name": "user", "logicalType": "integer", "relationships": [{"to": "users.id"}]}
    store = {"name": "store", "logicalType": "string", "partitioned": True}
    shop.contract(tables={"orders": {"properties": [user, store]}, "users": {"properties": [{"name": "id"}]}})
    ids, orders = [1, 2], shop.ordinary(partitions_def=key and dg.StaticPartitionsDefinition([key]))
    shop.enforce(orders, shop.ordinary("users", lambda: pd.DataFrame({"id": ids})), child())
    rows = pd.DataFrame({"user": [1, 2], "store": "a"})
    assert shop.run(dg.AssetSelection.all(), data=rows, partition_key=key).result.success
    ids.pop()
    shop.run(dg.AssetSelection.assets("users").without_checks())
    assert "user.foreign_key" in shop.run("revenue").errors


@pytest.mark.slow
def test_a_reader_of_many_partitions_has_their_foreign_key_tried_on_the_whole_table_first(shop, monkeypatch):
    monkeypatch.setattr("contracts_dagster.orchestration.guard.inspection._MOST_AUDITS", 1)
    user = {"name": "user", "logicalType": "integer", "relationships": [{"to": "users.id"}]}
    store = {"name": "store", "logicalType": "string", "partitioned": True}
    shop.contract(tables={"orders": {"properties": [user, store]}, "users": {"properties": [{"name": "id"}]}})
    ids, orders = [1, 2, 3], shop.ordinary(partitions_def=dg.StaticPartitionsDefinition(["a", "b"]))
    shop.enforce(orders, shop.ordinary("users", lambda: pd.DataFrame({"id": ids})), child())
    shop.data = pd.DataFrame({"user": [1, 2], "store": ["a", "b"]})
    assert all(shop.run("orders", "users", partition_key=key).result.success for key in "ab")
    for sound in (True, False):
        ids.pop()
        shop.run(dg.AssetSelection.assets("users").without_checks())
        before, run = len(shop.verdicts()), shop.run("revenue")
        assert run.result.success == sound == (len(shop.verdicts()) == before)
    assert "user.foreign_key in partition b" in run.errors


def test_a_guarded_asset_can_be_called_like_a_function(shop):
    shop.enforce(dg.asset(name="orders")(lambda: 5))
    assert shop.defs.resolve_assets_def("orders")() == 5


@pytest.mark.slow
def test_a_body_that_goes_on_after_its_output_can_still_be_overtaken(shop):
    @dg.asset(deps=["orders"])
    def mart():
        yield dg.MaterializeResult()
        meanwhile(load(shop, BAD))

    shop.enforce(shop.ordinary(), mart, child("export", "mart"))
    load(shop, GOOD)()
    assert not shop.run("mart").result.success
    assert "export reads mart, which was built from orders" in shop.run("export").errors


@pytest.mark.slow
def test_a_bad_new_day_of_an_outside_table_does_not_reach_what_was_built_before_it(shop):
    days = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-03")
    shop.contract(properties=[AMOUNT, {"name": "day", "logicalType": "string", "partitioned": True}])
    shop.enforce(dg.AssetSpec("orders", partitions_def=days), copy(shop), child("export", "mart"))
    rows = pd.DataFrame({"amount": [1, -1], "day": ["2024-03-01", "2024-03-02"]})
    shop.write(rows[:1])
    assert shop.run("mart").built == {"mart"}
    shop.write(rows)
    assert (shop.run("mart").built, shop.run("export").built) == (set(), {"export"})


@pytest.mark.slow
def test_a_contracted_asset_that_unseen_data_overtakes_pages_for_itself(shop, pages):
    shop.contract(tables={"orders": {"properties": COLUMNS}, "mart": {"properties": [{"name": "amount"}]}})
    mart = copy(shop, before=lambda: meanwhile(load(shop, GOOD, checks=False), load(shop, GOOD)))
    tick = pages(shop.ordinary(), mart)
    load(shop, GOOD)()
    assert "may have broken" in shop.run("mart").errors
    assert tick() == [("opened", [], [])]


@pytest.mark.slow
def test_an_unchecked_run_that_spoils_another_partition_holds_the_reader_of_that_one(shop):
    letters = dg.StaticPartitionsDefinition(["a", "b"])
    shop.contract(properties=[AMOUNT, {"name": "store", "logicalType": "string", "partitioned": True}])
    shop.enforce(shop.ordinary(partitions_def=letters), child(partitions_def=letters))
    rows = pd.DataFrame({"amount": [1, 1], "store": ["a", "b"]})
    shop.run("orders", partition_key="b", data=rows)
    shop.run(dg.AssetSelection.assets("orders").without_checks(), partition_key="a", data=rows.assign(amount=[1, -1]))
    assert "in partition b" in shop.run("revenue", partition_key="b").errors


@pytest.mark.slow
def test_a_load_replaces_the_text_that_starts_with_its_day_whatever_its_offset(shop):
    days = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-03")
    shop.contract(properties=[{"name": "seen", "logicalType": "string", "partitioned": True}])
    shop.enforce(shop.audited(partitions_def=days))
    times = ["2024-03-01T21:30:00-05:00", "2024-03-02T12:00:00-05:00"]
    for time in times:
        assert shop.run("orders", partition_key=time[:10], data=pd.DataFrame({"seen": [time]})).result.success
    assert sorted(shop.sql("FROM orders")) == [(time,) for time in times]


def subsettable(body, **arguments):
    specs = [dg.AssetSpec("orders", skippable=True), dg.AssetSpec("mart", deps=["orders"], skippable=True)]
    return dg.multi_asset(name="both", specs=specs, can_subset=True, **arguments)(body)


@pytest.mark.parametrize(("tag", "calls"), [(None, 2), ("true", 2), ("false", 1)])
def test_a_multi_asset_is_split_with_a_warning_until_its_tag_says_whether_it_may_be(shop, recwarn, tag, calls):
    made = []

    def body(context):
        made.append(shop.write(frame()))
        yield from (dg.MaterializeResult(asset_key=key) for key in sorted(context.selected_asset_keys, reverse=True))

    shop.enforce(subsettable(body, op_tags={"contracts/waves": tag} if tag else None))
    assert any("contracts/waves" in str(warning.message) for warning in recwarn) == (tag is None)
    assert (shop.run("orders", "mart").built, len(made)) == ({"orders", "mart"}, calls)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The multi-asset")
def test_a_multi_asset_that_returns_its_outputs_is_called_once(shop):
    def body(context):
        shop.write(frame())
        return tuple(dg.MaterializeResult(asset_key=key) for key in sorted(context.selected_asset_keys, reverse=True))

    shop.enforce(subsettable(body))
    assert shop.run("orders", "mart").built == {"orders", "mart"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The multi-asset")
def test_a_parent_that_a_later_wave_writes_again_is_judged_again(shop):
    loads = [GOOD, BAD]

    def body(context):
        shop.write(frame(loads.pop(0)))
        yield dg.MaterializeResult(asset_key="orders")
        if dg.AssetKey("mart") in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key="mart")

    shop.enforce(subsettable(body), child("export", "mart"))
    assert (shop.run("orders", "mart").built, shop.run("export").built) == ({"orders"}, set())
