"""The clauses that `quality` rules state."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from contracts_dagster.model import clauses as c
from contracts_dagster.model.document import Pointer, parse_document
from contracts_dagster.model.drift import drift_clause
from contracts_dagster.model.odcs.check_names import identity, short_hash
from contracts_dagster.model.odcs.constraints import single_valued, valid_pattern
from contracts_dagster.model.odcs.reading import FLAG, Node, Reading
from contracts_dagster.model.odcs.references import find_column
from contracts_dagster.model.problems import ContractError, nearest, suggestion
from contracts_dagster.model.schema import Column, Table
from contracts_dagster.model.thresholds import OPERATORS, Threshold

_SEVERITIES: dict[str, c.Severity] = {"error": "error", "warning": "warning", "warn": "warning", "info": "info"}
_ARGUMENTS = {
    "nullValues": (),
    "missingValues": ("missingValues",),
    "invalidValues": ("validValues", "pattern"),
    "duplicateValues": ("properties",),
    "rowCount": (),
}
_CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LIMIT_ARGUMENTS = re.compile(r"(strict_)?(min|max)(_value)?|mostly|value|threshold")


@dataclass(frozen=True)
class Rule:
    """One entry of a `quality` list, valid under the standard's schema."""

    reading: Reading
    at: Pointer
    node: Node
    table: Table
    column: Column | None

    def fields(self, label: str, essence: Any = None) -> dict[str, Any]:
        """The fields of every clause. Without an `id`, it is named by `label` and a hash of `essence`."""
        severity, schedule = self._severity(), read_schedule(self.reading, self.at)
        if essence or severity != "error":
            label = f"{label}_{short_hash([essence or None, severity])}"
        blocking = self.reading.setting(self.at, "blocking", FLAG, schedule is None)
        if severity != "error" and self.reading.setting(self.at, "blocking", FLAG):
            self.reading.warn(self.at, f"A rule of the severity {severity} never blocks.", "Set `severity: error`.")
        return identity(self.reading, self.at, self.table, self.column, self.node.get("id") or label) | {
            "severity": severity,
            "blocking": blocking and severity == "error",
            "schedule": schedule,
            "description": self.node.get("description", "").strip(),
        }

    def error(self, key: str, cause: str, fix: str) -> None:
        name = self.node.get("id") or self.node.get("name")
        self.reading.error((*self.at, *key.split("/")), f"{f'Rule `{name}`' if name else 'This rule'} {cause}", fix)

    def _severity(self) -> c.Severity:
        written = self.node.get("severity", "error").strip().lower()
        if written not in _SEVERITIES:
            cause = f"The severity `{written}` is unknown, so it counts as `error`."
            self.reading.warn((*self.at, "severity"), cause, suggestion(written, ("error", "warning", "info")))
        return _SEVERITIES.get(written, "error")


def rule_clause(rule: Rule) -> c.Clause | None:
    """None for a rule with an error, which is then among the reading's problems."""
    if "metric" in rule.node and rule.node.get("type", "library") != "library":
        rule.error("metric", f"has a `metric` and the type {rule.node['type']}.", "Remove one of them.")
        return None
    readers = {"sql": _sql, "custom": _custom}
    return _metric(rule) if "metric" in rule.node else readers.get(rule.node.get("type", ""), _text)(rule)


def read_schedule(reading: Reading, at: Pointer) -> str | None:
    node = reading.document.get(at)
    if not (written := " ".join(node.get("schedule", "").split())):
        return None
    from cronsim import CronSim, CronSimError

    line = _CRON_WORDS.get(written, written)
    try:
        if len(line.split()) != 5:
            raise CronSimError("It needs five fields")
        CronSim(line, datetime.fromtimestamp(0, UTC))
    except (CronSimError, ValueError) as error:
        cause = f"The schedule `{written}` is not a cron line: {str(error).lower()}."
        if node.get("scheduler", "cron").lower() == "cron":
            reading.error((*at, "schedule"), cause, "Write minute, hour, day, month and weekday: `0 23 * * *`.")
        else:
            reading.warn((*at, "schedule"), f"{cause} It is checked with each load instead.", "Write a cron line.")
        return None
    return line


