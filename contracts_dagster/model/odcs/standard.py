"""The Open Data Contract Standard itself: its schema, and the upgrade of its older spellings."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.problems import ContractError, Problem
from contracts_dagster.model.thresholds import OPERATORS
from contracts_dagster.model.validation import Fault, Schema, faults

_METRICS_OF_3_0 = {
    "rowcount": "rowCount",
    **dict.fromkeys(("duplicatecount", "duplicatevalues", "duplicatepercent", "uniquecheck"), "duplicateValues"),
    **dict.fromkeys(("nullcheck", "nullcount", "nullvalues", "nullpercent"), "nullValues"),
    **dict.fromkeys(("missingcount", "missingvalues", "missingpercent"), "missingValues"),
    **dict.fromkeys(("validvalues", "invalidcount", "invalidvalues", "invalidpercent"), "invalidValues"),
}
_PLACEHOLDERS = {"apiVersion": "v3.2.0", "kind": "DataContract", "id": "unknown", "version": "0"}


def upgrade_and_validate(document: Document) -> list[Problem]:
    """Upgrades the document's data in place and validates it.

    Invalid parts are then removed, so that the rest can still be read and one run reports every error.
    """
    if not isinstance(document.data, dict):
        cause = "The file is empty." if document.data is None else "The file is not a mapping of keys."
        raise ContractError(document.problem((), cause, "Start from what `contracts init` writes."))
    if ("version",) in document.spellings and not isinstance(document.data["version"], bool):
        document.data["version"] = document.spellings["version",]
    if str(document.data.get("apiVersion")).startswith("v3.0"):
        objects = document.data.get("schema") or ()
        for element in list(_elements(objects)):
            _upgrade_bounds(element.get("logicalTypeOptions"))
            _upgrade_rules(element.get("quality"), on_object=any(element is table for table in objects))
    found = faults(document, _schema(), "the contract")
    problems = [document.problem(fault.at, fault.cause, fault.fix) for fault in found]
    if found and not _drop_invalid(document, found):
        raise ContractError(*problems)
    return problems


@cache
def rule_schema() -> Schema:
    """The standard's schema for one quality rule."""
    return {"$schema": _schema()["$schema"], "$ref": "#/$defs/DataQuality", "$defs": _schema()["$defs"]}


@cache
def _schema() -> Schema:
    # Found without importing the package's pydantic models, which would double the time of `contracts lint`.
    package = find_spec("open_data_contract_standard")
    assert package and package.origin
    schema: dict[str, Any] = json.loads(Path(package.origin).with_name("schema.json").read_bytes())
    for part in schema["$defs"]["SchemaBaseProperty"]["allOf"]:
        # The standard's text lets a property leave out `logicalType`. Its schema then demands the keys of a map.
        if "required" in part.get("then", ()):
            part["if"]["required"] = ["logicalType"]
    # The standard has it only on other types of server. Lint says so.
    schema["$defs"]["ServerSource"]["LocalServer"]["properties"]["delimiter"] = {"type": "string"}
    return schema


def _drop_invalid(document: Document, found: list[Fault]) -> bool:
    """Removes the invalid values, then whatever is incomplete without them. True if the rest is valid."""
    gaps: set[Pointer] = set()
    for _ in range(6):
        for fault in found:
            at = fault.at
            while at and isinstance(at[-1], int) and at not in gaps and not isinstance(document.get(at), dict):
                at = at[:-1]
            holder = document.get(at[:-1])
            if at and isinstance(holder, dict):
                holder.pop(at[-1], None)
            elif isinstance(holder, list):
                # None, not a deletion, so that later items keep their indexes and thus their lines.
                holder[int(at[-1])] = None
                gaps.add(at)
        for key, value in _PLACEHOLDERS.items():
            document.data.setdefault(key, value)
        if not (found := [fault for fault in faults(document, _schema(), "it") if fault.at not in gaps]):
            return True
    return False


def _elements(listed: Any) -> Iterator[dict[str, Any]]:
    for element in listed if isinstance(listed, list) else ():
        if isinstance(element, dict):
            yield element
            yield from _elements(element.get("properties"))
            yield from _elements([element.get("items")])


def _upgrade_bounds(options: Any) -> None:
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(options, dict) and isinstance(options.get(flag), bool) and options.pop(flag) and bound in options:
            options[flag] = options.pop(bound)


def _upgrade_rules(rules: Any, *, on_object: bool) -> None:
    for rule in list(rules) if isinstance(rules, list) else ():
        if not isinstance(rule, dict):
            continue
        if isinstance(rule.get("rule"), str) and "metric" not in rule and rule.get("type", "library") == "library":
            _upgrade_library_rule(rule, on_object=on_object)
        elif rule.get("type") == "sql" and "query" in rule and not rule.keys() & OPERATORS.keys():
            _make_unenforced(rule, "sql", "it has no operator such as `mustBe`")
        # 3.0 let one rule hold several operators.
        for operator in [key for key in OPERATORS if key in rule][1:]:
            rest = {key: value for key, value in rule.items() if key not in OPERATORS}
            name = rule.get("id") or rule.get("metric") or rule.get("type")
            rules.append(rest | {"id": f"{name}_{operator}", operator: rule.pop(operator)})


def _upgrade_library_rule(rule: dict[str, Any], *, on_object: bool) -> None:
    name, has_operator = rule["rule"], bool(rule.keys() & OPERATORS.keys())
    if not (metric := _METRICS_OF_3_0.get(name.lower())):
        _make_unenforced(rule, "library", f"the standard has no metric for `{name}`")
    elif metric == "rowCount" and not has_operator:
        _make_unenforced(rule, "library", "it has no operator such as `mustBe`")
    elif on_object and metric not in ("rowCount", "duplicateValues"):
        _make_unenforced(rule, "library", f"`{name}` needs a property to stand on")
    else:
        del rule["rule"]
        rule["metric"] = metric
        if name.lower().endswith("percent"):
            rule.setdefault("unit", "percent")
        if "validValues" in rule:
            rule["arguments"] = {"validValues": rule.pop("validValues")}
        if not has_operator:
            rule["mustBe"] = 0


def _make_unenforced(rule: dict[str, Any], engine: str, reason: str) -> None:
    """A rule that 3.0 allowed but that cannot be run becomes a custom rule, which is listed as not enforced."""
    settings = {key: rule.pop(key) for key in ("rule", "query", *OPERATORS, "validValues", "arguments") if key in rule}
    rule.update(type="custom", engine=engine, implementation={**settings, "reason": reason})
