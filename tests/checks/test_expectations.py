"""Our verdict on an expectation is the library's own, on the frame that pandas reads from the same data."""

import json
from datetime import date, datetime
from functools import cache

import duckdb
import great_expectations as gx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from great_expectations.expectations import registry

from contracts_dagster import check
from tests.contract_files import contract
from tests.formats.samples import imported

ROWS = {
    "n": [2, 9, 10, 100],
    "gap": [1, None, 9, 10],
    "big": [2**60, 2**60 + 1, 3, 4],
    "x": [9.5, 10.25, None, -1.0],
    "word": ["a", "é", None, "a"],
    "pair": [1, None, None, 1],
    "same": [1, 2, 2, 3],
    "flag": [True, False, None, True],
    "day": ["2030-01-01", "2030-01-02", None, "2030-01-10"],
    "doc": ['{"a": 1}', "[]", None, "7"],
}
TYPES = {"x": "number", "word": "string", "flag": "boolean", "day": "date", "doc": "string"}
NOT_NULL = "column_values_to_not_be_null"
# Each with the arguments under which it holds, and those under which it does not.
CASES = [
    ("column_values_to_be_between", {"column": "gap"}, {"min_value": 1, "max_value": 10}, {"max_value": 9}),
    ("column_values_to_be_in_set", {"column": "gap"}, {"value_set": [1.0, 9, 10]}, {"value_set": [1, 9]}),
    ("column_values_to_be_in_set", {"column": "flag"}, {"value_set": [True, False]}, {"value_set": [True]}),
    ("column_values_to_not_be_in_set", {"column": "x"}, {"value_set": [0]}, {"value_set": [-1]}),
    ("column_values_to_be_increasing", {}, {"column": "gap"}, {"column": "x"}),
    ("column_values_to_be_decreasing", {"column": "n"}, {"mostly": 0.2}, {}),
    ("column_values_to_be_unique", {}, {"column": "big"}, {"column": "word"}),
    ("column_values_to_be_null", {"column": "pair"}, {"mostly": 0.5}, {}),
    (NOT_NULL, {"column": "gap"}, {"mostly": 0.75}, {"mostly": 0.8}),
    (NOT_NULL, {"column": "gap"}, {"row_condition": "n > 9"}, {"row_condition": "n == 9 & same < 3"}),
    (NOT_NULL, {"column": "x"}, {"row_condition": "pair == 1"}, {"row_condition": "pair != 1"}),
    (NOT_NULL, {"column": "gap"}, {"row_condition": "flag == True"}, {"row_condition": "word in ['é']"}),
    (NOT_NULL, {"column": "gap"}, {"row_condition": "day == '2030-01-01'"}, {"row_condition": "`day` == '2030-01-02'"}),
    (
        NOT_NULL,
        {"column": "gap", "condition_parser": "great_expectations"},
        {"row_condition": 'col("pair").notNull()'},
        {"row_condition": 'col("n") < 10'},
    ),
    (
        NOT_NULL,
        {"column": "gap"},
        {"row_condition": {"type": "nullity", "column": {"name": "x"}, "is_null": True}},
        {"row_condition": {"type": "comparison", "column": {"name": "n"}, "operator": "IN", "parameter": [9]}},
    ),
    ("column_values_to_match_regex", {"column": "word"}, {"regex": r"^\w$"}, {"regex": "^a$"}),
    ("column_values_to_match_regex", {"column": "n"}, {"regex": "^[0-9]+$"}, {"regex": "^[0-9]$"}),
    ("column_values_to_not_match_regex", {"column": "word"}, {"regex": "b"}, {"regex": "a"}),
    ("column_values_to_match_regex_list", {"column": "word"}, {"regex_list": ["a", "é"]}, {"regex_list": ["a"]}),
    ("column_values_to_not_match_regex_list", {"column": "word"}, {"regex_list": ["b"]}, {"regex_list": ["b", "é"]}),
    ("column_value_lengths_to_be_between", {"column": "n"}, {"max_value": 3}, {"max_value": 2}),
    ("column_value_lengths_to_equal", {"column": "word"}, {"value": 1}, {"value": 2}),
    ("column_values_to_be_json_parseable", {}, {"column": "doc"}, {"column": "word"}),
    ("column_values_to_match_json_schema", {"column": "doc"}, {"json_schema": {}}, {"json_schema": {"type": "array"}}),
    ("column_values_to_be_of_type", {"type_": "int64"}, {"column": "n"}, {"column": "x"}),
    ("column_values_to_be_of_type", {"type_": "str"}, {"column": "word"}, {"column": "x"}),
    ("column_values_to_be_in_type_list", {"type_list": ["float64"]}, {"column": "gap"}, {"column": "word"}),
    (
        "column_value_z_scores_to_be_less_than",
        {"column": "n", "double_sided": True},
        {"threshold": 2},
        {"threshold": 1},
    ),
    ("column_max_to_be_between", {"column": "gap"}, {"min_value": 10}, {"max_value": 9}),
    ("column_min_to_be_between", {"column": "n"}, {"max_value": 2}, {"min_value": 3}),
    ("column_mean_to_be_between", {"column": "x"}, {"min_value": 6}, {"min_value": 7}),
    ("column_median_to_be_between", {"column": "gap"}, {"min_value": 9}, {"max_value": 8}),
    ("column_sum_to_be_between", {"column": "gap"}, {"max_value": 20}, {"max_value": 19}),
    ("column_stdev_to_be_between", {"column": "gap"}, {"max_value": 5}, {"max_value": 4}),
    ("column_unique_value_count_to_be_between", {"min_value": 4}, {"column": "big"}, {"column": "gap"}),
    ("column_proportion_of_unique_values_to_be_between", {"min_value": 1}, {"column": "gap"}, {"column": "same"}),
    ("column_most_common_value_to_be_in_set", {"column": "same"}, {"value_set": [2]}, {"value_set": [1]}),
    ("column_distinct_values_to_be_in_set", {"column": "pair"}, {"value_set": [1]}, {"value_set": [2]}),
    ("column_distinct_values_to_contain_set", {"column": "gap"}, {"value_set": [9]}, {"value_set": [2]}),
    ("column_distinct_values_to_equal_set", {"column": "same"}, {"value_set": [1, 2, 3]}, {"value_set": [1, 2]}),
    (
        "column_quantile_values_to_be_between",
        {"column": "n"},
        {"quantile_ranges": {"quantiles": [1], "value_ranges": [[99, 101]]}},
        {"quantile_ranges": {"quantiles": [1], "value_ranges": [[0, 10]]}},
    ),
    ("column_pair_values_a_to_be_greater_than_b", {"column_A": "n"}, {"column_B": "same"}, {"column_B": "gap"}),
    ("column_pair_values_to_be_equal", {"column_A": "pair", "column_B": "gap"}, {"mostly": 0.3}, {"mostly": 0.4}),
    (
        "column_pair_values_to_be_in_set",
        {"column_A": "n", "column_B": "same"},
        {"value_pairs_set": [[2, 1], [9, 2], [10, 2], [100, 3]]},
        {"value_pairs_set": [[2, 1]]},
    ),
    ("compound_columns_to_be_unique", {}, {"column_list": ["n", "pair"]}, {"column_list": ["same", "pair"]}),
    ("multicolumn_sum_to_equal", {"column_list": ["n", "same"], "sum_total": 11}, {"mostly": 0.25}, {}),
    (
        "select_column_values_to_be_unique_within_record",
        {},
        {"column_list": ["n", "same"]},
        {"column_list": ["gap", "same"]},
    ),
    ("table_row_count_to_be_between", {"max_value": 2}, {"row_condition": "n > 9"}, {}),
    ("table_column_count_to_equal", {}, {"value": len(ROWS)}, {"value": 1}),
    ("table_columns_to_match_ordered_list", {}, {"column_list": list(ROWS)}, {"column_list": sorted(ROWS)}),
]
CALLS = [(f"expect_{name}", both | each, each is good) for name, both, good, bad in CASES for each in (good, bad)]


