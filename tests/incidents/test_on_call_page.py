"""The on-call page and its jobs, on a real instance. `tests/example` goes through them in a browser."""

import json
import random
import re
from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest
import yaml
from markdown_it import MarkdownIt

from contracts_dagster import Webhook
from contracts_dagster.incidents import stored
from contracts_dagster.incidents.alert_writer import Impact
from contracts_dagster.orchestration.alerts.evaluation import UndeliveredAlertError
from contracts_dagster.orchestration.catalog_inputs import defined_graph
from contracts_dagster.orchestration.event_log import events, journal
from contracts_dagster.orchestration.event_log.incidents import read_overview
from contracts_dagster.orchestration.event_log.requests import close_incident, mute_incident
from contracts_dagster.orchestration.on_call import jobs
from contracts_dagster.orchestration.on_call.asset import KEY
from contracts_dagster.orchestration.on_call.page import OnCallPage
from tests.incidents.shop import AMOUNT, Sensor, registry, sla
from tests.orchestration.shop import BAD, COLUMNS, GOOD, OVERRIDE, Shop, child, frame

A, R, W = "amount.range", "region.required", "region.few_nulls"
UI = "https://dagster.example/prod"


def pages(instance):
    return list(events.observations(instance, KEY))


def entries(instance):
    return {label: entry.value for label, entry in pages(instance)[0].metadata.items()}


def text(instance, start):
    found = [value for label, value in entries(instance).items() if label.startswith(start) and isinstance(value, str)]
    return "\n".join(found)


def rows(instance, label):
    return [record.data for record in pages(instance)[0].metadata[label].records]


def address(markdown, label):
    return re.search(rf"\[{re.escape(label)}\]\(([^)]*)\)", markdown)[1]


class Site(Sensor):
    """orders -> revenue -> board, with real runs."""

    def __init__(self, folder, instance, hook, *assets, **contract):
        self.instance, self.cursor, self.now, self.shop = instance, None, None, Shop(folder, instance)
        self.shop.contract({"support": [{"channel": "oncall"}]}, **contract)
        made = [make(self.shop) for make in assets] or [self.shop.ordinary(), child(), child("board", "revenue")]
        self.definitions = self.shop.enforce(*made, channels={"oncall": Webhook(hook.url)})
        self.sensor = self.definitions.resolve_sensor_def("contract_alerts")

    def follow(self, markdown, label, tags=None, **entered):
        """Launches what a link of the page opens."""
        url = urlsplit(address(markdown, label))
        config = yaml.safe_load(parse_qs(url.query)["config"][0]) | entered
        job = self.definitions.resolve_job_def(url.path.split("/")[-3])
        return self.shop.execute(job, run_config=config, tags=tags)


@pytest.fixture
def site(tmp_path, instance, hook):
    return Site(tmp_path, instance, hook)


@pytest.mark.slow
def test_from_a_breach_to_the_last_rebuild(site, instance, hook, monkeypatch):
    monkeypatch.setenv("CONTRACTS_DAGSTER_URL", UI)
    site.shop.run("orders", "revenue", "board")
    site.tick()
    assert "No incident is open." in text(instance, "status")
    assert site.shop.spec().metadata["on_call"].value == KEY
    site.shop.run("orders", data=frame(BAD))
    site.tick()
    [alert], card = hook.taken, text(instance, "orders")
    assert alert["on_call"] == f"{UI}/assets/contracts_dagster/on_call?view=events"
    assert alert["on_call"] in alert["text"]
    [row] = rows(instance, "open")
    assert site.lines[1] == f"{row['asset']} {row['incident']} ({alert['incident']})."
    assert site.lines[1].startswith("orders breaks amount.range since 20")
    assert "1 of 2 rows has amount <= 0" in card and "**Told:** oncall at 20" in card
    assert f"**Held back:** [revenue]({UI}/assets/revenue)" in card and "**Built from the breach:** nothing" in card
    site.shop.run("revenue", tags=OVERRIDE)
    site.tick()
    assert "**Built from the breach:** [revenue]" in text(instance, "orders")
    site.shop.run("orders", data=frame(GOOD))
    site.tick()
    assert "No incident is open." in text(instance, "status")
    assert "Build again" in text(instance, "orders") and "[revenue]" in text(instance, "orders")
    [row] = rows(instance, "last resolved")
    assert re.fullmatch("amount.range, for .* until .* UTC: repaired", row["incident"])
    site.shop.run("revenue")
    site.tick()
    assert text(instance, "orders") == ""


