import inspect
import re
from datetime import timedelta
from pathlib import Path

import contracts_dagster as cd
from contracts_dagster.engines.duckdb import connect
from contracts_dagster.orchestration.definitions.cadence import cron_of
from contracts_dagster.orchestration.event_log import dead_writes, ledger
from contracts_dagster.orchestration.guard import inspection
from contracts_dagster.publishing.quarantine import KEPT_LOADS
from tests.contract_files import contract
from tests.orchestration.shop import BAD, CREATED_AT, frame

PAGE = (Path(__file__).parents[2] / "docs" / "dagster.md").read_text(encoding="utf-8")
LOADS = (Path(__file__).parents[2] / "docs" / "loads.md").read_text(encoding="utf-8")
ARCHITECTURE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
GUARD = (Path(__file__).parents[2] / "docs" / "guard.md").read_text(encoding="utf-8")


def rows(header):
    table = PAGE[PAGE.index(header) :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip().strip("`") for cell in row.split("|")[1:-1]] for row in table]


def test_the_arguments_of_enforce():
    parameters = inspect.signature(cd.enforce).parameters.values()
    defaults = [[p.name, "" if p.default is p.empty else repr(p.default).replace("'", '"')] for p in parameters]
    assert [row[:2] for row in rows("| Argument |")] == defaults


def test_the_metadata_of_a_check(shop):
    shop.enforce(shop.audited())
    found = shop.run("orders", data=frame(BAD)).checks["amount.range"].metadata
    assert {row[0] for row in rows("| Key |")} == {"source", *found}


def test_the_schedules():
    for words, cron in rows("| Clause |")[:-1]:
        amount, unit = (re.findall(r"(\d+) (\w+)", words) or [(1, "days")])[0]
        seconds = timedelta(**{unit: int(amount)}).total_seconds()
        sla = {"property": "retention" if words == "retention" else "latency", "value": seconds, "unit": "s"}
        made = contract(properties=[CREATED_AT], top={"slaProperties": [{**sla, "element": "t.created_at"}]})
        assert set(map(cron_of, made.clauses)) == {None, cron}


def test_the_figures():
    assert f"stays locked for {connect.LOCK_WAIT_SECONDS:g} seconds" in " ".join(PAGE.split())
    assert f"waits up to {inspection.VERDICT_WAIT_SECONDS / 60:g} minutes" in GUARD
    assert f"about every {ledger.CHECKPOINT_EVERY} events" in ARCHITECTURE
    assert f"{dead_writes.LONGEST_WRITE / timedelta(hours=1):g} hours have passed" in GUARD
    assert f"the last {KEPT_LOADS} of each" in LOADS
