"""Returned values with a process for each step, and steps that are killed."""

import dagster as dg
import pytest

import contracts_dagster as cd
from tests.incidents import servers
from tests.incidents.shop import Sensor
from tests.orchestration.values import location
from tests.orchestration.values.managers import AMOUNT, FIXED, ID


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), overrides={"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def in_processes(shop):
    shop.contract(tables={"orders": {"properties": [ID, FIXED]}, "refunds": {"properties": [ID, AMOUNT]}})
    preloaded = {"preload_modules": [location.__name__, "contracts_dagster.orchestration.definitions.enforcing"]}

    def run(*keys, fate=None):
        config = {"execution": {"config": {"start_method": {"forkserver": preloaded}, "max_concurrent": 1}}}
        job = dg.build_reconstructable_job(location.__name__, "job", (str(shop.folder),))
        selection = [dg.AssetKey(key) for key in keys]
        (shop.folder / "fate").write_text(fate or "")
        with dg.execute_job(job, shop.instance, config, asset_selection=selection) as result:
            (shop.folder / "fate").write_text("")
            return {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}

    return run


@pytest.mark.slow
def test_a_bad_value_stops_only_its_own_children(in_processes):
    assert in_processes("orders", "revenue", "refunds", "losses") == {"orders", "revenue", "refunds"}


@pytest.mark.slow
def test_a_load_that_dies_while_it_is_stored_leaves_the_value_in_doubt(shop, in_processes):
    location.deploy(shop)
    assert shop.run("orders").failed == set()
    earlier = shop.verdicts()
    assert in_processes("orders", fate="killed while storing") == set()
    assert shop.verdicts() == earlier
    assert "amount.range" in shop.run("revenue").errors


@pytest.mark.slow
def test_a_load_that_dies_once_it_is_stored_pages_and_is_judged_for_its_next_reader(shop, in_processes):
    with servers.Hook() as hook:
        sensor = Sensor(shop.instance, {})
        defs = location.deploy(shop, channels={"*": cd.Webhook(hook.url)})
        sensor.sensor, sensor.now = defs.resolve_sensor_def("contract_alerts"), None
        sensor.tick()
        assert in_processes("orders", fate="killed after storing") == {"orders"}
        sensor.tick()
    assert "the table is unchecked" in str(hook.taken)
    assert shop.run("revenue").built == {"revenue"}
    of_load, of_value = ({it.name: it.status for it in verdict.outcomes} for verdict in shop.verdicts())
    assert (of_load, of_value["amount.range"]) == ({"amount.immutable": "pass"}, "pass")
