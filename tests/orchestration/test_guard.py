from datetime import timedelta

import dagster as dg
import pytest
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from contracts_dagster.orchestration.event_log.runs import step_failures
from contracts_dagster.orchestration.event_log.verdicts import overrides
from tests.contract_files import custom
from tests.orchestration import children
from tests.orchestration.shop import AMOUNT, BAD, GOOD, LATENCY, ORDER_ID, OVERRIDE, child, frame


@pytest.mark.slow
def test_a_breach_holds_children_in_its_own_run_and_later_ones_until_repaired(shop):
    shop.enforce(shop.ordinary(), child(), dg.asset(name="unrelated")(lambda: None))
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}
    breach = shop.run("orders", "revenue", data=frame(BAD))
    assert (breach.built, breach.failed) == ({"orders"}, {"amount.range"})
    refused = shop.run("revenue", "unrelated")
    assert refused.built == {"unrelated"}
    for words in ("amount.range", "1 of 2 rows", "order-events 1.0.0", "orders-team", "contracts/override"):
        assert words in refused.errors
    assert [
        failure.cause for run in (breach, refused) for failure in step_failures(shop.instance, run.result.run_id)
    ] == [
        "breach",
        "refused",
    ]
    assert shop.run("orders", "revenue", data=frame(GOOD)).built == {"orders", "revenue"}


@pytest.mark.slow
def test_every_kind_of_asset_is_held_and_then_runs_as_before(shop):
    shop.enforce(shop.ordinary(), *children.ASSETS)
    shop.run("orders", data=frame(BAD))
    held = shop.run(*children.KEYS)
    assert held.built == set()
    assert {failure.cause for failure in step_failures(shop.instance, held.result.run_id)} == {"refused"}
    config = {"ops": {"graph": {"ops": {"first": {"config": {"n": 4}}}}}}
    repaired = shop.run("orders", *children.KEYS, data=frame(GOOD), run_config=config)
    assert repaired.built == {"orders", *children.KEYS}
    assert repaired.result.output_for_node("graph") == 5


def test_an_op_that_a_guarded_graph_shares_with_others_stays_free_there(shop):
    free = dg.graph_asset(name="free")(lambda: children.increment(children.first()))
    shop.enforce(shop.ordinary(), *children.ASSETS, free)
    dg.Definitions.validate_loadable(shop.defs)
    shop.run("orders", data=frame(BAD))
    assert shop.run("graph", "free").built == {"free"}


def test_only_the_selected_outputs_of_a_multi_asset_count(shop):
    @dg.multi_asset(specs=[dg.AssetSpec("reads", deps=["orders"]), dg.AssetSpec("apart")], can_subset=True)
    def both(context):
        yield from (dg.MaterializeResult(asset_key=key) for key in context.selected_asset_keys)

    shop.enforce(shop.ordinary(), both)
    shop.run("orders", data=frame(BAD))
    assert (shop.run("apart").built, shop.run("reads").built) == ({"apart"}, set())


@pytest.mark.parametrize(("amounts", "built"), [(GOOD, {"orders", "revenue"}), (BAD, {"orders"})])
def test_a_run_without_checks_is_judged_on_the_spot(shop, amounts, built):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders")
    assert shop.run(dg.AssetSelection.all().without_checks(), data=frame(amounts)).built == built
    assert [verdict.occasion for verdict in shop.verdicts()] == ["check", "guard"]


