import json
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg
import pytest

from contracts_dagster import ContractError
from contracts_dagster.model.verdict import Outcome, Verdict
from contracts_dagster.orchestration.event_log import events, verdicts
from tests.orchestration.shop import BAD, child, frame

VERDICT = Verdict(
    contract="order-events",
    version="1.0.0",
    object="orders",
    asset="orders",
    at=datetime(2030, 1, 1, tzinfo=UTC),
    outcomes=(Outcome(name="a", status="fail", value=0.5, message="<b>\n", profile={"summary": [1]}),),
)


def test_a_stored_verdict_survives_new_fields_but_not_a_new_format():
    stored = json.loads(VERDICT.dumps())
    later = {**stored, "added": 1, "outcomes": [{**stored["outcomes"][0], "added": 1}]}
    assert Verdict.loads(json.dumps(later)) == VERDICT
    with pytest.raises(ContractError, match="format 2"):
        Verdict.loads(json.dumps({**stored, "format": 2}))


def test_verdicts_are_read_by_asset_and_by_cursor_among_other_observations(instance, monkeypatch):
    written = [replace(VERDICT, asset=f"s/{n % 2}", rows=n) for n in range(20)]
    for verdict in written:
        verdicts.record(instance, verdict)
        instance.report_runless_asset_event(dg.AssetObservation(["s", "0"]))
    assert [entry.verdict for entry in verdicts.verdicts_of(instance, dg.AssetKey(["s", "0"]))] == written[-2::-2]
    monkeypatch.setattr(events, "_FULL_PAGE", 7)
    found = list(events.events_after(instance, None))
    assert list(map(verdicts.verdict_in, found)) == [each for verdict in written for each in (verdict, None)]
    assert list(events.events_after(instance, found[24].storage_id)) == found[25:]
    assert events.latest_id(instance, events.OBSERVATIONS) == found[-1].storage_id


@pytest.mark.slow
def test_a_breach_buried_under_other_verdicts_still_holds(shop):
    shop.enforce(shop.ordinary(), child())
    shop.run("orders", data=frame(BAD))
    empty = replace(shop.verdicts()[0], outcomes=())
    for _ in range(100):
        verdicts.record(shop.instance, empty)
    (shop.folder / "shop.duckdb").unlink()
    for _ in range(2):
        assert "amount.range: 1 of 2 rows" in shop.run("revenue").errors
