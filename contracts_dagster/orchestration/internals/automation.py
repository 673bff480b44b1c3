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


def any_blocking_check(keys: list[dg.AssetCheckKey], condition: Condition) -> Condition:
    return dg.AutomationCondition.any_checks_match(condition, blocking_only=True).allow(dg.AssetSelection.checks(*keys))


def since(condition: Condition, reset: Condition) -> Condition:
    return condition.since(reset)


def label_of(condition: Condition) -> str | None:
    return condition.get_label()