def test_a_settled_parent_is_not_read_again(shop):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders")
    (shop.folder / "shop.duckdb").unlink()
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_an_edited_contract_is_applied_to_the_data_that_is_there(shop):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders")
    shop.contract(properties=[{**AMOUNT, "logicalTypeOptions": {"minimum": 2}}])
    shop.enforce(shop.ordinary(), child())
    assert shop.run("revenue").built == set()
    shop.contract(properties=[ORDER_ID], top={"version": "1.1.0"})
    shop.enforce(shop.ordinary(), child())
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_a_producer_that_died_after_writing_voids_the_old_verdict(shop):
    @dg.asset
    def orders():
        shop.write(shop.data)
        assert shop.data.amount.min() > 0

    shop.enforce(orders, child())
    shop.run("orders")
    died = shop.run("orders", data=frame(BAD))
    assert [(failure.cause, failure.error) for failure in step_failures(shop.instance, died.result.run_id)] == [
        ("crash", "AssertionError")
    ]
    assert "amount.range" in shop.run("revenue").errors


@pytest.mark.slow
def test_a_pass_of_other_checks_clears_nothing(shop):
    shop.contract({"slaProperties": [LATENCY]})
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame(BAD))
    assert shop.on_schedule("*/5 * * * *").failed == set()
    assert (
        shop.run(dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey("orders"), "order_id.unique"))).failed == set()
    )
    assert shop.run("revenue").built == set()
    shop.write(frame(GOOD))
    shop.run(dg.AssetSelection.checks_for_assets("orders"))
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.slow
def test_a_check_that_could_not_run_is_tried_again(shop):
    shop.enforce(dg.asset(name="orders")(lambda: None), child())
    assert shop.run("orders", "revenue").built == {"orders"}
    assert "does not exist" in shop.run("revenue").errors
    shop.write(frame())
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.parametrize(("blocking", "built"), [(False, {"orders", "revenue"}), (True, {"orders"})])
def test_late_data_flows_unless_its_promise_blocks(shop, blocking, built):
    shop.contract({"slaProperties": [{**LATENCY, **custom(blocking=blocking)}]})
    shop.enforce(shop.ordinary(), child())
    late = shop.run("orders", "revenue", data=frame(age=timedelta(hours=3)))
    assert (late.built, late.failed) == (built, {"created_at.freshness"})
    assert shop.run("revenue").built == built - {"orders"}


@pytest.mark.slow
def test_an_override_is_recorded_with_its_reason_and_lasts_one_run(shop):
    shop.enforce(shop.ordinary(), child(), *children.ASSETS)
    same = shop.run("orders", "revenue", data=frame(BAD), tags=OVERRIDE)
    assert (same.built, same.failed) == ({"orders", "revenue"}, {"amount.range"})
    later = shop.run("graph", tags={**OVERRIDE, "user": "ana@example.com"})
    assert later.built == {"graph"}
    assert shop.run("revenue").built == shop.run("revenue", tags={"contracts/override": " "}).built == set()
    shop.run("orders", "revenue", data=frame(GOOD), tags=OVERRIDE)
    found = list(overrides(shop.instance))
    assert found == list(overrides(shop.instance, dg.AssetKey("orders")))
    assert [(o.children, o.clauses, o.reason, o.run_id, o.user) for o in found] == [
        (("revenue",), ("amount.range",), "month end", same.result.run_id, None),
        (("graph",), ("amount.range",), "month end", later.result.run_id, "ana@example.com"),
    ]


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_without_blocking_a_breach_is_only_reported(shop, producer):
    shop.enforce(getattr(shop, producer)(), child(), block=False)
    run = shop.run("orders", "revenue", data=frame(BAD))
    assert (run.result.success, run.built, run.failed) == (True, {"orders", "revenue"}, {"amount.range"})
    assert shop.run("revenue").built == {"revenue"}
    assert shop.sql("SELECT min(amount) FROM orders") == [(-9,)]
    assert not any(spec.blocking for spec in shop.check_specs().values())


def test_a_refusal_is_not_retried(shop):
    shop.enforce(shop.ordinary(), child(retry_policy=dg.RetryPolicy(max_retries=2)))
    shop.run("orders", data=frame(BAD))
    assert not [event for event in shop.run("revenue").result.all_events if event.is_step_up_for_retry]


