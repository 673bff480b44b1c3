"""A deleted run takes its failure event with it. Its writes stay in the ledger, and tell that it did not build."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta

import dagster as dg

from contracts_dagster.incidents.incident import DIED, WHOLE_TABLE, Breach, Signal
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.incidents.state import UnfinishedWrite
from contracts_dagster.model.ledger.facts import Write
from contracts_dagster.orchestration.event_log import events, ledger_records, runs

_MOST_WRITES = 200
_READ_BY = timedelta(minutes=1)
"""A run that ended this long before a tick has had its last event read."""


class UnfinishedWrites:
    """The writes that have begun, and of which neither an output, a verdict nor their run's failure has been read."""

    def __init__(self, writes: Iterable[UnfinishedWrite]) -> None:
        self._starts = {(asset, run_id): start for asset, run_id, start in writes}

    @property
    def left(self) -> tuple[UnfinishedWrite, ...]:
        return tuple((asset, run_id, start) for (asset, run_id), start in self._starts.items())[-_MOST_WRITES:]

    def note(self, asset: str, write: Write, storage_id: int) -> None:
        if write.beneath:
            return
        if write.stage == "started":
            self._starts[asset, write.run_id] = storage_id
        # An audited load has no optional output: it ends without one only by an error.
        elif write.stage == "complete" or (write.stage == "skipped" and not write.audited):
            self.explained(write.run_id, asset)

    def explained(self, run_id: str | None, asset: str | None = None) -> None:
        for own in [own for own in self._starts if own[1] == run_id and asset in (None, own[0])]:
            del self._starts[own]

    def signals(self, instance: dg.DagsterInstance, monitors: Mapping[str, Monitor]) -> Iterator[Signal]:
        """Once the log has been read: for those whose run has been deleted."""
        ended = runs.time_since_end(instance, {run_id for _, run_id in self._starts})
        for (asset, run_id), start in list(self._starts.items()):
            if run_id not in ended and asset in monitors:
                yield from _died(instance, monitors[asset], start)
            if run_id not in ended or (ended[run_id] or timedelta()) > _READ_BY:
                del self._starts[asset, run_id]


def _died(instance: dg.DagsterInstance, monitor: Monitor, start: int) -> Iterator[Signal]:
    key = dg.AssetKey(monitor.path)
    for event in events.observations(instance, ledger_records.LEDGER, storage_ids=[start]):
        if isinstance(write := ledger_records.record_in(event), Write):
            message = f"run {write.run_id[:8]} did not build the asset, and has been deleted"
            for partition in write.partitions or [WHOLE_TABLE]:
                built = events.latest_materialization(instance, key, partition or None)
                if built is None or built.storage_id < start:
                    where = {partition: start}
                    breach = Breach(name=DIED, message=message, partitions=where, published=False, run_id=write.run_id)
                    yield monitor.breached(event.at, [breach])
