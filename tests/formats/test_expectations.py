import json

import great_expectations as gx
import pandas as pd
import pytest

from contracts_dagster import check
from contracts_dagster.formats import export
from tests.contract_files import contract
from tests.formats.samples import ROW, VERDICTS, column, flat, imported, promises

GX = "great-expectations"


@pytest.fixture(scope="module")
def validate():
    """The names of the checks whose expectations fail."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    definition = context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")

    def failures(suite, frame):
        results = definition.get_batch({"dataframe": frame}).validate(gx.ExpectationSuite(**suite)).results
        assert not any("Traceback" in str(result.exception_info) for result in results), results
        return {result.expectation_config.meta.get("check") for result in results if not result.success}

    return failures


def agreed(source, frame, validate):
    ours = {c.name for c in check(source, frame).checks if c.status != "pass"}
    assert validate(json.loads(export(source, "great-expectations").content), frame) == ours
    return ours


@pytest.mark.slow
def test_it_fails_the_same_checks_on_the_same_rows(validate):
    def frame(changes):
        rows = [ROW | {"id": f"o{i}", "email": f"{i}@example.com"} | change for i, change in enumerate(changes)]
        return pd.DataFrame(rows).astype({"amount": float, "at": "datetime64[us, UTC]"})

    assert agreed(flat(), frame([change for change, holds in VERDICTS if holds]), validate) == set()
    broken = [change for change, holds in VERDICTS if not holds]
    # In three batches, so that the cases of one check do not hide each other.
    assert len(set().union(*(agreed(flat(), frame([{}, *broken[i::3]]), validate) for i in range(3)))) == 11


@pytest.mark.parametrize(("values", "failures"), [(["a", "b", "c", None], 1), (["a", "", None], 4)])
def test_metrics_agree_at_their_bounds(values, failures, validate):
    rules = [
        {"metric": "nullValues", "unit": "percent", "mustBeLessOrEqualTo": 25},
        {"metric": "missingValues", "mustBe": 0},
    ]
    expectation = {"type": "expect_column_unique_value_count_to_be_between", "kwargs": {"min_value": 3}}
    rules.append({"type": "custom", "engine": "greatExpectations", "implementation": expectation})
    source = contract(
        properties=[column("v", "string", quality=rules)], quality=[{"metric": "rowCount", "mustBeBetween": [3, 5]}]
    )
    assert len(agreed(source, pd.DataFrame({"v": values}), validate)) == failures


EXPECTATIONS = [
    ("expect_column_values_to_be_between", {"column": "n", "min_value": 0, "max_value": 9, "strict_min": True}),
    ("expect_column_values_to_be_of_type", {"column": "n", "type_": "int64"}),
    ("expect_column_values_to_not_be_null", {"column": "s", "mostly": 0.7}),
    ("expect_column_values_to_be_in_set", {"column": "s", "value_set": ["a", "B"]}),
    ("expect_column_values_to_match_regex", {"column": "s", "regex": "(?i)^[ab]$"}),
    ("expect_column_mean_to_be_between", {"column": "n", "min_value": 1, "max_value": 5}),
    ("expect_column_mean_to_be_between", {"column": "n", "min_value": 0, "max_value": 6}),
    ("expect_table_row_count_to_be_between", {"min_value": 2, "max_value": 4}),
]


@pytest.mark.parametrize("keys", [("name", "type"), ("expectation_suite_name", "expectation_type")])
def test_an_imported_suite_gives_the_same_verdicts(keys, validate, tmp_path):
    def suite(name, type_):
        return {name: "s", "expectations": [{type_: each, "kwargs": kwargs} for each, kwargs in EXPECTATIONS]}

    (tmp_path / "suite.json").write_text(json.dumps(suite(*keys)))
    source, _ = imported("great-expectations", tmp_path / "suite.json")
    assert {"n is an integer", "n is greater than 0 and at most 9", "s is one of a, B"} <= promises(source)
    good = {"n": [1, 2, 3, 9], "s": ["a", "B", "a", None]}
    for change in [{}, {"n": [9, 9, 9, 9]}, {"s": ["a", "a", None, None]}] if keys[0] == "name" else []:
        frame = pd.DataFrame(good | change)
        assert (check(source, frame).status == "pass") == (not validate(suite("name", "type"), frame)) == (not change)


@pytest.mark.parametrize(("last", "kept"), [(12, True), (11, False)])
def test_a_format_comes_back_from_another_spelling_of_its_pattern_unless_that_was_edited(last, kept, tmp_path):
    suite = json.loads(export(contract(properties=[column("a", "string", options={"format": "uuid"})]), GX).content)
    (expectation,) = [each for each in suite["expectations"] if "regex" in each["kwargs"]]
    expectation["kwargs"]["regex"] = rf"^(?:[\da-fA-F]{{8}}(?:-[\da-fA-F]{{4}}){{3}}-[\da-fA-F]{{{last}}})$(?!\n)"
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    assert ("a is a valid uuid" in promises(imported(GX, tmp_path / "suite.json")[0])) == kept
