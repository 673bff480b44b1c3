"""The stored record of one judgement of one table. Guard, sensor, incident list and catalog all read these."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime

from contracts_dagster.model.clauses import Severity
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.report import Check, Status

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Outcome:
    name: str
    status: Status
    value: int | float | None = None
    severity: Severity = "error"
    blocking: bool = True
    message: str = ""
    """Kept only where the clause did not pass."""

    @classmethod
    def of(cls, check: Check) -> "Outcome":
        return cls(
            name=check.name,
            status=check.status,
            value=check.value,
            severity=check.clause.severity,
            blocking=check.clause.blocking,
            message="" if check.status == "pass" else check.message,
        )

    @property
    def breached(self) -> bool:
        return self.status == "fail" or (self.status == "error" and self.severity == "error")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    contract: str
    version: str
    object: str
    asset: str
    """The asset key, as `a/b/c`."""
    at: datetime
    outcomes: tuple[Outcome, ...]
    """Only the clauses that this judgement evaluated. Each other clause keeps its last outcome."""
    partition: str | None = None
    materialization: int | None = None
    """The storage id of the materialization that it judged, if there is one."""
    published: bool = True
    """False for a load that was rejected before it replaced the table."""
    rows: int | None = None
    run_id: str | None = None

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self), "at": self.at.isoformat()}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> "Verdict":
        fields = json.loads(text)
        if (stored := fields.pop("format")) != FORMAT:
            cause = f"It has format {stored}, and this release reads format {FORMAT}."
            raise refusal("a stored verdict", cause, "Upgrade contracts_dagster in this code location.")
        outcomes = tuple(Outcome(**outcome) for outcome in fields["outcomes"])
        return cls(**fields | {"at": datetime.fromisoformat(fields["at"]), "outcomes": outcomes})
