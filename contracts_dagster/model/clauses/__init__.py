"""The promises of a contract, one frozen type for each kind. Checks, diffs and the catalog all start from these."""

from contracts_dagster.model.clauses.clause import (
    Clause,
    ColumnClause,
    KeyClause,
    Severity,
    Value,
    ValueConstraint,
    listed,
    spelled,
)
from contracts_dagster.model.clauses.columns import (
    LABEL_LENGTH,
    Bound,
    Columns,
    Enum,
    Length,
    MultipleOf,
    Pattern,
    Range,
    Required,
    StringFormat,
    Type,
    UniqueItems,
)
from contracts_dagster.model.clauses.keys import ForeignKey, Parent, PrimaryKey, Unique
from contracts_dagster.model.clauses.loads import NEEDS_LOAD, Diverted, Immutable
from contracts_dagster.model.clauses.not_enforced import Unenforced, unenforced
from contracts_dagster.model.clauses.quality import Drift, DriftMeasure, Expectation, Metric, MetricName, SqlRule
from contracts_dagster.model.clauses.service_levels import AgeLimit, Freshness, Retention
