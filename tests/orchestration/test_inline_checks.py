"""An asset's checks run in its own step where that changes nothing else, and in a step of their own otherwise."""

import pickle
import sys
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.errors import DagsterExecutionInterruptedError
from dagster._core.execution.api import create_execution_plan, execute_run
from dagster._core.execution.plan.active import ActiveExecution
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.retries import RetryMode
from dagster_duckdb import DuckDBResource
from dagster_duckdb_pandas import DuckDBPandasIOManager

from contracts_dagster.orchestration.event_log import runs
from contracts_dagster.orchestration.guard import check_steps
from contracts_dagster.orchestration.internals import inlining
from tests.orchestration.shop import BAD, COLUMNS, ORDER_ID, Run, child, frame

ORDERS = dg.AssetSelection.assets("orders")
RANGE = dg.AssetCheckKey(dg.AssetKey("orders"), "amount.range")


def steps(run):
    return {event.step_key for event in run.result.all_events if event.is_step_start}


def failed_steps(run):
    return {event.step_key for event in run.result.all_events if event.is_step_failure}


def returned(**arguments):
    @dg.asset(**arguments)
    def orders() -> pd.DataFrame:
        return frame()

    return orders


@pytest.mark.slow
def test_one_step_builds_and_checks_and_a_breach_fails_the_step_of_the_checks(shop):
    shop.enforce(shop.ordinary(), child())
    good, bad = shop.run("orders", "revenue"), shop.run("orders", "revenue", data=frame(BAD))
    assert (steps(good), good.checks.keys(), good.failed) == ({"orders", "revenue"}, shop.check_specs().keys(), set())
    assert (failed_steps(bad), bad.built, bad.failed) == ({"orders_contract"}, {"orders"}, {"amount.range"})
    assert (len(bad.evaluations), len(shop.verdicts()), bad.checks["amount.range"].blocking) == (
        len(good.checks),
        2,
        True,
    )
    built = shop.instance.fetch_materializations(dg.AssetKey("orders"), 1).records[0]
    assert bad.checks["amount.range"].target_materialization_data.storage_id == built.storage_id
    assert [failure.cause for failure in runs.step_failures(shop.instance, bad.result.run_id)] == ["breach"]


def test_a_breach_raises_what_dagster_raises_for_a_step_of_checks(shop):
    shop.data, errors = frame([-1, None]), []
    for tag in ("true", "false"):
        job = shop.enforce(shop.ordinary(op_tags={"contracts/inline": tag})).resolve_implicit_global_asset_job_def()
        with pytest.raises(dg.DagsterError) as caught:
            job.execute_in_process(instance=shop.instance)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1] and "amount.range" in errors[0][1]


@pytest.mark.parametrize(
    ("selection", "started", "checked"),
    [
        (["orders_contract"], {"orders_contract"}, True),
        (["orders"], {"orders"}, False),
        (["orders", "orders_contract"], {"orders"}, True),
        (["orders_contract*"], {"orders_contract", "revenue"}, True),
        (["*revenue"], {"orders", "revenue"}, True),
    ],
)
def test_an_op_selection_may_name_either_op(shop, selection, started, checked):
    shop.write(frame())
    job = shop.enforce(shop.ordinary(), child()).resolve_implicit_global_asset_job_def()
    run = shop.execute(job, op_selection=selection)
    assert (run.result.success, steps(run), bool(run.checks)) == (True, started, checked)


@pytest.mark.slow
def test_any_selection_runs_just_what_it_names(shop):
    class Settings(dg.Config):
        day: str

    @dg.asset
    def orders(config: Settings, export: int, duckdb: DuckDBResource) -> None:
        shop.write(frame())

    shop.enforce(orders, dg.asset(name="export")(lambda: 1))
    config = {"ops": {"orders": {"config": {"day": "Monday"}}}}
    unchecked = shop.run((ORDERS | dg.AssetSelection.assets("export")).without_checks(), run_config=config)
    assert (unchecked.built, unchecked.checks, shop.verdicts()) == ({"export", "orders"}, {}, [])
    one = shop.run(ORDERS.upstream().without_checks() | dg.AssetSelection.checks(RANGE), run_config=config)
    assert (steps(one), list(one.checks)) == ({"export", "orders"}, ["amount.range"])
    # With neither its config nor its input.
    alone = shop.run(dg.AssetSelection.checks(RANGE))
    assert (steps(alone), alone.built, list(alone.checks)) == ({"orders_contract"}, set(), ["amount.range"])


