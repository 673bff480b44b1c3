"""On MySQL an event must fit in 64 KB, however wide the contract and however long its texts."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import time_machine

from contracts_dagster.incidents.requests import Closure
from contracts_dagster.model import Outcome, Verdict
from contracts_dagster.model.ledger.facts import Write
from contracts_dagster.orchestration.event_log import events, journal, ledger, ledger_records, long_texts, verdicts
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.packing import LEDGER, cut_to, size_of
from contracts_dagster.orchestration.event_log.pruning.prune import prune
from tests.incidents.shop import verdict
from tests.orchestration.shop import child, frame

KEY, STORED = dg.AssetKey("orders"), Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def every_event_fits(instance, monkeypatch):
    sizes, store = [], instance.event_log_storage.store_event

    def measured(event):
        sizes.append((size_of(event), event.dagster_event_type))
        store(event)

    monkeypatch.setattr(instance.event_log_storage, "store_event", measured)
    yield
    assert not [it for it in sizes if it[0] >= 2**16]


def noise(length, seed=0):
    """It compresses badly, and each character takes 12 bytes."""
    return "".join(map(chr, random.Random(seed).choices(range(0x20000, 0x2A000), k=length)))


def wide(passes, failures=0):
    good = (Outcome(name=f"column_{n}.required", status="pass", value=0) for n in range(passes))
    bad = (Outcome(name=f"bad_{n}.range", status="fail", message=noise(100, n)) for n in range(failures))
    return replace(verdict(), outcomes=(*good, *bad))


def pieces(instance):
    return len(list(ledger_records.events_on(instance, "(long texts)")))


@pytest.mark.parametrize(("passes", "failures", "split"), [(5000, 0, False), (3000, 2, False), (10, 400, True)])
def test_a_wide_verdict_is_read_whole_and_an_earlier_release_finds_no_pass_in_it(instance, passes, failures, split):
    verdicts.record(instance, written := wide(passes, failures))
    assert bool(pieces(instance)) == split
    assert [it.verdict for it in verdicts.verdicts_of(instance, KEY)] == [written]
    assert list(filter(None, map(verdicts.verdict_in, events.events_after(instance, None)))) == [written]
    (record,) = instance.fetch_observations(KEY, 5).records
    short = json.loads(record.asset_observation.metadata[verdicts.VERDICT].value)
    assert {it["status"] for it in short["outcomes"]} == ({"fail"} if failures else set())


def test_a_verdict_of_750_passes_is_stored_as_any_other(instance):
    verdicts.record(instance, wide(750))
    assert long_texts.KEY not in next(events.observations(instance, KEY)).metadata


def test_a_split_verdict_whose_pieces_are_wiped_still_holds_its_readers(instance):
    verdicts.record(instance, wide(10, 400))
    instance.wipe_assets([LEDGER])
    state = Ledger(instance).state(KEY)
    assert state.breached and not state.whole.passed


@pytest.mark.parametrize(("partition", "published"), [(None, True), ("a", True), (None, False)])
def test_no_earlier_pass_stands_in_for_a_failure_that_was_wiped_with_its_pieces(instance, partition, published):
    bad = replace(wide(0, 400), partition=partition, published=published)
    good = replace(bad, outcomes=tuple(Outcome(name=it.name, status="pass") for it in bad.outcomes), published=True)
    for each in (replace(good, partition="b"), good, bad):
        verdicts.record(instance, each)
    instance.wipe_assets([LEDGER])
    state = Ledger(instance).state(KEY)
    assert (state.breached, bool(state.part(partition).passed)) == (published, not published)
    assert partition is None or state.part("b").passed


@pytest.mark.slow
def test_pieces_are_pruned_with_their_verdict_and_no_sooner(instance, monkeypatch):
    monkeypatch.setattr(ledger, "SETTLING", timedelta())
    monkeypatch.setattr(ledger, "CHECKPOINT_EVERY", 1)
    for _ in range(4):
        verdicts.record(instance, written := wide(0, 200))
    each = pieces(instance) // 4
    Ledger(instance).state(KEY)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=2)):
        assert prune(instance, datetime.now(UTC)).counts["verdicts"] == 2
    assert pieces(instance) == 2 * each > 0
    assert [it.verdict.outcomes for it in verdicts.verdicts_of(instance, KEY)] == [written.outcomes] * 2


def test_a_write_of_thousands_of_partitions_and_a_long_request_are_read_whole(instance):
    keys = tuple(noise(8, n) for n in range(4000))
    ledger_records.append(instance, KEY, Write(id="w", run_id="r", stage="started", partitions=keys))
    assert pieces(instance) and Ledger(instance).state(KEY).open["w"].write.partitions == keys
    journal.write_request(
        instance, asked := Closure(incident="i", contract="c", asset="orders", at=verdict().at, reason=noise(9000))
    )
    assert journal.request_in(next(events.observations(instance, journal.REQUESTS))) == asked


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ordinary", "audited"])
def test_a_breach_with_long_values_and_rules_is_shown_refused_and_overridden(shop, kind):
    names = [f"text_{n}" for n in range(18)]
    values = [noise(20, n) for n in range(1500)]
    properties = [
        {"name": name, "logicalType": "string", "primaryKey": True, "primaryKeyPosition": n + 1}
        for n, name in enumerate(names)
    ]
    rule = {"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}
    pattern = {"pattern": f"^{noise(3000)}$"}
    properties[0] |= {"quality": [rule], "logicalTypeOptions": pattern}
    shop.contract(properties=properties)
    shop.enforce(getattr(shop, kind)(), child())
    run = shop.run("orders", data=frame([1.0] * 6, **dict.fromkeys(names, noise(300)))[names])
    assert len(run.failed) == 3
    assert all(run.checks[name].metadata["sample"].records for name in run.failed)
    assert any("too long" in run.checks[name].metadata["query"].value for name in run.failed)
    assert "contracts/override" in shop.run("revenue").errors
    assert shop.run("revenue", tags={"contracts/override": noise(4000)}).built == {"revenue"}
    assert [it.reason for it in verdicts.overrides(shop.instance)] == [noise(4000)]


@pytest.mark.parametrize("text", ["short", "a" * 5000, f"start {noise(5000)} end", '"\\' * 3000], ids=range(4))
def test_a_text_is_cut_in_its_middle_and_only_if_it_is_too_long(text):
    cut = cut_to(text, 300)
    assert size_of(cut) <= 300 and (cut[:4], cut[-4:]) == (text[:4], text[-4:])
    assert (cut == text) == (text == "short")


@pytest.mark.parametrize("name", ["here", "elsewhere"])
def test_a_stored_long_text_is_read(instance, name):
    folder = STORED / "long-texts-1"
    for piece in (folder / "pieces.txt").read_text().splitlines():
        metadata = {"contracts/long_text_piece": piece}
        instance.report_runless_asset_event(dg.AssetObservation(LEDGER, metadata=metadata, partition="(long texts)"))
    metadata = {verdicts.VERDICT: verdict().dumps(), "contracts/long_texts": (folder / f"{name}.json").read_text()}
    instance.report_runless_asset_event(dg.AssetObservation(KEY, metadata=metadata))
    expected = Verdict.loads((STORED / "verdicts-1" / "verdict.json").read_text())
    assert next(verdicts.verdicts_of(instance, KEY)).verdict == expected
