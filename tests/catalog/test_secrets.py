"""A canary in every place of a contract that can hold a secret, and a search of every file of the site."""

import json
import subprocess
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contracts_dagster.catalog import public_keys
from contracts_dagster.catalog.public_copies import public_contract
from contracts_dagster.catalog.site import build_site
from contracts_dagster.formats.serialization import to_yaml
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.odcs.standard import _schema
from contracts_dagster.model.public_text import (
    public_address,
    public_invitation,
    public_location,
    public_page,
    public_prose,
)
from contracts_dagster.model.registry import Registry, read_registry
from contracts_dagster.model.verdict import Outcome, Override
from tests.catalog.records import NOW, history, verdict
from tests.catalog.site_files import Page
from tests.contract_files import HEAD, contract, contract_text, custom
from tests.secret_forms import CANARY, FORMS, INNOCENT

EVERY_FORM = " and ".join(FORMS)
BARE = CANARY.lower()
"""Nothing about it says that it is a secret: only its place does."""


def notes(prose):
    links = [{"url": form, "type": "tutorial", "description": prose} for form in FORMS]
    others = custom(anything=BARE, nested={"a": [{"b": BARE}]}, pin=4711471147)["customProperties"]
    others[0]["description"] = prose
    return {"description": prose, "tags": [prose], "authoritativeDefinitions": links, "customProperties": others}


def planted(prose=EVERY_FORM, version="1.0.0"):
    said = notes(prose)
    brief = {key: said[key] for key in ("description", "customProperties")}
    literal = prose.replace("'", "''")
    expectation = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "a"}, "meta": {"x": BARE}}
    rules = [
        {"type": "text", "name": prose, "businessImpact": prose, "method": prose, **said},
        {"type": "sql", "query": f"SELECT count(*) FROM t WHERE a = '{literal}'", "mustBe": 0},
        {"type": "custom", "engine": "soda", "implementation": f"login {BARE}"},
        {"type": "custom", "engine": "montecarlo", "implementation": {"login": BARE}},
        {"type": "custom", "engine": "greatExpectations", "implementation": expectation | {"notes": prose}},
        {"metric": "rowCount", "mustBeGreaterThan": 0, "connection": BARE},
    ]
    column = {"name": "a", "logicalType": "string", "businessName": prose, "examples": [prose], **said}
    column |= {"transformLogic": prose, "transformDescription": prose, "transformSourceObjects": list(FORMS)}
    column |= {"enum": [{"value": "x", "label": prose, **said}], "synonyms": [{"synonym": prose, **brief}]}
    nested = {"name": "b", "logicalType": "array", "items": {"logicalType": "object", "properties": [column]}}
    columns = [column, nested, {"name": "api_token", "logicalType": "string", "examples": [BARE]}]
    columns += [{"name": "parent", "relationships": [{"to": f"https://{BARE}@example.com/p.yaml?k={BARE}#p.id"}]}]
    table = {"name": "t", "dataGranularityDescription": prose, "properties": columns, "quality": rules, **said}
    role = {"role": "reader", "firstLevelApprovers": prose, **brief}
    keys = [key for key in _schema()["$defs"]["ServerSource"]["CustomServer"]["properties"] if key != "port"]
    servers = [{"server": f"s{i}", "type": "custom"} | dict.fromkeys(keys, form) for i, form in enumerate(FORMS)]
    login = {"user": BARE, "password": BARE, "sasl.jaas.config": BARE, "options": {"x": BARE}}
    servers += [{"server": "k", "type": "kafka", "host": f"me:{BARE}@broker", "roles": [role], **login, **brief}]
    support = [{"channel": form, "url": form, "invitationUrl": form, **brief} for form in FORMS]
    unknown_hooks = [f"https://alerts.example.com/in/{CANARY}x9Qz", f"ntfy://{BARE}", f"https://example.com/?k={BARE}"]
    support += [{"channel": "hook", "url": url, "routing": BARE} for url in unknown_hooks]
    ours = custom(changelog=[{"version": version, "why": prose, "migration": prose}])["customProperties"]
    ours += custom(sources=[{"name": "shop", "description": prose, "login": BARE}])["customProperties"]
    return deepcopy(
        HEAD
        | said
        | {
            "version": version,
            "description": {"purpose": prose, "usage": prose, "limitations": prose},
            "context": {"instructions": prose, "verifiedStatements": [{"question": prose, "answer": prose}]},
            "schema": [table],
            "servers": servers,
            "support": support,
            "roles": [role],
            "team": {"name": "a-team", "members": [{"username": "ann", "login": BARE, **said}], **said},
            "slaProperties": [{"property": "frequency", "value": 1, "unit": "d", **brief}],
            "customProperties": [*said["customProperties"], *ours],
        }
    )


