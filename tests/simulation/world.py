"""Plays a history on a Dagster instance, with the oracles looking on."""

import logging
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from random import Random
from unittest.mock import patch

import dagster as dg
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.plan.state import KnownExecutionState

from contracts_dagster.orchestration.event_log.pruning.prune import prune
from tests.incidents.servers import Hook
from tests.simulation import histories, storage
from tests.simulation.diary import Diary
from tests.simulation.guard_oracle import GuardOracle
from tests.simulation.histories import Launch
from tests.simulation.page_oracle import PageOracle
from tests.simulation.pipeline import Pipeline
from tests.simulation.runs import Run, without_waiting
from tests.simulation.shapes import random_shape
from tests.simulation.warehouse import Warehouse

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Violation:
    kind: str
    words: str
    action: object


def drawn(seed):
    """The shape and the history of a seed."""
    shape = random_shape(random := Random(seed))
    return shape, histories.Author(random, shape).history()


@contextmanager
def simulator(kind, pruned=False):
    """Gives a function that plays a history on an empty instance with this kind of storage.

    If it is `pruned`, all that can go is deleted after each action.
    """
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        store, hook = stack.enter_context(storage.opened(kind)), stack.enter_context(Hook())
        stack.enter_context(without_waiting())
        # On a busy machine a tick would leave work for the next one, and the oracle expects it done.
        for name in ("tick.READ_SECONDS", "tick.SEND_SECONDS", "tick.REPORT_SECONDS", "overdue.SWEEP_SECONDS"):
            stack.enter_context(patch(f"contracts_dagster.orchestration.alerts.{name}", 600))
        haste = {"ledger.CHECKPOINT_EVERY": 2, "ledger.SETTLING": timedelta(), "pruning.archiving.IN_USE": timedelta()}
        haste |= {"pages.MOST_LOOSE": 0, "pages.PAGE_SIZE": 2}
        for name, value in haste.items() if pruned else ():
            stack.enter_context(patch(f"contracts_dagster.orchestration.event_log.{name}", value))
        yield lambda shape, history: World(store, hook, shape, pruned).play(history)


