"""One table of a contract, judged on an open connection."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from contracts_dagster.checks import row_rules
from contracts_dagster.checks.columns import MappedTable, map_table
from contracts_dagster.checks.drift.rule import judge_drift
from contracts_dagster.checks.evidence import context, with_evidence
from contracts_dagster.checks.expectations import judge_expectation
from contracts_dagster.checks.freshness import judge_freshness, judge_retention
from contracts_dagster.checks.keys import judge_foreign_key, judge_primary_key, judge_unique
from contracts_dagster.checks.metrics import judge_metric
from contracts_dagster.checks.sql_rules.rule import judge_sql
from contracts_dagster.checks.subject import WITHHELD, PendingCheck, Subject, judge_without_load
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Aggregate, CountWhere, Duplicates, Measure, Rows, Shortcut, surplus_query
from contracts_dagster.model import Check, Contract, EngineError, MissingTable, Report, Table, Verdict
from contracts_dagster.model import clauses as c
from contracts_dagster.model.clauses import Clause, Drift
from contracts_dagster.model.trees import column, count_where, dotted, named, not_true, table_named
from contracts_dagster.sources.source import Locate, Partition, Source

JUDGES: dict[type[Clause], Callable[[Any, Subject], Check | PendingCheck]] = {
    c.Type: row_rules.judge_type,
    c.Columns: row_rules.judge_columns,
    c.Required: row_rules.judge_required,
    c.Enum: row_rules.judge_enum,
    c.Pattern: row_rules.judge_pattern,
    c.StringFormat: row_rules.judge_pattern,
    c.MultipleOf: row_rules.judge_multiple,
    c.Range: row_rules.judge_range,
    c.Length: row_rules.judge_length,
    c.UniqueItems: row_rules.judge_unique_items,
    c.Unique: judge_unique,
    c.PrimaryKey: judge_primary_key,
    c.ForeignKey: judge_foreign_key,
    c.Metric: judge_metric,
    c.SqlRule: judge_sql,
    c.Expectation: judge_expectation,
    c.Freshness: judge_freshness,
    c.Retention: judge_retention,
    Drift: judge_drift,
    c.Diverted: judge_without_load,
    c.Immutable: judge_without_load,
}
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
    unbuilt_parent_warns: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """One check for each clause, in order. It never raises: what could not be checked is an `error`.

    `stands_for` is the real table where `source` is a staged load: SQL rules that name it read the load instead.
    `locate` finds other tables, by default in the same schema. `history` holds earlier verdicts, oldest first.
    """
    chosen = tuple(contract.clauses_of(table) if clauses is None else clauses)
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
                unbuilt_parent_warns=unbuilt_parent_warns,
            )
            rows = {table.name: subject.row_count}
            checks = _judge(subject, chosen, lambda words: progress(f"{table.name}: {words}") if progress else None)
    except EngineError as error:
        missing = f"the table {dotted(source.relation)} does not exist"
        cause = missing if isinstance(error, MissingTable) else _cause(error, table)
        rows, checks = {}, unchecked(chosen, cause)
    return Report(contract=contract.id, version=str(contract.version), checks=checks, rows=rows, notes=source.notes)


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
    unbuilt_parent_warns: bool = False,
) -> Subject:
    """The table as `audit` sees it, until the connection's session ends. Raises MissingTable or EngineError."""
    home = stands_for or source.relation

    def beside(other: Table, _: str | None) -> Source:
        return Source(relation=table_named(other.physical_name, home.db, home.catalog))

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
        unbuilt_parent_warns=unbuilt_parent_warns,
    )


def unchecked(clauses: Iterable[Clause], cause: str) -> tuple[Check, ...]:
    """The checks of a table that could not be read."""
    return tuple(_unenforced(each) if isinstance(each, c.Unenforced) else _error(each, cause) for each in clauses)


def typed_query(connection: Connection, source: Source) -> exp.Select:
    """Every column of a source, to publish it: as stored, or as its reader converts it."""
    stored = connection.describe(Rows(source.relation).select())
    conversions = source.conversions
    parts = (named(conversions[name].value, name) if name in conversions else column(name) for name in stored)
    return Rows(source.relation).select(*parts)


def _map(
    connection: Connection, table: Table, source: Source, part: Partition | None
) -> tuple[MappedTable, MappedTable | None]:
    mapped = map_table(connection, table, source, hold=True)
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


def _judge(subject: Subject, clauses: Sequence[Clause], progress: Callable[[str], None]) -> tuple[Check, ...]:
    started = []
    for clause in clauses:
        if clause.free_form:
            progress(f"running {clause.name}")
        started.append(start(clause, subject))
    progress(f"checking {subject.row_count:,} rows")
    measures: dict[Measure, Rows] = {
        measure: measure.over if isinstance(measure, Aggregate) else subject.rows
        for pending in started
        if isinstance(pending, PendingCheck)
        for measure in pending.measures
    }
    beside, shortcuts = context(subject), dict[Measure, Shortcut]()
    # Shortcuts only save time, so if one fails the plain queries are run instead.
    with suppress(EngineError):
        shown = [*(slot.name for slot in beside), *subject.mapped.written.values()]
        shortcuts |= subject.connection.shortcuts(subject.rows, list(measures), shown, subject.row_count)
    measures |= {measure: shortcut.rows for measure, shortcut in shortcuts.items()}
    answers: dict[Measure, Any] = {each: found.answer for each, found in shortcuts.items() if found.answer is not None}
    answers |= answer(subject.connection, {each: rows for each, rows in measures.items() if each not in answers})
    checks, samples = [], 0
    for clause, pending in zip(clauses, started, strict=True):
        if isinstance(pending, Check):
            checks.append(pending)
            continue
        check = finish(clause, subject, pending, answers)
        if check.failing_rows:
            samples += 1
            found: dict[Measure, Rows] = {
                each: measures[each] for each in pending.measures if answers[each] and not isinstance(each, Aggregate)
            }
            check = with_evidence(
                check, subject, found, beside, sample=samples <= MOST_SAMPLES, query=not pending.private
            )
        checks.append(check)
    return tuple(checks)


