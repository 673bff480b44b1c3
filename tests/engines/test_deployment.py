"""What a cluster needs: steps that share nothing but Dagster's storage and the warehouse, both on PostgreSQL."""

import os

import dagster as dg
import pytest

from contracts_dagster import PostgresResource, enforce, load_contracts
from tests.contract_files import write_contract

pytestmark = pytest.mark.needs("postgres")


def definitions():
    plain = dg.Definitions(
        assets=[dg.asset(name="orders")(lambda: None), dg.asset(name="revenue", deps=["orders"])(lambda: None)],
        jobs=[dg.define_asset_job("child", dg.AssetSelection.assets("revenue"))],
        resources={"postgres": PostgresResource(url=dg.EnvVar("SHOP_URL"))},
        executor=dg.multiprocess_executor,
    )
    return enforce(plain, load_contracts(os.environ["SHOP_CONTRACT"]), resource="postgres")


def child():
    return definitions().resolve_job_def("child")


def test_a_verdict_from_one_process_guards_a_step_in_another(database, connection, tmp_path, monkeypatch):
    amount = {"name": "amount", "logicalType": "number", "logicalTypeOptions": {"minimum": 0}}
    path = write_contract(tmp_path / "c.odcs.yaml", {"orders": {"properties": [amount]}})
    monkeypatch.setenv("SHOP_URL", database.url)
    monkeypatch.setenv("SHOP_CONTRACT", str(path))
    connection.execute("CREATE TABLE orders AS SELECT -1 amount")
    # SQLAlchemy would choose psycopg 3, with which dagster-postgres cannot write an event.
    url = database.url.replace("postgresql:", "postgresql+psycopg2:")
    settings = {"storage": {"postgres": {"postgres_url": url}}, "telemetry": {"enabled": False}}
    with dg.instance_for_test(settings) as instance:
        parent = dg.define_asset_job("parent", dg.AssetSelection.assets("orders"))
        job = dg.Definitions.merge(definitions(), dg.Definitions(jobs=[parent])).resolve_job_def("parent")
        assert not job.execute_in_process(instance=instance, raise_on_error=False).success
        # Only the recorded verdict is left to stop the child.
        connection.execute("UPDATE orders SET amount = 1")
        with dg.execute_job(dg.reconstructable(child), instance) as result:
            (failure,) = result.get_step_failure_events()
        error = failure.step_failure_data.error
        assert "amount.range" in (error.cause or error).message
        assert failure.pid != os.getpid()
