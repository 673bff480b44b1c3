"""The promises that nothing can evaluate."""

from collections.abc import Mapping
from typing import Any

from contracts_dagster.model.clauses.clause import Clause


class Unenforced(Clause):
    """A promise that nothing can evaluate. It is listed as such, and never passes."""

    scope = "table"
    enforced = False
    ignores_nulls = True
    words: str
    reason: str
    reported_kind: str
    fix: str = "To enforce it, write it as a constraint, a metric, a SQL rule or a Great Expectations rule."
    dangling: bool = False
    """Whether it refers to a column or table that does not exist. Its check is then an `error`, not `skipped`."""
    unreadable: bool = False
    """Whether it has a fault, or a variable without a value. Its check is then an `error` too."""

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.reported_kind

    @property
    def can_fail(self) -> bool:
        return self.dangling or self.unreadable

    @property
    def promise(self) -> str:
        return self.words


def unenforced(fields: Mapping[str, Any], kind: str, words: str, reason: str) -> Unenforced:
    return Unenforced(**{**fields, "blocking": False}, reported_kind=kind, words=words, reason=reason)
