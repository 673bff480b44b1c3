"""Follows what an asset reads back to the contracts: through views, and through the builds of the tables between."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from contracts_dagster.model.ledger.assessment import Demand, Findings, Reader, Terms, assess
from contracts_dagster.model.ledger.facts import Cause, Window
from contracts_dagster.model.ledger.partitions import Page
from contracts_dagster.model.ledger.parts import Build
from contracts_dagster.model.ledger.state import TableState

Partitions = tuple[str, ...] | None
"""None is all of them, or a table without any."""
MOST_CAUSES = 12
"""How many are kept with a build."""


class Lineage(Protocol):
    """The assets, and the facts about them."""

    def state(self, asset: str, since: int | None = None) -> TableState:
        """It remembers the builds and spells that had not ended by the position `since`."""

    def parents(self, asset: str) -> Sequence[str]:
        """Those through which a breach could reach it."""

    def contracted_ancestors(self, asset: str) -> Sequence[str]: ...

    def partitions_read(self, child: str, partitions: Partitions, parent: str) -> Partitions: ...

    def terms(self, asset: str, reader: str) -> Terms | None:
        """None for an asset without a contract."""

    def is_view(self, asset: str) -> bool | None:
        """None where neither its definition nor the ledger tells."""

    def ask_if_view(self, asset: str, otherwise: bool) -> bool:
        """Asks the database. `otherwise` is the answer if that fails."""


@dataclass
class Tracer:
    """One look at the facts. It keeps its answers, so make another when there are new facts."""

    lineage: Lineage
    reader: Reader
    learned: dict[tuple[str, tuple[Cause, ...]], list[tuple[str | None, int]]] = field(default_factory=dict)
    """By asset and causes, the builds whose origin is now known for certain, and was not recorded."""
    _origins: dict[tuple[str, str | None, int], Findings] = field(default_factory=dict)
    _reads: dict[object, Findings] = field(default_factory=dict)

    def read(
        self, child: str, partitions: Partitions, parent: str, window: Window | None, demand: Demand = "proof"
    ) -> Findings:
        """What is wrong with the data of one parent, as a build of these partitions of the child reads it."""
        return self._read(child, parent, self.lineage.partitions_read(child, partitions, parent), window, demand)

    def _read(self, child: str, asset: str, partitions: Partitions, window: Window | None, demand: Demand) -> Findings:
        terms, view = self.lineage.terms(asset, child), self.lineage.is_view(asset)
        # Many children of one step read the same table in the same way.
        question = (asset, partitions, window, demand, id(terms), None if view is False else child)
        if question in self._reads:
            return self._reads[question]
        found = self._reads[question] = Findings()
        state, beneath = self.lineage.state(asset, window.start if window else None), Findings()
        if terms:
            found.add(assess(state, terms, partitions, window, self.reader, demand, self._voided(terms)))
        for parent in () if view is False else self.lineage.parents(asset):
            own = self.lineage.partitions_read(asset, partitions, parent)
            beneath.add(Findings() if parent == asset else self._read(child, parent, own, window, demand))
        # Only where it would make a difference is the database asked.
        if view is None and beneath:
            view = self.lineage.ask_if_view(asset, otherwise=bool(beneath.breaches))
        if view:
            found.add(beneath)
        for partition, part in () if view else state.parts(partitions, partial(self.read_no_breach, asset)):
            for build in part.builds:
                if window.overlaps(build.start, build.until) if window else build.until is None:
                    found.add(Findings() if build.excused else self.origin(asset, partition, build), through=asset)
        return found

    def origin(self, asset: str, partition: str | None, build: Build) -> Findings:
        """The breaches that a build read."""
        if build.causes or (build.audited and build.end is None):
            return Findings(list(build.causes))
        if (asset, partition, build.start) in self._origins:
            return self._origins[asset, partition, build.start]
        found = self._origins[asset, partition, build.start] = Findings()
        window = Window(build.start, build.read_until or build.end)
        if build.traced is not None and not self._found_since(asset, build.traced, window):
            return found
        # A build that the guard saw through had verdicts on all that it read, but for scheduled rules.
        demand: Demand = "scheduled" if build.traced is not None else "best effort" if build.unguarded else "proof"
        own = None if partition is None else (partition,)
        parents = [parent for parent in self.lineage.parents(asset) if parent != asset]
        for parent in parents:
            found.add(self.read(asset, own, parent, build.read.get(parent, window), demand))
        if parents and build.end is not None and (found.breaches or not found):
            causes = tuple(dict.fromkeys(found.breaches))[:MOST_CAUSES]
            self.learned.setdefault((asset, causes), []).append((partition, build.start))
        return found

    def read_no_breach(self, asset: str, page: Page) -> bool:
        """Whether it is sure that no build in a page has an `origin`, other than under an override."""
        summary = page.summary
        if summary.affected:
            return False
        if summary.traced is not None and not self._found_since(asset, summary.traced, Window(0, summary.read_until)):
            return True
        return all(parent == asset for parent in self.lineage.parents(asset))

    def _voided(self, terms: Terms) -> dict[str, int]:
        """A foreign key can break when its parent is loaded again. One that is still loading is left alone. A row rule
        can break when the run of another partition writes where it should not, and no check has followed."""
        parents = {clause: self.lineage.state(parent) for clause, parent in terms.key_parents.items()}
        found = {clause: state.whole.changed for clause, state in parents.items() if not state.writing(None)}
        if terms.by_partition:
            parts = self.lineage.state(terms.asset).partitions.unless(lambda page: not page.summary.unchecked)
            unchecked = max((part.unchecked() for _, part in parts), default=0)
            # A foreign key is a row rule too, and the later of the two counts.
            found |= {c.name: max(unchecked, found.get(c.name, 0)) for c in terms.clauses if c.scope == "row"}
        return found

    def _found_since(self, asset: str, position: int, window: Window) -> bool:
        """Whether a breach has come to light after `position` that had begun by the end of the window."""
        states = map(self.lineage.state, self.lineage.contracted_ancestors(asset))
        discoveries = (each for state in states for each in state.discoveries.items())
        return any(at > position and window.overlaps(start, None) for start, at in discoveries)