def rule(id_, name, kwargs):
    return {
        "id": id_,
        "type": "custom",
        "engine": "greatExpectations",
        "implementation": {"type": name, "kwargs": kwargs},
    }


def saved(kind, folder, rows=ROWS):
    path, table = folder / f"t.{kind}", pa.table(rows)
    if kind == "parquet":
        pq.write_table(table, path)
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif kind == "csv":
        pd.DataFrame(rows, dtype=object).to_csv(path, index=False)
    return table.to_pandas() if kind == "frame" else path


def statuses(properties, calls, data):
    quality = [rule(f"r{position}", name, kwargs) for position, (name, kwargs, *_) in enumerate(calls)]
    checks = {
        each.name.split(".")[-1]: each for each in check(contract(properties=properties, quality=quality), data).checks
    }
    return [checks[f"r{position}"] for position in range(len(calls))]


def wrong(calls, checks):
    due = ("pass" if call[-1] is True else "fail" if call[-1] is False else call[-1] for call in calls)
    return [(call, it.message) for call, it, status in zip(calls, checks, due, strict=True) if it.status != status]


@cache
def batches():
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    return context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_cases_have_the_verdicts_of_the_library(tmp_path):
    batch = batches().get_batch({"dataframe": pd.read_csv(saved("csv", tmp_path))})
    for name, kwargs, holds in CALLS:
        outcome = batch.validate(registry.get_expectation_impl(name)(**kwargs))
        assert (outcome.success, "Traceback" in str(outcome.exception_info)) == (holds, False), (name, kwargs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "typed"), [("csv", False), ("csv", True), ("jsonl", False), ("parquet", False), ("frame", False)]
)
def test_every_source_gives_them(kind, typed, tmp_path):
    declared = (
        [{"name": name, "logicalType": TYPES.get(name, "integer")} for name in ROWS] if typed else [{"name": "n"}]
    )
    assert wrong(CALLS, statuses(declared, CALLS, saved(kind, tmp_path))) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_imported_suite_gives_them(kind, tmp_path):
    def passes(calls):
        suite = {"name": "t", "expectations": [{"type": name, "kwargs": kwargs} for name, kwargs, _ in calls]}
        (tmp_path / "suite.json").write_text(json.dumps(suite))
        source = imported("great-expectations", tmp_path / "suite.json")[0]
        return [each.message for each in check(source, data).checks if each.status != "pass"]

    data = saved(kind, tmp_path)
    assert passes([call for call in CALLS if call[2]]) == []
    # Any text can be read as a string, and any whole number as a float.
    words = ("between", "in_set", "unique", "null", "regex", "lengths", *["type"] * (kind != "csv"))
    for call in CALLS:
        if any(word in call[0] for word in words) and "column_values" in call[0] and "row_condition" not in call[1]:
            assert (passes([call]) == []) == call[2], call


