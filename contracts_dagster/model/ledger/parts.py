"""The state of one partition, or of a table as a whole: the builds whose data it holds, and what was found of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from contracts_dagster.model.ledger.facts import Cause, Stage, Window
from contracts_dagster.model.verdict import Outcome, Verdict


@dataclass(kw_only=True)
class Build:
    """The data that one write put in one partition, or in a table without partitions."""

    start: int
    end: int | None = None
    until: int | None = None
    """When a complete write had replaced it."""
    stage: Stage = "complete"
    run_id: str = ""
    """Kept only where a run writes the table in several steps: the ops of a graph, or a view and its tables."""
    audited: bool = False
    excused: bool = False
    unguarded: bool = False
    """Known only by its materialization: it is from before `enforce`, or from outside it."""
    mixed: bool = False
    """Whether another write may have changed the table since its end, so that no verdict can be about it alone."""
    judged: list[tuple[int, tuple[str, ...]]] = field(default_factory=list)
    """From which position on it is known what these clauses make of it."""
    passed_at: dict[str, int] = field(default_factory=dict)
    """By clause, its last pass while the write was still going on."""
    amended: int = 0
    """When it was first judged by an edited contract, having had a verdict by the old one."""
    read: Mapping[str, Window] = field(default_factory=dict)
    read_until: int | None = None
    causes: tuple[Cause, ...] = ()
    traced: int | None = None
    """The position as of which `causes` are known."""

    def mixes_with(self, other: "Build") -> bool:
        """The writes of one run are judged as one, unless the earlier one failed."""
        return not self.run_id or self.run_id != other.run_id or self.stage == "failed"

    def unjudged(self, names: Iterable[str], at: int | None = None) -> set[str]:
        """Those of these clauses for which no verdict covers it, or none from the position `at` on."""
        return set(names).difference(*(own for since, own in self.judged if at is None or since <= at))


@dataclass(kw_only=True)
class Spell:
    """A stretch of the log during which the data broke a blocking clause."""

    cause: Cause
    start: int
    seen: int
    """The last verdict that said so."""
    earliest: int
    """Where no write explains it, `start` is only when it was found, and it may have begun at any time from here on."""
    end: int | None = None


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A clause's latest outcome, where that is no pass."""

    outcome: Outcome
    position: int
    at: datetime
    contract: str
    version: str
    content_hash: str = ""
    run_id: str | None = None
    passed_until: int = 0
    """The first verdict after its last pass."""
    skipped: bool = False
    """Whether the clause was last skipped. That holds no reader, but it does not mend an earlier `outcome`."""