def _threshold(rule: Rule) -> Threshold | None:
    operator = next(key for key in OPERATORS if key in rule.node)
    at = (*rule.at, operator)
    try:
        limits = tuple(map(rule.reading.number, [(*at, 0), (*at, 1)] if operator.endswith("Between") else [at]))
    except ValueError:
        rule.error(operator, f"compares with `{rule.reading.text(at)[:60]}`, which is no number.", "Write a number.")
        return None
    if len(limits) == 2 and limits[0] >= limits[1]:
        rule.error(operator, "has its bounds the wrong way round.", "Put the smaller one first.")
        return None
    return Threshold(operator, limits)


def _metric(rule: Rule) -> c.Clause | None:
    metric, arguments, before = rule.node["metric"], rule.node.get("arguments", {}), len(rule.reading.problems)
    for name in arguments.keys() - set(_ARGUMENTS[metric]):
        rule.error(f"arguments/{name}", f"has no argument `{name}`.", suggestion(name, _ARGUMENTS[metric]))
    unit = rule.node.get("unit", "rows").strip().lower()
    percent = unit in ("percent", "percentage", "%")
    if (not percent and unit not in ("rows", "row", "count", "records")) or (percent and metric == "rowCount"):
        rule.error("unit", f"cannot measure {metric} in `{unit}`.", "Use `rows`, or `percent` for a share of the rows.")
    threshold, key = _threshold(rule), _metric_key(rule, arguments)
    listed = next((name for name in ("validValues", "missingValues") if name in arguments), None)
    values = _values(rule, listed, key[0]) if listed and key else None
    if metric == "missingValues" and not listed:
        values = ("",) if key and key[0].type.logical == "string" else ()
    if "pattern" in arguments and not isinstance(arguments["pattern"], str):
        rule.error("arguments/pattern", "has a pattern that is not text.", "Put it in single quotes.")
    elif "pattern" in arguments:
        valid_pattern(rule.reading, (*rule.at, "arguments", "pattern"))
    if not threshold or len(rule.reading.problems) > before:
        return None
    if metric == "invalidValues" and not arguments:
        fields, reason = (
            rule.fields(metric) | {"blocking": False},
            "it has no `arguments` that say which values are valid",
        )
        return c.Unenforced(**fields, reported_kind="metric", words=f"{key[0].path} has valid values", reason=reason)
    essence = {name: sorted(map(str, a)) if isinstance(a, list) else a for name, a in arguments.items()}
    return c.Metric(
        **rule.fields(metric, essence),
        key=key,
        metric=metric,
        threshold=threshold,
        percent=percent,
        values=values,
        pattern=arguments.get("pattern"),
    )


def _metric_key(rule: Rule, arguments: Node) -> tuple[Column, ...]:
    metric = rule.node["metric"]
    if metric == "duplicateValues" and "properties" in arguments:
        names = arguments["properties"]
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            rule.error("arguments/properties", "needs a list of property names.", "Write `properties: [a, b]`.")
            return ()
        found = {name: find_column(rule.table, name) for name in names}
        known = [column.path for column in rule.table.walk() if single_valued(column)]
        for name in [name for name, column in found.items() if not column or column.path not in known]:
            rule.error("arguments/properties", f"names `{name}`, which is no column here.", suggestion(name, known))
        return tuple(column for column in found.values() if column)
    if metric == "rowCount":
        return ()
    if rule.column:
        return (rule.column,)
    if metric != "duplicateValues" or not rule.table.columns:
        rule.error("metric", f"measures {metric} but stands on the object.", "Move it under a property's `quality`.")
    return rule.table.columns


def _values(rule: Rule, argument: str, column: Column) -> tuple[c.Value, ...]:
    listed, values = rule.node["arguments"][argument], []
    if not isinstance(listed, list):
        rule.error(f"arguments/{argument}", f"needs a list under `{argument}`.", "Put the values in [brackets].")
        return ()
    for at in [(*rule.at, "arguments", argument, i) for i, value in enumerate(listed) if value is not None]:
        try:
            values.append(rule.reading.value(at, column.type))
        except ValueError:
            # "N/A" among a number's missing values is usual, and harmless: no number equals it.
            if argument == "validValues" and rule.reading.text(at):
                cause = f"lists `{rule.reading.text(at)[:60]}`, which no {column.type.logical} equals."
                rule.error(f"arguments/{argument}", cause, "Remove it, or correct the `logicalType`.")
    return tuple(dict.fromkeys(values))


