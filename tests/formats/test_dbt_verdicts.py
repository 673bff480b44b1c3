"""An imported contract gives the verdict that dbt gives. One run of dbt judges all the tables, which a seed draws."""

import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import yaml

from contracts_dagster import check, load_contracts
from contracts_dagster.formats import import_each
from contracts_dagster.formats.importing.draft import ImportRequest
from contracts_dagster.model.lint import lint

SEED, TABLES = 1, 60
COLUMNS = {
    "n": ("integer", [1, 2, 3, -4, None]),
    "s": ("varchar", ["a", "b", "it's", "1", "", "True", None]),
    "Day Of": ("date", ["2030-01-01", "2030-01-02", None]),
    "x": ("decimal(4,1)", ["0.5", "2.0", None]),
    "b": ("boolean", [True, False, None]),
}
ACCEPTED = {
    "n": [([1, 2, 3], True), (["1", "2"], True), ([1, -4, "1 + 1"], False), ([2, 3, "null"], False)],
    "s": [(["a", "b", "it''s", ""], True), (["'a'", "'b'", "'1'"], False), ([1, True, "a"], True)],
    "Day Of": [(["2030-01-01"], True), (["date '2030-01-02'"], False)],
    "x": [([0.5], False), (["0.5", "2"], True)],
    "b": [([True], False), (["true"], True), ([True, False], True)],
}
CONFIGS = {
    "severity": ["warn", "WARN", "error"],
    "where": ["n > 1", "s <> 'a' or b", '"Day Of" is not null'],
    "error_if": [">1", ">= 3", "!=0", "= 2", "between 1 and 2"],
    "warn_if": [">1", "> 0", "<2"],
    "limit": [1, 2],
    "enabled": [False],
}
FILES = {
    "dbt_project.yml": "{name: shop, profile: p, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": """p: {target: t, outputs: {t: {type: duckdb, path: shop.duckdb, schema: marts,
        config_options: {autoinstall_known_extensions: false}}}}""",
    "models/people.sql": "{{ config(alias='all people') }} select 1 as id union all select 2",
}
RANK = ["pass", "warn", "fail"]


def drawn_test(draw, column):
    name = draw.choice(
        ["not_null", "unique", "accepted_values", "accepted_values"] + ["relationships"] * (column == "n")
    )
    body = {"config": {key: draw.choice(choices) for key, choices in CONFIGS.items() if draw.random() < 0.15}}
    if name == "accepted_values":
        body["arguments"] = dict(zip(("values", "quote"), draw.choice(ACCEPTED[column]), strict=True))
    elif name == "relationships":
        body["arguments"] = {"to": draw.choice(["ref('people')", "source('erp', 'keys')"]), "field": "id"}
    return {name: body | {"name": f"test_{draw.getrandbits(40)}"}}


def drawn_table(draw, name, client):
    client.execute(f"CREATE TABLE raw.{name} ({', '.join(f'{json.dumps(c)} {t}' for c, (t, _) in COLUMNS.items())})")
    for _ in range(draw.choice([0, 1, 2, 3, 6])):
        client.execute(f"INSERT INTO raw.{name} VALUES (?, ?, ?, ?, ?)", [draw.choice(v) for _, v in COLUMNS.values()])
    tested, typed = draw.choice([*COLUMNS, "n", "s"]), draw.random() < 0.6
    columns = [
        {"name": column, "quote": " " in column}
        | ({"data_type": type_} if typed else {})
        | {"data_tests": [drawn_test(draw, column) for _ in range(draw.choice([1, 2])) if column == tested]}
        for column, (type_, _) in COLUMNS.items()
    ]
    return {"name": name, "columns": columns}


def fresh_tables(client):
    limits = {"warn_after": {"count": 1, "period": "hour"}, "error_after": {"count": 1, "period": "day"}}
    cases = [(age, "at_", None) for age in (0, 2, 30)] + [(0, "at_", "id = 2"), (2, "cast(at_ as timestamp)", None)]
    for n, (hours, field, where) in enumerate(cases):
        newest = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=hours)
        client.execute(f"CREATE TABLE raw.fresh{n} (id INT, at_ TIMESTAMP)")
        client.execute(f"INSERT INTO raw.fresh{n} VALUES (1, ?), (2, '2001-01-01')", [newest])
        config = {"loaded_at_field": field, "freshness": limits | {"filter": where}}
        yield {"name": f"fresh{n}", "config": config, "columns": [{"name": "id"}, {"name": "at_"}]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("verdicts"), random.Random(SEED)
    with duckdb.connect(folder / "shop.duckdb") as client:
        client.execute("CREATE SCHEMA raw; CREATE SCHEMA erp; CREATE TABLE erp.keys AS SELECT unnest([3, 1]) AS id")
        tables = [*(drawn_table(draw, f"t{n}", client) for n in range(TABLES)), *fresh_tables(client)]
    sources = [{"name": "raw", "tables": tables}, {"name": "erp", "tables": [{"name": "keys"}]}]
    described = {"sources": sources, "models": [{"name": "people", "columns": [{"name": "id"}]}]}
    (folder / "models").mkdir()
    for name, text in (FILES | {"models/all.yml": yaml.safe_dump(described)}).items():
        (folder / name).write_text(text)
    run = "from dbt.cli.main import dbtRunner as r; r().invoke(['build', '-q']); r().invoke(['source', 'freshness'])"
    done = subprocess.run([sys.executable, "-c", run], cwd=folder, capture_output=True, text=True, check=False)
    assert (folder / "target/sources.json").exists(), done.stdout + done.stderr
    return folder, {table["name"]: table for table in tables}


def verdicts_of_dbt(folder):
    """The worst status of each table."""
    nodes, found = json.loads((folder / "target/manifest.json").read_text())["nodes"], defaultdict(list)
    for result in json.loads((folder / "target/run_results.json").read_text())["results"]:
        if (test := nodes[result["unique_id"]])["resource_type"] == "test":
            assert result["status"] in RANK, result
            found[test["sources"][-1][1]].append(result["status"])
    for result in json.loads((folder / "target/sources.json").read_text())["results"]:
        found[result["unique_id"].rpartition(".")[2]].append(result["status"].replace("error", "fail"))
    return {name: max(statuses, key=RANK.index) for name, statuses in found.items()}


@pytest.mark.slow
def test_each_table_gets_the_verdict_that_dbt_gives(project, tmp_path):
    folder, tables = project
    drafts = import_each("dbt", ImportRequest(str(folder)))
    assert not [note for draft in drafts for note in draft.notes if "not enforced" in note or "left out of" in note]
    for draft in drafts:
        (tmp_path / f"{draft.id}.odcs.yaml").write_text(draft.contract().document.text)
    contracts, theirs = load_contracts(tmp_path), verdicts_of_dbt(folder)
    assert [problem for problem in lint(contracts) if problem.level == "error"] == []
    assert [theirs[f"fresh{n}"] for n in range(5)] == ["pass", "warn", "fail", "fail", "warn"]
    assert min(Counter(theirs.values())[status] for status in RANK) >= 5
    with duckdb.connect(folder / "shop.duckdb", read_only=True) as client:
        for name, table in tables.items():
            report = check(contracts[f"raw-{name}"], client)
            broken = [(each.name, each.status, each.message) for each in report.checks if each.status != "pass"]
            worst = max((status for _, status, _ in broken), key=[*RANK, "error"].index, default="pass")
            assert worst == theirs.get(name, "pass"), (table, broken)
