"""Audits a stream from the bookmark that the event log holds."""

import dagster as dg

from contracts_dagster.checks.auditor import Auditor, Work
from contracts_dagster.checks.streams.auditor import StreamAuditor
from contracts_dagster.checks.streams.step import NO_READER
from contracts_dagster.model import EngineError
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.check_results import AuditResult
from contracts_dagster.orchestration.event_log.events import LogEvent
from contracts_dagster.orchestration.event_log.ledger import Ledger
from contracts_dagster.orchestration.event_log.verdicts import OVERRIDE
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.sources.source import Stream


def audit_stream(
    context: dg.OpExecutionContext,
    binding: Binding,
    auditor: Auditor,
    stream: Stream,
    work: Work,
    ledger: Ledger,
    built: LogEvent | None,
) -> AuditResult:
    """Read the ledger before the stream is opened, or its bookmark could lie beyond the stream's end."""
    if binding.partitioned_by:
        fix = f'Pass resource={{"{binding.contract.id}": None}}, and it is checked as a whole'
        raise EngineError(f"a topic cannot be checked by the partitions of its asset. {fix}")
    state, readers = ledger.state(binding.key), [asset_name(child) for child in binding.children]
    stored = state.bookmark
    # Where no asset reads it, only a run of its checks can go past a breach.
    if stored and state.breached and not readers and context.run.tags.get(OVERRIDE, "").strip():
        stored = stored.joined(stored.waiver([NO_READER]))
    blocking = [clause for clause in binding.clauses if clause.blocking and binding.block]
    judge = StreamAuditor(auditor=auditor, stream=stream, stored=stored, blocking=blocking, readers=readers)
    found, bookmark = judge.audit(work[None])
    return AuditResult(
        None, found.checks, found.rows, built, rows_of_load=True, source=auditor.origin, bookmark=bookmark
    )
