"""Reads `quality` rules into clauses: metrics, SQL, text, and custom engines such as Great Expectations."""

import re
from collections.abc import Callable

from contracts_dagster.model import clauses as c
from contracts_dagster.model.document import parse_document
from contracts_dagster.model.odcs.constraints import single_valued, valid_pattern
from contracts_dagster.model.odcs.drift import drift_clause
from contracts_dagster.model.odcs.quality_rule import QualityRule
from contracts_dagster.model.odcs.reader import Node
from contracts_dagster.model.odcs.references import find_column
from contracts_dagster.model.problems import ContractError, nearest, suggestion
from contracts_dagster.model.schema import Column
from contracts_dagster.model.sql_dialects import server_dialects
from contracts_dagster.model.thresholds import OPERATORS, Threshold
from contracts_dagster.model.variables import IN_SQL

_ARGUMENTS = {
    "nullValues": (),
    "missingValues": ("missingValues",),
    "invalidValues": ("validValues", "pattern"),
    "duplicateValues": ("properties",),
    "rowCount": (),
}
_LIMIT_ARGUMENTS = re.compile(r"(strict_)?(min|max)(_value)?|mostly|value|threshold")


def rule_clause(rule: QualityRule) -> c.Clause | None:
    """None for a rule with an error, which is then among the reader's problems."""
    if "metric" in rule.node and rule.node.get("type", "library") != "library":
        rule.error("metric", f"has a `metric` and the type {rule.node['type']}.", "Remove one of them.")
        return None
    readers = {"sql": _sql, "custom": _custom}
    return _metric(rule) if "metric" in rule.node else readers.get(rule.node.get("type", ""), _text)(rule)


def _threshold(rule: QualityRule) -> Threshold | None:
    operator = next(key for key in OPERATORS if key in rule.node)
    at = (*rule.at, operator)
    try:
        limits = tuple(map(rule.reader.number, [(*at, 0), (*at, 1)] if operator.endswith("Between") else [at]))
    except ValueError:
        rule.error(operator, f"compares with `{rule.reader.text(at)[:60]}`, which is no number.", "Write a number.")
        return None
    if len(limits) == 2 and limits[0] >= limits[1]:
        rule.error(operator, "has its bounds the wrong way round.", "Put the smaller one first.")
        return None
    return Threshold(operator, limits)


def _metric(rule: QualityRule) -> c.Clause | None:
    metric, arguments, before = rule.node["metric"], rule.node.get("arguments", {}), len(rule.reader.problems)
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
        valid_pattern(rule.reader, (*rule.at, "arguments", "pattern"))
    if not threshold or len(rule.reader.problems) > before:
        return None
    if metric == "invalidValues" and not arguments:
        reason = "it has no `arguments` that say which values are valid"
        return c.unenforced(rule.fields(metric), "metric", f"{key[0].path} has valid values", reason)
    hashed = {name: sorted(map(str, a)) if isinstance(a, list) else a for name, a in arguments.items()}
    return c.Metric(
        **rule.fields(metric, hashed),
        key=key,
        metric=metric,
        threshold=threshold,
        percent=percent,
        values=values,
        pattern=arguments.get("pattern"),
    )


def _metric_key(rule: QualityRule, arguments: Node) -> tuple[Column, ...]:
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


def _values(rule: QualityRule, argument: str, column: Column) -> tuple[c.Value, ...]:
    listed, values = rule.node["arguments"][argument], []
    if not isinstance(listed, list):
        rule.error(f"arguments/{argument}", f"needs a list under `{argument}`.", "Put the values in [brackets].")
        return ()
    for at in [(*rule.at, "arguments", argument, i) for i, value in enumerate(listed) if value is not None]:
        try:
            values.append(rule.reader.value(at, column.type))
        except ValueError:
            # "N/A" among a number's missing values is usual, and harmless: no number equals it.
            if argument == "validValues" and rule.reader.text(at):
                cause = f"lists `{rule.reader.text(at)[:60]}`, which no {column.type.logical} equals."
                rule.error(f"arguments/{argument}", cause, "Remove it, or correct the `logicalType`.")
    return tuple(dict.fromkeys(values))


