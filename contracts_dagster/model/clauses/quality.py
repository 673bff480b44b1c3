"""The promises under `quality`: library metrics, SQL rules, Great Expectations rules and drift."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from contracts_dagster.model.clauses.clause import (
    Clause,
    KeyClause,
    Scope,
    Value,
)
from contracts_dagster.model.schema import Table
from contracts_dagster.model.thresholds import Threshold

MetricName = Literal["nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount"]
DriftMeasure = Literal["rowCount", "nullShare", "distribution", "categories"]
_TOTAL = re.compile(r"(?i)\s*select\s+(count|sum)\s*\([^()]*\)(\s+as\s+\S+)?\s+from\s+\S+[\s;]*")


class Metric(KeyClause):
    """`key` is the rule's column, or its `arguments.properties`. It is empty for `rowCount`, and holds every
    top-level column for a `duplicateValues` on a table that names none."""

    kind = "metric"
    has_measure = quotes_values = True
    metric: MetricName
    threshold: Threshold
    percent: bool = False
    values: tuple[Value, ...] | None = None
    """`validValues` or `missingValues`, without NULL, which is always missing and never invalid."""
    pattern: str | None = None
    """For `invalidValues`. With `values` too, a valid value satisfies both."""

    @property
    def scope(self) -> Scope:
        """Where the threshold allows some of the counted rows, no single one of them is at fault."""
        if self.metric == "rowCount" or not self.tolerates_none:
            return "table"
        return "key" if self.metric == "duplicateValues" else "row"

    @property
    def tolerates_none(self) -> bool:
        """Whether the count must be 0."""
        operator, limit = self.threshold.operator, self.threshold.limits[0]
        below_one = operator == "mustBeLessThan" and 0 < limit <= 1 and not self.percent
        return below_one or (operator in ("mustBe", "mustBeLessOrEqualTo") and limit == 0)

    @property
    def measures_volume(self) -> bool:
        return self.metric == "rowCount"

    @property
    def counts_nulls(self) -> bool:
        return self.metric == "nullValues"

    @property
    def ignores_nulls(self) -> bool:
        return self.metric in ("invalidValues", "duplicateValues") and self.threshold.holds(0)

    @property
    def promise(self) -> str:
        measure = {
            "nullValues": f"null values in {self.subject}",
            "missingValues": f"missing values in {self.subject}",
            "invalidValues": f"invalid values in {self.subject}",
            "duplicateValues": f"duplicates of {self.subject}",
            "rowCount": "rows",
        }[self.metric]
        limit = self.threshold.words("%" if self.percent else "")
        return f"the {'share' if self.percent else 'number'} of {measure} is {limit}"

    @property
    def labels(self) -> tuple[str, ...]:
        what = {"nullValues": "nulls", "duplicateValues": "duplicates", "rowCount": "rows"}
        noun = what.get(self.metric, self.metric.replace("V", " v"))
        noun = "duplicate keys" if self.metric == "duplicateValues" and len(self.key) > 1 else noun
        if self.tolerates_none:
            return (f"no {noun}",)
        return (f"{noun.removesuffix(' values')}: {self.threshold.words('%' if self.percent else '')}",)


class SqlRule(Clause):
    kind = "sql"
    scope = "table"
    has_measure = free_form = reads_other_tables = True
    query: str
    """As written, variables too. `model.queries.readings` gives its trees."""
    threshold: Threshold
    unit: str | None = None
    dialects: tuple[str, ...] = ()
    """Those of its contract's servers. It may also be in DuckDB's."""
    tables: tuple[Table, ...] = ()
    """Set where it is checked under another major than its own: the tables that its query's names stand for."""

    @property
    def is_total(self) -> bool:
        """Whether it is a count or a sum over all rows."""
        return bool(_TOTAL.fullmatch(self.query))

    @property
    def measures_volume(self) -> bool:
        """Whether it is a total that 0 does not pass. One that 0 passes may count faults, and not the load's size."""
        return self.is_total and not self.threshold.holds(0)

    @property
    def promise(self) -> str:
        return f"the result of its query{f' on {self.subject}' if self.column else ''} is {self.threshold.words()}"

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.description or "SQL rule",)


class Expectation(Clause):
    """A Great Expectations rule."""

    kind = "custom"
    scope = "table"
    has_measure = free_form = quotes_values = True
    expectation: str
    """In snake case, such as `expect_column_mean_to_be_between`."""
    kwargs: Mapping[str, Any]
    """With keys in snake case. `column` is absent where the author left it to the property that holds the rule."""

    @property
    def measures_volume(self) -> bool:
        return self.expectation.startswith("expect_table_row_count")

    @property
    def promise(self) -> str:
        arguments = ", ".join(f"{key}={value}" for key, value in self.kwargs.items())
        return f"{self.subject} meets {self.expectation}({arguments})"

    @property
    def labels(self) -> tuple[str, ...]:
        name = re.sub(r"^expect_(column_)?(values_)?(to_be_|to_)?|to_be_", "", self.expectation).replace("_", " ")
        given = {key: value for key, value in self.kwargs.items() if key != "column" and value is not None}
        if given and name.endswith("between") and given.keys() <= {"min_value", "max_value"}:
            sides = (("min_value", "≥"), ("max_value", "≤"))
            return tuple(f"{name.removesuffix('between')}{sign} {given[key]}" for key, sign in sides if key in given)
        # Without its arguments, the name would stop short of the point.
        return (self.promise if given else name,)


class Drift(Clause):
    """A `custom` rule of the engine `drift`, which compares a load with the loads before it."""

    kind = "custom"
    scope = "table"
    has_measure = measures_volume = True
    measure: DriftMeasure
    tolerance: float
    """A change up to this percentage is never drift. Data that varies more from load to load is allowed more."""
    window: int | None = None
    """The most earlier loads that it learns from. None is 56, or five weeks of them if that is more."""
    min_history: int = 14
    """The fewest. Until it has them it is `skipped`."""
    accepted_from: datetime | None = None
    """The start of a lasting shift that the owner accepts. Loads before it are forgotten."""

    @property
    def promise(self) -> str:
        measure = {
            "rowCount": "the number of rows",
            "nullShare": f"the share of null values in {self.subject}",
            "distribution": f"the distribution of {self.subject}",
            "categories": f"the mix of values in {self.subject}",
        }[self.measure]
        return f"{measure} stays close to that of earlier loads"

    @property
    def labels(self) -> tuple[str, ...]:
        return (f"no drift in {'nulls' if self.measure == 'nullShare' else self.measure}",)
