import base64
import json
import logging
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import dagster as dg
import pytest

from contracts_dagster import Apprise, ContractError, PagerDuty, Slack, Webhook
from contracts_dagster.incidents.alert import Alert, BreachDetail, sanitized
from contracts_dagster.incidents.channel import Channel, http_failure
from contracts_dagster.incidents.delivery import deliver
from tests.incidents.servers import SECRET

PAGE = Alert(
    id="a1",
    event="opened",
    at=datetime(2030, 1, 1, tzinfo=UTC),
    summary="orders breaks order-events 1.0.0. amount.range: 1 of 2 rows has amount <= 0",
    page=True,
    severity="error",
    incident="abc123",
    contract="order-events",
    version="1.0.0",
    asset="orders",
    owner="orders-team",
    failed=("amount.range",),
    details=(
        BreachDetail(name="amount.range", message="1 of 2 rows has amount <= 0", meaning="amount: net & before tax"),
    ),
    link="https://dagster.example/assets/orders?view=checks&checkDetail=amount.range",
)
NAMES, LONG = tuple(f"column_{i}.range" for i in range(3000)), "<&>😀" * 5000
HUGE = replace(
    PAGE,
    summary=sanitized(LONG),
    asset=LONG,
    failed=NAMES,
    details=tuple(
        BreachDetail(name=n, message=LONG, promise=LONG, meaning=LONG, partitions=(LONG,)) for n in NAMES[:10]
    ),
    held_back=NAMES,
    runbook="https://wiki.example/" + "x" * 4000,
)
HTTP = ["hook", "slack", "pagerduty"]
REQUEST_TYPES = {
    "hook": lambda server, secret=None: Webhook(secret or server.url),
    "slack": lambda server, secret=None: Slack(secret or server.url),
    "pagerduty": lambda server, secret=None: PagerDuty(secret or SECRET, url=server.origin),
    "mail": lambda server, secret=None: Apprise(secret or server.url),
}


@pytest.fixture(params=REQUEST_TYPES)
def kind(request):
    return request.param


@pytest.fixture
def server(request, kind):
    return request.getfixturevalue(kind)


@pytest.fixture
def channel(kind, server):
    return REQUEST_TYPES[kind](server)


def received(server):
    last = server.taken[-1]
    return (
        json.dumps(last, ensure_ascii=False)
        if isinstance(last, dict)
        else last["Subject"] + last.get_body(("plain",)).get_content()
    )


def test_every_channel_is_under_test():
    assert set(Channel.__subclasses__()) == {Webhook, Slack, PagerDuty, Apprise}


def test_a_page_arrives_with_all_that_it_says(channel, server):
    assert channel.send(PAGE) is None
    for words in ("order-events 1.0.0", "amount.range", "before tax", "orders-team", "abc123", "checkDetail"):
        assert words in received(server)


def test_a_huge_page_stays_within_the_limits(channel, server):
    assert channel.send(HUGE) is None
    assert "And 2,990 more" in received(server)


def test_a_variable_is_read_only_when_sending(kind, server, monkeypatch):
    channel = REQUEST_TYPES[kind](server, dg.EnvVar("ALERTS"))
    failure = channel.send(PAGE)
    assert (failure.kind, failure.cause) == ("misconfigured", "the environment variable ALERTS is not set")
    monkeypatch.setenv("ALERTS", (SECRET if kind == "pagerduty" else server.url) + "\n")
    assert channel.send(PAGE) is None
    assert repr(channel).endswith("($ALERTS)")


