"""Great Expectations rules, run by that library on a pandas frame of only the columns that they read."""

import logging
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from contracts_dagster.checks.evidence import cell
from contracts_dagster.checks.subject import Subject, judged, some_rows
from contracts_dagster.checks.typed_view import typed_view
from contracts_dagster.engines.measures import EXAMPLES
from contracts_dagster.model import Check, Column, EngineError, Sample, match_names, nearest
from contracts_dagster.model.clauses import Expectation
from contracts_dagster.model.trees import limited, named, number

if TYPE_CHECKING:
    import pandas as pd

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_NAMES_ONLY = re.compile(r"expect_table_column\w+|expect_column_to_exist")
_COUNTS = re.compile(r"expect_table_\w+|\w+_count_to_\w+|\w+_proportion_of_\w+")
_CONDITION_PART = re.compile(
    r"""\s+|"[^"\\]*"|'[^'\\]*'|`[^`]*`|[0-9]+(?:\.[0-9]+)?|\.(?:isna|notna|isnull|notnull)\(\)|[=!<>]=|[-+*/%<>&|~,()\[\]]"""
    r"|(?:and|or|not|in)\b|[^\W\d]\w*\b(?!\s*\()"
)


def judge_expectation(clause: Expectation, subject: Subject) -> Check:
    with _quiet():
        expectation, kwargs = _expectation(clause, subject)
        used = _columns_used(kwargs, subject)
        for declared in filter(None, used.values()):
            if (state := subject.mapped.slot(declared).state) in ("missing", "mistyped") and not _NAMES_ONLY.fullmatch(
                clause.expectation
            ):
                fault = "is missing" if state == "missing" else "is stored as the wrong type"
                return Check(clause=clause, status="skipped", message=f"not checked, as {declared.path} {fault}")
        outcome = _validate(expectation, _frame(clause, subject, used))
    if cause := _exception(outcome.exception_info):
        raise EngineError(f"Great Expectations failed: {cause}", quotes_data=True)
    return _check(clause, bool(outcome.success), outcome.result or {}, used)


def _expectation(clause: Expectation, subject: Subject) -> tuple[Any, dict[str, Any]]:
    from great_expectations.compatibility.pydantic import ValidationError
    from great_expectations.expectations import registry

    known = registry.list_registered_expectation_implementations()
    if clause.expectation not in known:
        alike = nearest(clause.expectation, known)
        raise EngineError(
            f"Great Expectations has no {clause.expectation}{f'. Did you mean {alike}?' if alike else ''}"
        )
    kind = registry.get_expectation_impl(clause.expectation)
    kwargs = {key: _native(value) for key, value in clause.kwargs.items() if key != "result_format"}
    if clause.column and "column" in kind.__fields__:
        kwargs.setdefault("column", clause.column.path)
    kwargs |= _times(kwargs, subject)
    if isinstance(condition := kwargs.get("row_condition"), str):
        # pandas evaluates a condition as Python, in which a method call could write files or run programs.
        plain = (
            re.sub(r"\bcol\(", "(", condition) if kwargs.get("condition_parser", "pandas") != "pandas" else condition
        )
        if _CONDITION_PART.sub("", re.sub(r"\.(notNull|isNull)\(\)", "", plain)):
            raise EngineError("its row_condition may only compare columns with constants and each other")
        kwargs.setdefault("condition_parser", "pandas")
    try:
        return kind(**kwargs), kwargs
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])
        raise EngineError(f"{clause.expectation} does not take these arguments ({faults})") from error


def _times(kwargs: Mapping[str, Any], subject: Subject) -> dict[str, Any]:
    """The arguments that are dates or times, as the column's values are: pandas compares them with no other kind."""
    declared = _columns_used(kwargs, subject).get(kwargs.get("column", ""))
    if declared is None or (stored := subject.stored(declared)).family not in ("date", "timestamp"):
        return {}
    zone = declared.type.default_timezone

    def converted(written: Any) -> Any:
        if isinstance(written, list):
            return [converted(item) for item in written]
        try:
            if stored.family == "date":
                return date.fromisoformat(written)
            clock = datetime.fromisoformat(written)
            moment = (clock if clock.tzinfo else clock.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)
        except (ValueError, TypeError, OverflowError):
            return written
        return moment if stored.zoned or zone != "UTC" else moment.replace(tzinfo=None)

    return {key: converted(kwargs[key]) for key in ("min_value", "max_value", "value_set") if key in kwargs}


