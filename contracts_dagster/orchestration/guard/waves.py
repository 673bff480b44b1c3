"""Runs a guarded step: whole, or in waves where its function can be asked for a part of its assets."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from contracts_dagster.incidents.alert import first_few
from contracts_dagster.orchestration.event_log import runs
from contracts_dagster.orchestration.event_log.packing import cut_to
from contracts_dagster.orchestration.guard import run_end
from contracts_dagster.orchestration.guard.dbt_assets import DbtAssets
from contracts_dagster.orchestration.guard.multi_assets import Keys, MultiAsset, is_divisible
from contracts_dagster.orchestration.guard.outputs import build
from contracts_dagster.orchestration.guard.refusals import refusal
from contracts_dagster.orchestration.guard.step import Step
from contracts_dagster.orchestration.guard.wave_plan import below, plan_waves
from contracts_dagster.orchestration.guard.writes import Writes
from contracts_dagster.orchestration.internals import dbt, steps, subsets
from contracts_dagster.orchestration.internals.assets import asset_name
from contracts_dagster.orchestration.internals.ops import Compute

_LISTED = 50


def run_step(step: Step, context: Any, compute: Compute) -> Iterator[Any]:
    """`context` is of the class that the user's function asks for."""
    own = step.context
    if (building := own.selected_asset_keys) and is_divisible(own.assets_def):
        project = dbt.project_of(own.assets_def.get_asset_spec(min(building)))
        yield from _Waves(step, DbtAssets(own, project) if project else MultiAsset(own), context, compute).run()
        return
    if held := step.holds(building):
        raise refusal(held.values())
    yield from build(step, building, compute(context))
    if step.affected:
        raise refusal(step.affected.values(), reported=step.reported)