def test_no_secret_shows_in_a_repr_a_failure_or_a_log(kind, channel, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.faults = ["554 no"] * 2 if kind == "mail" else [500, 403]
    failures = [channel.send(PAGE), channel.send(PAGE)]
    assert all(failures) and channel.send(PAGE) is None
    logged = [record.getMessage() for record in caplog.records if record.name != "mail.log"]
    assert SECRET not in f"{channel} {channel!r} {failures} {logged}"


def test_apprise_over_http_logs_no_secret(hook, caplog):
    caplog.set_level(logging.DEBUG)
    hook.faults = [500]
    channel = Apprise(hook.url.replace("http", "json"))
    assert channel.send(PAGE).kind == "down"
    assert channel.send(PAGE) is None
    assert hook.taken[0]["type"] == "failure"
    assert SECRET not in caplog.text


@pytest.mark.parametrize("kind", HTTP)
def test_each_status_is_retried_or_final(channel, server):
    final, passing = [400, 401, 403, 404, 410], [408, 429, 500, 502, 503]
    server.faults = [*final, *passing]
    assert [channel.send(PAGE).kind for _ in range(10)] == ["refused"] * 5 + ["down"] * 5
    assert server.attempts == 10


@pytest.mark.parametrize("kind", HTTP)
def test_a_redirect_is_no_delivery(channel, server):
    server.faults = [(302, {"Location": f"{server.origin}/login"})]
    assert channel.send(PAGE).kind == "refused"


@pytest.mark.parametrize("kind", HTTP)
def test_a_time_out_and_a_retry_after_are_reported(channel, server, monkeypatch):
    server.faults = [(429, {"retry-after": 7}), "hang"]
    assert channel.send(PAGE).retry_after == 7
    monkeypatch.setattr(Channel, "timeout", 0.2)
    assert channel.send(PAGE).kind == "down"


@pytest.mark.parametrize(("header", "seconds"), [("-5", 0), ("1e99", 3600), ("nan", None), ("soon", None), ("", None)])
def test_an_odd_retry_after(header, seconds):
    assert http_failure(429, header).retry_after == seconds


def test_retry_after_may_be_a_date():
    assert 0 < http_failure(503, format_datetime(datetime.now(UTC) + timedelta(minutes=50))).retry_after <= 3000


@pytest.mark.parametrize("make", [Webhook, Slack, Apprise])
@pytest.mark.parametrize("address", [SECRET, f"nonsense://{SECRET}", f"http://127.0.0.1:x/{SECRET}"])
def test_a_malformed_address_is_not_quoted(make, address):
    failure = make(address).send(PAGE)
    assert failure.kind == "misconfigured"
    assert SECRET not in failure.cause


@pytest.mark.parametrize("make", [Webhook, Slack, Apprise, PagerDuty])
@pytest.mark.parametrize("secret", [None, "", " ", 5])
def test_a_missing_secret_is_refused_at_once(make, secret):
    with pytest.raises(ContractError, match="EnvVar"):
        make(secret)


def test_pagerduty_triggers_and_resolves_on_one_key_and_only_notes_the_rest(pagerduty):
    channel = PagerDuty(SECRET, url=pagerduty.origin + "/")
    for alert in (PAGE, replace(PAGE, event="changed", overdue=True), replace(PAGE, event="resolved")):
        assert channel.send(alert) is None
        assert channel.send(replace(alert, page=False)) is None
    assert pagerduty.actions == ["trigger", "change", "trigger", "change", "resolve", "change"]
    assert [body["dedup_key"] for body in pagerduty.taken[::2]] == ["abc123"] * 3
    assert [body["payload"]["severity"] for body in pagerduty.taken[:3:2]] == ["error", "critical"]


def test_a_webhook_sends_the_password_in_its_url_as_basic_authentication(hook):
    assert Webhook(hook.url.replace("//", "//me:p%40ss@")).send(PAGE) is None
    assert hook.headers[0]["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert hook.headers[0]["Idempotency-Key"] == "a1"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("amount.range: 3 rows have amount <= 0, or <5", "amount.range: 3 rows have amount <= 0, or <5"),
        ("order-events@1", "order-events@1"),
        ("<!channel> <@U1> <#C1>", "‹!channel> ‹[at]U1> ‹#C1>"),
        ("@everyone @\u200bhere", "[at]everyone [at]here"),
        ("<at>Ann</at> <a href=x>", "‹at>Ann‹/at> ‹a href=x>"),
        ("[pay](https://evil.example/x)", "[pay] (https[:]//evil[.]example/x)"),
        ("www.evil.shop evil.com evil.shop/a", "www[.]evil.shop evil[.]com evil[.]shop/a"),
        ("a\nResolved: b\x1b[2J\u202e\ud800", "a Resolved: b[2J"),
    ],
)
def test_inert_text(text, shown):
    assert sanitized(text) == shown
    assert sanitized(shown) == shown


@pytest.mark.slow
def test_each_channel_goes_in_order_and_one_that_never_answers_holds_no_other(hook, other_hook, hurried, monkeypatch):
    monkeypatch.setattr(Channel, "timeout", 1)
    hook.faults, other_hook.faults = [500, None, 404, 503, 503], ["drip"]
    alerts = [replace(PAGE, id=str(i)) for i in range(4)]
    rounds = deliver({"stuck": (Webhook(other_hook.url), alerts), "well": (Webhook(hook.url), alerts)}, 3)
    assert [body["id"] for body in hook.taken] == ["0", "2", "3"]
    assert [failure and failure.kind for failure in rounds["well"].outcomes] == [None, "refused", None, None]
    assert (rounds["stuck"].outcomes, rounds["stuck"].blocker.kind) == ([], "down")


@pytest.mark.slow
def test_slack_gets_one_message_a_second(slack):
    slack.gap = 0.9
    deliver({"slack": (Slack(slack.url), [PAGE] * 3)}, 60)
    assert (len(slack.taken), slack.attempts) == (3, 3)


def test_a_wait_that_outlasts_the_tick_is_left_for_a_later_one(hook):
    hook.faults = [(429, {"Retry-After": 600})]
    assert deliver({"hook": (Webhook(hook.url), [PAGE])}, 60)["hook"].blocker.retry_after == 600
    assert hook.attempts == 1


def test_channels_import_neither_dagster_nor_a_client():
    heavy = "{'dagster', 'apprise', 'pagerduty', 'slack_sdk'} & {*sys.modules}"
    code = f"import sys; from contracts_dagster import Apprise, PagerDuty, Slack, Webhook; print({heavy})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
