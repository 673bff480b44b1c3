"""The sensor on a real instance, with servers on loopback."""

import contextlib
import json
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from contracts_dagster import ContractError, PagerDuty, Slack, Webhook
from contracts_dagster.orchestration.alerts.evaluation import UndeliveredAlertError
from contracts_dagster.orchestration.event_log import events, journal
from contracts_dagster.orchestration.event_log.incidents import read_incidents
from tests.incidents.servers import SECRET
from tests.incidents.shop import DAILY, Sensor, registry, sla

pytestmark = pytest.mark.usefixtures("hurried")
A, R = "amount.range", "region.required"
ROUND_TRIP = [("opened", [A]), ("resolved", [])]


@pytest.fixture
def sensor(instance, hook):
    return Sensor(instance, {"oncall": Webhook(hook.url)})


def test_it_runs_by_default_and_an_idle_tick_writes_nothing(sensor, instance):
    assert (sensor.sensor.name, sensor.sensor.default_status) == ("contract_alerts", dg.DefaultSensorStatus.RUNNING)
    sensor.tick()
    sensor.judge()
    assert [sensor.tick(seconds=15) for _ in range(3)] == ["No open incidents."] * 3
    assert len(list(journal.entries(instance))) == 1


def test_each_breach_and_recovery_is_logged_once_even_without_a_route(instance, capfd):
    sensor = Sensor(instance, None, registry())
    assert ["has no route" in str(warning.message) for warning in sensor.warnings] == [True] * 3
    for failing in ([A], [A], []):
        sensor.judge(*failing)
        sensor.tick()
    log = "".join(capfd.readouterr())
    assert [log.count(words) for words in ("orders breaks", "has recovered", "#analytics (no route)")] == [1, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [600, -1], ids=["at once", "a record a tick"])
def test_a_first_tick_pages_for_what_is_open_and_not_for_history(instance, hook, monkeypatch, seconds):
    monkeypatch.setattr("contracts_dagster.orchestration.alerts.tick.READ_SECONDS", seconds)
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, assets=["healed", "orders", "unbuilt"])
    for failing, partition in [([A], "1"), ([], "1"), ([R], "2"), ([], "3")]:
        sensor.judge(*failing, partition=partition)
    sensor.judge(A, asset="healed")
    sensor.judge(asset="healed")
    before = read_incidents(instance)
    for _ in range(12):
        sensor.tick()
    assert hook.events == [("opened", [R])]
    assert len(before) == 3 and read_incidents(instance) == before
    sensor.judge(partition="2")
    for _ in range(12):
        sensor.tick()
    assert hook.events == [("opened", [R]), ("resolved", [])]


