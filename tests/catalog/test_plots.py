from hypothesis import given, settings
from hypothesis import strategies as st

from contracts_dagster.catalog.plots import BOTTOM, LEFT, RIGHT, TOP
from tests.catalog.records import page_of, verdict
from tests.contract_files import contract

SUM = {"id": "total", "type": "sql", "query": "SELECT sum(amount) FROM t", "mustBeLessThan": 50, "unit": "EUR"}
DRIFT = {"id": "volume", "type": "custom", "engine": "drift", "implementation": {"measure": "rowCount"}}
AMOUNT = {"name": "amount", "logicalType": "number", "required": True, "logicalTypeOptions": {"minimum": 0}}
C = contract(properties=[AMOUNT], quality=[SUM])


def plots(verdicts, of=C):
    return page_of(of, verdicts).plots(of.table())


def test_rows_and_measures_are_plotted_and_a_row_rule_once_it_has_failed():
    found = plots([verdict(C, 48, {"amount.range": {"status": "fail", "value": 3}}), verdict(C, 1, rows=1500)])
    assert [(plot.latest, plot.unit) for plot in found] == [("1,500", "rows"), ("0", "failing rows"), ("0", "EUR")]
    assert [dot.state for dot in found[1].dots] == ["broken", "holds"]
    assert len(found[2].limits) == 1


def test_a_long_record_is_thinned_without_losing_a_failure():
    failure = {"total": {"status": "fail", "value": 60}}
    total = plots([verdict(C, 600 - hour, failure if hour == 333 else None) for hour in range(600)])[-1]
    assert len(total.dots) <= 90
    assert [dot.state for dot in total.dots].count("broken") == 1


def test_a_backfill_is_plotted_by_the_dates_of_its_partitions():
    loads = [verdict(C, 1, partition=f"2029-01-{day:02}", rows=day) for day in (9, 1, 5)]
    rows = plots([*loads, verdict(C, 0, rows=15)])[0]
    assert [dot.words for dot in rows.dots] == ["1 Jan: 1 rows", "5 Jan: 5 rows", "9 Jan: 9 rows"]


def test_drift_is_plotted_with_the_range_that_was_expected():
    drifting = contract(properties=[AMOUNT], quality=[DRIFT])
    outcome = {"volume": {"value": 100, "profile": {"band": [50, 150]}}}
    (rows,) = plots([verdict(drifting, 2, outcome), verdict(drifting, 1, outcome)], drifting)
    assert {float(point.split(",")[1]) for point in rows.band.split()} == {TOP, round(BOTTOM - (BOTTOM - TOP) / 3, 1)}


@settings(max_examples=60)
@given(st.lists(st.floats() | st.integers() | st.just(10**400) | st.none(), min_size=1, max_size=6))
def test_any_values_stay_inside_the_frame(values):
    for plot in plots([verdict(C, -i, {"total": {"value": value}}) for i, value in enumerate(values)]):
        assert all(LEFT <= dot.x <= RIGHT and TOP <= dot.y <= BOTTOM for dot in plot.dots)