def leaks(files):
    """Each file with a canary, and the text before it."""
    marks = [(name, text.lower(), mark) for name, text in files.items() for mark in (BARE.encode(), b"4711471147")]
    return {name: content[: content.index(mark) + 20][-120:] for name, content, mark in marks if mark in content}


@pytest.fixture
def publish(cli, tmp_path):
    """Commits each state of the folder, and gives the files of the site that is built from the last."""
    git = ["git", "-C", tmp_path, "-c", "user.name=A team", "-c", "user.email=team@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    (tmp_path / "contracts").mkdir()

    def run(*states):
        for files in states:
            for name, text in files.items():
                (tmp_path / "contracts" / name).write_text(text)
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-q", "--no-gpg-sign", "-m", "Edit"], check=True)
        result = cli("catalog", tmp_path / "contracts", "--output", tmp_path / "site", "--no-history")
        assert result.code == 0, result.err
        paths = (path for path in (tmp_path / "site").rglob("*") if path.is_file())
        files = {path.relative_to(tmp_path / "site").as_posix(): path.read_bytes() for path in paths}
        assert not [name for name in files if BARE in name.lower()]
        return files

    return run


@pytest.mark.slow
def test_no_file_holds_a_secret_of_a_present_version(publish):
    rule = {"type": "sql", "query": f"SELECT 0 FROM t WHERE a = '{FORMS[0]}'", "mustBe": 0, "description": EVERY_FORM}
    uses = [{"contract": "c", "version": "^1.0", "quality": [rule]}]
    consumer = {"consumer": "mart", "description": EVERY_FORM, "notify": [BARE], "uses": uses}
    following = planted(f"Now: {EVERY_FORM}", "2.0.0")
    following["schema"][0]["properties"][0]["customProperties"][0]["value"] += "2"
    site = publish(
        {
            "v1.odcs.yaml": f"# {BARE}\n{to_yaml(planted())}",
            "v2.odcs.json": json.dumps(following),
            "mart.consumer.yaml": to_yaml(consumer),
        }
    )
    assert leaks(site) == {}
    assert len(site) > 20
    for name in ("v1/c.odcs.yaml", "v2/c.odcs.json"):
        assert read_contract(parse_document(site[f"contracts/c/{name}"], name)).owner == "a-team"
    assert "Breaking" + "t.a.customProperties.anything changed." in Page(site["contracts/c/v2.html"]).text


@pytest.mark.slow
def test_nothing_that_was_removed_comes_back_from_git(publish):
    def state(version, word):
        data = planted(f"Log in with {word}", version)
        data["servers"] = [{"server": "db", "type": "duckdb", "database": word}]
        data["support"] = [{"channel": "wiki", "url": f"https://example.com/{word}"}]
        data["schema"][0]["properties"][0]["required"] = version == "1.3.0"
        return {"c.odcs.yaml": to_yaml(data)}

    first = {"c.odcs.yaml": to_yaml(planted())}
    site = publish(first, state("1.1.0", BARE), state("1.2.0", f"{BARE}too"), state("1.3.0", "care"))
    assert leaks(site) == {}
    text = Page(site["contracts/c/v1.html"]).text
    assert 'The description of t.a changed to "Log in with care".' in text
    assert "servers.db.database changed." in text
    assert "t.a is now never null" in text


@pytest.mark.parametrize(
    "lines",
    [f"# {BARE}", f"name: | # {BARE}\n  x", f"name: &{BARE} x", f"team:\n  <<: {{name: {BARE}}}\n  name: x"],
    ids=["comment", "comment on a block", "anchor", "merged and overridden"],
)
def test_text_of_the_file_that_is_not_in_its_data_is_not_offered(lines):
    written = read_contract(parse_document(f"{to_yaml(HEAD)}{lines}\n", "c.odcs.yaml"))
    assert leaks(build_site(Registry(contracts=(written,)), now=NOW)) == {}


def test_a_query_or_a_pattern_that_cannot_lose_a_part_is_still_shown_as_enforced():
    rule = {"type": "sql", "query": f"SELECT 0 FROM t WHERE pwd=decode({BARE}, 'hex')", "mustBe": 0}
    column = {"name": "a", "logicalType": "string", "logicalTypeOptions": {"pattern": f"^(token={BARE})?$"}}
    written = contract(description="What was sold.", properties=[column], quality=[rule])
    copy = public_contract(written)
    assert [(it.name, it.enforced) for it in copy.clauses] == [(it.name, True) for it in written.clauses]
    assert (copy.tables[0].description, BARE in copy.document.text) == ("What was sold.", False)


def test_an_implementation_in_a_string_is_treated_as_one_in_a_mapping():
    settings = f"type: expect_table_row_count_to_equal # {BARE}\nkwargs: {{value: 3}}\nmeta: {{login: {BARE}}}"
    written = contract(quality=[{"type": "custom", "engine": "greatExpectations", "implementation": settings}])
    assert leaks(build_site(Registry(contracts=(written,)), now=NOW)) == {}
    assert [it.promise for it in public_contract(written).clauses] == [it.promise for it in written.clauses]


def test_a_past_version_is_still_compared_after_its_custom_rules_are_gone(publish):
    expectation = {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "a"}}
    rules = [
        {"type": "custom", "engine": "greatExpectations", "implementation": expectation},
        {"type": "custom", "engine": "drift", "implementation": "{measure: rowCount, acceptedFrom: 2030-01-01}"},
    ]
    first = contract_text(properties=[{"name": "a"}], quality=rules)
    site = publish(
        {"c.odcs.yaml": first}, {"c.odcs.yaml": contract_text(top={"version": "1.1.0"}, properties=[{"name": "a"}])}
    )
    text = Page(site["contracts/c/v1.html"]).text
    assert (text.count("No longer promised"), "REDACTED" in text) == (2, False)


