"""The guard's words: why an asset is held, overtaken or affected, and what clears it."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

import dagster as dg

from contracts_dagster.incidents.alert import first_few
from contracts_dagster.model.ledger.assessment import UNJUDGED
from contracts_dagster.model.ledger.facts import Cause
from contracts_dagster.orchestration.event_log import runs, verdicts
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.guard.graph import Graph

_LISTED = 10


def refusal(reasons: Iterable[str], *, reported: bool = True) -> dg.Failure:
    """Unless a verdict has `reported` the cause, the sensor takes it for a crash, so that somebody is told."""
    way_out = (
        f"To run anyway, launch with the run tag `{verdicts.OVERRIDE}`, with your reason as its value: "
        'shift-click Materialize to open the launchpad, and choose "Edit tags". With partitions, it is "Tags".'
    )
    words = cut_to("\n".join([*dict.fromkeys(reasons), way_out]))
    return runs.deliberate_failure("refused", words) if reported else dg.Failure(words, allow_retries=False)


def explained(graph: Graph, children: Sequence[str], causes: Iterable[Cause], when: Literal["before", "after"]) -> str:
    """`when` says whether the children have been built."""
    names, lines = first_few(children, _LISTED), []
    for (asset, through, _), group in groupby(sorted(causes, key=_source), _source):
        own, binding = list(group), graph.binding(asset)
        owner = f", owned by {binding.contract.owner}" if binding and binding.contract.owner else ""
        contract = f"the contract {own[0].contract} {own[0].version}{owner}"
        breaks, broke = (
            ("may break", "may have broken") if {c.clause for c in own} == {UNJUDGED} else ("breaks", "broke")
        )
        if through:
            what = f"{through}, which was built from {asset} while that {broke} {contract}"
        else:
            what = (
                f"{asset}, which {breaks} {contract}" if when == "before" else f"{asset} while that {broke} {contract}"
            )
        lines.append(f"{names} {'reads' if when == 'before' else 'read'} {what}:")
        lines += [f"- {_clause(cause)}: {cause.message}" for cause in own[:_LISTED]]
        lines += [f"- and {len(own) - _LISTED:,} more"] if len(own) > _LISTED else []
        if when == "before":
            repair = f"{through} is built again from good data" if through else f"{asset} passes these checks again"
            lines.append(f"It is cleared when {repair}.")
    return cut_to("\n".join(lines))


def built_from(causes: Iterable[Cause]) -> str:
    """For the metadata of a materialization."""
    clauses = list(dict.fromkeys(f"{cause.asset}: {_clause(cause)}" for cause in causes))
    return f"Built from data that breaks its contract ({first_few(clauses, 5)})."


def affected(causes: Iterable[Cause]) -> str:
    return f"{built_from(causes)} It holds its readers until it is built again from good data."


def _source(cause: Cause) -> tuple[str, str, str]:
    return cause.asset, cause.through or "", cause.version


def _clause(cause: Cause) -> str:
    return cause.clause + (f" in partition {cause.partition}" if cause.partition else "")