class World:
    def __init__(self, store, hook, shape, pruned=False):
        store.clear()
        self.pruned = pruned
        self.instance, self.hook, self.shape = store.instance, hook, shape
        self.violations, self.counts, self.runs, self.action, self.cursor = [], Counter(), {}, None, None
        self.warehouse = Warehouse(shape)
        self.diary = Diary(shape, self.warehouse)
        self.guard_oracle = GuardOracle(shape, self.diary, self.report, self.counts)
        self.page_oracle = PageOracle(self)
        self.pipeline = Pipeline(shape, hook.url, "shop-")

    def report(self, kind, words):
        self.violations.append(Violation(kind, words, self.action))

    def play(self, history):
        for self.action in history:
            self.act(self.action)
        self.action = "the end"
        for state, action in (
            ("queued", histories.Resume),
            ("stopped", histories.Resume),
            ("killed", histories.MarkFailed),
        ):
            for number in self.in_state(state):
                self.runs[number].stop = None
                self.act(action(number))
        self.tick()
        self.repair()
        self.warehouse.database.close()
        return self

    def repair(self):
        self.action = "the repair"
        for number, location in enumerate(dict.fromkeys(asset.location for asset in self.shape.values()), 1000):
            self.act(Launch(number, tuple(self.shape.where(location=location))))
            if (run := self.runs[number]).state != "succeeded":
                self.report("repair fails", " ".join(f"{step}: {step.error}" for step in run.steps if step.error))
        self.tick()
        if left := [page["summary"] for page in self.page_oracle.latest.values() if page["event"] != "resolved"]:
            self.report("repair leaves an incident", " ".join(left))

    def in_state(self, *states):
        return [number for number, run in self.runs.items() if run.state in states]

    def act(self, action):
        run, diary = self.runs.get(getattr(action, "of", getattr(action, "run", None))), self.diary
        match action, run and run.state:
            case Launch(), _:
                self.launch(action)
            case histories.Schedule(), _:
                self.launch(Launch(action.run, ("orders",), checks="alone", stop=action.stop), scheduled=True)
            case histories.Reexecute(), "failed":
                launch = replace(run.launch, run=action.run, bad=(), large=False, dies=None, stop=None, queued=False)
                self.launch(launch, run.scheduled, self.instance.get_run_by_id(run.record.run_id))
            case histories.Resume(), "queued" | "stopped":
                run.stop = action.stop or run.stop
                self.advance(run)
            case histories.Kill(), "stopped":
                run.state, run.step.killed = "killed", True
                self.counts["kills"] += 1
            case histories.MarkFailed(), "killed":
                self.instance.report_run_failed(run.record)
                run.state = "failed"
                run.ended = run.step.ended = diary.now()
            case histories.Delete(), "killed" | "succeeded" | "failed" | "queued":
                self.instance.delete_run(run.record.run_id)
                if run.state == "killed":
                    run.ended = run.step.ended = diary.now()
                run.state = "deleted"
                diary.deletions.append(diary.now())
            case histories.Wipe(), _:
                self.instance.wipe_assets([dg.AssetKey(action.asset)])
                diary.wipes.append(diary.now())
            case histories.RenameContracts(), _:
                diary.renames.append(diary.now())
                self.pipeline = Pipeline(self.shape, self.hook.url, f"shop{len(diary.renames)}-")
            case histories.RenameLocation(), _:
                self.cursor = None
            case histories.Tick(), _:
                self.tick()
        if self.pruned:
            self.counts["pruned"] += prune(self.instance, datetime.now(UTC)).counts.total()
        if not self.in_state("queued", "stopped", "killed"):
            self.page_oracle.check_tab()

    def job(self, launch, scheduled):
        return self.pipeline.scheduled_job() if scheduled else self.pipeline.job(launch.assets, launch.checks)

    def launch(self, launch, scheduled=False, parent=None):
        job, tags = self.job(launch, scheduled), {"contracts/override": "a drill"} if launch.override else {}
        if not scheduled and any(self.shape[name].partitioned for name in launch.assets):
            first, last = launch.partitions[0], launch.partitions[-1]
            ends = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}
            tags |= {"dagster/partition": first} if first == last else ends
        steps, known, lineage = None, None, {}
        if parent:
            steps, known = KnownExecutionState.build_resume_retry_reexecution(self.instance, parent)
            lineage = {"parent_run_id": parent.run_id, "root_run_id": parent.root_run_id or parent.run_id}
            if not steps:
                return
        plan = create_execution_plan(job, _QUIET, step_keys_to_execute=steps, known_state=known, tags=tags)
        record = self.instance.create_run_for_job(job, plan, run_config=_QUIET, tags=tags, **lineage)
        run = self.runs[launch.run] = Run(self, launch, record, scheduled)
        self.counts["runs"] += 1
        if not launch.queued:
            self.advance(run)

    def advance(self, run):
        if run.state == "queued":
            self.counts["overlaps"] += bool(self.in_state("stopped"))
            if run.launch.checks == "alone" and "orders" in run.launch.assets:
                self.diary.rule_runs.append(self.diary.now())
        run.advance(lambda: self.job(run.launch, run.scheduled))

    def tick(self):
        definitions = self.pipeline.definitions()
        context = dg.build_sensor_context(
            instance=self.instance, cursor=self.cursor, repository_def=definitions.get_repository_def()
        )
        context.log.setLevel(logging.CRITICAL)
        self.hook.taken.clear()
        definitions.resolve_sensor_def("contract_alerts")(context)
        self.cursor = context.cursor
        self.counts["pages"] += sum(page["page"] and page["event"] != "resolved" for page in self.hook.taken)
        self.page_oracle.after_tick(self.hook.taken, quiet=not self.in_state("stopped"))


def shrunk(play, shape, history, kind):
    """A part of the history that still has a violation of this kind, and from which no action can be dropped."""
    for index in reversed(range(len(history))):
        shorter = history[:index] + history[index + 1 :]
        if any(violation.kind == kind for violation in play(shape, shorter).violations):
            history = shorter
    return history


def described(seed, shape, history, violations):
    lines = [f"Seed {seed}:", repr(shape), "[", *(f"    {action}," for action in history), "]"]
    first = {(violation.kind, violation.words): violation for violation in reversed(violations)}
    found = [f"{v.kind}, at {v.action}: {v.words}" for v in violations if first[v.kind, v.words] is v]
    return "\n".join(lines + found)
