"""Reads a Dagster instance, or a code location, into the plain values that the catalog shows."""

import runpy
import sys
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from contracts_dagster.catalog.history import AssetGraph, History
from contracts_dagster.model.problems import ContractError, refusal
from contracts_dagster.model.verdict import Verdict
from contracts_dagster.orchestration.event_log.incidents import read_incidents, read_mutes
from contracts_dagster.orchestration.event_log.verdicts import overrides_of, verdicts_of

_OLDER = 50
"""How many verdicts from before the period are read, for the clauses that have not been checked since."""
_INPUT_TAG = "dagster/input_data_version/"


def read_history(instance: dg.DagsterInstance, since: datetime) -> History:
    verdicts = {
        key: found[::-1] for key in instance.get_asset_keys() if (found := list(_verdicts(instance, key, since)))
    }
    loads = {key.to_user_string(): list(_loads(instance, key, since))[::-1] for key in verdicts}
    incidents = read_incidents(instance)
    # Finding an asset's overrides reads its whole log, and only one that was in breach can have any.
    breached = {i.asset for i in incidents if i.severity == "error" and (i.resolved_at or since) >= since}
    breached |= {v.asset for found in verdicts.values() for v in found if any(outcome.blocks for outcome in v.outcomes)}
    return History(
        since=since,
        verdicts=[verdict for found in verdicts.values() for verdict in found],
        incidents=incidents,
        overrides=[o for key in verdicts if key.to_user_string() in breached for o in overrides_of(instance, key)],
        mutes=read_mutes(instance),
        loads={asset: [_moment(record) for record in records] for asset, records in loads.items()},
        built={asset: {r.partition_key: r.storage_id for r in records} for asset, records in loads.items()},
    )


def materialized_graph(instance: dg.DagsterInstance) -> AssetGraph:
    """The parents that each asset had when it was last built, which Dagster records with its data version."""
    graph = {}
    for key, event in instance.get_latest_materialization_events(instance.get_asset_keys()).items():
        if event and event.asset_materialization:
            tags = event.asset_materialization.tags or {}
            graph[key.to_user_string()] = [tag.removeprefix(_INPUT_TAG) for tag in tags if tag.startswith(_INPUT_TAG)]
    return graph


def defined_graph(file: Path) -> AssetGraph:
    """The asset graph of a Python file that defines one `Definitions`. The file is run, as Dagster would run it."""
    if not file.is_file():
        raise refusal(str(file), "There is no such file.", "Name the Python file that holds your `Definitions`.")
    searched = list(sys.path)
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    try:
        # They are for whoever deploys it, who sees them each time Dagster loads it.
        with warnings.catch_warnings(action="ignore"):
            specs = _definitions(file).resolve_all_asset_specs()
    except ContractError:
        raise
    except Exception as error:  # It is the user's code, which may raise anything.
        cause = f"It could not be loaded: {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise refusal(str(file), cause, f"Run `dagster definitions validate -f {file}` for the details.") from error
    finally:
        sys.path[:] = searched
    return {spec.key.to_user_string(): [dep.asset_key.to_user_string() for dep in spec.deps] for spec in specs}


def _definitions(file: Path) -> dg.Definitions:
    names = runpy.run_path(str(file), run_name=file.stem)
    named = names.get("defs")
    # `@dg.definitions` makes a function of it.
    found = [named() if callable(named) else named] if named is not None else names.values()
    definitions = [value for value in found if isinstance(value, dg.Definitions)]
    if len(definitions) != 1:
        raise refusal(str(file), f"It has {len(definitions)} `Definitions`.", "Name the one to read `defs`.")
    return definitions[0]


def _verdicts(instance: dg.DagsterInstance, key: dg.AssetKey, since: datetime) -> Iterator[Verdict]:
    older = 0
    for recorded in verdicts_of(instance, key):
        yield recorded.verdict
        if (older := older + (recorded.verdict.at < since)) >= _OLDER:
            return


def _loads(instance: dg.DagsterInstance, key: dg.AssetKey, since: datetime) -> Iterator[dg.EventLogRecord]:
    """Newest first, down to the last one before the period."""
    cursor = None
    while True:
        page = instance.fetch_materializations(key, limit=200, cursor=cursor)
        for record in page.records:
            yield record
            if _moment(record) < since:
                return
        if not page.has_more:
            return
        cursor = page.cursor


def _moment(record: dg.EventLogRecord) -> datetime:
    return datetime.fromtimestamp(record.timestamp, UTC)
