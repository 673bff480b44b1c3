"""One test for each thing that we take from Dagster's private side, so that an upgrade shows which one moved."""

import ast
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster
from contracts_dagster.orchestration import internals

KEY = dg.AssetKey("a")
LETTERS = dg.StaticPartitionsDefinition(["x", "y"])


def test_no_other_module_imports_a_private_part_of_dagster():
    package, importers = Path(contracts_dagster.__file__).parent, set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.startswith(("dagster.", "dagster_shared")) for name in names):
                importers.add(path.relative_to(package).as_posix())
    assert importers == {"orchestration/internals.py"}


def test_observations_of_all_assets_come_by_one_cursor(instance):
    for name in "abc":
        instance.report_runless_asset_event(dg.AssetObservation(name, partition="x"))
    first, second, third = internals.observations_after(instance, None, 9)
    assert internals.observations_after(instance, first.storage_id, 1) == [second]
    assert internals.latest_observation_id(instance) == third.storage_id
    assert internals.observation_ids(instance, KEY) == {"x": first.storage_id}


def test_a_run_that_did_not_materialize_is_known(instance):
    @dg.asset(partitions_def=LETTERS)
    def a(context):
        if context.partition_key == "y":
            raise dg.Failure("no", metadata={"why": "because"})

    _, died = (dg.materialize([a], instance=instance, partition_key=key, raise_on_error=False) for key in "xy")
    assert list(internals.materialization_ids(instance, KEY)) == ["x"]
    assert internals.unfinished_attempts(instance, KEY) == {"y": internals.latest_attempt(instance, KEY)}
    assert internals.latest_attempt(instance, KEY)[0] == died.run_id
    ((step, error, metadata),) = internals.step_failures(instance, died.run_id)
    assert (step, error, metadata["why"].value) == ("a", "Failure", "because")
    assert len(internals.run_events(instance, died.run_id, {dg.DagsterEventType.STEP_FAILURE})) == 1


def test_an_op_of_checks_blocks_by_its_own_evaluations(instance):
    def run(context):
        ((key, output),) = internals.check_outputs(context).items()
        yield dg.Output(None, output)
        target = internals.check_target(instance.fetch_materializations(KEY, 1).records[0])
        yield dg.AssetCheckEvaluation(KEY, key.name, False, target_materialization_data=target, blocking=True)

    checks = internals.checks_definition("c", [dg.AssetCheckSpec("x.y", asset=KEY, blocking=True)], run, (), None)
    result = dg.materialize([dg.asset(name="a")(lambda: None), checks], instance=instance, raise_on_error=False)
    assert [error for _, error, _ in internals.step_failures(instance, result.run_id)] == [
        internals.FAILED_CHECKS_ERROR
    ]
    latest = internals.latest_evaluation(instance, dg.AssetCheckKey(KEY, "x.y"))
    assert latest.target_materialization_data.run_id == result.run_id


def test_a_step_can_tell_its_resources_and_its_parents_partitions(monkeypatch):
    monkeypatch.setenv("DATABASE", "from-the-environment")

    @dg.asset(deps=[KEY], required_resource_keys={"db"})
    def b(context):
        client, config = internals.resource(context.op_execution_context, "db")
        partitions = internals.parent_partitions(context.op_execution_context, context.asset_key, KEY)
        return type(client).__name__, config["database"], sorted(partitions)

    resources = {"db": DuckDBPandasIOManager(database=dg.EnvVar("DATABASE"))}
    result = dg.materialize_to_memory([dg.AssetSpec(KEY, partitions_def=LETTERS), b], resources=resources)
    assert result.output_for_node("b") == ("DuckDbClient", "from-the-environment", ["x", "y"])


def test_an_op_can_be_copied_with_another_function():
    asset = dg.asset(name="a")(lambda: 1)
    op = internals.op_with(asset.op, lambda: internals.function_of(asset.op)() + 1, resources=["r"], pool="p")
    copy = internals.rebuilt(asset, list(asset.specs), op)
    assert dg.materialize_to_memory([copy], resources={"r": 0}).output_for_node("a") == 2
    assert (internals.node_of(copy).pool, op.required_resource_keys) == ("p", {"r"})
    assert (asset.op.pool, asset(), internals.io_manager_key(asset, KEY)) == (None, 1, "io_manager")


def test_a_graph_can_be_copied_and_keeps_its_step_names():
    one = dg.op(name="one")(lambda: 1)
    asset = dg.graph_asset(name="a")(lambda: one())
    graph = internals.graph_with(internals.node_of(asset), lambda op: internals.op_with(op, lambda: 2, name="two"))
    assert dg.materialize_to_memory([internals.rebuilt(asset, list(asset.specs), graph)]).output_for_node("a.one") == 2
    assert internals.ops_of(asset) == [one]


def test_an_asset_can_be_given_checks_that_run_without_it():
    asset = dg.asset(name="a", output_required=False)(lambda: (yield dg.AssetCheckResult(passed=True)))
    checked = internals.with_inline_checks(
        asset, asset.get_asset_spec(), [dg.AssetCheckSpec("c", asset=KEY)], asset.op, {}
    )
    result = dg.materialize([checked], selection=dg.AssetSelection.all_asset_checks())
    assert (len(result.get_asset_check_evaluations()), result.get_asset_materialization_events()) == (1, [])


def test_a_target_can_let_go_of_its_assets():
    asset = dg.asset(name="a")(lambda: 1)
    schedule = dg.ScheduleDefinition(name="s", cron_schedule="0 0 * * *", target=asset)
    for trigger in (schedule, dg.SensorDefinition("t", evaluation_fn=lambda: None, target=asset)):
        assert internals.held_assets(internals.without_held_assets(trigger)) == []
        assert internals.held_assets(trigger) == [asset]


def test_short_names_of_parents_resolve_and_sources_become_assets():
    parent, reader = internals.as_assets(dg.SourceAsset(["x", "a"])), dg.asset(name="b", deps=["a"])(lambda: 1)
    with internals.quietly():
        _, resolved = internals.with_resolved_deps([parent, reader])
    assert resolved.dependency_keys == {parent.key}
    assert internals.definitions_with(dg.Definitions(resources={"r": 1}), assets=[reader]).resources == {"r": 1}


def test_cron_lines():
    assert (internals.is_cron("0 23 * * *"), internals.is_cron("nightly")) == (True, False)
    before = internals.cron_times_before("0 23 * * *", datetime(2030, 1, 2, tzinfo=UTC))
    assert [next(before).day, next(before).day] == [1, 31]
