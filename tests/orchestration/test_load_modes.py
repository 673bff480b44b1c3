"""Appends, merges and diverted rows in Dagster: what is shown, who is told, and which readers are held."""

import json
import os
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

import contracts_dagster as cd
from contracts_dagster.orchestration import judging
from contracts_dagster.orchestration.event_log.runs import origin_of
from tests.contract_files import custom
from tests.incidents.servers import Hook
from tests.orchestration.shop import AMOUNT, Shop, child

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
REGION = {"name": "region", "logicalType": "string", "partitioned": True}
REGIONS = dg.StaticPartitionsDefinition(["EU", "US"])


def orders(*rows):
    return pd.DataFrame(rows, columns=["id", "amount", "region"][: len(rows[0]) if rows else 3])


@pytest.fixture
def scans(monkeypatch):
    """The names of the checks that were judged on the published table."""
    found, audit = [], judging._audit

    def counted(context, binding, work, *others):
        found.extend(clause.name for clauses in work.values() for clause in clauses)
        return audit(context, binding, work, *others)

    monkeypatch.setattr(judging, "_audit", counted)
    return found


def metadata(run):
    (event,) = run.result.asset_materializations_for_node("orders")
    return {name: entry.value for name, entry in event.metadata.items()}


def test_a_mode_that_cannot_work_is_refused_when_definitions_load(shop):
    with pytest.raises(cd.ContractError, match=r'no mode `upsert`.*"merge"'):
        shop.audited(mode="upsert")
    with pytest.raises(cd.ContractError, match="primaryKey: true"):
        shop.audited(mode="merge")


@pytest.mark.slow
def test_diverted_rows_warn_the_owner_and_hold_no_reader(shop, scans):
    shop.contract(properties=[ID, AMOUNT], **custom(divertUpTo=1))
    with Hook() as hook:
        defs, cursors = shop.enforce(shop.audited(mode="append"), child(), channels={"*": cd.Webhook(hook.url)}), [None]

        def tick():
            with dg.build_sensor_context(shop.instance, cursors[-1], definitions=defs) as context:
                cursors.append(defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor)

        tick()
        run = shop.run("orders", "revenue", data=orders((1, 1.5), (2, -2.5)))
        assert (run.built, run.failed) == ({"orders", "revenue"}, {"amount.range"})
        assert (run.checks["amount.range"].severity.value, metadata(run)["contracts/diverted_rows"]) == ("WARN", 1)
        assert shop.sql(f"SELECT id FROM ({metadata(run)['contracts/diverted_query']})") == [(2,)]
        assert shop.run("revenue").built == {"revenue"}
        tick()
        run = shop.run("orders", data=orders((3, 3.5)))
        assert (metadata(run)["contracts/diverted_rows"], run.checks["diverted"].metadata["value"].value) == (0, 0)
        tick()
    assert (hook.events, scans) == ([("notice", ["amount.range"]), ("notice", [])], [])


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["adopted", "published with block=False", "a stricter contract"])
def test_a_good_load_clears_no_bad_row_that_stays_and_a_repair_does(shop, origin, scans):
    strict = origin != "a stricter contract"
    shop.contract(properties=[ID, AMOUNT if strict else {"name": "amount", "logicalType": "number"}])
    if origin == "adopted":
        shop.write(orders((1, -1.5)))
    else:
        shop.enforce(shop.audited(mode="merge"), child(), block=not strict)
        assert shop.run("orders", data=orders((1, -1.5))).built == {"orders"}
    shop.contract(properties=[ID, AMOUNT])
    shop.enforce(shop.audited(mode="merge"), child())
    run = shop.run("orders", "revenue", data=orders((2, 2.5)))
    assert (run.built, run.failed) == ({"orders"}, {"amount.range"})
    assert shop.run("revenue").built == set()
    scans.clear()
    assert shop.run("orders", "revenue", data=orders((1, 1.5))).built == {"orders", "revenue"}
    assert scans == ["amount.range"]


@pytest.mark.slow
def test_an_append_does_not_vouch_for_rows_whose_parent_has_changed(shop):
    referring = {"name": "amount", "logicalType": "integer", "relationships": [{"to": "prices.id"}]}
    shop.contract(tables={"orders": {"properties": [ID, referring]}, "prices": {"properties": [ID]}})
    prices = [5, 6]
    shop.enforce(shop.audited(mode="append"), shop.audited("prices", lambda: pd.DataFrame({"id": prices})), child())
    assert shop.run("prices", "orders", data=orders((1, 5))).failed == set()
    prices.remove(5)
    run = shop.run("prices", "orders", "revenue", data=orders((2, 6)))
    assert (run.built, run.failed) == ({"prices", "orders"}, {"amount.foreign_key"})


