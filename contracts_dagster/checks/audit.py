"""One table of a contract, judged on an open connection."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from contracts_dagster.checks import row_rules
from contracts_dagster.checks.columns import BoundTable, bind
from contracts_dagster.checks.drift.rule import judge_drift
from contracts_dagster.checks.evidence import context, with_evidence
from contracts_dagster.checks.expectations import judge_expectation
from contracts_dagster.checks.freshness import judge_freshness, judge_retention
from contracts_dagster.checks.keys import judge_foreign_key, judge_primary_key, judge_unique
from contracts_dagster.checks.metrics import judge_metric
from contracts_dagster.checks.scans import answer
from contracts_dagster.checks.sql_rules.rule import judge_sql
from contracts_dagster.checks.subject import WITHHELD, Question, Subject
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import Aggregate, Measure, Rows, Shortcut
from contracts_dagster.model import clauses as c
from contracts_dagster.model.clauses import Clause, Drift
from contracts_dagster.model.contract import Contract
from contracts_dagster.model.errors import EngineError, MissingTable
from contracts_dagster.model.report import Check, Report
from contracts_dagster.model.schema import Table
from contracts_dagster.model.trees import column, dotted, named, not_true, table_named
from contracts_dagster.model.verdict import Verdict
from contracts_dagster.sources.source import Locate, Partition, Source

JUDGES: dict[type[Clause], Callable[[Any, Subject], Check | Question]] = {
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
}
MOST_SAMPLES = 100
"""For one table. Each sample is a query, and nobody reads those of a table in which everything is broken."""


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
    """One check for each clause, in order. What could not be checked is an `error` with its cause, never a raise.

    `stands_for` is the real table where `source` is a staged load: SQL rules that name it read the load instead.
    `locate` finds other tables, by default in the same schema. `history` holds earlier verdicts, oldest first.
    """
    chosen = tuple(contract.clauses_of(table) if clauses is None else clauses)
    home = stands_for or source.relation

    def beside(other: Table, _: str | None) -> Source:
        return Source(relation=table_named(other.physical_name, home.db, home.catalog))

    try:
        with connection.session():
            binding, rest = _bind(connection, table, source, partition)
            subject = Subject(
                contract=contract,
                binding=binding,
                rest=rest,
                names=(source.relation, home),
                locate=locate or beside,
                now=now.astimezone(UTC) if now.tzinfo else now.replace(tzinfo=UTC),
                history=history,
                partition_key=partition.key if partition else None,
                unbuilt_parent_warns=unbuilt_parent_warns,
            )
            rows = {table.name: subject.row_count}
            checks = _judge(subject, chosen, lambda words: progress(f"{table.name}: {words}") if progress else None)
    except EngineError as error:
        missing = f"the table {dotted(source.relation)} does not exist"
        cause = missing if isinstance(error, MissingTable) else _cause(error, table)
        rows, checks = {}, unchecked(chosen, cause)
    return Report(contract=contract.id, version=str(contract.version), checks=checks, rows=rows, notes=source.notes)


def unchecked(clauses: Iterable[Clause], cause: str) -> tuple[Check, ...]:
    """The checks of a table that could not be read."""
    return tuple(_unenforced(each) if isinstance(each, c.Unenforced) else _error(each, cause) for each in clauses)


def typed_query(connection: Connection, source: Source) -> exp.Select:
    """Every column of a source, to publish it: as stored, or as its reader converts it."""
    stored = connection.describe(Rows(source.relation).select())
    conversions = source.conversions
    parts = (named(conversions[name].value, name) if name in conversions else column(name) for name in stored)
    return Rows(source.relation).select(*parts)


def _bind(
    connection: Connection, table: Table, source: Source, part: Partition | None
) -> tuple[BoundTable, BoundTable | None]:
    binding = bind(connection, table, source, hold=True)
    if part is None:
        return binding, None
    whole = binding
    if part.published is None:
        binding = replace(binding, rows=Rows(binding.rows.relation, part.predicate))
    else:
        try:
            whole = bind(connection, table, part.published)
        except MissingTable:
            return binding, None
    return binding, replace(whole, rows=Rows(whole.rows.relation, not_true(part.predicate)))


def _judge(subject: Subject, clauses: Sequence[Clause], progress: Callable[[str], None]) -> tuple[Check, ...]:
    asked = []
    for clause in clauses:
        if clause.free_form:
            progress(f"running {clause.name}")
        asked.append(_guarded(clause, subject, _ask, clause, subject))
    progress(f"checking {subject.row_count:,} rows")
    measures: dict[Measure, Rows] = {
        measure: measure.over if isinstance(measure, Aggregate) else subject.rows
        for question in asked
        if isinstance(question, Question)
        for measure in question.measures
    }
    beside, shortcuts = context(subject), dict[Measure, Shortcut]()
    # Shortcuts only save time, so the plain plan is the answer to any fault in them.
    with suppress(EngineError):
        shown = [*(slot.name for slot in beside), *subject.binding.written.values()]
        shortcuts |= subject.connection.shortcuts(subject.rows, list(measures), shown, subject.row_count)
    measures |= {measure: shortcut.rows for measure, shortcut in shortcuts.items()}
    answers: dict[Measure, Any] = {each: found.answer for each, found in shortcuts.items() if found.answer is not None}
    answers |= answer(subject.connection, {each: rows for each, rows in measures.items() if each not in answers})
    checks, samples = [], 0
    for clause, question in zip(clauses, asked, strict=True):
        if isinstance(question, Check):
            checks.append(question)
            continue
        check = _guarded(clause, subject, _conclude, question, [answers[measure] for measure in question.measures])
        assert isinstance(check, Check)
        if check.failing_rows:
            samples += 1
            found: dict[Measure, Rows] = {
                each: measures[each] for each in question.measures if answers[each] and not isinstance(each, Aggregate)
            }
            check = with_evidence(
                check, subject, found, beside, sample=samples <= MOST_SAMPLES, query=not question.private
            )
        checks.append(check)
    return tuple(checks)


def _ask(clause: Clause, subject: Subject) -> Check | Question:
    if isinstance(clause, c.Unenforced):
        return _unenforced(clause)
    for declared in clause.columns:
        slot = subject.binding.slot(declared)
        # A fault counts once, under the `type` of the outermost column that has it.
        while slot.holder and slot.holder.state in ("missing", "mistyped"):
            slot = slot.holder
        own = slot.column.path == declared.path
        if own and (isinstance(clause, c.Type) or (clause.counts_nulls and slot.state == "mistyped")):
            continue
        if slot.state in ("missing", "mistyped"):
            fault = "is missing" if slot.state == "missing" else "is stored as the wrong type"
            return Check(clause=clause, status="skipped", message=f"not checked, as {slot.column.path} {fault}")
    if type(clause) not in JUDGES:
        raise EngineError(f"nothing judges a clause of the kind {clause.kind}")
    return JUDGES[type(clause)](clause, subject)


def _conclude(question: Question, answers: Sequence[object]) -> Check:
    for each in answers:
        if isinstance(each, EngineError):
            raise each
    return question.judge(*answers)


def _guarded(
    clause: Clause, subject: Subject, step: Callable[..., Check | Question], *arguments: object
) -> Check | Question:
    try:
        return step(*arguments)
    except EngineError as error:
        parent = [clause.parent.table] if isinstance(clause, c.ForeignKey) else []
        return _error(clause, _cause(error, subject.table, *parent))
    except Exception as error:  # noqa: BLE001 - whatever goes wrong in one clause is its own failure, not the audit's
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
