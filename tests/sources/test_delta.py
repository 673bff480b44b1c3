"""A Delta table is read as its log says, however it is given. S3 is SeaweedFS, and Azure is its emulator."""

import json
import os
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from contracts_dagster import ContractError, check
from contracts_dagster.engines.delta.connect import connect
from contracts_dagster.engines.target import Target
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.sources.location import Location, NoData
from tests.contract_files import contract, write_contract
from tests.engines.committing import Loaded
from tests.engines.loads.tables import diverted, promising
from tests.engines.test_publishing import rows
from tests.lakes import Lake, actions_of, add_commit, delete_by_vector, delta_server, needing, on_delta, rename_columns
from tests.object_stores import SECRET, proxy_to, s3_variables, set_cloud_variables
from tests.sources.reads import read_all, refusal_of

AMOUNT = {"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
needs_weed = pytest.mark.needs("weed")


@pytest.fixture
def table(tmp_path):
    """Of its amounts 1, -2 and 3 are left, and -9 is only in a file that was replaced."""
    path = tmp_path / "my orders"
    write_deltalake(path, pa.table({"amount": [-9]}))
    write_deltalake(path, pa.table({"amount": [1, -2, 3]}), mode="overwrite")
    return path


def found(report):
    (range_,) = (each for each in report.checks if each.name == "amount.range")
    return report.rows["t"], range_.value


def upload(bucket, folder, key):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        bucket.put(f"{key}/{path.relative_to(folder)}", path.read_bytes())
    return f"{bucket.url}/{key}"


def test_every_way_to_give_it(table, tmp_path, cli):
    plain = contract(properties=[AMOUNT])
    unsaid = contract(properties=[AMOUNT], top=delta_server(table, format="parquet"))
    reports = [check(plain, each) for each in (table, f"{table}/", DeltaTable(table))]
    assert [found(each) for each in (*reports, check(unsaid), check(on_delta(table, AMOUNT)))] == [(3, 1)] * 5
    assert found(check(plain, DeltaTable(table, version=0))) == (1, 1)
    write_contract(file := tmp_path / "c.odcs.yaml", {"t": {"properties": [AMOUNT]}})
    ran = cli("test", file, "--data", table)
    assert ran.code == 1 and "Version 1 of the Delta table" in " ".join(ran.out.split())


@pytest.mark.parametrize("given", [True, False])
def test_its_bad_rows_are_written_out(table, tmp_path, cli, given):
    write_deltalake(table, pa.table({"amount": [4, -5]}), mode="append")
    write_contract(file := tmp_path / "c.odcs.yaml", {"t": {"properties": [AMOUNT]}}, delta_server(table))
    assert cli("test", file, "--rejects", tmp_path / "bad.csv", *["--data", table] * given).code == 1
    assert (tmp_path / "bad.csv").read_text().splitlines()[1:] == [f'"{it}","amount.range","",""' for it in (-2, -5)]


@pytest.mark.parametrize("inline", [True, False])
def test_rows_that_a_vector_deletes_are_not_there(tmp_path, inline):
    gone = [1, *range(8_000, 9_000), 69_999]
    amounts = [-1 if it in {*gone[:2], gone[-1]} else it for it in range(70_000)]
    write_deltalake(tmp_path, pa.table({"amount": amounts}))
    delete_by_vector(tmp_path, gone, inline=inline)
    rule = {"type": "sql", "query": "SELECT count(*) FROM {object} WHERE amount BETWEEN 7999 AND 9000", "mustBe": 2}
    report = check(on_delta(tmp_path, AMOUNT, quality=[rule]))
    assert (report.status, found(report)) == ("pass", (70_000 - len(gone), 0))


def test_a_lost_vector_never_passes(tmp_path):
    write_deltalake(tmp_path, pa.table({"amount": [1, 2]}))
    delete_by_vector(tmp_path, [0])
    next(tmp_path.glob("*.bin")).unlink()
    assert {each.status for each in check(on_delta(tmp_path, AMOUNT)).checks} == {"error"}


@pytest.mark.parametrize("mode", ["name", "id"])
def test_mapped_columns_go_by_their_new_names(tmp_path, mode):
    data = pa.table({"a": [1, 2], "b": [3, 4], "day": ["007", None], "s": [{"x": 5}, None]})
    write_deltalake(tmp_path, data, partition_by="day", configuration={"delta.columnMapping.mode": mode})
    rename_columns(tmp_path, a="b", b="a", day="the day", x="y")
    values = read_all(tmp_path, {}).values
    assert list(values) == ["b", "a", "the day", "s"]
    assert list(map(set, values.values())) == [{"1", "2"}, {"3", "4"}, {"007", None}, {"{'y': 5}", None}]
    rule = {"type": "sql", "query": "SELECT sum(b) FROM {object} WHERE a = 3 AND \"the day\" = '007'", "mustBe": 1}
    assert [it.value for it in check(on_delta(tmp_path, {"name": "a"}, quality=[rule])).checks if it.kind == "sql"] == [
        1
    ]


def test_a_file_as_spark_writes_it_with_no_statistics_and_a_column_that_came_later(tmp_path):
    moment = datetime(9999, 1, 1, 12, tzinfo=UTC)
    DeltaTable.create(
        tmp_path, pa.schema({"at": pa.timestamp("us", "UTC"), "amount": pa.int64(), "n": pa.int32()}), partition_by="n"
    )
    pq.write_table(
        pa.table({"at": [moment]}), tmp_path / "a b.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    size = (tmp_path / "a b.parquet").stat().st_size
    added = {"path": "a%20b.parquet", "partitionValues": {"n": "7"}, "size": size, "modificationTime": 1}
    add_commit(tmp_path, {"add": added | {"dataChange": True}})
    assert read_all(tmp_path, {}).values == {"at": ["9999-01-01 12:00:00+00"], "amount": [None], "n": ["7"]}


@pytest.mark.parametrize("feature", ["timeMachine", "typeWidening"])
def test_a_reader_feature_that_is_not_known_is_named(table, feature):
    add_commit(table, needing(feature))
    assert f"needs the table feature {feature}".lower() in refusal_of(table, {}).lower()
    (message,) = {each.message for each in check(on_delta(table, AMOUNT)).checks}
    assert "Upgrade deltalake" in message


def test_a_missing_table_is_told_from_a_broken_one(table, tmp_path):
    pq.write_table(pa.table({"amount": [1]}), tmp_path / "plain.parquet")
    for path in (tmp_path / "typo", tmp_path, tmp_path / "plain.parquet"):
        with pytest.raises(NoData):
            read_all(Location(str(path), format="delta"), {})
        assert all("does not exist" in each.message for each in check(on_delta(path, AMOUNT)).checks)
    assert not (tmp_path / "typo").exists()
    (table / "_delta_log" / f"{2:020}.json").write_text('{"add": ')
    with pytest.raises(ContractError, match="cannot be read") as caught:
        read_all(table, {})
    assert not isinstance(caught.value, NoData)


def test_an_empty_table_has_its_columns(tmp_path):
    DeltaTable.create(tmp_path, pa.schema({"amount": pa.int64()}))
    assert found(check(on_delta(tmp_path, AMOUNT))) == (0, 0)


def test_a_rule_reaches_the_servers_tables_and_no_others(tmp_path):
    for name in ("lake/t", "lake/other", "private"):
        write_deltalake(tmp_path / name, pa.table({"amount": [1]}))
    rule = {"type": "sql", "query": "SELECT count(*) FROM {object}, other", "mustBe": 1}
    promised = on_delta(tmp_path / "lake/{object}", AMOUNT, quality=[rule])
    assert check(promised).status == "pass"
    with connect(Target(contract=promised, server=promised.server())) as connection, pytest.raises(MissingTable):
        connection.require_path(["../private"])


@pytest.mark.parametrize("format_", ["delta", "parquet"])
def test_import_names_the_server_and_sees_only_live_rows(table, tmp_path, cli, format_):
    metadata = actions_of(table, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0] |= {"nullable": False, "metadata": {"comment": "In cents"}}
    add_commit(table, {"metaData": metadata | {"description": "All orders", "schemaString": json.dumps(schema)}})
    file = tmp_path / "c.odcs.yaml"
    assert cli("import", format_, table, "-o", file).code == 0
    written = file.read_text()
    assert all(it in written for it in ("format: delta", "In cents", "All orders", "required: true")), written
    assert "-9" not in written.replace(str(tmp_path), "") and cli("test", file).code == 0


@needs_weed
@pytest.mark.parametrize("kind", ["s3", pytest.param("azure", marks=pytest.mark.needs("azurite-blob"))])
def test_in_object_storage_it_is_checked_and_loaded(request, kind, tmp_path, cli):
    bucket = request.getfixturevalue(kind)
    write_deltalake(tmp_path / "t", pa.table({"amount": [-9, 1, -2, 3]}))
    delete_by_vector(tmp_path / "t", [0])
    url = upload(bucket, tmp_path / "t", "my lake/amounts")
    server = {"server": "lake", "type": kind, "format": "delta", "location": url}
    assert found(check(contract(properties=[AMOUNT]), url)) == (3, 1)
    assert found(check(contract(properties=[AMOUNT], top={"servers": [server]}))) == (3, 1)
    assert (
        cli("import", "delta", url, "-o", tmp_path / "c.odcs.yaml").code
        == cli("test", tmp_path / "c.odcs.yaml").code
        == 0
    )

    placed = contract(properties=[AMOUNT], top={"servers": [server | {"location": f"{bucket.url}/my lake/orders"}]})
    lake = Lake("delta", Target(contract=placed, server=placed.server()))
    lake.promised = promising(divertUpTo=1)
    assert lake.load(rows((1, "mon", 1.5), (2, "mon", -2.5)), mode="append").published
    assert lake.load(rows((1, "mon", 2.5)), mode="merge").published
    assert (lake.rows(), diverted(lake, "id")) == ([(1, "mon", 2.5)], [(2,)])
    rejected = [lake.load(rows((1, "mon", -1.5), (2, "mon", -2.5))) for _ in range(4)]
    kept, keys = [it.quarantine for it in rejected], bucket.keys()
    assert [it.error for it in rejected] == [None] * 4
    assert kept[0].startswith(f"{bucket.url}/my lake/orders_contracts_quarantine/t__")
    assert [any(it.rpartition("/")[2] in key for key in keys) for it in kept] == [False, True, True, True]
    assert not any("_contracts_pending/" in key for key in keys)


@needs_weed
def test_faults_of_a_bucket_are_told_apart_and_show_no_secret(s3, table, monkeypatch):
    url = upload(s3, table, "t")

    def message(location, **more):
        server = {"server": "lake", "type": "s3", "format": "delta", "location": location, **more}
        return check(contract(properties=[AMOUNT], top={"servers": [server]})).checks[-1].message

    assert "does not exist" in message(f"{url}ypo")
    assert "cannot be read: There is no bucket no-such-bucket on http" in message("s3://no-such-bucket/t")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-wrong")
    assert "The credentials were refused" in (said := message(url)) and SECRET not in said


@needs_weed
@pytest.mark.parametrize("ending", ["", ".parquet"], ids=["every request", "data files"])
def test_a_forbidden_bucket_is_said_as_it_is_for_files(s3, s3_proxy, table, ending):
    server = {"server": "lake", "type": "s3", "format": "delta", "location": upload(s3, table, "t")}
    s3_proxy.intercept = lambda request: (403, "AccessDenied") if request.path.endswith(ending) else None
    report = check(contract(properties=[AMOUNT], top={"servers": [server]}))
    (said,) = (each.message for each in report.checks if each.name == "amount.range")
    assert "is denied (403" in said and "Give these credentials the right" in said and "<" not in said


def test_a_bucket_that_may_only_be_read_says_so_to_a_load(monkeypatch):
    def answer(request):
        if request.method == "PUT":
            return 403, "AccessDenied"
        return (200, "<ListBucketResult></ListBucketResult>") if "list-type" in request.path else (404, "NoSuchKey")

    server = {"server": "lake", "type": "s3", "format": "delta", "location": "s3://lake/t"}
    promised = contract(properties=[AMOUNT], top={"servers": [server]})
    with proxy_to("http://127.0.0.1:1") as proxy:
        proxy.intercept = answer
        set_cloud_variables(monkeypatch, **s3_variables(proxy.endpoint))
        # No receipts: deltalake holds the GIL while it writes their file, so this process could not answer.
        table = Loaded("delta", Target(contract=promised, server=promised.servers[0]))
        with pytest.raises(EngineError, match=r"bucket lake is denied \(403.* A load must also write there$"):
            table.commit(rows((1, "mon", 1.5)))


@needs_weed
def test_an_endpoint_that_only_the_contract_names_gets_no_token(s3, s3_proxy, table, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    server = {"server": "s", "type": "s3", "format": "delta", "location": upload(s3, table, "t")}
    promised = contract(properties=[AMOUNT], top={"servers": [server | {"endpointUrl": s3_proxy.endpoint}]})
    assert found(check(promised)) == (3, 1) and any(each.reads(".parquet") for each in s3_proxy.requests)
    monkeypatch.setenv("AWS_SESSION_TOKEN", token := os.urandom(8).hex())
    s3_proxy.requests.clear()
    assert "No credentials were sent" in check(promised).checks[-1].message
    assert s3_proxy.requests and token not in repr(s3_proxy.requests)
