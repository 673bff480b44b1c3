"""Signatures, with real keys in real repositories."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from contracts_dagster.evolution.signing.sign import sign_file
from contracts_dagster.evolution.signing.verification import require_signatures, verify
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.registry import load_contracts
from tests.evolution.project import AMOUNT, ID, NOTE, consumer, sunset, v1, v2

C1, C2, BI, POLICY = "v1.odcs.yaml", "v2.odcs.yaml", "bi.consumer.yaml", "policy.yaml"
OURS, THEIRS = {"team": {"name": "orders"}}, {"team": {"name": "analytics"}}
EDITED = v1(ID, AMOUNT, NOTE, version="1.1.0", **OURS)
MISSING = ["signature-missing"]


def policy(keys, revoked=(), **teams):
    signers = {team: [keys.public(team)] for team in ("orders", "analytics", "ops")} | teams
    return json.dumps({"signers": signers, "revokedKeys": [keys.public(name) for name in revoked]})


@pytest.fixture
def governed(project, keys):
    project.write({C1: v1(**OURS), BI: consumer(), POLICY: policy(keys)})
    project.sign(C1, keys["orders"])
    project.commit()
    return project


def states(project):
    result = project.cli("verify", "--format", "json")
    found = [contract["state"] for contract in json.loads(result.out)["contracts"]]
    assert result.code == (set(found) != {"verified"})
    return found


def edit_signature(name, **fields):
    path = Path("contracts", f"{name}.sig")
    stored = json.loads(path.read_text())
    stored["signatures"][-1] |= fields
    path.write_text(json.dumps(stored))


def test_without_signers_nothing_is_in_the_way(project):
    project.commit({C1: v1(**OURS), f"{C1}.sig": "junk"})
    project.write({C1: EDITED, BI: consumer()})
    assert (project.objections(), project.cli("verify").code) == ([], 0)
    with pytest.raises(ContractError, match="names no signers"):
        require_signatures(load_contracts("contracts"))


def test_the_first_signers_need_no_signature(project, keys):
    project.commit({C1: v1(**OURS)})
    project.write({POLICY: policy(keys)})
    assert (project.objections(), states(project)) == ([], ["unsigned"])


def test_a_signature_survives_line_ends_and_a_move(governed):
    governed.write({C1: None, "sub/moved.odcs.yaml": "\ufeff" + v1(**OURS).replace("\n", "\r\n")})
    signature = Path("contracts", f"{C1}.sig")
    signature.write_bytes(signature.read_bytes().replace(b"\n", b"\r\n"))
    assert (states(governed), governed.objections()) == (["verified"], [])
    require_signatures(load_contracts("contracts"))


@pytest.mark.parametrize(
    ("signer", "revoked", "state", "words"),
    [
        (None, (), "changed", "changed after signing"),
        ("analytics", (), "other-team", "signed by another team: analytics"),
        ("stranger", (), "unknown-key", "does not list"),
        ("orders", ("orders",), "revoked", "revoked key"),
        ("stranger", ("stranger",), "revoked", "revoked key"),
    ],
)
def test_verify_and_the_gate_say_what_is_wrong(governed, keys, signer, revoked, state, words):
    governed.commit({POLICY: policy(keys, revoked)})
    governed.write({C1: EDITED})
    if signer:
        assert ("does not count" in governed.sign(C1, keys[signer]).err) == (signer != "analytics")
    assert (states(governed), governed.objections()) == ([state], MISSING)
    assert words in governed.cli("verify").out
    assert words in governed.gate().out
    with pytest.raises(ContractError, match=words):
        require_signatures(load_contracts("contracts"))


@pytest.mark.parametrize("other", [v1(id="d", **OURS), v1(version="1.0.1", **OURS), f"# x\n{v1(**OURS)}"])
def test_a_signature_cannot_be_relabelled_for_other_content(governed, keys, other):
    armor = json.loads(Path("contracts", f"{C1}.sig").read_text())["signatures"][0]["signature"]
    governed.write({C1: other})
    governed.sign(C1, keys["stranger"])
    edit_signature(C1, signature=armor)
    assert states(governed) == ["invalid"]


def test_a_signature_made_for_git_does_not_count(governed, keys):
    signed = sign_file(Path("contracts", C1), keys["orders"], datetime.now(UTC))
    for namespace, state in (("git", "invalid"), ("contracts-dagster", "verified")):
        command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", keys["orders"]]
        armor = subprocess.run(command, input=signed.signature.statement, capture_output=True, check=True).stdout
        edit_signature(C1, signature=armor.decode())
        assert states(governed) == [state]


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1, "signatures": [{"at": 1}]}', "<<<<<<< HEAD"])
def test_a_damaged_signature_file_is_named_and_can_be_signed_over(governed, keys, content):
    governed.write({f"{C1}.sig": content})
    result = governed.cli("verify")
    assert (result.code, "damaged" in result.out) == (1, True)
    assert governed.objections() == ["invalid-file", "signature-lost"]
    governed.sign(C1, keys["orders"])
    assert states(governed) == ["verified"]


def test_a_later_format_is_not_overwritten(governed, keys):
    governed.write({f"{C1}.sig": '{"format": 2}'})
    result = governed.cli("sign", f"contracts/{C1}", "--key", keys["orders"])
    assert (result.code, "Upgrade" in result.err) == (2, True)


def test_the_owners_signature_opens_the_gate(governed, keys):
    governed.write({C1: EDITED})
    assert "as orders-key (orders)" in governed.sign(C1, keys["orders"]).out
    assert governed.objections() == []
    governed.write({C1: v1(ID, version="1.1.0", **OURS)})
    governed.sign(C1, keys["orders"])
    assert "breaking-change" in governed.objections()


def test_a_change_cannot_add_its_own_key(governed, keys):
    governed.write({C1: EDITED, POLICY: policy(keys, orders=[keys.public("orders"), keys.public("stranger")])})
    governed.sign(C1, keys["stranger"])
    assert "does not count" in governed.sign(POLICY, keys["stranger"]).err
    assert governed.gate().out.count("signature-missing") == 2
    governed.sign(POLICY, keys["ops"])
    assert governed.gate().out.count("signature-missing") == 1


@pytest.mark.parametrize("files", [{C1: v1(version="1.0.1", **THEIRS)}, {C2: v2(**THEIRS)}])
def test_a_change_cannot_hand_itself_the_contract(governed, keys, files):
    [name] = files
    governed.write(files)
    governed.sign(name, keys["analytics"])
    assert governed.objections() == MISSING
    governed.sign(name, keys["orders"])
    assert (governed.objections(), set(states(governed))) == ([], {"verified"})


def test_a_handover_warns_until_the_new_owner_signs(governed, keys):
    governed.write({C1: v1(version="1.0.1", **THEIRS)})
    governed.sign(C1, keys["orders"])
    assert (governed.gate().code, governed.objections()) == (0, ["signature-lost"])


@pytest.mark.parametrize("text", [None, "signers: {}", ""])
def test_a_change_cannot_remove_the_demand(governed, keys, text):
    governed.write({POLICY: text})
    assert governed.objections() == MISSING
    governed.sign(POLICY, keys["ops"], *(["--remove"] if text is None else []))
    assert governed.objections() == []


def test_an_invalid_policy_at_the_base_does_not_lift_the_demand(governed, keys):
    governed.commit({POLICY: "signers: ["})
    governed.write({POLICY: ""})
    assert governed.objections() == ["base-invalid", *MISSING]


def test_an_old_policy_cannot_be_brought_back_with_its_old_signature(governed, keys):
    generous = policy(keys, orders=[keys.public("orders"), keys.public("stranger")])
    for text in (generous, policy(keys)):
        governed.write({POLICY: text})
        governed.sign(POLICY, keys["ops"])
        governed.commit()
    governed.git("revert", "--no-commit", "HEAD")
    assert (governed.objections(), "earlier change" in governed.gate().out) == (MISSING, True)
    governed.sign(POLICY, keys["ops"])
    assert governed.objections() == []


def test_a_key_that_cannot_be_read_is_refused(governed, keys):
    governed.write({POLICY: policy(keys, ops=["ssh-ed25519 AAAA"])})
    governed.sign(POLICY, keys["orders"])
    assert (governed.objections(), governed.cli("verify").code) == (["invalid-file"], 1)


@pytest.mark.parametrize("part", ["contracts/shop", f"contracts/shop/{C1}"])
def test_a_part_of_the_folder_is_verified_by_the_policy_above_it(governed, part):
    governed.write({C1: None, f"shop/{C1}": v1(**OURS), C2: v2(**OURS)})
    assert governed.cli("verify", part).code == 0
    governed.write({f"shop/{C1}": EDITED})
    result = governed.cli("verify", part)
    assert (result.code, "changed after signing" in result.out) == (1, True)


def test_the_folder_above_the_contracts_does_not_pass_for_one_without_signers(governed):
    governed.write({C1: EDITED})
    result = governed.cli("verify", ".")
    assert (result.code, "`contracts verify contracts`" in result.err) == (2, True)


def test_a_signature_cannot_be_dropped(governed):
    governed.write({f"{C1}.sig": None})
    assert (governed.gate().code, governed.objections()) == (1, ["signature-lost"])


@pytest.mark.parametrize("text", [consumer(columns=["t.id"]), consumer(owner="orders"), None])
def test_a_consumers_file_needs_its_team(governed, keys, text):
    governed.write({BI: text})
    for signer, expected in (("orders", MISSING), ("analytics", [])):
        governed.sign(BI, keys[signer], *(["--remove"] if text is None else []))
        assert governed.objections() == expected


def test_a_new_contract_needs_a_team_that_the_policy_knows(governed, keys):
    for top, words in (({}, "Name its owner"), ({"team": {"name": "new"}}, "Add the keys of new")):
        governed.write({"d.odcs.yaml": v1(id="d", **top)})
        governed.sign("d.odcs.yaml", keys["ops"])
        assert words in governed.gate().out
    governed.write({"d.odcs.yaml": v1(id="d", team={"name": "ops"})})
    governed.sign("d.odcs.yaml", keys["ops"])
    assert governed.objections() == []


def test_a_removal_needs_more_than_the_signature_of_the_text(governed, keys):
    governed.write({C1: sunset("2029-01-01", **OURS), BI: None})
    governed.sign(C1, keys["orders"])
    governed.commit()
    governed.write({C1: None})
    assert governed.objections() == MISSING
    governed.sign(C1, keys["orders"], "--remove")
    assert governed.objections() == []


def test_a_window_is_shortened_only_when_every_pinned_consumer_signs_that_change(governed, keys):
    governed.commit({C1: sunset(**OURS), "ops.consumer.yaml": consumer("pager", owner="ops")})
    governed.write({C1: sunset("2030-01-09", "1.2.0", **OURS)})
    for signer, waiting in (("orders", "bi-mart (analytics), pager (ops)."), ("analytics", "pager (ops).")):
        governed.sign(C1, keys[signer])
        assert f"Not agreed by {waiting}" in governed.gate().out
    governed.sign(C1, keys["ops"])
    assert governed.objections() == []

    agreed = Path("contracts", f"{C1}.sig").read_text()
    governed.write({C1: sunset("2030-01-02", "1.2.0", **OURS), "kept.yaml.sig": agreed})
    governed.sign(C1, keys["orders"])
    assert governed.objections() == ["window-too-short"]
    governed.write({BI: None, "ops.consumer.yaml": None})
    assert governed.objections() == [*MISSING, "window-too-short"]


@pytest.mark.parametrize(
    ("options", "certificate", "state"),
    [
        ("", {"principal": "orders"}, "verified"),
        (',principals="lead,deputy"', {"principal": "deputy"}, "verified"),
        ("", {"principal": "analytics"}, "invalid"),
        ("", {"principal": "orders", "validity": "-2d:-1d"}, "invalid"),
        ("", {"principal": "orders", "authority": "stranger"}, "unknown-key"),
    ],
)
def test_certificates(project, keys, options, certificate, state):
    project.write({C1: v1(**OURS), POLICY: policy(keys, orders=[f"cert-authority{options} {keys.public('ca')}"])})
    project.sign(C1, keys.certified("holder", **certificate))
    assert states(project) == [state]


def test_a_certificate_counts_as_of_its_signature_until_it_is_revoked(project, keys):
    authority = {"orders": [f"cert-authority {keys.public('ca')}"]}
    project.write({C1: v1(**OURS), POLICY: policy(keys, **authority)})
    keys.certified("holder", "orders", "-3d:-1d")
    sign_file(Path("contracts", C1), keys["holder"], datetime.now(UTC) - timedelta(days=2))
    assert states(project) == ["verified"]
    for revoked in ("holder", "ca"):
        project.write({POLICY: policy(keys, [revoked], **authority)})
        assert states(project) == ["revoked"]


def test_a_key_in_the_agent(governed, keys, monkeypatch):
    governed.write({C1: EDITED})
    public = shutil.copy(keys["orders"].with_suffix(".pub"), "../alone.pub")
    assert governed.cli("sign", f"contracts/{C1}", "--key", public).code == 2
    # A socket's path must be short, which pytest's folders are not.
    with TemporaryDirectory() as short:
        monkeypatch.setenv("SSH_AUTH_SOCK", f"{short}/agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", f"{short}/agent"], stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                subprocess.run(["ssh-add", "-q", keys["orders"]], check=True)
                governed.sign(C1, public)
            finally:
                agent.terminate()
    assert states(governed) == ["verified"]


def test_files_stored_by_format_1_are_still_read():
    registry = load_contracts(Path(__file__).parents[1] / "stored" / "governance-1")
    [status] = verify(registry).statuses.values()
    assert status.words == "signed by release-key (orders)"
    assert (registry.policy.migration_window.days, len(registry.policy.revoked_keys)) == (45, 1)
    assert [clause.name for clause in registry.consumer_clauses(registry["order-events"])] == ["bi_mart.amount.filled"]


def test_codeowners(project, keys):
    teams = {
        "a b/x[1].odcs.yaml": "Data Platform\n* @x",
        "h.odcs.yaml": "@acme/core",
        "m.odcs.yaml": "team@example.com",
    }
    project.write({name: v1(id=name, team={"name": team}) for name, team in teams.items()})
    project.write({C1: v1(), BI: consumer(), POLICY: policy(keys)})
    assert project.cli("codeowners", "--org", "acme").out.splitlines() == [
        "/contracts/a\\ b/x?1?.odcs.yaml @acme/data-platform-x",
        "/contracts/bi.consumer.yaml @acme/analytics",
        "/contracts/h.odcs.yaml @acme/core",
        "/contracts/m.odcs.yaml team@example.com",
        "/contracts/policy.yaml @acme/orders @acme/analytics @acme/ops",
        "# /contracts/v1.odcs.yaml has no owner",
    ]


def test_a_consumer_is_renamed_in_its_own_file(governed, keys):
    governed.sign(BI, keys["analytics"], "--remove")
    governed.write({BI: consumer("reports")})
    assert governed.objections() == MISSING
    governed.sign(BI, keys["analytics"])
    assert governed.objections() == []


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_other_kinds_of_key(project, kind):
    key = project.root.parent / "key"
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-b", "2048" if kind == "rsa" else "256", "-N", "", "-f", key], check=True
    )
    project.write({C1: v1(**OURS), POLICY: json.dumps({"signers": {"orders": [key.with_suffix(".pub").read_text()]}})})
    project.sign(C1, key)
    assert states(project) == ["verified"]
