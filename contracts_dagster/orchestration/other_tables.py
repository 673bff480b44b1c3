"""Finds the other tables that a bound table's foreign keys and SQL rules name."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace

from contracts_dagster.checks.auditor import cause_of
from contracts_dagster.checks.elsewhere import Elsewhere
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.registry import require_engine
from contracts_dagster.engines.target import Target
from contracts_dagster.model import ContractError, EngineError, Table, folded
from contracts_dagster.model.clauses import Clause, ForeignKey, SqlRule
from contracts_dagster.model.trees import table_named
from contracts_dagster.orchestration.addresses import Address, InDatabase
from contracts_dagster.orchestration.bindings import Binding, Unreachable
from contracts_dagster.orchestration.internals import steps
from contracts_dagster.orchestration.opening import Opened, Opener
from contracts_dagster.orchestration.pieces import Wanted
from contracts_dagster.sources.source import Locate, Source


def locator(opener: Opener, binding: Binding, own: Opened) -> Locate:
    def locate(table: Table, _contract: str | None) -> Source:
        if table not in opener.located:
            with _logged(opener, table):
                opener.located[table] = _find(opener, binding, own, table)
        if not isinstance(found := opener.located[table], Elsewhere):
            own.connection.refresh(found.relation)
        return found

    return locate


def fetch_ahead(opener: Opener, binding: Binding, clauses: Iterable[Clause]) -> None:
    """Takes the parents' keys from other database files before the table's own is opened.

    So no step waits for one file while it holds another, and two steps cannot wait for each other.
    """
    for parent in (clause.parent for clause in clauses if isinstance(clause, ForeignKey)):
        own, other = binding.address, binding.parents.get(parent.table)
        # Whatever goes wrong here is met again by the clause, and is then its error alone.
        with suppress(Exception):
            if isinstance(own, InDatabase) and isinstance(other, InDatabase) and own.resource != other.resource:
                locked = all(require_engine(opener.resource(it.resource)[0]).pool for it in (own, other))
                if locked and not _same_database(opener, own, other):
                    found = opener.located.setdefault(parent.table, _elsewhere(opener, parent.table, other))
                    assert isinstance(found, Elsewhere)
                    found.keys(parent.key)


def _find(opener: Opener, binding: Binding, own: Opened, table: Table) -> Source:
    address, home = binding.parents.get(table), own.source.relation
    if address is None and isinstance(own.address, InDatabase):
        return Source(relation=table_named(table.physical_name, home.db, home.catalog))
    if address is None:
        # Without a database to resolve a name in a SQL rule, it may still be that of a foreign key's parent.
        parents = {it.parent.table for it in binding.clauses if isinstance(it, ForeignKey)} & binding.parents.keys()
        named = [it for it in parents if folded(table.name) in (folded(it.name), folded(it.physical_name))]
        if len(named) != 1:
            fix = f"Describe it in the contract {binding.contract.id}"
            raise EngineError(f"nothing says where {table.name} is, and {binding.table.name} is in no database. {fix}")
        table, address = named[0], binding.parents[named[0]]
    if isinstance(address, Unreachable):
        raise EngineError(address.cause)
    ours = own.address
    if not (isinstance(ours, InDatabase) and isinstance(address, InDatabase) and _same_database(opener, ours, address)):
        return _elsewhere(opener, table, address, _key_columns(binding, table))
    if address.otherwise is None:
        return Source(relation=opener.relation(address))
    found = replace(opener, sharing=own).open(address)
    if found.connection is own.connection:
        return found.source
    return replace(_elsewhere(opener, table, found.address), opening=lambda: nullcontext(_contents(found)))


def _same_database(opener: Opener, own: InDatabase, other: InDatabase) -> bool:
    if own.resource == other.resource:
        return True
    if not steps.has_resource(opener.context, other.resource):
        return False
    (ours, our_config), (theirs, their_config) = opener.resource(own.resource), opener.resource(other.resource)
    engine = require_engine(ours)
    if engine is not require_engine(theirs):
        return False
    if engine.database is None:
        return ours is theirs
    database = engine.database(Target(resource=ours, config=our_config))
    return database is not None and database == engine.database(Target(resource=theirs, config=their_config))


def _key_columns(binding: Binding, table: Table) -> set[str] | None:
    """The only ones that are read of a parent. None where a SQL rule may read any."""
    if any(isinstance(clause, SqlRule) for clause in binding.clauses):
        return None
    parents = (clause.parent for clause in binding.clauses if isinstance(clause, ForeignKey))
    return {part.steps[0].name for parent in parents if parent.table == table for part in parent.key} or None


def _elsewhere(opener: Opener, table: Table, address: Address, columns: set[str] | None = None) -> Elsewhere:
    @contextmanager
    def opening() -> Iterator[tuple[Connection, Source]]:
        lone = isinstance(address, InDatabase) and address.otherwise is None
        if isinstance(address, InDatabase) and lone and not steps.has_resource(opener.context, address.resource):
            raise EngineError(f"there is no resource `{address.resource}`. Add it, or name another in `resource`")
        with ExitStack() as stack:
            with _logged(opener, table):
                found = Opener(opener.context, stack).open(address, Wanted(columns=columns))
            yield _contents(found)

    return Elsewhere(
        relation=table_named(table.physical_name),
        table=table,
        place=f"the database `{address.resource}`" if isinstance(address, InDatabase) else str(address),
        in_database=isinstance(address, InDatabase) and address.otherwise is None,
        opening=opening,
        stack=opener.stack,
    )


@contextmanager
def _logged(opener: Opener, table: Table) -> Iterator[None]:
    """What a user's resource raises may quote its connection string, and so stays out of checks and alerts."""
    try:
        yield
    except (EngineError, ContractError):
        raise
    except Exception as error:
        opener.context.log.exception(f"{table.name} could not be opened")
        raise EngineError(f"{table.name} could not be opened: {cause_of(error, table)}") from None


def _contents(found: Opened) -> tuple[Connection, Source]:
    found.connection.refresh(found.source.relation)
    return found.connection, replace(found.source, in_database=isinstance(found.address, InDatabase))
