"""Loads that overlap, lose an answer or are killed. The servers are emulators, with transactions that DuckDB runs."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.warehouse import lease
from contracts_dagster.engines.warehouse.faults import Transient
from contracts_dagster.engines.writing import Addition, Overtaken
from contracts_dagster.model import EngineError, MissingTable
from tests.engines.test_commits import row
from tests.engines.test_publishing import Warehouse, failed, rows
from tests.engines.warehouse_loads.statements import Commit, aside, intercepted, names_in, only


class Killed(BaseException):
    pass


@pytest.fixture
def turns_run_out(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0)


def killed(table, at, *given, **options):
    """The process dies before the first statement for which `at` is true, and sends nothing more."""
    dead = []

    def send_or_die(sent, send):
        # Snowflake itself rolls back an idle transaction that blocks another, and the emulator does not.
        if (dead or at(sent.sql)) and sent.sql != "ROLLBACK":
            dead.append(sent)
            raise Killed
        return send()

    with intercepted(send_or_die), pytest.raises(Killed):
        table.commit(*given, **options)


def test_a_load_waits_for_the_one_before_it(table, monkeypatch):
    seen, waits, sleep = [], threading.Event(), lease.time.sleep
    monkeypatch.setattr(
        lease, "time", type("Clock", (), {"time": lease.time.time, "sleep": lambda s: (waits.set(), sleep(s))})
    )

    def second():
        table.commit(row(2, "mon"), "append", meanwhile=lambda: seen.append(table.rows("id")))

    with ThreadPoolExecutor() as pool:
        later = []
        table.commit(row(1, "mon"), meanwhile=lambda: (later.append(pool.submit(second)), seen.append(waits.wait(60))))
        later[0].result()
    assert (seen, table.rows("id")) == ([True, [(1,)]], [(1,), (2,)])


def test_a_load_that_has_lost_its_turn_is_audited_again_and_doubles_no_key(database, table, turns_run_out):
    warehouse = Warehouse(*database)
    warehouse.table, others = table.table, [lambda: table.commit(row(1, "other", qty=2.5), "append")]
    table.commit(row(0, "mon", qty=1.5))

    def overtake(sent, send):
        # At the last moment, when only the transaction itself can notice.
        if sent.sql.startswith("CREATE TABLE IF NOT EXISTS") and "receipts" in sent.sql.lower() and others:
            others.pop()()
        return send()

    with intercepted(overtake):
        result = warehouse.load(rows((1, "mon", 1.5)), mode="append")
    assert (result.published, result.error, failed(result)) == (False, None, {"primary_key"})
    assert (table.rows("id", "day"), table.rows("loaded", table=aside(table, "receipts"))) == (
        [(0, "mon"), (1, "other")],
        [],
    )


def test_a_select_of_a_view_of_the_table_is_run_again_in_the_next_turn(table, turns_run_out):
    table.commit("SELECT 1 AS id")
    with table.engine.connect(table.target) as connection:
        writer = table.engine.writer(connection)
        view = f"v_{uuid.uuid4().hex}"
        connection.execute(f"CREATE VIEW {view} AS SELECT id FROM {table.table.name}")
        with writer.stage(f"SELECT MAX(id) + 1 AS id FROM {view}", table.promised, table.table) as staged:
            table.commit("SELECT 2 AS id", "append")
            load = Addition(rows=Rows(staged.relation).select(), count=1, target=table.table).as_commit()
            with pytest.raises(Overtaken):
                writer.commit(load)
            writer.commit(load)
    assert table.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("arrives", [True, False], ids=["the answer", "the request"])
def test_a_commit_that_is_lost_on_its_way_is_reported_as_what_became_of_it(table, arrives):
    commit = Commit()

    def lose(sent, send):
        if not commit(sent.sql):
            return send()
        arrives and send()
        raise Transient("the connection was lost")

    with intercepted(lose):
        try:
            table.commit("SELECT 1 AS id", adding=aside(table))
        except Transient:
            assert not arrives and table.table.name not in names_in(table)
        else:
            assert arrives and table.rows("id") == [(1,)]
    assert table.rows("id", table=aside(table)) == [(1,)] * arrives


def test_a_killed_first_load_shows_no_empty_table_and_loses_no_committed_row(table, turns_run_out):
    killed(table, Commit(), "SELECT 1 AS id", "append", adding=aside(table))
    with pytest.raises(MissingTable):
        table.rows()
    killed(table, lambda sql: " RENAME TO " in sql, "SELECT 2 AS id", "append", adding=aside(table))
    seen = []
    table.commit("SELECT 3 AS id", "append", meanwhile=lambda: seen.append(table.rows("id")))
    assert (seen, table.rows("id"), table.rows("id", table=aside(table))) == ([[(2,)]], [(2,), (3,)], [(2,)])
    mine = [name for name in names_in(table) if name.startswith("contracts_first")]
    assert not [name for name in mine if lease.sha256(table.table.name.encode()).hexdigest()[:8] in name]


def test_a_transaction_that_fails_at_its_end_leaves_nothing(table):
    table.commit(pa.table({"id": [1, 1], "day": ["mon", "tue"]}))
    assert "Delete all but one" in table.refusal(row(1, "wed"), "merge", adding=aside(table))
    assert table.rows("id", table=aside(table)) == []


@only("snowflake")
def test_no_ddl_commits_a_transaction_that_could_not_be_rolled_back(table):
    table.commit("SELECT 1 AS id, 'mon' AS day")

    def fail(sent, send):
        if sent.sql.startswith(("INSERT", "ROLLBACK")):
            raise Transient("the connection was lost")
        answer = send()
        arrived.append(sent.sql)
        return answer

    arrived = []
    with intercepted(fail), pytest.raises(Transient):
        table.commit("SELECT 2 AS id, 'mon' AS day", "partition")
    assert arrived[-1].startswith("DELETE") and table.rows("id") == [(1,)]


@only("bigquery")
def test_a_transaction_that_bigquery_ends_for_another_is_overtaken(table):
    commit = Commit()

    def conflict(sent, send):
        if commit(sent.sql):
            raise EngineError("Transaction is aborted due to concurrent update against table made-up:shop.orders")
        return send()

    with intercepted(conflict), pytest.raises(Overtaken):
        table.commit("SELECT 1 AS id")