@pytest.mark.parametrize("lost", ["an old cursor", None, "not json"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_lost_cursor_loses_no_page_and_repeats_carry_the_same_ids(sensor, hook, monkeypatch, lost, killed):
    sensor.tick()
    old = sensor.cursor
    sensor.deploy({"oncall": Webhook(hook.url)}, assets=["orders", "added"])
    sensor.judge(A)
    with monkeypatch.context() as patch, contextlib.suppress(ZeroDivisionError):
        if killed:  # Once the channel has taken the page, and before that is written down.
            patch.setattr("contracts_dagster.incidents.delivery.DeliveryReport.add", lambda *_: 1 / 0)
        sensor.tick()
    sensor.judge()
    sensor.cursor = old if lost == "an old cursor" else lost
    sensor.tick(seconds=15)
    assert hook.events == [("opened", [A])] * killed + ROUND_TRIP
    assert hook.taken[0] == hook.taken[-2] and hook.taken[-1]["incident"] == hook.taken[0]["incident"]


@pytest.mark.slow
def test_a_wiped_journal_is_rebuilt_from_the_verdicts(sensor, instance, hook):
    sensor.judge(A)
    sensor.tick()
    instance.wipe_assets([journal.JOURNAL])
    sensor.tick()
    sensor.judge()
    sensor.tick()
    assert hook.events == [("opened", [A]), *ROUND_TRIP]
    assert len({page["incident"] for page in hook.taken}) == 1


def test_a_cursor_of_a_later_format_is_refused(sensor):
    sensor.cursor = '{"format": 99}'
    with pytest.raises(ContractError, match="Upgrade"):
        sensor.tick()


@pytest.mark.slow
def test_two_code_locations_each_page_for_their_own(sensor, instance, hook, other_hook):
    other = Sensor(instance, {"oncall": Webhook(other_hook.url)}, assets=["theirs"])
    for failing in ([A], []):
        for asset in ("orders", "theirs"):
            sensor.judge(*failing, asset=asset)
            sensor.tick()
            other.tick()
    assert hook.events == other_hook.events == ROUND_TRIP
    assert sorted(incident.asset for incident in read_incidents(instance)) == ["orders", "theirs"]


@pytest.mark.slow
def test_the_ends_of_runs_are_read_across_pages(instance, monkeypatch):
    monkeypatch.setattr(events, "_FULL_PAGE", 2)
    broken = dg.asset(name="broken")(lambda: 1 / 0)
    runs = [dg.materialize([broken], instance=instance, raise_on_error=False).run_id for _ in range(4)]
    first, *rest = events.events_after(instance, 0, "failed")
    assert [event.run_id for event in (first, *rest)] == runs
    assert list(events.events_after(instance, first.storage_id, "failed")) == rest
    assert (events.latest_id(instance, "failed"), events.latest_id(instance, "cancelled")) == (rest[-1].storage_id, 0)


def test_an_unreadable_verdict_pages_and_stops_nothing(sensor, instance, hook):
    sensor.tick()
    for asset in ("theirs", "orders"):
        instance.report_runless_asset_event(
            dg.AssetObservation(asset, metadata={"contracts/verdict": '{"format": 99}'})
        )
    instance.report_runless_asset_event(dg.AssetObservation(journal.REQUESTS, metadata={"contracts/mute": "[]"}))
    sensor.tick()
    assert [incident.failing for incident in read_incidents(instance)] == [("verdict:unreadable",)]
    sensor.judge()
    sensor.tick()
    assert hook.events == [("opened", ["verdict:unreadable"]), ("resolved", [])]


@pytest.mark.slow
def test_a_channel_that_is_down_delays_only_its_own_alerts_and_the_cursor_stays_small(
    instance, hook, other_hook, monkeypatch
):
    monkeypatch.setattr("contracts_dagster.orchestration.alerts.tick._ENTRIES_AT_ONCE", 4)
    contracts = registry({"support": [{"channel": "down"}, {"channel": "up"}]}, consumers={})
    sensor, sizes = Sensor(instance, {"down": Webhook(hook.url), "up": Webhook(other_hook.url)}, contracts), []
    hook.status = 503
    for failing in [[A], []] * 5:
        sensor.judge(*failing)
        assert "Alerts are waiting for down" in sensor.tick(seconds=15)
        sizes.append(len(sensor.cursor))
    assert (hook.events, other_hook.events) == ([], ROUND_TRIP * 5)
    assert max(sizes) < 500
    hook.status = None
    for _ in range(4):
        sensor.tick()
    assert hook.taken == other_hook.taken
    assert "backlogs" not in json.loads(sensor.cursor)


def test_retry_after_is_kept_across_ticks(sensor, hook):
    hook.faults = [(429, {"Retry-After": 600})]
    sensor.judge(A)
    sensor.tick()
    sensor.tick(seconds=15)
    assert hook.attempts == 1
    sensor.tick(hours=1)
    assert hook.events == [("opened", [A])]


def test_a_refusal_fails_one_tick_is_told_elsewhere_and_repeats_nothing(instance, slack, hook, capfd):
    contracts = registry({"support": [{"channel": "oncall"}, {"channel": "copy"}]}, consumers={})
    sensor = Sensor(instance, {"oncall": Slack(slack.url), "copy": Webhook(hook.url)}, contracts)
    slack.faults = [410]
    sensor.judge(A)
    with pytest.raises(UndeliveredAlertError, match=r"oncall refused an alert \(HTTP 410\)") as failed:
        sensor.tick()
    sensor.tick()
    assert (hook.events, slack.attempts) == ([("opened", [A]), ("notice", [A])], 1)
    assert (hook.taken[1]["undelivered"], hook.taken[1]["page"]) == ("oncall", False)
    stored = [written.text for written in journal.entries(instance)]
    assert SECRET not in f"{failed.value} {sensor.cursor} {stored} {hook.taken} {capfd.readouterr()}"


def test_two_channels_that_refuse_do_not_tell_each_other_for_ever(instance, hook, other_hook):
    sensor = Sensor(instance, {"oncall": Webhook(hook.url), "unrelated": Webhook(other_hook.url)})
    hook.status = other_hook.status = 404
    sensor.judge(A)
    with pytest.raises(UndeliveredAlertError):
        sensor.tick()
    sensor.tick()
    assert (hook.attempts, other_hook.attempts) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("trouble", "minutes"), [("ALERTS is not set", 0), ("HTTP 500", 16)])
def test_lasting_trouble_fails_each_tick_is_told_once_and_loses_nothing(
    instance, hook, other_hook, monkeypatch, trouble, minutes
):
    sensor = Sensor(instance, {"oncall": Webhook(dg.EnvVar("ALERTS")), "*": Webhook(other_hook.url)})
    sensor.judge(A)
    if minutes:
        monkeypatch.setenv("ALERTS", hook.url)
        hook.status = 500
        sensor.tick()
    for _ in range(2):
        with pytest.raises(UndeliveredAlertError, match=trouble):
            sensor.tick(minutes=minutes)
        sensor.judge()
    assert other_hook.events == [("notice", [A])]
    monkeypatch.setenv("ALERTS", hook.url)
    hook.status = None
    sensor.tick()
    assert hook.events == ROUND_TRIP


def test_ticks_that_keep_failing_still_get_through_the_event_log(instance, hook, monkeypatch):
    sensor = Sensor(instance, {"oncall": Webhook(dg.EnvVar("UNSET")), "*": Webhook(hook.url)}, assets=["a", "orders"])
    sensor.tick()
    monkeypatch.setattr("contracts_dagster.orchestration.alerts.tick.READ_SECONDS", -1)
    for failing, asset in [([A], "a"), ([], "orders"), ([], "orders"), ([A], "orders")]:
        sensor.judge(*failing, asset=asset)
    for _ in range(6):
        with contextlib.suppress(UndeliveredAlertError):
            sensor.tick()
    assert [incident.asset for incident in next(journal.entries(instance)).entry().state.open] == ["a", "orders"]


def test_alerts_that_wait_for_a_removed_channel_go_to_what_takes_its_name(sensor, hook, other_hook):
    hook.status = 500
    sensor.judge(A)
    sensor.tick()
    sensor.judge()
    sensor.tick()
    sensor.deploy({"*": Webhook(other_hook.url)})
    sensor.tick()
    sensor.tick()
    assert other_hook.events == ROUND_TRIP


def test_pagerduty_gets_no_more_in_a_tick_than_its_rate_allows(instance, pagerduty, monkeypatch):
    monkeypatch.setattr(PagerDuty, "burst", 2)
    sensor = Sensor(instance, {"oncall": PagerDuty(SECRET, url=pagerduty.origin)})
    sensor.tick()
    for failing in [[A], [], [A], []]:
        sensor.judge(*failing)
    sensor.tick()
    assert pagerduty.actions == ["trigger", "resolve"]
    sensor.tick()
    first, _, second, _ = keys = [event["dedup_key"] for event in pagerduty.taken]
    assert keys == [first, first, second, second] and first != second


def test_an_asset_that_was_never_built_is_late_then_recovers_then_stops_again(instance, hook):
    contracts, long_ago = registry(sla(latency="30m"), consumers={}), datetime.now(UTC) - timedelta(minutes=31)
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, contracts, now=long_ago)
    sensor.tick()
    sensor.tick(minutes=29)
    assert hook.events == []
    sensor.tick(minutes=2)
    assert "never been built" in hook.taken[0]["summary"]
    instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    sensor.tick()
    sensor.tick(hours=2)
    sensor.tick(hours=2)
    assert hook.events == [("opened", ["load:late"]), ("resolved", []), ("opened", ["load:late"])]
    assert [incident.failed for incident in read_incidents(instance)] == [("load:late",)] * 2


