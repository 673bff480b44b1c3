"""The stored record of one judgement of one table. Guard, sensor, incident list and catalog all read these."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from contracts_dagster.model.clauses import Severity
from contracts_dagster.model.problems import refusal
from contracts_dagster.model.report import Check, Status

FORMAT = 1

Occasion = Literal["load", "check", "guard"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    name: str
    status: Status
    value: int | float | None = None
    severity: Severity = "error"
    blocking: bool = True
    message: str = ""
    """Kept only where the clause did not pass."""
    consumer: str | None = None
    """Set for a consumer's own rule."""
    profile: Mapping[str, Any] | None = field(default=None, hash=False)
    """What a drift rule measured, for later loads to be compared with."""

    @classmethod
    def of(cls, check: Check) -> "Outcome":
        return cls(
            name=check.name,
            status=check.status,
            value=check.value,
            severity=check.clause.severity,
            blocking=check.clause.blocking,
            message="" if check.status == "pass" else check.message,
            consumer=check.clause.consumer,
            profile=check.profile,
        )

    @property
    def breached(self) -> bool:
        return self.status == "fail" or (self.status == "error" and self.severity == "error")

    @property
    def blocks(self) -> bool:
        return self.breached and self.blocking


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
    """None for the whole table. Freshness, retention and scheduled rules always judge the whole table."""
    materialization: int | None = None
    """The storage id of the materialization that it judged, if there is one."""
    published: bool = True
    """False for a load that was rejected before it replaced the table."""
    rows: int | None = None
    run_id: str | None = None
    occasion: Occasion = "check"
    """`load`: a `contract_asset` audited new data. `check`: asset checks ran on the published table, after a
    materialization, on a schedule or by hand. `guard`: a child judged it on the spot. A rejected load is made
    good only by a later `load`: the other two see the last good table, which says nothing of the producer."""
    edition: str = ""
    """A digest of the contract's file, so that an edit that kept the version is still noticed."""

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self), "at": self.at.isoformat()}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> "Verdict":
        fields = _stored(text, "a stored verdict")
        outcomes = tuple(Outcome(**_known(Outcome, outcome)) for outcome in fields["outcomes"])
        return cls(**_known(cls, fields) | {"at": datetime.fromisoformat(fields["at"]), "outcomes": outcomes})


@dataclass(frozen=True, kw_only=True)
class Override:
    """A run that went ahead over a breach, by the run tag `contracts/override`."""

    contract: str
    version: str
    asset: str
    """The breached asset."""
    children: tuple[str, ...]
    """The assets that were built from it."""
    clauses: tuple[str, ...]
    reason: str
    at: datetime
    run_id: str
    user: str | None = None
    """Who launched the run, where Dagster knows."""

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self), "at": self.at.isoformat()}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> "Override":
        fields = _known(cls, _stored(text, "a stored override"))
        lists = {name: tuple(fields[name]) for name in ("children", "clauses")}
        return cls(**fields | lists | {"at": datetime.fromisoformat(fields["at"])})


def _stored(text: str, what: str) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(text)
    if (stored := fields.pop("format")) != FORMAT:
        cause = f"It has format {stored}, and this release reads format {FORMAT}."
        raise refusal(what, cause, "Upgrade contracts_dagster in this code location.")
    return fields


def _known(record: type[Outcome | Verdict | Override], fields: dict[str, Any]) -> dict[str, Any]:
    # Code locations upgrade one at a time, so a field that a later release adds must not stop this one.
    return {name: value for name, value in fields.items() if name in record.__dataclass_fields__}
