"""Runs a body between the records of its writes, and lets each output through once it is known what it read."""

from collections.abc import Collection, Iterator
from typing import Any

import dagster as dg

from contracts_dagster.model import reachable
from contracts_dagster.orchestration.guard.step import Step, is_data
from contracts_dagster.orchestration.guard.writes import Writes
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.orchestration.views import declared_view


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
        self._stored: set[str] = set()
        """Those of them whose value an IO manager has stored."""
        self._reading_on: set[str] = set()
        """Those that may read their parents after their output, and so are traced once more."""
        self._waiting: list[tuple[str | None, Any]] = []
        """The database may be locked while the body runs. So an output that needs a look at it waits for the end of the
        body, and all later events with it."""
        self._untraced: list[str] = []
        """Those that could neither wait nor be traced when they came."""

    def stream(self, body: Iterator[Any]) -> Iterator[Any]:
        for event in body:
            key, has_value = steps.materialized_by(self._context, event), steps.value_of(event) is not None
            asset = asset_name(key) if key and asset_name(key) in self.writes.open else None
            if not self._waiting and (asset is None or self._passes_now(asset)):
                if asset:
                    self._passed.append(asset)
                    self._stored.update([asset] if has_value else [])
                    self._reading_on.update([asset] if self._reads_on(asset, event) else [])
                yield event
            elif not has_value:
                self._waiting.append((asset, event))
            # A value cannot wait: the body may go on to read what was stored, or to change the object.
            elif asset and not self._waiting and self._stored.issuperset(self.writes.unfinished_parents(asset)):
                for parent in self._parents_first(self.writes.unfinished_parents(asset)):
                    self._complete(parent)
                yield from self._traced(asset, event)
            else:
                waiting, self._waiting = [*self._waiting, (asset, event)], []
                self._untraced += [asset for asset, _ in waiting if asset]
                yield from (event for _, event in waiting)

    def _passes_now(self, asset: str) -> bool:
        own = self.writes.unfinished_parents(asset)
        if any(parent in self._graph.bindings or parent not in self._passed for parent in own):
            return False
        found = self.writes.trace_by_facts(asset)
        return found is not None and (not found or self.writes.step.excused) and self.writes.admit(asset, found)

    def finish(self, *, failed: bool) -> Iterator[Any]:
        writes = self.writes
        for passed in [asset for asset in dict.fromkeys(self._passed) if asset in writes.open]:
            self._complete(passed)
        if not failed:
            self._add_implicit_outputs()
        waiting = {*self._untraced, *(asset for asset, _ in self._waiting)}
        self._end_without_output([asset for asset in writes.open if asset not in waiting], failed)
        for untraced in dict.fromkeys(self._untraced):
            self._reading_on.add(untraced)
            self._complete(untraced)
        for asset, event in self._waiting:
            yield from self._traced(asset, event) if asset and asset in writes.open else [event]

    def _reads_on(self, asset: str, event: Any) -> bool:
        # dbt reports a model when it has built it.
        done = is_data(steps.value_of(event)) or declared_view(self._graph.specs[asset]) is not None
        return self._is_lazy(asset, event) or (steps.yields_as_it_goes(self._context) and not done)

    def _is_lazy(self, asset: str, event: Any) -> bool:
        """Whether its value may be a query, which runs only when its IO manager stores it."""
        value = steps.value_of(event)
        return (
            value is not None and not is_data(value) and steps.has_own_io_manager(self._context, self._graph.key(asset))
        )

    def _complete(self, asset: str) -> None:
        if asset in self._reading_on and self._graph.parents(asset):
            self.writes.admit(asset, self.writes.trace(asset))
        self.writes.end(asset, "complete")

    def _traced(self, asset: str, event: Any) -> Iterator[Any]:
        writes = self.writes
        if writes.admit(asset, writes.trace(asset)):
            yield event
            self._reading_on.update([asset] if self._is_lazy(asset, event) else [])
            self._complete(asset)
        elif is_data(steps.value_of(event)) and steps.has_own_io_manager(self._context, self._graph.key(asset)):
            # The rows are its table, and their IO manager never gets them.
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
        given = {*self._passed, *self._untraced, *(asset for asset, _ in self._waiting)}
        implicit = [
            (asset, dg.Output(None, name))
            for key, name in steps.implicit_outputs(self._context).items()
            # Dagster refuses an explicit output that comes after its child's.
            if (asset := asset_name(key)) in self.writes.open
            and asset not in given
            and set(self._graph.children[asset]).isdisjoint(self._emitted())
        ]
        if implicit:
            events = [*self._waiting, *implicit]
            order = {asset: i for i, asset in enumerate(self._parents_first([a for a, _ in events if a]))}
            self._waiting = sorted(events, key=lambda pair: order.get(pair[0] or "", len(order)))

    def _emitted(self) -> list[str]:
        return [*self._passed, *self._untraced, *self.writes.complete]

    def _parents_first(self, assets: list[str]) -> list[str]:
        among = set(assets)
        return sorted(
            assets, key=lambda it: len(list(reachable(it, lambda a: among.intersection(self._graph.deps(a)))))
        )
