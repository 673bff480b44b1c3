"""The gate compares a branch's tables with main's."""

import json

import duckdb
import pytest

from tests.contract_files import contract_text, custom
from tests.evolution.project import consumer, v1
from tests.postgres import running_server

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
AMOUNT = {"name": "amount", "logicalType": "number"}
REGION = {"name": "region", "logicalType": "string", "enum": [{"value": "EU"}, {"value": "US"}]}
AT = {"name": "seen", "logicalType": "timestamp"}
COLUMNS = (ID, AMOUNT, REGION, AT)
ROWS = """SELECT i AS id, (i + 1) * 10.01::DOUBLE AS amount, ['EU', 'US'][i % 2 + 1] AS region,
    TIMESTAMP '2030-01-01' + INTERVAL (i * 4) DAY AS seen FROM range(100) t(i)"""
BUILDS = ("--data", "branch.duckdb", "--against", "main.duckdb")


def build(file, query):
    with duckdb.connect(file) as db:
        db.execute(f"SET TimeZone = 'UTC'; CREATE OR REPLACE TABLE t AS {query}")


@pytest.fixture
def gate(project):
    def run(branch, columns=COLUMNS, main=ROWS, head=None, builds=BUILDS):
        project.commit({"c.odcs.yaml": v1(*columns), "bi.consumer.yaml": consumer()})
        project.write({"c.odcs.yaml": head or v1(*columns)})
        build("main.duckdb", main)
        build("branch.duckdb", f"WITH main AS ({main}) {branch}")
        result = project.gate(*builds, "--format", "json")
        assert result.code != 2, result.said
        found = json.loads(result.out)
        assert result.code == (found["status"] == "fail")
        return found

    return run


def replaced(*values):
    return f"SELECT * REPLACE ({', '.join(values)}) FROM main"


def said(found):
    return [f"{each['level']} {each['rule']}: {each['message']}" for each in found["objections"]]


def test_the_notice_says_what_a_reviewer_needs(gate):
    assert said(gate(replaced("amount * 1.25 AS amount"))) == [
        "error values-changed: t.amount differs in 100 of 100 shared rows, by a factor of 1.25; "
        "the total goes from 50,550.5 to 63,188.12. Hurts: bi-mart (analytics)."
    ]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("round(amount * 1.19, 2) AS amount", "rows, by a factor of 1.19;"),
        ("round(amount * 100)::BIGINT AS amount", "rows, by a factor of 100;"),
        ("-amount AS amount", "rows, by a factor of -1;"),
        ("amount - 4.5 AS amount", "rows, by an offset of -4.5;"),
        ("0.0 AS amount", "rows, which became 0;"),
        ("amount + id % 7 + 1 AS amount", "100 shared rows; the total"),
        (
            "if(id = 3, amount + 0.01, amount) AS amount",
            "1 of 100 shared rows; the total goes from 50,550.5 to 50,550.51",
        ),
        ("if(id < 4, NULL, amount) AS amount", "4 of 100 shared rows; 4 became NULL;"),
        ("if(id < 4, 'inf'::DOUBLE, amount) AS amount", "4 of 100 shared rows"),
        ("if(region = 'EU', amount * 1.2, amount) AS amount", "by a factor of 1.2, only where region is EU;"),
        ("seen - INTERVAL 5 HOUR AS seen", "t.seen differs in 100 of 100 shared rows, by a shift of -5 hours."),
        ("seen + INTERVAL 1 DAY AS seen", "by a shift of +1 day."),
        ("timezone('Europe/Berlin', seen::TIMESTAMPTZ) AS seen", "by a shift of +1 or +2 hours."),
        ("seen + INTERVAL 1 MINUTE AS seen", "100 of 100 shared rows."),
        ("'US' AS region", "t.region differs in 50 of 100 shared rows, only where region is EU."),
    ],
)
def test_it_recognises_how_a_column_changed(gate, value, words):
    (message,) = said(gate(replaced(value)))
    assert message.startswith("error values-changed") and words in message


