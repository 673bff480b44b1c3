"""Audits a stream from the bookmark that the event log holds."""

import dagster as dg

from contracts_dagster.checks.auditor import Auditor, Work
from contracts_dagster.checks.streams.auditor import StreamAuditor
from contracts_dagster.checks.streams.step import NO_READER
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
    state, readers = ledger.state(binding.key), [asset_name(reader) for reader in binding.readers]
    stored = state.bookmark
    # Where no asset reads it, only a run of its checks can go past a breach.
    if stored and state.breached and not readers and context.run.tags.get(OVERRIDE, "").strip():
        stored = stored.joined(stored.waiver([NO_READER]))
    blocking = [clause for clause in binding.clauses if clause.blocking and binding.block]
    judge = StreamAuditor(
        auditor=auditor,
        stream=stream,
        stored=stored,
        blocking=blocking,
        readers=readers,
        run_id=context.run.run_id,
        elsewhere=binding.elsewhere,
    )
    found, bookmark = judge.audit(work[None])
    # Here no verdict is stored, so without this each run would start over.
    if binding.elsewhere and (progress := judge.progress(bookmark)):
        # `ledger` has this step's own verdicts too. A contract that names another topic must not unseat the owner's.
        recorded = Ledger(context.instance, checkpoints=False).state(binding.key).bookmark
        if recorded is None or recorded.stream == progress.stream:
            ledger.append(binding.key, progress)
    return AuditResult(
        None, found.checks, found.rows, built, rows_of_load=True, source=auditor.origin, bookmark=bookmark
    )
