"""The lineage that the tracer follows: the code location's graph, and the ledger."""

from collections.abc import Sequence

from contracts_dagster.incidents.incident import stable_id
from contracts_dagster.model import reachable
from contracts_dagster.model.ledger.assessment import Terms
from contracts_dagster.model.ledger.facts import Shape, Trace
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.model.ledger.tracing import Partitions, Tracer
from contracts_dagster.orchestration.addresses import may_be_stream
from contracts_dagster.orchestration.event_log import dead_writes, events
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.verdicts import record_affected
from contracts_dagster.orchestration.guard import refusals
from contracts_dagster.orchestration.guard.graph import Graph
from contracts_dagster.orchestration.internals.steps import parent_partitions


class RecordedLineage:
    """It opens no warehouse."""

    def __init__(self, graph: Graph, ledger: Ledger) -> None:
        self.graph, self.ledger = graph, ledger
        self.position = 0
        """Every fact up to here is in the states that it gives."""
        self._swept: set[str] = set()
        self._partitions: dict[tuple[str, Partitions, str], Partitions] = {}

    def refresh(self) -> None:
        self.position = events.latest_id(self.ledger.instance, events.OBSERVATIONS)
        self.ledger.refresh()
        self._swept.clear()

    def state(self, asset: str, since: int | None = None) -> TableState:
        key = self.graph.key(asset)
        if asset not in self._swept:
            self._swept.add(asset)
            dead_writes.end_abandoned(self.ledger, key)
        return self.ledger.state(key, since)

    def parents(self, asset: str) -> Sequence[str]:
        if asset in self.graph.built or self.graph.deps(asset):
            return self.graph.parents(asset)
        return self.state(asset).parents

    def contracted_ancestors(self, asset: str) -> Sequence[str]:
        if not self.graph.shared:
            return self.graph.contracted_ancestors(asset)
        return [it for it in list(reachable(asset, self.parents))[1:] if self.graph.binding(it)]

    def partitions_read(self, child: str, partitions: Partitions, parent: str) -> Partitions:
        specs, question = self.graph.specs, (child, partitions, parent)
        if question not in self._partitions and parent in self.graph.deps(child):
            read = parent_partitions(self.ledger.instance, specs[child], partitions, specs[parent])
            self._partitions[question] = None if read is None else tuple(read)
        found = self._partitions.get(question)
        if child != parent:
            return found
        # A partition that reads earlier ones is no reader of itself, nor of those that were never written.
        return tuple(
            key for key in found or () if key not in (partitions or ()) and key in self.state(child).partitions
        )

    def terms(self, asset: str, reader: str) -> Terms | None:
        binding = self.graph.binding(asset)
        bookmark = (
            self.state(asset).bookmark if binding and (binding.elsewhere or may_be_stream(binding.address)) else None
        )
        return self.graph.terms(asset, reader, bookmark.waived_for(reader) if bookmark else frozenset())

    def is_view(self, asset: str) -> bool | None:
        if (declared := self.graph.is_view(asset)) is not None:
            return declared
        state = self.state(asset)
        # A view of another code location stays one until its owner says otherwise.
        known = state.shaped >= state.whole.changed or (state.is_view and asset not in self.graph.built)
        return state.is_view if state.shaped and known else None

    def ask_if_view(self, asset: str, otherwise: bool) -> bool:
        return False

    def record_views_below(self, asset: str) -> str:
        """Lets other code locations know the declared views of a table. Returns a hash of them."""
        views = {view: tuple(self.graph.parents(view)) for view in self.graph.views_below(asset)}
        found = stable_id(*sorted(views.items())) if views else ""
        for view, parents in views.items() if found != self.state(asset).views_below else ():
            if not (self.state(view).is_view and self.state(view).parents == parents):
                self.ledger.append(self.graph.key(view), Shape(view=True, parents=parents))
        return found

    def remember(self, tracer: Tracer) -> None:
        """Records what a tracer has found out about earlier builds, so that nobody has to look so far back again."""
        for (asset, causes), builds in tracer.learned.items():
            self.ledger.append(self.graph.key(asset), Trace(builds=tuple(builds), causes=causes, as_of=self.position))
            if causes and self.graph.block and not self.is_view(asset):
                record_affected(self.ledger.instance, self.graph.key(asset), refusals.affected(causes))
