"""Assets whose contracts put their data in object storage."""

import dagster as dg
import pytest

from tests.contract_files import custom
from tests.orchestration.shop import BAD, GOOD, child, frame

pytestmark = pytest.mark.needs("weed")


def deploy(shop, bucket, server, key, *others, partitions=None):
    shop.contract({"servers": [{"server": "lake", **server}]})
    shop.resources = {}

    @dg.asset(partitions_def=partitions)
    def orders(context) -> None:
        is_text = key.endswith(".txt")
        content = shop.data.to_csv(index=False, sep="#").encode("cp037") if is_text else shop.data.to_parquet()
        bucket.put(key.format(context.partition_key if partitions else ""), content)

    return shop.enforce(orders, *others)


@pytest.mark.needs("azurite-blob")
def test_a_breach_on_azure_holds_the_children_until_it_is_repaired(shop, azure):
    server = {"type": "azure", "format": "csv", "location": f"{azure.url}/{{object}}", "encoding": "IBM037"}
    deploy(shop, azure, server | custom(delimiter="#"), "orders/0.txt", child())
    run = shop.run("orders", "revenue", data=frame(BAD))
    assert (run.failed, run.built) == ({"amount.range"}, {"orders"})
    assert shop.run("orders", "revenue", data=frame(GOOD)).built == {"orders", "revenue"}


def test_partitions_on_s3_share_their_listings(shop, s3, s3_proxy):
    days = dg.DailyPartitionsDefinition("2021-01-01", end_date="2024-01-01")
    server = {"type": "s3", "format": "parquet", "location": f"{s3.url}/orders/day={{partition}}/*.parquet"}
    deploy(shop, s3, server, "orders/day={}/0.parquet", partitions=days)
    assert shop.run("orders", data=frame(GOOD), partition_key="2021-01-01").failed == set()
    assert shop.run("orders", data=frame(GOOD), partition_key="2023-01-01").failed == {"order_id.unique"}
    assert len(s3_proxy.requests) < 30


def test_a_missing_bucket_is_an_error_and_holds_the_children(shop, s3):
    deploy(shop, s3, {"type": "s3", "location": f"{s3.url}x/orders"}, "orders/0.parquet", child())
    run = shop.run("orders", "revenue", data=frame(GOOD))
    assert run.built == {"orders"}
    assert "There is no bucket" in run.checks["amount.range"].description