@pytest.mark.parametrize(
    "branch",
    [
        replaced("amount / 3 * 3 + 0.1 + 0.2 - 0.3 AS amount"),
        replaced("amount::FLOAT AS amount", "id::INT AS id", "seen::TIMESTAMPTZ AS seen"),
        replaced("amount::DECIMAL(12, 2) AS amount"),
        "FROM main UNION ALL SELECT * REPLACE (id + 100 AS id) FROM main ORDER BY id DESC",
    ],
)
def test_noise_other_types_and_new_rows_are_no_change(gate, branch):
    found = gate(branch)
    assert (said(found), found["comparisons"][0]["shared_rows"]) == ([], 100)


def test_what_is_renamed_in_place_is_said_not_to_be_compared(gate):
    head = v1(ID, AMOUNT | {"name": "total"}, REGION, AT)
    assert "amount was not compared" in "".join(said(gate("SELECT *, amount AS total FROM main", head=head)))
    head = v1(*COLUMNS).replace('"name": "t"', '"name": "u", "physicalName": "t"')
    assert gate("FROM main", head=head)["uncompared"] == ["c@1: t"]


def test_lost_rows_warn(gate):
    assert said(gate("FROM main WHERE id >= 3")) == [
        "warning rows-lost: t lacks 3 of the 100 rows that main has. Hurts: bi-mart (analytics)."
    ]


def test_repeated_keys_on_main_are_left_out_and_hide_no_change(gate):
    main = f"{ROWS} UNION ALL SELECT 1, 5, 'EU', NULL UNION ALL SELECT NULL, 5, 'EU', NULL"
    changed, unpaired = said(gate("SELECT * REPLACE (amount * 2 AS amount) FROM main WHERE amount <> 5", main=main))
    assert "99 of 99 shared rows" in changed and "3 rows of main's build cannot be paired" in unpaired


def test_other_keys_altogether_do_not_pass_in_silence(gate):
    found = "\n".join(said(gate(replaced("id + 100 AS id", "amount * 2 AS amount"))))
    assert "share no key" in found and "by a factor of 2" in found and "rows-lost" in found
    assert "error values-changed" in found


def test_an_empty_build_of_main_is_not_taken_for_no_change(gate):
    assert said(gate(ROWS, main=f"{ROWS} LIMIT 0")) == [
        "warning not-compared: In t, main's build has no rows, so no value was compared."
    ]


def test_declaring_the_fields_of_an_object_does_not_hide_it_in_silence(gate):
    whole = {"name": "address", "logicalType": "object"}
    head = v1(ID, AMOUNT, whole | {"properties": [{"name": "zip", "logicalType": "string"}]}, version="1.1.0")
    main = "SELECT 1 AS id, 1.0 AS amount, {zip: 'a'} AS address"
    found = gate(replaced("{zip: 'b'} AS address"), columns=[ID, AMOUNT, whole], main=main, head=head)
    assert any("not-compared: In t, address" in each for each in said(found))


@pytest.mark.parametrize(
    ("physical", "builds", "rule"),
    [
        ("t", ("--server", "ci", "--against-server", "prod"), "values-changed"),
        ("prod.t", ("--server", "ci", "--against-server", "prod"), "not-compared"),
        ("t", ("--server", "prod", "--against", "shop.duckdb", "--against-server", "prod"), "not-compared"),
    ],
)
def test_a_table_is_never_compared_with_itself(project, physical, builds, rule):
    servers = [{"server": it, "type": "duckdb", "database": "shop.duckdb", "schema": it} for it in ("ci", "prod")]
    project.commit(
        {"c.odcs.yaml": contract_text(properties=[ID, AMOUNT], physicalName=physical, top={"servers": servers})}
    )
    with duckdb.connect("shop.duckdb") as db:
        for schema, amount in (("ci", 2), ("prod", 1)):
            db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.t AS SELECT 1 AS id, {amount}.0 AS amount")
    assert project.objections(*builds) == [rule]


