"""One asset check for each clause, the ops that run them on a published table, and their schedules."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import dagster as dg

from contracts_dagster.importing import without_collections
from contracts_dagster.incidents.alert import first_few
from contracts_dagster.model import Problem
from contracts_dagster.model.clauses import Clause
from contracts_dagster.orchestration.addresses import database_of, may_be_stream
from contracts_dagster.orchestration.bindings import (
    Binding,
    ForeignKeyCheck,
    check_op_name,
    parent_check_name,
    plain_name,
)
from contracts_dagster.orchestration.definitions.cadence import NAMES, cron_of
from contracts_dagster.orchestration.definitions.per_contract import PerContract, chosen_for
from contracts_dagster.orchestration.internals import ops
from contracts_dagster.orchestration.markdown import escaped

PoolOf = Callable[[Iterable[str]], str | None]
_STREAMS = "*/5 * * * *"
"""For all the clauses of a stream that have no time of their own."""


def check_spec(binding: Binding, clause: Clause, check: ForeignKeyCheck | None = None) -> dg.AssetCheckSpec:
    majors = " and ".join(contract.key for contract in binding.promised_by(clause))
    whose = f"A rule of the consumer {clause.consumer}" if clause.consumer else f"Promised by {majors}"
    when = f", checked on the schedule {clause.schedule} (UTC)" if clause.schedule else ""
    window = binding.table.window
    covered = f"On the published table it covers only {window.words}" if window and clause.scope == "row" else ""
    parts = (clause.explained, covered, whose + when)
    return dg.AssetCheckSpec(
        clause.name,
        asset=binding.key,
        description=escaped(". ".join(part for part in parts if part)) + ".",
        blocking=binding.block and clause.blocking and not (check and check.parent_is_downstream),
        additional_deps=[check.parent.key] if check else None,
        partitions_def=binding.partitions if binding.partitioned_by and not clause.follows_clock else None,
    )


def check_ops(
    binding: Binding, checks: Sequence[ForeignKeyCheck], pool: str | None, demand: tuple[str, Problem] | None
) -> Iterator[dg.AssetChecksDefinition]:
    """One op for the table's own clauses, and one for each parent, so that a failed parent holds up no other check."""
    name = check_op_name(binding)
    waiting = {check.clause for check in checks}
    if own := [clause for clause in binding.clauses if clause not in waiting]:
        specs = [check_spec(binding, clause) for clause in own]
        yield ops.checks_definition(name, specs, partial(_run, binding=binding), binding.resources, pool, demand)
    for parent in dict.fromkeys(check.parent for check in checks):
        keys = [check for check in checks if check.parent is parent]
        specs = [check_spec(binding, check.clause, check) for check in keys]
        function = partial(_run, binding=binding, checks=keys)
        if parent.block and not parent.publishes and not parent.elsewhere:
            # An op waits for the blocking checks of its dependencies, except those that it checks itself. Without
            # this check, any breach in the parent would leave the foreign key unchecked.
            about = escaped(f"It has the columns that a foreign key of {binding.asset} refers to.")
            specs.append(dg.AssetCheckSpec(parent_check_name(binding), asset=parent.key, description=about))
        resources = binding.resources | parent.resources
        yield ops.checks_definition(
            f"{name}_to_{plain_name(parent.key.path)}", specs, function, resources, pool, demand
        )


def _run(context: dg.OpExecutionContext, binding: Binding, checks: Sequence[ForeignKeyCheck] = ()) -> Iterator[Any]:
    with without_collections():
        from contracts_dagster.orchestration.event_log.instance import held_open
        from contracts_dagster.orchestration.guard.check_steps import run_key_checks
        from contracts_dagster.orchestration.guard.inline_checks import check_or_fail

    with held_open(context.instance):
        yield from run_key_checks(context, binding, checks) if checks else check_or_fail(context, binding)


def check_schedules(
    bindings: Iterable[Binding], pool_of: PoolOf, freshness: PerContract
) -> list[dg.ScheduleDefinition]:
    """One schedule for each cron line, so that a pipeline which has stopped is noticed. Its job is one step, since a
    process for each asset would cost far more."""
    due: dict[str, dict[Binding, list[Clause]]] = {}
    for binding in bindings:
        chosen = chosen_for(binding.contract, freshness)
        for clause in binding.clauses:
            if cron := cron_of(clause, chosen) or (_STREAMS if may_be_stream(binding.address) else None):
                due.setdefault(cron, {}).setdefault(binding, []).append(clause)
    return [_schedule(cron, work, pool_of) for cron, work in due.items()]


def _schedule(cron: str, due: Mapping[Binding, Sequence[Clause]], pool_of: PoolOf) -> dg.ScheduleDefinition:
    spelled = f"{'_'.join(re.findall('[A-Za-z0-9]+', cron))}_{sha256(cron.encode()).hexdigest()[:6]}"
    name = f"contract_checks_{NAMES.get(cron, spelled)}"
    # An IO manager is started when it is needed, so that one which cannot start stops no other asset's checks.
    resources = {key for binding in due if database_of(binding.address) for key in binding.resources}
    pool = pool_of({key for binding in due for key in binding.pooled})
    checks = [escaped(f"{binding.asset}: {clause.name}") for binding, clauses in due.items() for clause in clauses]
    about = (
        "Checks the promises of data contracts that can break between loads, such as freshness, so that a pipeline "
        f"which has stopped is noticed. It writes no data. Launch it to check now.\n\nRuns {first_few(checks, 20)}."
    )

    @dg.op(name=f"{name}_op", required_resource_keys=resources, out={}, pool=pool, description=about)
    def run(context: dg.OpExecutionContext) -> Iterator[Any]:
        from contracts_dagster.orchestration.guard.check_steps import run_scheduled

        yield from run_scheduled(context, due)

    return dg.ScheduleDefinition(
        name,
        job=ops.with_every_resource(dg.GraphDefinition(name, node_defs=[run]).to_job(description=about)),
        cron_schedule=cron,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=about,
    )
