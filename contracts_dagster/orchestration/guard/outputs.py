"""Runs a body between the records of its writes, and lets each output through once it is known what it read."""

from collections.abc import Collection, Iterator
from typing import Any

import dagster as dg

from contracts_dagster.model import reachable
from contracts_dagster.orchestration.guard.step import Step, is_data
from contracts_dagster.orchestration.guard.writes import Writes
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import asset_name


def build(step: Step, building: Collection[dg.AssetKey], body: Iterator[Any]) -> Iterator[Any]:
    """The body's events, less the outputs of assets whose parents turned bad meanwhile: those go in `step.affected`.

    An exception from the body passes through, after the outputs that came before it.
    """
    outputs = _Outputs(Writes(step, step.graph.guarded.intersection(map(asset_name, building))))
    try:
        try:
            yield from outputs.stream(body)
        except Exception:
            yield from outputs.finish(failed=True)
            raise
        yield from outputs.finish(failed=False)
    except GeneratorExit:
        # An output could not be stored. It may be long before this is called, so others record the end.
        raise
    except BaseException:
        outputs.writes.fail()
        raise


class _Outputs:
    def __init__(self, writes: Writes) -> None:
        self.writes, self._graph, self._context = writes, writes.step.graph, writes.step.context
        self._passed: list[str] = []
        self._waiting: list[tuple[str | None, Any]] = []
        """The database may be locked while the body runs. So an output that needs a look at it waits for the end of the
        body, and all later events with it."""

    def stream(self, body: Iterator[Any]) -> Iterator[Any]:
        for event in body:
            key = steps.materialized_by(self._context, event)
            asset = asset_name(key) if key and asset_name(key) in self.writes.open else None
            if self._waiting or (asset and not self._passes_now(asset)):
                self._waiting.append((asset, event))
            else:
                self._passed += [asset] if asset else []
                yield event

    def _passes_now(self, asset: str) -> bool:
        own = self.writes.unfinished_parents(asset)
        if any(parent in self._graph.bindings or parent not in self._passed for parent in own):
            return False
        found = self.writes.trace_by_facts(asset)
        return found is not None and (not found or self.writes.step.excused) and self.writes.admit(asset, found)

    def finish(self, *, failed: bool) -> Iterator[Any]:
        writes = self.writes
        for passed in dict.fromkeys(self._passed):
            writes.end(passed, "complete")
        if not failed:
            self._add_implicit_outputs()
        waiting = {asset for asset, _ in self._waiting}
        self._end_without_output([asset for asset in writes.open if asset not in waiting], failed)
        for asset, event in self._waiting:
            if asset is None or asset not in writes.open:
                yield event
            elif writes.admit(asset, writes.trace(asset)):
                yield event
                writes.end(asset, "complete")
            elif is_data(steps.value_of(event)):
                # Its IO manager never gets the rows.
                writes.end(asset, "skipped")
            else:
                writes.end(asset, "failed")

    def _end_without_output(self, assets: list[str], failed: bool) -> None:
        writes = self.writes
        if not failed and steps.is_in_graph(self._context):
            # What this op has read goes on to the graph's other ops.
            admitted = {asset: writes.admit(asset, writes.trace(asset)) for asset in assets}
            for asset, good in admitted.items():
                writes.end(asset, "partial" if good else "failed")
            return
        for asset in self._parents_first(assets):
            found = None if writes.unfinished_parents(asset) else writes.trace_by_facts(asset)
            writes.end(asset, "failed" if failed or (found and found.breaches) else "skipped")

    def _add_implicit_outputs(self) -> None:
        """Dagster adds the outputs that a body need not yield only after it, where nothing could stop or mark them."""
        given = {*self._passed, *(asset for asset, _ in self._waiting)}
        implicit = [
            (asset, dg.Output(None, name))
            for key, name in steps.implicit_outputs(self._context).items()
            # Dagster refuses an explicit output that comes after its child's.
            if (asset := asset_name(key)) in self.writes.open
            and asset not in given
            and set(self._graph.children[asset]).isdisjoint(self._passed)
        ]
        if implicit:
            events = [*self._waiting, *implicit]
            order = {asset: i for i, asset in enumerate(self._parents_first([a for a, _ in events if a]))}
            self._waiting = sorted(events, key=lambda pair: order.get(pair[0] or "", len(order)))

    def _parents_first(self, assets: list[str]) -> list[str]:
        among = set(assets)
        return sorted(
            assets, key=lambda it: len(list(reachable(it, lambda a: among.intersection(self._graph.deps(a)))))
        )
