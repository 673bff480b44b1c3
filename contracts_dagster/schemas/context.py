"""The state of one export. It tracks which clauses the format has carried, so that all others are listed as lost."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from contracts_dagster.model import Column, Contract, Dialect, Pointer, Step, Table, clauses, refusal
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.types import NESTED, ColumnType, DeclaredType, TypeMap, declared_type
from contracts_dagster.model.types.widening import nearest_type
from contracts_dagster.schemas.names import is_identifier

AnyClause = TypeVar("AnyClause", bound=Clause)
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a JSON document of the wrong shape raises."""

# Keys that say what a contract is, or that became columns and clauses, which are accounted for one by one.
_NOT_METADATA = {
    *("apiVersion", "kind", "id", "version", "status", "schema", "slaProperties", "slaDefaultElement", "name"),
    *("physicalName", "logicalType", "physicalType", "logicalTypeOptions", "required", "unique", "primaryKey"),
    *("primaryKeyPosition", "enum", "quality", "relationships", "properties", "items", "map", "customProperties"),
}
_VECTOR_ITEMS = {"float64": "DOUBLE", "int8": "TINYINT", "uint8": "UTINYINT", "binary": "UTINYINT"}
_VECTOR_NOTES = ("distanceMetric", "embeddingModel", "embeddingModelVersion", "normalized")


@dataclass(frozen=True)
class ExportedFile:
    content: bytes
    filename: str
    lost: tuple[str, ...]
    """What the contract says and the content does not, one sentence each."""


