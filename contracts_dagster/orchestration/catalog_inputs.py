"""What the catalog takes from Dagster, which is imported only if there is something to ask it."""

import os
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from contracts_dagster.catalog.history import AssetGraph, History


def history_and_graph(now: datetime, days: int, definitions: Path | None) -> tuple[History | None, AssetGraph]:
    """There is no history without DAGSTER_HOME, or for 0 days."""
    history, assets = None, {}
    if days and os.environ.get("DAGSTER_HOME"):
        from contracts_dagster.orchestration.event_log.history import materialized_graph, read_history
        from contracts_dagster.orchestration.event_log.instance import open_instance

        since = datetime.combine(now.date() - timedelta(days=days - 1), time(), UTC)
        with open_instance() as instance:
            history, assets = read_history(instance, since), dict(materialized_graph(instance))
    if definitions:
        from contracts_dagster.orchestration.definitions.asset_graph import defined_graph

        assets |= defined_graph(definitions)
    return history, assets
