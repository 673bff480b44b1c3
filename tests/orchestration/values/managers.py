"""IO managers as users write them, and what the tests of returned values share."""

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.contract_files import custom

ID = {"name": "id", "logicalType": "integer", "primaryKey": True}
AMOUNT = {"name": "amount", "logicalType": "integer", "logicalTypeOptions": {"minimum": 0}}
FIXED = {**AMOUNT, **custom(immutable=True)}
REGION = {"name": "region", "logicalType": "string", "partitioned": True}
REGIONS = dg.StaticPartitionsDefinition(["EU", "US"])
BOTH = {"dagster/asset_partition_range_start": "EU", "dagster/asset_partition_range_end": "US"}
FRAMES = {
    pd.DataFrame: pd.DataFrame,
    pl.DataFrame: pl.DataFrame,
    pl.LazyFrame: pl.LazyFrame,
    pa.Table: pa.table,
    pa.RecordBatchReader: lambda columns: pa.table(columns).to_reader(),
}
"""By its class, what makes a frame of a dict of columns."""


def rows(*ids, amount=5, **more):
    return {"id": list(ids), "amount": [amount] * len(ids), **{name: [it] * len(ids) for name, it in more.items()}}


def returning(shop, kind=pd.DataFrame, annotation=None):
    """A function that returns `shop.data` as a frame."""

    def orders():
        return FRAMES[kind](shop.data)

    orders.__annotations__ = {} if annotation is False else {"return": annotation or kind}
    return orders


def only_checks(name="orders"):
    return dg.AssetSelection.checks_for_assets(name)


class Shelf(dg.IOManager):
    """Keeps a value for each partition, and raises KeyError for any other."""

    def __init__(self):
        self.values, self.types, self.loaded = {}, [], []

    def handle_output(self, context, obj):
        self.types.append(context.dagster_type.typing_type)
        keys = context.asset_partition_keys if context.has_asset_partitions else [None]
        for key in keys:
            own = obj[key] if isinstance(obj, dict) else obj[obj.region == key] if len(keys) > 1 else obj
            self.values[context.asset_key.path[-1], key] = own

    def load_input(self, context):
        self.loaded.append(key := context.asset_partition_key if context.has_asset_partitions else None)
        return self.values[context.asset_key.path[-1], key]

    def ids(self):
        return {key: list(value["id"]) for (name, key), value in self.values.items() if name == "orders"}
