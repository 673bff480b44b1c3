"""Every kind of change to a contract. The ids are permanent: users filter and alert on them."""

from typing import Literal, NamedTuple

from contracts_dagster.model.contract import Compatibility

Effect = Literal["weaker", "stronger", "different", "additive", "editorial"]
Level = Literal["breaking", "compatible", "editorial"]


class Rule(NamedTuple):
    effect: Effect
    purpose: str


RULES: dict[str, Rule] = {
    "table-added": Rule("additive", "A table is new."),
    "table-removed": Rule("different", "A table is gone."),
    "table-renamed": Rule("different", "A table has another `name` or `physicalName`."),
    "column-added": Rule("additive", "An optional column is new."),
    "required-column-added": Rule("stronger", "A required column is new."),
    "column-removed": Rule("different", "A column is gone."),
    "column-renamed": Rule("different", "A column has another `name` or `physicalName`."),
    "type-widened": Rule("weaker", "A type holds more values."),
    "type-narrowed": Rule("stronger", "A type holds fewer values."),
    "type-changed": Rule("different", "A type is of another family, or neither type holds the other."),
    "required-added": Rule("stronger", "A column may no longer be null."),
    "required-removed": Rule("weaker", "A column may now be null."),
    "enum-added": Rule("stronger", "A column is held to a list of values."),
    "enum-removed": Rule("weaker", "A column is no longer held to a list of values."),
    "enum-tightened": Rule("stronger", "An enum lost values."),
    "enum-loosened": Rule("weaker", "An enum gained values."),
    "enum-changed": Rule("different", "An enum both gained and lost values."),
    "constraint-added": Rule("stronger", "A bound, length, pattern, format, multiple or `extraColumns` is new."),
    "constraint-removed": Rule("weaker", "Such a constraint is gone."),
    "constraint-tightened": Rule("stronger", "Such a constraint allows fewer values."),
    "constraint-loosened": Rule("weaker", "Such a constraint allows more values."),
    "constraint-changed": Rule("different", "Such a constraint allows other values, as any new pattern may."),
    "key-added": Rule("stronger", "A primary key, foreign key or uniqueness is new."),
    "key-removed": Rule("weaker", "A primary key, foreign key or uniqueness is gone."),
    "key-tightened": Rule("stronger", "A primary key has fewer columns."),
    "key-loosened": Rule("weaker", "A primary key has more columns."),
    "key-changed": Rule("different", "A key has other columns, or points elsewhere."),
    "rule-added": Rule("stronger", "A quality rule is new."),
    "rule-removed": Rule("weaker", "A quality rule is gone."),
    "rule-tightened": Rule("stronger", "A quality rule's threshold or list of values lets less data pass."),
    "rule-loosened": Rule("weaker", "A quality rule's threshold or list of values lets more data pass."),
    "rule-changed": Rule("different", "A quality rule has another query or measure, or lets other data pass."),
    "baseline-changed": Rule("additive", "A drift rule compares with another stretch of history."),
    "sla-added": Rule("stronger", "A service level is new."),
    "sla-removed": Rule("weaker", "A service level is gone."),
    "sla-tightened": Rule("stronger", "A service level promises more."),
    "sla-loosened": Rule("weaker", "A service level promises less."),
    "sla-changed": Rule("different", "A service level promises something else."),
    "severity-raised": Rule("stronger", "A check has a higher severity, or now blocks."),
    "severity-lowered": Rule("weaker", "A check has a lower severity, or no longer blocks."),
    "schedule-added": Rule("weaker", "A check runs on a schedule, no longer with each load."),
    "schedule-removed": Rule("stronger", "A check runs with each load, no longer on a schedule."),
    "schedule-changed": Rule("different", "A check runs on another schedule."),
    "promise-restated": Rule("editorial", "A check is new, gone or renamed, but the promises add up to the same."),
    "meaning-added": Rule("editorial", "A column has its first `description`, `transformLogic` or `unit`."),
    "meaning-changed": Rule("different", "A `description` or `transformLogic`, or a text rule, has other words."),
    "meaning-removed": Rule("different", "A column lost its `description`, `transformLogic` or `unit`."),
    "unit-changed": Rule("different", "A column has another `unit`."),
    "change-acknowledged": Rule("editorial", "The changelog lists the change as `editorial`."),
    "classification-added": Rule("additive", "A column has its first `classification`."),
    "classification-changed": Rule("different", "A column has another `classification`, or none."),
    "asset-changed": Rule("different", "A table belongs to another Dagster asset."),
    "server-added": Rule("additive", "A server is new."),
    "server-removed": Rule("different", "A server is gone."),
    "server-changed": Rule("different", "A server points elsewhere."),
    "role-added": Rule("additive", "An access role is new."),
    "role-removed": Rule("different", "An access role is gone."),
    "id-changed": Rule("different", "The contract has another `id`."),
    "mode-tightened": Rule("additive", "The compatibility mode refuses more changes."),
    "mode-loosened": Rule("different", "The compatibility mode allows changes that it refused."),
    "status-advanced": Rule("additive", "The contract moves towards `active`, or back to it."),
    "status-changed": Rule("different", "The contract has a status that promises less, such as `draft`."),
    "deprecated": Rule("additive", "A column or table is deprecated, or the contract is, with an `endOfLife`."),
    "retired": Rule("different", "The contract is retired."),
    "window-set": Rule("additive", "The contract has its first `endOfLife` or `endOfSupport`."),
    "window-extended": Rule("additive", "The `endOfLife` is later, or an active contract no longer has one."),
    "window-shortened": Rule("different", "The `endOfLife` is earlier."),
    "window-missing": Rule("different", "The contract is deprecated with no `endOfLife`, or one that is too near."),
    "owner-changed": Rule("editorial", "Another team owns the contract."),
    "wording-changed": Rule("editorial", "Other wording, tags, links, people or support channels differ."),
    "unclassified": Rule("different", "Something differs that no other rule knows."),
}

_BREAKS: dict[str, frozenset[Effect]] = {
    "forward": frozenset({"different", "weaker"}),
    "backward": frozenset({"different", "stronger"}),
    "full": frozenset({"different", "weaker", "stronger"}),
    "none": frozenset(),
}


def refused_by(mode: Compatibility) -> frozenset[Effect]:
    return _BREAKS[mode.removesuffix("_transitive")]


def is_transitive(mode: Compatibility) -> bool:
    return mode.endswith("_transitive")


def level_of(rule: str, mode: Compatibility) -> Level:
    effect = RULES[rule].effect
    if effect == "editorial":
        return "editorial"
    return "breaking" if effect in refused_by(mode) else "compatible"
