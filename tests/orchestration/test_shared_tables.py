"""One asset under two majors."""

import json
from contextlib import ExitStack

import dagster as dg
import pandas as pd
import pytest

import contracts_dagster as cd
from contracts_dagster.catalog.contract_page import ContractPage
from contracts_dagster.catalog.site import build_site
from contracts_dagster.orchestration.event_log.history import read_history
from tests.catalog.records import SINCE
from tests.contract_files import custom
from tests.incidents.servers import Hook
from tests.orchestration.shop import child
from tests.two_majors import ID, NAME, SEEN, first, second

NOW = pd.Timestamp("2030-01-01")
ENDING = {
    "version": "1.1.0",
    "status": "deprecated",
    "slaProperties": [{"property": "endOfLife", "value": "2999-01-01"}],
}
STALE = first({"customers": {"properties": [ID, NAME]}})
NAMED = {"id": "named", "element": "customers.name", "metric": "nullValues", "mustBe": 0}


def buyers(name="Ann"):
    return pd.DataFrame({"id": [1, 2], "name": ["Bo", name], "seen": NOW})


def deploy(shop, v1=None, v2=None, **consumers):
    folder = shop.folder / "contracts"
    for file in folder.iterdir():
        file.unlink()
    for name, text in {"v1": v1, "v2": v2}.items():
        if text:
            (folder / f"{name}.odcs.yaml").write_text(text)
    for name, use in consumers.items():
        file = {"consumer": name, "notify": [] if "quality" in use else [name], "uses": [{"contract": "c", **use}]}
        (folder / f"{name}.consumer.yaml").write_text(json.dumps(file))
    shop.contracts = cd.load_contracts(folder)


def others(shop, old_order=1):
    return [
        shop.ordinary("orders", lambda: pd.DataFrame({"id": [old_order], "amount": 5.0, "seen": NOW})),
        shop.ordinary("orders_v2", lambda: pd.DataFrame({"id": [1], "seen": NOW})),
        shop.ordinary("lines", lambda: pd.DataFrame({"id": [1], "order_id": 1}), deps=["orders", "orders_v2"]),
    ]


def checks(shop, asset):
    return {key.name for key in shop.defs.resolve_asset_graph().asset_check_keys if key.asset_key.path == [asset]}


def pages(shop):
    history = read_history(shop.instance, SINCE.replace(year=2000))
    now = max(verdict.at for verdict in history.verdicts)
    build_site(shop.contracts, now=now, history=history, assets={"revenue": ["customers"]})
    return [ContractPage(it, shop.contracts, history.of(it, shop.contracts), now) for it in shop.contracts]


@pytest.mark.slow
def test_one_asset_keeps_its_checks_and_runs_the_rules_of_both_majors_consumers(shop):
    deploy(shop, first())
    shop.enforce(shop.ordinary("customers"), *others(shop))
    before = checks(shop, "customers")
    pins = {"old": "^1.0", "new": "^2.0", "both": "*"}
    deploy(
        shop, first(**ENDING), second(), **{name: {"version": pin, "quality": [NAMED]} for name, pin in pins.items()}
    )
    shop.enforce(shop.ordinary("customers"), *others(shop))
    assert checks(shop, "customers") == before | {f"{name}.name.named" for name in pins}
    assert shop.spec("customers").metadata["contract"] == "c 2.0.0, c 1.1.0 (deprecated, until 2999-01-01)"
    assert shop.check_specs()["name.required"].description.endswith("Promised by c@1 and c@2.")
    run = shop.run("customers", data=buyers(None))
    assert run.failed == {"name.required", *(f"{name}.name.named" for name in pins)}
    assert len(run.evaluations) == len(run.checks)
    for page in pages(shop):
        states = {it.clause.name: it.state for it in page.statuses if it.clause.object == "customers"}
        assert (page.health.state, states["name.required"], states["name.type"]) == ("broken", "broken", "holds")


@pytest.mark.slow
def test_what_reads_a_table_that_changed_is_checked_for_each_major(shop):
    deploy(shop, first(), second())
    shop.enforce(shop.ordinary("customers", buyers), *others(shop, old_order=2), child(parent="lines"))
    run = shop.run("orders", "orders_v2", "lines", "revenue")
    assert run.failed == {"order_id.foreign_key_v1", "orphans_v1"}
    assert {"order_id.foreign_key", "orphans"} < run.checks.keys()
    assert "revenue" not in run.built
    old, new = ({it.clause.name: it.state for it in page.statuses}["orphans"] for page in pages(shop))
    assert (old, new) == ("broken", "holds")


@pytest.mark.slow
def test_a_load_is_audited_against_the_parent_of_each_major(shop):
    deploy(shop, first(), second())
    lines = shop.audited("lines", lambda: pd.DataFrame({"id": [1], "order_id": 1}), "c@2", object="lines")
    shop.enforce(shop.ordinary("customers"), *others(shop, old_order=2)[:2], lines)
    run = shop.run("orders", "orders_v2", "lines")
    assert (run.failed, run.built) == ({"order_id.foreign_key_v1", "orphans_v1"}, {"orders", "orders_v2"})