def test_an_external_table_that_reports_no_loads_is_not_late(instance):
    sensor = Sensor(instance, None, registry(sla(latency="30m")), external=True)
    assert [sensor.tick(), sensor.tick(days=1)] == ["No open incidents."] * 2


@pytest.mark.slow
def test_an_external_table_pages_when_its_freshness_check_stops_running(instance, hook):
    latency = {"property": "latency", "value": "30m", "element": "orders.at"}
    contracts = registry({"slaProperties": [latency]}, {}, [{"name": "at", "logicalType": "timestamp"}])
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, contracts, now=datetime.now(UTC), external=True)
    sensor.tick()
    assert hook.events == []
    sensor.tick(hours=2)
    assert hook.events == [("opened", ["at.freshness"])]


@pytest.mark.parametrize("ran", [True, False])
def test_a_scheduled_rule_pages_when_it_misses_its_window(instance, hook, ran):
    due = datetime.now(UTC).replace(second=0, microsecond=0)
    rule = DAILY | {"schedule": f"{due.minute} {due.hour} * * *"}
    contracts = registry(consumers={}, quality=[rule])
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, contracts, now=due - timedelta(hours=1))
    sensor.tick()
    sensor.judge(checks=["reconciled"] if ran else [A])
    sensor.tick(minutes=119)
    assert hook.events == []
    sensor.tick(minutes=1)
    sensor.tick(minutes=1)
    sensor.judge(checks=["reconciled"])
    sensor.tick(minutes=1)
    assert hook.events == ([] if ran else [("opened", ["reconciled"]), ("resolved", [])])


def test_the_windows_of_many_assets_are_spread_over_ticks(instance, monkeypatch):
    monkeypatch.setattr("contracts_dagster.orchestration.alerts.overdue.SWEEP_SECONDS", -1)
    sensor = Sensor(instance, None, registry(quality=[DAILY]), assets=["a", "b"])
    assert [sensor.tick() for _ in range(3)] == ["No open incidents."] * 3
    assert [sensor.tick(days=1), sensor.tick()] == ["1 open incident.", "2 open incidents."]


@pytest.mark.parametrize(("version", "status_line"), [("1.0.0", "1 open incident."), ("0.9.0", "No open incidents.")])
def test_a_first_tick_sees_a_missed_window_unless_the_rule_is_new(instance, version, status_line):
    sensor = Sensor(instance, None, registry(quality=[DAILY]), now=datetime.now(UTC) + timedelta(days=3))
    sensor.judge(version=version)
    assert sensor.tick() == status_line
