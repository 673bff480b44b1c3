"""Only `internals` uses what Dagster does not make public. Each use has a test, so an upgrade shows which one moved."""

import re
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import dagster as dg
import pytest
from cronsim import CronSim
from dagster_duckdb_pandas import DuckDBPandasIOManager

import contracts_dagster
from contracts_dagster.orchestration.definitions.cadence import is_schedulable
from contracts_dagster.orchestration.event_log import events
from contracts_dagster.orchestration.event_log.events import (
    last_run_ids,
    latest_attempt,
    latest_materialization,
    latest_materializations,
    materialization_ids,
    observation_ids,
    unfinished_attempts,
)
from contracts_dagster.orchestration.internals import assets, automation, ops, steps, storage
from tests.orchestration.dagster_uses import dagster_uses

KEY = dg.AssetKey("a")
LETTERS = dg.StaticPartitionsDefinition(["x", "y"])


INTERNALS, EVENT_LOG = (f"contracts_dagster.orchestration.{name}" for name in ("internals", "event_log"))
PLANTED = """
import importlib
from typing import Any
import dagster as dg

def use(instance: dg.DagsterInstance, context: dg.OpExecutionContext, asset: dg.AssetsDefinition | None, some: Any):
    assert asset
    {}
"""
STRAYS = {
    "import dagster._core.errors": "",
    "from dagster._core.errors import DagsterError": "DagsterError",
    "from dagster_shared.record import replace": "replace",
    "from dagster import _check": "_check",
    "importlib.import_module('dagster._utils')": "dagster._utils",
    "dg._core": "_core",
    "instance.all_logs('')": "all_logs",
    "instance.event_log_storage": "event_log_storage",
    "context.resources.original_resource_dict": "original_resource_dict",
    "asset.get_attributes_dict()": "get_attributes_dict",
    "asset.op._pool = 'p'": "_pool",
    "asset.op.pool": "pool",
    "asset.get_asset_spec()._replace()": "_replace",
    "map(dg.AssetKey.to_user_string, asset.keys)": "to_user_string",
    "type(asset).dagster_internal_init": "dagster_internal_init",
    "[lambda: key.has_prefix([]) for key in asset.keys]": "has_prefix",
    "context.run.get_root_run_id()": "get_root_run_id",
    "some.get_step_execution_context()": "get_step_execution_context",
    "getattr(asset, 'is_materializable')": "is_materializable",
    "class Mine(dg.DagsterInstance): ...\n    Mine.get().run_storage": "run_storage",
}
PUBLIC = "instance.get_run_by_id(context.run.run_id), dg.AssetKey(asset.key.path), dg.DagsterRunStatus.FAILURE"


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    root = Path(contracts_dagster.__file__).parents[1]
    paths = (root / "contracts_dagster").rglob("*.py")
    sources = {".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    folder = tmp_path_factory.mktemp("planted")
    for i, line in enumerate([*STRAYS, PUBLIC]):
        sources[f"planted_{i}"] = folder / f"planted_{i}.py"
        sources[f"planted_{i}"].write_text(PLANTED.format(line))
    return dagster_uses(sources)


def outside(uses, *packages):
    return [use for use in uses if not use.module.startswith(("planted_", *packages))]


@pytest.mark.slow
def test_no_other_module_uses_what_is_not_public(uses):
    # Where the clients of Confluent and Snowflake have no types, they share some names with Dagster.
    clients = ("confluent", "kafka.decoding", "kafka.registry", "snowflake.connect")
    found = [use for use in outside(uses, INTERNALS) if use.owner != "?" or not use.module.endswith(clients)]
    strays = {(use.module.partition(".")[2], use.name) for use in found if not use.public}
    # These lie below `orchestration`, so they cannot ask `internals`.
    known = {("incidents.channel", "env_var_name"), ("engines.registry", "resource_fn")}
    assert strays == known
    assert (dg.EnvVar("A").env_var_name, dg.ResourceDefinition(len).resource_fn) == ("A", len)


@pytest.mark.slow
def test_only_the_event_log_package_asks_the_instance(uses):
    asking = {use.module for use in outside(uses, EVENT_LOG) if use.owner == "DagsterInstance"}
    assert asking == {f"{INTERNALS}.storage", f"{INTERNALS}.deletions"}
    package = Path(contracts_dagster.__file__).parent
    imported = re.compile(r"internals(\.| import [\w, (\n]*\b)(storage|deletions)\b")
    importers = [path for path in package.rglob("*.py") if imported.search(path.read_text())]
    assert {path.relative_to(package).parts[1] for path in importers} == {"event_log"}


def test_each_planted_stray_is_noticed_and_public_names_are_not(uses):
    found = [{use for use in uses if use.module == f"planted_{i}"} for i in range(len(STRAYS) + 1)]
    strays = [{use.name for use in each if not use.public} for each in found]
    assert dict(zip([*STRAYS, PUBLIC], strays, strict=True)) == {line: {name} for line, name in STRAYS.items()} | {
        PUBLIC: set()
    }
    assert [use.name for use in found[-1] if use.owner == "DagsterInstance"] == ["get_run_by_id"]


def test_observations_of_all_assets_come_by_one_cursor(instance):
    for name in "abc":
        instance.report_runless_asset_event(dg.AssetObservation(name, partition="x"))
    first, second, third = storage.fetch_all_observations(instance, None, 9, None, True).records
    page = storage.fetch_all_observations(instance, first.storage_id, 1, None, True)
    assert (page.records, page.has_more) == ([second], True)
    assert storage.fetch_all_observations(instance, first.storage_id, 9, page.cursor, True).records == [third]
    assert events.latest_id(instance, events.OBSERVATIONS) == third.storage_id
    assert observation_ids(instance, KEY) == {"x": first.storage_id}


def test_a_run_that_did_not_materialize_is_known(instance):
    @dg.asset(partitions_def=LETTERS)
    def a(context):
        if context.partition_key == "y":
            raise dg.Failure("no", metadata={"why": "because"})

    built, died = (dg.materialize([a], instance=instance, partition_key=key, raise_on_error=False) for key in "xy")
    assert list(materialization_ids(instance, KEY)) == ["x"]
    assert unfinished_attempts(instance, KEY) == {"y": latest_attempt(instance, KEY)}
    assert latest_attempt(instance, KEY)[0] == died.run_id
    assert (latest_materializations(instance, [KEY])["a"].run_id, last_run_ids(instance, [KEY])) == (
        built.run_id,
        {"a": died.run_id},
    )
    (entry,) = storage.run_events(instance, died.run_id, {dg.DagsterEventType.STEP_FAILURE})
    error, metadata = storage.failure_details(entry.get_dagster_event())
    assert (entry.step_key, error, metadata["why"].value) == ("a", "Failure", "because")


def test_an_op_of_checks_blocks_by_its_own_evaluations(instance):
    def run(context):
        ((key, output),) = steps.check_outputs(context).items()
        yield dg.Output(None, output)
        built = latest_materialization(instance, KEY)
        target = steps.CheckTarget(storage_id=built.storage_id, run_id=built.run_id, timestamp=built.timestamp)
        yield dg.AssetCheckEvaluation(KEY, key.name, False, target_materialization_data=target, blocking=True)

    checks = ops.checks_definition("c", [dg.AssetCheckSpec("x.y", asset=KEY, blocking=True)], run, (), None)
    result = dg.materialize([dg.asset(name="a")(lambda: None), checks], instance=instance, raise_on_error=False)
    types = {dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED, dg.DagsterEventType.STEP_FAILURE}
    planned, failed = (entry.get_dagster_event() for entry in storage.run_events(instance, result.run_id, types))
    assert storage.planned_check(planned) == dg.AssetCheckKey(KEY, "x.y")
    assert storage.failure_details(failed)[0] == storage.FAILED_CHECKS_ERROR
    latest = storage.last_evaluations(instance, [dg.AssetCheckKey(KEY, "x.y")])["x.y"]
    assert latest.target_materialization_data.run_id == result.run_id


@pytest.mark.parametrize("required", [{"db"}, set()])
def test_a_step_can_tell_its_resources_and_start_those_that_it_did_not_ask_for(monkeypatch, required):
    monkeypatch.setenv("DATABASE", "from-the-environment")

    @dg.asset(required_resource_keys=required)
    def b():
        with steps.any_resource(steps.current_context(), "db") as (client, config):
            return type(client).__name__, config["database"]

    result = dg.materialize_to_memory([b], resources={"db": DuckDBPandasIOManager(database=dg.EnvVar("DATABASE"))})
    assert result.output_for_node("b") == ("DuckDbClient", "from-the-environment")


def test_the_partitions_that_a_child_reads(instance):
    parent, whole = dg.AssetSpec(KEY, partitions_def=LETTERS), dg.AssetSpec("b", deps=[KEY])
    same = whole.replace_attributes(partitions_def=LETTERS)
    assert sorted(steps.parent_partitions(instance, whole, None, parent)) == ["x", "y"]
    assert steps.parent_partitions(instance, same, ["y"], parent) == ["y"]
    assert steps.parent_partitions(instance, same, ["y"], dg.AssetSpec(KEY)) is None


def test_a_step_can_be_wrapped_and_tell_its_inputs_and_outputs(instance):
    seen = {}

    def run(given, compute, inputs):
        context = steps.current_context()
        steps.add_asset_metadata(context, dg.AssetKey("b"), {"mark": "m"})
        times = events.input_load_times(instance, context.run.run_id, steps.step_key(context))
        seen.update(inputs=steps.input_assets(context), implicit=steps.implicit_outputs(context), times=times)
        (output,) = compute(given)
        seen.update(key=steps.materialized_by(context, output), value=steps.value_of(output))
        yield output

    child = dg.asset(name="b")(lambda a: a + 1)
    wrapped = ops.with_node(child, ops.op_with(child.op, ops.around(child.op, run)))
    result = dg.materialize_to_memory([dg.asset(name="a")(lambda: 1), wrapped], instance=instance)
    began, ended = seen.pop("times")["a"]
    assert seen == {"inputs": {"a": KEY}, "implicit": {}, "key": child.key, "value": 2}
    assert began <= ended and events.position_at(instance, began) == latest_materialization(instance, KEY).storage_id
    assert result.asset_materializations_for_node("b")[0].metadata["mark"].value == "m"


def test_an_op_can_be_copied_with_another_function():
    asset = dg.asset(name="a")(lambda: 1)
    op = ops.op_with(asset.op, lambda: ops.function_of(asset.op)() + 1, resources=["r"], pool="p")
    copy = ops.with_node(asset, op)
    assert dg.materialize_to_memory([copy], resources={"r": 0}).output_for_node("a") == 2
    assert (ops.node_of(copy).pool, op.required_resource_keys) == ("p", {"r"})
    assert (asset.op.pool, asset(), assets.io_manager_key(asset, KEY)) == (None, 1, "io_manager")


def test_a_graph_can_be_copied_and_keeps_its_step_names():
    one = dg.op(name="one")(lambda: 1)
    asset = dg.graph_asset(name="a")(lambda: one())
    graph = ops.graph_with(ops.node_of(asset), lambda op: ops.op_with(op, lambda: 2, name="two"))
    assert dg.materialize_to_memory([ops.with_node(asset, graph)]).output_for_node("a.one") == 2
    assert ops.ops_of(asset) == [one]


def test_an_asset_can_be_given_checks_that_run_without_it():
    asset = dg.asset(name="a", output_required=False)(lambda: (yield dg.AssetCheckResult(passed=True)))
    checked = ops.with_inline_checks(
        asset, asset.get_asset_spec(), [dg.AssetCheckSpec("c", asset=KEY)], asset.op, dg.mem_io_manager
    )
    result = dg.materialize([checked], selection=dg.AssetSelection.all_asset_checks())
    assert (len(result.get_asset_check_evaluations()), result.get_asset_materialization_events()) == (1, [])


def test_a_target_can_let_go_of_its_assets():
    asset = dg.asset(name="a")(lambda: 1)
    schedule = dg.ScheduleDefinition(name="s", cron_schedule="0 0 * * *", target=asset)
    for trigger in (schedule, dg.SensorDefinition("t", evaluation_fn=lambda: None, target=asset)):
        assert automation.target_assets(automation.without_target_assets(trigger)) == []
        assert automation.target_assets(trigger) == [asset]


def test_short_names_of_parents_resolve_and_sources_become_assets():
    parent, reader = assets.as_assets(dg.SourceAsset(["x", "a"])), dg.asset(name="b", deps=["a"])(lambda: 1)
    with assets.quietly():
        _, resolved = assets.with_resolved_deps([parent, reader])
    assert resolved.dependency_keys == {parent.key}
    assert assets.definitions_with(dg.Definitions(resources={"r": 1}), assets=[reader]).resources == {"r": 1}


def test_a_cron_line_is_taken_only_if_dagster_can_schedule_it():
    lines = {"0 23 * * *": True, "0 6 L * MON": True, "nightly": False, "0 6 LW * *": False, "0 6 * * 5L": False}
    assert {line: is_schedulable(line) for line in lines} == lines


def test_cron_times_are_those_of_dagsters_scheduler_where_cronsim_has_others():
    now = datetime(2030, 1, 16, tzinfo=UTC)
    assert [at.day for at in islice(automation.cron_times_before("0 23 * * *", now), 2)] == [15, 14]
    # Odd days or Mondays, against odd days that are Mondays.
    assert [at.day for at in islice(automation.cron_times_before("0 6 */2 * MON", now), 3)] == [15, 14, 13]
    assert next(CronSim("0 6 */2 * MON", now, reverse=True)).day == 7


def test_an_op_tells_its_pool_and_io_managers_and_an_asset_its_kinds():
    asset = dg.asset(name="a", key_prefix="x", pool="p", io_manager_key="io", kinds={"duckdb"})(lambda: 1)
    assert (bool(ops.pool_of(asset.op)), ops.io_manager_keys(asset.op)) == (True, {"io"})
    assert (assets.asset_name(asset.key), assets.kinds_of(asset)) == ("x/a", {"duckdb"})
    assert [assets.is_materializable(each) for each in (asset, assets.as_assets(dg.AssetSpec("b")))] == [True, False]


def test_partitions_tell_their_dimensions_and_windows():
    days = dg.DailyPartitionsDefinition("2020-01-01")
    both = dg.MultiPartitionsDefinition({"letter": LETTERS, "day": days})
    assert list(assets.dimensions_of(both).items()) == [("day", days), ("letter", LETTERS)]
    assert assets.time_window(days, "2020-01-02").end == datetime(2020, 1, 3, tzinfo=UTC)
    ended, unborn = (dg.DailyPartitionsDefinition(f"{year}-01-01", end_date=f"{year}-01-04") for year in (2020, 2999))
    assert ([window.start.day for window in assets.outer_windows(ended)], assets.outer_windows(unborn)) == ([1, 3], [])
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("added", ["x"])
        mixed = dg.MultiPartitionsDefinition({"letter": dg.DynamicPartitionsDefinition(name="added"), "day": days})
        keys = ["2020-01-02|x", "2020-01-02|y", "2019-01-02|x", "soon|x", "x"]
        assert [key for key in keys if assets.has_partition(mixed, key, instance)] == keys[:1]
