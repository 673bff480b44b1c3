"""What a failed or cancelled run means for the contracted assets that it was to build or check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import dagster as dg

from contracts_dagster.incidents.incident import DIED, WHOLE_TABLE, Breach, Signal
from contracts_dagster.incidents.monitor import Monitor
from contracts_dagster.model import Verdict
from contracts_dagster.orchestration.event_log import events, runs
from contracts_dagster.orchestration.event_log.verdicts import readable_verdicts_between, readable_verdicts_since

_CLOCK_SKEW = 60


@dataclass(frozen=True)
class Crash:
    """What a failed or cancelled run left unbuilt or unchecked."""

    instance: dg.DagsterInstance
    run: runs.FailedRun
    storage_id: int
    """Of the event that ended the run."""

    def signals(self, monitors: Mapping[str, Monitor], downstream: Callable[[str], Sequence[str]]) -> list[Signal]:
        """One for each contracted asset or partition, unless its parent's incident explains why it never started."""
        run, causes = self.run, {failure.cause for failure in self.run.failures.values()}
        if causes and "crash" not in causes and run.started <= run.ended.keys():
            return []
        judged = {asset for asset in run.nodes if self._stopped_by_contract(asset, monitors.get(asset))}
        for step, assets in run.explained.items():
            judged |= {a for a in assets if run.builder.get(a) == step or run.builder.get(a) not in run.started}
        hit = {a: list(self._signals_of(monitors[a])) for a in run.nodes if a in monitors and a not in judged}
        held = {child for asset in run.nodes if asset in judged or hit.get(asset) for child in downstream(asset)}
        started = set(map(runs.node_name, run.started))
        found = (signal for a, signals in hit.items() if a not in held or run.nodes[a] & started for signal in signals)
        return [signal for signal in found if not self._repaired(monitors[signal.asset], signal)]

    def _repaired(self, monitor: Monitor, signal: Signal) -> bool:
        """Whether another run has loaded and checked the asset between the step's failure and the run's end, which can
        be hours apart. The incident would stay until the load after. A later repair resolves it as it is read."""
        since = self.run.gave_up_at(monitor.asset)
        if since is None or any(breach.name != DIED for breach in (*signal.errors, *signal.warnings)):
            return False
        key, partition = dg.AssetKey(monitor.path), None if signal.partition == WHOLE_TABLE else signal.partition
        end, own = self.storage_id + 1, None if partition is None else [partition]
        load = next(events.materializations(self.instance, key, asset_partitions=own, before_storage_id=end), None)
        if load is None or load.timestamp <= since or load.run_id == self.run.id:
            return False
        return any(
            it.published and it.partition == partition and it.materialization == load.storage_id
            for it in readable_verdicts_between(self.instance, key, load.storage_id, end)
            if monitor.covers_load(it)
        )

    def _stopped_by_contract(self, asset: str, monitor: Monitor | None) -> bool:
        """Whether the guard or a breach stopped it. A verdict already reports that."""
        causes = {self.run.failures[node].cause for node in self.run.nodes[asset] if node in self.run.failures}
        return bool(
            causes - {"crash"} or (causes and monitor and any(not v.published for v in self._verdicts(monitor)))
        )

    def _signals_of(self, monitor: Monitor) -> Iterator[Signal]:
        run, asset = self.run, monitor.asset
        built, planned, checks = run.built[asset], run.planned[asset], run.checks[asset] & monitor.clauses.keys()
        # An optional output that was left out is no fault, and a cancelled run is someone's decision, unless a
        # try had already failed.
        intended = run.cancelled and run.nodes[asset].isdisjoint(run.retrying)
        if not intended and not run.ended.get(run.builder.get(asset, "")):
            for partition in sorted(planned - built - ({WHOLE_TABLE} if built else set())):
                yield self._signal(monitor, partition, [DIED], "before it built the asset", published=False)
        if not checks or (not built and (planned or run.cancelled)):
            return
        verdicts = self._verdicts(monitor)
        if checks.isdisjoint(monitor.load_checks):
            if missed := (checks & monitor.scheduled) - {o.name for verdict in verdicts for o in verdict.outcomes}:
                yield self._signal(monitor, WHOLE_TABLE, sorted(missed), "before this check")
        elif None not in (judged := {verdict.partition for verdict in verdicts if monitor.covers_load(verdict)}):
            for partition in sorted((built or (set() if judged else {WHOLE_TABLE})) - judged):
                yield self._signal(monitor, partition, [DIED], "before its checks, so the table is unchecked")

    def _verdicts(self, monitor: Monitor) -> list[Verdict]:
        # Not from the run's creation time, which goes by the database's clock and time zone.
        key, start = dg.AssetKey(monitor.path), self.run.first_timestamp - _CLOCK_SKEW
        return [v for v in readable_verdicts_since(self.instance, key, start) if v.run_id == self.run.id]

    def _signal(self, monitor: Monitor, partition: str, names: list[str], when: str, published: bool = True) -> Signal:
        run, where = self.run, {partition: self.storage_id}
        crashes = [failure for failure in (run.failures | run.retrying).values() if failure.cause == "crash"]
        own = [crash for crash in crashes if runs.node_name(crash.step) in run.nodes[monitor.asset]]
        why = next((f" ({crash.error} in step {crash.step})" for crash in own or crashes), "")
        message = f"run {run.id[:8]} {'was cancelled' if run.cancelled else 'failed'} {when}{why}"
        breaches = [
            Breach(name=n, message=message, partitions=where, published=published, run_id=run.id) for n in names
        ]
        return replace(monitor.breached(run.ended_at, breaches), partition=partition)
