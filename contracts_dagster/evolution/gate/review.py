"""The changes to one major version, whom they hurt, and what its consumers are told."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff
from contracts_dagster.evolution.gate.consumers import Pinned, distinct, hurt_by, names_of
from contracts_dagster.evolution.gate.versioning import migration_note
from contracts_dagster.model.consumer import Consumer
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.durations import iso_text
from contracts_dagster.model.registry import Registry


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a proposal does to one major version of a contract."""

    event: Literal["added", "new-major", "changed", "removed"]
    contract: Contract
    """For a removed one, its last state."""
    difference: Diff | None = None
    """For a new major, from the major before it."""
    pinned: Pinned = ()
    """Who pins the version that the changes start from, at the base or now."""
    refused: tuple[Change, ...] = ()
    """The breaking changes that close the gate."""

    @property
    def old(self) -> Contract | None:
        return self.difference.old if self.difference else None

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.difference.changes if self.difference else ()

    @property
    def consumers(self) -> list[Consumer]:
        return distinct(consumer for consumer, _ in self.pinned)

    def hurt_by(self, *changes: Change) -> list[Consumer]:
        start = self.old or self.contract
        return distinct(consumer for change in changes for consumer in hurt_by(change, start, self.pinned))

    def headline(self) -> str:
        contract, old = self.contract, self.old
        name = f"{contract.id} {contract.version}"
        draft = f" ({contract.status})" if not contract.published else ""
        if old is None:
            return f"{name} is {'removed' if self.event == 'removed' else 'new'}{draft}"
        if self.event == "new-major":
            return f"{name} is a new major after {old.version}{draft}"
        if contract.status != old.status and contract.status in ("deprecated", "retired"):
            return f"{name} is {contract.status}"
        return f"{name} is edited{draft}" if old.version == contract.version else f"{name} follows {old.version}{draft}"

    def notice(self, head: Registry) -> Iterator[tuple[str, str]]:
        """What consumers need to know, as pairs of a label and a text. The text is empty where nothing is known."""
        contract, old = self.contract, self.old
        is_new = self.event != "removed" and not (old and old.version == contract.version)
        yield "Why", " ".join(r.why for r in contract.changelog if is_new and r.version == contract.version)
        ending = self.event in ("new-major", "removed") or contract.status in ("deprecated", "retired")
        affected = self.consumers if ending else self.hurt_by(*self.changes)
        if self.event != "added":
            yield "Who is affected", names_of(affected) or "No registered consumer has to act."
        if self.event == "new-major" and old:
            end = next((c.end_of_life for c in head.versions(old.id) if c.key == old.key), None)
            yield "By when", f"{old.key} ends on {iso_text(end)}." if end else f"{old.key} has no end of life yet."
            yield "How to migrate", migration_note(contract)
        elif contract.status == "deprecated" and self.event == "changed":
            end = contract.end_of_life
            yield "By when", f"{contract.key} ends on {iso_text(end)}." if end else ""
            newer = [c for c in head.versions(contract.id) if c.version > contract.version and c.status == "active"]
            yield "How to migrate", f"Move to {newer[-1].version}. {migration_note(newer[-1])}" if newer else ""
        yield "Owner", contract.owner or ""

    def to_json(self) -> dict[str, Any]:
        changes = [change.to_json() | {"hurts": [c.name for c in self.hurt_by(change)]} for change in self.changes]
        return {
            "contract": self.contract.id,
            "event": self.event,
            "old": str(self.old.version) if self.old else None,
            "version": str(self.contract.version),
            "bump": self.difference.bump if self.difference else None,
            "changes": changes,
        }
