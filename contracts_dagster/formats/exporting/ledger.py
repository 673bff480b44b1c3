"""An export in the making. Its ledger lists every promise that the format did not take, so none is lost in silence."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from contracts_dagster.formats.kinds import NESTED, Kind, kind_of, nearest_kind
from contracts_dagster.model import clauses
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.schema import Column, Step, Table
from contracts_dagster.model.types.declared import DeclaredType, declared_type

AnyClause = TypeVar("AnyClause", bound=Clause)

# Keys that say what a contract is, or that became columns and clauses, which are accounted for one by one.
_ACCOUNTED = {
    *("apiVersion", "kind", "id", "version", "status", "schema", "slaProperties", "slaDefaultElement", "name"),
    *("physicalName", "logicalType", "physicalType", "logicalTypeOptions", "required", "unique", "primaryKey"),
    *("primaryKeyPosition", "enum", "quality", "relationships", "properties", "items", "map", "customProperties"),
}
_VECTOR_ITEMS = {
    "float64": declared_type("number", None, {"format": "f64"}),
    "int8": declared_type("integer", None, {"format": "i8"}),
    "uint8": declared_type("integer", None, {"format": "u8"}),
    "binary": declared_type("integer", None, {"format": "u8"}),
}
_VECTOR_NOTES = ("distanceMetric", "embeddingModel", "embeddingModelVersion", "normalized")


@dataclass(frozen=True)
class Binding:
    content: bytes
    filename: str
    lost: tuple[str, ...]
    """What the contract says and the content does not, one sentence each."""


class Ledger:
    """What a format is asked to write, and what it has carried of that so far."""

    def __init__(
        self,
        contract: Contract,
        tables: Sequence[Table],
        dialect: str = "duckdb",
        earlier: Sequence[Contract] = (),
        published: str | None = None,
    ) -> None:
        self.contract, self.tables, self.dialect = contract, tables, dialect
        self.earlier, self.published = earlier, published
        self._carried: set[Clause] = set()
        self._reasons: dict[Clause, str] = {}
        self._notes: list[str] = []
        self._described: set[Column | Table] = set()
        self._read: set[str] = set()
        self._tables = {column: table for table in tables for column in table.walk()}
        self._clauses: dict[Column | None, list[Clause]] = defaultdict(list)
        for clause in contract.clauses:
            self._clauses[clause.column].append(clause)

    def clauses(self, subject: Column | Table, type_: type[AnyClause]) -> list[AnyClause]:
        """Those of a column, or all of a table's."""
        found = self.contract.clauses_of(subject) if isinstance(subject, Table) else self._clauses[subject]
        return [clause for clause in found if isinstance(clause, type_)]

    def carry(self, *carried: Clause) -> None:
        self._carried.update(carried)

    def excuse(self, clause: Clause, reason: str) -> None:
        self._carried.discard(clause)
        self._reasons[clause] = reason

    def note(self, subject: Column | Table, text: str) -> None:
        """A difference that is no clause's."""
        if isinstance(subject, Table):
            self._notes.append(f"{subject.name}: {text}")
        elif subject in self._tables:
            self._notes.append(f"{self._tables[subject].name}.{subject.path}: {text}")

    def required(self, column: Column) -> bool:
        self.carry(*self.clauses(column, clauses.Required))
        return column.required

    def description(self, subject: Column | Table) -> str:
        self._described.add(subject)
        return subject.description.strip()

    def custom(self, subject: Column | Table, name: str) -> Any:
        self._read.add(name)
        return custom_property(self.contract.document.get(subject.at) if subject.at else None, name)

    def store(self, column: Column, types: Mapping[str, str], *, also: Collection[str] = (), digits: int = 38) -> Kind:
        """Chooses among the kinds that a format has, and settles the column's `type` clause by that choice.

        `types` gives the format's word for each kind, `also` the details of a type that it says too, and `digits` the
        greatest precision of its decimals.
        """
        wanted = kind_of(column)
        kind = nearest_kind(wanted, types, digits)
        word = types[kind.name].format(kind)
        if wanted.name == "any" and kind != wanted:
            self.note(column, f"it has no type that is known here, and is written as {word}")
        if wanted.name == "list" and column.type.logical == "array" and not column.items:
            self.note(column, "it does not declare its `items`, so they have no type of their own")
        unsaid = [words for detail, words in _details(column, wanted).items() if detail not in also]
        for clause in self.clauses(column, clauses.Type):
            if kind != wanted and wanted.name != "any":
                self.excuse(clause, f"written as {word}")
            elif unsaid:
                self.excuse(clause, f"written as {word}, without {' or '.join(unsaid)}")
            else:
                self.carry(clause)
        return kind

    def items(self, column: Column) -> Column:
        """A list's items, also where the contract only implies them."""
        if column.items:
            return column.items
        steps = (*column.steps, Step("item"))
        items = Column(name="", physical_name="", path=f"{column.path}[]", steps=steps, type=DeclaredType())
        if column.type.logical != "vector":
            return items
        element = self.contract.document.get((*column.at, "logicalTypeOptions", "elementType"))
        return replace(
            items, required=True, type=_VECTOR_ITEMS.get(element, declared_type("number", None, {"format": "f32"}))
        )

    def lost(self) -> tuple[str, ...]:
        promises = [clause for table in self.tables for clause in self.contract.clauses_of(table)]
        lines = [
            f"{clause.object}.{_label(clause)}: {clause.promise}"
            + (f" ({self._reasons[clause]})" if clause in self._reasons else "")
            for clause in promises
            if clause not in self._carried
        ]
        checked = {clause.at for clause in self.contract.clauses}
        levels = [level.property for level in self.contract.service_levels if level.at not in checked]
        extras = {"service levels": levels, "metadata": sorted(self._metadata())}
        rest = [f"{label}: {', '.join(dict.fromkeys(names))}" for label, names in extras.items() if names]
        return tuple(dict.fromkeys((*lines, *self._notes, *rest)))

    def _metadata(self) -> Iterator[str]:
        subjects: list[Column | Table] = [*self.tables, *self._tables]
        for subject in (None, *subjects):
            entry = self.contract.document.get(subject.at if subject else ())
            if not isinstance(entry, dict):
                continue
            for key in entry.keys() - _ACCOUNTED:
                if key == "description" and subject in self._described:
                    continue
                if entry[key] and entry[key] != -1:
                    yield key if subject else f"the contract's {key}"
            yield from {custom["property"] for custom in entry.get("customProperties") or ()} - self._read
            yield from (key for key in _VECTOR_NOTES if key in (entry.get("logicalTypeOptions") or ()))
            if any(value.keys() - {"value", "customProperties"} for value in entry.get("enum") or ()):
                yield "notes on enum values"


