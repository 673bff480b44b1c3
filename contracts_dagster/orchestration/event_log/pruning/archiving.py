"""Folds the old part of a table's ledger into one archive, from which any reader comes to the same answers."""

from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import dagster as dg

from contracts_dagster.model import Verdict
from contracts_dagster.model.ledger.parts import Build, Spell
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.event_log import ledger, ledger_records
from contracts_dagster.orchestration.event_log.ledger_records import Archive

IN_USE = timedelta(hours=1)
"""A reader that set out before a checkpoint was written may need the facts before it for this long."""


def next_archive(instance: dg.DagsterInstance, key: dg.AssetKey) -> Archive | None:
    """Up to the last checkpoint that all readers go by. None where there is none, or another prune is at work."""
    last = ledger_records.last_archive(instance, key)
    archive = ledger_records.archive_in(last) if last else None
    past, after = _Past(), last.up_to if last else 0
    if archive:
        past.add(archive, after)
    stale, state = set(archive.stale if archive else ()), None
    for up_to, remembered in _checkpoints(instance, key, after):
        # From one checkpoint to the next, since each remembers what a wipe or a deleted run has since taken.
        folded, facts = ledger.facts_between(instance, key, after, up_to)
        for position, fact in facts:
            if isinstance(fact, Verdict) and not folded.accepts(fact):
                stale.add(position)
            folded.apply(position, fact)
        # With the same pack, only loose parts can differ between the two.
        past.add(folded, up_to, sorted(folded.loose | remembered.loose) if folded.pack == remembered.pack else None)
        after, state = up_to, remembered
    if ledger_records.last_archive(instance, key) != last:
        return None
    if state is None:
        return archive
    state = state.unpacked()
    past.put_into(state)
    own = {it.name: getattr(state, it.name) for it in fields(state)}
    return Archive(**own, up_to=after, stale=tuple(sorted(stale)))


def _checkpoints(instance: dg.DagsterInstance, key: dg.AssetKey, after: int) -> Iterator[tuple[int, TableState]]:
    """Those that all readers know of, oldest first, each with the position that it goes up to."""
    found = ledger_records.checkpoints_in(ledger_records.events_of(instance, key, after, None))
    settled, newest = datetime.now(UTC) - IN_USE, list[ledger_records.Checkpoint]()
    for checkpoint in found:
        # Two steps may write one at the same time, and readers take the later, which need not go as far.
        if checkpoint.up_to > after and (not newest or checkpoint.up_to < newest[-1].up_to):
            newest.append(checkpoint)
    for checkpoint in reversed(newest):
        if checkpoint.at <= settled and (state := ledger_records.readable_state(instance, key, checkpoint)):
            yield checkpoint.up_to, state


class _Past:
    """The builds and spells that checkpoints forget."""

    def __init__(self) -> None:
        self._builds: dict[tuple[str | None, int], tuple[Build, int]] = {}
        self._spells: dict[tuple[str | None, int, str], tuple[Spell, int]] = {}

    def add(self, state: TableState, as_of: int, partitions: Collection[str] | None = None) -> None:
        for partition, part in state.parts(partitions):
            self._builds |= {(partition, it.start): (it, as_of) for it in part.builds if it.end is not None}
            self._spells |= {(partition, it.start, it.cause.clause): (it, as_of) for it in part.spells}

    def put_into(self, state: TableState) -> None:
        """What the state has no more was over by the checkpoint after it was last seen."""
        builds = {(partition, it.start) for partition, part in state.parts() for it in part.builds}
        spells = {(partition, it.start, it.cause.clause) for partition, part in state.parts() for it in part.spells}
        for identity, (build, as_of) in self._builds.items():
            if identity not in builds:
                state.edit(identity[0]).builds.append(replace(build, until=build.until or as_of))
        for name, (spell, as_of) in self._spells.items():
            if name not in spells:
                state.edit(name[0]).spells.append(replace(spell, end=spell.end or as_of))
        for _, part in state.parts():
            part.builds.sort(key=lambda build: build.until is None)
            part.spells.sort(key=lambda spell: spell.end is None)
