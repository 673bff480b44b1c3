"""Fetches the value that an IO manager stores for an asset, or those of its partitions."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from contracts_dagster.engines.registry import data_engine
from contracts_dagster.incidents.alert import first_few
from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.orchestration.addresses import InIOManager
from contracts_dagster.orchestration.event_log.events import latest_materialization, materialization_ids
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.internals import steps, values
from contracts_dagster.orchestration.internals.assets import asset_name, has_partition, is_materializable
from contracts_dagster.orchestration.pieces import Wanted
from contracts_dagster.sources.location import Pieces

WRITE_ONLY = "stores values, but does not load them"
_GONE = {
    "FileNotFoundError",
    "NoSuchKey",
    "NoSuchTableError",
    "NotFound",
    "ResourceNotFoundError",
    "TableNotFoundError",
}
"""What files, S3, Iceberg, Google Cloud, Azure and Delta raise where nothing is stored."""
_NEVER_STORED = re.compile(r"not ?found|no ?such|(not|n't) exist", re.IGNORECASE)


def stored_value(context: steps.StepContext, address: InIOManager, columns: Collection[str] | None = None) -> object:
    """Raises MissingTable. `columns` are the only ones that are needed."""
    with _stored(context, address) as stored:
        return stored.value(None, columns)


def value_pieces(context: steps.StepContext, address: InIOManager, wanted: Wanted) -> Pieces:
    """Raises MissingTable if no partition has a value. One at a time is held whole, and those that are judged."""
    # It imports Arrow and NumPy, which a step that checks a table does without.
    from contracts_dagster.sources import frame_rows

    others = [it for it in _written(context, address) if it not in wanted.skipped] if wanted.others else []
    found: dict[str, object] = {}
    missing = MissingTable(f"no partition of {asset_name(address.spec.key)} has been built")
    with _stored(context, address) as stored:
        for partition in dict.fromkeys([*wanted.judged, *others]):
            try:
                found[partition] = stored.value(partition, None if partition in wanted.judged else wanted.columns)
            except MissingTable as error:
                missing = error
            except EngineError as error:
                if not wanted.partial:
                    raise
                steps.log_of(context).exception(str(error))
                found[partition] = error
        if gone := [it for it in stored.gone if it not in wanted.judged]:
            words = f"{address} no longer has {first_few(gone, 5)} of {asset_name(address.spec.key)}"
            steps.log_of(context).warning(f"{words}, so no key is compared with theirs.")
    if not found:
        raise missing
    # A partition without rows need not have the others' columns, or any.
    filled = {key: it for key, it in found.items() if key in wanted.judged or not frame_rows.is_empty(it)}
    return Pieces(filled or found, wanted.judged, partial=wanted.partial)


def _written(context: steps.StepContext, address: InIOManager) -> list[str]:
    """The partitions that may have a value."""
    instance, partitions, key = steps.instance_of(context), address.spec.partitions_def, address.spec.key
    assert partitions is not None
    if not is_materializable(address.asset):
        # Another system writes it, and need not tell Dagster.
        return [str(it) for it in partitions.get_partition_keys(dynamic_partitions_store=instance)]
    # The ledger also knows of a step that died after storing, and of what was built before a wipe.
    recorded = Ledger(instance).state(key).partitions.items()
    ended = (it for it, part in recorded if any(build.end for build in part.builds))
    return [
        it for it in sorted({*materialization_ids(instance, key), *ended}) if has_partition(partitions, it, instance)
    ]


@contextmanager
def _stored(context: steps.StepContext, address: InIOManager) -> Iterator["_Stored"]:
    with values.reader(context, address.asset, address.spec.key, address.manager, address.own_resources) as read:
        yield _Stored(context, address, read, [])


@dataclass(frozen=True)
class _Stored:
    context: steps.StepContext
    address: InIOManager
    read: values.Reader
    gone: list[str]
    """The partitions that were built, and have been deleted since."""

    def value(self, partition: str | None, columns: Collection[str] | None) -> object:
        from contracts_dagster.sources import frame_rows

        address, key = self.address, self.address.spec.key
        built = latest_materialization(steps.instance_of(self.context), key, partition)
        what = f"the partition {partition} of {asset_name(key)}" if partition else asset_name(key)
        try:
            value = self.read(partition, *((built.run_id, built.step_key) if built else (None, None)))
            # A manager that stores ranges may give one partition as it gives several.
            value = value.get(partition) if isinstance(value, Mapping) and value.keys() == {partition} else value
            # A lazy value fails only when it is read, and may need the manager to be still running.
            value = frame_rows.held(value, columns)
        except NotImplementedError as error:
            raise EngineError(f"{address} {WRITE_ONLY}") from error
        except Exception as error:  # An IO manager may raise anything.
            # Another system writes an external asset, and need not tell Dagster.
            if _means_absent(error, built=built is not None or not is_materializable(address.asset)):
                self.gone.extend([partition] if built and partition else [])
                raise MissingTable(f"{address} has no value for {what} ({type(error).__name__})") from error
            fix = "" if built else ". If it has no value yet, have its load_input raise FileNotFoundError"
            cause = f"{address} could not load {what}: {type(error).__name__} (see the run's log)"
            raise EngineError(cause + fix) from error
        if built is None and (value is None or (partition is not None and frame_rows.is_empty(value))):
            # A manager that keeps all partitions in one table finds no rows for one that was never built.
            raise MissingTable(f"{address} has no value for {what}")
        if value is None:
            fix = "Return a frame, or say where its data is with a server in its contract or with `resource`"
            raise MissingTable(f"{what} returned None, or {address} loads nothing. {fix}")
        if not (frame_rows.is_held(value) or isinstance(value, os.PathLike) or data_engine([value]) != data_engine([])):
            fix = "Return a pandas or Polars frame, or an Arrow table"
            raise EngineError(f"{what} returned a {type(value).__name__}. {fix}")
        return value


def _means_absent(error: BaseException, *, built: bool) -> bool:
    """Whether it says that nothing is stored. Any other fault may pass, and leaves unknown what is there."""
    if not _GONE.isdisjoint(kind.__name__ for kind in type(error).__mro__):
        return True
    unknown = isinstance(error, LookupError) or _NEVER_STORED.search(f"{type(error).__name__} {error}")
    if unknown and not built and not isinstance(error, ImportError | OSError):
        return True
    return error.__cause__ is not None and _means_absent(error.__cause__, built=built)
