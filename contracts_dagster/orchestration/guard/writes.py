"""Records that a step is about to write some assets, and afterwards what each was built from."""

import time
import uuid
from collections.abc import Collection
from dataclasses import replace

from contracts_dagster.model.ledger.assessment import UNJUDGED, Findings
from contracts_dagster.model.ledger.facts import Stage, Window, Write
from contracts_dagster.model.ledger.tracing import MOST_CAUSES, Tracer
from contracts_dagster.orchestration.event_log import dead_writes
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.event_log.verdicts import AFFECTED, record_affected
from contracts_dagster.orchestration.guard import refusals
from contracts_dagster.orchestration.guard.step import Step, override_reason
from contracts_dagster.orchestration.guard.waivers import Waivers
from contracts_dagster.orchestration.internals import steps

OVERRIDDEN = "contracts/overridden"
"""A key in the metadata of a materialization."""


class Writes:
    """Making it records the intent, so make it just before the body runs."""

    def __init__(self, step: Step, assets: Collection[str]) -> None:
        self.step, self._graph, self._inspection = step, step.graph, step.inspection
        self._ledger, context, graph = step.inspection.ledger, step.context, step.graph
        blank = Write(
            id=uuid.uuid4().hex[:12],
            stage="started",
            run_id=context.run.run_id,
            step=steps.step_key(context),
            at=round(time.time()),
            process=dead_writes.this_process(),
            in_graph=steps.is_in_graph(context),
        )
        self._inspection.refresh()
        self.open = {asset: self._intent(blank, asset) for asset in sorted(assets)}
        views = {view for asset in assets for view in graph.views_above.get(asset, ()) if view not in assets}
        self._views = dict.fromkeys(sorted(views), replace(blank, beneath=True, causes=()))
        for asset, write in (self.open | self._views).items():
            # Reading its state ends the writes that were abandoned, which this one must be seen to come after.
            self._inspection.state(asset)
            self._inspection.note_unguarded_runs(asset)
            self._ledger.append(graph.key(asset), write)
        self._inspection.refresh()
        self.start = self._inspection.position
        self._waivers = Waivers(step, assets)
        self.complete: set[str] = set()
        self._ended_at: dict[str, int] = {}
        self._found: dict[str, tuple[Findings, int]] = {}

    def _intent(self, blank: Write, asset: str) -> Write:
        step, graph, binding = self.step, self._graph, self._graph.bindings.get(asset)
        return replace(
            blank,
            partitions=step.partitions(asset) or (),
            audited=bool(binding and binding.publishes and binding.block),
            excused=step.excused,
            parents=tuple(graph.parents(asset)),
            view=bool(graph.is_view(asset)),
            views_below=self._inspection.record_views_below(asset),
            read={parent: step.loaded[parent] for parent in graph.parents(asset) if parent in step.loaded},
        )

    def unfinished_parents(self, asset: str) -> list[str]:
        """What it reads of this step's own assets, where their writes have not been ended."""
        return [it for it in self._graph.shown(self._graph.parents(asset)) if it in self.open and it != asset]

    def trace_by_facts(self, asset: str) -> Findings | None:
        """What it has read so far, but of this step's own assets. None if only the database could tell."""
        found = self._inspection.from_facts(lambda tracer: self._read(tracer, asset))
        if found is not None:
            self._found[asset] = found, self._inspection.position
        return found

    def trace(self, asset: str) -> Findings:
        """The same, and what has no verdict is judged now."""
        # If the step fails, the checks of the parents that it built do not run, so those are judged here in any case.
        fully = not self.complete.isdisjoint(self._graph.bindings)
        found, position = self._inspection.settle(lambda tracer: {asset: self._read(tracer, asset)}, fully=fully)
        self._found[asset] = found[asset], position
        return found[asset]

    def admit(self, asset: str, found: Findings) -> bool:
        """Whether it may be materialized. If so, and it was built from a breach, its materialization will say that."""
        step, key, causes = self.step, self._graph.key(asset), found.causes
        if not causes:
            return True
        words = refusals.explained(self._graph, [asset], causes, "after")
        # A step that cannot be split has no way to keep a child from its own parent.
        if not step.excused and not all(self._is_own(cause.asset) for cause in causes):
            step.affected[key] = f"{words}\nThat came to light only while {asset} was being built."
            step.reported &= any(cause.clause != UNJUDGED for cause in causes)
            return False
        mark = refusals.built_from(causes)
        if not step.excused:
            step.context.log.warning(words)
            metadata = {AFFECTED: refusals.affected(causes)}
        elif self._graph.block:
            step.go_ahead([asset], causes, words)
            metadata = {OVERRIDDEN: cut_to(f"{mark} The override's reason: {override_reason(step.context)}")}
        else:
            metadata = {AFFECTED: f"{mark} `block` is off, so it holds nobody."}
        steps.add_asset_metadata(step.context, key, metadata)
        return True

    def expose(self, asset: str) -> None:
        """From here on its table may be written bit by bit, so no earlier verdict speaks for it."""
        write, key = self.open[asset], self._graph.key(asset)
        if write.audited:
            read = dict.fromkeys(write.parents, Window(self.start, self._found[asset][1])) | dict(write.read)
            self._ledger.append(key, replace(write, stage="rejected", causes=()))
            self.open[asset] = replace(write, id=uuid.uuid4().hex[:12], audited=False, read=read)
            self._ledger.append(key, self.open[asset])

    def since(self, asset: str) -> int:
        """The position after which a change of its table is another writer's."""
        own = self._ledger.state(self._graph.key(asset)).open.get(self.open[asset].id)
        return max(self.start, own.start if own else 0)

    def end(self, asset: str, stage: Stage) -> None:
        write = self.open.pop(asset)
        self.complete.update([asset] if stage == "complete" else [])
        read_here = stage in ("complete", "partial") and bool(self.open and self._graph.children[asset])
        alone = read_here and not self._overlapped(asset, write)
        found, until = self._found.get(asset, (None, None))
        # A clause that could not be checked may still turn out to hold, so it is left to later readers.
        known = found is not None and (bool(found.breaches) or not found.errors)
        causes = tuple(dict.fromkeys(found.breaches))[:MOST_CAUSES] if found is not None and known else None
        inner = {it: Window(self._ended_at[it], until) for it in self._graph.parents(asset) if it in self._ended_at}
        causes = () if stage == "rejected" else causes
        ended = replace(write, stage=stage, causes=causes, read_until=until, read={**write.read, **inner})
        self._ledger.append(self._graph.key(asset), ended)
        unmarked = stage == "failed" or (stage == "complete" and self._graph.key(asset) in self.step.affected)
        if causes and unmarked and not (write.excused or write.view):
            record_affected(self._ledger.instance, self._graph.key(asset), refusals.affected(causes))
        self._end_views_above(stage)
        if stage == "complete":
            self._waivers.grant(asset)
        # The step's other assets have read what it wrote, and not what was there before, unless another run wrote too.
        if alone:
            self._inspection.refresh()
            self._ended_at[asset] = self._inspection.position

    def fail(self) -> None:
        """Ends what is still open, and leaves it to later readers to find what each had read."""
        self._found.clear()
        for asset in list(self.open):
            self.end(asset, "failed")

    def _overlapped(self, asset: str, write: Write) -> bool:
        self._ledger.refresh(self._graph.key(asset))
        state, run_id = self._inspection.state(asset), write.run_id
        for partition in write.partitions or [None]:
            ended = (b for b in state.part(partition).builds if (b.end or 0) > self.start and b.run_id != run_id)
            if any(ended) or any(it.write.run_id != run_id for it in state.writing(partition)):
                return True
        return False

    def _is_own(self, asset: str) -> bool:
        return asset in self._ended_at or any(it in self._ended_at for it in self._graph.shown(self._graph.deps(asset)))

    def _end_views_above(self, stage: Stage) -> None:
        for view, write in list(self._views.items()):
            if not any(view in self._graph.views_above.get(asset, ()) for asset in self.open):
                del self._views[view]
                self._ledger.append(self._graph.key(view), replace(write, stage=stage))

    def _read(self, tracer: Tracer, asset: str) -> Findings:
        step, graph = self.step, self._graph
        # A view that is still being written here adds nothing to what it shows.
        parents, passed = list(graph.parents(asset)), set()
        for parent in parents:
            if parent in self.open and parent != asset and parent not in passed:
                passed.add(parent)
                parents += graph.parents(parent) if graph.is_view(parent) else ()

        def window_of(parent: str) -> Window:
            own = [self._ended_at[it] for it in graph.shown([parent]) if it in self._ended_at]
            return step.loaded.get(parent) or Window(max(own, default=self.start))

        return step.read(tracer, asset, [it for it in dict.fromkeys(parents) if it not in passed], window_of)
