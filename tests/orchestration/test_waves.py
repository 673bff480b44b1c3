"""Multi-assets in plain Python that can be subset. Those of dbt are in test_dbt.py."""

import os
from pathlib import Path

import dagster as dg
import pytest

from contracts_dagster.orchestration.event_log.runs import step_failures
from contracts_dagster.orchestration.guard import run_end
from tests.orchestration.shop import BAD, COLUMNS, GOOD, OVERRIDE, Shop, child, frame

PARENTS = {"orders": [], "products": [], "revenue": ["orders"], "forecast": ["revenue"]}
EVERYTHING = (*PARENTS, "report", "brochure")
SELECTIONS = {
    "keys": lambda context: {key.path[0] for key in context.selected_asset_keys},
    "outputs": lambda context: context.op_execution_context.selected_output_names,
    "current": lambda _: {key.path[0] for key in dg.AssetExecutionContext.get().selected_asset_keys},
}


def multi_asset(function, **arguments):
    specs = [dg.AssetSpec(name, deps=parents) for name, parents in PARENTS.items()]
    return dg.multi_asset(name="models", specs=specs, can_subset=True, **arguments)(function)


def build(shop, names, calls):
    calls.append([name for name in PARENTS if name in names])
    for name in calls[-1]:
        shop.write(shop.data, name)
        yield dg.MaterializeResult(asset_key=name)


def enforce(shop, models, **arguments):
    return shop.enforce(models, child("report", "revenue"), child("brochure", "products"), **arguments)


def models_of(shop, calls, select=SELECTIONS["keys"], context_class=dg.AssetExecutionContext, **arguments):
    def models(context: context_class):
        context.log_event(dg.AssetObservation("logbook"))
        yield from build(shop, select(context), calls)

    return multi_asset(models, **arguments)


def run_error(run):
    (failure,) = (event for event in run.result.all_events if event.is_run_failure)
    return failure.event_specific_data.error.message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("select", "context_class"),
    [("keys", dg.OpExecutionContext), ("outputs", dg.AssetExecutionContext), ("current", dg.AssetExecutionContext)],
)
def test_only_what_a_breach_reaches_is_left_out(shop, select, context_class):
    enforce(shop, models_of(shop, calls := [], SELECTIONS[select], context_class))
    healthy = shop.run(*EVERYTHING)
    assert (healthy.result.success, healthy.built) == (True, set(EVERYTHING))
    assert calls == [["orders", "products"], ["revenue", "forecast"]]
    observed = [event.asset_key.path for event in healthy.result.get_asset_observation_events()]
    assert observed.count(["logbook"]) == 2

    breach = shop.run(*EVERYTHING, data=frame(BAD))
    assert (breach.built, breach.failed) == ({"orders", "products", "brochure"}, {"amount.range"})
    assert calls[2:] == [["orders", "products"]]


@pytest.mark.slow
def test_the_run_fails_without_checks_and_for_an_earlier_breach(shop):
    enforce(shop, models_of(shop, calls := []))
    unchecked = shop.run(dg.AssetSelection.assets(*EVERYTHING).without_checks(), data=frame(BAD))
    later = shop.run(*EVERYTHING[1:])
    assert (unchecked.built, later.built) == ({"orders", "products", "brochure"}, {"products", "brochure"})
    for run in (unchecked, later):
        assert not run.result.success
        assert "Held by a contract: forecast" in run_error(run) and "amount.range" in run_error(run)

    alone = shop.run("products", "revenue")
    assert alone.built == {"products"} and "revenue reads orders" in alone.errors
    calls.clear()
    assert shop.run(*EVERYTHING[1:], tags=OVERRIDE).result.success
    assert calls == [["products", "revenue", "forecast"]]


def test_a_step_that_fails_for_what_it_held_runs_the_checks_of_what_it_built(shop):
    enforce(shop, models_of(shop, []))
    run = shop.run(*PARENTS, data=frame(BAD))
    assert (run.built, run.failed) == ({"orders", "products"}, {"amount.range"})
    assert run.checks["order_id.unique"].passed
    assert [(it.step, it.cause) for it in step_failures(shop.instance, run.result.run_id)] == [("models", "refused")]


@pytest.mark.slow
def test_a_function_that_ignores_the_selection_is_called_once_or_not_at_all(shop):
    def with_context(context):
        context.log.info("building")
        yield from build(shop, PARENTS, calls)

    def without():
        yield from build(shop, PARENTS, calls)

    for function in (with_context, without):
        calls = []
        enforce(shop, multi_asset(function))
        assert shop.run(*EVERYTHING, data=frame(GOOD)).result.success
        assert shop.run(*EVERYTHING, data=frame(BAD)).built == {*PARENTS, "brochure"}
        assert "was built from orders" in shop.run("report").errors
        assert "revenue reads orders" in shop.run("products", "revenue").errors
        assert calls == [list(PARENTS)] * 2


@pytest.mark.slow
def test_a_function_that_reads_the_selection_and_does_not_heed_it_still_works(shop):
    def models(context):
        context.log.info(context.selected_asset_keys)
        yield from build(shop, PARENTS, calls)
        yield dg.AssetCheckResult(passed=True, asset_key="revenue")

    calls = []
    enforce(shop, multi_asset(models, check_specs=[dg.AssetCheckSpec("own", asset="revenue")]))
    run = shop.run(*EVERYTHING)
    assert (run.result.success, run.built, len(calls), run.checks["own"].passed) == (True, set(EVERYTHING), 1, True)
    assert shop.run(*EVERYTHING, data=frame(BAD)).built == {"orders", "products", "brochure"}
    assert shop.run("report").built == set()


