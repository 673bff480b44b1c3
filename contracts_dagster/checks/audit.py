"""One table of a contract, judged on an open connection."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from contracts_dagster.checks.answers import answer
from contracts_dagster.checks.columns import MappedTable
from contracts_dagster.checks.evidence import context, places, with_evidence
from contracts_dagster.checks.judges import finish, safe_cause, start, unchecked
from contracts_dagster.checks.mapping import map_table
from contracts_dagster.checks.subject import PendingCheck, Subject
from contracts_dagster.checks.unread import qualified
from contracts_dagster.checks.window import within_window
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Aggregate, Measure, Rows, Shortcut
from contracts_dagster.engines.qualified import find_table
from contracts_dagster.model import Check, Contract, EngineError, MissingTable, Report, Table, Verdict, duration_words
from contracts_dagster.model.clauses import Clause
from contracts_dagster.model.trees import count_rows, dotted, not_true
from contracts_dagster.sources.source import Locate, Partition, Source

MOST_SAMPLES = 100
"""The most checks of one table that get sample rows, since each sample costs a query."""


def audit(
    connection: Connection,
    contract: Contract,
    table: Table,
    source: Source,
    *,
    now: datetime,
    clauses: Iterable[Clause] | None = None,
    locate: Locate | None = None,
    stands_for: exp.Table | None = None,
    partition: Partition | None = None,
    history: Sequence[Verdict] = (),
    is_unbuilt: Callable[[Table], bool] = lambda _: False,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """One check for each clause, in order. It never raises: what could not be checked is an `error`.

    `stands_for` is the real table where `source` is a staged load: SQL rules that name it read the load instead,
    and row rules cover all of it, whatever the table's window.
    `locate` finds other tables, by default in the same schema. `history` holds earlier verdicts, oldest first.
    """
    chosen = tuple(contract.clauses_of(table) if clauses is None else clauses)

    def tell(words: str) -> None:
        if progress:
            progress(f"{table.name}: {words}")

    before = connection.bytes_billed or 0
    try:
        with connection.session():
            subject = subject_of(
                connection,
                contract,
                table,
                source,
                now=now,
                locate=locate,
                stands_for=stands_for,
                partition=partition,
                history=history,
                is_unbuilt=is_unbuilt,
            )
            windowed = [clause for clause in chosen if table.window and not stands_for and clause.scope == "row"]
            found = _judge(subject, [clause for clause in chosen if clause not in windowed], tell)
            found |= _judge_recent(subject, windowed, tell) if windowed else {}
            rows = {table.name: subject.row_count}
            checks = tuple(qualified(found[clause], source, has_columns=bool(table.columns)) for clause in chosen)
    except EngineError as error:
        missing = f"the table {dotted(source.relation)} does not exist"
        cause = missing + error.caveat if isinstance(error, MissingTable) else safe_cause(error, table)
        rows, checks = {}, unchecked(chosen, cause)
    billed = {} if connection.bytes_billed is None else {table.name: connection.bytes_billed - before}
    version = str(contract.version)
    return Report(
        contract=contract.id, version=version, checks=checks, rows=rows, notes=source.notes, bytes_billed=billed
    )


def subject_of(
    connection: Connection,
    contract: Contract,
    table: Table,
    source: Source,
    *,
    now: datetime,
    locate: Locate | None = None,
    stands_for: exp.Table | None = None,
    partition: Partition | None = None,
    history: Sequence[Verdict] = (),
    is_unbuilt: Callable[[Table], bool] = lambda _: False,
) -> Subject:
    """The table as `audit` sees it, until the connection's session ends. Raises MissingTable or EngineError."""
    home = stands_for or source.relation

    def beside(other: Table, _: str | None) -> Source:
        return Source(relation=find_table(connection, other, home.db, home.catalog))

    mapped, rest = _map(connection, table, source, partition)
    return Subject(
        contract=contract,
        mapped=mapped,
        other_partitions=rest,
        names=(source.relation, home),
        locate=locate or beside,
        now=now.astimezone(UTC) if now.tzinfo else now.replace(tzinfo=UTC),
        history=history,
        partition_key=partition.key if partition else None,
        is_unbuilt=is_unbuilt,
    )