def custom_property(entry: Any, name: str) -> Any:
    customs = (entry.get("customProperties") if isinstance(entry, dict) else None) or ()
    return next((custom.get("value") for custom in customs if custom.get("property") == name), None)


def _label(clause: Clause) -> str:
    """Its check's name, but with the column as the contract spells it where the name has a hash for that."""
    own = clause.column and clause.name.endswith(f".{clause.kind}") and clause.at == clause.column.at
    return f"{clause.column.path}.{clause.kind}" if own and clause.column else clause.name


def _details(column: Column, kind: Kind) -> dict[str, str]:
    """What a type promises beyond its kind."""
    type_, written = column.type, (column.type.physical or "").strip().lower()
    details = {
        "length": type_.length is not None and "its length",
        "dimensions": type_.dimensions is not None and "its dimensions",
        "format": type_.format is not None and "its spelling in text",
        "zone": type_.default_timezone != "UTC" and f"its default zone {type_.default_timezone}",
        "offset": type_.logical == "time" and (type_.zoned or "timetz" in written) and "its offset",
        "whole": type_.logical == "integer" and kind.scale > 0 and "the promise of whole numbers",
        "nanoseconds": written in ("timestamp_ns", "timestamp(9)") and "nanoseconds",
        "exact": kind.name == "float64"
        and written in ("decimal", "numeric", "number")
        and "exact digits, for which it needs a DECIMAL(p,s)",
        "opaque": type_.opaque is not None
        and kind.name not in ("any", "uuid", "binary", "json", *NESTED)
        and f"its physical type {type_.physical}",
    }
    return {detail: words for detail, words in details.items() if isinstance(words, str)}
