"""Schedules, sensors, freshness policies and automation conditions."""

import copy
import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypeVar

import dagster as dg
from dagster._utils.schedules import reverse_cron_string_iterator

Trigger = TypeVar("Trigger")
Condition = dg.AutomationCondition[Any]
window_policy, deadline_policy = dg.FreshnessPolicy.time_window, dg.FreshnessPolicy.cron


def cron_times_before(cron: str, moment: datetime) -> Iterator[datetime]:
    """When Dagster's scheduler was due, newest first, in UTC. cronsim gives other days for `0 6 */2 * MON`."""
    return reverse_cron_string_iterator(moment.timestamp(), cron, "UTC")


def sensor_log(context: dg.SensorEvaluationContext) -> logging.Logger:
    return context.log


def location_name(context: dg.SensorEvaluationContext) -> str | None:
    """The sensor's code location as the UI spells it in addresses. None outside the daemon and the UI."""
    if (origin := context.code_location_origin) is None:
        return None
    repository = context.repository_name
    return origin.location_name if repository in (None, "__repository__") else f"{repository}@{origin.location_name}"


def dagster_plus_url(instance: dg.DagsterInstance) -> str | None:
    try:
        return str(instance.dagit_url)  # type: ignore[attr-defined]
    except Exception:  # noqa: BLE001 - other instances lack it, and Dagster+ raises a bare Exception for an old token
        return None


def target_assets(trigger: object) -> list[dg.AssetsDefinition | dg.SourceAsset]:
    """The assets that a schedule or sensor was given as its `target`. They are part of the code location."""
    if isinstance(trigger, dg.ScheduleDefinition):
        return list(trigger.target.assets_defs)
    targets = trigger.targets if isinstance(trigger, dg.SensorDefinition) else ()
    return [asset for target in targets for asset in target.assets_defs]


def without_target_assets(trigger: Trigger) -> Trigger:
    """It still selects the same keys, but no longer brings along definitions that have since been replaced."""
    if not target_assets(trigger):
        return trigger
    changed = copy.copy(trigger)
    if isinstance(changed, dg.ScheduleDefinition):
        changed._target = changed.target._replace(assets_defs=[])
    elif isinstance(changed, dg.SensorDefinition):
        changed._targets = [target._replace(assets_defs=[]) for target in changed.targets]
    return changed


def paused_by(own: Condition, checks: list[dg.AssetCheckKey]) -> Condition:
    """It waits while one of these checks of its parents fails or runs, so that no run starts only to be refused."""
    condition = dg.AutomationCondition
    failing = condition.any_checks_match(condition.check_failed() | condition.in_progress(), blocking_only=True)
    parents = dg.AssetSelection.assets(*dict.fromkeys(key.asset_key for key in checks))
    breached = condition.any_deps_match(failing.allow(dg.AssetSelection.checks(*checks))).allow(parents)
    # A cron tick is true for one evaluation, and `eager()` forgets a partition once there is a newer one.
    put_off = (own & breached).since(condition.newly_requested() | condition.newly_updated())
    owed = (put_off & ~condition.any_deps_in_progress() & ~condition.in_progress()).with_label("put off by a contract")
    held = (own | owed) & (~breached).with_label("contracts of parents hold")
    return held.with_label(f"{label}, under contract") if (label := own.get_label()) else held