def _sql(rule: QualityRule) -> c.Clause | None:
    from contracts_dagster.model.queries import Forbidden, Unfilled, read_rule, readings
    from contracts_dagster.model.queries.faults import fix_for

    query, threshold = rule.node["query"], _threshold(rule)
    dialects = server_dialects(server for _, server in (rule.contract or rule.reader).entries((), "servers"))
    if any(rule.reader.document.get(at) == "duckdb" for at in rule.reader.custom_values(rule.at, "dialect")):
        dialects = ()
    try:
        first, *_ = readings(query, dialects, rule.table, rule.column)
        if rule.reader.resolving and IN_SQL.search(query):
            read_rule(query, first.dialect, rule.table, rule.column, resolve=True)
    except Unfilled as error:
        rule.reader.warn(rule.at, f"{rule.title} cannot run here: {error}.", "Its check is an error until then.")
    except Forbidden as error:
        rule.reader.refuse((*rule.at, "query"), f"{rule.title} cannot run: {error}.", fix_for(error, dialects))
        return None
    except ValueError as error:
        # An error would cost a consumer its whole file, though the producer may only have changed its servers.
        if not rule.contract:
            rule.error("query", f"cannot run: {error}.", fix_for(error, dialects))
            return None
    fields = rule.fields("sql", " ".join(query.split()).rstrip("; ")) | {"dialects": dialects}
    return c.SqlRule(**fields, query=query, threshold=threshold, unit=rule.node.get("unit")) if threshold else None


def _text(rule: QualityRule) -> c.Clause:
    words = " ".join((rule.node.get("description") or rule.node.get("name") or "a rule with no words").split())
    return c.unenforced(rule.fields("text", words), "text", words.rstrip("."), "it is prose")


def engine_reader(engine: str) -> Callable[[QualityRule, Node], c.Clause | None] | None:
    """What reads a custom rule for this engine. None unless it is one that we run."""
    return _ENGINES.get(re.sub("[^a-z]", "", engine.lower()))


def _custom(rule: QualityRule) -> c.Clause | None:
    engine = rule.node["engine"]
    if read := engine_reader(engine):
        given = _settings(rule)
        return None if given is None else read(rule, given)
    settings = rule.node["implementation"]
    reason = f"there is no engine `{engine}`" + (" (`greatExpectations` is one)" if nearest(engine, _ENGINES) else "")
    if engine in ("library", "sql") and isinstance(settings, dict):
        # Made by the upgrade from ODCS 3.0. The reason is our wording, so the check's name must not depend on it.
        settings = dict(settings)
        reason = settings.pop("reason", reason)
    fields = rule.fields("custom", [engine, settings])
    return c.unenforced(fields, "custom", fields["description"].rstrip(".") or f"a {engine} rule holds", reason)


def _settings(rule: QualityRule) -> Node | None:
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


def _expectation(rule: QualityRule, settings: Node) -> c.Clause | None:
    given = {_snake(key): value for key, value in settings.items()}
    name = given.pop("type", None) or given.pop("expectation_type", None)
    kwargs = given.pop("kwargs", None) or {}
    if not isinstance(name, str) or not _snake(name).startswith("expect_") or not isinstance(kwargs, dict):
        fix = "Write `type: expect_...`, with its arguments under `kwargs`."
        rule.error("implementation", "names no expectation.", fix)
        return None
    beside = {key: value for key, value in given.items() if key not in ("meta", "notes", "description", "id")}
    kwargs = beside | {_snake(key): value for key, value in kwargs.items()}
    hashed = [_snake(name), {key: value for key, value in kwargs.items() if not _LIMIT_ARGUMENTS.fullmatch(key)}]
    return c.Expectation(**rule.fields("custom", hashed), expectation=_snake(name), kwargs=kwargs)


def _snake(name: str) -> str:
    # Great Expectations itself spells two arguments with a capital.
    if re.fullmatch("column_?[AB]", name):
        return f"column_{name[-1]}"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


_ENGINES = {"greatexpectations": _expectation, "gx": _expectation, "drift": drift_clause}
"""By the letters of the engine's name, in lower case."""
