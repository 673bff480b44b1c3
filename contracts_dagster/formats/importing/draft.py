"""A contract that is being imported: ODCS as plain data, which can be written as YAML."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from contracts_dagster.formats.importing.properties import Property
from contracts_dagster.formats.serialization import to_yaml
from contracts_dagster.model import (
    Check,
    Contract,
    ContractError,
    Document,
    Place,
    Problem,
    parse_document,
    refusal,
    suggestion,
)
from contracts_dagster.model.clauses import PrimaryKey, SqlRule, Type
from contracts_dagster.model.odcs.contracts import read_contract
from contracts_dagster.model.queries.differences import rule_problems
from contracts_dagster.model.variables import references
from contracts_dagster.sources.storage.urls import is_url, parse_url, without_secrets

_ORDER = (
    *("name", "physicalName", "businessName", "description", "logicalType", "physicalType", "required", "primaryKey"),
    *("primaryKeyPosition", "unique", "classification", "logicalTypeOptions", "enum", "relationships", "quality"),
    *("tags", "customProperties", "items", "map", "properties"),
)
MOST_PROPERTIES = 20_000
"""Of one import. Types that refer to each other can multiply without bound."""
_DROPPED_WHOLE = ("enum", "required", "unique", "physicalType")
_DROPPED_IN_PART = ("quality", "relationships", "logicalTypeOptions", "slaProperties", "customProperties")


@dataclass(frozen=True)
class ImportRequest:
    """What to import."""

    source: str
    objects: tuple[str, ...] = ()
    """The tables, messages or models to take. Each format has its own default."""
    include: tuple[Path, ...] = ()
    """Folders in which Protobuf looks for imports."""
    catalog: str | None = None
    """An Iceberg catalog, by its name in PyIceberg's configuration."""
    now: datetime | None = None
    """When the rows are profiled. None takes only the schema."""
    format: str = ""
    """Its key in FORMATS, which `read_schema` fills in. For a database, that is the name of its engine."""
    dialect: str | None = None
    """Of a SQL script."""

    @property
    def path(self) -> Path:
        return Path(self.source)

    @property
    def stem(self) -> str:
        """The file's name without suffixes; for a glob, its folder's."""
        names = [part.split(".")[0] for part in reversed(Path(without_secrets(self.source)).absolute().parts)]
        return next((name for name in (re.split(r"[*?\[=]", name)[0].strip("_-/ ") for name in names) if name), "data")

    def object_name(self, default: str = "") -> str:
        """For a source of one table, which --object may name."""
        return self.objects[0] if self.objects else default or self.stem

    def unreadable(self, cause: str, line: int = 0) -> ContractError:
        return refusal(Place(without_secrets(self.source), line), cause, "Check the path and the format.")

    @staticmethod
    def server(path: str, format_: str) -> dict[str, str]:
        """The server of a contract for data files."""
        if not is_url(path):
            return {"server": "local", "type": "local", "path": path, "format": format_}
        provider = parse_url(path).provider
        type_ = "custom" if provider == "gcs" else provider
        return {"server": provider, "type": type_, "location": without_secrets(path), "format": format_}

    def text(self) -> str:
        try:
            return Path(self.source).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise refusal(self.source, f"Cannot read the file: {error.strerror}.", "Check the path.") from None
        except UnicodeDecodeError:
            raise self.unreadable("The file is not text in UTF-8.") from None

    def json(self) -> Any:
        try:
            return json.loads(self.text())
        except json.JSONDecodeError as error:
            raise self.unreadable(f"This is not valid JSON: {error.msg}.", error.lineno) from None

    def choose(self, names: Sequence[str], noun: str, default: Sequence[str] | None = None) -> list[str]:
        """The names that --object picks, with or without their qualifiers. Without it, `default` or else all."""
        if not names:
            raise refusal(self.source, f"It holds no {noun}.", "Check the source and the format.")
        chosen = []
        for wanted in self.objects:
            found = [wanted] if wanted in names else [name for name in names if name.endswith(f".{wanted}")]
            if len(found) != 1:
                cause = f"It has {'more than one' if found else 'no'} {noun} `{wanted}`."
                fix = f"Name one of: {', '.join(found)}." if found else suggestion(wanted, names)
                raise refusal(self.source, cause, fix)
            chosen += found
        return list(dict.fromkeys(chosen or default or names))