@pytest.mark.slow
def test_mute_unmute_and_close_by_the_pages_links(site, instance, hook, cli, monkeypatch):
    site.shop.run("orders", data=frame(BAD))
    site.tick()
    with pytest.raises(dg.DagsterInvalidConfigError, match="reason"):
        site.follow(text(instance, "orders"), "Mute")
    assert site.follow(text(instance, "orders"), "Mute", reason="*restoring*", by="Ana").result.success
    site.tick()
    assert re.search(r"\*\*Muted:\*\* until .* by Ana: \\\*restoring", text(instance, "orders"))
    assert "1 muted" in text(instance, "status") and "muted until" in site.lines[1]
    site.follow(text(instance, "orders"), "Unmute", {"user": "bo@shop.example"}, reason="back", by="Ana")
    site.tick()
    assert "Muted" not in text(instance, "orders")
    site.follow(text(instance, "orders"), "Close", reason="retired")
    site.tick()
    assert [event for event, _ in hook.events] == ["opened", "resolved"]
    assert "It still breaks its contract" in text(instance, "orders") and "[revenue]" in text(instance, "orders")
    record = [re.sub(" orders .*: ", ": ", row["request"]) for row in rows(instance, "last requests")]
    assert record == [
        "someone in the Dagster UI closed: retired",
        "bo@shop.example unmuted: back",
        "Ana muted: *restoring*",
    ]
    monkeypatch.setenv("DAGSTER_HOME", instance.root_directory)
    monkeypatch.chdir(site.shop.folder)
    assert re.search(r"closure of orders .*: retired", cli("log", "order-events").out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entered", "said"),
    [
        ({"reason": " "}, "reason: It is empty."),
        ({"until": "soon"}, "until: `soon` is no time or duration."),
        ({"until": "99999999y"}, "until: "),
        ({"incident": "nope"}, "No incident has this id."),
    ],
)
def test_a_bad_request_fails_its_run_and_is_not_recorded(site, instance, entered, said):
    site.shop.run("orders", data=frame(BAD))
    site.tick()
    assert said in site.follow(text(instance, "orders"), "Mute", **{"reason": "why"} | entered).errors
    site.tick()
    assert "last requests" not in entries(instance)


@pytest.mark.parametrize("status", [None, 403])
def test_a_test_page_succeeds_only_if_it_was_delivered(site, instance, hook, monkeypatch, status):
    def tick_meanwhile(_):
        with suppress(UndeliveredAlertError):
            site.tick()

    site.tick()
    hook.status = status
    monkeypatch.setattr("contracts_dagster.orchestration.event_log.requests.sleep", tick_meanwhile)
    run = site.follow(text(instance, "status"), "Send a test page", reason="new rota")
    assert run.result.success == (status is None)
    assert ("403" in run.errors) if status else ("new rota" in hook.taken[0]["summary"])
    assert rows(instance, "last requests")[0]["request"].endswith("test page to order-events: new rota")


def test_a_test_page_that_no_sensor_takes_up_fails(site, instance, monkeypatch):
    site.tick()
    monkeypatch.setattr(jobs, "TEST_SECONDS", 0)
    assert "No sensor took it up" in site.follow(text(instance, "status"), "Send a test page", reason="x").errors


