"""Drafts a contract from a Great Expectations suite."""

import math
import re
from collections import Counter
from decimal import Decimal
from typing import Any

from contracts_dagster.checks.expectations.values import is_iso_date
from contracts_dagster.formats.importing.draft import Draft, ImportRequest, contract_id
from contracts_dagster.formats.importing.properties import Property, enum_of, unique_together, with_custom
from contracts_dagster.model import refusal
from contracts_dagster.model.patterns.string_formats import pattern_fault
from contracts_dagster.model.patterns.translation import PYTHON, respell, tokens
from contracts_dagster.model.types import declared_type
from contracts_dagster.model.types.library_names import logical_type_of, numpy_number

_IGNORED = ("result_format", "catch_exceptions", "include_config", "batch_id", "meta")
_FLAGS = ("strict_min", "strict_max", "parse_strings_as_datetimes", "allow_cross_type_comparisons")
"""The last two are of 0.x, and the library now refuses them."""
_DEFAULTS = (("mostly", 1), *((flag, False) for flag in _FLAGS))
_UNICODE_AWARE = re.compile(r"\\[wWbBDS]|\[\^[^]]*\\[ds]")
"""Python's `re` gives these another meaning beyond ASCII than ODCS does."""
_VALUE_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
_FIRST = ("_(exist|type|type_list|to_be)$", "_in_set$")
"""The order of reading: types decide what a bound or a pattern can be written as."""


def read(request: ImportRequest) -> Draft:
    """From a suite of 0.x or 1.x. What ODCS has no key for stays a Great Expectations rule, and is run as one."""
    suite = request.json()
    listed = suite.get("expectations") if isinstance(suite, dict) else None
    if not isinstance(listed, list) or not all(map(_is_expectation, listed)):
        fix = "Give the JSON of a suite, as in gx/expectations/."
        raise refusal(request.source, "This is not a Great Expectations suite.", fix)
    name = request.object_name(str(suite.get("name") or suite.get("expectation_suite_name") or ""))
    notes = suite.get("notes")
    reader = _SuiteReader({"name": name, "description": notes if isinstance(notes, str) else None})
    for entry in sorted(listed, key=lambda entry: [not re.search(first, _type(entry)) for first in _FIRST]):
        reader.add(entry)
    table = reader.table | {"properties": list(reader.columns.values())}
    return Draft(contract_id(name), [with_custom(table, extraColumns=reader.extra_columns)], notes=reader.notes)


def _type(entry: dict[str, Any]) -> str:
    return str(entry.get("type") or entry.get("expectation_type") or "")


