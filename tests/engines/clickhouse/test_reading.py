"""What ClickHouse's own types, table engines and settings would change. The engine is real."""

import subprocess
import sys
from contextlib import closing

import clickhouse_driver
import pyarrow as pa
import pytest
import yaml
from sqlglot import exp

from contracts_dagster import check
from contracts_dagster.engines.clickhouse import settings
from contracts_dagster.engines.clickhouse.connect import connect
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.target import Target
from contracts_dagster.engines.warehouse.connection import Statement
from contracts_dagster.model import ContractError, EngineError
from contracts_dagster.model.trees import binary, column, named, table_named
from tests.clickhouse_server import PASSWORD, on_clickhouse, server
from tests.contract_files import contract
from tests.engines.enrolment import opened
from tests.engines.test_conformance import CASES, assert_conforms, can_store, checks_of, refused

pytestmark = on_clickhouse
ID = {"name": "id", "logicalType": "integer", "primaryKey": True}


def create(client, columns, values, engine="MergeTree ORDER BY ()", name="t"):
    client.command(f"CREATE TABLE {name} ({columns}) ENGINE = {engine}")
    for each in [values] if isinstance(values, str) else values:
        client.command(f"INSERT INTO {name} SELECT * FROM VALUES({each})")


def broken(client, *properties, **table):
    checks = check(contract(properties=list(properties), **table), client).checks
    return {
        each.name: each.value if each.status == "fail" else each.message for each in checks if each.status != "pass"
    }


def native(client, **options):
    return clickhouse_driver.Client("127.0.0.1", server().native, database=client.database, **options)


def without_null_lists(values):
    if pa.types.is_list(values.type) or pa.types.is_map(values.type):
        values = values.fill_null(pa.scalar([], values.type))
        inner = without_null_lists(values.values)
        if pa.types.is_map(values.type):
            return pa.MapArray.from_arrays(values.offsets, inner.field(0), inner.field(1))
        return pa.ListArray.from_arrays(values.offsets, inner)
    if pa.types.is_struct(values.type):
        fields = [without_null_lists(field) for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in values.type], mask=values.is_null())
    return values


@pytest.mark.parametrize("case", [each for each in CASES if not can_store("clickhouse", each.values[0])])
def test_a_case_with_a_null_list_gives_duckdbs_answers_once_that_list_is_empty(case):
    def emptied(rows):
        return pa.table({name: without_null_lists(rows[name].combine_chunks()) for name in rows.column_names})

    def answers(label):
        with opened(label) as (connection, load):
            checks = checks_of(case, connection, lambda name, rows: load(name, emptied(rows)))
            return {it.name: (it.status, it.value) for it in checks if not refused(it, connection.dialect)}

    ours, theirs = answers("clickhouse"), answers("duckdb")
    assert ours and ours == {name: theirs[name] for name in ours}


@pytest.mark.parametrize("protocol", ["http", "native"])
def test_its_own_types_are_judged_by_their_values(client, protocol):
    columns = {
        "code LowCardinality(Nullable(String))": ("'eu'", "NULL", "'EU'"),
        "padded FixedString(4)": ("'eu'", "'us'", "'usa'"),
        "state Enum8('a,b' = 1, 'it\\'s' = 2)": ("'a,b'", "'a,b'", "'it\\'s'"),
        "big UInt256": (1, 2, f"'{2**200}'"),
        "total SimpleAggregateFunction(sum, Int64)": (1, 2, 3),
        "ip IPv4": ("'10.0.0.1'", "'10.0.0.2'", "'8.8.8.8'"),
        "pair Tuple(`a b` Int8, c Array(Decimal(4, 1)))": ("(1, [1])", "(2, [2])", "(3, [3])"),
        "at DateTime('Asia/Tokyo')": ("'2030-01-01 08:59:59'", "'2030-01-01 09:00:00'", "'2030-01-01 09:00:01'"),
    }
    client.command(f"CREATE TABLE t ({', '.join(columns)}, twice Int64 MATERIALIZED total * 2) ORDER BY ()")
    for row in zip(*columns.values(), strict=True):
        client.command(f"INSERT INTO t SELECT {', '.join(map(str, row))}")
    two = {"logicalType": "integer", "logicalTypeOptions": {"maximum": 2}}
    code = {"logicalType": "string", "enum": [{"value": "eu"}, {"value": "us"}], "logicalTypeOptions": {"maxLength": 2}}
    properties = [
        {"name": "code", "required": True, **code},
        {"name": "padded", **code},
        {"name": "state", "logicalType": "string", "enum": [{"value": "a,b"}, {"value": "absent"}]},
        {"name": "big", **two},
        {"name": "total", **two},
        {"name": "ip", "logicalType": "string", "logicalTypeOptions": {"pattern": r"^10\."}},
        {"name": "pair", "logicalType": "object", "required": True, "properties": [{"name": "a b", **two}]},
        {"name": "at", "logicalType": "timestamp", "logicalTypeOptions": {"minimum": "2030-01-01T00:00:00Z"}},
        {"name": "twice", **two},
    ]
    report = check(contract(properties=properties), client if protocol == "http" else native(client))
    failed = {each.name: each for each in report.checks if each.status != "pass"}
    names = "code.required code.enum padded.enum padded.length state.enum big.range total.range ip.pattern at.range"
    assert {name: it.value for name, it in failed.items()} == dict.fromkeys(names.split(), 1) | {
        "pair.a_b_0438e6.range": 1,
        "twice.range": 2,
    }
    ((at, *others),) = failed["at.range"].sample.rows
    # chdb sends a DateTime without its zone.
    assert (at.removesuffix("+00:00"), *others) == ("2029-12-31T23:59:59", "eu", "eu", "a,b", 1, 1, "10.0.0.1")
    assert failed["pair.a_b_0438e6.range"].sample.rows[0][0] == '{"a b": 3, "c": [3.0]}'


