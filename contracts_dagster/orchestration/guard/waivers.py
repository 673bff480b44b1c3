"""Bad messages stay in a stream. So an override lasts: its reader is not held again by what it has gone past."""

from collections.abc import Collection

from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.guard.step import Step
from contracts_dagster.orchestration.internals.assets import asset_name


class Waivers:
    """Make it just before the body runs: the override is not for messages that come later."""

    def __init__(self, step: Step, assets: Collection[str]) -> None:
        self._step, graph = step, step.graph
        self._seen: dict[str, list[tuple[Binding, Bookmark]]] = {}
        for asset in assets if step.excused and graph.block else ():
            states = ((binding, step.inspection.state(binding.asset)) for binding in graph.read_by(asset))
            self._seen[asset] = [(it, state.bookmark) for it, state in states if state.bookmark and state.breached]

    def grant(self, asset: str) -> None:
        """Once the asset has been built."""
        graph, inspection = self._step.graph, self._step.inspection
        for binding, bookmark in self._seen.pop(asset, ()):
            views = filter(graph.is_view, graph.shown(graph.deps(asset)))
            readers = {asset, *set(views).intersection(map(asset_name, binding.children))}
            inspection.ledger.append(binding.key, bookmark.waiver(readers))
            inspection.judge_failed(binding)
