"""What all `quality` rules have in common: a name, a severity and a schedule."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from contracts_dagster.model.clauses import Severity
from contracts_dagster.model.document import Pointer
from contracts_dagster.model.odcs.reader import Node, Reader, short_hash
from contracts_dagster.model.problems import suggestion
from contracts_dagster.model.schema import Column, Table

_SEVERITIES: dict[str, Severity] = {"error": "error", "warning": "warning", "warn": "warning", "info": "info"}
_WARNING_WORDS = ("low", "minor", "trivial")
"""Other tools' words for `warning`. A check's name takes them for `error`, as it did when they were unknown."""
_ERROR_WORDS = ("medium", "high", "major", "critical", "blocker", "fatal")
_CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class QualityRule:
    """One entry of a `quality` list, valid under the standard's schema."""

    reader: Reader
    at: Pointer
    node: Node
    table: Table
    column: Column | None
    contract: Reader | None = None
    """For a consumer's rule, the contract that it is about."""

    def fields(self, label: str, hashed: Any = None) -> dict[str, Any]:
        """The fields of every clause. Without an `id`, it is named by `label` and a hash of `hashed`."""
        severity, schedule = self._severity(), read_schedule(self.reader, self.at)
        named_as = _SEVERITIES.get(self._written_severity, "error")
        if hashed or named_as != "error":
            label = f"{label}_{short_hash([hashed or None, named_as])}"
        blocking = self.reader.blocking(self.at, schedule is None)
        if severity != "error" and self.reader.blocking(self.at, False):
            self.reader.warn(self.at, f"A rule of the severity {severity} never blocks.", "Set `severity: error`.")
        return self.reader.identity(self.at, self.table, self.column, self.node.get("id") or label) | {
            "severity": severity,
            "blocking": blocking and severity == "error",
            "schedule": schedule,
            "description": self.node.get("description", "").strip(),
        }

    @property
    def title(self) -> str:
        name = self.node.get("id") or self.node.get("name")
        return f"Rule `{name}`" if name else "This rule"

    def error(self, key: str, cause: str, fix: str) -> None:
        self.reader.error((*self.at, *key.split("/")), f"{self.title} {cause}", fix)

    @property
    def _written_severity(self) -> str:
        return str(self.node.get("severity", "error")).strip().lower()

    def _severity(self) -> Severity:
        if (written := self._written_severity) in _WARNING_WORDS:
            return "warning"
        if written not in (*_SEVERITIES, *_ERROR_WORDS):
            cause = f"The severity `{written}` is unknown, so it counts as `error`."
            self.reader.warn((*self.at, "severity"), cause, suggestion(written, ("error", "warning", "info")))
        return _SEVERITIES.get(written, "error")


def read_schedule(reader: Reader, at: Pointer) -> str | None:
    node = reader.document.get(at)
    if not (written := " ".join(node.get("schedule", "").split())):
        return None
    from cronsim import CronSim, CronSimError

    line = _CRON_WORDS.get(written, written)
    try:
        if len(line.split()) != 5:
            raise CronSimError("It needs five fields")
        CronSim(line, datetime.fromtimestamp(0, UTC))
    except (CronSimError, ValueError) as error:
        cause = f"The schedule `{written}` is not a cron line: {str(error).lower()}."
        if node.get("scheduler", "cron").lower() == "cron":
            reader.error((*at, "schedule"), cause, "Write minute, hour, day, month and weekday: `0 23 * * *`.")
        else:
            reader.warn((*at, "schedule"), f"{cause} It is checked with each load instead.", "Write a cron line.")
        return None
    return line
