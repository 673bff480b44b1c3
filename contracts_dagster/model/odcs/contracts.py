"""An ODCS document becomes a Contract."""

from collections.abc import Iterable, Iterator
from typing import get_args

from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.contract import Compatibility, Contract, Release, Server, Support
from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.odcs.constraints import column_constraints, table_constraints
from contracts_dagster.model.odcs.quality_rule import QualityRule
from contracts_dagster.model.odcs.reading import Reading
from contracts_dagster.model.odcs.relationships import foreign_keys, linked
from contracts_dagster.model.odcs.rules import rule_clause
from contracts_dagster.model.odcs.service_levels import read_service_levels, service_level_clauses
from contracts_dagster.model.odcs.standard import conform
from contracts_dagster.model.odcs.tables import read_tables
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.versions import Version

_COMPATIBILITY = {"enum": [spelling for mode in get_args(Compatibility) for spelling in (mode, mode.upper())]}
_RELEASE = {
    "type": "object",
    "properties": {
        "version": {"type": ["string", "number"]},
        "why": {"type": "string"},
        "migration": {"type": "string"},
        "editorial": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["version"],
    "additionalProperties": False,
}
_CHANGELOG = {"type": "array", "items": _RELEASE}


def read_contract(document: Document) -> Contract:
    """Raises ContractError with every error. Foreign keys into other contracts are linked by the registry."""
    reading = Reading(document, conform(document))
    data, tables = document.data, read_tables(reading)
    levels = read_service_levels(reading, tables)
    clauses = [clause for table in tables for clause in _clauses(reading, table)]
    clauses += [clause for level in levels for clause in service_level_clauses(reading, tables, level)]
    if not data["id"].strip():
        reading.error(("id",), "The contract's `id` is empty.", "Give it a name that never changes.")
    refuse_shared_names(reading, clauses)
    contract = Contract(
        id=data["id"],
        version=_version(reading, ("version",)),
        document=document,
        status=data.get("status", "active").strip().lower(),
        name=data.get("name", ""),
        purpose=data.get("description", {}).get("purpose", "").strip(),
        owner=_owner(reading),
        tables=tables,
        clauses=tuple(clauses),
        service_levels=levels,
        support=tuple(_support(reading)),
        servers=tuple(_servers(reading)),
        compatibility=reading.setting((), "compatibility", _COMPATIBILITY, "forward").lower(),
        changelog=tuple(_changelog(reading)),
        warnings=tuple(dict.fromkeys(problem for problem in reading.problems if problem.level == "warning")),
    )
    reading.raise_errors()
    return linked(contract, ())


def refuse_shared_names(reading: Reading, clauses: Iterable[Clause]) -> None:
    first: dict[tuple[str, str], Clause] = {}
    for clause in clauses:
        earlier = first.setdefault((clause.object, clause.name), clause)
        # Two properties of one name are reported as that, not once for each of their clauses.
        twins = clause.column and earlier.column and clause.column is not earlier.column
        if earlier is not clause and not (twins and clause.column.name == earlier.column.name):  # type: ignore[union-attr]
            cause = f"This clause and the one on line {earlier.place.line} would both be the check `{clause.name}`."
            reading.error(clause.at, cause, "Give each an `id` of its own.")


def _clauses(reading: Reading, table: Table) -> Iterator[Clause]:
    def stated(column: Column | None) -> Iterator[Clause]:
        yield from foreign_keys(reading, table, column)
        for at, node in reading.entries((column or table).at, "quality"):
            if clause := rule_clause(QualityRule(reading, at, node, table, column)):
                yield clause

    for column in table.walk():
        yield from column_constraints(reading, table, column)
        yield from stated(column)
    yield from table_constraints(reading, table)
    yield from stated(None)


def _version(reading: Reading, at: Pointer) -> Version:
    try:
        return Version.parse(reading.text(at))
    except ValueError as error:
        reading.error(at, f"{error}.", "Write it as major.minor.patch.")
        return Version(0)


def _owner(reading: Reading) -> str | None:
    team = reading.document.data.get("team")
    if isinstance(team, dict) and (name := team.get("name", "").strip()):
        return str(name)
    members = reading.entries(("team",), "members") if isinstance(team, dict) else reading.entries((), "team")
    owners = (m["username"] for _, m in members if "owner" in m.get("role", "").lower() and "dateOut" not in m)
    owner: str | None = next(owners, None) or reading.document.get(("team", "id"))
    return owner


def _support(reading: Reading) -> Iterator[Support]:
    for _, node in reading.entries((), "support"):
        yield Support(
            channel=node["channel"],
            scope=node.get("scope", "").strip().lower() or None,
            tool=node.get("tool"),
            url=node.get("url"),
            description=node.get("description", ""),
        )


def _servers(reading: Reading) -> Iterator[Server]:
    seen = set()
    for at, node in reading.entries((), "servers"):
        if node["server"] in seen:
            reading.warn(at, f"A server `{node['server']}` stands above, and hides this one.", "Rename one of them.")
        seen.add(node["server"])
        settings = {key: value for key, value in node.items() if key not in ("server", "type")}
        yield Server(name=node["server"], type=node["type"], settings=settings, at=at)


def _changelog(reading: Reading) -> Iterator[Release]:
    if where := reading.custom((), "changelog", _CHANGELOG):
        for at, node in reading.entries(where[:-1], "value"):
            yield Release(
                version=_version(reading, (*at, "version")),
                why=node.get("why", "").strip(),
                migration=node.get("migration", "").strip(),
                editorial=tuple(node.get("editorial", ())),
                at=at,
            )
