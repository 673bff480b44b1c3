"""Reads values from a validated document, and collects every problem instead of stopping at the first."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any
from zoneinfo import ZoneInfo

from contracts_dagster.model.clauses import Value
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.problems import ContractError, Problem
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.types import DeclaredType
from contracts_dagster.model.validation import Schema, validate

Node = Mapping[str, Any]
_FLAG = {"type": "boolean"}


@dataclass(frozen=True)
class Reader:
    document: Document
    problems: list[Problem] = field(default_factory=list)
    resolving: bool = False
    """Whether variables have their values. If not, a clause that has one cannot be checked."""
    faults: list[Problem] = field(default_factory=list)
    """The errors that stop no run."""
    errors_at: dict[Problem, Pointer] = field(default_factory=dict)
    """Where those of `problems` are that may cost only one clause."""
    unknown: dict[Pointer, Any] = field(default_factory=dict)
    """What was taken out of the document to make it valid."""

    def error(self, at: Pointer, cause: str, fix: str) -> None:
        """Records an error. Inside a clause it makes only that clause unreadable; elsewhere it refuses the file."""
        self.problems.append(self.document.problem(at, cause, fix))
        self.errors_at[self.problems[-1]] = at

    def refuse(self, at: Pointer, cause: str, fix: str) -> None:
        """Records an error that refuses the whole file, even inside a clause."""
        self.problems.append(self.document.problem(at, cause, fix))

    def warn(self, at: Pointer, cause: str, fix: str) -> None:
        self.problems.append(self.document.warning(at, cause, fix))

    def raise_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.level == "error"]:
            raise ContractError(*sorted(dict.fromkeys([*errors, *self.faults]), key=lambda problem: problem.place))

    def entries(self, at: Pointer, key: str) -> Iterator[tuple[Pointer, Node]]:
        """The mappings in the list under `key`. Those that were dropped as invalid are skipped."""
        for i, entry in enumerate(self.document.get((*at, key)) or ()):
            if isinstance(entry, dict):
                yield (*at, key, i), entry

    def custom_values(self, at: Pointer, name: str) -> list[Pointer]:
        """The pointer to the value of each custom property of this name."""
        entries = self.entries(at, "customProperties") if self.document.mapping(at) else ()
        return [(*where, "value") for where, entry in entries if entry["property"] == name]

    def custom(self, at: Pointer, name: str, schema: Schema) -> Pointer | None:
        """The pointer to the value of one of our custom properties, if it is there and valid."""
        found = self.custom_values(at, name)
        for repeat in found[1:]:
            self.error(repeat, f"The custom property `{name}` is set twice.", "Keep one of them.")
        if not found:
            return None
        problems = validate(self.document, schema, f"`{name}`", found[0])
        self.problems.extend(problems)
        return None if problems else found[0]

    def setting(self, at: Pointer, name: str, schema: Schema, default: Any = None) -> Any:
        where = self.custom(at, name, schema)
        return self.document.get(where) if where else default

    def blocking(self, at: Pointer, default: bool) -> bool:
        return bool(self.setting(at, "blocking", _FLAG, default))

    def identity(self, at: Pointer, table: Table, column: Column | None, label: str) -> dict[str, Any]:
        """The fields of a clause that say which one it is and where it was written."""
        place = self.document.place(at)
        return {"name": check_name(column, label), "object": table.name, "column": column, "place": place, "at": at}

    def text(self, at: Pointer) -> str:
        """A scalar as it was written."""
        value = self.document.get(at)
        return value if isinstance(value, str) else self.document.spellings.get(at, str(value))

    def number(self, at: Pointer) -> Decimal:
        """Exactly as written: 0.1 is one tenth. Raises ValueError."""
        value = self.document.get(at)
        try:
            number = Decimal(value if isinstance(value, int) else self.text(at))
        except InvalidOperation:
            raise ValueError from None
        if not number.is_finite() or abs(number.adjusted()) > 400:
            raise ValueError
        return number

    def value(self, at: Pointer, type_: DeclaredType) -> Value:
        """A scalar as a value of a column's type. Raises ValueError if it is none."""
        value, text = self.document.get(at), self.text(at)
        if value is None or isinstance(value, dict | list):
            raise ValueError
        match type_.logical:
            case "string":
                return text
            case "integer" | "number" if not isinstance(value, bool):
                return self.number(at)
            case "boolean" if text.lower() in ("true", "false"):
                return text.lower() == "true"
            case "date" if (day := datetime.fromisoformat(text)).time() == time():
                return date(day.year, day.month, day.day)
            case "timestamp":
                moment = datetime.fromisoformat(text)
                return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(type_.default_timezone))
            case "time":
                return time.fromisoformat(text)
            case None:
                return value if isinstance(value, str | bool) else self.number(at)
        raise ValueError


def is_timezone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


def check_name(column: Column | None, label: str) -> str:
    """Dagster keeps a check's history by name, so no threshold, position or other rule affects it."""
    label = re.sub(r"[^A-Za-z0-9_]", "_", label)
    if column is None:
        return label
    safe = re.sub(r"[^A-Za-z0-9_.]", "_", column.path)
    return f"{safe}.{label}" if safe == column.path else f"{safe}_{short_hash(column.path)}.{label}"


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:6]
