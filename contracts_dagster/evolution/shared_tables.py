"""Tables that several majors of a contract describe. The newest checks such a table, and must cover the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from contracts_dagster.evolution.diff import Change, level_of
from contracts_dagster.evolution.diff.change import Pair
from contracts_dagster.evolution.diff.implication import own_fields
from contracts_dagster.evolution.diff.schema import schema_changes
from contracts_dagster.evolution.diff.service_levels import service_level_changes
from contracts_dagster.evolution.diff.top_level import top_level_changes
from contracts_dagster.model import Contract, Registry, Server, Table, folded, without_case
from contracts_dagster.model.clauses import Clause, Columns, ForeignKey, SqlRule
from contracts_dagster.model.clauses.clause import KeyClause
from contracts_dagster.model.names import DEFAULT_SCHEMAS, QualifiedName
from contracts_dagster.model.odcs.service_levels import MOMENTS

_LOCATION = ("project", "catalog", "database", "dataset", "schema", "path", "location")
_SCHEMA_KEYS = {"bigquery": "dataset", "clickhouse": "database", "mysql": "database"}
_WITHOUT_SCHEMAS = ("local", "s3", "azure", "kafka")


class MajorTable(NamedTuple):
    """A table as one major describes it."""

    contract: Contract
    table: Table


class CarriedClause(NamedTuple):
    """A clause of an older major, or of one of its consumers, that no check of the newest stands for."""

    contract: Contract
    written: Clause
    checked: Clause
    """On the newest major's table, and under a name that is free there."""


@dataclass(frozen=True, eq=False)
class SharedTable:
    registry: Registry
    newest: MajorTable
    older: tuple[MajorTable, ...]

    @property
    def majors(self) -> tuple[MajorTable, ...]:
        return (self.newest, *self.older)

    @cached_property
    def carried(self) -> tuple[CarriedClause, ...]:
        known = {clause.name: (self.newest.contract, clause) for clause in self._clauses(self.newest)}
        found = []
        for major in self.older:
            for clause in self._clauses(major):
                apart = _reads_apart(clause, major, self.newest.contract)
                whose, namesake = known.get(clause.name, (None, None))
                is_repeat = whose and namesake and _is_same_rule(clause, major.contract, namesake, whose)
                if apart or (clause.consumer and not is_repeat):
                    name = clause.name
                    while name in known:
                        name += f"_v{major.contract.version.major}"
                    known[name] = major.contract, clause
                    found.append(CarriedClause(major.contract, clause, _moved(clause, name, major, self.newest.table)))
        return tuple(found)

    def _clauses(self, major: MajorTable) -> list[Clause]:
        rules = (it for it in self.registry.consumer_clauses(major.contract) if it.object == major.table.name)
        return [*major.contract.clauses_of(major.table), *rules]


def shared_tables(registry: Registry) -> dict[Table, SharedTable]:
    """By each major's own table. Majors in service share one where the newest leaves nothing `uncovered`."""
    found: dict[Table, SharedTable] = {}
    for contract in (contract for contract in reversed(registry.contracts) if contract.in_service):
        for newest in (MajorTable(contract, table) for table in contract.tables if table not in found):
            others = (it for it in same_tables(registry, newest) if it.contract.in_service and it.table not in found)
            if older := [it for it in others if it.contract.version < contract.version and not uncovered(it, newest)]:
                shared = SharedTable(registry, newest, tuple(reversed(older)))
                found |= {it.table: shared for it in shared.majors}
    return found


def same_tables(registry: Registry, own: MajorTable) -> list[MajorTable]:
    """What the contract's other majors, of any status, say of the same stored table. The oldest comes first."""
    others = (other for other in registry.versions(own.contract.id) if other.key != own.contract.key)
    return [it for other in others for table in other.tables if _is_same_table(own, it := MajorTable(other, table))]


def _is_same_table(one: MajorTable, other: MajorTable) -> bool:
    ours, theirs = one.table.asset_key, other.table.asset_key
    if ours and ours == theirs:
        return True
    names = [side.table.qualified or QualifiedName(side.table.physical_name) for side in (one, other)]
    if without_case(names[0].name) != without_case(names[1].name):
        return False
    if one.contract.servers and other.contract.servers:
        here, there = ([_place(side.table, it) for it in side.contract.servers] for side in (one, other))
        return any(_may_be_one(*pair) for pair in product(here, there))
    # Without servers, the IO manager takes the schema from the asset key.
    if not any(name.schema for name in names):
        return not (ours and theirs and ours[:-1] != theirs[:-1])
    by_key = (key[-2] if key and len(key) > 1 else None for key in (ours, theirs))
    return _may_be_one(*((it.catalog, it.schema or schema) for it, schema in zip(names, by_key, strict=True)))


def _place(table: Table, server: Server) -> tuple[str | None, ...]:
    """Where a server has the table. The parts of a qualified name override the server's."""
    keys = {key: str(server.settings.get(key) or "") for key in _LOCATION}
    if server.type in _WITHOUT_SCHEMAS:
        return table.physical_name, None, "", repr(sorted(filter(None, keys.values())))
    name, schema, catalog = table.qualified or QualifiedName(table.physical_name)
    its_schema = keys.pop(_SCHEMA_KEYS.get(server.type, "schema"))
    # A DuckDB server's `database` is a file, which stands for any catalog.
    catalogs = [keys.pop(key, "") for key in ("project", "catalog", "database") if server.type != "duckdb"]
    schema = "" if without_case(schema or its_schema) in DEFAULT_SCHEMAS else schema or its_schema
    return name, catalog or ".".join(filter(None, catalogs)) or None, schema, repr(sorted(filter(None, keys.values())))


