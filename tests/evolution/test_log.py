import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from contracts_dagster.evolution.history import revisions
from contracts_dagster.incidents.requests import Closure, Mute
from contracts_dagster.model.verdict import Override
from contracts_dagster.orchestration.event_log.instance import open_instance
from contracts_dagster.orchestration.event_log.journal import write_request
from contracts_dagster.orchestration.event_log.verdicts import record_override
from tests.contract_files import custom
from tests.evolution.project import AMOUNT, ID, NOTE, consumer, sunset, v1, v2
from tests.secret_forms import CANARY, FORMS

C1, C2 = "v1.odcs.yaml", "v2.odcs.yaml"
OURS = {"team": {"name": "orders"}}


def versions(project, *arguments):
    result = project.cli("log", *arguments, "--format", "json")
    assert result.code == 0, result.said
    return json.loads(result.out)["versions"]


def test_history_follows_an_id_across_moves_and_invalid_states(project):
    project.commit({"a.yaml": v1(), "d.odcs.yaml": v1(id="d")})
    project.commit({"a.yaml": None, "sub/é b.odcs.yaml": v1()})
    project.commit({"sub/é b.odcs.yaml": "["})
    project.commit({"sub/é b.odcs.yaml": sunset(), C2: v2()})
    project.commit({"sub/é b.odcs.yaml": None})
    found = [(str(r.contract.version), r.removed) for r in revisions(Path("contracts"), "c")]
    assert found == [("1.0.0", False), ("1.1.0", False), ("2.0.0", False), ("1.1.0", True)]
    assert len(revisions(Path("contracts"))) == 5
    assert [(v["version"], v["status"]) for v in versions(project, "c@1")] == [
        ("1.1.0", "removed"),
        ("1.1.0", "deprecated"),
        ("1.0.0", "active"),
    ]


def test_the_log_is_a_consumers_changelog(project):
    project.commit({C1: v1(), "bi.consumer.yaml": consumer()})
    project.commit({C1: v1(ID, AMOUNT, NOTE, version="1.1.0")})
    project.write({C2: v2()})
    said = project.cli("log", "c").out
    assert said.startswith("c 2.0.0  not committed\n  why:        Amounts moved.\n  migration:  Read the ledger.\n")
    assert "compatible  The optional column t.note is new." in said
    own = [change["path"] for entry in versions(project, "c", "--consumer", "bi-mart") for change in entry["changes"]]
    assert own == ["t", "t.amount"]


def test_outside_git_the_changelog_still_tells(project):
    shutil.rmtree(".git")
    project.write({C1: v1(version="1.1.0", **custom(changelog=[{"version": "1.0.0", "why": "First."}]))})
    said = project.cli("log", "c").out
    assert "c 1.0.0  from the changelog\n  why:        First." in said
    assert "not a git repository" in said


def test_unknown_names_get_the_nearest(project):
    project.commit({C1: v1(id="orders")})
    assert "Did you mean `orders`" in project.cli("log", "order").err
    assert project.cli("log", "orders", "--consumer", "x").code == 2


def test_the_trail_says_who_signed_who_agreed_and_what_still_verifies(project, keys):
    def policy(orders):
        return json.dumps({"signers": {"orders": [keys.public(orders)], "analytics": [keys.public("analytics")]}})

    project.write({C1: v1(**OURS), "policy.yaml": policy("orders")})
    project.sign(C1, keys["orders"])
    project.commit()
    project.commit({C1: v1(version="1.0.1", **OURS)})
    project.commit({"policy.yaml": policy("ops")})
    project.write({C1: sunset(**OURS)})
    project.sign(C1, keys["ops"])
    project.sign(C1, keys["analytics"])
    project.commit()
    trail = [
        (*([s["name"] for s in v[role]] for role in ("signed", "agreed")), v["state"]) for v in versions(project, "c")
    ]
    assert trail == [
        (["ops-key"], ["analytics-key"], "verified"),
        ([], [], "unsigned"),
        (["orders-key"], [], "unknown-key"),
    ]


def test_with_an_instance_it_lists_overrides_and_mutes(project, tmp_path, monkeypatch):
    project.commit({C1: v1()})
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    at, later = datetime(2030, 1, 1, 23, tzinfo=UTC), datetime(2030, 1, 2, 6, tzinfo=UTC)
    with open_instance() as instance:
        for contract in ("c", "other"):
            common = {"contract": contract, "asset": "t", "at": at}
            fields = {"version": "1.0.0", "children": ("u",), "clauses": ("id.required",), "run_id": "abc"}
            record_override(instance, Override(**common, **fields, reason=f"{contract}: month end"), dg.AssetKey("t"))
            write_request(instance, Mute(**common, incident="i", until=later, reason=f"{contract}: backfill", by="ops"))
            write_request(instance, Closure(**common, incident="i", reason=f"{contract}: deleted"))
    said = project.cli("log", "c").out
    assert "Overrides, mutes and closures\n" in said and "closure of t (incident i): c: deleted" in said
    assert "2030-01-01 23:00  override of t (id.required) in run abc: c: month end" in said
    assert "2030-01-01 23:00  mute of t until 2030-01-02 06:00 by ops: c: backfill" in said
    assert "other:" not in said


def test_an_instance_that_cannot_be_read_is_not_shown_as_a_clean_record(project, tmp_path, monkeypatch):
    project.commit({C1: v1()})
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    assert "Overrides, mutes and closures are unknown" in project.cli("log", "c").out


def test_no_command_quotes_a_secret_or_a_classified_example_that_was_removed(project):
    def state(version, word, texts):
        """Only its place says that `word` is a secret."""
        servers = [{"server": f"s{i}", "type": "custom", "location": text} for i, text in enumerate(texts)]
        servers += [{"server": "k", "type": "kafka", "host": f"me:{word}@broker", **custom(password=word)}]
        servers += [{"server": "moved", "type": "kafka", "host": f"broker-{version}"}]
        support = [{"channel": "hook", "url": f"https://example.com/in?k={word}", **custom(apiKey=word)}]
        rule = {"id": "r", "type": "custom", "engine": "soda", "implementation": {"source": {"password": word}}}
        note = NOTE | {"description": "x" * 175 + f" {texts[0]}", "quality": [rule]}
        note |= {"classification": "pii", "examples": [word]}
        own = custom(login={"token": word}, changelog=[{"version": version, "why": f"No more {FORMS[0]}"}])
        return v1(ID, AMOUNT, note, version=version, servers=servers, support=support, **own)

    project.commit({C1: state("1.0.0", CANARY, FORMS)})
    shutil.copy(Path("contracts", C1), "old.yaml")
    project.commit({C1: state("1.1.0", "other", ["s3://lake"] * len(FORMS))})
    commands = [("log", "c"), ("diff", "old.yaml", f"contracts/{C1}"), ("gate", "--base", "HEAD^")]
    runs = [(*command, "--format", format_) for command in commands for format_ in ("text", "json")]
    for arguments in [*runs, (*commands[2], "--format", "markdown")]:
        said = project.cli(*arguments).said
        assert CANARY.lower() not in said.lower()
        assert "servers.k.host" in said
    changes = {change["path"]: change for change in versions(project, "c")[0]["changes"]}
    assert [changes["servers.moved.host"][side] for side in ("old", "new")] == ["broker-1.0.0", "broker-1.1.0"]
    assert changes["servers.k.host"]["message"] == "servers.k.host changed, in a part that is not safe to show."
