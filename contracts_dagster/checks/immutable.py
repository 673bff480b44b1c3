"""Whether a load restates values that are published."""

from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor, cause_of
from contracts_dagster.checks.evidence import cell
from contracts_dagster.checks.judges import unchecked
from contracts_dagster.checks.same_rows import Side, by_key, differs
from contracts_dagster.checks.subject import judged
from contracts_dagster.engines.interface import Connection
from contracts_dagster.engines.measures import EXAMPLES, Rows
from contracts_dagster.model import Check, EngineError, MissingTable, Sample, counted
from contracts_dagster.model.clauses import Immutable
from contracts_dagster.model.trees import count_rows, limited, named, subquery
from contracts_dagster.sources.source import Source


def judge_immutable(auditor: Auditor, clause: Immutable, load: Source) -> Check:
    """Against the whole published table, whichever rows the load replaces. It never raises."""
    connection, table, columns = auditor.connection, auditor.table, (*clause.key, clause.column)
    try:
        with connection.session():
            new = Side.of(connection, table, load, "new")
            if not new.has(columns):
                return Check(clause=clause, status="skipped", message="not checked, as a column is missing")
            with suppress(MissingTable):
                old = Side.of(connection, table, Source(relation=auditor.relation), "published")
                if old.has(columns):
                    return _compared(connection, clause, old, new)
            return judged(clause, True, 0, f"no value of {clause.subject} has been published yet")
    except EngineError as error:
        return unchecked([clause], cause_of(error, table))[0]


def _compared(connection: Connection, clause: Immutable, old: Side, new: Side) -> Check:
    value = clause.column
    shown = {part.name: (part, new) for part in clause.key}
    shown |= {f"{value.name} ({side.relation.alias})": (value, side) for side in (old, new)}

    def restated(names: list[str]) -> exp.Select:
        parts = [named(shown[name][1].value(shown[name][0]), name) for name in names]
        return by_key(old, new, clause.key, parts).where(differs(old, new, value))

    every = restated(list(shown))
    count = int(connection.fetch(Rows(subquery(every, "restated")).select(count_rows()))[0][0])
    check = judged(
        clause, count == 0, count, f"the load changes {clause.subject} in {counted(count, 'published row')}", count
    )
    if count == 0:
        return check
    sample = None
    if names := [name for name, (declared, _) in shown.items() if not any(part.hidden for part in declared.walk())]:
        # A check keeps its result if its sample cannot be fetched.
        with suppress(EngineError):
            rows = connection.fetch(limited(restated(names), EXAMPLES))
            sample = Sample(tuple(names), tuple(tuple(map(cell, row)) for row in rows))
    return replace(check, sample=sample, query=connection.sql(every))