def _native(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _native(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_native(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value


def _columns_used(kwargs: Mapping[str, Any], subject: Subject) -> dict[str, Column | None]:
    """By the name that the rule uses, which may be a column's name, its physical name or a nested path."""
    listed = (kwargs.get(key) or [] for key in _COLUMN_ARGUMENTS)
    names = [name for each in listed for name in ([each] if isinstance(each, str) else each)]
    declared = {each.physical_name: each for each in subject.table.columns} | {c.path: c for c in subject.table.walk()}
    if condition := str(kwargs.get("row_condition") or ""):
        candidates = [*declared, *subject.mapped.undeclared]
        names += [name for name in candidates if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition)]
    alike = match_names(names, declared)
    return {name: declared.get(alike.get(name, name)) for name in names}


def _frame(clause: Expectation, subject: Subject, used: Mapping[str, Column | None]) -> "pd.DataFrame":
    mapped, names_only = subject.mapped, _NAMES_ONLY.fullmatch(clause.expectation)
    typed = typed_view(mapped, lambda declared: declared in used.values())
    if names_only:
        called = {declared.physical_name: name for name, declared in used.items() if declared}
        every = (named(value, called.get(name, name)) for name, value in typed.items())
        return subject.connection.frame(limited(subject.rows.select(*every), 0))
    parts = []
    for name, declared in used.items():
        if declared is None and name not in typed:
            raise EngineError(f"it names the column {name}, which {subject.table.name} does not have")
        nested = declared is not None and len(declared.steps) > 1
        value = mapped.value(declared) if declared and nested else typed[declared.physical_name if declared else name]
        parts.append(named(value, name))
    frame = subject.connection.frame(subject.rows.select(*(parts or [named(number(1), "row")])))
    for name, declared in used.items():
        # The library reads a date in a rule as a date, which pandas does not compare with its own timestamps.
        if declared and subject.stored(declared).family == "date" and frame[name].dtype.kind == "M":
            frame[name] = frame[name].dt.date
    return frame


def _validate(expectation: Any, frame: "pd.DataFrame") -> Any:
    import great_expectations as gx
    from great_expectations.data_context.data_context.context_factory import project_manager
    from great_expectations.data_context.types import base
    from great_expectations.exceptions.exceptions import DataContextRequiredError

    before = None
    with suppress(DataContextRequiredError):
        # Older releases have only the private name.
        before = getattr(project_manager, "get_current_project", lambda: project_manager._project)()
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    try:
        asset = (
            gx.get_context(project_config=config, mode="ephemeral")
            .data_sources.add_pandas("data")
            .add_dataframe_asset("table")
        )
        batch = asset.add_batch_definition_whole_dataframe("rows").get_batch({"dataframe": frame})
        return batch.validate(expectation, result_format="BASIC")
    finally:
        # The context is global to the library, and the pipeline may have one of its own.
        project_manager.set_project(before)


@contextmanager
def _quiet() -> Iterator[None]:
    """What the library logs and warns of may quote values. Its faults reach the check by `exception_info`."""
    log = logging.getLogger("great_expectations")
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        log.setLevel(level)


def _exception(info: Mapping[str, Any] | None) -> str | None:
    """It is one record, or one for each metric that failed."""
    records = [info] if info and "raised_exception" in info else list((info or {}).values())
    raised = (record for record in records if record["raised_exception"])
    return next((" ".join(str(record["exception_message"]).split())[:300] or "no cause" for record in raised), None)


def _check(clause: Expectation, holds: bool, result: Mapping[str, Any], used: Mapping[str, Column | None]) -> Check:
    promise = f"{clause.expectation} on {', '.join(used)}" if used else clause.expectation
    hidden = any(part.hidden for declared in used.values() if declared for part in declared.walk())
    if (count := result.get("unexpected_count")) is not None:
        if (rows := result.get("element_count")) is not None:
            check = judged(clause, holds, int(count), f"{some_rows(count, rows, 'break')} {promise}", int(count))
        else:
            check = judged(clause, holds, int(count), f"{promise} finds {count:,} unexpected value{'s' * (count != 1)}")
        values = (result.get("partial_unexpected_list") or [])[:EXAMPLES]
        if holds or hidden or not values or not all(used.values()):
            return check
        return replace(check, sample=Sample(("unexpected value",), tuple((cell(value),) for value in values)))
    observed: Any = result.get("observed_value")
    observed = observed.item() if getattr(observed, "shape", None) == () else observed
    limits = ", ".join(f"{key}={cell(value)}" for key, value in clause.kwargs.items() if key not in _COLUMN_ARGUMENTS)
    verdict = f"{promise} {'holds' if holds else 'is not met'}{f' ({limits})' if limits else ''}"
    if observed is None or (hidden and not _COUNTS.fullmatch(clause.expectation)):
        return judged(clause, holds, None, verdict)
    numeric = isinstance(observed, int | float | Decimal) and not isinstance(observed, bool) and math.isfinite(observed)
    value = (observed if isinstance(observed, int) else float(observed)) if numeric else None
    return judged(clause, holds, value, f"{verdict}: the observed value is {cell(observed)}")
