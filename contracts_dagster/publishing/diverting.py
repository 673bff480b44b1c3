"""Sets aside the rows of a load that break a row rule or a key, and reports on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sqlglot import exp

from contracts_dagster.checks.auditor import Auditor
from contracts_dagster.checks.bad_rows import SEPARATOR, mark_rows, unused_name
from contracts_dagster.checks.evidence import context, with_evidence
from contracts_dagster.checks.subject import judged
from contracts_dagster.engines.measures import CountWhere, Rows
from contracts_dagster.engines.writing import Addition, Writer
from contracts_dagster.model import Check, counted, folded
from contracts_dagster.model.clauses import Clause, Diverted
from contracts_dagster.model.trees import (
    Expr,
    any_of,
    cast,
    column,
    count_rows,
    equal,
    is_null,
    named,
    not_null,
    subquery,
    text,
)
from contracts_dagster.publishing.attempts import Attempts
from contracts_dagster.publishing.receipts import Receipt, row_tag
from contracts_dagster.publishing.scratch import Scratch
from contracts_dagster.sources.source import Partition, Source

_FAILED, _RUN_ID = "_failed", "_run_id"
_OURS = (_FAILED, _RUN_ID, "_diverted_at")


@dataclass(frozen=True)
class _Marked:
    source: Source
    """The load's rows, with one more column."""
    marks: str
    """That column, with the names of the checks that a row breaks, joined by SEPARATOR."""
    names: Sequence[str]
    """The load's own columns."""

    def bad(self, test: Expr | None) -> Rows:
        return Rows(self.source.relation, test).only(not_null(column(self.marks)))