@dataclass(kw_only=True)
class Part:
    """One partition, or the table as a whole."""

    changed: int = 0
    """The position of the last sign that its rows may have changed."""
    materialization: int = 0
    builds: list[Build] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    passed: dict[str, int] = field(default_factory=dict)
    """The clauses that the present data has passed, each with the position of its last pass."""
    doubted: bool = False
    """Whether a step has since ended without an output. That seldom leaves bad rows, so the passes still count."""
    measures: dict[str, tuple[float, datetime]] = field(default_factory=dict)
    """For the whole table: what each blocking clause last measured, and when."""
    content_hash: str = ""
    amended: int = 0
    """The same as a build's, for data that came by no recorded write."""
    judged_at: datetime | None = None
    judged_by: str | None = None
    """The run of the last verdict."""
    judged_version: str = ""
    """The version of the contract in the last verdict."""

    def judge(self, position: int, verdict: Verdict, *, since: int, writing: bool) -> list[Spell]:
        """Takes in a verdict on its present data, which dates from `since`. Returns the spells that it opens."""
        if verdict.content_hash and verdict.content_hash != self.content_hash:
            # What was built while the data kept the old contract was built before the breach.
            self.amended = position if self.content_hash else 0
            for build in (build for build in self.builds if build.judged):
                build.amended = position
            self.content_hash, self.passed = verdict.content_hash, {}
        kept = (replace(it, status="pass", value=0) if it.diverted else it for it in verdict.outcomes)
        verdict, opened = replace(verdict, outcomes=tuple(kept)), []
        for outcome in verdict.outcomes:
            spell = next((s for s in self.spells if s.end is None and s.cause.clause == outcome.name), None)
            if outcome.status == "fail" and outcome.blocking:
                if spell is None:
                    start = self._bad_since(outcome.name, position, since)
                    earliest = self.changed if start == position else start
                    spell = Spell(cause=cause_in(verdict, outcome), start=start, seen=position, earliest=earliest)
                    self.spells.append(spell)
                    opened.append(spell)
                spell.cause, spell.seen = cause_in(verdict, outcome), position
            elif spell and outcome.status != "error":
                spell.end = position if writing else max(self.changed, spell.seen)
            self._keep(position, verdict, outcome)
        self.credit(position, verdict, writing=writing)
        self.doubted, self.judged_at, self.judged_by = False, verdict.at, verdict.run_id
        self.judged_version = verdict.version
        return opened

    def credit(self, position: int, verdict: Verdict, *, writing: bool) -> None:
        """Notes on each build what a verdict shows of it."""
        names = [outcome.name for outcome in verdict.outcomes if outcome.status != "error"]
        for build in (build for build in self.builds if build.until is None):
            if build.end is None:
                build.passed_at |= {o.name: position for o in verdict.outcomes if o.status == "pass"}
            elif new := build.unjudged(names):
                since = 0 if not build.mixed else position if writing else self.changed
                build.judged.append((since, tuple(sorted(new))))
                build.passed_at = {name: at for name, at in build.passed_at.items() if name not in new}

    def credited(self) -> frozenset[str] | None:
        """The clauses of which a verdict on the whole table could show it nothing new. None is any."""
        live = [build for build in self.builds if build.until is None and self.judged_at is None]
        known = [frozenset(name for _, names in it.judged for name in names if it.end is not None) for it in live]
        return frozenset.intersection(*known) if known else None

    def unchecked(self) -> int:
        """The end of its last build that no check has followed, or 0."""
        return max((it.end or 0 for it in self.builds if not (it.judged or it.audited or it.until)), default=0)

    def _bad_since(self, name: str, position: int, since: int) -> int:
        """A clause that fails when it is first tried on some data has been broken since that data came."""
        # An audited load has put nothing in the table until it ends.
        builds = [build for build in self.builds if build.end is not None or not build.audited]
        if name in self.passed and not any(build.end is None for build in builds):
            return position
        if not builds:
            unchecked = self.failures.get(name)
            return max(since, self.amended, unchecked.passed_until if unchecked else 0)
        fresh = [build for build in builds if build.until is None and build.unjudged([name])]
        return min((max(build.passed_at.get(name, build.start), build.amended) for build in fresh), default=position)

    def _keep(self, position: int, verdict: Verdict, outcome: Outcome) -> None:
        if outcome.status == "pass":
            self.passed[outcome.name] = position
            self.failures.pop(outcome.name, None)
            if verdict.partition is None and outcome.blocking and outcome.value:
                self.measures[outcome.name] = outcome.value, verdict.at
            else:
                self.measures.pop(outcome.name, None)
            return
        skipped, earlier = outcome.status == "skipped", self.failures.get(outcome.name)
        self.failures[outcome.name] = Failure(
            # In an empty partition, the rows that broke it are gone.
            outcome=earlier.outcome if earlier and skipped and verdict.rows != 0 else replace(outcome, profile=None),
            skipped=skipped,
            passed_until=position if outcome.name in self.passed else earlier.passed_until if earlier else 0,
            position=position,
            at=verdict.at,
            contract=verdict.contract,
            version=verdict.version,
            content_hash=self.content_hash,
            run_id=verdict.run_id,
        )
        self.passed.pop(outcome.name, None)


def cause_in(verdict: Verdict, outcome: Outcome) -> Cause:
    whose = {"asset": verdict.asset, "contract": verdict.contract, "version": verdict.version}
    return Cause(**whose, clause=outcome.name, message=outcome.message, partition=verdict.partition)
