"""Who hears what, and in which words. No I/O: each tick's state goes through its stored form."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from contracts_dagster import ContractError, Webhook
from contracts_dagster.incidents import stored
from contracts_dagster.incidents.fold import signal_of
from contracts_dagster.incidents.lateness import lateness
from contracts_dagster.incidents.pages import Pages
from contracts_dagster.incidents.requests import Closure, Mute
from contracts_dagster.incidents.routing import Routes
from contracts_dagster.incidents.state import State
from contracts_dagster.incidents.tracker import Desk
from contracts_dagster.incidents.watch import Watch
from contracts_dagster.model.verdict import Outcome, Verdict
from tests.contract_files import contract, custom
from tests.incidents.shop import AMOUNT, REGION, START, registry, sla, verdict

A, R, W = "amount.range", "region.required", "region.few_nulls"
EVERYONE = ("oncall", "#analytics", "#maps")


def routes(*names):
    return Routes({name: Webhook(f"http://127.0.0.1/{i}") for i, name in enumerate(names)})


def watch(contracts):
    contract = contracts["order-events"]
    clauses = {clause.name: clause for clause in contract.clauses}
    uses = tuple(contracts.uses_of(contract))
    return Watch(contract=contract, table=contract.table(), path=("orders",), clauses=clauses, uses=uses)


class Office:
    def __init__(self, contracts=None, channels=("oncall",), **pages):
        self.watches, self.routes = {"orders": watch(contracts or registry())}, routes(*channels)
        self.pages = Pages(downstream=lambda _: ["revenue", "board"], **pages)
        self.state, self.now = State(), START

    def tick(self, *news, **later):
        self.now += timedelta(**later)
        desk = Desk(self.state, self.watches, self.routes, self.pages, self.now)
        for each in news:
            desk.take(signal_of(replace(each, at=self.now), 1)) if isinstance(each, Verdict) else desk.ask(each)
        desk.announce()
        self.state, self.alerts = stored.loads(State, stored.dumps(desk.state)), desk.alerts
        self.to = {channel: addressed.alert for addressed in desk.alerts for channel in addressed.to}
        return [f"{channel} {addressed.alert.event}" for addressed in desk.alerts for channel in addressed.to]

    def mute(self, **length):
        until = self.now + timedelta(**length)
        return Mute(incident=self.state.open[0].id, contract="c", asset="orders", at=self.now, until=until, reason="r")


def test_each_consumer_hears_only_of_its_own_columns():
    office = Office(channels=EVERYONE)
    assert office.tick(verdict(A)) == ["oncall opened", "#analytics opened"]
    assert [alert.page for alert in office.to.values()] == [True, False]
    assert office.tick(verdict(A)) == []
    assert office.tick(verdict(A, R)) == ["oncall changed", "#maps opened"]
    assert (office.to["#maps"].failed, office.to["oncall"].consumers) == ((R,), ("maps", "mart"))
    assert office.tick(verdict(R)) == ["oncall changed", "#analytics resolved"]
    assert office.tick(verdict()) == ["oncall resolved", "#maps resolved"]
    assert office.state == State()


def test_a_breach_of_the_whole_table_reaches_every_consumer():
    assert Office(channels=EVERYONE).tick(verdict("partition")) == [
        f"{name} opened" for name in ("oncall", "#maps", "#analytics")
    ]


def test_a_consumers_own_rule_reaches_no_other_consumer():
    own = Outcome(name=W, status="warn", severity="warning", blocking=False, consumer="mart")
    assert Office(channels=EVERYONE).tick(replace(verdict(), outcomes=(own,))) == ["oncall notice", "#analytics notice"]


def test_a_warning_informs_and_does_not_page():
    office = Office()
    assert office.tick(verdict(W)) == ["oncall notice"]
    assert (office.to["oncall"].page, office.to["oncall"].held_back) == (False, ())
    assert office.tick(verdict(W, A)) == ["oncall opened"]
    assert office.tick(verdict(W)) == ["oncall resolved"]
    assert office.tick(verdict()) == ["oncall notice"]
    assert office.to["oncall"].summary.startswith("Warning cleared")


def test_one_place_under_many_names_hears_each_thing_once():
    assert Office(channels=["*"]).tick(verdict(A, R)) == ["* opened"]
    assert Office(registry({"support": []}), channels=["*"]).tick(verdict(A)) == ["* opened"]
    office = Office()
    office.routes = Routes({name: Webhook("http://127.0.0.1/") for name in EVERYONE})
    assert office.tick(verdict(A, R)) == ["oncall opened"]


def test_an_alert_with_no_route_is_still_made_and_goes_out_once_there_is_one():
    office = Office(channels=[])
    assert office.tick(verdict(A)) == []
    assert [(each.alert.page, each.alert.consumers) for each in office.alerts] == [
        (True, ("mart",)),
        (False, ("mart",)),
    ]
    office.routes = routes(*EVERYONE)
    assert office.tick() == ["oncall opened", "#analytics opened"]
    assert len(office.alerts) == 2


def test_names_without_a_route_are_reported_with_the_nearest():
    problems = [str(problem) for problem in routes("on-call", "#maps").unrouted([watch(registry())])]
    assert len(problems) == 2
    assert "orders.odcs.yaml:" in problems[0] and "`on-call`" in problems[0]
    assert "mart.consumer.yaml:" in problems[1] and "#analytics" in problems[1]


@pytest.mark.parametrize("channels", [{"oncall": "https://hunter2"}, {"": Webhook("hunter2")}, [Webhook("hunter2")]])
def test_what_is_no_channel_is_refused_unquoted(channels):
    with pytest.raises(ContractError) as refused:
        Routes(channels)
    assert "hunter2" not in str(refused.value)


def test_a_breach_that_is_over_within_one_tick_is_still_told():
    assert Office().tick(verdict(A), verdict(A, R), verdict()) == ["oncall opened", "oncall resolved"]


def test_a_backfill_of_365_bad_partitions_is_one_incident():
    office, days = Office(), [str(START.date() + timedelta(days=i)) for i in range(365)]
    heard = [
        line for i in range(0, 365, 5) for line in office.tick(*(verdict(A, partition=d) for d in days[i : i + 5]))
    ]
    assert heard == ["oncall opened"]
    assert office.tick(*(verdict(partition=day) for day in days[1:])) == []
    assert office.tick(verdict(partition=days[0])) == ["oncall resolved"]


def test_an_old_bad_partition_does_not_hide_a_new_one():
    office = Office()
    office.tick(verdict(A, partition="old"))
    assert f"{A} in old: " in office.to["oncall"].summary
    assert office.tick(days=30) == []
    assert office.tick(verdict(A, partition="new")) == ["oncall changed"]
    assert "Partitions: new, old" in office.to["oncall"].body()
    assert f"{A} (2 partitions): " in office.to["oncall"].summary


def test_past_its_time_to_repair_it_is_raised_again_once():
    office = Office(registry(sla(timeToRepair="4h")), EVERYONE)
    office.tick(verdict(A, W))
    assert office.tick(hours=4) == []
    assert office.tick(seconds=1) == ["oncall changed"]
    assert office.to["oncall"].overdue and office.to["oncall"].summary.startswith("Not repaired within 4 hours")
    assert office.tick(days=1) == []


def test_a_mute_holds_news_back_until_it_ends_but_not_the_resolution():
    office = Office()
    office.tick(verdict(A))
    assert office.tick(office.mute(hours=1), verdict(A, R)) == []
    assert office.tick(minutes=59) == []
    assert office.tick(minutes=2) == ["oncall changed"]
    assert office.tick(office.mute(hours=1), verdict(R)) == []
    assert office.tick(office.mute(hours=0)) == ["oncall changed"]
    assert office.tick(office.mute(hours=1), verdict()) == ["oncall resolved"]
    assert office.tick(verdict(A)) == ["oncall opened"]


def test_a_closed_incident_says_why():
    office = Office()
    office.tick(verdict(A))
    closure = Closure(incident=office.state.open[0].id, contract="c", asset="orders", at=START, reason="gone", by="ops")
    assert office.tick(closure, closure) == ["oncall resolved"]
    assert "closed by ops: gone" in office.to["oncall"].summary


def test_what_leaves_the_contract_ends_its_incident():
    office = Office()
    office.tick(verdict(A, R))
    office.watches = {"orders": watch(registry(properties=[REGION], consumers={}))}
    assert office.tick(verdict(A, R)) == ["oncall changed"]
    office.watches = {}
    assert office.tick() == ["oncall resolved"]
    assert "no longer under contract" in office.to["oncall"].summary


def test_a_former_owners_page_stays_open_until_the_repair():
    office = Office(channels=["oncall", "new"])
    office.tick(verdict(A))
    office.watches = {"orders": watch(registry({"support": [{"channel": "new"}]}))}
    assert office.tick() == ["new opened"]
    assert office.tick(verdict()) == ["oncall resolved", "new resolved"]


def test_consumers_are_told_of_a_deprecation_and_as_the_end_nears():
    top = {"status": "deprecated", **sla(endOfLife="2030-03-02T12:00:00Z")}
    office, told = Office(registry(top), ["oncall", "#maps"]), {}
    release = {"version": "2.0.0", "migration": "Read orders_v2."}
    successor = contract(top={"version": "2.0.0", **custom(changelog=[release])})
    office.watches = {"orders": replace(office.watches["orders"], successor=successor)}
    for days_left in range(60, -3, -1):
        if office.tick():
            told[days_left] = office.to.pop("#maps")
            assert not office.to
        office.now += timedelta(days=1)
    assert list(told) == [60, 30, 7, 1, 0]
    assert "which maps pins, is deprecated and reaches its end of life in 7 days" in told[7].summary
    assert "Read orders_v2." in told[7].note and "reached its end of life" in told[0].summary


def runbook(url):
    return {"authoritativeDefinitions": [{"type": "runbook", "url": url}]}


def test_a_page_is_enough_to_act_on():
    office = Office(registry(runbook("https://wiki.example/orders")), dagster_url="https://dagster.example")
    office.tick(verdict(A))
    page = office.to["oncall"]
    assert page.summary == "orders breaks order-events 1.0.0. amount.range: 1 of 2 rows is wrong"
    assert page.details[0].value == 1
    assert page.body().splitlines() == [
        "amount.range: 1 of 2 rows is wrong",
        "Promise: amount is greater than 0",
        "Meaning: amount: Net order value excluding tax",
        "",
        "Contract: order-events 1.0.0",
        "Asset: orders",
        "Owner: orders-team",
        "Held back: revenue, board",
        "Consumers affected: mart",
        f"Incident: {page.incident}, since 2030-01-01 12:00 UTC",
        "",
        "Open in Dagster: https://dagster.example/assets/orders?view=checks&checkDetail=amount.range",
        "Runbook: https://wiki.example/orders",
    ]


@pytest.mark.parametrize(
    ("url", "linked"),
    [("https://w.example/a b", "https://w.example/a%20b"), ("javascript:x", None), ("https://u:p@w.example", None)],
)
def test_the_nearest_usable_runbook_is_linked(url, linked):
    support = [{"channel": "oncall"}, {"channel": "Runbook", "scope": "interactive", "url": "https://w.example/all"}]
    office = Office(registry({"support": support}, properties=[AMOUNT | runbook(url), REGION]))
    office.tick(verdict(A))
    assert office.to["oncall"].runbook == (linked or "https://w.example/all")


def test_nothing_is_said_to_be_held_back_when_nothing_blocks():
    office = Office(block=False)
    office.tick(verdict(A))
    assert office.to["oncall"].held_back == ()


def test_a_page_holds_no_value_of_a_classified_column():
    highest = {"id": "highest", "type": "sql", "query": "SELECT max(amount) FROM {object}", "mustBe": 0}
    secret = {"classification": "restricted"}
    region = REGION | secret | {"partitioned": True, "enum": [{"value": "Atlantis"}]}
    office = Office(registry(properties=[AMOUNT | secret | {"quality": [highest]}, region]))
    outcomes = (Outcome(name="amount.highest", status="fail", value=98765), Outcome(name="region.enum", status="fail"))
    office.tick(replace(verdict(partition="Lemuria"), outcomes=outcomes))
    page = stored.dumps(office.to["oncall"])
    assert len(office.to["oncall"].details) == 2
    assert [value for value in ("98765", "Atlantis", "Lemuria") if value in page] == []


def test_data_smuggles_no_mention_and_no_link():
    office, bait = Office(), "<!channel> @here [x](https://evil.example)"
    office.tick(verdict(A, message=bait, partition=bait))
    page = stored.dumps(office.to["oncall"]) + office.to["oncall"].body()
    assert [live for live in ("<!", "@here", "](", "://", "evil.example") if live in page] == []


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 10**40, 0.1])
def test_no_message_or_value_stops_the_journal_or_breaks_the_json(value):
    office, odd = Office(), "\ud800 \x00 %s {x} 😀"
    office.tick(
        replace(verdict(partition=odd[1:]), outcomes=(Outcome(name=A, status="fail", value=value, message=odd),))
    )
    assert "%s {x} 😀" in json.dumps(stored.plain(office.to["oncall"]), allow_nan=False, ensure_ascii=False)
    assert office.tick(verdict(partition=odd[1:])) == ["oncall resolved"]


def at(text):
    return text and datetime.fromisoformat(f"2030-{text}").replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("promises", "built", "due"),
    [
        ({"latency": "30m"}, "01-05T10:00", "01-05T10:30"),
        ({"latency": "30m"}, None, "01-01T12:30"),
        ({"timeOfAvailability": "09:00"}, "01-05T08:00", "01-06T09:00"),
        ({"timeOfAvailability": "09:00"}, "01-05T23:00", "01-07T09:00"),
        ({"timeOfAvailability": "09:00"}, "01-05T09:30", "01-06T09:00"),
        ({"timeOfAvailability": "09:00"}, None, "01-02T09:00"),
        ({"timeOfAvailability": "09:00", "latency": "2h"}, "01-05T08:00", "01-05T10:00"),
        ({"timeOfAvailability": "09:00 Europe/Berlin"}, "03-30T07:00", "03-31T07:00"),
    ],
)
def test_when_a_load_is_late(promises, built, due):
    watched = watch(registry(sla(**promises)))
    assert not lateness(watched, at(built), START, at(due)).errors
    late = lateness(watched, at(built), START, at(due) + timedelta(seconds=1))
    assert ([breach.name for breach in late.errors], late.at) == (["load:late"], at(due))
