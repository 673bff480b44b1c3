"""The IO managers of dagster-polars, dagster-deltalake and dagster-aws. S3 is moto's."""

from datetime import date

import boto3
import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dagster_aws.s3 import S3PickleIOManager, S3Resource
from dagster_deltalake import LocalConfig, WriteMode
from dagster_deltalake_pandas import DeltaLakePandasIOManager
from dagster_polars import PolarsDeltaIOManager, PolarsParquetIOManager
from moto.server import ThreadedMotoServer

from tests.orchestration.shop import child
from tests.orchestration.values.managers import AMOUNT, ID, REGION, REGIONS, only_checks, returning, rows

LOGIN = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
DAYS = dg.DailyPartitionsDefinition("2024-03-01", end_date="2024-03-04")
DAY = {"name": "day", "logicalType": "date"}


class ParquetOnPolars2(PolarsParquetIOManager):
    """dagster-polars 0.27 scans with arguments that Polars 2 has removed, so it cannot load for any child either."""

    def scan_df_from_path(self, path, context):
        return pl.scan_parquet(str(path))


PARQUET = PolarsParquetIOManager if pl.__version__.startswith("1.") else ParquetOnPolars2


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    boto3.client("s3", endpoint_url=url, **LOGIN).create_bucket(Bucket="values")
    yield url
    server.stop()


@pytest.fixture
def use(shop, request):
    def use(name, **settings):
        folder = str(shop.folder / "stored")
        if name == "s3":
            s3 = S3Resource(endpoint_url=request.getfixturevalue("endpoint"), **LOGIN)
            manager = S3PickleIOManager(s3_resource=s3, s3_bucket="values", s3_prefix=shop.folder.name)
        elif name == "deltalake":
            manager = DeltaLakePandasIOManager(root_uri=folder, storage_options=LocalConfig(), **settings)
        else:
            manager = {"parquet": PARQUET, "delta": PolarsDeltaIOManager}[name](base_dir=folder, **settings)
        shop.resources = {"store": manager}

    return use


def ordinary(function, **arguments):
    return dg.asset(io_manager_key="store", **arguments)(function)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("manager", "kind", "annotation"),
    [
        ("parquet", pl.DataFrame, False),
        ("parquet", pl.DataFrame, pl.DataFrame | None),
        ("parquet", pl.LazyFrame, None),
        ("delta", pl.LazyFrame, None),
        ("deltalake", pd.DataFrame, False),
        ("deltalake", pa.RecordBatchReader, None),
        ("deltalake", pa.Table, False),
        ("s3", pa.Table, None),
    ],
)
def test_a_bad_value_holds_its_readers_until_it_is_repaired(shop, use, manager, kind, annotation):
    use(manager)
    shop.enforce(ordinary(returning(shop, kind, annotation)), child())
    shop.run(dg.AssetSelection.assets("orders").without_checks(), data=rows(1, 2, amount=-1))
    assert "2 of 2 rows" in shop.run("revenue").errors
    run = shop.run("orders", "revenue", data=rows(3))
    assert (run.built, run.failed, shop.verdicts()[-1].rows) == ({"orders", "revenue"}, set(), 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("manager", "kind", "partitions", "metadata"),
    [
        ("parquet", pl.LazyFrame, "multi", {}),
        ("delta", pl.DataFrame, "time", {"partition_by": "day"}),
        ("delta", pl.LazyFrame, "multi", {"partition_by": {"day": "day", "region": "region"}}),
        ("deltalake", pd.DataFrame, "time", {"partition_expr": "day"}),
        ("deltalake", pa.Table, "multi", {"partition_expr": {"day": "day", "region": "region"}}),
        ("s3", pd.DataFrame, "dynamic", {}),
    ],
)
def test_partitions_are_judged_one_by_one_and_keys_across_them(shop, use, manager, kind, partitions, metadata):
    shop.instance.add_dynamic_partitions("days", DAYS.get_partition_keys())
    definition = {
        "time": DAYS,
        "dynamic": dg.DynamicPartitionsDefinition(name="days"),
        "multi": dg.MultiPartitionsDefinition({"day": DAYS, "region": REGIONS}),
    }[partitions]

    def run(day, *selection, ids=()):
        key = f"2024-03-0{day}" + "|EU" * (partitions == "multi")
        return shop.run(*selection, partition_key=key, data=rows(*ids, day=date(2024, 3, day), region="EU"))

    use(manager)
    shop.contract(properties=[ID, AMOUNT, DAY, {**REGION, "partitioned": False}])
    orders = ordinary(returning(shop, kind), partitions_def=definition, metadata=metadata)
    shop.enforce(orders, child(partitions_def=definition))
    assert run(1, "orders", ids=[1, 2]).failed == set()
    assert run(2, "orders", ids=[2]).failed == {"primary_key"}
    assert [(it.rows, it.partition[:10]) for it in shop.verdicts()] == [(2, "2024-03-01"), (1, "2024-03-02")]
    assert (run(2, "revenue").built, run(3, "revenue").built) == (set(), {"revenue"})
    assert "2024-03-03" not in {it.partition[:10] for it in shop.verdicts()}


@pytest.mark.parametrize(("manager", "kind"), [("delta", pl.DataFrame), ("deltalake", pd.DataFrame)])
def test_a_manager_that_appends_is_judged_on_all_that_it_holds(shop, use, manager, kind):
    use(manager, mode=WriteMode.append if manager == "deltalake" else "append")
    shop.enforce(ordinary(returning(shop, kind)))
    assert [shop.run("orders").failed for _ in range(2)] == [set(), {"primary_key"}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("manager", "kind"),
    [("parquet", pl.LazyFrame), ("delta", pl.DataFrame), ("deltalake", pa.RecordBatchReader), ("s3", pd.DataFrame)],
)
def test_a_contract_asset_gives_them_only_good_values(shop, use, manager, kind):
    use(manager)
    shop.contract(properties=[ID, AMOUNT, REGION])
    metadata = {"partition_expr": "region", "partition_by": "region"}
    shop.enforce(
        shop.audited(data=returning(shop, kind), io_manager_key="store", partitions_def=REGIONS, metadata=metadata)
    )
    assert shop.run("orders", partition_key="EU", data=rows(1, 2, region="EU")).failed == set()
    assert shop.run("orders", partition_key="US", data=rows(2, region="US")).failed == {"primary_key"}
    run = shop.run(only_checks())
    assert (run.failed, {(it.partition, it.metadata["rows"].value) for it in run.evaluations}) == (set(), {("EU", 2)})
