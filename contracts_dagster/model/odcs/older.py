"""What earlier versions of the standard allowed or lacked. A contract is held to its own `apiVersion`."""

from collections.abc import Iterator
from typing import Any

from contracts_dagster.model.document import Document, Pointer
from contracts_dagster.model.problems import Problem
from contracts_dagster.model.thresholds import OPERATORS

_METRICS_OF_3_0 = {
    "rowcount": "rowCount",
    **dict.fromkeys(("duplicatecount", "duplicatevalues", "duplicatepercent", "uniquecheck"), "duplicateValues"),
    **dict.fromkeys(("nullcheck", "nullcount", "nullvalues", "nullpercent"), "nullValues"),
    **dict.fromkeys(("missingcount", "missingvalues", "missingpercent"), "missingValues"),
    **dict.fromkeys(("validvalues", "invalidcount", "invalidvalues", "invalidpercent"), "invalidValues"),
}
_SINCE = {
    "v3.1": {"logicalType": ("timestamp", "time"), "relationships": ()},
    "v3.2": {"logicalType": ("map", "vector"), "enum": (), "semanticType": ()},
}
"""The keys of a property that came with a version, or with some values those values."""


def is_3_0(document: Document) -> bool:
    """Whether it is in ODCS 3.0, whose schema refuses unknown keys only at the top and in `logicalTypeOptions`."""
    return str(document.data.get("apiVersion")).startswith("v3.0")


def upgrade(document: Document) -> None:
    """Rewrites in place what 3.0 spelled in another way."""
    data = document.data
    for at, element in list(_elements(data.get("schema"), ("schema",))):
        _upgrade_bounds(element.get("logicalTypeOptions"))
        _upgrade_rules(element.get("quality"), on_object=len(at) == 2)
    for member in data["team"] if isinstance(data.get("team"), list) else ():
        if isinstance(member, dict) and "username" not in member:
            member["username"] = str(member.get("name") or "")
    _complete_custom_properties(data)


def too_new(document: Document) -> Iterator[Problem]:
    """A warning for the first use of each key that its version lacks. They are enforced all the same."""
    version, seen = str(document.data.get("apiVersion")), set()
    later = [(since, *key) for since, keys in _SINCE.items() if "v3" < version < since for key in keys.items()]
    for at, element in _elements(document.data.get("schema"), ("schema",)) if later else ():
        for since, key, values in later:
            if key in element and (not values or element[key] in values) and (since, key) not in seen:
                seen.add((since, key))
                cause = f"ODCS {version} has no `{f'{key}: {element[key]}' if values else key}`."
                fix = f"Write `apiVersion: {since}.0`, or other tools may refuse or ignore it."
                yield document.warning((*at, key), cause, fix)


def _elements(listed: Any, at: Pointer) -> Iterator[tuple[Pointer, dict[str, Any]]]:
    for position, element in enumerate(listed) if isinstance(listed, list) else ():
        yield from _within(element, (*at, position))


def _within(element: Any, at: Pointer) -> Iterator[tuple[Pointer, dict[str, Any]]]:
    if isinstance(element, dict):
        yield at, element
        yield from _elements(element.get("properties"), (*at, "properties"))
        yield from _within(element.get("items"), (*at, "items"))


def _complete_custom_properties(value: Any) -> None:
    if isinstance(value, dict) and isinstance(listed := value.get("customProperties"), list):
        for entry in (entry for entry in listed if isinstance(entry, dict)):
            entry.setdefault("property", "")
            entry.setdefault("value", None)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _complete_custom_properties(inner)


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
    elif not has_operator and (metric == "rowCount" or any(key.lower().startswith("must") for key in rule)):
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
