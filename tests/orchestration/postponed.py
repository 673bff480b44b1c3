"""Assets whose annotations are strings, as `load_assets_from_modules` finds them."""

from __future__ import annotations

import dagster as dg
import pandas as pd
from dagster_duckdb import DuckDBResource

import contracts_dagster as cd
from tests.contract_files import contract
from tests.orchestration.shop import COLUMNS, frame

CONTRACT = contract({"orders": {"properties": COLUMNS}}, {"id": "order-events"})


@dg.asset
def amounts() -> list[float]:
    return [1.0, 2.0]


@cd.contract_asset(CONTRACT)
def orders(amounts: list[float], duckdb: DuckDBResource) -> pd.DataFrame:
    return frame(amounts)


@dg.asset(ins={"orders": dg.AssetIn(metadata={"columns": ["amount"]})})
def revenue(orders: pd.DataFrame, duckdb: DuckDBResource) -> list[str]:
    return list(orders)