def test_a_consumers_rule_that_lost_a_part_keeps_its_record():
    rule = {"type": "sql", "query": f"SELECT 0 FROM t WHERE a = '{FORMS[0]}'", "mustBe": 0}
    consumer = {"consumer": "mart", "uses": [{"contract": "c", "version": "1", "quality": [rule]}]}
    written = read_registry({"c.odcs.yaml": contract_text().encode(), "consumer.yaml": to_yaml(consumer).encode()})
    theirs = Outcome(name=written.consumer_clauses(written["c"])[0].name, status="warn", message="It gave 9")
    record = history([verdict(written["c"], outcomes=(theirs,))], incidents=[])
    assert "It gave 9" in Page(build_site(written, now=NOW, history=record)["contracts/c/v1.html"]).text


def test_the_record_is_still_found_for_a_rule_that_lost_a_part_and_holds_no_secret():
    written = contract(quality=[{"type": "sql", "query": f"SELECT 0 FROM t WHERE a = '{FORMS[0]}'", "mustBe": 0}])
    failure = {written.clauses[-1].name: {"status": "error", "message": f"cannot reach {EVERY_FORM}"}}
    about = {"contract": "c", "version": "1.0.0", "asset": "t", "children": ("x",), "clauses": ("y",), "run_id": "r"}
    record = history([verdict(written, 1, failure)], overrides=[Override(**about, at=NOW, reason=EVERY_FORM)])
    site = build_site(Registry(contracts=(written,)), now=NOW, history=record)
    assert leaks(site) == {}
    assert "Could not run" in Page(site["contracts/c/v1.html"]).text


@pytest.mark.parametrize("name", ["c.odcs.yaml", "c.odcs.json"])
def test_the_download_keeps_every_digit(name):
    column = {"name": "a", "logicalType": "number", "logicalTypeOptions": {"maximum": "BOUND"}, **custom(x=BARE)}
    text = json.dumps(HEAD | {"schema": [{"name": "t", "properties": [column]}]})
    written = read_contract(parse_document(text.replace('"BOUND"', "0.12345678901234567890123"), name))
    copy = read_contract(parse_document(public_contract(written).document.text, name))
    assert [clause.promise for clause in copy.clauses] == [clause.promise for clause in written.clauses]


def test_every_key_of_the_standard_is_either_listed_or_withheld_on_purpose():
    def keys(schema):
        if isinstance(schema, dict):
            yield from schema["properties"] if isinstance(schema.get("properties"), dict) else ()
        for key, inner in schema.items() if isinstance(schema, dict) else enumerate(schema):
            nodes = inner.values() if key == "properties" and isinstance(inner, dict) else [inner]
            yield from (name for node in nodes if isinstance(node, dict | list) for name in keys(node))

    listed, seen, waiting = set(), set(), [public_keys.CONTRACT]
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            listed.update(node)
            waiting += [inner for inner in node.values() if isinstance(inner, dict)]
    assert set(keys(_schema())) - listed == {"implementation"}