@pytest.mark.slow
@pytest.mark.parametrize(("given", "status"), [("c@1", "active"), ("c@2", "active"), ("c@1", "retired")])
def test_a_contract_asset_may_be_given_either_major(shop, given, status):
    strict = {"customers": {"properties": [ID, NAME | {"logicalTypeOptions": {"maxLength": 3}}, SEEN]}}
    deploy(shop, first(status=status), second(strict))
    shop.enforce(shop.audited("buyers", contract=given, object="customers"), *others(shop))
    assert shop.run("buyers", data=buyers()).built == {"buyers"}
    assert shop.run("buyers", data=buyers("Annette")).failed == {"name.length"}
    assert shop.sql("SELECT max(length(name)) FROM customers") == [(3,)]


def test_majors_with_a_contract_asset_each_share_nothing(shop):
    deploy(shop, first(), second())
    apart = [shop.audited(f"buyers_{n}", contract=f"c@{n}", object="customers") for n in (1, 2)]
    shop.enforce(*apart, *others(shop))
    assert [shop.spec(f"buyers_{n}").metadata["contract"] for n in (1, 2)] == ["c 1.0.0", "c 2.0.0"]


def test_a_draft_leaves_a_table_to_the_major_in_service(shop):
    deploy(shop, first(), second({"customers": {"properties": [ID]}}, status="draft"))
    shop.enforce(shop.ordinary("customers"), *others(shop))
    assert shop.spec("customers").metadata["contract"] == "c 1.0.0"


def test_majors_that_disagree_are_refused(shop):
    deploy(shop, first(), second({"customers": {"properties": [ID, SEEN]}}))
    with pytest.raises(cd.ContractError, match=r"c@2 do not cover it: The column customers\.name is gone"):
        shop.enforce(shop.ordinary("customers"), *others(shop))
    deploy(shop, first(), second())
    with pytest.raises(cd.ContractError, match="share customers, and have different resources"):
        shop.enforce(shop.ordinary("customers"), *others(shop), resource={"c@1": "crm", "*": "duckdb"})


@pytest.mark.slow
@pytest.mark.parametrize(
    "copy", [{"v1": first()}, {"v2": second()}, {"v1": first(), "v2": second()}, {"v1": STALE, "v2": second()}]
)
def test_another_code_location_is_held_whichever_majors_it_has(shop, copy):
    deploy(shop, first(), second())
    owner = shop.enforce(shop.ordinary("customers"), *others(shop))
    deploy(shop, **copy)
    reader = shop.enforce(child(parent="customers"), elsewhere=["c"], definitions={"resources": {}})
    shop.run("customers", data=buyers(None), defs=owner)
    assert "name.required" in shop.run("revenue", defs=reader).errors
    shop.run("customers", data=buyers(), defs=owner)
    assert shop.run("revenue", defs=reader).built == {"revenue"}


@pytest.mark.slow
def test_a_breach_and_its_incident_outlive_the_arrival_and_the_removal_of_a_major(shop):
    cursor = None

    def tick(*files, **consumers):
        nonlocal cursor
        deploy(shop, *files, **consumers)
        channels = {name: cd.Webhook(hook.url) for name, hook in hooks.items()}
        shop.enforce(shop.ordinary("customers"), *others(shop), child(parent="customers"), channels=channels)
        for hook in hooks.values():
            hook.taken.clear()
        with dg.build_sensor_context(shop.instance, cursor) as context:
            cursor = shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context).cursor
        return [(name, alert) for name, hook in hooks.items() for alert in hook.taken]

    def events(alerts):
        return sorted((channel, alert["event"]) for channel, alert in alerts)

    old, new = {"version": "^1.0"}, {"version": "^2.0"}
    with ExitStack() as stack:
        hooks = {name: stack.enter_context(Hook()) for name in ("*", "old", "new")}
        tick(first(), old=old)
        shop.run("customers", data=buyers(None))
        opened = tick(first(), old=old)
        assert events(opened) == [("*", "opened"), ("old", "opened")]

        arrival = tick(first(**ENDING), second(), old=old, new=new)
        assert events(arrival) == [("new", "opened"), ("old", "notice")]
        assert [len(page.open_incidents) for page in pages(shop)] == [1, 1]
        assert "name.required" in shop.run("revenue").errors

        assert events(tick(None, second(), old=new, new=new)) == []
        assert [len(page.open_incidents) for page in pages(shop)] == [1]
        assert "name.required" in shop.run("revenue").errors

        shop.run("customers", data=buyers())
        resolved = tick(None, second(), old=new, new=new)
        assert events(resolved) == [("*", "resolved"), ("new", "resolved"), ("old", "resolved")]
        assert {alert["incident"] for _, alert in resolved} == {opened[0][1]["incident"]}


def test_a_major_with_only_shared_tables_has_its_own_notices(shop):
    def restating(version):
        return {"version": version, **custom(changelog=[{"version": version, "restated": ["customers.name"]}])}

    same = {"orders": json.loads(first())["schema"][1]}
    ending = ENDING | restating("1.1.0")
    deploy(shop, first(**ending), second(same, **restating("2.1.0")), old={"version": "^1.0"}, new={"version": "^2.0"})
    with Hook() as hook, dg.build_sensor_context(shop.instance) as context:
        shop.enforce(shop.ordinary("customers"), *others(shop), channels={"*": cd.Webhook(hook.url)})
        shop.defs.resolve_sensor_def("contract_alerts").evaluate_tick(context)
    assert sorted(alert["summary"].partition(" and ")[0] for alert in hook.taken) == [
        "c 1.1.0 restates customers.name, which old reads",
        "c 1.1.0, which old pins, is deprecated",
        "c 2.1.0 restates customers.name, which new reads",
    ]
