"""Code locations that are renamed, split and merged: each page is sent once, and each is resolved."""

from datetime import timedelta

import pytest

from contracts_dagster import Webhook
from contracts_dagster.orchestration.alerts.handover import Handover
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from contracts_dagster.orchestration.event_log.requests import close_incident, mute_incident
from tests.incidents.shop import START, Sensor, registry, sla

pytestmark = pytest.mark.usefixtures("hurried")
A, R = "amount.range", "region.required"
OPENED, RESOLVED = ("opened", [A]), ("resolved", [])


@pytest.fixture
def location(instance, hook):
    """Makes a sensor without a cursor, or gives one other assets."""

    def deploy(*assets, on=None, **options):
        if on is None:
            return Sensor(instance, {"oncall": Webhook(hook.url)}, assets=assets, **options)
        on.deploy({"oncall": Webhook(hook.url)}, assets=assets)
        return on

    return deploy


def breached(sensor, *assets):
    sensor.tick()
    for asset in assets or ["orders"]:
        sensor.judge(A, asset=asset)
    sensor.tick()
    return sensor


def still_open(instance):
    return sorted(incident.asset for incident in read_incidents(instance) if not incident.resolved_at)


@pytest.mark.slow
@pytest.mark.parametrize("repaired", ["before its first tick", "later"])
@pytest.mark.parametrize("assets", [["orders", "b"], ["orders", "b", "c"], ["orders"]])
def test_a_renamed_location_resolves_the_page_and_does_not_repeat_it(location, instance, hook, assets, repaired):
    breached(location("orders", "b"))
    new = location(*assets)
    if repaired == "later":
        assert new.tick() == "1 open incident."
    new.judge()
    new.tick()
    assert (hook.events, still_open(instance)) == ([OPENED, RESOLVED], [])
    assert hook.taken[0]["incident"] == hook.taken[1]["incident"]
    # Its first name again, with its first assets, and then a third.
    for again in (["orders", "b"], ["orders", "z"]):
        assert location(*again).tick() == "No open incidents."
    assert hook.events == [OPENED, RESOLVED]


@pytest.mark.slow
@pytest.mark.parametrize("left_open", [[], ["b"]])
def test_a_rename_that_is_rolled_back_repeats_no_page(location, instance, hook, left_open):
    old = location("orders", "b")
    old.tick()
    new = breached(location("orders", "b", "c"), "orders", *left_open)
    new.judge()
    new.tick()
    sent = list(hook.events)
    old.tick(hours=3)
    assert (hook.events, still_open(instance)) == (sent, left_open)
    old.judge(asset="b")
    old.judge(R)
    old.tick(minutes=1)
    assert sorted(hook.events[len(sent) :]) == [("opened", [R]), *[RESOLVED] * len(left_open)]


def test_a_breach_that_the_old_sensor_never_read_is_paged_by_the_one_that_gets_the_asset(location, hook):
    old, other = location("orders"), location("b")
    old.tick()
    old.judge(A)
    other.tick()
    other.tick()
    location("b", "orders", on=other).tick()
    assert hook.events == [OPENED]


def test_an_incident_that_no_verdict_opened_is_handed_over_too(location, hook):
    contracts = registry(sla(latency="1h"), consumers={})
    old = location("orders", contracts=contracts)
    old.tick()
    old.tick(hours=2)
    assert location("orders", "b", contracts=contracts, now=old.now).tick() == "1 open incident."
    assert hook.events == [("opened", ["load:late"])]


def test_a_mute_goes_with_its_incident(location, instance, hook):
    old = breached(location("orders"))
    mute_incident(instance, hook.taken[0]["incident"], "known", START, START + timedelta(hours=1))
    old.tick()
    new = location("orders", "b")
    new.judge(A, R)
    new.tick()
    assert hook.events == [OPENED]
    new.tick(minutes=61)
    assert hook.events == [OPENED, ("changed", [A, R])]


@pytest.mark.slow
def test_waiting_alerts_are_sent_once_and_in_order(location, hook):
    hook.status = 503
    old = breached(location("orders"))
    old.judge()
    old.tick()
    breached(old)
    hook.status = None
    location("orders", "b").tick()
    location("orders", "c").tick()
    assert hook.events == [OPENED, RESOLVED, OPENED]


@pytest.mark.slow
def test_a_location_that_is_split_in_two_new_ones(location, instance, hook):
    breached(location("orders", "b"), "orders", "b")
    halves = {asset: location(asset) for asset in ("orders", "b")}
    for _ in range(2):
        assert [half.tick(hours=2) for half in halves.values()] == ["1 open incident."] * 2
    for asset, half in halves.items():
        half.judge(asset=asset)
        half.tick()
    assert (hook.events, still_open(instance)) == ([OPENED, OPENED, RESOLVED, RESOLVED], [])


@pytest.mark.slow
@pytest.mark.parametrize("heir", ["new", "running"])
@pytest.mark.parametrize("first", ["heir", "donor", "both"])
def test_an_asset_that_moves_ends_up_paged_whichever_sensor_ticks_first(
    location, instance, hook, monkeypatch, heir, first
):
    other = location("c") if heir == "running" else None
    donor = breached(location("orders", "b"))
    if other:
        other.tick()
    donor, other = location("b", on=donor), location("orders", "c", on=other)
    if first != "donor":
        other.tick()
    with monkeypatch.context() as patch:
        if first == "both":  # It read the journals before the heir wrote.
            patch.setattr(Handover, "to", lambda instance, _: Handover(instance, {}))
        donor.tick()
    other.tick()
    assert hook.events == ([OPENED] if first == "heir" else [OPENED, RESOLVED, OPENED])
    assert still_open(instance) == ["orders"]
    other.judge()
    assert [donor.tick(), other.tick()] == ["No open incidents."] * 2
    assert hook.events[-2:] == [OPENED, RESOLVED]


def test_a_merge_into_a_location_that_has_read_past_the_repair(location, hook):
    staying, gone = location("b"), breached(location("orders"))
    gone.judge()
    staying.tick()
    location("orders", "b", on=staying).tick()
    assert hook.events == [OPENED, RESOLVED]


def test_a_new_location_does_not_share_the_journal_that_is_named_after_its_assets(location, hook):
    first = location("orders")
    first.tick()
    breached(location("b", on=first), "b")
    second = breached(location("orders"))
    assert [first.tick(), second.tick(), first.tick()] == ["1 open incident."] * 3
    assert hook.events == [OPENED, OPENED]


def test_removing_a_contract_after_a_rename_still_ends_its_incident(location, hook):
    breached(location("orders"))
    new = location("orders", "b")
    new.tick()
    location("b", on=new).tick()
    assert hook.events == [OPENED, RESOLVED]


def test_a_contract_removed_in_the_same_move_is_resolved_once_nobody_has_claimed_it(location, instance, hook):
    breached(location("orders", "b"))
    new = location("b")
    new.tick()
    new.tick(hours=1)
    assert hook.events == [OPENED]
    for _ in range(2):
        new.tick(hours=2)
    assert (hook.events, still_open(instance)) == ([OPENED, RESOLVED], [])


def test_a_location_that_is_down_keeps_its_incident_until_someone_closes_it(location, instance, hook):
    breached(location("orders"))
    other = location("theirs")
    for _ in range(3):
        other.tick(hours=3)
    assert hook.events == [OPENED]
    close_incident(instance, hook.taken[0]["incident"], "the location is gone", other.now)
    other.tick()
    assert (hook.events, still_open(instance)) == ([OPENED, RESOLVED], [])