def test_jobs_of_every_selection_load_together(shop):
    selections = {"a": ORDERS, "b": ORDERS.without_checks(), "c": dg.AssetSelection.checks(RANGE)}
    selections["d"] = dg.AssetSelection.checks_for_assets("orders")
    jobs = [dg.define_asset_job(name, selection) for name, selection in selections.items()]
    dg.Definitions.validate_loadable(shop.enforce(shop.ordinary(), child(), definitions={"jobs": jobs}))


@pytest.mark.parametrize("own", [{}, {"config": {"any": 1}}])
def test_run_config_may_name_the_op_of_the_checks(shop, own):
    config = {"ops": {"orders_contract": own}}
    jobs = [dg.define_asset_job("preset", config=config), dg.define_asset_job("plain")]
    defs = shop.enforce(shop.ordinary(), child(), definitions={"jobs": jobs})
    assert shop.execute(defs.resolve_job_def("preset")).result.success
    plain = defs.resolve_job_def("plain")
    assert shop.execute(plain, run_config=config).result.success
    dg.validate_run_config(plain.get_subset(asset_selection={dg.AssetKey("revenue")}), config)
    with pytest.raises(dg.DagsterInvalidConfigError):
        dg.validate_run_config(plain, {"ops": {"revenue_contract": {}}})


def test_the_function_sees_nothing_of_the_checks(shop):
    seen = []

    @dg.asset
    def orders(context: dg.AssetExecutionContext) -> dg.Output[pd.DataFrame]:
        current = dg.AssetExecutionContext.get()
        seen.extend([context.selected_asset_check_keys, context.selected_output_names, list(current.op_def.outs)])
        context.add_output_metadata({"given": 1})
        current.add_output_metadata({"current": 2})
        context.log_event(dg.AssetObservation("elsewhere"))
        return dg.Output(frame(), metadata={"returned": 3})

    shop.enforce(orders, definitions={"resources": {}})
    run = shop.run("orders")
    assert (steps(run), run.result.success, seen) == ({"orders"}, True, [set(), {"result"}, ["result"]])
    assert run.result.asset_materializations_for_node("orders")[0].metadata.keys() >= {"given", "current", "returned"}
    assert len(run.result.asset_observations_for_node("orders")) == 1


def coroutine(folder):
    async def orders():
        frame(BAD).to_parquet(folder / "orders.parquet")

    return dg.asset(orders)


def async_generator(folder):
    async def orders(context: dg.OpExecutionContext):
        frame(BAD).to_parquet(folder / "orders.parquet")
        yield dg.MaterializeResult(metadata={"op": context.op_def.name})

    return dg.asset(orders)


def without_output(folder):
    def orders():
        frame(BAD).to_parquet(folder / "orders.parquet")
        yield dg.AssetObservation("elsewhere")

    return dg.asset(dagster_type=dg.Nothing)(orders)


def raw_op(folder):
    def compute(context, inputs):
        frame(BAD).to_parquet(folder / "orders.parquet")
        yield dg.Output(None)

    op = dg.OpDefinition(compute, "orders", outs={"result": dg.Out(dg.Nothing)})
    return dg.AssetsDefinition.from_op(op)


