"""What a contract adds to the description of its asset, and to the automation of that asset's children."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import dagster as dg

from contracts_dagster.incidents.lateness import lead_time, load_promises
from contracts_dagster.model.clauses import PrimaryKey, Required, Type, Unenforced, Unique
from contracts_dagster.model.contract import Contract, Deadline
from contracts_dagster.model.schema import Table
from contracts_dagster.model.types.declared import type_words
from contracts_dagster.orchestration.bindings import Binding
from contracts_dagster.orchestration.internals.automation import (
    any_blocking_check,
    deadline_policy,
    label_of,
    since,
    window_policy,
)

_SHORTEST_WINDOW = timedelta(minutes=1)


def with_contract(spec: dg.AssetSpec, binding: Binding, page: str | None = None) -> dg.AssetSpec:
    contract, table = binding.contract, binding.table
    metadata: dict[str, Any] = {"contract": f"{contract.id} {contract.version}"}
    if contract.status != "active":
        ends = f", until {contract.end_of_life:%Y-%m-%d}" if contract.end_of_life else ""
        metadata["contract"] += f" ({contract.status}{ends})"
    if table.columns:
        metadata["dagster/column_schema"] = _schema(binding)
    if page:
        metadata["catalog"] = dg.MetadataValue.url(page)
    clauses = (*contract.clauses_of(table), *binding.consumer_clauses)
    if idle := [clause for clause in clauses if isinstance(clause, Unenforced) and not clause.can_fail]:
        rows = [dg.TableRecord({"clause": c.name, "promise": c.promise, "why": c.reason}) for c in idle]
        metadata["not_enforced"] = dg.MetadataValue.table(rows)
    texts = (table.description or contract.purpose, spec.description or "")
    return spec.replace_attributes(
        description="\n\n".join(dict.fromkeys(text.strip() for text in texts if text.strip())) or None,
        metadata={**spec.metadata, **metadata},
        owners=list(dict.fromkeys([*_owners(contract), *spec.owners])),
        freshness_policy=freshness_policy(contract, table) or spec.freshness_policy,
    )


def freshness_policy(contract: Contract, table: Table) -> dg.FreshnessPolicy | None:
    """The tightest latency as a time window; else the earliest `timeOfAvailability` as a daily deadline."""
    promises = load_promises(contract, table)
    if windows := [value for value in promises if isinstance(value, timedelta)]:
        return window_policy(fail_window=max(min(windows), _SHORTEST_WINDOW))
    if deadlines := [value for value in promises if isinstance(value, Deadline)]:
        first = min(deadlines, key=lambda deadline: deadline.time)
        return deadline_policy(f"{first.time.minute} {first.time.hour} * * *", lead_time(first), first.timezone)
    return None


def with_paused_automation(spec: dg.AssetSpec, checks: Iterable[dg.AssetCheckKey]) -> dg.AssetSpec:
    """Its automation waits while one of these checks fails or runs, so that no run starts only to be refused."""
    if spec.automation_condition is None or not (keys := sorted(checks)):
        return spec
    condition = dg.AutomationCondition
    breached = condition.any_deps_match(any_blocking_check(keys, condition.check_failed() | condition.in_progress()))
    parents = dg.AssetSelection.assets(*dict.fromkeys(key.asset_key for key in keys))
    own, breached = spec.automation_condition, breached.allow(parents)
    # A cron tick is true for one evaluation, and `eager()` forgets a partition once there is a newer one.
    put_off = since(own & breached, condition.newly_requested() | condition.newly_updated())
    owed = (put_off & ~condition.any_deps_in_progress() & ~condition.in_progress()).with_label("put off by a contract")
    held, label = (own | owed) & (~breached).with_label("contracts of parents hold"), label_of(own)
    return spec.replace_attributes(automation_condition=held.with_label(f"{label}, under contract") if label else held)


def _owners(contract: Contract) -> list[str]:
    if not (owner := (contract.owner or "").strip().removeprefix("team:")):
        return []
    is_email = re.fullmatch(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", owner)
    return [owner if is_email else f"team:{owner}"]


def _schema(binding: Binding) -> dg.TableSchema:
    promises, unique = defaultdict(list), set()
    for clause in binding.contract.clauses_of(binding.table):
        if isinstance(clause, Unique) or (isinstance(clause, PrimaryKey) and len(clause.key) == 1):
            unique.add(clause.columns[0])
        if clause.enforced and not isinstance(clause, Type | Required | Unique):
            for column in clause.columns:
                # The UI has room for a few words, beside the column's name.
                promises[column].append(clause.promise.removeprefix(f"{column.path} ").removeprefix("is "))
    columns = []
    for column in binding.table.walk():
        unit = f"Unit: {column.unit}." if column.unit else ""
        columns.append(
            dg.TableColumn(
                column.physical_name if len(column.steps) == 1 else column.path,
                column.type.physical or column.type.logical or type_words(column.type),
                " ".join(filter(None, (column.description.strip(), unit))) or None,
                dg.TableColumnConstraints(not column.required, column in unique, promises.get(column)),
                {"classification": column.classification} if column.classification else None,
            )
        )
    return dg.TableSchema(columns)
