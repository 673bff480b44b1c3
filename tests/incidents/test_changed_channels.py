"""Channels that are renamed or removed while an incident is open, or while alerts wait for them."""

import pytest

from contracts_dagster import Webhook
from tests.incidents.shop import Sensor, registry, sla, verdict
from tests.incidents.test_routing import A, R, Ticker, monitor, routes

pytestmark = pytest.mark.usefixtures("hurried")
ROUND_TRIP = [("opened", [A]), ("resolved", [])]


def owned_by(*names, consumers=None, **promises):
    return registry({"support": [{"channel": name} for name in names], **sla(**promises)}, consumers or {})


@pytest.mark.parametrize("muted", [False, True])
def test_a_channel_that_is_renamed_with_the_repair_gets_the_resolution(muted):
    consumers = {"mart": ("#a", "orders.amount"), "maps": ("#maps", "orders.region")}
    ticker = Ticker(owned_by("old", "kept", consumers=consumers, timeToRepair="1h"), ["old", "kept", "#a", "#maps"])
    ticker.tick(verdict(A))
    ticker.tick(hours=2)
    ticker.monitors = {
        "orders": monitor(owned_by("new", "kept", consumers=consumers | {"mart": ("#b", "orders.amount")}))
    }
    ticker.routes = routes("new", "kept", "#b", "#maps")
    if muted:
        assert ticker.tick(ticker.mute(days=1)) == []
    assert sorted(ticker.tick(verdict())) == ["#b resolved", "kept resolved", "new resolved"]
    assert [(ticker.to[name].page, ticker.to[name].escalated) for name in ("new", "#b")] == [
        (True, True),
        (False, False),
    ]


def test_a_consumers_channel_that_is_renamed_as_its_column_recovers():
    ticker = Ticker(owned_by("oncall", consumers={"mart": ("#a", "orders.amount")}), ["oncall", "#a"])
    ticker.tick(verdict(A, R))
    ticker.monitors = {"orders": monitor(owned_by("oncall", consumers={"mart": ("#b", "orders.amount")}))}
    ticker.routes = routes("oncall", "#b")
    assert ticker.tick(verdict(R)) == ["oncall changed", "#b resolved"]


def test_the_fallback_gets_the_resolution_if_the_contract_has_gone_with_the_channel():
    ticker = Ticker()
    ticker.tick(verdict(A))
    ticker.monitors, ticker.routes = {}, routes("*")
    assert ticker.tick() == ["* resolved"]


def test_a_channel_that_is_added_with_the_repair_hears_nothing():
    ticker = Ticker(owned_by("oncall"))
    ticker.tick(verdict(A))
    ticker.monitors, ticker.routes = {"orders": monitor(owned_by("oncall", "new"))}, routes("oncall", "new")
    assert ticker.tick(verdict()) == ["oncall resolved"]


@pytest.mark.parametrize("moved", [False, True], ids=["same location", "renamed location"])
@pytest.mark.parametrize("repaired", ["before", "with", "after"])
def test_what_waits_for_a_renamed_channel_reaches_it_in_order(instance, hook, other_hook, repaired, moved):
    def channels(name):
        return {name: Webhook(hook.url), "kept": Webhook(other_hook.url)}, owned_by(name, "kept")

    sensor, hook.status = Sensor(instance, *channels("old")), 503
    sensor.judge(A)
    sensor.tick()
    if repaired == "before":
        sensor.judge()
        sensor.tick()
    hook.status = None
    if moved:
        sensor = Sensor(instance, *channels("new"), assets=["orders", "added"])
    else:
        sensor.deploy(*channels("new"))
    if repaired == "after":
        sensor.tick()
    sensor.judge()
    assert sensor.tick() == "No open incidents."
    assert hook.events == other_hook.events == ROUND_TRIP


def test_a_page_that_was_dropped_with_its_channel_is_sent_when_that_is_back(instance, hook):
    channels = {"oncall": Webhook(hook.url)}
    sensor, hook.status = Sensor(instance, channels), 503
    sensor.judge(A)
    sensor.tick()
    sensor.deploy({})
    sensor.tick()
    hook.status = None
    sensor.deploy(channels)
    sensor.tick()
    sensor.tick()
    assert hook.events == [("opened", [A])]
