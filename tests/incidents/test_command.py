import json
from datetime import UTC, datetime, timedelta

import pytest

from contracts_dagster import Webhook
from contracts_dagster.orchestration.alerts.evaluation import UndeliveredAlertError
from contracts_dagster.orchestration.event_log.requests import read_mutes
from tests.incidents.shop import Sensor, registry

A, R = "amount.range", "region.required"


@pytest.fixture
def sensor(instance, hook, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", instance.root_directory)
    return Sensor(instance, {"oncall": Webhook(hook.url)}, registry(), now=None)


def listed(cli, *options):
    return json.loads(cli("incidents", "--format", "json", *options).out)["incidents"]


@pytest.mark.slow
def test_the_list_is_the_same_before_and_after_the_sensor_has_read_the_verdicts(sensor, cli):
    start = datetime.now(UTC) - timedelta(hours=5)
    sensor.judge(A, at=start)
    sensor.judge(at=start + timedelta(minutes=90))
    sensor.judge(R, message="2 rows\x1b[2J", partition="mon")
    shown, before = cli("incidents"), listed(cli)
    assert [(each["failed"], each["time_to_repair"]) for each in before] == [([R], None), ([A], 5400)]
    assert "region.required: 2 rows\\x1b[2J (in 1 partition)" in shown.out
    assert "1 open, 1 resolved. Median time to repair an error: 1 hour 30 minutes." in shown.out
    assert (shown.code, "has not run on this instance" in shown.err) == (0, True)
    sensor.tick()
    assert (listed(cli), cli("incidents").err) == (before, "")
    assert (listed(cli, "--past", 0), listed(cli, "--contract", "other")) == (before[:1], [])


@pytest.mark.slow
def test_mute_and_close(sensor, cli, hook, instance):
    sensor.judge(A)
    sensor.tick()
    incident = hook.taken[0]["incident"]
    assert cli("incidents", "mute", incident[:5], "--until", "2h", "--reason", "vendor outage").code == 0
    sensor.judge(A, R)
    sensor.tick()
    assert len(hook.taken) == 1 and "vendor outage" in cli("incidents").out
    assert "no longer muted" in cli("incidents", "mute", incident, "--until", "now", "--reason", "back").out
    sensor.tick()
    assert cli("incidents", "close", incident, "--reason", "table retired").code == 0
    [closed] = listed(cli)
    sensor.tick()
    assert [event for event, _ in hook.events] == ["opened", "changed", "resolved"]
    assert listed(cli) == [closed] and closed["resolution"].endswith("table retired")
    assert [mute.reason for mute in read_mutes(instance, "order-events")] == ["vendor outage", "back"]
    assert read_mutes(instance, "other") == []
    assert "already resolved" in cli("incidents", "close", incident, "--reason", "again").err


def test_a_mute_from_before_the_first_tick_holds(sensor, cli, hook):
    sensor.judge(A)
    cli("incidents", "mute", listed(cli)[0]["id"], "--until", "1d", "--reason", "known")
    assert (sensor.tick(), hook.taken) == ("1 open incident.", [])


@pytest.mark.parametrize(
    ("until", "reason", "words"),
    [
        ("soon", "r", "no time or duration"),
        ("2001-01-01", "r", "has passed"),
        ("1h", " ", "empty"),
        ("1h", "r", "No incident"),
    ],
)
def test_a_bad_mute_is_refused(sensor, cli, until, reason, words):
    result = cli("incidents", "mute", "abc", "--until", until, "--reason", reason)
    assert result.code == 2 and words in result.err


def test_without_an_instance_nothing_is_said_to_be_well(cli, tmp_path, monkeypatch):
    assert (cli("incidents").code, cli("incidents").out) == (2, "")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    assert "no Dagster instance here" in cli("incidents").err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("route", "status", "code", "words"),
    [
        ("oncall", None, 0, "oncall: delivered"),
        ("order-events", None, 0, "oncall: delivered"),
        ("oncall", 403, 1, "oncall: failed: it refused the page (HTTP 403)"),
        ("#maps", None, 1, "#maps: failed: it has no route"),
    ],
)
def test_a_test_page_goes_through_the_sensor(sensor, cli, hook, monkeypatch, route, status, code, words):
    def tick_meanwhile(_):
        try:
            sensor.tick()
        except UndeliveredAlertError:
            assert status

    hook.status = status
    monkeypatch.setattr("contracts_dagster.orchestration.event_log.requests.sleep", tick_meanwhile)
    result = cli("incidents", "test", route)
    assert result.code == code and words in result.out
    assert [page["test"] for page in hook.taken] == [True] * (code == 0)


def test_a_test_page_that_no_sensor_takes_up_fails_and_is_not_sent_later(sensor, cli, hook):
    result = cli("incidents", "test", "oncall", "--wait", 0)
    assert result.code == 1 and "No sensor took it up" in result.out
    sensor.now = datetime.now(UTC)
    sensor.tick(hours=1)
    assert hook.taken == []
