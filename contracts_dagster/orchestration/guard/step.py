"""One guarded step: what holds its assets before they are built, and what they turn out to have read."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import dagster as dg

from contracts_dagster.model import Override
from contracts_dagster.model.ledger.assessment import Findings
from contracts_dagster.model.ledger.facts import Cause, Window
from contracts_dagster.model.ledger.tracing import Partitions, Tracer
from contracts_dagster.orchestration.event_log import events, verdicts
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.guard.inspection import Inspection
from contracts_dagster.orchestration.guard.refusals import explained
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import asset_name

_FRAMES = {"pandas": ("DataFrame", "Series"), "polars": ("DataFrame", "Series"), "pyarrow": ("Table", "RecordBatch")}


class Step:
    def __init__(self, graph: Graph, context: dg.OpExecutionContext, inputs: Mapping[str, Any]) -> None:
        self.graph, self.context, self._inputs = graph, context, inputs
        direct = {it for key in context.selected_asset_keys for it in graph.read_by(asset_name(key))}
        own = (graph.bindings.get(asset_name(key)) for key in context.selected_asset_keys)
        self.inspection = Inspection(graph, context, {*direct, *filter(None, own)})
        self.affected: dict[dg.AssetKey, str] = {}
        """The assets whose parents turned bad while they were being built, each with the reason in words."""
        self.reported = True
        """False once an asset has been overtaken by data that no verdict has found bad."""

    @property
    def excused(self) -> bool:
        """Whether nothing holds it back."""
        return not self.graph.block or bool(override_reason(self.context))

    def must_judge_before(self, child: dg.AssetKey) -> set[dg.AssetKey]:
        """The contracted assets that this one reads, directly or through views."""
        return {binding.key for binding in self.graph.read_by(asset_name(child))} if self.graph.block else set()

    def holds(self, building: Collection[dg.AssetKey]) -> dict[dg.AssetKey, str]:
        """Those of these assets that read a breach outside `building`, each with the reason in words."""
        names = sorted(map(asset_name, building))
        # A parent that this very step builds is being repaired.
        outside = {name: [it for it in self.graph.parents(name) if it == name or it not in names] for name in names}
        if not any(outside.values()):
            return {}
        self.inspection.refresh()
        for asset in self.graph.shown({parent for parents in outside.values() for parent in parents}):
            self.inspection.note_unguarded_runs(asset)
            self.inspection.note_deleted_partitions(asset)

        def ask(tracer: Tracer) -> dict[str, Findings]:
            return {name: self.read(tracer, name, parents, self.loaded.get) for name, parents in outside.items()}

        found, _ = self.inspection.settle(ask, fully=self.excused, fresh=True)
        readers: dict[tuple[Cause, ...], list[str]] = {}
        for name, findings in found.items():
            readers.setdefault(tuple(findings.causes), []).append(name)
        held: dict[dg.AssetKey, str] = {}
        for causes, children in ((causes, children) for causes, children in readers.items() if causes):
            words = explained(self.graph, children, causes, "before")
            if self.excused:
                self.go_ahead(children, causes, words)
            else:
                held |= dict.fromkeys(map(self.graph.key, children), words)
        return held

    def read(
        self, tracer: Tracer, child: str, parents: Iterable[str], window_of: Callable[[str], Window | None]
    ) -> Findings:
        found = Findings()
        for parent in parents:
            found.add(tracer.read(child, self.partitions(child), parent, window_of(parent)))
        return found

    def partitions(self, asset: str) -> Partitions:
        """Those that the step builds."""
        return self._run_partitions if self.graph.specs[asset].partitions_def else None

    def go_ahead(self, children: Sequence[str], causes: Sequence[Cause], words: str) -> None:
        """Records an override, if that is why nothing is held."""
        context, reason = self.context, override_reason(self.context)
        if not self.graph.block:
            context.log.warning(f"{words}\nGoing ahead, since `block` is off.")
            return
        context.log.warning(f"{words}\nGoing ahead, by override: {cut_to(reason, 2000)}")
        for asset, first in {cause.asset: cause for cause in reversed(causes)}.items():
            override = Override(
                contract=first.contract,
                version=first.version,
                asset=asset,
                children=tuple(children),
                clauses=tuple(dict.fromkeys(cause.clause for cause in causes if cause.asset == asset)),
                reason=reason,
                at=datetime.now(UTC),
                run_id=context.run.run_id,
                user=context.run.tags.get("user"),
            )
            verdicts.record_override(context.instance, override, self.graph.key(asset))

    @cached_property
    def loaded(self) -> dict[str, Window]:
        """By parent, when it was loaded as an argument. What happens to its table later is of no account."""
        parents = {name: asset_name(key) for name, key in steps.input_assets(self.context).items()}
        names = [
            name for name, value in self._inputs.items() if parents.get(name) in self.graph.reached and is_data(value)
        ]
        if not names:
            return {}
        instance, run_id = self.context.instance, self.context.run.run_id
        times = events.input_load_times(instance, run_id, steps.step_key(self.context))
        spans: dict[str, list[float]] = {}
        for name in names:
            spans.setdefault(parents[name], []).extend(times.get(name, ()))
        return {
            parent: Window(events.position_at(instance, min(own)), events.position_at(instance, max(own)))
            for parent, own in spans.items()
            if own
        }

    @cached_property
    def _run_partitions(self) -> Partitions:
        return steps.run_partitions(self.context)


def override_reason(context: dg.OpExecutionContext) -> str:
    return context.run.tags.get(verdicts.OVERRIDE, "").strip()


def is_data(value: object) -> bool:
    """Whether a value holds rows. Anything else, such as a count, a path or a lazy frame, may stand for a table."""
    if isinstance(value, Mapping):
        return bool(value) and all(map(is_data, value.values()))
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(row, Mapping | list | tuple) or is_data(row) for row in value)
    classes = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(value).__mro__)
    return any(name in _FRAMES.get(package, ()) or name == "ndarray" for package, name in classes)
