"""A frame, split into the rows that keep a contract and those that do not."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from contracts_dagster.checks.audit import audit, subject_of
from contracts_dagster.checks.bad_rows import mark_rows
from contracts_dagster.checks.checking import moment_of, open_tables, require_contract
from contracts_dagster.checks.judges import safe_cause
from contracts_dagster.checks.positions import held, numbered_source
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Check, Contract, ContractError, EngineError, Problem, Table, folded, refusal
from contracts_dagster.model.clauses import Unenforced
from contracts_dagster.model.trees import column, is_null, not_null, subquery
from contracts_dagster.sources.frame_rows import rereadable, split_frame
from contracts_dagster.sources.source import Locate

FAILED = "_failed"
Frame = TypeVar("Frame")


def split(
    contract: Contract,
    frame: Frame,
    *,
    object: str | None = None,
    parents: Mapping[str, object] | None = None,
    now: datetime | str | None = None,
) -> tuple[Frame, Frame]:
    """The rows that keep every blocking row rule and key, and the others with the checks that each broke in `_failed`.

        good, bad = split(contracts["order-events"], frame)
        good, bad = split(contracts["shop"], frame, object="orders", parents={"customers": "customers.csv"})

    Both are of the frame's own type, in its order. `parents` are the other tables that foreign keys and SQL rules read,
    as `check` takes them. Raises ContractError where a rule cannot be judged row by row, as for a missing column.
    Warns if the good rows break a blocking rule about the table as a whole.
    """
    require_contract("split", contract)
    if object is None and len(contract.tables) > 1:
        names = ", ".join(each.name for each in contract.tables)
        raise refusal("split()", f"{contract.id} has several objects: {names}.", "Say which with object=NAME.")
    if not isinstance(parents, Mapping | None):
        raise refusal("split()", f"`parents` is a {type(parents).__name__}.", "Give it {name: data}.")
    table, moment = contract.table(object), moment_of("split", now) or datetime.now(UTC)
    rows = rereadable(frame)
    with open_tables(contract, [(table.name, rows), *(parents or {}).items()]) as (connection, locate):
        try:
            failed, broken = _judge(connection, locate, contract, table, moment)
        except EngineError as error:
            cause = f"The rows could not be judged: {safe_cause(error, table)}."
            raise refusal("split()", cause, "Run check() on the frame to see which clause is at fault.") from None
    for check in broken:
        warnings.warn(f"The good rows of {table.name} do not keep {check.name}: {check.message}", stacklevel=2)
    return split_frame(frame, rows, failed, FAILED)


def _judge(
    connection: Connection, locate: Locate, contract: Contract, table: Table, now: datetime
) -> tuple[dict[int, list[str]], list[Check]]:
    """By position, the checks that each bad row breaks. Then the table-wide checks that the good rows do not pass."""
    source = locate(table, contract.id)
    assert source
    stored = connection.describe(Rows(source.relation).select())
    if FAILED in map(folded, stored):
        cause = f"The frame has a column `{FAILED}` already, which the bad rows would lose."
        raise refusal("split()", cause, "Drop or rename it.")
    clauses = [each for each in contract.clauses_of(table) if each.blocking and not (each.needs_load or each.schedule)]
    shape = [each for each in clauses if each.scope == "schema" or isinstance(each, Unenforced)]
    numbered, position = numbered_source(connection, source)
    marked = mark_rows(subject_of(connection, contract, table, numbered, now=now, locate=locate), clauses)
    checks = audit(connection, contract, table, source, now=now, clauses=shape, locate=locate).checks
    _refuse([*(check for check in checks if check.blocks), *marked.unjudged])

    rows, mark = Rows(subquery(marked.query, "marked")), column(marked.column)
    failed = dict(connection.fetch(rows.select(column(position), mark, where=not_null(mark))))
    rest = [each for each in clauses if each not in (*shape, *marked.clauses) and not each.follows_clock]
    if not rest:
        return failed, []
    good = replace(source, relation=held(connection, rows.select(*map(column, stored), where=is_null(mark))))
    report = audit(connection, contract, table, good, now=now, clauses=rest, locate=locate)
    return failed, [check for check in report.checks if check.blocks]


def _refuse(checks: Sequence[Check]) -> None:
    # A check is skipped for a fault that the `type` of its column reports.
    causes = [check for check in checks if check.status != "skipped"] or checks
    problems = []
    for check in causes:
        reads = check.status == "error" and check.clause.reads_other_tables
        fix = (
            "Give the tables that it reads as parents={name: data}." if reads else "Correct the frame or the contract."
        )
        message = check.message.partition(". Give it with --data")[0]
        problems.append(Problem(check.clause.place, f"No row can be called good: {check.name}: {message}.", fix))
    if problems:
        raise ContractError(*problems)