class ExportContext:
    """What a format is asked to write, and what it has carried of that so far."""

    def __init__(
        self,
        contract: Contract,
        tables: Sequence[Table],
        dialect: Dialect,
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
        """The clauses of one class on a column, or anywhere in a table."""
        found = self.contract.clauses_of(subject) if isinstance(subject, Table) else self._clauses[subject]
        return [clause for clause in found if isinstance(clause, type_)]

    def blocking_clauses(self, column: Column) -> Iterator[tuple[Clause, list[Clause]]]:
        """The clauses that may be constraints, as one bad row rejects a load, each with its `equivalent_clauses`."""
        for clause in self._clauses[column]:
            if isinstance(clause, clauses.Type):
                continue
            if clause.blocking and not clause.schedule:
                yield clause, equivalent_clauses(clause)
            elif clause.severity != "error":
                self.lose(clause, "it only warns, and a constraint would reject the row")

    def carry(self, *carried: Clause) -> None:
        self._carried.update(carried)

    def lose(self, clause: Clause, reason: str) -> None:
        self._carried.discard(clause)
        self._reasons[clause] = reason

    def note(self, subject: Column | Table, text: str) -> None:
        """Lists a difference from the contract that belongs to no clause."""
        if isinstance(subject, Table):
            self._notes.append(f"{subject.name}: {text}")
        elif subject in self._tables:
            self._notes.append(f"{self._tables[subject].name}.{subject.path}: {text}")

    def required(self, column: Column) -> bool:
        """Whether the column is required. Like the methods below, it marks what it returns as carried."""
        self.carry(*self.clauses(column, clauses.Required))
        return column.required

    def description(self, subject: Column | Table) -> str:
        self._described.add(subject)
        return subject.description.strip()

    def described(self, subject: Column | Table, key: str = "description") -> dict[str, Any]:
        return {key: text} if (text := self.description(subject)) else {}

    def dotted_name(self, subject: Column | Table, key: str, default: str, noun: str, example: str) -> str:
        """The full name of a type: the one in the custom property `key`, or else the default."""
        name = self.custom(subject, key) or default
        if not isinstance(name, str) or not all(map(is_identifier, name.split("."))):
            cause = f"`{name}` is not {noun}."
            raise refusal(self.contract.document.place(subject.at), cause, f"Write `{key}` like {example}.")
        return name

    def custom(self, subject: Column | Table, name: str) -> Any:
        self._read.add(name)
        return custom_property(self.contract, subject.at, name)

    def choose_type(self, column: Column, types: TypeMap, *, also: Collection[str] = ()) -> ColumnType:
        """The nearest of a format's types. The column's `type` clause is carried if that type says all of it.

        `also` names the details that the format states beside the type, such as `length`.
        """
        wanted = column.storage
        stored = nearest_type(wanted, types)
        word = types.spell(stored)
        if wanted.word == "any" and stored != wanted:
            self.note(column, f"it has no type that is known here, and is written as {word}")
        if wanted.word == "array" and column.type.logical == "array" and not column.items:
            self.note(column, "it does not declare its `items`, so they have no type of their own")
        omitted = [words for detail, words in _details(column, wanted).items() if detail not in also]
        for clause in self.clauses(column, clauses.Type):
            if stored != wanted and wanted.word != "any":
                self.lose(clause, f"written as {word}")
            elif omitted:
                self.lose(clause, f"written as {word}, without {' or '.join(omitted)}")
            else:
                self.carry(clause)
        return stored

    def items(self, column: Column) -> Column:
        """A list's items, also where the contract only implies them."""
        if column.items:
            return column.items
        steps = (*column.steps, Step("item"))
        items = Column(name="", physical_name="", path=f"{column.path}[]", steps=steps, type=DeclaredType())
        if column.type.logical != "vector":
            return items
        element = self.contract.document.get((*column.at, "logicalTypeOptions", "elementType"))
        type_ = declared_type(None, _VECTOR_ITEMS.get(element, "REAL"), {})
        return replace(items, required=True, type=replace(type_, physical=None))

    def lost(self) -> tuple[str, ...]:
        lines = []
        for clause in (clause for table in self.tables for clause in self.contract.clauses_of(table)):
            if clause not in self._carried:
                reason = f" ({self._reasons[clause]})" if clause in self._reasons else ""
                lines.append(f"{clause.object}.{_label(clause)}: {clause.promise}{reason}")
        for table in self.tables:
            if table.window:
                lines.append(f"{table.name}.window: row rules cover only {table.window.words} (here they cover all)")
        checked = {clause.at for clause in self.contract.clauses}
        levels = [level.property for level in self.contract.service_levels if level.at not in checked]
        extras = {"service levels": levels, "metadata": sorted(self._metadata())}
        rest = [f"{label}: {', '.join(dict.fromkeys(names))}" for label, names in extras.items() if names]
        return tuple(dict.fromkeys((*lines, *self._notes, *rest)))

    def _metadata(self) -> Iterator[str]:
        subjects: list[Column | Table] = [*self.tables, *self._tables]
        listed = {clause.at for clause in self.contract.clauses}
        for subject in (None, *subjects):
            entry = self.contract.document.get(subject.at if subject else ())
            if not isinstance(entry, dict):
                continue
            for key in entry.keys() - _NOT_METADATA:
                if key == "description" and subject in self._described:
                    continue
                if entry[key] and entry[key] != -1:
                    yield key if subject else f"the contract's {key}"
            for i, custom in enumerate(entry.get("customProperties") or ()):
                name, at = custom["property"], (*(subject.at if subject else ()), "customProperties", i)
                is_window = name == "window" and isinstance(subject, Table) and subject.window
                if name not in self._read and at not in listed and not is_window:
                    yield name
            yield from (key for key in _VECTOR_NOTES if key in (entry.get("logicalTypeOptions") or ()))
            if any(value.keys() - {"value", "customProperties"} for value in entry.get("enum") or ()):
                yield "notes on enum values"


def equivalent_clauses(clause: Clause) -> list[Clause]:
    """A metric that must be 0 is another spelling of `required`, `unique`, `enum` or `pattern`."""
    if not (isinstance(clause, clauses.Metric) and len(clause.key) == 1 and clause.tolerates_none):
        return [clause]
    same: dict[str, Any] = {"name": clause.name, "object": clause.object, "column": clause.key[0]}
    if clause.metric == "nullValues" or (clause.metric == "missingValues" and not clause.values):
        return [clauses.Required(**same)]
    if clause.metric == "duplicateValues":
        return [clauses.Unique(**same)]
    parts: list[Clause] = []
    if clause.metric == "invalidValues":
        parts += [clauses.Enum(**same, values=clause.values)] if clause.values else []
        parts += [clauses.Pattern(**same, pattern=clause.pattern)] if clause.pattern else []
    return parts or [clause]


def custom_property(contract: Contract, at: Pointer, name: str) -> Any:
    entry = contract.document.get(at) if at else None
    customs = (entry.get("customProperties") if isinstance(entry, dict) else None) or ()
    return next((custom.get("value") for custom in customs if custom.get("property") == name), None)


def _label(clause: Clause) -> str:
    """The check's name, but with the column's own path where that name holds a hash of it."""
    own = clause.column and clause.name.endswith(f".{clause.kind}") and clause.at == clause.column.at
    return f"{clause.column.path}.{clause.kind}" if own and clause.column else clause.name


def _details(column: Column, stored: ColumnType) -> dict[str, str]:
    """What a declared type promises beyond its storage type, each with the words for its loss."""
    type_, written = column.type, (column.type.physical or "").strip().lower()
    unsized = stored.word == "float64" and written in ("decimal", "numeric", "number")
    opaque = type_.opaque is not None and stored.word not in ("any", "uuid", "binary", "json", *NESTED)
    details = {
        "length": type_.length is not None and "its length",
        "dimensions": type_.dimensions is not None and "its dimensions",
        "format": type_.format is not None and "its spelling in text",
        "zone": type_.default_timezone != "UTC" and f"its default zone {type_.default_timezone}",
        "offset": type_.logical == "time" and (type_.zoned or "timetz" in written) and "its offset",
        "whole": type_.logical == "integer" and bool(stored.scale) and "the promise of whole numbers",
        "nanoseconds": type_.nanoseconds and "nanoseconds",
        "exact": unsized and "exact digits, for which it needs a DECIMAL(p,s)",
        "range": (type_.integer_bits or 0) > (stored.bits or 128) and "its values beyond 64 bits",
        "opaque": opaque and f"its physical type {type_.physical}",
    }
    return {detail: words for detail, words in details.items() if isinstance(words, str)}