def _may_be_one(here: Sequence[str | None], there: Sequence[str | None]) -> bool:
    """A part that is unknown may be any."""
    return all(a is None or b is None or without_case(a) == without_case(b) for a, b in zip(here, there, strict=True))


def uncovered(older: MajorTable, newer: MajorTable) -> list[str]:
    """Why a table that passes the newer major's checks may still fail the older, as sentences. Empty if it cannot."""
    pair = _pair(older, newer)
    changes = _changes(pair)
    if breaking := [change.message for change in changes if _breaks(change, older.contract)]:
        return breaking
    # A breach, its incident and a reader in another code location all go by the check's name.
    names = {clause.name for clause in newer.contract.clauses_of(newer.table)}
    lost = [
        f"The check {it.name} is gone or renamed." for it in pair.old.clauses if it.can_fail and it.name not in names
    ]
    declared = {column.path for column in older.table.columns}
    closed = any(isinstance(clause, Columns) for clause in pair.old.clauses)
    added = [column.path for column in newer.table.columns if closed and column.path not in declared]
    return [*lost, *(f"{older.table.name}.{path} is an undeclared column in {older.contract.key}." for path in added)]


def broken_tables(old: Contract, new: Contract) -> list[Table]:
    """The tables of `old` that `new` still has, but could not share with it."""
    changes = list(schema_changes(Pair(old=old, new=new)))
    gone = {change.table for change in changes if change.rule == "table-removed"}
    kept = {table.name: MajorTable(new, table) for table in new.tables}

    def is_broken(table: Table) -> bool:
        if table.name not in kept:
            return table.name not in gone
        return any(_breaks(change, old) for change in _changes(_pair(MajorTable(old, table), kept[table.name])))

    return list(filter(is_broken, old.tables))


def _pair(older: MajorTable, newer: MajorTable) -> Pair:
    """Both majors, cut down to this table. What reads a table that they do not share is checked for each."""

    def only(side: MajorTable, other: Contract) -> Contract:
        contract, table = side
        clauses = tuple(clause for clause in contract.clauses_of(table) if not _reads_apart(clause, side, other))
        levels = tuple(it for it in contract.service_levels if table.name in it.objects and it.property not in MOMENTS)
        return replace(contract, tables=(table,), clauses=clauses, service_levels=levels)

    return Pair(old=only(older, newer.contract), new=only(newer, older.contract))


def _changes(pair: Pair) -> list[Change]:
    """The changes between two majors. `editorial` excuses none: it speaks only of one major's own past."""
    servers = (change for change in top_level_changes(pair) if change.path.startswith("servers."))
    return [*schema_changes(pair), *service_level_changes(pair), *servers]


def _breaks(change: Change, old: Contract) -> bool:
    return "breaking" in (level_of(change.rule, "forward"), level_of(change.rule, old.compatibility))


def _reads_apart(clause: Clause, own: MajorTable, other: Contract) -> bool:
    """Whether it reads another table of its contract, which in the other major is stored elsewhere or not at all."""
    if isinstance(clause, ForeignKey):
        read = [table for table in own.contract.tables if table is clause.parent.table]
    elif isinstance(clause, SqlRule):
        names = _names_read(clause, own.table)
        read = [table for table in own.contract.tables if names is None or names & _names(table)]
    else:
        return False

    def is_in_both(table: Table) -> bool:
        alike = (MajorTable(other, it) for it in other.tables if _names(it) == _names(table))
        return any(_is_same_table(MajorTable(own.contract, table), it) for it in alike)

    return not all(is_in_both(table) for table in read if table is not own.table)


def _names(table: Table) -> set[str]:
    return {folded(table.name), folded(table.physical_name), folded((table.qualified or table.stored_name).name)}


def _names_read(rule: SqlRule, table: Table) -> set[str] | None:
    """None where its query cannot be read."""
    from contracts_dagster.engines.references import references
    from contracts_dagster.model.queries import readings

    try:
        trees = [reading.tree for reading in readings(rule.query, rule.dialects, table, rule.column)]
    except ValueError:
        return None
    return {folded(reference.name) for tree in trees for reference in references(tree)}


def _is_same_rule(rule: Clause, contract: Contract, other: Clause, other_contract: Contract) -> bool:
    """Whether a consumer has one rule for two majors, as with a pin that allows both."""

    def essence(clause: Clause) -> Sequence[object]:
        return type(clause), clause.consumer, clause.subject, clause.schedule, own_fields(clause)

    theirs = MajorTable(other_contract, other_contract.table(other.object))
    return essence(rule) == essence(other) and not _reads_apart(other, theirs, contract)


def _moved(clause: Clause, name: str, origin: MajorTable, table: Table) -> Clause:
    """The clause on the columns of the table that it is checked on. Columns are equal only to themselves."""
    columns = {column.path: column for column in (*origin.table.walk(), *table.walk())}
    clause = replace(clause, name=name, column=clause.column and columns[clause.column.path])
    if isinstance(clause, KeyClause):
        return replace(clause, key=tuple(columns[column.path] for column in clause.key))
    if isinstance(clause, SqlRule):
        return replace(clause, tables=tuple(table if it is origin.table else it for it in origin.contract.tables))
    return clause


def conflicts(registry: Registry) -> Iterator[tuple[MajorTable, MajorTable, list[str]]]:
    """Each older and newer major in service that disagree on one table, with what is `uncovered`."""
    for contract in (contract for contract in registry if contract.in_service):
        for newer in (MajorTable(contract, table) for table in contract.tables):
            for older in same_tables(registry, newer):
                earlier = older.contract.in_service and older.contract.version < contract.version
                if earlier and (reasons := uncovered(older, newer)):
                    yield older, newer, reasons
