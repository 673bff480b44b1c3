"""A child of `orders` of each kind that Dagster has."""

import dagster as dg
from dagster_duckdb import DuckDBResource


class Settings(dg.Config):
    n: int = 1


@dg.asset(deps=["orders"])
def plain(context: dg.AssetExecutionContext, config: Settings, duckdb: DuckDBResource) -> int:
    assert context.asset_key.path == ["plain"] and duckdb.database
    return config.n


@dg.asset(deps=["orders"])
def generator():
    yield dg.Output(1)


@dg.asset(deps=["orders"])
async def coroutine():
    return 1


@dg.asset(deps=["orders"])
async def async_generator():
    yield dg.Output(1)


@dg.multi_asset(specs=[dg.AssetSpec("left", deps=["orders"]), dg.AssetSpec("right", deps=["orders"])])
def multi():
    return dg.MaterializeResult(asset_key="left"), dg.MaterializeResult(asset_key="right")


@dg.op(ins={"after": dg.In(dg.Nothing)})
def first(config: Settings) -> int:
    return config.n


@dg.op
def increment(n: int) -> int:
    return n + 1


@dg.graph
def nested(n):
    return increment(n)


@dg.graph_asset(ins={"orders": dg.AssetIn(dagster_type=dg.Nothing)})
def graph(orders):
    return nested(first(after=orders))


ASSETS = [plain, generator, coroutine, async_generator, multi, graph]
KEYS = [key.to_user_string() for asset in ASSETS for key in asset.keys]