def test_a_copy_of_main_has_its_tables_in_the_schema_of_the_only_server(project):
    server = {"server": "ci", "type": "duckdb", "database": "branch.duckdb", "schema": "shop"}
    project.commit({"c.odcs.yaml": v1(ID, AMOUNT, servers=[server])})
    for name, amount in (("branch", 2), ("old", 1)):
        with duckdb.connect(f"{name}.duckdb") as db:
            db.execute(f"CREATE SCHEMA shop; CREATE TABLE shop.t AS SELECT 1 AS id, {amount}.0 AS amount")
    assert project.objections("--server", "ci", "--against", "old.duckdb") == ["values-changed"]


def test_one_file_is_not_both_builds_of_a_table(project):
    project.commit({"c.odcs.yaml": contract_text({name: {"properties": [ID]} for name in "tu"})})
    for name in "abc":
        (project.root / f"{name}.csv").write_text("id\n1\n")
    builds = ("--data", "t=a.csv", "--data", "u=b.csv", "--against", "t=./a.csv", "--against", "u=c.csv")
    assert project.objections(*builds) == ["not-compared"]
    (project.root / "old").mkdir()
    (project.root / "old/a.csv").write_text("id\n1\n")
    assert project.objections("--data", "t=a.csv", "--against", "t=old/a.csv") == []


@pytest.mark.parametrize(
    ("branch", "words"),
    [
        ("FROM main ORDER BY id DESC", None),
        (replaced("amount * 1.25 AS amount"), "error values-changed: t.amount differs in its totals: the total goes"),
        (replaced("'US' AS region"), "error values-changed: t.region differs in its totals"),
        (replaced("seen + INTERVAL 2 HOUR AS seen"), "the mean time moves by +2 hours"),
        ("FROM main UNION ALL FROM main", "warning values-changed: t.amount differs in its totals"),
    ],
)
def test_without_a_key_it_compares_totals(gate, project, branch, words):
    found = said(gate(branch, columns=[ID | {"primaryKey": False, **custom(volatile=True)}, *COLUMNS[1:]]))
    assert [words in each for each in found] == [True] * bool(words)
    assert "only its totals were compared" in project.gate(*BUILDS).out


@pytest.mark.parametrize("keyed", [True, False])
def test_no_classified_value_is_shown(gate, keyed):
    secret = {"classification": "restricted"}
    columns = [ID | {"primaryKey": keyed}, AMOUNT | secret, REGION | secret, AT]
    found = gate(replaced("if(region = 'EU', amount + 777, amount) AS amount"), columns=columns)
    assert found["status"] == "fail" and not any(it in json.dumps(found["comparisons"]) for it in ("777", "50,5", "EU"))


def test_nested_fields_are_compared_one_by_one(gate):
    fields = [
        {"name": "zip", "logicalType": "string"},
        {"name": "read", "logicalType": "integer", **custom(volatile=True)},
    ]
    nested = [
        {"name": "address", "logicalType": "object", "properties": fields},
        {"name": "vector", "logicalType": "array", "items": {"logicalType": "number"}},
    ]
    main = "SELECT i AS id, 1.0 AS amount, {zip: 'a', read: 1} AS address, [i / 3, NULL] AS vector FROM range(5) t(i)"

    def changed(*values):
        found = gate(replaced(*values), columns=[ID, AMOUNT, *nested], main=main)
        return [each["column"] for each in found["comparisons"][0]["columns"]]

    assert changed("{zip: 'a', read: 2} AS address", "[vector[1] * (1 + 1e-14), NULL] AS vector") == []
    assert changed("{zip: 'b', read: 1} AS address", "[vector[1], 1] AS vector") == ["address.zip", "vector"]


