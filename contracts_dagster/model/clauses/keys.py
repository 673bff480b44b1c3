"""The promises about keys: unique, primary and foreign."""

from dataclasses import dataclass

from contracts_dagster.model.clauses.clause import ColumnClause, KeyClause
from contracts_dagster.model.schema import Column, Table


class Unique(ColumnClause):
    kind = "unique"
    scope = "key"
    ignores_nulls = True

    @property
    def promise(self) -> str:
        return f"{self.subject} is unique"


class PrimaryKey(KeyClause):
    kind = "primary_key"
    scope = "key"

    @property
    def promise(self) -> str:
        return f"{self.subject} is the primary key: unique and never null"

    @property
    def labels(self) -> tuple[str, ...]:
        return ("primary key" if len(self.key) == 1 else "part of the primary key",)


@dataclass(frozen=True, kw_only=True, eq=False)
class Parent:
    """What a foreign key points to."""

    table: Table
    key: tuple[Column, ...]
    contract: str | None
    """The id of the contract that has the table. None if no contract has it: `table` then holds only the names
    from the reference, which may still be those of a table in the same database."""
    major: int | None = None

    @property
    def words(self) -> str:
        return f"{self.table.physical_name} ({', '.join(column.path for column in self.key)})"


class ForeignKey(KeyClause):
    kind = "foreign_key"
    scope = "row"
    ignores_nulls = reads_other_tables = True
    to: tuple[str, ...]
    """The references as written."""
    parent: Parent

    @property
    def promise(self) -> str:
        return f"{self.subject} is found in {self.parent.words}"

    @property
    def labels(self) -> tuple[str, ...]:
        return (f"→ {self.parent.table.physical_name}",)
