"""`contracts prune` deletes what is old, and whatever reads the log comes to the same answers afterwards."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy
import time_machine

from contracts_dagster import ContractError, Webhook
from contracts_dagster.incidents import stored
from contracts_dagster.model import Outcome
from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.ledger.facts import Write
from contracts_dagster.orchestration.alerts.evaluation import UndeliveredAlertError
from contracts_dagster.orchestration.event_log import (
    check_rows,
    events,
    journal,
    ledger,
    ledger_records,
    pages,
    verdicts,
)
from contracts_dagster.orchestration.event_log.history import read_history
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.ledger import Ledger, Replay
from contracts_dagster.orchestration.event_log.ledger_records import LEDGER
from contracts_dagster.orchestration.event_log.pruning import archiving, horizon
from contracts_dagster.orchestration.event_log.pruning.prune import CHECK_JOBS, KINDS, prune
from contracts_dagster.orchestration.event_log.requests import close_incident, mute_incident, read_mutes
from contracts_dagster.orchestration.internals import deletions
from tests.incidents.servers import Hook
from tests.incidents.shop import Sensor, verdict
from tests.orchestration.dagster_plus import CLASSES, methods, source
from tests.orchestration.shop import BAD, LATENCY, Shop, child, frame
from tests.postgres import running_server

KEY, START, DAY = dg.AssetKey("orders"), datetime(2030, 1, 1, 12, 1, tzinfo=UTC), timedelta(days=1)
A, EVERY_5_MINUTES = "amount.range", "*/5 * * * *"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(ledger, "SETTLING", timedelta())
    monkeypatch.setattr(ledger, "CHECKPOINT_EVERY", 1)
    with time_machine.travel(START) as clock:
        yield clock


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.needs("postgres"))])
def home(request, tmp_path, monkeypatch):
    settings = {"telemetry": {"enabled": False}}
    with ExitStack() as stack:
        if request.param == "postgres":
            url = stack.enter_context(running_server())().url.replace("postgresql:", "postgresql+psycopg2:")
            settings["storage"] = {"postgres": {"postgres_url": url}}
        (folder := tmp_path / "home").mkdir()
        (folder / "dagster.yaml").write_text(json.dumps(settings))
        monkeypatch.setenv("DAGSTER_HOME", str(folder))
        yield folder


@pytest.fixture
def prune_all(instance, clock):
    def prune_all():
        Ledger(instance).state(KEY)
        clock.shift(2 * DAY)
        return prune(instance, datetime.now(UTC) - DAY)

    return prune_all


def load(instance, *failing, run=True, **fields):
    """The records of a load and its verdict. Returns the position at which it began."""
    start = events.latest_id(instance, events.OBSERVATIONS)
    for stage in ("started", "complete") if run else ():
        ledger_records.append(instance, KEY, Write(id=str(start), run_id=str(start), stage=stage, causes=()))
    position = events.latest_id(instance, events.OBSERVATIONS)
    verdicts.record(instance, verdict(*failing, **{"at": datetime.now(UTC), "position": position} | fields))
    Ledger(instance).state(KEY)
    return start


def sizes(instance):
    with instance.event_log_storage.index_connection() as connection:
        count = "SELECT count(*) FROM {}".format
        tables = ("event_logs", "asset_check_executions")
        return [connection.execute(sqlalchemy.text(count(it))).scalar() for it in tables] + [instance.get_runs_count()]


def tick(shop, cursor=None):
    with dg.build_sensor_context(shop.instance, cursor, definitions=shop.defs) as context:
        return shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor


@pytest.mark.slow
def test_the_command_leaves_a_breach_blocking_shown_and_muted(home, tmp_path, clock, cli):
    with dg.DagsterInstance.get() as instance:
        shop, cursor = Shop(tmp_path, instance), None
        shop.contract({"slaProperties": [LATENCY]})
        shop.enforce(shop.ordinary(), child())
        for data in (frame, frame, frame, lambda: frame(BAD)):
            shop.run("orders", data=data())
            shop.on_schedule(EVERY_5_MINUTES, by_daemon=True)
            cursor = tick(shop, cursor)
            clock.shift(timedelta(hours=1))
        (incident,) = (it for it in read_incidents(instance) if not it.resolved_at)
        mute_incident(instance, incident.id, "known", datetime.now(UTC), START + 9 * DAY)
        clock.shift(2 * DAY)
        cursor = tick(shop, cursor)

        def seen():
            shown = check_rows.latest_rows(instance, KEY, [spec.name for spec in shop.check_specs().values()], None)
            return read_incidents(instance), read_mutes(instance), shown, Ledger(instance).state(KEY).breached

        before, size, files = seen(), sizes(instance), len(list(home.glob("history/runs/*.db")))
        dry = cli("prune", "--older-than", "1d", "--dry-run")
        assert sizes(instance) == size
        real = cli("prune", "--older-than", "1d")
        assert (real.code, real.out) == (0, dry.out.replace("Would delete", "Deleted"))
        counts = {line.rpartition(" ")[0].strip(): int(line.split()[-1]) for line in real.out.splitlines()[1:]}
        assert list(counts) == list(KINDS) and all(counts.values())
        assert all(now < then for now, then in zip(sizes(instance), size, strict=True))
        assert len(list(home.glob("history/runs/*.db"))) == max(files - counts["scheduled runs"], 0)
        if files:
            assert len(instance.all_logs("", {dg.DagsterEventType.ASSET_OBSERVATION})) == len(
                [it for it in events.events_after(instance, None) if not it.run_id]
            )
        assert seen() == before
        assert not prune(instance, datetime.now(UTC) - DAY).counts.total()
        assert A in shop.run("revenue").errors
        assert shop.run("orders", "revenue", data=frame()).built == {"orders", "revenue"}
        tick(shop, cursor)
        assert all(it.resolved_at for it in read_incidents(instance))


@pytest.mark.slow
def test_a_reader_from_before_the_prune_gets_the_same_past(instance, prune_all):
    starts = [load(instance, *failing) for failing in ([], [A], [], [], [A], [])]

    def past(since):
        state = Ledger(instance, checkpoints=False).state(KEY, since)
        state.forget_past(since)
        return stored.plain(state)

    expected = [past(start + 1) for start in starts]
    assert len(expected[0]["whole"]["spells"]) == 2
    assert prune_all().counts["ledger records"] >= 12
    assert [past(start + 1) for start in starts] == expected
    starts += [load(instance, A), load(instance)]
    expected = [past(start + 1) for start in starts]
    prune_all()
    assert [past(start + 1) for start in starts] == expected
    assert len(list(ledger_records.events_on(instance, "(archive) orders"))) == 1


def test_packed_partitions_keep_their_past_and_only_packs_that_are_replaced_go(instance, prune_all, monkeypatch):
    monkeypatch.setattr(pages, "MOST_LOOSE", 2)

    def past():
        return dict(Ledger(instance, checkpoints=False).state(KEY, 1).partitions)

    def packs():
        return len(list(ledger_records.events_on(instance, "(packs) orders")))

    for n, key in enumerate("abcdeabfgca"):
        for stage in ("started", "complete"):
            ledger_records.append(instance, KEY, Write(id=str(n), run_id="", stage=stage, partitions=(key,)))
        Ledger(instance).state(KEY)
    expected = past()
    assert (packs(), len(expected["a"].builds)) == (3, 3)
    prune_all()
    assert (packs(), past()) == (1, expected)
    assert Ledger(instance).state(KEY).partitions.pages


def test_a_prune_that_overtakes_a_reader_is_noticed(instance, prune_all, monkeypatch):
    first, *_ = [load(instance, *failing) for failing in ([], [A], [], [], [])]
    entries = ledger._entries

    def overtaken(*arguments):
        monkeypatch.setattr(ledger, "_entries", entries)
        assert prune_all().counts["verdicts"]
        return entries(*arguments)

    monkeypatch.setattr(ledger, "_entries", overtaken)
    assert len(Ledger(instance).state(KEY, first + 1).whole.builds) == 5


def test_a_prune_that_overtakes_another_leaves_the_past_whole(instance, prune_all, monkeypatch):
    first, *_ = [load(instance) for _ in range(4)]
    between = ledger.facts_between

    def overtaken(*arguments):
        monkeypatch.setattr(ledger, "facts_between", between)
        prune(instance, datetime.now(UTC) - DAY)
        return between(*arguments)

    monkeypatch.setattr(ledger, "facts_between", overtaken)
    assert not prune_all().counts.total()
    assert len(Ledger(instance).state(KEY, first + 1).whole.builds) == 4


def test_a_prune_that_dies_is_finished_by_the_next(instance, prune_all, monkeypatch):
    first, *_ = [load(instance) for _ in range(4)]
    delete = deletions.delete_events

    def dying(instance, ids):
        delete(instance, ids[:1])
        if ids:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(deletions, "delete_events", dying)
        prune_all()
    assert len(Ledger(instance).state(KEY, first + 1).whole.builds) == 4
    assert prune_all().counts["verdicts"] == 1


def test_nothing_goes_that_a_running_step_may_read(instance, clock, prune_all):
    run = instance.add_run(dg.DagsterRun("job"))
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "job"), run.run_id)
    for _ in range(4):
        load(instance)
    pruned = prune_all()
    assert (pruned.held_by, pruned.counts.total()) == (run.run_id, 0)
    instance.report_run_canceled(run)
    assert prune_all().counts["verdicts"] == 2


def test_nothing_goes_until_a_checkpoint_is_an_hour_old(instance, clock):
    for _ in range(4):
        verdicts.record(instance, verdict())
    counts = []
    for _ in range(3):
        clock.shift(archiving.IN_USE * 0.6)
        counts.append(prune(instance, datetime.now(UTC)).counts["verdicts"])
    assert counts == [0, 0, 2]


@pytest.mark.slow
def test_a_new_sensor_comes_to_the_same_incidents(instance, prune_all):
    with Hook() as hook:
        sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, now=None)
        for failing in ([], [], [A], [A], [A], [], [], [], [A], [A], [A]):
            load(instance, *failing)
        load(instance, run=False, position=1)
        sensor.tick()
        close_incident(instance, read_incidents(instance)[0].id, "given up", datetime.now(UTC))
        for _ in range(3):
            load(instance, A)
        sensor.tick()
        expected = [(it.id, it.opened_at, it.resolved_at) for it in read_incidents(instance)]
        assert len(expected) == 3
        assert prune_all().counts["verdicts"] == 9
        instance.wipe_assets([journal.JOURNAL])
        assert [(it.id, it.opened_at, it.resolved_at) for it in read_incidents(instance)] == expected
        Sensor(instance, {"oncall": Webhook(hook.url)}, now=None).tick()
        assert [it.id for it in read_incidents(instance) if not it.resolved_at] == [expected[0][0]]


def test_waiting_alerts_are_still_sent(instance, clock, prune_all, monkeypatch):
    monkeypatch.setattr("contracts_dagster.incidents.delivery.RETRY_PAUSES", (0, 0))
    with Hook() as hook:
        monkeypatch.delenv("HOOK", raising=False)
        sensor = Sensor(instance, {"oncall": Webhook(dg.EnvVar("HOOK"))}, now=None)
        sensor.tick()
        load(instance, A)
        for _ in range(3):
            with pytest.raises(UndeliveredAlertError):
                sensor.tick()
            clock.shift(timedelta(hours=2))
        assert prune_all().counts["journal entries"] == 1
        monkeypatch.setenv("HOOK", hook.url)
        sensor.tick()
        assert [it["event"] for it in hook.taken][:1] == ["opened"]


def test_profiles_bookmarks_and_the_last_verdict_of_each_partition_are_kept(instance, prune_all):
    profiled = Outcome(name="volume", status="pass", profile={"summary": 5})
    for _ in range(3):
        verdicts.record(instance, replace(verdict(), outcomes=(profiled,)))
        for partition in "ab":
            verdicts.record(instance, verdict(partition=partition))
    sample = json.loads((Path(__file__).parents[1] / "stored/verdicts-1/stream.json").read_text())
    bookmark = Bookmark.from_json(sample["bookmark"])
    verdicts.record(instance, verdict(bookmark=bookmark))
    for _ in range(3):
        verdicts.record(instance, verdict())
    prune_all()
    left = [it.verdict for it in verdicts.verdicts_of(instance, KEY)]
    assert Counter(it.partition for it in left if not it.outcomes[0].profile) == {"a": 2, "b": 2, None: 2}
    assert sum(bool(it.outcomes[0].profile) for it in left) == 3
    assert Ledger(instance).state(KEY).bookmark == Ledger(instance).state(KEY, 1).bookmark == bookmark


def test_a_verdict_about_an_older_write_still_does_not_count(instance, prune_all):
    load(instance)
    late = replace(verdict(position=1), outcomes=(Outcome(name="volume", status="pass", profile={"summary": 5}),))
    verdicts.record(instance, late)
    load(instance)
    prune_all()
    found = list(verdicts.verdicts_of(instance, KEY))
    assert [Replay(instance).counts(KEY, it.storage_id, it.verdict) for it in found] == [True, False, True]


def test_the_catalog_starts_where_the_record_is_whole(instance, prune_all):
    load(instance)
    before = prune_all().before
    prune(instance, START)
    assert read_history(instance, START - 30 * DAY).since == before


def test_only_the_runs_of_our_own_schedules_are_deleted():
    names = (Path(__file__).parents[1] / "surface.txt").read_text().split()
    ours = [name for name in names if name.startswith("contract_checks_")] + ["contract_checks_30_23_0a1b2c"]
    assert len(ours) > 5 and all(map(CHECK_JOBS.fullmatch, ours))
    assert not any(map(CHECK_JOBS.fullmatch, ["contract_checks_nightly", "my_contract_checks_hourly"]))


def test_a_job_of_ones_own_is_kept_whatever_its_name(instance, prune_all):
    job = dg.GraphDefinition("contract_checks_for_202401", node_defs=[dg.op(name="mine")(lambda: None)]).to_job()
    job.execute_in_process(instance=instance, tags={"dagster/schedule_name": job.name})
    assert (prune_all().counts["scheduled runs"], instance.get_runs_count()) == (0, 1)


def test_a_check_of_ones_own_is_kept_though_a_fault_of_a_load_has_its_name(instance, prune_all):
    load(instance, "publish", published=False)
    for _ in range(2):
        instance.report_runless_asset_event(dg.AssetCheckEvaluation(KEY, "publish", passed=True))
    assert prune_all().counts["check results"] == 0


def test_a_failure_is_kept_that_only_the_ledger_knows_to_be_about_an_older_write(instance, prune_all):
    load(instance)
    load(instance, A, run=False, position=1)
    prune_all()
    assert any(it.breached for it in next(verdicts.verdicts_of(instance, KEY)).verdict.outcomes)


@pytest.mark.parametrize("fault", ["wiped breach", "deleted run"])
def test_a_stopped_sensor_still_pages_for_what_only_the_ledger_has(instance, prune_all, fault):
    with Hook() as hook:
        sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, now=None)
        sensor.tick()
        load(instance)
        if fault == "wiped breach":
            ledger_records.append(instance, KEY, verdict(A, position=events.latest_id(instance, events.OBSERVATIONS)))
            instance.wipe_assets([KEY])
        else:
            ledger_records.append(instance, KEY, Write(id="dead", run_id="dead", stage="started"))
        assert prune_all().counts["ledger records"] >= 2
        sensor.tick()
        assert [it["event"] for it in hook.taken] == ["opened"]


@pytest.mark.slow
def test_a_stopped_sensor_does_not_take_a_checked_load_of_a_failed_run_for_unchecked(shop, prune_all):
    shop.enforce(shop.ordinary(), dg.asset(name="revenue", deps=["orders"])(lambda: 1 / 0))
    cursor = tick(shop)
    for selection in (["orders"], ["orders", "revenue"], ["orders"]):
        shop.run(*selection, data=frame())
    prune_all()
    tick(shop, cursor)
    assert read_incidents(shop.instance) == []


@pytest.mark.slow
def test_the_catalog_command_counts_the_days_that_are_left(home, tmp_path, clock, cli):
    with dg.DagsterInstance.get() as instance:
        Shop(tmp_path, instance)
        prune(instance, START - 6 * DAY)
    said = [
        cli("catalog", tmp_path / "contracts", "--output", tmp_path / "site", "--days", it).out for it in ("30", "3")
    ]
    assert [it.partition("It shows ")[2].strip() for it in said] == [
        "0 verdicts from the last 7 days. Older records have been pruned.",
        "0 verdicts from the last 3 days.",
    ]


@pytest.mark.parametrize(("age", "words"), [("soon", "no duration"), ("23h", "1d or more"), ("9999y", "no duration")])
def test_a_bad_age_is_refused(cli, age, words):
    result = cli("prune", "--older-than", age)
    assert result.code == 2 and words in result.err


def test_a_storage_like_that_of_dagster_plus_is_refused(instance, monkeypatch):
    path, name, _ = CLASSES["event_log_storage"]
    assert "index_connection" not in methods(source(path), name)
    with monkeypatch.context() as patch, pytest.raises(ContractError, match=r"Dagster\+"):
        patch.setattr(instance, "_event_storage", object())
        prune(instance, START)


def test_the_stored_samples_are_read_with_nothing_lost(instance):
    folder = Path(__file__).parents[1] / "stored" / "ledger-1"
    sample = (folder / "archive.json").read_text()
    archive = ledger_records.archive_in(ledger_records.Checkpoint("", 0, sample, 1, START))
    assert json.loads(stored.dumps(archive)) == json.loads(sample)
    metadata = {"contracts/pruned": (folder / "pruned.json").read_text()}
    instance.report_runless_asset_event(dg.AssetObservation(LEDGER, metadata=metadata, partition="(pruned)"))
    assert horizon.last(instance) == datetime(2030, 1, 2, 12, tzinfo=UTC)