def through_pipes(folder):
    def orders(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        frame(BAD).to_parquet(folder / "orders.parquet")
        script = "import dagster_pipes as p\nwith p.open_dagster_pipes() as it: it.report_asset_materialization()"
        finished = dg.PipesSubprocessClient().run(command=[sys.executable, "-c", script], context=context)
        return finished.get_materialize_result()

    return dg.asset(orders)


@pytest.mark.parametrize("kind", [coroutine, async_generator, without_output, raw_op, through_pipes])
def test_every_kind_of_function_is_checked_after_it_has_written(shop, kind):
    server = {"server": "files", "type": "local", "format": "parquet", "path": str(shop.folder / "orders.parquet")}
    shop.contract({"servers": [server]})
    shop.enforce(kind(shop.folder), child(), definitions={"resources": {}})
    run = shop.run("orders", "revenue")
    assert (run.built, run.failed) == ({"orders"}, {"amount.range"})
    assert {it.step_key for it in run.result.all_events if it.event_type_value == "ASSET_CHECK_EVALUATION"} == {
        "orders"
    }
    assert [failure.cause for failure in runs.step_failures(shop.instance, run.result.run_id)] == ["breach"]


def test_deps_can_be_added_afterwards(shop):
    defs = shop.enforce(shop.ordinary(), dg.asset(name="export")(lambda: None))
    defs = defs.map_resolved_asset_specs(func=lambda spec: spec.merge_attributes(deps=["export"]), selection="orders")
    run = shop.run("export", "orders", defs=defs)
    assert (steps(run), run.result.success, len(run.checks)) == ({"export", "orders"}, True, len(shop.check_specs()))


def test_a_unit_test_gets_what_the_function_returns(shop):
    asset = shop.enforce(returned(), definitions={"resources": {}}).resolve_assets_def("orders")
    assert list(asset().amount) == list(frame().amount)


def test_an_output_that_is_left_out_is_not_checked(shop):
    @dg.asset(output_required=False)
    def orders(duckdb: DuckDBResource):
        yield from ()

    shop.enforce(orders, child())
    run = shop.run("orders", "revenue")
    assert (run.result.success, steps(run), run.checks, shop.verdicts()) == (True, {"orders"}, {}, [])


class Counted:
    """A pipeline that counts how often its table is built."""

    def __init__(self, shop, **arguments):
        self.shop, self.calls, self.dies = shop, 0, False

        @dg.asset(**arguments)
        def orders(duckdb: DuckDBResource):
            self.calls += 1
            shop.write(shop.data)
            yield dg.Output(self.calls)
            if self.dies:
                raise RuntimeError("after its output")

        @dg.asset
        def revenue(orders) -> int:
            return orders

        defs = shop.enforce(orders, revenue, definitions={"executor": dg.in_process_executor})
        self.job = defs.resolve_implicit_global_asset_job_def()

    def run(self, parent=None, *, only=None, execute=True, **arguments):
        """With a parent, from its failure as the UI does it, or `only` these steps."""
        instance, keys, known = self.shop.instance, only, None
        if parent:
            parent = instance.get_run_by_id(parent.result.run_id if isinstance(parent, Run) else parent.run_id)
            arguments |= {"parent_run_id": parent.run_id, "root_run_id": parent.root_run_id or parent.run_id}
            known = KnownExecutionState.build_for_reexecution(instance, parent)
        if parent and not only:
            keys, _ = KnownExecutionState.build_resume_retry_reexecution(instance, parent)
            arguments["tags"] = {"dagster/is_resume_retry": "true"}
        self.plan = create_execution_plan(self.job, arguments.get("run_config"), keys, known)
        record = instance.create_run_for_job(self.job, self.plan, **arguments)
        if not execute:
            instance.report_run_failed(record)
            return record
        return Run(execute_run(InMemoryJob(self.job), record, instance))

    def die_in_checks(self, monkeypatch):
        def die(*arguments):
            monkeypatch.undo()
            raise DagsterExecutionInterruptedError

        monkeypatch.setattr(check_steps, "recheck_other_partitions", die)
        return self.run()


@pytest.mark.slow
def test_a_reexecution_from_failure_checks_again_and_plans_no_build(shop):
    shop.data, orders = frame(BAD), Counted(shop)
    again = orders.run(orders.run())
    assert (orders.calls, steps(again), again.failed) == (1, {"orders_contract"}, {"amount.range"})
    assert runs.unbuilt_assets(shop.instance, again.result.run_id) == {"revenue"}
    shop.write(frame())
    repaired = orders.run(orders.run(again, execute=False))
    assert (orders.calls, repaired.built, repaired.result.success) == (1, {"revenue"}, True)
    assert [outcome.name for outcome in shop.verdicts()[-1].outcomes if outcome.breached] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("only", "built", "checked"),
    [
        (["orders", "orders_contract", "revenue"], {"orders", "revenue"}, True),
        (["orders", "revenue"], {"orders", "revenue"}, False),
        (["orders_contract"], set(), True),
        (["revenue"], {"revenue"}, False),
    ],
)
def test_a_choice_of_steps_runs_just_those(shop, only, built, checked):
    orders = Counted(shop)
    again = orders.run(orders.run(), only=only)
    assert (again.result.success, again.built, bool(again.checks)) == (True, built, checked)