def _sql(rule: Rule) -> c.Clause | None:
    from contracts_dagster.model.queries import parse_rule

    query, threshold = rule.node["query"], _threshold(rule)
    try:
        parse_rule(query, rule.table, rule.column)
    except ValueError as error:
        rule.error("query", f"cannot run: {error}.", "Write one SELECT over tables that gives one value.")
        return None
    fields = rule.fields("sql", " ".join(query.split()).rstrip("; "))
    return c.SqlRule(**fields, query=query, threshold=threshold, unit=rule.node.get("unit")) if threshold else None


def _text(rule: Rule) -> c.Clause:
    words = " ".join((rule.node.get("description") or rule.node.get("name") or "a rule with no words").split())
    fields = rule.fields("text", words) | {"blocking": False}
    return c.Unenforced(**fields, reported_kind="text", words=words.rstrip("."), reason="it is prose")


def _custom(rule: Rule) -> c.Clause | None:
    engine = rule.node["engine"]
    if read := _ENGINES.get(re.sub("[^a-z]", "", engine.lower())):
        return read(rule)
    settings = rule.node["implementation"]
    reason = f"there is no engine `{engine}`" + (" (`greatExpectations` is one)" if nearest(engine, _ENGINES) else "")
    if engine in ("library", "sql") and isinstance(settings, dict):
        # Set aside by the upgrade of ODCS 3.0. The reason is our wording, so the check's name must not depend on it.
        settings = dict(settings)
        reason = settings.pop("reason", reason)
    fields = rule.fields("custom", [engine, settings]) | {"blocking": False}
    words = fields["description"].rstrip(".") or f"a {engine} rule holds"
    return c.Unenforced(**fields, reported_kind="custom", words=words, reason=reason)


def implementation(rule: Rule) -> Node | None:
    """A custom rule's settings, whether written as a mapping or as YAML or JSON in a string."""
    settings = rule.node["implementation"]
    try:
        settings = parse_document(settings, "").data if isinstance(settings, str) else settings
    except ContractError as error:
        rule.error("implementation", f"cannot be read. {error.problems[0].cause}", error.problems[0].fix)
        return None
    if not isinstance(settings, dict):
        rule.error("implementation", "has an implementation that is not a mapping.", "Write it as keys and values.")
        return None
    return settings


def _expectation(rule: Rule) -> c.Clause | None:
    if (settings := implementation(rule)) is None:
        return None
    given = {_snake(key): value for key, value in settings.items()}
    name = given.pop("type", None) or given.pop("expectation_type", None)
    kwargs = given.pop("kwargs", None) or {}
    if not isinstance(name, str) or not _snake(name).startswith("expect_") or not isinstance(kwargs, dict):
        fix = "Write `type: expect_...`, with its arguments under `kwargs`."
        rule.error("implementation", "names no expectation.", fix)
        return None
    beside = {key: value for key, value in given.items() if key not in ("meta", "notes", "description", "id")}
    kwargs = beside | {_snake(key): value for key, value in kwargs.items()}
    essence = [_snake(name), {key: value for key, value in kwargs.items() if not _LIMIT_ARGUMENTS.fullmatch(key)}]
    return c.Expectation(**rule.fields("custom", essence), expectation=_snake(name), kwargs=kwargs)


def _snake(name: str) -> str:
    # Great Expectations itself spells two arguments with a capital.
    if re.fullmatch("column_?[AB]", name):
        return f"column_{name[-1]}"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


_ENGINES: dict[str, Callable[[Rule], c.Clause | None]] = {
    "greatexpectations": _expectation,
    "gx": _expectation,
    "drift": lambda rule: drift_clause(rule, implementation(rule)),
}
"""By the letters of the engine's name, in lower case."""
