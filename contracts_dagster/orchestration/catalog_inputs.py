"""What the catalog takes from Dagster, which is imported only if there is something to ask it."""

import os
import runpy
import sys
import warnings
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from contracts_dagster.catalog.history import AssetGraph, History
from contracts_dagster.model import ContractError, refusal


def history_and_graph(now: datetime, days: int, definitions: Path | None) -> tuple[History | None, AssetGraph]:
    """There is no history without DAGSTER_HOME, or for 0 days."""
    history = None
    assets: AssetGraph = {}
    if days and os.environ.get("DAGSTER_HOME"):
        from contracts_dagster.orchestration.event_log.history import materialized_graph, read_history
        from contracts_dagster.orchestration.event_log.instance import open_instance

        since = datetime.combine(now.date() - timedelta(days=days - 1), time(), UTC)
        with open_instance() as instance:
            history, assets = read_history(instance, since), materialized_graph(instance)
    return history, {**assets, **defined_graph(definitions)} if definitions else assets


def defined_graph(file: Path) -> AssetGraph:
    """The file must define one `Definitions`. It is run, as Dagster would run it."""
    import dagster as dg

    from contracts_dagster.orchestration.internals.assets import asset_name

    if not file.is_file():
        raise refusal(str(file), "There is no such file.", "Name the Python file that holds your `Definitions`.")
    searched = list(sys.path)
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    try:
        # Its warnings are for whoever deploys it, who sees them each time Dagster loads it.
        with warnings.catch_warnings(action="ignore"):
            names = runpy.run_path(str(file), run_name=file.stem)
            named = names.get("defs")
            # `@dg.definitions` makes a function of it.
            values = [named() if callable(named) else named] if named is not None else names.values()
            if len(found := [value for value in values if isinstance(value, dg.Definitions)]) != 1:
                raise refusal(str(file), f"It has {len(found)} `Definitions`.", "Name the one to read `defs`.")
            specs = found[0].resolve_all_asset_specs()
    except ContractError:
        raise
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = f"It could not be loaded: {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise refusal(str(file), cause, f"Run `dagster definitions validate -f {file}` for the details.") from error
    finally:
        sys.path[:] = searched
    return {asset_name(spec.key): [asset_name(dep.asset_key) for dep in spec.deps] for spec in specs}
