"""Nothing that we ask of the instance is refused to user code on Dagster+."""

import ast
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from contracts_dagster.orchestration.event_log import incidents, requests
from contracts_dagster.orchestration.event_log.history import materialized_graph, read_history
from tests.orchestration.dagster_plus import Restricted, functions, source
from tests.orchestration.shop import BAD, COLUMNS, GOOD, LATENCY, OVERRIDE, child, frame

KEY = dg.AssetKey("orders")
NIGHTLY = {"id": "nightly", "metric": "rowCount", "mustBeGreaterThan": 0, "schedule": "0 20 * * *"}


@pytest.fixture
def instance():
    with dg.instance_for_test({"run_retries": {"enabled": True}}) as instance:
        yield instance


def test_each_kind_of_refusal_is_found_in_the_source(instance, monkeypatch):
    plus, log = Restricted(instance, monkeypatch, ours=__file__), instance.event_log_storage
    calls = {
        "get_asset_check_execution_history": lambda: log.get_asset_check_execution_history(None, 1),
        "get_cursor_values": lambda: instance.run_storage.get_cursor_values({"a"}),
        "delete_run": lambda: instance.delete_run("a"),
        "get_tick": lambda: instance.schedule_storage.get_tick(1),
        "get_logs_for_all_runs_by_log_id": log.get_logs_for_all_runs_by_log_id,
        "index_connection": log.index_connection,
        "get_runs(exclude_subruns)": lambda: instance.get_runs(dg.RunsFilter(exclude_subruns=True)),
        "reindex_events(print_fn)": lambda: log.reindex_events(print_fn=print),
        "run_retries_max_retries": lambda: instance.run_retries_max_retries,
    }
    for name, call in calls.items():
        with pytest.raises(NotImplementedError):
            call()
        assert plus.refused[-1] == name
    assert instance.get_runs(dg.RunsFilter(run_ids=["a"])) == [] and "get_runs" in plus.allowed


def test_it_cuts_short_only_messages_and_errors_and_never_the_metadata_that_holds_our_records():
    cutting = [it for name, it in functions(source("storage/event_logs/utils.py")).items() if "truncate" in name]
    calls = (node for it in cutting for node in ast.walk(it) if isinstance(node, ast.Call))
    replaced = {word.arg for call in calls if ast.unparse(call.func).endswith("._replace") for word in call.keywords}
    assert replaced == {"dagster_event", "event_specific_data", "error", "first_step_failure_event", "user_message"}


@pytest.mark.slow
@pytest.mark.parametrize(("audited", "day"), [(False, "mon"), (True, None)])
def test_loads_the_guard_and_the_sensor_ask_for_nothing_that_is_refused(shop, instance, monkeypatch, audited, day):
    plus, cursors = Restricted(instance, monkeypatch), [None]

    def tick():
        with dg.build_sensor_context(instance, cursors[-1], definitions=shop.defs) as context:
            result = shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context)
        cursors.append(result.cursor)
        return result.skip_message.splitlines()[0]

    def run(*selection, amounts=GOOD, **options):
        shop.data = amounts and frame(amounts, day="mon")
        return shop.run(*selection, partition_key=day, **options).built

    column = {"name": "day", "logicalType": "string", "partitioned": bool(day)}
    shop.contract({"slaProperties": [LATENCY]}, properties=[*COLUMNS, column], quality=[NIGHTLY])
    days = dg.StaticPartitionsDefinition(["mon", "tue"]) if day else None
    orders = (shop.audited if audited else shop.ordinary)(data=lambda: shop.data.copy(), partitions_def=days)
    shop.enforce(orders, child(partitions_def=days), child("board", "revenue", partitions_def=days))
    assert run("orders", "revenue", "board") == {"orders", "revenue", "board"}
    assert shop.on_schedule("0 20 * * *").result.success
    assert tick() == "No open incidents."
    assert run(dg.AssetSelection.assets("orders").without_checks()) == {"orders"}
    assert run("revenue") == {"revenue"}
    shop.sql("UPDATE orders SET amount = -1")
    shop.run(dg.AssetSelection.all_asset_checks())
    assert (run("revenue"), run("revenue", tags=OVERRIDE)) == (set(), {"revenue"})
    assert run("orders", amounts=None, tags={"dagster/max_retries": "1"}) == set()
    assert run("orders", "revenue", amounts=BAD) <= {"orders"}
    assert tick() == "1 open incident."
    now = datetime.now(UTC)
    requests.mute_incident(instance, incidents.read_incidents(instance)[0].id, "known", now, now + timedelta(hours=1))
    assert read_history(instance, now - timedelta(days=1)).overrides and "revenue" in materialized_graph(instance)
    instance.wipe_assets([KEY])
    assert run("revenue") == set()
    assert run("orders", "revenue") == {"orders", "revenue"}
    cursors.append(None)
    assert tick() == "No open incidents."
    assert plus.refused == []
    asked = {"get_asset_check_summary_records", "get_latest_asset_check_execution_by_key", "get_event_records"}
    assert plus.allowed >= {*asked, "store_event", "fetch_observations", "get_run_records", "get_records_for_run"}