@pytest.mark.slow
def test_a_step_that_died_in_its_checks_builds_again_only_if_it_is_chosen(shop, monkeypatch):
    orders = Counted(shop)
    died = orders.die_in_checks(monkeypatch)
    resumed = orders.run(orders.run(died, execute=False))
    assert (orders.calls, resumed.built, resumed.checks.keys()) == (1, {"revenue"}, shop.check_specs().keys())
    assert orders.run(died, only=["orders", "orders_contract", "revenue"]).built == {"orders", "revenue"}


def test_nor_does_its_retry_build_again(shop, monkeypatch):
    orders = Counted(shop, retry_policy=dg.RetryPolicy(max_retries=1))
    run = orders.die_in_checks(monkeypatch)
    assert (orders.calls, run.built, run.checks.keys()) == (1, {"orders", "revenue"}, shop.check_specs().keys())


def test_a_run_worker_can_resume_from_the_events(shop):
    orders = Counted(shop)
    entries = shop.instance.all_logs(orders.run().result.run_id)
    with orders.plan.start(RetryMode.ENABLED) as execution:
        assert execution.rebuild_from_events([it.dagster_event for it in entries if it.dagster_event]) == []
        assert execution.is_complete


@pytest.mark.slow
def test_an_executor_that_skips_nothing_still_checks(shop, monkeypatch):
    monkeypatch.setattr(ActiveExecution, "handle_event", inlining._usual_handle_event)
    orders = Counted(shop)
    good, shop.data = orders.run(), frame(BAD)
    assert (steps(good), good.result.success) == ({"orders", "orders_contract", "revenue"}, True)
    assert orders.run().built == {"orders"}


def test_steps_that_start_on_an_output_are_checked_once(shop):
    config = {"execution": {"config": {"step_dependency_config": {"require_upstream_step_success": False}}}}
    run = Counted(shop).run(run_config=config)
    assert (steps(run), run.result.success, len(shop.verdicts())) == ({"orders", "orders_contract", "revenue"}, True, 1)


def test_a_function_that_failed_after_its_output_is_called_again(shop):
    orders = Counted(shop)
    orders.dies = True
    first, orders.dies = orders.run(), False
    assert (first.checks, orders.run(first).built, orders.calls) == ({}, {"orders", "revenue"}, 2)


@pytest.mark.slow
def test_checks_that_could_not_run_are_left_to_their_step_and_no_breach_is_retried(shop):
    outages = []

    class Flaky(DuckDBResource):
        @contextmanager
        def get_connection(self):
            if outages:
                raise outages.pop()
            with super().get_connection() as connection:
                yield connection

    shop.resources = {"duckdb": Flaky(database=shop.database)}
    orders = Counted(shop, retry_policy=dg.RetryPolicy(max_retries=2))
    outages.append(OSError("no route"))
    assert (orders.run().built, orders.calls, outages, len(shop.verdicts())) == ({"orders", "revenue"}, 1, [], 1)
    shop.data = frame(BAD)
    assert (orders.run().failed, orders.calls, len(shop.verdicts())) == ({"amount.range"}, 2, 2)


class Files(dg.ConfigurableIOManager):
    folder: str

    def handle_output(self, context, obj):
        Path(self.folder, context.asset_key.path[-1]).write_bytes(pickle.dumps(obj))

    def load_input(self, context):
        return pickle.loads(Path(self.folder, context.asset_key.path[-1]).read_bytes())


class Buffered(Files):
    def teardown_after_execution(self, context): ...


class Nesting(Files):
    database: DuckDBResource