@pytest.mark.parametrize(
    ("reduction", "written", "shown"),
    [
        (public_location, "s3://AKIA1:ab/cd+ef@bucket/dt=2030/*.csv?token=x", "s3://bucket/dt=2030/*.csv"),
        (public_location, "jdbc:postgresql://db:5432/shop?user=a&pw=b", "jdbc:postgresql://db:5432/shop"),
        (public_location, "jdbc:sqlserver://db;user=a;pw=b@c", "jdbc:sqlserver://REDACTED"),
        (public_location, "SASL_SSL://me:x@b1:9092,b2:9092", "SASL_SSL://b1:9092,b2:9092"),
        (public_location, "me:x", "REDACTED"),
        (public_location, "host=db pw=x", "REDACTED"),
        (public_location, "${HOST:-me:x@db}/${DB_PASSWORD:-x}", "${HOST}/${DB_PASSWORD}"),
        (public_address, "https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/REDACTED"),
        (public_address, "https://me:x@example.com/wiki?pageId=7&auth=x#k=x", "https://example.com/wiki?pageId=7"),
        (public_address, "mailto:a@example.com?body=x", "mailto:a@example.com"),
        (public_prose, "Use 0f8fad5bd9cb469fa16570867728950e there.", "Use REDACTED there."),
        (public_prose, "Use q7Zr/Xk2Tb9Lw+Hn4Vc8Jd/Pf3Ys6Gm1Ru/Ae5Wo there.", "Use REDACTED there."),
        (public_prose, "Use 41207755deadbeef90318842cafe6671 there.", "Use REDACTED there."),
        (public_prose, "See https://example.com/a?k=x.", "See https://example.com/a?REDACTED."),
    ],
)
def test_what_is_left(reduction, written, shown):
    assert reduction(written) == shown


SAFE = {
    public_location: [
        *("db.example.com", "b1:9092, b2:9092", "[::1]:5432", "xy12345.eu-central-1", "ORDERS_DB", "md:shop"),
        *(":memory:", "C:\\My Data\\a.csv", "./data/{model}/202?/*.parquet", "données/é.csv", "${HOST:-db}:${PORT}"),
        *("abfss://lake@acme.dfs.core.windows.net/a/**", "https://minio.example.com:9000", "gs://b/year=*/a.json"),
    ],
    public_address: [
        "https://acme.slack.com/archives/C024BE91L",
        "https://teams.microsoft.com/l/channel/19%3a9c1f6e0b2d%40thread.tacv2/General?groupId=0f8fad5b-d9cb&tenantId=7c",
        "https://acme.pagerduty.com/service-directory/PQ7B2XC",
        "https://wiki.example.com/display/DATA/Gr%C3%B6%C3%9Fe+v2#how-to",
    ],
    public_page: ["https://glossary.example.com/asset/0f8fad5b-d9cb-469f-a165-70867728950e", "terms.yaml#/amount"],
    public_invitation: [
        "https://join.slack.com/t/acme/shared_invite/zt-1a2B3c4D5-x9QzR7tLm2",
        "https://c.example/?i=9",
    ],
    public_prose: [*INNOCENT, "CustomerBillingAddress2024 of Sales_Q1_2024_v2_EU", "DE89370400440532013000"],
}


@pytest.mark.parametrize(("reduction", "text"), [(it, text) for it, texts in SAFE.items() for text in texts])
def test_what_is_safe_stays(reduction, text):
    assert reduction(text) == text


@settings(max_examples=300, derandomize=True)
@given(
    st.sampled_from(["", "s3://", "https://", "postgresql://", "jdbc:mysql://", "SASL_SSL://"]),
    st.text("a1/+=@?;&#:,%!$", max_size=3),
    st.text("a1/+=@?;&#:,%!$", max_size=3),
)
def test_no_part_of_a_password_with_any_signs_is_left_in_a_location(scheme, before, after):
    for text in (f"{scheme}me:{before}{BARE}{after}@db/x", f"{scheme}db/x?pw={before}{BARE}{after}"):
        assert BARE not in public_location(text)
        assert not scheme or BARE not in public_address(text) + public_page(text)
