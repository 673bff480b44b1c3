"""What importing from any database has in common: which tables, their declared keys, and their profile."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from contracts_dagster.formats.importing.draft import Draft, Origin, contract_id
from contracts_dagster.formats.importing.profile import Rows, profile
from contracts_dagster.formats.kinds import Property
from contracts_dagster.model.problems import refusal


@dataclass(frozen=True)
class Constraint:
    kind: str
    """`primary`, `unique`, `foreign` or `check`."""
    columns: Sequence[str]
    definition: str
    parent: str | None = None
    parent_columns: Sequence[str] = field(default=())


def choose_tables(origin: Origin, tables: Iterable[tuple[str, str]], default_schema: str) -> tuple[str, list[str]]:
    """A schema and tables in it: those named with --object, or else all in the default schema or the only one."""
    known = {f"{schema}.{name}": (schema, name) for schema, name in tables if schema != "contracts_quarantine"}
    usual = [name for name, (schema, _) in known.items() if schema == default_schema]
    chosen = [known[name] for name in origin.choose(list(known), "table", usual)]
    if len(schemas := sorted({schema for schema, _ in chosen})) > 1:
        cause = f"The tables are in several schemas ({', '.join(schemas)}), and a contract's server has one."
        raise refusal(origin.source, cause, "Name those of one schema, as in --object SCHEMA.TABLE.")
    return schemas[0], [name for _, name in chosen]


def draft_of(database: str, names: Sequence[str], server: dict[str, Any]) -> Draft:
    return Draft(contract_id(names[0] if len(names) == 1 else database), top={"servers": [server]}, profiled=True)


def declare(entry: Property, constraints: Iterable[Constraint], tables: Sequence[str], draft: Draft) -> None:
    """Adds what the database itself holds a table to. `tables` are those that the contract will have."""
    columns = {column["name"]: column for column in entry["properties"]}
    for constraint in constraints:
        key = [columns[name] for name in constraint.columns]
        if constraint.kind == "primary":
            for position, column in enumerate(key, 1):
                column |= {"primaryKey": True} | ({"primaryKeyPosition": position} if len(key) > 1 else {})
        elif constraint.kind == "unique" and len(key) == 1:
            key[0]["unique"] = True
        elif constraint.kind == "unique" and all(column["required"] for column in key):
            rule = {"metric": "duplicateValues", "arguments": {"properties": list(constraint.columns)}, "mustBe": 0}
            entry.setdefault("quality", []).append(rule)
        elif constraint.kind == "foreign" and constraint.parent in tables:
            to = [f"{constraint.parent}.{name}" for name in constraint.parent_columns]
            sources = [f"{entry['name']}.{name}" for name in constraint.columns]
            link: Property = {"to": to[0]} if len(key) == 1 else {"from": sources, "to": to}
            (key[0] if len(key) == 1 else entry).setdefault("relationships", []).append(link)
        elif constraint.kind == "check" and any(column.get("logicalType") == "string" for column in key):
            # Its text may list values, and nothing here knows whether they are personal.
            draft.notes.append(f"{entry['name']}: left to the database: a CHECK on {', '.join(constraint.columns)}")
        else:
            draft.notes.append(f"{entry['name']}: left to the database: {constraint.definition}")


def profile_all(
    draft: Draft, origin: Origin, schema: str, fetch: Callable[[exp.Select], list[tuple[Any, ...]]]
) -> None:
    for entry in draft.objects:
        if origin.now:
            profile(entry, Rows(exp.table_(entry["name"], schema, quoted=True), fetch), draft, origin.now)