def test_nobody_counts_as_told_before_the_channel_has_taken_the_alert(instance, hook, other_hook, hurried):
    sensor = Sensor(instance, {"#maps": Webhook(other_hook.url), "oncall": Webhook(hook.url)}, registry())
    hook.status = 503
    sensor.judge(A, R)
    sensor.tick()
    told = "not yet oncall: its alert has been waiting since 2030-01-01 12:00 UTC"
    assert told in text(instance, "orders") and "The channel oncall has taken no alert" in text(instance, "status")
    assert "#maps at 2030-01-01 12:00 UTC" in text(instance, "orders")
    assert "#analytics has no route" in text(instance, "orders")
    hook.status = None
    sensor.tick(minutes=7)
    assert "oncall at 2030-01-01 12:07 UTC;" in text(instance, "orders") and "taken no" not in text(instance, "status")
    hook.status = 400
    sensor.judge(A)
    with pytest.raises(UndeliveredAlertError):
        sensor.tick(minutes=1)
    assert "oncall at 2030-01-01 12:07 UTC, but not of the last change" in text(instance, "orders")


def test_an_owner_without_a_route_is_shown_as_untold(instance):
    sensor = Sensor(instance, None)
    sensor.judge(A)
    sensor.tick()
    assert "**Told:** not the owner; oncall has no route" in text(instance, "orders")


@pytest.mark.slow
def test_the_page_is_written_only_with_news_and_each_hour(site, instance):
    site.shop.run("orders", data=frame(BAD))
    site.tick()
    site.shop.run("revenue")
    site.tick(), site.tick()
    assert len(pages(instance)) == 1
    site.now = pages(instance)[0].at
    sensor = Sensor(instance, None, assets=["other"], now=site.now)
    sensor.tick(), sensor.tick(minutes=59), sensor.tick(minutes=2)
    assert len(pages(instance)) == 3


@pytest.mark.slow
def test_one_page_has_the_incidents_of_every_code_location(instance, hook):
    ours, theirs = (Sensor(instance, {"oncall": Webhook(hook.url)}, assets=[name]) for name in ("orders", "theirs"))
    ours.judge(A), theirs.judge(R, asset="theirs")
    ours.tick(), theirs.tick()
    assert "Net order" not in text(instance, "theirs") and "amount is greater than 0" in text(instance, "orders")
    lost = pages(instance)[1]
    instance.report_runless_asset_event(dg.AssetObservation(KEY, metadata=lost.metadata, tags=lost.tags))
    theirs.tick()
    assert {row["asset"] for row in rows(instance, "open")} == {"orders", "theirs"}
    ours.tick(hours=3)
    assert "The sensor of theirs has not run since 2030-01-01 12:00 UTC" in text(instance, "status")
    for alert in hook.taken:
        close_incident(instance, alert["incident"], "moved", ours.now)
    ours.tick()
    assert "No incident is open" in text(instance, "status") and "has not run" not in text(instance, "status")


@pytest.mark.slow
def test_a_flood_stays_readable_without_a_click(instance, hook):
    wordy = AMOUNT | {"description": "[" * 2000}
    contracts = registry(sla(timeToRepair="1h"), properties=[wordy, *({"name": f"c{i}"} for i in range(30))])
    assets = [f"orders_{i}_{'x' * 80}" for i in range(25)]
    sensor = Sensor(instance, {"*": Webhook(hook.url)}, contracts, assets)
    message = "![a](https://evil.example/a.png) <img src=x> *" * 50
    for asset in assets:
        sensor.judge(A, *(f"c{i}.type" for i in range(30)), asset=asset, message=message)
    sensor.tick()
    mute_incident(instance, hook.taken[0]["incident"], message, sensor.now, sensor.now + timedelta(days=1))
    sensor.tick(hours=2)
    texts = [value for value in entries(instance).values() if isinstance(value, str)]
    assert max(map(len, texts)) < 1000 and "<img" not in MarkdownIt().render("\n\n".join(texts))
    assert (len(rows(instance, "open")), len(sensor.lines)) == (25, 22)
    assert "The first 10" in text(instance, "status") and "not repaired within 1 hour" in text(instance, "orders")


def test_a_page_that_cannot_be_written_stops_no_alert(instance, hook, monkeypatch):
    monkeypatch.setattr("contracts_dagster.orchestration.on_call.page.packed", lambda *_: 1 / 0)
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)})
    sensor.judge(A)
    sensor.tick()
    assert len(hook.taken) == 1 and "could not be written" in sensor.lines[-1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["built", "rejected", "classified"])
