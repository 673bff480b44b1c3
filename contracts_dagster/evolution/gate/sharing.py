"""The gate's rule on tables that two majors describe."""

from collections.abc import Iterator

from contracts_dagster.evolution.gate.objections import Objection
from contracts_dagster.evolution.gate.proposal import Proposal
from contracts_dagster.evolution.gate.versioning import next_name
from contracts_dagster.evolution.shared_tables import conflicts
from contracts_dagster.model import Contract

_MOST_REASONS = 3


def sharing_objections(proposal: Proposal) -> Iterator[Objection]:
    """One for each new conflict on a shared table. Those of the base, and between pulled copies, do not count."""
    base = {contract.key: contract for contract in proposal.base if contract.in_service}
    known = {(a.contract.key, b.contract.key, b.table.name): set(why) for a, b, why in conflicts(proposal.base)}

    def is_unchanged(contract: Contract) -> bool:
        return contract.key in base and base[contract.key].document.data == contract.document.data

    for older, newer, reasons in conflicts(proposal.head):
        old, new = older.contract, newer.contract
        if proposal.head.is_copy(old) and proposal.head.is_copy(new):
            continue
        if not (fresh := [it for it in reasons if it not in known.get((old.key, new.key, newer.table.name), ())]):
            continue
        (edited, table), other = (older, new) if is_unchanged(new) else (newer, old)
        more = f" And {len(fresh) - _MOST_REASONS:,} more." if len(fresh) > _MOST_REASONS else ""
        cause = (
            f"The table {table.physical_name} is also that of {other.key}, whose consumers still read it, and the "
            f"checks of {new.key} do not cover {old.key}. From {old.version} to {new.version}: "
            f"{' '.join(fresh[:_MOST_REASONS])}{more}"
        )
        if new.key in base:
            fix = f"Make the same change in {other.document.file}, or undo it here."
        else:
            own = f"`physicalName: {next_name(newer.table, new.version)}`"
            own += " and another `assetKey`" if newer.table.asset_key else ""
            fix = f"Give {new.key} a table of its own: {own}. Or describe it alike in both."
        yield Objection("table-shared", edited.document.problem((*table.at, "physicalName"), cause, fix))