class ByRun(Files):
    def handle_output(self, context, obj):
        Path(self.folder, "run").write_text(context.run_id)
        super().handle_output(context, obj)


class Transaction(DuckDBResource):
    @contextmanager
    def yield_for_execution(self, context):
        yield self


def reader():
    return dg.asset(name="revenue", ins={"orders": dg.AssetIn()})(lambda orders: None)


def as_graph():
    @dg.op
    def write(duckdb: DuckDBResource) -> None: ...

    return dg.graph_asset(name="orders")(lambda: write())


def with_own_check():
    @dg.asset(check_specs=[dg.AssetCheckSpec("mine", asset="orders")])
    def orders(duckdb: DuckDBResource):
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    return orders


def commits_at_the_end(context):
    yield None


def named_like_a_library(context):
    return contextmanager(commits_at_the_end)(context)


named_like_a_library.__module__ = "dagster_quickstart.resources"
HOOK = dg.failure_hook(name="undo")(lambda context: None)
INLINE = {
    "a table": lambda shop: ([shop.ordinary()], shop.resources),
    "a pickled frame": lambda shop: ([returned(), reader()], {}),
    "a database's IO manager": lambda shop: (
        [returned()],
        {"io_manager": DuckDBPandasIOManager(database=shop.database)},
    ),
    "the user's IO manager": lambda shop: ([returned(), reader()], {"io_manager": Files(folder=str(shop.folder))}),
    "a nested resource": lambda shop: (
        [returned()],
        {"io_manager": Nesting(database=DuckDBResource(database="unused"), folder=str(shop.folder))},
    ),
    "the database's own pool": lambda shop: ([shop.ordinary(pool="duckdb")], shop.resources),
}
SEPARATE = {
    "a graph": lambda shop: ([as_graph()], shop.resources),
    "checks in its function": lambda shop: ([with_own_check()], shop.resources),
    "the tag": lambda shop: ([shop.ordinary(op_tags={"contracts/inline": "false"})], shop.resources),
    "its own pod": lambda shop: ([shop.ordinary(op_tags={"dagster-k8s/config": {}})], shop.resources),
    "another pool": lambda shop: ([shop.ordinary(pool="slow")], shop.resources),
    "a hook": lambda shop: ([shop.ordinary(hooks={HOOK})], shop.resources),
    "its own connection": lambda shop: ([dg.asset(name="orders")(lambda: None)], shop.resources),
    "a resource that commits last": lambda shop: ([shop.ordinary()], {"duckdb": Transaction(database=shop.database)}),
    "another resource that does": lambda shop: (
        [returned(required_resource_keys={"writer"})],
        {"writer": dg.resource(commits_at_the_end)},
    ),
    "one from a package named like a library": lambda shop: (
        [returned(required_resource_keys={"writer"})],
        {"writer": dg.resource(named_like_a_library)},
    ),
    "an IO manager that stores last": lambda shop: ([returned()], {"io_manager": Buffered(folder=str(shop.folder))}),
    "one inside it": lambda shop: (
        [returned()],
        {"io_manager": Nesting(database=Transaction(database="unused"), folder=str(shop.folder))},
    ),
    "a value by run": lambda shop: ([returned(), reader()], {"io_manager": ByRun(folder=str(shop.folder))}),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", [*INLINE, *SEPARATE])
def test_which_assets_leave_their_checks_to_their_own_step(shop, shape):
    shop.write(frame())
    assets, resources = (INLINE | SEPARATE)[shape](shop)
    shop.enforce(*assets, definitions={"resources": resources})
    run = shop.run("orders")
    assert (run.result.success, "orders_contract" in steps(run)) == (True, shape in SEPARATE)
    assert run.checks.keys() >= shop.check_specs().keys() - {"mine"}


def test_a_partition_is_checked_in_its_step(shop):
    shop.enforce(shop.ordinary(partitions_def=dg.StaticPartitionsDefinition(["a"])))
    run = shop.run("orders", partition_key="a")
    assert (steps(run), run.checks.keys()) == ({"orders"}, shop.check_specs().keys())


def test_checks_that_block_nothing_stop_no_child_even_by_dying(shop, monkeypatch):
    def die(*arguments):
        raise MemoryError

    monkeypatch.setattr(check_steps, "recheck_other_partitions", die)
    shop.enforce(shop.ordinary(), child(), block=False)
    assert shop.run("orders", "revenue").built == {"orders", "revenue"}


def test_the_users_own_check_still_runs_on_a_breach(shop):
    mine = dg.asset_check(asset="orders", name="mine")(lambda: dg.AssetCheckResult(passed=True))
    shop.enforce(shop.ordinary(), definitions={"asset_checks": [mine]})
    run = shop.run("orders", data=frame(BAD))
    assert (run.failed, run.checks["mine"].passed) == ({"amount.range"}, True)


@pytest.mark.slow
def test_a_foreign_key_has_a_step_of_its_own(shop):
    refers = ORDER_ID | {"relationships": [{"to": "orders.order_id"}]}
    shop.contract(tables={"orders": {"properties": COLUMNS}, "refunds": {"properties": [refers]}})
    shop.enforce(shop.ordinary(), shop.ordinary("refunds", data=lambda: frame()[["order_id"]]))
    good, bad = shop.run("orders", "refunds"), shop.run("orders", "refunds", data=frame(BAD))
    assert (steps(good), good.result.success) == ({"orders", "refunds", "refunds_contract_to_orders"}, True)
    assert (steps(bad) - steps(good), failed_steps(bad)) == ({"orders_contract"}, {"orders_contract"})


@pytest.mark.parametrize(("manager", "expected"), [(Files, {"orders"}), (Buffered, {"orders", "orders_contract"})])
def test_an_io_manager_that_is_merged_in_later_counts_too(shop, manager, expected):
    later = dg.Definitions(resources={"io_manager": manager(folder=str(shop.folder))})
    defs = dg.Definitions.merge(shop.enforce(returned(), definitions={"resources": {}}), later)
    run = shop.run("orders", defs=defs)
    assert (steps(run), run.checks.keys(), run.failed) == (expected, shop.check_specs().keys(), set())


def test_definitions_list_the_checks_apart_from_their_asset(shop):
    defs = shop.enforce(shop.ordinary())
    (checks,) = defs.asset_checks
    assert (checks.op.name, defs.get_asset_checks_def(RANGE)) == ("orders_contract", checks)
    shop.write(frame(BAD))
    assert shop.run(dg.AssetSelection.checks(*defs.asset_checks)).failed == {"amount.range"}


@pytest.mark.slow
def test_materialize_runs_just_the_definitions_that_it_is_given(shop):
    shop.data, defs = frame(BAD), shop.enforce(shop.ordinary())

    def run(*definitions, **selection):
        given = {"resources": shop.resources, "instance": shop.instance, "raise_on_error": False}
        done = Run(dg.materialize(definitions, **given, **selection))
        return steps(done), done.failed

    assert run(*defs.assets) == ({"orders"}, set())
    alone = run(dg.AssetSpec("orders"), *defs.asset_checks, selection=dg.AssetSelection.all_asset_checks())
    assert alone == ({"orders_contract"}, {"amount.range"})
    assert run(*defs.asset_checks, *defs.assets) == ({"orders", "orders_contract"}, {"amount.range"})


@pytest.mark.slow
def test_checks_wait_for_a_resource_that_is_swapped_in_for_one_run(shop):
    job = shop.enforce(shop.ordinary()).resolve_implicit_global_asset_job_def()
    swapped = shop.execute(job, resources={"duckdb": Transaction(database=shop.database)})
    assert (steps(swapped), steps(shop.execute(job))) == ({"orders", "orders_contract"}, {"orders"})


def late_writer(kind, commit):
    class Method(dg.ConfigurableResource):
        def teardown_after_execution(self, context):
            commit()

    class Outer(dg.ConfigurableResource):
        inner: Method

    def generator(context):
        yield None
        commit()

    def returning(context):
        return contextmanager(generator)(context)

    functions = {"generator": generator, "context manager": contextmanager(generator), "returned": returning}
    if kind == "in a package named like a library":
        generator.__module__, kind = "dagster_quickstart.resources", "generator"
    return (
        dg.resource(functions[kind]) if kind in functions else Outer(inner=Method()) if kind == "nested" else Method()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["method", "nested", "generator", "context manager", "returned", "in a package named like a library"]
)
def test_what_is_committed_after_the_last_step_is_checked_then(shop, kind):
    shop.write(frame())
    orders = dg.asset(name="orders", required_resource_keys={"duckdb", "writer"})(lambda: None)
    defs = shop.enforce(orders, child(), definitions={"resources": {**shop.resources, "writer": None}})
    swapped = {"writer": late_writer(kind, lambda: shop.write(shop.data))}

    def load(data):
        shop.data, job = data, defs.resolve_implicit_global_asset_job_def()
        run_id = shop.execute(job, resources=swapped, op_selection=["orders", "orders_contract"]).result.run_id
        assert shop.verdicts()[-1].at.timestamp() <= shop.instance.get_run_record_by_id(run_id).end_time
        return [outcome.name for outcome in shop.verdicts()[-1].outcomes if outcome.breached]

    assert (load(frame()), len(shop.verdicts())) == ([], 1)
    assert load(frame(BAD)) == ["amount.range"] and "amount.range" in shop.run("revenue").errors
    assert not shop.instance.get_latest_asset_check_evaluation_record(RANGE).evaluation.passed
    assert load(frame()) == [] and shop.run("revenue").built == {"revenue"}


def committing_late(shop, commit, *others, **arguments):
    orders = dg.asset(name="orders", required_resource_keys={"duckdb", "writer"}, **arguments)(lambda: None)
    resources = {**shop.resources, "writer": late_writer("method", commit)}
    return shop.enforce(orders, *others, definitions={"resources": resources})


def test_what_a_reader_judged_before_the_commit_is_checked_again(shop):
    shop.write(frame())
    committing_late(shop, lambda: shop.write(frame(BAD)), child())
    shop.run(ORDERS.downstream().without_checks())
    assert "amount.range" in shop.run("revenue").errors


@pytest.mark.slow
def test_a_rule_that_cannot_run_on_what_was_committed_is_no_pass(shop):
    query = "SELECT count(*) FROM orders WHERE CAST(substr(order_id, 2) AS INT) < 0"
    shop.contract(quality=[{"type": "sql", "name": "numbered", "query": query, "mustBe": 0, "severity": "error"}])
    shop.write(frame())
    committing_late(shop, lambda: shop.write(frame().assign(order_id=["oa", "ob"])), child())
    assert shop.run("orders").result.success
    assert "breaks the contract" in shop.run("revenue").errors


def test_a_partition_that_is_committed_late_is_checked_again(shop):
    shop.contract(properties=[*COLUMNS, {"name": "region", "logicalType": "string", "partitioned": True}])
    regions = {"partitions_def": dg.StaticPartitionsDefinition(["a", "b"])}
    shop.write(frame(region=["a", "b"]))
    committing_late(shop, lambda: shop.write(frame(BAD, region=["a", "b"])), child(**regions), **regions)
    assert shop.run("orders", partition_key="b").result.success
    assert "amount.range" in shop.run("revenue", partition_key="b").errors


def test_a_teardown_that_removes_the_table_is_no_breach(shop):
    resources = {**shop.resources, "writer": late_writer("method", lambda: shop.sql("DROP TABLE orders"))}
    orders = dg.asset(name="orders", required_resource_keys={"duckdb", "writer"})(lambda: shop.write(frame()))
    shop.enforce(orders, definitions={"resources": resources})
    assert (shop.run("orders").result.success, len(shop.verdicts())) == (True, 1)


def test_a_job_with_hooks_runs_the_step_that_they_are_for(shop):
    jobs = [dg.define_asset_job("hooked", "orders", hooks={HOOK}), dg.define_asset_job("plain", "orders")]
    defs = shop.enforce(shop.ordinary(), definitions={"jobs": jobs})
    found = [steps(shop.execute(defs.resolve_job_def(job.name))) for job in jobs]
    assert found == [{"orders", "orders_contract"}, {"orders"}]