def test_conditions_compare_dates_and_times_and_never_select_nothing_by_mistake():
    data = duckdb.sql("""
        SELECT x::DATE AS "the day", x::TIMESTAMP AS plain, (x || 'Z')::TIMESTAMPTZ AS zoned, word, n, gap
        FROM (VALUES ('2030-01-01 00:00:00', 'ab', 1, 1), ('2030-01-02 10:00:00', 'b|c', 2, NULL), (NULL, NULL, 3, 3))
        v(x, word, n, gap)""").to_arrow_table()
    second = [
        "`the day` == '2030-01-02'",
        "'2030-01-01' < `the day` <= '2030-01-02'",
        "`the day`.isin(['2030-01-02'])",
        'col("the day") > date("2030-01-01")',
        "plain == '2030-01-02T12:00:00+02:00'",
        "zoned >= '2030-01-02' and zoned.dt.hour == 10",
        "word == 'b|c' | word.str.startswith('b')",
        "n == '2'",
        "n.between(2, 3) & ~word.isna()",
        {"type": "comparison", "column": {"name": "the day"}, "operator": "==", "parameter": "2030-01-02"},
    ]
    never = ["word == 1", "n == 'two'", "plain > 'soon'", "word == None", "n + 1", "n = 1", "nope == 1"]
    unsafe = [
        "word.to_csv('x')",
        "@pd.NA",
        "n.__class__",
        {"type": "pass_through", "pass_through_filter": "n.to_csv('x')"},
    ]
    calls = [
        (f"expect_{NOT_NULL}", {"column": "gap", "row_condition": each}, status)
        for conditions, status in ((second, "fail"), (never + unsafe, "error"))
        for each in conditions
    ]
    checks = statuses([{"name": "gap"}], calls, data)
    assert wrong(calls, checks) == []
    assert all(each.message.startswith("1 of 1 row") for each in checks[: len(second)])