def start(clause: Clause, subject: Subject) -> Check | PendingCheck:
    """A clause's check, or what must be measured for it."""
    return _or_error(clause, subject, _start, clause, subject)


def finish(clause: Clause, subject: Subject, pending: PendingCheck, answers: Mapping[Measure, object]) -> Check:
    check = _or_error(clause, subject, _finish, pending, [answers[measure] for measure in pending.measures])
    assert isinstance(check, Check)
    return check


def _start(clause: Clause, subject: Subject) -> Check | PendingCheck:
    if isinstance(clause, c.Unenforced):
        return _unenforced(clause)
    for declared in clause.columns:
        slot = subject.mapped.slot(declared)
        # A fault counts once, under the `type` of the outermost column that has it.
        while slot.container and slot.container.state in ("missing", "mistyped"):
            slot = slot.container
        own = slot.column.path == declared.path
        if own and (isinstance(clause, c.Type) or (clause.counts_nulls and slot.state == "mistyped")):
            continue
        if slot.state in ("missing", "mistyped"):
            fault = "is missing" if slot.state == "missing" else "is stored as the wrong type"
            return Check(clause=clause, status="skipped", message=f"not checked, as {slot.column.path} {fault}")
    if type(clause) not in JUDGES:
        raise EngineError(f"nothing judges a clause of the kind {clause.kind}")
    return JUDGES[type(clause)](clause, subject)


def _finish(pending: PendingCheck, answers: Sequence[object]) -> Check:
    for each in answers:
        if isinstance(each, EngineError):
            raise each
    return pending.judge(*answers)


def _or_error(
    clause: Clause, subject: Subject, step: Callable[..., Check | PendingCheck], *arguments: object
) -> Check | PendingCheck:
    try:
        return step(*arguments)
    except EngineError as error:
        parent = [clause.parent.table] if isinstance(clause, c.ForeignKey) else []
        return _error(clause, _cause(error, subject.table, *parent))
    except Exception as error:  # noqa: BLE001 - one clause's exception must not stop the others
        return _error(clause, _cause(EngineError(f"{type(error).__name__}: {error}", quotes_data=True), subject.table))


def _cause(error: EngineError, *tables: Table) -> str:
    if error.quotes_data and any(each.hidden for table in tables for each in table.walk()):
        return WITHHELD
    return str(error)


def _error(clause: Clause, cause: str) -> Check:
    return Check(clause=clause, status="error", message=f"could not be checked: {cause}")


def _unenforced(clause: c.Unenforced) -> Check:
    if clause.dangling:
        return _error(clause, clause.reason)
    return Check(clause=clause, status="skipped", message=f"not enforced: {clause.reason}")


def answer(connection: Connection, measures: Mapping[Measure, Rows]) -> dict[Measure, Any]:
    """Each measure's value on its rows, or the EngineError that stopped it."""
    answers: dict[Measure, Any] = {}
    scans: defaultdict[Rows, list[CountWhere | Aggregate]] = defaultdict(list)
    for measure, rows in measures.items():
        if isinstance(measure, Duplicates):
            # In a query of its own, since its memory grows with the table.
            answers[measure] = _count(connection, surplus_query(rows, measure))
        elif isinstance(measure, CountWhere) and measure.never:
            answers[measure] = 0
        elif isinstance(measure, CountWhere) and measure.predicate.find(exp.Select):
            # As a filter, every engine plans a subquery as a join. Not every engine takes one inside an aggregate.
            answers[measure] = _count(connection, rows.select(exp.Count(this=exp.Star()), where=measure.predicate))
        else:
            scans[rows].append(measure)
    for rows, together in scans.items():
        for first in range(0, len(together), connection.widest_query):
            answers |= _scan(connection, rows, together[first : first + connection.widest_query])
    return answers


def _count(connection: Connection, query: exp.Select) -> int | EngineError:
    try:
        return int(connection.fetch(query)[0][0])
    except EngineError as error:
        return error


def _scan(connection: Connection, rows: Rows, measures: Sequence[CountWhere | Aggregate]) -> dict[Measure, Any]:
    aggregates = (count_where(each.predicate) if isinstance(each, CountWhere) else each.aggregate for each in measures)
    try:
        return dict(zip(measures, connection.fetch(rows.select(*aggregates))[0], strict=True))
    except EngineError as error:
        if len(measures) == 1:
            return {measures[0]: error}
    half = len(measures) // 2
    return _scan(connection, rows, measures[:half]) | _scan(connection, rows, measures[half:])
