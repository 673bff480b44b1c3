"""Verdicts and overrides: what is stored in Dagster's event log each time a table is checked or a breach is passed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from contracts_dagster.model.bookmark import Bookmark
from contracts_dagster.model.clauses import Severity
from contracts_dagster.model.problems import require_format
from contracts_dagster.model.report import Check, Status, is_breach

FORMAT = 1
_STORED_AS = {"content_hash": "edition"}
_PLAIN_PASS = {
    "severity": "error",
    "blocking": True,
    "message": "",
    "consumer": None,
    "profile": None,
    "diverted": False,
}
"""The defaults, which every release fills in. They would be two thirds of a good verdict."""

Occasion = Literal["load", "check", "guard"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The stored result of one clause."""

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
    diverted: bool = False
    """Whether it warns of rows that were diverted. The published ones keep the clause."""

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
        return is_breach(self.status, self.severity)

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
    """Only the clauses that were evaluated this time. Each other clause keeps its last outcome."""
    partition: str | None = None
    """None for the whole table. Freshness, retention and scheduled rules always judge the whole table."""
    materialization: int | None = None
    """The storage id of the materialization that it judged, if there is one."""
    published: bool = True
    """False for a load that was rejected before it replaced the table."""
    rows: int | None = None
    rows_of_load: bool = False
    """Whether `rows` counts an append or a merge, and not the table."""
    source: str | None = None
    """Where the rows were read from, in words. None is a database."""
    run_id: str | None = None
    occasion: Occasion = "check"
    """`load`: a `contract_asset` audited new data. `check`: asset checks ran on the published table, after a
    materialization, on a schedule or by hand. `guard`: a child judged it on the spot. A rejected load is
    cleared only by a later `load`, since the other two see the last good table."""
    content_hash: str = ""
    """A hash of the contract's file, so that an edit that kept the version is noticed. It is stored as `edition`."""
    position: int | None = None
    """The last fact about the table that was recorded when the audit began. It names the write that was judged: once
    a later one has started or ended, the verdict changes nothing. Without it, `materialization` names the write."""
    bookmark: Bookmark | None = field(default=None, hash=False)
    """For a stream that could be read: how far these clauses have been judged."""

    @property
    def write(self) -> int:
        """The position of the write that it judged. Of two verdicts on a table, the greater is about the later data."""
        return self.materialization or 0 if self.position is None else self.position

    def dumps(self) -> str:
        return _dumps(self)

    @classmethod
    def loads(cls, text: str) -> "Verdict":
        fields = _loads(cls, text)
        outcomes = tuple(Outcome(**_known(Outcome, outcome)) for outcome in fields["outcomes"])
        bookmark = Bookmark.from_json(fields["bookmark"]) if fields.get("bookmark") else None
        return cls(**fields | {"outcomes": outcomes, "bookmark": bookmark})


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
        return _dumps(self)

    @classmethod
    def loads(cls, text: str) -> "Override":
        fields = _loads(cls, text)
        return cls(**fields | {name: tuple(fields[name]) for name in ("children", "clauses")})


def _dumps(record: Verdict | Override) -> str:
    fields = {_STORED_AS.get(name, name): value for name, value in asdict(record).items()}
    fields = {
        name: value
        for name, value in fields.items()
        if value is not None or name not in ("position", "source", "bookmark")
    }
    fields = {name: value for name, value in fields.items() if value or name != "rows_of_load"}
    for outcome in fields.get("outcomes", ()):
        for name in _PLAIN_PASS if outcome["status"] == "pass" else ["diverted"]:
            if outcome[name] == _PLAIN_PASS[name]:
                del outcome[name]
    return json.dumps({"format": FORMAT, **fields, "at": record.at.isoformat()}, separators=(",", ":"))


def _loads(record: type[Verdict | Override], text: str) -> dict[str, Any]:
    fields = json.loads(text)
    require_format(fields["format"], FORMAT, f"a stored {record.__name__.lower()}", "in this code location")
    return _known(record, fields) | {"at": datetime.fromisoformat(fields["at"])}


def _known(record: type[Outcome | Verdict | Override], fields: dict[str, Any]) -> dict[str, Any]:
    # Code locations upgrade one at a time, so a field that a later release adds must not stop this one.
    return {name: fields[key] for name in record.__dataclass_fields__ if (key := _STORED_AS.get(name, name)) in fields}