def _is_expectation(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(_type(entry)) and isinstance(entry.get("kwargs", {}), dict)


class _SuiteReader:
    def __init__(self, table: Property) -> None:
        self.table = table
        self.columns: dict[str, Property] = {}
        self.extra_columns: str | None = "allow"
        self.notes: list[str] = []
        self.ids: Counter[tuple[Any, str]] = Counter()

    def column(self, name: Any) -> Property:
        return self.columns.setdefault(str(name), {"name": str(name)})

    def add(self, entry: dict[str, Any]) -> None:
        name, meta = _type(entry), entry.get("meta") or {}
        given = {k: v for k, v in entry.get("kwargs", {}).items() if v is not None and k not in _IGNORED}
        given = {key: value for key, value in given.items() if (key, value) not in _DEFAULTS}
        if "row_condition" not in given:
            given.pop("condition_parser", None)
        column = self.column(given["column"]) if "column" in given else None
        for key in ("column_A", "column_B", "column_list", "column_set"):
            for other in given.get(key, []) if isinstance(given.get(key, []), list) else [given[key]]:
                self.column(other)
        severity = entry.get("severity") if entry.get("severity") in ("warning", "info") else None
        arguments = {key: value for key, value in given.items() if key != "column"}
        if not _can_run(name, given):
            self.notes.append(f"{self.table['name']}: {name} is left out: it needs another table or a suite parameter")
        elif name == "expect_table_columns_to_match_set":
            if given.get("exact_match") is not False and self.extra_columns != "fail":
                self.extra_columns = None if severity else "fail"
        elif severity or not column or not self.add_keys(column, name.removeprefix("expect_column_"), arguments, meta):
            call = {"type": name, "kwargs": given}
            custom = {"type": "custom", "engine": "greatExpectations", "implementation": call}
            rule = {"id": self.rule_id(given.get("column"), name)} | (self.metric(name, arguments) or custom)
            more = {"severity": severity, "description": entry.get("description")}
            (column or self.table).setdefault("quality", []).append(rule | {k: v for k, v in more.items() if v})

    def rule_id(self, column: Any, name: str) -> str:
        self.ids[column, name] += 1
        suffix = f"_{count}" if (count := self.ids[column, name]) > 1 else ""
        return re.sub(r"[^\w]", "_", name.removeprefix("expect_"), flags=re.ASCII) + suffix

    def metric(self, name: str, given: dict[str, Any]) -> dict[str, Any] | None:
        if query := given.get("unexpected_rows_query"):
            rows = str(query).replace("{batch}", "{object}").strip().rstrip(";")
            return {"type": "sql", "query": f"SELECT count(*) FROM ({rows}\n) AS unexpected", "mustBe": 0}
        numbers = all(type(value) in (int, float) for value in given.values())
        if name == "expect_column_values_to_not_be_null" and given.keys() <= {"mostly"} and numbers:
            share = ((1 - Decimal(str(given.get("mostly", 1)))) * 100).normalize()
            return {"metric": "nullValues", "unit": "percent", "mustBeLessOrEqualTo": share}
        if name == "expect_compound_columns_to_be_unique" and given.keys() == {"column_list"}:
            return unique_together(given["column_list"])
        operators = {"value": "mustBe", "min_value": "mustBeGreaterOrEqualTo", "max_value": "mustBeLessOrEqualTo"}
        if name in ("expect_table_row_count_to_equal", "expect_table_row_count_to_be_between") and numbers:
            if given.keys() == {"min_value", "max_value"}:
                outside = [math.ceil(given["min_value"]) - 1, math.floor(given["max_value"]) + 1]
                return {"metric": "rowCount", "mustBeBetween": outside}
            if len(given) == 1 and given.keys() <= operators.keys():
                return {"metric": "rowCount"} | {operators[key]: limit for key, limit in given.items()}
        return None

    def add_keys(self, column: Property, name: str, given: dict[str, Any], meta: dict[str, Any]) -> bool:
        """Writes an expectation as keys of its column, where those say the same."""
        limits = {side: given[f"{side}_value"] for side in ("min", "max") if f"{side}_value" in given}
        lengths = {f"{side}Length": limit for side, limit in limits.items()}
        match name, sorted(given):
            case "to_exist", []:
                column |= {k: str(meta[k]) for k in ("logicalType", "physicalType", "description") if meta.get(k)}
                column |= {"logicalType": None} if column.get("logicalType") in ("map", "vector") else {}
            case ("values_to_be_of_type" | "type_to_be", ["type_"]) | ("values_to_be_in_type_list", ["type_list"]):
                names = [str(each) for each in given.get("type_list") or [given.get("type_")]]
                types = {None if logical == "map" else logical for logical in map(logical_type_of, names)}
                logical = "number" if types == {"integer", "number"} else types.pop() if len(types) == 1 else None
                # A `logicalType` takes whole floats for integers and any width, so NumPy's names stay a rule too.
                typed = bool(logical and column.setdefault("logicalType", logical) == logical)
                return typed and not all(map(numpy_number, names))
            case "values_to_not_be_null", []:
                column["required"] = True
            case "values_to_be_unique", []:
                column["unique"] = True
            case "values_to_be_in_set" | "distinct_values_to_be_in_set", ["value_set"] if "enum" not in column:
                values = given["value_set"]
                kinds = {_VALUE_TYPES.get(type(value)) for value in values} if isinstance(values, list) else {None}
                if len(kinds) != 1 or (kind := kinds.pop()) is None:
                    return False
                # To pandas, False and True are 0 and 1.
                if kind == "number" and {*values} <= {0, 1} and not column.get("logicalType"):
                    return False
                # Dates are written as strings too, and may be stored as either.
                if not all(map(is_iso_date, values)):
                    column.setdefault("logicalType", kind)
                column["enum"] = enum_of(values)
            case "values_to_match_regex", ["regex"]:
                regex, exported = str(given["regex"]), respell(str(meta.get("pattern")), PYTHON)
                # By its parts, since earlier releases spelled them otherwise.
                ours = bool(exported) and tokens(regex) == tokens(exported or "")
                key = "format" if "format" in meta else "pattern"
                options = {key: meta[key]} if ours else {"pattern": given["regex"]}
                portable = not pattern_fault(regex) and respell(regex, PYTHON) and not _UNICODE_AWARE.search(regex)
                return bool(ours or portable) and _add_options(column, ("string",), options)
            case "value_lengths_to_equal", ["value"]:
                return _add_options(column, ("string",), {"minLength": given["value"], "maxLength": given["value"]})
            case "value_lengths_to_be_between", keys if len(keys) == len(limits):
                implied = lengths == {"maxLength": declared_type(None, column.get("physicalType"), {}).length}
                return implied or _add_options(column, ("string",), lengths)
            case "values_to_be_between", keys if all(re.fullmatch("strict_m..|m.._value", key) for key in keys):
                words = {s: f"exclusive{s.title()}imum" if given.get(f"strict_{s}") else f"{s}imum" for s in limits}
                numbers = bool(limits) and all(type(limit) in (int, float) for limit in limits.values())
                return numbers and _add_options(column, ("number", "integer"), {words[s]: n for s, n in limits.items()})
            case _:
                return False
        return True


def _can_run(name: str, given: dict[str, Any]) -> bool:
    alone = name not in ("expect_table_row_count_to_equal_other_table", "expect_query_results_to_match_comparison")
    return alone and (name.startswith("expect_") or "unexpected_rows_query" in given) and "$PARAMETER" not in str(given)


def _add_options(column: Property, types: tuple[str, ...], options: dict[str, Any]) -> bool:
    # The library judges the spelling of numbers and dates too, so a pattern or a length does not show a string.
    known = column.get("logicalType") or (None if types == ("string",) else types[0])
    if known not in types or options.keys() & column.get("logicalTypeOptions", {}):
        return False
    column["logicalType"] = column.get("logicalType") or types[0]
    column["logicalTypeOptions"] = column.get("logicalTypeOptions", {}) | options
    return True
