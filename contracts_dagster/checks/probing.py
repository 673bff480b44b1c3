"""Whether a contract can be checked on its server: the connection, the operations and the rights. It reads no row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlglot import exp

from contracts_dagster.checks.audit import subject_of
from contracts_dagster.checks.checking import open_tables
from contracts_dagster.checks.judges import safe_cause, start, unchecked
from contracts_dagster.checks.subject import Subject
from contracts_dagster.engines.interface import Connection, Proof
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.proofs import apply_proof, proof_of
from contracts_dagster.model import Check, Contract, EngineError, Op, Table, refusal
from contracts_dagster.model.clauses import Clause, Drift, ForeignKey
from contracts_dagster.model.trees import column, count_rows, limited, subquery
from contracts_dagster.sources.source import Locate, Source


@dataclass(frozen=True)
class Probe:
    engine: str
    proof: Proof
    unproved: tuple[Op, ...]
    """The operations that the engine must do without, though none was answered wrongly."""
    tables: Mapping[Table, str | None]
    """Why each cannot be read, or None if it can."""
    refused: tuple[Check, ...]
    """The clauses that would be an `error` on this server, whatever its rows."""

    @property
    def holds(self) -> bool:
        return not (self.proof.wrong or any(self.tables.values()) or self.refused)


def probe(contract: Contract, server: str | None) -> Probe:
    """Raises ContractError where the server cannot be reached."""
    if not contract.servers:
        raise refusal(contract.document.place(()), f"{contract.id} has no server to probe.", "Add one under `servers`.")
    with open_tables(contract, (), server) as (connection, locate):
        title = connection.dialect.title
        try:
            proof = proof_of(connection)
        except EngineError as error:
            place = contract.document.place(("servers",))
            raise refusal(place, f"{str(error).rstrip('.')}.", "Check the server and its credentials.") from None
        apply_proof(connection, proof)
        tables, refused = dict[Table, str | None](), list[Check]()
        for table in contract.tables:
            try:
                refused += _refused(connection, contract, table, locate)
                tables[table] = None
            except EngineError as error:
                tables[table] = safe_cause(error, table)
        unproved = tuple(op for op in connection.dialect.refuted if op not in proof.wrong)
    return Probe(title, proof, unproved, tables, tuple(refused))


def _refused(connection: Connection, contract: Contract, table: Table, locate: Locate) -> list[Check]:
    def emptied(other: Table, owner: str | None) -> Source | None:
        if (source := locate(other, owner)) is None:
            return None
        nothing = limited(Rows(source.relation).select(where=exp.false()), 0)
        return replace(source, relation=subquery(nothing, "nothing"))  # type: ignore[arg-type]

    if (source := emptied(table, contract.id)) is None or (whole := locate(table, contract.id)) is None:
        raise EngineError("the server has no data for it")
    with connection.session():
        # Describing a table takes fewer rights than reading it.
        connection.arrow(Rows(source.relation).select())
        subject = subject_of(connection, contract, table, source, now=datetime.now(UTC), locate=emptied)
        refused = list[Check]()
        for clause in (each for each in contract.clauses_of(table) if _reads_no_row(each, contract)):
            started = start(clause, subject)
            checks = [started] if isinstance(started, Check) else _masked(clause, subject, whole)
            refused += (check for check in checks if check.status == "error")
        return refused


def _masked(clause: Clause, subject: Subject, whole: Source) -> Sequence[Check]:
    """Its error, if a policy may hide the values that it would read."""
    slots = (subject.mapped.slot(each).top for each in clause.columns)
    read = [exp.Count(this=column(slot.name)) for slot in slots if slot.state != "missing"]
    try:
        subject.connection.require_visible(Rows(whole.relation).select(count_rows(), *read))
    except EngineError as error:
        return unchecked([clause], safe_cause(error, subject.table))
    return ()


def _reads_no_row(clause: Clause, contract: Contract) -> bool:
    """Whether its queries can be built from the empty tables of this server."""
    if isinstance(clause, ForeignKey):
        return clause.parent.contract == contract.id
    return not (clause.free_form or isinstance(clause, Drift))