def test_a_function_that_is_given_values_is_called_once(shop):
    outs = {name: dg.AssetOut(dagster_type=dg.Nothing, is_required=False) for name in PARENTS}
    deps = {name: {*map(dg.AssetKey, parents or ["rates"])} for name, parents in PARENTS.items()}

    @dg.multi_asset(outs=outs, internal_asset_deps=deps, can_subset=True)
    def models(context, rates):
        assert rates.pop() == 1
        yield from build(shop, SELECTIONS["keys"](context), calls)

    calls = []
    shop.enforce(models, dg.asset(name="rates")(lambda: [1]))
    assert shop.run("rates", *PARENTS).result.success
    assert calls == [list(PARENTS)]


@pytest.mark.slow
def test_an_error_ends_the_waves_and_is_retried(shop):
    def models(context):
        yield from build(shop, SELECTIONS["keys"](context), calls)
        if not context.retry_number:
            raise OSError("the network is down")

    calls = []
    enforce(shop, multi_asset(models, retry_policy=dg.RetryPolicy(1)))
    assert shop.run(*EVERYTHING).result.success
    assert calls == [["orders", "products"], ["orders", "products"], ["revenue", "forecast"]]


def test_checks_run_alone_in_one_call(shop):
    def models(context):
        calls.append(context.selected_asset_keys)
        yield from (dg.AssetCheckResult(passed=True, asset_key=k.asset_key) for k in context.selected_asset_check_keys)

    calls, specs = [], [dg.AssetCheckSpec("own", asset=name) for name in ("orders", "revenue")]
    enforce(shop, multi_asset(models, check_specs=specs))
    run = shop.run(dg.AssetSelection.checks(*(spec.key for spec in specs)))
    assert (run.result.success, len(run.evaluations), calls) == (True, 2, [set()])


@pytest.mark.slow
def test_a_multi_asset_that_dagster_splits_around_another_asset(shop):
    specs = [
        dg.AssetSpec("products"),
        dg.AssetSpec("orders", deps=["brochure"]),
        dg.AssetSpec("revenue", deps=["orders"]),
    ]

    @dg.multi_asset(specs=specs, can_subset=True)
    def models(context):
        for name in (name for name in ("products", "orders", "revenue") if name in SELECTIONS["keys"](context)):
            yield from build(shop, [name], [])

    shop.enforce(models, child("brochure", "products"))
    assert shop.run(dg.AssetSelection.all()).built == {"products", "brochure", "orders", "revenue"}
    breach = shop.run(dg.AssetSelection.all(), data=frame(BAD))
    assert (breach.result.success, breach.built) == (False, {"products", "brochure", "orders"})


@pytest.mark.slow
def test_only_the_breached_partition_is_held(shop):
    def models(context):
        shop.data = frame([1.0, -1.0], region=["EU", "US"])
        yield from build(shop, SELECTIONS["keys"](context), [])

    shop.contract(properties=[*COLUMNS, {"name": "region", "logicalType": "string", "partitioned": True}])
    shop.enforce(multi_asset(models, partitions_def=dg.StaticPartitionsDefinition(["EU", "US"])))
    good, bad = (shop.run(*PARENTS, partition_key=region) for region in ("EU", "US"))
    assert (good.result.success, good.built) == (True, set(PARENTS))
    assert (bad.result.success, bad.built, bad.failed) == (False, {"orders", "products"}, {"amount.range"})
    assert bad.checks["amount.range"].partition == "US"


def test_the_users_resources_are_torn_down_before_the_run_fails(shop):
    @dg.resource
    def api():
        yield None
        closed.append(True)

    closed, models = [], models_of(shop, [], required_resource_keys={"api"})
    enforce(shop, models, definitions={"resources": {**shop.resources, "api": api}})
    assert run_end.AssetsHeldError.__name__ in run_error(shop.run(*EVERYTHING, data=frame(BAD)))
    assert closed == [True]


def in_processes():
    shop = Shop(Path(os.environ["SHOP"]), None)
    shop.data = frame(BAD)
    job = dg.define_asset_job("job", dg.AssetSelection.all().without_checks(), executor_def=dg.multiprocess_executor)
    return enforce(shop, models_of(shop, []), definitions={"jobs": [job]}).resolve_job_def("job")


@pytest.mark.slow
def test_the_run_fails_under_the_multiprocess_executor(shop, monkeypatch):
    monkeypatch.setenv("SHOP", str(shop.folder))
    with (
        dg.instance_for_test({"telemetry": {"enabled": False}}) as instance,
        dg.execute_job(dg.reconstructable(in_processes), instance) as result,
    ):
        built = {event.asset_key.path[0] for event in result.get_asset_materialization_events()}
        assert (result.success, built) == (False, {"orders", "products", "brochure"})
        (failure,) = (event for event in result.all_events if event.is_run_failure)
        assert "Held by a contract: forecast" in failure.event_specific_data.error.message
