"""One thing that a command found. Every output format is made from these."""

from dataclasses import dataclass
from typing import Literal

from contracts_dagster.model import Check, Place, Problem, Sample

Level = Literal["error", "warning", "note", "skipped", "pass"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note", "skipped", "pass")


@dataclass(frozen=True, kw_only=True)
class Finding:
    level: Level
    """Only `error` fails the command."""
    message: str
    place: Place | None = None
    name: str = ""
    """What it is about, such as a check or a rule."""
    label: str = ""
    """The command's own word for the level, such as "fail" or "breaking"."""
    fix: str = ""
    """May have several lines. Those after the first are to be pasted, so they keep their spaces."""
    sample: Sample | None = None

    @classmethod
    def of(cls, problem: Problem, name: str = "") -> "Finding":
        return cls(level=problem.level, name=name, message=problem.cause, place=problem.place, fix=problem.fix)

    @classmethod
    def of_check(cls, check: Check) -> "Finding":
        unbreached: dict[str, Level] = {"pass": "pass", "skipped": "skipped"}
        return cls(
            level="error" if check.breached else unbreached.get(check.status, "warning"),
            label=check.status,
            name=f"{check.object}: {check.name}",
            message=check.message,
            place=check.clause.place,
            sample=check.sample,
        )

    @property
    def word(self) -> str:
        return self.label or self.level