def test_schedules_and_sensors_that_target_an_asset_run_the_guarded_one(shop):
    revenue, report = child(), child("report")
    schedule = dg.ScheduleDefinition(name="nightly", cron_schedule="0 1 * * *", target=revenue)
    sensor = dg.SensorDefinition("watch", evaluation_fn=lambda: None, target=[report])
    shop.enforce(shop.ordinary(), revenue, definitions={"schedules": [schedule], "sensors": [sensor]})
    shop.run("orders", data=frame(BAD))
    for name in (schedule.job_name, sensor.job_name):
        assert "amount.range" in shop.execute(shop.defs.resolve_job_def(name)).errors


@pytest.mark.filterwarnings("ignore::dagster.BetaWarning")
def test_a_parent_named_without_its_prefix_is_still_guarded(shop):
    shop.enforce(shop.ordinary(key_prefix="sales"), child())
    shop.run(["sales", "orders"], data=frame(BAD))
    assert "amount.range" in shop.run("revenue").errors


def test_the_definitions_that_were_given_stay_unguarded(shop):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame(BAD))
    assert shop.run("revenue", defs=shop.plain).built == {"revenue"}


@pytest.mark.slow
@pytest.mark.parametrize("reachable", [True, False])
def test_another_code_location_is_held_by_the_owners_verdict(shop, reachable):
    shop.enforce(shop.ordinary())
    resources = {"duckdb": DuckDBResource(database=shop.database)} if reachable else {}
    shop.contract({"version": "1.0.1"})
    theirs = cd.enforce(dg.Definitions([child()], resources=resources), shop.contracts, elsewhere=["order-events"])
    assert not theirs.resolve_asset_graph().asset_check_keys
    shop.run("orders", data=frame(BAD))
    assert "amount.range" in shop.run("revenue", defs=theirs).errors
    shop.run("orders", data=frame(GOOD))
    assert shop.run("revenue", defs=theirs).built == {"revenue"}
    shop.run("orders", data=frame(BAD), defs=shop.plain)
    assert ("amount.range" if reachable else "has no verdict") in shop.run("revenue", defs=theirs).errors
    assert len(shop.verdicts()) == 2


def blocking_rule(query):
    return [{"id": "extra", "type": "sql", "query": query, "mustBe": 0, "severity": "error", **custom(blocking=True)}]


@pytest.mark.parametrize(
    ("data", "owners", "ours", "words"),
    [
        (BAD, [], [], "amount.range"),
        (GOOD, blocking_rule("SELECT count(*) FROM nowhere"), [], "extra"),
        (GOOD, [], blocking_rule("SELECT 0"), "no verdict on extra of the copy here, which is 1.1.0"),
    ],
    ids=["a breach", "an error", "a clause that only the copy has"],
)
def test_a_refusal_elsewhere_names_the_version_that_the_owner_judged(shop, data, owners, ours, words):
    shop.contract({"version": "1.1.0"}, quality=ours)
    theirs = cd.enforce(dg.Definitions([child()]), shop.contracts, elsewhere=["order-events"])
    shop.contract({"version": "1.4.0"}, quality=owners)
    shop.enforce(shop.ordinary())
    shop.run("orders", data=frame(data))
    refusal = shop.run("revenue", defs=theirs).errors
    assert ("order-events 1.4.0" in refusal, words in refusal, "order-events 1.1.0" in refusal) == (True, True, False)


def test_assets_that_share_one_graph_are_guarded(shop):
    @dg.graph(ins={"after": dg.GraphIn()})
    def shared(after):
        return children.first(after=after)

    def made(name):
        keys = {
            "keys_by_input_name": {"after": dg.AssetKey("orders")},
            "keys_by_output_name": {"result": dg.AssetKey(name)},
        }
        return dg.AssetsDefinition.from_graph(shared, **keys)

    shop.enforce(shop.ordinary(), made("a"), made("b"))
    shop.run("orders", data=frame(BAD))
    assert shop.run("a", "b").errors.count("amount.range") == 2
