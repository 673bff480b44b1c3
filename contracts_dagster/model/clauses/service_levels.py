"""The service levels that are checked on the data: freshness and retention."""

from datetime import timedelta

from contracts_dagster.model.clauses.clause import ColumnClause
from contracts_dagster.model.durations import duration_words


class AgeLimit(ColumnClause):
    """A limit on the age of the newest or the oldest value of a column."""

    scope = "table"
    has_measure = follows_clock = True
    limit: timedelta


class Freshness(AgeLimit):
    kind = "freshness"

    @property
    def promise(self) -> str:
        return f"the newest {self.subject} is at most {duration_words(self.limit)} old"

    @property
    def labels(self) -> tuple[str, ...]:
        return (f"fresh within {duration_words(self.limit)}",)


class Retention(AgeLimit):
    kind = "retention"

    @property
    def promise(self) -> str:
        return f"the oldest {self.subject} is at most {duration_words(self.limit)} old"

    @property
    def labels(self) -> tuple[str, ...]:
        return (f"kept at most {duration_words(self.limit)}",)
