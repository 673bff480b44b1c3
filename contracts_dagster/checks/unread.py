"""What a check shows of a table, if some of its rows were not read."""

from dataclasses import replace

from contracts_dagster.model import Check
from contracts_dagster.model.clauses import ForeignKey, Freshness, Metric, Retention
from contracts_dagster.sources.source import Source


def qualified(check: Check, source: Source, *, has_columns: bool) -> Check:
    """An `error`, unless no other rows could change its outcome. Without columns, no `type` counts the undecoded."""
    clause, unread = check.clause, source.unread
    if check.status in ("error", "skipped") or isinstance(clause, Freshness):
        return check
    if check.status == "pass" and source.undecoded and not has_columns:
        cause = source.undecoded
    elif unread is None or _is_settled(check, unread.most):
        return check
    else:
        cause = unread.words
    message = f"could not be checked: {cause}. Of what was read: {check.message}"
    return replace(check, status="error", value=None, message=message, profile=None)


def _is_settled(check: Check, most: int) -> bool:
    clause = check.clause
    if check.status != "pass":
        own_key = isinstance(clause, ForeignKey) and clause.parent.table.name == clause.object
        return isinstance(clause, Retention) or (clause.scope != "table" and not own_key)
    counts = isinstance(clause, Metric) and clause.metric == "rowCount" and "Not" not in clause.threshold.operator
    return counts and isinstance(clause, Metric) and clause.threshold.holds(int(check.value or 0) + most)
