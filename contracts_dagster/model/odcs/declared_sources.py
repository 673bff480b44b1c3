"""The custom property `sources`: where a contract's data comes from, and how far each source is trusted."""

from dataclasses import dataclass

from contracts_dagster.model.contract import Contract
from contracts_dagster.model.odcs.reader import Reader
from contracts_dagster.model.problems import Problem
from contracts_dagster.model.validation import STRING, TEXT, list_of, mapping_of

_SOURCES = list_of(mapping_of("name", name=TEXT, trust={"enum": ["high", "medium", "low"]}, description=STRING))


@dataclass(frozen=True, kw_only=True)
class DeclaredSource:
    name: str
    trust: str | None = None
    description: str = ""


def sources_of(contract: Contract) -> list[DeclaredSource]:
    """Empty where the property is not in our form. Another tool may use its name, so that is no error."""
    return [DeclaredSource(**entry) for entry in Reader(contract.document).setting((), "sources", _SOURCES, ())]


def source_warnings(contract: Contract) -> list[Problem]:
    reader = Reader(contract.document)
    reader.custom((), "sources", _SOURCES)
    return [Problem(p.place, f"{p.cause} The catalog leaves it out.", p.fix, "warning") for p in reader.problems]
