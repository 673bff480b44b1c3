"""Who depends on a contract: a `*.consumer.yaml` file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from contracts_dagster.model.contract import Contract
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.problems import ContractError
from contracts_dagster.model.validation import validate
from contracts_dagster.model.versions import Pin

_TEXT = {"type": "string", "minLength": 1}
_USE = {
    "type": "object",
    "properties": {
        "contract": _TEXT,
        "version": _TEXT,
        "columns": {"type": "array", "items": _TEXT},
        "quality": {"type": "array", "items": {"type": "object"}},
    },
    "required": ["contract", "version"],
    "additionalProperties": False,
}
_SCHEMA = {
    "type": "object",
    "properties": {
        "consumer": _TEXT,
        "owner": _TEXT,
        "description": {"type": "string"},
        "notify": {"type": "array", "items": _TEXT},
        "uses": {"type": "array", "items": _USE},
    },
    "required": ["consumer", "uses"],
    "additionalProperties": False,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Use:
    contract: str
    pin: Pin
    columns: tuple[str, ...] | None = None
    """Each as `object.column`. None is all of them."""
    quality: tuple[Mapping[str, Any], ...] = ()
    """The consumer's own ODCS quality rules, each with an `element`: `object` or `object.column`."""
    at: Pointer = ()

    def pins(self, contract: Contract) -> bool:
        return self.contract == contract.id and self.pin.allows(contract.version)

    def reads(self, table: str, path: str | None = None) -> bool:
        """Whether it uses this table, or this column of it, a column that holds it, or one inside it."""
        if self.columns is None:
            return True
        name = table if path is None else f"{table}.{path}"
        return any(_inside(name, used) or _inside(used, name) for used in self.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Consumer:
    name: str
    document: Document
    owner: str | None = None
    description: str = ""
    notify: tuple[str, ...] = ()
    uses: tuple[Use, ...] = ()


def read_consumer(document: Document) -> Consumer:
    if problems := validate(document, _SCHEMA, "a consumer file"):
        raise ContractError(*problems)
    data, uses = document.data, []
    for i, use in enumerate(data["uses"]):
        try:
            pin = Pin.parse(use["version"])
        except ValueError as error:
            problems.append(document.problem(("uses", i, "version"), f"{error}.", 'Write a pin such as "^1.0".'))
            continue
        columns = tuple(use["columns"]) if "columns" in use else None
        quality = tuple(use.get("quality", ()))
        uses.append(Use(contract=use["contract"], pin=pin, columns=columns, quality=quality, at=("uses", i)))
    if problems:
        raise ContractError(*problems)
    return Consumer(
        name=data["consumer"],
        document=document,
        owner=data.get("owner"),
        description=data.get("description", ""),
        notify=tuple(data.get("notify", ())),
        uses=tuple(uses),
    )


def _inside(name: str, holder: str) -> bool:
    return name == holder or name.startswith((f"{holder}.", f"{holder}[", f"{holder}{{"))