class _Waves:
    def __init__(self, step: Step, assets: MultiAsset, given: Any, compute: Compute) -> None:
        self.step, self.assets, self.given, self.compute = step, assets, given, compute
        self.built: set[dg.AssetKey] = set()
        self.reasons: dict[dg.AssetKey, str] = {}
        """Of the assets that read a breach."""
        self.held: set[dg.AssetKey] = set()
        """Those, and what the step would have built from them."""
        self.failed: set[dg.AssetKey] = set()
        self.errors: list[Exception] = []
        self.check_failed = False
        self._yielded: set[dg.AssetKey | dg.AssetCheckKey] = set()
        self._early: dict[dg.AssetKey | dg.AssetCheckKey, Any] = {}
        """Outputs that the function gave in a wave that did not ask for them."""

    def run(self) -> Iterator[Any]:
        step, assets = self.step, self.assets
        waves = plan_waves(assets.selected, assets.parents, step.must_judge_before)
        for planned in waves if assets.repeatable else [assets.selected]:
            if wave := planned - self.held - self._skipped():
                self._hold(step.holds(wave))
                # What the function has built unasked cannot be held, and must be recorded for what it is.
                yield from self._replay(wave)
                yield from self._build({key for key in wave - self.held if key not in self._yielded})
            if not all(map(assets.goes_on_after, self.errors)):
                break
        yield from self._replay(assets.selected)
        yield from self._early.values()
        yield from self._end()

    def _hold(self, reasons: dict[dg.AssetKey, str]) -> None:
        selected, parents = self.assets.selected, self.assets.parents
        self.reasons |= reasons
        self.held |= {*reasons, *below(reasons, {key: parents[key] for key in selected})}

    def _skipped(self) -> Keys:
        """What a failure further up keeps from being built."""
        assets = self.assets
        return (below(self.failed, assets.parents) | assets.stopped_by_tests()) & assets.selected - self.built

    def _build(self, wave: Keys) -> Iterator[Any]:
        if not wave:
            return
        assets, raised = self.assets, False
        try:
            if wave == assets.selected:
                body = assets.watched(self.compute(self.given))
            else:
                narrowed = assets.narrowed(wave, self.built, self.held)
                body = self._asked_for(narrowed, assets.watched(subsets.call_with(narrowed, self.given, self.compute)))
            yield from self._noted(build(self.step, wave, body))
        except Exception as error:  # noqa: BLE001 - raised again, once what was built has been checked
            self.errors.append(error)
            raised = True
        self._hold(self.step.affected)
        self.failed |= assets.failed(wave - self.built - self.held, raised=raised)

    def _asked_for(self, wave: dg.OpExecutionContext, events: Iterator[Any]) -> Iterator[Any]:
        """Dagster takes an output once, so a function that heeds only a part of the selection must not repeat any."""
        asked = {*wave.selected_asset_keys, *wave.selected_asset_check_keys}
        in_step = {*self.assets.selected, *self.step.context.selected_asset_check_keys}
        before = set(self._yielded)
        for event in events:
            subject = subsets.subject_of(self.assets.assets, event)
            if subject not in in_step or subject is None:
                yield event
            elif subject in asked:
                self._early.pop(subject, None)
                self._yielded.add(subject)
                yield event
            elif subject not in before:
                self._early[subject] = event
            elif isinstance(subject, dg.AssetKey) and (asset := asset_name(subject)) in self.step.graph.guarded:
                # It has been written again, so the verdict that let this wave start no longer covers it.
                Writes(self.step, [asset]).end(asset, "complete")

    def _replay(self, wave: Keys) -> Iterator[Any]:
        if keys := [key for key in self._early if isinstance(key, dg.AssetKey) and key in wave]:
            self._yielded.update(keys)
            yield from self._noted(build(self.step, keys, iter([self._early.pop(key) for key in keys])))
            self._hold(self.step.affected)

    def _noted(self, events: Iterator[Any]) -> Iterator[Any]:
        definition = self.assets.assets
        for event in events:
            key = (
                event.asset_key if isinstance(event, dg.AssetMaterialization) else subsets.subject_of(definition, event)
            )
            self.built |= {key} if isinstance(key, dg.AssetKey) else set()
            self.check_failed |= subsets.fails_step(definition, event)
            yield event

    def _end(self) -> Iterator[Any]:
        """The step succeeds only if that lets another step do what could not be done here."""
        context, failing = self.step.context, bool(self.errors or self.check_failed)
        if not (failing or self.held):
            return
        stopped = refusal([self._summary(), *self.reasons.values()], reported=self.step.reported)
        if self.held:
            context.log.error(str(stopped))
        checks, others = self._waiting()
        if others and not failing and self.step.reported and run_end.fail_later(context, str(stopped)):
            return
        breached = set()
        for result in (result for definition in checks for result in subsets.run_checks_here(context, definition)):
            breached |= set() if result.passed or result.severity == dg.AssetCheckSeverity.WARN else {result.asset_key}
            yield result
        if self.step.reported and (explained := self._explained(breached)):
            runs.note_explained(context.instance, context.run, steps.step_key(context), explained)
        for error in self.errors[1:]:
            context.log.error(cut_to(f"A later wave failed too: {error}"))
        if self.errors:
            raise self.errors[0]
        if unbuilt := sorted(map(asset_name, (self.failed | self._skipped()) - self.held)):
            # Dagster's own error for a failed check, like a refusal, would tell the sensor that nothing is missing.
            raise dg.Failure(
                f"A test or a model failed. Not built: {first_few(unbuilt, _LISTED)}.", allow_retries=False
            )
        if self.held:
            raise stopped

    def _summary(self) -> str:
        names = sorted(map(asset_name, self.held))
        return f"Held by a contract: {first_few(names, _LISTED)}."

    def _waiting(self) -> tuple[list[dg.AssetsDefinition], bool]:
        """Of the steps that have all they need from this one: the contracts' checks that need nothing else, which can
        run here, and whether there are others."""
        checks, others, bindings = [], False, self.step.graph.bindings
        for definition, read in subsets.other_steps(self.step.context):
            own = read & self.assets.selected
            if not own or not own <= self.built:
                continue
            ours = any(
                clause.name == spec.name
                for spec in definition.check_specs
                if (binding := bindings.get(asset_name(spec.asset_key)))
                for clause in binding.clauses
            )
            if ours and not definition.keys and own == read:
                checks.append(definition)
            else:
                others = True
        return checks, others

    def _explained(self, breached: Keys) -> list[str]:
        """The run's contracted assets that are held, or were skipped below a contracted asset which has an incident."""
        graph, selected = self.step.graph, self.assets.selected
        skipped = self._skipped()
        dead = {key for key in self.failed | skipped if asset_name(key) in graph.bindings}
        parents = {asset: graph.deps(asset) for asset in graph.specs}
        held = set(map(asset_name, self.held))
        under = below({*held, *map(asset_name, breached | dead)}, parents)
        # A model that dbt tried, and that failed, is its own incident.
        tried = set(map(asset_name, selected - skipped - self.held))
        return sorted(asset for asset in (held | under) - tried if asset in graph.bindings)