def test_an_empty_append_clears_no_partition(shop):
    shop.contract(properties=[ID, AMOUNT, REGION])
    shop.write(orders((1, -1.5, "EU")))
    shop.enforce(shop.audited(mode="append", partitions_def=REGIONS), child(partitions_def=REGIONS))
    run = shop.run("orders", "revenue", partition_key="EU", data=orders())
    assert (run.built, run.failed) == ({"orders"}, {"amount.range"})


@pytest.mark.slow
def test_a_merge_keeps_true_the_partition_that_a_row_leaves(shop):
    shop.contract(
        properties=[ID, AMOUNT, REGION], quality=[{"id": "some", "metric": "rowCount", "mustBeGreaterThan": 0}]
    )
    shop.write(orders((1, -1.5, "EU"), (2, 2.5, "EU")))
    shop.enforce(shop.audited(mode="merge", partitions_def=REGIONS), child(partitions_def=REGIONS))
    assert shop.run("revenue", partition_key="EU").built == set()
    assert shop.run("orders", partition_key="US", data=orders((1, 1.5, "US"))).built == {"orders"}
    left = [verdict for verdict in shop.verdicts() if verdict.partition == "EU"][-1]
    assert (left.rows, {outcome.status for outcome in left.outcomes}) == (1, {"pass"})
    assert shop.run("revenue", partition_key="EU").built == {"revenue"}
    emptying = shop.run("orders", partition_key="US", data=orders((2, 2.5, "US")))
    assert emptying.built == set() and "out of the partition EU, which would break some" in emptying.errors


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["replace", "append", "merge"])
def test_each_day_of_a_range_reports_its_own_diverted_rows(shop, mode):
    shop.contract(properties=[ID, AMOUNT, {**REGION, "name": "day", "logicalType": "date"}], **custom(divertUpTo=1))
    days, keys = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-04"), ["2024-03-01", "2024-03-02"]
    shop.enforce(shop.audited(mode=mode, partitions_def=days, backfill_policy=dg.BackfillPolicy.single_run()))
    span = {f"dagster/asset_partition_range_{end}": key for end, key in zip(("start", "end"), keys, strict=True)}
    for first in (0, 3):
        data = orders((first, 1.5), (first + 1, 2.5), (first + 2, -3.5)).assign(day=pd.to_datetime([*keys, keys[1]]))
        run = shop.run("orders", tags=span, data=data)
        counts = {it.partition: it.metadata["value"].value for it in run.evaluations if it.check_name == "diverted"}
        assert (run.built, counts) == ({"orders"}, {keys[0]: 0, keys[1]: 1})
        assert [(it.check_name, it.partition) for it in run.evaluations if not it.passed] == [("amount.range", keys[1])]
    assert shop.sql("SELECT count(*) FROM orders") == [(2 if mode == "replace" else 4,)]


@pytest.mark.slow
def test_checks_alone_judge_nothing_that_needs_a_load(shop):
    drift = {"id": "volume", "type": "custom", "engine": "drift", "implementation": {"measure": "rowCount"}}
    shop.contract(properties=[ID, {**AMOUNT, **custom(immutable=True)}], quality=[drift], **custom(divertUpTo=1))
    shop.enforce(shop.audited(mode="append"), child())
    shop.run("orders", data=orders((1, 1.5)))
    run = shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert set(shop.check_specs()) - set(run.checks) == {"volume", "amount.immutable", "diverted"}
    profiled = [any(outcome.profile for outcome in verdict.outcomes) for verdict in shop.verdicts()]
    assert (run.failed, profiled, shop.run("revenue").built) == (set(), [True, False], {"revenue"})


def test_a_retry_after_a_death_just_past_the_commit_adds_nothing_and_reports_it_all(shop, monkeypatch):
    shop.contract(properties=[{**ID, "primaryKey": False}, AMOUNT], **custom(divertUpTo=1))
    shop.enforce(shop.audited(mode="append", retry_policy=dg.RetryPolicy(max_retries=1)), child())

    def die(*_, **__):
        monkeypatch.undo()
        raise OSError("the event log is down")

    monkeypatch.setattr("contracts_dagster.orchestration.loads._metadata", die)
    run = shop.run("orders", "revenue", data=orders((1, 1.5), (2, -2.5)))
    assert (run.built, run.failed) == ({"orders", "revenue"}, {"amount.range"})
    assert run.result.run_id in metadata(run)["contracts/already_published"]
    assert shop.sql("SELECT id FROM orders UNION ALL SELECT id FROM contracts_quarantine.orders_diverted") == [
        (1,),
        (2,),
    ]


