"""What a branch does to the values that main has published, and whether its changelog says so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from contracts_dagster.checks.builds.comparison import ChangedColumn, Comparison
from contracts_dagster.evolution.gate.consumers import Pinned, distinct, names_of
from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.snippets import restated_yaml
from contracts_dagster.model import Consumer, Contract, Table, counted
from contracts_dagster.model.odcs.references import find_element


@dataclass(frozen=True, kw_only=True)
class ComparedTable:
    old: Contract
    contract: Contract
    table: Table
    outcome: Comparison | str
    """Or why the builds could not be compared."""
    pinned: Pinned
    also: tuple["ComparedTable", ...] = ()
    """The same outcome for each older major that shares the table. Each must announce a restatement itself."""

    @property
    def changed(self) -> Sequence[ChangedColumn]:
        return () if isinstance(self.outcome, str) else self.outcome.changed

    def hurt_by(self, path: str | None) -> list[Consumer]:
        own = (consumer for consumer, use in self.pinned if use.reads_in(self.old, self.table.name, path))
        return distinct([*own, *(consumer for other in self.also for consumer in other.hurt_by(path))])

    def is_announced(self, change: ChangedColumn) -> bool:
        """By a new minor version, which lists the column, a column that holds it, or the table."""
        was, path = self.old.version, change.column.path
        if (self.contract.version.major, self.contract.version.minor) <= (was.major, was.minor) and was.released:
            return False
        names = (name for release in self.contract.releases_after(was) for name in release.restated)
        found = filter(None, (find_element(self.contract.document, [self.table], name) for name in names))
        return any(column is None or any(part.path == path for part in column.walk()) for _, column in found)

    def words(self, change: ChangedColumn) -> str:
        return f"{self.table.name}.{change.column.path} {change.words}.{self._hurts(change.column.path)}"

    def summary(self) -> str:
        name, found = self.table.name, self.outcome
        if isinstance(found, str) or not found.key:
            return f"{name} has no primary key in both builds, so only its totals were compared."
        return f"{name} was compared by {', '.join(found.key)}: {counted(found.shared_rows or 0, 'shared row')}."

    def objections(self) -> Iterator[Objection]:
        document, name, found = self.contract.document, self.table.name, self.outcome
        if isinstance(found, str):
            cause = f"{name} could not be compared with main's build: {found.rstrip('.')}."
            fix = "Build it on both sides, or name just the tables that main has: `--against TABLE=PATH`."
            yield Objection("not-compared", document.problem(self.table.at, cause, fix))
            return
        unannounced = [change for change in found.changed if not self.is_announced(change)]
        paths = [f"{name}.{change.column.path}" for change in unannounced if change.certain]
        for change in unannounced:
            if change.certain:
                yield Objection(
                    "values-changed", document.problem(change.column.at, self.words(change), self._fix(paths))
                )
            else:
                fix = "Rows that came or went may explain it. With a key that both builds share, the gate can tell."
                yield Objection("values-changed", document.warning(change.column.at, self.words(change), fix))
        for other in self.also:
            yield from (it for it in other.objections() if it.rule == "values-changed" and it.closes_the_gate)
        if found.lost_rows:
            cause = f"{name} lacks {found.lost_rows:,} of the {counted(found.old_rows, 'row')} that main has."
            fix = "See that both were built from the same input, and that no filter or join drops them."
            yield Objection("rows-lost", document.warning(self.table.at, cause + self._hurts(None), fix))
        for words in found.left_out:
            yield Objection("not-compared", document.warning(self.table.at, f"In {name}, {words}.", ""))

    def to_json(self) -> dict[str, Any]:
        found = None if isinstance(self.outcome, str) else self.outcome
        columns = [
            {"column": change.column.path, "rows": change.rows, "restated": self.is_announced(change)}
            | {"message": self.words(change), "hurts": [it.name for it in self.hurt_by(change.column.path)]}
            for change in self.changed
        ]
        counts = {key: getattr(found, key, None) for key in ("key", "old_rows", "new_rows", "shared_rows", "lost_rows")}
        head = {"contract": self.contract.id, "version": str(self.contract.version), "object": self.table.name}
        return head | counts | {"columns": columns}

    def _hurts(self, path: str | None) -> str:
        return f" Hurts: {names}." if (names := names_of(self.hurt_by(path))) else ""

    def _fix(self, paths: Sequence[str]) -> str:
        version = max(self.contract.version, self.old.version.bumped("minor"))
        return (
            "If the meaning changed, undo it here and publish a new major. If it differs in every build, mark it "
            f"`volatile`. If the old values were wrong, set `version: {version}` and say so "
            + restated_yaml(self.contract, version, paths)
        )