def test_the_link_of_a_bad_partition_leads_to_its_failure(tmp_path, instance, hook, monkeypatch, kind):
    monkeypatch.setenv("CONTRACTS_DAGSTER_URL", UI)
    days = dg.StaticPartitionsDefinition(["mon & co", "tue"])
    day = {"name": "day", "partitioned": True} | ({"classification": "restricted"} if kind == "classified" else {})

    def orders(shop):
        return (shop.audited if kind == "rejected" else shop.ordinary)(partitions_def=days)

    site = Site(tmp_path, instance, hook, orders, properties=[*COLUMNS, day])
    both = frame([-1.0, 1.0], day=["mon & co", "tue"])
    bad = site.shop.run("orders", data=both[:1] if kind == "rejected" else both, partition_key="mon & co")
    site.shop.run("orders", data=both[1:] if kind == "rejected" else both, partition_key="tue")
    site.tick()
    run = f"{UI}/runs/{bad.result.run_id}?logs=amount.range"
    wanted = f"{UI}/assets/orders?view=partitions&partition=mon%20%26%20co" if kind == "built" else run
    assert hook.taken[0]["link"] == address(text(instance, "orders"), A) == wanted
    assert ("mon" in text(instance, "orders")) == (kind != "classified")


@pytest.mark.parametrize("selection", ['key:"*"', 'key:"*o*"'])
def test_a_users_job_that_selects_by_wildcard_still_loads(tmp_path, instance, selection):
    shop = Shop(tmp_path, instance)
    shop.contract()
    job, daily = dg.define_asset_job("all", selection), dg.DailyPartitionsDefinition("2026-01-01")
    triggers = {
        "jobs": [job],
        "schedules": [
            dg.ScheduleDefinition(job=job, cron_schedule="0 0 * * *"),
            dg.ScheduleDefinition(name="own", target=selection, cron_schedule="0 0 * * *"),
            dg.build_schedule_from_partitioned_job(dg.define_asset_job("daily", selection)),
        ],
        "sensors": [dg.SensorDefinition("eager", evaluation_fn=lambda: None, job=job)],
    }
    days = dg.asset(name="other", partitions_def=daily)(lambda: 1)
    defs = shop.enforce(shop.ordinary(), days, definitions=triggers)
    dg.Definitions.validate_loadable(defs)
    assert defs.resolve_job_def("all").asset_layer.selected_asset_keys == {dg.AssetKey("orders"), days.key}


EVERYTHING = dg.AssetSelection.all(include_sources=True)


@pytest.mark.parametrize(
    "selection", ['key:"*"', 'roots(key:"*")', "*", "group:default", dg.AssetSelection.all(), EVERYTHING], ids=str
)
def test_what_is_merged_in_afterwards_selects_no_page(tmp_path, instance, selection):
    shop = Shop(tmp_path, instance)
    shop.contract()
    sensor = dg.SensorDefinition("eager", evaluation_fn=lambda: dg.RunRequest(), asset_selection=selection)
    later = dg.Definitions(jobs=[dg.define_asset_job("all", selection)], sensors=[sensor])
    defs = dg.Definitions.merge(shop.enforce(shop.ordinary()), later)
    assert defs.resolve_job_def("all").asset_layer.selected_asset_keys == {dg.AssetKey("orders")}
    (request,) = sensor.evaluate_tick(dg.build_sensor_context(instance, definitions=defs)).run_requests
    assert request.asset_selection == [dg.AssetKey("orders")]
    # As `dagster asset materialize` and `dg launch` do.
    keys = dg.AssetSelection.from_coercible(selection).resolve(defs.resolve_asset_graph())
    assert defs.resolve_implicit_global_asset_job_def().get_subset(asset_selection=keys).asset_selection == keys
    assert dg.AssetSelection.assets(KEY).resolve(defs.resolve_asset_graph()) == {KEY}


def test_a_users_own_on_call_metadata_is_kept(tmp_path, instance):
    shop = Shop(tmp_path, instance)
    shop.contract()
    shop.enforce(shop.ordinary(metadata={"on_call": "Ana"}))
    assert shop.spec().metadata["on_call"] == "Ana" and shop.spec().metadata["contracts/on_call"].value == KEY


