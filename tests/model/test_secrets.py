import json
import re

import pytest

from contracts_dagster.model.document import parse_document
from contracts_dagster.model.secrets import secret_warnings, secrets_in, without_secrets_in
from tests.contract_files import custom, write_contract
from tests.secret_forms import CANARY, FORMS, INNOCENT


@pytest.mark.parametrize("form", FORMS)
def test_a_secret_is_found_in_a_text_and_on_its_line_of_a_file(form):
    assert CANARY.lower() not in without_secrets_in(f"See {form} here").lower()
    for text in (f"a: 1\n# {form}\n", f'{{"a": 1,\n"b": {json.dumps(form)}}}'):
        assert [warning.place.line for warning in secret_warnings(parse_document(text, "c.yaml"))] == [2]


@pytest.mark.parametrize("text", INNOCENT)
def test_what_only_looks_like_one(text):
    assert secrets_in(text) == []


def test_lint_warns_of_each_and_prints_none(cli, tmp_path):
    server = {"server": "s", "type": "kafka", "host": "broker", "password": CANARY, "token": "${KAFKA_TOKEN}"}
    faulty = {"server": "p", "type": "postgres", "host": "h", "port": 1, "database": "d", "schema": "s"}
    top = {"servers": [server, faulty], **custom(apiKey=CANARY, partitionKey="day")}
    columns = [{"name": "password", "relationships": [{"to": "t.password"}]}]
    rules = [{"type": "custom", "engine": FORMS[0], "implementation": "x"}]
    path = write_contract(tmp_path / "c.odcs.yaml", top=top, properties=columns, quality=rules)
    (tmp_path / "a.consumer.yaml").write_text(f"consumer: a\nnotify: ['{FORMS[15]}']\nuses: []")
    assert CANARY not in cli("lint", tmp_path).said
    problems = json.loads(cli("lint", tmp_path, "--format", "json").out)["problems"]
    warned = [(p["level"], p["line"]) for p in problems if "hold a secret" in p["message"]]
    lines = [n for n, line in enumerate(path.read_text().splitlines(), 1) if CANARY in line]
    assert warned == [("warning", line) for line in (2, *lines)]


@pytest.mark.parametrize(
    "value",
    [
        f">\n  The password is\n  {CANARY}77.",
        f"|\n  password:\n    {CANARY}77",
        f'"user: me\\npassword: {CANARY.lower()}"',
    ],
)
def test_one_that_the_lines_of_the_file_break_up_is_found_once(value):
    document = parse_document(f"a: 1\nb: {value}\nc: 2\n", "c.yaml")
    assert CANARY.lower() not in without_secrets_in(document.data["b"]).lower()
    assert len(secret_warnings(document)) == 1


@pytest.mark.parametrize("command", ["catalog", "diff"])
def test_the_error_about_a_faulty_value_does_not_quote_it(cli, tmp_path, command):
    (tmp_path / "in").mkdir()
    path = write_contract(tmp_path / "in" / "c.odcs.yaml", top={"version": FORMS[0]})
    result = cli(command, *((path, path) if command == "diff" else (path.parent, "--output", tmp_path / "site")))
    assert (result.code, CANARY in result.said, "postgresql://me:" in result.said) == (2, False, True)


@pytest.mark.parametrize(
    "text",
    [
        "password is hunter",
        "Log in as reader; the password is swordfish, and it never changes.",
        "The password for the reader is Hunter!",
        "The admin password was letmein (until May)",
        "Use the guest account (password: hunter).",
        "Password: hunter.",
        "passphrase = correct-horse-battery",
        "The password is `secure`.",
        "The password is hunter and the user is me.",
        "SELECT 0 -- the password is hunter",
        "WHERE password <> 'hunter'",
        "WHERE password IN ('hunter', 'swordfish')",
        "WHERE password LIKE 'hunter'",
        "ALTER ROLE me PASSWORD E'hunter'",
    ],
)
def test_a_password_that_is_a_plain_word(text):
    assert not re.search("(?i)hunter|swordfish|letmein|horse|secure", without_secrets_in(text))
