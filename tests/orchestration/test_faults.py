"""What cannot be checked fails, with its cause, and leaves no check pending."""

import subprocess
import sys

import dagster as dg
import pytest

from contracts_dagster.engines.duckdb import connect
from tests.orchestration.shop import child, frame

HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def idle():
    return dg.asset(name="orders")(lambda: None)


def assert_all_failed(shop, run, cause):
    assert run.failed == set(shop.check_specs())
    assert all(cause in evaluation.description for evaluation in run.evaluations)
    assert "revenue" not in run.built
    assert {outcome.status for outcome in shop.verdicts()[-1].outcomes} == {"error"}


@pytest.mark.slow
def test_a_missing_database_is_not_created(shop):
    shop.enforce(idle(), child())
    assert_all_failed(shop, shop.run("orders", "revenue"), "shop.duckdb does not exist")
    assert not (shop.folder / "shop.duckdb").exists()


def test_a_missing_table(shop):
    shop.write(frame(), "other")
    shop.enforce(idle(), child())
    assert_all_failed(shop, shop.run("orders", "revenue"), "orders does not exist")


def test_a_file_that_is_no_database(shop):
    (shop.folder / "shop.duckdb").write_text("notes")
    shop.enforce(idle(), child())
    assert_all_failed(shop, shop.run("orders", "revenue"), "not a valid DuckDB database")


def test_a_resource_of_another_kind(shop):
    shop.enforce(idle(), child(), definitions={"resources": {"duckdb": dg.resource(lambda: "shop.duckdb")}})
    assert_all_failed(shop, shop.run("orders", "revenue"), "not a resource of a known database")


@pytest.mark.slow
@pytest.mark.parametrize("audited", [False, True])
def test_a_locked_database(shop, monkeypatch, audited):
    monkeypatch.setattr(connect, "LOCK_WAIT_SECONDS", 0.3)
    shop.write(frame())
    shop.enforce(shop.audited() if audited else idle(), child())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, shop.database], **pipes) as holder:
        holder.stdout.readline()
        assert_all_failed(shop, shop.run("orders", "revenue"), "locked by another process")
    assert shop.run("revenue").built == {"revenue"}


@pytest.mark.parametrize("producer", ["ordinary", "audited"])
def test_a_rule_that_raises_fails_alone(shop, producer):
    shop.contract(
        quality=[{"id": "cast", "type": "sql", "query": "SELECT max(order_id::INT) FROM {object}", "mustBe": 0}]
    )
    shop.enforce(getattr(shop, producer)(), child())
    run = shop.run("orders", "revenue")
    assert (run.failed, set(run.checks), "revenue" in run.built) == ({"cast"}, set(shop.check_specs()), False)
    assert "Could not convert" in run.checks["cast"].description