@dataclass
class Diversion:
    """Without `divertUpTo` it diverts nothing and has no checks. Its counts are in the receipts of `attempts`."""

    auditor: Auditor
    writer: Writer
    scratch: Scratch
    attempts: Attempts
    clauses: Sequence[Clause]
    block: bool
    _marked: _Marked | None = None

    def good_rows(self, load: Source, staying: Callable[[], Partition | None]) -> Source:
        """The load without its bad rows; past the limit, all of it. `staying` gives the published rows that remain."""
        if not (self._limit and self.block):
            return load
        rest, names = staying(), list(self.auditor.connection.describe(Rows(load.relation).select()))
        with self.writer.session():
            found = mark_rows(self.auditor.subject(load, rest), self.clauses, self.writer)
            marked = self._marked = _Marked(replace(load, relation=self.writer.keep(found.query)), found.column, names)
        self.attempts.pending = {
            key: self._with_counts(marked, receipt) for key, receipt in self.attempts.pending.items()
        }
        if not self.allowed:
            return load
        self.attempts.pending = {
            key: self._with_row_tags(marked, receipt) for key, receipt in self.attempts.pending.items()
        }
        good = Rows(marked.source.relation, is_null(column(marked.marks))).select(*map(column, names))
        return replace(load, relation=self.scratch.view(good, "load"))

    @property
    def allowed(self) -> bool:
        return self._limit is None or self._limit.allows(*_totals(list(self.attempts.pending.values())))

    def checks(self, partition: str | None, published: bool) -> list[Check]:
        """The check `diverted`. Its limit is on the whole load, and each partition measures its own rows."""
        if not (clause := self._limit) or not (own := self._receipts.get(partition)):
            return []
        if not self.block and not own.diverted:
            return [judged(clause, True, 0, "no row is diverted with block=False")]
        diverted, loaded = _totals(list((self._receipts if published else self.attempts.pending).values()))
        verb = "would be" if not published else "was" if diverted == 1 else "were"
        message = f"{diverted:,} of the load's {counted(loaded, 'row')} {verb} diverted; {clause.promise}"
        check = judged(clause, self.allowed, own.diverted, message)
        return [replace(check, query=self._query(own)) if published and own.diverted else check]

    def warnings(self) -> dict[str | None, list[Check]]:
        """By partition, one for each clause that the published rows keep because others were diverted."""
        found = {}
        for partition, own in self._receipts.items() if self._limit else ():
            # An incremental load finds nothing new after a try that died past its commit, and before it could warn.
            earlier = reversed(self.attempts.earlier.get(partition, [])) if self.attempts.mode != "replace" else ()
            told = next((it for it in (own, *earlier) if it.failed), own)
            if checks := [self._warning(clause, told) for clause in self.clauses if clause.name in told.failed]:
                fresh = told is own and partition in self.attempts.pending
                found[partition] = self._sampled(checks, partition) if fresh else checks
        return found

    def additions(self, now: datetime) -> list[Addition]:
        """The rows for the table of diverted rows, without those that an earlier attempt has put there."""
        tags = {tag for own in self.attempts.pending.values() for tag in own.diverted_rows.split(",") if tag}
        known = {tag for key in self.attempts.pending if tags for tag in self.attempts.diverted_before(key)} & tags
        if not self._marked or tags == known:
            return []
        marked, parts, stored = self._marked, [], self.writer.load_sql.stored_name
        taken, rows = [*_OURS, *marked.names], marked.bad(None)
        if known:
            tag = unused_name("contracts: tag", marked.names)
            tagged = rows.select(exp.Star(), named(self._tag(marked), tag))
            rows = Rows(subquery(tagged, "tagged"), self.writer.load_sql.among(column(tag), sorted(tags - known)))
        for name in marked.names:
            taken.append(stored(unused_name(f"{name}_loaded", taken)) if folded(name) in _OURS else name)
            conversion = marked.source.conversions.get(name)
            parts.append(named((conversion and conversion.written) or column(name), taken[-1]))
        ours = (
            self._listed(marked),
            cast(text(self.attempts.run.id), "TEXT"),
            cast(text(now.isoformat()), "TIMESTAMPTZ"),
        )
        query = rows.select(*parts, *map(named, ours, map(stored, _OURS)))
        return [Addition(rows=query, count=len(tags - known), target=self._table)]

    def _with_counts(self, marked: _Marked, own: Receipt) -> Receipt:
        connection, marks, test = (
            self.auditor.connection,
            column(marked.marks),
            self.attempts.filter_for([own.partition]),
        )
        query = Rows(marked.source.relation, test).select(marks, count_rows()).group_by(marks)
        with connection.session():
            groups, failed = connection.fetch(query), dict[str, int]()
        for names, count in groups:
            failed |= {name: failed.get(name, 0) + count for name in (names.split(SEPARATOR) if names else ())}
        loaded, diverted = (sum(count for names, count in groups if names or every) for every in (True, False))
        return replace(own, loaded=loaded, diverted=diverted, failed=dict(sorted(failed.items())))

    def _with_row_tags(self, marked: _Marked, own: Receipt) -> Receipt:
        if not own.diverted:
            return own
        query = marked.bad(self.attempts.filter_for([own.partition])).select(self._tag(marked))
        with self.auditor.connection.session():
            return replace(own, diverted_rows=",".join(sorted(tag for (tag,) in self.auditor.connection.fetch(query))))

    def _own(self, name: str) -> Expr:
        return column(self.writer.load_sql.stored_name(name))

    def _tag(self, marked: _Marked) -> Expr:
        return row_tag(self.writer.load_sql, self.auditor.table, marked.names)

    def _listed(self, marked: _Marked) -> Expr:
        return self.writer.load_sql.split(column(marked.marks), text(SEPARATOR))

    def _warning(self, clause: Clause, own: Receipt) -> Check:
        count, table = own.failed[clause.name], self._table
        message = f"{count:,} of {counted(own.loaded, 'row')} broke it, and went to {table.db}.{table.name}"
        query = self._query(own, self.writer.load_sql.has_item(self._own(_FAILED), clause.name))
        return Check(clause=clause, status="warn", value=count, failing_rows=count, message=message, query=query)

    def _sampled(self, checks: Sequence[Check], partition: str | None) -> list[Check]:
        assert self._marked
        marked = self._marked
        bad = self.scratch.view(marked.bad(self.attempts.filter_for([partition])).select(), "load")
        with self.auditor.connection.session():
            subject = self.auditor.subject(replace(marked.source, relation=bad))
            has_item = self.writer.load_sql.has_item
            rows = ((check, CountWhere(has_item(self._listed(marked), check.clause.name))) for check in checks)
            return [
                with_evidence(check, subject, {broken: subject.rows}, context(subject), sample=True, query=False)
                for check, broken in rows
            ]

    def _query(self, own: Receipt, test: Expr | None = None) -> str:
        runs = dict.fromkeys(it.run_id for it in (*self.attempts.earlier.get(own.partition, ()), own) if it.diverted)
        query = Rows(self._table, any_of(equal(self._own(_RUN_ID), run) for run in runs)).select(where=test)
        return query.sql(self.auditor.connection.dialect.name)

    @property
    def _receipts(self) -> dict[str | None, Receipt]:
        return self.attempts.repeated | self.attempts.pending

    @cached_property
    def _limit(self) -> Diverted | None:
        return next((clause for clause in self.clauses if isinstance(clause, Diverted)), None)

    @property
    def _table(self) -> exp.Table:
        return self.attempts.tables.diverted


def _totals(receipts: Sequence[Receipt]) -> tuple[int, int]:
    return sum(it.diverted for it in receipts), sum(it.loaded for it in receipts)
