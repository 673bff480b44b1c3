"""What a load's audit leaves open about a table that keeps its earlier rows, as after an append or a merge."""

from collections.abc import Mapping, Sequence

from contracts_dagster.checks.auditor import PartitionResult, Work
from contracts_dagster.model import Check
from contracts_dagster.model.clauses import ForeignKey
from contracts_dagster.model.ledger.state import TableState
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.publishing.after_load import measures_table


def unproven(
    binding: Binding, audits: Sequence[PartitionResult], state: TableState, parents_changed: Mapping[str, int]
) -> Work:
    """The clauses that must be judged on the published table. `state` is from before the load's write has ended.

    A good load and a pass of the earlier rows make a pass of the table, so most often there are none.
    `parents_changed` has, by foreign key, when its contracted parent was last written.
    """

    def is_proven(check: Check, audit: PartitionResult) -> bool:
        clause = check.clause
        if binding.needs_load(clause):
            return True
        # Without a row, it does not even show whether the partition is empty.
        if audit.partition is not None and not audit.rows:
            return False
        if measures_table(clause):
            # A partition answers for the rows outside them all too, which only the published table shows.
            return audit.partition is None
        if check.status != "pass":
            # A bad row of the load is one of the table. The rows that share a key need a query on the table.
            return check.status in ("fail", "warn") and clause.scope != "key"
        if clause.consumer:
            # The contract's hash does not tell whether a consumer has edited its rule since.
            return False
        passed = _passed(state, audit.partition, clause.name, binding.content_hash)
        if isinstance(clause, ForeignKey) and clause.parent.table is not binding.table:
            # Where no write of the parent is recorded, nothing tells that it still has the earlier rows' keys.
            return passed > parents_changed.get(clause.name, 0) > 0
        return passed > 0

    work: Work = {it.partition: [c.clause for c in it.checks if not is_proven(c, it)] for it in audits}
    return {partition: clauses for partition, clauses in work.items() if clauses}


def _passed(state: TableState, partition: str | None, clause: str, content_hash: str) -> int:
    """The position at which the earlier rows last passed it, or 0 if they may have changed since."""
    part, position = state.part(partition), state.part(partition).passed.get(clause, 0)
    # One of the open writes is this load's own.
    others = sum(partition in (None, *it.write.partitions) or not it.write.partitions for it in state.open.values()) - 1
    written = max((build.end or 0 for build in part.builds), default=0)
    return position if part.content_hash == content_hash and not (part.doubted or others) and position > written else 0