@pytest.mark.slow
def test_a_backfill_appends_each_partition_once_and_a_re_execution_is_part_of_it(shop):
    shop.contract(properties=[{**ID, "primaryKey": False}, AMOUNT, REGION])
    shop.enforce(shop.audited(mode="append", partitions_def=REGIONS))
    options = {"partition_key": "EU", "data": orders((1, 1.5, "EU"))}
    first = shop.run("orders", tags={"dagster/backfill": "one"}, **options).result.dagster_run
    assert shop.run("orders", tags={"dagster/backfill": "one"}, **options).built == {"orders"}
    assert shop.sql("SELECT count(*) FROM orders") == [(1,)]
    shop.run("orders", tags={"dagster/backfill": "two"}, **options)
    assert shop.sql("SELECT count(*) FROM orders") == [(2,)]
    again = dg.DagsterRun("job", root_run_id=first.run_id, parent_run_id=first.run_id)
    assert origin_of(shop.instance, again) == (first.run_id, "one")


@pytest.mark.slow
@pytest.mark.parametrize("stored", [None, "DECIMAL(9, 2)"])
def test_a_partition_keeps_its_rows_when_its_number_is_spelled_otherwise(shop, stored):
    shop.contract(properties=[{"name": "size", "logicalType": "number", "partitioned": True}])
    if stored:
        shop.sql(f"CREATE TABLE orders (size {stored})")
    shop.enforce(shop.audited(partitions_def=dg.StaticPartitionsDefinition(["1", "1.5"])))
    for size in (1, 1.5, 1):
        assert shop.run("orders", data=pd.DataFrame({"size": [size]}), partition_key=str(size)).result.success
    assert shop.sql("FROM orders ORDER BY size") == [(1,), (1.5,)]


@pytest.mark.slow
def test_the_owner_hears_of_each_partition_that_diverted_rows_before_the_warning_ends(shop):
    shop.contract(properties=[ID, AMOUNT, REGION], **custom(divertUpTo=1))
    with Hook() as hook:
        asset, cursor = shop.audited(mode="append", partitions_def=REGIONS), None
        defs = shop.enforce(asset, channels={"*": cd.Webhook(hook.url)})
        for row in ((1, -1.5, "EU"), (2, -1.5, "US"), (3, 1.5, "US")):
            shop.run("orders", data=orders(row, (row[0] + 10, 1.5, row[2])), partition_key=row[2])
            with dg.build_sensor_context(shop.instance, cursor, definitions=defs) as context:
                cursor = defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor
    assert ["US" in str(message) for message in hook.taken] == [False, True]


def test_a_breach_in_the_earlier_rows_does_not_hide_what_the_load_diverted(shop):
    shop.contract(properties=[ID, AMOUNT], **custom(divertUpTo=1))
    shop.write(orders((9, -9.5)))
    shop.enforce(shop.audited(mode="append"))
    check = shop.run("orders", data=orders((1, 1.5), (2, -2.5))).checks["amount.range"]
    assert check.severity.value == "ERROR" and "orders_diverted" in check.description
    assert [(it.rows, it.rows_of_load) for it in shop.verdicts()] == [(2, False), (1, True)]


@pytest.mark.slow
def test_a_consumers_edited_rule_is_held_to_the_earlier_rows(shop):
    for known, row, failed in (([1, 3], (1, 3), set()), ([1], (2, 1), {"finance.amount.known"})):
        rule = {"id": "known", "element": "orders.amount", "metric": "invalidValues", "mustBe": 0}
        use = {"contract": "order-events", "version": "*", "quality": [rule | {"arguments": {"validValues": known}}]}
        consumer = {"consumer": "finance", "owner": "finance-team", "uses": [use]}
        (shop.folder / "contracts" / "finance.consumer.yaml").write_text(json.dumps(consumer))
        shop.contract(properties=[ID, AMOUNT])
        shop.enforce(shop.audited(mode="append"))
        assert shop.run("orders", data=orders(row)).failed == failed


def appending():
    shop = Shop(Path(os.environ["SHOP"]), None)
    shop.data = orders((1, 1.5), (2, -2.5))
    job = dg.define_asset_job("job", "orders", executor_def=dg.in_process_executor)
    return shop.enforce(shop.audited(mode="append"), definitions={"jobs": [job]}).resolve_job_def("job")


@pytest.mark.slow
def test_a_re_execution_adds_nothing_and_a_new_run_does(shop, monkeypatch):
    shop.contract(properties=[{"name": "id"}, AMOUNT], **custom(divertUpTo=1))
    monkeypatch.setenv("SHOP", str(shop.folder))
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        last, counts = None, []
        for again in (False, True, False):
            options = dg.ReexecutionOptions(last) if again else None
            with dg.execute_job(dg.reconstructable(appending), instance, reexecution_options=options) as result:
                assert result.success
                last = result.run_id
            counts += shop.sql("SELECT (FROM orders SELECT count()), count() FROM contracts_quarantine.orders_diverted")
    assert counts == [(1, 1), (1, 1), (2, 2)]