@pytest.mark.parametrize("protocol", ["http", "native"])
def test_a_sample_shows_the_types_that_a_driver_cannot_read(client, protocol, monkeypatch):
    monkeypatch.setattr("contracts_dagster.engines.clickhouse.clients.version", lambda _: "0.8.18")
    create(client, "n Int8, box Nullable(Tuple(a Int8)), at Time64(3), any Variant(Int8, String)", [])
    client.command("INSERT INTO t SELECT arrayJoin([-1, -2]) AS n, if(n = -1, tuple(7), NULL), '12:00:00.5', 'x'")
    positive = {"name": "n", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
    promised = contract(properties=[positive, {"name": "box"}, {"name": "at"}, {"name": "any"}])
    own = client if protocol == "http" else native(client, send_receive_timeout=30)
    (failed,) = [it for it in check(promised, own).checks if it.status != "pass"]
    assert set(failed.sample.rows) == {(-1, '{"a":7}', "12:00:00.500", "x"), (-2, None, "12:00:00.500", "x")}


@pytest.mark.parametrize("pattern", ["^[a-z]+$", "^(?!x)[a-z]+$"], ids=["in the server", "in Python"])
def test_bytes_that_are_no_text_match_no_letter_and_are_not_equal(client, pattern):
    create(client, "s String", r"('ab'), ('cd'), ('ef'), ('a\xFF\xFE'), ('a\xFD')")
    options = {"logicalTypeOptions": {"pattern": pattern, "minLength": 2, "maxLength": 2}}
    assert broken(client, {"name": "s", "logicalType": "string", "unique": True, **options}) == {"s.pattern": 2}


@pytest.mark.parametrize(
    ("logical", "child", "parent", "orphans"),
    [
        ("number", ("Decimal(9, 2)", "'1.55'"), ("Decimal(9, 1)", "'1.5'"), 1),
        ("number", ("Decimal(9, 2)", "'1.55'"), ("Int64", "1"), 1),
        ("number", ("Float64", "1.55"), ("Decimal(9, 1)", "'1.5'"), 1),
        ("number", ("Float64", "-0.0"), ("Float64", "0"), 0),
        ("number", ("Decimal(9, 2)", "2"), ("UInt8", "2"), 0),
        ("integer", ("Int64", "-1"), ("UInt8", "255"), 1),
        ("timestamp", ("DateTime64(6)", "'2030-01-01 00:00:00.5'"), ("DateTime", "'2030-01-01 00:00:00'"), 1),
        ("timestamp", ("DateTime('Asia/Tokyo')", "'2030-01-01 09:00:00'"), ("DateTime64(3)", "'2030-01-01'"), 0),
    ],
)
def test_no_key_is_cut_down_to_its_parents_type(client, logical, child, parent, orphans):
    for name, (type_, value) in {"t": child, "parent": parent}.items():
        create(client, f"k {type_}", f"({value})", name=name)
    found = broken(client, {"name": "k", "logicalType": logical, "relationships": [{"to": "parent.k"}]})
    assert found == ({"k.foreign_key": 1} if orphans else {})


def test_a_key_that_a_map_lacks_is_null_and_noon_is_no_midnight(client):
    create(client, "m Map(String, Int64), at DateTime", "(map('a', 0), '2030-01-01 00:00:00'), (map(), '2030-01-01')")
    inner = [{"name": "a", "logicalType": "integer", "required": True}]
    at = {"name": "at", "logicalType": "timestamp", "enum": [{"value": "2030-01-01T00:00:00.5"}]}
    found = broken(client, {"name": "m", "logicalType": "object", "properties": inner}, at)
    assert found == {"m.a.required": 1, "at.enum": 2}


@pytest.mark.parametrize("through", ["", "MATERIALIZED VIEW t TO stored AS SELECT * FROM source"])
def test_rows_are_read_as_they_are_once_merged(client, through):
    name, columns = "stored" if through else "t", "id Int64, qty Int64"
    create(client, columns, [], "ReplacingMergeTree ORDER BY id", name)
    client.command(f"SYSTEM STOP MERGES {name}")
    for row in ("1, -1", "1, 1", "2, -2"):
        client.command(f"INSERT INTO {name} SELECT {row}")
    if through:
        create(client, columns, [], name="source")
        client.command(f"CREATE {through}")
    qty = {"name": "qty", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
    (failed,) = [it for it in check(contract(properties=[ID, qty]), client).checks if it.status != "pass"]
    assert (failed.name, client.query(failed.query).result_rows) == ("qty.range", [(2, -2)])


def test_an_alias_does_not_hide_the_column_of_its_name(client):
    create(client, "n Int64", "(1), (2)")
    with connect(Target(data=[(None, client)])) as connection:
        rows = Rows(table_named("t"), column("n").eq(1))
        assert connection.fetch(rows.select(named(binary(exp.Add, column("n"), 1), "n"), named(column("n"), "m"))) == [
            (2, 1)
        ]


@pytest.mark.slow
@pytest.mark.parametrize("user", ["hostile", "reader", "berlin", "first_row"])
def test_no_setting_of_a_user_changes_an_answer(client, user):
    wanted = ("keys/null-parts", "keys/foreign-keys", "nested/objects", "freshness/")
    cases = [each.values[0] for each in CASES if each.id.startswith(wanted)][:: 1 + 2 * (user != "reader")]
    cases = [each for each in cases if user != "berlin" or "defaultTimezone" not in str(each)]
    with (
        opened("clickhouse") as (admin, load),
        closing(server().client(user, database=admin.database)) as own,
        connect(Target(data=[(None, own)])) as connection,
    ):
        assert [assert_conforms(case, connection, load) for case in cases] == [[]] * len(cases)
        assert connection.dialect.refuted == {}


def test_a_limit_on_the_rows_read_is_an_error_and_cuts_nothing_short(client):
    client.command("CREATE TABLE t ORDER BY () AS SELECT -toInt64(number) AS n FROM numbers(300000)")
    with closing(server().client("hostile", database=client.database)) as own:
        found = broken(own, {"name": "n", "logicalType": "integer", "logicalTypeOptions": {"minimum": -299_998}})
    assert "ClickHouse ended the query: Limit for rows" in found["n.range"]


def test_a_user_who_is_held_to_such_a_setting_is_refused(client):
    with closing(server().client("hostile_reader")) as own, pytest.raises((ContractError, EngineError)) as raised:
        check(contract(properties=[ID]), own)
    assert "read_overflow_mode = break" in str(raised.value) and "readonly = 2" in str(raised.value)


def test_a_row_policy_gives_no_pass_even_through_a_view(client):
    client.command("CREATE DATABASE policed")
    create(client, "n Int64", "(0), (1)", name="policed.t")
    client.command("CREATE VIEW t AS SELECT * FROM policed.t")
    found = broken(client, {"name": "n", "logicalType": "integer", "logicalTypeOptions": {"minimum": 1}})
    client.command("DROP DATABASE policed")
    assert "a row policy hides rows of" in found["n.range"]


def test_a_borrowed_client_is_left_as_it_was_and_its_limit_cuts_nothing(client):
    create(client, "s String", "('a'), ('b'), ('x')")
    with closing(server().client(database=client.database, query_limit=1, settings={"transform_null_in": 1})) as own:
        before = dict(own.params)
        assert broken(own, {"name": "s", "logicalTypeOptions": {"pattern": "^(?!x)"}, "logicalType": "string"}) == {
            "s.pattern": 1
        }
        assert (own.params, own.query_limit, own.command("SELECT getSetting('readonly')")) == (before, 1, 0)


@pytest.mark.slow
def test_an_embedded_client_is_checked_too():
    script = """if True:
        import clickhouse_connect
        from contracts_dagster import check
        from tests.contract_files import contract
        client = clickhouse_connect.get_client(interface="chdb")
        client.command("CREATE TABLE t ENGINE = Memory AS SELECT arrayJoin([1, 1]) AS id")
        report = check(contract(properties=[{"name": "id", "logicalType": "integer", "unique": True}]), client)
        client.command("DROP TABLE t")
        print([(each.name, each.value) for each in report.checks if each.status != "pass"])"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "[('id.unique', 1)]\n", ran.stderr


def test_views_are_told_from_tables(client):
    create(client, "n Int64", [])
    client.command("CREATE VIEW v AS SELECT * FROM t")
    with connect(Target(data=[(None, client)])) as connection:
        assert {row[1:] for row in connection.relations() if row[0] == client.database} == {("t", False), ("v", True)}


def test_an_import_passes_its_own_test_and_its_export_is_a_table_that_passes_too(client, cli, tmp_path, monkeypatch):
    columns = (
        "id Int8 COMMENT 'it\\'s', note LowCardinality(Nullable(String)), state Enum8('new' = 1, 'old' = 2), "
        "price Decimal(9, 2), at DateTime64(3, 'UTC'), day Date, tags Array(String), key UUID, big UInt64, "
        "stock Map(String, Float32), box Tuple(`a b` Int32), code FixedString(2)"
    )
    client.command(f"CREATE TABLE t ({columns}) ORDER BY id COMMENT 'Orders'")
    client.command("INSERT INTO t (id, state, code) SELECT 1, 'new', 'eu'")
    monkeypatch.setenv("CLICKHOUSE_USER", "reader")
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", PASSWORD)
    imported = cli("import", "clickhouse", f"clickhouse://127.0.0.1:{server().http}/{client.database}")
    assert imported.code == 0, imported.said
    (path := tmp_path / "t.odcs.yaml").write_text(imported.out)
    written = yaml.safe_load(imported.out)
    assert written["servers"] == [server().keys(client.database) | {"server": "clickhouse"}]
    found = {each["name"]: each for each in written["schema"][0]["properties"]}
    assert [each["logicalType"] for each in found.values()] == (
        [
            "integer",
            "string",
            "string",
            "number",
            "timestamp",
            "date",
            "array",
            "string",
            "integer",
            "map",
            "object",
            "string",
        ]
    )
    assert (found["id"]["description"], found["id"]["required"], found["note"].get("required")) == ("it's", True, None)
    assert "sent only to the host in CLICKHOUSE_HOST" in cli("test", path, "--server", "clickhouse").said
    monkeypatch.setenv("CLICKHOUSE_HOST", "127.0.0.1")
    assert (tested := cli("test", path, "--server", "clickhouse")).code == 0, tested.said

    client.command("RENAME TABLE t TO first")
    client.command(cli("export", "sql", "--dialect", "clickhouse", path).out)
    client.command("INSERT INTO t SELECT * FROM first")
    types = dict(
        client.query(
            "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 't'"
        ).result_rows
    )
    assert (types["id"], types["note"], types["price"]) == ("Int8", "Nullable(String)", "Decimal(9, 2)")
    assert (tested := cli("test", path, "--server", "clickhouse")).code == 0, tested.said


@pytest.mark.parametrize("protocol", ["http", "native"])
def test_the_state_of_an_aggregate_costs_no_sample(client, protocol):
    client.command("CREATE TABLE t ORDER BY () AS SELECT -1 AS n, uniqState(1) AS seen, sumSimpleState(2) AS total")
    native = clickhouse_driver.Client("127.0.0.1", server().native, database=client.database)
    low = {"name": "n", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
    with native:
        found = check(
            contract(properties=[low, {"name": "total"}, {"name": "seen"}]), native if protocol == "native" else client
        )
    assert [each.sample.rows[0][:2] for each in found.checks if each.status == "fail"] == [(-1, 2)]


def test_an_import_leaves_out_what_has_no_rows_to_read_and_names_a_table_that_fails(client, cli):
    create(client, "n Int64", "(1)")
    client.command("CREATE VIEW by_n AS SELECT * FROM t WHERE n = {n:Int64}")
    client.command("CREATE TABLE allowed (n Int64) ENGINE = Set")
    address = f"clickhouse://127.0.0.1:{server().http}/{client.database}"
    imported = cli("import", "clickhouse", address)
    assert imported.code == 0, imported.said
    assert [each["name"] for each in yaml.safe_load(imported.out)["schema"]] == ["t"]
    client.command("CREATE VIEW broken AS SELECT toString(throwIf(n = 1, 'a secret')) AS s FROM t")
    said = cli("import", "clickhouse", address).said
    assert "The rows of broken cannot be read" in said and "a secret" not in said


@pytest.mark.parametrize("cloud", ["0", "1"])
def test_a_replica_in_the_cloud_catches_up_and_no_queue_is_consumed(cloud):
    values = {"cloud_mode": cloud, "stream_like_engine_allow_direct_select": "1"}
    zeros = dict.fromkeys(("readonly", "max_execution_time", "use_query_cache", "select_sequential_consistency"), "0")
    assert all(f"'{name}'" in settings.QUERY for name in zeros | values)
    profile = settings.Profile((name, value, False, None) for name, value in (zeros | values).items())
    sent = profile.for_statement(Statement(sql="SELECT 1", seconds=1, tag={}), {})
    assert (sent.get("select_sequential_consistency", "0"), sent["stream_like_engine_allow_direct_select"]) == (
        cloud,
        "0",
    )