@dataclass
class Draft:
    id: str
    objects: list[Property] = field(default_factory=list)
    version: str = "1.0.0"
    owner: str | None = None
    top: dict[str, Any] = field(default_factory=dict)
    """Further keys of the contract: `servers`, `slaProperties`."""
    notes: list[str] = field(default_factory=list)
    """What the source says and the contract does not, and what the user should look at."""
    data: dict[str, Any] = field(default_factory=dict)
    """By object name, where the source has rows: a path, or a function that gives an Arrow table."""
    profiled: bool = False
    """Whether the format has profiled them itself, as a database does."""

    def text(self) -> str:
        head = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": self.id, "version": self.version}
        team = {"team": {"name": self.owner}} if self.owner else {}
        top = {key: value for key, value in self.top.items() if value}
        return to_yaml(head | {"status": "active"} | team | top | {"schema": [_tidy(o) for o in self.objects]})

    def contract(self, file: str = "the imported contract") -> Contract:
        """The draft as a contract. A constraint that ODCS would refuse is left out, with a note."""
        while True:
            document = parse_document(self.text(), file)
            try:
                contract = read_contract(document)
                if not (problems := contract.faults or _unreadable_rules(contract)):
                    self.notes += [note for note in _variable_notes(document) if note not in self.notes]
                    return contract
            except ContractError as error:
                problems = error.problems
            if not self.drop(document, problems[0].place, problems[0].cause):
                raise ContractError(*(replace(problem, place=Place(file)) for problem in problems))

    def withdraw(self, contract: Contract, failed: Sequence[Check]) -> bool:
        """Removes the clauses of failed checks. `contract` is the draft as it stands. False if none was removed."""
        before = self.text()
        # From the end, so that no removal moves what is yet to be removed.
        for check in sorted(failed, key=lambda check: check.clause.place, reverse=True):
            clause, lead = check.clause, "it" if check.status == "error" else "the data breaks it:"
            reason = f"{lead} {check.message}"
            if not isinstance(clause, Type | PrimaryKey):
                self.drop(contract.document, clause.place, reason)
                continue
            self.notes.append(f"{clause.object}.{clause.name}: loosened, since {reason}")
            for column in clause.columns:
                entry: Any = reduce(getitem, column.at[1:], self.objects)  # type: ignore[arg-type]
                if isinstance(clause, PrimaryKey):
                    entry |= {"primaryKey": False, "primaryKeyPosition": None}
                elif not entry.pop("physicalType", None):
                    entry |= dict.fromkeys(("logicalType", "logicalTypeOptions", "enum", "properties", "items", "map"))
        return self.text() != before

    def drop(self, document: Document, place: Place, reason: str) -> bool:
        """Removes the constraint that stands at this place in the draft's text. False if none does."""
        at = max((at for at, line in document.lines.items() if line == place.line), key=len, default=())
        holder: Any = {"schema": self.objects, **self.top}
        names = []
        for depth, step in enumerate(at):
            if step in _DROPPED_WHOLE or (step in _DROPPED_IN_PART and depth == len(at) - 1):
                holder.pop(step, None)
            elif step in _DROPPED_IN_PART:
                del holder[step][at[depth + 1]]
            else:
                holder = holder[step]
                names += [holder["name"]] if isinstance(holder, dict) and "name" in holder else []
                continue
            self.notes.append(f"{'.'.join(names) or self.id}: left out of `{step}`: {reason}")
            return True
        return False


def _unreadable_rules(contract: Contract) -> tuple[Problem, ...]:
    rules = (clause for clause in contract.clauses if isinstance(clause, SqlRule))
    return tuple(problem for rule in rules for problem in rule_problems(rule, contract) if problem.level == "error")


def _variable_notes(document: Document) -> list[str]:
    """A note for each `${NAME}`. In the source it may have been plain text, and ODCS has no way to say so."""
    found = (reference[0] for at, reference in references(document.data.get("schema")) if "description" not in at)
    return [f"{each} is a variable in ODCS, and is read from the environment" for each in dict.fromkeys(found)]


def contract_id(name: str) -> str:
    """`OrderEvents` and `order_events` as `order-events`."""
    return re.sub(r"[\W_]+", "-", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", name)).strip("-").lower() or "contract"


def draft_for_package(package: str, name: str) -> Draft:
    """An empty draft with the id and major of a package such as `orders.v2`, or else with `name` as its id."""
    if found := re.fullmatch(r"(?:.*\.)?([^.]+)\.v([0-9]{1,9})", package):
        return Draft(contract_id(found[1]), version=f"{int(found[2])}.0.0")
    return Draft(contract_id(name))


def _tidy(entry: Property) -> Property:
    """A property without its empty keys, and with the rest in a fixed order."""
    keys = sorted((key for key in entry if entry[key]), key=lambda key: _ORDER.index(key) if key in _ORDER else 14)
    tidy = {key: entry[key] for key in keys}
    if "properties" in tidy:
        tidy["properties"] = [_tidy(child) for child in tidy["properties"]]
    if "items" in tidy:
        tidy["items"] = _tidy(tidy["items"])
    if "map" in tidy:
        tidy["map"] = {side: _tidy(child) for side, child in tidy["map"].items()}
    return tidy
