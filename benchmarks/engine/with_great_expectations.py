"""The benchmark contract in Great Expectations: python with_great_expectations.py FOLDER. Prints the counts that fail.

On pandas, since it does not run on DuckDB.
"""

import sys
from datetime import UTC, datetime, timedelta

import great_expectations as gx
import great_expectations.expectations as e
import pandas as pd

REQUIRED = "order_id customer_id region status amount currency quantity created_at updated_at"
orders = pd.read_parquet(f"{sys.argv[1]}/orders.parquet").astype({"amount": float})
customers = pd.read_parquet(f"{sys.argv[1]}/customers.parquet")["customer_id"].tolist()
oldest = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=3650)
expectations = [
    *(e.ExpectColumnValuesToNotBeNull(column=name) for name in REQUIRED.split()),
    e.ExpectColumnValuesToNotBeNull(column="email", mostly=0.99),
    e.ExpectTableRowCountToBeBetween(min_value=1000),
    e.ExpectColumnMaxToBeBetween(column="updated_at", min_value=oldest),
    e.ExpectColumnValuesToBeUnique(column="order_id"),
    e.ExpectColumnValuesToBeInSet(column="customer_id", value_set=customers),
    e.ExpectColumnValuesToBeInSet(column="region", value_set=["NA", "EMEA", "APAC", "LATAM"]),
    e.ExpectColumnValuesToBeInSet(column="status", value_set=["new", "paid", "shipped", "delivered", "cancelled"]),
    e.ExpectColumnValuesToBeBetween(column="amount", min_value=0, strict_min=True, max_value=100000),
    e.ExpectColumnValuesToBeBetween(column="quantity", min_value=1, max_value=1000),
    e.ExpectColumnValuesToMatchRegex(column="order_id", regex="^ORD-[0-9A-F]{16}$"),
    e.ExpectColumnValuesToMatchRegex(column="currency", regex="^[A-Z]{3}$"),
    e.ExpectColumnValuesToMatchRegex(column="email", regex="^[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+[.][A-Za-z]{2,}$"),
    e.ExpectColumnValueLengthsToBeBetween(column="order_id", max_value=20),
    e.ExpectColumnValueLengthsToBeBetween(column="email", max_value=254),
]
context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = {"globally": False}
asset = context.data_sources.add_pandas("bench").add_dataframe_asset("orders")
batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": orders})
results = batch.validate(gx.ExpectationSuite(name="orders", expectations=expectations)).results
# It counts both rows of each planted pair of duplicates, where the others count the surplus one.
counts = ((r.result["unexpected_count"], r.expectation_config.type) for r in results if not r.success)
print(sorted(count // 2 if kind.endswith("unique") else count for count, kind in counts))