def _map(
    connection: Connection, table: Table, source: Source, part: Partition | None
) -> tuple[MappedTable, MappedTable | None]:
    # Holding all the files' rows for each of their partitions would cost more than it saves.
    hold = source.in_database or part is None or part.published is not None
    mapped = map_table(connection, table, source, hold=hold)
    if part is None:
        return mapped, None
    whole = mapped
    if part.published is None:
        mapped = replace(mapped, rows=Rows(mapped.rows.relation, part.predicate))
    else:
        try:
            whole = map_table(connection, table, part.published)
        except MissingTable:
            return mapped, None
    return mapped, replace(whole, rows=Rows(whole.rows.relation, not_true(part.predicate)))


def _judge_recent(subject: Subject, clauses: Sequence[Clause], progress: Callable[[str], None]) -> dict[Clause, Check]:
    try:
        return _judge(within_window(subject) or subject, clauses, progress)
    except EngineError as error:
        return dict(zip(clauses, unchecked(clauses, safe_cause(error, subject.table)), strict=True))


def _judge(subject: Subject, clauses: Sequence[Clause], progress: Callable[[str], None]) -> dict[Clause, Check]:
    """Raises EngineError where the rows cannot even be counted."""
    # On a billed server the count costs no query of its own.
    size = None if subject.connection.billed else subject.row_count
    started = []
    for clause in clauses:
        if clause.free_form:
            progress(f"running {clause.name}")
        started.append(start(clause, subject))
    progress("checking its rows" if size is None else f"checking {size:,} rows")
    measures: dict[Measure, Rows] = {
        measure: measure.over if isinstance(measure, Aggregate) else subject.rows
        for pending in started
        if isinstance(pending, PendingCheck)
        for measure in pending.measures
    }
    beside = context(subject)
    if size is None:
        answers = _answer_with_count(subject, measures)
    else:
        shortcuts = dict[Measure, Shortcut]()
        # Shortcuts only save time, so if one fails the plain queries are run instead.
        with suppress(EngineError):
            shown = [*(slot.name for slot in beside), *subject.mapped.written.values(), *places(subject.mapped)]
            shortcuts |= subject.connection.shortcuts(subject.rows, list(measures), shown, size)
        measures |= {measure: shortcut.rows for measure, shortcut in shortcuts.items()}
        answers = {each: found.answer for each, found in shortcuts.items() if found.answer is not None}
        answers |= answer(subject.connection, {each: rows for each, rows in measures.items() if each not in answers})
    checks, samples = [], 0
    for clause, pending in zip(clauses, started, strict=True):
        if isinstance(pending, Check):
            checks.append(pending)
            continue
        check = finish(clause, subject, pending, answers)
        if subject.unwindowed and (window := subject.table.window) and check.status != "error":
            covered = f"rows with {window.column.path} in the last {duration_words(window.last)}, or without one"
            check = replace(check, message=f"{check.message} (of the {covered})")
        if check.failing_rows:
            samples += 1
            found: dict[Measure, Rows] = {
                each: measures[each] for each in pending.measures if answers[each] and not isinstance(each, Aggregate)
            }
            check = with_evidence(
                check, subject, found, beside, sample=samples <= MOST_SAMPLES, query=not pending.private
            )
        checks.append(check)
    return dict(zip(clauses, checks, strict=True))


def _answer_with_count(subject: Subject, measures: Mapping[Measure, Rows]) -> dict[Measure, Any]:
    count = Aggregate(count_rows(), subject.rows)
    answers = answer(subject.connection, {count: subject.rows, **measures})
    if isinstance(answers[count], EngineError):
        raise answers[count]
    subject.row_count = int(answers[count])
    return answers
