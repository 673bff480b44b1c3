"""Files in object storage are read as local ones are. S3 is SeaweedFS, and Azure is its emulator."""

import gzip
import io
import json
import os

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from contracts_dagster import ContractError, check
from contracts_dagster.sources.location import Location, NoData, Pieces
from contracts_dagster.sources.storage.buckets import in_parallel
from tests.contract_files import contract, custom
from tests.object_stores import ACCOUNT, sas_token
from tests.sources.reads import read_all, refusal_of

pytestmark = pytest.mark.needs("weed")
needs_azurite = pytest.mark.needs("azurite-blob")
AMOUNT = {"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
LISTING = """<ListBucketResult><Contents><Key>t//a.csv</Key><Size>1</Size>
<LastModified>2030-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"""


def parquet(row_group_size=None, **columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO(), row_group_size=row_group_size)
    return sink.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def on_server(*properties, quality=(), **server):
    table = {"properties": list(properties or [AMOUNT]), "quality": list(quality)}
    return contract(top={"servers": [{"server": "lake", "type": "s3", **server}]}, **table)


def values(report):
    return {check.name: (check.status, check.value) for check in report.checks}


def amounts(data):
    return read_all(data, {"amount": "integer"}).values["amount"]


@pytest.fixture(params=["s3", pytest.param("azure", marks=needs_azurite)])
def bucket(request):
    return request.getfixturevalue(request.param)


def test_every_format(bucket):
    files = {
        "a.parquet": parquet(amount=[1, -2]),
        "a.csv": "amount;note\n1;x\n-2;y\n",
        "a.csv.gz": gzip.compress(b"amount\n1\n-2\n"),
        "a.jsonl": '{"amount": 1}\n{"amount": -2}\n',
        "a.json": json.dumps({"data": [{"amount": 1}, {"amount": -2}]}),
        "a.xlsx": workbook(["amount"], [1], [-2]),
        "no-suffix": parquet(amount=[1, -2]),
        "parquet-under-another-name.csv": parquet(amount=[1, -2]),
    }
    assert {key: amounts(bucket.put(key, content)) for key, content in files.items()} == {k: ["1", "-2"] for k in files}


def test_globs_and_folders_name_what_they_do_on_a_disk(bucket, tmp_path):
    keys = ["t/1.csv", "t/a/2.csv", "t/a/b/3.csv", "t/x=1/4.csv", "t2/5.csv", "t/_tmp/6.csv", "t/.h/7.csv", "t/.8.csv"]
    for number, key in enumerate([*keys, "t/_SUCCESS", "t/notes.txt", "t/[9].csv"], 1):
        bucket.put(key, f"amount\n{number}\n")
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_text(f"amount\n{number}\n")
    patterns = ["t", "t/", "t/*.csv", "t/**/*.csv", "t/*/*.csv", "t*/?.csv", "t/[a-x]*/", "t/a/**", "t/[9].csv", "*/a"]
    for pattern in [*patterns, "", "t/x=1", "t/_tmp", "**/b/*.csv", "t/[[]9].csv"]:
        there, here = (read_all(f"{top}/{pattern}", {"amount": "integer"}) for top in (bucket.url, tmp_path))
        assert sorted(there.values["amount"]) == sorted(here.values["amount"]), pattern
        assert there.types == here.types, pattern
        assert there.notes.replace(bucket.url, "") == here.notes.replace(str(tmp_path), ""), pattern


def test_odd_names(bucket):
    folders = ["a b", "a+b", "a%2Fb", "é#", "a&b=c", "it's", "a@b"]
    for number, folder in enumerate(folders):
        assert amounts(bucket.put(f"t/k={folder}/0.parquet", parquet(amount=[number]))) == [str(number)]
    found = read_all(f"{bucket.url}/t", {"amount": "integer"}).values
    assert dict(zip(found["amount"], found["k"], strict=True)) == {
        str(number): folder.replace("%2F", "/") for number, folder in enumerate(folders)
    }


@needs_azurite
def test_objects_that_stand_for_folders_are_no_files(azure):
    for key in ("t", "t/day=1", "t/day=2", "t/old.parquet", "t_$folder$"):
        azure.put(key, b"")
    azure.put("t/day=1/0.parquet", parquet(amount=[1]))
    azure.put("t/old.parquet/0.parquet", parquet(amount=[2]))
    assert [amounts(f"{azure.url}/{key}") for key in ("t", "t/*", "t*")] == [["1", "2"]] * 3
    assert amounts(f"{azure.url}/t/old.parquet") == ["2"]


def test_an_empty_place_has_no_data_and_a_missing_bucket_is_another_matter(bucket):
    bucket.put("orders2/0.csv", "amount\n1\n")
    bucket.put("done/_SUCCESS", b"")
    for key in ("orders", "orders/", "orders/*.csv", "orders.csv", "done"):
        with pytest.raises(NoData, match="No data file is there"):
            amounts(f"{bucket.url}/{key}")
    for key in ("orders.csv", "orders/*.csv"):
        with pytest.raises(ContractError, match=f"There is no (bucket|container) {bucket.name}x on http") as caught:
            amounts(f"{bucket.url}x/{key}")
        assert not isinstance(caught.value, NoData)


def test_a_fault_in_a_file_is_placed_at_its_url(s3):
    for key, content, words in [
        ("a.csv", "amount,b\n1,2\n3\n", ":3: The row on line 3 has 1 cell"),
        ("a.json", '{"amount": 1}\n{"amo', ":2: It is not valid JSON"),
        ("a.parquet", parquet(amount=range(50_000))[:-9], ": It is not a whole Parquet file"),
        ("b.parquet", b"", ": It is not a whole Parquet file"),
        ("a.xlsx", b"PK\x03\x04", ": It is not an xlsx workbook"),
    ]:
        said = refusal_of(s3.put(key, content), {"amount": "integer"})
        assert said.startswith(f"{s3.url}/{key}{words}") and "contracts-" not in said


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_the_files_of_a_lake_table_are_not_read_as_a_folder(s3, marker):
    s3.put(f"lake/t/{marker}", "{}")
    s3.put("lake/t/day=1/0.parquet", parquet(amount=[1]))
    for key in ("lake", "lake/t/*/*.parquet", "lake/*/day=1"):
        assert f"{s3.url}/lake/t/: It is a Delta, Iceberg or Hudi table" in refusal_of(f"{s3.url}/{key}", {})


@pytest.mark.parametrize("hive", [False, True])
def test_parquet_is_read_by_column_and_each_byte_once(s3, s3_proxy, hive):
    rows = 40_000
    for day in (1, 2):
        blobs = [os.urandom(100) for _ in range(rows)]
        content = parquet(10_000, amount=range(day * rows - rows - 1, day * rows - 1), blob=blobs)
        s3.put(f"t/day=2030-01-0{day}/0.parquet" if hive else f"t/{day}.parquet", content)
    rule = {"type": "sql", "query": "SELECT max(amount) FROM {object}", "mustBe": 0, "id": "most"}
    day = [{"name": "day", "logicalType": "date", "required": True}] if hive else []
    found = values(check(on_server(AMOUNT | {"unique": True}, *day, quality=[rule], location=f"{s3.url}/t")))
    assert (found["amount.range"], found["most"]) == (("fail", 1), ("fail", 2 * rows - 2))
    groups = map(pq.read_metadata(io.BytesIO(content)).row_group, range(4))
    column = sum(group.column(0).total_compressed_size for group in groups)
    assert sum(each.received for each in s3_proxy.requests) < 2 * (column + 70_000) < len(content) / 5


def test_row_groups_that_statistics_rule_out_are_not_fetched(s3, s3_proxy):
    content = parquet(10_000, amount=range(80_000), blob=[os.urandom(100) for _ in range(80_000)])
    rule = {"type": "sql", "query": "SELECT count(DISTINCT blob) FROM {object} WHERE amount < 5", "mustBe": 5}
    report = check(on_server(quality=[rule | {"id": "few"}], location=s3.put("t.parquet", content)))
    assert values(report)["few"] == ("pass", 5)
    assert sum(each.received for each in s3_proxy.requests) < len(content) / 4


def test_over_a_thousand_partitions_take_a_few_listings(s3, s3_proxy):
    in_parallel(lambda n: s3.put(f"t/n={n}/0.parquet", parquet(amount=[n])), range(1010))
    s3.put("other/0.parquet", parquet(amount=[-1]))
    assert sorted(map(int, amounts(f"{s3.url}/t/*/*.parquet"))) == list(range(1010))
    assert sum(each.lists for each in s3_proxy.requests) == 4
    assert sum(not each.lists for each in s3_proxy.requests) == 1010

    s3_proxy.requests.clear()
    pieces = Pieces({str(n): Location(f"{s3.url}/t/n={n}/*.parquet") for n in range(1000, 2000)})
    assert amounts(pieces) == [str(n) for n in range(1000, 1010)]
    assert len(s3_proxy.requests) <= 2 + 10 + 10


def test_the_objects_that_are_no_partitions(s3):
    for name, amount in {"a/0.csv": 1, "ab/0.csv": 2, "b/0.csv": 3}.items():
        s3.put(f"t/{name}", f"amount\n{amount}\n")
    own = [Location(f"{s3.url}/t/{key}/") for key in "ab"]
    rest = Location(f"{s3.url}/t/{{partition}}/", without=tuple(own))
    assert sorted(amounts(Pieces({"a": own[0]}, rest=rest))) == ["1", "2"]


def test_a_glob_lists_no_folder_that_it_cannot_match(s3, s3_proxy):
    for key in ("orders-1.csv", "events/0.csv", "orders-2.csv"):
        s3.put(key, "amount\n1\n")
    assert amounts(f"{s3.url}/orders*.csv") == ["1", "1"]
    assert ["delimiter=" in each.path for each in s3_proxy.requests if each.lists] == [True]


def test_a_rule_reads_no_other_object(s3, monkeypatch):
    monkeypatch.setattr("contracts_dagster.engines.duckdb.connection.vet", lambda *_: None)
    from contracts_dagster.checks.checking import open_tables
    from contracts_dagster.model import EngineError

    secret, promised = s3.put("secret.parquet", parquet(amount=[7])), on_server(location=f"{s3.url}/t.parquet")
    s3.put("t.parquet", parquet(amount=[1]))
    with open_tables(promised, []) as (connection, locate):
        (mounted,) = locate(promised.table(), promised.id).files
        assert connection.run_text(f"FROM read_parquet('{mounted}')", 60) == [(1,)]
        for path in (secret, mounted[:-1] + "1", mounted[:-1] + "secret.parquet", __file__):
            with pytest.raises(EngineError, match="disabled by configuration"):
                connection.run_text(f"FROM read_blob('{path}')", 60)


def test_beside_a_connection_of_the_users(s3):
    import duckdb

    tables = {"t": {"properties": [AMOUNT]}, "u": {"properties": [AMOUNT]}}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as client:
        before = client.execute("CREATE TABLE u AS SELECT 1 AS amount").list_filesystems()
        report = check(contract(tables), {"t": s3.put("t.parquet", parquet(amount=[1, -1])), "u": client})
        assert (report.status, report.rows, client.list_filesystems()) == ("fail", {"t": 2, "u": 1}, before)


def test_servers(s3, monkeypatch):
    s3.put("t/1/a.txt", "amount§note\n-1§ж\n".encode("cp1251"))
    s3.put("t/2/a.txt", "amount§note\n2§ж\n".encode("cp1251"))
    monkeypatch.setenv("BUCKET", s3.name)
    note = {"name": "note", "logicalType": "string", "enum": [{"value": "ж"}]}
    for server in [
        {"location": f"{s3.url}/{{object}}/{{partition}}/a.txt"},
        {"location": "s3a://${BUCKET}/${FOLDER:-t}", "endpointUrl": "${AWS_ENDPOINT_URL}", **custom(region="eu-1")},
        {"location": f"https://{s3.name}.s3.eu-west-1.amazonaws.com/t/"},
        {"type": "custom", "location": f"{s3.url}/t", "region": "eu-west-1"},
        {"type": "local", "path": f"{s3.url}/t"},
    ]:
        report = check(on_server(AMOUNT, note, format="csv", delimiter="§", encoding="windows-1251", **server))
        assert (report.rows, [c.name for c in report.checks if c.status != "pass"]) == ({"t": 2}, ["amount.range"])


@needs_azurite
def test_the_spellings_of_azure(azure, monkeypatch):
    azure.put("t/a b.parquet", parquet(amount=[-1]))
    for location in [
        f"az://{azure.name}/t",
        f"abfss://{azure.name}@{ACCOUNT}.dfs.core.windows.net/t/*.parquet",
        f"abfss://{ACCOUNT}.dfs.core.windows.net/{azure.name}/t/*.parquet",
        f"wasbs://{azure.name}@{ACCOUNT}.blob.core.windows.net/t",
        f"https://{ACCOUNT}.blob.core.windows.net/{azure.name}/t/a%20b.parquet",
    ]:
        assert values(check(on_server(type="azure", format="parquet", location=location)))["amount.range"][1] == 1
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    assert amounts(f"{azure.url}/t/*.parquet?{sas_token()}") == ["-1"]
    for name in ("ACCOUNT_KEY", "ACCOUNT_NAME", "ENDPOINT"):
        monkeypatch.delenv(f"AZURE_STORAGE_{name}")
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING", f"BlobEndpoint={azure.endpoint};SharedAccessSignature={sas_token()}"
    )
    assert amounts(f"{azure.url}/t") == ["-1"]


def test_a_key_that_no_path_can_stand_for(s3, s3_proxy):
    s3_proxy.intercept = lambda request: request.lists and (200, LISTING)
    assert "has an empty part" in refusal_of(f"{s3.url}/t/*.csv", {})
