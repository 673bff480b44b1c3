"""Reads a custom rule of the engine `drift` into a clause."""

from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

from contracts_dagster.model import clauses as c
from contracts_dagster.model.durations import parse_moment
from contracts_dagster.model.odcs.constraints import single_valued
from contracts_dagster.model.odcs.quality_rule import QualityRule
from contracts_dagster.model.odcs.reader import Node
from contracts_dagster.model.problems import suggestion

DRIFT_MEASURES: tuple[c.DriftMeasure, ...] = get_args(c.DriftMeasure)
DRIFT_TOLERANCES: dict[c.DriftMeasure, float] = {"rowCount": 30, "nullShare": 5, "distribution": 15, "categories": 10}
"""By default, in percent: of the usual count for `rowCount`, of the rows for the others."""
DRIFT_SETTINGS = ("measure", "tolerance", "window", "minHistory", "acceptedFrom")
_DRIFT_TYPES = {"distribution": ("integer", "number"), "categories": ("string", "integer", "boolean")}


def drift_clause(rule: QualityRule, settings: Node) -> c.Clause | None:
    before, measure, column = len(rule.reader.problems), settings.get("measure"), rule.column
    for key in [key for key in settings if key not in DRIFT_SETTINGS]:
        rule.error(f"implementation/{key}", f"has no setting `{key}`.", suggestion(key, DRIFT_SETTINGS))
    options = _limits(rule, settings) | {"accepted_from": _accepted_from(rule, settings)}
    if measure not in DRIFT_MEASURES:
        cause = f"cannot watch `{measure}` for drift." if measure else "does not say which `measure` to watch."
        rule.error("implementation/measure", cause, suggestion(str(measure or ""), DRIFT_MEASURES))
        return None
    _check_placement(rule, measure)
    if len(rule.reader.problems) > before:
        return None
    fields = replace(rule, node={"severity": "warning", **rule.node}).fields("custom", ["drift", measure])
    clause = c.Drift(**fields, measure=measure, **{"tolerance": DRIFT_TOLERANCES[measure]} | options)
    if measure == "distribution" and column and column.hidden:
        reason = "it would store percentiles, which are values of a classified column"
        return c.unenforced(fields, "custom", clause.promise, reason)
    return clause


def _check_placement(rule: QualityRule, measure: c.DriftMeasure) -> None:
    at, column = "implementation/measure", rule.column
    if measure == "rowCount":
        if column:
            rule.error(at, "watches rowCount but stands on a property.", "Move it under the object's `quality`.")
    elif not column:
        rule.error(at, f"watches {measure} but stands on the object.", "Move it under a property's `quality`.")
    elif not single_valued(column):
        rule.error(at, "stands inside an array or a map.", "Watch a column that has one value in a row.")
    elif measure in _DRIFT_TYPES and column.type.logical not in _DRIFT_TYPES[measure]:
        cause = f"cannot watch the {measure} of `{column.path}`, whose type is {column.type.logical or 'not declared'}."
        rule.error(at, cause, f"Use it where the `logicalType` is one of: {', '.join(_DRIFT_TYPES[measure])}.")


def _limits(rule: QualityRule, settings: Node) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    if "tolerance" in settings:
        if type(settings["tolerance"]) in (int, float) and 0 < settings["tolerance"] < 100:
            limits["tolerance"] = float(settings["tolerance"])
        else:
            fix = "Write a percentage between 0 and 100, without the sign: `tolerance: 20`."
            rule.error("implementation/tolerance", f"has the tolerance `{settings['tolerance']}`.", fix)
    for key, name in (("window", "window"), ("minHistory", "min_history")):
        if type(settings.get(key)) is int and 3 <= settings[key] <= 1000:
            limits[name] = settings[key]
        elif key in settings:
            cause = f"has the {key} `{settings[key]}`."
            rule.error(f"implementation/{key}", cause, "Write a number of loads from 3 to 1000.")
    window = limits.get("window")
    if window and limits.setdefault("min_history", min(c.Drift.min_history, window)) > window:
        rule.error("implementation/window", "waits for more loads than it keeps.", "Raise `window` to `minHistory`.")
    return limits


def _accepted_from(rule: QualityRule, settings: Node) -> datetime | None:
    try:
        return parse_moment(str(settings["acceptedFrom"])) if "acceptedFrom" in settings else None
    except ValueError as error:
        fix = "Write the day on which the shift began."
        rule.error("implementation/acceptedFrom", f"cannot be read: {error}.", fix)
        return None