def test_the_gate_and_the_catalog_do_not_take_the_page_for_a_table(tmp_path):
    (tmp_path / "rota.py").write_text(
        "import dagster as dg\n"
        "from contracts_dagster.orchestration.on_call.asset import on_call_asset\n"
        "defs = dg.Definitions([dg.AssetSpec(['hr', 'on_call']), on_call_asset()])\n"
    )
    assert defined_graph(tmp_path / "rota.py") == {"hr/on_call": []}


@pytest.fixture
def like_mysql(instance, monkeypatch):
    """Its column for an event takes 65,535 bytes."""
    store = instance.event_log_storage.store_event

    def limited(event):
        assert len(dg.serialize_value(event).encode()) < 2**16
        store(event)

    monkeypatch.setattr(instance.event_log_storage, "store_event", limited)


@pytest.mark.slow
def test_a_flood_is_paged_listed_and_resolved_within_mysqls_limit(instance, hook, like_mysql):
    chance, assets = random.Random(1), [f"orders_{i}" for i in range(25)]
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)}, assets=assets)
    for asset in assets:
        message = "".join(chr(chance.randrange(0x4E00, 0x9FFF)) for _ in range(600))
        sensor.judge(A, R, asset=asset, message=message)
    sensor.tick()
    assert len(hook.taken) == len(read_overview(instance).incidents) == len(rows(instance, "open")) == 25
    described = {label.split(",")[0] for label in entries(instance) if label.startswith("orders")}
    assert described and f"The first {len(described)} are described" in text(instance, "status")
    assert len(list(events.observations(instance, journal.JOURNAL))) > len(list(journal.entries(instance)))
    sensor.cursor = None
    sensor.judge(asset="orders_0")
    assert sensor.tick() == "24 open incidents."
    assert [event for event, _ in hook.events[25:]] == ["resolved"]


def test_an_entry_that_was_cut_short_does_not_count(instance, hook, monkeypatch):
    sensor = Sensor(instance, {"oncall": Webhook(hook.url)})
    sensor.tick()
    sensor.judge(A)
    monkeypatch.setattr(journal, "LONGEST_TEXT", 300)
    report, written = instance.report_runless_asset_event, []

    def die_at_the_third(event):
        written.append(event)
        return 1 / 0 if len(written) == 3 else report(event)

    monkeypatch.setattr(instance, "report_runless_asset_event", die_at_the_third)
    with pytest.raises(ZeroDivisionError):
        sensor.tick()
    sensor.tick(), sensor.tick()
    assert hook.events == [("opened", [A])]


def test_an_alert_that_the_release_left_waiting_does_not_count_as_told(instance, hook, hurried):
    sensor, hook.status = Sensor(instance, {"oncall": Webhook(hook.url)}), 503
    sensor.judge(A)
    sensor.tick()
    last = next(journal.entries(instance))
    entry = json.loads(last.text.replace(',"waiting":true', ""))
    instance.report_runless_asset_event(
        dg.AssetObservation(journal.JOURNAL, None, {journal.ENTRY: json.dumps(entry)}, last.journal)
    )
    sensor.tick(minutes=1)
    assert "not yet oncall" in text(instance, "orders")


def test_a_location_that_writes_no_page_is_shown_from_its_journal(instance, hook, monkeypatch):
    ours, theirs = (Sensor(instance, {"oncall": Webhook(hook.url)}, assets=[name]) for name in ("orders", "theirs"))
    ours.tick()
    for failing in (A, R):
        theirs.judge(failing, asset="theirs")
        with monkeypatch.context() as released:
            released.setattr(OnCallPage, "update", lambda *_: None)
            theirs.tick()
        ours.tick()
        assert failing in text(instance, "theirs")
    assert "only within its own code location" in text(instance, "status")