def test_types_are_judged_by_how_a_column_is_stored():
    data = pa.table(
        {
            "n": pa.array([1, None], pa.int32()),
            "day": [date(2030, 1, 1), None],
            "at": [datetime(2030, 1, 1), None],
            "flag": [True, None],
            "word": ["a", None],
            "wide": pa.array([1, 2], pa.decimal128(38, 0)),
        }
    )
    names = {
        "n": (["int32", "Int32Dtype", "INTEGER", "IntegerType", "float64"], ["int64", "VARCHAR", "object", "DOUBLE"]),
        "day": (["DATE", "date", "datetime64[ns]", "DateType"], ["str", "TIMESTAMP"]),
        "at": (["datetime64[ns]", "Timestamp", "TIMESTAMP_NTZ"], ["DATE", "object"]),
        "flag": (["bool", "BOOLEAN"], ["int64"]),
        "word": (["str", "object", "VARCHAR", "StringType", "StringDtype"], ["INTEGER"]),
        "wide": (["int64", "NUMBER", "INTEGER"], ["str"]),
    }
    calls = [
        ("expect_column_values_to_be_of_type", {"column": column, "type_": each}, each in good)
        for column, (good, bad) in names.items()
        for each in good + bad
    ]
    assert wrong(calls, statuses([{"name": "n"}], calls, data)) == []


def test_what_the_library_would_not_run_on_our_frame(tmp_path):
    (path := tmp_path / "t.csv").write_text("day;loose;x;zip\n31/01/2030;2030-01-09;9,5;01234\n;2030-01-10;10,25;99\n")
    calls = [
        ("column_values_to_match_strftime_format", {"column": "day", "strftime_format": "%d/%m/%Y"}, True),
        ("column_values_to_match_strftime_format", {"column": "day", "strftime_format": "%Y-%m-%d"}, False),
        ("column_values_to_be_between", {"column": "loose", "max_value": "2030-01-10"}, True),
        ("column_values_to_be_between", {"column": "loose", "max_value": "2030-01-09"}, False),
        ("column_values_to_be_increasing", {"column": "x"}, True),
        ("column_values_to_not_be_in_set", {"column": "zip", "value_set": ["01234"]}, False),
        ("column_values_to_match_like_pattern", {"column": "loose", "like_pattern": "2030-__-%"}, True),
        ("column_values_to_match_like_pattern", {"column": "loose", "like_pattern": "2030."}, False),
        ("column_values_to_not_match_like_pattern_list", {"column": "zip", "like_pattern_list": ["0%"]}, False),
    ]
    calls = [(f"expect_{name}", kwargs, holds) for name, kwargs, holds in calls]
    assert wrong(calls, statuses([{"name": "day", "logicalType": "date"}], calls, path)) == []


def test_wide_integers_keep_their_digits():
    data = pa.table({"id": pa.array([2**60, 2**60 + 1, None], pa.decimal128(38, 0))})
    calls = [("expect_column_values_to_be_unique", {"column": "id"}, True)]
    assert wrong(calls, statuses([{"name": "id"}], calls, data)) == []


def test_a_query_for_unexpected_rows_becomes_a_sql_rule(tmp_path):
    query = {"unexpected_rows_query": "SELECT * FROM {batch} WHERE n > 9 -- large"}
    suite = {"name": "t", "expectations": [{"type": "unexpected_rows_expectation", "kwargs": query}]}
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    source, _ = imported("great-expectations", tmp_path / "suite.json")
    assert [(it.status, it.value) for it in check(source, saved("parquet", tmp_path)).checks] == [("fail", 2)]


def test_an_import_bends_no_verdict_and_says_what_would_read_the_environment(tmp_path):
    def read(name, **kwargs):
        suite = {"name": "t", "expectations": [{"expectation_type": f"expect_{name}", "kwargs": kwargs}]}
        (tmp_path / "suite.json").write_text(json.dumps(suite))
        return imported("great-expectations", tmp_path / "suite.json")

    data, between = pd.DataFrame({"flag": [True, False], "n": [1, 2]}), "column_values_to_be_between"
    older = {"parse_strings_as_datetimes": False, "allow_cross_type_comparisons": False}
    assert check(read(between, column="n", max_value=2, **older)[0], data).status == "pass"
    assert check(read("column_values_to_be_in_set", column="flag", value_set=[0, 1])[0], data).status == "pass"
    assert check(read("table_row_count_to_be_between", min_value=2.5, max_value=9)[0], data).status == "fail"
    assert read(between, column="n")[0].tables[0].columns[0].type.logical is None
    assert "${HOME}" in " ".join(read("column_values_to_be_in_set", column="n", value_set=["${HOME}"])[1])