@pytest.mark.parametrize(
    ("version", "entry", "names", "passes"),
    [
        ("1.1.0", "1.1.0", ["t.amount"], True),
        ("1.1.0", "1.1.0", ["t"], True),
        ("1.1.0", "1.1.0", ["t.region"], False),
        ("1.0.1", "1.0.1", ["t.amount"], False),
        ("1.1.0", "1.0.0", ["t.amount"], False),
        ("1.1.0", "1.2.0", ["t.amount"], False),
    ],
)
def test_only_a_new_minor_version_announces_a_restatement(gate, version, entry, names, passes):
    head = v1(*COLUMNS, version=version, **custom(changelog=[{"version": entry, "why": "Rates.", "restated": names}]))
    found = gate(replaced("amount * 2 AS amount"), head=head)
    assert (found["status"] == "pass", found["comparisons"][0]["columns"][0]["restated"]) == (passes, passes)
    if passes:
        assert [(it["rule"], it["hurts"]) for it in found["contracts"][0]["changes"]] == [
            ("values-restated", ["bi-mart"])
        ]


@pytest.mark.slow
def test_files_are_compared_as_the_contract_types_them(gate, project):
    gate("FROM main")
    duckdb.sql(
        f"COPY ({ROWS}) TO 'main.csv'; COPY (WITH main AS ({ROWS}) {replaced('amount * 2 AS amount')}) TO 'b.parquet'"
    )
    assert project.objections("--data", "branch.duckdb", "--against", "main.csv") == []
    assert project.objections("--data", "b.parquet", "--against", "t=main.csv") == ["values-changed"]


def test_a_view_in_a_database_of_the_same_name_reads_its_own_build(project):
    project.commit({"c.odcs.yaml": v1(*COLUMNS)})
    for folder, factor in (("a", 1), ("b", 2)):
        (project.root / folder).mkdir()
        with duckdb.connect(f"{folder}/shop.duckdb") as db:
            db.execute(f"CREATE TABLE raw AS WITH main AS ({ROWS}) {replaced(f'amount * {factor} AS amount')}")
            db.execute("CREATE VIEW t AS FROM shop.main.raw")
    assert project.objections("--data", "b/shop.duckdb", "--against", "a/shop.duckdb") == ["values-changed"]


@pytest.mark.slow
def test_what_cannot_be_compared_does_not_pass(gate, project):
    gate("FROM main")
    duckdb.connect("empty.duckdb").close()
    assert project.objections("--data", "branch.duckdb", "--against", "empty.duckdb") == ["not-compared"]
    assert project.gate("--data", "branch.duckdb", "--against", "empty.duckdb").code == 1
    for arguments, words in [
        (("--against", "main.duckdb"), "no build to compare"),
        (("--data", "branch.duckdb", "--against", "./branch.duckdb"), "branch's own build"),
        (("--data", "branch.duckdb", "--against", "u=main.duckdb"), "--against"),
        (("--data", "branch.duckdb", "--against-server", "prod"), "--against-server"),
    ]:
        result = project.gate(*arguments)
        assert (result.code, words in result.said) == (2, True), result.said


@pytest.mark.needs("postgres")
@pytest.mark.parametrize("one_database", [True, False])
def test_two_servers_are_compared(project, one_database):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    with running_server() as create:
        urls = {"ci": create().url}
        urls["prod"] = urls["ci"] if one_database else create().url
        servers = []
        for (name, url), factor in zip(urls.items(), (2, 1), strict=True):
            schema, at = name if one_database else "shop", conninfo_to_dict(url)
            with psycopg.connect(url) as db:
                db.execute(f"CREATE SCHEMA {schema}")
                db.execute(
                    f"CREATE TABLE {schema}.t AS SELECT id, id * 1.5 * {factor} AS amount FROM generate_series(1, 9) id"
                )
            place = {"host": at["host"], "port": int(at["port"]), "database": at["dbname"], "schema": schema}
            servers.append({"server": name, "type": "postgres", **place})
        project.commit({"c.odcs.yaml": v1(ID, AMOUNT, servers=servers)})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PGUSER", at["user"])
            patch.setenv("PGPASSWORD", at.get("password", ""))
            assert (
                "9 of 9 shared rows, by a factor of 2;"
                in project.gate("--server", "ci", "--against-server", "prod").out
            )
            assert project.gate("--server", "ci", "--against-server", "ci").code == 2
