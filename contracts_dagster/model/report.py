"""The results of checking data against a contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from contracts_dagster.model.clauses import Clause, Severity
from contracts_dagster.model.offsets import Spans

Status = Literal["pass", "warn", "fail", "error", "skipped"]
Cell = str | int | float | bool | None


def is_breach(status: Status, severity: Severity) -> bool:
    """Whether a result fails the contract. A clause that could not run counts as a failure of its severity."""
    return status == "fail" or (status == "error" and severity == "error")


@dataclass(frozen=True)
class Sample:
    """A few failing rows, with no value of a hidden column."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    spans: Spans = ()
    """In a stream, where all the failing rows are."""


@dataclass(frozen=True, kw_only=True)
class Check:
    """The outcome of one clause. A broken clause is `fail` at the severity `error`, and `warn` below it."""

    clause: Clause = field(repr=False)
    status: Status
    value: int | float | None = None
    message: str
    """A plain sentence: "41 of 25,902 rows have amount <= 0". It holds no value of a hidden column, so alerts
    and verdicts may carry it."""
    failing_rows: int | None = None
    counts_rows: bool = field(default=False, repr=False, compare=False)
    """In a pass: whether a failure would have had `failing_rows`."""
    sample: Sample | None = field(default=None, repr=False)
    query: str | None = field(default=None, repr=False)
    """SQL that finds every failing row."""
    profile: Mapping[str, Any] | None = field(default=None, repr=False, hash=False)
    """What a drift rule measured, for later verdicts to compare with."""

    @property
    def name(self) -> str:
        return self.clause.name

    @property
    def object(self) -> str:
        return self.clause.object

    @property
    def column(self) -> str | None:
        return self.clause.column.path if self.clause.column else None

    @property
    def kind(self) -> str:
        return self.clause.kind

    @property
    def breached(self) -> bool:
        return is_breach(self.status, self.clause.severity)

    @property
    def blocks(self) -> bool:
        return self.breached and self.clause.blocking

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "object", "column", "kind", "status", "value", "message")
        sample = [dict(zip(self.sample.columns, row, strict=True)) for row in self.sample.rows] if self.sample else []
        extra = {"severity": self.clause.severity, "sample": sample, "query": self.query}
        return {key: getattr(self, key) for key in keys} | extra


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `check` returns.

    if report.status == "fail":
        print([check.message for check in report.checks if check.status == "fail"])
    """

    contract: str
    version: str
    checks: tuple[Check, ...]
    rows: Mapping[str, int] = field(default_factory=dict)
    """For each object that could be read, the rows that were checked."""
    notes: tuple[str, ...] = ()
    """What was detected while reading: separator, encoding, date spelling and the like."""
    bytes_billed: Mapping[str, int] = field(default_factory=dict)
    """For each object, where the server bills by bytes."""

    @property
    def status(self) -> Literal["pass", "warn", "fail"]:
        if any(check.breached for check in self.checks):
            return "fail"
        # A report in which nothing could be judged has not shown that anything holds.
        judged = any(check.status == "pass" for check in self.checks)
        return "pass" if judged and all(check.status in ("pass", "skipped") for check in self.checks) else "warn"

    def to_json(self) -> dict[str, Any]:
        head: dict[str, Any] = {"contract": self.contract, "version": self.version, "status": self.status}
        head |= {"bytes_billed": dict(self.bytes_billed)} if self.bytes_billed else {}
        return head | {"rows": dict(self.rows), "notes": list(self.notes), "checks": [c.to_json() for c in self.checks]}
