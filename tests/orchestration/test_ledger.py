"""The ledger in a real event log: checkpoints, damaged records, dead writers, and what the guard has to read."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest
from dagster_duckdb import DuckDBResource

from contracts_dagster.incidents import stored
from contracts_dagster.model.ledger.facts import Write
from contracts_dagster.orchestration.event_log import dead_writes, events, ledger, ledger_records, pages, verdicts
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.ledger_records import LEDGER
from contracts_dagster.orchestration.internals import deletions
from tests.incidents.test_stored import within
from tests.orchestration.shop import BAD, child, frame

KEY = dg.AssetKey("orders")
SAMPLES = Path(__file__).parents[1] / "stored" / "ledger-1"


@pytest.fixture(autouse=True)
def settled_at_once(monkeypatch):
    monkeypatch.setattr(ledger, "SETTLING", timedelta())


def write(instance, name, **fields):
    for stage in ("started", "complete"):
        ledger_records.append(instance, KEY, Write(id=name, run_id=name, stage=stage, causes=(), **fields))


@pytest.mark.slow
def test_the_guard_reads_no_more_of_a_long_history_than_of_a_short_one(shop, monkeypatch):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders")
    verdict, read, of = shop.verdicts()[0], [], events.LogEvent.of
    monkeypatch.setattr(events.LogEvent, "of", lambda record: read.append(record) or of(record))

    def cost_after(loads):
        for n in range(loads):
            write(shop.instance, str(n))
            verdicts.record(shop.instance, replace(verdict, position=2**40))
        shop.run("orders")
        read.clear()
        assert shop.run("revenue").built == {"revenue"}
        return len(read)

    assert cost_after(150) <= cost_after(15) < 100


@pytest.fixture
def sixty_days(shop, monkeypatch):
    """Each has been loaded, and all but the last few are packed. Returns the list of the pages that get decoded."""
    for name, value in (("PAGE_SIZE", 10), ("MOST_LOOSE", 8)):
        monkeypatch.setattr(pages, name, value)
    days = dg.DailyPartitionsDefinition("2024-01-01", end_date="2024-03-01")
    amount = {"name": "amount", "logicalType": "integer", "required": True}
    shop.contract(properties=[{"name": "day", "logicalType": "date", "partitioned": True}, amount])

    @dg.asset(partitions_def=days)
    def orders(duckdb: DuckDBResource) -> None:
        with duckdb.get_connection() as connection:
            connection.execute("CREATE OR REPLACE TABLE orders AS SELECT DATE '2024-02-29' AS day, 1 AS amount")

    shop.enforce(orders, child())
    shop.run("orders", partition_key="2024-02-29")
    good = shop.verdicts()[0]
    for day in days.get_partition_keys():
        write(shop.instance, day, partitions=(day,))
        verdicts.record(shop.instance, replace(good, partition=day, position=2**40))
    Ledger(shop.instance).state(KEY)
    decoded, parts_in = [], pages.parts_in
    monkeypatch.setattr(pages, "parts_in", lambda text: decoded.append(text) or parts_in(text))
    return decoded


@pytest.mark.slow
def test_no_page_of_good_partitions_is_decoded_for_a_load_or_a_reader_of_all(shop, sixty_days):
    assert len(Ledger(shop.instance).state(KEY).partitions.pages) == 6
    assert shop.run("orders", partition_key="2024-02-29").result.success
    assert shop.run("revenue").built == {"revenue"}
    assert not sixty_days


@pytest.mark.slow
@pytest.mark.parametrize("pack", ["there", "deleted"])
def test_a_breach_that_is_packed_holds_its_reader(shop, sixty_days, pack):
    instance, good = shop.instance, shop.verdicts()[0]
    failed = tuple(replace(it, status="fail") if it.name == "amount.required" else it for it in good.outcomes)
    verdicts.record(instance, replace(good, partition="2024-01-05", position=2**40, outcomes=failed))
    shop.sql("INSERT INTO orders VALUES ('2024-01-05', NULL)")
    for day in (f"2024-02-{n}" for n in range(10, 20)):
        write(instance, day, partitions=(day,))
        verdicts.record(instance, replace(good, partition=day, position=2**40))
    Ledger(instance).state(KEY)
    assert "2024-01-05" not in Ledger(instance).state(KEY).loose
    if pack == "deleted":
        deletions.delete_events(
            instance, [it.storage_id for it in ledger_records.events_on(instance, "(packs) orders")]
        )
    assert "amount.required in partition 2024-01-05" in shop.run("revenue").errors


def test_a_large_checkpoint_is_stored_in_pieces_and_used_only_whole(instance, monkeypatch):
    monkeypatch.setattr(ledger_records, "_LONGEST_PIECE", 300)
    monkeypatch.setattr(pages, "MOST_LOOSE", 1000)
    for n in range(30):
        write(instance, str(n), partitions=tuple(f"{n}-{i}" for i in range(4)))
    expected = Ledger(instance).state(KEY)
    expected.forget_past()
    pieces = [it for it in ledger_records.events_of(instance, KEY, None, None) if ledger_records.is_checkpoint(it)]
    assert len(pieces) > 2
    # A writer that died after its first piece.
    first = replace(ledger_records.piece_in(pieces[-1]), id="other")
    ledger_records._observe(instance, "orders", "contracts/checkpoint", stored.dumps(first))
    monkeypatch.setattr(ledger_records, "record_in", lambda _: pytest.fail("It read past the checkpoint."))
    assert Ledger(instance).state(KEY) == expected


def test_an_old_window_is_read_from_an_old_checkpoint(instance):
    write(instance, "first")
    since = Ledger(instance).state(KEY).head
    for n in range(40):
        write(instance, str(n))
        Ledger(instance).state(KEY)
    assert len(Ledger(instance).state(KEY).whole.builds) < ledger.CHECKPOINT_EVERY
    assert len(Ledger(instance).state(KEY, since).whole.builds) == 41


@pytest.mark.slow
@pytest.mark.parametrize("text", ["{", "eJz", '{"format": 2}'])
@pytest.mark.parametrize("name", ["contracts/write", "contracts/checkpoint"])
def test_a_record_that_cannot_be_read_passes_nothing_and_blocks_nothing_for_good(shop, name, text):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame(BAD) if name == "contracts/checkpoint" else frame())
    shop.write(frame(BAD))
    shop.instance.report_runless_asset_event(dg.AssetObservation(LEDGER, metadata={name: text}, partition="orders"))
    assert "amount.range" in shop.run("revenue").errors
    assert shop.run("orders", "revenue", data=frame()).result.success


@pytest.mark.slow
def test_a_wiped_ledger_clears_no_breach(shop):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame(BAD))
    shop.instance.wipe_assets([LEDGER])
    assert "amount.range" in shop.run("revenue").errors
    assert shop.run("orders", "revenue", data=frame()).result.success


@pytest.mark.parametrize("writer", ["alive", "on another machine", "dead", "too old", "finished", "deleted"])
def test_a_write_ends_when_its_writer_is_gone(instance, writer):
    run = instance.create_run_for_job(dg.GraphDefinition("job").to_job(), status=dg.DagsterRunStatus.STARTED)
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    alive = dead_writes.this_process()
    process = {"dead": alive.replace(f":{os.getpid()}", f":{ended.pid}"), "on another machine": f"x:{ended.pid}"}
    at = time.time() - 25 * 3600 * (writer == "too old")
    started = Write(id="w", run_id=run.run_id, stage="started", at=at, process=process.get(writer, alive))
    ledger_records.append(instance, KEY, started)
    if writer == "finished":
        instance.report_run_failed(run)
    elif writer == "deleted":
        instance.delete_run(run.run_id)
    dead_writes.end_abandoned(Ledger(instance), KEY)
    assert bool(Ledger(instance).state(KEY).open) == (writer in ("alive", "on another machine"))


@pytest.mark.parametrize(
    "name", ["write", "trace", "shape", "move", "judged", "waiver", "checkpoint", "packed_checkpoint"]
)
def test_each_stored_sample_is_read_with_nothing_lost(instance, name):
    sample = (SAMPLES / f"{name}.json").read_text()
    instance.report_runless_asset_event(dg.AssetObservation(LEDGER, metadata={f"contracts/{name}": sample}))
    (event,) = events.observations(instance, LEDGER)
    value = ledger_records.state_in(sample) if "checkpoint" in name else ledger_records.record_in(event)
    assert within(json.loads(sample), {"format": 1, **stored.plain(value)})


def test_a_stored_pack_is_read_with_nothing_lost():
    sample, contents = ((SAMPLES / f"{name}.json").read_text() for name in ("pack", "page"))
    pack = stored.loads(pages.Pack, sample, "pack")
    assert within(json.loads(sample), {"format": 1, **stored.plain(pack)})
    parts = pages.parts_in(pack.pages[0].text)
    assert within(json.loads(contents), {"format": 1, **stored.plain(pages.PageContents(parts))})