def test_an_outage_stays_on_the_page_until_a_renamed_location_has_delivered(instance, hook, hurried):
    channels = {"oncall": Webhook(hook.url)}
    old, other = Sensor(instance, channels), Sensor(instance, channels, assets=["other"])
    hook.status = 503
    old.judge(A)
    old.tick(), other.tick()
    assert "The channel oncall has taken no alert" in text(instance, "status")
    hook.status = None
    new = Sensor(instance, channels, assets=["orders", "added"])
    new.tick(minutes=1)
    assert len(hook.taken) == 1 and "taken no alert" not in text(instance, "status")
    assert not read_overview(instance).down_since
    new.tick(hours=3), other.tick(hours=3)
    assert "has not run" not in text(instance, "status")


def test_locations_that_only_read_do_not_rewrite_the_page_in_turns(instance, monkeypatch):
    sensors = {name: Sensor(instance, None, assets=[]) for name in ("mart", "ml")}
    for name in [*sensors] * 3:
        monkeypatch.setattr("contracts_dagster.orchestration.internals.automation.location_name", lambda _, n=name: n)
        sensors[name].tick()
    assert len(pages(instance)) == 1


@pytest.mark.slow
def test_what_is_left_to_build_goes_with_its_contract(site, instance):
    other = Sensor(instance, None, assets=["other"], now=None)
    site.shop.run("orders", data=frame(BAD))
    site.shop.run("revenue", tags=OVERRIDE)
    site.tick()
    site.follow(text(instance, "orders"), "Close", reason="retired")
    site.tick(), other.tick()
    assert "It still breaks its contract" in text(instance, "orders") and "build again" in text(instance, "orders")
    site.deploy(None, assets=["customers"])
    site.tick()
    assert text(instance, "orders") == ""


@pytest.mark.slow
def test_a_rejected_load_is_no_broken_table_and_holds_nothing_that_was_built_since(tmp_path, instance, hook):
    site = Site(tmp_path, instance, hook, Shop.audited, lambda _: child())
    site.shop.run("orders")
    site.shop.run("orders", "revenue", data=frame(BAD))
    site.tick()
    assert site.lines[1].startswith("orders has had a load rejected by amount.range since")
    assert "**Held back:** [revenue]" in text(instance, "orders")
    assert site.shop.run("revenue").built == {"revenue"}
    site.tick()
    assert "**Held back:** nothing" in text(instance, "orders")


def test_a_consumer_that_shares_a_route_is_named_only_if_it_is_affected(instance, hook):
    sensor = Sensor(instance, {"*": Webhook(hook.url)}, registry())
    sensor.judge(A)
    sensor.tick()
    assert "**Told:** oncall, #analytics at" in text(instance, "orders")


@pytest.mark.slow
def test_news_that_another_sensor_overwrites_is_written_again(site, instance, monkeypatch):
    other, observe = Sensor(instance, None, assets=["other"], now=None), events.observe
    site.shop.run("orders", data=frame(BAD))
    site.tick()

    def overtaken(instance, observation):
        if observation.asset_key == KEY:
            monkeypatch.setattr(events, "observe", observe)
            # News that is in no journal entry.
            monkeypatch.setattr("contracts_dagster.orchestration.alerts.evaluation.impact_of", lambda *_: Impact())
            instance.report_runless_asset_event(dg.AssetObservation("revenue"))
            site.tick()
            assert "**Held back:** nothing" in text(instance, "orders")
        observe(instance, observation)

    monkeypatch.setattr(events, "observe", overtaken)
    other.tick(), site.tick()
    assert "**Held back:** nothing" in text(instance, "orders")


@pytest.mark.slow
@pytest.mark.parametrize("first_tick", [False, True])
def test_a_ledger_that_cannot_be_read_stops_no_page(tmp_path, instance, hook, monkeypatch, first_tick):
    site, later = Site(tmp_path, instance, hook), '{"format": 99}'
    site.shop.run("orders", data=frame(GOOD))
    if not first_tick:
        site.tick()
    site.shop.run("orders", data=frame(BAD))
    monkeypatch.setattr(
        "contracts_dagster.orchestration.event_log.ledger._read", lambda *_: stored.loads(dict, later, "archive")
    )
    site.tick()
    assert hook.events == [("opened", [A])] and "could not be worked out" in hook.taken[0]["note"]
