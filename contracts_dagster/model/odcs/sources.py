"""The custom property `sources`: where a contract's data comes from, and how far each source is trusted."""

from dataclasses import dataclass

from contracts_dagster.model.contract import Contract
from contracts_dagster.model.odcs.reading import Reading
from contracts_dagster.model.problems import Problem

_SOURCE = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 1},
        "trust": {"enum": ["high", "medium", "low"]},
        "description": {"type": "string"},
    },
    "required": ["name"],
    "additionalProperties": False,
}
_SOURCES = {"type": "array", "items": _SOURCE}


@dataclass(frozen=True, kw_only=True)
class DeclaredSource:
    name: str
    trust: str | None = None
    description: str = ""


def sources_of(contract: Contract) -> list[DeclaredSource]:
    """Empty where the property is not in our form. Another tool may use its name, so that is no error."""
    return [DeclaredSource(**entry) for entry in Reading(contract.document).setting((), "sources", _SOURCES, ())]


def source_warnings(contract: Contract) -> list[Problem]:
    reading = Reading(contract.document)
    reading.custom((), "sources", _SOURCES)
    return [Problem(p.place, f"{p.cause} The catalog leaves it out.", p.fix, "warning") for p in reading.problems]
