"""Checks that run by the clock, so that a pipeline which has stopped is noticed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from hashlib import sha256

import dagster as dg

from contracts_dagster.incidents.alert import first_few
from contracts_dagster.model.clauses import Clause, Freshness, Retention
from contracts_dagster.orchestration import judging, results
from contracts_dagster.orchestration.bindings import Binding

_CADENCES = (
    (timedelta(minutes=5), "* * * * *", "every_minute"),
    (timedelta(minutes=30), "*/5 * * * *", "every_5_minutes"),
    (timedelta(hours=3), "*/15 * * * *", "every_15_minutes"),
    (timedelta.max, "0 * * * *", "hourly"),
)
"""How often freshness is checked, by the longest limit that each serves."""
PoolOf = Callable[[Iterable[str]], str | None]
_DAILY = "0 0 * * *"
_NAMES = {cron: name for _, cron, name in _CADENCES} | {_DAILY: "daily"}


def cron_of(clause: Clause) -> str | None:
    """In UTC. None for a clause that runs only with each load."""
    if clause.schedule:
        return clause.schedule
    if isinstance(clause, Freshness):
        return next(cron for longest, cron, _ in _CADENCES if clause.limit <= longest)
    return _DAILY if isinstance(clause, Retention) else None


def is_schedulable(cron: str) -> bool:
    """Dagster refuses some valid cron lines, such as those with `LW`."""
    try:
        dg.ScheduleDefinition(cron_schedule=cron, job_name="job")
    except dg.DagsterInvalidDefinitionError:
        return False
    return True


def check_schedules(bindings: Iterable[Binding], pool_of: PoolOf) -> list[dg.ScheduleDefinition]:
    """One schedule for each cron line. Its job is one step, since a process for each asset would cost far more."""
    due: dict[str, dict[Binding, list[Clause]]] = {}
    for binding in bindings:
        for clause in binding.clauses:
            if cron := cron_of(clause):
                due.setdefault(cron, {}).setdefault(binding, []).append(clause)
    return [_schedule(cron, work, pool_of) for cron, work in due.items()]


def _schedule(cron: str, due: Mapping[Binding, Sequence[Clause]], pool_of: PoolOf) -> dg.ScheduleDefinition:
    spelled = f"{'_'.join(re.findall('[A-Za-z0-9]+', cron))}_{sha256(cron.encode()).hexdigest()[:6]}"
    name = f"contract_checks_{_NAMES.get(cron, spelled)}"
    resources = {key for binding in due for key in binding.resources}
    checks = [f"`{binding.asset}:{clause.name}`" for binding, clauses in due.items() for clause in clauses]
    about = f"Runs {first_few(checks, 20)}."

    @dg.op(name=f"{name}_op", required_resource_keys=resources, out={}, pool=pool_of(resources))
    def run(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckEvaluation]:
        for binding, clauses in due.items():
            audits = judging.judge(context, binding, {None: clauses})
            for audit in audits:
                judging.record(context, binding, audit, "check")
            yield from results.evaluations(binding, audits)

    return dg.ScheduleDefinition(
        name,
        job=dg.GraphDefinition(name, node_defs=[run]).to_job(description=about),
        cron_schedule=cron,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=about,
    )
